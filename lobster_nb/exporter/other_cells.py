"""Keeps one cell's export from replacing what another cell has exported to the same file.

A file's header says only that some cell wrote it. A cell that was loaded from the file, and has
changed it, leaves a mark in the state folder, so that its work is known after a restart too. Other
cells are known by their names, for as long as this process lives. One of those may take a file
over, as the next draft does, but the cell that it took the file from may not take it back.
"""

from __future__ import annotations

import os
from contextlib import suppress
from pathlib import Path

from lobster_nb import files
from lobster_nb.errors import LobsterError
from lobster_nb.exporter import portable
from lobster_nb.language.export_header import checksum, split_header
from lobster_nb.runs.execution import Execution
from lobster_nb.tools.real.tools import state_folder

# By file and then by name, the checksum of the body that each cell last exported.
_EXPORTED: dict[Path, dict[str | None, str]] = {}


def note_export(
    execution: Execution, name: str | None, path: Path, old: str | None, new: str
) -> None:
    """`old` and `new` are the file's text before and after. The export is done, so nothing fails."""
    body = _body_in(new)
    with suppress(LobsterError, OSError):
        if not portable.is_own_file(execution.program.source, path):
            _EXPORTED.setdefault(path.resolve(), {})[name] = checksum(body)
            _mark(path).unlink(missing_ok=True)
        elif body != _body_in(old or ""):
            files.write_atomically({_mark(path): f"{checksum(body)} {name or ''}"})


def check_nothing_is_lost(execution: Execution, name: str | None, path: Path, body: str) -> None:
    """Refuse to write this body over another cell's work. A loaded cell has a check of its own."""
    old = _body_in(files.current_text(path) or "")
    if old == body or portable.is_own_file(execution.program.source, path):
        return
    writers = _other_writers(name, path, checksum(old))
    if not writers:
        return
    label, other = files.shown(path), f", `{writers[0]}`," if writers[0] else ""
    raise LobsterError(
        f"Nothing was exported: another cell{other} has changed {label}. Go on in that cell, or "
        "make these changes to the file with `--overwrite`:\n"
        + portable.shown_difference(execution, old, old, body, (label, "this cell"))
    )


def _other_writers(name: str | None, path: Path, present: str) -> list[str | None]:
    """The cells that gave the file its present body, unless this one may replace their work."""
    with suppress(LobsterError):  # there may be no mark
        marked, _, writer = files.read_text(_mark(path)).partition(" ")
        if marked == present:
            return [writer]
    exported = _EXPORTED.get(path.resolve(), {})
    if exported.get(name, present) == present:
        return []
    return [other for other, written in exported.items() if written == present]


def _body_in(text: str) -> str:
    return portable.trimmed(split_header(text).body)


def _mark(path: Path) -> Path:
    return state_folder(os.environ) / "lobster-nb-exports" / checksum(str(path.resolve()))
