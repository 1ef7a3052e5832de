import json
import subprocess
from functools import reduce

import pytest
import yaml
from hypothesis import example, given, settings
from hypothesis import strategies as st
from support import cli, http_server, steps

from lobster_nb import LobsterError, run

GATE = {"approval": "Go?"}
GATED = steps("tool first", GATE, "tool last")
DIFFERS = "did not give the real run's result"


@pytest.fixture(autouse=True)
def tool(project):
    return project.program("tool", 'echo "\\"$1 ${WORD:-old}\\""; [ "$1" != "$FAIL_AT" ]')


@pytest.fixture
def recording(project):
    return project.root / "calls.yaml"


def record(project, text, *words):
    path = project.write("w.lobster", text)
    return cli("run", "--mode", "tool", "--file", path, "--record", "calls.yaml", *words)


def answer(paused, word="yes"):
    """Nothing holds the paused run any more, so a new process has only its stored gate."""
    token = json.loads(paused.stdout)["requiresApproval"]["resumeToken"]
    words = ["lobster-nb", "resume", "--token", token, "--approve", word]
    return subprocess.run(words, capture_output=True, text=True, cwd="/")


def outputs(path):
    return [call["json"] for call in yaml.safe_load(path.read_text())["calls"]]


def test_a_recording_goes_on_through_gates_in_other_processes(project, shell, recording, tool):
    text = steps("tool first", GATE, "tool middle", GATE, "tool last")
    assert answer(answer(record(project, text))).stderr == ""
    assert outputs(recording) == ["first old", "middle old", "last old"]
    tool.unlink()
    card = shell.run(
        f"%%lobster job --replay calls.yaml --answer b=approve --answer d=approve\n{text}"
    )
    assert shell.variables["job"].output == ["last old"] and DIFFERS not in card.text


def test_a_failed_rerun_goes_beside_the_good_recording(project, recording, monkeypatch):
    text = steps("tool first", "tool last")
    record(project, text)
    good = recording.read_bytes()
    monkeypatch.setenv("FAIL_AT", "first")
    for name in ["calls.rerun-1.yaml"] * 2:  # such files do not pile up
        assert name in record(project, text).stderr
        assert outputs(project.root / name) == ["first old"]
    assert recording.read_bytes() == good


def test_an_interrupted_rerun_goes_beside_the_good_recording(project, recording):
    record(project, steps("tool first"))
    good = recording.read_bytes()
    project.write("w.lobster", steps("tool first", "kill -INT $(cat pid); sleep 30"))
    script = "echo $$ >pid; exec lobster-nb run w.lobster --record calls.yaml"
    stopped = subprocess.run(["sh", "-c", script], capture_output=True, text=True)
    assert stopped.returncode == 130 and "calls.rerun-1.yaml" in stopped.stderr
    assert recording.read_bytes() == good


@pytest.mark.parametrize(
    ("word", "expected", "beside"),
    [("no", ["first old", "last old"], [["first new"]]), ("yes", ["first new", "last new"], [])],
)
def test_only_a_whole_rerun_replaces_a_whole_recording(
    project, recording, monkeypatch, word, expected, beside
):
    answer(record(project, GATED))
    monkeypatch.setenv("WORD", "new")
    paused = record(project, GATED)
    assert outputs(recording)[0] == "first old"
    answered = answer(paused, word)
    assert ("calls.rerun-1.yaml" in answered.stderr) == bool(beside)
    assert outputs(recording) == expected
    assert list(map(outputs, project.root.glob("calls.rerun*"))) == beside


@pytest.mark.parametrize(("word", "beside"), [("no", []), ("yes", [["last old"]])])
def test_an_old_gate_never_undoes_a_scrub(project, recording, word, beside):
    paused = record(project, GATED)
    scrubbed = recording.read_text().replace("first old", "first xxx")
    recording.write_text(scrubbed)
    answer(paused, word)
    assert recording.read_text() == scrubbed
    assert list(map(outputs, project.root.glob("calls.rerun*"))) == beside


def test_an_old_gate_leaves_a_newer_recording_alone(project, recording):
    older, newer = record(project, GATED), record(project, GATED)
    assert "newer run" in answer(older).stderr and outputs(recording) == ["first old"]
    assert outputs(project.root / "calls.rerun-1.yaml") == ["first old", "last old"]
    assert answer(newer).stderr == "" and outputs(recording) == ["first old", "last old"]


def test_rerunning_a_paused_cell_records_in_place(shell, project, recording):
    for _ in range(2):
        shell.run(f"%%lobster job --real --record calls.yaml\n{GATED}")
    shell.run("job.approve()")
    assert list(project.root.glob("*.yaml")) == [recording] and len(outputs(recording)) == 2


def test_a_replay_says_when_a_hidden_secret_changes_its_result(project, shell, monkeypatch):
    monkeypatch.setenv("API_TOKEN", "zebra-123456")
    project.program("rows", """echo '[{"k":"zebra-123456"},{"k":"apple"}]'""")
    text = "exec --json rows | where k>m | pick other"
    shell.run(f"%%lobster job --real --record calls.yaml\n{text}")
    real = shell.variables["job"].output
    card = shell.run(f"%%lobster job --replay calls.yaml\n{text}")
    assert shell.variables["job"].output != real
    assert DIFFERS in card.text and "__REDACTED_API_TOKEN__" in card.text


