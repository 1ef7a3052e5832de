"""Stages that run a program."""

from __future__ import annotations

import re

from lobster_nb.engine.ports import Command
from lobster_nb.engine.stages.registry import Flag, Items, StageCall, stage, switch
from lobster_nb.language import js

_MAX_AGENT_BYTES = 10 * 2**20


@stage(
    "exec",
    "Run a program. Each line that it prints is an item.",
    Flag("shell", "A command line for the shell"),
    switch("json", "Read the output as JSON; a list gives one item an element"),
    Flag("stdin", "Pass the items in as `raw`, `json` or `jsonl`"),
    words="The program and its arguments",
    effect="local_exec",
)
def execute(call: StageCall) -> Items:
    if not (call.words or call.text("shell")):
        raise call.error("needs a program or `--shell`")
    line, stdin = call.stage.shell_word, _encode(call)
    command = Command(script=line.value, stdin=stdin) if line else Command(call.words, stdin=stdin)
    stdout = call.context.execute(command)
    if call.flag("json"):
        return js.as_items(read_json(call, js.trim(stdout) or "null"))
    return list(filter(None, re.split(r"\r?\n", stdout)))


def _encode(call: StageCall) -> str:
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
    return "" if item is js.UNDEFINED else js.stringify(item)


def raw_text(item: js.Value) -> str:
    return item if isinstance(item, str) else _line(item)


def read_json(call: StageCall, stdout: str) -> js.Value:
    try:
        return js.parse(stdout)
    except ValueError as error:
        raise call.error(f"expected JSON ({error}), and got: {stdout[:200]!r}") from None


@stage(
    "openclaw.agent",
    "Give an OpenClaw agent one turn, with the items after the prompt.",
    Flag("message", "The prompt", aliases=["prompt"]),
    Flag("agent", "The agent's id"),
    Flag("model", "A model for this turn"),
    Flag("session-key", "The session's key", aliases=["sessionKey"]),
    Flag("session-id", "The session's id", aliases=["sessionId"]),
    Flag("thinking", "How hard to think"),
    Flag("timeout", "Seconds to wait", "number"),
    switch("local", "Run the agent without the gateway"),
    words="The prompt",
    effect="calls_openclaw_agent",
)
def agent(call: StageCall) -> Items:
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
        argv += [f"--{name}", call.setting(name)] if call.setting(name) else []
    if call.flag("timeout") is not None:
        seconds = js.to_number(call.flag("timeout"))
        if not isinstance(seconds, int) or seconds < 0:
            raise call.error("needs whole seconds in `--timeout`")
        argv += ["--timeout", str(seconds)]
    argv += ["--local"] if call.flag("local") is True else []
    call.context.effects.mark()
    stdout = call.context.execute(Command(argv, max_bytes=_MAX_AGENT_BYTES), call.stage.name)
    if not isinstance(reply := read_json(call, js.trim(stdout)), dict):
        raise call.error("expected a JSON object from `openclaw agent`")
    return [reply]
