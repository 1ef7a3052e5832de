"""The one check of a workflow, behind `%lobster test`, an export, `lobster-nb test` and pytest.

It replays the stored scenarios, explores the paths of a run and of each stored case, lints, and
verifies fresh scenarios on real Lobster. Nothing here writes to the user's folders, or prints.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

from lobster_nb import files, phrases
from lobster_nb.checks.finding import Finding, finding_at, texts_of
from lobster_nb.defaults import MAX_PATHS
from lobster_nb.errors import LobsterError, RequestError, UnmockedError
from lobster_nb.explorer.report import Report
from lobster_nb.explorer.rerun import mocks_of
from lobster_nb.explorer.search import Search, lint_of, sub_workflows_of
from lobster_nb.language.shell.programs import is_filter
from lobster_nb.language.source import Source
from lobster_nb.language.step_tree import StepPath
from lobster_nb.phrases import counted, first_few
from lobster_nb.runs.children import tree_of
from lobster_nb.runs.execution import Execution
from lobster_nb.runs.options import OPENCLAW_LIMITS, Limits
from lobster_nb.scenarios.cases import Drafting, drafts_of, execution_of_case
from lobster_nb.scenarios.format import Scenario, case_name, scenarios_path
from lobster_nb.scenarios.hand_written import ScenarioText
from lobster_nb.scenarios.on_lobster import MAX_CALLS, replay_on_lobster, too_many_calls
from lobster_nb.scenarios.replay import TIME_LIMIT_MS, PlacedScenario, Verdict, replay_here
from lobster_nb.scenarios.varying import EarlierScenarios, places_of_wildcards
from lobster_nb.tools.calls import script_of
from lobster_nb.tools.history import History
from lobster_nb.tools.mocked.mock_responder import MockResponder
from lobster_nb.tools.recorded.stored_yaml import Block
from lobster_nb.tools.recorded.wildcards import ANY
from lobster_nb.tools.secrets.detection import EXEMPT_VARIABLE, is_weak
from lobster_nb.tools.secrets.redactor import KnownSecrets, what_was_hidden
from lobster_nb.versions import STABLE, Lobster, find_lobster, version_key

# A scenario with more calls than this is long. The long ones share one limit on real Lobster.
_MANY_CALLS = 50
_SHARED_CALLS = 250
_MOST_NAMED = 8
# For exploring a stored case. An older file did not keep the limits that it was exported with.
_GENEROUS_LIMITS = Limits(TIME_LIMIT_MS, 2**40)
_RULES_ON_GATES = ("gate-fails-open", "unapproved-call")


class CheckOptions(NamedTuple):
    """What is asked of a check."""

    updates: bool = False  # the caller will write the scenarios, so they may differ
    case: str = ""  # the one that the run's data is for
    max_paths: int = MAX_PATHS
    lobster: Lobster | None = None  # if real Lobster was asked for. An update tries it anyway.
    strict: bool = False
    version: str = ""  # of the Lobster that will run it, if that was given
    expects_error: bool = False
    limits: Limits = Limits()  # those that were given
    scenario: str | None = None  # the only one to replay


def check_options(*, case: str | None, version: str | None, **others: Any) -> CheckOptions:
    """The options as a user gave them. A bad one is refused once, before anything is written."""
    options = CheckOptions(case=case_name(case), version=version or "", **others)
    version_key(options.version or STABLE)
    options.limits.check()
    if options.max_paths < 1:
        raise RequestError("`--max-paths` should be a whole number above zero.")
    if options.expects_error and not (options.case and options.updates):
        raise RequestError(
            "`--expect-error` keeps a failing run as a case of its own. Name it with `--case` "
            "(`case=` in Python), in an export or with `--update`."
        )
    return options


class Replayed(NamedTuple):
    """A stored scenario, and how it went."""

    file: Path
    case: PlacedScenario
    verdict: Verdict


class CaseCoverage(NamedTuple):
    """How the steps that a workflow's cases reach add up."""

    steps: int
    reached_by_case: dict[str, int]
    unreached: list[str]


