"""The JSON requests that an agent sends to OpenClaw's `lobster` tool."""

from __future__ import annotations

import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, ValidationError

from lobster_nb import files
from lobster_nb.engine.gates import Answer, error_envelope
from lobster_nb.errors import LobsterError, RequestError, within_limits
from lobster_nb.language import js
from lobster_nb.language.source import Source
from lobster_nb.openclaw.config import read_config, snippet, why_refused
from lobster_nb.phrases import closest, shortened
from lobster_nb.runs import launch
from lobster_nb.runs.execution import Execution
from lobster_nb.runs.options import OPENCLAW_LIMITS, Limits, RunOptions, approval, folder_inside
from lobster_nb.runs.run import Driver, Run

# The plugin raises a request's limits to these.
_LEAST_TIMEOUT_MS = 200
_LEAST_STDOUT_BYTES = 1024
# The parameters of each action, with the names that people give them by mistake.
_SHARED = {"cwd": "dir folder workdir", "timeoutMs": "", "maxStdoutBytes": ""}
_MISTAKEN_FOR = {
    "run": {
        "pipeline": "file filePath path workflow command",
        "argsJson": "args arguments input inputs inputJson params parameters variables vars",
        **_SHARED,
    },
    "resume": {
        "token": "resumeToken",
        "approvalId": "id",
        "approve": "decision",
        "responseJson": "answer input inputJson response",
        "cancel": "",
        **_SHARED,
    },
}


class AgentRequest(BaseModel):
    """The tool's parameters, spelled as OpenClaw spells them."""

    model_config = ConfigDict(frozen=True, strict=True)

    action: Literal["run", "resume"]
    pipeline: str | None = None
    argsJson: Any = None
    token: str | None = None
    approvalId: str | None = None
    approve: bool | None = None
    responseJson: str | None = None
    cancel: bool | None = None
    cwd: str | None = None
    timeoutMs: int | float | None = None
    maxStdoutBytes: int | float | None = None

    @property
    def args(self) -> dict[str, js.Value]:
        """The workflow's args, from `argsJson` given as an object or as text."""
        args = self.argsJson
        if isinstance(args, str):
            args = js.parse_or_undefined(args.strip() or "{}")
        if not isinstance(args, Mapping | None):
            raise RequestError("`argsJson` should be a JSON object, or the text of one.")
        return dict(args or {})

    def limits(self, defaults: Limits) -> Limits:
        """The limits that the request sets, with the defaults for those that it leaves out."""
        time, size = self.timeoutMs, self.maxStdoutBytes
        return Limits(
            defaults.timeout_ms if time is None else max(time, _LEAST_TIMEOUT_MS),
            defaults.max_stdout_bytes if size is None else max(size, _LEAST_STDOUT_BYTES),
        )

    @property
    def answer(self) -> Answer:
        """What a `resume` request says to its gate."""
        if [self.approve, self.responseJson, self.cancel or None].count(None) != 2:
            raise RequestError(
                'A `resume` request needs exactly one of `approve`, `responseJson` and `"cancel": true`.'
            )
        if self.approve is not None:
            return approval(self.approve)
        if self.responseJson is None:
            return Answer("cancel")
        response = js.parse_or_undefined(self.responseJson)
        if response is js.UNDEFINED:
            raise RequestError(
                r'`responseJson` should be JSON text, such as "{\"count\": 2}" or "\"yes\"".'
            )
        return Answer("respond", response)


def read_request(value: object) -> AgentRequest:
    """Check a request, and name its first fault in plain words."""
    if isinstance(value, Mapping):
        value = dict(value)
    try:
        request = AgentRequest.model_validate(value)
    except ValidationError as error:
        fault = error.errors()[0]
        if not fault["loc"]:
            raise RequestError("The request should be a JSON object.") from None
        expected = fault["msg"].removeprefix("Input ").replace("Field required", "is missing")
        raise RequestError(f"`{fault['loc'][0]}` {expected}.") from None
    assert isinstance(value, dict)
    _refuse_near_misses(request.action, value)
    return request


def _refuse_near_misses(action: str, given: Mapping[str, object]) -> None:
    """OpenClaw passes over a key that it does not know, and so would run with the wrong args."""
    meanings = {
        spelling: name
        for name, others in _MISTAKEN_FOR[action].items()
        for spelling in (name, *others.split())
    }
    for key in given:
        nearest = None if key in AgentRequest.model_fields else closest(str(key), meanings)
        if nearest and meanings[nearest] not in given:
            raise RequestError(
                f"OpenClaw ignores `{key}` in a request. Did you mean `{meanings[nearest]}`?"
            )


