"""The one check of a workflow, behind `%lobster test`, an export, `lobster-nb test` and pytest.

It lints, looks at the run, explores its paths, compares them with the stored scenarios, and
verifies them on real Lobster. A workflow that has no run is only linted and replayed. Nothing
here writes to the user's folders, or prints.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from lobster_nb import files, phrases
from lobster_nb.checks.lint import lint_source
from lobster_nb.checks.whole_workflow import lint_errors, sub_workflows_below
from lobster_nb.defaults import MAX_PATHS
from lobster_nb.errors import LobsterError
from lobster_nb.explorer.report import Report
from lobster_nb.explorer.search import Search
from lobster_nb.language import js
from lobster_nb.language.source import Source
from lobster_nb.language.step_tree import StepPath
from lobster_nb.phrases import counted, first_few
from lobster_nb.runs.children import tree_of
from lobster_nb.runs.execution import Execution
from lobster_nb.scenarios.format import Scenario, scenarios_path
from lobster_nb.scenarios.hand_written import ScenarioText
from lobster_nb.scenarios.on_lobster import MAX_CALLS, replay_on_lobster, too_many_calls
from lobster_nb.scenarios.replay import Case, Verdict, replay_here
from lobster_nb.scenarios.varying import Draft, EarlierScenarios, places_of_wildcards
from lobster_nb.scenarios.writing import drafts_of
from lobster_nb.tools.recorded.stored_yaml import Block
from lobster_nb.tools.recorded.wildcards import ANY
from lobster_nb.tools.secrets.detection import EXEMPT_VARIABLE, is_weak
from lobster_nb.tools.secrets.redactor import KnownSecrets
from lobster_nb.versions import Lobster, find_lobster

# A scenario with more calls than this is long. The long ones share one limit on real Lobster.
_MANY_CALLS = 50
_SHARED_CALLS = 250
_MOST_NAMED = 8


class CheckOptions(NamedTuple):
    """What is asked of a check."""

    updates: bool = False  # the caller will write the scenarios, so those of `case` may differ
    case: str = ""
    max_paths: int = MAX_PATHS
    lobster: Lobster | None = None  # if real Lobster was asked for. An update tries it anyway.
    strict: bool = False


class Replayed(NamedTuple):
    """A stored scenario, and how it went."""

    file: Path
    case: Case
    verdict: Verdict


class CaseCoverage(NamedTuple):
    """How the steps that a workflow's cases reach add up."""

    steps: int
    reached_by_case: dict[str, int]
    unreached: list[str]