class _Update(NamedTuple):
    """The fresh scenarios of one case."""

    case: str
    drafts: list[Block]
    fresh: list[PlacedScenario]
    is_verified: bool  # worth a try on real Lobster, since it is new or has changed


@dataclass
class Check:
    """What is known of one workflow. `ok` is the verdict."""

    path: Path
    options: CheckOptions = field(default_factory=CheckOptions)
    findings: dict[Hashable, Finding] = field(default_factory=dict)  # by identity
    is_explored: bool = False  # from a run, or for an update
    report: Report | None = None  # of the run's own paths, or else of the first case's
    unreached: list[str] | None = None  # by any case
    replays: list[Replayed] = field(default_factory=list)
    stored: list[Scenario] = field(default_factory=list)  # as an exploration found them
    changes: list[str] = field(default_factory=list)  # these depend on the export before
    verification: str = ""  # this depends on the machine
    variables: list[str] = field(default_factory=list)  # those that its scripts turned out to need
    is_written: bool = False
    sub_workflows: set[Path] = field(default_factory=set)
    untested: str = ""  # why no scenario stands for this text
    parent: Check | None = None  # set if it is tested only as that file's sub-workflow
    _saved: str | None = None  # the scenario file as it was read
    _text: str | None = None  # and with the updates in it
    _updates: list[_Update] = field(default_factory=list)
    _explored_cases: set[str] = field(default_factory=set)
    _notes: list[str] = field(default_factory=list)
    _is_partly_verified: bool = False
    _linted: set[frozenset[Path]] = field(default_factory=set)

    @property
    def label(self) -> str:
        return files.shown(self.path)

    @property
    def problems(self) -> list[str]:
        return texts_of(self.findings.values(), "error")

    @property
    def warnings(self) -> list[str]:
        return texts_of(self.findings.values(), "warning")

    @property
    def waived(self) -> int:
        return sum(each.is_waived for each in self.findings.values())

    @property
    def fresh(self) -> list[PlacedScenario]:
        return [case for each in self._updates for case in each.fresh]

    @property
    def failed_replays(self) -> list[Replayed]:
        return [each for each in self.replays if each.verdict.result == "failed"]

    @property
    def ok(self) -> bool:
        return not (self.problems or self.failed_replays or self.strict_problems())

    def add(self, finding: Finding) -> None:
        self.findings.setdefault(finding.identity, finding)

    def fail(self, message: str) -> None:
        """A problem that is no rule's, and so cannot be waived. It must hold no secret."""
        self.add(finding_at(None, message, rule="check", severity="error"))

    def strict_problems(self) -> list[str]:
        """What fails only because the check is strict."""
        if not self.options.strict:
            return []
        reasons = []
        if self.untested or any(each.verdict.result == "not verified" for each in self.replays):
            reasons.append("`--strict` fails if anything is untested or not verified.")
        if self.warnings:
            reasons.append(f"`--strict` allows no warning. {self.warnings[0]}")
        if self.unreached:
            reasons.append(f"`--strict` needs every step reached: {', '.join(self.unreached)}.")
        # An update verifies only what it can wait for. The replay after it tries the rest.
        if self._is_partly_verified and not self.options.updates:
            reasons.append(f"`--strict` needs every scenario verified. {self.verification}")
        return reasons

    # Exploring, and making fresh scenarios.

    def explore(self, execution: Execution, source: Source, *, keeps_data: bool = False) -> None:
        """Check a run, whose text as Lobster will read it is `source`. Cheap checks come first.

        With `keeps_data`, a call that the mocks do not answer gets its case's stored reply.
        """
        options, root, hide = self.options, execution.options.root, execution.redactor().text
        stored = self._read_stored()
        if secret := secret_in(source.text, execution):
            self.fail(hide(f"The {secret}"))
        cases = self._by_case(stored.generated, source, root)
        own, mocks = cases.pop(options.case, None), mocks_of(execution)
        if (
            keeps_data
            and own
            and not (mocks.sandbox or mocks.allowed)
            and _lacks_mocks(execution, own)
        ):
            args = {**own[0].scenario.args, **execution.options.args}
            own[0] = own[0]._replace(scenario=own[0].scenario.model_copy(update={"args": args}))
            execution = execution_of_case(own, OPENCLAW_LIMITS, mocks, mocks_win=True)
        is_only_for_new_calls = keeps_data and cases and not (own or options.case)
        if is_only_for_new_calls and isinstance(execution.error, UnmockedError):
            self._notes.append("The mocks are too few for a default case, so none was added.")
            self._refresh_all(cases, mocks, source, root)
            return
        if execution.error and not options.expects_error:
            self.fail(hide(f"The run failed: {execution.error}"))
            if options.updates:  # it is not worth exploring
                self._lint(execution, source)
                return
        verdicts = {
            name: list(map(replay_here, each)) for name, each in cases.items() if options.updates
        }
        replays = _histories(verdict for each in verdicts.values() for verdict in each)
        failing_step = "" if options.expects_error else None
        self._explore_case(
            execution, source, options.case, failing_step, [*replays, *self._passed()]
        )
        if options.expects_error and self.report and not self.report._failing_step:
            self.fail("`--expect-error` keeps a run that fails, and no path of this one does.")
        for name, each in verdicts.items():
            if any(verdict.result == "failed" for verdict in each):
                self._refresh_case(cases[name], mocks, replays)
            else:
                self._explore_stored(cases[name], replays)
        self._finish(source, root)

    def refresh(self, source: Source, root: Path) -> bool:
        """Make every case's scenarios anew from its own stored data. False if there is no case."""
        stored = self._read_stored()
        once_generated = [each for each in stored.by_hand if each.generated]
        cases = self._by_case(once_generated, source, root) | self._by_case(
            stored.generated, source, root
        )
        if self.options.case:
            cases = {name: each for name, each in cases.items() if name == self.options.case}
        if cases:
            self._refresh_all(cases, None, source, root)
        return bool(cases)

    def _refresh_all(
        self,
        cases: dict[str, list[PlacedScenario]],
        mocks: MockResponder | None,
        source: Source,
        root: Path,
    ) -> None:
        for each in cases.values():
            self._refresh_case(each, mocks, [])
        self._finish(source, root)

    def scenario_text(self, now: str | None) -> str:
        """The scenario file with the fresh scenarios in it, and all that was saved meanwhile."""
        if now == self._saved and self._text is not None:
            return self._text
        for update in self._updates:
            now = self._scenarios(now, update.case).updated(update.drafts)[0]
        return now or ""

    def _scenarios(self, text: str | None, case: str) -> ScenarioText:
        """A file with a typo is never replaced: it holds someone's work."""
        try:
            return ScenarioText(scenarios_path(self.path), self.path, text, case)
        except LobsterError as error:
            raise LobsterError(
                f"Nothing was written: {error} Repair that file, or delete it if it holds nothing "
                "of yours."
            ) from None

    def _read_stored(self) -> ScenarioText:
        self.is_explored = True
        beside = scenarios_path(self.path)
        self._saved = self._text = (
            files.read_text(beside, files.MAX_STORED_BYTES) if beside.exists() else None
        )
        stored = self._scenarios(self._saved, self.options.case)
        self.stored = stored.scenarios
        return stored

    def _by_case(
        self, scenarios: Iterable[Scenario], source: Source, root: Path
    ) -> dict[str, list[PlacedScenario]]:
        cases: dict[str, list[PlacedScenario]] = {}
        for scenario in scenarios:
            cases.setdefault(scenario.case, []).append(
                PlacedScenario(source, scenario, root, self.options.limits)
            )
        return cases

    @property
    def _version(self) -> str:
        stored = [each.lobster for each in (*self.stored, *(r.case.scenario for r in self.replays))]
        return self.options.version or max(filter(None, stored), key=version_key, default=STABLE)

    def _refresh_case(
        self, cases: list[PlacedScenario], mocks: MockResponder | None, replays: list[History]
    ) -> None:
        first = cases[0].scenario
        execution = execution_of_case(cases, OPENCLAW_LIMITS, mocks)
        failing_step = first.expect_error or (
            "" if self.options.expects_error and not mocks else None
        )
        with closing(execution.tools):
            self._explore_case(
                execution, cases[0].source, first.case, failing_step, replays, is_stored=True
            )

    def _explore_case(
        self,
        execution: Execution,
        source: Source,
        case: str,
        failing_step: str | None,
        replays: list[History],
        *,
        is_stored: bool = False,
    ) -> None:
        """Search, lint, and if all is well make a scenario of each path."""
        search = Search(
            execution, self.options.max_paths, replays=replays, failing_step=failing_step
        )
        report = self._take(search, case, names_the_case=is_stored)
        self._lint(execution, source, search)
        if self.problems:
            return
        stored = self._scenarios(self._text, case)
        taken = {each.name for each in stored.by_hand}
        taken |= {each.name for each in stored.generated if each.case != case}
        version = self._version if self._version != STABLE else ""
        drafts, drafting = (
            list(drafts_of(report, taken, case, version)),
            Drafting(source, execution.options),
        )
        try:
            fresh = drafting.finished(drafts)
        except LobsterError as error:
            self.fail(execution.redactor().text(str(error)))
            return
        self.variables += drafting.needed
        blocks, beside = [draft for draft, _ in drafts], scenarios_path(self.path)
        fresh = list(map(EarlierScenarios(beside, execution).keep_if_alike, blocks, fresh))
        changes = []
        if self.options.updates or self._saved is not None:
            self._text, changed = stored.updated(blocks)
            groups = {
                "Added": changed.added,
                "Changed": changed.changed,
                "Removed": changed.removed,
            }
            for verb, names in groups.items():
                if names and self._saved is not None:
                    changes.append(f"{verb}: {', '.join(map(_quoted, names))}.")
        self.changes += changes
        self._updates.append(_Update(case, blocks, fresh, bool(changes) or not is_stored))
        if any(each.origin != "mocked" for each in execution.history.exchanges):
            self._notes.append(
                "The scenarios hold real data from your tools. Read them before you share them."
            )

    def _take(
        self,
        search: Search,
        case: str,
        *,
        names_the_case: bool,
        judged: Callable[[Finding], Finding | None] | None = None,
    ) -> Report:
        """Run the search, and take in what it found."""
        report = search.run()
        self._explored_cases.add(case)
        if self.report is None:
            self.report = report
        earlier = report.unreached if self.unreached is None else self.unreached
        self.unreached = [name for name in earlier if name in report.unreached]
        for finding in report._findings.values():
            if names_the_case and finding.rule == "guard-not-checked":  # another case may get there
                continue
            kept = judged(finding) if judged else finding
            if kept and kept.identity not in self.findings:
                message = kept.message
                if names_the_case and case:
                    message = f"in the case `{case}`: {message}"
                self.findings[kept.identity] = replace(
                    kept, message=message, subject=kept.subject or kept.text
                )
        if self.report is report:  # so that it shows all that the check finds
            report._findings = self.findings
        return report

    def _finish(self, source: Source, root: Path) -> None:
        """Run the author's own checks on the fresh scenarios, and verify those on real Lobster."""
        if self.problems or not (self.options.updates or self.options.lobster):
            return
        # A new file holds nothing of the author's, and a large one is slow to read.
        updated = self._scenarios(None if self._saved is None else self._text, "")
        for scenario in updated.generated if self.options.updates else ():
            if scenario.expect.checks or scenario.expect.error:
                verdict = replay_here(PlacedScenario(source, scenario, root))
                if verdict.result == "failed":
                    self.fail(f'Your check of "{scenario.name}" fails: {verdict.detail}')
        if not self.problems and any(each.is_verified for each in self._updates):
            self._verify()
        if names := ", ".join(sorted({name for case in self.fresh for name in case.scenario.env})):
            self._notes.append(
                f"The scenarios hold this machine's values of {names}, or stand-ins."
            )
        if hidden := what_was_hidden(self._text or ""):
            self._notes.append(f"Hidden in the scenarios: {hidden}. All else is there as it was.")
        if updated.by_hand and self.options.updates:
            self._notes.append(f"Kept {counted(len(updated.by_hand), 'scenario')} written by hand.")
            self._notes += kept_scenario_notes(updated.by_hand, source, root)

    def _verify(self) -> None:
        """Replay the fresh scenarios on real Lobster. Only a difference is a problem."""
        fresh = [case for each in self._updates if each.is_verified for case in each.fresh]
        try:
            lobster = self.options.lobster or find_lobster()
        except LobsterError as error:
            self.verification = f"Could not verify it on Lobster. {error}"
            return
        name = f"Lobster {lobster.version}"
        chosen, skipped = _within_time(fresh)
        for index, verdict in enumerate(replay_on_lobster(chosen, lobster)):
            phrases.report(f"On real Lobster: scenario {index + 1} of {len(chosen)}")
            if verdict.result == "failed":
                scenario = chosen[index].scenario.name
                self.fail(f'{name} differs on "{scenario}": {verdict.detail}')
                return
            if verdict.result == "not verified":
                skipped.append(verdict.detail.partition("\n")[0].rstrip("."))

        self._is_partly_verified = bool(skipped)
        if skipped:
            share = f"{len(skipped)} of {len(fresh)} scenarios"
            self.verification = f"Could not verify {share} on {name}: {skipped[0]}."
        else:
            self.verification = f"{counted(len(fresh), 'scenario')} verified on {name}."

    # Stored scenarios.

    def replay(self, file: Path, cases: Sequence[PlacedScenario]) -> None:
        """Replay scenarios that are stored in this file."""
        cases = [case._replace(limits=self.options.limits) for case in cases]
        verdicts: Iterable[Verdict] = map(replay_here, cases)
        if self.options.lobster:
            verdicts = replay_on_lobster(cases, self.options.lobster)
        for index, (case, verdict) in enumerate(zip(cases, verdicts, strict=True), 1):
            phrases.report(f"Replaying: scenario {index} of {len(cases)}")
            self.replays.append(Replayed(file, case, verdict))
            if verdict.execution and not case.scenario.generated:  # the others' paths are explored
                is_plain = not any(call.exit_code for call in case.scenario.calls)
                for finding in verdict.execution.findings:
                    finding = finding.hidden_by(verdict.execution.redactor())
                    self.add(finding if is_plain else replace(finding, severity="warning"))

    def explore_stored(self, cases: Sequence[PlacedScenario]) -> None:
        """Explore each stored case, since an edit may open a path that no scenario takes."""
        by_case: dict[str, list[PlacedScenario]] = {}
        for case in cases:
            by_case.setdefault(case.scenario.case, []).append(
                case._replace(limits=self.options.limits)
            )
        for name, own in by_case.items():
            if name not in self._explored_cases:
                self._explore_stored(own, self._passed())

    def lint_replayed(self) -> None:
        """For the sub-workflows that only a run shows, and where nothing was explored."""
        for _, case, verdict in self.replays:
            if verdict.execution and not self.is_explored:
                self._lint(verdict.execution, case.source)

    def _passed(self) -> list[History]:
        return _histories(each.verdict for each in self.replays)

    def _explore_stored(self, cases: list[PlacedScenario], replays: list[History]) -> None:
        generated = [case for case in cases if case.scenario.generated]
        # A person's first scenario may be about a failure, whose replies are not the usual ones.
        cases = generated or sorted(cases, key=lambda case: case.scenario.expect.status != "ok")
        first, names = cases[0].scenario, {case.scenario.name for case in cases}
        suffix = f" [{first.case}]" if first.case else ""

        def judged(finding: Finding) -> Finding | None:
            if not generated:  # their replies were not written for other paths
                return finding if finding.rule in _RULES_ON_GATES else None
            # Before version 4 a file did not keep `guarded=False`, which may have allowed its path.
            was_allowed = first.guards is None and finding.on_path + suffix in names
            if finding.rule == "unmocked-call" or (
                finding.rule == "gate-fails-open" and was_allowed
            ):
                return replace(finding, severity="warning")
            return finding

        try:
            execution = execution_of_case(cases, _GENEROUS_LIMITS, None)
        except LobsterError:  # the replays say why it does not load
            return
        with closing(execution.tools):
            failing_step = first.expect_error or None
            search = Search(
                execution, self.options.max_paths, replays=replays, failing_step=failing_step
            )
            self._take(search, first.case, names_the_case=True, judged=judged)
            self._lint(execution, cases[0].source, search)

    def _lint(self, execution: Execution, source: Source, search: Search | None = None) -> None:
        """Lint the workflow and its sub-workflows, and again only if a run loaded other ones."""
        try:
            loaded = frozenset(execution.sub_workflows)
            if loaded in self._linted or (self._linted and not loaded):
                return
            self._linted.add(loaded)
            self.sub_workflows.update(
                path.resolve() for path in sub_workflows_of(execution, source)
            )
            for finding in lint_of(execution, source, self._version, search):
                self.add(finding.hidden_by(execution.redactor()))
        except LobsterError as error:  # a sub-workflow cannot be read
            self.fail(str(error))

    # What to tell.

    def notes(self) -> list[str]:
        """What to tell whoever writes the scenarios, since they do not see the report."""
        notes = []
        places = (place for case in self.fresh for place in places_of_wildcards(case.scenario))
        if listed := first_few(list(dict.fromkeys(places)), _MOST_NAMED):
            notes.append(f"`{ANY}` stands for values that differ from run to run, in: {listed}.")
        if self.unreached:
            notes.append(f"No path reached: {', '.join(self.unreached)}.")
        notes += [f"Warning: {text}" for text in self.warnings]
        if self.waived:
            notes.append(f"{counted(self.waived, 'finding')} waived.")
        return [
            *notes,
            *(self.report.not_tried if self.report else ()),
            *dict.fromkeys(self._notes),
        ]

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


