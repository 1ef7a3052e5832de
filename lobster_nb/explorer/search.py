"""Trying every path of a run against its mocks, or against its own recorded calls."""

from __future__ import annotations

from collections import deque
from contextlib import closing
from dataclasses import replace

from lobster_nb import phrases
from lobster_nb.checks.endings import Coverage, Endings
from lobster_nb.checks.guards import GuardCheck, UnguardedCheck
from lobster_nb.checks.whole_workflow import lint_errors
from lobster_nb.defaults import MAX_PATHS
from lobster_nb.engine.gates import Answer, Pause
from lobster_nb.errors import LobsterError, RequestError, within_limits
from lobster_nb.explorer.answers import answers_to_try
from lobster_nb.explorer.faults import FaultInjector, Plan
from lobster_nb.explorer.findings import Findings
from lobster_nb.explorer.report import Report
from lobster_nb.explorer.rerun import Rerun, mocks_of, rerun_of, responder_factory
from lobster_nb.explorer.variations import Variations
from lobster_nb.language.source import Source
from lobster_nb.phrases import counted
from lobster_nb.runs.children import tree_of
from lobster_nb.runs.execution import Execution, NotStarted
from lobster_nb.runs.run import Driver, Run

# Most derived runs only confirm a known route, and are not listed. This bounds them all.
_RUNS_FOR_EACH_PATH = 4


@within_limits()
def explore(run: Run, *, max_paths: int = MAX_PATHS) -> Report:
    """Rerun the workflow with every answer, each call failing, and each condition sent both ways.

    No real tool is used: a real run is explored from the calls that it made.
    """
    state = Driver.of(run).state
    if isinstance(state, NotStarted):
        raise LobsterError(f"There is nothing to test, since the run did not start: {state.error}")
    return Search(state, max_paths).report_on(None)


