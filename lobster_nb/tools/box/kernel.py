"""The walls that Linux gives to any process: Landlock and seccomp.

Landlock keeps writes in one folder, and TCP on our own ports. It does not cover other sockets, or a
file's mode, owner and times. Seccomp sees those system calls but not their paths, so it hands each
to a `Supervisor` outside the walls, which reads the path and decides.
"""

from __future__ import annotations

import ctypes
import errno
import fcntl
import os
import re
import select
import socket
import struct
import threading
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

from lobster_nb.tools.real import watchdog

# Landlock.

OLDEST_WITH_PORTS = 4  # these count versions of its ABI
_OLDEST_WITH_SIGNALS = 6
_CREATE_RULESET, _ADD_RULE = 444, 445
_WRITE_FILE, _REMOVE_OR_MAKE, _MOVE, _TRUNCATE = 1 << 1, 0b111111111 << 4, 1 << 13, 1 << 14
_BIND, _CONNECT = 1, 2
_DEVICES = ("/dev/null", "/dev/zero", "/dev/full", "/dev/tty")


def _system_call(number: int, *arguments: int | bytes | None) -> int:
    words = [ctypes.c_long(each) if isinstance(each, int) else each for each in arguments]
    result = ctypes.CDLL(None, use_errno=True).syscall(number, *words)
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return int(result)


@cache
def landlock_version() -> int:
    """It is 0 if this kernel has no Landlock."""
    try:
        return _system_call(_CREATE_RULESET, None, 0, 1)
    except OSError:
        return 0


def landlock_rules(folder: Path, ports: Iterable[int]) -> int:
    """The descriptor of rules that let a process write only here, and reach only these ports."""
    version = landlock_version()
    rights = _WRITE_FILE | _REMOVE_OR_MAKE
    rights |= (_MOVE if version >= 2 else 0) | (_TRUNCATE if version >= 3 else 0)
    network = _BIND | _CONNECT if version >= OLDEST_WITH_PORTS else 0
    scopes = 0b11 if version >= _OLDEST_WITH_SIGNALS else 0  # signals and abstract sockets
    rules = _system_call(_CREATE_RULESET, struct.pack("QQQ", rights, network, scopes), 24, 0)
    granted = dict.fromkeys(filter(os.path.exists, _DEVICES), rights & (_WRITE_FILE | _TRUNCATE))
    for path, allowed in (granted | {str(folder): rights}).items():
        descriptor = os.open(path, os.O_PATH)
        try:
            _system_call(_ADD_RULE, rules, 1, struct.pack("=Qi", allowed, descriptor), 0)
        finally:
            os.close(descriptor)
    for port in ports if network else ():
        _system_call(_ADD_RULE, rules, 2, struct.pack("QQ", _CONNECT, port), 0)
    return rules


# Seccomp.


class _Machine(NamedTuple):
    audit_code: int
    numbers: dict[str, int]  # of its system calls


def _numbers(text: str) -> dict[str, int]:
    shared = (
        "pidfd_send_signal=424 io_uring_setup=425 fchmodat2=452 setxattrat=463 removexattrat=466"
    )
    return {name: int(number) for name, number in re.findall(r"(\w+)=(\d+)", f"{text} {shared}")}


_MACHINE = {
    "x86_64": _Machine(
        0xC000003E,
        _numbers("""socket=41 connect=42 bind=49 listen=50 kill=62 truncate=76 rename=82 chmod=90
        fchmod=91 chown=92 fchown=93 lchown=94 utime=132 setxattr=188 lsetxattr=189 fsetxattr=190
        removexattr=197 lremovexattr=198 fremovexattr=199 utimes=235 fchownat=260 futimesat=261
        renameat=264 fchmodat=268 utimensat=280 renameat2=316 seccomp=317"""),
    ),
    "aarch64": _Machine(
        0xC00000B7,
        _numbers("""setxattr=5 lsetxattr=6 fsetxattr=7 removexattr=14 lremovexattr=15
        fremovexattr=16 renameat=38 truncate=45 fchmod=52 fchmodat=53 fchownat=54 fchown=55
        utimensat=88 kill=129 socket=198 bind=200 listen=201 connect=203 renameat2=276
        seccomp=277"""),
    ),
}.get(os.uname().machine)
# The system calls that change a file past Landlock, each with what its first arguments are.
_CHANGES_A_FILE = {
    **dict.fromkeys(("chmod", "chown", "truncate", "utime", "utimes"), "path"),
    **dict.fromkeys(("fchmod", "fchown"), "descriptor"),
    **dict.fromkeys(("fchmodat", "futimesat"), "descriptor path"),
    **dict.fromkeys(("fchmodat2", "utimensat"), "descriptor path _ flags"),
    "fchownat": "descriptor path _ _ flags",
    "lchown": "link",
}
_RENAMES = {"rename": "link", "renameat": "descriptor link", "renameat2": "descriptor link"}
_ALLOW, _ASK, _FAIL_WITH = 0x7FFF0000, 0x7FC00000, 0x00050000
_LOAD, _AND, _JUMP_IF_EQUAL, _RETURN = 0x20, 0x54, 0x15, 0x06
_Instruction = tuple[int, int, int, int]


