"""Which level of sandbox this machine can give. A quick self-test decides, not a guess."""

from __future__ import annotations

import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from lobster_nb.errors import LobsterError
from lobster_nb.tools.box.layer import Mounts
from lobster_nb.tools.box.walls import isolation_options, needs_user_namespace
from lobster_nb.tools.mocked.workplace import Level
from lobster_nb.tools.real.processes import SHELL
from lobster_nb.tools.real.scratch import make_scratch, remove_scratch

# Set to `copied` to try a workflow as a machine with no bubblewrap would run it.
LEVEL_VARIABLE = "LOBSTER_NB_SANDBOX"
_OLDEST_BUBBLEWRAP = (0, 11)  # the first with overlays
_MAX_MOUNT_OPTIONS = 8900  # bubblewrap takes 9,000 arguments, and a run needs a few more
_MEMORY = Path("/dev/shm")
_LEAST_MEMORY_BYTES = 2**30


class Ability(NamedTuple):
    level: Level
    why_not_confined: str = ""
    bubblewrap: str = ""
    scratch_parent: Path | None = None  # where the layers of a confined run can be kept


def find_bubblewrap() -> str | None:
    """The program, unless the user has turned confinement off."""
    if sys.platform != "linux" or os.environ.get(LEVEL_VARIABLE) == "copied":
        return None
    return shutil.which("bwrap")


def writable_folders(root: Path) -> tuple[Path, ...]:
    """The working folder, HOME and the temporary folders, in this order."""
    named = [
        str(root),
        os.path.expanduser("~"),
        os.environ.get("TMPDIR") or "/tmp",
        "/tmp",
        "/var/tmp",
    ]
    return tuple(Path(os.path.realpath(each)) for each in named)


def ability_for(root: Path) -> Ability:
    """The level that a run in this working folder gets."""
    bubblewrap = find_bubblewrap()
    if bubblewrap:
        return _self_test(bubblewrap, writable_folders(root))
    if sys.platform != "linux":
        return Ability("copied", "only Linux can confine a run")
    if os.environ.get(LEVEL_VARIABLE) == "copied":
        return Ability("copied", f"{LEVEL_VARIABLE} is set to `copied`")
    return Ability("copied", "bubblewrap is not installed")


@lru_cache(maxsize=32)
def _self_test(bubblewrap: str, writable: tuple[Path, ...]) -> Ability:
    """Try the very mounts that a run would get, since containers and odd folders can refuse them."""
    fault = _version_fault(bubblewrap) or _ownership_fault(writable[0])
    if fault:
        return Ability("copied", fault)
    fault = "there is no temporary folder outside the working folder and HOME"
    for parent in _scratch_parents():
        if not any(parent.is_relative_to(own) for own in writable[:2] if own != Path("/")):
            fault = _mount_fault(bubblewrap, writable, parent)
            if not fault:
                return Ability("confined", "", bubblewrap, parent)
    return Ability("copied", fault)


@lru_cache
def _version_fault(bubblewrap: str) -> str:
    said = _output_of([bubblewrap, "--version"])[1]
    version = re.search(r"(\d+)\.(\d+)", said)
    if version and (int(version[1]), int(version[2])) >= _OLDEST_BUBBLEWRAP:
        return ""
    return f"bubblewrap 0.11 or later is needed, and `bwrap --version` says: {said}"


def _ownership_fault(root: Path) -> str:
    details = root.stat()
    if needs_user_namespace() and (details.st_uid, details.st_gid) != (os.geteuid(), os.getegid()):
        return "the working folder belongs to another user or group, so a layer cannot change it"
    return ""


def _scratch_parents() -> list[Path]:
    """Memory comes first: on a disk, taking an overlay down waits for the whole disk to sync."""
    parents = [Path(os.path.realpath(each)) for each in ("/var/tmp", tempfile.gettempdir())]
    if os.access(_MEMORY, os.W_OK):
        details = os.statvfs(_MEMORY)
        is_roomy = details.f_bavail * details.f_frsize >= _LEAST_MEMORY_BYTES
        if is_roomy and not details.f_flag & os.ST_NOEXEC:
            parents.insert(0, _MEMORY)
    return parents


def _mount_fault(bubblewrap: str, writable: tuple[Path, ...], parent: Path) -> str:
    try:
        scratch = make_scratch(parent)
    except LobsterError as error:
        return error.message
    try:
        os.setxattr(scratch, "user.lobster-nb", b"")  # an overlay notes replaced folders in these
        mounts = Mounts(scratch, writable, keeps_network=False)
        if len(mounts.options) > _MAX_MOUNT_OPTIONS:
            return _crowding_fault(mounts)
        test = [SHELL, "-c", 'mkdir "$1/.lobster-nb-test"', "sh", "/tmp"]
        code, said = _output_of([bubblewrap, *isolation_options(), *mounts.options, "--", *test])
    except OSError as error:
        return f"{parent} cannot hold a layer: {error.strerror}"
    finally:
        remove_scratch(scratch)
    if code:
        return f"bubblewrap cannot confine a run here: {said}"
    return ""


def _crowding_fault(mounts: Mounts) -> str:
    crowded = Counter(folder.parent for folder in mounts.uppers).most_common(1)[0][0]
    return (
        f"{crowded} has a mount below it, so each folder in it needs a mount of its own, "
        "and there are more of them than bubblewrap can make"
    )


def _output_of(argv: list[str]) -> tuple[int, str]:
    try:
        done = subprocess.run(argv, stdin=subprocess.DEVNULL, capture_output=True, timeout=30)
    except (OSError, subprocess.TimeoutExpired) as error:
        return 1, str(error)
    return done.returncode, (done.stderr or done.stdout).decode(errors="replace").strip()
