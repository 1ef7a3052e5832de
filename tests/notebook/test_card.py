"""What the approver reads before answering, and the buttons that they answer with."""

import re

import pytest
from support import cli, steps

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


def loop_of(*body, **keys):
    return {"for_each": "$a.json", "steps": list(body), **keys}


FIRST = {"id": "first", "run": "echo $item.json", "when": "$item.json == 1"}
NEVER = {"id": "never", "run": "echo no", "when": "$item.json > 5"}


def test_a_step_in_a_loop_counts_its_rounds(shell):
    check = {"id": "check", "run": "test $item.json != 3"}
    loop = loop_of(FIRST, NEVER, check, {"id": "last", "run": "echo"}, on_error="continue")
    card = shell.run(f"%%lobster job\n{steps('echo [1,2,3,4]', loop)}")
    rows = card.text.partition("finished\n")[2].splitlines()
    first, never, check, last = (" ".join(line.split()) for line in rows[2:6])
    assert first == "ok first echo 1 [ran in 1 of 3 rounds, skipped in 2]"
    assert never.startswith("skipped never") and "[skipped in 3 of 3 rounds, when: " in never
    assert check.startswith("failed check") and "[ran in 2 of 3 rounds, failed in 1]" in check
    assert last == "ok last echo [ran in 2 of 3 rounds]"
    assert "Output, in round 1" in card.html


def test_a_loop_that_is_tried_again_counts_every_round(shell):
    loop = loop_of({"id": "check", "run": "test $item.json = 1"}, retry={"max": 2, "delay_ms": 0})
    shell.attempt(f"%%lobster job\n{steps('echo [1,2]', loop)}")
    assert "ran in 2 of 4 rounds, failed in 2" in shell.run("job").text


def test_a_loop_that_ran_earlier_still_counts_its_rounds(shell, project):
    text = steps("echo [1,2]", loop_of(FIRST, NEVER), {"approval": "Go?"})
    done = cli("run", "--mode", "tool", "--file", str(project.write("w.lobster", text)))
    assert "needs_approval" in done.stdout
    stored = shell.run("%lobster pending").text
    shell.run(f"%%lobster job\n{text}")
    for card in stored, shell.run(f"%%lobster job --from c\n{text}").text:
        assert re.search(r"ok +first .*ran in 1 of 2 rounds, skipped in 1", card)
        assert re.search(r"skipped +never .*skipped in 2 of 2 rounds", card)


def test_a_helpers_field_is_left_out_of_a_result_but_not_of_what_is_approved(shell):
    mock.tool("message", json={"sent": True})
    loop = loop_of({"id": "tell", "tool": "message", "action": "send", "stdin": "$item.json"})
    card = shell.run(f"%%lobster job\n{steps('echo [1]', loop)}")
    assert "item | index | tell\n" in card.text and "tell_input" not in card.text + card.html
    assert "tell_input_items" in shell.variables["job"].output[0]
    gate = {"approval": "Go?", "stdin": "$b.json"}
    assert "tell_input_items" in shell.run(f"%%lobster job\n{steps('echo [1]', loop, gate)}").text
