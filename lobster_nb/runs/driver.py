"""Moving an execution from gate to gate, so that each gate is answered at most once."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Mapping, MutableMapping
from contextlib import ExitStack
from functools import cached_property
from typing import TYPE_CHECKING
from weakref import WeakValueDictionary

from lobster_nb.engine import gates
from lobster_nb.engine.gates import Answer, Pause
from lobster_nb.errors import LobsterError, RequestError
from lobster_nb.language import js, schema
from lobster_nb.runs.execution import Execution
from lobster_nb.runs.pending import tokens

if TYPE_CHECKING:
    from lobster_nb.runs.pending.store import GateStore

# By approval id. The gate of a run with mocks lives only here; a real one is stored too.
UNSTORED_GATES: MutableMapping[str, Driver] = {}
STORED_GATES: MutableMapping[str, Driver] = WeakValueDictionary()


def _gates_like(token: str) -> MutableMapping[str, Driver]:
    return STORED_GATES if tokens.is_stored(token) else UNSTORED_GATES


def approver() -> str:
    return os.environ.get(gates.APPROVER_VARIABLE, "").strip()


def answer_for(pause: Pause, given: js.Value) -> Answer:
    """What a value in `answers=` means at this gate."""
    if pause.is_approval:
        return Answer("approve" if given is True or given == "approve" else "reject", by=approver())
    declines = given in ("reject", "cancel") and schema.violations(
        pause.request["responseSchema"], given
    )
    return Answer("cancel") if declines else Answer("respond", given)


class Driver:
    def __init__(self, execution: Execution, name: str | None = None) -> None:
        self.execution = execution
        self.name = name
        self.token: str | None = None
        self.answers: Mapping[str, js.Value] = {}
        self.outlives_the_pause = True  # false for a command that exits at the gate
        self.ask_now: Callable[[Pause], Answer] | None = None  # at a terminal
        self.after_stop: list[Callable[[], None]] = []
        # The `Run` that stands for this, held weakly so that dropping it frees its data at once.
        self.handle: Callable[[], object] = lambda: None
        self._lock = threading.Lock()

    @cached_property
    def store(self) -> GateStore:
        from lobster_nb.runs.pending.store import GateStore

        return GateStore()

    @property
    def title(self) -> str:
        program = self.execution.program
        file = program.source.path
        default = "pipeline" if program.source.is_pipeline else "workflow"
        return program.name or self.name or (file.stem if file else default)

    @property
    def _is_durable(self) -> bool:
        return self.execution.setup.is_wholly_real

    @property
    def envelope(self) -> dict[str, js.Value]:
        execution, token = self.execution, self.token
        if execution.error:
            return gates.error_envelope(execution.error)
        request = None
        if execution.pause and token:
            request = execution.pause.request | {"resumeToken": token}
            request |= (
                {"approvalId": tokens.approval_id(token)} if execution.pause.is_approval else {}
            )
        return gates.envelope(execution.status, execution.output, request)

    def start(self) -> None:
        self._move(self._begin)

    def _begin(self) -> None:
        if self._is_durable and self.execution.program.gate_ids and not self.ask_now:
            self.store.check_writable()
        self.execution.start()

    def hold(self, token: str) -> None:
        self.token = token
        _gates_like(token)[tokens.approval_id(token)] = self

    def answer(self, token: str | None, answer: Answer) -> None:
        """Answer the gate that this token names. A refused answer is raised, and changes nothing."""
        with ExitStack() as claim:
            with self._lock:
                if token is None or token != self.token or self.execution.pause is None:
                    raise LobsterError(
                        f"This gate is already answered: the run is now {self.execution.status}."
                    )
                try:
                    gates.check_answer(self.execution.pause, answer)
                except RequestError as error:
                    raise RequestError(f"{error.message} The gate is still open.") from None
                if tokens.is_stored(token):
                    if len(self.execution.program.gate_ids) > 1 and answer.goes_on:
                        self.store.check_writable()
                    claim.enter_context(self.store.claimed(token))
                self.token = None
                _gates_like(token).pop(tokens.approval_id(token), None)
            self._move(lambda: self.execution.answer(answer))

    def _ready_answer(self, pause: Pause) -> Answer | None:
        if pause.gate in self.answers:
            return answer_for(pause, self.answers[pause.gate])
        stages = self.execution.program.stages
        must_pause = stages and stages[pause.stage or 0].option("emit")
        return self.ask_now(pause) if self.ask_now and not must_pause else None

    def _move(self, first_move: Callable[[], None]) -> None:
        execution = self.execution
        try:
            first_move()
            while (pause := execution.pause) and (answer := self._ready_answer(pause)):
                gates.check_answer(pause, answer)
                execution.answer(answer)
            if execution.pause:
                self.hold(self._saved() or tokens.new_token(is_stored=False))
        except LobsterError as error:
            execution.fail(error)
        finally:
            self.announce()

    def _saved(self) -> str | None:
        try:
            return self.store.save(self.execution, self.title) if self._is_durable else None
        except LobsterError as error:
            if not self.outlives_the_pause:
                raise
            self.execution.warnings.add(
                f"{error} Until then, this gate lasts only as long as this process."
            )
            return None

    def announce(self) -> None:
        for listener in list(self.after_stop):
            listener()
