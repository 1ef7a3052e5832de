"""An OpenClaw config: reading it, and whether it lets an agent or a workflow use a tool."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Callable, Iterable, Mapping
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

from lobster_nb import files
from lobster_nb.engine.stages.gateway import is_denied_over_http, policy_name
from lobster_nb.errors import RequestError
from lobster_nb.language import js
from lobster_nb.language.source import normalize
from lobster_nb.language.templates import path_reader
from lobster_nb.phrases import did_you_mean
from lobster_nb.tools.values import to_value

Config = dict[str, js.Value]


_INCLUDE = "$include"
_MAX_INCLUDE_DEPTH = 10  # OpenClaw's own limit


def read_config(given: Mapping[str, object] | str | Path) -> Config:
    """The config, given as a mapping or as a JSON5 file, in which `$include` brings in others."""
    if isinstance(given, Mapping):
        return dict(to_value(given, "The config"))
    path = files.locate(given)
    files.require_file(path)
    config = _read([Path(os.path.abspath(path))])
    if not isinstance(config, dict):
        raise RequestError(f"{files.shown(path)} should hold one JSON5 object.")
    return config


def _read(chain: list[Path]) -> js.Value:
    """The last file of the chain, in which each file includes the next."""
    import json5

    try:
        return _expand(json5.loads(normalize(files.read_text(chain[-1]))), chain)
    except (ValueError, RecursionError) as error:
        cause = str(error).replace("<string>:", "line ")
        raise RequestError(f"{files.shown(chain[-1])} is not valid JSON5: {cause}.") from None


def _expand(value: js.Value, chain: list[Path]) -> js.Value:
    """The value with its includes followed. Later files win, and keys beside them win over all."""
    if isinstance(value, list):
        return [_expand(item, chain) for item in value]
    if not isinstance(value, dict):
        return value
    own = {key: _expand(item, chain) for key, item in value.items() if key != _INCLUDE}
    if _INCLUDE not in value:
        return own
    included: js.Value = {}
    for name in js.as_items(value[_INCLUDE]):
        included = _merged(included, _read([*chain, _included_path(name, chain)]))
    if not own:
        return included
    if not isinstance(included, dict):
        raise RequestError(
            f"{files.shown(chain[-1])}: an `$include` with keys beside it should name an object."
        )
    return _merged(included, own)


def _included_path(name: js.Value, chain: list[Path]) -> Path:
    """The file that an `$include` names, if OpenClaw would read it."""
    holder = files.shown(chain[-1])
    if not isinstance(name, str):
        raise RequestError(f"{holder}: `$include` should be a path or a list of paths.")
    path = Path(os.path.abspath(chain[-1].parent / name))
    start = f"{holder} includes {files.shown(path)}"
    if not os.path.isfile(path):
        raise RequestError(f"{start}, but there is no such file. Correct the `$include`.")
    listed = os.environ.get("OPENCLAW_INCLUDE_ROOTS", "").split(os.pathsep)
    roots = [chain[0].parent, *filter(Path.is_absolute, map(files.as_path, listed))]
    if not any(path.resolve().is_relative_to(root.resolve()) for root in roots):
        raise RequestError(
            f"{start}, which is outside the config's folder. "
            "Move it there, or name its folder in OPENCLAW_INCLUDE_ROOTS."
        )
    if path in chain:
        cycle = " → ".join(files.shown(each) for each in [*chain, path])
        raise RequestError(f"The config includes itself: {cycle}. Remove one `$include`.")
    if len(chain) > _MAX_INCLUDE_DEPTH:
        raise RequestError(f"{start}, but OpenClaw follows only {_MAX_INCLUDE_DEPTH} levels.")
    return path


def _merged(earlier: js.Value, later: js.Value) -> js.Value:
    """Objects are merged key by key, and lists are joined. Otherwise the later value wins."""
    if isinstance(earlier, dict) and isinstance(later, dict):
        return earlier | {key: _merged(earlier.get(key), value) for key, value in later.items()}
    if isinstance(earlier, list) and isinstance(later, list):
        return earlier + later
    return later


# Which tools it allows.

# Tools that come from a plugin of the same name.
_PLUGIN_TOOLS = ("lobster", "llm-task")
_SYSTEM_AGENT = "agents.defaults.systemAgent.agentId"
# The built-in tools that a list can name together, as `group:NAME`.
_GROUPS = {
    "agents": "agents_list ask_user create_goal get_goal progress_card skill_workshop update_goal",
    "automation": "automations gateway heartbeat_respond openclaw plugins",
    "fs": "apply_patch edit read write",
    "media": "image_generate music_generate pdf tts video_generate view_image",
    "memory": "memory_get memory_search",
    "messaging": "message",
    "nodes": "computer nodes",
    "runtime": "code_execution exec process",
    "sessions": "conversations_list conversations_send conversations_turn dismiss_task "
    "session_status sessions sessions_history sessions_list sessions_search sessions_send "
    "sessions_spawn sessions_yield subagents suggest_task",
    "ui": "browser canvas dashboard portal screen show_widget terminal theme",
    "web": "web_fetch web_search x_search",
}


class Denial(NamedTuple):
    """Why a config keeps a tool from an agent or a workflow."""

    cause: str
    is_unlisted: bool = False  # so `snippet` would put it right
    setting: Config | None = None  # what to merge in, unless something has to be taken out


def _at(value: js.Value, path: str) -> js.Value:
    """The value at a dotted path, which need not exist."""
    return path_reader(path)(value)


def _agents(config: Config) -> dict[str, js.Value]:
    """Each agent's settings by id, from `agents.entries` or the older `agents.list`."""
    entries, listed = _at(config, "agents.entries"), _at(config, "agents.list")
    older = {js.to_text(_at(each, "id")): each for each in js.as_items(listed or [])}
    return older | entries if isinstance(entries, dict) else older


