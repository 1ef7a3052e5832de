"""What the engine asks of the world."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from datetime import datetime
from pathlib import Path
from typing import Literal, NamedTuple, Protocol

from lobster_nb.engine.cancel import Cancel
from lobster_nb.language import js

MAX_OUTPUT_BYTES = 64 * 2**20


class Caller(NamedTuple):
    """The step that is asking, and what it passes on."""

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


class Reply(NamedTuple):
    stdout: str = ""
    stderr: str = ""
    exit_code: int = 0


class Request(NamedTuple):
    url: str
    body: dict[str, js.Value]
    service: Literal["gateway", "adapter"]
    token: str = ""
    token_is_ambient: bool = False
    max_bytes: int = MAX_OUTPUT_BYTES


class Response(NamedTuple):
    status: int
    text: str


class Entry(NamedTuple):
    """A file of Lobster's state or of its LLM cache."""

    store: Literal["state", "cache"]
    name: str


class Tools(Protocol):
    gateway_url: str  # used when the environment names no gateway
    tie_seconds: float  # racing branches that finish this close together are tied

    def execute(self, command: Command, caller: Caller) -> Reply: ...

    def post(self, request: Request, caller: Caller) -> Response: ...

    def stand_in(self, stdin: str, caller: Caller) -> Reply | None:
        """The reply that replaces a whole step that is no shell command, if there is one."""

    def load(self, entry: Entry, caller: Caller) -> str | None: ...

    def save(self, entry: Entry, text: str, caller: Caller) -> None: ...

    def swap(self, entry: Entry, text: str, caller: Caller) -> str | None:
        """Save, and return what was there, with nobody in between."""

    def read_file(self, path: Path) -> str: ...

    def sleep(self, seconds: float, cancel: Cancel) -> None: ...

    def now(self) -> datetime: ...
