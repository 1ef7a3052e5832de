"""Every step that a run could reach, sub-workflows included, and what each one reads."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

from lobster_nb.engine.workflow import MAX_NESTING
from lobster_nb.errors import LobsterError
from lobster_nb.language import js
from lobster_nb.language.conditions import Expression, parse_condition
from lobster_nb.language.program import GATE_STAGES, Program, stage_id
from lobster_nb.language.references import REFERENCE, Scope, whole_reference
from lobster_nb.language.workflow import Action, Branch, Step
from lobster_nb.runs.children import Children
from lobster_nb.runs.execution import Execution
from lobster_nb.tools.calls import StepPath


class ResultField(NamedTuple):
    """A value in a step's result. `$bill.json.amount` is ("bill",) and ("json", "amount")."""

    step: StepPath
    names: tuple[str, ...]


@dataclass(eq=False)
class StepNode:
    """One step, branch, loop step or inline stage."""

    path: StepPath
    index: int  # of the top-level step that it is, or is inside
    action: Action | None = None  # None for a stage
    parent: StepNode | None = None
    condition: Expression | None = None
    children: list[StepNode] = field(default_factory=list)
    # The steps that its references name. A loop's variable names the loop.
    reads: dict[str, StepNode] = field(default_factory=dict)
    inputs: list[StepNode] = field(
        default_factory=list
    )  # those that it reads outside its condition

    @property
    def name(self) -> str:
        return "/".join(self.path)

    @property
    def loop_field(self) -> ResultField | None:
        """The list that a loop goes through."""
        if isinstance(self.action, Step) and self.action.loop:
            reference = whole_reference(self.action.loop.for_each)
            if reference:
                return self.field_of(*reference.groups())
        return None

    @property
    def is_in_a_loop(self) -> bool:
        return any(getattr(each.action, "loop", None) for each in self.holders())

    def is_loop_variable(self, name: str) -> bool:
        return self.parent is not None and self.reads.get(name) is self.parent

    def field_of(self, name: str, dotted: str) -> ResultField | None:
        """Where a reference of this step's leads. A loop's item stands for the list's first."""
        names = tuple(dotted.split("."))
        if name not in self.reads:
            return None
        if not self.is_loop_variable(name):
            return ResultField(self.reads[name].path, names)
        loop = self.reads[name]
        assert isinstance(loop.action, Step) and loop.action.loop
        if loop.loop_field is None or name != loop.action.loop.item_var:
            return None
        return ResultField(loop.loop_field.step, (*loop.loop_field.names, "0", *names[1:]))

    def holders(self) -> Iterator[StepNode]:
        node = self.parent
        while node:
            yield node
            node = node.parent

    def with_descendants(self) -> Iterator[StepNode]:
        yield self
        for child in self.children:
            yield from child.with_descendants()


class ApprovalGate(NamedTuple):
    id: str  # as `guarded=` names it
    node: StepNode


class StepMap:
    """Built from the text, so it also knows the steps that no path reaches."""

    def __init__(self, execution: Execution) -> None:
        self.program = execution.program
        self.nodes: dict[StepPath, StepNode] = {}
        self.gates: list[ApprovalGate] = []
        self._children = Children(execution.options, {}, lambda _: None)
        if self.program.workflow:
            self._add_workflow(self.program, execution.options.args, None, ())
        else:
            self._add_stages()

    def node_at(self, path: StepPath) -> StepNode:
        """The step, or the one that holds it if a run worked out which sub-workflow to load."""
        while path not in self.nodes:
            path = path[:-1]
        return self.nodes[path]

    def gates_before(self, path: StepPath) -> list[ApprovalGate]:
        """A gate's own command runs before its question, so it is not behind that gate."""
        index = self.nodes[path[:1]].index
        return [gate for gate in self.gates if gate.node.index < index]

    def _add_stages(self) -> None:
        gate_count = 0
        for index, stage in enumerate(self.program.stages):
            node = self.nodes[stage_id(index),] = StepNode((stage_id(index),), index)
            if stage.name in GATE_STAGES:
                gate_count += 1
            if stage.name == "approve":
                self.gates.append(ApprovalGate(str(gate_count), node))

    def _add_workflow(
        self,
        program: Program,
        args: Mapping[str, js.Value],
        holder: StepNode | None,
        running: Sequence[object],
    ) -> None:
        assert program.workflow
        scope, known = Scope(program.with_defaults(args), {}), dict[str, StepNode]()
        running = [*running, program.source.path]
        for index, step in enumerate(program.workflow.steps):
            node = self._add(step, holder, index, known, program.workflow.env)
            inner = known
            if step.loop:  # its steps see each other and its variables, and no later step does
                inner = known | dict.fromkeys([step.loop.item_var, step.loop.index_var], node)
            for child in step.children:
                inner[child.id] = self._add(child, node, index, inner, None)
            known[step.id] = node
            if step.is_gate and holder is None:
                self.gates.append(ApprovalGate(step.id, node))
            if step.workflow and len(running) < MAX_NESTING:
                with suppress(LobsterError):  # lint reports it, or the path that reaches it
                    child_program = self._children.load(program, scope.expand(step.workflow))
                    if child_program.source.path not in running:
                        child_args = scope.expand_each(step.workflow_args)
                        self._add_workflow(child_program, child_args, node, running)

    def _add(
        self,
        action: Action,
        holder: StepNode | None,
        index: int,
        known: Mapping[str, StepNode],
        shared_env: js.Value,
    ) -> StepNode:
        node = StepNode((action.id,), index, action, holder)
        if holder:
            node.path, node.index = (*holder.path, action.id), holder.index
            holder.children.append(node)
        self.nodes[node.path] = node
        texts = [action.shell, action.pipeline, action.stdin, action.env, shared_env]
        if isinstance(action, Step):
            texts += [action.workflow, action.workflow_args, action.loop and action.loop.for_each]
        node.reads = _named_in(texts, known)
        node.inputs = list(node.reads.values())
        # Lobster ignores a branch's condition.
        if isinstance(action.runs_when, str) and not isinstance(action, Branch):
            node.reads |= _named_in([action.runs_when], known)
            with suppress(LobsterError):
                node.condition = parse_condition(action.runs_when)
        return node


def _named_in(texts: Sequence[js.Value], known: Mapping[str, StepNode]) -> dict[str, StepNode]:
    names = (match[1] for text in texts for match in REFERENCE.finditer(js.render(text)))
    return {name: known[name] for name in names if name in known}
