"""Noticing that a mock stands in for a script of the working folder that is not there."""

from __future__ import annotations

import difflib
import os
from contextlib import suppress
from pathlib import Path

from lobster_nb.engine.ports import Caller
from lobster_nb.tools.calls import Call, CallLog
from lobster_nb.tools.mocked.workplace import Answerer, Workplace


def absence_of(
    call: Call, caller: Caller, root: Path, workplace: Workplace, answerer: Answerer
) -> str | None:
    """The warning for a mocked call whose program a real run would not find."""
    if not call.argv or "/" not in call.argv[0] or "\0" in call.argv[0]:
        return None
    program = call.argv[0]
    path = workplace.real_path(Path(os.path.normpath(caller.cwd / program)))
    if not path.is_relative_to(root) or os.path.exists(path):
        return None
    # A mask that was started by its full path is named from the working folder.
    if workplace.sandbox_level == "confined" and os.path.exists(root / program):
        return None
    if _was_named(path.name, answerer.log) or workplace.has_made(path, caller, answerer):
        return None
    warning = f"`{program}` is mocked, but there is no such file, so OpenClaw will not find it."
    if nearest := _nearest(path, root):
        warning += f" Did you mean `./{os.path.relpath(nearest, workplace.real_path(caller.cwd))}`?"
    return warning


def _was_named(name: str, log: CallLog) -> bool:
    """Whether an earlier mocked call may have made it, as `curl -o setup.sh` would."""
    for exchange in list(log.exchanges):
        for argument in exchange.call.argv[1:]:
            if name in argument and name in map(os.path.basename, argument.split()):
                return True
    return False


def _nearest(path: Path, root: Path) -> Path | None:
    """A file of a like name, beside the missing one or in a usual folder for scripts."""
    known: dict[str, Path] = {}
    for folder in (root / "bin", root / "scripts", root, path.parent):
        with suppress(OSError, ValueError):
            known |= {each.name: each for each in folder.iterdir() if each.is_file()}
    for name in difflib.get_close_matches(path.name, known, n=1):
        return known[name]
    return None
