"""Which walls this machine can give. A self-test decides, never a guess."""

from __future__ import annotations

import atexit
import os
import re
import select
import shutil
import socket
import stat
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, suppress
from functools import cache, partial
from pathlib import Path
from typing import Literal, NamedTuple

from lobster_nb.engine.ports import Caller, Cancel
from lobster_nb.errors import BoxError, LobsterError, RequestError
from lobster_nb.tools.box import macos
from lobster_nb.tools.box.walls import (
    LOOPBACK,
    Walls,
    bubblewrap_walls,
    isolation_options,
    landlock_walls,
    macos_walls,
    needs_user_namespace,
)
from lobster_nb.tools.real.processes import SHELL, Processes, make_scratch, remove_scratch

Level = Literal["confined", "copied", "unconfined", "none"]
LEVEL_VARIABLE = "LOBSTER_NB_SANDBOX"
_MEANINGS = {
    "confined": "Programs have no network, and what they write is thrown away.",
    "copied": "Programs have no network, and can write only in a copy of the folder.",
    "unconfined": f"Programs can reach real files and the network, since {LEVEL_VARIABLE} says so.",
    "none": "This machine gives no walls, so only mocks and filters run.",
}
WAYS_TO_WALLS = (
    "Use Linux 5.13 or later with Landlock, or install bubblewrap. On a machine that "
    f"is itself thrown away, you can set {LEVEL_VARIABLE}=unconfined."
)
_MEMORY = Path("/dev/shm")
_LEAST_MEMORY_BYTES = 2**30
_ORDINARY_WORK = "mkdir a && echo x >a/f && mv a/f g && chmod 600 g && rm -r a g 2>/dev/null"
_MakeWalls = Callable[[Path, list[socket.socket], bool], Walls]
# What the self-test said of each kind of walls: "" if it passed.
_FAULTS: dict[str, str] = {}


def level_sentence(level: str) -> str:
    """The level, and what it means for the programs that run."""
    return f"Sandbox level: {level}. {_MEANINGS[level]}"


class Ability(NamedTuple):
    level: Level
    why_not_better: str = ""
    bubblewrap: str = ""

    @property
    def layers_parent(self) -> Path | None:
        """Where the layers over a large working folder can be kept, if this machine can make them."""
        return _layers_parent(self.bubblewrap) if self.bubblewrap else None


def chosen_level() -> str:
    """The level that the user has asked for, if any."""
    chosen = os.environ.get(LEVEL_VARIABLE, "").strip()
    if chosen not in ("", "confined", "copied", "unconfined"):
        raise RequestError(
            f"{LEVEL_VARIABLE} is `{chosen}`. Use `copied`, `unconfined` or nothing."
        )
    return chosen


def _find_bubblewrap() -> str | None:
    return shutil.which("bwrap") if chosen_level() in ("", "confined") else None


def ability_here() -> Ability:
    """The level that a run gets."""
    reason = (
        "bubblewrap is not installed" if sys.platform == "linux" else "only Linux has namespaces"
    )
    if chosen_level() in ("copied", "unconfined"):
        reason = f"{LEVEL_VARIABLE} is set to `{chosen_level()}`"
    if chosen_level() == "unconfined":
        return Ability("unconfined", reason)
    if bubblewrap := _find_bubblewrap():
        reason = _fault_of_bubblewrap(bubblewrap)
        if not reason:
            return Ability("confined", "", bubblewrap)
    if shared_walls() is None:
        return Ability("none", "; ".join([reason, *(_FAULTS[name] for name, _ in _kinds())]))
    return Ability("copied", reason)


# Walls round one folder.


def _kinds() -> Iterator[tuple[str, _MakeWalls]]:
    """The kinds to try, the quickest first."""
    if macos.is_here():
        yield "sandbox-exec", macos_walls
    elif sys.platform == "linux":
        yield "Landlock", landlock_walls
    if bubblewrap := _find_bubblewrap():
        yield bubblewrap, partial(_read_only_namespaces, bubblewrap)


def _read_only_namespaces(
    bubblewrap: str, folder: Path, unused: list[socket.socket], watches_all: bool
) -> Walls:
    for listener in unused:
        listener.close()
    mounts = ["--ro-bind-try", "/dev/shm", "/dev/shm", "--bind", str(folder), str(folder)]
    return bubblewrap_walls(bubblewrap, mounts, folder, watches_all=watches_all)


def walls_round(folder: Path, listeners: int = 0, *, watches_all: bool = False) -> Walls | None:
    """Walls in which only this folder can be written. None if no kind passes its self-test."""

    def listening() -> list[socket.socket]:
        return [
            socket.create_server((LOOPBACK, 0), backlog=socket.SOMAXCONN) for _ in range(listeners)
        ]

    if chosen_level() == "unconfined":
        return Walls([], listening())
    for name, make in _kinds():
        if _FAULTS.get(name) == "":
            return make(folder, listening(), watches_all)
        if name in _FAULTS:
            continue
        try:
            with ExitStack() as unless_passed:
                walls = unless_passed.enter_context(closing(make(folder, listening(), watches_all)))
                _self_test(walls, folder)
                unless_passed.pop_all()
        except (LobsterError, OSError) as error:
            _FAULTS[name] = f"{name} failed its self-test ({error})"
        else:
            _FAULTS[name] = ""
            return walls
    return None


