"""The stored tests of files: reading them, playing them, and saying why a workflow has none."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from lobster_nb import files
from lobster_nb.errors import LobsterError, RequestError, within_limits
from lobster_nb.language.export_header import says_untested
from lobster_nb.language.program import load_program
from lobster_nb.language.yaml.document import find_damage
from lobster_nb.scenarios.format import (
    find_scenario_files,
    no_scenarios,
    scenarios_path,
)
from lobster_nb.testing.check import check
from lobster_nb.testing.options import CheckOptions
from lobster_nb.testing.result import Result, problem
from lobster_nb.testing.stored import TestFile, Workflow, read_tests

_UNTESTED_EXPORT = "it was exported with `--untested`"
Stored = dict[Path, tuple[Path, list[TestFile]]]  # each workflow with its tests, by its real path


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


def read_all(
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


def without_tests(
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
