"""The programs and gateway tools that a step's text names, whether or not a run calls them."""

from __future__ import annotations

import os
import shlex
from collections.abc import Iterator, Sequence
from contextlib import suppress

from lobster_nb.engine.stages.gateway import INVOKE_STAGES
from lobster_nb.errors import LobsterError
from lobster_nb.language.pipeline import Stage, Word, parse_pipeline, stage_of
from lobster_nb.language.shell.programs import read_text
from lobster_nb.language.workflow import Action
from lobster_nb.tools.calls import Call

# The stages that start a command of their own, and the variable that names another program for it.
STAGE_COMMANDS = {
    "gog.gmail.search": ("gog gmail search", "GOG_BIN"),
    "gog.gmail.send": ("gog gmail send", "GOG_BIN"),
    "openclaw.agent": ("openclaw agent", "LOBSTER_OPENCLAW_BIN"),
    "workflows.run": ("gh pr view", ""),
}


def command_of(stage: Stage) -> str:
    """What the stage starts, as shell text. It is empty if the stage starts no program."""
    if stage.shell_word:
        return stage.shell_word.value
    if stage.name == "exec":
        return shlex.join(word.value for word in stage.positional)
    return STAGE_COMMANDS[stage.name][0] if stage.name in STAGE_COMMANDS else ""


def invoked_by(argv: Sequence[str]) -> Stage | None:
    """For `openclaw.invoke` as a program, the stage that has the same flags."""
    if os.path.basename(argv[0]) not in INVOKE_STAGES:
        return None
    return stage_of([Word(word, 0, 0) for word in argv])


def calls_named_by(action: Action | None) -> list[Call]:
    """Those of the step's own text. A word that only the run can know is left as it is written."""
    if action is None:
        return []
    found = list(calls_in_script(action.shell, action.id))
    with suppress(LobsterError):  # it has no pipeline, or one that lint reports
        for stage in parse_pipeline(action.pipeline):
            found += calls_in_script(command_of(stage), action.id)
            if stage.name in INVOKE_STAGES:
                found.append(_tool_call(stage, action.id))
    return found


def calls_in_script(text: str, step: str) -> Iterator[Call]:
    for start in read_text(text).starts:
        yield Call(step, start.written)
        if stage := invoked_by(start.written):
            yield _tool_call(stage, step)


def _tool_call(stage: Stage, step: str) -> Call:
    return Call(step, tool=str(stage.option("tool")), action=str(stage.option("action")))
