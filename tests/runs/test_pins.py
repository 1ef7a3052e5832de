"""`--pin` answers the unchanged steps from a real run, and runs no real tool."""

import pytest
from support import steps

from lobster_nb import explore, mock

pytestmark = pytest.mark.usefixtures("project")
DELETE = "echo once >> log; echo deleted"
GATE = {"approval": "Go?", "stdin": "$a.stdout", "pipeline": "head"}


def workflow(report="uname -s", **first):
    return steps({"run": DELETE, **first}, GATE, {"run": report, "when": "$b.approved"})


@pytest.fixture(params=["run", "file"])
def pin(request, shell, tmp_path):
    """Do the real run, and give the option that pins it."""
    path = tmp_path / "calls.yaml"
    shell.run(f"%%lobster job --real --record {path}\n{workflow()}")
    shell.variables["job"].approve()
    return {"run": "--pin job", "file": f"--pin {path}"}[request.param]


def test_only_the_changed_step_needs_a_mock(shell, pin):
    real = shell.variables["job"]
    cell = f"%%lobster job {pin} --answer b=approve\n{workflow('uname -m')}"
    message = str(shell.attempt(cell).error)
    assert "Step `c` or its input changed" in message and 'mock.command("uname' in message
    mock.command("uname", stdout="arm")
    card = shell.run(cell)
    job = shell.variables["job"]
    assert (job.steps["a"].stdout, job.output) == ("deleted\n", ["arm"])
    assert (card.text.count("[pinned"), card.text.count("[mocked")) == (1, 1)
    assert explore(job).ok
    assert "holds real data" in shell.run("%lobster export job").text
    assert real.read_text("log") == "once\n"


@pytest.mark.parametrize("change", [{"stdin": "new"}, {"env": {"NEW": "x"}}])
def test_other_input_unpins_a_step(shell, pin, change):
    mock.step("a", stdout="mocked")
    shell.run(f"%%lobster job {pin}\n{workflow(**change)}")
    assert shell.variables["job"].steps["a"].stdout == "mocked"


def test_a_program_inside_a_changed_script_is_not_pinned(shell, pin):
    mock.command("uname", stdout="mocked")
    shell.run(f"%%lobster job {pin} --answer b=approve\n{workflow('uname -s; true')}")
    assert shell.variables["job"].output == ["mocked"]


def test_another_folder_unpins_a_step(shell):
    shell.run(f"%%lobster job --real\n{steps('uname')}")
    refused = shell.attempt(f"%%lobster job --pin job\n{steps('uname', cwd='..')}")
    assert "changed since the real run" in str(refused.error)


def test_a_changed_step_runs_in_the_sandbox(either_level, shell, pin):
    real = shell.variables["job"]
    mock.sandbox()
    shell.run(f"%%lobster job {pin} --answer b=approve\n{workflow('echo new > out')}")
    assert shell.variables["job"].files == {"out": "added"}
    assert "Exported" in shell.run("%lobster export job").text
    assert real.read_text("log") == "once\n"


@pytest.mark.parametrize("is_still_set", [True, False])
def test_secrets_stay_hidden(shell, monkeypatch, is_still_set):
    monkeypatch.setenv("API_TOKEN", "zebra-123456")
    text = steps('env echo "$API_TOKEN"')
    shell.run(f"%%lobster job --real\n{text}")
    if not is_still_set:
        monkeypatch.delenv("API_TOKEN")
    card = shell.run(f"%%lobster job --pin job\n{text}")
    assert "[pinned" in card.text and "zebra" not in card.text
    assert shell.variables["job"].output == ["__REDACTED_API_TOKEN__\n"]


def test_equal_calls_get_their_replies_in_order_on_every_path(shell):
    loop = {"for_each": "$a.json", "steps": [{"id": "n", "run": "echo >> log; grep -c '' log"}]}
    text = steps("echo '[0,0]'", loop)
    shell.run(f"%%lobster job --real\n{text}")
    real = shell.variables["job"]
    shell.run(f"%%lobster job --pin job\n{text}")
    assert shell.variables["job"].output == real.output
    paths = explore(shell.variables["job"]).paths
    assert [path._execution.output for path in paths if path.status == "ok"] == [real.output]


@pytest.mark.parametrize(
    ("flags", "message"),
    [("--pin job", "real results"), ("--pin nobody", "neither"), ("--pin job --real", "mocked")],
)
def test_what_cannot_be_pinned_is_refused(shell, flags, message):
    shell.run(f"%%lobster job\n{steps('echo a')}")
    assert message in str(shell.attempt(f"%%lobster other {flags}\n{steps('echo a')}").error)


@pytest.mark.parametrize("origin", ["job", "{path}"])
@pytest.mark.parametrize(("region", "warns"), [("north", False), ("south", True)])
def test_a_changed_arg_gives_a_warning(shell, tmp_path, origin, region, warns):
    path, text = tmp_path / "calls.yaml", steps("uname")
    shell.run(f"%%lobster job --real --record {path} --arg region=north\n{text}")
    origin = origin.format(path=path)
    card = shell.run(f"%%lobster job --pin {origin} --arg region={region}\n{text}")
    assert ("The arg `region` changed" in card.text) == warns


def test_a_gateway_tool_is_pinned_by_its_args(shell, project):
    call = "{step: stage1, tool: mail, action: list, args: {n: 1}, json: [7]}"
    project.write("calls.yaml", f"version: 2\ncalls: [{call}]")
    cell = "%%lobster job --pin calls.yaml\nopenclaw.invoke --tool mail --action list --args-json "
    shell.run(cell + """'{"n":1}'""")
    assert shell.variables["job"].output == [7]
    assert "changed since" in str(shell.attempt(cell + """'{"n":2}'""").error)