@dataclass
class Check:
    """What is known of one workflow. `explore` and `replay` find it out, and `ok` is the verdict.

    Whatever is found in the text, the run or a path comes in through `add`.
    """

    path: Path
    options: CheckOptions = field(default_factory=CheckOptions)
    problems: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    # From the run, if there is one.
    has_run: bool = False
    report: Report | None = None  # it shares the two lists above
    fresh: list[Case] = field(default_factory=list)  # a scenario for each path
    scenario_text: str = ""  # the scenario file with those in it
    changes: list[str] = field(default_factory=list)  # these depend on the export before
    verification: str = ""  # this depends on the machine
    is_written: bool = False

    # From the stored scenarios.
    stored: list[Scenario] = field(default_factory=list)  # as `explore` found them
    replays: list[Replayed] = field(default_factory=list)
    sub_workflows: set[Path] = field(default_factory=set)
    untested: str = ""  # why no scenario stands for this text
    parent: Check | None = None  # set if it is tested only as that file's sub-workflow

    _notes: list[str] = field(default_factory=list)
    _is_partly_verified: bool = False
    _linted: set[frozenset[Path]] = field(default_factory=set)

    @property
    def label(self) -> str:
        return files.shown(self.path)

    @property
    def failed_replays(self) -> list[Replayed]:
        return [each for each in self.replays if each.verdict.result == "failed"]

    @property
    def ok(self) -> bool:
        return not (self.problems or self.failed_replays or self.strict_problems())

    def add(
        self, execution: Execution, problems: Iterable[str] = (), warnings: Iterable[str] = ()
    ) -> None:
        """Take in findings, each once, and without the run's secrets."""
        for known, found in ((self.problems, problems), (self.warnings, warnings)):
            for text in found:
                hidden = execution.redactor().text(text)
                if hidden not in known:
                    known.append(hidden)

    def strict_problems(self) -> list[str]:
        """What fails only because the check is strict."""
        if not self.options.strict:
            return []
        reasons = []
        if self.untested or any(each.verdict.result == "not verified" for each in self.replays):
            reasons.append("`--strict` fails if anything is untested or not verified.")
        if self.warnings:
            reasons.append(f"`--strict` allows no warning. {self.warnings[0]}")
        if self.report and self.report.unreached:
            together = self.coverage()
            if together is None or together.unreached:
                unreached = ", ".join(self.report.unreached)
                reasons.append(f"`--strict` needs every step reached: {unreached}.")
        # An update verifies only what it can wait for. The replay after it tries the rest.
        if self._is_partly_verified and not self.options.updates:
            reasons.append(f"`--strict` needs every scenario verified. {self.verification}")
        return reasons

    def explore(self, execution: Execution, source: Source) -> None:
        """Check a run, whose text as Lobster will read it is `source`. Cheap checks come first."""
        self.has_run = True
        options, root = self.options, execution.options.root
        stored = self._read_stored()

        if secret := secret_in(source.text, execution):
            self.add(execution, [f"The {secret}"])
        if execution.error:
            self.add(execution, [f"The run failed: {execution.error}"])
        self._lint(execution, source)
        if execution.error and options.updates:  # it is not worth exploring
            return

        search = Search(execution, options.max_paths)
        if options.updates:
            self._replay_other_cases(stored.of_other_cases, source, root, search)
        report = self.report = search.report_on(source)
        self.add(execution, report.problems, report.warnings)
        report.problems, report.warnings = self.problems, self.warnings
        if self.problems:
            return

        self._compare(stored, report, execution, source)
        if not self.problems and (options.updates or options.lobster):
            self._verify(execution)
        if not self.problems and options.updates:
            self._note_what_is_written(stored, execution, source)

    def replay(self, file: Path, cases: Sequence[Case]) -> None:
        """Replay the scenarios that are stored in this file, and lint what they run."""
        verdicts: Iterable[Verdict] = map(replay_here, cases)
        if self.options.lobster:
            verdicts = replay_on_lobster(cases, self.options.lobster)
        for case, verdict in zip(cases, verdicts, strict=True):
            self.replays.append(Replayed(file, case, verdict))
            if verdict.execution and not self.report:  # exploring has linted it already
                try:
                    self._lint(verdict.execution, case.source)
                except LobsterError as error:  # a sub-workflow cannot be read
                    self.add(verdict.execution, [str(error)])

    def _read_stored(self) -> ScenarioText:
        """A file with a typo is never replaced: it holds someone's work."""
        try:
            stored = ScenarioText(scenarios_path(self.path), self.path, self.options.case)
        except LobsterError as error:
            raise LobsterError(
                f"Nothing was written: {error} Repair that file, or delete it if it holds nothing "
                "of yours."
            ) from None
        self.stored = stored.scenarios
        return stored

    def _lint(self, execution: Execution, source: Source) -> None:
        """Lint the workflow and its sub-workflows, and again only if a run loaded other ones."""
        loaded = frozenset(execution.sub_workflows)
        if loaded in self._linted:
            return
        self._linted.add(loaded)
        below = sub_workflows_below(execution, source)
        self.sub_workflows.update(path.resolve() for path in below)

        findings = lint_source(
            execution.program.source, as_cell=execution.options.accepts_short_forms
        )
        for path in filter(Path.is_file, below):
            findings += lint_source(files.read_sub_workflow(path))
        warnings = [
            f"{each.path}, line {each.line}: {each.message} [{each.rule}]"
            for each in findings
            if each.severity == "warning"
        ]
        # Errors are worded by the linter, as for `explore`, and a clean text is linted only once.
        has_errors = any(each.severity == "error" for each in findings)
        if has_errors or not all(map(Path.is_file, below)):
            self.add(execution, lint_errors(execution, source))
        self.add(execution, warnings=warnings)

    def _replay_other_cases(
        self, scenarios: list[Scenario], source: Source, root: Path, search: Search
    ) -> None:
        """Those that still pass add to the coverage. A case that does not gets a note."""
        failed: dict[str, list[str]] = {}
        for scenario in scenarios:
            verdict = replay_here(Case(source, scenario, root))
            if verdict.result == "passed" and verdict.execution:
                search.count_as_covered(verdict.execution)
            elif verdict.result == "failed":
                failed.setdefault(scenario.case, []).append(f'"{scenario.name}"')
        for case, names in failed.items():
            subject = f"the case `{case}`" if case else "the default case"
            option = f"with `--case {case}`" if case else "without `--case`"
            self._notes.append(
                f"Warning: {subject} now fails: {', '.join(names)}. To refresh it, set up its data "
                f"and repeat this {option}."
            )

    def _compare(
        self, stored: ScenarioText, report: Report, execution: Execution, source: Source
    ) -> None:
        """Make a scenario of each path, and see how they differ from the stored ones."""
        beside = scenarios_path(self.path)
        taken = {scenario.name for scenario in (*stored.by_hand, *stored.of_other_cases)}
        drafts = list(drafts_of(report.paths, taken, self.options.case))
        try:
            cases = [replayed_case(source, draft, explored) for draft, explored in drafts]
        except LobsterError as error:
            self.add(execution, [str(error)])
            return
        blocks, earlier = [draft for draft, _ in drafts], EarlierScenarios(beside, execution)
        self.fresh = list(map(earlier.keep_if_alike, blocks, cases))
        if not (self.options.updates or beside.exists()):
            return

        self.scenario_text, changes = stored.updated(blocks)
        groups = {"Added": changes.added, "Changed": changes.changed, "Removed": changes.removed}
        for verb, names in groups.items():
            if names and beside.exists():
                listed = ", ".join(f'"{name}"' for name in names)
                self.changes.append(f"{verb}: {listed}.")

    def _verify(self, execution: Execution) -> None:
        """Replay the fresh scenarios on real Lobster. Only a difference is a problem."""
        try:
            lobster = self.options.lobster or find_lobster()
        except LobsterError as error:
            self.verification = f"Could not verify it on Lobster. {error}"
            return
        name = f"Lobster {lobster.version}"
        chosen, skipped = _within_time(self.fresh)
        for index, verdict in enumerate(replay_on_lobster(chosen, lobster)):
            phrases.report(f"On real Lobster: scenario {index + 1} of {len(chosen)}")
            if verdict.result == "failed":
                scenario = chosen[index].scenario.name
                self.add(execution, [f'{name} differs on "{scenario}": {verdict.detail}'])
                return
            if verdict.result == "not verified":
                skipped.append(verdict.detail.partition("\n")[0].rstrip("."))

        self._is_partly_verified = bool(skipped)
        if skipped:
            share = f"{len(skipped)} of {len(self.fresh)} scenarios"
            self.verification = f"Could not verify {share} on {name}: {skipped[0]}."
        else:
            self.verification = f"{counted(len(self.fresh), 'scenario')} verified on {name}."

    def _note_what_is_written(
        self, stored: ScenarioText, execution: Execution, source: Source
    ) -> None:
        notes = self._notes
        if any(each.origin != "mocked" for each in execution.history.exchanges):
            notes.append(
                "The scenarios hold real data from your tools. Read them before you share them."
            )
        if names := ", ".join(sorted({name for case in self.fresh for name in case.scenario.env})):
            notes.append(
                f"The scenarios hold this machine's values of {names}, with secrets redacted."
            )
        if stored.by_hand:
            notes.append(f"Kept {counted(len(stored.by_hand), 'scenario')} written by hand.")
            notes += kept_scenario_notes(stored.by_hand, source, execution.options.root)

    def notes(self) -> list[str]:
        """What to tell whoever writes the scenarios, since they do not see the report."""
        notes = []
        places = (place for case in self.fresh for place in places_of_wildcards(case.scenario))
        if listed := first_few(list(dict.fromkeys(places)), _MOST_NAMED):
            notes.append(f"`{ANY}` stands for values that differ from run to run, in: {listed}.")
        if self.report:
            if self.report.unreached:
                notes.append(f"No path reached: {', '.join(self.report.unreached)}.")
            notes += [f"Warning: {text}" for text in self.warnings]
            notes += self.report.not_tried
        return notes + self._notes

    def coverage(self) -> CaseCoverage | None:
        """What the passing scenarios reach together, if they belong to several cases."""
        passed: dict[str, list[Execution]] = {}
        for _, case, verdict in self.replays:
            executions = passed.setdefault(case.scenario.case, [])
            if verdict.result == "passed" and verdict.execution:
                executions.append(verdict.execution)
        if len(passed) < 2 or not any(passed.values()):
            return None

        steps: dict[StepPath, object] = {}
        reached: dict[str, set[StepPath]] = {}
        for name, executions in passed.items():
            reached[name] = set().union(*(each.history.reached for each in executions))
            if executions:  # a case's args may choose other sub-workflows
                steps.update(tree_of(executions[0].program, executions[0].options).nodes)
        together = set().union(*reached.values())
        counts = {name: len(paths.intersection(steps)) for name, paths in reached.items()}
        unreached = ["/".join(path) for path in steps if path not in together]
        return CaseCoverage(len(steps), counts, unreached)


