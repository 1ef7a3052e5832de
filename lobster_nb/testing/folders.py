"""Checking files and folders: which workflows there are, and what each of them is tested by.

The files share one set of mocks, and one may be another's sub-workflow. A workflow that nothing
tests still gets a `Result`, which says so.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from contextlib import ExitStack, closing, suppress
from copy import copy
from dataclasses import replace
from pathlib import Path

from lobster_nb import files
from lobster_nb.checks.finding import Finding
from lobster_nb.errors import LobsterError, RequestError, within_limits
from lobster_nb.explorer.cores import side_by_side
from lobster_nb.explorer.report import Count
from lobster_nb.explorer.rerun import mocks_of
from lobster_nb.explorer.search import sub_workflows_of
from lobster_nb.language import js
from lobster_nb.language.export_header import says_untested
from lobster_nb.language.program import load_program
from lobster_nb.language.source import normalize
from lobster_nb.language.yaml.document import find_damage
from lobster_nb.phrases import counted, did_you_mean
from lobster_nb.runs import launch
from lobster_nb.runs.children import tree_of
from lobster_nb.runs.execution import Execution
from lobster_nb.runs.inputs import names_arg
from lobster_nb.runs.options import RunOptions
from lobster_nb.runs.real_http import notes_on_test
from lobster_nb.runs.run import Driver, Run
from lobster_nb.scenarios.format import (
    DEFAULT_CASE,
    SUFFIXES,
    find_scenario_files,
    no_scenarios,
    read_scenarios,
    scenarios_path,
)
from lobster_nb.scenarios.starting import execution_of, player_of
from lobster_nb.testing.asking import Asking, steps_of
from lobster_nb.testing.check import check
from lobster_nb.testing.options import CheckOptions
from lobster_nb.testing.paths import names_in
from lobster_nb.testing.result import Result, problem
from lobster_nb.testing.stored import TestFile, Workflow, read_tests, tests_to_update
from lobster_nb.tools.box.clone import files_held_still
from lobster_nb.tools.calls import calls_named_by
from lobster_nb.tools.mocked.mock_responder import MockResponder, Setting
from lobster_nb.tools.mocked.mocks import chosen_mocks
from lobster_nb.tools.responder import Key, guards_on

_UNTESTED_EXPORT = "it was exported with `--untested`"
Stored = dict[Path, tuple[Path, list[TestFile]]]  # each workflow with its tests, by its real path


def check_files(
    paths: Sequence[Path], options: CheckOptions, shared: RunOptions | None = None
) -> list[Result]:
    """Check these folders, workflows and scenario files. One that fails does not stop the others.

    With `shared` mocks, args and answers, each workflow is also explored with those, and then need
    not have scenarios.
    """
    if shared and _asks_stored_cases(shared, options):
        if asked := _ask_again(paths, options, shared):
            return asked
        if not options.updates:
            raise RequestError(
                "There is no stored case to ask again. Make one with `--mocks` and `--update`."
            )
    explored = _workflows_to_explore(paths) if shared else {}
    with_tests = [p for p in paths if p.resolve() not in explored or scenarios_path(p).exists()]
    stored, unreadable = _read_all(find_scenario_files(with_tests), options, explored)
    if options.scenario is not None:
        return [*unreadable, *_only_one_scenario(stored, options)]
    results = _explore_files(explored, stored, options, shared) if shared else {}
    others = [stored[key] for key in stored if key not in results]
    with files_held_still():
        checked = side_by_side(lambda each: check_file(*each, options), others)
    results |= {each.path.resolve(): each for each in checked}
    return [*unreadable, *results.values(), *_without_tests(paths, results, options)]


def check_file(path: Path, tests: Sequence[TestFile], options: CheckOptions) -> Result:
    """One workflow with its stored tests, and no new data."""
    try:
        with within_limits():
            workflow = Workflow(
                files.read_workflow(path), files.working_folder(tests[0].path.absolute().parent)
            )
            result = check(workflow, tests, options)
    except LobsterError as error:
        return Result(path, options, [problem(str(error))])
    # The tests of such a file are from an earlier export.
    return (
        replace(result, untested=_UNTESTED_EXPORT)
        if says_untested(workflow.source.text)
        else result
    )


def _read_all(
    found: Iterable[Path], options: CheckOptions, explored: dict[Path, Path]
) -> tuple[Stored, list[Result]]:
    stored: Stored = {}
    unreadable = []
    updated = {scenarios_path(path).resolve() for path in explored.values() if options.updates}
    for file in dict.fromkeys(found):
        if file.resolve() in updated:  # it is read when its turn comes, and may need mending
            continue
        try:
            tests = read_tests(file)
            if not (tests.entries or tests.scenarios):
                raise LobsterError(f"{files.shown(file)} has no `cases` and no `scenarios`.")
        except LobsterError as error:
            unreadable.append(Result(file, options, [problem(str(error))]))
            continue
        path = file.parent / tests.workflow
        stored.setdefault(path.resolve(), (path, []))[1].append(tests)
    return stored, unreadable


def _only_one_scenario(stored: Stored, options: CheckOptions) -> list[Result]:
    name, results = options.scenario or "", []
    for path, tests in stored.values():
        if any(name in names_in(each) for each in tests):
            results.append(check_file(path, tests, options))
    if not results:
        names = [each for _, tests in stored.values() for file in tests for each in names_in(file)]
        raise RequestError(f'There is no scenario "{name}".{did_you_mean(name, names)}')
    return results


def _without_tests(
    paths: Sequence[Path], results: dict[Path, Result], options: CheckOptions
) -> list[Result]:
    """A result for each other workflow in these folders. A folder with no test at all is refused."""
    parents = {
        path: each.path for each in reversed(results.values()) for path in each.sub_workflows
    }
    others: dict[Path, Result] = {}
    for folder in filter(Path.is_dir, paths):
        found = {path.resolve(): path for path in files.workflow_files([folder])}
        for key, path in found.items():
            if key in parents and key not in results:
                others[key] = Result(path, options, parent=parents[key])
            elif key not in results:
                others[key] = _untested(Result(path, options))
        is_any_tested = any(key in results or key in parents for key in found)
        if not is_any_tested and not list(find_scenario_files([folder])):
            lines = [
                "\n".join(each.problems) or f"untested {each.label}: {each.untested}"
                for each in map(others.__getitem__, found)
            ]
            raise RequestError("\n".join([*lines, no_scenarios(folder)]))
    return list(others.values())


def _untested(result: Result) -> Result:
    """Say why a workflow is untested."""
    source, path = None, result.path
    try:
        source = files.read_workflow(path)
        load_program(source, None)
    except LobsterError as error:
        # YAML or JSON with steps may be another program's, so it need not load.
        if source is None or path.suffix.lower() == ".lobster" or find_damage(source.text):
            return replace(result, findings=[problem(f"{result.label} does not load: {error}")])
    if says_untested(source.text):
        return replace(result, untested=_UNTESTED_EXPORT)
    if scenarios_path(path).exists():
        return replace(
            result, untested=f"nothing in {scenarios_path(path).name} could be replayed on it"
        )
    return replace(result, untested="it has no scenarios")


# With `--real-step`, for the stored cases.


def _asks_stored_cases(shared: RunOptions, options: CheckOptions) -> bool:
    """With new data, the real step is part of one new run instead."""
    has_data = shared.args or shared.answers or shared.pin or shared.real_http
    is_new_run = has_data or shared.mocks is not None or options.expects_error
    return bool(shared.real_steps) and not is_new_run


def _ask_again(paths: Sequence[Path], options: CheckOptions, shared: RunOptions) -> list[Result]:
    """Nothing, if no case has such a step. A file that lacks the step is only tested."""
    with_tests = [path for path in paths if path.is_dir() or _has_tests(path)]
    stored, unreadable = _read_all(find_scenario_files(with_tests), options, {})
    mocks = MockResponder(chosen_mocks(None), setting=Setting(has_real_flag=False)).refreshed()
    askings, known = {}, set[str]()
    for key, (path, tests) in stored.items():
        workflow = Workflow(
            files.read_workflow(path), files.working_folder(tests[0].path.absolute().parent)
        )
        tests = [
            tests_to_update(each.path, each.workflow)
            if each.entries or any(scenario.generated for scenario in each.scenarios)
            else each
            for each in tests
        ]
        cases = [case for each in tests for case in each.cases if options.case in ("", case.name)]
        steps = {node.path[-1] for case in cases for node in steps_of(workflow, case)}
        known |= steps
        if names := [name for name in shared.real_steps if name in steps]:
            askings[key] = workflow, Asking(workflow, tests, names, options, mocks)
    for name in shared.real_steps if known else ():
        if name not in known and (askings or not options.updates):
            raise RequestError(f"`--real-step` names no step `{name}`.{did_you_mean(name, known)}")
    if not askings:
        return unreadable
    results, plain = {}, options._replace(updates=False, case="")
    for key, (path, tests) in stored.items():
        if key in askings:
            results[key] = _asked_file(*askings[key], options, shared)
        else:
            results[key] = check_file(path, tests, plain)
    return [*unreadable, *results.values(), *_without_tests(paths, results, plain)]


def _has_tests(path: Path) -> bool:
    return path.name.endswith(SUFFIXES) or scenarios_path(path).exists()


def _asked_file(
    workflow: Workflow, asking: Asking, options: CheckOptions, shared: RunOptions
) -> Result:
    """An update saves the answers before anything is judged, since they were paid for."""
    result = Result(workflow.path, options, is_explored=True)
    try:
        with within_limits(), ExitStack() as open_tools:
            try:
                asking.run()
            finally:
                for each in asking.tests if options.updates else ():
                    files.safe_write(each.rewrite_of_cases())
            tests, run = asking.tests, None
            if options.updates:
                tests = [
                    tests_to_update(each.path, each.workflow) if each.changed else each
                    for each in tests
                ]
            if not chosen_mocks(None)._is_empty:  # a notebook's, for calls that are new
                prepared = _prepared(workflow.path, replace(shared, real_steps=()), open_tools)
                run = Driver.of(prepared).execution
            # The snapshot has the old prompt and answers, so it is made anew even if it is not kept.
            anew = options._replace(updates=True, verifies=options.updates, case="")
            result = check(workflow, tests, anew, run, fills_gaps_only=True)
            failed = [row for row in asking.rows if row.error]
            if failed:
                text = f"{counted(len(failed), 'call')} of `{failed[0].step}` got no answer."
                findings = [problem(f"{text} {failed[0].error}"), *result.findings]
                result = replace(result, findings=findings)
            elif not asking.rows:
                result = replace(result, findings=[*map(problem, asking.notes), *result.findings])
            if options.updates and not result.problems:
                files.safe_write(result.rewrites)
            else:
                by_hand = [each for each in result.outcomes if each.scenario]
                result = replace(result, rewrites={}, report=None, outcomes=by_hand, notes=[])
    except LobsterError as error:
        result = replace(result, findings=[problem(str(error))], report=None, rewrites={})
    notes = [*asking.notes, *result.notes] if asking.rows else result.notes
    return replace(result, options=options, answers=asking.rows, notes=notes)


# With new data, or for an update.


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
        runs = {key: _prepared(path, shared, open_tools) for key, path in paths.items()}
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
        known = [name for path in paths for name in _gates_of(path)]
        if gate not in known:
            raise RequestError(f"No file has a gate `{gate}`.{did_you_mean(gate, known)}")
    for name in shared.args:
        if not any(name in _args_of(path, [name]) for path in paths):
            raise RequestError(
                f"No file declares or reads an arg `{name}`. Declare it under `args`."
            )


def _explore_file(
    path: Path, run: Run, tests: list[TestFile], options: CheckOptions, shared: RunOptions
) -> Result:
    try:
        with within_limits():
            execution = Driver.of(run).execution
            workflow, as_read = (
                Workflow(execution.source, execution.options.root),
                files.read_text(path),
            )
            if normalize(as_read) != workflow.source.text:
                as_read = workflow.source.text
            if options.updates:
                others = [
                    tests_to_update(each.path, each.workflow)
                    for each in tests
                    if each.entries or any(s.generated for s in each.scenarios)
                ]
                plain = [
                    each for each in tests if not any(each.path == other.path for other in others)
                ]
                tests = [tests_to_update(scenarios_path(path), path.name), *others, *plain]
            if shared.real_steps or shared.real_http:
                Driver.of(run).start()
            result = _check_with_data(workflow, tests, options, execution, shared)
            if shared.real_http:
                notes = notes_on_test(execution, has_failed=bool(result.problems))
                result = replace(result, notes=[*notes, *result.notes])
            if result.rewrites and not result.problems:
                # The snapshot is true only of the text that was tested.
                files.safe_write(
                    {path: files.if_unchanged(path, as_read, as_read), **result.rewrites}
                )
            return result
    except LobsterError as error:
        return Result(path, options, [problem(str(error))], is_explored=True)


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


def _gates_of(path: Path) -> list[str]:
    with suppress(LobsterError):  # its run says why it does not load
        return list(load_program(files.read_workflow(path), None).gate_ids)
    return []


def _args_of(path: Path, given: Iterable[str]) -> list[str]:
    """Those of the given args that the file declares, or reads without declaring."""
    try:
        program = load_program(files.read_workflow(path), None)
    except LobsterError:  # its run says why it does not load
        return list(given)
    declared = program.workflow.args if program.workflow else None
    names = declared if isinstance(declared, dict) else {}
    return [name for name in given if name in names or names_arg(program.text, name)]


def _prepared(path: Path, shared: RunOptions, open_tools: ExitStack) -> Run:
    """A run with mocked state of its own, in the folder in which its scenarios are replayed."""
    mocks = copy(chosen_mocks(shared.mocks))
    mocks._state = {cell: dict(saved) for cell, saved in mocks._state.items()}
    answers = {gate: given for gate, given in shared.answers.items() if gate in _gates_of(path)}
    root = files.working_folder(path.absolute().parent)
    options = replace(
        shared,
        mocks=mocks,
        args={
            name: value
            for name, value in shared.args.items()
            if name in _args_of(path, shared.args)
        },
        cell=None,
        answers=answers,
        root=root,
        accepts_short_forms=False,
        has_real_flag=False,
    )
    run = launch.prepare(path, options)
    if isinstance(Driver.of(run).state, Execution):
        open_tools.enter_context(closing(Driver.of(run).execution.tools))
    return run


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
            execution = Driver.of(_prepared(path, options, open_tools)).execution
            for node in tree_of(execution.program, execution.options).nodes.values():
                for call in calls_named_by(node.action):
                    named.update(guards_on(call, guards))
    return named
