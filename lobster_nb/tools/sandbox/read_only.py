"""The confinement of plain mocked runs, in which nothing can be written and nothing be reached.

Their shell and filters are judged by their text before they start. This catches what that misses.
It keeps no changes, so one confinement serves every run of this Python, and a run pays no start-up.
"""

from __future__ import annotations

import atexit
import os
import threading
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from lobster_nb.tools.box.levels import find_bubblewrap
from lobster_nb.tools.box.walls import CannotConfine, Confinement, isolation_options
from lobster_nb.tools.mocked.workplace import Workplace
from lobster_nb.tools.real.processes import Processes
from lobster_nb.tools.real.scratch import make_scratch, remove_scratch
from lobster_nb.tools.real.sessions import LocalSession, Session
from lobster_nb.tools.responder import Responder


class _Shared(NamedTuple):
    confinement: Confinement
    scratch: Path  # the only real folder that can be written, for the shims


# By process and by program. None where bubblewrap does not work.
_SHARED: dict[tuple[int, str], _Shared | None] = {}
_LOCK = threading.Lock()


def _shared() -> _Shared | None:
    bubblewrap = find_bubblewrap()
    if bubblewrap is None:
        return None
    key = os.getpid(), bubblewrap
    with _LOCK:
        known = _SHARED.get(key)
        if known and not (known.confinement.is_running and known.scratch.exists()):
            _close(_SHARED.pop(key))
        if key not in _SHARED:
            _SHARED[key] = _open(bubblewrap)
        return _SHARED[key]


def _open(bubblewrap: str) -> _Shared | None:
    scratch = make_scratch()
    mounts = ["--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc"]
    mounts += ["--ro-bind-try", "/dev/shm", "/dev/shm", "--bind", str(scratch), str(scratch)]
    try:
        return _Shared(Confinement([bubblewrap, *isolation_options(), *mounts]), scratch)
    except (CannotConfine, OSError):
        remove_scratch(scratch)
        return None


def _close(shared: _Shared | None) -> None:
    if shared:
        shared.confinement.close()
        remove_scratch(shared.scratch)


@atexit.register
def _close_all() -> None:
    for (pid, _), shared in _SHARED.items():
        if pid == os.getpid():
            _close(shared)


class ReadOnly(Workplace):
    """Confined where that is possible, until `mock.allow` lets something act for real."""

    def __init__(self, responder: Responder | None = None) -> None:
        self._responder = responder
        self.processes = Processes(self._start)

    def _confined(self) -> _Shared | None:
        # Asked each time, since `allow` may be called while the run waits at a gate.
        if self._responder and self._responder.allowed:
            return None
        return _shared()

    def _start(
        self, argv: Sequence[str], env: Mapping[str, str], cwd: Path, streams: Sequence[int]
    ) -> Session:
        shared = self._confined()
        if shared:
            return shared.confinement.start(argv, env, cwd, streams)
        return LocalSession(argv, env, cwd, streams)

    def shim_parent(self) -> Path | None:
        shared = self._confined()
        if shared:
            return shared.scratch
        return None
