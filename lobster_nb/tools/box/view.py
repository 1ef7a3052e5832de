"""What the programs of a run see of the files, and the login PATH on which they are found."""

from __future__ import annotations

import os
import shutil
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path

from lobster_nb.engine.cancel import Cancel
from lobster_nb.engine.ports import Caller
from lobster_nb.errors import LobsterError
from lobster_nb.language.shell.programs import inline_script_index
from lobster_nb.tools.box.changes import Touched
from lobster_nb.tools.box.levels import shared_walls
from lobster_nb.tools.box.walls import Walls
from lobster_nb.tools.real.processes import SHELL, LocalSession, Processes
from lobster_nb.tools.real.tools import login_shell

_LOGIN_MS = 10_000
_PROFILES = (".profile", ".bash_profile", ".bash_login", ".bashrc", ".zprofile")
_LOGIN_PATHS: dict[tuple[object, ...], str] = {}


class View:
    """The real files. With walls they can only be read. `Layer` and `Copy` take writes too."""

    def __init__(self, walls: Walls | None = None, shared: Path | None = None) -> None:
        self.walls = walls
        self.shared = shared  # a folder that both Python and the programs can write

    def processes(self) -> Processes:
        return Processes(self.walls.start if self.walls else LocalSession)

    def placed(self, caller: Caller) -> Caller:
        """The caller with the folder and the variables that it has in this view."""
        if self.shared is None:
            return caller
        # Bash's long here-documents, and `sort`, need somewhere to write.
        return caller._replace(env={**caller.env, "TMPDIR": str(self.shared)})

    def place_of(self, real: Path) -> Path:
        """The path by which programs reach what stands for a real file."""
        return real

    def real_path(self, place: Path) -> Path:
        """The reverse of `place_of`."""
        return place


def read_only_view() -> View:
    """It has no walls if this machine gives none."""
    return View(*shared_walls() or ())


class WritableView(View):
    """A view whose changes are thrown away. It has walls once it is open."""

    walls: Walls
    shared: Path
    masks_folder: Path  # where masks are written, at their full paths, before it opens

    def open(self, resources: ExitStack, mask_mounts: list[str]) -> None:
        """Raise the walls, and put what must be undone in `resources`."""
        raise NotImplementedError

    def can_write(self, place: Path) -> bool:
        raise NotImplementedError

    def touched(self) -> Touched:
        raise NotImplementedError


def system_program(name: str) -> str | None:
    """Where a program is installed. Relative folders on PATH could hold anybody's script."""
    folders = [each for each in os.get_exec_path() if os.path.isabs(each)]
    return shutil.which(name, path=os.pathsep.join([*folders, os.defpath]))


def plain_shell(env: Mapping[str, str]) -> str:
    """LOBSTER_SHELL if our reader knows its grammar, or else /bin/sh."""
    chosen = env.get("LOBSTER_SHELL", "").strip()
    is_known = inline_script_index([chosen, "-c", ""]) is not None
    return (is_known and system_program(chosen)) or SHELL


def login_path(env: Mapping[str, str], view: View | None = None) -> str:
    """The PATH that a step with these variables has, once its shell has read the profile.

    The shell is asked once, and again only when its surroundings or a profile have changed.
    """
    asked = {**os.environ, "PATH": env.get("PATH", os.defpath)}
    if env.get("LOBSTER_SHELL") != asked.get("LOBSTER_SHELL"):
        asked["LOBSTER_SHELL"] = plain_shell(env)
    home = asked.get("HOME", "")
    edited = [_time_of(os.path.join(home, name)) for name in _PROFILES]
    key = asked.get("LOBSTER_SHELL"), asked["PATH"], home, *edited
    if key not in _LOGIN_PATHS:
        if view is None and (view := read_only_view()).walls is None:
            return asked["PATH"]  # a profile may start anything
        cancel = Cancel().after(_LOGIN_MS, LobsterError("The login shell did not answer."))
        argv = login_shell('printf "\\n%s" "$PATH"', asked)  # a profile may print too
        try:
            said = (
                view.processes().run(argv, Caller(("PATH",), asked, {}, Path("/"), cancel)).stdout
            )
        except LobsterError:
            said = ""
        _LOGIN_PATHS[key] = said.rpartition("\n")[2] or asked["PATH"]
    return _LOGIN_PATHS[key]


def _time_of(path: str) -> int | None:
    try:
        return os.stat(path).st_mtime_ns
    except OSError:
        return None
