"""The mounts that make a throwaway view of this machine's files.

Every folder is seen at its real path. Most are seen through an overlay, which shows the real files
and sends each change to an "upper" folder of ours. Only the working folder, HOME and the temporary
folders get an upper folder, and the rest is read-only.

Why are the read-only folders overlays too, and not plain binds? A Unix socket under a bind can
still be connected to, which would reach a real database or Docker. One under an overlay cannot.
And an overlay can take one more layer, the masks, which put mocks in place of programs.

A folder with another mount below it cannot be overlaid. It is rebuilt from its entries instead, and
the same choice is made for each of those. `/` is always such a folder.
"""

from __future__ import annotations

import os
import re
import shutil
import stat
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from lobster_nb.errors import BoxError
from lobster_nb.tools.real.processes import PREFIX

_SPECIAL = frozenset(map(Path, ("/dev", "/proc", "/sys", "/run")))
# Overlaying other kinds, such as FAT or an automounter's folder, can fail.
_OVERLAID_KINDS = re.compile(r"ext\d|xfs|btrfs|zfs|f2fs|bcachefs|tmpfs|overlay|squashfs|nfs4?")
# Each entry of a rebuilt folder costs a mount, so a read-only one with more is bound as it is.
_MAX_REBUILT_ENTRIES = 60
# In a rebuilt folder that can be written, a file up to this size is copied. Others are read-only.
_MAX_COPIED_BYTES = 2**20
_MAX_OPTIONS = 8900  # bubblewrap takes 9,000 arguments, and a run needs a few more


def writable_folders(root: Path) -> tuple[Path, ...]:
    """The working folder, HOME and the temporary folders, in this order."""
    temporary = os.environ.get("TMPDIR") or "/tmp"
    named = str(root), os.path.expanduser("~"), temporary, "/tmp", "/var/tmp"
    return tuple(Path(os.path.realpath(each)) for each in named)


def mount_kinds() -> dict[Path, str]:
    """Each mount point of this machine, with its kind of file system."""
    kinds = {}
    with open("/proc/self/mounts", "rb") as mounts:
        for line in mounts:
            _, point, kind, *_ = line.split()
            point = re.sub(rb"\\([0-7]{3})", lambda octal: bytes([int(octal[1], 8)]), point)
            kinds[Path(os.fsdecode(point))] = kind.decode()
    return kinds


