"""Which walls this machine can give. A self-test decides, never a guess."""

from __future__ import annotations

import atexit
import os
import select
import shutil
import socket
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, suppress
from functools import lru_cache, partial
from pathlib import Path
from typing import Literal, NamedTuple

from lobster_nb.engine.ports import Caller, Cancel
from lobster_nb.errors import BoxError, LobsterError, RequestError
from lobster_nb.tools.box.mounts import Mounts, writable_folders
from lobster_nb.tools.box.walls import (
    LOOPBACK,
    Walls,
    bubblewrap_walls,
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
    "Use Linux 5.13 or later with Landlock, or install bubblewrap 0.11 or later. On a machine that "
    f"is itself thrown away, you can set {LEVEL_VARIABLE}=unconfined."
)
_MEMORY = Path("/dev/shm")
_LEAST_MEMORY_BYTES = 2**30
_ORDINARY_WORK = "mkdir a && echo x >a/f && mv a/f g && chmod 600 g && rm -r a g 2>/dev/null"
_MakeWalls = Callable[[Path, list[socket.socket]], Walls]
# What the self-test said of each kind of walls: "" if it passed.
_FAULTS: dict[str, str] = {}


def level_sentence(level: str) -> str:
    """The level, and what it means for the programs that run."""
    return f"Sandbox level: {level}. {_MEANINGS[level]}"


class Ability(NamedTuple):
    level: Level
    why_not_better: str = ""
    bubblewrap: str = ""
    scratch_parent: Path | None = None  # where the layers of a confined run can be kept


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


def ability_for(root: Path) -> Ability:
    """The level that a run in this working folder gets."""
    reason = "bubblewrap is not installed" if sys.platform == "linux" else "only Linux has layers"
    if chosen_level() in ("copied", "unconfined"):
        reason = f"{LEVEL_VARIABLE} is set to `{chosen_level()}`"
    if chosen_level() == "unconfined":
        return Ability("unconfined", reason)
    if bubblewrap := _find_bubblewrap():
        ability = _layer_ability(bubblewrap, writable_folders(root))
        if ability.level == "confined":
            return ability
        reason = ability.why_not_better
    if shared_walls() is None:
        return Ability("none", "; ".join([reason, *(_FAULTS[name] for name, _ in _kinds())]))
    return Ability("copied", reason)


# Walls round one folder.


def _kinds() -> Iterator[tuple[str, _MakeWalls]]:
    """The kinds to try, the quickest first."""
    if sys.platform == "linux":
        yield "Landlock", landlock_walls
    if sys.platform == "darwin":
        yield "sandbox-exec", macos_walls
    if bubblewrap := _find_bubblewrap():
        yield bubblewrap, partial(_read_only_namespaces, bubblewrap)


def _read_only_namespaces(bubblewrap: str, folder: Path, unused: list[socket.socket]) -> Walls:
    for listener in unused:
        listener.close()
    mounts = ["--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc"]
    mounts += ["--ro-bind-try", "/dev/shm", "/dev/shm", "--bind", str(folder), str(folder)]
    return bubblewrap_walls(bubblewrap, mounts, has_layer=False)


def walls_round(folder: Path, listeners: int = 0) -> Walls | None:
    """Walls in which only this folder can be written. None if no kind passes its self-test."""

    def listening() -> list[socket.socket]:
        return [
            socket.create_server((LOOPBACK, 0), backlog=socket.SOMAXCONN) for _ in range(listeners)
        ]

    if chosen_level() == "unconfined":
        return Walls([], listening())
    for name, make in _kinds():
        if _FAULTS.get(name) == "":
            return make(folder, listening())
        if name in _FAULTS:
            continue
        try:
            with ExitStack() as unless_passed:
                walls = unless_passed.enter_context(closing(make(folder, listening())))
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


# Walls round a layer.


@lru_cache(maxsize=32)
def _layer_ability(bubblewrap: str, writable: tuple[Path, ...]) -> Ability:
    """Try the very mounts that a run would get, since containers and odd folders can refuse them."""
    details = writable[0].stat()
    if needs_user_namespace() and (details.st_uid, details.st_gid) != (os.geteuid(), os.getegid()):
        fault = "the working folder belongs to another user or group, so a layer cannot change it"
        return Ability("none", fault)
    fault = "there is no temporary folder outside the working folder and HOME"
    for parent in _scratch_parents():
        if not any(parent.is_relative_to(own) for own in writable[:2] if own != Path("/")):
            fault = _layer_fault(bubblewrap, writable, parent)
            if not fault:
                return Ability("confined", "", bubblewrap, parent)
    return Ability("none", fault)


def _scratch_parents() -> list[Path]:
    """Memory comes first: on a disk, taking an overlay down waits for the whole disk to sync."""
    parents = [Path(os.path.realpath(each)) for each in ("/var/tmp", tempfile.gettempdir())]
    if os.access(_MEMORY, os.W_OK):
        details = os.statvfs(_MEMORY)
        is_roomy = details.f_bavail * details.f_frsize >= _LEAST_MEMORY_BYTES
        if is_roomy and not details.f_flag & os.ST_NOEXEC:
            parents.insert(0, _MEMORY)
    return parents


def _layer_fault(bubblewrap: str, writable: tuple[Path, ...], parent: Path) -> str:
    try:
        with ExitStack() as stack:
            scratch = make_scratch(parent)
            stack.callback(remove_scratch, scratch)
            # An overlay notes replaced folders in such attributes.
            os.setxattr(scratch, "user.lobster-nb", b"")
            options = Mounts(scratch, writable).options
            walls = stack.enter_context(
                closing(bubblewrap_walls(bubblewrap, options, has_layer=True))
            )
            folder = Path("/tmp", scratch.name + "-test")
            walls.ask("write", os.fsencode(folder / "f"), b"")
            _self_test(walls, folder)
    except OSError as error:
        return f"{parent} cannot hold a layer: {error.strerror}"
    except LobsterError as error:
        if "--overlay-src" in error.message:
            return "this bubblewrap is older than 0.11"
        return f"bubblewrap failed its self-test ({error.message})"
    return ""
