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
# The paths are plain text, since each step goes through them all and `Path` is ten times slower.
Touched = Mapping[str, str | None]


class _Content(NamedTuple):
    digest: str
    text: str | None  # if it is small text


class Changes:
    """Compares the touched files with how they were, by content, since opening one touches it too.

    A file is read only when its size or times have moved, so a step reads only what it changed.
    """

    def __init__(self, root: Path) -> None:
        self._root_prefix = os.path.join(root, "")
        self._stamps: dict[str, object] = {}
        self._first: dict[str, _Content | None] = {}  # as the run found it
        self._latest: dict[str, _Content | None] = {}
        self._since_first: dict[str, FileChange] = {}

    def start_from(self, touched: Touched) -> None:
        """Take the files as they are now for the start, so that the set-up counts as no change."""
        self.look(touched)
        self._first = dict(self._latest)
        self._since_first = {}

    def look(self, touched: Touched) -> dict[str, FileChange]:
        """The changes since the last look."""
        found = {}
        # What was touched before and is not now was added by the run, and then removed.
        for path in {*self._latest, *touched}:
            place = touched.get(path)
            stamp = stamp_of(place)
            if path in self._stamps and self._stamps[path] == stamp:
                continue
            if path not in self._latest:
                self._first[path] = self._latest[path] = _content(path)
            before, after = self._latest[path], _content(place)
            self._stamps[path], self._latest[path] = stamp, after
            if before == after:
                continue
            found[path] = _change(before, after)
            if after == self._first[path]:
                del self._since_first[path]
            elif before == self._first[path]:
                self._since_first[path] = found[path]
            else:
                self._since_first[path] = _change(self._first[path], after)
        return self._by_name(found)

    def overall(self) -> dict[str, FileChange]:
        """The changes from the start to the last look."""
        return self._by_name(self._since_first)

    def _by_name(self, changes: dict[str, FileChange]) -> dict[str, FileChange]:
        """Sorted folder by folder. A file inside the working folder gets its relative name."""
        paths = sorted(changes, key=lambda path: path.split(os.sep))
        return {path.removeprefix(self._root_prefix): changes[path] for path in paths}


def stamp_of(place: str | None) -> object:
    try:
        details = os.lstat(place or "")
    except OSError:
        return None
    return details.st_ino, details.st_size, details.st_mtime_ns, details.st_ctime_ns


def _content(place: str | None) -> _Content | None:
    """None for what is no file or link."""
    if place is None or not os.path.lexists(place):
        return None
    try:
        details = os.lstat(place)
        if stat.S_ISLNK(details.st_mode):
            return _Content(f"link to {os.readlink(place)}", None)
        if not stat.S_ISREG(details.st_mode):
            return None
        with open(place, "rb") as file:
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
