"""Gates whose approver sees nothing on OpenClaw.

OpenClaw's `lobster` tool passes on a gate's prompt and `items`, and drops its `preview`. Lobster
fills `items` only from JSON, so plain text reaches nobody. A `pipeline:` takes the text on its
`stdin` as one item, and `head` hands that on unchanged: the step's JSON is then the text, and its
`stdout` stays what it was. An inline `approve` makes its preview from its items, so it is safe.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from lobster_nb.checks.data.fields import WrittenStep
from lobster_nb.engine.context import GateAsked
from lobster_nb.language import js
from lobster_nb.language.outline import Outline, stages_of
from lobster_nb.language.pipeline import Stage
from lobster_nb.language.yaml.document import read_document
from lobster_nb.tools.calls import LLM_TOOL, Call, DataWarning, Exchange
from lobster_nb.tools.mocked.mock_responder import as_python
from lobster_nb.tools.mocked.sample_replies import paths_read
from lobster_nb.tools.replies import is_wrapped

_TEXT_AS_ITEM = "`pipeline: head`"
# The keys that belong to a step's gate. All others belong to its work.
_GATE_KEYS = ("id", "approval", "when", "condition")


def is_blind(request: Mapping[str, js.Value]) -> bool:
    """Whether all that there is to approve is in the preview. An empty list hides nothing."""
    preview = js.trim(js.to_text(request.get("preview")))
    return not request.get("items") and bool(preview) and js.parse_or_undefined(preview) != []


def blind_warning(asked: GateAsked, site: WrittenStep) -> DataWarning:
    text = (
        f"{site.label}: on OpenClaw the approver sees only the question, because its `lobster` "
        f"tool drops the `preview` and this gate has no `items`. {_way_out(asked, site)}"
    )
    return DataWarning("blind", site.path, text)


def _way_out(asked: GateAsked, site: WrittenStep) -> str:
    """The edit to this very step that puts its text in `items`."""
    offers = (js.field(asked.output, "requiresApproval"), asked.output)
    if any(js.truthy(js.field(offer, "prompt")) for offer in offers):
        return 'Beside the `prompt` in the step\'s JSON, give the text as `"items": ["…"]`.'
    outline = Outline(read_document(site.program.text, is_json=site.program.source.is_json))
    step = outline.by_id[site.ids[0]]
    settings = step.get("approval")
    preview = js.field(settings, "preview")
    if isinstance(preview, str):
        return f"Under `approval`, write `items: {js.stringify([preview])}`."
    if isinstance(js.field(settings, "items"), list):
        return "Remove the empty `items` under `approval`."
    outcome = f"The text is then its one item, and `${step.id}.stdout` stays the same."
    if not step.does_work:
        return f"Add {_TEXT_AS_ITEM} to this step. {outcome}"
    source = outline.fresh_id(f"{step.id}_text")
    work = ", ".join(f"`{key}`" for key in step.node.fields if key not in _GATE_KEYS)
    move = f"Move its {work} to a new step `{source}` before it"
    if step.condition:
        move += ", with the same condition"
    return f"{move}, and give `{step.id}` `stdin: ${source}.stdout` and {_TEXT_AS_ITEM}. {outcome}"


# Mocks of gateway tools that lack the `{content, details}` in which a real reply comes.
#
# Such a mock misleads only if the workflow reads its fields. That is judged from the text, so a
# reference counts even on a path that this run does not take.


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
    return js.UNDEFINED if is_wrapped(value) else value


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
        field = path[1:] if outer and not is_list else path
        if not field:
            continue
        is_read = True
        if field[0] != "details" or js.field(value, "details") is not js.UNDEFINED:
            if field[0].isdecimal():
                inner = []
            real = ".".join([source, *outer, "details", *inner, *field])
            return f", and write `{real}` for `{'.'.join([source, *path])}`"
    return "" if is_read else None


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
