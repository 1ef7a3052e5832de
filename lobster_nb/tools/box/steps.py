"""The commands that run in a box, as the threads that answer their calls know them."""

from __future__ import annotations

import os
import threading
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, Protocol

from lobster_nb.engine.ports import Caller, Cancel, Command, Reply
from lobster_nb.errors import FatalError
from lobster_nb.tools.calls import Call, CallLog, RealCall, step_call
from lobster_nb.tools.clock import Clock
from lobster_nb.tools.responder import Responder, guards_on, program_guards
from lobster_nb.tools.shim import Decision, ShimRequest

# Tells which step a call comes from, however deep in its processes the call is made.
STEP_VARIABLE = "LOBSTER_NB_STEP"
SETUP_PATH = ("the sandbox's setup",)
# Answers one call in Python, in place of a program.
Server = Callable[[Call, Caller], Reply]


class ServingTools(Protocol):
    """The side of a run's tools to which the box turns while a step runs."""

    responder: Responder
    log: CallLog
    clock: Clock

    def find_server(self, call: Call) -> Server | None:
        """What answers this program in Python, if anything does."""

    def run_programs(self, command: Command, caller: Caller) -> Reply:
        """Run a command that no single mock answers."""


class Denial(NamedTuple):
    """A write that the walls stopped, and that a real run could have made."""

    path: Path
    is_certain: bool  # that the step needed it


@dataclass
class RunningStep:
    key: str
    caller: Caller
    # Held weakly. A thread that serves the box must not keep a dropped run, and so the box, alive.
    _tools: weakref.ref[ServingTools]
    decide: Callable[[ShimRequest], Decision] | None = None  # set by the shell that runs it
    error: BaseException | None = None
    surroundings: Mapping[str, str] = field(default_factory=dict)  # for Python and Node
    denials: list[Denial] = field(default_factory=list)
    _unconfirmed: list[list[str]] = field(default_factory=list)

    @property
    def is_setup(self) -> bool:
        return self.caller.path == SETUP_PATH

    @property
    def tools(self) -> ServingTools:
        tools = self._tools()
        if tools is None:
            raise ConnectionAbortedError
        return tools

    def note_real_start(
        self, spellings: Sequence[list[str]], *, unless_known: bool = False
    ) -> None:
        """Log one start of a real program, under the first of its spellings that a guard fits.

        The supervisor sees again each start that the shim has seen, so it says `unless_known`.
        """
        log, guards = self.tools.log, program_guards(self.tools.responder.guards)
        words = [os.path.basename(spellings[0][0]), *spellings[0][1:]]
        if unless_known and words in self._unconfirmed:
            self._unconfirmed.remove(words)
            return
        for argv in () if self.is_setup else spellings:
            call = step_call(self.caller, argv=argv)
            if guards_on(call, guards):
                log.guarded_real_calls.append(RealCall(call, self.caller.path, len(log.exchanges)))
                if not unless_known:
                    self._unconfirmed.append(words)
                return


class RunningSteps:
    """Ended ones are kept too, since a step's daemon may call a mock much later."""

    def __init__(self) -> None:
        self._steps: dict[str, RunningStep] = {}
        self._late_error: BaseException | None = None
        self._lock = threading.Lock()

    def find(self, key: str) -> RunningStep:
        """The step that a process belongs to. One that has lost its variables gets the latest."""
        step = self._steps.get(key) or self._steps.get(str(len(self._steps) - 1))
        if step is None:
            raise ConnectionAbortedError
        return step

    def decide(self, request: ShimRequest) -> Decision:
        decide = self.find(request.step_key).decide
        assert decide, "only a shell starts a shim"
        return decide(request)

    def fail(self, key: str, error: BaseException) -> None:
        """End the step with this error. If it has ended already, the next one fails instead."""
        step = self.find(key)
        step.error = step.error or error
        self._late_error = self._late_error or error
        step.caller.cancel.stop(error)

    def cancel_all(self) -> None:
        for step in list(self._steps.values()):
            step.caller.cancel.stop(InterruptedError())

    @contextmanager
    def running(self, caller: Caller, tools: ServingTools) -> Iterator[RunningStep]:
        error, self._late_error = self._late_error, None
        if isinstance(error, FatalError):
            raise error
        with self._lock:
            key = str(len(self._steps))
            own = caller._replace(cancel=Cancel(caller.cancel))
            step = self._steps[key] = RunningStep(key, own, weakref.ref(tools))
        try:
            yield step
            own.cancel.check()  # a call may have failed just as the shell ended
        finally:
            if step.error is self._late_error:
                self._late_error = None
            if step.error:  # its traceback holds the run, which could then never be dropped
                step.error = step.decide = None
                own.cancel.stop(InterruptedError())
                step.caller = caller._replace(cancel=Cancel(caller.cancel))
