"""Whether this machine and an OpenClaw config are ready for exports, or for one workflow."""

from __future__ import annotations

import os
import shlex
import shutil
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Literal, NamedTuple

from lobster_nb import defaults, files
from lobster_nb.checks.lint import lint_source
from lobster_nb.engine.ports import Cancel, Request
from lobster_nb.engine.stages.gateway import (
    TOKEN_VARIABLES,
    URL_VARIABLES,
    WHAT_TO_CHECK,
    cause_of,
    endpoint,
)
from lobster_nb.errors import LobsterError
from lobster_nb.language import js
from lobster_nb.language.program import Program, load_program
from lobster_nb.language.source import WORKFLOW_SUFFIXES
from lobster_nb.language.step_tree import StepNode, flattened
from lobster_nb.openclaw.config import (
    Config,
    Denial,
    default_agent,
    embedded_lobster,
    read_config,
    session_key,
    snippet_for,
    variables_of,
    why_model_refused,
    why_refused,
    why_refused_over_http,
)
from lobster_nb.openclaw.needs import Executable, Needs, longest_waits, needs_of
from lobster_nb.openclaw.pauses import misfit, pauses_of
from lobster_nb.openclaw.scripts import ScriptFile, inside_of, shebang_of
from lobster_nb.runs.children import parts_of
from lobster_nb.runs.options import RunOptions, folder_inside
from lobster_nb.tools.box.levels import WAYS_TO_WALLS, ability_here, level_sentence
from lobster_nb.tools.box.login import login_path
from lobster_nb.tools.real import gateway
from lobster_nb.tools.real.processes import Processes
from lobster_nb.versions import OLDEST, find_lobster, version_key

