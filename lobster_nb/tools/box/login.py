"""What the login shell gives a step: its PATH, and the variables that a profile exports.

Lobster starts each step with `sh -lc`. In a box HOME is empty, so there is no profile to read. We
ask the real login shell once, inside read-only walls, and hand its answer to a plain `sh -c`.
"""

from __future__ import annotations

import os
import shlex
import shutil
from collections.abc import Mapping
from pathlib import Path

from lobster_nb.engine.ports import Caller, Cancel
from lobster_nb.errors import LobsterError
from lobster_nb.language.shell.programs import inline_script_index
from lobster_nb.tools.box.levels import shared_walls
from lobster_nb.tools.real.processes import SHELL, Processes
from lobster_nb.tools.real.tools import login_shell

PROFILES = (".profile", ".bash_profile", ".bash_login", ".bashrc", ".zprofile")
_LOGIN_MS = 10_000
_ANSWERS: dict[tuple[object, ...], dict[str, str]] = {}


def system_program(name: str) -> str | None:
    """Where a program is installed. Relative folders on PATH could hold anybody's script."""
    folders = [each for each in os.get_exec_path() if os.path.isabs(each)]
    return shutil.which(name, path=os.pathsep.join([*folders, os.defpath]))


def plain_shell(env: Mapping[str, str]) -> str:
    """LOBSTER_SHELL if our reader knows its grammar, or else /bin/sh."""
    chosen = env.get("LOBSTER_SHELL", "").strip()
    is_known = inline_script_index([chosen, "-c", ""]) is not None
    return (is_known and system_program(chosen)) or SHELL


def login_path(env: Mapping[str, str], processes: Processes | None = None) -> str:
    """The PATH that a step with these variables has, once its shell has read the profile."""
    return profile_variables(env, processes).get("PATH") or env.get("PATH", os.defpath)


def profile_variables(env: Mapping[str, str], processes: Processes | None = None) -> dict[str, str]:
    """What the login shell sets or changes. It is asked again only after a profile has changed."""
    asked = {"PATH": env.get("PATH", os.defpath)}
    if env.get("LOBSTER_SHELL") != os.environ.get("LOBSTER_SHELL"):
        asked["LOBSTER_SHELL"] = plain_shell(env)
    home = os.environ.get("HOME", "")
    edited = [_time_of(os.path.join(home, name)) for name in PROFILES]
    key = env.get("LOBSTER_SHELL"), asked["PATH"], home, *edited
    if key not in _ANSWERS:
        if processes is None:
            shared = shared_walls()
            if shared is None:
                return {}  # a profile may start anything
            processes = Processes(shared.walls.start)
        _ANSWERS[key] = _ask({**os.environ, **asked}, processes)
    return _ANSWERS[key]


def _ask(env: dict[str, str], processes: Processes) -> dict[str, str]:
    cancel = Cancel().after(_LOGIN_MS, LobsterError("The login shell did not answer."))
    lister = shlex.quote(shutil.which("env", path=os.defpath) or "env")
    argv = login_shell(f"printf '\\0'; {lister} -0", env)  # a profile may print too
    try:
        said = processes.run(argv, Caller(("PATH",), env, {}, Path("/"), cancel)).stdout
    except LobsterError:
        return {}
    pairs = (entry.partition("=") for entry in said.split("\0")[1:-1])
    return {name: value for name, _, value in pairs if env.get(name) != value}


def _time_of(path: str) -> int | None:
    try:
        return os.stat(path).st_mtime_ns
    except OSError:
        return None
