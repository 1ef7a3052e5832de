"""Stages that wait for a person.

They only build the request and return it in a `Halt`. `engine.pipeline` decides whether a pause is
allowed there, and which items the next stage gets once it is answered.
"""

from __future__ import annotations

import math

from lobster_nb.engine.gates import PREVIEW_LENGTH
from lobster_nb.engine.stages.programs import raw_text
from lobster_nb.engine.stages.registry import Flag, Halt, StageCall, stage, switch
from lobster_nb.language import js, schema

_PREVIEW_ITEMS = 5
_EMIT = switch("emit", "Pause even at a terminal")
# The answer that `ask` wants if it has no `--schema`.
_DEFAULT_SCHEMA = {
    "type": "object",
    "properties": {
        "decision": {"type": "string", "enum": ["approve", "reject", "redraft"]},
        "feedback": {"type": "string", "description": "Feedback for redraft"},
    },
    "required": ["decision"],
}


@stage(
    "approve",
    "Pause for approval, then pass the items on. Only for inline pipelines.",
    Flag("prompt", "The question"),
    switch("preview-from-stdin", "Add a preview of the items", "previewFromStdin"),
    Flag(
        "preview-limit", "Items in the preview; 5 by default", "number", ["limit", "previewLimit"]
    ),
    _EMIT,
)
def approve(call: StageCall) -> Halt:
    prompt = js.coalesce(call.flag("prompt"), "Approve?")
    request = {"type": "approval_request", "prompt": prompt, "items": call.items}
    if call.flag("preview-from-stdin"):
        preview = _preview(call)
        if preview:
            request["preview"] = preview
    return Halt(request)


def _preview(call: StageCall) -> str:
    """The first few items: as lines if they are all text, or else as JSON."""
    limit = js.to_number(js.coalesce(call.flag("preview-limit"), _PREVIEW_ITEMS))
    if not math.isfinite(limit):
        limit = _PREVIEW_ITEMS
    shown = call.items[: max(0, int(limit))]
    if all(isinstance(item, str) for item in shown):
        return "\n".join(shown)
    return js.stringify(shown, 2)


@stage(
    "ask",
    "Pause for an answer, which becomes the only item.",
    Flag("prompt", "The question"),
    Flag("schema", "A JSON Schema for the answer"),
    switch("subject-from-stdin", "Show the items as the subject", "subjectFromStdin"),
    _EMIT,
)
def ask(call: StageCall) -> Halt:
    wanted = js.plain(_DEFAULT_SCHEMA)
    if call.text("schema"):
        wanted = call.json("schema", dict)
    fault = schema.fault_in(wanted)
    if fault:
        raise call.error(f"cannot use its `--schema`: {fault}")
    prompt = js.coalesce(call.text("prompt"), "Input required")
    if not prompt and not call.flag("emit"):
        raise call.error("needs text in `--prompt`")
    request = {"type": "input_request", "prompt": prompt, "responseSchema": wanted}
    if call.flag("subject-from-stdin") and call.items:
        request["subject"] = {"text": js.cut("\n".join(map(raw_text, call.items)), PREVIEW_LENGTH)}
    return Halt(request)
