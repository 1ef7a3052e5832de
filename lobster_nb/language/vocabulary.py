"""The kinds of step, each named by the key that makes a step of that kind.

A step has at most one kind. `approval` is not a kind: it may stand alone or beside most kinds.
"""

from __future__ import annotations

# These run shell text or a pipeline. A branch or a loop's step can be of no other kind.
ACTIONS = ("run", "command", "pipeline")
# These run other steps.
CONTAINERS = ("workflow", "parallel", "for_each")
# Every kind that Lobster loads. An `input` step only asks a person.
IN_LOBSTER = (*ACTIONS, *CONTAINERS, "input")
# The kinds that do something by themselves. `tool` is a short form, which becomes a `pipeline`.
WORKING = (*ACTIONS, *CONTAINERS, "tool")


# The gateway's tools that people mistake for programs, and what to write instead.


# Tools with everyday names, such as `cron`, `message` and `browser`, may be real programs too.
_NAMES = frozenset(
    [
        *("llm-task", "llm_task", "web_search", "web_fetch", "memory_search", "memory_get"),
        *("sessions_list", "sessions_history", "sessions_send", "sessions_spawn"),
        *("session_status", "agents_list"),
    ]
)
ASK_AN_AGENT = (
    "To give an agent a task, write `pipeline: openclaw.agent --agent main --prompt '…'`."
)


def tool_as_program(program: str) -> str | None:
    """What to tell an author who starts this program, if it is really a tool of the gateway."""
    if program not in _NAMES:
        return None
    mistake = f"`{program}` is a tool of OpenClaw's gateway, not a program."
    if program in ("sessions_spawn", "sessions_send"):  # the gateway denies these to a workflow
        return f"{mistake} {ASK_AN_AGENT}"
    if program in ("llm-task", "llm_task"):
        return f"{mistake} Write a step with `tool: llm-task` and `args: {{prompt: …}}`."
    return f"{mistake} Write a step with `tool: {program}`, `action: json` and `args: {{…}}`."
