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
    cancel = context.caller.cancel
    if limit := parallel.timeout_ms:
        error = LobsterError(
            f"The branches took over {limit} ms. Raise `parallel.timeout_ms`.",
            as_data=f"Parallel step {step.id} timed out after {limit}ms",
        )
        cancel = cancel.after(limit, error)
    race = _Race(step, workflow, scope, context.at(cancel=Cancel(cancel)))
    outcomes = race.run(parallel)
    results = {}
    for name, outcome in outcomes.items():
        if isinstance(outcome, BaseException):
            if isinstance(outcome, LobsterError) and parallel.wait == "all":
                outcome.as_data = f"Parallel branch failed: {outcome.as_data}"
            raise outcome
        results[name] = outcome
    scope.results.update(results)
    for branch in parallel.branches:
        actions.charge(branch, results.get(branch.id, {}), context)
    merged = js.ordered({name: each.get("json", js.UNDEFINED) for name, each in results.items()})
    if parallel.wait == "any":
        return {"json": merged, "stdout": next(iter(results.values())).get("stdout", "")}
    return {"json": merged, "stdout": js.stringify(merged)}


class _Race:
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
                thread = threading.Thread(target=copy_context().run, args=(self._branch, branch))
                thread.start()
                threads.append(thread)
            arrived = self._collect(len(ids), parallel.wait == "any")
            counted = [name for name in ids if name in arrived]
            if parallel.wait == "any":
                counted, lost = counted[:1], [name for name in ids if name != counted[0]]
            return {name: arrived[name] for name in counted}
        finally:
            self.context.caller.cancel.stop(LobsterError("The branch was stopped."))
            for thread in threads:
                thread.join()
            self.context.emit(Joined(ids, lost))

    def _collect(self, count: int, first_wins: bool) -> Outcomes:
        arrived: Outcomes = {}
        deadline = float("inf")
        while len(arrived) < count and time.monotonic() < deadline:
            try:
                name, outcome = self.finished.get(timeout=POLL_SECONDS)
            except Empty:
                self.context.caller.cancel.check()
                continue
            if isinstance(outcome, BaseException):
                self.context.caller.cancel.check()
                if isinstance(outcome, FatalError) or not isinstance(outcome, LobsterError):
                    raise outcome
            arrived[name] = outcome
            if first_wins:
                deadline = min(deadline, time.monotonic() + self.context.tools.tie_seconds)
        return arrived

    def _branch(self, branch: Branch) -> None:
        outcome: Result | BaseException
        try:
            cwd = js.coalesce(branch.cwd, self.step.cwd, self.workflow.cwd)
            variables = self.workflow.variables_for(self.step, branch)
            here = actions.configured(self.context.inside(branch.id), self.scope, variables, cwd)
            outcome = actions.perform_child(branch, self.step.id, self.scope, here)
        except BaseException as error:  # raised again in the thread that waits
            outcome = error
        self.finished.put((branch.id, outcome))
