"""What must differ on macOS. None of it has run on a Mac: our tests give it stand-ins on Linux."""

from __future__ import annotations

import getopt
import os
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

SANDBOX_EXEC = "/usr/bin/sandbox-exec"

# Programs change settings, reminders and much else by asking a system service. So only those are
# listed that keep no data of the user's. The folder is a parameter, so that it is never read as rules.
_PROFILE = """(version 1)
(deny default)
(allow file-read* file-map-executable sysctl-read user-preference-read ipc-posix-shm-read*)
(allow process-fork process-exec)
(allow signal (target same-sandbox))
(allow process-info* (target same-sandbox))
(allow file-write* (subpath (param "FOLDER")))
(allow file-write-data file-ioctl
  (regex #"^/dev/(null|zero|stdout|stderr|dtracehelper|fd/[0-9]+)$"))

; Names of users and groups, the path of the temporary folder, time zones and the log.
(allow mach-lookup
  (global-name "com.apple.system.opendirectoryd.libinfo")
  (global-name "com.apple.system.opendirectoryd.membership")
  (global-name "com.apple.bsd.dirhelper")
  (global-name "com.apple.system.notification_center")
  (global-name "com.apple.system.logger")
  (global-name "com.apple.logd"))

; Bash 3.2 ignores TMPDIR for a here-document. It first asks whether it may write in the folder.
(allow file-write-data (literal "/private/var/tmp") (literal "/private/tmp"))
(allow file-write* (regex #"^/private(/var)?/tmp/sh-thd[^/]*$"))
; Apple's git and python3 note here where the developer tools are.
(allow file-write* (regex #"^/private/var/folders/[^/]+/[^/]+/T/xcrun_db[^/]*$"))

; Python's multiprocessing, terminals that were opened inside, and Unix sockets in the folder.
(allow ipc-posix-sem pseudo-tty)
(allow ipc-posix-shm (ipc-posix-name-prefix "/psm_"))
(allow file-write* file-ioctl (literal "/dev/ptmx"))
(allow file-write* file-ioctl
  (require-all (regex #"^/dev/ttys[0-9]+$") (extension "com.apple.sandbox.pty")))
(allow system-socket (socket-domain AF_UNIX))
(allow network-bind network-inbound (local unix-socket (subpath (param "FOLDER"))))
(allow network-outbound (remote unix-socket (subpath (param "FOLDER"))))
"""
# From <sys/proc_info.h>: PROC_PIDFDPIPEINFO, and the size and `pipe_handle` of its answer.
_PIPE_DETAILS, _PIPE_DETAILS_BYTES, _PIPE_HANDLE = 6, 184, slice(160, 168)


def is_here() -> bool:
    return sys.platform == "darwin"


def launcher(folder: Path, ports: Iterable[int]) -> list[str]:
    """The words before a program that may write only in this folder, and reach only these ports."""
    rules = "".join(f'(allow network-outbound (remote tcp "localhost:{port}"))\n' for port in ports)
    return [SANDBOX_EXEC, "-D", f"FOLDER={folder}", "-p", _PROFILE + rules]


def mktemp_command(program: str, arguments: Sequence[str]) -> list[str]:
    """Apple's `mktemp` prefers the user's real temporary folder to TMPDIR. So give it a template."""
    try:
        pairs, templates = getopt.gnu_getopt(list(arguments), "dqut:", ["directory", "quiet"])
    except getopt.GetoptError:  # it names a folder itself, or is wrong
        return [program, *arguments]
    prefix = dict(pairs).get("-t")
    if templates and prefix is None:
        return [program, *arguments]
    options = [option for option, _ in pairs if option != "-t"]
    script = 'name=$1; shift; exec "$0" "$@" "${TMPDIR:-/tmp}/$name.XXXXXXXXXX"'
    return ["/bin/sh", "-c", script, program, prefix or "tmp", *options, *templates]


def date_command(program: str, arguments: Sequence[str], seconds: float) -> list[str] | None:
    """BSD's `date` is told the moment with `-r`, and a later one wins. None for any other `date`."""
    if is_here() and os.path.normpath(program) == "/bin/date":
        return [program, "-r", str(int(seconds)), *arguments]
    return None


def is_input_of(reader: int, process: int, descriptor: int) -> bool:
    """Whether this pipe of a process is the reader's input. It is taken to be if we cannot tell."""
    return _pipe_at(process, descriptor) in (None, _pipe_at(reader, 0))


def _pipe_at(process: int, descriptor: int) -> object:
    import ctypes

    details = ctypes.create_string_buffer(_PIPE_DETAILS_BYTES)
    size = ctypes.CDLL(None).proc_pidfdinfo(
        process, descriptor, _PIPE_DETAILS, details, len(details)
    )
    return details.raw[_PIPE_HANDLE] if size > 0 else None
