"""Following a run's events, and giving each fact to the rules that read it."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from dataclasses import replace

from lobster_nb.checks.data import answers, fields, gates_and_mocks, newlines, openclaw, shell  # noqa: F401
from lobster_nb.checks.data.empty_fields import Lookup
from lobster_nb.checks.data.step import WrittenStep
from lobster_nb.checks.finding import RULES, Finding
from lobster_nb.engine import context
from lobster_nb.language import js
from lobster_nb.language.program import Program
from lobster_nb.language.step_tree import ResultField, StepPath
from lobster_nb.tools.history import History
from lobster_nb.tools.secrets import Redactor


class DataWatch:
    """Keeps what the rules find, each once.

    Some findings wait. What a command shows counts only if its step ends well, and a field that
    one round of a loop lacks counts only if no round has it. Branches report from their own
    threads, but each under its own path, so they never share an entry here.
    """

    def __init__(self, program: Program, log: History) -> None:
        self._findings: dict[Hashable, Finding] = {}
        self._program = program
        self._log = log
        self._noted: set[Hashable] = set()
        self._first_call: dict[StepPath, int] = {}  # where a step's current command began
        self._until_ok: dict[StepPath, list[Finding]] = {}
        self._until_loop_ends: dict[StepPath, list[Finding]] = {}

    @property
    def findings(self) -> list[Finding]:
        """Without those about a field that a later round of a loop has found."""
        return [
            each
            for each in list(self._findings.values())
            if not (isinstance(each.subject, Lookup) and each.subject in self._noted)
        ]

    def note(self, path: StepPath, event: context.Event, redactor: Callable[[], Redactor]) -> None:
        if isinstance(event, context.Evidence):
            first_call = self._first_call.get(path, len(self._log.exchanges))
            programs = event.programs or (self._program,)
            site = WrittenStep(
                path, programs, event.env, redactor, self._log, first_call, self._noted
            )
            for rule in RULES[type(event.fact)].values():
                for finding in rule.findings(event.fact, site):
                    self._take(replace(finding, message=site.hide(finding.message)), event, site)
            if isinstance(event.fact, context.Succeeded):  # a pipeline may run another command
                self._first_call[path] = len(self._log.exchanges)
        elif isinstance(event, context.Resolved):
            self._first_call[path] = len(self._log.exchanges)
            self._until_ok.pop(path, None)
        elif isinstance(event, context.Finished):
            for finding in self._until_ok.pop(path, ()):
                self._keep(finding)
            self._end_loop(path, event.result.get("json"))
        elif isinstance(event, context.Failed):
            self._end_loop(path, [])

    def _take(self, finding: Finding, event: context.Evidence, site: WrittenStep) -> None:
        holder, field = site.top_step(site.ids[0]), finding.subject
        is_in_a_loop = holder and holder.loop and len(site.ids) > 1
        if isinstance(event.fact, context.Succeeded):
            self._until_ok.setdefault(site.path, []).append(finding)
        elif (
            is_in_a_loop
            and isinstance(field, ResultField)
            and field.step[:-1] == site.path[:-1]
            and field.step != site.path
        ):
            self._until_loop_ends.setdefault(site.path[:-1], []).append(finding)
        else:
            self._keep(finding)

    def _end_loop(self, path: StepPath, rows: js.Value) -> None:
        for finding in self._until_loop_ends.pop(path, ()):
            assert isinstance(finding.subject, ResultField)
            in_a_row = [finding.subject.step[-1], *finding.subject.names[1:]]
            if not any(fields.has_path(row, in_a_row) for row in js.as_items(rows)):
                self._keep(finding)

    def _keep(self, finding: Finding) -> None:
        self._findings.setdefault(finding.identity, finding)
