"""The one check of a workflow, behind `%lobster test`, an export, `lobster-nb test` and pytest.

It reads from top to bottom:

1. If a run is given, its paths are explored with its own mocks. For an update, its data is a case.
2. The paths of each case are searched, and the scenarios that a person wrote are replayed.
3. The rules judge all those runs together, and the text is linted.
4. The paths are held to the snapshot. An update makes a new one instead.
5. Real Lobster plays them too, if it was asked for or an update finds it.

Nothing here writes to the user's folders, or prints.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from lobster_nb import files
from lobster_nb.checks.finding import Finding
from lobster_nb.errors import LobsterError
from lobster_nb.explorer.cores import side_by_side
from lobster_nb.explorer.rerun import mocks_of
from lobster_nb.explorer.search import Search
from lobster_nb.language.program import Program
from lobster_nb.language.source import Source
from lobster_nb.language.step_tree import StepTree
from lobster_nb.phrases import counted, first_few
from lobster_nb.runs.children import Children
from lobster_nb.runs.execution import Execution
from lobster_nb.scenarios.format import DEFAULT_CASE, scenarios_path, with_case
from lobster_nb.scenarios.on_lobster import replay_on_lobster
from lobster_nb.scenarios.replay import PlacedScenario, Verdict, replay_here
from lobster_nb.scenarios.snapshot import Snapshot
from lobster_nb.scenarios.varying import places_of_wildcards
from lobster_nb.testing import judging, new_data, paths
from lobster_nb.testing.changes import Change, changes_between
from lobster_nb.testing.on_lobster import scenario_of, verified
from lobster_nb.testing.options import CheckOptions
from lobster_nb.testing.paths import Played
from lobster_nb.testing.real_answers import findings_on_answers, with_real_answers
from lobster_nb.testing.result import Outcome, Result, problem
from lobster_nb.testing.searching import CaseSearch, search_of
from lobster_nb.testing.stored import TestFile, Workflow, for_update
from lobster_nb.tools.box.clone import files_held_still
from lobster_nb.tools.recorded.wildcards import ANY
from lobster_nb.tools.secrets.redactor import what_was_hidden
from lobster_nb.versions import STABLE, find_lobster, version_key

_MOST_NAMED = 8
Searches = list[tuple[int, CaseSearch]]  # each with the index of its file


def check(
    workflow: Workflow,
    cases: Sequence[TestFile],
    options: CheckOptions,
    run: Execution | None = None,
    *,
    fills_gaps_only: bool = False,
) -> Result:
    """`cases` are the workflow's scenario files. The first is the one to which a run's data goes.

    With `fills_gaps_only`, the run's mocks make no case, and only answer the stored cases' new calls.
    """
    with files_held_still():
        if options.scenario is not None:
            return _check_one(workflow, cases, options)
        result = Result(workflow.path, options, is_explored=run is not None or options.updates)
        try:
            result = _check_all(workflow, list(cases), result, run, fills_gaps_only)
        except LobsterError as error:
            message = run.redactor().text(str(error)) if run else str(error)
            return replace(result, findings=[problem(message)])
    if result.report is None:
        return result
    # The report is what gets shown, so it must hold what was found after the judging too.
    findings = {each.identity: each for each in result.findings}
    return replace(result, report=replace(result.report, _findings=findings))


def _check_all(
    workflow: Workflow,
    tests: list[TestFile],
    result: Result,
    run: Execution | None,
    fills_gaps_only: bool,
) -> Result:
    options, named = result.options, _named_version(tests, result.options)
    version = named or STABLE
    own, stored = None, list(tests)
    if run and not fills_gaps_only:
        failing_step = "" if options.expects_error else None
        own = Search(run, options.max_paths, failing_step=failing_step).run()
        if options.updates and (
            problems := judging.problems_of_run(own, workflow, options, version)
        ):
            return replace(result, findings=problems, report=judging.report_with(own, problems))
    searches: Searches = []
    as_file = None
    if own and options.updates:
        taken = new_data.take(workflow, tests[0], own, options, named)
        before, entry = tests[0].entries.get(taken.name), taken.tests.entries[taken.name]
        tests[0] = taken.tests.with_case(with_real_answers(before, entry, own))
        searched = taken.search
        if tests[0] is not taken.tests:  # the snapshot must follow from the case alone
            case = next(each for each in tests[0].cases if each.name == taken.name)
            searched = search_of(workflow, case, options)
        searches, as_file = [(0, searched)], searched.search
        name = "" if taken.name == DEFAULT_CASE else taken.name
        result = replace(result, case=name, replaced=taken.replaced)

    searches = _search_cases(workflow, tests, options, searches, run if options.updates else None)
    if options.updates:
        result = replace(result, mended=new_data.without_past_errors(stored, tests, searches))
    by_hand = _replay_scenarios(workflow, tests, options)
    result = judging.judged(
        result, workflow, tests, own, [each for _, each in searches], by_hand, version
    )
    on_answers = findings_on_answers(workflow, [each for _, each in searches])
    result = replace(result, findings=[*result.findings, *on_answers])

    if own:
        findings = [*result.findings, *_other_files(workflow, own, as_file)]
        if (error := own.original.error) and not options.updates:  # a mock may have changed since
            findings.insert(0, problem(own.original.redactor().text(f"The run failed: {error}")))
        result = replace(result, findings=findings)
    if own and tests and not options.updates:
        result = replace(result, has_new_data=new_data.is_new(workflow, tests[0], own))
    if own and options.lobster and not (options.updates or result.problems):
        result = _verified(result, workflow, _paths_as_exported(workflow, own, options, version))

    if not options.updates:
        return _held_to_snapshots(result, workflow, tests, searches, by_hand)
    if result.problems:
        return result
    return _with_fresh_snapshots(result, workflow, tests, searches, by_hand, as_file)


def _named_version(tests: Sequence[TestFile], options: CheckOptions) -> str:
    """The Lobster by which the user wants the workflow judged, if they have said."""
    stored = [start.lobster for each in tests for start in (*each.cases, *each.scenarios)]
    return options.version or max(filter(None, stored), key=version_key, default="")


def _other_files(workflow: Workflow, run: Search, as_file: Search | None) -> Iterator[Finding]:
    """A cell finds its sub-workflows from the working folder, and its export finds them beside it."""
    original = run.original
    if original.source.path == workflow.path or not (used := _loaded_by(run)):
        return
    if as_file:
        found = _loaded_by(as_file)
    else:  # with no run of the file, only those that its text and args name can be compared
        used, found = (_named_by(each, original) for each in (original.program, workflow.program))
    texts = {each.text for each in found.values()}
    for path, source in used.items():
        if source.text not in texts:
            yield problem(
                f"The file differs from the run: the run used {files.shown(path)}, which "
                f"{files.shown(workflow.path)} would not. Put that sub-workflow beside the export."
            )


def _loaded_by(search: Search) -> dict[Path, Source]:
    return {
        path: source
        for each in search.reruns
        for path, source in each.execution.sub_workflows.items()
    }


def _named_by(program: Program, run: Execution) -> dict[Path, Source]:
    children = Children(run.options, {}, lambda _: None)
    StepTree(program, run.options.args, children.load)
    return children.loaded


# Running.


def _search_cases(
    workflow: Workflow,
    tests: list[TestFile],
    options: CheckOptions,
    done: Searches,
    run: Execution | None,
) -> Searches:
    """Search each case that is not `done`. Replies that the run's mocks give to new calls are kept."""
    known = {(index, each.case.name): each for index, each in done}
    searches = []
    for index, file in enumerate(tests):
        for case in file.cases:
            searched = known.get((index, case.name))
            if searched is None and run:
                searched = search_of(workflow, case, options, mocks=mocks_of(run))
                searched.search.run()
                filled = new_data.with_new_replies(tests[index], searched, mocks_of(run))
                if filled is not tests[index]:  # the snapshot must follow from the case alone
                    tests[index], searched = filled, None
                    case = next(each for each in filled.cases if each.name == case.name)
            machine = None if options.updates else paths.before_any_run(file, case)
            searched = searched or search_of(workflow, case, options, machine=machine)
            searches.append((index, searched))
    side_by_side(Search.run, [each.search for _, each in searches if not each.search.reruns])
    return searches


