"""Running the programs of one run, within limits."""

from __future__ import annotations

import errno
import os
import socket
import time
from collections.abc import Sequence
from contextlib import ExitStack

from lobster_nb.engine.cancel import Cancel
from lobster_nb.engine.ports import MAX_OUTPUT_BYTES, Caller, Reply
from lobster_nb.errors import FatalError, LobsterError
from lobster_nb.language import js
from lobster_nb.language.gateway_tools import tool_as_program
from lobster_nb.tools.real.sessions import LocalSession, Session, Starter
from lobster_nb.tools.real.streams import StepInput, exchange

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