def _names(listed: js.Value) -> list[str]:
    return [js.to_text(each) for each in js.as_items(listed or [])]


def _covers(listed: js.Value, tool: str) -> bool:
    """Whether an allow or deny list has the tool, by name, by wildcard or in a group."""
    name = policy_name(tool)
    groups = [f"group:{group}" for group, tools in _GROUPS.items() if name in tools.split()]
    if not groups:
        groups.append("group:plugins")
    elif "group:fs" not in groups and name not in ("exec", "process", "canvas"):
        groups.append("group:openclaw")
    patterns = map(policy_name, _names(listed))
    return any(each in groups or fnmatchcase(name, each) for each in patterns)


def why_refused(config: Config, tool: str, agent: str | None = None) -> Denial | None:
    """Why OpenClaw would not offer an agent this optional plugin tool. None if it would.

    The plugin must load, and `lobster` is off for a sandboxed agent. Then the global policy and
    the agent's own both apply: either can keep the tool out, and since it is optional, at least
    one must list it, or have the `full` profile.
    """
    if refusal := _unknown_agent(config, agent) or _plugin_refusal(config, tool):
        return refusal
    own = _agents(config).get(agent or "")
    sandbox = js.coalesce(_at(own, "sandbox.mode"), _at(config, "agents.defaults.sandbox.mode"))
    if tool == "lobster" and sandbox == "all":
        return Denial("the agent is sandboxed.")
    if refusal := _policy_refusal(config, tool, agent):
        return refusal
    profile = js.coalesce(_at(own, "tools.profile"), _at(config, "tools.profile"))
    if profile == "full" or _lists(config.get("tools"), tool) or _lists(_at(own, "tools"), tool):
        return None
    return Denial("it is not in `tools.alsoAllow`.", True, _allowing(config, [tool], agent))


def why_refused_over_http(config: Config, tool: str, agent: str | None = None) -> Denial | None:
    """Why the gateway would refuse a workflow's call of the tool. None if we know of no reason.

    `agent` is the one that the call's session key names. The gateway has two lists of its own,
    and after them the agent's policy applies, except that an optional tool need not be listed.
    Profiles and the policies for one provider are not judged.
    """
    if refusal := _unknown_agent(config, agent):
        return refusal
    if _covers(_at(config, "gateway.tools.deny"), tool):
        return Denial("`gateway.tools.deny` lists it. Take it out of that list.")
    agent = agent or default_agent(config)
    if agent is None:
        return Denial(
            "there are several agents and no default, so a call without a session key gets "
            f"HTTP 400. Give the step `session_key: {session_key(next(iter(_agents(config))))}`, "
            "or the key of another agent."
        )
    opened = _names(_at(config, "gateway.tools.allow"))
    if is_denied_over_http(tool) and policy_name(tool) not in map(policy_name, opened):
        setting = {"gateway": {"tools": {"allow": [*opened, tool]}}}
        return Denial(
            "it is denied over HTTP until `gateway.tools.allow` lists it.", setting=setting
        )
    if refusal := _plugin_refusal(config, tool) or _policy_refusal(config, tool, agent):
        return refusal
    # `llm-task` asks the model of the gateway's own agent, whatever the session key says.
    if tool == "llm-task" and not (default_agent(config) or _at(config, _SYSTEM_AGENT)):
        return Denial(
            f"with several agents it fails with HTTP 500, until `{_SYSTEM_AGENT}` names the one "
            "whose model the gateway uses.",
            setting={"agents": {"defaults": {"systemAgent": {"agentId": agent}}}},
        )
    return None


