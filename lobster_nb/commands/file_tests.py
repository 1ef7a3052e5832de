"""Testing files: replaying their scenarios, and naming whatever no scenario tests."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

from lobster_nb import files
from lobster_nb.commands.file_exploring import Explored
from lobster_nb.commands.file_results import Results
from lobster_nb.errors import LobsterError, RequestError
from lobster_nb.explorer.step_map import StepMap
from lobster_nb.exporter import header
from lobster_nb.language.program import load_program
from lobster_nb.linter.whole_workflow import lint_errors, sub_workflows_below
from lobster_nb.openclaw.versions import find_lobster
from lobster_nb.runs.execution import Execution
from lobster_nb.scenarios.format import find_scenario_files, no_scenarios, scenarios_path
from lobster_nb.scenarios.on_lobster import replay_on_lobster
from lobster_nb.scenarios.replay import Case, Verdict, cases_in, replay_here
from lobster_nb.tools.calls import StepPath


def check_files(
    paths: Sequence[Path], explored: Sequence[Explored], *, on_lobster: bool, strict: bool
) -> Results:
    """Test these folders, workflows and scenario files. `strict` fails on what was not checked.

    A file that has just been explored is reported as such, and need not have scenarios.
    """
    results, lobster = Results(), None
    if on_lobster:
        lobster = find_lobster()
        results.lobster_version = lobster.version
    tally = _Tally(results)
    for each in explored:
        tally.add_explored(each)
    bare = {each.path.resolve() for each in explored if not scenarios_path(each.path).exists()}
    scenario_files = list(find_scenario_files(p for p in paths if p.resolve() not in bare))
    found = tally.read_cases(scenario_files)
    cases = [case for _, case in found]
    verdicts: Iterable[Verdict] = map(replay_here, cases)
    if lobster:
        verdicts = replay_on_lobster(cases, lobster)
    for (path, case), verdict in zip(found, verdicts, strict=True):
        tally.add_verdict(path, case, verdict)
    fully_reached = tally.add_up_cases()
    for folder in filter(Path.is_dir, paths):
        tally.survey(folder)
    if strict:
        _refuse_doubts(results, explored, fully_reached)
    return results


def _refuse_doubts(results: Results, explored: Sequence[Explored], fully_reached: set[str]) -> None:
    if results.counts["not verified"] or results.counts["untested"]:
        results.refuse("`--strict` fails if anything is untested or not verified.")
    for each in explored:
        if each.report and each.report.warnings:
            results.refuse(f"`--strict` allows no warning, and {each.label} has one.")
        if each.report and each.report.unreached and each.label not in fully_reached:
            results.refuse(f"`--strict` needs every step of {each.label} reached.")


class _Tally:
    """Keeps track of which files are tested and how far, and tells the results."""

    def __init__(self, results: Results) -> None:
        self._results = results
        self._reported: set[Path] = set()
        self._parents: dict[Path, str] = {}  # for a sub-workflow, a tested file that uses it
        self._linted: set[tuple[Path | None, frozenset[Path]]] = set()
        # For each file and each of its cases, the replays that passed.
        self._passed: dict[str, dict[str, list[Execution]]] = defaultdict(dict)

    def add_explored(self, explored: Explored) -> None:
        self._reported.add(explored.path.resolve())
        parent = explored.parent
        if parent is None:
            self._results.add_explored(explored)
        elif parent.problems:
            self._results.add_untested(explored.label, f"its parent {parent.label} failed")
        else:
            self._results.add_covered(explored.label, parent.label)

    def read_cases(self, scenario_files: Iterable[Path]) -> list[tuple[Path, Case]]:
        cases = []
        for path in scenario_files:
            try:
                found = cases_in(path)
            except LobsterError as error:
                self._results.fail(files.shown(path), str(error))
                continue
            cases += [(path, case) for case in found]
            source = found[0].source
            assert source.path
            self._reported.add(source.path.resolve())
            # Scenarios from an earlier export may still lie beside it.
            self._note_untested_export(source.label, source.text)
        return cases

    def add_verdict(self, path: Path, case: Case, verdict: Verdict) -> None:
        self._results.add_verdict(files.shown(path), case, verdict)
        passed = self._passed[case.source.label].setdefault(case.scenario.case, [])
        if verdict.execution:
            self._lint(case, verdict.execution)
            if verdict.result == "passed":
                passed.append(verdict.execution)

    def add_up_cases(self) -> set[str]:
        """Say what the cases of each file reach together. Returns the files with no step left out."""
        fully_reached = set()
        for label, by_case in self._passed.items():
            if len(by_case) < 2 or not any(by_case.values()):
                continue
            steps: dict[StepPath, object] = {}
            reached: dict[str, set[StepPath]] = {}
            for name, executions in by_case.items():
                reached[name] = set().union(*(each.history.reached for each in executions))
                if executions:  # a case's args may choose other sub-workflows
                    steps.update(StepMap(executions[0]).nodes)
            together = set().union(*reached.values())
            unreached = ["/".join(path) for path in steps if path not in together]
            counts = {name: len(paths.intersection(steps)) for name, paths in reached.items()}
            self._results.add_coverage(label, counts, len(steps), unreached)
            if not unreached:
                fully_reached.add(label)
        return fully_reached

    def _lint(self, case: Case, execution: Execution) -> None:
        """Lint the file and its sub-workflows, and again only if a replay loaded other ones."""
        key = case.source.path, frozenset(execution.sub_workflows)
        if key in self._linted:
            return
        self._linted.add(key)
        label = case.source.label
        try:
            for path in sub_workflows_below(execution, case.source):
                self._parents.setdefault(path.resolve(), label)
            for message in lint_errors(execution, case.source):
                self._results.fail(label, execution.redactor().text(message))
        except LobsterError as error:  # a sub-workflow cannot be read
            self._results.fail(label, str(error))

    def survey(self, folder: Path) -> None:
        """Name the folder's workflows that have no scenarios. It fails if none is tested at all."""
        is_any_tested = False
        for path in files.workflow_files([folder]):
            parent = self._parents.get(path.resolve())
            if path.resolve() in self._reported:
                is_any_tested = True
            elif parent:
                is_any_tested = True
                self._results.add_covered(files.shown(path), parent)
            else:
                self._note_no_scenarios(path)
        if not is_any_tested and not list(find_scenario_files([folder])):
            raise RequestError("\n".join([*self._results.lines, no_scenarios(folder)]))

    def _note_no_scenarios(self, path: Path) -> None:
        label = files.shown(path)
        try:
            source = files.read_workflow(path)
            # YAML or JSON with steps may be another program's, so it need not load.
            if path.suffix.lower() == ".lobster":
                load_program(source, None)
        except LobsterError as error:
            self._results.fail(label, f"{label} does not load: {error}")
            return
        if self._note_untested_export(label, source.text):
            return
        beside = scenarios_path(path)
        if beside.exists():
            self._results.add_untested(label, f"nothing in {beside.name} could be replayed on it")
        else:
            self._results.add_untested(label, "it has no scenarios")

    def _note_untested_export(self, label: str, text: str) -> bool:
        is_untested = header.says_untested(text)
        if is_untested:
            self._results.add_untested(label, "it was exported with `--untested`")
        return is_untested
