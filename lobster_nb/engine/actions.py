"""The work of one step, branch or loop body: its environment, and its command or pipeline.

An action is what those three have in common. Its result is a mapping with `stdout` and `json`,
which later steps read as `$id.stdout` and `$id.json`.
"""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import copy_context
from queue import Empty, SimpleQueue

from lobster_nb.engine.context import (
    Context,
    Failed,
    Finished,
    Joined,
    Moved,
    Progress,
    Resolved,
    Skipped,
    Started,
)
from lobster_nb.engine.pipeline import run_in_step
from lobster_nb.engine.ports import POLL_SECONDS, Cancel, Command
from lobster_nb.errors import FatalError, LobsterError, located
from lobster_nb.language import conditions, js
from lobster_nb.language.references import Result, Scope
from lobster_nb.language.workflow import Action, Branch, Loop, Parallel, Step, Workflow
from lobster_nb.phrases import shortened


@contextmanager
def blamed(context: Context, *ids: str) -> Iterator[None]:
    """Give any error the place of this step, and report the step as failed.

    An error keeps the first place that it is given. So a failure in a loop or a sub-workflow points
    at the innermost step, while every step around it is reported as failed too.
    """
    try:
        yield
    except LobsterError as error:
        context.emit(Failed(located(error, context.programs[-1].places[ids], ids[-1])))
        raise


def is_skipped(action: Action, scope: Scope, context: Context) -> bool:
    """Test the `when:`. If it does not hold, report the skip and store it as the result."""
    if action.runs_when is None:
        return False
    if conditions.holds(action.runs_when, context.watching(scope, action.runs_when)):
        return False
    context.emit(Skipped(conditions.explain(action.runs_when, scope)))
    scope.results[action.id] = {"id": action.id, "skipped": True}
    return True


def configured(
    context: Context, scope: Scope, variables: Mapping[str, js.Value], cwd: js.Value
) -> Context:
    """The context with the args, an `env:` mapping and a `cwd:` applied.

    Declared variables override those of the args, which override the inherited ones. A relative
    `cwd` starts from Lobster's own folder, and not from that of the step around this one.
    """
    declared = context.watching(scope).expand_each(variables) if variables else {}
    folder = context.caller.cwd
    if js.truthy(cwd):
        if not isinstance(cwd, str):
            raise LobsterError("`cwd` should be text. Put it in quotes.")
        cwd = scope.with_args(cwd)
        if not cwd.startswith("/"):
            context.testify(Moved(cwd, context.root, folder))
        folder = context.root / cwd
    return context.at(
        env={**context.env, **scope.arg_variables, **declared},
        declared={**context.caller.declared, **declared},
        cwd=folder,
    )


def stand_in(action: Action, stdin: str, context: Context) -> Result | None:
    """The result that the tools put in place of this whole step, if they have one."""
    reply = context.tools.stand_in(stdin, context.caller)
    if reply is None:
        return None
    return _printed(context.accept(reply, Command([action.id]), "workflow command"))


def perform(
    action: Action,
    scope: Scope,
    context: Context,
    *,
    may_ask: bool = False,
    answered: tuple[int, js.Value] | None = None,
) -> Result:
    """Fill in the action's references, and run its pipeline or its shell command once.

    `may_ask` lets an `ask` stage pause the step. `answered` is the index of such a stage and its
    response, when the step goes on after that pause.
    """
    scope = context.watching(scope)
    value = scope.evaluate(action.stdin)
    if js.trim(action.pipeline):
        text, stdin = scope.expand(action.pipeline), js.serialize(value)
        context.emit(Resolved(text, stdin))
        # An answered step is already half run, so it is too late to stand in for it.
        if not answered and (replaced := stand_in(action, stdin, context)):
            return replaced
        return run_in_step(text, value, context, may_ask=may_ask, answered=answered)
    if js.trim(action.shell):
        command = Command(script=scope.expand(action.shell), stdin=js.serialize(value))
        context.emit(Resolved(command.script or "", command.stdin))
        return _printed(context.execute(command, "workflow command"))
    # A gate with no command passes its `stdin` on, for the approver to see.
    if js.is_nullish(value):
        return {}
    if isinstance(value, str):
        return _printed(value)
    return {"stdout": js.serialize(value), "json": value}


def perform_child(action: Action, holder: str, scope: Scope, context: Context) -> Result:
    """Perform and report a branch or a loop's step. `holder` is the id of the step around it."""
    context.emit(Started())
    with blamed(context, holder, action.id):
        result = {"id": action.id, **perform(action, scope, context)}
    context.emit(Finished(result))
    return result


def _printed(stdout: str) -> Result:
    """The result of a step that printed this text."""
    return {"stdout": stdout, "json": js.parse_or_undefined(stdout)}


def charge(action: Action, result: Result, context: Context) -> None:
    """Add any model usage in the result to what the run has cost."""
    context.meter.count_output(result.get("json"), from_shell=bool(action.shell))


# `for_each` steps.
#
# Items are always taken one at a time. `batch_size` only says how many are taken between two waits of
# `pause_ms`.


