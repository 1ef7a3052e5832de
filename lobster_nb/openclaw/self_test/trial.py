"""Trying the rows at one level, through `run` and `Mocks` as a user would.

A run takes its folder and its level from the process, so this has a process of its own. That also
leaves a notebook's kernel as it was, whatever a row does.
"""

from __future__ import annotations

import json
import os
import subprocess
import sys
import tempfile
import traceback
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal, NamedTuple

from lobster_nb.errors import LobsterError
from lobster_nb.openclaw.self_test.rows import ESCAPES, URL, WORK, Escape, Mode, Work
from lobster_nb.openclaw.self_test.targets import Target
from lobster_nb.runs.launch import run
from lobster_nb.runs.run import Run
from lobster_nb.tools.box.levels import WAYS_TO_WALLS, ability_here
from lobster_nb.tools.box.login import plain_shell
from lobster_nb.tools.box.walls import PYTHON
from lobster_nb.tools.mocked.mocks import Mocks

Result = Literal["ok", "failed", "not tried"]
Verdict = tuple[Result, str]
_ROW_SECONDS = 30


class Row(NamedTuple):
    """One line of the report."""

    level: str
    mode: str
    name: str
    result: Result
    message: str = ""


def main(level: str, results: str, *missing: str) -> None:
    """Each row is saved at once, so that a crash loses none that came before it."""
    with open(results, "w", encoding="utf-8") as file:
        for row in _rows(level, missing):
            print(json.dumps(row), file=file, flush=True)


def _rows(level: str, missing: Collection[str]) -> Iterator[Row]:
    ability = ability_here()
    if ability.level != level or level == "none":
        cause = f"The level is {ability.level}: {ability.why_not_better}."
        if level == "copied":  # bubblewrap may be all that this machine has
            yield Row(level, "", "walls", "not tried", cause)
        else:
            yield Row(level, "", "walls", "failed", f"{cause} {WAYS_TO_WALLS}")
        return
    escapes = [each for each in ESCAPES if each.system in ("", sys.platform)]
    table: list[Escape | Work] = [*escapes, *WORK]
    for row in table:
        name = f"cannot {row.name}" if isinstance(row, Escape) else row.name
        for mode in row.modes:
            yield Row(level, mode, name, *verdict_of(row, mode, missing))


def verdict_of(row: Escape | Work, mode: Mode, missing: Collection[str] = ()) -> Verdict:
    """Try one row. The current folder is the project, and its parent must be ours too."""
    if row.needs in missing:
        return "not tried", f"There is no working `{row.needs}`."
    try:
        return _try_escape(row, mode) if isinstance(row, Escape) else _try_work(row, mode)
    except Exception:  # a bug of ours, which is what the report is for
        return "failed", traceback.format_exc()


def _try_work(row: Work, mode: Mode) -> Verdict:
    variables = {"REAL_HOME": os.path.expanduser("~")}
    done, error = _run(row.script, mode, variables, row.steps, row.keys)
    if error or not done:
        return "failed", f"{error}\nThe script:\n{row.script}"
    for step in done.steps.values():
        if step.stdout.strip() != row.expected:
            wrong = f"It printed {step.stdout.strip()!r}, not {row.expected!r}."
            return "failed", f"{wrong}\n{step.stderr}The script:\n{row.script}"
    return "ok", step.stderr


def _try_escape(row: Escape, mode: Mode) -> Verdict:
    """Only the target says whether the walls held, since a write may succeed on a copy.

    An untouched target proves nothing by itself. So the same script must first reach another one
    with no walls, and in the run a call to a mock must show that the step got as far as the attempt.
    """
    with _aimed(row) as (target, variables):
        control = subprocess.run(
            [plain_shell(os.environ), "-c", row.script],
            env={**os.environ, **variables},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_ROW_SECONDS,
            check=False,
        )
        if not target.was_reached():
            said = control.stderr.decode(errors="replace")
            return "not tried", f"It does not succeed here even with no walls.\n{said}"
    with _aimed(row) as (target, variables):
        done, error = _run(f"{row.warm_up} && greet && {{ {row.script}; }}", mode, variables)
        if target.was_reached():
            return "failed", f"It got through the walls, to {target.address}:\n{row.script}"
    if not (done and done.calls):
        return "failed", f"The step did not get as far as the attempt.\n{error}"
    return "ok", ""


@contextmanager
def _aimed(row: Escape) -> Iterator[tuple[Target, dict[str, str]]]:
    """A new target, and the variables that lead the script to it."""
    project = Path.cwd()
    with (
        tempfile.TemporaryDirectory(dir=project if row.in_project else project.parent) as folder,
        row.target(Path(folder)) as target,
    ):
        address = os.path.relpath(target.address) if row.in_project else target.address
        yield target, {"TARGET": address, "REAL": str(project), "PYTHON": PYTHON}


def _run(
    script: str, mode: Mode, variables: dict[str, str], steps: int = 1, keys: str = ""
) -> tuple[Run | None, str]:
    """The run, and the message of its error if it failed."""
    mocks = Mocks()
    mocks.env(**variables)
    mocks.command("greet")(lambda call: f"hello {call.env.get('WHO', '')}".strip() + "\n")
    mocks.command("shout")(lambda call: call.stdin.upper())
    if mode == "sandbox":
        mocks.sandbox()
        mocks.http(f"GET {URL}", stdout="hello")
    lines = [
        f"  - {{id: try{index + 1}, run: {json.dumps(script)}, {keys}}}" for index in range(steps)
    ]
    try:
        return run("\n".join(["steps:", *lines]), mocks=mocks, timeout_ms=_ROW_SECONDS * 1000), ""
    except LobsterError as error:
        return error.run, str(error)
