"""Running the programs of one run: their streams, their sessions and their scratch folders.

All three streams are sockets, as Node gives its children. So a step that opens /dev/stdin fails
here as it does under Lobster.
"""

from __future__ import annotations

import errno
import fcntl
import os
import select
import socket
import subprocess
import sys
import tempfile
import termios
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from contextvars import copy_context
from pathlib import Path
from typing import IO, Protocol, TypeVar

from lobster_nb import files
from lobster_nb.engine.ports import MAX_OUTPUT_BYTES, POLL_SECONDS, Caller, Cancel, Reply
from lobster_nb.errors import FatalError, LobsterError
from lobster_nb.language import js
from lobster_nb.language.vocabulary import tool_as_program
from lobster_nb.tools.real import watchdog


class StepInput:
    """The text on a program's stdin.

    We keep the program's end of the socket open too. That shows how much is still unread, so that a
    mock can be shown the input without using it up.
    """

    def __init__(self, text: str) -> None:
        self._data = memoryview(js.well_formed(text).encode())
        self._sent = 0
        self._lock = threading.Lock()
        self.ours, self.theirs = socket.socketpair()
        self.ours.setblocking(False)
        self.inode = os.fstat(self.theirs.fileno()).st_ino  # by which a shim knows the socket

    def feed(self) -> bool:
        """Send what fits without waiting. Return whether all is sent, and then end the input."""
        with self._lock:
            try:
                if self._sent < len(self._data):
                    self._sent += self.ours.send(self._data[self._sent :])
            except BlockingIOError:
                return False
            except OSError:  # the program has shut the socket down
                self._sent = len(self._data)
            if self._sent < len(self._data):
                return False
            self.ours.close()
            return True

    def unread(self) -> str:
        with self._lock:
            if self.theirs.fileno() < 0:
                return ""
            answer = fcntl.ioctl(self.theirs, termios.FIONREAD, bytes(4))
            start = self._sent - int.from_bytes(answer, sys.byteorder)
        return bytes(self._data[start:]).decode(errors="replace")

    def close(self) -> None:
        with self._lock:
            self.ours.close()
            self.theirs.close()


def exchange(
    stdin: StepInput,
    outputs: Sequence[socket.socket],
    has_ended: Callable[[], bool],
    max_bytes: int,
    cancel: Cancel,
) -> list[bytearray]:
    """Feed the input while collecting each output.

    One loop serves them all, because a program whose output is not read stops reading its input.
    It goes on feeding a program that has closed its output, as `exec cat >file 2>&1` does. The loop
    wakes often enough to notice a timeout or an interrupt.
    """
    received = {end.fileno(): bytearray() for end in outputs}
    waiting = select.poll()
    for descriptor in received:
        waiting.register(descriptor, select.POLLIN)
    is_fed = stdin.feed()
    if not is_fed:
        waiting.register(stdin.ours, select.POLLOUT)
    open_outputs = len(received)
    while open_outputs or not (is_fed or has_ended()):
        cancel.check()
        for descriptor, _ in waiting.poll(POLL_SECONDS * 1000):
            if descriptor not in received:
                is_fed = stdin.feed()
                if is_fed:
                    waiting.unregister(descriptor)
            elif chunk := os.read(descriptor, 2**17):
                received[descriptor] += chunk
                check_size(len(received[descriptor]), max_bytes)
            else:
                waiting.unregister(descriptor)
                open_outputs -= 1
    return list(received.values())


def check_size(size: int, max_bytes: int) -> None:
    """Refuse output that is over the limit, whether it is real or mocked."""
    if size > max_bytes:
        raise LobsterError(
            f"The output is over the limit of {max_bytes:,} bytes. "
            "Print less, or raise LOBSTER_MAX_OUTPUT_BYTES.",
            as_data=f"Process output exceeded {max_bytes} bytes",
        )


class Session(Protocol):
    """A started program with all that it starts in turn, which POSIX calls a session."""

    def has_ended(self) -> bool:
        """Whether the program itself has ended."""

    def wait(self, cancel: Cancel) -> int:
        """The program's exit code, which is negative if a signal ended it."""

    def is_alive(self) -> bool:
        """Whether anything in the session still runs, after the program itself has ended."""

    def end(self) -> None:
        """End every process of the session."""

    def release(self) -> None:
        """Stop looking after it."""


# Starts a program, given its words, environment, folder and three streams. It raises as Popen does.
Starter = Callable[[Sequence[str], Mapping[str, str], Path, Sequence[int]], Session]


class _Watchdog:
    """Our end of the process that tidies up if this Python is killed."""

    def __init__(self) -> None:
        self._process: subprocess.Popen[bytes] | None = None
        self._lock = threading.RLock()  # a sandbox may be collected while this is held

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

    def watch(self, session_or_folder: int | Path) -> None:
        self._tell(f"+{session_or_folder}")

    def forget(self, session_or_folder: int | Path) -> None:
        self._tell(f"-{session_or_folder}")

    def _tell(self, order: str) -> None:
        with suppress(BrokenPipeError):
            self.start().write(f"{order}\0".encode(errors="surrogateescape"))


WATCHDOG = _Watchdog()


