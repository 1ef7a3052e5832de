"""`for_each` steps.

Items are always taken one at a time. `batch_size` only says how many are taken between two waits of
`pause_ms`.
"""

from __future__ import annotations

from lobster_nb.engine import actions
from lobster_nb.engine.context import Context
from lobster_nb.engine.events import Progress
from lobster_nb.errors import LobsterError
from lobster_nb.language import js
from lobster_nb.language.references import Result, Scope
from lobster_nb.language.workflow import Action, Loop, Step, Workflow


def run_loop(step: Step, loop: Loop, workflow: Workflow, scope: Scope, context: Context) -> Result:
    """Run the body for each item in turn. The result has one row for each item.

    The body has a scope of its own, which is reset for each item, so that no result leaks to the
    next item or to the steps after the loop. The item and its index sit in that scope as if they
    were the results of steps, which is what makes `$item.json` work.
    """
    items = context.watching(scope).evaluate(loop.for_each)
    if not isinstance(items, list):
        seen = "missing"
        if items is not js.UNDEFINED:
            seen = js.cut(js.stringify(items), 80)
        raise LobsterError(f"`for_each` needs a list, but `{loop.for_each}` is {seen}.")
    rows = []
    inner = Scope(scope.args, dict(scope.results))
    for index, item in enumerate(items):
        context.emit(Progress(index, len(items)))
        starts_later_batch = index > 0 and index % loop.batch_size == 0
        if loop.pause_ms and starts_later_batch:
            context.tools.sleep(loop.pause_ms / 1000, context.caller.cancel)
        inner.results.clear()
        inner.results.update(scope.results)
        for name, value in ((loop.item_var, item), (loop.index_var, index)):
            text = value
            if not isinstance(value, str):
                text = js.stringify(value)
            inner.results[name] = {"id": name, "json": value, "stdout": text}
        row = {loop.item_var: item, loop.index_var: index}
        rows.append(js.ordered(row | _run_body(step, loop, workflow, inner, context)))
    context.emit(Progress(len(items), len(items)))
    return {"json": rows, "stdout": js.stringify(rows)}


def _run_body(
    step: Step, loop: Loop, workflow: Workflow, scope: Scope, context: Context
) -> dict[str, js.Value]:
    """Run the body for one item. Return what each step gave: its JSON, or else its text."""
    outputs = {}
    for body in loop.steps:
        here = context.inside(body.id)
        with actions.blamed(here, step.id, body.id):
            if actions.is_skipped(body, scope, here):
                continue
            cwd = js.coalesce(body.cwd, step.cwd, workflow.cwd)
            here = actions.configured(here, scope, _variables(step, body, workflow, scope), cwd)
        result = scope.results[body.id] = actions.perform_child(body, step.id, scope, here)
        output = result.get("json", js.UNDEFINED)
        if output is js.UNDEFINED:
            output = result.get("stdout", js.UNDEFINED)
        outputs[body.id] = output
        # The limit is checked after each inner step, so that a long loop cannot run far past it.
        actions.charge(body, result, context)
        context.meter.enforce(workflow.cost_limit)
    return outputs


def _variables(step: Step, body: Action, workflow: Workflow, scope: Scope) -> dict[str, js.Value]:
    """The `env:` of a step in the loop.

    If it has one of its own, Lobster sets the args' variables anew before applying it. That undoes
    what the workflow or the loop had put in place of a `LOBSTER_ARG_X`.
    """
    variables = workflow.variables_for(step, body)
    if js.truthy(body.env):
        for name in scope.arg_variables:
            if not isinstance(js.field(body.env, name), str):
                variables.pop(name, None)
    return variables
