"""Deciding when a choice that was tried before is worth trying again.

A guard may break only when several things go a certain way at once: an amount is small, a backup
fails, and a flag is set. Trying every combination would take exponential time, and most of them make
no difference to each other.

So we write down goals, each a formula such as "step `pay` runs, and gate `review` is not asked". At
a choice, the results so far are put into each goal, and what is left of it is the *situation*. Two
runs in the same situation have the same future as far as that goal goes. A choice is therefore tried
once for each situation of each goal that it can affect, and not at all for a goal that is already out
of reach. That finds every combination that matters, at a cost that grows with the conditions and not
with the number of calls.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator
from typing import NamedTuple, TypeAlias

from lobster_nb.checks.paths import deciding_steps, failure_behind
from lobster_nb.checks.skips import allows_skipping, doubt_about
from lobster_nb.explorer.rerun import Rerun
from lobster_nb.language import conditions, js
from lobster_nb.language.conditions import Constant, Expression, Reference
from lobster_nb.language.references import Scope
from lobster_nb.language.step_tree import ApprovalGate, ResultField, StepNode, StepTree

# Goals are made for passing the last one, two and three gates unasked, and for passing them all.
_NEAR_GATES = 3


class _Read(NamedTuple):
    field: ResultField
    varies: bool = False  # from round to round of a loop, so it is known only if there is no list


class _Literal(NamedTuple):
    json: str  # as text, so that a formula can be hashed

    @property
    def value(self) -> js.Value:
        return js.parse_or_undefined(self.json)


class _Join(NamedTuple):
    sign: str
    operands: tuple[Formula, ...]


Formula: TypeAlias = _Read | _Literal | _Join
_TRUE, _FALSE = _Literal("true"), _Literal("false")


class _Goal(NamedTuple):
    formula: Formula
    gate: ApprovalGate | None = None  # the nearest one, for which it matters why it was passed


class Situations:
    def __init__(self, steps: StepTree, named_gates: Iterable[str]) -> None:
        self._steps = steps
        self._named_gates = set(named_gates)
        self._may_be_skipped = {
            gate
            for gate in steps.gates
            if any(allows_skipping(node, gate) for node in steps.nodes.values())
        }
        self._runs = {node: self._formula_to_run(node) for node in steps.nodes.values()}
        self._goals_by_step: dict[StepNode, list[_Goal]] = defaultdict(list)
        for goal in dict.fromkeys(self._goals()):
            for node in self._closure(goal.formula, None, 0)[0]:
                self._goals_by_step[node].append(goal)

    def matters(self, node: StepNode) -> bool:
        """Whether anything that this step does can change which steps run."""
        return node in self._goals_by_step

    def keys_for(
        self, rerun: Rerun, node: StepNode, field: ResultField | None
    ) -> Iterator[Hashable]:
        """The situations in which this run meets a choice: a failure, or a value for `field`."""
        for goal in self._goals_by_step.get(node, []):
            rest = _simplified(goal.formula, rerun, node.index, self._steps)
            if isinstance(rest, _Literal) and not js.truthy(rest.value):
                continue
            nodes, fields, formulas = self._closure(rest, rerun, node.index)
            blame: tuple[str, ...] = ()
            if goal.gate:
                blame = failure_behind(goal.gate, rerun.tried, self._steps, node.index)
                if goal.gate in self._may_be_skipped:
                    blame += (doubt_about(goal.gate, rerun.tried, node.index),)
                if field is None and node in deciding_steps(goal.gate.node):
                    nodes.add(node)
            if field in fields or (field is None and node in nodes):
                # The deviations whose effect on the goal has yet to show in a result.
                pending = frozenset(
                    each
                    for each in rerun.plan.deviations
                    if each.steers in fields
                    or (each.is_failure and self._steps.node_at(each.key.path) in nodes)
                )
                yield goal, formulas, pending, blame

    def _closure(
        self, formula: Formula, rerun: Rerun | None, index: int
    ) -> tuple[set[StepNode], set[ResultField], tuple[Formula, ...]]:
        """All that the unknown parts of a formula depend on: steps, fields and their conditions."""
        nodes: set[StepNode] = set()
        fields: set[ResultField] = set()
        formulas = [formula]
        for each in formulas:
            for read in _reads(each):
                fields.add(read.field)
                for node in _sources(self._steps.node_at(read.field.step), nodes):
                    if rerun is None:
                        formulas.append(self._runs[node])
                    elif node.index >= index:
                        formulas.append(_simplified(self._runs[node], rerun, index, self._steps))
        return nodes, fields, tuple(formulas)

    def _goals(self) -> Iterator[_Goal]:
        survives: list[Formula] = []
        for node in self._steps.nodes.values():
            runs = _all([self._runs[node], *survives])
            yield _Goal(runs)
            gates = self._steps.gates_before(node.path)
            unasked = [self._formula_to_pass_unasked(gate) for gate in gates]
            for count in {*range(1, _NEAR_GATES + 1), len(gates)}:
                if 0 < count <= len(gates) and _FALSE not in unasked[-count:]:
                    yield _Goal(_all([runs, *unasked[-count:]]), gates[-1])
                    # A gate guards only what also follows it, so that path is wanted too.
                    asked = _Join("!", (unasked[-count],))
                    yield _Goal(_all([runs, asked, *unasked[len(gates) - count + 1 :]]))
            for gate, formula in zip(gates, unasked, strict=True):
                if gate.id in self._named_gates and formula != _FALSE:
                    yield _Goal(_all([runs, formula]))
            survives += self._formula_to_survive(node)

    def _formula_to_run(self, node: StepNode) -> Formula:
        """Its own condition and its holders', and an item in the list of each loop around it."""
        needs = [_formula_of(n, n.condition) for n in (node, *node.holders()) if n.condition]
        lists = filter(None, (holder.loop_field for holder in node.holders()))
        return _all([*needs, *(_Read(field, varies=True) for field in lists)])

    def _formula_to_pass_unasked(self, gate: ApprovalGate) -> Formula:
        ways: list[Formula] = []
        if gate.node.when is False:
            return _TRUE
        if gate.node.condition:
            ways.append(_Join("!", (self._runs[gate.node],)))
        if gate.node.goes_on_after_failing:
            ways.append(_Read(ResultField(gate.node.path, ("error",))))
        return _FALSE if not ways else _Join("||", tuple(ways))

    def _formula_to_survive(self, node: StepNode) -> list[Formula]:
        """A loop ends the run if the step that was to give its list was skipped or has failed."""
        field = node.loop_field
        if field is None or node.goes_on_after_failing:
            return []
        source = self._steps.node_at(field.step)
        if not (source.condition or source.goes_on_after_failing):
            return []
        is_there = _Join("!", (_Join("!", (_Read(field),)),))
        return [_Join("||", (_Join("!", (self._runs[node],)), is_there))]


