"""Making a command that runs a real program fail on Lobster, as it did in the rehearsal.

Lobster does not say which step starts a command. So the rehearsal lists its commands, and on
Lobster those that are like a failed one take their turns: the third fails if the third did.
"""

from __future__ import annotations

import shlex
import threading
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from lobster_nb.engine.ports import Caller, Command
from lobster_nb.tools.calls import command_call
from lobster_nb.tools.recorded.call_format import StoredCall, heading
from lobster_nb.tools.recorded.wildcards import fits


class Rehearsed(NamedTuple):
    """One command of a rehearsal."""

    command: Command
    caller: Caller
    was_failed: bool


class RealFailures:
    """Says of each command, as Lobster starts it, whether it is one to fail."""

    def __init__(
        self, calls: Sequence[StoredCall], rehearsed: Sequence[Rehearsed], caller: Caller
    ) -> None:
        self.planned = [each for each in calls if each.replaces_real]
        self._caller = caller
        self._texts = {_text_of(each.command) for each in rehearsed if each.was_failed}
        self._turns = [each for each in rehearsed if self._is_like_a_failed_one(each.command)]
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

    def obstacles(self, *, is_confined: bool) -> Iterator[str]:
        is_concurrent = any(each.concurrent for each in self.planned)
        for command, caller, was_failed in self._turns:
            if is_concurrent and not was_failed:
                yield "a command that fails in a parallel branch also runs in another step"
            elif is_confined and command.script is None:
                yield f"`{command.argv[0]}` should fail, but is started with no shell"
            elif is_confined and "LOBSTER_SHELL" in caller.declared:
                yield f"step `{caller.path[-1]}` should fail, but sets LOBSTER_SHELL"


def _text_of(command: Command) -> str:
    return command.script or shlex.join(command.argv)
