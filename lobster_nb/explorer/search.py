"""Trying every path of a run against its mocks, or against its own recorded calls."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Self

from lobster_nb import phrases
from lobster_nb.checks.finding import RULES, Finding, Severity, finding_at
from lobster_nb.checks.guards import attempts_in
from lobster_nb.checks.lint import lint_for_a_test, sub_workflows_below
from lobster_nb.checks.paths import Explored, findings_in_data
from lobster_nb.defaults import MAX_PATHS
from lobster_nb.engine.gates import Answer, Pause
from lobster_nb.errors import LobsterError, RequestError, UnmockedError, within_limits
from lobster_nb.explorer.cores import side_by_side, taking_a_core
from lobster_nb.explorer.faults import FaultInjector, Plan
from lobster_nb.explorer.probes import Probe
from lobster_nb.explorer.report import Count, Report, brief
from lobster_nb.explorer.rerun import (
    A_DAY,
    Rerun,
    mocks_of,
    rerun_of,
    responder_factory,
    second_run_after,
)
from lobster_nb.explorer.second_run import judge_second_runs
from lobster_nb.explorer.steering import answers_to_try
from lobster_nb.explorer.variations import Variations
from lobster_nb.language.source import Source
from lobster_nb.phrases import counted
from lobster_nb.runs.children import tree_of
from lobster_nb.runs.execution import Execution, NotStarted
from lobster_nb.runs.mocked import machine_for
from lobster_nb.runs.run import Driver, Run
from lobster_nb.tools.box.clone import files_held_still
from lobster_nb.tools.clock import Clock
from lobster_nb.tools.history import History
from lobster_nb.tools.machine import Machine
from lobster_nb.tools.mocked.mock_responder import MockResponder
from lobster_nb.tools.recorded.player import Player
from lobster_nb.versions import STABLE, version_key

# Most derived runs only confirm a known route, and are not listed. This bounds them all.
_RUNS_FOR_EACH_PATH = 4
_SECOND = Plan(is_derived=True, is_second_run=True)


@within_limits()
def explore(run: Run, *, max_paths: int = MAX_PATHS, lobster: str = STABLE) -> Report:
    """Rerun the workflow with every answer, each call failing, and each condition sent both ways.

    No real tool is used: a real run is explored from the calls that it made. `lobster` is the
    version that will run the workflow.
    """
    state = Driver.of(run).state
    if isinstance(state, NotStarted):
        raise LobsterError(f"There is nothing to test, since the run did not start: {state.error}")
    version_key(lobster)
    search = Search(state, max_paths)
    report = search.run().judge()
    for finding in lint_of(state, None, lobster, search):
        report._add(finding)
    return report


def sub_workflows_of(execution: Execution, exported: Source | None) -> list[Path]:
    """They are looked for beside the export, or beside where one would go."""
    program, options = execution.program, execution.options
    path = program.source.path or options.root / "workflows" / "export.lobster"
    program = replace(program, source=exported or replace(program.source, path=path))
    return sub_workflows_below(program, options.args, options.root, execution.sub_workflows)


def lint_of(
    execution: Execution, exported: Source | None, version: str, search: Search | None = None
) -> Iterator[Finding]:
    """Lint's findings, less its guess that a gate fails open where a search has judged the calls."""
    judged = {each.step[:1] for each in attempts_in(search.explored).all} if search else set()
    judged |= search.explored.reached if search else set()
    as_cell = execution.options.accepts_short_forms
    below = sub_workflows_of(execution, exported)
    for finding in lint_for_a_test(
        execution.source, below, as_cell=as_cell, lobster_version=version
    ):
        if not (finding.rule == "gate-fails-open" and finding.subject in judged):
            yield finding


