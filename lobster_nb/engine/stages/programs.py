"""Stages that run a program."""

from __future__ import annotations

import re

from lobster_nb.engine.ports import Command
from lobster_nb.engine.stages.registry import Flag, Items, Use, stage, switch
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
def execute(use: Use) -> Items:
    if not (use.words or use.text("shell")):
        raise use.error("needs a program or `--shell`")
    line, stdin = use.stage.shell_word, _encode(use)
    command = Command(script=line.value, stdin=stdin) if line else Command(use.words, stdin=stdin)
    stdout = use.context.execute(command)
    if use.flag("json"):
        return js.as_items(read_json(use, js.trim(stdout) or "null"))
    return list(filter(None, re.split(r"\r?\n", stdout)))


def _encode(use: Use) -> str:
    match (use.text("stdin") or "").lower():
        case "":
            return ""
        case "json":
            return js.stringify(use.items)
        case "jsonl":
            return "".join(f"{_line(item)}\n" for item in use.items)
        case "raw":
            return "\n".join(map(raw_text, use.items))
    raise use.error("takes `raw`, `json` or `jsonl` in `--stdin`")


def _line(item: js.Value) -> str:
    return "" if item is js.UNDEFINED else js.stringify(item)


def raw_text(item: js.Value) -> str:
    return item if isinstance(item, str) else _line(item)


def read_json(use: Use, stdout: str) -> js.Value:
    try:
        return js.parse(stdout)
    except ValueError as error:
        raise use.error(f"expected JSON ({error}), and got: {stdout[:200]!r}") from None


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
def agent(use: Use) -> Items:
    message = use.setting("message") or js.trim(" ".join(use.words))
    if not message or not any(map(use.setting, ("agent", "session-key", "session-id"))):
        raise use.error(
            "needs `--prompt`, and one of `--agent`, `--session-key` and `--session-id`"
        )
    if use.items:
        message += "\n\nPipeline input (JSONL):\n" + "\n".join(map(_line, use.items))
    argv = [use.setting(None, "LOBSTER_OPENCLAW_BIN") or "openclaw", "agent", "--json"]
    argv += ["--message", message]
    for name in ("agent", "model", "session-key", "session-id", "thinking"):
        argv += [f"--{name}", use.setting(name)] if use.setting(name) else []
    if use.flag("timeout") is not None:
        seconds = js.to_number(use.flag("timeout"))
        if not isinstance(seconds, int) or seconds < 0:
            raise use.error("needs whole seconds in `--timeout`")
        argv += ["--timeout", str(seconds)]
    argv += ["--local"] if use.flag("local") is True else []
    use.context.effects.mark()
    stdout = use.context.execute(Command(argv, max_bytes=_MAX_AGENT_BYTES), use.stage.name)
    if not isinstance(reply := read_json(use, js.trim(stdout)), dict):
        raise use.error("expected a JSON object from `openclaw agent`")
    return [reply]
