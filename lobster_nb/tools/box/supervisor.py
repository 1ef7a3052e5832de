"""The supervisor: a thread outside the walls that decides the system calls which a filter hands over.

It has three jobs. It refuses what the walls alone would let through. It tells the box which writes
were stopped, so that no message has to be guessed from a program's error text. And it can *reroute*
a call to another path, which is how a mock wins even where a script resets PATH or gives a full path.

It is made for accidents. A program that changes a path while we read it could get past.
"""

from __future__ import annotations

import ctypes
import errno
import fcntl
import os
import re
import select
import signal
import socket
import stat
import struct
import threading
import time
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, Protocol

from lobster_nb.errors import BoxError
from lobster_nb.tools.box.kernel import (
    CHANGES_DETAILS,
    FOR_WRITING,
    LOOKS,
    ON_A_PROCESS,
    OPENS,
    PROCESSOR,
    WRITES,
)
from lobster_nb.tools.real import watchdog

_LAYOUTS = {
    name: layout.split()
    for name, layout in {**OPENS, **WRITES, **CHANGES_DETAILS, **LOOKS, "execve": "path"}.items()
}
_RECEIVE, _SEND = 0xC0502100, 0xC0182101
_GO_ON = 1
_CURRENT_FOLDER, _NO_FOLLOW = -100, 0x100
_PAGE = 4096
_MOST_WORDS = 4096


class Named(NamedTuple):
    """A path that a system call names."""

    position: int  # among the call's arguments
    written: str
    whole: str
    follows: bool  # a link at its end


