"""The variables that only a step's shell has: from a login profile, a `.env` file or a key file.

The files are read as text. Nothing in them is run.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

PROFILES = (".profile", ".bash_profile", ".bash_login", ".bashrc", ".zprofile")
_MAX_FILES, _MAX_BYTES = 50, 100_000
_PATH = r"""["']?([^\s"'`;&|<>()]+)"""
_SOURCED = re.compile(rf"""(?:(?<![^\s;&|("'])(?:\.|source)|--env-file)[ =]+{_PATH}""")
_READ_IN = re.compile(
    rf"""(?:(\w+)=["']?)?(?:\$\(|`) *(?:cat |head -n? ?1 |< ?|tr -d \S+ < ?){_PATH}"""
    rf"|\bread (?:-r )?(\w+) *< *{_PATH}"
)
_ASSIGNMENT = re.compile(
    r"""(?m)(?:^|;|\bexport )[ \t]*(\w+) ?= ?(?:"([^"]*)"|'([^']*)'|([^\s#]\S*))"""
)


def variables_behind(code: str, folders: Sequence[Path]) -> Iterator[dict[str, str]]:
    """What the login profile sets, and what this code takes from files, a file at a time."""
    home = Path(os.path.expanduser("~"))
    waiting = [*(home / name for name in PROFILES), *(folder / ".env" for folder in folders)]
    seen: set[Path] = set()
    code = code.replace("\\n", "\n").replace('\\"', '"')  # as YAML and JSON escape a script
    while len(seen) < _MAX_FILES:
        for match in _SOURCED.finditer(code):
            waiting += _places(match[1], folders, home)
        for match in _READ_IN.finditer(code):
            for path in _places(match[2] or match[4], folders, home):
                value = _text_of(path).strip()
                if re.match(r"(?m)(export )?\w+=.", value) and not value.endswith("="):
                    waiting.append(path)  # as in `export $(cat .env)`
                elif value and "\n" not in value and not value.startswith(("{", "[")):
                    yield {match[1] or match[3] or path.name: value}
        waiting = [path for path in waiting if path not in seen]
        if not waiting:
            return
        seen.add(waiting[0])
        code = _text_of(waiting[0])
        values = {name: "".join(spellings) for name, *spellings in _ASSIGNMENT.findall(code)}
        yield {name: value for name, value in values.items() if not value.startswith(("$", "`"))}


def _places(written: str, folders: Sequence[Path], home: Path) -> list[Path]:
    written = re.sub(r"^(~|\$HOME|\$\{HOME\})/", lambda _: f"{home}/", written)
    return list(dict.fromkeys(folder / written for folder in folders))


def _text_of(path: Path) -> str:
    with suppress(OSError, ValueError):
        if os.path.isfile(path) and path.stat().st_size <= _MAX_BYTES:
            return path.read_text("utf-8-sig", errors="replace")
    return ""