def run_loop(step: Step, loop: Loop, workflow: Workflow, scope: Scope, context: Context) -> Result:
    """Run the body for each item in turn. The result has one row for each item.

    The body has a scope of its own, which is reset for each item, so that no result leaks to the
    next item or to the steps after the loop. The item and its index sit in that scope as if they
    were the results of steps, which is what makes `$item.json` work.
    """
    items = context.watching(scope).evaluate(loop.for_each)
    if not isinstance(items, list):
        seen = shortened(js.stringify(items), 80) if items is not js.UNDEFINED else "missing"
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
            text = js.stringify(value) if not isinstance(value, str) else value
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
        with blamed(here, step.id, body.id):
            if is_skipped(body, scope, here):
                continue
            cwd = js.coalesce(body.cwd, step.cwd, workflow.cwd)
            here = configured(here, scope, _variables(step, body, workflow, scope), cwd)
        result = scope.results[body.id] = perform_child(body, step.id, scope, here)
        output = result.get("json", js.UNDEFINED)
        outputs[body.id] = result.get("stdout", output) if output is js.UNDEFINED else output
        # The limit is checked after each inner step, so that a long loop cannot run far past it.
        charge(body, result, context)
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


# `parallel` steps: one thread a branch.


Outcome = Result | BaseException


def run_parallel(
    step: Step, parallel: Parallel, workflow: Workflow, scope: Scope, context: Context
) -> Result:
    """Run the branches at once, and merge their JSON by branch id.

    With `wait: all`, every branch runs to its end, and the first failure in the file's order fails
    the step. With `wait: any`, the first branch to end decides, even if it failed.
    """
    cancel = context.caller.cancel
    limit = parallel.timeout_ms
    too_slow = LobsterError(
        f"The branches took over {limit} ms. Raise `parallel.timeout_ms`.",
        as_data=f"Parallel step {step.id} timed out after {limit}ms",
    )
    if limit:
        cancel = cancel.after(limit, too_slow)
    # The branches get a scope of their own, so that stopping them does not stop the step.
    racing = context.at(cancel=Cancel(cancel, is_race=parallel.wait == "any"))

    def perform_branch(branch: Branch) -> Result:
        cwd = js.coalesce(branch.cwd, step.cwd, workflow.cwd)
        variables = workflow.variables_for(step, branch)
        here = configured(racing.inside(branch.id), scope, variables, cwd)
        return perform_child(branch, step.id, scope, here)

    results = {}
    try:
        for name, outcome in _race(parallel, perform_branch, racing).items():
            if isinstance(outcome, BaseException):
                raise outcome
            results[name] = outcome
    except LobsterError as error:
        # For Lobster, any timeout but `parallel.timeout_ms` is a failure of the branch that it ends.
        if parallel.wait == "all" and error.as_data != too_slow.as_data:
            error.as_data = f"Parallel branch failed: {error.as_data}"
        raise
    # Only now do the results enter the scope, so no branch has seen another's.
    scope.results.update(results)
    for branch in parallel.branches:
        charge(branch, results.get(branch.id, {}), context)
    merged = js.ordered({name: each.get("json", js.UNDEFINED) for name, each in results.items()})
    if parallel.wait == "any":
        return {"json": merged, "stdout": next(iter(results.values())).get("stdout", "")}
    return {"json": merged, "stdout": js.stringify(merged)}


def _race(
    parallel: Parallel, work: Callable[[Branch], Result], context: Context
) -> dict[str, Outcome]:
    """The outcomes that count, in file order.

    Each branch puts its result or its error on a queue, and the step's own thread reads that queue.
    However the wait ends, the branches are told to stop and are joined, so none outlives the step.
    """
    finished: SimpleQueue[tuple[str, Outcome]] = SimpleQueue()

    def report(branch: Branch) -> None:
        try:
            finished.put((branch.id, work(branch)))
        except BaseException as error:  # raised again in the thread that waits
            finished.put((branch.id, error))

    ids = [branch.id for branch in parallel.branches]
    threads, lost = [], []
    try:
        for branch in parallel.branches:
            # A new thread does not inherit context variables unless it is given a copy.
            thread = threading.Thread(target=copy_context().run, args=(report, branch))
            thread.start()
            threads.append(thread)
        arrived = _collect(finished, parallel, context)
        if parallel.wait == "any":
            winner = next(name for name in ids if name in arrived)
            lost = [name for name in ids if name != winner]
        return {name: arrived[name] for name in ids if name not in lost}
    finally:
        context.caller.cancel.stop(LobsterError("The branch was stopped."))
        for thread in threads:
            thread.join()
        context.emit(Joined(ids, lost))


def _collect(
    finished: SimpleQueue[tuple[str, Outcome]], parallel: Parallel, context: Context
) -> dict[str, Outcome]:
    """Wait for all the outcomes, or only for the first and those that tie with it.

    Mocked branches end almost together, in an order that the scheduler picks. So the wait goes on
    for `tie_seconds` after the first, and the file's order settles the tie. That gives the same
    winner every time.
    """
    arrived: dict[str, Outcome] = {}
    deadline = float("inf")
    while len(arrived) < len(parallel.branches) and time.monotonic() < deadline:
        try:
            name, outcome = finished.get(timeout=POLL_SECONDS)
        except Empty:
            context.caller.cancel.check()
            continue
        if isinstance(outcome, BaseException):
            # A timeout, a fatal error or a bug ends the wait. Other failures are outcomes.
            context.caller.cancel.check()
            if isinstance(outcome, FatalError) or not isinstance(outcome, LobsterError):
                raise outcome
        arrived[name] = outcome
        if parallel.wait == "any":
            deadline = min(deadline, time.monotonic() + context.tools.tie_seconds)
    return arrived
