"""Noting the real programs that a guard names, as they start."""

from __future__ import annotations

from collections.abc import Iterable

from lobster_nb.engine.ports import Caller
from lobster_nb.tools.calls import CallLog, RealCall, step_call
from lobster_nb.tools.mocked.matching import Guard, Key, guards_on
from lobster_nb.tools.mocked.workplace import SETUP_PATH
from lobster_nb.tools.responder import Responder


def _program_guards(responder: Responder) -> dict[Key, Guard]:
    guards = responder.guards.items()
    return {key: guard for key, guard in guards if guard and key[0] in ("guard", "command")}


def guarded_programs(responder: Responder) -> set[str]:
    """The first word of each guard. Some may name a gateway tool, and no program."""
    return {words[0] for _, words in _program_guards(responder)}


def note_real_start(
    spellings: Iterable[list[str]], caller: Caller, responder: Responder, log: CallLog
) -> None:
    """Log one start of a real program, under the first of its spellings that a guard fits."""
    if caller.path == SETUP_PATH:
        return
    guards = _program_guards(responder)
    for argv in spellings:
        call = step_call(caller, argv=argv)
        if guards_on(call, guards):
            log.guarded_real_calls.append(RealCall(call, caller.path, len(log.exchanges)))
            return
