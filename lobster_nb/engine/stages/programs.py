"""Stages that wait for something outside: a program, an agent or a person.

Programs go through `Context.execute`, as a shell step does, and so share its limits and its errors.
A gate only builds its request and returns it in a `Halt`. `engine.pipeline` decides whether a pause
is allowed there, and which items the next stage gets once it is answered.
"""

from __future__ import annotations

import math
import re

from lobster_nb.engine.gates import PREVIEW_LENGTH
from lobster_nb.engine.ports import Command
from lobster_nb.engine.stages.registry import FlagSpec, Halt, Items, StageCall, stage, switch
from lobster_nb.language import js, schema

_MAX_AGENT_BYTES = 10 * 2**20


@stage(
    "exec",
    "Run a program. Each line that it prints is an item.",
    FlagSpec("shell", "A command line for the shell"),
    switch("json", "Read the output as JSON. Each element of a list becomes an item"),
    FlagSpec("stdin", "Pass the items in as `raw`, `json` or `jsonl`"),
    words="The program and its arguments",
    effect="local_exec",
)
def execute(call: StageCall) -> Items:
    """Run the program once, however many items there are.

    The items reach it only with `--stdin`, and are dropped otherwise. Empty lines of its output
    give no item.
    """
    if not (call.words or call.text("shell")):
        raise call.error("needs a program or `--shell`")
    line, stdin = call.stage.shell_word, _encode(call)
    command = Command(script=line.value, stdin=stdin) if line else Command(call.words, stdin=stdin)
    stdout = call.context.execute(command)
    if call.flag("json"):
        return js.as_items(read_json(call, js.trim(stdout) or "null"))
    return list(filter(None, re.split(r"\r?\n", stdout)))


def _encode(call: StageCall) -> str:
    """The items as the program's input, in the form that `--stdin` names."""
    match (call.text("stdin") or "").lower():
        case "":
            return ""
        case "json":
            return js.stringify(call.items)
        case "jsonl":
            return "".join(f"{_line(item)}\n" for item in call.items)
        case "raw":
            return "\n".join(map(raw_text, call.items))
    raise call.error("takes `raw`, `json` or `jsonl` in `--stdin`")


def _line(item: js.Value) -> str:
    """The item as one line of JSON. An undefined item has no JSON, so its line is empty."""
    return "" if item is js.UNDEFINED else js.stringify(item)


def raw_text(item: js.Value) -> str:
    """Text as it is, and any other item as JSON."""
    return item if isinstance(item, str) else _line(item)


def read_json(call: StageCall, stdout: str) -> js.Value:
    """A program's output as JSON, or else an error that shows how the output starts."""
    try:
        return js.parse(stdout)
    except ValueError as error:
        raise call.error(f"expected JSON ({error}), and got: {stdout[:200]!r}") from None


@stage(
    "openclaw.agent",
    "Give an OpenClaw agent one turn, with the items after the prompt.",
    FlagSpec("message", "The prompt", aliases=["prompt"]),
    FlagSpec("agent", "The agent's id"),
    FlagSpec("model", "A model for this turn"),
    FlagSpec("session-key", "The session's key", aliases=["sessionKey"]),
    FlagSpec("session-id", "The session's id", aliases=["sessionId"]),
    FlagSpec("thinking", "How hard to think"),
    FlagSpec("timeout", "Seconds to wait", "number"),
    switch("local", "Run the agent without the gateway"),
    words="The prompt",
    effect="calls_openclaw_agent",
)
def agent(call: StageCall) -> Items:
    """Run `openclaw agent --json`. Its one JSON object is the only item that comes out."""
    message = call.setting("message") or js.trim(" ".join(call.words))
    if not message or not any(map(call.setting, ("agent", "session-key", "session-id"))):
        raise call.error(
            "needs `--prompt`, and one of `--agent`, `--session-key` and `--session-id`"
        )
    if call.items:
        message += "\n\nPipeline input (JSONL):\n" + "\n".join(map(_line, call.items))
    argv = [call.setting(None, "LOBSTER_OPENCLAW_BIN") or "openclaw", "agent", "--json"]
    argv += ["--message", message]
    for name in ("agent", "model", "session-key", "session-id", "thinking"):
        if call.setting(name):
            argv += [f"--{name}", call.setting(name)]
    if call.flag("timeout") is not None:
        seconds = js.to_number(call.flag("timeout"))
        if not isinstance(seconds, int) or seconds < 0:
            raise call.error("needs whole seconds in `--timeout`")
        argv += ["--timeout", str(seconds)]
    if call.flag("local") is True:
        argv.append("--local")
    # The agent may have acted even if the command fails, so the step is not retried.
    call.context.effects.mark()
    stdout = call.context.execute(Command(argv, max_bytes=_MAX_AGENT_BYTES), call.stage.name)
    reply = read_json(call, js.trim(stdout))
    if not isinstance(reply, dict):
        raise call.error("expected a JSON object from `openclaw agent`")
    return [reply]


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
    FlagSpec("prompt", "The question"),
    switch("preview-from-stdin", "Add a preview of the items", "previewFromStdin"),
    FlagSpec(
        "preview-limit", "Items in the preview; 5 by default", "number", ["limit", "previewLimit"]
    ),
    _EMIT,
)
def approve(call: StageCall) -> Halt:
    prompt = js.coalesce(call.flag("prompt"), "Approve?")
    request = {"type": "approval_request", "prompt": prompt, "items": call.items}
    if call.flag("preview-from-stdin") and (preview := _preview(call)):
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
    FlagSpec("prompt", "The question"),
    FlagSpec("schema", "A JSON Schema for the answer"),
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
