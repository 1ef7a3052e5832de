"""Steering a run: the answers and the data that send it another way."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import cycle, islice, pairwise
from typing import NamedTuple

from lobster_nb.engine.gates import Answer, Pause, needs_approver
from lobster_nb.explorer.faults import CallKey, Deviation, changed, data_in
from lobster_nb.explorer.rerun import Rerun
from lobster_nb.language import js, schema
from lobster_nb.language.conditions import (
    COMPARISONS,
    Constant,
    Expression,
    Operation,
    Reference,
    evaluate,
)
from lobster_nb.language.references import Scope
from lobster_nb.language.schema import choices_of, sample_of
from lobster_nb.language.step_tree import ResultField, StepNode, StepTree
from lobster_nb.phrases import counted, shortened
from lobster_nb.runs.execution import Execution
from lobster_nb.tools.calls import LLM_TOOL, Exchange

# The answers to try at a gate or from a model: values that fit a JSON Schema.
#
# Each is an earlier answer with one place changed. A place is named as a reference names it.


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


# Sending each condition the other way: which value would do it, and which reply to put it in.
#
# The condition itself is never touched, so a steered path is one that can really happen, and replays
# on Lobster. The value may have passed through `jq` or other steps on its way, so each origin is only
# a guess. The search tries them in turn, and keeps the first that moves the field.


# The other fields of a result say how its step ended, which answers and failures decide.
_DATA_FIELDS = ("json", "stdout", "response")
_IS_TRUE, _IS_EMPTY = "is true", "is empty"
_MAX_SOURCE_CALLS = 8
_MAX_GUESSES = 4
_MAX_AWKWARD_PLACES = 100
_MAX_MADE_UP_ITEMS = 1000


class FieldTest(NamedTuple):
    """One thing that a workflow asks of a field."""

    sign: str  # a comparison, `_IS_TRUE`, or for a loop's list `_IS_EMPTY`
    other: js.Value = None  # a literal, or another `ResultField`
    field_comes_first: bool = True

    def holds(self, value: js.Value) -> bool:
        if self.sign == _IS_TRUE:
            return js.truthy(value)
        if self.sign == _IS_EMPTY:
            return bool(value == [])
        operands = Constant(value), Constant(self.other)
        if not self.field_comes_first:
            operands = operands[::-1]
        return bool(evaluate(Operation(self.sign, operands), Scope({}, {})))


class Steering:
    """The tests that the workflow's conditions and loops make, by the field that each reads."""

    def __init__(self, steps: StepTree) -> None:
        self.tests: dict[ResultField, list[FieldTest]] = defaultdict(list)
        for node in steps.nodes.values():
            if node.condition:
                self._gather(node, node.condition)
            if node.loop_field:
                self._add(node.loop_field, FieldTest(_IS_EMPTY))

    def other_values(
        self,
        field: ResultField,
        value_of: Callable[[ResultField], js.Value],
        preferred: Sequence[js.Value] = (),
    ) -> Iterator[tuple[js.Value, Callable[[js.Value], bool]]]:
        """One value for each other way in which the field's tests can come out, on a boundary.

        With each comes a check of whether some value makes them come out that way.
        """
        tests = [
            test._replace(other=value_of(test.other))
            if isinstance(test.other, ResultField)
            else test
            for test in self.tests[field]
        ]

        def outcome(value: js.Value) -> tuple[bool, ...]:
            return tuple(test.holds(value) for test in tests)

        def gives(wanted: tuple[bool, ...], value: js.Value) -> bool:
            return outcome(value) == wanted

        current = value_of(field)
        seen = {outcome(current)}
        for value in (*preferred, *_candidates(current, tests)):
            wanted = outcome(value)
            if wanted not in seen:
                seen.add(wanted)
                yield value, partial(gives, wanted)

    def _gather(self, node: StepNode, expression: Expression) -> None:
        if isinstance(expression, Reference):
            self._add(node.field_of(expression.step, expression.path), FieldTest(_IS_TRUE))
        if not isinstance(expression, Operation):
            return
        sides = [_side(node, each) for each in expression.operands]
        if expression.sign not in COMPARISONS or js.UNDEFINED in sides:
            for operand in expression.operands:
                self._gather(node, operand)
            return
        left, right = sides
        if isinstance(left, ResultField):
            self._add(left, FieldTest(expression.sign, right))
        if isinstance(right, ResultField):
            self._add(right, FieldTest(expression.sign, left, field_comes_first=False))

    def _add(self, field: ResultField | None, test: FieldTest) -> None:
        if field and field.names[0] in _DATA_FIELDS:
            self.tests[field].append(test)


def _side(node: StepNode, operand: Expression) -> js.Value:
    """A field or a literal. UNDEFINED for anything else."""
    if isinstance(operand, Reference):
        return node.field_of(operand.step, operand.path) or js.UNDEFINED
    return operand.value if isinstance(operand, Constant) else js.UNDEFINED


