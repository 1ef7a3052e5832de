"""An exported workflow's name, place and header."""

from __future__ import annotations

import hashlib
import re
from pathlib import Path
from typing import NamedTuple

from lobster_nb import files
from lobster_nb.errors import RequestError
from lobster_nb.exporter.inline import as_workflow
from lobster_nb.language.program import Program
from lobster_nb.language.source import Source, normalize

VERSION = 1
_SUFFIXES = (".lobster", ".yaml", ".yml")
_HEADER = re.compile(
    r"# Exported by lobster-nb \(format \d+, checksum (\w+)\)\..*\n# (?:Tested|UNTESTED).*\n"
)
_BLANK_ENDS = re.compile(r"\A(?:[ \t]*\n)+|(?<=\n)\s+\Z")


class Exported(NamedTuple):
    body: str
    is_ours: bool  # exported by us, and not edited since


def checksum(body: str) -> str:
    return hashlib.sha256(body.encode()).hexdigest()[:12]


def with_header(body: str, scenarios: str | None) -> str:
    """The file's text. The checksum lets a later export see whether someone edited the body."""
    first = f"# Exported by lobster-nb (format {VERSION}, checksum {checksum(body)})."
    second = "UNTESTED: exported with --untested."
    if scenarios:
        second = f"Tested by {scenarios}."
    return f"{first} Edit the cell, not this file.\n# {second}\n{body}"


def has_header(text: str) -> bool:
    return _HEADER.match(normalize(text)) is not None


def says_untested(text: str) -> bool:
    header = _HEADER.match(normalize(text))
    return header is not None and "\n# UNTESTED" in header[0]


def split_header(text: str) -> Exported:
    """The text without its header, and whether it is still as it was exported."""
    text = normalize(text)
    header = _HEADER.match(text)
    if header is None:
        return Exported(text, is_ours=False)
    body = text[header.end() :]
    return Exported(body, is_ours=header[1] == checksum(body))


def body_of(program: Program, path: Path) -> str:
    """The portable text, the same whether it is read from a running cell or a saved notebook."""
    if program.stages:
        text = as_workflow(program, path.stem)
    else:
        text = split_header(program.text).body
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
