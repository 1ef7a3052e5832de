"""Which files a run has added, changed and deleted, step by step."""

from __future__ import annotations

import difflib
import hashlib
import os
import stat
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from lobster_nb.tools.calls import FileChange

# Nobody means to change these. They are left out wherever they are.
IGNORED_NAMES = frozenset(
    [
        *(".git", ".cache", ".npm", "__pycache__", ".lobster-cache", ".ipynb_checkpoints"),
        *(".pytest_cache", ".mypy_cache", ".ruff_cache", ".wget-hsts"),
    ]
)
MAX_TEXT_BYTES = 20_000

# For each file that may differ from the real one: where its content is now, or None if it is gone.
Touched = Mapping[Path, Path | None]


class _Content(NamedTuple):
    digest: str
    text: str | None  # if it is small text


class Changes:
    """Compares the touched files with how they were, by content, since opening one touches it too.

    A file is read only when its size or times have moved, so a step costs what it changed.
    """

    def __init__(self, root: Path) -> None:
        self._root = root
        self._stamps: dict[Path, object] = {}
        self._first: dict[Path, _Content | None] = {}  # as the run found it
        self._latest: dict[Path, _Content | None] = {}

    def start_from(self, touched: Touched) -> None:
        """Take the files as they are now for the start, so that the set-up counts as no change."""
        self.look(touched)
        self._first = dict(self._latest)

    def look(self, touched: Touched) -> dict[str, FileChange]:
        """The changes since the last look."""
        found = {}
        # What was touched before and is not now was added by the run, and then removed.
        for path in sorted({*self._latest, *touched}):
            place = touched.get(path)
            stamp = stamp_of(place)
            if path in self._stamps and self._stamps[path] == stamp:
                continue
            if path not in self._latest:
                self._first[path] = self._latest[path] = _content(path)
            before, after = self._latest[path], _content(place)
            self._stamps[path], self._latest[path] = stamp, after
            if before != after:
                found[self._name(path)] = _change(before, after)
        return found

    def overall(self) -> dict[str, FileChange]:
        """The changes from the start to the last look."""
        return {
            self._name(path): _change(self._first[path], after)
            for path, after in sorted(self._latest.items())
            if after != self._first[path]
        }

    def _name(self, path: Path) -> str:
        if path.is_relative_to(self._root):
            return str(path.relative_to(self._root))
        return str(path)


def stamp_of(place: Path | None) -> object:
    try:
        details = os.lstat(place or "")
    except OSError:
        return None
    return details.st_ino, details.st_size, details.st_mtime_ns, details.st_ctime_ns


def _content(place: Path | None) -> _Content | None:
    """None for what is no file or link."""
    if place is None or not os.path.lexists(place):
        return None
    try:
        details = place.lstat()
        if stat.S_ISLNK(details.st_mode):
            return _Content(f"link to {os.readlink(place)}", None)
        if not stat.S_ISREG(details.st_mode):
            return None
        with place.open("rb") as file:
            digest = hashlib.file_digest(file, "sha256").hexdigest()
            file.seek(0)
            return _Content(f"{details.st_mode:o} {digest}", _text(file.read(MAX_TEXT_BYTES + 1)))
    except OSError:
        return _Content("unreadable", None)


def _text(data: bytes) -> str | None:
    if len(data) > MAX_TEXT_BYTES or b"\0" in data:
        return None
    try:
        return data.decode()
    except UnicodeDecodeError:
        return None


def _change(before: _Content | None, after: _Content | None) -> FileChange:
    nothing = _Content("", "")
    old, new = (before or nothing).text, (after or nothing).text
    diff = ""
    if old is not None and new is not None:
        lines = difflib.unified_diff(old.splitlines(), new.splitlines(), lineterm="", n=2)
        diff = "\n".join(list(lines)[2:])  # without the two lines that name the file
    if before is None:
        return FileChange("added", diff, new)
    if after is None:
        return FileChange("deleted", diff, None)
    return FileChange("changed", diff, new)
