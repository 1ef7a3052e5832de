"""`--dry-run`: what would run, with every gate approved and no output known."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from lobster_nb.engine.stages import BUILT_IN
from lobster_nb.errors import LobsterError
from lobster_nb.language import conditions, js
from lobster_nb.language.pipeline import parse_pipeline
from lobster_nb.language.program import Program
from lobster_nb.language.references import Result, Scope
from lobster_nb.language.workflow import Action, Branch, Step


def plan(program: Program, args: Mapping[str, js.Value]) -> list[str]:
    if program.workflow is None:
        return [program.text[stage.start : stage.end] for stage in program.stages]
    scope = Scope(program.with_defaults(args), {})
    return list(_plan(program, program.workflow.steps, scope, ()))


def _plan(
    program: Program, actions: Sequence[Action], scope: Scope, holder: tuple[str, ...]
) -> Iterator[str]:
    for action in actions:
        label = f"{'  ' * len(holder)}{action.id}:"
        result: Result = {"id": action.id}
        try:
            if not isinstance(action, Branch) and not conditions.holds(action.runs_when, scope):
                yield f"{label} skipped ({conditions.explain(action.runs_when, scope)})"
                scope.results[action.id] = result | {"skipped": True}
                continue
            yield f"{label} {', '.join(_describe(action, scope))}"
        except LobsterError as error:
            raise error.located(program.places[(*holder, action.id)], action.id) from None
        if isinstance(action, Step):
            yield from _plan(program, action.children, _inner_scope(action, scope), (action.id,))
            result |= {"approved": True} if action.is_gate else {}
            result |= {"response": {"pending": True}} if action.input else {}
        scope.results[action.id] = result


def _inner_scope(step: Step, scope: Scope) -> Scope:
    if not step.loop:
        return scope
    variables: dict[str, Result] = {
        step.loop.item_var: {"json": {}},
        step.loop.index_var: {"json": 0},
    }
    return Scope(scope.args, scope.results | variables)


def _describe(action: Action, scope: Scope) -> Iterator[str]:
    if not isinstance(action, Branch) and not (isinstance(action, Step) and action.input):
        scope.evaluate(action.stdin)
    if js.trim(action.pipeline):
        text = scope.with_args(action.pipeline)
        for stage in parse_pipeline(text):
            if stage.name not in BUILT_IN and "$" not in stage.name:
                raise LobsterError(f"There is no stage `{stage.name}`.")
        yield f"pipeline {text.strip()}"
    elif action.shell:
        yield f"run {scope.with_args(action.shell).strip()}"
    if isinstance(action, Step):
        yield from _describe_step(action, scope)


def _describe_step(step: Step, scope: Scope) -> Iterator[str]:
    if step.loop:
        scope.evaluate(step.loop.for_each)
    parts = {
        f"for each of {step.loop and step.loop.for_each}": step.loop,
        f"in parallel, waiting for {step.parallel and step.parallel.wait}": step.parallel,
        f"workflow {scope.with_args(step.workflow)}": step.workflow,
        "wait for input": step.input,
        "wait for approval": step.is_gate,
        f"up to {step.retry.max} attempts": step.retry.max > 1,
        f"within {step.timeout_ms} ms": step.timeout_ms,
        f"on error {step.on_error}": step.on_error != "stop",
    }
    return (text for text, applies in parts.items() if applies)
