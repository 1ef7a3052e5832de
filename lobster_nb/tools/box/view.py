"""What the programs of a run see of the files: the real ones, a layer over them, or a copy."""

from __future__ import annotations

import os
import re
import shutil
import stat
import tempfile
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, closing, suppress
from pathlib import Path

from lobster_nb import files
from lobster_nb.engine.ports import Caller, Cancel
from lobster_nb.errors import BoxError, LobsterError
from lobster_nb.language.shell.programs import inline_script_index
from lobster_nb.tools.box.changes import IGNORED_NAMES, Touched, stamp_of
from lobster_nb.tools.box.levels import shared_walls, walls_round
from lobster_nb.tools.box.mounts import Mounts, writable_folders
from lobster_nb.tools.box.walls import Walls, bubblewrap_walls
from lobster_nb.tools.real.processes import PREFIX, SHELL, LocalSession, Processes
from lobster_nb.tools.real.tools import login_shell
from lobster_nb.tools.secrets.detection import PROFILES

_LOGIN_MS = 10_000
_LOGIN_PATHS: dict[tuple[object, ...], str] = {}


class View:
    """The real files. With walls they can only be read. `Layer` and `Copy` take writes too."""

    def __init__(self, walls: Walls | None = None, shared: Path | None = None) -> None:
        self.walls = walls
        self.shared = shared  # a folder that both Python and the programs can write

    def processes(self) -> Processes:
        return Processes(self.walls.start if self.walls else LocalSession)

    def placed(self, caller: Caller) -> Caller:
        """The caller with the folder and the variables that it has in this view."""
        if self.shared is None:
            return caller
        # Bash's long here-documents, and `sort`, need somewhere to write.
        return caller._replace(env={**caller.env, "TMPDIR": str(self.shared)})

    def place_of(self, real: Path) -> Path:
        """The path by which programs reach what stands for a real file."""
        return real

    def real_path(self, place: Path) -> Path:
        """The reverse of `place_of`."""
        return place


def read_only_view() -> View:
    """It has no walls if this machine gives none."""
    return View(*shared_walls() or ())


class WritableView(View):
    """A view whose changes are thrown away. It has walls once it is open."""

    walls: Walls
    shared: Path
    masks_folder: Path  # where masks are written, at their full paths, before it opens

    def open(self, resources: ExitStack, mask_mounts: list[str]) -> None:
        """Raise the walls, and put what must be undone in `resources`."""
        raise NotImplementedError

    def can_write(self, place: Path) -> bool:
        raise NotImplementedError

    def touched(self) -> Touched:
        raise NotImplementedError


def system_program(name: str) -> str | None:
    """Where a program is installed. Relative folders on PATH could hold anybody's script."""
    folders = [each for each in os.get_exec_path() if os.path.isabs(each)]
    return shutil.which(name, path=os.pathsep.join([*folders, os.defpath]))


def plain_shell(env: Mapping[str, str]) -> str:
    """LOBSTER_SHELL if our reader knows its grammar, or else /bin/sh."""
    chosen = env.get("LOBSTER_SHELL", "").strip()
    is_known = inline_script_index([chosen, "-c", ""]) is not None
    return (is_known and system_program(chosen)) or SHELL


def login_path(env: Mapping[str, str], view: View | None = None) -> str:
    """The PATH that a step with these variables has, once its shell has read the profile.

    The shell is asked once, and again only when its surroundings or a profile have changed.
    """
    asked = {**os.environ, "PATH": env.get("PATH", os.defpath)}
    if env.get("LOBSTER_SHELL") != asked.get("LOBSTER_SHELL"):
        asked["LOBSTER_SHELL"] = plain_shell(env)
    home = asked.get("HOME", "")
    edited = [_time_of(os.path.join(home, name)) for name in PROFILES]
    key = asked.get("LOBSTER_SHELL"), asked["PATH"], home, *edited
    if key not in _LOGIN_PATHS:
        if view is None and (view := read_only_view()).walls is None:
            return asked["PATH"]  # a profile may start anything
        cancel = Cancel().after(_LOGIN_MS, LobsterError("The login shell did not answer."))
        argv = login_shell('printf "\\n%s" "$PATH"', asked)  # a profile may print too
        try:
            said = (
                view.processes().run(argv, Caller(("PATH",), asked, {}, Path("/"), cancel)).stdout
            )
        except LobsterError:
            said = ""
        _LOGIN_PATHS[key] = said.rpartition("\n")[2] or asked["PATH"]
    return _LOGIN_PATHS[key]


def _time_of(path: str) -> int | None:
    try:
        return os.stat(path).st_mtime_ns
    except OSError:
        return None


class Layer(WritableView):
    """The view of the confined level: the real paths, with every write in a layer on top.

    The layer's "upper" folders hold each file that was added or opened for writing. A deleted file
    or folder is a character device there. A folder that was deleted and made again is marked as
    opaque, which hides all that the real one holds.
    """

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
        # Temporary files are no changes, and a mount inside another has an upper folder of its own.
        self._skipped = {str(folder) for folder in (*temporary, *mounts.uppers)}
        self._parts: list[tuple[str, str]] = []  # each watched folder, and where its changes are
        for folder in watched:
            for real, upper in mounts.uppers.items():
                if folder.is_relative_to(real):
                    self._parts.append((str(folder), str(upper / folder.relative_to(real))))
                elif real.is_relative_to(folder) and not _is_left_out(real, folder, temporary):
                    self._parts.append((str(real), str(upper)))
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
    """The view of the copied level: a copy of the working folder, in walls that grant only that.

    The copy keeps its whole path below a scratch folder. Round it lie HOME and the folders above
    it, mostly as links to the real files. So `~/file` and `../file` can be read, as in a real run.
    """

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
        is_ours = entry.name.startswith(PREFIX)
        return not is_ours or os.path.dirname(entry.path) != os.path.realpath(tempfile.gettempdir())
    return entry.is_symlink() or entry.is_file()  # and so no socket, pipe or device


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
