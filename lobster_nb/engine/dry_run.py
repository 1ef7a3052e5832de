"""`--dry-run`: what would run, with every gate approved and no output known."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from lobster_nb.engine.stages import BUILT_IN
from lobster_nb.errors import LobsterError, located
from lobster_nb.language import conditions, js
from lobster_nb.language.pipeline import parse_pipeline
from lobster_nb.language.program import Program
from lobster_nb.language.references import Result, Scope
from lobster_nb.language.step_tree import work_of
from lobster_nb.language.workflow import Action, Branch, Step


def plan(program: Program, args: Mapping[str, js.Value]) -> list[str]:
    """One line for each step. A reference or a stage that is sure to fail is raised."""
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
            raise located(error, program.places[(*holder, action.id)], action.id) from None
        if isinstance(action, Step):
            yield from _plan(program, action.children, _inner_scope(action, scope), (action.id,))
            if action.is_gate:
                result["approved"] = True
            if action.input:
                result["response"] = {"pending": True}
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
    work = work_of(action)
    if not isinstance(action, Branch) and work.kind != "input":
        scope.evaluate(action.stdin)  # only to raise for an unknown step
    text = scope.with_args(work.text).strip()
    if work.kind == "for_each":
        scope.evaluate(work.text)
    if work.kind == "pipeline" and text:
        _check_stages(text)
    if work.kind in ("for_each", "parallel"):
        yield work.summary
    elif work.kind == "input":
        yield "wait for input"
    elif work.kind != "approval":
        yield f"{work.kind} {text}"
    if isinstance(action, Step):
        yield from _describe_settings(action)


def _check_stages(pipeline: str) -> None:
    for stage in parse_pipeline(pipeline):
        if stage.name not in BUILT_IN and "$" not in stage.name:
            raise LobsterError(f"There is no stage `{stage.name}`.")


def _describe_settings(step: Step) -> Iterator[str]:
    if step.is_gate:
        yield "wait for approval"
    if step.retry.max > 1:
        yield f"up to {step.retry.max} attempts"
    if step.timeout_ms:
        yield f"within {step.timeout_ms} ms"
    if step.on_error != "stop":
        yield f"on error {step.on_error}"
