"""Searching the paths of a stored case, with the author's own checks run on them."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

from lobster_nb.explorer.rerun import Rerun
from lobster_nb.explorer.search import Search
from lobster_nb.language import js
from lobster_nb.phrases import did_you_mean
from lobster_nb.runs.options import OPENCLAW_LIMITS, Limits
from lobster_nb.scenarios.events import Event, Events
from lobster_nb.scenarios.format import Case, CaseCheck
from lobster_nb.scenarios.replay import failed_commands
from lobster_nb.scenarios.snapshot import StoredPath, decisions_of, plan_of
from lobster_nb.scenarios.starting import execution_of, player_of
from lobster_nb.scenarios.varying import Patterns
from lobster_nb.testing.options import CheckOptions
from lobster_nb.testing.stored import Workflow
from lobster_nb.tools.machine import Machine
from lobster_nb.tools.mocked.mock_responder import MockResponder


@dataclass
class CaseSearch:
    """One case with its search, which may not have run yet."""

    case: Case
    search: Search
    events: Events = field(default_factory=Events)
    faults: dict[str, str] = field(default_factory=dict)  # of the author's checks, by path

    @cached_property
    def paths(self) -> dict[str, Rerun]:
        """By name. Hiding a secret or shortening an answer can make two names equal."""
        named: dict[str, Rerun] = {}
        for rerun in self.search.listed:
            name = base = rerun.execution.redactor().text(rerun.path.name)
            while name in named:
                name = f"{base} ({len(named) + 1})" if name == base else f"{name}+"
            named[name] = rerun
        return named

    @cached_property
    def patterns(self) -> Patterns:
        replies = [each.reply.stdout for each in self.case.replies]
        given = self.case.model_dump(exclude={"replies", "clock", "checks"})
        return Patterns(self.search, self.events, "\n".join([js.stringify(given), *replies]))

    def events_of(self, rerun: Rerun) -> list[Event]:
        return self.events.of(rerun.execution)

    def as_stored(self, name: str) -> StoredPath:
        rerun = self.paths[name]
        return StoredPath(name, decisions_of(rerun), self.patterns.of(rerun))

    def play(self, stored: StoredPath, *, is_first: bool) -> Rerun:
        """One stored path, with no search."""
        checks = _checks_on(self.case, stored.name, is_first=is_first)

        def afterwards(rerun: Rerun) -> None:
            self.faults[stored.name] = "\n".join(_faults(rerun, checks))

        return self.search.play(plan_of(stored.decisions), afterwards=afterwards)

    def checks_without_a_path(self, names: list[str]) -> Iterator[str]:
        for check in self.case.checks:
            if check.path and check.path not in names:
                yield (
                    f'A check of the case `{self.case.name}` is for the path "{check.path}", and '
                    f"there is none of that name.{did_you_mean(check.path, names)}"
                )


def search_of(
    workflow: Workflow,
    case: Case,
    options: CheckOptions,
    *,
    mocks: MockResponder | None = None,
    machine: Machine | None = None,
    usual_limits: Limits = OPENCLAW_LIMITS,
) -> CaseSearch:
    """`mocks` answer the calls for which the case has no reply."""
    faults: dict[str, str] = {}

    def afterwards(rerun: Rerun) -> None:
        plan = rerun.plan
        is_first = not (plan.answers or plan.deviations or plan.args or plan.is_second_run)
        name = rerun.path.name if case.checks else ""
        if checks := _checks_on(case, name, is_first=is_first):
            faults.setdefault(name, "\n".join(_faults(rerun, checks)))

    program = workflow.program
    player = player_of(case, program, mocks)
    original = execution_of(
        case, program, workflow.root, options.limits, usual=usual_limits, player=player
    )
    failing_step = case.expect_error or None
    if options.expects_error and options.case == case.name:
        failing_step = ""
    search = Search(
        original,
        options.max_paths,
        failing_step=failing_step,
        machine=machine,
        afterwards=afterwards,
    )
    return CaseSearch(case, search, faults=faults)


def _checks_on(case: Case, name: str, *, is_first: bool) -> list[CaseCheck]:
    return [each for each in case.checks if (each.path == name if each.path else is_first)]


def _faults(rerun: Rerun, checks: list[CaseCheck]) -> Iterator[str]:
    error = rerun.execution.error
    said = f"{error.message}\n{error.as_data}" if error else ""
    for check in checks:
        if check.error not in said:
            yield f'The error should say "{check.error}", but is: {error or "none"}'
    yield from failed_commands(rerun.execution, [each for each in checks if each.run])
