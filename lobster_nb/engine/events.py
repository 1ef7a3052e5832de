"""What the engine reports as it goes. Branches report from their own threads."""

from __future__ import annotations

from typing import NamedTuple, TypeAlias

from lobster_nb.errors import LobsterError
from lobster_nb.language.references import Result


class Started(NamedTuple):
    attempt: int = 1
    of: int = 1


class Resolved(NamedTuple):
    command: str
    stdin: str


class Stderr(NamedTuple):
    text: str


class Progress(NamedTuple):
    done: int
    of: int


class Joined(NamedTuple):
    """The branches of a parallel step have all stopped."""

    branches: list[str]
    lost: list[str]


class Finished(NamedTuple):
    result: Result
    reused: bool = False


class Skipped(NamedTuple):
    reason: str


class Failed(NamedTuple):
    error: LobsterError


class Notice(NamedTuple):
    text: str


Event: TypeAlias = (
    Started | Resolved | Stderr | Progress | Joined | Finished | Skipped | Failed | Notice
)
