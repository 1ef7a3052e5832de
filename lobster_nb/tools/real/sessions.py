"""A started program with all that it starts in turn, which POSIX calls a session."""

from __future__ import annotations

import subprocess
import sys
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO, Protocol

from lobster_nb.engine.cancel import POLL_SECONDS, Cancel
from lobster_nb.tools.real import watchdog


class Session(Protocol):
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
