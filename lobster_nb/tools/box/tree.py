"""A folder that is kept equal to a list of entries, so that one box can serve many runs."""

from __future__ import annotations

import os
import shutil
import stat
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from lobster_nb import files
from lobster_nb.tools.box.changes import IGNORED_NAMES, stamp_of
from lobster_nb.tools.box.clone import Entry
from lobster_nb.tools.real.watchdog import remove_folder


class Tree:
    """Each file is noted with its stamp as it is made. One whose stamp has moved was touched."""

    def __init__(self, tops: Collection[Path]) -> None:
        self._tops = list(map(str, tops))
        self.entries: Mapping[str, Entry] = {}  # by place; a folder comes before what it holds
        self._stamps: dict[str, object] = {}

    def become(self, entries: Mapping[str, Entry], mounts: Collection[str] = ()) -> None:
        """Remove and make only what differs. `mounts` are left as they are."""
        present = set(self._tidy(entries, mounts))
        self.entries = entries
        for place, entry in entries.items():
            if place not in present:
                # What has just gone, or may not be read, is of no use to a real run either.
                with files.explained("copy", Path(entry.source or place)):  # noqa: SIM117
                    with suppress(FileNotFoundError, PermissionError):
                        make(place, entry)
                self._stamps[place] = stamp_of(place)
        for place, entry in entries.items():  # last, since making a file moves its folder's time
            if stat.S_ISDIR(entry.mode):
                _finish_folder(place, entry)

    def _tidy(self, entries: Mapping[str, Entry], mounts: Collection[str]) -> Iterator[str]:
        """Remove what is not as the entries say, and give the places that are."""
        waiting = list(self._tops)
        while waiting:
            folder = waiting.pop()
            if not os.access(folder, os.R_OK | os.W_OK | os.X_OK):
                os.chmod(folder, 0o700)
            for found in list(os.scandir(folder)):
                place, wanted = found.path, entries.get(found.path)
                if place in mounts:
                    continue
                if not found.is_dir(follow_symlinks=False):
                    if wanted and wanted == self.entries.get(place) and self._is_as_made(place):
                        yield place
                    else:
                        os.unlink(place)
                elif wanted and stat.S_ISDIR(wanted.mode):
                    waiting.append(place)
                    yield place
                else:
                    os.chmod(place, 0o700)
                    remove_folder(place)

    def _is_as_made(self, place: str) -> bool:
        return self._stamps.get(place) == stamp_of(place)

    def touched(self, top: str, linked: Collection[str], inner: str) -> Iterator[tuple[str, bool]]:
        """Each place below `top` that may differ from its entry, and whether anything is there.

        It leaves out the folders of `linked` software, and `inner`, which is looked at by itself.
        """
        seen, waiting = set(), [top]
        while waiting:
            with suppress(OSError), os.scandir(waiting.pop()) as listing:
                for found in listing:
                    place = found.path
                    if found.name in IGNORED_NAMES or place in linked or place == inner:
                        continue
                    seen.add(place)
                    if found.is_dir(follow_symlinks=False):
                        waiting.append(place)
                        entry = self.entries.get(place)
                        if entry is None or entry.mode != found.stat(follow_symlinks=False).st_mode:
                            yield place, True
                    elif place not in self.entries or not self._is_as_made(place):
                        yield place, True
        for place in self.entries.keys() - seen - {inner}:
            is_counted = "/.git/" not in f"{place}/" and os.path.dirname(place) not in linked
            if is_counted and place.startswith(f"{top}/") and not os.path.lexists(place):
                yield place, False


def make(place: str, entry: Entry) -> None:
    if stat.S_ISDIR(entry.mode):
        os.makedirs(place, exist_ok=True)
        return
    if stat.S_ISLNK(entry.mode):
        os.symlink(entry.source, place)
        return
    if entry.data is None:
        shutil.copyfile(entry.source, place)
    else:
        Path(place).write_bytes(entry.data)
    os.chmod(place, stat.S_IMODE(entry.mode))
    if entry.modified_ns is not None:
        os.utime(place, ns=(entry.modified_ns, entry.modified_ns))


def _finish_folder(place: str, entry: Entry) -> None:
    with suppress(FileNotFoundError):
        details = os.lstat(place)
        if details.st_mode != entry.mode:
            os.chmod(place, stat.S_IMODE(entry.mode))
        if entry.modified_ns not in (None, details.st_mtime_ns):
            os.utime(place, ns=(entry.modified_ns or 0, entry.modified_ns or 0))
