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
from lobster_nb.language.source import normalize

VERSION = 1
_SUFFIXES = (".lobster", ".yaml", ".yml")
_HEADER = re.compile(
    r"# Exported by lobster-nb \(format \d+, checksum (\w+)\)\..*\n# (?:Tested|UNTESTED).*\n"
)


class Exported(NamedTuple):
    body: str
    is_ours: bool  # exported by us, and not edited since


def _checksum(body: str) -> str:
    return hashlib.sha256(body.encode()).hexdigest()[:12]


def with_header(body: str, scenarios: str | None) -> str:
    """The file's text. The checksum lets a later export see whether someone edited the body."""
    first = f"# Exported by lobster-nb (format {VERSION}, checksum {_checksum(body)})."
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
    return Exported(body, is_ours=header[1] == _checksum(body))


def body_of(program: Program, path: Path) -> str:
    """The portable text, the same whether it is read from a running cell or a saved notebook."""
    if program.stages:
        text = as_workflow(program, path.stem)
    else:
        text = split_header(program.text).body
    # Drop blank lines at both ends, and end with one newline.
    return re.sub(r"\A(?:[ \t]*\n)+|(?<=\n)\s+\Z", "", text + "\n")


def destination(program: Program, name: str | None, given: str | Path | None, root: Path) -> Path:
    """`workflows/<name>.lobster`, or the given file or folder, from the working folder."""
    target = root / files.as_path(given or "workflows")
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
