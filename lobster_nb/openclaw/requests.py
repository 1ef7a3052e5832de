"""The JSON requests that an agent sends to OpenClaw's `lobster` tool."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, ValidationError

from lobster_nb import files
from lobster_nb.engine.gates import Answer, error_envelope
from lobster_nb.errors import LobsterError, RequestError
from lobster_nb.language import js
from lobster_nb.language.source import Source
from lobster_nb.openclaw import config as openclaw_config
from lobster_nb.runs import launch
from lobster_nb.runs.driver import Driver, approver
from lobster_nb.runs.options import folder_inside


class Request(BaseModel):
    model_config = ConfigDict(frozen=True, strict=True)

    action: Literal["run", "resume"]
    pipeline: str | None = None
    argsJson: Any = None
    token: str | None = None
    approvalId: str | None = None
    approve: bool | None = None
    cwd: str | None = None
    timeoutMs: int | float | None = None
    maxStdoutBytes: int | float | None = None

    @property
    def args(self) -> dict[str, js.Value]:
        given = self.argsJson
        args = js.parse_or_undefined(given.strip() or "{}") if isinstance(given, str) else given
        if not isinstance(args, Mapping | None):
            raise RequestError("`argsJson` should be a JSON object, or the text of one.")
        return dict(args or {})

    def limits(self, options: launch.Options) -> dict[str, Any]:
        return {
            "timeout_ms": js.coalesce(self.timeoutMs, options.timeout_ms),
            "max_stdout_bytes": js.coalesce(self.maxStdoutBytes, options.max_stdout_bytes),
        }


def read_request(value: object) -> Request:
    try:
        return Request.model_validate(dict(value) if isinstance(value, Mapping) else value)
    except ValidationError as error:
        fault = error.errors()[0]
        subject = f"`{fault['loc'][0]}`" if fault["loc"] else "The request"
        expected = (
            fault["msg"].removeprefix("Input ") if fault["loc"] else "should be a JSON object"
        )
        raise RequestError(
            f"{subject} {expected.replace('Field required', 'is missing')}."
        ) from None


def prepare_request(request: Request, options: launch.Options) -> Driver:
    """The run that a `run` request asks for, not yet started."""
    text = (request.pipeline or "").strip()
    if not text:
        raise RequestError("A `run` request needs `pipeline`: an inline pipeline or a file's path.")
    if os.path.isabs(request.cwd or ""):
        raise RequestError("OpenClaw takes only a relative `cwd`, inside the working folder.")
    cwd = folder_inside(options.root, request.cwd or options.cwd)
    source = files.named_by(text, cwd.joinpath) or Source(text, "pipeline", is_pipeline=True)
    args = request.args | (options.args if isinstance(options.args, dict) else {})
    return launch.prepare(source, replace(options, args=args, cwd=cwd, **request.limits(options)))


def prepare_resume(request: Request, options: launch.Options) -> tuple[Driver, str, Answer]:
    if request.approve is None or not (request.token or request.approvalId):
        raise RequestError("A `resume` request needs `approve`, and `token` or `approvalId`.")
    driver, token = launch.find_gate(request.token, request.approvalId)
    launch.with_limits(driver, request.limits(options))
    return driver, token, Answer("approve" if request.approve else "reject", by=approver())


def invoke(
    request: Mapping[str, Any],
    *,
    config: Mapping[str, Any] | str | Path | None = None,
    agent: str | None = None,
    sandboxed: bool = False,
) -> dict[str, Any]:
    """Handle one request as OpenClaw's `lobster` tool would, with real tools.

    The result has `status`, `output`, `requiresApproval`, the envelope in `details` and its JSON
    text in `content`. A failure has `status: "error"` and its cause in `error`; nothing is raised.
    With a `config`, an `agent` or `sandboxed`, the request is refused where OpenClaw would.
    """
    try:
        _check_access(config, agent, sandboxed)
        envelope = js.plain(_handle(read_request(request)))
    except LobsterError as error:
        envelope = error_envelope(error)
    return {
        "status": envelope.get("status", "error"),
        "output": envelope.get("output", []),
        "requiresApproval": envelope.get("requiresApproval"),
        "error": envelope.get("error"),
        "details": envelope,
        "content": js.stringify(envelope, 2),
    }


def _check_access(
    config: Mapping[str, Any] | str | Path | None, agent: str | None, sandboxed: bool
) -> None:
    if sandboxed:
        raise RequestError("OpenClaw turns the `lobster` tool off in a sandboxed context.")
    if config is not None:
        settings = openclaw_config.read_config(config)
        if refusal := openclaw_config.why_refused(settings, "lobster", agent):
            snippet = openclaw_config.snippet(settings, ["lobster"], agent)
            advice = f" It is allowed by {snippet}" if refusal.is_unlisted else ""
            raise RequestError(f"OpenClaw would refuse the `lobster` tool: {refusal.cause}{advice}")


def _handle(request: Request) -> dict[str, js.Value]:
    options = launch.Options(real=True)
    if request.action == "run":
        driver = launch.start(prepare_request(request, options))
    else:
        driver, token, answer = prepare_resume(request, options)
        driver.answer(token, answer)
    driver.execution.warnings.print_new()
    if driver.execution.status == "needs_input":
        driver.answer(driver.token, Answer("cancel"))
        raise LobsterError(
            "The run paused for input (needs_input), which OpenClaw's `lobster` tool cannot answer. "
            "Use an approval gate, or pass the value as an arg."
        )
    return driver.envelope
