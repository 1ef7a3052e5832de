"""Mocks of gateway tools that lack the `{content, details}` in which a real reply comes.

Such a mock misleads only if the workflow reads its fields. That is judged from the text, so a
reference counts even on a path that this run does not take.
"""

from __future__ import annotations

from collections.abc import Sequence

from lobster_nb.language import js
from lobster_nb.language.outline import Outline
from lobster_nb.language.pipeline import Stage
from lobster_nb.language.shell.texts import stages_of
from lobster_nb.language.yaml.document import read_document
from lobster_nb.runs.doubts.written_step import WrittenStep
from lobster_nb.runs.sample_replies import paths_read
from lobster_nb.tools.calls import LLM_TOOL, Call, DataWarning, Exchange
from lobster_nb.tools.mocked.mock_responder import as_python
from lobster_nb.tools.replies import is_wrapped

_PASS_ITEMS_ON = ("head", "json", "table", "approve")
_LONGEST_SHOWN = 120


def bare_reply(exchange: Exchange) -> js.Value:
    """What a tool's mock gave without the wrapping, or else UNDEFINED. A model's gets wrapped."""
    reply = exchange.reply
    if exchange.origin != "mocked" or exchange.call.tool in (None, LLM_TOOL):
        return js.UNDEFINED
    if reply is None or reply.exit_code:
        return js.UNDEFINED
    value = js.parse_or_undefined(reply.stdout)
    if is_wrapped(value):
        return js.UNDEFINED
    return value


def bare_warning(call: Call, value: js.Value, site: WrittenStep) -> DataWarning | None:
    """The warning for this bare reply, unless nothing reads a field of it."""
    advice = _reading(call, value, site)
    if advice is None:
        return None
    # Secrets go before the value is respelled, which could disguise one.
    shown = js.parse_or_undefined(site.hide(js.stringify(value)))
    literal = "…"
    if shown is not js.UNDEFINED and len(as_python(shown)) <= _LONGEST_SHOWN:
        literal = as_python(shown)
    text = (
        f"{site.label}: a real gateway wraps the reply of `{call.tool}` in `{{content, details}}`, "
        f"and its mock does not. Give the mock `details={literal}` in place of `json=`{advice}."
    )
    return DataWarning("bare", site.path, site.hide(text))


def _reading(call: Call, value: js.Value, site: WrittenStep) -> str | None:
    """How the advice ends: what to change where a field is read. None if none is."""
    if not site.program.workflow:
        return _reading_by_stage(_after_call(site.program.stages, call))
    outline = Outline(read_document(site.program.text, is_json=site.program.source.is_json))
    step = outline.by_id.get(call.step)
    if step is None:
        return None
    if step.pipeline and (later := _after_call(list(stages_of(step)), call)):
        return _reading_by_stage(later)
    paths = paths_read(outline, step, call)
    is_list = isinstance(value, list)
    outer, inner = [], []
    if step.shell:  # as a program, `openclaw.invoke` prints a list around the reply
        outer = ["0"]
    elif is_list and len(value) == 1:  # a step takes its one item out of the list
        inner = ["0"]
    source = f"${step.id}.json"
    is_read = False
    for path in paths:
        field = path
        if outer and not is_list:
            field = path[1:]
        if not field:
            continue
        is_read = True
        if field[0] != "details" or js.field(value, "details") is not js.UNDEFINED:
            if field[0].isdecimal():
                inner = []
            real = ".".join([source, *outer, "details", *inner, *field])
            return f", and write `{real}` for `{'.'.join([source, *path])}`"
    if is_read:
        return ""
    return None


def _after_call(stages: Sequence[Stage], call: Call) -> list[Stage]:
    """The stages after the call, without those that only pass its reply on."""
    for index, stage in enumerate(stages):
        if stage.name.endswith(".invoke") and stage.option("tool") == call.tool:
            return [each for each in stages[index + 1 :] if each.name not in _PASS_ITEMS_ON]
    return []


def _reading_by_stage(later: list[Stage]) -> str | None:
    if not later:
        return None
    stage = later[0]
    if stage.option("unwrap") == "details":
        return ""
    if stage.name in ("pick", "where") or stage.option("key", "unwrap"):
        return f", and put `map --unwrap details` before `{stage.name}`"
    return None
