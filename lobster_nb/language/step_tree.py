"""The step tree: every step that a run could reach, with what it reads and what it starts.

It holds loop bodies, parallel branches and sub-workflows. It is built from a program's text, so it
also knows the steps that no run reaches. Text that does not load has only an `Outline`.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, NamedTuple

from lobster_nb.errors import LobsterError
from lobster_nb.language import js
from lobster_nb.language.conditions import Expression, parse_condition
from lobster_nb.language.pipeline import Stage, parse_pipeline
from lobster_nb.language.program import GATE_STAGES, Program, stage_id
from lobster_nb.language.references import REFERENCE, Scope, whole_reference
from lobster_nb.language.workflow import Action, Branch, Loop, Step

MAX_NESTING = 30  # of sub-workflows
StepPath = tuple[str, ...]  # a step's id, after the ids of the steps that hold it


class ResultField(NamedTuple):
    """A value in a step's result. `$bill.json.amount` is ("bill",) and ("json", "amount")."""

    step: StepPath
    names: tuple[str, ...]


@dataclass(eq=False, repr=False)
class StepNode:
    """A step, a branch, a loop's step, or a stage of an inline pipeline, whose action is empty."""

    path: StepPath
    index: int  # of the top-level step that it is, or is inside
    action: Action
    program: Program  # the one whose text holds it
    scope: Scope  # that program's args
    parent: StepNode | None = None
    children: list[StepNode] = field(default_factory=list)
    env: Mapping[str, js.Value] = field(default_factory=dict)  # from `env:`, here or around it
    cwd: str = ""  # from `cwd:`, here or around it
    unread: str = ""  # why its sub-workflow could not be loaded
    # The steps that its references name. A loop's variable names the loop.
    reads: dict[str, StepNode] = field(default_factory=dict)
    inputs: list[StepNode] = field(
        default_factory=list
    )  # those that it reads outside its condition

    @property
    def name(self) -> str:
        return "/".join(self.path)

    @property
    def ids(self) -> StepPath:
        """Its path within its own file."""
        is_nested = self.parent is not None and self.parent.program is self.program
        return self.path[-2:] if is_nested else self.path[-1:]

    @cached_property
    def shell(self) -> str:
        """Its shell text, with the args filled in."""
        return self.scope.with_args(self.action.shell)

    @cached_property
    def stages(self) -> Sequence[Stage]:
        """Its pipeline, with the args filled in."""
        with suppress(LobsterError):  # it has no pipeline, or one that lint reports
            return parse_pipeline(self.scope.with_args(self.action.pipeline))
        return ()

    @property
    def when(self) -> js.Value:
        """Its condition as written. Lobster ignores a branch's."""
        return None if isinstance(self.action, Branch) else self.action.runs_when

    @cached_property
    def condition(self) -> Expression | None:
        with suppress(LobsterError):  # lint reports it
            return parse_condition(self.when) if isinstance(self.when, str) else None
        return None

    @property
    def is_gate(self) -> bool:
        """Whether it is a step that asks for approval."""
        return isinstance(self.action, Step) and self.action.is_gate

    @property
    def goes_on_after_failing(self) -> bool:
        return isinstance(self.action, Step) and self.action.on_error == "continue"

    @property
    def can_be_passed(self) -> bool:
        """For a gate: whether a run can go on past it with nobody asked."""
        return self.when not in (None, True) or self.goes_on_after_failing

    @property
    def loop(self) -> Loop | None:
        return self.action.loop if isinstance(self.action, Step) else None

    @property
    def loop_field(self) -> ResultField | None:
        """The list that a loop goes through."""
        reference = self.loop and whole_reference(self.loop.for_each)
        return self.field_of(*reference.groups()) if reference else None

    @property
    def is_in_a_loop(self) -> bool:
        return any(holder.loop for holder in self.holders())

    def is_loop_variable(self, name: str) -> bool:
        return self.parent is not None and self.reads.get(name) is self.parent

    def field_of(self, name: str, dotted: str) -> ResultField | None:
        """Where a reference of this step's leads. A loop's item stands for the list's first."""
        source, names = self.reads.get(name), tuple(dotted.split("."))
        if source is None:
            return None
        if not self.is_loop_variable(name):
            return ResultField(source.path, names)
        assert source.loop
        items = source.loop_field
        if items is None or name != source.loop.item_var:
            return None
        return ResultField(items.step, (*items.names, "0", *names[1:]))

    def holders(self) -> Iterator[StepNode]:
        """The steps around it, from the nearest outwards."""
        if self.parent:
            yield self.parent
            yield from self.parent.holders()

    def with_descendants(self) -> Iterator[StepNode]:
        yield self
        yield from flattened(self.children)


class ApprovalGate(NamedTuple):
    id: str  # as `guarded=` names it
    node: StepNode