def secret_in(text: str, execution: Execution) -> str | None:
    """What to say of a text that spells out a secret: its own, or one that the run has met."""
    own = KnownSecrets()
    own.learn_program(execution.program)
    met = execution.redactor().known_in(text)
    # A password such as "postgres" is also an ordinary word, so it counts only in a secret's place.
    found = own.names | {value: name for value, name in met.items() if not is_weak(value)}
    for name in found.values():
        variable = name.upper()
        return (
            f"text holds the value of {name}. Set {variable} in the gateway's environment and read "
            f"`${variable}`, or pass it as an arg that has no default. If it is not secret, add its "
            f"name to {EXEMPT_VARIABLE}."
        )
    return None


def replayed_case(source: Source, draft: Block, explored: Execution) -> Case:
    """What was explored is the cell. A replay of the draft shows that the file does the same.

    It is also a second run of the path. The draft gets wildcards for what does not stay the same.
    """
    first = Case(source, Scenario.model_validate(js.plain(draft)), explored.options.root)
    lasting = Draft(draft, first, explored)
    case = lasting.case
    verdict = replay_here(case)
    # Two quick runs may read the same second, which a later one will not.
    if verdict.result == "failed" or case.scenario.clock:
        with suppress(LobsterError):  # then the first verdict says what is wrong
            verdict = lasting.widen()
        case = lasting.case
    if verdict.detail:
        raise LobsterError(f'The file differs on "{case.scenario.name}": {verdict.detail}')
    return case


