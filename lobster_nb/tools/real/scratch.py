"""Private folders that are removed afterwards, even if this Python is killed."""

from __future__ import annotations

import os
import tempfile
from pathlib import Path

from lobster_nb import files
from lobster_nb.tools.real import watchdog
from lobster_nb.tools.real.sessions import WATCHDOG

PREFIX = "lobster-nb-"


def make_scratch(parent: Path | None = None) -> Path:
    """A new folder in `parent`, or in the usual temporary folder."""
    parent = parent or Path(tempfile.gettempdir())
    with files.explained("write", parent):
        folder = Path(os.path.realpath(tempfile.mkdtemp(prefix=PREFIX, dir=parent)))
    WATCHDOG.watch(folder)
    return folder


def remove_scratch(folder: Path) -> None:
    watchdog.remove_folder(str(folder))
    WATCHDOG.forget(folder)
