"""The two comment lines at the top of an export, which say whether it is tested or was edited."""

from __future__ import annotations

import hashlib
import re
from typing import NamedTuple

from lobster_nb.language.source import normalize

VERSION = 1
_HEADER = re.compile(
    r"# Exported by lobster-nb \(format \d+, checksum (\w+)\)\..*\n# (?:Tested|UNTESTED).*\n"
)


class Exported(NamedTuple):
    body: str
    is_ours: bool  # exported by us, and not edited since


def checksum(body: str) -> str:
    return hashlib.sha256(body.encode()).hexdigest()[:12]


def file_checksum(text: str) -> str:
    """A file's checksum. Git may change its line ends, and that is nobody's edit."""
    return checksum(normalize(text))


def with_header(body: str, scenarios: str | None) -> str:
    """The file's text. The checksum lets a later export see whether someone edited the body."""
    first = f"# Exported by lobster-nb (format {VERSION}, checksum {checksum(body)})."
    second = f"Tested by {scenarios}." if scenarios else "UNTESTED: exported with --untested."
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