def _within_time(cases: list[Case]) -> tuple[list[Case], list[str]]:
    """The cases that an export can wait for on real Lobster, and why not for each of the others."""
    chosen, reasons = [], []
    calls_left = _SHARED_CALLS
    for case in cases:
        calls = len(case.scenario.calls)
        if calls <= _MANY_CALLS:
            chosen.append(case)
        elif calls <= calls_left:
            chosen.append(case)
            calls_left -= calls
        elif calls > MAX_CALLS:
            reasons.append(too_many_calls(case))
        else:
            reasons.append(
                "their many calls would make the export too slow. Use `lobster-nb test --on lobster`"
            )
    return chosen, reasons


def kept_scenario_notes(scenarios: list[Scenario], source: Source, root: Path) -> Iterator[str]:
    """A warning for each of these kept scenarios that does not pass on the new text."""
    for scenario in scenarios:
        verdict = replay_here(Case(source, scenario, root))
        reason = re.split(r"\n|\. ", verdict.detail)[0].rstrip(".:")  # its first sentence
        if verdict.result == "failed":
            yield (
                f'Warning: the kept scenario "{scenario.name}" fails: {reason}. '
                "`lobster-nb test` shows more."
            )
        elif verdict.result == "not verified":
            yield f'The kept scenario "{scenario.name}" is not verified: {reason}.'
