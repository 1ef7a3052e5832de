"""Working out which values would send each condition the other way."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from lobster_nb.explorer.step_map import Field, Node, StepMap
from lobster_nb.language import js
from lobster_nb.language.conditions import (
    COMPARISONS,
    Constant,
    Expression,
    Operation,
    Reference,
    evaluate,
)
from lobster_nb.language.references import Scope

# The other fields of a result say how its step ended, which answers and failures decide.
_DATA_FIELDS = ("json", "stdout", "response")
_IS_TRUE, _IS_EMPTY = "is true", "is empty"


class Test(NamedTuple):
    """One thing that a workflow asks of a field."""

    sign: str  # a comparison, `_IS_TRUE`, or for a loop's list `_IS_EMPTY`
    other: js.Value = None  # a literal, or another `Field`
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

    def __init__(self, steps: StepMap) -> None:
        self.tests: dict[Field, list[Test]] = defaultdict(list)
        for node in steps.nodes.values():
            if node.condition:
                self._gather(node, node.condition)
            if node.loop_field:
                self._add(node.loop_field, Test(_IS_EMPTY))

    def other_values(
        self,
        field: Field,
        value_of: Callable[[Field], js.Value],
        preferred: Sequence[js.Value] = (),
    ) -> Iterator[tuple[js.Value, Callable[[js.Value], bool]]]:
        """One value for each other way in which the field's tests can come out, on a boundary.

        With each comes a check of whether some value makes them come out that way.
        """
        tests = [_with_literal(test, value_of) for test in self.tests[field]]

        def outcome(value: js.Value) -> tuple[bool, ...]:
            return tuple(test.holds(value) for test in tests)

        current = value_of(field)
        seen = {outcome(current)}
        for value in (*preferred, *_candidates(current, tests)):
            wanted = outcome(value)
            if wanted not in seen:
                seen.add(wanted)
                yield value, _gives(outcome, wanted)

    def _gather(self, node: Node, expression: Expression) -> None:
        if isinstance(expression, Reference):
            self._add(node.field_of(expression.step, expression.path), Test(_IS_TRUE))
        if not isinstance(expression, Operation):
            return
        sides = [_side(node, each) for each in expression.operands]
        if expression.sign not in COMPARISONS or js.UNDEFINED in sides:
            for operand in expression.operands:
                self._gather(node, operand)
            return
        left, right = sides
        if isinstance(left, Field):
            self._add(left, Test(expression.sign, right))
        if isinstance(right, Field):
            self._add(right, Test(expression.sign, left, field_comes_first=False))

    def _add(self, field: Field | None, test: Test) -> None:
        if field and field.names[0] in _DATA_FIELDS:
            self.tests[field].append(test)


def _side(node: Node, operand: Expression) -> js.Value:
    """A field or a literal. UNDEFINED for anything else."""
    if isinstance(operand, Reference):
        return node.field_of(operand.step, operand.path) or js.UNDEFINED
    if isinstance(operand, Constant):
        return operand.value
    return js.UNDEFINED


def _with_literal(test: Test, value_of: Callable[[Field], js.Value]) -> Test:
    if isinstance(test.other, Field):
        return test._replace(other=value_of(test.other))
    return test


def _gives(outcome: Callable[[js.Value], object], wanted: object) -> Callable[[js.Value], bool]:
    return lambda value: outcome(value) == wanted


def _candidates(current: js.Value, tests: Sequence[Test]) -> Iterator[js.Value]:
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
