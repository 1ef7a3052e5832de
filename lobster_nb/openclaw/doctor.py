"""Whether this machine and an OpenClaw config are ready for an export."""

from __future__ import annotations

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Literal, NamedTuple

from lobster_nb import files
from lobster_nb.engine.cancel import Cancel
from lobster_nb.engine.ports import Request
from lobster_nb.engine.stages.gateway import (
    TOKEN_VARIABLES,
    URL_VARIABLES,
    WHAT_TO_CHECK,
    cause_of,
    endpoint,
)
from lobster_nb.errors import LobsterError
from lobster_nb.language import js
from lobster_nb.openclaw.config import (
    Config,
    Refusal,
    default_agent,
    read_config,
    session_key,
    snippet_for,
    why_refused,
    why_refused_over_http,
)
from lobster_nb.openclaw.installed_lobster import find_lobster
from lobster_nb.tools.box.levels import WAYS_TO_WALLS, ability_for, level_sentence
from lobster_nb.tools.real import gateway

_GATEWAY_WAIT_MS = 5000
_NAME_AN_AGENT = (
    "With several agents, give each `tool:` step a `session_key: agent:ID:main`, "
    "and check that agent with `doctor --agent ID`."
)
_HOW_TO_CONFINE = (
    "The confined level needs Linux and bubblewrap 0.11 or later, which "
    "`conda install -c conda-forge bubblewrap` installs. On Ubuntu 24.04 or later, that `bwrap` "
    "also needs an AppArmor profile that allows user namespaces, such as `bwrap-userns-restrict`."
)


class Check(NamedTuple):
    """One line of the doctor's report."""

    # Only a problem fails. What is absent is not needed for writing workflows.
    result: Literal["ok", "note", "absent", "problem"]
    text: str


def examine(config: Path | None, agent: str | None) -> Iterator[Check]:
    """Check Lobster, the sandbox, the gateway and the config. A failure does not stop the rest."""
    try:
        yield Check("ok", f"Real Lobster {find_lobster().version} is installed.")
    except LobsterError as error:
        yield Check("absent", str(error))
    for check in (_sandbox, lambda: gateway_checks(agent), lambda: _config(config, agent)):
        try:
            yield from check()
        except LobsterError as error:
            yield Check("problem", str(error))


def _sandbox() -> Iterator[Check]:
    """The level that `mock.sandbox()` gets here. A copy is as safe as a layer, so is no problem."""
    ability = ability_for(files.working_folder())
    reason = ability.why_not_better.rstrip(".")
    if ability.level == "none":
        yield Check("problem", f"{level_sentence('none')} The cause: {reason}. {WAYS_TO_WALLS}")
        return
    yield Check("ok", level_sentence(ability.level))
    if ability.level == "copied":
        yield Check("absent", f"Steps run in a copy, because {reason}. {_HOW_TO_CONFINE}")


def _first_set(names: tuple[str, ...]) -> str:
    return next((os.environ[name].strip() for name in names if name in os.environ), "")


def gateway_checks(agent: str | None) -> Iterator[Check]:
    """Whether the configured gateway answers, accepts the token, and knows which agent acts."""
    if not (url := _first_set(URL_VARIABLES)):
        yield Check("absent", "No gateway is configured. Set OPENCLAW_URL and OPENCLAW_TOKEN.")
        return
    # No tool has this name, so the request runs nothing and still tries the token.
    body = {"tool": "lobster-nb-doctor", "action": "check", "args": {}}
    if agent:
        body["sessionKey"] = session_key(agent)
    request = Request(
        endpoint(url, "/tools/invoke"), body, "gateway", _first_set(TOKEN_VARIABLES), True
    )
    where = f"The gateway at {gateway.origin_of(url)}"
    silence = LobsterError(f"{where} does not answer. Check that it has finished starting.")
    response = gateway.post(request, Cancel().after(_GATEWAY_WAIT_MS, silence))
    status = response.status
    # The gateway checks the token, then the session, and only then finds no such tool.
    if status in (200, 404):
        yield Check("ok", f"{where} answers.")
    elif status == 400:
        cause = cause_of(js.parse_or_undefined(response.text))
        yield Check("problem", f"{where} answers HTTP 400. {cause}".strip() + f"\n{_NAME_AN_AGENT}")
    else:
        yield Check("problem", f"{where} answers HTTP {status}. {WHAT_TO_CHECK.get(status, '')}")


def usual_config_path() -> Path:
    return Path(os.environ.get("OPENCLAW_CONFIG_PATH") or Path.home() / ".openclaw/openclaw.json")


def _config(given: Path | None, agent: str | None) -> Iterator[Check]:
    """Whether the config allows each tool, and the setting to add if it does not."""
    default = usual_config_path()
    if given is None and not default.exists():
        yield Check("absent", f"There is no {default}. Name an OpenClaw config with `--config`.")
        return
    path = given or default
    config = read_config(path)
    scope = "globally"
    if agent:
        scope = f"for the agent `{agent}`"
    refused = _refusals(config, agent)
    file = files.shown(path)
    for tool, refusal in refused.items():
        if refusal:
            yield Check("problem", f"{file} does not allow `{tool}` {scope}: {refusal.cause}")
        else:
            yield Check("ok", f"{file} allows `{tool}` {scope}.")
    if agent and not refused["llm-task"] and agent != default_agent(config):
        yield Check("ok", f"A `tool:` step acts for it with `session_key: {session_key(agent)}`.")
    if missing := snippet_for(config, lambda tried: _refusals(tried, agent).values()):
        yield Check("problem", f"Merge in: {missing}")


def _refusals(config: Config, agent: str | None) -> dict[str, Refusal | None]:
    """An agent calls `lobster` itself, while a workflow calls `llm-task` over HTTP."""
    return {
        "lobster": why_refused(config, "lobster", agent),
        "llm-task": why_refused_over_http(config, "llm-task", agent),
    }
