"""Testing files: replaying their scenarios, and naming whatever no scenario tests."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

from lobster_nb import files
from lobster_nb.commands.front import Outcome
from lobster_nb.errors import LobsterError, RequestError
from lobster_nb.exporter import header
from lobster_nb.language.program import load_program
from lobster_nb.linter.whole_workflow import lint_errors, sub_workflows_below
from lobster_nb.openclaw.installed_lobster import find_lobster
from lobster_nb.phrases import counted
from lobster_nb.runs.execution import Execution
from lobster_nb.scenarios.format import find_scenario_files
from lobster_nb.scenarios.on_lobster import replay_on_lobster
from lobster_nb.scenarios.replay import Case, Verdict, cases_in, replay_here

_LABELS = {"failed": "FAILED", "not verified": "not verified"}


def check_files(paths: Sequence[Path], *, on_lobster: bool, strict: bool) -> Outcome:
    """Test these folders, workflows and scenario files. `strict` fails on what was not checked."""
    lobster = None
    if on_lobster:
        lobster = find_lobster()
    tally = _Tally()
    cases = tally.read_cases(list(find_scenario_files(paths)))
    verdicts: Iterable[Verdict] = map(replay_here, cases)
    if lobster:
        verdicts = replay_on_lobster(cases, lobster)
    for case, verdict in zip(cases, verdicts, strict=True):
        tally.add_verdict(case, verdict)
    for folder in filter(Path.is_dir, paths):
        tally.survey(folder)

    counts = tally.counts
    total = f"{counts['passed']} passed, {counts['failed']} failed"
    if counts["not verified"]:
        total += f", {counts['not verified']} not verified"
    if lobster:
        total += f" on Lobster {lobster.version}"
    if counts["untested"]:
        total += f"; {counted(counts['untested'], 'workflow')} untested"
    is_refused = strict and bool(counts["not verified"] or counts["untested"])
    if is_refused:
        tally.lines.append("FAILED `--strict` allows nothing that is untested or not verified.")
    return Outcome("\n".join([*tally.lines, total]), not (counts["failed"] or is_refused))


class _Tally:
    """The lines to show, and the counts for the last line."""

    def __init__(self) -> None:
        self.lines: list[str] = []
        self.counts: Counter[str] = Counter()
        self._tested: set[Path] = set()
        self._parents: dict[Path, str] = {}  # for a sub-workflow, a tested file that uses it
        self._linted: set[tuple[Path | None, frozenset[Path]]] = set()

    def read_cases(self, scenario_files: Iterable[Path]) -> list[Case]:
        cases = []
        for path in scenario_files:
            try:
                found = cases_in(path)
            except LobsterError as error:
                self._say(f"FAILED {error}", "failed")
                continue
            cases += found
            source = found[0].source
            assert source.path
            self._tested.add(source.path.resolve())
            # Scenarios from an earlier export may still lie beside it.
            self._note_untested_export(source.label, source.text)
        return cases

    def add_verdict(self, case: Case, verdict: Verdict) -> None:
        self.counts[verdict.result] += 1
        if verdict.result != "passed":
            self.lines.append(
                f"{_LABELS[verdict.result]} {case.source.label}: {case.scenario.name}"
            )
            self.lines += [f"    {line}" for line in verdict.detail.splitlines()]
        for warning in verdict.warnings:
            self._say(f"warning {case.source.label}: {warning}", "warning")
        if verdict.execution:
            self._lint(case, verdict.execution)

    def _lint(self, case: Case, execution: Execution) -> None:
        """Lint the file and its sub-workflows, and again only if a replay loaded other ones."""
        key = case.source.path, frozenset(execution.sub_workflows)
        if key in self._linted:
            return
        self._linted.add(key)
        try:
            for path in sub_workflows_below(execution, case.source):
                self._parents.setdefault(path.resolve(), case.source.label)
            for message in lint_errors(execution, case.source):
                self._say(f"FAILED {execution.redactor().text(message)}", "failed")
        except LobsterError as error:  # a sub-workflow cannot be read
            self._say(f"FAILED {error}", "failed")

    def survey(self, folder: Path) -> None:
        """Name the folder's workflows that have no scenarios. It fails if none is tested at all."""
        is_any_tested = False
        for path in files.workflow_files([folder]):
            label, parent = files.shown(path), self._parents.get(path.resolve())
            if path.resolve() in self._tested:
                is_any_tested = True
            elif parent:
                is_any_tested = True
                self._say(f"covered {label}: only as a sub-workflow of {parent}", "covered")
            else:
                self._note_no_scenarios(path)
        if not is_any_tested and not list(find_scenario_files([folder])):
            advice = f"{files.shown(folder)} has no scenarios. `%lobster export` writes them."
            raise RequestError("\n".join([*self.lines, advice]))

    def _note_no_scenarios(self, path: Path) -> None:
        label = files.shown(path)
        try:
            source = files.read_workflow(path)
            # YAML or JSON with steps may be another program's, so it need not load.
            if path.suffix.lower() == ".lobster":
                load_program(source, None)
        except LobsterError as error:
            self._say(f"FAILED {label} does not load: {error}", "failed")
            return
        if not self._note_untested_export(label, source.text):
            self._say(f"untested {label}: it has no scenarios", "untested")

    def _note_untested_export(self, label: str, text: str) -> bool:
        is_untested = header.says_untested(text)
        if is_untested:
            self._say(f"untested {label}: it was exported with `--untested`", "untested")
        return is_untested

    def _say(self, line: str, kind: str) -> None:
        """Show and count a line once, however many scenarios lead to it."""
        if line not in self.lines:
            self.lines.append(line)
            self.counts[kind] += 1
