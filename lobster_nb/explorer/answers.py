"""The answers to try at a gate or from a model: values that fit a JSON Schema.

Each is an earlier answer with one place changed. A place is named as a reference names it.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence

from lobster_nb.engine.gates import Answer, Pause, needs_approver
from lobster_nb.language import js, schema
from lobster_nb.language.schema import choices_of, sample_of
from lobster_nb.runs.execution import Execution

Location = tuple[str, ...]
_MAX_COMBINATIONS = 64


def value_at(value: js.Value, location: Location) -> js.Value:
    for name in location:
        if isinstance(value, list) and name.isdecimal() and int(name) < len(value):
            value = value[int(name)]
        else:
            value = js.field(value, name)
    return value


def with_value(value: js.Value, location: Location, new: js.Value) -> js.Value:
    """A copy with `new` at this place. UNDEFINED removes a key, or ends a list there."""
    if not location:
        return new
    name, rest = location[0], location[1:]
    inner = with_value(value_at(value, (name,)), rest, new)
    if isinstance(value, list) and name.isdecimal() and int(name) <= len(value):
        if inner is js.UNDEFINED:
            return value[: int(name)]
        return [*value[: int(name)], inner, *value[int(name) + 1 :]]
    if not isinstance(value, dict | type(js.UNDEFINED)):
        return value
    fields = {**js.coalesce(value, {}), name: inner}
    return {key: item for key, item in fields.items() if item is not js.UNDEFINED}


def every_location(value: js.Value, location: Location = ()) -> Iterator[Location]:
    """From the outside in. Of a list, only the first and the last item are entered."""
    yield location
    names: list[str] = []
    if isinstance(value, dict):
        names = list(value)
    elif isinstance(value, list) and value:
        names = list(dict.fromkeys(["0", str(len(value) - 1)]))
    for name in names:
        yield from every_location(value_at(value, (name,)), (*location, name))


def responses_for(request: dict[str, js.Value], given: Iterable[js.Value]) -> list[js.Value]:
    """The author's own responses, then one for each choice that the schema spells out."""
    wanted = request["responseSchema"]
    sample, defaults = sample_of(wanted), request.get("defaults")
    filled = sample
    if isinstance(sample, dict) and isinstance(defaults, dict):
        filled = sample | defaults
    starts = [each for each in (*given, filled, sample) if not schema.violations(wanted, each)]
    # A made-up response serves only if the author gave no valid one.
    own = [each for each in starts if each is not filled and each is not sample] or starts[:1]
    varied = [each for start in own[:1] for each in _variations(wanted, start)]
    valid = (each for each in (*own, *varied) if not schema.violations(wanted, each))
    return list({js.stringify_sorted(each): each for each in valid}.values())


def schema_choices(wanted: js.Value, value: js.Value) -> Iterator[tuple[Location, js.Value]]:
    """Each `enum`, `const` or `oneOf` choice, at any depth, with its place in a value that fits."""
    if not isinstance(wanted, dict):
        return
    for choice in js.as_items(wanted.get("enum", [])):
        yield (), choice
    for option in js.as_items(wanted.get("oneOf") or wanted.get("anyOf") or []):
        yield (), sample_of(option)
        if not schema.violations(option, value):
            yield from schema_choices(option, value)
    parts = []
    if isinstance(value, dict):
        parts = list(wanted.get("properties", {}).items())
    elif isinstance(value, list) and value:
        parts = [("0", wanted.get("items"))]
    for name, part in parts:
        for location, choice in schema_choices(part, value_at(value, (name,))):
            yield (name, *location), choice


def _variations(wanted: js.Value, start: js.Value) -> Iterator[js.Value]:
    """Change one choice at a time, since trying their combinations would not scale."""
    yield from choices_of(wanted)
    if not isinstance(start, dict):
        return
    for name, part in wanted.get("properties", {}).items():
        yield from (start | {name: choice} for choice in choices_of(part))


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
    someone = "reviewer" if pause.request.get("initiatedBy") == "approver" else "approver"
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
