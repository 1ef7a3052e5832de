"""Pauses as values: what a gate asks, and which answers it takes.

There are two kinds of gate. An approval shows a prompt with some items, and is approved or
rejected. An input shows a prompt with a JSON Schema, and takes a response that fits it. Either can
be cancelled. A request is kept in the very form that OpenClaw receives, which is why its keys are
in camel case.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from lobster_nb.errors import LobsterError, RequestError
from lobster_nb.language import js, schema
from lobster_nb.language.references import Result
from lobster_nb.language.workflow import IDENTITY_KEYS, Step

APPROVER_VARIABLE = "LOBSTER_APPROVAL_APPROVED_BY"
PREVIEW_LENGTH = 2000
_MAX_SUBJECT_BYTES = 192_000
_TOKEN_ALLOWANCE = 220  # room for the resume token, which is made later
_DEFAULT_ENVELOPE_BYTES = 512_000
_SMALLEST_ENVELOPE_BYTES = 1024


@dataclass(frozen=True)
class Pause:
    """All that is needed to go on. It holds only JSON values."""

    gate: str  # a step's id, or an inline gate's number
    request: dict[str, js.Value]
    step: int = 0  # the index of the step that paused
    stage: int | None = None  # set when the gate is a stage of a pipeline
    subject: js.Value = None  # in full, though the request may show only its start
    results: dict[str, Result] = field(default_factory=dict)
    # The state of the cost meter, so that `cost_limit` holds across the gate.
    spent: float = 0
    counted: list[js.Value] = field(default_factory=list)

    @property
    def is_approval(self) -> bool:
        return bool(self.request["type"] == "approval_request")


class Answer(NamedTuple):
    """What a person said at a gate, and who they are."""

    kind: Literal["approve", "reject", "respond", "cancel"]
    response: js.Value = None
    by: str = ""

    @property
    def goes_on(self) -> bool:
        """Whether the run continues. A rejection ends it, just as a cancellation does."""
        return self.kind in ("approve", "respond")


def check_answer(pause: Pause, answer: Answer) -> None:
    """Raise a `RequestError` if the gate does not take this answer. It then stays open."""
    if answer.kind == "cancel":
        return
    if pause.is_approval and answer.kind == "respond":
        raise RequestError(f"Gate `{pause.gate}` takes an approval or a rejection.")
    if not pause.is_approval and answer.kind != "respond":
        raise RequestError(f"Gate `{pause.gate}` takes a response.")
    if answer.kind == "approve":
        _check_approver(pause, answer.by)
    elif answer.kind == "respond":
        faults = schema.violations(pause.request["responseSchema"], answer.response)
        if faults:
            raise RequestError(f"The response does not fit: {faults[0]}.")


def needs_approver(request: Mapping[str, js.Value]) -> bool:
    """Whether an approval counts only if it says who gave it."""
    return "requiredApprover" in request or "requireDifferentApprover" in request


def _check_approver(pause: Pause, by: str) -> None:
    """Hold an approval to the gate's rules on who may give it. Anyone may reject."""
    request = pause.request
    if needs_approver(request) and not by:
        raise RequestError(
            f"Gate `{pause.gate}` must know who approves. "
            f"Give a name with `approve(by=…)` or in {APPROVER_VARIABLE}."
        )
    if request.get("requiredApprover", by) != by:
        raise RequestError(f"Only `{request['requiredApprover']}` may approve this, not `{by}`.")
    if request.get("requireDifferentApprover") and request.get("initiatedBy") == by:
        raise RequestError(f"`{by}` started this run, so someone else must approve it.")


