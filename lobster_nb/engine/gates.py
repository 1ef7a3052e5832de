"""Pauses as values: what a gate asks, and which answers it takes."""

from __future__ import annotations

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
_TOKEN_ALLOWANCE = 220


@dataclass(frozen=True)
class Pause:
    """All that is needed to go on. It holds only JSON values."""

    gate: str  # a step's id, or an inline gate's number
    request: dict[str, js.Value]
    step: int = 0
    stage: int | None = None  # set when the gate is a stage of a pipeline
    subject: js.Value = None
    results: dict[str, Result] = field(default_factory=dict)
    spent: float = 0
    counted: list[js.Value] = field(default_factory=list)

    @property
    def is_approval(self) -> bool:
        return bool(self.request["type"] == "approval_request")


class Answer(NamedTuple):
    kind: Literal["approve", "reject", "respond", "cancel"]
    response: js.Value = None
    by: str = ""

    @property
    def goes_on(self) -> bool:
        return self.kind in ("approve", "respond")


def check_answer(pause: Pause, answer: Answer) -> None:
    if answer.kind == "cancel":
        return
    if pause.is_approval == (answer.kind == "respond"):
        wanted = "an approval or a rejection" if pause.is_approval else "a response"
        raise RequestError(f"Gate `{pause.gate}` takes {wanted}.")
    if answer.kind == "approve":
        _check_approver(pause, answer.by)
    elif answer.kind == "respond" and (
        faults := schema.violations(pause.request["responseSchema"], answer.response)
    ):
        raise RequestError(f"The response does not fit: {faults[0]}.")


def needs_approver(request: Mapping[str, js.Value]) -> bool:
    return "requiredApprover" in request or "requireDifferentApprover" in request


def _check_approver(pause: Pause, by: str) -> None:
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
    settings = step.approval if isinstance(step.approval, dict) else {}
    if isinstance(step.approval, str) and step.approval != "required":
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

    preview = js.cut(js.trim(result.get("stdout") or js.serialize(output)), PREVIEW_LENGTH)
    return identity | _approval(
        setting("prompt", str, f"Approve {step.id}?"),
        setting("items", list, [] if output is js.UNDEFINED else js.as_items(output)),
        setting("preview", str, preview),
    )


def _approval(prompt: js.Value, items: js.Value, preview: js.Value) -> dict[str, js.Value]:
    request = {"type": "approval_request", "prompt": prompt, "items": items}
    return request | ({"preview": preview} if js.truthy(preview) else {})


def _identity(settings: Mapping[str, js.Value]) -> dict[str, js.Value]:
    identity = {}
    for key, (alias, kind) in IDENTITY_KEYS.items():
        value = js.coalesce(settings.get(key), settings.get(alias))
        if value := (value is True if kind is bool else js.trim(js.to_text(value))):
            identity[key] = value
    return identity


def _identity_from_env(env: Mapping[str, str]) -> dict[str, js.Value]:
    settings: dict[str, js.Value] = {}
    for alias, kind in IDENTITY_KEYS.values():
        text = js.trim(env.get(f"LOBSTER_APPROVAL_{alias.upper()}", ""))
        settings[alias] = text.lower() in ("1", "true", "yes", "y") if kind is bool else text
    return _identity(settings)


def fit_input_request(request: dict[str, js.Value], env: Mapping[str, str]) -> dict[str, js.Value]:
    """The request, with its subject cut down until the envelope is small enough."""
    limit = js.to_number(env.get("LOBSTER_MAX_TOOL_ENVELOPE_BYTES", ""))
    limit = limit if limit >= 1024 else 512_000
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
    return {
        "protocolVersion": 1,
        "ok": True,
        "status": status,
        "output": output or [],
        "requiresApproval": request if status == "needs_approval" else None,
        "requiresInput": request if status == "needs_input" else None,
    }


def error_envelope(error: LobsterError) -> dict[str, js.Value]:
    details = {"type": error.envelope_type, "message": str(error)}
    return {"protocolVersion": 1, "ok": False, "error": details}
