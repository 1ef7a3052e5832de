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
    """Why a config keeps a tool from an agent."""

    cause: str
    is_unlisted: bool = False  # so `snippet` would put it right


def read_config(given: Mapping[str, object] | str | Path) -> Config:
    """The config, given as a mapping or as the path of a JSON5 file."""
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
    """The value at a dotted path, which need not exist."""
    return path_reader(path)(value)


def _agents(config: Config) -> dict[str, js.Value]:
    """Each agent's settings by id, from `agents.entries` or the older `agents.list`."""
    entries, listed = _at(config, "agents.entries"), _at(config, "agents.list")
    older = {js.to_text(_at(each, "id")): each for each in js.as_items(listed or [])}
    if isinstance(entries, dict):
        return older | entries
    return older


def _covers(listed: js.Value, tool: str) -> bool:
    """Whether an allow or deny list has the tool, by name, by wildcard or as a plugin."""
    patterns = [js.trim(js.to_text(each)).lower() for each in js.as_items(listed or [])]
    return any(each == "group:plugins" or fnmatchcase(tool, each) for each in patterns)


def why_refused(config: Config, tool: str, agent: str | None = None) -> Refusal | None:
    """Why OpenClaw would not offer the tool, whose plugin has the same name. None if it would.

    The plugin must load, and `lobster` is off for a sandboxed agent. Then the global policy and
    the agent's own both apply: either can keep the tool out, and since it is optional, at least
    one must list it.
    """
    agents = _agents(config)
    if agent and agents and agent not in agents:
        return Refusal(f"there is no agent `{agent}`.{did_you_mean(agent, agents)}")
    own = agents.get(agent or "")
    policies = {"tools": config.get("tools"), f"the agent `{agent}`'s tools": _at(own, "tools")}
    plugins = config.get("plugins")
    entry = js.field(_at(plugins, "entries"), tool)
    if False in (_at(plugins, "enabled"), _at(entry, "enabled")):
        return Refusal("its plugin is disabled under `plugins`.")
    if _covers(_at(plugins, "deny"), tool) or not _covers(_at(plugins, "allow") or "*", tool):
        return Refusal("its plugin is kept out by `plugins.allow` or `plugins.deny`.")
    sandbox = js.coalesce(_at(own, "sandbox.mode"), _at(config, "agents.defaults.sandbox.mode"))
    if tool == "lobster" and sandbox == "all":
        return Refusal("the agent is sandboxed.")
    granted = False
    for where, policy in policies.items():
        is_listed = _covers(_at(policy, "allow"), tool) or _covers(_at(policy, "alsoAllow"), tool)
        if _covers(_at(policy, "deny"), tool):
            return Refusal(f"`deny` in {where} lists it.")
        if _at(policy, "allow") and not is_listed:
            return Refusal(f"`allow` in {where} leaves it out.", is_unlisted=True)
        granted |= is_listed
    if granted:
        return None
    return Refusal("it is not in `tools.alsoAllow`.", is_unlisted=True)


def snippet(config: Config, tools: list[str], agent: str | None) -> str:
    """The config that allows these tools, keeping what the same list already has."""
    policy = config.get("tools")
    if agent:
        policy = _at(_agents(config).get(agent), "tools")
    # OpenClaw refuses `allow` and `alsoAllow` side by side.
    key = "alsoAllow"
    if _at(policy, "allow"):
        key = "allow"
    listed = map(js.to_text, js.as_items(_at(policy, key) or []))
    setting: js.Value = {"tools": {key: list(dict.fromkeys([*listed, *tools]))}}
    if agent and _at(config, "agents.list"):
        setting = {"agents": {"list": [{"id": agent, **setting}]}}
    elif agent:
        setting = {"agents": {"entries": {agent: setting}}}
    return json.dumps(setting, ensure_ascii=False)