class SystemCall(NamedTuple):
    """A call that waits for our answer."""

    key: int
    thread: int
    name: str
    arguments: list[int]

    def memory(self, address: int, size: int) -> bytes:
        descriptor = os.open(f"/proc/{self.thread}/mem", os.O_RDONLY)
        try:
            return os.pread(descriptor, size, address)
        finally:
            os.close(descriptor)

    def text_at(self, address: int) -> str:
        data = self.memory(address, _PAGE)
        while b"\0" not in data and (more := self.memory(address + len(data), _PAGE)):
            data += more
        return os.fsdecode(data.partition(b"\0")[0])

    def _words(self, index: int) -> list[str]:
        table = (
            self.memory(self.arguments[index], 8 * _MOST_WORDS) if self.arguments[index] else b""
        )
        addresses = [*memoryview(table[: len(table) // 8 * 8]).cast("Q"), 0]
        return list(map(self.text_at, addresses[: addresses.index(0)]))

    def argv(self) -> list[str]:
        """Of an `execve`."""
        return self._words(1)

    def env(self) -> dict[str, str]:
        """The variables that an `execve` passes on, or else those of the caller."""
        if self.name == "execve":
            entries = self._words(2)
        else:
            entries = os.fsdecode(Path(f"/proc/{self.thread}/environ").read_bytes()).split("\0")
        return {name: value for name, _, value in (each.partition("=") for each in entries)}

    def whole(self, path: str, descriptor: int = _CURRENT_FOLDER) -> str:
        if path.startswith("/"):
            return path
        base = "cwd" if descriptor == _CURRENT_FOLDER else f"fd/{descriptor}"
        return os.path.join(os.readlink(f"/proc/{self.thread}/{base}"), path).removesuffix("/")

    def paths(self) -> Iterator[Named]:
        layout, folder = _LAYOUTS[self.name], _CURRENT_FOLDER
        follows = "flags" not in layout or not self.arguments[layout.index("flags")] & _NO_FOLLOW
        for index, (kind, value) in enumerate(zip(layout, self.arguments, strict=False)):
            if kind in ("folder", "descriptor"):
                folder = ctypes.c_int(value).value
            if kind in ("path", "name", "descriptor"):
                written = self.text_at(value) if value and kind != "descriptor" else ""
                if written or self.name not in LOOKS:  # else it asks about an open file
                    is_followed = not written or (kind == "path" and follows)
                    yield Named(index, written, self.whole(written, folder), is_followed)

    @property
    def access(self) -> int | None:
        """The flags with which it opens a file, if it does."""
        return self.arguments[_LAYOUTS[self.name].index("access")] if self.name in OPENS else None

    @property
    def writes(self) -> bool:
        if self.access is not None:
            return bool(self.access & FOR_WRITING)
        return self.name in WRITES or self.name in CHANGES_DETAILS


class Watcher(Protocol):
    """The box, as the supervisor turns to it."""

    def other_path(self, call: SystemCall, path: Named) -> str | None:
        """The path that the call should get in the place of this one."""

    def cannot_reroute(self, call: SystemCall, path: Named) -> bool:
        """This machine does not let us change a call. Whether it must be refused, then."""

    def can_write(self, path: str) -> bool: ...

    def note_denied(self, call: SystemCall, path: str) -> None: ...


class SupervisedWalls(Protocol):
    has_own_network: bool  # as bubblewrap's have
    has_layer: bool
    watcher: Watcher | None

    @property
    def agent_id(self) -> int: ...

    def ask(self, *request: object) -> object: ...


class Supervisor:
    """It listens until every process under the filter has ended."""

    def __init__(
        self, listener: int, walls: SupervisedWalls, folder: Path, ports: Collection[int]
    ) -> None:
        self._listener = listener
        self._walls = walls
        self._folder = folder
        self._ports = ports
        self._began = time.time()
        self._rerouted: set[int] = set()  # the threads whose next call is one that we have changed
        assert PROCESSOR
        self._names = {number: name for name, number in PROCESSOR.numbers.items()}
        threading.Thread(target=self._listen, daemon=True).start()

    def _listen(self) -> None:
        waiting = select.poll()
        waiting.register(self._listener, select.POLLIN)
        while waiting.poll()[0][1] & select.POLLIN:
            notice = bytearray(80)
            with suppress(OSError):  # the process was killed meanwhile
                fcntl.ioctl(self._listener, _RECEIVE, notice)
                key, thread, _, number, _, _, *arguments = struct.unpack("QIIiIQ6Q", notice)
                self._handle(SystemCall(key, thread, self._names[number], arguments))
        os.close(self._listener)

    def _answer(self, call: SystemCall, error: int = 0) -> None:
        answer = struct.pack("QqiI", call.key, 0, -error, 0 if error else _GO_ON)
        with suppress(OSError):  # it was interrupted
            fcntl.ioctl(self._listener, _SEND, answer)

    def _handle(self, call: SystemCall) -> None:
        """Every call gets an answer, since it would otherwise wait for ever."""
        try:
            error = self._decide(call)
        except (OSError, ValueError, OverflowError):
            is_only_watched = call.name in _LAYOUTS and call.name not in CHANGES_DETAILS
            error = 0 if is_only_watched else errno.EPERM
        if error is not None:
            self._answer(call, error)

    def _decide(self, call: SystemCall) -> int | None:
        """The error that the call gets, or 0 if it may go on. None if a thread will answer it."""
        if call.name in ON_A_PROCESS:
            target = abs(ctypes.c_int(call.arguments[ON_A_PROCESS[call.name]]).value)
            return 0 if self._is_inside(target) else errno.EPERM
        if call.name not in _LAYOUTS:
            return self._refusal_of_socket(call)
        paths, watcher = list(call.paths()), self._walls.watcher
        if call.thread in self._rerouted:
            self._rerouted.discard(call.thread)
        elif watcher:
            others = {each: other for each in paths if (other := watcher.other_path(call, each))}
            if others:
                _in_a_thread(self._reroute, call, others, watcher)
                return None
        if self._walls.has_layer and call.name.startswith("rename"):
            _in_a_thread(self._rename_in_a_layer, call, paths[0].whole)
            return None
        return max((self._refusal_of_write(call, each) for each in paths if call.writes), default=0)

    # What the walls would let through.

    def _can_write(self, path: str) -> bool:
        if watcher := self._walls.watcher:
            return watcher.can_write(path)
        return Path(os.path.realpath(path)).is_relative_to(self._folder)

    def _refusal_of_write(self, call: SystemCall, named: Named) -> int:
        path = named.whole.replace("/proc/self/", f"/proc/{call.thread}/")
        is_confined = self._walls.has_own_network
        if (
            path.startswith("/dev/")
            and call.access is not None
            and not path.startswith("/dev/shm/")
        ):
            # Landlock grants all terminals, and those from before the walls are somebody else's.
            is_terminal = not is_confined and re.fullmatch(r"/dev/pts/\d+", path)
            return errno.EACCES if is_terminal and os.stat(path).st_ctime < self._began else 0
        is_own_entry = not named.follows and self._can_write(os.path.dirname(path.rstrip("/")))
        if is_own_entry or self._can_write(path) or re.match(r"(pipe|socket):", path):
            return 0
        if watcher := self._walls.watcher:
            watcher.note_denied(call, path)
        if call.name in CHANGES_DETAILS and not is_confined:
            return errno.EACCES
        with suppress(OSError):  # a read-only mount does not stop a write to a named pipe
            if call.access is not None and stat.S_ISFIFO(os.stat(path).st_mode):
                return errno.EACCES
        return 0

    def _refusal_of_socket(self, call: SystemCall) -> int:
        """For `connect`, `bind` and `listen`. Landlock knows only the port, and not the address."""
        if call.name == "listen":
            inode = os.stat(f"/proc/{call.thread}/fd/{call.arguments[0]}").st_ino
            is_unix = re.search(
                rf" {inode}( |$)", Path("/proc/net/unix").read_text("latin-1"), re.M
            )
            return 0 if is_unix else errno.ENETDOWN
        address = call.memory(call.arguments[1], min(call.arguments[2], 128))
        is_confined = self._walls.has_own_network
        if struct.unpack_from("H", address)[0] == socket.AF_UNIX:
            if path := os.fsdecode(address[2:].partition(b"\0")[0]):
                return 0 if self._can_write(call.whole(path)) else errno.ECONNREFUSED
            return 0 if is_confined else errno.ECONNREFUSED  # an abstract name
        if is_confined:
            return 0
        if call.name == "bind":
            return errno.ENETDOWN
        loopback = socket.inet_aton("127.0.0.1")
        is_loopback = (
            loopback == address[4:8] or address[8:24] == bytes(10) + b"\xff\xff" + loopback
        )
        return (
            0 if is_loopback and int.from_bytes(address[2:4]) in self._ports else errno.ENETUNREACH
        )

    def _is_inside(self, process_or_group: int) -> bool:
        if process_or_group == 1:  # as -1 it means every process
            return False
        try:  # a thread counts as its process
            status = Path(f"/proc/{process_or_group}/status").read_bytes()
        except OSError:
            return True  # it has gone
        process = int(status.partition(b"Tgid:")[2].split()[0])
        return process in watchdog.members(self._walls.agent_id)

    def _rename_in_a_layer(self, call: SystemCall, source: str) -> None:
        """The kernel refuses to rename a folder until it is wholly the layer's. The agent helps."""
        with suppress(OSError, BoxError):
            status = Path(f"/proc/{call.thread}/status").read_text("latin-1")
            is_the_agent = re.search(r"^NSpid:.*\t1$", status, re.MULTILINE)
            if not is_the_agent and os.path.isdir(f"/proc/{call.thread}/root{source}"):
                self._walls.ask("copy_up", os.fsencode(source))
        self._answer(call)

    def _reroute(self, call: SystemCall, others: Mapping[Named, str], watcher: Watcher) -> None:
        try:
            traced = _Traced(call.thread)
        except OSError:
            is_refused = any([watcher.cannot_reroute(call, each) for each in others])  # noqa: C419
            self._answer(call, errno.EACCES if is_refused else 0)
            return
        try:
            self._rerouted.add(call.thread)
            self._answer(call, _START_AGAIN)
            traced.repeat_with({each.position: path for each, path in others.items()}, call.name)
        except OSError:  # it was killed meanwhile
            self._rerouted.discard(call.thread)


def _in_a_thread(work: Callable[..., None], *arguments: object) -> None:
    """For work that leads to further calls, which the supervisor's own thread must answer."""
    threading.Thread(target=work, args=arguments, daemon=True).start()


# Changing the paths of a waiting call.
#
# Seccomp can only let a call go on or fail it. So for a moment we trace the thread, and fail its
# call with the kernel's own code for "start it again". Before it does, the thread stops for us. We
# write the new paths below its stack, and point the call's arguments at them. The program's own
# memory stays as it was, and after the call so do its registers.

_START_AGAIN = 513
_DETACH, _TO_NEXT_CALL, _GET_REGISTERS, _SET_REGISTERS = 17, 24, 0x4204, 0x4205
_SEIZE, _INTERRUPT = 0x4206, 0x4207
_MARK_CALLS, _AT_A_CALL, _ANY_THREAD = 1, signal.SIGTRAP | 0x80, 0x40000000
_KEPT_BELOW_THE_STACK = 256  # a function may keep its variables there


class _Traced:
    def __init__(self, thread: int) -> None:
        self._thread = thread
        self._libc = ctypes.CDLL(None, use_errno=True)
        self._signals: list[int] = []  # those that came meanwhile, and are sent again afterwards
        self._registers = (ctypes.c_uint64 * 34)()
        self._ask(_SEIZE, 0, _MARK_CALLS)
        self._ask(_INTERRUPT)

    def _ask(self, request: int, address: int = 0, data: int = 0) -> None:
        if self._libc.ptrace(*map(ctypes.c_long, (request, self._thread, address, data))):
            raise OSError(ctypes.get_errno(), "ptrace")

    def _move_registers(self, request: int) -> None:
        place = (ctypes.c_uint64 * 2)(
            ctypes.addressof(self._registers), ctypes.sizeof(self._registers)
        )
        self._ask(request, 1, ctypes.addressof(place))

    def _next_stop_is_a_call(self) -> bool:
        status = os.waitpid(self._thread, _ANY_THREAD)[1]
        if not os.WIFSTOPPED(status):
            raise ProcessLookupError
        is_at_a_call, is_our_own = os.WSTOPSIG(status) == _AT_A_CALL, status >> 16
        if not (is_at_a_call or is_our_own):
            self._signals.append(os.WSTOPSIG(status))
        return is_at_a_call

    def repeat_with(self, paths: Mapping[int, str], name: str) -> None:
        assert PROCESSOR
        registers = self._registers
        self._next_stop_is_a_call()
        self._move_registers(_GET_REGISTERS)
        before = {
            PROCESSOR.arguments[index]: registers[PROCESSOR.arguments[index]] for index in paths
        }
        address = registers[PROCESSOR.stack] - _KEPT_BELOW_THE_STACK
        with open(f"/proc/{self._thread}/mem", "r+b", buffering=0) as memory:
            for index, path in paths.items():
                data = os.fsencode(path) + b"\0"
                address = registers[PROCESSOR.arguments[index]] = address - len(data)
                os.pwrite(memory.fileno(), data, address)
        self._move_registers(_SET_REGISTERS)
        if name != "execve":  # which does not come back
            stops_left = 2  # as the call begins, and as it ends
            while stops_left:
                self._ask(_TO_NEXT_CALL)
                if self._next_stop_is_a_call():
                    stops_left -= 1
            self._move_registers(_GET_REGISTERS)
            for register, value in before.items():
                if register:  # on Arm, the first one now holds the result
                    registers[register] = value
            self._move_registers(_SET_REGISTERS)
        self._ask(_DETACH)
        for number in self._signals:
            os.kill(self._thread, number)
