"""Whether a notebook's cells still say what their exported files say. Nothing is run."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple
from weakref import WeakSet

from lobster_nb import files
from lobster_nb.diffs import difference
from lobster_nb.engine.stages import BUILT_IN
from lobster_nb.errors import LobsterError
from lobster_nb.exporter import header
from lobster_nb.language.program import load_program
from lobster_nb.language.source import Source
from lobster_nb.runs.run import Run


class ExportedCell(NamedTuple):
    """A cell that its notebook exports."""

    name: str
    source: Source
    given_path: str | None  # None if the export names no path


def drift_of(notebook: Path, cells: Iterable[ExportedCell]) -> Iterator[str | None]:
    """For each file that these cells export: how it has drifted, or None."""
    root = files.working_folder(notebook.absolute().parent)
    wanted: dict[Path, str] = {}  # of two exports to one file, the later wins
    for name, source, given_path in cells:
        try:
            program = load_program(source, BUILT_IN)
            path = header.destination(program, name, given_path, root)
            wanted[path] = header.body_of(program, path)
        except LobsterError as error:
            yield str(error)
    for path, body in wanted.items():
        yield _drift(notebook, path, body)


def _drift(notebook: Path, path: Path, body: str) -> str | None:
    """How the file differs from the body that its cell would export, or None."""
    label = files.shown(path)
    if not path.exists():
        return f"{label} is missing. Run {files.shown(notebook)} to export it."
    actual = header.split_header(files.read_text(path)).body
    if header.trimmed(actual) == body:
        return None
    changes = difference(actual, body, labels=(label, files.shown(notebook)))
    return f"{label} has drifted from its cell:\n{changes}"


# Runs that no longer stand for their cell, because it was edited or did not start again.


_OUTDATED: WeakSet[Run] = WeakSet()
_EDITED: WeakSet[Run] = WeakSet()


def note_edit(run: Run, *, is_edited: bool) -> None:
    if is_edited:
        _EDITED.add(run)
    else:
        _EDITED.discard(run)


def note_failed_start(line: str, find_run: Callable[[str], Run | None]) -> None:
    """Remember the older run that this `%%lobster` line was meant to replace.

    The options may not parse, so the name is looked for among the words. It is the first word,
    unless an option comes first: then a slip may have made any word look like a value.
    """
    words = re.findall(r"(?<!\S)\w+", line.partition("#")[0])
    if not line.lstrip().startswith("-"):
        words = words[:1]
    for word in words:
        run = find_run(word)
        if run is not None:
            _OUTDATED.add(run)


def check_current(run: Run) -> None:
    if run in _OUTDATED:
        raise LobsterError(
            "Nothing was exported: the cell did not start when it was last run, so this run is "
            "from an older version of the cell. Correct the cell's first line, and run it again."
        )

    if run in _EDITED:
        raise LobsterError(
            "Nothing was exported: the cell was edited after it last ran. Run it, and export again."
        )