def _candidates(current: js.Value, tests: Sequence[FieldTest]) -> Iterator[js.Value]:
    """Values of the kind that the field has now, since a tool that gives a number gives no text."""
    literals = [test.other for test in tests if test.sign in COMPARISONS]
    signs = {test.sign for test in tests}
    numbers = sorted({js.to_number(each) for each in literals if _is_numeric(each)})
    near = [number + step for step in (0, 1, -1) for number in numbers]
    near += [js.number((low + high) / 2) for low, high in pairwise(numbers)]
    texts = [each for each in literals if isinstance(each, str)]
    if isinstance(current, bool):
        yield not current
    elif js.is_number(current):
        yield from (*near, 0, 1)
    elif isinstance(current, str):
        if _is_numeric(current) or not signs.isdisjoint(js.ORDERINGS):
            yield from map(js.to_string, near)
        yield from (*texts, "other", "another", "")
    elif js.is_nullish(current) and _IS_EMPTY not in signs:  # so its kind is unknown
        yield from (*near, *literals, True, False, "other")
    elif isinstance(current, list) and _IS_EMPTY in signs:
        yield from ([], [{}])  # the conditions inside the loop then give the item its fields
    elif _IS_TRUE in signs:  # even an empty list is true
        yield js.UNDEFINED
    if any(each is None for each in literals):
        yield None


def _is_numeric(value: js.Value) -> bool:
    if isinstance(value, str):
        value = js.parse_or_undefined(value)
    return js.is_number(value)


def source_calls(rerun: Rerun, steps: StepTree, field: ResultField) -> list[Exchange]:
    """The answered calls from which the field may come: its own step's, and then further back."""
    found: list[Exchange] = []
    sources = [steps.node_at(field.step)]
    for node in sources:
        under = rerun.execution.history.under(node.path)
        own = [each for each in under if rerun.can_change(each)]
        if node.is_in_a_loop or node.loop:
            found += own[:2] + own[2:][-1:]
        else:
            found += reversed(own)  # a step's output is most likely its last call's
        if len(found) >= _MAX_SOURCE_CALLS:
            break
        for each in node.with_descendants():
            sources += [source for source in each.inputs if source not in sources]
    return found[:_MAX_SOURCE_CALLS]


def model_choices(exchange: Exchange) -> list[tuple[Location, js.Value]]:
    """The other answers that a model's schema spells out."""
    if exchange.call.tool != LLM_TOOL or exchange.reply is None:
        return []
    answer = data_in(exchange.reply, exchange.call)
    choices = schema_choices(_schema_of(exchange), answer)
    return [(at, each) for at, each in choices if not js.same(value_at(answer, at), each)]


def _schema_of(exchange: Exchange) -> js.Value:
    args = exchange.call.args
    return js.coalesce(js.field(args, "schema"), js.field(args, "outputSchema"))


# What a model may say that its author did not think of, by the kind of value that it replaces.
_AWKWARD: dict[str, tuple[type, js.Value]] = {
    "empty lists": (list, []),
    "empty texts": (str, ""),
    "no optional fields": (object, js.UNDEFINED),
    "a quote and a line break": (str, 'it\'s "odd"\nand has two lines'),
}


def awkward_answers(key: CallKey, exchange: Exchange) -> Iterator[Deviation]:
    """One answer of each awkward kind, changed in every place where the schema allows that."""
    wanted = _schema_of(exchange)
    if exchange.call.tool != LLM_TOOL or not isinstance(wanted, dict) or exchange.reply is None:
        return
    if schema.fault_in(wanted, on_gateway=True):
        return
    own = data_in(exchange.reply, exchange.call)
    for words, (kind, value) in _AWKWARD.items():
        answer, places = own, []
        for location in islice(every_location(own), _MAX_AWKWARD_PLACES):
            current = value_at(answer, location)
            is_a_key = bool(location) and isinstance(value_at(answer, location[:-1]), dict)
            if current is js.UNDEFINED or current == value or not isinstance(current, kind):
                continue
            if value is js.UNDEFINED and not is_a_key:
                continue
            odd = with_value(answer, location, value)
            if not schema.violations(wanted, odd, on_gateway=True):
                answer = odd
                places.append(location)
        if len(places) == 1 and not value:
            yield setting(key, places[0], value)
        elif places:
            yield Deviation(key, f"gives {words}", partial(with_value, location=(), new=answer))


def forcing(field: ResultField, value: js.Value) -> Deviation:
    """The deviation that puts the value in the step's result, whatever the step has printed."""
    key = CallKey(field.step, "", 0)
    change = partial(with_value, location=field.names, new=value)
    words = setting(key, field.names[1:], value).words
    return Deviation(key, words, change, steers=field, is_forced=True)


