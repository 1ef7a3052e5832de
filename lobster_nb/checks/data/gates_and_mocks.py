"""What the approver will not see on OpenClaw, and mocks that differ from its gateway.

OpenClaw's `lobster` tool passes on a gate's prompt and `items`, and drops its `preview`. Lobster
fills `items` only from JSON, so plain text reaches nobody. A `pipeline:` takes the text on its
`stdin` as one item, and `head` hands that on unchanged: the step's JSON is then the text, and its
`stdout` stays what it was. An inline `approve` makes its preview from its items, so it is safe.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from functools import partial

from lobster_nb.checks.data.step import WrittenStep
from lobster_nb.checks.finding import Finding, finding_at, rule
from lobster_nb.engine.context import GateAsked, Invoked, Returned, Succeeded
from lobster_nb.language import js
from lobster_nb.language.outline import Outline, stages_of
from lobster_nb.language.pipeline import Stage
from lobster_nb.language.yaml.document import read_document
from lobster_nb.tools.calls import LLM_TOOL, Call
from lobster_nb.tools.replies import is_wrapped

# In characters of the envelope. An agent with a small context gets 16,000, and by default that holds
# the envelope twice. One with 200,000 tokens was seen to keep the token at 55,220, and not at 63,070.
_LONGEST_WHOLE = 8_000
_LONGEST_WITH_A_TOKEN = 59_000
_TEXT_AS_ITEM = "`pipeline: head`"
# The keys that belong to a step's gate. All others belong to its work.
_GATE_KEYS = ("id", "approval", "when", "condition")


def lacks_items(request: Mapping[str, js.Value]) -> bool:
    """Whether all that there is to approve is in the preview. An empty list hides nothing."""
    preview = js.trim(js.to_text(request.get("preview")))
    return not request.get("items") and bool(preview) and js.parse_or_undefined(preview) != []


@rule("gate-without-items", "error", GateAsked)
def gate_without_items(asked: GateAsked, site: WrittenStep) -> Iterator[Finding]:
    """A gate's data is plain text, which OpenClaw does not pass on to the approver."""
    if not lacks_items(asked.request):
        return
    message = (
        "on OpenClaw the approver sees only the question, because its `lobster` tool drops "
        f"the `preview` and this gate has no `items`. {_way_out(asked, site)}"
    )
    from lobster_nb.checks.data.gate_repairs import with_items  # most runs do without the linter

    repair = partial(with_items, site.ids[0])
    if site.outer or _makes_its_own_request(asked) or not repair(site.program.source, False):
        yield finding_at(site, message)
    elif site.program.source.is_file:
        yield finding_at(site, f"{message} `test --update --fix` repairs it.", repair=repair)
    else:
        offer = "`%lobster test --fix NAME` repairs it in a new cell."
        yield finding_at(site, f"{message} {offer}", repair=repair)


@rule("too-large-for-the-agent", "warning", Returned)
def too_large_for_the_agent(returned: Returned, site: WrittenStep) -> Iterator[Finding]:
    """OpenClaw cuts a large gate or result before the agent sees it. A gate can lose its token."""
    if returned.characters <= _LONGEST_WHOLE:
        return
    size = f"{returned.characters:,} characters"
    if not returned.is_gate:
        message = f"the result has {size}, so OpenClaw may cut its middle before the agent sees it."
        yield finding_at(
            site, f"{message} End with a step that prints a summary.", subject="result"
        )
        return
    loses_token = returned.characters > _LONGEST_WITH_A_TOKEN
    effect = "may cut items from the middle of what is approved, and with a small model the token"
    if loses_token:
        effect = "cuts it and its token is lost, even with a large model, so nobody can approve"
    yield finding_at(
        site,
        f"this gate has {size}, so OpenClaw {effect}. Give it a summary as its `stdin`, from a step "
        "such as `jq '{count: length, first: .[:10]}'`, and let the later steps read the whole.",
        severity="error" if loses_token else "warning",
        subject="gate",
    )


@rule("question-replaced", "error", GateAsked)
def question_replaced(asked: GateAsked, site: WrittenStep) -> Iterator[Finding]:
    """A `prompt` field in a gate's data takes the place of the author's question."""
    step = site.top_step(site.ids[0])
    assert step
    written = step.approval.get("prompt") if isinstance(step.approval, dict) else step.approval
    if (
        step.approval != "required"
        and isinstance(written, str)
        and written != asked.request["prompt"]
    ):
        does_work = step.shell or step.pipeline or step.workflow or step.parallel
        yield finding_at(
            site,
            "the approver does not see your question, because a `prompt` field in the step's "
            f"{'output' if does_work else '`stdin`'} replaces it. Rename that field, or put the "
            "data in a list.",
        )


def _makes_its_own_request(asked: GateAsked) -> bool:
    offers = (js.field(asked.output, "requiresApproval"), asked.output)
    return any(js.truthy(js.field(offer, "prompt")) for offer in offers)


def _way_out(asked: GateAsked, site: WrittenStep) -> str:
    """The edit to this very step that puts its text in `items`."""
    if _makes_its_own_request(asked):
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


@rule("unwrapped-mock", "warning", Succeeded, Invoked)
def unwrapped_mock(_: object, site: WrittenStep) -> Iterator[Finding]:
    """The workflow reads fields of a tool's mock that a real gateway wraps in `details`."""
    latest = site.calls[-1] if site.calls else None
    if latest is None or latest.origin != "mocked" or latest.call.tool in (None, LLM_TOOL):
        return
    call, reply = latest.call, latest.reply
    if reply is None or reply.exit_code or not site.is_first("tool", site.path, call.tool):
        return
    value = js.parse_or_undefined(reply.stdout)
    advice = None if value is js.UNDEFINED or is_wrapped(value) else _reading(call, value, site)
    if advice is None:
        return
    from lobster_nb.tools.mocked.mock_responder import as_python  # a real run does without mocks

    site.noted.add(("unwrapped-mock", site.path))
    # Secrets go before the value is respelled, which could disguise one.
    shown = js.parse_or_undefined(site.hide(js.stringify(value)))
    is_short = shown is not js.UNDEFINED and len(as_python(shown)) <= _LONGEST_SHOWN
    yield finding_at(
        site,
        f"a real gateway wraps the reply of `{call.tool}` in `{{content, details}}`, and its mock "
        f"does not. Give the mock `details={as_python(shown) if is_short else '…'}` in place of "
        f"`json=`{advice}.",
    )


def _reading(call: Call, value: js.Value, site: WrittenStep) -> str | None:
    """How the advice ends: what to change where a field is read. None if none is."""
    from lobster_nb.tools.mocked.sample_replies import paths_read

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
