"""Sending each condition the other way: which value would do it, and which reply to put it in.

The condition itself is never touched, so a steered path is one that can really happen, and replays
on Lobster. The value may have passed through `jq` or other steps on its way, so each origin is only
a guess. The search tries them in turn, and keeps the first that moves the field.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import cycle, islice, pairwise
from typing import NamedTuple

from lobster_nb.explorer.answers import (
    Location,
    every_location,
    schema_choices,
    value_at,
    with_value,
)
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
from lobster_nb.language.step_tree import ResultField, StepNode, StepTree
from lobster_nb.phrases import counted, shortened
from lobster_nb.tools.calls import LLM_TOOL, Exchange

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
        if _is_numeric(current):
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
