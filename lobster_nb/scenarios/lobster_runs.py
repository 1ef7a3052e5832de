"""The trial of a scenario on our engine, which tells whether and how to repeat it on real Lobster."""

from __future__ import annotations

import shlex
import threading
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from lobster_nb.engine.ports import Caller, Cancel, Command, Entry, Reply, Request, Response
from lobster_nb.engine.stages.mail import PROMPT as TRIAGE_PROMPT
from lobster_nb.tools.calls import CallLog, command_call
from lobster_nb.tools.mocked.tools import MOCK_GATEWAY, MockedTools
from lobster_nb.tools.real.processes import NotInstalled
from lobster_nb.tools.recorded.call_format import StoredCall, heading
from lobster_nb.tools.recorded.replay import Replay
from lobster_nb.tools.recorded.wildcards import fits

_MAX_WAIT_SECONDS = 15


class TriedCommand(NamedTuple):
    """One command of a trial."""

    command: Command
    caller: Caller
    was_failed: bool


class RealFailures:
    """Says of each command, as Lobster starts it, whether it is one to fail.

    Lobster does not say which step starts a command. So the trial lists its commands, and on
    Lobster those that are like a failed one take their turns: the third fails if the third did.
    """

    def __init__(
        self, calls: Sequence[StoredCall], tried: Sequence[TriedCommand], caller: Caller
    ) -> None:
        self.planned = [each for each in calls if each.replaces_real]
        self._caller = caller
        self._texts = {_text_of(each.command) for each in tried if each.was_failed}
        self._turns = [each for each in tried if self._is_like_a_failed_one(each.command)]
        self._lock = threading.Lock()

    def _is_like_a_failed_one(self, command: Command) -> bool:
        """Its text may differ from run to run, where the stored call has a wildcard."""
        if _text_of(command) in self._texts:
            return True
        called = heading(command_call(command, self._caller))
        return any(fits(heading(each.call), called) for each in self.planned)

    def take_turn(self, command: Command) -> bool:
        with self._lock:
            if self._turns and self._is_like_a_failed_one(command):
                return self._turns.pop(0).was_failed
        return False

    def obstacles(self) -> Iterator[str]:
        is_concurrent = any(each.concurrent for each in self.planned)
        for _, _, was_failed in self._turns:
            if is_concurrent and not was_failed:
                yield "a command that fails in a parallel branch also runs in another step"


def _text_of(command: Command) -> str:
    return command.script or shlex.join(command.argv)


class TrialTools(MockedTools):
    """Tools that note what Lobster would need, and what it could not play faithfully.

    On our engine every call passes through these methods. On Lobster we answer only the programs
    that it starts and the requests that it sends, and it handles files, state and waits by itself.
    Each method answers as usual, and adds to `obstacles` if its call would behave differently.
    """

    def __init__(self, log: CallLog, **settings: Any) -> None:
        super().__init__(log, **settings)
        self.started: set[tuple[str, ...]] = set()  # the words of programs started with no shell
        self.folders: set[Path] = set()
        self.files: dict[Path, str] = {}
        self.commands: list[TriedCommand] = []
        self.obstacles: list[str] = []
        self._waited = 0.0

    def _note(self, caller: Caller) -> None:
        """Note the step's folder, and whether it leads Lobster away from the state that we lay out."""
        self.folders.add(caller.cwd)
        for name in ("LOBSTER_STATE_DIR", "LOBSTER_CACHE_DIR"):
            if name in caller.declared:
                self.obstacles.append(f"step `{caller.path[-1]}` sets {name}")

    def execute(self, command: Command, caller: Caller) -> Reply:
        assert isinstance(self.responder, Replay)
        fails = self.responder.fails(command_call(command, caller))
        self.commands.append(TriedCommand(command, caller, fails))
        self.started.add(tuple(command.argv))
        self._note(caller)
        try:
            return super().execute(command, caller)
        except NotInstalled:  # our shim always starts
            self.obstacles.append(f"step `{caller.path[-1]}` starts a program that is not there")
            raise

    def post(self, request: Request, caller: Caller) -> Response:
        self._note(caller)
        # Lobster is told of our gateway, and would ask the model there in place of the adapter.
        if request.service == "adapter" and not request.url.startswith(f"{MOCK_GATEWAY}/"):
            self.obstacles.append(f"step `{caller.path[-1]}` names its own adapter for a model")
        if TRIAGE_PROMPT in str(request.body):
            self.obstacles.append("`email.triage --llm` words its prompt differently there")
        return super().post(request, caller)

    def stand_in(self, stdin: str, caller: Caller) -> Reply | None:
        if (reply := super().stand_in(stdin, caller)) is not None:
            self.obstacles.append(
                f"step `{caller.path[-1]}` is mocked as a whole, and is not a shell command"
            )
        return reply

    def load(self, entry: Entry, caller: Caller) -> str | None:
        self._note(caller)
        return super().load(entry, caller)

    def save(self, entry: Entry, text: str, caller: Caller) -> None:
        self._note(caller)
        super().save(entry, text, caller)

    def swap(self, entry: Entry, text: str, caller: Caller) -> str | None:
        self._note(caller)
        return super().swap(entry, text, caller)

    def read_file(self, path: Path) -> str:
        self.files[path] = super().read_file(path)
        return self.files[path]

    def sleep(self, seconds: float, cancel: Cancel) -> None:
        """Count the wait without waiting. Real Lobster would sit through it."""
        self.clock.skip(seconds)
        self._waited += seconds
        if self._waited > _MAX_WAIT_SECONDS:
            self.obstacles.append(f"it would wait over {_MAX_WAIT_SECONDS} s between attempts")
