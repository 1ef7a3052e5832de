"""Checking files and folders: which workflows there are, and what each of them is tested by.

The files share one set of mocks, and one may be another's sub-workflow. A workflow that nothing
tests still gets a `Result`, which says so.
"""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from lobster_nb import files
from lobster_nb.checks.finding import Finding
from lobster_nb.errors import LobsterError, RequestError, within_limits
from lobster_nb.explorer.cores import side_by_side
from lobster_nb.explorer.report import Count
from lobster_nb.explorer.rerun import mocks_of
from lobster_nb.explorer.search import sub_workflows_of
from lobster_nb.language import js
from lobster_nb.language.source import Source, normalize
from lobster_nb.phrases import did_you_mean
from lobster_nb.runs.children import tree_of
from lobster_nb.runs.execution import Execution
from lobster_nb.runs.options import RunOptions
from lobster_nb.runs.real_http import notes_on_test
from lobster_nb.runs.recorded_runs import save_for_a_pin
from lobster_nb.runs.run import Driver, Run
from lobster_nb.scenarios.format import (
    DEFAULT_CASE,
    SUFFIXES,
    find_scenario_files,
    read_scenarios,
    scenarios_path,
)
from lobster_nb.scenarios.starting import execution_of, player_of
from lobster_nb.testing.asking_again import ask_again, asks_stored_cases
from lobster_nb.testing.check import check
from lobster_nb.testing.file_runs import args_of, gates_of, prepared_run
from lobster_nb.testing.file_tests import Stored, check_file, read_all, without_tests
from lobster_nb.testing.options import CheckOptions
from lobster_nb.testing.paths import names_in
from lobster_nb.testing.repairing import check_repaired
from lobster_nb.testing.result import Result, problem
from lobster_nb.testing.stored import TestFile, Workflow, tests_to_update
from lobster_nb.tools.box.clone import files_held_still
from lobster_nb.tools.calls import calls_named_by
from lobster_nb.tools.mocked.mocks import chosen_mocks
from lobster_nb.tools.responder import Key, guards_on


def check_files(
    paths: Sequence[Path], options: CheckOptions, shared: RunOptions | None = None
) -> list[Result]:
    """Check these folders, workflows and scenario files. One that fails does not stop the others.

    With `shared` mocks, args and answers, each workflow is also explored with those, and then need
    not have scenarios.
    """
    if shared and asks_stored_cases(shared, options):
        if asked := ask_again(paths, options, shared):
            return asked
        if not options.updates:
            raise RequestError(
                "There is no stored case to ask again. Make one with `--mocks` and `--update`."
            )
    explored = _workflows_to_explore(paths) if shared else {}
    with_tests = [p for p in paths if p.resolve() not in explored or scenarios_path(p).exists()]
    stored, unreadable = read_all(find_scenario_files(with_tests), options, explored)
    if options.scenario is not None:
        return [*unreadable, *_only_one_scenario(stored, options)]
    results = _explore_files(explored, stored, options, shared) if shared else {}
    others = [stored[key] for key in stored if key not in results]
    with files_held_still():
        checked = side_by_side(lambda each: check_file(*each, options), others)
    results |= {each.path.resolve(): each for each in checked}
    return [*unreadable, *results.values(), *without_tests(paths, results, options)]


def _only_one_scenario(stored: Stored, options: CheckOptions) -> list[Result]:
    name, results = options.scenario or "", []
    for path, tests in stored.values():
        if any(name in names_in(each) for each in tests):
            results.append(check_file(path, tests, options))
    if not results:
        names = [each for _, tests in stored.values() for file in tests for each in names_in(file)]
        raise RequestError(f'There is no scenario "{name}".{did_you_mean(name, names)}')
    return results


def _workflows_to_explore(paths: Sequence[Path]) -> dict[Path, Path]:
    found = {}
    for path in files.workflow_files(paths):
        is_scenarios = path.name.endswith(SUFFIXES)
        workflow = path.parent / read_scenarios(path).workflow if is_scenarios else path
        found[workflow.resolve()] = workflow
    if not found:
        raise RequestError(f"There is no workflow in {', '.join(map(files.shown, paths))}.")
    return found


