"""The text that a cell exports, the file to which it goes, and whether those two have drifted apart."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from lobster_nb import files
from lobster_nb.engine.stages import BUILT_IN
from lobster_nb.errors import LobsterError, RequestError
from lobster_nb.exporter.inline import as_workflow
from lobster_nb.language.export_header import split_header
from lobster_nb.language.program import Program, load_program
from lobster_nb.language.source import Source
from lobster_nb.phrases import difference
from lobster_nb.runs.execution import Execution
from lobster_nb.tools.secrets import Redactor

_SUFFIXES = (".lobster", ".yaml", ".yml")
_BLANK_ENDS = re.compile(r"\A(?:[ \t]*\n)+|(?<=\n)\s+\Z")


def body_of(program: Program, path: Path) -> str:
    """The portable text, the same whether it is read from a running cell or a saved notebook."""
    text = as_workflow(program, path.stem) if program.stages else split_header(program.text).body
    return trimmed(text)


def trimmed(text: str) -> str:
    """The text with no blank lines at its ends, and with one last newline."""
    return _BLANK_ENDS.sub("", text + "\n")


def blank_ends(text: str) -> tuple[str, str]:
    """The blank lines above the text, and those below it."""
    if not text.strip():
        return "", ""
    above, _, below = text.partition(trimmed(text).removesuffix("\n"))
    return above, below.removeprefix("\n")


def is_own_file(source: Source, path: Path) -> bool:
    """Whether the source is a cell that was loaded from this file."""
    if not (source.is_loaded_cell and source.path):
        return False
    return source.path.resolve() == path.resolve()


def destination(program: Program, name: str | None, given: str | Path | None, root: Path) -> Path:
    """The given file or folder, else the cell's own file, else `workflows/<name>.lobster`."""
    target = root / files.as_path(given or "workflows")
    source = program.source
    if source.is_loaded_cell and source.path:
        if (
            not given
            or is_own_file(source, target)
            or is_own_file(source, target / source.path.name)
        ):
            return source.path
        name = source.path.stem  # the variable could not be spelled as the file is
    if given and target.suffix and not target.is_dir():
        if target.suffix.lower() not in _SUFFIXES:
            raise RequestError(
                f"An export must end in {', '.join(_SUFFIXES)}, not {target.suffix}."
            )
        return target
    title = program.name or name or ""
    if not title and program.source.path:
        title = program.source.path.stem
    # The name comes from the workflow's text, so it must not be able to name another folder.
    stem = re.sub(r"[^\w.-]+", "-", title).strip("-.")
    if not stem:
        raise RequestError("The export needs a name. Add `name:` to the workflow, or give a path.")
    return target / f"{stem.removesuffix('.lobster')[:80]}.lobster"


# Whether a notebook's cells still say what their exported files say. Nothing is run.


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
            path = destination(program, name, given_path, root)
            wanted[path] = body_of(program, path)
        except LobsterError as error:
            yield str(error)
    for path, body in wanted.items():
        yield _drift(notebook, path, body)


def _drift(notebook: Path, path: Path, body: str) -> str | None:
    """How the file differs from the body that its cell would export, or None."""
    label = files.shown(path)
    if not path.exists():
        return f"{label} is missing. Run {files.shown(notebook)} to export it."
    actual = split_header(files.read_text(path)).body
    if trimmed(actual) == body:
        return None
    changes = difference(actual, body, labels=(label, files.shown(notebook)))
    return f"{label} has drifted from its cell:\n{changes}"


def shown_difference(
    execution: Execution, file_text: str, old: str, new: str, labels: tuple[str, str]
) -> str:
    """A diff of two bodies. Secrets are hidden first, since it may cut a line in the middle of one."""
    redactor = Redactor()
    redactor.learn_text(file_text)
    before, after = (redactor.text(execution.redactor().text(each)) for each in (old, new))
    return difference(before, after, labels=labels)
