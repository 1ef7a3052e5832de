"""The ways in which users spell an answer to a gate."""

from __future__ import annotations

import os

from lobster_nb.engine.gates import APPROVER_VARIABLE, Answer, Pause
from lobster_nb.errors import RequestError
from lobster_nb.language import js, schema
from lobster_nb.language.program import Program
from lobster_nb.phrases import did_you_mean
from lobster_nb.runs.options import RunOptions


def approver() -> str:
    """Who approves, unless the answer names someone."""
    return os.environ.get(APPROVER_VARIABLE, "").strip()


def approval(is_approved: bool) -> Answer:
    """A yes or a no from the default approver."""
    return Answer("approve", by=approver()) if is_approved else Answer("reject", by=approver())


def answer_for(pause: Pause, given: js.Value) -> Answer:
    """What a value in `answers=` means at this gate."""
    if pause.is_approval:
        return approval(_approves(given))
    # At an input gate these words decline, unless its schema takes them as a response.
    if given in ("reject", "cancel") and schema.violations(pause.request["responseSchema"], given):
        return Answer("cancel")
    return Answer("respond", given)


def check_answers(program: Program, options: RunOptions) -> None:
    """Refuse an answer in advance that fits no gate, or that would approve real tools unseen."""
    kinds = program.gate_ids
    for gate, given in options.answers.items():
        if gate not in kinds:
            known = f"Its gates are {', '.join(kinds)}." if kinds else "It has no gates."
            raise RequestError(f"There is no gate `{gate}`.{did_you_mean(gate, kinds)} {known}")
        if kinds[gate] != "approval":
            continue
        if not (_approves(given) or given is False or given == "reject"):
            raise RequestError(
                f"Gate `{gate}` takes `approve` or `reject`, not {js.stringify(given)}."
            )
        if _approves(given) and options.real:
            raise RequestError(
                f"With real tools, `{gate}` cannot be approved in advance, so nothing was run. "
                "Leave the answer out, and approve once you have seen the gate."
            )


def _approves(given: js.Value) -> bool:
    return given is True or given == "approve"
