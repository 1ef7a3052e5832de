"""`parallel` steps: one thread a branch."""

from __future__ import annotations

import threading
import time
from contextvars import copy_context
from queue import Empty, SimpleQueue

from lobster_nb.engine import actions
from lobster_nb.engine.cancel import POLL_SECONDS, Cancel
from lobster_nb.engine.context import Context
from lobster_nb.engine.events import Joined
from lobster_nb.errors import FatalError, LobsterError
from lobster_nb.language import js
from lobster_nb.language.references import Result, Scope
from lobster_nb.language.workflow import Branch, Parallel, Step, Workflow

Outcomes = dict[str, Result | BaseException]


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
    branches = Cancel(cancel, is_race=parallel.wait == "any")
    race = _Race(step, workflow, scope, context.at(cancel=branches))
    results = {}
    try:
        for name, outcome in race.run(parallel).items():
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
        actions.charge(branch, results.get(branch.id, {}), context)
    merged = js.ordered({name: each.get("json", js.UNDEFINED) for name, each in results.items()})
    if parallel.wait == "any":
        return {"json": merged, "stdout": next(iter(results.values())).get("stdout", "")}
    return {"json": merged, "stdout": js.stringify(merged)}


class _Race:
    """The threads of one parallel step.

    Each branch puts its result or its error on a queue, and the step's own thread reads that queue.
    However the wait ends, the branches are told to stop and are joined, so none outlives the step.
    """

    def __init__(self, step: Step, workflow: Workflow, scope: Scope, context: Context) -> None:
        self.step = step
        self.workflow = workflow
        self.scope = scope
        self.context = context
        self.finished: SimpleQueue[tuple[str, Result | BaseException]] = SimpleQueue()

    def run(self, parallel: Parallel) -> Outcomes:
        """The outcomes that count, in file order. No thread is left running."""
        ids = [branch.id for branch in parallel.branches]
        threads, lost = [], []
        try:
            for branch in parallel.branches:
                # A new thread does not inherit context variables unless it is given a copy.
                thread = threading.Thread(target=copy_context().run, args=(self._branch, branch))
                thread.start()
                threads.append(thread)
            arrived = self._collect(len(ids), parallel.wait == "any")
            counted = [name for name in ids if name in arrived]
            if parallel.wait == "any":
                winner = counted[0]
                counted = [winner]
                lost = [name for name in ids if name != winner]
            return {name: arrived[name] for name in counted}
        finally:
            self.context.caller.cancel.stop(LobsterError("The branch was stopped."))
            for thread in threads:
                thread.join()
            self.context.emit(Joined(ids, lost))

    def _collect(self, count: int, first_wins: bool) -> Outcomes:
        """Wait for all `count` outcomes, or only for the first and those that tie with it.

        Mocked branches end almost together, in an order that the scheduler picks. So the wait goes
        on for `tie_seconds` after the first, and the file's order settles the tie. That gives the
        same winner every time.
        """
        arrived: Outcomes = {}
        deadline = float("inf")
        while len(arrived) < count and time.monotonic() < deadline:
            try:
                name, outcome = self.finished.get(timeout=POLL_SECONDS)
            except Empty:
                self.context.caller.cancel.check()
                continue
            if isinstance(outcome, BaseException):
                # A timeout, a fatal error or a bug ends the wait. Other failures are outcomes.
                self.context.caller.cancel.check()
                if isinstance(outcome, FatalError) or not isinstance(outcome, LobsterError):
                    raise outcome
            arrived[name] = outcome
            if first_wins:
                deadline = min(deadline, time.monotonic() + self.context.tools.tie_seconds)
        return arrived

    def _branch(self, branch: Branch) -> None:
        """The body of a branch's thread. It always puts exactly one outcome on the queue."""
        outcome: Result | BaseException
        try:
            cwd = js.coalesce(branch.cwd, self.step.cwd, self.workflow.cwd)
            variables = self.workflow.variables_for(self.step, branch)
            here = actions.configured(self.context.inside(branch.id), self.scope, variables, cwd)
            outcome = actions.perform_child(branch, self.step.id, self.scope, here)
        except BaseException as error:  # raised again in the thread that waits
            outcome = error
        self.finished.put((branch.id, outcome))
