"""The answers to try at a gate."""

from __future__ import annotations

from lobster_nb.engine.gates import Answer, Pause, needs_approver
from lobster_nb.explorer.input_samples import responses_for
from lobster_nb.language import js
from lobster_nb.runs.execution import Execution


def answers_to_try(pause: Pause, original: Execution) -> list[Answer]:
    """Every answer worth trying. The search relies on the last being the one that declines."""
    if pause.is_approval:
        return [Answer("approve", by=_approver(pause)), Answer("reject")]
    given = []
    for decision in original.history.decisions:
        if decision.pause.gate == pause.gate and decision.answer.kind == "respond":
            given.append(decision.answer.response)
    if pause.gate in original.options.answers:
        given.append(original.options.answers[pause.gate])
    responses = [Answer("respond", each) for each in responses_for(pause.request, given)]
    return [*responses, Answer("cancel")]


def _approver(pause: Pause) -> js.Value:
    """A name that the gate accepts: the one it requires, or anybody but the initiator."""
    if not needs_approver(pause.request):
        return ""
    someone = "approver"
    if pause.request.get("initiatedBy") == someone:
        someone = "reviewer"
    return pause.request.get("requiredApprover", someone)
