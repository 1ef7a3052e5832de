"""What a clone of the working folder would have, with the author's uncommitted work in it.

A test that reads a leftover of some real run passes for its author and fails for everybody else.
So a box holds only what git tracks, and the new files that it would. Installed software is the
exception, since a teammate installs that too. It is linked to and not copied, and so are git's
objects: each repository gets a small `.git` of its own that borrows them.
"""

from __future__ import annotations

import os
import re
import stat
import subprocess
import sys
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from lobster_nb import files
from lobster_nb.errors import BoxError
from lobster_nb.tools.box.changes import IGNORED_NAMES, as_cloned
from lobster_nb.tools.box.login import login_path, system_program
from lobster_nb.tools.machine import real_home
from lobster_nb.tools.real.processes import PREFIX

_PRIVATE_SETTINGS = re.compile(r"\.env(\.(?!example|sample|template|dist)[\w.-]+)?")
# What no clone has of a repository's settings: who the author is, and what leads to real files.
_OWN_GIT_SETTINGS = re.compile(
    r"(?im)^\[user\][^\[]*|^\s*(worktree(config)?|hookspath|fsmonitor|extraheader)\s*=.*\n"
    r"|(?<=://)[^/\s]*:[^/\s]*@"
)
# A copy has other inodes, which git would take for edits.
_GIT_SETTINGS_OF_A_COPY = "\n[core]\nbare = false\ncheckStat = minimal\ntrustctime = false\n"
_FOLDER = stat.S_IFDIR | 0o755


class Entry(NamedTuple):
    """One file, folder or link of a box. Two are equal if making them gives the same."""

    mode: int
    source: str = ""  # the real file to copy, or where a link leads
    data: bytes | None = None  # in place of a source
    size: int = 0
    modified_ns: int | None = None
    changed_ns: int = 0


FOLDER = Entry(_FOLDER)


class Software(NamedTuple):
    """A folder of installed programs, which the box shows read-only."""

    path: str


def entry_of(path: str) -> Entry | None:
    """None for a socket, a pipe or a device, and for what has just gone."""
    try:
        details = os.lstat(path)
        if stat.S_ISLNK(details.st_mode):
            return Entry(details.st_mode, os.readlink(path))
    except OSError:
        return None
    if stat.S_ISDIR(details.st_mode):
        return Entry(as_cloned(details.st_mode), path, modified_ns=details.st_mtime_ns)
    if stat.S_ISREG(details.st_mode):
        return Entry(
            as_cloned(details.st_mode),
            path,
            None,
            details.st_size,
            details.st_mtime_ns,
            details.st_ctime_ns,
        )
    return None


