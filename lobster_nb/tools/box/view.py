"""What the programs of a run see of the files: a fresh working folder, HOME and /tmp.

Both levels lay these out in the same way below one scratch folder, and the rest of the machine can
be read where it is. The working folder is a copy. Only a large one at the confined level is a layer
over the real folder instead, which costs nothing to make but cannot be used twice.
"""

from __future__ import annotations

import os
import re
import stat
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, closing, suppress
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from lobster_nb.engine.ports import Caller
from lobster_nb.errors import BoxError
from lobster_nb.tools.box.changes import IGNORED_NAMES, Touch, Touched, as_cloned
from lobster_nb.tools.box.clone import (
    FOLDER,
    Clone,
    Entry,
    Software,
    entry_of,
    git_folder_of,
    program_folders,
)
from lobster_nb.tools.box.levels import Ability, shared_walls, walls_round
from lobster_nb.tools.box.tree import Tree, make
from lobster_nb.tools.box.walls import Walls, bubblewrap_walls
from lobster_nb.tools.machine import real_home
from lobster_nb.tools.real.processes import LocalSession, Processes, make_scratch, remove_scratch

MAX_FILES = 20_000
MAX_BYTES = 500 * 2**20
# Each step looks through a whole copy for its changes, so above this a layer is quicker.
_FEW_FILES, _FEW_BYTES = 1_000, 20 * 2**20
_TMP = Path(os.path.realpath("/tmp"))
_THROWN_AWAY_WHEN_CONFINED = (_TMP, Path("/dev"), Path("/run"), Path("/proc"))


class View:
    """The real files. With walls they can only be read."""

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

    def search_path(self, path: str) -> str:
        """A PATH as it reads here."""
        return path


def read_only_view() -> View:
    """It has no walls if this machine gives none."""
    return View(*shared_walls() or ())


class TooLarge(BoxError):
    """The working folder cannot be copied."""


class Shape(NamedTuple):
    """All that is fixed once a view's walls stand. A view can serve any run that asks the same."""

    ability: Ability
    root: Path
    top: Path
    home: Path
    folder: str  # as `Machine` has it
    watches_all: bool  # whether the supervisor sees every path that a program names
    in_tmp: tuple[Path, ...]  # the entries of the real /tmp that a run cannot do without


def shape_for(ability: Ability, clone: Clone, folder: str, *, watches_all: bool) -> Shape:
    needed = [clone.top, real_home(), _scratch_parent(clone.top), *clone.included]
    in_tmp = {
        _TMP / path.relative_to(_TMP).parts[0]
        for path in (*needed, *program_folders())
        if _TMP in path.parents and os.path.exists(path)
    }
    is_watching = watches_all and ability.level != "unconfined"
    return Shape(
        ability, clone.root, clone.top, real_home(), folder, is_watching, (*sorted(in_tmp),)
    )


def _scratch_parent(top: Path) -> Path:
    temporary = Path(os.path.realpath(tempfile.gettempdir()))
    return _TMP if temporary.is_relative_to(top) else temporary


@lru_cache(maxsize=1)
def is_small(clone: Clone) -> bool:
    size = 0
    for count, (_, entry) in enumerate(clone.walk(clone.top)):
        size += entry.size if isinstance(entry, Entry) else 0
        if count > _FEW_FILES or size > _FEW_BYTES:
            return False
    return True