def session_key(agent: str) -> str:
    """The key of an agent's main session."""
    return f"agent:{agent}:main"


def default_agent(config: Config) -> str | None:
    """The agent that answers a call without a session key, or None if the gateway cannot tell."""
    agents = _agents(config)
    if len(agents) <= 1:
        return next(iter(agents), "main")
    if _at(config, "agents.ownership") == "explicit":
        chosen = js.to_text(_at(config, _SYSTEM_AGENT))
        defaults = [name for name in agents if name == chosen]
    else:
        defaults = [name for name, own in agents.items() if _at(own, "default") is True]
    return defaults[0] if len(defaults) == 1 else None


def _unknown_agent(config: Config, agent: str | None) -> Denial | None:
    agents = _agents(config)
    if agent and agents and agent not in agents:
        return Denial(f"there is no agent `{agent}`.{did_you_mean(agent, agents)}")
    return None


def _plugin_refusal(config: Config, tool: str) -> Denial | None:
    """Why the tool's plugin would not load."""
    if tool not in _PLUGIN_TOOLS:
        return None
    plugins = config.get("plugins")
    enabled = _at(js.field(_at(plugins, "entries"), tool), "enabled")
    if False in (_at(plugins, "enabled"), enabled):
        return Denial("its plugin is disabled under `plugins`.")
    if _covers(_at(plugins, "deny"), tool) or not _covers(_at(plugins, "allow") or "*", tool):
        return Denial("its plugin is kept out by `plugins.allow` or `plugins.deny`.")
    # `llm-task` comes with OpenClaw and starts off. Installing `lobster` turns that one on.
    if tool == "llm-task" and enabled is not True:
        setting = {"plugins": {"entries": {tool: {"enabled": True}}}}
        return Denial("its plugin is not enabled.", setting=setting)
    return None


def _lists(policy: js.Value, tool: str) -> bool:
    return _covers(_at(policy, "allow"), tool) or _covers(_at(policy, "alsoAllow"), tool)


def _policy_refusal(config: Config, tool: str, agent: str | None) -> Denial | None:
    """Why the global `tools`, or the agent's own, keep the tool out."""
    scopes: dict[str, str | None] = {"tools": None}
    if agent:
        scopes[f"the agent `{agent}`'s tools"] = agent
    for where, owner in scopes.items():
        policy = _policy(config, owner)
        if _covers(_at(policy, "deny"), tool):
            return Denial(f"`deny` in {where} lists it.")
        if _at(policy, "allow") and not _lists(policy, tool):
            setting = _allowing(config, [tool], owner)
            return Denial(f"`allow` in {where} leaves it out.", True, setting)
    return None


def _policy(config: Config, agent: str | None) -> js.Value:
    """The agent's own `tools`, or with no agent the global ones."""
    return _at(_agents(config).get(agent), "tools") if agent else config.get("tools")


def _allowing(config: Config, tools: list[str], agent: str | None) -> Config:
    """The setting that allows these tools, keeping what the same list already has."""
    policy = _policy(config, agent)
    # OpenClaw refuses `allow` and `alsoAllow` side by side.
    key = "allow" if _at(policy, "allow") else "alsoAllow"
    setting = {"tools": {key: list(dict.fromkeys([*_names(_at(policy, key)), *tools]))}}
    if agent and _at(config, "agents.list"):
        return {"agents": {"list": [{"id": agent, **setting}]}}
    return {"agents": {"entries": {agent: setting}}} if agent else setting