def _replay_scenarios(
    workflow: Workflow, tests: Sequence[TestFile], options: CheckOptions
) -> list[Outcome]:
    placed = [
        (
            file,
            PlacedScenario(workflow.source, each, workflow.root, options.limits, file.version < 5),
        )
        for file in tests
        for each in file.scenarios
        if options.scenario in (None, each.name)
    ]
    scenarios = [each for _, each in placed]
    if options.lobster:
        verdicts = list(replay_on_lobster(scenarios, options.lobster))
    elif any(each.scenario.sandbox for each in scenarios):
        verdicts = side_by_side(replay_here, scenarios)
    else:
        verdicts = list(map(replay_here, scenarios))
    return [
        Outcome(file.path, each.scenario.name, each.scenario.case, verdict, each.scenario)
        for (file, each), verdict in zip(placed, verdicts, strict=True)
    ]


def _check_one(workflow: Workflow, tests: Sequence[TestFile], options: CheckOptions) -> Result:
    """One stored path or scenario. Nothing is searched, so only that one run is made."""
    outcomes = _replay_scenarios(workflow, tests, options)
    try:
        for file in tests:
            for case, index, stored in paths.named(file, options.scenario or ""):
                machine = paths.before_any_run(file, case)
                searched = search_of(workflow, case, options, machine=machine)
                played = paths.played(searched, stored, is_first=index == 0)
                outcomes += _outcomes_of(workflow, file, [played], options)
    except LobsterError as error:
        return Result(workflow.path, options, [problem(str(error))], outcomes)
    findings = judging.lint_after(outcomes, workflow, _named_version(tests, options) or STABLE)
    return Result(workflow.path, options, list(findings), outcomes)