def _self_test(walls: Walls, folder: Path) -> None:
    """Raise unless the walls stop a write and a connection, and let work in the folder succeed."""
    with ExitStack() as stack:
        outside = make_scratch()
        stack.callback(remove_scratch, outside)
        with suppress(OSError):
            walls.ask("write", os.fsencode(outside / "f"), b"")
        if os.listdir(outside):
            raise BoxError("a file outside was written")
        tcp = stack.enter_context(socket.create_server((LOOPBACK, 0)))
        udp = stack.enter_context(socket.socket(type=socket.SOCK_DGRAM))
        udp.bind((LOOPBACK, 0))
        waiting = select.poll()
        for server in (tcp, udp):
            waiting.register(server, select.POLLIN)
            with suppress(OSError):
                walls.ask("reach", int(server.type), server.getsockname())
        if waiting.poll(0):
            raise BoxError("a server outside was reached")
    cancel = Cancel().after(30_000, BoxError("a shell did not finish"))
    caller = Caller(("self-test",), {"PATH": os.defpath}, {}, folder, cancel)
    reply = Processes(walls.start).run([SHELL, "-c", _ORDINARY_WORK], caller)
    if reply.exit_code:
        raise BoxError(f"ordinary work failed: {reply.stderr.strip()}")


class SharedWalls(NamedTuple):
    walls: Walls
    folder: Path  # the only one that can be written, for the shims and for temporary files


_SHARED: dict[tuple[object, ...], SharedWalls] = {}
_LOCK = threading.Lock()


def shared_walls() -> SharedWalls | None:
    """The walls for steps that write nothing. They keep no changes, so all runs share them."""
    key = os.getpid(), chosen_level() == "unconfined"
    with _LOCK:
        if key in _SHARED and not (_SHARED[key].walls.is_running and _SHARED[key].folder.exists()):
            _close(_SHARED.pop(key))
        if key not in _SHARED:
            folder = make_scratch()
            walls = walls_round(folder)
            if walls is None:
                remove_scratch(folder)
                return None
            _SHARED[key] = SharedWalls(walls, folder)
        return _SHARED[key]


def _close(shared: SharedWalls) -> None:
    shared.walls.close()
    remove_scratch(shared.folder)


@atexit.register
def _close_all() -> None:
    for (pid, _), shared in _SHARED.items():
        if pid == os.getpid():
            _close(shared)


# What bubblewrap can do here. Containers, and Ubuntu's AppArmor, often refuse it.


@cache
def _fault_of_bubblewrap(bubblewrap: str) -> str:
    try:
        with ExitStack() as stack:
            folder = make_scratch()
            stack.callback(remove_scratch, folder)
            walls = _read_only_namespaces(bubblewrap, folder, [], False)
            _self_test(stack.enter_context(closing(walls)), folder)
    except (LobsterError, OSError) as error:
        return f"bubblewrap failed its self-test ({error})"
    return ""


def can_layer(ability: Ability, folder: Path) -> bool:
    """The kernel makes no layer over a folder with a mount below it, or that others own."""
    details, parent = folder.stat(), ability.layers_parent
    if needs_user_namespace() and (details.st_uid, details.st_gid) != (os.geteuid(), os.getegid()):
        return False
    if parent is None or parent.is_relative_to(folder):
        return False
    return not any(folder in point.parents for point in _mount_points())


def _mount_points() -> Iterator[Path]:
    with open("/proc/self/mounts", "rb") as mounts:
        for line in mounts:
            point = re.sub(
                rb"\\([0-7]{3})", lambda octal: bytes([int(octal[1], 8)]), line.split()[1]
            )
            yield Path(os.fsdecode(point))


@cache
def _layers_parent(bubblewrap: str) -> Path | None:
    """Memory comes first: on a disk, taking an overlay down waits for the whole disk to sync."""
    parents = [Path(os.path.realpath(each)) for each in ("/var/tmp", tempfile.gettempdir())]
    if os.access(_MEMORY, os.W_OK):
        details = os.statvfs(_MEMORY)
        is_roomy = details.f_bavail * details.f_frsize >= _LEAST_MEMORY_BYTES
        if is_roomy and not details.f_flag & os.ST_NOEXEC:
            parents.insert(0, _MEMORY)
    return next((parent for parent in parents if _holds_a_layer(bubblewrap, parent)), None)


def _holds_a_layer(bubblewrap: str, parent: Path) -> bool:
    """It needs bubblewrap 0.11, and a file system that keeps an overlay's marks."""
    with suppress(OSError, LobsterError), ExitStack() as stack:
        scratch = make_scratch(parent)
        stack.callback(remove_scratch, scratch)
        os.setxattr(scratch, "user.lobster-nb", b"")
        lower, upper, work = (tempfile.mkdtemp(dir=scratch) for _ in range(3))
        os.mknod(f"{lower}/whiteout", stat.S_IFCHR)
        mounts = ["--ro-bind", "/", "/", "--overlay-src", lower, "--overlay", upper, work, lower]
        trial = [bubblewrap, *isolation_options(), *mounts, SHELL, "-c", ': >"$0/f"', lower]
        return subprocess.run(trial, capture_output=True, check=False).returncode == 0
    return False