class Search:
    """A breadth-first search over plans, each of which is rerun from the start.

    The first plan is empty. Following a plan queues those that branch off it, so plans with fewer
    choices come first, and a problem is reported on a simple path. Derived plans wait until the
    others are done. If the bound is reached among the others, the search proves nothing. If it is
    reached among the derived ones, that is a warning.
    """

    def __init__(self, original: Execution, max_paths: int) -> None:
        if not isinstance(max_paths, int) or max_paths < 1:
            raise RequestError(
                "The number of paths to explore should be a whole number above zero."
            )
        self._original = original
        self._new_responder = responder_factory(original)
        level = original.tools.sandbox_level
        self._report = Report(original.title, max_paths, original.redactor(), sandbox_level=level)
        self._findings = findings = Findings(self._report)
        steps, mocks = tree_of(original.program, original.options), mocks_of(original)
        named_gates = [guard for guard in mocks.guards.values() if isinstance(guard, str)]
        self._variations = Variations(original, steps, named_gates)
        self._guards = GuardCheck(mocks.guards, steps, findings)
        self._unguarded = UnguardedCheck(mocks.guards, list(mocks.table), steps, findings)
        self._endings = Endings(steps, findings)
        self._coverage = Coverage(steps)
        self._plain, self._derived = deque([Plan()]), deque[Plan]()
        self._names: set[str] = set()
        self._routes: set[object] = set()
        self._runs = 0

    def count_as_covered(self, replayed: Execution) -> None:
        """Add what a passing scenario of another case reaches to the coverage."""
        self._coverage.add(replayed.history)
        self._guards.add_checked(replayed.history)

    def report_on(self, exported: Source | None) -> Report:
        """Search, and lint the text as it would be exported."""
        report = self._report
        self._search()
        self._unguarded.finish()
        report.guarded_calls = self._guards.finish()
        self._coverage.finish(report, self._findings)
        self._say_what_was_left_out()
        for text in lint_errors(self._original, exported):
            self._findings.fail(text)
        return report

    def _search(self) -> None:
        report, bound = self._report, counted(self._report.max_paths, "path")
        while self._plain:
            # Queued paths count too, so a search that is too big stops early.
            if len(report.paths) + len(self._plain) > report.max_paths:
                self._findings.fail(
                    f"The search was cut off: there are over {bound}, so it proves nothing. "
                    "Mock fewer items, or raise `--max-paths`."
                )
                return
            self._follow(self._plain.popleft())
        most_runs = self._runs + report.max_paths * _RUNS_FOR_EACH_PATH
        while self._derived:
            plan = self._derived.popleft()
            is_full = len(report.paths) >= report.max_paths or self._runs >= most_runs
            if plan.is_probe or not is_full:
                self._follow(plan)
            else:
                self._findings.warn(
                    f"The search stopped at {bound}, before it had tried all the data and failures "
                    "that decide the conditions. Raise `--max-paths`."
                )

    def _follow(self, plan: Plan) -> None:
        """Rerun the workflow by this plan, judge the result, and queue what branches off it."""
        rerun = self._rerun(plan)
        self._guards.check(rerun)
        if plan.is_probe:
            self._endings.judge_probe(rerun)
        elif self._went_as_planned(rerun):
            self._unguarded.check(rerun)
            if self._endings.is_a_path(rerun):
                self._coverage.add(rerun.execution.history)
                self._list(rerun, even_if_known=not plan.is_a_repeat)
                for variation in self._variations.of(rerun):
                    queue = self._derived if variation.is_derived else self._plain
                    queue.append(variation)
        if self._report._marks.get(rerun.path.name) == "problem":
            self._list(rerun, even_if_known=True)

    def _rerun(self, plan: Plan) -> Rerun:
        inner = self._new_responder()
        injector = FaultInjector(inner, plan.deviations)
        execution = rerun_of(self._original, injector, inner)
        with closing(execution.tools):  # judging needs only its history
            execution.start()
            while execution.pause:
                execution.answer(self._answer_at(execution.pause, plan))
        self._runs += 1
        waiting = len(self._plain) + len(self._derived)
        phrases.report(f"Exploring: run {self._runs} of {self._runs + waiting}")
        return Rerun(plan, execution, injector)

    def _answer_at(self, pause: Pause, plan: Plan) -> Answer:
        if pause.gate in plan.answers:
            return plan.answers[pause.gate]
        first = answers_to_try(pause, self._original)[0]
        if not first.goes_on:  # only cancelling is left, so nothing past this gate can be tested
            text = f"No response is known for `{pause.gate}`. Give one with `--answer`."
            note = self._findings.warn if plan.is_derived else self._findings.fail
            note(text)
        return first

    def _went_as_planned(self, rerun: Rerun) -> bool:
        """A failure must land, and a changed reply must move its field. Else try the next guess."""
        plan = rerun.plan
        if rerun.missed:
            missed = rerun.missed[0]
            if missed.is_failure and len(plan.deviations) == 1:
                self._findings.warn(
                    f"A call in step `{missed.key.path[-1]}` could not be made to fail, since it is "
                    "not made in every run. What follows its failure was not checked."
                )
            return False
        if plan.arrives is None:
            return True
        field = plan.deviations[-1].steers
        assert field
        if rerun.status_of(field.step) != "ok" or plan.arrives(rerun.value_of(field)):
            return True
        if plan.alternatives:
            deviations = (*plan.deviations[:-1], plan.alternatives[0])
            others = plan.alternatives[1:]
            self._derived.appendleft(replace(plan, deviations=deviations, alternatives=others))
        return False

    def _list(self, rerun: Rerun, *, even_if_known: bool) -> None:
        """No path is listed twice. A mere repeat is listed only if it takes a route of its own."""
        name, route = rerun.path.name, rerun.route
        is_wanted = even_if_known or route not in self._routes or name in self._report._marks
        if is_wanted and name not in self._names:
            self._names.add(name)
            self._routes.add(route)
            self._report.paths.append(rerun.path)

    def _say_what_was_left_out(self) -> None:
        steps, rounds = self._variations.steps_left_out, self._variations.rounds_left_out
        if steps:
            self._report.not_tried.append(
                f"The workflow is long, so {counted(len(steps), 'plain step')} that no condition "
                "reads were not made to fail."
            )
        if rounds:
            names = ", ".join(sorted({path[-1] for path in rounds}))
            self._report.not_tried.append(
                f"Only the first calls and the last one were made to fail in: {names}."
            )
