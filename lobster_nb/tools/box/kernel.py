"""The walls that Linux gives to any process: Landlock and seccomp.

Landlock keeps writes in one folder, and TCP on our own ports. It does not cover other sockets, or a
file's mode, owner and times. Seccomp sees those system calls but not their paths, so its filter hands
each to the supervisor outside the walls, which reads the path and decides.
"""

from __future__ import annotations

import ctypes
import errno
import os
import re
import socket
import struct
from collections.abc import Iterable, Mapping
from functools import cache
from pathlib import Path
from typing import NamedTuple

# Landlock.

OLDEST_WITH_PORTS = 4  # these count versions of its ABI
_OLDEST_WITH_SIGNALS = 6
_CREATE_RULESET, _ADD_RULE = 444, 445
_WRITE_FILE, _REMOVE_OR_MAKE, _MOVE, _TRUNCATE = 1 << 1, 0b111111111 << 4, 1 << 13, 1 << 14
_BIND, _CONNECT = 1, 2
_DEVICES = ("/dev/null", "/dev/zero", "/dev/full", "/dev/tty", "/dev/ptmx", "/dev/pts")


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


class Processor(NamedTuple):
    audit_code: int
    numbers: dict[str, int]  # of its system calls
    # Among the registers as ptrace lists them: a call's arguments, and the stack pointer.
    arguments: tuple[int, ...]
    stack: int


def _numbers(text: str) -> dict[str, int]:
    shared = """pidfd_send_signal=424 io_uring_setup=425 faccessat2=439 fchmodat2=452 setxattrat=463
    removexattrat=466"""
    return {name: int(number) for name, number in re.findall(r"(\w+)=(\d+)", f"{text} {shared}")}


PROCESSOR = {
    "x86_64": Processor(
        0xC000003E,
        _numbers("""open=2 stat=4 lstat=6 ioctl=16 access=21 socket=41 connect=42 bind=49 listen=50
        execve=59 kill=62 truncate=76 chdir=80 rename=82 mkdir=83 rmdir=84 creat=85 link=86 unlink=87
        symlink=88 readlink=89 chmod=90 fchmod=91 chown=92 fchown=93 lchown=94 utime=132 mknod=133
        statfs=137 setpriority=141 setxattr=188 lsetxattr=189 fsetxattr=190 getxattr=191
        lgetxattr=192 listxattr=194 llistxattr=195 removexattr=197 lremovexattr=198 fremovexattr=199
        sched_setaffinity=203 utimes=235 openat=257 mkdirat=258 mknodat=259 fchownat=260
        futimesat=261 newfstatat=262 unlinkat=263 renameat=264 linkat=265 symlinkat=266
        readlinkat=267 fchmodat=268 faccessat=269 utimensat=280 prlimit64=302 renameat2=316
        seccomp=317 statx=332"""),
        (14, 13, 12, 7, 9, 8),
        19,
    ),
    "aarch64": Processor(
        0xC00000B7,
        _numbers("""setxattr=5 lsetxattr=6 fsetxattr=7 getxattr=8 lgetxattr=9 listxattr=11
        llistxattr=12 removexattr=14 lremovexattr=15 fremovexattr=16 ioctl=29 mknodat=33 mkdirat=34
        unlinkat=35 symlinkat=36 linkat=37 renameat=38 statfs=43 truncate=45 faccessat=48 chdir=49
        fchmod=52 fchmodat=53 fchownat=54 fchown=55 openat=56 readlinkat=78 newfstatat=79
        utimensat=88 sched_setaffinity=122 kill=129 setpriority=140 socket=198 bind=200 listen=201
        connect=203 execve=221 prlimit64=261 renameat2=276 seccomp=277 statx=291"""),
        (0, 1, 2, 3, 4, 5),
        31,
    ),
}.get(os.uname().machine)

# The system calls that name files, each with what its first arguments are. A `path` is followed if
# it is a link, and a `name` is not. Either starts at the `folder` before it, if there is one.
OPENS = {"open": "path access", "openat": "folder path access"}
WRITES = {
    "creat": "path",
    **dict.fromkeys(("mkdir", "rmdir", "unlink", "mknod"), "name"),
    **dict.fromkeys(("mkdirat", "unlinkat", "mknodat"), "folder name"),
    **dict.fromkeys(("rename", "link"), "name name"),
    **dict.fromkeys(("renameat", "renameat2", "linkat"), "folder name folder name"),
    "symlink": "_ name",
    "symlinkat": "_ folder name",
}
# Landlock does not stop these.
CHANGES_DETAILS = {
    **dict.fromkeys(("chmod", "chown", "truncate", "utime", "utimes"), "path"),
    **dict.fromkeys(("fchmod", "fchown"), "descriptor"),
    **dict.fromkeys(("fchmodat", "futimesat"), "folder path"),
    **dict.fromkeys(("fchmodat2", "utimensat"), "folder path _ flags"),
    "fchownat": "folder path _ _ flags",
    "lchown": "name",
}
LOOKS = {
    **dict.fromkeys(("stat", "access", "chdir", "statfs", "getxattr", "listxattr"), "path"),
    **dict.fromkeys(("lstat", "readlink", "lgetxattr", "llistxattr"), "name"),
    **dict.fromkeys(
        ("newfstatat", "statx", "faccessat", "faccessat2", "readlinkat"), "folder path"
    ),
}
# Those that act on another process, with the place of its id among the arguments.
ON_A_PROCESS = {"kill": 0, "prlimit64": 0, "sched_setaffinity": 0, "setpriority": 1}
FOR_WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT
_SETS_FILE_FLAGS = (0x40086602, 0x40046602, 0x401C5820, 0x40087602)  # the requests of `chattr`

