"""A run of one file, with its share of the mocks, args and answers that all the files were given."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import ExitStack, closing, suppress
from copy import copy
from dataclasses import replace
from pathlib import Path

from lobster_nb import files
from lobster_nb.errors import LobsterError
from lobster_nb.language.program import load_program
from lobster_nb.language.source import Source
from lobster_nb.runs import launch
from lobster_nb.runs.execution import Execution
from lobster_nb.runs.inputs import names_arg
from lobster_nb.runs.options import RunOptions
from lobster_nb.runs.run import Driver, Run
from lobster_nb.tools.mocked.mocks import chosen_mocks


def prepared_run(
    path: Path, shared: RunOptions, open_tools: ExitStack, source: Source | None = None
) -> Run:
    """A run with mocked state of its own, in the folder in which its scenarios are replayed.

    A `source` stands in for the text that the file has now.
    """
    mocks = copy(chosen_mocks(shared.mocks))
    mocks._state = {cell: dict(saved) for cell, saved in mocks._state.items()}
    gates = gates_of(path) if shared.answers else []
    answers = {gate: given for gate, given in shared.answers.items() if gate in gates}
    names = args_of(path, shared.args) if shared.args else []
    root = files.working_folder(path.absolute().parent)
    options = replace(
        shared,
        mocks=mocks,
        args={name: shared.args[name] for name in names},
        cell=None,
        answers=answers,
        root=root,
        accepts_short_forms=False,
        has_real_flag=False,
    )
    run = launch.prepare(source or path, options)
    if isinstance(Driver.of(run).state, Execution):
        open_tools.enter_context(closing(Driver.of(run).execution.tools))
    return run


def gates_of(path: Path) -> list[str]:
    with suppress(LobsterError):  # its run says why it does not load
        return list(load_program(files.read_workflow(path), None).gate_ids)
    return []


def args_of(path: Path, given: Iterable[str]) -> list[str]:
    """Those of the given args that the file declares, or reads without declaring."""
    try:
        program = load_program(files.read_workflow(path), None)
    except LobsterError:  # its run says why it does not load
        return list(given)
    declared = program.workflow.args if program.workflow else None
    names = declared if isinstance(declared, dict) else {}
    return [name for name in given if name in names or names_arg(program.text, name)]
