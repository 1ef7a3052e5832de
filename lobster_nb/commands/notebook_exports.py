"""Reading a saved notebook for the cells that it exports. Nothing is run."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from lobster_nb import files
from lobster_nb.commands.cell_options import CELL, cell_parser, tied_to_file
from lobster_nb.commands.cell_python import parse_cell
from lobster_nb.commands.parser import HelpWanted, split
from lobster_nb.commands.python_exports import ExportFinder, KnownRun
from lobster_nb.engine.stages import BUILT_IN
from lobster_nb.errors import LobsterError
from lobster_nb.exporter import header
from lobster_nb.exporter.drift import ExportedCell
from lobster_nb.language import js
from lobster_nb.language.program import load_program
from lobster_nb.language.source import Source, normalize

# In a cell that is not valid Python, this may be an export.
_LIKE_AN_EXPORT = re.compile(r"^[^#\n]*(?:%lobster +export\b|\bexport\()", re.M)


class NotebookExports(NamedTuple):
    """The exports whose text and path are known, and a sentence about each of the others."""

    cells: list[ExportedCell]
    unfollowed: list[str]


def exports_in(notebook: Path) -> NotebookExports:
    """Each export, with the text that its run had at that point."""
    folder = notebook.absolute().parent
    root = files.working_folder(folder)
    finder = ExportFinder(folder)
    cells: dict[str, Source] = {}
    for number, text in _code_cells(notebook):
        finder.label = f"{files.shown(notebook)}, cell {number}"
        if cell := CELL.fullmatch(text):
            with suppress(LobsterError, HelpWanted):
                typed = cell_parser().read(split(cell[1]))
                if name := typed.name:
                    source = Source.of_text(cell[2], finder.label, 2)
                    cells[name] = tied_to_file(source, typed, root)
                    finder.names[name] = KnownRun(cells[name], name)
        elif tree := parse_cell(text):
            try:
                finder.visit(tree)
            except RecursionError:
                if _LIKE_AN_EXPORT.search(text):
                    finder.give_up("the cell's Python nests too deeply")
        elif _LIKE_AN_EXPORT.search(text):
            finder.give_up("the cell is not valid Python")
    earlier = _exported_earlier(cells, finder.exports, root)
    return NotebookExports([*finder.exports, *earlier], finder.unfollowed)


def _exported_earlier(
    cells: dict[str, Source], exports: list[ExportedCell], root: Path
) -> Iterator[ExportedCell]:
    """The cells whose export line was deleted once it had run, and those loaded from a file."""
    exported = {each.name for each in exports}
    taken = {_default_path(each.name, each.source, root) for each in exports}
    for name, source in cells.items():
        path = _default_path(name, source, root)
        if name in exported or path is None or path in taken:
            continue
        if source.is_loaded_cell or _was_exported(path):
            yield ExportedCell(name, source, None)


def _default_path(name: str, source: Source, root: Path) -> Path | None:
    try:
        return header.destination(load_program(source, BUILT_IN), name, None, root)
    except LobsterError:
        return None


def _was_exported(path: Path) -> bool:
    return path.exists() and header.has_header(files.read_text(path))


def _code_cells(notebook: Path) -> Iterator[tuple[int, str]]:
    files.require_file(notebook)
    cells = js.field(js.parse_or_undefined(files.read_text(notebook, 2**30)), "cells")
    if not isinstance(cells, list):
        raise LobsterError(f"{files.shown(notebook)} is not a Jupyter notebook.")
    for number, cell in enumerate(cells, 1):
        tags = js.field(js.field(cell, "metadata"), "tags") or []
        if js.field(cell, "cell_type") == "code" and "raises-exception" not in js.as_items(tags):
            yield number, normalize("".join(map(js.to_text, js.as_items(js.field(cell, "source")))))
