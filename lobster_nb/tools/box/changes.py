"""Which files a run has added, changed and deleted, step by step."""

from __future__ import annotations

import difflib
import hashlib
import os
import re
import shutil
import stat
import tempfile
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import closing, suppress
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
_MAX_SUMMARISED_BYTES = 64 * 2**20
# Zip, gzip, PDF, tar and git's packs, which two quick runs may write alike and a later one will not.
_HOLDS_ITS_TIME = re.compile(rb"(?s)PK\x03\x04|\x1f\x8b|%PDF|.{257}ustar|PACK|BZh|\xfd7zXZ")
_MOMENT_OR_PATH = re.compile(
    rb"\b(?:20\d\d[-/_.]?[01]\d[-/_.]?[0-3]\d(?:[T_]?\d[\d:.]*Z?)?|\d\d?[/.]\d\d?[/.]20\d\d"
    rb"|\d\d?:\d\d(?::\d\d[.\d]*)?|1[7-9]\d{8}(?:\d{3})?(?:\.\d+)?"
    rb"|(?:Mon|Tues?|Wed(?:nes)?|Thu(?:rs)?|Fri|Sat(?:ur)?|Sun)(?:day)?"
    rb"|(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]* +\d\d?(?:,? 20\d\d)?)\b"
    rb"|(?<![\w/:.])/(?:home|Users|root|tmp|var|private)/[^\s,\"']*"
)


class Touch(NamedTuple):
    """Where a file's content was at the start, and where it is now. None if it is not there."""

    before: str | None
    now: str | None


# The files that may have changed, by their real paths. The paths are plain text, since each step goes
# through them all and `Path` is ten times slower.
Touched = Mapping[str, Touch]


class _Content(NamedTuple):
    digest: str
    text: str | None  # if it is small text
    summary: str | None = None  # of any other file, if that will be the same tomorrow
    rows: tuple[str, ...] | None = None  # of a SQLite database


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
            original, place = touched.get(path, (None, None))
            stamp = stamp_of(place)
            if path in self._stamps and self._stamps[path] == stamp:
                continue
            if path not in self._latest:
                self._first[path] = self._latest[path] = _content(original)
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
            digest = f"{details.st_mode:o} {hashlib.file_digest(file, 'sha256').hexdigest()}"
            file.seek(0)
            data = file.read(_MAX_SUMMARISED_BYTES + 1)
        if (text := _text(data)) is not None or len(data) > _MAX_SUMMARISED_BYTES:
            return _Content(digest, text)
        if data.startswith(b"SQLite format 3\0"):
            return _Content(digest, None, rows=_rows_of(place, data))
        varies = _HOLDS_ITS_TIME.match(data) or place.endswith(("-wal", "-shm", "-journal"))
        return _Content(digest, None, None if varies else _summary(data))
    except OSError:
        return _Content("unreadable", None)


def _text(data: bytes) -> str | None:
    if len(data) > MAX_TEXT_BYTES or b"\0" in data:
        return None
    try:
        return data.decode()
    except UnicodeDecodeError:
        return None


def _summary(data: bytes) -> str:
    """A digest that leaves out what a later run, or one on another machine, writes differently."""
    if b"\0" not in data:
        data = _MOMENT_OR_PATH.sub(b"*", data)
    lines = data.count(b"\n")
    return f"({lines} lines with the digest {hashlib.sha256(data).hexdigest()[:16]})\n"


def _rows_of(place: str, data: bytes) -> tuple[str, ...] | None:
    """Each table and each row as a line. A copy is read, since SQLite writes beside what it opens."""
    import sqlite3

    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder, "db")
        copy.write_bytes(data)
        if os.path.isfile(f"{place}-wal"):
            shutil.copyfile(f"{place}-wal", f"{copy}-wal")
        rows = []
        with suppress(sqlite3.Error), closing(sqlite3.connect(copy)) as database:
            database.text_factory = lambda text: text.decode(errors="replace")
            tables = "select name, sql from sqlite_master where type = 'table' order by name"
            for name, definition in database.execute(tables).fetchall():
                rows.append(" ".join(definition.split()))
                quoted = name.replace('"', '""')
                for row in database.execute(f'select * from "{quoted}"'):
                    rows.append(f"{name}: {', '.join(map(repr, row))}")
            return tuple(rows)
    return None


def _changed_rows(before: Sequence[str], after: Sequence[str]) -> str:
    old, new = Counter(before), Counter(after)
    lines = [f"-{row}" for row in (old - new).elements()]
    return "\n".join(lines + [f"+{row}" for row in (new - old).elements()])


def _change(before: _Content | None, after: _Content | None) -> FileChange:
    nothing = _Content("", "", rows=())
    old, new = before or nothing, after or nothing
    diff, text = "", new.text if new.text is not None else new.summary
    if new.rows is not None and (old.rows is not None or old.text == "") and (old.rows or new.rows):
        diff = _changed_rows(old.rows or (), new.rows)
        text = f"{diff}\n" if len(diff) <= MAX_TEXT_BYTES else _summary(f"{diff}\n".encode())
        diff = diff[:MAX_TEXT_BYTES]
    elif old.text is not None and new.text is not None:
        lines = difflib.unified_diff(old.text.splitlines(), new.text.splitlines(), lineterm="", n=2)
        diff = "\n".join(list(lines)[2:])  # without the two lines that name the file
    if after is None:
        return FileChange("deleted", diff, None)
    return FileChange("changed" if before else "added", diff, text)