class Filter(NamedTuple):
    """A seccomp program, and one for a container that lets us have no supervisor."""

    system_call: int
    supervised: bytes
    alone: bytes


def filter_beside_landlock() -> Filter:
    """Raises OSError on a kind of processor that we do not know."""
    if _MACHINE is None:
        raise OSError(errno.ENOSYS, f"no seccomp filter is known for {os.uname().machine}")
    fixed = {name: _FAIL_WITH | errno.ENOTSUP for name in _MACHINE.numbers if "xattr" in name}
    fixed |= dict.fromkeys(("bind", "listen"), _FAIL_WITH | errno.ENETDOWN)
    fixed["io_uring_setup"] = _FAIL_WITH | errno.ENOSYS
    asked = dict.fromkeys([*_CHANGES_A_FILE, "connect"], _ASK)
    # Without a supervisor these do nothing, since a failure would stop git and `cp -p`.
    alone = dict.fromkeys(_CHANGES_A_FILE, _FAIL_WITH) | {"truncate": _FAIL_WITH | errno.EPERM}
    if landlock_version() < _OLDEST_WITH_SIGNALS:
        fixed["pidfd_send_signal"] = _FAIL_WITH | errno.ENOSYS
        asked["kill"], alone["kill"] = _ASK, _FAIL_WITH | errno.EPERM
    sockets = [(_RETURN, 0, 0, _FAIL_WITH | errno.ENETUNREACH)]
    if landlock_version() >= OLDEST_WITH_PORTS:
        sockets = [*_only_tcp(), *sockets]
    return _filter(fixed | asked, fixed | alone, sockets, _FAIL_WITH | errno.ENOSYS)


def filter_in_namespaces(*, has_layer: bool) -> Filter | None:
    """A layer needs help to rename a folder. Without one, real Unix sockets are within reach."""
    if _MACHINE is None:
        return None
    if has_layer:
        return _filter(dict.fromkeys(_RENAMES, _ASK), {}, [(_RETURN, 0, 0, _ALLOW)], _ALLOW)
    return _filter({}, {}, [*_only_tcp(), (_RETURN, 0, 0, _FAIL_WITH | errno.ENETUNREACH)], _ALLOW)


def _only_tcp() -> list[_Instruction]:
    """Allows `socket()` for TCP, and for anything else jumps to what follows."""
    return [
        (_LOAD, 0, 0, 16),  # the family
        (_JUMP_IF_EQUAL, 1, 0, socket.AF_INET),
        (_JUMP_IF_EQUAL, 0, 7, socket.AF_INET6),
        (_LOAD, 0, 0, 24),  # the type, with its flags
        (_AND, 0, 0, 0xF),
        (_JUMP_IF_EQUAL, 0, 4, socket.SOCK_STREAM),
        (_LOAD, 0, 0, 32),  # the protocol
        (_JUMP_IF_EQUAL, 1, 0, 0),
        (_JUMP_IF_EQUAL, 0, 1, socket.IPPROTO_TCP),
        (_RETURN, 0, 0, _ALLOW),
    ]


def _filter(
    supervised: Mapping[str, int],
    alone: Mapping[str, int],
    sockets: list[_Instruction],
    for_other_processors: int,
) -> Filter:
    assert _MACHINE
    audit_code, numbers = _MACHINE
    programs = []
    for verdicts in (supervised, alone):
        code = [(_LOAD, 0, 0, 4), (_JUMP_IF_EQUAL, 1, 0, audit_code)]
        code += [(_RETURN, 0, 0, for_other_processors), (_LOAD, 0, 0, 0)]
        for name in verdicts.keys() & numbers.keys():
            code += [(_JUMP_IF_EQUAL, 0, 1, numbers[name]), (_RETURN, 0, 0, verdicts[name])]
        code += [(_JUMP_IF_EQUAL, 1, 0, numbers["socket"]), (_RETURN, 0, 0, _ALLOW), *sockets]
        programs.append(b"".join(struct.pack("HBBI", *each) for each in code))
    return Filter(numbers["seccomp"], *programs)


