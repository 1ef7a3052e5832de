"""Copying the working folder, so that no path in the copy leads back into the original."""

from __future__ import annotations

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from lobster_nb import files
from lobster_nb.errors import NeedsConfinement
from lobster_nb.tools.box.changes import IGNORED_NAMES
from lobster_nb.tools.real.scratch import PREFIX

# Each run, explored path and scenario makes a copy of its own, so one must be quick.
MAX_FILES = 20_000
MAX_BYTES = 500 * 2**20
_CACHES = IGNORED_NAMES - {".git"}


def copy_folder(root: Path, copy: Path) -> list[Path]:
    """Make the copy. Returns the folders of installed packages, which are only linked to."""
    entries = _within_limits(root)
    linked = []
    copy.mkdir(parents=True)
    for entry in entries:
        real = Path(entry.path)
        place = copy / real.relative_to(root)
        # What has just gone, or may not be read, is of no use to a real run either.
        with files.explained("copy", real), suppress(FileNotFoundError, PermissionError):
            if entry.is_symlink():
                place.symlink_to(_link_target(real, root, copy))
            elif entry.is_file():
                shutil.copy2(real, place)
            else:
                place.mkdir()
                if _holds_packages(entry):
                    # The folder itself is no link, or `node_modules/` in .gitignore would miss it.
                    linked.append(real)
                    for child in real.iterdir():
                        (place / child.name).symlink_to(child)
    return linked


def _within_limits(root: Path) -> list[os.DirEntry[str]]:
    """All that is to be copied. It is counted first, so that too much is refused at once."""
    entries, size = [], 0
    for entry in _entries(root):
        entries.append(entry)
        with suppress(OSError):
            size += entry.stat(follow_symlinks=False).st_size
        if len(entries) > MAX_FILES or size > MAX_BYTES:
            raise NeedsConfinement(
                f"The working folder {root} is too large to copy for a test: the limit is "
                f"{MAX_FILES:,} files and {MAX_BYTES // 2**20} MiB. Work in a smaller folder, "
                "or on Linux with bubblewrap 0.11 or later, which needs no copy."
            )
    return entries


def _entries(root: Path) -> Iterator[os.DirEntry[str]]:
    """Each folder comes before what it holds."""
    waiting = [str(root)]
    while waiting:
        with suppress(OSError), os.scandir(waiting.pop()) as listing:
            for entry in filter(_is_wanted, listing):
                yield entry
                if entry.is_dir(follow_symlinks=False) and not _holds_packages(entry):
                    waiting.append(entry.path)


def _is_wanted(entry: os.DirEntry[str]) -> bool:
    is_folder = entry.is_dir(follow_symlinks=False)
    if entry.name == ".git":  # as a file or a link, it would lead git to the real repository
        return is_folder
    if entry.name in _CACHES:
        return False
    if is_folder:  # the temporary folder, with our own scratch folders, may be in here
        return not (entry.name.startswith(PREFIX) and _is_temporary(Path(entry.path).parent))
    return entry.is_symlink() or entry.is_file()  # and so no socket, pipe or device


def _is_temporary(folder: Path) -> bool:
    return str(folder) == os.path.realpath(tempfile.gettempdir())


def _holds_packages(folder: os.DirEntry[str]) -> bool:
    """Whether it is node_modules, a virtual environment or a conda environment."""
    marks = (os.path.join(folder, name) for name in ("pyvenv.cfg", "conda-meta"))
    return folder.name == "node_modules" or any(map(os.path.exists, marks))


def _link_target(link: Path, root: Path, copy: Path) -> Path:
    """A link into the working folder leads into the copy. Any other leads where it did."""
    written = link.readlink()
    named = Path(os.path.normpath(link.parent / written))
    if not written.is_absolute() and named.is_relative_to(root):
        return written
    target = Path(os.path.realpath(link))
    if target.is_relative_to(root):
        return copy / target.relative_to(root)
    return named
