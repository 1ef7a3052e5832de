"""What the approver reads before answering, and the buttons that they answer with."""

import pytest
from support import steps

from lobster_nb import mock


def test_the_gate_shows_its_preview(shell):
    gate = {"approval": {"prompt": "Send?", "preview": "Dear team", "items": [{"to": "ops"}]}}
    card = shell.run(f"%%lobster job\n{steps(gate)}")
    assert "Preview:\n  Dear team\nTo approve: 1 item:" in card.text
    assert "<pre>Dear team</pre>" in card.html
    assert "<pre>Dear team</pre>" in card.live_html


@pytest.mark.parametrize(
    ("options", "style", "tooltip"),
    [("--real", "warning", "Real tools will run"), ("", "success", "Only mocks will run")],
)
def test_the_button_is_green_only_for_mocks(shell, options, style, tooltip):
    button = shell.run(f"%%lobster job {options}\napprove").widget("Approve")
    assert (button.button_style, button.tooltip) == (style, tooltip)


def test_what_runs_next_goes_past_a_gate_that_may_be_skipped(shell):
    maybe = {"approval": "Two?", "when": "false"}
    body = steps({"approval": "One?"}, maybe, "first", {"approval": "Three?"}, "second")
    lines = shell.run(f"%%lobster job\n{body}").text.splitlines()
    assert [line.split(": ")[1] for line in lines if line.startswith("Next:")] == ["b", "c", "d"]


def test_a_table_says_how_many_fields_it_leaves_out(shell):
    mock.command("wide", json=[dict.fromkeys("abcdefghij", 1)])
    card = shell.run("%%lobster job\nwide --json | approve")
    assert "Showing 8 of 10 fields." in card.html


def test_control_characters_never_reach_the_terminal(shell):
    mock.command("paint", stdout="plain\x1b[2Jtext")
    card = shell.run(f"%%lobster job\n{steps('paint')}")
    assert "plain�[2Jtext" in card.text


def test_a_run_that_did_not_start_shows_its_error_and_no_rows(shell):
    shell.attempt("%%lobster job\nsteps:\n  - id: a\n   run: x")
    headline, error, *_ = shell.run("job").text.splitlines()
    assert headline == "job (mocked): failed"
    assert "This is not valid YAML" in error


def test_a_real_step_is_named_and_shows_each_round(shell, project):
    project.program("model", "tr a-z A-Z")
    mock.command("list", json=["jam", "<fire>"])
    loop = {"for_each": "$a.json", "steps": [{"id": "ask", "run": "model", "stdin": "$item.json"}]}
    card = shell.run(f"%%lobster job --real-step ask\n{steps('list', loop, {'approval': 'Go?'})}")
    assert "(mocked, with REAL TOOLS in ask)" in card.text
    assert "input | answer\n  jam | JAM\n  <fire> | <FIRE>" in card.text
    assert "<td>&lt;fire&gt;</td><td>&lt;FIRE&gt;</td>" in card.html
    assert card.widget("Approve").tooltip == "Real tools are used in: ask"