def setting(
    key: CallKey, location: Location, value: js.Value, field: ResultField | None = None
) -> Deviation:
    """The deviation that puts this value at this place in a reply."""
    name = ".".join(location)
    if name[:1].isdecimal():
        name = f"json.{name}"
    if value is js.UNDEFINED and location not in ((), ("0",)):
        words = f"gives no {name}"
    elif not location and value not in ([], "", js.UNDEFINED):
        words = f"gives {_spelt(value)}"
    elif not location or value is js.UNDEFINED:
        words = "is empty"
    else:
        words = f"gives {name} = {_spelt(value)}"
    return Deviation(key, words, partial(with_value, location=location, new=value), steers=field)


def guesses(
    rerun: Rerun, calls: list[Exchange], field: ResultField, wanted: js.Value
) -> list[tuple[Deviation, Exchange]]:
    """The changes that might give the field this value, the most likely first."""
    current, found = rerun.value_of(field), dict[Deviation, Exchange]()
    sources = [_Source(each, rerun.key_of(each), field, current, wanted) for each in calls]
    for guess in (_Source.at_the_same_place, _Source.as_text, _Source.anywhere, _Source.as_a_count):
        for source, exchange in zip(sources, calls, strict=True):
            assert exchange.reply
            for deviation in guess(source):
                if changed(exchange.reply, exchange.call, deviation) not in (None, exchange.reply):
                    found.setdefault(deviation, exchange)
            if len(found) >= _MAX_GUESSES:
                return list(found.items())[:_MAX_GUESSES]
    return list(found.items())


class _Source:
    """A reply that may hold a field's `current` value. Each method is a way in which it might."""

    def __init__(
        self,
        exchange: Exchange,
        key: CallKey,
        field: ResultField,
        current: js.Value,
        wanted: js.Value,
    ) -> None:
        assert exchange.reply
        self.call, self.output = exchange.call, exchange.reply.stdout
        self.data = data_in(exchange.reply, exchange.call)
        self.key, self.field, self.current, self.wanted = key, field, current, wanted

    def at_the_same_place(self) -> Iterator[Deviation]:
        """The reference may begin with names that wrap the reply, such as a branch's or `details`."""
        kind, *names = self.field.names
        if self.data is js.UNDEFINED or kind == "stdout":
            return
        for start in range(len(names) + 1):
            location = tuple(names[start:])
            if self.current is js.UNDEFINED and (not location or self.data is None):
                return
            value = value_at(self.data, location)
            if js.same(value, self.current) or value == self.current:
                yield setting(self.key, location, self.wanted, self.field)

    def as_text(self) -> Iterator[Deviation]:
        """A tool that ends its output with a line break will always do so."""
        output, names = self.output, self.field.names
        if self.call.tool:
            return
        if names == ("stdout",) and output.strip() == js.to_text(self.current).strip():
            text = js.to_text(self.wanted).rstrip("\n")
            if text:
                text += output[len(output.rstrip("\n")) :]
            yield self._printing(text, f"prints {_spelt(text.strip())}")
        elif not output.strip() and names[0] == "json" and self.wanted is not js.UNDEFINED:
            data = with_value(js.UNDEFINED, names[1:], self.wanted)  # the mock says nothing at all
            yield self._printing(js.stringify(data), f"gives {_spelt(data)}")

    def anywhere(self) -> Iterator[Deviation]:
        """A filter may have picked it out, or printed it as text."""
        data, spelling = self.data, js.render(self.current).strip()
        if data is js.UNDEFINED or self.current is js.UNDEFINED:
            return
        places = [at for at in every_location(data) if js.render(value_at(data, at)) == spelling]
        for location in sorted(places, key=lambda at: at[-1:] != self.field.names[-1:]):
            value = self.wanted
            if isinstance(value, str):
                value = value.strip()
                if not isinstance(value_at(data, location), str):
                    value = js.coalesce(js.parse_or_undefined(value), value)
            yield setting(self.key, location, value, self.field)

    def as_a_count(self) -> Iterator[Deviation]:
        """`jq length` and `wc -l` are steered by the number of items or lines."""
        count, size = js.to_number(self.current), js.to_number(self.wanted)
        if not (isinstance(size, int) and 0 <= size <= _MAX_MADE_UP_ITEMS and count):
            return
        lines = self.output.splitlines(keepends=True)
        if self.data is js.UNDEFINED and len(lines) == count:
            text = "".join(islice(cycle(lines), size))
            yield self._printing(text, f"prints {counted(size, 'line')}")
        for location in every_location(self.data):
            items = value_at(self.data, location)
            if isinstance(items, list) and len(items) == count:
                resized = list(islice(cycle(items), size))
                change = partial(with_value, location=location, new=resized)
                yield Deviation(
                    self.key, f"gives {counted(size, 'item')}", change, steers=self.field
                )

    def _printing(self, text: str, words: str) -> Deviation:
        return Deviation(self.key, words, lambda _: text, changes_text=True, steers=self.field)


def _spelt(value: js.Value) -> str:
    return shortened(js.stringify(value), 60)
