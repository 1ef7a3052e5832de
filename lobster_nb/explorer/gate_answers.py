"""The answers to try at a gate."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from lobster_nb.engine.gates import Answer, Pause, needs_approver
from lobster_nb.explorer.input_samples import responses_for, schema_choices
from lobster_nb.explorer.locations import Location, with_value
from lobster_nb.language import js, schema
from lobster_nb.runs.execution import Execution

_MAX_COMBINATIONS = 64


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


def derived_answers(
    pause: Pause, first: Answer, wanted: Mapping[Location, Sequence[js.Value]]
) -> list[Answer]:
    """More responses: each choice deeper in the schema, and the values that conditions look for.

    Conditions may join several fields, so those values are combined, up to a bound.
    """
    form = pause.request["responseSchema"]
    responses = [with_value(first.response, *each) for each in schema_choices(form, first.response)]
    combined = [first.response]
    for location, values in wanted.items():
        valid = [each for each in values if _fits(form, with_value(first.response, location, each))]
        combined += [with_value(start, location, each) for start in combined for each in valid]
        del combined[_MAX_COMBINATIONS:]
    return [Answer("respond", each) for each in (*combined, *responses) if _fits(form, each)]


def _fits(form: js.Value, response: js.Value) -> bool:
    return response is not js.UNDEFINED and not schema.violations(form, response)
