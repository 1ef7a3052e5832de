"""Whether an OpenClaw config lets an agent use an optional plugin tool."""

from __future__ import annotations

import json
from collections.abc import Mapping
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

from lobster_nb import files
from lobster_nb.errors import RequestError
from lobster_nb.language import js
from lobster_nb.language.source import normalize
from lobster_nb.language.templates import path_reader
from lobster_nb.phrases import did_you_mean
from lobster_nb.tools.values import to_value

Config = dict[str, js.Value]


class Refusal(NamedTuple):
    cause: str
    is_unlisted: bool = False  # so `snippet` would put it right


def read_config(given: Mapping[str, object] | str | Path) -> Config:
    if isinstance(given, Mapping):
        return dict(to_value(given, "The config"))
    import json5

    path = files.locate(given)
    files.require_file(path)
    try:
        config = json5.loads(normalize(files.read_text(path)))
    except (ValueError, RecursionError) as error:
        cause = str(error).replace("<string>:", "line ")
        raise RequestError(f"{files.shown(path)} is not valid JSON5: {cause}.") from None
    if not isinstance(config, dict):
        raise RequestError(f"{files.shown(path)} should hold one JSON5 object.")
    return config


def _at(value: js.Value, path: str) -> js.Value:
    return path_reader(path)(value)


def _agents(config: Config) -> dict[str, js.Value]:
    entries, listed = _at(config, "agents.entries"), _at(config, "agents.list")
    older = {js.to_text(_at(each, "id")): each for each in js.as_items(listed or [])}
    return older | (entries if isinstance(entries, dict) else {})


def _names(listed: js.Value, tool: str) -> bool:
    patterns = [js.trim(js.to_text(each)).lower() for each in js.as_items(listed or [])]
    return any(each == "group:plugins" or fnmatchcase(tool, each) for each in patterns)


def why_refused(config: Config, tool: str, agent: str | None = None) -> Refusal | None:
    """Why OpenClaw would not offer the tool, whose plugin has the same name. None if it would."""
    agents = _agents(config)
    if agent and agents and agent not in agents:
        return Refusal(f"there is no agent `{agent}`.{did_you_mean(agent, agents)}")
    own = agents.get(agent or "")
    policies = {"tools": config.get("tools"), f"the agent `{agent}`'s tools": _at(own, "tools")}
    plugins = config.get("plugins")
    entry = js.field(_at(plugins, "entries"), tool)
    if False in (_at(plugins, "enabled"), _at(entry, "enabled")):
        return Refusal("its plugin is disabled under `plugins`.")
    if _names(_at(plugins, "deny"), tool) or not _names(_at(plugins, "allow") or "*", tool):
        return Refusal("its plugin is kept out by `plugins.allow` or `plugins.deny`.")
    sandbox = js.coalesce(_at(own, "sandbox.mode"), _at(config, "agents.defaults.sandbox.mode"))
    if tool == "lobster" and sandbox == "all":
        return Refusal("the agent is sandboxed.")
    granted = False
    for where, policy in policies.items():
        is_listed = _names(_at(policy, "allow"), tool) or _names(_at(policy, "alsoAllow"), tool)
        if _names(_at(policy, "deny"), tool):
            return Refusal(f"`deny` in {where} lists it.")
        if _at(policy, "allow") and not is_listed:
            return Refusal(f"`allow` in {where} leaves it out.", is_unlisted=True)
        granted |= is_listed
    return None if granted else Refusal("it is not in `tools.alsoAllow`.", is_unlisted=True)


def snippet(config: Config, tools: list[str], agent: str | None) -> str:
    """The config that allows these tools, keeping what the same list already has."""
    policy = _at(_agents(config).get(agent), "tools") if agent else config.get("tools")
    # OpenClaw refuses `allow` and `alsoAllow` side by side.
    key = "allow" if _at(policy, "allow") else "alsoAllow"
    listed = map(js.to_text, js.as_items(_at(policy, key) or []))
    setting: js.Value = {"tools": {key: list(dict.fromkeys([*listed, *tools]))}}
    if agent and _at(config, "agents.list"):
        setting = {"agents": {"list": [{"id": agent, **setting}]}}
    elif agent:
        setting = {"agents": {"entries": {agent: setting}}}
    return json.dumps(setting, ensure_ascii=False)