_RECEIVE, _SEND = 0xC0502100, 0xC0182101
_GO_ON = 1
_CURRENT_FOLDER, _NO_FOLLOW = -100, 0x100


class Supervisor:
    """Decides the system calls that a filter hands over, until every process under it has ended.

    It is made for accidents. A program that changes a path while we read it could get past.
    """

    def __init__(
        self,
        listener: int,
        agent: int,
        folder: Path | None,
        ports: Collection[int],
        before_rename: Callable[[bytes], None],
    ) -> None:
        self._listener = listener
        self._agent = agent
        self._folder = folder
        self._ports = ports
        self._before_rename = before_rename
        assert _MACHINE
        self._names = {number: name for name, number in _MACHINE.numbers.items()}
        threading.Thread(target=self._listen, daemon=True).start()

    def _listen(self) -> None:
        waiting = select.poll()
        waiting.register(self._listener, select.POLLIN)
        while waiting.poll()[0][1] & select.POLLIN:
            notice = bytearray(80)
            with suppress(OSError):  # the process was killed meanwhile
                fcntl.ioctl(self._listener, _RECEIVE, notice)
                key, pid, _, number, _, _, *arguments = struct.unpack("QIIiIQ6Q", notice)
                name = self._names[number]
                if name in _RENAMES:  # the agent helps, and its own renames come here too
                    work = threading.Thread(target=self._rename, args=(key, pid, name, arguments))
                    work.start()
                else:
                    self._answer(key, self._refusal(pid, name, arguments))
        os.close(self._listener)

    def _answer(self, key: int, error: int) -> None:
        fcntl.ioctl(
            self._listener, _SEND, struct.pack("QqiI", key, 0, -error, 0 if error else _GO_ON)
        )

    def _rename(self, key: int, pid: int, name: str, arguments: list[int]) -> None:
        with suppress(OSError):
            base, path, _ = _file_of(pid, _RENAMES[name], arguments)
            whole = os.path.join(os.readlink(base), path)
            with open(f"/proc/{pid}/status") as status:
                is_the_agent = re.search(r"^NSpid:.*\t1$", status.read(), re.MULTILINE)
            if not is_the_agent and os.path.isdir(f"/proc/{pid}/root{whole}"):
                self._before_rename(os.fsencode(whole))
        with suppress(OSError):
            self._answer(key, 0)

    def _refusal(self, pid: int, name: str, arguments: list[int]) -> int:
        """The error that the call gets, or 0 if it may go on."""
        try:
            if name == "connect":  # Landlock knows only the port, and not the address
                return 0 if self._is_ours(_memory(pid, arguments[1], 24)) else errno.ENETUNREACH
            if name == "kill":
                target = abs(ctypes.c_int(arguments[0]).value)
                return 0 if self._is_inside(target) else errno.EPERM
            base, path, follows = _file_of(pid, _CHANGES_A_FILE[name], arguments)
            whole = os.path.join(base, path.replace("/proc/self/", f"/proc/{pid}/"))
            place = Path(os.path.realpath(whole if follows else os.path.dirname(whole)))
        except OSError:  # a call that gets no answer would wait for ever
            return errno.EPERM
        return 0 if self._folder and place.is_relative_to(self._folder) else errno.EACCES

    def _is_ours(self, address: bytes) -> bool:
        loopback = socket.inet_aton("127.0.0.1")
        is_loopback = address[4:8] == loopback or address[8:] == bytes(10) + b"\xff\xff" + loopback
        return is_loopback and int.from_bytes(address[2:4]) in self._ports

    def _is_inside(self, process_or_group: int) -> bool:
        if process_or_group == 1:  # as -1 it means every process
            return False
        is_gone = not os.path.exists(f"/proc/{process_or_group}")  # 0 is the caller's own group
        return is_gone or process_or_group in watchdog.members(self._agent)


def _file_of(pid: int, layout: str, arguments: list[int]) -> tuple[str, str, bool]:
    """Where in /proc a call's path starts, that path, and whether a last link in it is followed."""
    named = dict(zip(layout.split(), arguments, strict=False))
    descriptor = ctypes.c_int(named.get("descriptor", _CURRENT_FOLDER)).value
    base = f"/proc/{pid}/cwd" if descriptor == _CURRENT_FOLDER else f"/proc/{pid}/fd/{descriptor}"
    address = named.get("path") or named.get("link")
    path = os.fsdecode(_memory(pid, address, 4096).partition(b"\0")[0]) if address else ""
    return base, path, not path or not ("link" in named or named.get("flags", 0) & _NO_FOLLOW)


def _memory(pid: int, address: int, size: int) -> bytes:
    with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
        return os.pread(memory.fileno(), size, address)
