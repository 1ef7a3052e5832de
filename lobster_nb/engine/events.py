"""What the engine reports as it goes. Branches report from their own threads.

Each event goes to `Context.observe` with the path of its step. The engine keeps no history of its
own, so all that is shown of a run is built from these.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple, TypeAlias

from lobster_nb.engine.ports import Command
from lobster_nb.errors import LobsterError
from lobster_nb.language import js
from lobster_nb.language.program import Program
from lobster_nb.language.references import Result, Scope


class Started(NamedTuple):
    """A step has begun, or has begun again after a failure."""

    attempt: int = 1
    of: int = 1


class Resolved(NamedTuple):
    """What a step is about to run, with its references filled in."""

    command: str
    stdin: str


class Stderr(NamedTuple):
    text: str


class Progress(NamedTuple):
    """How many of a loop's items are done."""

    done: int
    of: int


class Joined(NamedTuple):
    """The branches of a parallel step have all stopped."""

    branches: list[str]
    lost: list[str]  # with `wait: any`, all but the winner


class Finished(NamedTuple):
    """A step has its result, which is `reused` if an earlier run gave it."""

    result: Result
    reused: bool = False


class Skipped(NamedTuple):
    """A step's `when:` did not hold."""

    reason: str


class Failed(NamedTuple):
    """A step has failed for good. It may be reported more than once as the error travels out."""

    error: LobsterError


class Notice(NamedTuple):
    """A warning about the run as a whole."""

    text: str


class Missing(NamedTuple):
    """`$step.path` found nothing in this scope."""

    step: str
    path: str
    scope: Scope
    condition: js.Value  # the `when:` that holds the reference, if one does


class Succeeded(NamedTuple):
    """A command ended with exit code 0, whatever became of the calls inside it."""

    command: Command


class GateAsked(NamedTuple):
    """What an `approval:` step puts to the approver, and the step's own JSON."""

    request: Mapping[str, js.Value]
    output: js.Value


class Invoked(NamedTuple):
    """An `openclaw.invoke` stage has its reply."""


class Evidence(NamedTuple):
    """A fact that changes nothing in the run, but may show a mistake in the workflow."""

    fact: Missing | Succeeded | GateAsked | Invoked
    programs: tuple[Program, ...]  # the running workflow, after those that hold it
    env: Mapping[str, str]


Event: TypeAlias = (
    Started
    | Resolved
    | Stderr
    | Progress
    | Joined
    | Finished
    | Skipped
    | Failed
    | Notice
    | Evidence
)
