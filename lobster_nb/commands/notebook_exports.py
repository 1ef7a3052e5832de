"""Reading a saved notebook for the cells that it exports. Nothing is run."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from lobster_nb import files
from lobster_nb.commands import verb_parser
from lobster_nb.commands.cell_options import CELL, cell_parser
from lobster_nb.commands.parser import HelpWanted, split
from lobster_nb.engine.stages import BUILT_IN
from lobster_nb.errors import LobsterError
from lobster_nb.exporter import header
from lobster_nb.exporter.drift import ExportedCell
from lobster_nb.language import js
from lobster_nb.language.program import load_program
from lobster_nb.language.source import Source, normalize

_EXPORT = re.compile(
    r"^\s*(?:\w+ *= *)?%lobster +export +(.*)"
    r"|^[^#\n]*\bexport\( *(\w+) *(?:, *(?:path=)?['\"](.*?)['\"])?",
    re.M,
)


def exports_in(notebook: Path) -> Iterator[ExportedCell]:
    """Each export, with the cell that was the latest of its name at that point."""
    cells: dict[str, Source] = {}
    exported = set()
    for number, text in _code_cells(notebook):
        if cell := CELL.fullmatch(text):
            with suppress(LobsterError, HelpWanted):
                name = cell_parser().read(split(cell[1])).name
                cells[name] = Source.of_text(cell[2], f"{files.shown(notebook)}, cell {number}", 2)
            continue
        for name, given in _export_calls(text):
            if name in cells:
                exported.add(name)
                yield ExportedCell(name, cells[name], given)
    # The export line may have been deleted once it had run.
    root = files.working_folder(notebook.absolute().parent)
    taken = {_default_path(name, cells[name], root) for name in exported}
    for name, source in cells.items():
        path = _default_path(name, source, root)
        if name and name not in exported and path and path not in taken and _was_exported(path):
            yield ExportedCell(name, source, None)


def _default_path(name: str, source: Source, root: Path) -> Path | None:
    try:
        return header.destination(load_program(source, BUILT_IN), name, None, root)
    except LobsterError:
        return None


def _was_exported(path: Path) -> bool:
    return path.exists() and header.has_header(files.read_text(path))


def _export_calls(text: str) -> Iterator[tuple[str, str | None]]:
    for match in _EXPORT.finditer(text):
        if match[2]:
            yield match[2], match[3]
            continue
        with suppress(LobsterError, HelpWanted):
            options = verb_parser("export", in_notebook=True).read(split(match[1]))
            if not options.check:
                yield options.targets[0], next(iter(options.targets[1:]), None)


def _code_cells(notebook: Path) -> Iterator[tuple[int, str]]:
    files.require_file(notebook)
    cells = js.field(js.parse_or_undefined(files.read_text(notebook, 2**30)), "cells")
    if not isinstance(cells, list):
        raise LobsterError(f"{files.shown(notebook)} is not a Jupyter notebook.")
    for number, cell in enumerate(cells, 1):
        tags = js.field(js.field(cell, "metadata"), "tags") or []
        if js.field(cell, "cell_type") == "code" and "raises-exception" not in js.as_items(tags):
            yield number, normalize("".join(map(js.to_text, js.as_items(js.field(cell, "source")))))
