"""What a gate takes with it to another process."""

import pytest
from support import command, steps

from lobster_nb import run
from lobster_nb.runs.pending.store import GateStore

pytestmark = pytest.mark.usefixtures("project")
QUESTION = {"input": {"prompt": "Where?", "responseSchema": {"type": "string"}}}


def test_a_secret_stays_hidden_after_a_restart_without_its_variable(project, shell, monkeypatch):
    monkeypatch.setenv("API_TOKEN", "zebra-123456")
    monkeypatch.setenv("OTHER_TOKEN", "unused-123456")
    text = steps('echo "$API_TOKEN"', {"approval": "Go?", "stdin": "$a.stdout"})
    command("lobster-nb", "run", "--mode", "tool", str(project.write("w.lobster", text)))
    monkeypatch.delenv("API_TOKEN")
    [gate] = project.state.rglob("*.json")
    assert "unused-123456" not in gate.read_text()
    monkeypatch.setattr("lobster_nb.notebook.workspace.Workspace.is_rich", True)
    card = shell.run("%lobster pending")
    assert "__REDACTED_API_TOKEN__" in card.text and "zebra" not in card.text + card.html


def test_a_gate_keeps_the_name_of_its_run(shell):
    shell.run(f"%%lobster job --real\n{steps({'approval': True}, name='title')}")
    [gate] = GateStore().pending()
    assert (gate.stored.name, gate.stored.execution().options.name) == ("title", "job")


def test_changed_variables_are_noticed_without_storing_them(project, monkeypatch):
    for name in ("REGION", "SAME", "GONE", "UNREAD", "OWN"):
        monkeypatch.setenv(name, "at-the-pause")
    text = steps({"approval": True}, "echo $REGION ${SAME} $GONE $NEW $OWN", env={"OWN": "x"})
    run(text, real=True)
    [path] = project.state.rglob("*.json")
    assert "at-the-pause" not in path.read_text()
    execution = GateStore().open(path.stem, None)[1]
    assert execution.changed_variables() == []
    for name in ("REGION", "NEW", "UNREAD", "OWN"):
        monkeypatch.setenv(name, "later")
    monkeypatch.delenv("GONE")
    assert execution.changed_variables() == ["GONE", "NEW", "REGION"]


@pytest.mark.parametrize(
    ("gate", "answer", "log"),
    [
        ({"approval": True}, ["--approve", "yes"], "acd"),
        (QUESTION, ["--response-json", '"eu"'], "acd"),
        (QUESTION, ["--response-json", '"us"'], "accd"),
    ],
)
def test_another_process_reuses_what_from_has_kept(project, shell, gate, answer, log):
    head = ["printf a >>log", gate, "printf c >>log; echo kept"]
    shell.run(f"%%lobster job --real\n{steps(*head, 'true')}")
    if gate is QUESTION:
        shell.variables["job"].respond("eu")
    else:
        shell.variables["job"].approve()
    shell.run(f"%%lobster job --real --from d\n{steps(*head, 'printf d >>log; echo $c.stdout')}")
    [waiting] = GateStore().pending()
    assert "kept" in command("lobster-nb", "resume", "--id", waiting.id, *answer).stdout
    assert (project.root / "log").read_text() == log
