"""The machine that a run sees unless it is real: its time, its names and its variables.

A test must give one verdict on any day and for any user, so none of these is simply inherited. A
cell starts from this computer's own values, with a stand-in for each variable that could be a
secret. A stored case starts from the plain defaults below, and holds only the values that it needs.
"""

from __future__ import annotations

import getpass
import os
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from pathlib import Path

from lobster_nb.tools.secrets.detection import STAND_IN
from lobster_nb.tools.secrets.stand_ins import stand_in_for

# These say where this computer keeps its programs, so every run gets them as they are.
FINDS_PROGRAMS = re.compile(
    r"PATH|HOME|SHELL|TMPDIR|VIRTUAL_ENV|GO(ROOT|PATH)|NODE_PATH|PERL5LIB|LOBSTER_(SHELL|NB_\w+)"
    r"|PYTHON(PATH|HOME|USERBASE)|(LD|DYLD)_\w+|XDG_DATA_DIRS"
    r"|(CONDA|MAMBA|PYENV|NVM|ASDF|MISE|RBENV|VOLTA|JAVA|GEM|CARGO|RUSTUP|UV|HOMEBREW|NIX)"
    r"_(\w*_)?(HOME|ROOT|DIR|PATH|PREFIX|VERSION|EXE|BIN|PROFILES)"
)
# These would lead programs to the real HOME, the real repository, or a service of the desktop.
_LEADS_OUT = re.compile(
    r"XDG_\w+_HOME|XDG_RUNTIME_DIR|(OLD)?PWD|_|SHLVL|ENV|BASH_ENV|SSH_AUTH_SOCK|DBUS_\w+"
    r"|GIT_(DIR|WORK_TREE|INDEX_FILE|COMMON_DIR|OBJECT_DIRECTORY|CONFIG\w*)"
)
_SET_BY_A_KEY = ("TZ", "USER", "LOGNAME", "HOSTNAME")
# Version managers look in HOME unless a variable says where they are, and our HOME is empty.
_INSTALLED_IN_HOME = {
    "PYTHONUSERBASE": ".local",
    "PYENV_ROOT": ".pyenv",
    "NVM_DIR": ".nvm",
    "RBENV_ROOT": ".rbenv",
    "VOLTA_HOME": ".volta",
    "RUSTUP_HOME": ".rustup",
    "ASDF_DATA_DIR": ".asdf",
    "MISE_DATA_DIR": ".local/share/mise",
    "MISE_CONFIG_DIR": ".config/mise",
    "UV_PYTHON_INSTALL_DIR": ".local/share/uv/python",
    "UV_TOOL_DIR": ".local/share/uv/tools",
}
# A run that starts later than this could end on the next day.
_LAST_START = timedelta(hours=23, minutes=50)


@dataclass(frozen=True)
class Machine:
    clock: datetime = datetime(2026, 1, 15, 12, tzinfo=UTC)  # the moment at which a run starts
    zone: str = "UTC"  # as TZ takes it
    user: str = "user"
    host: str = "host"
    folder: str = "project"  # the working folder's name, or its place in HOME as `~/work/shop`
    env: Mapping[str, str] = field(default_factory=dict)
    included: tuple[str, ...] = ()  # real paths that the box has too
    absent: tuple[str, ...] = ()  # files that the test expects to be added, so the box lacks them
    # The real variables behind the stand-ins, for a step that is real.
    hidden: Mapping[str, str] = field(default_factory=dict, compare=False, repr=False)

    @classmethod
    def here(cls, root: Path, variables: Mapping[str, str]) -> Machine:
        """This computer as it is now, for a run in this working folder."""
        env, hidden = {}, {}
        for name, value in variables.items():
            if (
                FINDS_PROGRAMS.fullmatch(name)
                or _LEADS_OUT.fullmatch(name)
                or name in _SET_BY_A_KEY
            ):
                continue
            env[name] = stand_in_for(name, value)
            if env[name] != value:
                hidden[name] = value
        now = datetime.now(UTC).astimezone().replace(microsecond=0)
        now = min(now, now.replace(hour=0, minute=0, second=0) + _LAST_START)
        host = os.uname().nodename
        return cls(now, local_zone(now), real_user(), host, folder_of(root), env, hidden=hidden)

    def with_env(self, values: Mapping[str, str]) -> Machine:
        """With these variables too. Those that have a key of their own set that key."""
        env = {name: value for name, value in values.items() if name not in _SET_BY_A_KEY}
        return replace(
            self,
            zone=values.get("TZ", self.zone),
            user=values.get("USER", values.get("LOGNAME", self.user)),
            host=values.get("HOSTNAME", self.host),
            env={**self.env, **env},
        )

    def environment(self) -> dict[str, str]:
        """The variables that steps inherit."""
        found = {name: os.environ[name] for name in filter(FINDS_PROGRAMS.fullmatch, os.environ)}
        names = {"TZ": self.zone, "USER": self.user, "LOGNAME": self.user, "HOSTNAME": self.host}
        return {"LANG": "C.UTF-8", **found, **names, **self.env}

    def revealed(self, text: str) -> str:
        """The text with the real value in the place of each stand-in."""
        for name in sorted(self.hidden, key=lambda name: -len(self.env[name])):
            if STAND_IN in self.env[name]:  # and `mock.env` has not replaced it
                text = text.replace(self.env[name], self.hidden[name])
        return text

    def real_environment(self, env: Mapping[str, str]) -> dict[str, str]:
        """For a real step among mocks: this computer's variables, and what the workflow added."""
        inherited = self.environment()
        added = {name: self.revealed(env[name]) for name in env if env[name] != inherited.get(name)}
        return {**self.env, **self.hidden, **os.environ, **added}


def real_home() -> Path:
    return Path(os.path.realpath(os.path.expanduser("~")))


def real_user() -> str:
    import pwd

    with suppress(KeyError):  # a container may run as a number that has no name
        return pwd.getpwuid(os.geteuid()).pw_name
    with suppress(KeyError, OSError):
        return getpass.getuser()
    return Machine.user


def installed_in_home() -> dict[str, str]:
    """The variables that lead version managers back to what they keep in the real HOME."""
    home = real_home()
    places = {name: home / place for name, place in _INSTALLED_IN_HOME.items()}
    return {name: str(place) for name, place in places.items() if os.path.isdir(place)}


def folder_of(root: Path) -> str:
    """The working folder's place in HOME, or else its name after that of a repository round it."""
    if root.is_relative_to(real_home()) and real_home() != Path("/"):
        return str("~" / root.relative_to(real_home()))
    top = next((each for each in (root, *root.parents) if os.path.exists(each / ".git")), root)
    return str(root.relative_to(top.parent)) if root.name else Machine.folder


def local_zone(now: datetime) -> str:
    if zone := os.environ.get("TZ", "").removeprefix(":"):
        return zone.rpartition("zoneinfo/")[2]
    _, is_named, name = os.path.realpath("/etc/localtime").partition("/zoneinfo/")
    return name.replace("Etc/UTC", "UTC") if is_named else fixed_zone(now)


def fixed_zone(moment: datetime) -> str:
    """The zone that always has this moment's offset."""
    offset = f"{moment:%z}"
    if offset in ("", "+0000"):
        return "UTC"
    sign = "-" if offset[0] == "+" else "+"  # POSIX counts westward
    return f"<{offset}>{sign}{offset[1:3]}:{offset[3:5]}"
