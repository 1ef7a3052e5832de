"""`for_each` steps."""

from __future__ import annotations

from lobster_nb.engine import actions
from lobster_nb.engine.context import Context
from lobster_nb.engine.events import Progress
from lobster_nb.errors import LobsterError
from lobster_nb.language import js
from lobster_nb.language.references import Result, Scope
from lobster_nb.language.workflow import Loop, Step, Workflow


def run_loop(step: Step, loop: Loop, workflow: Workflow, scope: Scope, context: Context) -> Result:
    items = scope.evaluate(loop.for_each)
    if not isinstance(items, list):
        seen = "missing" if items is js.UNDEFINED else js.cut(js.stringify(items), 80)
        raise LobsterError(f"`for_each` needs a list, but `{loop.for_each}` is {seen}.")
    rows = []
    inner = Scope(scope.args, dict(scope.results))
    for index, item in enumerate(items):
        context.emit(Progress(index, len(items)))
        if loop.pause_ms and index and index % loop.batch_size == 0:
            context.tools.sleep(loop.pause_ms / 1000, context.caller.cancel)
        inner.results.clear()
        inner.results.update(scope.results)
        for name, value in ((loop.item_var, item), (loop.index_var, index)):
            text = value if isinstance(value, str) else js.stringify(value)
            inner.results[name] = {"id": name, "json": value, "stdout": text}
        row = {loop.item_var: item, loop.index_var: index}
        rows.append(js.ordered(row | _run_body(step, loop, workflow, inner, context)))
    context.emit(Progress(len(items), len(items)))
    return {"json": rows, "stdout": js.stringify(rows)}


def _run_body(
    step: Step, loop: Loop, workflow: Workflow, scope: Scope, context: Context
) -> dict[str, js.Value]:
    outputs = {}
    for body in loop.steps:
        here = context.inside(body.id)
        with actions.blamed(here, step.id, body.id):
            if actions.is_skipped(body, scope, here):
                continue
            cwd = js.coalesce(body.cwd, step.cwd, workflow.cwd)
            here = actions.configured(here, scope, workflow.variables_for(step, body), cwd)
        result = scope.results[body.id] = actions.perform_child(body, step.id, scope, here)
        output = result.get("json", js.UNDEFINED)
        outputs[body.id] = result.get("stdout", output) if output is js.UNDEFINED else output
        actions.charge(body, result, context)
        context.meter.enforce(workflow.cost_limit)
    return outputs