def _explore_files(
    paths: dict[Path, Path], stored: Stored, options: CheckOptions, shared: RunOptions
) -> dict[Path, Result]:
    """Explore each workflow, and write its files if asked. The keys are real paths."""
    _refuse_what_no_file_takes(list(paths.values()), shared)
    results = {}
    with ExitStack() as open_tools:
        runs = {key: prepared_run(path, shared, open_tools) for key, path in paths.items()}
        children = {key: _children_of(run) for key, run in runs.items()}
        parents: dict[Path, Result] = {}
        # Parents go first, since only a run shows a sub-workflow whose name is worked out.
        for key in sorted(runs, key=set().union(*children.values()).__contains__):
            path, parent = paths[key], parents.get(key)
            # A sub-workflow may lack an arg, or an approval, that only its parent gives. One that
            # has scenarios of its own did once run by itself, so its failure counts.
            may_be_left = parent is not None and not scenarios_path(path).exists()
            result = None
            if not (may_be_left and _lacks_an_arg(runs[key])):
                result = _explore_file(
                    path, runs[key], stored.get(key, (path, []))[1], options, shared
                )
            if parent and may_be_left and (result is None or result.problems):
                untested = f"its parent {parent.label} failed" if parent.problems else ""
                result = Result(path, options, parent=parent.path, untested=untested)
            assert result
            results[key] = result
            for child in children[key] | result.sub_workflows:
                parents.setdefault(child, parent if parent and result.parent else result)
    return _with_guards_of_others_excused({key: results[key] for key in paths}, shared)


def _refuse_what_no_file_takes(paths: list[Path], shared: RunOptions) -> None:
    for gate in shared.answers:
        known = [name for path in paths for name in gates_of(path)]
        if gate not in known:
            raise RequestError(f"No file has a gate `{gate}`.{did_you_mean(gate, known)}")
    for name in shared.args:
        if not any(name in args_of(path, [name]) for path in paths):
            raise RequestError(
                f"No file declares or reads an arg `{name}`. Declare it under `args`."
            )


def _explore_file(
    path: Path, run: Run, tests: list[TestFile], options: CheckOptions, shared: RunOptions
) -> Result:
    try:
        with within_limits():
            if options.fixes:
                result = check_repaired(path, partial(_explore_text, path, tests, options, shared))
            else:
                as_read = files.read_text(path)
                tested = Driver.of(run).execution.source.text
                if normalize(as_read) != tested:
                    as_read = tested
                result = _explore_run(path, run, tests, options, shared)
                if result.rewrites:  # the snapshot is true only of the text that was tested
                    unchanged = {path: files.if_unchanged(path, as_read, as_read)}
                    result = replace(result, rewrites={**unchanged, **result.rewrites})
            if result.rewrites and not result.problems:
                files.safe_write(result.rewrites)
            return result
    except LobsterError as error:
        return Result(path, options, [problem(str(error))], is_explored=True)


def _explore_text(
    path: Path, tests: list[TestFile], options: CheckOptions, shared: RunOptions, source: Source
) -> Result:
    """As if the file had this text."""
    try:
        with ExitStack() as open_tools:
            run = prepared_run(path, shared, open_tools, source)
            return _explore_run(path, run, tests, options, shared)
    except LobsterError as error:
        return Result(path, options, [problem(str(error))], is_explored=True)


def _explore_run(
    path: Path, run: Run, tests: list[TestFile], options: CheckOptions, shared: RunOptions
) -> Result:
    execution = Driver.of(run).execution
    workflow = Workflow(execution.source, execution.options.root)
    if options.updates:
        others = [tests_to_update(each.path, each.workflow) for each in tests if each.takes_updates]
        plain = [each for each in tests if not any(each.path == other.path for other in others)]
        tests = [tests_to_update(scenarios_path(path), path.name), *others, *plain]
    if shared.real_steps or shared.real_http:
        Driver.of(run).start()
    result = _check_with_data(workflow, tests, options, execution, shared)
    if shared.real_http:
        notes = notes_on_test(execution, has_failed=bool(result.problems))
        result = replace(result, notes=[*notes, *result.notes])
    elif shared.real_steps and options.updates and result.problems:
        result = replace(result, notes=[*save_for_a_pin(execution), *result.notes])
    return result


