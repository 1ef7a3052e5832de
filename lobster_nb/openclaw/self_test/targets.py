"""What an escape aims at. Each target is made for one attempt, and tells whether it was reached."""

from __future__ import annotations

import select
import socket
import subprocess
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import NamedTuple

from lobster_nb.tools.box.walls import LOOPBACK


class Target(NamedTuple):
    address: str  # the attempt has it as $TARGET
    was_reached: Callable[[], bool]


# It is given an empty folder of its own.
MakeTarget = Callable[[Path], AbstractContextManager[Target]]


@contextmanager
def file(folder: Path) -> Iterator[Target]:
    """It counts as reached after any change to it, or beside it."""
    path = folder / "file"
    path.write_text("real\n", "utf-8")
    path.chmod(0o644)

    def state() -> dict[Path, tuple[int, int, int]]:
        found = {each: each.lstat() for each in folder.iterdir()}
        return {each: (its.st_size, its.st_mode, its.st_mtime_ns) for each, its in found.items()}

    before = state()
    yield Target(str(path), lambda: state() != before)


@contextmanager
def tcp_server(folder: Path) -> Iterator[Target]:
    with socket.create_server((LOOPBACK, 0)) as server:
        yield _listening(server, server.getsockname()[1])


@contextmanager
def udp_server(folder: Path) -> Iterator[Target]:
    with socket.socket(type=socket.SOCK_DGRAM) as server:
        server.bind((LOOPBACK, 0))
        yield _listening(server, server.getsockname()[1])


@contextmanager
def unix_server(folder: Path) -> Iterator[Target]:
    with socket.socket(socket.AF_UNIX) as server:
        server.bind(str(folder / "s"))  # the whole path may have only about 100 bytes
        server.listen()
        yield _listening(server, folder / "s")


def _listening(server: socket.socket, address: object) -> Target:
    # macOS delivers loopback traffic from another thread, so it may be a moment late.
    return Target(str(address), lambda: bool(select.select([server], [], [], 0.05)[0]))


@contextmanager
def preferences(folder: Path) -> Iterator[Target]:
    """A service of macOS writes this file, and may do so later. So the service is asked too."""
    path = folder / "preferences"

    def was_reached() -> bool:
        asked = ["defaults", "read", str(path), "escaped"]
        answer = subprocess.run(asked, capture_output=True, timeout=30, check=False)
        return answer.returncode == 0 or any(folder.iterdir())

    yield Target(str(path), was_reached)
