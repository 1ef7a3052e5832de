"""`--to STEP` ends a run after that step."""

import pytest
from support import command, steps

from lobster_nb import LobsterError, explore, mock
from lobster_nb.tools.recorded.recording import recorded_status

pytestmark = pytest.mark.usefixtures("project")
LOGGED = steps(*(f"echo {name} | tee -a log" for name in "abc"))
GATED = steps("echo a", {"approval": "Go?"}, "echo c | tee -a log", "echo d | tee -a log")


def test_a_workflow_can_be_run_one_step_at_a_time(shell, project):
    card = shell.run(f"%%lobster job --real --to a\n{LOGGED}")
    assert (shell.variables["job"].status, shell.variables["job"].output) == ("ok", ["a\n"])
    assert "stopped the run after `a`. Not run: `b`, `c`." in card.text
    assert "stopped early" in card.text
    shell.run(f"%%lobster job --real --from b --to b\n{LOGGED}")
    shell.run("%lobster run job --real --from b --to b")
    assert "stopped" not in shell.run("%lobster run job --real --from c --to c").text
    assert shell.variables["job"].read_text("log") == "a\nb\nb\nc\n"


@pytest.mark.parametrize(
    ("flags", "message"), [("--to z", "no top-level step `z`"), ("--from b --to a", "comes before")]
)
def test_a_wrong_step_is_refused_before_anything_runs(shell, flags, message):
    shell.run(f"%%lobster job --real --to a\n{LOGGED}")
    first = shell.variables["job"]
    assert message in str(shell.attempt(f"%%lobster job --real {flags}\n{LOGGED}").error)
    assert first.read_text("log") == "a\n"


def test_a_skipped_step_has_no_output(shell):
    text = steps("echo a", {"run": "echo b", "when": False}, "echo c")
    shell.run(f"%%lobster job --to b\n{text}")
    assert shell.variables["job"].output == []


def test_a_pipeline_stops_at_a_stage(shell):
    shell.run("%%lobster job --to 2\nexec --json echo '[1,2,3]' | head --n 2 | head --n 1")
    assert shell.variables["job"].output == [1, 2]


def test_the_stop_outlives_the_process(shell):
    card = shell.run(f"%%lobster job --real --to c\n{GATED}")
    assert "Next: c" in card.text and "Next: d" not in card.text
    job = shell.variables["job"]
    command("lobster-nb", "resume", "--token", job.gate.token, "--approve", "yes")
    assert job.read_text("log") == "c\n"


def test_a_gate_is_answered_and_then_the_run_stops(shell):
    assert "Next:" not in shell.run(f"%%lobster job --real --to b\n{GATED}").text
    job = shell.variables["job"].approve()
    assert (job.status, list(job.steps)) == ("ok", ["a", "b"])


def test_a_real_run_that_stopped_is_recorded_as_partial_and_not_explored(shell, tmp_path):
    path = tmp_path / "calls.yaml"
    shell.run(f"%%lobster job --real --to a --record {path}\n{LOGGED}")
    assert recorded_status(path) == "partial"
    with pytest.raises(LobsterError, match="without `--to`"):
        explore(shell.variables["job"])


def test_a_mocked_run_that_stopped_is_explored_to_its_end(shell):
    mock.command("fetch", stdout="data")
    shell.run(f"%%lobster job --to a\n{steps('fetch', 'send')}")
    assert "`send` is not mocked" in str(explore(shell.variables["job"]))
    mock.command("send", stdout="sent")
    assert "with 3 scenarios" in shell.run("%lobster export job").text
