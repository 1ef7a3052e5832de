"""The PATH that a real step has, once its login shell has read the profile."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path

from lobster_nb.engine.cancel import Cancel
from lobster_nb.engine.ports import Caller, Command
from lobster_nb.errors import LobsterError
from lobster_nb.tools.mocked.shell import harmless
from lobster_nb.tools.real.processes import SHELL, Processes
from lobster_nb.tools.real.tools import login_shell
from lobster_nb.tools.shim.server import system_program

_WAIT_MS = 10_000
_PROFILES = (".profile", ".bash_profile", ".bash_login", ".bashrc", ".zprofile")
_KNOWN: dict[tuple[object, ...], str] = {}


def plain_shell(caller: Caller) -> str:
    """LOBSTER_SHELL if the scanner knows its grammar, or else /bin/sh."""
    chosen = caller.env.get("LOBSTER_SHELL", "").strip()
    is_known = harmless.inline_script_index([chosen, "-c", ""]) is not None
    return (is_known and system_program(chosen)) or SHELL


def step_path(command: Command, caller: Caller, shell: str, processes: Processes) -> str:
    """The PATH on which a real run would look for this command's programs.

    Of the step's variables only PATH is passed on, and `shell` is one that we know. Others, such
    as HOME, would let a workflow choose what the login shell runs.
    """
    env = {**caller.env, **caller.declared}
    path = env.get("PATH", os.defpath)
    if command.script is None:  # it is started with no shell
        return path
    asked = {**os.environ, "PATH": path}
    if env.get("LOBSTER_SHELL") != asked.get("LOBSTER_SHELL"):
        asked["LOBSTER_SHELL"] = shell
    return login_path(asked, processes)


def login_path(env: Mapping[str, str], processes: Processes) -> str:
    """Ask a login shell once, and again only when its surroundings or a profile have changed."""
    home = env.get("HOME", "")
    edited = [_time_of(os.path.join(home, name)) for name in _PROFILES]
    key = env.get("LOBSTER_SHELL"), env.get("PATH"), home, *edited
    if key not in _KNOWN:
        _KNOWN[key] = _ask(env, processes) or env.get("PATH", os.defpath)
    return _KNOWN[key]


def _time_of(path: str) -> int | None:
    try:
        return os.stat(path).st_mtime_ns
    except OSError:
        return None


def _ask(env: Mapping[str, str], processes: Processes) -> str:
    cancel = Cancel().after(_WAIT_MS, LobsterError("The login shell did not answer."))
    argv = login_shell('printf "\\n%s" "$PATH"', env)  # a profile may print too
    try:
        reply = processes.run(argv, Caller(("PATH",), env, {}, Path("/"), cancel))
    except LobsterError:
        return ""
    return reply.stdout.rpartition("\n")[2]
