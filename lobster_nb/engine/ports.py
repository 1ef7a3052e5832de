"""What the engine asks of the world."""

from __future__ import annotations

import shlex
import time
from collections.abc import Mapping, Sequence
from datetime import datetime
from pathlib import Path
from typing import Literal, NamedTuple, Protocol

from lobster_nb.errors import FatalError, LobsterError
from lobster_nb.language import js

# Deadlines and cancellation, which everything that waits must check.


POLL_SECONDS = 0.02


class Cancel:
    """A scope of work that can be ended, at once or at a deadline.

    Scopes nest: the run's holds a step's, which holds that of its branches. Nothing is interrupted
    from outside. Whatever waits calls `check` every `POLL_SECONDS`, and that raises the reason of
    the outermost scope that has ended.
    """

    def __init__(self, parent: Cancel | None = None, *, is_race: bool = False) -> None:
        self._parent = parent
        self._is_race = is_race
        self._reason: BaseException | None = None
        self._deadline = 0.0  # when the reason starts to apply; 0 is at once

    def after(self, milliseconds: float, reason: LobsterError) -> Cancel:
        """A nested scope that also ends when the time is up."""
        child = Cancel(self)
        child._reason, child._deadline = reason, time.monotonic() + milliseconds / 1000
        return child

    def stop(self, reason: BaseException) -> None:
        """End the scope now. This overrides a deadline, but not an earlier stop."""
        if self._reason is None or self._deadline:
            self._reason, self._deadline = reason, 0.0

    def check(self) -> None:
        """Raise if this scope, or one around it, has ended."""
        if self._parent:
            self._parent.check()
        if self._reason and time.monotonic() >= self._deadline:
            raise self._reason

    def would_notice(self, seconds: float) -> bool:
        """Whether so long a wait could decide a race, or meet a timeout that the workflow sets."""
        is_timed = self._deadline and not isinstance(self._reason, FatalError)
        if self._is_race or (is_timed and time.monotonic() + seconds >= self._deadline):
            return True
        return self._parent is not None and self._parent.would_notice(seconds)

    def sleep(self, seconds: float) -> None:
        """Wait, but raise as soon as the scope ends."""
        end = time.monotonic() + seconds
        left = seconds
        while left > 0:
            self.check()
            time.sleep(min(left, POLL_SECONDS))
            left = end - time.monotonic()
        self.check()


MAX_OUTPUT_BYTES = 64 * 2**20


class Caller(NamedTuple):
    """The step on whose behalf a tool is called, and the surroundings that it gives the call."""

    path: tuple[str, ...]  # its id, after the ids of the steps that hold it
    env: Mapping[str, str]
    declared: Mapping[str, str]  # the part of `env` that the workflow set
    cwd: Path
    cancel: Cancel
    attempt: int = 1


class Command(NamedTuple):
    """A program with its arguments, or else text for the shell."""

    argv: Sequence[str] = ()
    script: str | None = None
    stdin: str = ""
    max_bytes: int = MAX_OUTPUT_BYTES

    @property
    def text(self) -> str:
        return shlex.join(self.argv) if self.script is None else self.script


class Reply(NamedTuple):
    """How a command ended. A negative exit code is the signal that ended it."""

    stdout: str = ""
    stderr: str = ""
    exit_code: int = 0


class Request(NamedTuple):
    """JSON to post to OpenClaw's gateway or to an LLM adapter."""

    url: str
    body: dict[str, js.Value]
    service: Literal["gateway", "adapter"]
    token: str = ""
    token_is_ambient: bool = False  # it came from the environment, not from `--token`
    max_bytes: int = MAX_OUTPUT_BYTES


class Response(NamedTuple):
    status: int
    text: str


class Entry(NamedTuple):
    """A file of Lobster's state or of its LLM cache."""

    store: Literal["state", "cache"]
    name: str


class Tools(Protocol):
    """Everything that the engine cannot do by itself.

    Real, mocked and replayed runs differ only in their tools, which is why a workflow behaves the
    same in all of them. Parallel branches call these methods from their own threads, and a method
    that waits must keep checking its `Cancel`.
    """

    gateway_url: str  # used when the environment names no gateway
    tie_seconds: float  # racing branches that finish this close together are tied

    def execute(self, command: Command, caller: Caller) -> Reply:
        """Run a command to its end. A failing exit code is a reply, not an error."""

    def post(self, request: Request, caller: Caller) -> Response:
        """Send a request. A failing status is a response, not an error."""

    def stand_in(self, stdin: str, caller: Caller) -> Reply | None:
        """The reply that replaces a whole step that is no shell command, if there is one."""

    def load(self, entry: Entry, caller: Caller) -> str | None:
        """The entry's text, or None if it was never saved."""

    def save(self, entry: Entry, text: str, caller: Caller) -> None: ...

    def swap(self, entry: Entry, text: str, caller: Caller) -> str | None:
        """Save, and return what was there, with nobody in between."""

    def read_file(self, path: Path) -> str: ...

    def sleep(self, seconds: float, cancel: Cancel) -> None: ...

    def now(self) -> datetime: ...
