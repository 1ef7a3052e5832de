"""Where the programs of a run with mocks really start, and whose files they see."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Literal, Protocol

from lobster_nb import files
from lobster_nb.engine.ports import Caller, Command, Reply
from lobster_nb.tools.calls import Call, CallLog
from lobster_nb.tools.real.processes import Processes
from lobster_nb.tools.responder import Responder

Level = Literal["confined", "copied"]
# Answers one call in Python, in place of a program.
Server = Callable[[Call, Caller], Reply]
SETUP_PATH = ("the sandbox's setup",)


class Answerer(Protocol):
    """The side of a run's tools to which a workplace turns while a step runs in it."""

    responder: Responder
    log: CallLog

    def find_server(self, call: Call) -> Server | None:
        """What answers this program in Python, if anything does."""

    def run_programs(self, command: Command, caller: Caller) -> Reply:
        """Run a command that no single mock answers. The caller comes from `Workplace.step`."""


class Workplace:
    """This machine, as it is. The subclasses in `tools/sandbox` confine a run, or give it a copy."""

    sandbox_level: Level | None = None  # set only under `mock.sandbox()`
    is_throwaway = False  # whether writes are thrown away
    gives_step_path = False  # whether `step` gives a caller whose PATH is a login shell's already

    def __init__(self) -> None:
        self.processes = Processes()

    @contextmanager
    def step(self, caller: Caller, answerer: Answerer) -> Iterator[Caller]:
        """Surrounds each command that starts a process, and gives the caller to use for it."""
        yield caller

    def run_freely(self, command: Command, caller: Caller) -> Reply | None:
        """Run the command as a real run would. None if its programs must be judged one by one."""
        return None

    def takes_mock(self, call: Call) -> bool:
        """Whether a mock that fits this call answers it here."""
        return True

    def check_unmocked(self, call: Call) -> None:
        """Raise if this program, which may not run, is held back only by the kind of place."""

    def check_start(self, argv: Sequence[str], cwd: Path) -> None:
        """Raise if this real program, started in this folder, would reach outside the place."""

    def check_write(self, path: Path) -> None:
        """Raise if a redirection to this file would reach outside the place."""

    def shim_parent(self) -> Path | None:
        """A folder that both Python and the programs can write. None for the usual one."""
        return None

    def real_path(self, path: Path) -> Path:
        """The path on this machine for which a program's own path stands."""
        return path

    def has_made(self, path: Path, caller: Caller, answerer: Answerer) -> bool:
        """Whether this file, given its real path, was made in a place that is thrown away."""
        return False

    def read_text(self, path: Path) -> str:
        """A file as the run sees it."""
        return files.read_text(path)

    def end_processes(self) -> None:
        self.processes.end_all()

    def close(self) -> None:
        """Give back all that the workplace holds. It may be called twice, and from any thread."""
