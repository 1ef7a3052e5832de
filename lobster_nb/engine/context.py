"""What a step or stage runs within, and the events that it reports as it goes.

Each event goes to `Context.observe` with the path of its step, and branches report from their own
threads. The engine keeps no history of its own, so all that is shown of a run is built from these.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

from lobster_nb.engine.cost import Meter
from lobster_nb.engine.ports import MAX_OUTPUT_BYTES, Caller, Command, Reply, Tools
from lobster_nb.errors import LobsterError
from lobster_nb.language import js
from lobster_nb.language.program import Program
from lobster_nb.language.references import Result, Scope
from lobster_nb.language.vocabulary import tool_as_program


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


class Warned(NamedTuple):
    """A warning about the run as a whole."""

    text: str


class Missing(NamedTuple):
    """`$step.path` found nothing in this scope."""

    step: str
    path: str
    scope: Scope
    condition: js.Value  # the `when:` that holds the reference, if one does


class Ended(NamedTuple):
    """A command has ended, well or not."""

    command: Command


class Rendering(NamedTuple):
    """A `template` or `map` stage is about to fill in this text for each of these items."""

    text: str
    items: list[js.Value]
    has_filters: bool
    assigned: Collection[str] = ()  # the fields that `map` will have set by then


class Succeeded(NamedTuple):
    """A command ended with exit code 0, whatever became of the calls inside it."""

    command: Command


class GateAsked(NamedTuple):
    """What an `approval:` step puts to the approver, and the step's own JSON."""

    request: Mapping[str, js.Value]
    output: js.Value


class Invoked(NamedTuple):
    """An `openclaw.invoke` stage has its reply."""


class Moved(NamedTuple):
    """A step has a relative `cwd:`. It starts at `root`, though the step would else run in `outer`."""

    cwd: str
    root: Path
    outer: Path


class SortedMissingFirst(NamedTuple):
    """`sort --desc` has put the items that lack this key before those that have it."""

    key: str


class Returned(NamedTuple):
    """The run has stopped, and OpenClaw gets an envelope of this size."""

    characters: int
    is_gate: bool


StepFact: TypeAlias = (
    Missing | Ended | Rendering | Succeeded | GateAsked | Invoked | Moved | SortedMissingFirst
)


class Evidence(NamedTuple):
    """A fact that changes nothing in the run, but may show a mistake in the workflow."""

    fact: StepFact | Returned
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
    | Warned
    | Evidence
)


_SHOWN_CHARACTERS = 2000
_COMMAND_NOT_FOUND = 127  # the shell's exit code
_LOGIN_PATH_ADVICE = (
    "Steps run in a login shell, which may reset PATH, as it will on OpenClaw. "
    "Name the tool by its full path, or set PATH in the command."
)


@dataclass
class Effects:
    """Whether an attempt has done something that must not be repeated.

    A mark also reaches the attempts around this one, because retrying a step would repeat all that
    its sub-workflow did.
    """

    parent: Effects | None = field(default=None, repr=False)
    happened: bool = False

    def mark(self) -> None:
        self.happened = True
        if self.parent:
            self.parent.mark()


class Context(NamedTuple):
    """All that running a step needs, apart from the results of other steps.

    It never changes. Each step, attempt and branch makes its own copy with `at` or `inside`, so
    nothing has to be restored afterwards, and threads cannot disturb each other's.
    """

    tools: Tools
    root: Path  # Lobster's own folder, from which relative paths start
    observe: Callable[[tuple[str, ...], Event], None]
    load_child: Callable[[Program, str], Program]
    caller: Caller
    meter: Meter
    effects: Effects
    programs: tuple[Program, ...] = ()  # the running workflow, after those that hold it

    @property
    def env(self) -> Mapping[str, str]:
        return self.caller.env

    def at(self, **changes: Any) -> Context:
        """A copy in which these fields of the `Caller` differ."""
        return self._replace(caller=self.caller._replace(**changes))

    def inside(self, step_id: str) -> Context:
        """A copy for a step, branch or stage within the current one."""
        return self.at(path=(*self.caller.path, step_id))

    def emit(self, event: Event) -> None:
        """Report an event of the current step."""
        self.observe(self.caller.path, event)

    def testify(self, fact: StepFact) -> None:
        """Report a fact of the current step, for the run to judge."""
        self.emit(Evidence(fact, self.programs, self.env))

    def watching(self, scope: Scope, condition: js.Value = None) -> Scope:
        """The same scope, which reports each reference of this step that finds nothing."""

        def report(step: str, path: str) -> None:
            self.testify(Missing(step, path, scope, condition))

        return Scope(scope.args, scope.results, report)

    def byte_limit(self, variable: str) -> int:
        """The size limit that this environment variable sets, or the default."""
        text = js.trim(self.env.get(variable, ""))
        if text and not (text.isascii() and text.isdigit() and 0 < float(text) < 2**53):
            raise LobsterError(f"{variable} should be a whole number of bytes, not `{text}`.")
        return int(text or MAX_OUTPUT_BYTES)

    def execute(self, command: Command, kind: str = "exec") -> str:
        """Run a command that must succeed, and return its output."""
        self.caller.cancel.check()
        limit = self.byte_limit("LOBSTER_MAX_OUTPUT_BYTES")
        if command.max_bytes != MAX_OUTPUT_BYTES:
            limit = min(limit, command.max_bytes)
        reply = self.tools.execute(command._replace(max_bytes=limit), self.caller)
        self.testify(Ended(command))
        stdout = self.accept(reply, command, kind)
        self.testify(Succeeded(command))
        return stdout

    def accept(self, reply: Reply, command: Command, kind: str) -> str:
        """Report a reply's stderr, and return its stdout or raise its failure.

        `kind` is what Lobster calls this sort of command in `$step.errorMessage`.
        """
        if reply.stderr:
            self.emit(Stderr(reply.stderr))
        if reply.exit_code:
            raise _failure(reply, command, kind)
        return reply.stdout


def _failure(reply: Reply, command: Command, kind: str) -> LobsterError:
    """A failed command's error, in our words for people and in Lobster's for later steps."""
    said = js.trim(reply.stderr) or js.trim(reply.stdout)
    name = command.script or "".join(command.argv[:1])
    code = reply.exit_code
    lines = [f"The command was ended by signal {-code}." if code < 0 else f"Exit code {code}."]
    if len(said) > _SHOWN_CHARACTERS:
        lines.append(f"…{said[-_SHOWN_CHARACTERS:]}")
    elif said:
        lines.append(said)
    if code == _COMMAND_NOT_FOUND and command.script:
        absent = re.findall(r"([^\s:]+): (?:command )?not found", said[-_SHOWN_CHARACTERS:])
        lines.append(next(filter(None, map(tool_as_program, absent)), _LOGIN_PATH_ADVICE))
    as_data = f"{kind} failed ({'null' if code < 0 else code}): {said or name}"
    return LobsterError("\n".join(lines), as_data=as_data)