def _sources(node: StepNode, seen: set[StepNode]) -> list[StepNode]:
    """The step, those inside it, and all whose output they take in. They are added to `seen`."""
    found, waiting = [], [node]
    while waiting:
        node = waiting.pop()
        if node not in seen:
            seen.add(node)
            found.append(node)
            waiting += [*node.children, *node.inputs]
    return found


def _formula_of(node: StepNode, expression: Expression) -> Formula:
    if isinstance(expression, Constant):
        return _literal(expression.value)
    if isinstance(expression, Reference):
        field = node.field_of(expression.step, expression.path)
        if field is None:  # a loop's index, or a reference that will fail the run
            return _Read(ResultField(node.path, ("unknown",)), varies=True)
        return _Read(field, node.is_loop_variable(expression.step))
    return _Join(expression.sign, tuple(_formula_of(node, each) for each in expression.operands))


def _all(formulas: list[Formula]) -> Formula:
    needed = tuple(each for each in formulas if each != _TRUE)
    return _TRUE if not needed else _Join("&&", needed)


def _reads(formula: Formula) -> Iterator[_Read]:
    if isinstance(formula, _Read):
        yield formula
    elif isinstance(formula, _Join):
        for operand in formula.operands:
            yield from _reads(operand)


def _literal(value: js.Value) -> _Literal:
    return _Literal("") if value is js.UNDEFINED else _Literal(js.stringify(value))


def _simplified(formula: Formula, rerun: Rerun, index: int, steps: StepTree) -> Formula:
    """What is left of a formula once the top-level steps before this index have run."""
    if isinstance(formula, _Literal):
        return formula
    if isinstance(formula, _Read):
        if steps.node_at(formula.field.step).index >= index:
            return formula
        if formula.varies and rerun.status_of(formula.field.step) == "ok":
            return formula
        return _literal(rerun.value_of(formula.field))
    sign = formula.sign
    operands = [_simplified(each, rerun, index, steps) for each in formula.operands]
    known = [each.value for each in operands if isinstance(each, _Literal)]
    if len(known) == len(operands):
        operation = conditions.Operation(sign, tuple(map(Constant, known)))
        return _literal(conditions.evaluate(operation, Scope({}, {})))
    if sign == "&&" and not all(map(js.truthy, known)):
        return _FALSE
    if sign == "||" and any(map(js.truthy, known)):
        return _TRUE
    if sign in ("&&", "||"):
        operands = [each for each in operands if not isinstance(each, _Literal)]
    return _Join(sign, tuple(operands))