class FreshView(View):
    """A view whose changes are thrown away. The working folder is a copy."""

    walls: Walls
    shared: Path

    def __init__(self, shape: Shape, clone: Clone) -> None:
        self.shape = shape
        self.is_confined = shape.ability.level == "confined"
        with ExitStack() as self._resources:
            self.scratch = make_scratch(_scratch_parent(shape.top))
            self._resources.callback(remove_scratch, self.scratch)
            parts = [self.scratch / name for name in ("own", "home", "work", "tmp", "shm")]
            self.shared, self.home, _, self.tmp, self._shared_memory = parts
            for folder in parts:
                folder.mkdir()
            self._tree = Tree(parts[1:])
            self.top = self._place_of_top()
            # At the confined level the real path shows the box too, so the real files lie aside.
            self._real_top = self.scratch / "real" if self.is_confined else shape.top
            self._pairs = sorted(
                {shape.home: self.home, shape.top: self.top}.items(),
                key=lambda pair: -len(pair[0].parts),
            )
            self._software: set[str] = set()
            self._clone: Clone | None = None
            self.fill(clone)
            self.walls = self._resources.enter_context(closing(self._raise_walls()))
            self._top_inode = self.top.stat().st_ino
            self._resources = self._resources.pop_all()

    def _place_of_top(self) -> Path:
        """The case's folder is the working folder's. A repository round it keeps its own layout."""
        shape = self.shape
        place = self.scratch / re.sub(r"^~(?=/|$)|^", _first_folder, shape.folder, count=1)
        inner = shape.root.relative_to(shape.top).parts
        if (
            inner
            and place.parts[-len(inner) :] == inner
            and len(Path(shape.folder).parts) > len(inner)
        ):
            return Path(*place.parts[: -len(inner)])
        return place

    def close(self) -> None:
        self._resources.close()

    # Filling it, and putting it back.

    def fill(self, clone: Clone) -> None:
        """Make the files as this clone has them. Only those that differ are written."""
        if clone is not self._clone:
            entries = self._entries_for(clone)
            if entries != self._tree.entries:
                self._tree.become(entries, self._mount_points)
            self._clone = clone

    def put_back(self) -> bool:
        """Undo all that a run did. False if the view cannot serve another."""
        try:
            self.walls.end_processes()
            if not self.walls.is_running or self.top.stat().st_ino != self._top_inode:
                return False
            self._tree.become(self._tree.entries, self._mount_points)
        except (OSError, BoxError):
            return False
        return True

    @property
    def _mount_points(self) -> set[str]:
        return {str(self.tmp / each.name) for each in self._kept_in_tmp if self.is_confined}

    @property
    def _kept_in_tmp(self) -> set[Path]:
        own = [self.scratch] if self.scratch.parent == _TMP else []
        return {*self.shape.in_tmp, *own}

    def _entries_for(self, clone: Clone) -> dict[str, Entry]:
        entries: dict[str, Entry] = {}
        self._software, size = set(), 0
        for start in (clone.top, *clone.included):
            self._add_folders_above(start, clone, entries)
            for place, entry in self._entries_below(start, clone):
                entries[place] = entry
                size += entry.size
                if len(entries) > MAX_FILES + len(self._software) * 2000 or size > MAX_BYTES:
                    raise TooLarge(
                        f"{start} is too large to copy: the limit is {MAX_FILES:,} files and "
                        f"{MAX_BYTES // 2**20} MiB, without what git ignores. Work in a smaller "
                        "folder, or on Linux with bubblewrap 0.11 or later, which needs no copy."
                    )
        for repository in clone.repositories:
            for path, entry in git_folder_of(repository, clone, self._real_top):
                entries[str(self.place_of(Path(path)))] = entry
        if not self.is_confined and self.shape.watches_all:
            for real in self._kept_in_tmp:
                entries[str(self.tmp / real.name)] = Entry(stat.S_IFLNK, str(real))
        return entries

    def _included_place(self, real: Path) -> Path | None:
        """A path beside the working folder lies beside its copy. One further off is read in place."""
        if (place := self.place_of(real)) != real:
            return place
        if real.is_relative_to(self.shape.top.parent) and self.top != self.home:
            return self.top.parent / real.relative_to(self.shape.top.parent)
        return None

    def _add_folders_above(self, start: Path, clone: Clone, entries: dict[str, Entry]) -> None:
        place = self._included_place(start)
        for folder in reversed(place.parents) if place else ():
            if self.scratch in folder.parent.parents:
                entries.setdefault(str(folder), FOLDER)

    def _entries_below(self, start: Path, clone: Clone) -> Iterator[tuple[str, Entry]]:
        top = self._included_place(start)
        if top is None:
            return
        for real, entry in clone.walk(start):
            place = str(top) + real[len(str(start)) :]
            if isinstance(entry, Software):
                # The folder itself is no link, or `node_modules/` in .gitignore would miss it.
                self._software.add(place)
                yield place, FOLDER
                readable = self._readable(Path(real))
                for name in set(os.listdir(real)) - IGNORED_NAMES:
                    yield f"{place}/{name}", Entry(stat.S_IFLNK, f"{readable}/{name}")
            elif stat.S_ISLNK(entry.mode):
                yield place, entry._replace(source=self._link_target(Path(real), entry.source))
            else:
                yield place, entry

    def _readable(self, real: Path) -> Path:
        """Where programs can read a real file itself."""
        if real.is_relative_to(self.shape.top):
            return self._real_top / real.relative_to(self.shape.top)
        return real

    def _link_target(self, link: Path, written: str) -> str:
        """A link into the working folder leads into the copy. Any other leads where it did."""
        named, top = Path(os.path.normpath(link.parent / written)), self.shape.top
        if not os.path.isabs(written) and named.is_relative_to(top):
            return written
        target = Path(os.path.realpath(link))
        return str(self.place_of(target) if target.is_relative_to(top) else named)

    # The walls.

    def _raise_walls(self) -> Walls:
        if not self.is_confined:
            walls = walls_round(self.scratch, listeners=1, watches_all=self.shape.watches_all)
            assert walls, "the self-test has passed"
            return walls
        self._real_top.mkdir()
        mounts = ["--tmpfs", "/run", *_links_in_run(), "--bind", self._shared_memory, "/dev/shm"]
        mounts += ["--bind", self.tmp, _TMP]
        for real in self.shape.in_tmp:
            mounts += ["--ro-bind", real, real]
        for real in (self.shape.top, self.shape.home):  # they may lie in a folder that we covered
            if real.is_relative_to("/run") or real.is_relative_to("/dev"):
                mounts += ["--ro-bind", real, real]
        mounts += ["--bind", self.scratch, self.scratch]
        mounts += ["--ro-bind", self.shape.top, self._real_top, *self._folder_mounts()]
        return bubblewrap_walls(
            self.shape.ability.bubblewrap,
            list(map(str, mounts)),
            self.scratch,
            watches_all=self.shape.watches_all,
            has_layer=isinstance(self, Layer),
        )

    def _folder_mounts(self) -> list[str | Path]:
        """So that a step that names the working folder by its full path gets the box's."""
        if self.scratch.is_relative_to(self.shape.top):
            return []
        return ["--bind", self.top, self.shape.top]

    # Paths.

    def place_of(self, real: Path) -> Path:
        if real.is_absolute() and not real.is_relative_to(self.scratch):
            for resolve in (os.path.normpath, os.path.realpath):
                path = Path(resolve(real))
                for folder, place in self._pairs:
                    if path.is_relative_to(folder) and folder != Path("/"):
                        return place / path.relative_to(folder)
        return real

    def real_path(self, place: Path) -> Path:
        for folder, own in ((self.shape.top, self.top), (self.shape.home, self.home)):
            if place.is_relative_to(own):
                return folder / place.relative_to(own)
        return place

    def search_path(self, path: str) -> str:
        """Programs that are installed in the real HOME stay where they are."""
        top = f"{self.shape.top}/"
        return os.pathsep.join(
            str(self.place_of(Path(each))) if f"{each}/".startswith(top) else each
            for each in path.split(os.pathsep)
        )

    def placed(self, caller: Caller) -> Caller:
        cwd = self.place_of(caller.cwd)
        ours = {"HOME": str(self.home), "TMPDIR": str(self.tmp), "PWD": str(cwd)}
        ours["PATH"] = self.search_path({**caller.env, **caller.declared}.get("PATH", os.defpath))
        ours["GIT_CEILING_DIRECTORIES"] = str(self.top.parent)
        declared = {name: text for name, text in caller.declared.items() if name not in ours}
        return caller._replace(cwd=cwd, env={**caller.env, **ours}, declared=declared)

    def stands_for(self, path: str) -> str | None:
        """The box's own place for a path in /tmp or /dev/shm, unless a mount has seen to that."""
        if self.is_confined or path.startswith(f"{self.scratch}/"):
            return None
        if path.startswith("/dev/shm/"):
            return f"{self._shared_memory}{path.removeprefix('/dev/shm')}"
        is_in_tmp = self.shape.watches_all and f"{path}/".startswith("/tmp/")
        if is_in_tmp and _TMP / path[5:].partition("/")[0] not in self._kept_in_tmp:
            return f"{self.tmp}{path.removeprefix('/tmp')}"
        return None

    def can_write(self, path: str) -> bool:
        """Whether the walls let a program change this path, as it would name it."""
        place = Path(os.path.normpath(path))
        if self.is_confined and not place.is_relative_to(self.scratch):
            if place.is_relative_to(self.shape.top):
                place = self.place_of(place)
            elif any(map(place.is_relative_to, _THROWN_AWAY_WHEN_CONFINED)):
                return not any(map(place.is_relative_to, self._kept_in_tmp))
        place = Path(os.path.realpath(place))
        return place.is_relative_to(self.scratch) and not place.is_relative_to(self._real_top)

    def has(self, real: Path) -> bool:
        """Whether programs find anything in this file's place."""
        return bool(self.walls.ask("exists", os.fsencode(self.place_of(real))))

    def files_named(self, name: str) -> list[Path]:
        """The real paths of the working folder's files that have this name, at any depth."""
        places = (place for place in self._tree.entries if place.endswith(f"/{name}"))
        return [self.real_path(Path(place)) for place in places if "/.git/" not in place]

    def touched(self) -> Touched:
        return self._touched_in_copies(self._pairs)

    def _touched_in_copies(self, folders: list[tuple[Path, Path]]) -> dict[str, Touch]:
        found, inner = {}, str(self._place_of_top())
        for real, top in folders:
            for place, is_there in self._tree.touched(str(top), self._software, inner):
                entry = self._tree.entries.get(place)
                before = entry and _original(place, entry, real, top)
                found[str(real) + place[len(str(top)) :]] = Touch(
                    before, place if is_there else None
                )
        return found