class StepTree:
    """`load` is given a program and the text by which it names a sub-workflow.

    Without `load`, or where it returns None, the `workflow:` step has no children.
    """

    def __init__(
        self,
        program: Program,
        args: Mapping[str, js.Value],
        load: Callable[[Program, str], Program | None] | None = None,
    ) -> None:
        self.program = program
        self.nodes: dict[StepPath, StepNode] = {}  # in the order of the text
        self.gates: list[ApprovalGate] = []
        self._load = load
        if program.workflow:
            self._add_workflow(program, args, None)
        else:
            self._add_stages(Scope(args, {}))
        self.top = [part for part in self.nodes.values() if part.parent is None]

    def node_at(self, path: StepPath) -> StepNode:
        """The step, or the one that holds it if a run worked out which sub-workflow to load."""
        while path not in self.nodes:
            path = path[:-1]
        return self.nodes[path]

    def gates_before(self, path: StepPath) -> list[ApprovalGate]:
        """A gate's own command runs before its question, so it is not behind that gate."""
        index = self.nodes[path[:1]].index
        return [gate for gate in self.gates if gate.node.index < index]

    def _add_stages(self, scope: Scope) -> None:
        gate_count = 0
        for index, stage in enumerate(self.program.stages):
            name = stage_id(index)
            part = self.nodes[name,] = StepNode(
                (name,), index, Action(id=name), self.program, scope
            )
            gate_count += stage.name in GATE_STAGES
            if stage.name == "approve":
                self.gates.append(ApprovalGate(str(gate_count), part))

    def _add_workflow(
        self, program: Program, args: Mapping[str, js.Value], holder: StepNode | None
    ) -> None:
        assert program.workflow
        scope = Scope(program.with_defaults(args), {})
        known: dict[str, StepNode] = {}  # what `$name` means at the step being added
        for index, step in enumerate(program.workflow.steps):
            part = self._add(StepNode((step.id,), index, step, program, scope, holder), known)
            inner = known
            if step.loop:  # its steps see each other and its variables, and no later step does
                inner = known | dict.fromkeys([step.loop.item_var, step.loop.index_var], part)
            for action in step.children:
                child = self._add(
                    StepNode((action.id,), index, action, program, scope, part), inner
                )
                if step.loop:
                    inner[action.id] = child
            if step.parallel:  # later steps see its branches, which do not see each other
                known |= {branch.action.id: branch for branch in part.children}
            known[step.id] = part
            if step.is_gate and holder is None:
                self.gates.append(ApprovalGate(step.id, part))
            if step.workflow:
                self._add_sub_workflow(part, step)

    def _add_sub_workflow(self, part: StepNode, step: Step) -> None:
        running = [each.program.source.path for each in (part, *part.holders())]
        if self._load is None or len(running) >= MAX_NESTING:
            return
        try:
            child = self._load(part.program, part.scope.expand(step.workflow))
        except LobsterError as error:
            part.unread = error.message
            return
        if child and child.source.path not in running:
            self._add_workflow(child, part.scope.expand_each(step.workflow_args), part)

    def _add(self, part: StepNode, known: Mapping[str, StepNode]) -> StepNode:
        """Put the step under its parent, with what it inherits and what it reads."""
        action, parent, workflow = part.action, part.parent, part.program.workflow
        assert workflow
        if parent:
            part.path, part.index = parent.path + part.path, parent.index
            part.env, part.cwd = parent.env, parent.cwd
            parent.children.append(part)
        self.nodes[part.path] = part
        settings = [(action.env, action.cwd)]
        texts = [action.shell, action.pipeline, action.stdin, action.env]
        if isinstance(action, Step):
            settings.insert(0, (workflow.env, workflow.cwd))
            texts += [workflow.env, action.workflow, action.workflow_args]
            texts.append(action.loop and action.loop.for_each)
        for env, cwd in settings:
            if isinstance(env, dict):
                part.env = {**part.env, **env}
            if cwd and isinstance(cwd, str):
                part.cwd = part.scope.with_args(cwd)
        part.reads = {name: known[name] for name in names_in(*texts) if name in known}
        part.inputs = list(part.reads.values())
        part.reads |= {name: known[name] for name in names_in(part.when) if name in known}
        return part


def names_in(*values: js.Value) -> list[str]:
    """What stands between `$` and the dot in each reference, at any depth."""
    texts = (js.render(value) for value in values if value)
    return [match[1] for text in texts for match in REFERENCE.finditer(text)]


def flattened(parts: Sequence[StepNode]) -> Iterator[StepNode]:
    for part in parts:
        yield from part.with_descendants()


# What a step does, in one form for the card, the graph and the plan of a dry run.


class Work(NamedTuple):
    kind: Literal["run", "pipeline", "workflow", "for_each", "parallel", "input", "approval"]
    text: str = ""  # as the author wrote it, with nothing filled in

    @property
    def is_command(self) -> bool:
        """Whether the text is for the shell or is a pipeline."""
        return self.kind in ("run", "pipeline")

    @property
    def summary(self) -> str:
        """One phrase for a person."""
        if self.kind == "for_each":
            return f"for each of {self.text}"
        if self.kind == "parallel":
            return f"in parallel, waiting for {self.text}"
        return self.text or self.kind


def work_of(action: Action) -> Work:
    """The one thing that a step does. A gate that also runs a command counts as the command."""
    if action.pipeline:
        return Work("pipeline", action.pipeline)
    if action.shell or not isinstance(action, Step):
        return Work("run", action.shell)
    if action.loop:
        return Work("for_each", action.loop.for_each)
    if action.parallel:
        return Work("parallel", action.parallel.wait)
    if action.workflow:
        return Work("workflow", action.workflow)
    if action.input:
        return Work("input")
    return Work("approval")
