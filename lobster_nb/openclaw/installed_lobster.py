"""Finding real Lobster on this machine."""

from __future__ import annotations

import os
import re
import shutil
import subprocess
from typing import NamedTuple

from lobster_nb.errors import LobsterError

INSTALL = "Install Node 22 or later, then `npm install -g @clawdbot/lobster`."


class Lobster(NamedTuple):
    """The command that starts real Lobster, and its version."""

    argv: list[str]
    version: str

    @property
    def needs_path(self) -> bool:
        """A wrapper script has to find Node by itself."""
        return len(self.argv) == 1


def find_lobster() -> Lobster:
    """The `lobster` on PATH. Raises if there is none, or if it does not start.

    A script is started through Node's full path, so that it also runs in a replay whose PATH
    holds nothing but shims.
    """
    found, node = shutil.which("lobster"), shutil.which("node")
    if found is None:
        raise LobsterError(f"Real Lobster is not installed. {INSTALL}")
    script = os.path.realpath(found)
    try:
        argv = [script]
        if node and script.endswith((".js", ".mjs")):
            argv.insert(0, _output([node, "-p", "process.execPath"]))  # past any version manager
        version = _output([*argv, "--version"])
    except (OSError, subprocess.SubprocessError):
        version = ""
    if not re.fullmatch(r"\d+\.\d+[\w.+-]*", version):
        raise LobsterError(f"`lobster` is installed, but does not start. {INSTALL}")
    return Lobster(argv, version)


def _output(argv: list[str]) -> str:
    done = subprocess.run(
        argv, stdin=subprocess.DEVNULL, capture_output=True, timeout=30, check=True
    )
    return done.stdout.decode(errors="replace").strip()