def approval_request(step: Step, result: Result, env: Mapping[str, str]) -> dict[str, js.Value]:
    """What an `approval:` step asks, once it has run and given this result.

    The prompt, items and preview come from the step's output if that looks like a request, or else
    from the step's settings, with the output as the default. Who may approve is read from the
    environment, then the settings, then such output, and the later one wins.
    """
    settings: dict[str, js.Value] = {}
    if isinstance(step.approval, dict):
        settings = step.approval
    elif isinstance(step.approval, str) and step.approval != "required":
        settings = {"prompt": step.approval}
    identity = _identity_from_env(env) | _identity(settings)
    output = result.get("json", js.UNDEFINED)
    # Output that looks like a request replaces the step's own.
    for offered in (js.field(output, "requiresApproval"), output):
        if js.truthy(js.field(offered, "prompt")):
            items = js.coalesce(offered.get("items"), [])
            shown = _approval(offered["prompt"], items, offered.get("preview"))
            return shown | identity | _identity(offered)

    def setting(key: str, kind: type, default: js.Value) -> js.Value:
        return settings[key] if isinstance(settings.get(key), kind) else default

    items = js.as_items(output) if output is not js.UNDEFINED else []
    preview = js.cut(js.trim(result.get("stdout") or js.serialize(output)), PREVIEW_LENGTH)
    return identity | _approval(
        setting("prompt", str, f"Approve {step.id}?"),
        setting("items", list, items),
        setting("preview", str, preview),
    )


def _approval(prompt: js.Value, items: js.Value, preview: js.Value) -> dict[str, js.Value]:
    request = {"type": "approval_request", "prompt": prompt, "items": items}
    if js.truthy(preview):
        request["preview"] = preview
    return request


def _identity(settings: Mapping[str, js.Value]) -> dict[str, js.Value]:
    """The settings about who started and who may approve, whichever way they are spelled."""
    identity: dict[str, js.Value] = {}
    for key, (alias, kind) in IDENTITY_KEYS.items():
        value = js.coalesce(settings.get(key), settings.get(alias))
        if kind is bool:
            if value is True:
                identity[key] = True
        elif name := js.trim(js.to_text(value)):
            identity[key] = name
    return identity


def _identity_from_env(env: Mapping[str, str]) -> dict[str, js.Value]:
    """The same settings, from variables such as LOBSTER_APPROVAL_REQUIRED_APPROVER."""
    settings: dict[str, js.Value] = {}
    for alias, kind in IDENTITY_KEYS.values():
        text = js.trim(env.get(f"LOBSTER_APPROVAL_{alias.upper()}", ""))
        settings[alias] = text.lower() in ("1", "true", "yes", "y") if kind is bool else text
    return _identity(settings)


def fit_input_request(request: dict[str, js.Value], env: Mapping[str, str]) -> dict[str, js.Value]:
    """The request, with its subject cut down until the envelope is small enough.

    Up to three forms are tried, from the fullest: the subject as it is, the start of a very large
    subject, and only its size. The prompt and the schema are never cut.
    """
    limit = js.to_number(env.get("LOBSTER_MAX_TOOL_ENVELOPE_BYTES", ""))
    if math.isnan(limit) or limit < _SMALLEST_ENVELOPE_BYTES:
        limit = _DEFAULT_ENVELOPE_BYTES
    subject = js.stringify(request.get("subject"))
    cut = {"truncated": True, "bytes": len(subject.encode())}
    choices = [request]
    if cut["bytes"] > _MAX_SUBJECT_BYTES:
        choices.append(request | {"subject": cut | {"preview": js.cut(subject, PREVIEW_LENGTH)}})
    choices.append(request | {"subject": cut | {"preview": "[too large for the envelope]"}})
    for choice in choices:
        whole = envelope("needs_input", request=choice | {"resumeToken": "x" * _TOKEN_ALLOWANCE})
        if len(js.stringify(whole).encode()) <= limit:
            return choice
    raise LobsterError(f"The prompt and schema alone are over the limit of {limit} bytes.")


def envelope(
    status: str, output: list[js.Value] | None = None, request: js.Value = None
) -> dict[str, js.Value]:
    """The JSON that Lobster gives OpenClaw for a run that has not failed."""
    return {
        "protocolVersion": 1,
        "ok": True,
        "status": status,
        "output": output or [],
        "requiresApproval": request if status == "needs_approval" else None,
        "requiresInput": request if status == "needs_input" else None,
    }


def error_envelope(error: LobsterError) -> dict[str, js.Value]:
    """The JSON that Lobster gives OpenClaw for a run that has failed."""
    details = {"type": error.envelope_type, "message": str(error)}
    return {"protocolVersion": 1, "ok": False, "error": details}
