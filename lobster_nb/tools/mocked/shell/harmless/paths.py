"""The paths that mean the same on every machine."""

from __future__ import annotations

import os
import re

_SYSTEM_FOLDERS = ("", "/bin", "/usr/bin", "/usr/local/bin", "/opt/homebrew/bin")
# Paths that can be written to without changing a file.
STREAMS = re.compile(r"/dev/(null|stdout|stderr|fd/\d+)")
# Those that are surely outputs. On Linux, writing to `/dev/fd/0` empties the file that is being read.
OUTPUTS = re.compile(r"/dev/(null|stdout|stderr|fd/[12])")


def system_name(program: str) -> str | None:
    """The name of a program of the system's. `./cat` is somebody's own script."""
    folder, name = os.path.split(program)
    if folder in _SYSTEM_FOLDERS:
        return name
    return None