_LOAD, _AND, _JUMP_IF_EQUAL, _RETURN = 0x20, 0x54, 0x15, 0x06
_Instruction = tuple[int, int, int, int]  # an operation, its jumps if true and if false, a value
_Rule = list[_Instruction]  # it ends each of its ways with a verdict
_ALLOW: _Rule = [(_RETURN, 0, 0, 0x7FFF0000)]
_ASK: _Rule = [(_RETURN, 0, 0, 0x7FC00000)]


def _fail_with(error: int) -> _Rule:
    return [(_RETURN, 0, 0, 0x00050000 | error)]


def _argument(index: int) -> _Instruction:
    return _LOAD, 0, 0, 16 + 8 * index


def _if_equal(
    index: int, value: int, then: _Rule, otherwise: _Rule, mask: int = 2**32 - 1
) -> _Rule:
    test = [_argument(index), (_AND, 0, 0, mask), (_JUMP_IF_EQUAL, 0, len(then), value)]
    return [*test, *then, *otherwise]


class Filter(NamedTuple):
    """A seccomp program, and one for a container that lets us have no supervisor."""

    system_call: int
    supervised: bytes
    alone: bytes


def _watched(watches_all: bool) -> dict[str, _Rule]:
    """What the supervisor sees at either level: starts and writes, and on request every path."""
    rules = dict.fromkeys(("execve", "connect", *WRITES, *CHANGES_DETAILS), _ASK)
    if watches_all:
        return rules | dict.fromkeys((*OPENS, *LOOKS), _ASK)
    for name, layout in OPENS.items():
        rules[name] = _if_equal(layout.split().index("access"), 0, _ALLOW, _ASK, FOR_WRITING)
    return rules


def _sockets(unix: _Rule, others: _Rule) -> _Rule:
    """A Unix socket for datagrams needs no `connect`, so nobody would see where it sends."""
    streams = _if_equal(1, socket.SOCK_STREAM, unix, _fail_with(errno.ENETUNREACH), 0xF)
    return _if_equal(0, socket.AF_UNIX, streams, others)


def filter_beside_landlock(*, watches_all: bool) -> Filter:
    """Raises OSError on a kind of processor that we do not know."""
    if PROCESSOR is None:
        raise OSError(errno.ENOSYS, f"no seccomp filter is known for {os.uname().machine}")
    unsupported, unreachable = _fail_with(errno.ENOTSUP), _fail_with(errno.ENETUNREACH)
    fixed = {
        name: unsupported for name in PROCESSOR.numbers if re.search("(set|remove)xattr", name)
    }
    fixed["io_uring_setup"] = _fail_with(errno.ENOSYS)
    fixed["ioctl"] = _ALLOW
    for request in _SETS_FILE_FLAGS:
        fixed["ioctl"] = _if_equal(1, request, unsupported, fixed["ioctl"])
    supervised = _watched(watches_all) | dict.fromkeys(("bind", "listen"), _ASK)
    # Without a supervisor these do nothing, since a failure would stop git and `cp -p`.
    alone = dict.fromkeys(CHANGES_DETAILS, _fail_with(0)) | {"truncate": _fail_with(errno.EPERM)}
    alone |= dict.fromkeys(("bind", "listen"), _fail_with(errno.ENETDOWN))
    for name, index in ON_A_PROCESS.items():
        if name != "kill" or landlock_version() < _OLDEST_WITH_SIGNALS:
            supervised[name] = _if_equal(index, 0, _ALLOW, _ASK)
            alone[name] = _if_equal(index, 0, _ALLOW, _fail_with(errno.EPERM))
    if landlock_version() < _OLDEST_WITH_SIGNALS:
        fixed["pidfd_send_signal"] = _fail_with(errno.ENOSYS)
    network = unreachable
    if landlock_version() >= OLDEST_WITH_PORTS:
        tcp = _if_equal(2, 0, _ALLOW, _if_equal(2, socket.IPPROTO_TCP, _ALLOW, unreachable))
        tcp = _if_equal(1, socket.SOCK_STREAM, tcp, unreachable, 0xF)
        network = _if_equal(0, socket.AF_INET, tcp, _if_equal(0, socket.AF_INET6, tcp, unreachable))
    supervised["socket"], alone["socket"] = (
        _sockets(_ALLOW, network),
        _sockets(unreachable, network),
    )
    return _filter(fixed | supervised, fixed | alone, _fail_with(errno.ENOSYS))


def filter_in_namespaces(*, watches_all: bool) -> Filter | None:
    """A Unix socket under a read-only mount can still be connected to, so the supervisor decides."""
    if PROCESSOR is None:
        return None
    supervised = _watched(watches_all) | {"socket": _sockets(_ALLOW, _ALLOW)}
    return _filter(supervised, {"socket": _sockets(_fail_with(errno.ENETUNREACH), _ALLOW)}, _ALLOW)


def _filter(
    supervised: Mapping[str, _Rule], alone: Mapping[str, _Rule], for_other_processors: _Rule
) -> Filter:
    assert PROCESSOR
    numbers, programs = PROCESSOR.numbers, []
    for rules in (supervised, alone):
        code = [(_LOAD, 0, 0, 4), (_JUMP_IF_EQUAL, 1, 0, PROCESSOR.audit_code)]
        code += [*for_other_processors, (_LOAD, 0, 0, 0)]
        for name in sorted(rules.keys() & numbers.keys()):
            code += [(_JUMP_IF_EQUAL, 0, len(rules[name]), numbers[name]), *rules[name]]
        programs.append(b"".join(struct.pack("HBBI", *each) for each in (*code, *_ALLOW)))
    return Filter(numbers["seccomp"], *programs)
