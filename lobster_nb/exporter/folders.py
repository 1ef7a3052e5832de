"""Checking files and folders: which workflows there are, and what each of them is tested by.

The files share one set of mocks, and one may be another's sub-workflow. A workflow that nothing
tests still gets a `Check`, which says so.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from contextlib import ExitStack, closing, suppress
from copy import copy
from dataclasses import replace
from pathlib import Path

from lobster_nb import files
from lobster_nb.errors import LobsterError, RequestError, within_limits
from lobster_nb.explorer.report import Count
from lobster_nb.explorer.search import sub_workflows_of
from lobster_nb.exporter import header
from lobster_nb.exporter.check import Check, CheckOptions
from lobster_nb.language import js
from lobster_nb.language.program import load_program
from lobster_nb.language.source import normalize
from lobster_nb.language.yaml.document import find_damage
from lobster_nb.phrases import did_you_mean
from lobster_nb.runs import launch
from lobster_nb.runs.children import tree_of
from lobster_nb.runs.execution import Execution
from lobster_nb.runs.inputs import names_arg
from lobster_nb.runs.options import RunOptions
from lobster_nb.runs.run import Driver, Run
from lobster_nb.scenarios.format import (
    SUFFIXES,
    find_scenario_files,
    no_scenarios,
    read_scenarios,
    scenarios_path,
)
from lobster_nb.scenarios.replay import PlacedScenario, cases_in
from lobster_nb.tools.calls import calls_named_by
from lobster_nb.tools.mocked.mocks import chosen_mocks
from lobster_nb.tools.responder import Key, guards_on

_UNTESTED_EXPORT = "it was exported with `--untested`"


def check_files(
    paths: Sequence[Path], options: CheckOptions, shared: RunOptions | None = None
) -> list[Check]:
    """Check these folders, workflows and scenario files. One that fails does not stop the others.

    With `shared` mocks, args and answers, each workflow is first run and explored, and then need
    not have scenarios.
    """
    checks = _explore_files(paths, options, shared) if shared else {}
    only_explored = {
        key for key, check in checks.items() if not scenarios_path(check.path).exists()
    }
    unreadable, stored = list[Check](), dict[Path, list[PlacedScenario]]()
    for file in list(find_scenario_files(p for p in paths if p.resolve() not in only_explored)):
        try:
            cases = cases_in(file)
        except LobsterError as error:
            unreadable.append(Check(file, options))
            unreadable[-1].fail(str(error))
            continue
        source = cases[0].source
        assert source.path
        check = checks.setdefault(source.path.resolve(), Check(source.path, options))
        if header.says_untested(source.text):  # the scenarios are from an earlier export
            check.untested = _UNTESTED_EXPORT
        check.replay(
            file, [each for each in cases if options.scenario in (None, each.scenario.name)]
        )
        stored.setdefault(source.path.resolve(), []).extend(cases)
    if options.scenario is not None:
        return _only_one_scenario([*unreadable, *checks.values()], options.scenario, stored)
    for key, cases in stored.items():  # now that every replay counts towards what is covered
        if not options.updates:
            checks[key].explore_stored(cases)
        checks[key].lint_replayed()

    parents = {path: check for check in reversed(checks.values()) for path in check.sub_workflows}
    others: dict[Path, Check] = {}
    for folder in filter(Path.is_dir, paths):
        found = {path.resolve(): path for path in files.workflow_files([folder])}
        for key, path in found.items():
            if key not in checks:
                others[key] = _without_scenarios(Check(path, options, parent=parents.get(key)))
        is_any_tested = any(key in checks or key in parents for key in found)
        if not is_any_tested and not list(find_scenario_files([folder])):
            lines = [
                "\n".join(check.problems) or f"untested {check.label}: {check.untested}"
                for check in map(others.__getitem__, found)
            ]
            raise RequestError("\n".join([*lines, no_scenarios(folder)]))
    return [*unreadable, *checks.values(), *others.values()]


def _only_one_scenario(
    checks: list[Check], name: str, stored: dict[Path, list[PlacedScenario]]
) -> list[Check]:
    for check in checks:
        check.lint_replayed()
    if not any(check.replays for check in checks):
        names = [case.scenario.name for cases in stored.values() for case in cases]
        raise RequestError(f'There is no scenario "{name}".{did_you_mean(name, names)}')
    return [check for check in checks if check.replays or check.problems]


def _without_scenarios(check: Check) -> Check:
    """Say why a workflow is untested, unless a parent covers it."""
    if check.parent:
        return check
    source = None
    try:
        source = files.read_workflow(check.path)
        load_program(source, None)
    except LobsterError as error:
        # YAML or JSON with steps may be another program's, so it need not load.
        if source is None or check.path.suffix.lower() == ".lobster" or find_damage(source.text):
            check.fail(f"{check.label} does not load: {error}")
            return check
    beside = scenarios_path(check.path)
    if header.says_untested(source.text):
        check.untested = _UNTESTED_EXPORT
    elif beside.exists():
        check.untested = f"nothing in {beside.name} could be replayed on it"
    else:
        check.untested = "it has no scenarios"
    return check


def _explore_files(
    paths: Sequence[Path], options: CheckOptions, shared: RunOptions
) -> dict[Path, Check]:
    """Run and explore each workflow, and write its scenarios if asked. The keys are real paths."""
    checks = {}
    for path in files.workflow_files(paths):
        is_scenarios = path.name.endswith(SUFFIXES)
        workflow = path.parent / read_scenarios(path).workflow if is_scenarios else path
        checks[workflow.resolve()] = Check(workflow, options)
    if not checks:
        raise RequestError(f"There is no workflow in {', '.join(map(files.shown, paths))}.")
    for gate in shared.answers:
        known = [name for check in checks.values() for name in _gates_of(check.path)]
        if gate not in known:
            raise RequestError(f"No file has a gate `{gate}`.{did_you_mean(gate, known)}")

    for name in shared.args:
        if not any(name in _args_of(check.path, [name]) for check in checks.values()):
            raise RequestError(
                f"No file declares or reads an arg `{name}`. Declare it under `args`."
            )
    with ExitStack() as open_tools:
        runs = {key: _prepared(check.path, shared, open_tools) for key, check in checks.items()}
        all_children = set().union(*map(_children_of, runs.values()))
        parents: dict[Path, Check] = {}
        # Parents go first, since only a run shows a sub-workflow whose name is worked out.
        for key in sorted(runs, key=all_children.__contains__):
            check = checks[key] = _explore_file(runs[key], checks[key], parents.get(key), shared)
            for child in _children_of(runs[key]):
                parents.setdefault(child, check.parent or check)
    _excuse_guards_of_others(list(checks.values()), shared)
    return checks


def _explore_file(run: Run, check: Check, parent: Check | None, shared: RunOptions) -> Check:
    """A sub-workflow that cannot run by itself is left to its parent.

    It may lack an arg, or an approval, that only the parent gives. One that has scenarios of its
    own did once run by itself, so its failure counts.
    """
    left = None
    if parent and not scenarios_path(check.path).exists():
        left = Check(check.path, check.options, parent=parent)
        if parent.problems:
            left.untested = f"its parent {parent.label} failed"
    if left and _lacks_an_arg(run):
        return left

    state = Driver.of(run).state
    check.is_explored = True
    try:
        with within_limits():
            source, options = Driver.of(run).execution.source, state.options
            as_read = files.read_text(check.path)
            if normalize(as_read) != source.text:
                as_read = source.text
            has_mocks = shared.mocks or not chosen_mocks(None)._is_empty  # a notebook's own count
            has_new_data = (
                has_mocks or options.args or options.answers or shared.real_steps or shared.pin
            )
            refreshes = check.options.updates and not has_new_data
            if not (refreshes and check.refresh(source, options.root)):
                Driver.of(run).start()
                keeps_data = check.options.updates and not (shared.pin or shared.real_steps)
                check.explore(Driver.of(run).execution, source, keeps_data=keeps_data)
            if check.options.updates and not check.problems:
                # The scenarios are true only of the text that was tested.
                tested = files.if_unchanged(check.path, as_read, as_read)
                files.safe_write(
                    {check.path: tested, scenarios_path(check.path): check.scenario_text}
                )
                check.is_written = True
    except LobsterError as error:
        check.fail(str(error))
    return left if left and check.problems else check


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


def _excuse_guards_of_others(checks: list[Check], shared: RunOptions) -> None:
    """Files share their mocks, so a guard is idle only if no file has a use for it."""
    idle = [
        (check, key, each)
        for check in checks
        for key, each in check.findings.items()
        if each.rule == "guard-not-checked" and not each.step
    ]
    in_use = {key for check in checks if check.report for key in check.report._guards}
    if any(each.subject not in in_use for *_, each in idle):
        in_use |= _guards_named_in({check.path.parent for check in checks}, shared)
    for check, key, finding in idle:
        if finding.subject in in_use and check.report:
            del check.findings[key]
            done, of = check.report.guarded_calls
            check.report.guarded_calls = Count(done, of - 1)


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
