"""The calls that a step's text names, whether or not a run makes them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from lobster_nb.engine.stages.gateway import INVOKE_STAGES
from lobster_nb.errors import LobsterError
from lobster_nb.language.pipeline import Stage, Word, parse_pipeline, stage_of
from lobster_nb.language.shell.programs import inline_script_index, wrapped_command_index
from lobster_nb.language.shell.script import read_script
from lobster_nb.language.workflow import Action
from lobster_nb.tools.calls import Call

_MAX_DEPTH = 5


def calls_named_by(action: Action | None) -> list[Call]:
    """Those of the step's own text. A word that only the run can know is left empty."""
    if action is None:
        return []
    found = list(calls_in_script(action.shell, action.id))
    try:
        stages = action.pipeline and parse_pipeline(action.pipeline)
    except LobsterError:
        stages = []
    for stage in stages or []:
        found += calls_of_stage(stage, action.id)
    return found


def calls_in_script(text: str, step: str, depth: int = 0) -> Iterator[Call]:
    if text and depth < _MAX_DEPTH:
        for command in read_script(text).commands:
            words = [word.literal or _unquoted(word.text) for word in command.words]
            yield from _calls_of_words(words, step, depth)


def _unquoted(text: str) -> str:
    """Shell text with a variable in it, as `trap` takes, is still worth reading."""
    if len(text) > 1 and text[0] == text[-1] and text[0] in "'\"":
        return text[1:-1]
    return text


def _calls_of_words(words: Sequence[str], step: str, depth: int) -> Iterator[Call]:
    if not words:
        return
    yield Call(step, list(words))
    inner_text, inner_command = inline_script_index(words), None
    if words[0] in ("command", "exec"):
        inner_command = 1
    inner_command = inner_command or wrapped_command_index(words)
    if words[0] == "trap":
        yield from calls_in_script("".join(words[1:2]), step, depth + 1)
    elif words[0] == "eval":
        yield from calls_in_script(" ".join(words[1:]), step, depth + 1)
    elif inner_text:
        yield from calls_in_script(words[inner_text], step, depth + 1)
    elif inner_command:
        yield from _calls_of_words(words[inner_command:], step, depth)
    elif words[0] in INVOKE_STAGES:
        yield from calls_of_stage(stage_of([Word(word, 0, 0) for word in words]), step)


def calls_of_stage(stage: Stage, step: str) -> Iterator[Call]:
    if stage.name in INVOKE_STAGES:
        yield Call(step, tool=str(stage.option("tool")), action=str(stage.option("action")))
    elif stage.shell_word:
        yield from calls_in_script(stage.shell_word.value, step)
    elif stage.name == "exec":
        yield from _calls_of_words([word.value for word in stage.positional], step, 0)
