"""What the engine asks of the world."""

from __future__ import annotations

import shlex
from collections.abc import Mapping, Sequence
from datetime import datetime
from pathlib import Path
from typing import Literal, NamedTuple, Protocol

from lobster_nb.engine.cancel import Cancel
from lobster_nb.language import js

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
