"""What both levels of sandbox share: the set-up, the running steps and the list of changes."""

from __future__ import annotations

import os
import socket
import threading
import weakref
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from lobster_nb import files
from lobster_nb.engine.cancel import Cancel
from lobster_nb.engine.ports import Caller, Command
from lobster_nb.errors import FatalError, LobsterError
from lobster_nb.language.program import Program
from lobster_nb.tools.box.changes import Changes, Touched
from lobster_nb.tools.mocked.workplace import SETUP_PATH, Answerer, Level, Workplace
from lobster_nb.tools.responder import Responder

if TYPE_CHECKING:
    from lobster_nb.tools.box.proxy import Proxy

# Tells which step a call comes from, however deep in its processes the call is made.
STEP_VARIABLE = "LOBSTER_NB_STEP"


@dataclass
class RunningStep:
    """One command, as the threads that answer its calls know it."""

    key: str
    caller: Caller
    # Held weakly. Those threads must not keep a dropped run, and so its sandbox, alive.
    answerer: weakref.ref[Answerer]
    error: BaseException | None = None

    @property
    def is_setup(self) -> bool:
        return self.caller.path == SETUP_PATH


class Throwaway(Workplace):
    """A place whose files are thrown away. It is made when it is first needed.

    It serves `mock.sandbox()`, and also the tests of a run with allowed programs, which have no
    recipe. A subclass says how the place is made, and how its files are reached.
    """

    is_throwaway = True
    level: Level

    def __init__(self, root: Path, program: Program, responder: Responder) -> None:
        super().__init__()
        self.root = root
        self.program = program
        self.responder = responder
        self.recipe = responder.sandbox
        if self.recipe:
            self.sandbox_level = self.level
        self.resources = ExitStack()  # all that `close` gives back
        self._changes = Changes(root)
        self._steps: dict[str, RunningStep] = {}
        self._proxy: Proxy | None = None
        self._late_error: BaseException | None = None
        self._is_open = self._is_closed = False
        self._lock = threading.RLock()

    # What a subclass provides.

    def _open(self) -> None:
        """Make the place, and put what must be undone in `resources`."""
        raise NotImplementedError

    def _placed(self, caller: Caller) -> Caller:
        """The caller with the folder and variables that it has in this place."""
        return caller

    def _write(self, path: Path, data: bytes) -> None:
        """Write one of the recipe's files, given its real path."""
        raise NotImplementedError

    def _remove(self, path: Path) -> None:
        """Take a file out of this place, given its real path."""
        raise NotImplementedError

    def _read(self, path: Path, limit: int) -> bytes:
        """Read a file, given its real path."""
        raise NotImplementedError

    def _touched(self) -> Touched:
        raise NotImplementedError

    def inner_socket(self) -> socket.socket | None:
        """A new TCP socket in the place's own network. None if it shares this machine's."""
        return None

    # The workplace.

    @contextmanager
    def step(self, caller: Caller, answerer: Answerer) -> Iterator[Caller]:
        self._open_once(caller, answerer)
        try:
            with self._running(caller, answerer) as placed:
                yield placed
        finally:
            if self.recipe:
                with self._lock:
                    found = self._changes.look(self._touched())
                    if found:
                        answerer.log.note_changes(caller.path, found, self._changes.overall())

    def has_made(self, path: Path, caller: Caller, answerer: Answerer) -> bool:
        if self.recipe and self.recipe.setup and not self._is_open:
            self._open_once(caller, answerer)
        if path in self.seeded_files():
            return True
        return self._is_open and self._touched().get(str(path)) is not None

    def read_text(self, path: Path) -> str:
        if not self._is_open:  # no program has run, so only the recipe can have changed anything
            seeded = self.seeded_files()
            if path in seeded:
                return seeded[path]
            return files.read_text(path)
        with files.explained("read", path):
            data = self._read(path, files.MAX_DATA_BYTES + 1)
        return files.text_of(data, path)

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
            self.resources.close()

    # For whatever answers the calls of a step.

    def running_step(self, key: str) -> RunningStep:
        """The step that a process belongs to. One that has lost its variables gets the latest."""
        return self._steps.get(key) or self._steps[str(len(self._steps) - 1)]

    def fail(self, step: RunningStep, error: BaseException) -> None:
        """End the step with this error. If it has ended already, the next one fails instead."""
        step.error = step.error or error
        self._late_error = self._late_error or error
        step.caller.cancel.stop(error)

    @contextmanager
    def _running(self, caller: Caller, answerer: Answerer) -> Iterator[Caller]:
        self._raise_late_error()
        with self._lock:
            key = str(len(self._steps))
            outer_cancel = caller.cancel
            caller = caller._replace(cancel=Cancel(outer_cancel))
            step = self._steps[key] = RunningStep(key, caller, weakref.ref(answerer))
        if self._proxy:
            caller = self._proxy.routed(caller, key)
        try:
            yield self._placed(caller._replace(env={**caller.env, STEP_VARIABLE: key}))
            caller.cancel.check()  # a call may have failed just as the shell ended
        finally:
            if step.error is self._late_error:
                self._late_error = None
            if step.error:  # its traceback holds the run, which could then never be dropped
                step.error = None
                step.caller = step.caller._replace(cancel=Cancel(outer_cancel))

    def _raise_late_error(self) -> None:
        error, self._late_error = self._late_error, None
        if isinstance(error, FatalError):
            raise error

    def _open_once(self, caller: Caller, answerer: Answerer) -> None:
        with self._lock:
            if self._is_closed:
                raise FatalError("The sandbox has stopped. Run the workflow again.")
            if self._is_open:
                return
            try:
                self._open()
                self._open_proxy()
                self._is_open = True
                self._set_up(caller, answerer)
            except BaseException:
                self.close()
                raise

    def _open_proxy(self) -> None:
        """Every sandbox has one, even with no `mock.http`, so that no request goes unseen."""
        if self.recipe:
            from lobster_nb.tools.box.proxy import Proxy

            self._proxy = Proxy(self)
            self.resources.callback(self._proxy.close)

    def seeded_files(self) -> dict[Path, str]:
        """The recipe's files, by their real paths."""
        if self.recipe is None:
            return {}
        return {
            Path(os.path.normpath(self.root / files.as_path(name))): text
            for name, text in self.recipe.files.items()
        }

    def _set_up(self, caller: Caller, answerer: Answerer) -> None:
        if self.recipe is None:
            return
        for name in self.recipe.absent:
            with suppress(OSError):  # it is seldom there
                self._remove(self.root / files.as_path(name))
        try:
            for path, text in self.seeded_files().items():
                with files.explained("write", path):
                    self._write(path, text.encode())
            if self.recipe.setup:
                self._run_setup(self.recipe.setup, caller, answerer)
        except LobsterError as error:
            caller.cancel.check()
            if isinstance(error, FatalError):
                raise
            # No `on_error` may go on in a sandbox that is half made.
            raise FatalError(f"The sandbox could not be set up. {error.message}") from None
        self._changes.start_from(self._touched())

    def _run_setup(self, script: str, first: Caller, answerer: Answerer) -> None:
        """It runs in the working folder, with none of the workflow's own variables."""
        caller = Caller(SETUP_PATH, dict(os.environ), {}, self.root, first.cancel)
        with self._running(caller, answerer) as placed:
            reply = answerer.run_programs(Command(script=script), placed)
        if reply.exit_code:
            said = (reply.stderr or reply.stdout).strip()[-2000:]
            raise LobsterError(f"Its `setup` ended with exit code {reply.exit_code}.\n{said}")
