"""Making programs see the run's own clock, user and host, where TZ and USER are not enough.

Python and Node get a start-up hook from `hooks/`. Git takes variables. `date` and the programs that
print a name go through the shim. Others, such as SQLite and compiled programs, keep the real clock.
"""

from __future__ import annotations

import os
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path

from lobster_nb.engine.ports import Caller
from lobster_nb.language import js
from lobster_nb.tools.box.login import profile_variables
from lobster_nb.tools.box.view import FreshView
from lobster_nb.tools.machine import FINDS_PROGRAMS, Machine, installed_in_home

CLOCK_VARIABLE = "LOBSTER_NB_CLOCK"
HOOKS = Path(__file__).parent / "hooks"
# Those that this machine has.
NAMING_PROGRAMS = frozenset(
    name
    for name in ("date", "whoami", "logname", "id", "hostname", "uname")
    if shutil.which(name, path=os.defpath) or shutil.which(name)
)


def surroundings_of(machine: Machine, view: FreshView) -> dict[str, str]:
    """The variables that each step gets for this, beside the clock's."""
    start = int(machine.clock.timestamp())
    return {
        "TZ": machine.zone,
        "LOBSTER_NB_USER": machine.user,
        "LOBSTER_NB_HOST": machine.host,
        "LOBSTER_NB_REAL_FOLDER": str(view.shape.top),
        "LOBSTER_NB_FOLDER": str(view.top),
        # With a fixed time, a commit has the same hash in every run.
        "GIT_AUTHOR_DATE": f"@{start}",
        "GIT_COMMITTER_DATE": f"@{start}",
        "GIT_TEST_DATE_NOW": str(start),  # for `--since`
        "npm_config_update_notifier": "false",  # or `npm run` asks its registry for news
        **installed_in_home(),
    }


def program_variables(caller: Caller) -> dict[str, str]:
    """What the login profile says of where programs are. PATH itself is the shell's business."""
    return {
        name: value
        for name, value in profile_variables(caller.env).items()
        if FINDS_PROGRAMS.fullmatch(name) and name not in ("PATH", *caller.declared)
    }


def with_hooks(env: Mapping[str, str], surroundings: Mapping[str, str]) -> dict[str, str]:
    """What to add to these variables. Those that a step has set for itself stay."""
    hook = js.stringify(str(HOOKS / "machine.cjs"))
    ours = {name: value for name, value in surroundings.items() if name not in env}
    ours["PYTHONPATH"] = os.pathsep.join(filter(None, [str(HOOKS), env.get("PYTHONPATH")]))
    ours["NODE_OPTIONS"] = f"--require {hook} {env.get('NODE_OPTIONS', '')}".strip()
    return ours


def name_printed_by(argv: Sequence[str], machine: Machine) -> str | None:
    """What a program prints that only tells the user's or the host's name."""
    match [os.path.basename(argv[0]), *argv[1:]]:
        case ["whoami"] | ["logname"] | ["id", "-un" | "-nu"] | ["id", "-u" | "-n", "-n" | "-u"]:
            return machine.user
        case ["hostname"] | ["hostname", "-f" | "--fqdn"] | ["uname", "-n"]:
            return machine.host
        case ["hostname", "-s" | "--short"]:
            return machine.host.partition(".")[0]
    return None
