"""Tab completion on a magic's own line: verbs, flags, their values, runs and paths."""

from __future__ import annotations

import os
import re
from argparse import Action
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from lobster_nb import files
from lobster_nb.commands import VERBS, verb_parser
from lobster_nb.commands.cell_options import CELL, cell_parser
from lobster_nb.engine.stages import BUILT_IN
from lobster_nb.errors import LobsterError
from lobster_nb.language.program import Program, load_program
from lobster_nb.language.source import Source
from lobster_nb.runs.run import Run, state_of
from lobster_nb.tools.mocked.mocks import Mocks

# The word being typed. It starts after an `=`, and a backslash keeps a space inside it.
_LAST_WORD = re.compile(r"(?:\\.|[^\s=])*$")
_TAKE_RUNS = ("run", "resume", "lint", "test", "graph", "export")
_TAKE_PATHS = ("run", "lint", "test", "graph", "export", "doctor", "load")
# What the variable after each of these flags must hold.
_VARIABLE_KINDS: dict[str, type] = {"args": Mapping, "mocks": Mocks}


def on_the_line(
    typed: str, cell: str, variables: Mapping[str, object]
) -> tuple[str, Iterable[str]]:
    """The part of the last word that is typed so far, and all that fits in its place."""
    fragment = _LAST_WORD.findall(typed)[0]
    magic, *words = typed.removesuffix(fragment).split()
    verb = None
    if magic == "%%lobster":
        parser = cell_parser()
    elif not words:
        return fragment, VERBS
    elif words[0] in VERBS:
        verb = words[0]
        parser = verb_parser(verb, in_notebook=True)
    else:
        return fragment, ()

    previous = ["", "", *words]
    if previous[-2] == "--answer" and previous[-1].endswith("="):
        return fragment, _answers(_program(cell, words, variables), previous[-1][:-1])
    option = parser.option_taking_a_value(previous[-1].removesuffix("="))
    if option and not fragment.startswith("-"):
        return fragment, _values(option, fragment, _program(cell, words, variables), variables)
    if previous[-1].endswith("="):
        return fragment, ()
    offered = []
    if verb in _TAKE_RUNS:
        offered += _holding(Run, variables)
    if verb in _TAKE_PATHS:
        offered += _paths(fragment)
    return fragment, [*offered, *parser.flags]


def _values(
    option: Action, fragment: str, program: Program | None, variables: Mapping[str, object]
) -> Iterable[str]:
    """What may follow a flag."""
    if option.choices:
        return option.choices
    if option.metavar == "yes|no":
        return "yes", "no"
    if option.dest == "pin":
        return [*_holding(Run, variables), *_paths(fragment)]
    if option.metavar in ("FILE", "FOLDER", "PATH") or option.dest == "file":
        return _paths(fragment)
    if option.dest in _VARIABLE_KINDS:
        return _holding(_VARIABLE_KINDS[option.dest], variables)
    if program and option.dest == "answer":
        return [f"{gate}=" for gate in program.gate_ids]
    if program and option.metavar == "STEP":
        return program.step_ids
    return ()


def _answers(program: Program | None, gate: str) -> Iterable[str]:
    if program and program.gate_ids.get(gate) == "input":
        return ("reject",)  # any other answer is the user's own JSON
    return "approve", "reject"


def _program(cell: str, words: list[str], variables: Mapping[str, object]) -> Program | None:
    """What the line would run, if that loads: the cell's body, or a run or a file that it names."""
    with suppress(LobsterError):
        whole = CELL.fullmatch(cell)
        if whole:
            return load_program(Source.of_text(whole[2]), BUILT_IN)
        for word in words[1:]:
            run = variables.get(word)
            if isinstance(run, Run):
                return load_program(state_of(run).source, BUILT_IN)
            path = files.named_by(word, files.locate)
            if path:
                return load_program(files.read_workflow(path), BUILT_IN)
    return None


def _holding(kind: type, variables: Mapping[str, object]) -> list[str]:
    """The user's variables of this kind. `Out` and names such as `_1` are IPython's."""
    names = [name for name, value in variables.items() if isinstance(value, kind)]
    return [name for name in names if name != "Out" and not name.startswith("_")]


def _paths(fragment: str) -> list[str]:
    """The entries of the folder being typed, in both places where a path is looked for."""
    typed_folder = fragment[: fragment.rfind("/") + 1]
    folder = files.as_path(re.sub(r"\\(.)", r"\1", typed_folder))
    shows_hidden = fragment.removeprefix(typed_folder).startswith(".")
    found = []
    for start in (Path.cwd(), files.working_folder()):
        with suppress(OSError):
            for entry in sorted((start / folder).iterdir()):
                if entry.name.startswith(".") and not shows_hidden:
                    continue
                name = re.sub(r"""[\s'"\\#=]""", r"\\\g<0>", entry.name)
                if os.path.isdir(entry):
                    name += "/"
                found.append(typed_folder + name)
    return found