# The snapshot.


def _held_to_snapshots(
    result: Result,
    workflow: Workflow,
    tests: Sequence[TestFile],
    searches: Searches,
    by_hand: list[Outcome],
) -> Result:
    outcomes, notes, findings = list[Outcome](), list(result.notes), list(result.findings)
    for index, searched in searches:
        try:
            played, unstored = paths.held_to_snapshot(tests[index], searched)
        except LobsterError as error:
            findings += [] if problem(str(error)) in findings else [problem(str(error))]
            continue
        notes += unstored
        findings += map(
            problem,
            searched.checks_without_a_path([*searched.paths, *(each.name for each in played)]),
        )
        outcomes += _outcomes_of(workflow, tests[index], played, result.options)
    return replace(result, outcomes=[*outcomes, *by_hand], notes=notes, findings=findings)


def _outcomes_of(
    workflow: Workflow, file: TestFile, played: Sequence[Played], options: CheckOptions
) -> list[Outcome]:
    """Those that pass here are played on real Lobster too, if that was asked for."""
    verdicts = [each.verdict for each in played]
    if options.lobster:
        passed = [index for index, each in enumerate(verdicts) if each.result == "passed"]
        passed = [index for index in passed if played[index].fits_a_scenario]
        scenarios = [_placed(workflow, played[index], options) for index in passed]
        for index, verdict in zip(
            passed, replay_on_lobster(scenarios, options.lobster), strict=True
        ):
            verdicts[index] = verdict
    return [_outcome(file, *pair) for pair in zip(played, verdicts, strict=True)]


def _outcome(file: TestFile, played: Played, verdict: Verdict) -> Outcome:
    case = played.searched.case.name
    name = paths.shown_name(file, played.full_name)
    differs = verdict.result == "failed" and played.differs
    return Outcome(file.path, name, "" if case == DEFAULT_CASE else case, verdict, None, differs)


def _placed(workflow: Workflow, played: Played, options: CheckOptions) -> PlacedScenario:
    scenario = scenario_of(played.full_name, played.searched, played.rerun, played.expected)
    return PlacedScenario(workflow.source, scenario, workflow.root, options.limits)


