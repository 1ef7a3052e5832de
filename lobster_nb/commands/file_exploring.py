"""Exploring workflow files against one set of mocks, and writing their scenarios if asked."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, suppress
from copy import copy
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from lobster_nb import files
from lobster_nb.errors import LobsterError, RequestError, within_limits
from lobster_nb.explorer.report import Count, Report
from lobster_nb.explorer.search import explore
from lobster_nb.explorer.step_map import StepMap
from lobster_nb.exporter.checks import Refusal
from lobster_nb.exporter.export import check_as_export, update_scenarios
from lobster_nb.language import js
from lobster_nb.language.program import load_program
from lobster_nb.linter.whole_workflow import sub_workflows_below
from lobster_nb.phrases import did_you_mean
from lobster_nb.runs import launch
from lobster_nb.runs.execution import Execution
from lobster_nb.runs.options import RunOptions
from lobster_nb.runs.run import Run, execution_of, raise_if_failed, start, state_of
from lobster_nb.scenarios.format import SUFFIXES, case_name, read_scenarios, scenarios_path
from lobster_nb.tools.mocked.mocks import chosen_mocks
from lobster_nb.tools.named_calls import calls_named_by
from lobster_nb.tools.responder import Key, guards_on


class Request(NamedTuple):
    """How to explore. `options` hold the mocks, args and answers that all the files share."""

    options: RunOptions
    max_paths: int
    updates: bool
    case: str | None


@dataclass
class Explored:
    """What became of one file."""

    path: Path
    report: Report | None = None
    problems: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    verification: str = ""
    written: int = 0  # scenarios
    parent: Explored | None = None  # set if it is tested only as that file's sub-workflow

    @property
    def label(self) -> str:
        return files.shown(self.path)


def explore_files(paths: Sequence[Path], request: Request) -> list[Explored]:
    """Explore each workflow in these files and folders. One that fails does not stop the others."""
    if request.max_paths < 1:
        raise RequestError("`--max-paths` should be a whole number above zero.")
    case_name(request.case)  # a bad name is refused once, not for each file
    found = {path.resolve(): path for path in _workflows_in(paths)}
    if not found:
        raise RequestError(f"There is no workflow in {', '.join(map(files.shown, paths))}.")
    _check_answers_fit(list(found.values()), request.options)
    results = {key: Explored(path) for key, path in found.items()}
    with ExitStack() as open_tools:
        runs = {key: _prepared(path, request.options, open_tools) for key, path in found.items()}
        children = {key: _children_of(run) for key, run in runs.items()}
        all_children = set().union(*children.values())
        parents: dict[Path, Explored] = {}
        # Parents go first, since only a run shows a sub-workflow whose name is worked out.
        for key in sorted(runs, key=all_children.__contains__):
            _test_file(runs[key], results[key], parents.get(key), request)
            for child in _children_of(runs[key]):
                parents.setdefault(child, results[key].parent or results[key])
    _excuse_guards_of_others(list(results.values()), request.options)
    return list(results.values())


def _workflows_in(paths: Sequence[Path]) -> Iterator[Path]:
    for path in files.workflow_files(paths):
        if path.name.endswith(SUFFIXES):
            yield path.parent / read_scenarios(path).workflow
        else:
            yield path


def _gates_of(path: Path) -> list[str]:
    with suppress(LobsterError):  # its run says why it does not load
        return list(load_program(files.read_workflow(path), None).gate_ids)
    return []


def _check_answers_fit(paths: list[Path], options: RunOptions) -> None:
    for gate in options.answers:
        known = [name for path in paths for name in _gates_of(path)]
        if gate not in known:
            raise RequestError(f"No file has a gate `{gate}`.{did_you_mean(gate, known)}")


def _prepared(path: Path, shared: RunOptions, open_tools: ExitStack) -> Run:
    """A run with mocked state of its own, in the folder in which its scenarios are replayed."""
    mocks = copy(chosen_mocks(shared.mocks))
    mocks._state = dict(mocks._state)
    answers = {gate: given for gate, given in shared.answers.items() if gate in _gates_of(path)}
    root = files.working_folder(path.absolute().parent)
    options = replace(
        shared,
        mocks=mocks,
        answers=answers,
        root=root,
        accepts_short_forms=False,
        has_real_flag=False,
    )
    run = launch.prepare(path, options)
    if isinstance(state_of(run), Execution):
        open_tools.enter_context(closing(execution_of(run).tools))
    return run


def _children_of(run: Run) -> set[Path]:
    with suppress(LobsterError):  # the file's own test reports it
        execution = execution_of(run)
        return {path.resolve() for path in sub_workflows_below(execution, execution.program.source)}
    return set()


def _test_file(run: Run, result: Explored, parent: Explored | None, request: Request) -> None:
    """A sub-workflow that cannot run by itself is left to its parent.

    It may lack an arg, or an approval, that only the parent gives. One that has scenarios of its
    own did once run by itself, so its failure counts.
    """
    may_be_left = parent is not None and not scenarios_path(result.path).exists()
    if may_be_left and _lacks_an_arg(run):
        result.parent = parent
        return
    try:
        with within_limits():
            _explore(start(run), result, request)
    except Refusal as refusal:
        result.problems = list(map(execution_of(run).redactor().text, refusal.reasons))
    except LobsterError as error:
        result.problems = [str(error)]
    if may_be_left and result.problems:
        result.parent, result.report, result.problems = parent, None, []


def _lacks_an_arg(run: Run) -> bool:
    state = state_of(run)
    if not (isinstance(state, Execution) and state.program.workflow):
        return False
    declared = state.program.workflow.args
    if not isinstance(declared, dict):
        return False
    without_default = [
        name for name in declared if js.field(declared[name], "default") is js.UNDEFINED
    ]
    return any(name not in state.options.args for name in without_default)


def _explore(run: Run, result: Explored, request: Request) -> None:
    raise_if_failed(run)
    if request.updates:
        done = update_scenarios(run, case=request.case, max_paths=request.max_paths)
        result.report, result.written = done.report, done.scenario_count
        result.notes, result.verification = [*done.changes, *done.notes], done.verification
    else:
        result.report = explore(run, max_paths=request.max_paths)
        check_as_export(run, result.report, on_lobster=False)
        result.problems = list(result.report.problems)


def _excuse_guards_of_others(results: list[Explored], options: RunOptions) -> None:
    """Files share their mocks, so a guard is idle only if no file has a use for it."""
    reports = [each.report for each in results if each.report]
    idle = {key for report in reports for key in report._idle_guards}
    in_use = {key for key in idle if any(key not in each._idle_guards for each in reports)}
    if idle - in_use:
        in_use |= _guards_named_in({each.path.parent for each in results}, options)
    for result in results:
        report = result.report
        if report is None:
            continue
        for key in in_use.intersection(report._idle_guards):
            warning = report._idle_guards.pop(key)
            report.warnings.remove(warning)
            report.guarded_calls = Count(report.guarded_calls.done, report.guarded_calls.of - 1)
            result.notes = [note for note in result.notes if not note.endswith(warning)]


def _guards_named_in(folders: set[Path], options: RunOptions) -> set[Key]:
    """The guards that fit the text of a workflow in these folders, explored or not."""
    guards, named = chosen_mocks(options.mocks)._guards, set[Key]()
    for path in files.workflow_files(folders):
        with suppress(LobsterError), ExitStack() as open_tools:
            steps = StepMap(execution_of(_prepared(path, options, open_tools)))
            for node in steps.nodes.values():
                for call in calls_named_by(node.action):
                    named.update(guards_on(call, guards))
    return named