class Search:
    """A breadth-first search over plans, each of which is rerun from the start.

    The first plan is empty. Following a plan queues those that branch off it, so plans with fewer
    choices come first, and a problem is reported on a simple path. Derived plans wait until the
    others are done. If the bound is reached among the others, the search proves nothing. If it is
    reached among the derived ones, that is a warning.
    """

    def __init__(
        self,
        original: Execution,
        max_paths: int,
        *,
        failing_step: str | None = None,
        machine: Machine | None = None,
        afterwards: Callable[[Rerun], None] | None = None,
    ) -> None:
        """`afterwards` is called with each rerun while its box is still open."""
        if not isinstance(max_paths, int) or max_paths < 1:
            raise RequestError(
                "The number of paths to explore should be a whole number above zero."
            )
        self.original = original
        self._afterwards = afterwards
        self._new_responder = responder_factory(original)
        level, redactor = original.tools.sandbox_level, original.redactor()
        self.report = Report(original.title, max_paths, redactor, sandbox_level=level)
        steps, mocks = tree_of(original.program, original.options), mocks_of(original)
        self.machine = machine or machine_for(
            original.options.root, mocks, original.options.machine
        )
        named_gates = [guard for guard in mocks.guards.values() if isinstance(guard, str)]
        self._variations = Variations(original, steps, named_gates)
        responder = original.tools.responder
        is_pinned = isinstance(responder, Player) and responder.rules.origin == "pinned"
        has_mocks = (
            isinstance(responder, MockResponder) or is_pinned
        ) and not original.options.real
        # A mock's function is the author's Python, which may not expect two calls at once.
        self._is_spread = bool(mocks.sandbox or mocks.allowed) and not any(
            each.function for each in mocks.table.values()
        )
        shown = partial(brief, redactor=redactor)
        self.explored = Explored(
            steps, mocks.guards, list(mocks.table), shown, has_mocks, failing_step
        )
        self._plain, self._derived = deque([Plan()]), deque[Plan]()
        self.reruns: list[Rerun] = []
        self._listed: list[Rerun] = []
        self._is_judged = False
        self._own_findings: dict[Hashable, Finding] = {}  # about the search itself
        self._names: set[str] = set()
        self._routes: set[object] = set()

    def run(self) -> Self:
        """Try every path. The report says nothing until they have been judged."""
        for message in self.original.outdated_results():
            self._note("outdated-result", "error", message)
        with files_held_still():
            self._search()
            self._follow_second_runs()
        return self

    @property
    def listed(self) -> list[Rerun]:
        """The reruns that are paths of their own, and that a snapshot can hold."""
        return [each for each in self._listed if each.path._is_stored]

    def judge(self, others: Sequence[History] = ()) -> Report:
        """Have the rules judge what was found. The runs of `others` add to what is covered."""
        own = set(map(id, self.explored.own_histories))
        others = [each for each in others if id(each) not in own]
        if self._is_judged and not others:
            return self.report
        if self._is_judged:  # what the rules said without the others no longer holds
            self.explored = replace(self.explored, attempts=None)
            self.report._findings, self.report.not_tried = dict(self._own_findings), []
        report, explored = self.report, self.explored
        self._is_judged, self._own_findings = True, dict(report._findings)
        explored.replays = others
        for rule in RULES["paths"].values():
            for finding in rule.findings(explored):
                report._add(finding)
        for finding in findings_in_data(explored):
            report._add(finding)
        for rerun in self.reruns:  # a path that shows a problem is listed, even if it repeats
            if report._marks.get(rerun.path.name) == "problem":
                self._list(rerun, even_if_known=True)
        self._count_what_was_covered()
        self._say_what_was_left_out()
        return report

    def _note(self, rule: str, severity: Severity, message: str) -> None:
        """What is wrong with the search itself, which no comment can waive."""
        self.report._add(finding_at(None, message, rule=rule, severity=severity))

    def _search(self) -> None:
        report, bound = self.report, counted(self.report.max_paths, "path")
        while self._plain:
            # Queued paths count too, so a search that is too big stops early.
            if len(report.paths) + len(self._plain) > report.max_paths:
                self._note(
                    "search",
                    "error",
                    f"The search was cut off: there are over {bound}, so it proves nothing. "
                    "Mock fewer items, or raise `--max-paths`.",
                )
                return
            self._follow_all(self._plain)
        most_runs = len(self.reruns) + report.max_paths * _RUNS_FOR_EACH_PATH
        while self._derived:
            plan = self._derived.popleft()
            is_full = len(report.paths) >= report.max_paths or len(self.reruns) >= most_runs
            if plan.is_probe or not is_full:
                self._follow(self._try(plan))
            else:
                self._note(
                    "search",
                    "warning",
                    f"The search stopped at {bound}, before it had tried all the data and failures "
                    "that decide the conditions. Raise `--max-paths`.",
                )

    def _follow_second_runs(self) -> None:
        """The one after a clean run is a path, so that a snapshot notices a lost "only if changed"."""
        if not self.reruns:
            return
        clean = self.reruns[0]
        if clean.second and clean.execution.status == "ok" and not clean.second.tried.lacks_a_reply:
            self._list(clean.second, even_if_known=True)
            self.explored.second_run = clean.second.execution.history
        later = replace(self.machine, clock=self.machine.clock + A_DAY)
        self.report.second_runs = judge_second_runs(
            self.reruns, self.explored, partial(self.play, Plan(), later)
        )

    def _follow_all(self, plans: deque[Plan]) -> None:
        """Plans that wait together do not depend on each other, so sandboxes run them side by side."""
        batch = [plans.popleft() for _ in range(len(plans) if self._is_spread else 1)]
        for rerun in side_by_side(self._try, batch):
            self._follow(rerun)

    def _follow(self, rerun: Rerun) -> None:
        """Take in a rerun, and queue what branches off it."""
        plan = rerun.plan
        self.reruns.append(rerun)
        self.explored.paths.append(rerun.tried)
        done, waiting = len(self.reruns), len(self._plain) + len(self._derived)
        phrases.report(f"Exploring: run {done} of {done + waiting}")
        if plan.is_probe:
            Probe(rerun, self.explored, self.play).follow_up()
            return
        if not self._went_as_planned(rerun):
            return
        if rerun.tried.lacks_a_reply and not plan.is_forced:
            # Mocks are meant to answer after any failure, but not to know our made-up data.
            is_owed = self.explored.has_every_reply and isinstance(rerun.tried.error, UnmockedError)
            if plan.is_derived or (plan.deviations and not is_owed):
                return
        rerun.tried.counts = True
        self._list(rerun, even_if_known=not (plan.is_a_repeat or plan.is_forced))
        for variation in self._variations.of(rerun):
            (self._derived if variation.is_derived else self._plain).append(variation)

    def _try(self, plan: Plan) -> Rerun:
        is_simple = not (plan.is_derived or plan.args) and len(plan.deviations) <= 1
        return self.play(plan, afterwards=self._afterwards, runs_again=is_simple)

    def play(
        self,
        plan: Plan,
        machine: Machine | None = None,
        clock: Clock | None = None,
        afterwards: Callable[[Rerun], None] | None = None,
        *,
        runs_again: bool = False,
    ) -> Rerun:
        """Run the workflow once by this plan, on the search's own machine unless one is given.

        With `runs_again`, a run that leaves state or files is followed by a second. That one needs
        the first one's box, so both are made here, before the box is given back. For the same reason
        a stored second run cannot be played alone: a clean run goes first, and the second is returned.
        """
        inner, own = self._new_responder(), Plan() if plan.is_second_run else plan
        injector = FaultInjector(inner, own.deviations)
        execution = rerun_of(
            self.original, injector, inner, machine or self.machine, clock, plan.args
        )
        rerun, history = Rerun(own, execution, injector), execution.history
        with taking_a_core(execution.tools):  # which closes them: judging needs only the history
            self._to_the_end(rerun, None if plan.is_second_run else afterwards)
            if plan.is_second_run or (runs_again and (history.state_saved or history.files)):
                injector = FaultInjector(self._new_responder(), ())
                second = second_run_after(execution, injector)
                rerun.second = Rerun(_SECOND, second, injector, follows_files=bool(history.files))
                is_a_path = not (own.answers or own.deviations)
                self._to_the_end(rerun.second, afterwards if is_a_path else None)
        return rerun.second if plan.is_second_run and rerun.second else rerun

    def _to_the_end(self, rerun: Rerun, afterwards: Callable[[Rerun], None] | None) -> None:
        execution = rerun.execution
        execution.start()
        while execution.pause:
            execution.answer(self._answer_at(execution.pause, rerun.plan))
        if afterwards:
            afterwards(rerun)

    def _answer_at(self, pause: Pause, plan: Plan) -> Answer:
        if pause.gate in plan.answers:
            return plan.answers[pause.gate]
        first = answers_to_try(pause, self.original)[0]
        if not first.goes_on:  # only cancelling is left, so nothing past this gate can be tested
            text = f"No response is known for `{pause.gate}`. Give one with `--answer`."
            self._note("search", "warning" if plan.is_derived else "error", text)
        return first

    def _went_as_planned(self, rerun: Rerun) -> bool:
        """A failure must land, and a changed reply must move its field. Else try the next guess."""
        plan = rerun.plan
        if rerun.missed:
            missed = rerun.missed[0]
            if missed.is_failure and len(plan.deviations) == 1:
                self._note(
                    "search",
                    "warning",
                    f"A call in step `{missed.key.path[-1]}` could not be made to fail, since it is "
                    "not made in every run. What follows its failure was not checked.",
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
        is_wanted = even_if_known or route not in self._routes
        if is_wanted and name not in self._names:
            self._names.add(name)
            self._routes.add(route)
            self.report.paths.append(rerun.path)
            self._listed.append(rerun)

    def _count_what_was_covered(self) -> None:
        report, explored = self.report, self.explored
        nodes, attempts = explored.steps.nodes.values(), attempts_in(explored)
        findings = [each for each in report._findings.values() if not each.is_waived]
        report.unreached = [str(each.subject) for each in findings if each.rule == "unreached-step"]
        report.steps = Count(sum(node.path in explored.reached for node in nodes), len(nodes))
        conditional = [node for node in nodes if node.condition]
        one_way = [node for node in conditional if not explored.went_both_ways(node)]
        report.conditions = Count(len(conditional) - len(one_way), len(conditional))
        if names := [explored.name_of(node) for node in one_way if node.path in explored.reached]:
            report.not_tried.append(f"The condition was never false at: {', '.join(names)}.")
        unchecked = sum(each.rule == "guard-not-checked" for each in findings)
        # A cell's stages have other names in the exported file, whose cases are replayed too.
        checked = sum(step[:1] in explored.steps.nodes for step, _ in attempts.checked)
        report.guarded_calls = Count(checked, checked + unchecked)
        report.unasked = attempts.unasked()
        report._guards = {
            key: each for key, each in explored.guards.items() if key in attempts.used
        }
        has_failed = any(
            each.counts and not each.has_failure and explored.fails_as_meant(each)
            for each in explored.paths
        )
        report._failing_step = explored.failing_step if has_failed else None

    def _say_what_was_left_out(self) -> None:
        steps, rounds = self._variations.steps_left_out, self._variations.rounds_left_out
        for path, reason in self.explored.not_probed.items():
            self.report.not_tried.append(f"Odd output of `{path[-1]}` was not tried: {reason}.")
        if steps:
            self.report.not_tried.append(
                f"The workflow is long, so {counted(len(steps), 'plain step')} that no condition "
                "reads were not made to fail."
            )
        if rounds:
            names = ", ".join(sorted({path[-1] for path in rounds}))
            self.report.not_tried.append(
                f"Only the first calls and the last one were made to fail in: {names}."
            )