def _quoted(name: str) -> str:
    return f'"{name}"'


def _histories(verdicts: Iterable[Verdict]) -> list[History]:
    return [
        each.execution.history for each in verdicts if each.result == "passed" and each.execution
    ]


def _lacks_mocks(execution: Execution, cases: Sequence[PlacedScenario]) -> bool:
    """Whether the run's mocks leave out a call that the case has a reply for and the text names."""
    mocks, text = mocks_of(execution), execution.program.text
    calls = (stored.call for case in cases for stored in case.scenario.calls)
    return any(
        not (mocks.claims(call) or script_of(call) or is_filter(call.argv or ["-"]))
        and re.search(rf"id\W+{re.escape(call.step)}(?![\w-])", text)
        and "".join(call.argv[:1]) in text
        for call in calls
    )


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


def _within_time(cases: list[PlacedScenario]) -> tuple[list[PlacedScenario], list[str]]:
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
        verdict = replay_here(PlacedScenario(source, scenario, root))
        reason = re.split(r"\n|\. ", verdict.detail)[0].rstrip(".:")  # its first sentence
        if verdict.result == "failed":
            yield (
                f'Warning: the kept scenario "{scenario.name}" fails: {reason}. '
                "`lobster-nb test` shows more."
            )
        elif verdict.result == "not verified":
            yield f'The kept scenario "{scenario.name}" is not verified: {reason}.'