class Clone:
    """`top` is the repository round the working folder, or that folder if there is none."""

    def __init__(self, root: Path, included: Collection[str]) -> None:
        self.root = self.top = root
        self.included = [_existing(root, name) for name in included]
        self.hidden: set[str] = set()  # each with all that it holds
        self.repositories: list[Path] = []
        self._program_folders = program_folders()
        top = next((each for each in (root, *root.parents) if os.path.exists(each / ".git")), None)
        if top and self._hide_what_git_lacks(top) and not self.lacks(root):
            self.top = top
        else:  # there is no repository, or it ignores the whole working folder
            self.hidden, self.repositories = set(), []
            self._hide_private_files()
        for path in self.included:
            self.hidden = {each for each in self.hidden if not Path(each).is_relative_to(path)}

    def lacks(self, path: Path) -> bool:
        """Whether this real path is in the working folder or in HOME, and not in the box."""
        if any(map(path.is_relative_to, self.included)):
            return False
        if not self.hidden.isdisjoint(map(str, (path, *path.parents))):
            return not any(each.is_relative_to(path) for each in self.included)
        return not path.is_relative_to(self.top) and not self.top.is_relative_to(path)

    def walk(self, start: Path) -> Iterator[tuple[str, Entry | Software]]:
        """All that the box has of this path, by real path. A folder comes before what it holds."""
        waiting = [str(start)]
        while waiting:
            path = waiting.pop()
            entry = entry_of(path)
            if entry is None:
                continue
            if not stat.S_ISDIR(entry.mode):
                yield path, entry
                continue
            names = _names_in(path)
            if path != str(start) and self._is_software(path, names):
                yield path, Software(path)
                continue
            yield path, entry
            for name in names:
                if name not in IGNORED_NAMES and not _is_our_scratch(name):
                    child = os.path.join(path, name)
                    if child not in self.hidden or self._holds_programs(child):
                        waiting.append(child)

    def _is_software(self, folder: str, names: Collection[str]) -> bool:
        is_for_packages = folder.endswith("/node_modules") or "pyvenv.cfg" in names
        return is_for_packages or "conda-meta" in names or folder in self.hidden

    def _holds_programs(self, path: str) -> bool:
        return os.path.isdir(path) and any(
            each.is_relative_to(path) for each in self._program_folders
        )

    def to_cover(self) -> Iterator[str]:
        """What a layer over the real folder must hide."""
        waiting = sorted(self.hidden)
        while waiting:
            path = waiting.pop()
            if any(each.is_relative_to(path) for each in self.included):
                if Path(path) not in self.included:  # it only lies on the way to one
                    waiting += [os.path.join(path, name) for name in _names_in(path)]
            elif not self._holds_programs(path):
                yield path
        yield from (str(each / ".git") for each in self.repositories)

    def _hide(self, path: str) -> None:
        """Hide an entry, unless it is installed packages. A folder may hold some of those."""
        marks = (os.path.join(path, name) for name in ("pyvenv.cfg", "conda-meta"))
        if not (path.endswith("/node_modules") or any(map(os.path.exists, marks))):
            self.hidden.add(path)

    def _hide_what_git_lacks(self, top: Path) -> bool:
        """Git names the untracked entries, and the new files among them. The rest is hidden."""
        untracked, new = _git_lists(top, ["--directory"], ["--exclude-standard"])
        if untracked is None or new is None:
            return False
        self.repositories.append(top)
        kept = {name for name in new if not _PRIVATE_SETTINGS.fullmatch(os.path.basename(name))}
        holders = {str(parent) for name in {*map(os.path.dirname, kept)} for parent in _up(name)}
        while untracked:
            name = untracked.pop()
            if name in holders:
                untracked += [os.path.join(name, each) for each in _names_in(str(top / name))]
            elif name not in kept:
                self._hide(str(top / name))
        for name in {*_submodules_of(top), *kept}:  # git lists a repository inside as one entry
            if os.path.exists(f"{top}/{name}/.git") and not os.path.islink(f"{top}/{name}"):
                self._hide_what_git_lacks(top / name)
        return True

    def _hide_private_files(self) -> None:
        """Without git, only `.env` files near the top are known to be nobody else's."""
        is_home = real_home().is_relative_to(self.top)
        for name in _names_in(str(real_home())) if is_home else ():
            if name.startswith("."):
                self._hide(str(real_home() / name))
        for folder in (self.top, *(self.top / name for name in _names_in(str(self.top))[:200])):
            for name in filter(_PRIVATE_SETTINGS.fullmatch, _names_in(str(folder))):
                self._hide(str(folder / name))


def _existing(root: Path, name: str) -> Path:
    path = Path(os.path.normpath(root / files.as_path(name)))
    if not os.path.lexists(path):
        raise BoxError(
            f"`{name}` is included, and this machine has no such path. Put it there, or give a "
            "stand-in in `files=` (`files:` in a case) and leave it out of `include`."
        )
    return Path(os.path.realpath(path.parent), path.name)


def _up(name: str) -> list[Path]:
    return [Path(name), *Path(name).parents]


def _names_in(folder: str) -> list[str]:
    try:
        return sorted(os.listdir(folder), reverse=True)
    except OSError:
        return []


