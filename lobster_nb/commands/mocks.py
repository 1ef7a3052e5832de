"""`mocks`: a Python file of the mocks that workflows need, ready to fill in."""

from __future__ import annotations

import sys
from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path

from lobster_nb import files
from lobster_nb.commands import cell_options
from lobster_nb.commands.frontend import Notebook
from lobster_nb.commands.parser import Parser
from lobster_nb.engine.stages import BUILT_IN
from lobster_nb.errors import LobsterError, RequestError
from lobster_nb.language.program import Program, load_program
from lobster_nb.language.step_tree import flattened
from lobster_nb.runs.children import parts_of
from lobster_nb.runs.needed_mocks import MockUse, skeleton_of, uses_in
from lobster_nb.runs.options import RunOptions
from lobster_nb.runs.run import Driver


def add_options(parser: Parser, in_notebook: bool) -> None:
    cell_options.add_paths(parser, "files or folders", in_notebook)


def in_notebook(options: Namespace, notebook: Notebook) -> None:
    uses, faults = _read_files(notebook.paths_among(options.targets))
    for name in options.targets:
        run = notebook.find_run(name)
        if run:
            execution = Driver.of(run).execution
            uses += uses_in(execution.program, execution.options)
            faults += _unread(execution.program, execution.options)
    if uses:
        notebook.write_cell(skeleton_of(uses))
    if faults:
        raise LobsterError("\n".join(faults))


def in_terminal(options: Namespace) -> int:
    uses, faults = _read_files(list(map(Path, options.targets)))
    print(skeleton_of(uses))
    if faults:
        print("\n".join(faults), file=sys.stderr)
        return 1
    return 0


def _read_files(paths: Sequence[Path]) -> tuple[list[MockUse], list[str]]:
    """The uses in the files that load, and why the others do not."""
    found = files.workflow_files(paths)
    if paths and not found:
        raise RequestError(f"There are no workflow files in {', '.join(map(str, paths))}.")
    uses: dict[str, list[MockUse]] = {}
    faults = []
    options = RunOptions(root=Path.cwd())
    for path in found:
        try:
            program = load_program(files.read_workflow(path), BUILT_IN)
        except LobsterError as error:
            faults.append(f"{files.shown(path)} does not load, so it has no mocks: {error}")
            continue
        uses[program.source.label] = uses_in(program, options)
        faults += _unread(program, options)
    return _without_repeats(uses), faults


def _without_repeats(by_file: dict[str, list[MockUse]]) -> list[MockUse]:
    """A sub-workflow's calls count where its parent makes them, which may be after a gate."""
    through_a_parent = set()
    for label, uses in by_file.items():
        through_a_parent |= {(use.file, use.key) for use in uses if use.file != label}
    kept = []
    for label, uses in by_file.items():
        kept += [use for use in uses if (label, use.key) not in through_a_parent]
    return kept


def _unread(program: Program, options: RunOptions) -> list[str]:
    """The sub-workflows that do not load. One whose name is computed gets a mock instead."""
    faults = []
    for part in flattened(parts_of(program, options)):
        if part.unread and "$" not in getattr(part.action, "workflow", ""):
            where = f"{program.source.label}, step `{part.name}`"
            faults.append(f"{where}: its sub-workflow does not load: {part.unread}")
    return faults