def prepare_request(request: AgentRequest, options: RunOptions) -> Run:
    """The run that a `run` request asks for, not yet started."""
    text = (request.pipeline or "").strip()
    if not text:
        raise RequestError("A `run` request needs `pipeline`: an inline pipeline or a file's path.")
    if os.path.isabs(request.cwd or ""):
        raise RequestError("OpenClaw takes only a relative `cwd`, inside the working folder.")
    cwd = folder_inside(options.root, request.cwd or options.cwd)
    source = files.named_by(text, cwd.joinpath) or Source(text, "pipeline", is_pipeline=True)
    # Args given by the caller win over those in the request.
    args, limits = {**request.args, **options.args}, request.limits(options.limits)
    run = launch.prepare(source, replace(options, args=args, cwd=cwd, limits=limits))
    if isinstance(request.argsJson, Mapping) and isinstance(
        state := Driver.of(run).state, Execution
    ):
        as_text = js.stringify(js.stringify(request.args))
        state.warn(
            "OpenClaw's plugin ignores or rejects an object as `argsJson`. It is used here, but "
            f'give it as text: "argsJson": {shortened(state.redactor().text(as_text), 500)}'
        )
    return run


def prepare_resume(request: AgentRequest) -> tuple[Run, str, Answer]:
    """The run that a `resume` request names, its gate's token, and the answer to give."""
    if not (request.token or request.approvalId):
        raise RequestError("A `resume` request needs `token` or `approvalId`.")
    answer = request.answer
    run, token = launch.find_gate(request.token, request.approvalId)
    if answer.goes_on:
        _warn_of_other_folder(Driver.of(run).execution, request.cwd)
    return run, token, answer


def _warn_of_other_folder(execution: Execution, cwd: str | None) -> None:
    """We go on in the folder where the run began. OpenClaw goes by each request's own `cwd`."""
    root, began_in = execution.options.root, execution.options.folder
    with suppress(RequestError):
        if folder_inside(root, cwd) == began_in:
            return
    there = f"`{cwd}`" if cwd else "the gateway's folder"
    needed = js.stringify(os.path.relpath(began_in, root))
    execution.warn(
        f"OpenClaw does not remember a run's `cwd`, so there the approved steps would run in {there}. "
        f'Here they run where the run began. Give the resume request `"cwd": {needed}`.'
    )


def invoke(
    request: Mapping[str, Any],
    *,
    config: Mapping[str, Any] | str | Path | None = None,
    agent: str | None = None,
    sandboxed: bool = False,
) -> dict[str, Any]:
    """Handle one request as OpenClaw's `lobster` tool would, with real tools.

    The result has `status`, `output`, `requiresApproval`, `requiresInput`, the envelope in `details`
    and its JSON text in `content`. A failure has `status: "error"` and its cause in `error`; nothing
    is raised. With a `config`, an `agent` or `sandboxed`, the request is refused where OpenClaw would.
    """
    try:
        _check_access(config, agent, sandboxed)
        with within_limits():
            envelope = js.plain(_handle(read_request(request)))
            if envelope.get("requiresApproval"):
                envelope["requiresApproval"].pop("preview", None)  # the plugin does not pass it on
            content = js.stringify(envelope, 2)
    except LobsterError as error:
        envelope = error_envelope(error)
        content = js.stringify(envelope, 2)
    return {
        "status": envelope.get("status", "error"),
        "output": envelope.get("output", []),
        "requiresApproval": envelope.get("requiresApproval"),
        "requiresInput": envelope.get("requiresInput"),
        "error": envelope.get("error"),
        "details": envelope,
        "content": content,
    }


def _check_access(
    config: Mapping[str, Any] | str | Path | None, agent: str | None, sandboxed: bool
) -> None:
    """Raise if OpenClaw would not offer the `lobster` tool in this setting."""
    if sandboxed:
        raise RequestError("OpenClaw turns the `lobster` tool off in a sandboxed context.")
    if config is not None:
        settings = read_config(config)
        if refusal := why_refused(settings, "lobster", agent):
            message = f"OpenClaw would refuse the `lobster` tool: {refusal.cause}"
            if refusal.is_unlisted:
                message += f" It is allowed by {snippet(settings, ['lobster'], agent)}"
            raise RequestError(message)


def _handle(request: AgentRequest) -> dict[str, js.Value]:
    """Run or resume, and return the envelope."""
    if request.action == "run":
        run = Driver.of(prepare_request(request, RunOptions(real=True))).start()
    else:
        run, token, answer = prepare_resume(request)
        Driver.of(run).answer(token, answer, limits=request.limits(OPENCLAW_LIMITS))
    Driver.of(run).print_new_warnings()
    return Driver.of(run).envelope()