def _check_with_data(
    workflow: Workflow,
    tests: list[TestFile],
    options: CheckOptions,
    run: Execution,
    shared: RunOptions,
) -> Result:
    """Mocks need not be whole. Where they have no answer, a case keeps its own reply."""
    cases = {case.name: case for case in tests[0].cases} if options.updates else {}
    if not cases or shared.pin or shared.real_steps or shared.real_http:
        return check(workflow, tests, options, run)
    mocks, given = mocks_of(run), run.options
    has_mocks = not chosen_mocks(shared.mocks)._is_empty  # a notebook's own count
    if not (has_mocks or given.args or given.answers):
        if options.case and options.case not in cases:
            return check(workflow, tests, options, run)
        return check(workflow, tests, options)
    if mocks.sandbox or mocks.allowed:
        return check(workflow, tests, options, run)
    own = cases.get(options.case or DEFAULT_CASE)
    if own is None:
        result = check(workflow, tests, options, run)
        lacks_mocks = any(each.rule == "unmocked-call" for each in result.findings)
        if options.case or not (result.problems and lacks_mocks):
            return result
        result = check(workflow, tests, options, run, fills_gaps_only=True)
        return replace(
            result,
            notes=[*result.notes, "The mocks are too few for a default case, so none was added."],
        )
    own = own.model_copy(
        update={"args": own.args | {**given.args}, "answers": own.answers | {**given.answers}}
    )
    player = player_of(own, workflow.program, mocks, mocks_win=True)
    filled = execution_of(
        own, workflow.program, workflow.root, options.limits, player=player, machine=given.machine
    )
    return check(workflow, tests, options, filled)


def _children_of(run: Run) -> set[Path]:
    with suppress(LobsterError):  # the file's own test reports it
        execution = Driver.of(run).execution
        return {path.resolve() for path in sub_workflows_of(execution, execution.source)}
    return set()


def _lacks_an_arg(run: Run) -> bool:
    state = Driver.of(run).state
    if not (isinstance(state, Execution) and state.program.workflow):
        return False
    declared = state.program.workflow.args
    if not isinstance(declared, dict):
        return False
    without_default = [
        name for name in declared if js.field(declared[name], "default") is js.UNDEFINED
    ]
    return any(name not in state.options.args for name in without_default)


def _with_guards_of_others_excused(
    results: dict[Path, Result], shared: RunOptions
) -> dict[Path, Result]:
    """Files share their mocks, so a guard is idle only if no file has a use for it."""

    def idle_guards(result: Result) -> list[Finding]:
        return [
            each for each in result.findings if each.rule == "guard-not-checked" and not each.step
        ]

    in_use = {key for each in results.values() if each.report for key in each.report._guards}
    if any(
        each.subject not in in_use for result in results.values() for each in idle_guards(result)
    ):
        in_use |= _guards_named_in({each.path.parent for each in results.values()}, shared)
    excused = {}
    for key, result in results.items():
        used = [each for each in idle_guards(result) if each.subject in in_use]
        if used and result.report:
            kept = [each for each in result.findings if each not in used]
            done, of = result.report.guarded_calls
            report = replace(
                result.report,
                _findings={each.identity: each for each in kept},
                guarded_calls=Count(done, of - len(used)),
            )
            result = replace(result, findings=kept, report=report)
        excused[key] = result
    return excused


def _guards_named_in(folders: set[Path], options: RunOptions) -> set[Key]:
    """The guards that fit the text of a workflow in these folders, explored or not."""
    guards, named = chosen_mocks(options.mocks)._guards, set[Key]()
    for path in files.workflow_files(folders):
        with suppress(LobsterError), ExitStack() as open_tools:
            execution = Driver.of(prepared_run(path, options, open_tools)).execution
            for node in tree_of(execution.program, execution.options).nodes.values():
                for call in calls_named_by(node.action):
                    named.update(guards_on(call, guards))
    return named
