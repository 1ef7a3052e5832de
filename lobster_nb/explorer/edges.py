"""The values on each side of a comparison's edge, which hold its number and its sign in place.

With a count of 5 and of 0, `count > 0` goes both ways, and so does `count > 1`. Only a stored path
with a count of 1 tells them apart. It does so only in a run where that comparison decides the whole
condition, so each edge waits for such a run.
"""

from __future__ import annotations

from collections.abc import Iterator
from decimal import Decimal
from typing import NamedTuple

from lobster_nb.explorer.rerun import Rerun
from lobster_nb.language import js
from lobster_nb.language.conditions import (
    Constant,
    Expression,
    Operation,
    Reference,
    evaluate,
    walk,
)
from lobster_nb.language.references import Scope
from lobster_nb.language.step_tree import ResultField, StepNode, StepTree


class Edge(NamedTuple):
    """A field that one step's condition compares with `<`, `<=`, `>` or `>=`."""

    node: StepNode
    field: ResultField
    other: Expression
    lies_above: bool  # the edge is just above the other side's number, as in `field > 0`

    def values_in(self, rerun: Rerun) -> list[js.Value]:
        """The nearest value on each side. There are none if they would decide nothing in this run."""
        current, limit = rerun.value_of(self.field), self._value_of(self.other, rerun, {})
        if not (_is_number(current) and _is_number(limit)):
            return []
        at = Decimal(js.to_string(js.to_number(limit)))
        unit = Decimal(1).scaleb(min(0, int(at.as_tuple().exponent)))  # its last decimal place
        values = [
            js.number(str(each)) for each in (at, at + unit if self.lies_above else at - unit)
        ]
        assert self.node.condition
        outcomes = {
            js.truthy(self._value_of(self.node.condition, rerun, {self.field: each}))
            for each in values
        }
        if len(outcomes) == 1:
            return []
        return [js.to_string(each) if isinstance(current, str) else each for each in values]

    def _value_of(
        self, expression: Expression, rerun: Rerun, given: dict[ResultField, js.Value]
    ) -> js.Value:
        if isinstance(expression, Constant):
            return expression.value
        if isinstance(expression, Reference):
            field = self.node.field_of(expression.step, expression.path)
            return given.get(field, rerun.value_of(field)) if field else js.UNDEFINED
        operands = (Constant(self._value_of(each, rerun, given)) for each in expression.operands)
        return evaluate(Operation(expression.sign, tuple(operands)), Scope({}, {}))


def edges_in(steps: StepTree) -> Iterator[Edge]:
    for node in steps.nodes.values():
        for part in walk(node.condition) if node.condition else ():
            if not (isinstance(part, Operation) and part.sign in js.ORDERINGS):
                continue
            left, right = part.operands
            lies_above = part.sign in (">", "<=")
            if not isinstance(left, Reference):
                left, right, lies_above = right, left, not lies_above
            if isinstance(left, Reference) and (field := node.field_of(left.step, left.path)):
                yield Edge(node, field, right, lies_above)


def is_at(wanted: js.Value, value: js.Value) -> bool:
    """Whether the two are one number, as a comparison reads them."""
    return _is_number(value) and js.to_number(value) == js.to_number(wanted)


def _is_number(value: js.Value) -> bool:
    value = js.parse_or_undefined(value) if isinstance(value, str) else value
    return js.is_number(value) and abs(value) < 2**53
