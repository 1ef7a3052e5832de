"""Gates that show OpenClaw's approver nothing, and the forms that the warning offers."""

import json
from pathlib import Path

import pytest
from support import approve, run_file

from lobster_nb import Mocks, explore, run
from lobster_nb.runs.run import Driver

pytestmark = pytest.mark.usefixtures("project")
TEXT = "- it's $HOME\n- 中文\n"
DRAFT = r"""printf '%s\n' "- it's \$HOME" '- 中文'"""
SEND = {"id": "send", "run": "cat", "stdin": "$review.stdout", "when": "$review.approved"}


def warnings_of(result):
    return [each.text for each in Driver.of(result).execution.findings]


def flow(*steps):
    return json.dumps({"steps": steps})


def over_text(**more):
    gate = {"id": "review", "approval": "Send?", "stdin": "$draft.stdout", **more}
    return flow({"id": "draft", "run": DRAFT}, gate, SEND)


def test_a_gate_over_text_is_named_in_the_run_and_the_report():
    paused = run(over_text(), mocks=Mocks())
    [warning] = warnings_of(paused)
    assert "Add `pipeline: head` to this step" in warning
    assert warning in explore(paused).problems


def test_the_card_says_so_at_the_gate(shell):
    card = shell.run(f"%%lobster\n{over_text()}")
    assert "Preview, which the approver on OpenClaw does not see" in card.html


def test_the_offered_form_shows_the_text_and_passes_it_on():
    paused = run(over_text(pipeline="head"), mocks=Mocks())
    assert paused.gate.items == [TEXT]
    assert not warnings_of(paused)
    assert paused.approve().output == run(over_text(), mocks=Mocks()).approve().output


@pytest.mark.parametrize(
    ("gate", "advice"),
    [
        (
            {"run": "cat", "stdin": "hi", "approval": True},
            "Move its `run`, `stdin` to a new step `g_text` before it, "
            "and give `g` `stdin: $g_text.stdout` and `pipeline: head`.",
        ),
        ({"approval": {"preview": "All of it"}}, 'write `items: ["All of it"]`'),
        ({"approval": {"items": []}, "stdin": [1]}, "Remove the empty `items`"),
        ({"approval": True, "stdin": {"prompt": "Go?", "preview": "x"}}, '`"items": ["…"]`'),
    ],
)
def test_the_advice_fits_the_step(gate, advice):
    [warning] = warnings_of(run(flow({"id": "g", **gate}), mocks=Mocks()))
    assert advice in warning


@pytest.mark.parametrize(
    "text",
    [
        flow({"id": "g", "approval": True}),
        flow({"id": "g", "approval": True, "run": "echo []"}),
        flow({"id": "g", "approval": True, "run": "echo [1]"}),
        "exec echo hello | approve --preview-from-stdin",
        "exec true | approve --preview-from-stdin",
    ],
)
def test_a_gate_that_hides_nothing_gives_no_warning(text):
    paused = run(text, mocks=Mocks())
    assert paused.gate
    assert not warnings_of(paused)


def test_the_offered_form_works_on_lobster(lobster):
    Path("notes.lobster").write_text(over_text(pipeline="head"))
    paused = run_file(lobster, "notes.lobster")
    assert paused["requiresApproval"]["items"] == [TEXT]
    assert approve(lobster, paused)["output"] == [TEXT]
