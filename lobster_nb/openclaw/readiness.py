"""Whether this machine and an OpenClaw config give one workflow what it needs."""

from __future__ import annotations

import os
import shlex
import shutil
from collections.abc import Iterator
from pathlib import Path

from lobster_nb import defaults, files
from lobster_nb.engine.stages.gateway import TOKEN_VARIABLES, URL_VARIABLES
from lobster_nb.errors import LobsterError
from lobster_nb.language import js
from lobster_nb.language.program import load_program
from lobster_nb.openclaw.config import (
    Config,
    Refusal,
    read_config,
    snippet_for,
    why_refused,
    why_refused_over_http,
)
from lobster_nb.openclaw.doctor import Check, gateway_checks, usual_config_path
from lobster_nb.openclaw.handover import input_gate_warnings
from lobster_nb.openclaw.needs import Needs, needs_of
from lobster_nb.openclaw.time_needed import longest_waits
from lobster_nb.openclaw.versions import STABLE, version_key
from lobster_nb.runs.options import Options
from lobster_nb.runs.parts import parts_of
from lobster_nb.tools.box.view import View, login_path


def examine_workflow(path: Path, config_path: Path | None, agent: str | None) -> Iterator[Check]:
    """Check each need, and nothing else. No step is run. The file is read as OpenClaw reads it."""
    program = load_program(files.read_workflow(path), None)
    options = Options(accepts_short_forms=False)
    steps = parts_of(program, options)
    needs = needs_of(steps)
    yield from _programs(needs)
    yield from _scripts(needs, options.root)
    for text in needs.unread:
        yield Check("problem", text)
    config: Config = {}
    config_path = config_path or _usual_config()
    try:
        if config_path:
            config = read_config(config_path)
            yield from _tools(needs, config, files.shown(config_path), agent)
        else:
            yield Check("absent", "No config was checked. Name OpenClaw's with `--config`.")
    except LobsterError as error:
        yield Check("problem", str(error))
    yield from _variables(needs, config)
    yield from _gateway_answers(needs)
    yield _version(needs)
    for text in input_gate_warnings(program):
        yield Check("problem", text)
    for action, wait in longest_waits(steps, {}).items():
        if warning := wait.warning(action, defaults.TIMEOUT_MS):
            yield Check("note", warning)
    for text in dict.fromkeys(needs.unknown):
        yield Check("note", text)


def _usual_config() -> Path | None:
    path = usual_config_path()
    if path.exists():
        return path
    return None


def _programs(needs: Needs) -> Iterator[Check]:
    for program, step in needs.programs.items():
        path, where = os.environ.get("PATH", os.defpath), "PATH"
        if program.path == "login":
            path, where = login_path(os.environ, View()), "the login shell's PATH"
        if shutil.which(program.name, path=path):
            yield Check("ok", f"`{program.name}` is on {where}.")
            continue
        advice = "Install it, or name it by its full path."
        if elsewhere := shutil.which(program.name):
            folder = shlex.quote(os.path.dirname(elsewhere))
            advice = f'Add to your login profile, such as ~/.profile: export PATH={folder}:"$PATH"'
        yield Check("problem", f"`{step}` runs `{program.name}`, which is not on {where}. {advice}")


def _scripts(needs: Needs, root: Path) -> Iterator[Check]:
    for script, step in needs.scripts.items():
        path = root / script.cwd / os.path.expanduser(script.path)
        start = f"`{step}` runs {script.shown}, which"
        if not os.path.exists(path):
            advice = "Put it there, or run `doctor` in the folder that the request's `cwd` names."
            yield Check("problem", f"{start} is not at {os.path.normpath(path)}. {advice}")
        elif script.is_started and not (os.path.isfile(path) and os.access(path, os.X_OK)):
            fix = f"chmod +x {shlex.quote(files.shown(path))}"
            yield Check("problem", f"{start} is not executable. Run: {fix}")
        else:
            yield Check("ok", f"{script.shown} is there.")


def _tools(needs: Needs, config: Config, file: str, agent: str | None) -> Iterator[Check]:
    """`agent` calls `lobster`. Each step's call acts for the agent of its own session key."""

    def refusals(tried: Config) -> list[tuple[str, Refusal | None]]:
        found = [("lobster", why_refused(tried, "lobster", agent))]
        for tool in needs.tools:
            found.append((tool.name, why_refused_over_http(tried, tool.name, tool.agent)))
        return found

    for name, refusal in refusals(config):
        if refusal:
            yield Check("problem", f"{file} does not allow `{name}`: {refusal.cause}")
        else:
            yield Check("ok", f"{file} allows `{name}`.")
    if missing := snippet_for(config, lambda tried: [each for _, each in refusals(tried)]):
        yield Check("problem", f"Merge in: {missing}")


def _variables(needs: Needs, config: Config) -> Iterator[Check]:
    """This environment stands for the gateway's, to which the config's `env` adds."""
    known = {name for name, value in os.environ.items() if value}
    for group in (config.get("env"), js.field(config.get("env"), "vars")):
        if isinstance(group, dict):
            known |= group.keys()
    for names in (URL_VARIABLES, TOKEN_VARIABLES):
        if known.intersection(names):
            known.add(names[0])
    needed = {**needs.gateway_variables, **needs.variables}
    if js.field(js.field(config.get("gateway"), "auth"), "mode") == "none":
        needed.pop(TOKEN_VARIABLES[0], None)
    for name, step in needed.items():
        if name in known:
            yield Check("ok", f"{name} is set.")
        else:
            advice = f"Where the gateway starts, add: export {name}=…"
            yield Check("problem", f"`{step}` needs {name}, which is not set. {advice}")


def _gateway_answers(needs: Needs) -> Iterator[Check]:
    if URL_VARIABLES[0] not in needs.gateway_variables:
        return
    if not any(map(os.environ.get, URL_VARIABLES)):
        return
    for agent in dict.fromkeys(tool.agent for tool in needs.tools):
        try:
            yield from gateway_checks(agent)
        except LobsterError as error:
            yield Check("problem", str(error))


def _version(needs: Needs) -> Check:
    """The plugin embeds its own Lobster, so the one on PATH says nothing."""
    text = f"It needs Lobster {needs.lobster}. The stable OpenClaw embeds {STABLE}."
    if version_key(needs.oldest_lobster) > version_key(STABLE):
        return Check("note", text)
    return Check("ok", text)