class Mounts:
    """Works out bubblewrap's options, and makes the folders in `scratch` that they name."""

    def __init__(self, scratch: Path, writable: Iterable[Path]) -> None:
        self.options: list[str] = []
        self.uppers: dict[Path, Path] = {}  # by the real folder whose changes each holds
        self._scratch = scratch
        self._masks = scratch / "masks"
        self._writable = {folder for folder in writable if os.path.isdir(folder)}
        self._kinds = mount_kinds()
        # The kernel refuses layers that hold one another, so our own folder counts as a mount.
        self._holders = {parent for point in (*self._kinds, scratch) for parent in point.parents}
        (scratch / "empty").mkdir()
        self._rebuild(Path("/"), Path("/") in self._writable)
        self.options += ["--dev", "/dev", "--proc", "/proc", "--ro-bind-try", "/sys", "/sys"]
        self._cover_run()
        for special in _SPECIAL:
            self._add_writable_below(special)
        if len(self.options) > _MAX_OPTIONS:
            crowded = Counter(folder.parent for folder in self.uppers).most_common(1)[0][0]
            raise BoxError(
                f"{crowded} has a mount below it, so each folder in it needs a mount of its own, "
                "and there are more of them than bubblewrap can make"
            )

    def _add(self, *words: str | Path) -> None:
        self.options += map(str, words)

    def _mask_of(self, path: Path) -> Path:
        return self._masks / path.relative_to("/")

    def _cover_run(self) -> None:
        """Most of a machine's sockets are in /run."""
        self._add("--tmpfs", "/run")
        for link in filter(Path.is_symlink, _entries(Path("/run"))):
            self._add("--symlink", os.readlink(link), link)

    def _show_folder(self, folder: Path, is_writable: bool) -> None:
        is_writable = is_writable or folder in self._writable
        if not os.access(folder, os.R_OK | os.X_OK):
            self._add("--dir", folder)
        elif folder not in self._holders and (is_writable or self._can_be_overlaid(folder)):
            self._overlay(folder, is_writable)
            if is_writable:
                return
        elif is_writable or self._is_worth_rebuilding(folder):
            self._rebuild(folder, is_writable)
            return
        else:
            self._bind(folder)
        self._add_writable_below(folder)

    def _can_be_overlaid(self, folder: Path) -> bool:
        point = next((each for each in (folder, *folder.parents) if each in self._kinds), None)
        return point is not None and bool(_OVERLAID_KINDS.fullmatch(self._kinds[point]))

    def _is_worth_rebuilding(self, folder: Path) -> bool:
        return self._can_be_overlaid(folder) and len(_entries(folder)) <= _MAX_REBUILT_ENTRIES

    def _add_writable_below(self, folder: Path) -> None:
        below = {each for each in self._writable if folder in each.parents}
        for each in sorted(below):
            if below.isdisjoint(each.parents):
                self._show_folder(each, is_writable=True)

    def _overlay(self, folder: Path, is_writable: bool) -> None:
        masks = self._mask_of(folder)
        self._add("--overlay-src", folder)
        if masks.is_dir():
            self._add("--overlay-src", masks)
        elif not is_writable:  # a read-only overlay needs two layers
            self._add("--overlay-src", self._scratch / "empty")
        if is_writable:
            upper = self._new_upper(folder)
            self._lead_the_way(folder, upper)
            work = upper.with_suffix(".work")
            work.mkdir()
            self._add("--overlay", upper, work, folder)
        else:
            self._add("--ro-overlay", folder)

    def _lead_the_way(self, folder: Path, upper: Path) -> None:
        """Make the folders down to each writable one. The kernel cannot, if others own them."""
        for inner in self._writable:
            for step in (*reversed(inner.parents), inner):
                if folder in step.parents:
                    made = upper / step.relative_to(folder)
                    made.mkdir(exist_ok=True)
                    made.chmod(stat.S_IMODE(step.stat().st_mode) | stat.S_IRWXU)

    def _bind(self, folder: Path) -> None:
        """Show a folder read-only as it is, and only the parts with masks through overlays."""
        self._add("--ro-bind", folder, folder)
        for mask in _entries(self._mask_of(folder)):
            if mask.is_dir() and (folder / mask.name).is_dir():
                self._show_folder(folder / mask.name, is_writable=False)

    def _new_upper(self, folder: Path) -> Path:
        upper = self.uppers[folder] = self._scratch / f"upper-{len(self.uppers)}"
        upper.mkdir()
        upper.chmod(stat.S_IMODE(folder.stat().st_mode) | stat.S_IRWXU)
        return upper

    def _rebuild(self, folder: Path, is_writable: bool) -> None:
        upper = None
        if is_writable:
            upper = self._new_upper(folder)
            self._add("--bind", upper, folder)
        else:
            self._add("--dir", folder)
        sources = {path.name: path for path in _entries(folder)}
        for mask in _entries(self._mask_of(folder)):
            if not (mask.is_dir() and mask.name in sources):
                sources[mask.name] = mask
        for name, source in sorted(sources.items()):
            if folder / name not in _SPECIAL and not name.startswith(PREFIX):
                with suppress(OSError):  # it is unreadable, or has gone meanwhile
                    self._show_entry(source, folder / name, upper)

    def _show_entry(self, source: Path, path: Path, upper: Path | None) -> None:
        """Sockets, named pipes and devices are left out."""
        details = source.lstat()
        is_file = stat.S_ISREG(details.st_mode)
        if stat.S_ISLNK(details.st_mode):
            self._add("--symlink", os.readlink(source), path)
        elif stat.S_ISDIR(details.st_mode) and source == path:
            self._show_folder(path, upper is not None)
        elif is_file and upper and details.st_size <= _MAX_COPIED_BYTES:
            shutil.copy2(source, upper / path.name)
        elif is_file or stat.S_ISDIR(details.st_mode):
            self._add("--ro-bind-try", source, path)


def _entries(folder: Path) -> list[Path]:
    try:
        return list(folder.iterdir())
    except OSError:
        return []