def _with_fresh_snapshots(
    result: Result,
    workflow: Workflow,
    tests: Sequence[TestFile],
    searches: Searches,
    by_hand: list[Outcome],
    as_file: Search | None,
) -> Result:
    """`as_file` is the search of the run's case, which is verified even if no path has changed."""
    if faults := list(_failed_checks(searches)):
        return replace(result, findings=[*result.findings, *faults])
    outcomes: list[Outcome] = []
    changes: list[Change] = []
    rewrites: dict[Path, files.Rewrite] = {}
    to_verify: list[Played] = []
    counts: dict[str, int] = {}
    snapshots: list[Snapshot] = []
    for index, file in enumerate(tests):
        own = {each.case.name: each for at, each in searches if at == index}
        snapshot = paths.fresh_snapshot(list(own.values()))
        changed = list(changes_between(file.earlier_snapshot(), snapshot))
        changes += changed if file.saved_snapshot is not None else []
        new_paths = {(each.case, name) for each in changed for name in each.paths}
        for case, stored in snapshot.items():
            counts[case] = len(stored)
            for path in stored:
                played = Played(own[case], path.name, own[case].paths[path.name], path.events)
                outcomes.append(
                    _outcome(file, played, Verdict("passed", "", played.rerun.execution))
                )
                is_new = (case, path.name) in new_paths
                if is_new or result.options.lobster or own[case].search is as_file:
                    to_verify.append(played)
        rewrites |= file.rewrites(snapshot)
        snapshots.append(snapshot)
    # With several cases only some paths are played, and their number would be a second count.
    some = "This case and all changes" if as_file else "All changes"
    is_all = len(to_verify) == len(outcomes)
    result = _verified(result, workflow, to_verify, "" if is_all else some)
    return replace(
        result,
        outcomes=[*outcomes, *by_hand],
        changes=changes,
        rewrites=rewrites,
        paths_by_case=counts,
        variables=sorted({name for _, each in searches for name in each.case.env}),
        notes=[*result.notes, *_notes_on(tests, snapshots)],
    )


def _failed_checks(searches: Searches) -> Iterator[Finding]:
    for _, searched in searches:
        yield from map(problem, searched.checks_without_a_path(list(searched.paths)))
        for name, fault in searched.faults.items():
            if fault:
                hidden = searched.search.original.redactor().text(fault)
                yield problem(
                    f'Your check of "{with_case(name, searched.case.name)}" fails: {hidden}'
                )


def _paths_as_exported(
    workflow: Workflow, run: Search, options: CheckOptions, version: str
) -> list[Played]:
    """The run's paths, as a first export would store them."""
    empty = for_update(scenarios_path(workflow.path), workflow.path.name, None)
    searched = new_data.take(workflow, empty, run, options, version).search
    return [
        Played(searched, name, rerun, searched.as_stored(name).events)
        for name, rerun in searched.paths.items()
    ]


def _verified(
    result: Result, workflow: Workflow, played: Sequence[Played], which: str = ""
) -> Result:
    """Play these paths on real Lobster. `which` names them, in place of their number.

    Only a difference is a problem.
    """
    has_others = not all(each.fits_a_scenario for each in played)
    played = [each for each in played if each.fits_a_scenario]
    if not (played and result.options.verifies):
        return result
    try:
        lobster = result.options.lobster or find_lobster()
    except LobsterError as error:
        return replace(result, verification=f"Could not verify it on Lobster. {error}")
    text, is_partial = verified(
        [_placed(workflow, each, result.options) for each in played], lobster, which
    )
    if has_others:
        text += " A second run that starts from files is played only on our engine."
    return replace(result, verification=text, is_partly_verified=is_partial)


def _notes_on(tests: Sequence[TestFile], snapshots: Sequence[Snapshot]) -> Iterator[str]:
    """What whoever commits these files should know."""
    events = {
        id(event): event
        for snapshot in snapshots
        for stored in snapshot.values()
        for path in stored
        for event in path.events
    }
    if listed := first_few(list(dict.fromkeys(places_of_wildcards(events.values()))), _MOST_NAMED):
        yield f"`{ANY}` stands for values that differ from run to run, in: {listed}."
    cases = [case for each in tests for case in each.cases]
    if names := sorted({name for case in cases for name in case.env}):
        yield f"The cases hold values or stand-ins for {', '.join(names)}."
    if included := sorted({name for case in cases for name in case.include}):
        yield f"The test will not pass on a machine without {', '.join(included)}, which it includes."
    if hidden := what_was_hidden(
        repr([each.entries for each in tests]) + repr(list(events.values()))
    ):
        yield f"Hidden in the cases and the snapshot: {hidden}. All else is there as it was."
    if count := sum(len(each.scenarios) for each in tests):
        yield f"Kept {counted(count, 'scenario')} written by hand."