class LocalSession:
    """A program that runs on this machine, unconfined."""

    def __init__(
        self, argv: Sequence[str], env: Mapping[str, str], cwd: Path, streams: Sequence[int]
    ) -> None:
        WATCHDOG.start()
        stdin, stdout, stderr = streams
        self._process = subprocess.Popen(
            argv,
            stdin=stdin,
            stdout=stdout,
            stderr=stderr,
            cwd=cwd,
            env=env,
            start_new_session=True,
        )
        WATCHDOG.watch(self._process.pid)

    def has_ended(self) -> bool:
        return self._process.poll() is not None

    def wait(self, cancel: Cancel) -> int:
        # The output closes just before the exit, and `Popen.wait` would sleep far longer than that.
        delay = 0.00005
        while not self.has_ended():
            cancel.sleep(delay)
            delay = min(delay * 2, POLL_SECONDS)
        return self._process.returncode

    def is_alive(self) -> bool:
        return watchdog.session_is_alive(self._process.pid)

    def end(self) -> None:
        watchdog.end_session(self._process.pid)
        self._process.wait()

    def release(self) -> None:
        WATCHDOG.forget(self._process.pid)


PREFIX = "lobster-nb-"


def make_scratch(parent: Path | None = None) -> Path:
    """A private folder that is removed afterwards, even if this Python is killed."""
    parent = parent or Path(tempfile.gettempdir())
    with files.explained("write", parent):
        folder = Path(os.path.realpath(tempfile.mkdtemp(prefix=PREFIX, dir=parent)))
    WATCHDOG.watch(folder)
    return folder


def remove_scratch(folder: Path) -> None:
    watchdog.remove_folder(str(folder))
    WATCHDOG.forget(folder)


SHELL = "/bin/sh"
# How long a finished script's background jobs get to make their calls to mocks.
_BACKGROUND_SECONDS = 1.0


class NotInstalled(LobsterError):
    """The program that was to be started is not there."""


class Processes:
    """The processes of one run. `start` decides where they run: here, or inside a confinement."""

    def __init__(self, start: Starter = LocalSession) -> None:
        self.start = start
        self.left_behind: list[Session] = []  # whose step ended with something still running

    def run(
        self,
        argv: Sequence[str],
        caller: Caller,
        stdin: str | StepInput = "",
        max_bytes: int = MAX_OUTPUT_BYTES,
    ) -> Reply:
        """Run a program to its end, in a session of its own.

        The session lets a timeout or an interrupt end all that the program started. What is still
        running after a normal exit is noted in `left_behind`.
        """
        if not os.path.exists(SHELL):
            raise FatalError("Steps need a POSIX shell at /bin/sh. On Windows, work inside WSL.")
        with ExitStack() as stack:
            if isinstance(stdin, str):
                stdin = StepInput(stdin)
            stack.callback(stdin.close)
            pairs = [[stack.enter_context(end) for end in socket.socketpair()] for _ in range(2)]
            ours, theirs = zip(*pairs, strict=True)
            session = self._started(argv, caller, [end.fileno() for end in (stdin.theirs, *theirs)])
            try:
                for end in theirs:
                    end.close()
                stdout, stderr = exchange(stdin, ours, session.has_ended, max_bytes, caller.cancel)
                code = session.wait(caller.cancel)
            except BaseException:
                session.end()
                session.release()
                raise
        if session.is_alive():
            self.left_behind.append(session)
        else:
            session.release()
        return Reply(stdout.decode(errors="replace"), stderr.decode(errors="replace"), code)

    def wait_for_background(self, cancel: Cancel) -> None:
        """Give jobs in the background a moment, so that their calls belong to their own step."""
        deadline = time.monotonic() + _BACKGROUND_SECONDS
        while any(each.is_alive() for each in self.left_behind) and time.monotonic() < deadline:
            cancel.sleep(0.01)

    def end_all(self) -> None:
        """End what the steps left running in the background."""
        for session in self.left_behind:
            session.end()
        self.release()

    def release(self) -> None:
        """Let what the steps started in the background outlive this Python."""
        while self.left_behind:
            self.left_behind.pop().release()

    def _started(self, argv: Sequence[str], caller: Caller, streams: list[int]) -> Session:
        """Start a program, and turn each way in which that can fail into a message."""
        declared = {name: js.well_formed(value) for name, value in caller.declared.items()}
        words = list(map(js.well_formed, argv))
        try:
            return self.start(words, {**caller.env, **declared}, caller.cwd, streams)
        except ValueError as error:
            raise LobsterError(
                f"The command or its environment cannot be passed on: {error}."
            ) from None
        except OSError as error:
            if error.filename == caller.cwd:
                raise LobsterError(
                    f"The folder {caller.cwd} does not exist. Check `cwd`."
                ) from None
            if error.errno == errno.ENOEXEC:  # a script with no `#!`, which Node gives to the shell
                return self._started([SHELL, "-c", '"$@"', "sh", *argv], caller, streams)
            raise _cannot_start(argv[0], error) from None


def _cannot_start(program: str, error: OSError) -> LobsterError:
    if error.errno == errno.ENOENT:
        message = f"The program `{program}` is not found. Install it, or check PATH."
        message = tool_as_program(program) or message
        return NotInstalled(message, as_data=f"exec command not found: {program}")
    message = f"Cannot start `{program}`: {error.strerror}."
    if error.errno == errno.E2BIG:
        message += " Pass large data through `stdin`."
    return LobsterError(message)


T = TypeVar("T")


def wait_for(work: Callable[[], T], cancel: Cancel) -> T:
    """Make work that cannot be cancelled obey `cancel`: it gets a thread, which can be abandoned."""
    results: list[T] = []
    errors: list[BaseException] = []

    def target() -> None:
        try:
            results.append(work())
        except BaseException as error:  # raised again below
            errors.append(error)

    thread = threading.Thread(target=copy_context().run, args=(target,), daemon=True)
    thread.start()
    while thread.is_alive():
        thread.join(POLL_SECONDS)
        cancel.check()
    if errors:
        raise errors[0]
    return results[0]