_GATEWAY_WAIT_MS = 5000
_NAME_AN_AGENT = (
    "With several agents, give each `tool:` step a `session_key: agent:ID:main`, "
    "and check that agent with `doctor --agent ID`."
)
_HOW_TO_CONFINE = (
    "The confined level needs Linux and bubblewrap, which your package manager or "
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
    for checks in (_sandbox(), gateway_checks(agent), _config(config, agent)):
        yield from _or_problem(checks)


def _or_problem(checks: Iterator[Check]) -> Iterator[Check]:
    """The checks, and then any error that cut them short."""
    try:
        yield from checks
    except LobsterError as error:
        yield Check("problem", str(error))


def _sandbox() -> Iterator[Check]:
    """The level that `mock.sandbox()` gets here. A copy is as safe as a layer, so is no problem."""
    ability = ability_here()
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
    scope = f"for the agent `{agent}`" if agent else "globally"
    refused = _refusals(config, agent)
    file = files.shown(path)
    for tool, refusal in refused.items():
        if refusal:
            yield Check("problem", f"{file} does not allow `{tool}` {scope}: {refusal.cause}")
        else:
            yield Check("ok", f"{file} allows `{tool}` {scope}.")
    if installed := embedded_lobster(config, path.parent):
        yield Check("ok", f"Its plugin has Lobster {installed}. Test with `--lobster {installed}`.")
    if agent and not refused["llm-task"] and agent != default_agent(config):
        yield Check("ok", f"A `tool:` step acts for it with `session_key: {session_key(agent)}`.")
    if missing := snippet_for(config, lambda tried: _refusals(tried, agent).values()):
        yield Check("problem", f"Merge in: {missing}")


def _refusals(config: Config, agent: str | None) -> dict[str, Denial | None]:
    """An agent calls `lobster` itself, while a workflow calls `llm-task` over HTTP."""
    return {
        "lobster": why_refused(config, "lobster", agent),
        "llm-task": why_refused_over_http(config, "llm-task", agent),
    }


def examine_workflow(
    path: Path, config_path: Path | None, agent: str | None, cwd: str | None = None
) -> Iterator[Check]:
    """Check each need, and nothing else. No step is run. The file is read as OpenClaw reads it.

    The working folder stands for the gateway's, and `cwd` is that of the request.
    """
    program = load_program(files.read_workflow(path), None)
    options = RunOptions(accepts_short_forms=False, cwd=cwd)
    folder_inside(options.root, cwd)
    steps = parts_of(program, options)
    needs = needs_of(steps)
    scripts = list(dict.fromkeys(_scripts(needs, steps, options)))  # which adds to the needs
    yield from _programs(needs)
    yield from _folders(needs, options)
    yield from scripts
    for text in needs.unread:
        yield Check("problem", text)
    config: Config = {}
    if config_path is None and usual_config_path().exists():
        config_path = usual_config_path()
    try:
        if config_path:
            config = read_config(config_path)
            yield from _tools(needs, config, files.shown(config_path), agent)
        else:
            yield Check("absent", "No config was checked. Name OpenClaw's with `--config`.")
    except LobsterError as error:
        yield Check("problem", str(error))
    folder = (config_path or usual_config_path()).parent
    yield from _variables(needs, config, folder)
    if URL_VARIABLES[0] in needs.gateway_variables and any(map(os.environ.get, URL_VARIABLES)):
        for acting in dict.fromkeys(tool.agent for tool in needs.tools):
            yield from _or_problem(gateway_checks(acting))
    installed = embedded_lobster(config, folder)
    yield _version(needs, installed)
    for finding in lint_source(program.source):
        if finding.rule == "gate-needs-a-name":
            yield Check("problem", finding.text)
    for action, wait in longest_waits(steps, {}).items():
        if warning := wait.warning(action, defaults.TIMEOUT_MS):
            yield Check("note", warning)
    for text in dict.fromkeys(needs.unknown):
        yield Check("note", text)
    yield from _pauses(path, program)


def _pauses(path: Path, program: Program) -> Iterator[Check]:
    """A pause does not hold the text, so an edit within a later step shows only in the file's time."""
    for pause in pauses_of(path):
        is_edited = False
        with suppress(OSError):  # it was answered just now
            is_edited = path.stat().st_mtime > pause.file.stat().st_mtime
        if fault := misfit(pause, program):
            text = f"{pause.title}, and no longer fits the file. {fault}"
            yield Check("problem", f"{text}\n{pause.advice(can_answer=False)}")
        elif is_edited:
            text = f"{pause.title}. The file is newer, and a resume runs the later steps as they are now."
            yield Check("note", f"{text}\n{pause.advice(can_answer=True)}")
        else:
            yield Check("ok", f"{pause.title}, and fits the file.")


def _programs(needs: Needs) -> Iterator[Check]:
    for program, step in needs.programs.items():
        path, where = os.environ.get("PATH", os.defpath), "PATH"
        if program.path == "login":
            path, where = login_path(os.environ, Processes()), "the login shell's PATH"
        if shutil.which(program.name, path=path):
            yield Check("ok", f"`{program.name}` is on {where}.")
            continue
        advice = "Install it, or name it by its full path."
        if elsewhere := shutil.which(program.name):
            folder = shlex.quote(os.path.dirname(elsewhere))
            advice = f'Add to your login profile, such as ~/.profile: export PATH={folder}:"$PATH"'
        yield Check("problem", f"`{step}` runs `{program.name}`, which is not on {where}. {advice}")


def _folders(needs: Needs, options: RunOptions) -> Iterator[Check]:
    for cwd, step in needs.folders.items():
        path, in_request = options.folder_of(cwd), options.folder / cwd
        text = f"`{step}` has `cwd: {cwd}`, which"
        if not os.path.isabs(cwd):
            text += " starts at the gateway's folder, whatever the request's `cwd` is. Here it"
        if os.path.isdir(path):
            yield Check("ok", f"{text} is {os.path.normpath(path)}.")
            continue
        advice = "Make it, or correct the path."
        if os.path.isdir(in_request):
            advice = f"Write `cwd: {os.path.relpath(in_request, options.root)}`."
        yield Check("problem", f"{text} is not at {os.path.normpath(path)}. {advice}")


def _scripts(needs: Needs, steps: Sequence[StepNode], options: RunOptions) -> Iterator[Check]:
    """Check each script and those that it runs. What else they need is added to `needs`."""
    parts = {part.name: part for part in flattened(steps)}
    seen: set[ScriptFile] = set()
    for needed, step in needs.scripts.items():
        folder, part = options.folder_of(needed.cwd), parts[step]
        path = Path(os.path.normpath(folder / os.path.expanduser(needed.path)))
        first = ScriptFile(path, needed.run_by, folder, "PATH" in part.env or "PATH=" in part.shell)
        advice = "Put it there."
        if not (needed.cwd or needed.path.startswith(("/", "~"))):
            advice = "Put it there, or give `--cwd` the request's `cwd`."
        waiting = [(first, step)]
        for script, runner in waiting:
            if script in seen:
                continue
            seen.add(script)
            shown = needed.shown if script is first else files.shown(script.path)
            if fault := _fault_of(script, part, advice):
                yield Check("problem", f"`{runner}` runs {shown}, which {fault}")
                continue
            yield Check("ok", f"{shown} is there.")
            inside = inside_of(script)
            waiting += [(each, shown) for each in inside.scripts]
            for name in inside.programs:
                needs.programs.setdefault(Executable(name, "login"), shown)
            needs.unknown += [f"Only a run of {shown} can tell {each}." for each in inside.unknown]


def _fault_of(script: ScriptFile, part: StepNode, if_missing: str) -> str | None:
    """Why the script would not start, and the way out."""
    path, is_started = script.path, not script.run_by
    if is_started and path.suffix.lower() in WORKFLOW_SUFFIXES and not shebang_of(path):
        holder = part.program.source.path
        assert holder
        reference = os.path.relpath(path, holder.parent)
        return f"is a workflow and not a program. Start it in a step with `workflow: {reference}`."
    if not os.path.exists(path):
        return f"is not at {path}. {if_missing}"
    if is_started and not (os.path.isfile(path) and os.access(path, os.X_OK)):
        return f"is not executable. Run: chmod +x {shlex.quote(files.shown(path))}"
    if is_started and shebang_of(path).endswith("\r"):
        return "cannot start with its CRLF line ends. Save it with LF."
    return None


def _tools(needs: Needs, config: Config, file: str, agent: str | None) -> Iterator[Check]:
    """`agent` calls `lobster`. Each step's call acts for the agent of its own session key."""

    def refusals(tried: Config) -> list[tuple[str, Denial | None]]:
        found = [("lobster", why_refused(tried, "lobster", agent))]
        for tool in needs.tools:
            refusal = why_refused_over_http(tried, tool.name, tool.agent)
            if tool.name == "llm-task" and needs.names_a_model:
                refusal = refusal or why_model_refused(tried)
            found.append((tool.name, refusal))
        return found

    for name, refusal in refusals(config):
        if refusal:
            yield Check("problem", f"{file} does not allow `{name}`: {refusal.cause}")
        else:
            yield Check("ok", f"{file} allows `{name}`.")
    if missing := snippet_for(config, lambda tried: [each for _, each in refusals(tried)]):
        yield Check("problem", f"Merge in: {missing}")


def _variables(needs: Needs, config: Config, folder: Path) -> Iterator[Check]:
    """This environment stands for the gateway's, to which its config and `.env` file add."""
    known, dropped = variables_of(config, folder)
    known |= {name for name, value in os.environ.items() if value}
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
            cause = "OpenClaw drops from the config's `env`" if name in dropped else "is not set"
            advice = f"Add the line {name}=… to {files.shown(folder / '.env')}."
            yield Check("problem", f"`{step}` needs {name}, which {cause}. {advice}")


def _version(needs: Needs, installed: str | None) -> Check:
    """The plugin embeds its own Lobster, so the one on PATH says nothing."""
    text = f"It needs OpenClaw {needs.openclaw}."
    if not installed:
        result: Literal["ok", "note"] = "ok" if needs.oldest_lobster == OLDEST else "note"
        return Check(result, f"{text} No installed plugin was found.")
    text += f" The installed plugin has {installed}."
    if version_key(needs.oldest_lobster) > version_key(installed):
        return Check("problem", f"{text} Update OpenClaw and its `lobster` plugin.")
    return Check("ok", text)
