"""Starting programs and collecting their output, within limits."""

from __future__ import annotations

import errno
import os
import select
import socket
import subprocess
import sys
import threading
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from typing import IO

from lobster_nb.engine.cancel import POLL_SECONDS, Cancel
from lobster_nb.engine.ports import MAX_OUTPUT_BYTES, Caller, Reply
from lobster_nb.errors import FatalError, LobsterError
from lobster_nb.language import js
from lobster_nb.tools.real import watchdog

SHELL = "/bin/sh"


class _Watchdog:
    """Our end of the process that ends the steps' sessions if this Python is killed."""

    def __init__(self) -> None:
        self._process: subprocess.Popen[bytes] | None = None
        self._lock = threading.Lock()

    def start(self) -> IO[bytes]:
        """Start the watchdog unless it is running, and return its input."""
        with self._lock:
            if self._process is None or self._process.poll() is not None:
                self._process = subprocess.Popen(
                    [sys.executable, "-I", "-S", watchdog.__file__],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.DEVNULL,
                    bufsize=0,
                    cwd="/",
                    start_new_session=True,
                )
            assert self._process.stdin
            return self._process.stdin

    def tell(self, session: int) -> None:
        """Have a session watched, or, with its id negated, forgotten."""
        with suppress(BrokenPipeError):
            self.start().write(b"%+d\n" % session)


_WATCHDOG = _Watchdog()


class Processes:
    """The processes of one run."""

    def __init__(self) -> None:
        self.left_behind: list[int] = []  # sessions whose step ended with something still running

    def run(
        self,
        argv: Sequence[str],
        caller: Caller,
        stdin: str | IO[bytes] = "",
        max_bytes: int = MAX_OUTPUT_BYTES,
    ) -> Reply:
        """Run a program to its end, in a session of its own.

        The session lets a timeout or an interrupt end all that the program started. What is still
        running after a normal exit is noted in `left_behind`.
        """
        if not os.path.exists(SHELL):
            raise FatalError("Steps need a POSIX shell at /bin/sh. On Windows, work inside WSL.")
        _WATCHDOG.start()
        with ExitStack() as stack:
            # Sockets, as Node gives its children: a step that opens /dev/stdin fails here too.
            pairs = [[stack.enter_context(end) for end in socket.socketpair()] for _ in range(3)]
            ours, theirs = zip(*pairs, strict=True)
            if isinstance(stdin, str):
                source, data = theirs[0].fileno(), js.well_formed(stdin).encode()
            else:
                source, data = stdin.fileno(), b""
            process = _start(argv, caller, [source, theirs[1].fileno(), theirs[2].fileno()])
            try:
                _WATCHDOG.tell(process.pid)
                for end in theirs:
                    end.close()
                stdout, stderr = _exchange(ours, data, max_bytes, caller.cancel)
                code = _wait(process, caller.cancel)
            except BaseException:
                watchdog.end_session(process.pid)
                process.wait()
                raise
            finally:
                self._settle(process.pid)
        return Reply(stdout.decode(errors="replace"), stderr.decode(errors="replace"), code)

    def _settle(self, session: int) -> None:
        """After a program has ended, keep watching its session only if something in it lives on."""
        if watchdog.group_is_alive(session):
            self.left_behind.append(session)
        else:
            _WATCHDOG.tell(-session)

    def end_all(self) -> None:
        """End what the steps left running in the background."""
        for session in self.left_behind:
            watchdog.end_session(session)
        self.release()

    def release(self) -> None:
        """Let what the steps started in the background outlive this Python."""
        while self.left_behind:
            _WATCHDOG.tell(-self.left_behind.pop())


def _start(argv: Sequence[str], caller: Caller, streams: list[int]) -> subprocess.Popen[bytes]:
    """Start a program, and turn each way in which that can fail into a message."""
    try:
        return subprocess.Popen(
            list(map(js.well_formed, argv)),
            stdin=streams[0],
            stdout=streams[1],
            stderr=streams[2],
            cwd=caller.cwd,
            env={**caller.env, **{k: js.well_formed(v) for k, v in caller.declared.items()}},
            start_new_session=True,
        )
    except ValueError as error:
        raise LobsterError(
            f"The command or its environment cannot be passed on: {error}."
        ) from None
    except OSError as error:
        if not os.path.isdir(caller.cwd):
            raise LobsterError(f"The folder {caller.cwd} does not exist. Check `cwd`.") from None
        if error.errno == errno.ENOEXEC:  # a script with no `#!`, which Node gives to the shell
            return _start([SHELL, "-c", '"$@"', "sh", *argv], caller, streams)
        if error.errno == errno.ENOENT:
            message = f"The program `{argv[0]}` is not found. Install it, or check PATH."
            raise LobsterError(message, as_data=f"exec command not found: {argv[0]}") from None
        message = f"Cannot start `{argv[0]}`: {error.strerror}."
        if error.errno == errno.E2BIG:
            message += " Pass large data through `stdin`."
        raise LobsterError(message) from None


def _exchange(
    ends: Sequence[socket.socket], data: bytes, max_bytes: int, cancel: Cancel
) -> list[bytearray]:
    """Feed a program its input while collecting its stdout and stderr.

    One loop serves all three, because a program whose output is not read stops reading its input.
    The loop wakes often enough to notice a timeout or an interrupt.
    """
    feed, unsent = ends[0], memoryview(data)
    received = {end.fileno(): bytearray() for end in ends[1:]}
    waiting = select.poll()
    for descriptor in received:
        waiting.register(descriptor, select.POLLIN)
    if data:
        feed.setblocking(False)
        waiting.register(feed, select.POLLOUT)
    else:
        feed.close()
    open_streams = len(received)
    while open_streams:
        cancel.check()
        for descriptor, _ in waiting.poll(POLL_SECONDS * 1000):
            if descriptor not in received:
                if not (unsent := _send(feed, unsent)):
                    waiting.unregister(feed)
                    feed.close()
            elif chunk := os.read(descriptor, 2**17):
                received[descriptor] += chunk
                check_size(len(received[descriptor]), max_bytes)
            else:
                waiting.unregister(descriptor)
                open_streams -= 1
    if feed.fileno() >= 0:
        _finish_sending(feed, unsent, cancel)
    return list(received.values())


def _send(feed: socket.socket, unsent: memoryview) -> memoryview:
    """Send what fits without waiting, and return the rest."""
    try:
        return unsent[feed.send(unsent) :]
    except BlockingIOError:
        return unsent
    except OSError:  # the program does not want the rest
        return unsent[:0]


def _finish_sending(feed: socket.socket, unsent: memoryview, cancel: Cancel) -> None:
    """Go on feeding a program that has closed its output, as `exec cat >file 2>&1` does."""
    waiting = select.poll()
    waiting.register(feed, select.POLLOUT)
    while unsent := _send(feed, unsent):
        cancel.check()
        waiting.poll(POLL_SECONDS * 1000)
    feed.close()


def check_size(size: int, max_bytes: int) -> None:
    """Refuse output that is over the limit, whether it is real or mocked."""
    if size > max_bytes:
        raise LobsterError(
            f"The output is over the limit of {max_bytes:,} bytes. "
            "Print less, or raise LOBSTER_MAX_OUTPUT_BYTES.",
            as_data=f"Process output exceeded {max_bytes} bytes",
        )


def _wait(process: subprocess.Popen[bytes], cancel: Cancel) -> int:
    # The output closes just before the exit, and `Popen.wait` would sleep far longer than that.
    delay = 0.00005
    while (code := process.poll()) is None:
        cancel.sleep(delay)
        delay = min(delay * 2, POLL_SECONDS)
    return code
