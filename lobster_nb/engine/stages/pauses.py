"""Stages that wait for a person."""

from __future__ import annotations

import math

from lobster_nb.engine.gates import PREVIEW_LENGTH
from lobster_nb.engine.stages.programs import raw_text
from lobster_nb.engine.stages.registry import Flag, Halt, StageCall, stage, switch
from lobster_nb.language import js, schema

_EMIT = switch("emit", "Pause even at a terminal")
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
    limit = js.to_number(js.coalesce(call.flag("preview-limit"), 5))
    shown = call.items[: max(0, int(limit)) if math.isfinite(limit) else 5]
    if call.flag("preview-from-stdin"):
        is_text = all(isinstance(item, str) for item in shown)
        if preview := ("\n".join(shown) if is_text else js.stringify(shown, 2)):
            request["preview"] = preview
    return Halt(request)


@stage(
    "ask",
    "Pause for an answer, which becomes the only item.",
    Flag("prompt", "The question"),
    Flag("schema", "A JSON Schema for the answer"),
    switch("subject-from-stdin", "Show the items as the subject", "subjectFromStdin"),
    _EMIT,
)
def ask(call: StageCall) -> Halt:
    wanted = call.json("schema", dict) if call.text("schema") else js.plain(_DEFAULT_SCHEMA)
    if fault := schema.fault_in(wanted):
        raise call.error(f"cannot use its `--schema`: {fault}")
    prompt = js.coalesce(call.text("prompt"), "Input required")
    if not prompt and not call.flag("emit"):
        raise call.error("needs text in `--prompt`")
    request = {"type": "input_request", "prompt": prompt, "responseSchema": wanted}
    if call.flag("subject-from-stdin") and call.items:
        request["subject"] = {"text": js.cut("\n".join(map(raw_text, call.items)), PREVIEW_LENGTH)}
    return Halt(request)
