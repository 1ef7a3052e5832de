"""The confined level: real programs, no network, and every write in a throwaway layer."""

from __future__ import annotations

import os
import socket
from collections.abc import Mapping, Sequence
from pathlib import Path

from lobster_nb.engine.ports import Caller, Command, Reply
from lobster_nb.language.program import Program
from lobster_nb.tools.box.box import Throwaway
from lobster_nb.tools.box.changes import Touched
from lobster_nb.tools.box.layer import Mounts
from lobster_nb.tools.box.levels import Ability, writable_folders
from lobster_nb.tools.box.walls import CannotConfine, Confinement, isolation_options
from lobster_nb.tools.mocked.workplace import Level
from lobster_nb.tools.real.processes import Processes
from lobster_nb.tools.real.scratch import make_scratch, remove_scratch
from lobster_nb.tools.real.sessions import Session
from lobster_nb.tools.responder import Responder
from lobster_nb.tools.sandbox.free_shell import FreeShell
from lobster_nb.tools.sandbox.upper import UpperFolders


class Confined(Throwaway):
    """Under `mock.sandbox()` everything runs freely in here.

    With no recipe it only shields the user's files from a test of allowed programs. Those keep the
    network, as they have in the cell's own run, and are still judged one by one.
    """

    level: Level = "confined"

    def __init__(
        self, root: Path, program: Program, responder: Responder, ability: Ability
    ) -> None:
        super().__init__(root, program, responder)
        self.processes = Processes(self._start)
        self._ability = ability
        self._shell: FreeShell | None = None
        self._confinement: Confinement | None = None

    @property
    def confinement(self) -> Confinement:
        assert self._confinement, "only a running step may ask"
        return self._confinement

    def _open(self) -> None:
        scratch = make_scratch(self._ability.scratch_parent)
        self.resources.callback(remove_scratch, scratch)
        self._shims = scratch / "shims"
        self._shims.mkdir()
        mask_options: list[str] = []
        if self.recipe:
            self._shell = self.resources.enter_context(FreeShell(self, scratch / "masks"))
            mask_options = self._shell.masks.options
        keeps_network = self.recipe is None
        writable = writable_folders(self.root)
        root, home, *temporary = writable
        watched = [root]
        if home not in (root, *temporary, Path("/")):
            watched.append(home)
        mounts = Mounts(scratch, writable, keeps_network=keeps_network)
        self._uppers = UpperFolders(mounts.uppers, watched, temporary)
        argv = [self._ability.bubblewrap, *isolation_options(keeps_network=keeps_network)]
        argv += [*mounts.options, *mask_options, "--bind", str(self._shims), str(self._shims)]
        if Path("/") not in writable:
            argv += ["--remount-ro", "/"]
        self._confinement = Confinement(argv)
        self.resources.callback(self._confinement.close)

    def _start(
        self, argv: Sequence[str], env: Mapping[str, str], cwd: Path, streams: Sequence[int]
    ) -> Session:
        return self.confinement.start(argv, env, cwd, streams)

    def _write(self, path: Path, data: bytes) -> None:
        if not (self._shell and path in self._shell.masks.by_path):  # the mock wins
            self.confinement.ask("write", os.fsencode(path), data)

    def _remove(self, path: Path) -> None:
        self.confinement.ask("remove", os.fsencode(path))

    def _read(self, path: Path, limit: int) -> bytes:
        return bytes(self.confinement.ask("read", os.fsencode(path), limit))

    def _touched(self) -> Touched:
        return self._uppers.touched_files()

    def run_freely(self, command: Command, caller: Caller) -> Reply | None:
        if self._shell is None:
            return None
        return self._shell.run(command, caller)

    def inner_socket(self) -> socket.socket:
        return self.confinement.new_socket()

    def shim_parent(self) -> Path:
        return self._shims

    def end_processes(self) -> None:
        super().end_processes()
        try:
            if self._confinement:
                self._confinement.ask("end_all")
        except (CannotConfine, ProcessLookupError):  # nothing was left
            pass
