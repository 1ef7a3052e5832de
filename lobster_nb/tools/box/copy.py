"""The view of the copied level: a copy of the working folder, in walls that grant only that.

The copy keeps its whole path below a scratch folder. Round it lie HOME and the folders above it,
mostly as links to the real files. So `~/file` and `../file` can be read, as in a real run.
"""

from __future__ import annotations

import os
import re
import shutil
import tempfile
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack, closing, suppress
from pathlib import Path

from lobster_nb import files
from lobster_nb.engine.ports import Caller
from lobster_nb.errors import BoxError
from lobster_nb.tools.box.changes import IGNORED_NAMES, Touched, stamp_of
from lobster_nb.tools.box.levels import walls_round
from lobster_nb.tools.box.view import WritableView
from lobster_nb.tools.real.processes import PREFIX

# Each run, explored path and scenario makes a copy of its own, so one must be quick.
MAX_FILES = 20_000
MAX_BYTES = 500 * 2**20
_MAX_ENTRIES_ROUND_IT = 300
_MAX_HOME_FILE_BYTES = 2**20
_CACHES = IGNORED_NAMES - {".git"}
_KEYS = (".ssh", ".gnupg", ".aws")  # only linked to, so that no second copy of them exists
# These would lead programs back to the real HOME or the real repository.
_DROPPED_VARIABLES = re.compile(
    r"XDG_\w+_HOME|OLDPWD|GIT_(DIR|WORK_TREE|INDEX_FILE|COMMON_DIR|OBJECT_DIRECTORY)"
)


class Copy(WritableView):
    def __init__(self, root: Path, scratch: Path) -> None:
        self._root = root
        self._home = Path(os.path.realpath(os.path.expanduser("~")))
        self._scratch = self.shared = scratch
        self._mirror = self.masks_folder = scratch / "copy"
        self._linked = _copy_folder(root, self._mirrored(root))
        (scratch / "tmp").mkdir()
        if not self._home.is_relative_to(root):
            self._copy_home()
        for folder in {*root.parents, *self._home.parents}:
            if len(names := _names_in(folder)) <= _MAX_ENTRIES_ROUND_IT:
                for name in names:
                    with suppress(OSError):  # it is there already
                        self._mirrored(folder / name).symlink_to(folder / name)

    def _mirrored(self, real: Path) -> Path:
        return self._mirror / real.relative_to("/")

    def _copy_home(self) -> None:
        """Copy the small files near its top, where scripts keep their own, and link to the rest."""
        self._mirrored(self._home).mkdir(parents=True, exist_ok=True)
        waiting, room = deque([self._home]), _MAX_ENTRIES_ROUND_IT
        while waiting:
            folder = waiting.popleft()
            for real in map(folder.joinpath, _names_in(folder)):
                place = self._mirrored(real)
                if real == self._root or (real.name in _CACHES and real not in self._root.parents):
                    continue
                with suppress(OSError):
                    is_wanted = room > 0 and not real.is_symlink() and real.name not in _KEYS
                    if real in self._root.parents or (
                        is_wanted and real.is_dir() and len(_names_in(real)) < room
                    ):
                        room -= len(_names_in(real))
                        place.mkdir(exist_ok=True)
                        waiting.append(real)
                    elif real.is_symlink():
                        place.symlink_to(_link_target(real, self._root, self._mirrored(self._root)))
                    elif real.is_file() and real.stat().st_size <= _MAX_HOME_FILE_BYTES:
                        shutil.copy2(real, place)
                    else:
                        place.symlink_to(real)

    def open(self, resources: ExitStack, mask_mounts: list[str]) -> None:
        self._as_copied = {real: stamp_of(place) for real, place in self._files()}
        walls = walls_round(self._scratch, listeners=1)
        assert walls, "the self-test has passed"
        self.walls = resources.enter_context(closing(walls))

    def place_of(self, real: Path) -> Path:
        for path in (Path(os.path.normpath(real)), Path(os.path.realpath(real))):
            is_mirrored = path.is_relative_to(self._root) or path.is_relative_to(self._home)
            if is_mirrored and path.is_absolute() and not path.is_relative_to(self._scratch):
                return self._mirrored(path)
        return real

    def real_path(self, place: Path) -> Path:
        return (
            "/" / place.relative_to(self._mirror) if place.is_relative_to(self._mirror) else place
        )

    def placed(self, caller: Caller) -> Caller:
        cwd = self.place_of(caller.cwd)
        path = {**caller.env, **caller.declared}.get("PATH", os.defpath).split(os.pathsep)
        ours = {
            "HOME": str(self._mirrored(self._home)),
            "TMPDIR": str(self._scratch / "tmp"),
            "PWD": str(cwd),
            "PATH": os.pathsep.join(
                str(self.place_of(Path(each))) if Path(each).is_relative_to(self._root) else each
                for each in path
            ),
            "GIT_CEILING_DIRECTORIES": str(self._mirrored(self._root).parent),
        }
        env, declared = (
            {
                name: text
                for name, text in variables.items()
                if name not in ours and not _DROPPED_VARIABLES.match(name)
            }
            for variables in (caller.env, caller.declared)
        )
        return caller._replace(cwd=cwd, env=env | ours, declared=declared)

    def can_write(self, place: Path) -> bool:
        return Path(os.path.realpath(place)).is_relative_to(self._scratch)

    def touched(self) -> Touched:
        present = dict(self._files())
        touched: dict[str, str | None] = dict.fromkeys(self._as_copied.keys() - present.keys())
        for real, place in present.items():
            if self._as_copied.get(real) != stamp_of(place):
                touched[real] = place
        return touched

    def _files(self) -> Iterator[tuple[str, str]]:
        """Each file and link whose changes count: its real path, and its place here."""
        skipped = {str(folder) for folder in (self._root, *self._linked)}
        tops = {self._root} if self._home.is_relative_to(self._root) else {self._root, self._home}
        waiting = [(str(top), str(self._mirrored(top))) for top in tops]
        while waiting:
            folder, place = waiting.pop()
            with suppress(OSError), os.scandir(place) as listing:
                for entry in listing:
                    real = os.path.join(folder, entry.name)
                    if entry.name in IGNORED_NAMES or real in skipped:
                        continue
                    if entry.is_dir(follow_symlinks=False):
                        waiting.append((real, entry.path))
                    else:
                        yield real, entry.path


def _names_in(folder: Path) -> list[str]:
    try:
        return sorted(name for name in os.listdir(folder) if not name.startswith(PREFIX))
    except OSError:
        return []


def _copy_folder(root: Path, copy: Path) -> list[Path]:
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
            raise BoxError(
                f"The working folder {root} is too large to copy: the limit is "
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
    return copy / target.relative_to(root) if target.is_relative_to(root) else named
