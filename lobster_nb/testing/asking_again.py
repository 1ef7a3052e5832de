"""`test --real-step` with no new data: each file's stored cases ask that step again."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from lobster_nb import files
from lobster_nb.errors import LobsterError, RequestError, within_limits
from lobster_nb.phrases import counted, did_you_mean
from lobster_nb.runs.options import RunOptions
from lobster_nb.runs.run import Driver
from lobster_nb.scenarios.format import (
    SUFFIXES,
    find_scenario_files,
    scenarios_path,
)
from lobster_nb.testing.asking import Asking, steps_of
from lobster_nb.testing.check import check
from lobster_nb.testing.file_runs import prepared_run
from lobster_nb.testing.file_tests import check_file, read_all, without_tests
from lobster_nb.testing.options import CheckOptions
from lobster_nb.testing.result import Result, problem
from lobster_nb.testing.stored import Workflow, tests_to_update
from lobster_nb.tools.mocked.mock_responder import MockResponder, Setting
from lobster_nb.tools.mocked.mocks import chosen_mocks


def asks_stored_cases(shared: RunOptions, options: CheckOptions) -> bool:
    """With new data, the real step is part of one new run instead."""
    has_data = shared.args or shared.answers or shared.pin or shared.real_http
    is_new_run = has_data or shared.mocks is not None or options.expects_error
    return bool(shared.real_steps) and not is_new_run


def ask_again(paths: Sequence[Path], options: CheckOptions, shared: RunOptions) -> list[Result]:
    """Nothing, if no case has such a step. A file that lacks the step is only tested."""
    with_tests = [path for path in paths if path.is_dir() or _has_tests(path)]
    stored, unreadable = read_all(find_scenario_files(with_tests), options, {})
    mocks = MockResponder(chosen_mocks(None), setting=Setting(has_real_flag=False)).refreshed()
    askings, known = {}, set[str]()
    for key, (path, tests) in stored.items():
        workflow = Workflow(
            files.read_workflow(path), files.working_folder(tests[0].path.absolute().parent)
        )
        tests = [
            tests_to_update(each.path, each.workflow) if each.takes_updates else each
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
    return [*unreadable, *results.values(), *without_tests(paths, results, plain)]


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
                prepared = prepared_run(workflow.path, replace(shared, real_steps=()), open_tools)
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