def test_a_replay_with_other_inputs_is_not_compared(shell, recording):
    def text(template):
        pipeline = {"pipeline": f"template --text '{template}'", "stdin": "$a.json"}
        return steps("tool first", pipeline, args={"n": {"default": 1}})

    def replay(template, options=""):
        card = shell.run(f"%%lobster job --replay calls.yaml {options}\n{text(template)}")
        assert DIFFERS not in card.text
        return shell.variables["job"].output

    shell.run(f"%%lobster --real --record calls.yaml\n{text('{{.}} ${n}')}")
    assert replay("{{.}} ${n}") == ["first old 1"]
    assert replay("{{.}} ${n}", "--arg n=2") == ["first old 2"]
    assert replay("edited") == ["edited"]
    recording.write_text(recording.read_text().replace("first old", "by hand"))
    assert replay("{{.}} ${n}") == ["by hand 1"]


def nested(depth):
    return reduce(lambda inner, _: {"a": inner}, range(depth), 1)


AWKWARD = ["<<", "", "\0", "\ud800", "\udc00x", "k" * 2000, "no", "1e3", " a\n", "\U00100041", "7"]
TEXT = st.text(st.characters(exclude_categories=())) | st.sampled_from(AWKWARD)
NUMBERS = st.integers() | st.floats(allow_nan=False, allow_infinity=False)
JSON = st.recursive(
    st.none() | st.booleans() | NUMBERS | TEXT,
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(TEXT, inner, max_size=4),
    max_leaves=12,
)


@settings(max_examples=40)
@given(value=JSON, is_escaped=st.booleans())
@example(value=nested(150), is_escaped=False)
@example(value={key: [key, 10**30, 1e21, 5e-324] for key in AWKWARD}, is_escaped=False)
@example(value=10**400, is_escaped=False)
def test_any_json_replays_to_the_real_result(project, value, is_escaped):
    printed = json.dumps(value, ensure_ascii=is_escaped, separators=(",", ":")) + "\n"
    (project.root / "data").write_bytes(printed.encode(errors="backslashreplace"))
    real = record(project, steps("cat data", {"run": "cat", "stdin": "$a.stdout"}))
    (project.root / "data").unlink()
    replay = cli("run", "--mode", "tool", "--file", "w.lobster", "--replay", "calls.yaml")
    assert (real.returncode, real.stderr) == (0, "")
    assert (replay.stdout, replay.stderr) == (real.stdout, "")


def test_deep_args_of_a_tool_replay(project, monkeypatch):
    send = f"openclaw.invoke --tool t --action x --args-json '{json.dumps(nested(150))}'"
    with http_server(lambda body: (200, {"ok": True, "result": body["args"]})) as gateway:
        monkeypatch.setenv("OPENCLAW_URL", gateway.url)
        record(project, steps({"pipeline": send}))
    replay = cli("run", "--mode", "tool", "--file", "w.lobster", "--replay", "calls.yaml")
    assert json.loads(replay.stdout)["output"] == [nested(150)]


def test_deep_output_is_exported_and_its_scenarios_replay(project, shell):
    project.write("data", json.dumps(nested(150), separators=(",", ":")) + "\n")
    shell.run(f"%%lobster job --real\n{steps('cat data', name='w')}")
    for cell in ("%lobster export job", "%lobster export job", "%lobster test workflows"):
        shell.run(cell)
    assert (project.root / "workflows/w.scenarios.yaml").exists()


def test_a_recording_that_does_not_fit_on_the_disk_costs_nothing_else(project, recording):
    record(project, steps("tool first"))
    good = recording.read_bytes()
    project.write("w.lobster", steps("seq 9999", "tool last"))
    script = "ulimit -f 8; exec lobster-nb run --mode tool w.lobster --record calls.yaml"
    done = subprocess.run(["sh", "-c", script], capture_output=True, text=True)
    assert json.loads(done.stdout)["output"] == ["last old"]
    assert "The recording was not saved" in done.stderr and recording.read_bytes() == good


@pytest.mark.parametrize("depth", [400, 700, 930, 5000])
def test_data_that_is_too_deep_gives_a_message(project, shell, depth):
    project.write("data", "[" * depth + "]" * depth)
    for cell in [
        f"%%lobster job --real --record calls.yaml\n{steps('cat data', GATE, 'cat data', name='w')}",
        "job.gate, job.envelope",
        "job.approve()",
        "job.steps['a'].json",
        "job.output",
        "import lobster_nb; lobster_nb.explore(job)",
        "lobster_nb.export(job)",
        "%lobster export job",
        "lobster_nb.invoke({'action': 'run', 'pipeline': 'exec --json cat data'})",
    ]:
        assert isinstance(shell.attempt(cell).error, LobsterError | None), cell


def test_args_that_are_too_deep_for_any_python_give_a_message():
    with pytest.raises(LobsterError, match="The args cannot be JSON"):
        run("exec true", args=nested(500_000))


@pytest.mark.linux("it writes to /dev/full")
@pytest.mark.parametrize("mode", ["tool", "human"])
def test_a_full_disk_gives_a_message(project, mode):
    with open("/dev/full", "w") as full:
        words = ["lobster-nb", "run", "--mode", mode, "exec tool first"]
        done = subprocess.run(words, stdout=full, stderr=subprocess.PIPE, text=True)
    assert done.returncode == 1
    assert (
        done.stderr.endswith("Free some space, and try again.\n") and done.stderr.count("\n") == 1
    )


def test_a_rerun_that_waits_and_then_ends_well_warns_of_nothing(shell, project):
    project.program("tool", "echo 1")
    cell = f"%%lobster job --real --record calls.yaml\n{steps('tool', {'approval': True}, 'tool')}"
    for _ in range(2):
        assert "calls.yaml" not in shell.run(cell).text + shell.run("job.approve(); job").text
    assert [path.name for path in project.root.glob("calls*")] == ["calls.yaml"]
