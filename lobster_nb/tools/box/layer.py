"""The view of the confined level: the real paths, with every write in a layer on top.

The layer's "upper" folders hold each file that was added or opened for writing. A deleted file or
folder is a character device there. A folder that was deleted and made again is marked as opaque,
which hides all that the real one holds.
"""

from __future__ import annotations

import os
import stat
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, closing, suppress
from pathlib import Path

from lobster_nb.engine.ports import Caller
from lobster_nb.tools.box.changes import IGNORED_NAMES, Touched
from lobster_nb.tools.box.mounts import Mounts, writable_folders
from lobster_nb.tools.box.view import WritableView
from lobster_nb.tools.box.walls import bubblewrap_walls


class Layer(WritableView):
    def __init__(self, root: Path, scratch: Path, bubblewrap: str) -> None:
        self._scratch = scratch
        self._bubblewrap = bubblewrap
        self._writable = writable_folders(root)
        self.shared = scratch / "shared"
        self.shared.mkdir()
        self.masks_folder = scratch / "masks"

    def open(self, resources: ExitStack, mask_mounts: list[str]) -> None:
        root, home, *temporary = self._writable
        watched = [root] if home in (root, *temporary, Path("/")) else [root, home]
        mounts = Mounts(self._scratch, self._writable)
        self._uppers = _UpperFolders(mounts.uppers, watched, temporary)
        options = [*mounts.options, *mask_mounts, "--bind", str(self.shared), str(self.shared)]
        if Path("/") not in self._writable:
            options += ["--remount-ro", "/"]
        walls = bubblewrap_walls(self._bubblewrap, options, has_layer=True)
        self.walls = resources.enter_context(closing(walls))

    def placed(self, caller: Caller) -> Caller:
        return caller

    def can_write(self, place: Path) -> bool:
        return any(map(place.is_relative_to, self._writable))

    def touched(self) -> Touched:
        return self._uppers.touched_files()


class _UpperFolders:
    """The parts of the upper folders that stand for the watched folders.

    A temporary folder inside a watched one is left out.
    """

    def __init__(
        self, uppers: Mapping[Path, Path], watched: Iterable[Path], temporary: Iterable[Path]
    ) -> None:
        # A mount inside another has an upper folder of its own.
        self._skipped = {str(folder) for folder in (*temporary, *uppers)}
        self._parts: list[tuple[str, str]] = []  # each real folder, and where its changes are
        for folder in watched:
            for real, upper in uppers.items():
                if folder.is_relative_to(real):
                    self._parts.append((str(folder), str(upper / folder.relative_to(real))))
                elif real.is_relative_to(folder) and not _is_left_out(real, folder, temporary):
                    self._parts.append((str(real), str(upper)))

    def touched_files(self) -> Touched:
        found: dict[str, str | None] = {}
        for real, upper in self._parts:
            found.update(_touched(real, upper, self._skipped, is_hidden=False))
        return found


def _is_left_out(path: Path, folder: Path, temporary: Iterable[Path]) -> bool:
    if not IGNORED_NAMES.isdisjoint(path.relative_to(folder).parts):
        return True
    return any(folder in each.parents and path.is_relative_to(each) for each in temporary)


def _touched(
    real: str, upper: str, skipped: set[str], is_hidden: bool
) -> Iterator[tuple[str, str | None]]:
    """Later pairs win. `is_hidden` says that the real files here are known to be gone."""
    try:
        mode = os.lstat(upper).st_mode
    except OSError:
        return
    is_folder = stat.S_ISDIR(mode)
    if not is_hidden and (not is_folder or _is_opaque(upper)):
        yield from ((path, None) for path in _real_files(real))
        is_hidden = True
    if is_folder:
        with suppress(OSError), os.scandir(upper) as listing:
            for entry in listing:
                real_entry = os.path.join(real, entry.name)
                if entry.name not in IGNORED_NAMES and real_entry not in skipped:
                    yield from _touched(real_entry, entry.path, skipped, is_hidden)
    elif not stat.S_ISCHR(mode):
        yield real, upper


def _is_opaque(upper: str) -> bool:
    try:
        return os.getxattr(upper, "user.overlay.opaque") == b"y"
    except OSError:
        return False


def _real_files(path: str) -> Iterator[str]:
    if not os.path.isdir(path) or os.path.islink(path):
        yield path
        return
    with suppress(OSError):
        for name in os.listdir(path):
            if name not in IGNORED_NAMES:
                yield from _real_files(os.path.join(path, name))