def snippet(config: Config, tools: list[str], agent: str | None) -> str:
    """The JSON that allows these tools for the agent."""
    return json.dumps(_allowing(config, tools, agent), ensure_ascii=False)


def snippet_for(config: Config, find_refusals: Callable[[Config], Iterable[Denial | None]]) -> str:
    """The JSON that puts right every refusal that a setting can. It is empty if there is none.

    One refusal can hide the next: a plugin that is off may also be unlisted. So the settings are
    tried on a copy of the config, and `find_refusals` is asked again until it has nothing new.
    """
    added: Config = {}
    while True:
        settings = [each.setting for each in find_refusals(config) if each and each.setting]
        new = [setting for setting in settings if _with(added, setting) != added]
        if not new:
            break
        added, config = _with(added, new[0]), _with(config, new[0])
    return json.dumps(added, ensure_ascii=False) if added else ""


def _with(config: js.Value, setting: js.Value) -> js.Value:
    """The config with the setting merged in, as a person would: no name or agent comes twice."""
    if isinstance(config, dict) and isinstance(setting, dict):
        return config | {key: _with(config.get(key), value) for key, value in setting.items()}
    if isinstance(config, list) and isinstance(setting, list):
        by_name: dict[str, js.Value] = {}
        for each in config + setting:
            name = js.to_text(js.coalesce(_at(each, "id"), each))
            by_name[name] = _with(by_name.get(name), each)
        return list(by_name.values())
    return setting


def why_model_refused(config: Config) -> Denial | None:
    """Why `llm-task` would fail a call that names its `model`, even the default one."""
    settings = js.field(_at(config, "plugins.entries"), "llm-task")
    if _at(settings, "llm.allowModelOverride") is True:
        return None
    setting = {"plugins": {"entries": {"llm-task": {"llm": {"allowModelOverride": True}}}}}
    return Denial("a step names a `model`, which needs `allowModelOverride`.", setting=setting)


# What the config's folder holds.

# The families of variables that OpenClaw drops from a config's `env`, for the host's safety.
_DROPPED_FROM_ENV = re.compile(
    r"(GITHUB|GH|GITLAB|NPM|NODE_AUTH)_TOKEN|(DATABASE|REDIS|AMQP)_URL|MONGODB_URI|KUBECONFIG"
    r"|(HTTPS?|ALL|NO)_PROXY|AWS_(ACCESS_KEY_ID|SECRET_ACCESS_KEY|SESSION_TOKEN|\w+_FILE)"
    r"|AZURE_CLIENT_\w+|GOOGLE_APPLICATION_CREDENTIALS|DOCKER_(HOST|CONTEXT|CERT_PATH)|SSH_AUTH_SOCK"
    r"|(LD|DYLD|NPM_CONFIG|GIT_CONFIG|TF_VAR)_\w+|GIT_(SSH|SSH_COMMAND|DIR|ASKPASS)|SSL_CERT_\w+"
    r"|PYTHON(PATH|HOME)|NODE_(PATH|OPTIONS)|VIRTUAL_ENV|HOME|SHELL|EDITOR"
)


def variables_of(config: Config, folder: Path) -> tuple[set[str], set[str]]:
    """Those that reach the steps from the config and the `.env` beside it, and those dropped."""
    names: set[str] = set()
    for group in (config.get("env"), _at(config, "env.vars")):
        names |= group.keys() if isinstance(group, dict) else set()
    dropped = {name for name in names if _DROPPED_FROM_ENV.fullmatch(name.upper())}
    text = normalize(files.current_text(folder / ".env") or "")
    return names - dropped | set(re.findall(r"(?m)^\s*(?:export )?(\w+) *= *\S", text)), dropped


def embedded_lobster(config: Config, folder: Path) -> str | None:
    """The version of Lobster that the installed plugin has, if it can be found."""
    places = [files.as_path(each) for each in _names(_at(config, "plugins.load.paths"))]
    places += [
        folder / "extensions/lobster",
        folder / "npm",
        *sorted(folder.glob("npm/projects/*lobster*")),
    ]
    for place in places:
        for inner in ("", "node_modules/@openclaw/lobster/"):
            text = files.current_text(place / f"{inner}node_modules/@clawdbot/lobster/package.json")
            version = js.field(js.parse_or_undefined(text or ""), "version")
            if isinstance(version, str):
                return version
    return None