def _first_folder(tilde: re.Match[str]) -> str:
    return "home" if tilde[0] else "work/"


def _original(place: str, entry: Entry, real: Path, top: Path) -> str:
    """Where the content lies with which a place began."""
    if stat.S_ISLNK(entry.mode) or not entry.source:
        return str(real) + place[len(str(top)) :]
    return entry.source


def _links_in_run() -> Iterator[str]:
    """Most of a machine's sockets are in /run, so it is covered. Some programs lie behind its links."""
    with suppress(OSError), os.scandir("/run") as listing:
        for entry in listing:
            if entry.is_symlink():
                yield from ("--symlink", os.readlink(entry), entry.path)


class Layer(FreshView):
    """A large working folder at the confined level: the real one, with two layers over it.

    The first hides what a clone lacks, by a "whiteout" in the place of each. The second, the upper
    one, takes the writes. It holds each file that was added or opened for writing. A deleted file or
    folder is a whiteout there too. A folder that was deleted and made again is marked as opaque,
    which hides all that the real one holds.
    """

    def fill(self, clone: Clone) -> None:
        layers = make_scratch(self.shape.ability.layers_parent)
        self._resources.callback(remove_scratch, layers)
        self._cover, self._upper, self._work = (
            layers / name for name in ("cover", "upper", "work")
        )
        for part in (self._cover, self._upper, self._work):
            part.mkdir()
        self._clone, top = clone, str(clone.top)
        covered = [self._cover / os.path.relpath(path, top) for path in clone.to_cover()]
        for place in covered:
            place.parent.mkdir(parents=True, exist_ok=True)
            os.mknod(place, stat.S_IFCHR)
        for repository in clone.repositories:
            for path, entry in git_folder_of(repository, clone, self._real_top):
                make(str(self._upper) + path[len(top) :], entry)
        for layer in (self._cover, self._upper):  # a folder has the mode and time of its top layer
            for folder, _, _ in os.walk(layer):
                real = entry_of(top + folder[len(str(layer)) :])
                if real and real.modified_ns and stat.S_ISDIR(real.mode):
                    os.chmod(folder, stat.S_IMODE(real.mode) | stat.S_IRWXU)
                    os.utime(folder, ns=(real.modified_ns, real.modified_ns))
        entries: dict[str, Entry] = {}
        for start in (
            clone.top,
            *(each for each in clone.included if clone.top not in each.parents),
        ):
            self._add_folders_above(start, clone, entries)
            entries.update(self._entries_below(start, clone) if start != clone.top else ())
        # A layer can be mounted only once. It keeps the real path if the folder's name allows.
        if self.top.name == clone.top.name and self.top != self.home:
            entries[str(self.top)] = Entry(stat.S_IFLNK, top)
            self.top = clone.top
            self._pairs = [(real, real if real == self.top else own) for real, own in self._pairs]
        else:
            entries[str(self.top)] = FOLDER
        self._tree.become(entries)

    def _folder_mounts(self) -> list[str | Path]:
        lower: list[str | Path] = ["--overlay-src", self.shape.top, "--overlay-src", self._cover]
        return [*lower, "--overlay", self._upper, self._work, self.top]

    def put_back(self) -> bool:
        return False

    def can_write(self, path: str) -> bool:
        return Path(os.path.normpath(path)).is_relative_to(self.top) or super().can_write(path)

    def files_named(self, name: str) -> list[Path]:
        """Only those near the top, since a search would take long. Others are met as they start."""
        root = self.shape.root
        return [each for each in (root / name, *root.glob(f"*/{name}")) if self._had(str(each))]

    def _had(self, real: str) -> bool:
        return bool(self._clone and os.path.lexists(real) and not self._clone.lacks(Path(real)))

    def touched(self) -> Touched:
        found = self._touched_in_copies([each for each in self._pairs if each[1] != self.top])
        for real, place in self._touched(str(self.shape.top), str(self._upper), is_hidden=False):
            had = real if self._had(real) else None
            # A folder is in the upper layer as soon as anything inside it is.
            if not (had and place and os.path.isdir(place) and _same_mode(had, place)):
                found[real] = Touch(had, place)
            else:
                found.pop(real, None)
        return found

    def _touched(self, real: str, upper: str, is_hidden: bool) -> Iterator[tuple[str, str | None]]:
        """Later pairs win. `is_hidden` says that the real files here are known to be gone."""
        try:
            mode = os.lstat(upper).st_mode
        except OSError:
            return
        is_folder = stat.S_ISDIR(mode)
        if not is_hidden and (not is_folder or _is_opaque(upper)):
            assert self._clone
            yield from ((path, None) for path, _ in self._clone.walk(Path(real)))
            is_hidden = True
        if not stat.S_ISCHR(mode) and upper != str(self._upper):
            yield real, upper
        if is_folder:
            with suppress(OSError), os.scandir(upper) as listing:
                for entry in listing:
                    if entry.name not in IGNORED_NAMES:
                        yield from self._touched(f"{real}/{entry.name}", entry.path, is_hidden)


def _is_opaque(upper: str) -> bool:
    try:
        return os.getxattr(upper, "user.overlay.opaque") == b"y"
    except OSError:
        return False


def _same_mode(one: str, other: str) -> bool:
    return as_cloned(os.lstat(one).st_mode) == as_cloned(os.lstat(other).st_mode)
