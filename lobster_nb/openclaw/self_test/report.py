"""The self-test's report: the machine, and every row at each level that it has."""

from __future__ import annotations

import json
import os
import platform
import shutil
import subprocess
import sys
import textwrap
from collections import Counter
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import lobster_nb
from lobster_nb import phrases
from lobster_nb.engine.ports import Caller, Cancel
from lobster_nb.errors import LobsterError, require_posix
from lobster_nb.openclaw.self_test import trial
from lobster_nb.openclaw.self_test.rows import ESCAPES, WORK
from lobster_nb.openclaw.self_test.trial import Row
from lobster_nb.tools.box.levels import LEVEL_VARIABLE, Ability, ability_here
from lobster_nb.tools.box.login import login_path, plain_shell
from lobster_nb.tools.real.processes import Processes, make_scratch, remove_scratch
from lobster_nb.tools.secrets import Redactor

_LEVEL_MINUTES = 15
_START_TRIAL = (
    "import sys; sys.path.append(sys.argv[1]); "
    f"from {trial.__name__} import main; main(*sys.argv[2:])"
)
_NOT_FOUND = "not found"


class Report(NamedTuple):
    machine: dict[str, str]
    rows: list[Row]

    @property
    def ok(self) -> bool:
        return all(row.result != "failed" for row in self.rows)

    @property
    def text(self) -> str:
        lines = [f"{name:11}{value}" for name, value in self.machine.items()]
        for level, rows in groupby(self.rows, lambda row: row.level):
            lines += ["", f"At the level {level}:"]
            for row in rows:
                lines.append(f"{row.result:11}{row.mode:9}{row.name}")
                if row.message:
                    lines.append(textwrap.indent(row.message, " " * 22))
        counts = Counter(row.result for row in self.rows)
        total = f"{counts['ok']} ok, {counts['failed']} failed, {counts['not tried']} not tried."
        advice = "" if self.ok else " If you report this, include all of the output."
        return "\n".join([*lines, "", total + advice])


def self_test() -> Report:
    """Try the level that runs get here, and after `confined` the one that other machines get."""
    require_posix()
    ability = ability_here()
    path = login_path(os.environ)
    needed = sorted({row.needs for row in WORK if row.needs})
    versions = {name: _version_of(name, path) for name in needed}
    missing = [name for name, version in versions.items() if version == _NOT_FOUND]
    missing += [row.needs for row in ESCAPES if row.needs and not shutil.which(row.needs)]
    levels = ["confined", "copied"] if ability.level == "confined" else [ability.level]
    rows = [row for level in levels for row in _rows_at(level, ability, missing)]
    hide = Redactor().text
    return Report(
        {name: hide(value) for name, value in (_machine(ability) | versions).items()},
        [row._replace(message=hide(row.message).strip()) for row in rows],
    )


def _rows_at(level: str, ability: Ability, missing: list[str]) -> Iterator[Row]:
    phrases.report(f"Trying the level {level}")
    env = dict(os.environ) if level == ability.level else {**os.environ, LEVEL_VARIABLE: level}
    scratch = make_scratch()
    try:
        project, results = scratch / "project", scratch / "results"
        (project / "workflows").mkdir(parents=True)  # or a folder above might be the working one
        results.touch()
        package_folder = str(Path(lobster_nb.__file__).parent.parent)
        argv = [sys.executable, "-c", _START_TRIAL, package_folder, level, str(results), *missing]
        too_long = LobsterError(f"It did not finish in {_LEVEL_MINUTES} minutes.")
        cancel = Cancel().after(_LEVEL_MINUTES * 60_000, too_long)
        try:
            reply = Processes().run(argv, Caller(("self-test",), env, {}, project, cancel))
            crash = reply.exit_code and f"It ended with code {reply.exit_code}.\n{reply.stderr}"
        except LobsterError as error:
            crash = str(error)
        for line in results.read_text("utf-8").splitlines():
            yield Row(*json.loads(line))
        if crash:
            yield Row(level, "", "the rest of the self-test", "failed", crash)
    finally:
        remove_scratch(scratch)


def _machine(ability: Ability) -> dict[str, str]:
    shell = plain_shell(os.environ)
    shell_version = _first_line([shell, "-c", 'echo "${BASH_VERSION:+bash $BASH_VERSION}"'])
    why = ability.why_not_better
    facts = {
        "lobster-nb": f"{lobster_nb.__version__}, on Python {platform.python_version()}",
        "system": platform.platform() + (", as root" if os.geteuid() == 0 else ""),
        "level": f"{ability.level}, because {why}" if why else f"{ability.level}, the best one",
        "shell": f"{shell} ({shell_version or os.path.realpath(shell)})",
    }
    if sys.platform == "linux":
        from lobster_nb.tools.box.kernel import landlock_version

        facts["Landlock"] = str(landlock_version() or _NOT_FOUND)
        facts["bwrap"] = _version_of("bwrap", os.environ.get("PATH", os.defpath))
    return facts


def _version_of(name: str, path: str) -> str:
    """A Mac without developer tools has a `git` and a `python3` that only fail. They do not count."""
    program = shutil.which(name, path=path)
    line = _first_line([program, "--version"]) if program else ""
    return (
        f"{line.partition(' (')[0]}, in {os.path.dirname(program)}"
        if program and line
        else _NOT_FOUND
    )


def _first_line(argv: list[str]) -> str:
    try:
        done = subprocess.run(
            argv, stdin=subprocess.DEVNULL, capture_output=True, timeout=30, check=True
        )
    except (OSError, subprocess.SubprocessError):
        return ""
    return done.stdout.decode(errors="replace").partition("\n")[0].strip()
