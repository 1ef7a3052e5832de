"""Which files a run has added, changed and deleted, step by step."""

from __future__ import annotations

import difflib
import hashlib
import io
import os
import re
import shutil
import stat
import tempfile
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import closing, suppress
from itertools import islice
from pathlib import Path
from typing import IO, NamedTuple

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
_MOST_MEMBERS = 1000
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
    mode: int = 0
    details: Mapping[str, str] = {}


_NOTHING = _Content("", "", rows=())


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
        self._folders: set[str] = set()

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
                self._first[path] = self._latest[path] = _content(original, is_original=True)
            before, after = self._latest[path], _content(place)
            self._stamps[path], self._latest[path] = stamp, after
            if before == after:
                continue
            found[path] = _change(before, after)
            if stat.S_ISDIR((after or before or _NOTHING).mode):
                self._folders.add(path)
            else:
                self._folders.discard(path)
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
        """Sorted folder by folder. A file inside the working folder gets its relative name.

        A folder's name ends in a slash.
        """
        paths = sorted(changes, key=lambda path: path.split(os.sep))
        names = (f"{path}/" if path in self._folders else path for path in paths)
        return {
            name.removeprefix(self._root_prefix): changes[path]
            for name, path in zip(names, paths, strict=True)
        }


def stamp_of(place: str | None) -> object:
    try:
        details = os.lstat(place or "")
    except OSError:
        return None
    return details.st_ino, details.st_size, details.st_mtime_ns, details.st_ctime_ns


def _content(place: str | None, *, is_original: bool = False) -> _Content | None:
    """None for what is no file, folder or link."""
    if place is None or not os.path.lexists(place):
        return None
    try:
        mode = os.lstat(place).st_mode
        if stat.S_ISLNK(mode):
            target = os.readlink(place)
            return _Content(f"link to {target}", None, details={"link": target})
        mode = as_cloned(mode) if is_original else mode
        if stat.S_ISDIR(mode):
            return _Content("folder", None, mode=mode)
        if not stat.S_ISREG(mode):
            return None
        with open(place, "rb") as file:
            digest = hashlib.file_digest(file, "sha256").hexdigest()
            file.seek(0)
            data = file.read(_MAX_SUMMARISED_BYTES + 1)
        if (text := _text(data)) is not None or len(data) > _MAX_SUMMARISED_BYTES:
            return _Content(digest, text, mode=mode)
        if data.startswith(b"SQLite format 3\0"):
            return _Content(digest, None, rows=_rows_of(place, data), mode=mode)
        if _HOLDS_ITS_TIME.match(data) or place.endswith(("-wal", "-shm", "-journal")):
            holds = _members_of(data)
            return _Content(digest, None, mode=mode, details={"holds": holds} if holds else {})
        return _Content(digest, None, _summary(data), mode=mode)
    except OSError:
        return _Content("unreadable", None)


def as_cloned(mode: int) -> int:
    """Whether others may write a file depends on the umask of whoever cloned it."""
    return mode & ~0o022


def summary_of(data: bytes) -> str:
    """A few lines that tell these bytes from others, and that will be the same tomorrow."""
    if _HOLDS_ITS_TIME.match(data):
        return _members_of(data) or "(data that holds its own time)\n"
    return _summary(data)


def _members_of(data: bytes) -> str:
    """A line for each file in an archive, or for what was compressed. Empty if it is neither."""
    import bz2
    import gzip
    import lzma
    import tarfile
    import zipfile

    def line(name: str, file: IO[bytes] | None) -> str:
        content = file.read(_MAX_SUMMARISED_BYTES) if file else None
        is_plain = content is not None and not _HOLDS_ITS_TIME.match(content)
        return f"{name} {_summary(content or b'')}".lstrip() if is_plain else f"{name}\n"

    with suppress(Exception):  # each reader has errors of its own for a damaged file
        if data.startswith(b"PK"):
            with zipfile.ZipFile(io.BytesIO(data)) as zipped:
                names = sorted(zipped.namelist())[:_MOST_MEMBERS]
                return "".join(line(name, zipped.open(name)) for name in names)
        with suppress(tarfile.TarError), tarfile.open(fileobj=io.BytesIO(data)) as tar:
            members = islice(tar, _MOST_MEMBERS)
            lines = [line(m.name, tar.extractfile(m) if m.isfile() else None) for m in members]
            if lines:
                return "".join(sorted(lines))
        opener = {0x1F: gzip.open, ord("B"): bz2.open, 0xFD: lzma.open}[data[0]]
        with opener(io.BytesIO(data)) as unpacked:  # type: ignore[operator]
            return line("", unpacked)
    return ""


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
    old, new = before or _NOTHING, after or _NOTHING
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
    usual = old.mode or (stat.S_IFDIR | 0o755 if stat.S_ISDIR(new.mode) else stat.S_IFREG | 0o644)
    mode = {"mode": f"{stat.S_IMODE(new.mode):03o}"} if new.mode not in (0, usual) else {}
    return FileChange("changed" if before else "added", diff, text, {**mode, **new.details})
