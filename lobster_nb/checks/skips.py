"""Whether a gate was skipped as its author meant.

"Ask only above 100" skips a gate on purpose, and the step that acts says so in its condition. That
is sound only while the gate's condition has the data that it was written for. If `check` fails or
gives no total, then `$check.json.total > 100` is false too, and nobody is asked about any sum.
"""

from __future__ import annotations

import math
from collections.abc import Iterator

from lobster_nb.checks.paths import TriedPath
from lobster_nb.language import js
from lobster_nb.language.conditions import COMPARISONS, Constant, Expression, Operation, Reference
from lobster_nb.language.step_tree import ApprovalGate, ResultField, StepNode

_DATA_FIELDS = ("json", "stdout", "response")


def allows_skipping(node: StepNode, gate: ApprovalGate) -> bool:
    """Whether the step's condition weighs the gate, as `$gate.approved || …` or `$gate.skipped`."""
    return any(
        is_wanted
        and each.reads.get(part.step) is gate.node
        and part.path in ("approved", "skipped")
        for each in (node, *node.holders())
        if each.condition
        for part, is_wanted in _facts(each.condition, is_wanted=True)
    )


def shares_a_field(node: StepNode, gate: ApprovalGate) -> bool:
    """Whether the step's condition reads data that the gate's condition reads too."""
    own = {field for each in (node, *node.holders()) for field, *_ in _uses(each, each.condition)}
    return any(field in own for field, *_ in _uses(gate.node, gate.node.condition))


def doubt_about(gate: ApprovalGate, path: TriedPath, before: int) -> str:
    """What went wrong with the data of the gate's condition, if anything did.

    Only the top-level steps before the index `before` are looked at.
    """
    sources = [each for each in _sources_of(gate.node) if each.index < before]
    # A script may run past a failure. A forced result does not show what it would then print.
    may_hide_one = path.has_failure and not path.is_forced
    for node in sources:
        replies = (each.reply for each in path.history.under(node.path) if may_hide_one)
        if path.status_of(node.path) == "error" or any(each and each.exit_code for each in replies):
            return f"`{node.path[-1]}` failed"
    known = {each.path for each in sources}
    for field, sign, other in _uses(gate.node, gate.node.condition):
        if field.step in known and _is_lacking(field, sign, other, path):
            return f"`{field.step[-1]}` gave no usable `{'.'.join(field.names)}`"
    return ""


def _is_lacking(field: ResultField, sign: str, other: Expression | None, path: TriedPath) -> bool:
    if path.status_of(field.step) != "ok":
        return True
    value = path.value_of(field)
    if not sign:  # taking a list away is how we make such a test false
        return value is js.UNDEFINED and not path.changed
    if sign in js.ORDERINGS and isinstance(value, str) and not path.probe:
        return not js.trim(value) or math.isnan(js.to_number(value))
    if sign in js.ORDERINGS and not isinstance(value, str):
        return not js.is_number(value)
    return js.is_nullish(value) and other != Constant(None)


def _sources_of(gate: StepNode) -> list[StepNode]:
    """The steps that its condition reads, and all that those depend on."""
    parts = _facts(gate.condition, is_wanted=True) if gate.condition else ()
    found = list(
        dict.fromkeys(gate.reads[each.step] for each, _ in parts if each.step in gate.reads)
    )
    for node in found:
        for each in (*node.reads.values(), *node.children):
            if each not in found:
                found.append(each)
    return found


def _facts(expression: Expression, *, is_wanted: bool) -> Iterator[tuple[Reference, bool]]:
    """Each reference, and whether the condition wants it true or, as under a `!`, false."""
    if isinstance(expression, Reference):
        yield expression, is_wanted
    elif isinstance(expression, Operation):
        has_false = any(
            isinstance(each, Constant) and not js.truthy(each.value) for each in expression.operands
        )
        negates = {"!": True, "==": has_false, "!=": not has_false}.get(expression.sign, False)
        for operand in expression.operands:
            yield from _facts(operand, is_wanted=is_wanted != negates)


def _uses(
    node: StepNode, expression: Expression | None, sign: str = "", other: Expression | None = None
) -> Iterator[tuple[ResultField, str, Expression | None]]:
    """Each field of data that is read, with the sign and the other side if it is compared."""
    if isinstance(expression, Reference):
        field = node.field_of(expression.step, expression.path)
        if field and field.names[0] in _DATA_FIELDS:
            yield field, sign, other
    elif isinstance(expression, Operation) and expression.sign in COMPARISONS:
        left, right = expression.operands
        yield from _uses(node, left, expression.sign, right)
        yield from _uses(node, right, expression.sign, left)
    elif isinstance(expression, Operation):
        for operand in expression.operands:
            yield from _uses(node, operand)