def _is_our_scratch(name: str) -> bool:
    """The temporary folder may lie inside the working folder."""
    return name.startswith(PREFIX) and re.fullmatch(rf"{PREFIX}\w{{8}}", name) is not None


def program_folders() -> list[Path]:
    """Where the programs of steps are installed, and where we are."""
    paths = f"{login_path(os.environ)}{os.pathsep}{os.environ.get('PATH', '')}".split(os.pathsep)
    paths += [sys.prefix, sys.base_prefix, os.path.dirname(__file__)]
    return [Path(os.path.realpath(each)) for each in dict.fromkeys(paths) if os.path.isabs(each)]


def _git_lists(top: Path, *option_lists: list[str]) -> list[list[str] | None]:
    """What `git ls-files --others` prints with each list of options. None if git fails."""
    git = system_program("git")
    if git is None:
        return [None for _ in option_lists]
    # With these settings git starts no other program and writes nothing.
    argv = [git, "-c", "core.fsmonitor=false", "--no-optional-locks", f"--git-dir={top / '.git'}"]
    argv += [f"--work-tree={top}", "ls-files", "-z", "--others"]
    env = {name: value for name, value in os.environ.items() if name != "GIT_INDEX_FILE"}
    started = [
        subprocess.Popen(
            [*argv, *options],
            cwd=top,
            env=env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
        )
        for options in option_lists
    ]
    lists: list[list[str] | None] = []
    for process in started:
        names = os.fsdecode(process.communicate()[0]).split("\0")[:-1]
        lists.append(None if process.returncode else [name.rstrip("/") for name in names])
    return lists


def _submodules_of(top: Path) -> list[str]:
    return re.findall(r'(?m)^\s*path\s*=\s*"?(.*?)"?\s*$', _text_of(top / ".gitmodules"))


def _text_of(path: Path) -> str:
    with suppress(OSError):
        return os.fsdecode(path.read_bytes())
    return ""


def git_folder_of(repository: Path, clone: Clone, real_top: Path) -> Iterator[tuple[str, Entry]]:
    """The entries of a `.git` that stands alone, also for a worktree or a submodule.

    It has the branches and the index, and borrows the objects. Inside the box, the real `top` can
    be read at `real_top`.
    """
    own = repository / ".git"
    if own.is_file():
        own = repository / _text_of(own).removeprefix("gitdir:").strip()
    common = Path(os.path.realpath(own / _text_of(own / "commondir").strip()))
    objects = common / "objects"
    if objects.is_relative_to(clone.top):
        objects = real_top / objects.relative_to(clone.top)
    settings = _OWN_GIT_SETTINGS.sub("", _text_of(common / "config")) + _GIT_SETTINGS_OF_A_COPY
    git = repository / ".git"
    for name in ("", "objects", "objects/info", "objects/pack", "hooks"):
        yield str(git / name), FOLDER
    for name, text in {"config": settings, "objects/info/alternates": f"{objects}\n"}.items():
        yield str(git / name), Entry(stat.S_IFREG | 0o644, data=os.fsencode(text))
    shared = [common / name for name in ("refs", "packed-refs", "reftable", "shallow", "info")]
    for source in (*shared, own / "HEAD", own / "index", *own.glob("sharedindex.*")):
        for path, entry in clone.walk(source):
            name = os.path.relpath(path, source.parent)
            if isinstance(entry, Entry) and name != "refs/stash":
                yield str(git / name), entry


_KNOWN: list[dict[tuple[object, ...], Clone]] = []


@contextmanager
def files_held_still() -> Iterator[None]:
    """Inside this block the real files are listed once, and not for each of a test's many runs."""
    _KNOWN.append(_KNOWN[-1] if _KNOWN else {})
    try:
        yield
    finally:
        _KNOWN.pop()


def clone_of(root: Path, included: Collection[str]) -> Clone:
    known, key = _KNOWN[-1] if _KNOWN else {}, (root, *included)
    if key not in known:
        known[key] = Clone(root, included)
    return known[key]
