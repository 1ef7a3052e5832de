"""A workflow's steps as a tree, sub-workflows included, each with what it inherits."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from lobster_nb.engine.workflow import MAX_NESTING
from lobster_nb.errors import LobsterError
from lobster_nb.language import js
from lobster_nb.language.pipeline import Stage, parse_pipeline
from lobster_nb.language.program import Program
from lobster_nb.language.references import Scope
from lobster_nb.language.workflow import Action, Step
from lobster_nb.runs.children import Children
from lobster_nb.runs.options import RunOptions


@dataclass
class Part:
    """A step, a branch or a loop's step. Args are filled into its texts."""

    path: tuple[str, ...]
    action: Action
    program: Program
    env: Mapping[str, js.Value]  # what `env:` sets, here or around it
    cwd: str  # from `cwd:`, here or around it
    shell: str = ""
    stages: Sequence[Stage] = ()
    children: list[Part] = field(default_factory=list)
    unread: str = ""  # why its sub-workflow could not be loaded

    @property
    def name(self) -> str:
        return "/".join(self.path)


def parts_of(program: Program, options: RunOptions) -> list[Part]:
    """The top steps of a workflow."""
    children = Children(options, {}, lambda _: None)
    outside = Part((), Action(id="outside"), program, {}, "")
    return _steps(program, options.args, outside, children, ())


def flattened(parts: Sequence[Part]) -> Iterator[Part]:
    for part in parts:
        yield part
        yield from flattened(part.children)


def _steps(
    program: Program,
    args: Mapping[str, js.Value],
    holder: Part,
    children: Children,
    running: Sequence[object],
) -> list[Part]:
    if program.workflow is None:
        return []
    scope = Scope(program.with_defaults(args), {})
    running = [*running, program.source.path]
    around = _inheriting(
        replace(holder, program=program), program.workflow.env, program.workflow.cwd, scope
    )
    parts = []
    for step in program.workflow.steps:
        part = _part(step, around, scope)
        part.children = [_part(child, part, scope) for child in step.children]
        if step.workflow and len(running) < MAX_NESTING:
            _add_sub_workflow(part, step, scope, children, running)
        parts.append(part)
    return parts


def _add_sub_workflow(
    part: Part, step: Step, scope: Scope, children: Children, running: Sequence[object]
) -> None:
    try:
        child = children.load(part.program, scope.expand(step.workflow))
    except LobsterError as error:
        part.unread = error.message
        return
    if child.source.path not in running:
        args = scope.expand_each(step.workflow_args)
        part.children = _steps(child, args, part, children, running)


def _part(action: Action, holder: Part, scope: Scope) -> Part:
    part = Part((*holder.path, action.id), action, holder.program, holder.env, holder.cwd)
    part.shell = scope.with_args(action.shell)
    try:
        part.stages = parse_pipeline(scope.with_args(action.pipeline))
    except LobsterError:
        part.stages = ()  # it has no pipeline, or one that lint reports
    return _inheriting(part, action.env, action.cwd, scope)


def _inheriting(part: Part, env: js.Value, cwd: js.Value, scope: Scope) -> Part:
    if isinstance(env, dict):
        part = replace(part, env={**part.env, **env})
    if cwd and isinstance(cwd, str):
        part = replace(part, cwd=scope.with_args(cwd))
    return part
