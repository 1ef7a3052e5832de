"""`Run`: what users hold. It moves an execution from gate to gate, and answers each gate once.

The functions at the end of this file are the rest of the package's way in. They keep the class's
public interface small.
"""

from __future__ import annotations

import importlib
import os
import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lobster_nb import files
from lobster_nb.engine import gates
from lobster_nb.engine.gates import Answer, Pause
from lobster_nb.errors import LobsterError, RequestError, within_limits
from lobster_nb.language import js
from lobster_nb.phrases import did_you_mean
from lobster_nb.runs import answers
from lobster_nb.runs.execution import Execution
from lobster_nb.runs.history import History, StepRecord
from lobster_nb.runs.not_started import NotStarted
from lobster_nb.runs.options import Limits, RunOptions
from lobster_nb.runs.pending import tokens
from lobster_nb.runs.pending.store import describe_outcome
from lobster_nb.runs.pending.tokens import WAITING_RUNS
from lobster_nb.runs.pending.variables import note_variables
from lobster_nb.tools.calls import Call, FileChange
from lobster_nb.tools.values import to_value

if TYPE_CHECKING:
    from lobster_nb.runs.pending.store import GateStore
    from lobster_nb.runs.recorded_runs import Recorder
    from lobster_nb.tools.recorded.recording import Recording


# The parts of a `Run` that users read: its gate, its steps, and their items as a table.


@dataclass(frozen=True)
class Gate:
    """What a paused run is asking."""

    id: str
    prompt: str
    items: list[Any]
    preview: str | None
    schema: dict[str, Any] | None
    subject: Any
    token: str = field(repr=False)


def gate_of(pause: Pause, token: str) -> Gate:
    """The gate holds a copy, so changing its items does not change what is approved."""
    request = js.plain(pause.request)
    return Gate(
        id=pause.gate,
        prompt=request["prompt"],
        items=request.get("items", []),
        preview=request.get("preview"),
        schema=request.get("responseSchema"),
        subject=request.get("subject"),
        token=token,
    )


def kinds_of(changes: Mapping[str, FileChange]) -> dict[str, str]:
    return {name: change.kind for name, change in changes.items()}


class Tabular:
    """Gives `to_pandas` and `to_polars` to whatever has items."""

    def _records(self) -> list[js.Value]:
        raise NotImplementedError

    def to_pandas(self) -> Any:
        """The items as a pandas DataFrame. Items that are no objects go in a `value` column."""
        return self._frame("pandas")

    def to_polars(self) -> Any:
        """The items as a Polars DataFrame. Items that are no objects go in a `value` column."""
        return self._frame("polars", strict=False)

    def _frame(self, library: str, **options: object) -> Any:
        rows = list(map(_as_row, self._records()))
        try:
            module = importlib.import_module(library)
        except ImportError:
            raise LobsterError(
                f"{library} is not installed. Run `pip install {library}`."
            ) from None
        columns = dict.fromkeys(key for row in rows for key in row)
        return module.DataFrame({key: [row.get(key) for row in rows] for key in columns}, **options)


def _as_row(item: js.Value) -> dict[str, js.Value]:
    return item if isinstance(item, dict) else {"value": item}


class StepResult(Tabular):
    """What one step did."""

    def __init__(self, id: str, record: StepRecord, files: Mapping[str, FileChange]) -> None:
        self.id = id
        self._record = record
        self._files = files

    @property
    def files(self) -> dict[str, str]:
        """In a sandbox, the files that it `added`, `changed` or `deleted`."""
        return kinds_of(self._files)

    @property
    def status(self) -> str:
        """One of a run's statuses, or `skipped`."""
        return self._record.status

    @property
    def stdout(self) -> str:
        """What it printed. An inline stage has only items, which are given as JSON."""
        result = self._record.result
        return str(result["stdout"]) if "stdout" in result else js.render(result.get("json"))

    @property
    def stderr(self) -> str:
        return self._record.stderr

    @cached_property
    @within_limits()
    def json(self) -> Any:
        """Its output as JSON, an input step's response, or else None."""
        result = self._record.result
        return js.plain(result.get("json", result.get("response")))

    def _records(self) -> list[js.Value]:
        return self.stdout.splitlines() if self.json is None else js.as_items(self.json)

    def __repr__(self) -> str:
        return f"Step({self.id!r}, status={self.status!r})"


class Steps(Mapping[str, StepResult]):
    """The steps that were reached, by id. A top-level step wins over a nested one of its name."""

    def __init__(self, history: History) -> None:
        self._steps: dict[str, StepResult] = {}
        for path, record in list(history.steps.items()):
            if len(path) == 1 or path[-1] not in self._steps:
                self._steps[path[-1]] = StepResult(
                    path[-1], record, history.step_files.get(path, {})
                )

    def __getitem__(self, id: str) -> StepResult:
        if id not in self._steps:
            raise KeyError(f"No step `{id}` was reached.{did_you_mean(str(id), self._steps)}")
        return self._steps[id]

    def __iter__(self) -> Iterator[str]:
        return iter(self._steps)

    def __len__(self) -> int:
        return len(self._steps)

    def __repr__(self) -> str:
        return repr(self._steps)


class Run(Tabular):
    """A run of a workflow or pipeline. Answering its gate moves this same object on."""

    def __init__(
        self,
        state: Execution | NotStarted,
        token: str | None = None,
        *,
        recorder: Recorder | None = None,
        replayed: Recording | None = None,
    ) -> None:
        self._state = state
        self._recorder = recorder
        self._replayed = replayed
        self._token: str | None = None  # of the open gate
        self._answering = threading.Lock()
        self._last_answer: Answer | None = None
        self._listeners: list[Callable[[], None]] = []
        self._warnings_printed = 0
        if token:
            self._open_gate(token)

    @property
    def status(self) -> str:
        """`ok`, `needs_approval`, `needs_input`, `cancelled` or `error`."""
        return self._state.status

    @property
    @within_limits()
    def output(self) -> list[Any]:
        """The result's items. Reading it raises if the run is paused or has failed."""
        pause = raise_if_failed(self)._state.pause
        if pause:
            method = "approve()" if pause.is_approval else "respond(…)"
            message = f"The run is paused at `{pause.gate}`, so it has no output yet."
            raise self._own(LobsterError(f"{message} Call `.{method}` first."))
        return list(js.plain(self._execution.output))

    @property
    def steps(self) -> Mapping[str, StepResult]:
        """The steps that were reached, by id. Inline stages are `stage1`, `stage2`, …."""
        return Steps(self._state.history)

    @property
    def calls(self) -> list[Call]:
        """The tool calls, in order."""
        return [each.call for each in self._state.history.exchanges if not each.reused]

    @property
    @within_limits()
    def gate(self) -> Gate | None:
        """The open gate, if the run is paused."""
        pause, token = self._state.pause, self._hand_out_token()
        return None if pause is None or token is None else gate_of(pause, token)

    @property
    @within_limits()
    def envelope(self) -> dict[str, Any]:
        """The result as Lobster reports it to OpenClaw. While paused it holds the token."""
        return dict(js.plain(envelope_of(self)))

    @property
    def files(self) -> dict[str, str]:
        """In a sandbox, the files that were `added`, `changed` or `deleted`, by their paths."""
        return kinds_of(self._state.history.files)

    def read_text(self, path: str | Path) -> str:
        """A file as the run left it. A relative path starts at the working folder."""
        execution = self._execution
        whole = os.path.normpath(execution.options.root / files.as_path(path))
        return execution.tools.read_file(Path(whole))

    def approve(self, by: str | None = None) -> Run:
        """Approve the gate, and run to the next one or to the end."""
        return self._answer_or_raise(Answer("approve", by=(by or answers.approver()).strip()))

    def reject(self) -> Run:
        """Cancel the run at its gate."""
        if self.status == "needs_input":
            return self._answer_or_raise(Answer("cancel"))
        return self._answer_or_raise(Answer("reject"))

    def respond(self, value: object) -> Run:
        """Answer an `input` or `ask` gate."""
        return self._answer_or_raise(Answer("respond", to_value(value, "The response")))

    def __repr__(self) -> str:
        return f"Run({self._state.title!r}, status={self.status!r})"

    def _records(self) -> list[js.Value]:
        return self.output

    def _own(self, error: LobsterError) -> LobsterError:
        error.run = self
        return error

    @property
    def _execution(self) -> Execution:
        if isinstance(self._state, NotStarted):
            raise self._own(self._state.error).with_traceback(None)
        return self._state

    @cached_property
    def _store(self) -> GateStore:
        from lobster_nb.runs.pending.store import GateStore

        return GateStore()

    @property
    def _stores_gates(self) -> bool:
        """Mocks are Python objects, so only a wholly real run can go on in another process."""
        return self._execution.tools.responder is None

    def _answer_or_raise(self, answer: Answer) -> Run:
        self._answer(self._token, answer)
        return raise_if_failed(self)

    def _start(self) -> None:
        execution = self._execution

        def begin() -> None:
            # Better to fail now than after the first steps, at a gate that cannot be saved.
            if self._stores_gates and execution.program.gate_ids and not execution.options.ask_now:
                self._store.check_writable()
            execution.start()

        self._move(begin)

    def _answer(self, token: str | None, answer: Answer, options: RunOptions | None = None) -> None:
        """Answer the gate that this token names. A refused answer is raised, and changes nothing.

        Two answers may race, from two threads or from two processes. The lock settles the first
        kind: the winner takes the token away before it lets go. The store's claim settles the
        second, and is held until the run stops again. An answer names its gate by token, so the
        loser of a race can never answer the run's next gate by accident.
        """
        with ExitStack() as claim:
            try:
                with self._answering:
                    self._close_gate(token, answer, claim)
            except LobsterError as error:
                raise self._own(error) from None
            try:
                self._move(partial(self._go_on, answer, options))
            finally:
                if token and tokens.is_stored(token):
                    self._store.outcomes.keep(tokens.approval_id(token), last_outcome(self))

    def _go_on(self, answer: Answer, options: RunOptions | None) -> None:
        self._announce_change()
        self._execution.answer(answer, options)

    def _announce_change(self) -> None:
        for listener in list(self._listeners):
            listener()

    def _close_gate(self, token: str | None, answer: Answer, claim: ExitStack) -> None:
        pause = self._state.pause
        if token is None or token != self._token or pause is None:
            raise LobsterError(f"This gate is already answered: the run is now {self.status}.")
        try:
            gates.check_answer(pause, answer)
        except RequestError as error:
            raise RequestError(f"{error.message} The gate is still open.") from None
        if tokens.is_stored(token):
            if len(self._execution.program.gate_ids) > 1 and answer.goes_on:
                self._store.check_writable()  # for the next gate
            claim.enter_context(self._store.claimed(token))
        self._token, self._last_answer = None, answer
        WAITING_RUNS.remove(token)

    def _move(self, first_move: Callable[[], None]) -> None:
        """Make the move, and go on past each gate whose answer is at hand."""
        execution = self._execution
        try:
            with within_limits():
                first_move()
                self._pass_answered_gates()
        except LobsterError as error:
            execution.fail(error)
        finally:
            self._settle_recording()
            self._announce_change()

    def _pass_answered_gates(self) -> None:
        execution = self._execution
        while execution.pause:
            answer = self._answer_at_hand(execution.pause)
            if answer is None:
                self._open_gate(self._new_token())
                return
            gates.check_answer(execution.pause, answer)
            execution.answer(answer)

    def _answer_at_hand(self, pause: Pause) -> Answer | None:
        options, stages = self._execution.options, self._execution.program.stages
        if pause.gate in options.answers:
            return answers.answer_for(pause, options.answers[pause.gate])
        must_pause = stages and stages[pause.stage or 0].option("emit")
        if options.ask_now and not must_pause:
            return options.ask_now(pause)
        return None

    def _new_token(self) -> str:
        execution = self._execution
        note_variables(execution)
        if self._stores_gates:
            recording = None
            if self._recorder:  # first, since the gate keeps what was written and where
                self._recorder.save(execution)
                recording = self._recorder.so_far
            try:
                return self._store.save(execution, recording)
            except LobsterError as error:
                if execution.options.exits_at_a_gate:
                    raise
                execution.warn(f"{error} Until then, this gate lasts only as long as this process.")
        return tokens.new_token(is_stored=False)

    def _open_gate(self, token: str) -> None:
        self._token = token
        WAITING_RUNS.add(token, self)

    def _hand_out_token(self) -> str | None:
        token = self._token
        if token:
            WAITING_RUNS.keep(token, self)
        return token

    def _settle_recording(self) -> None:
        """Save the calls of a run that is recorded, or check the result of one that is replayed."""
        if self._recorder:
            self._recorder.save(self._execution)
        if self._replayed:
            from lobster_nb.runs.recorded_runs import check_replay

            check_replay(self._execution, self._replayed)


def state_of(run: Run) -> Execution | NotStarted:
    """What stands behind a run. It may come from a user, so anything else is refused."""
    if not isinstance(run, Run):
        raise LobsterError(
            f"Expected a run, not a {type(run).__name__}. Run a `%%lobster` cell first."
        )
    return run._state


def execution_of(run: Run) -> Execution:
    """The run's execution. If the run did not start, this raises the reason."""
    return run._execution


def open_token(run: Run) -> str | None:
    """The token of the gate at which the run waits."""
    return run._token


def start(run: Run) -> Run:
    """Run to the first open gate or to the end. A failure is kept in the run, not raised."""
    if isinstance(run._state, Execution):
        run._start()
    return run


def answer_gate(
    run: Run,
    token: str | None,
    answer: Answer,
    *,
    limits: Limits | None = None,
    exits_at_a_gate: bool = False,
) -> None:
    """Answer one gate, with other limits if given. Only a refused answer is raised."""
    options = replace(run._state.options, exits_at_a_gate=exits_at_a_gate)
    if limits:
        limits.check()
        options = replace(options, limits=limits)
    run._answer(token, answer, options)


def on_change(run: Run, listener: Callable[[], None]) -> Callable[[], None]:
    """Call `listener` when anyone answers the run's gate, and when the run stops.

    Returns the way to undo this.
    """
    run._listeners.append(listener)
    return partial(run._listeners.remove, listener)


def last_outcome(run: Run) -> str:
    """What became of the gate that was answered last, if any was."""
    return "" if run._last_answer is None else describe_outcome(run._last_answer, run._execution)


def envelope_of(run: Run) -> dict[str, js.Value]:
    """Lobster's envelope. Unlike `Run.envelope` it is no copy, which matters for a large result."""
    if run._state.error:
        return gates.error_envelope(run._state.error)
    execution, token = run._execution, run._hand_out_token()
    request = None
    if execution.pause and token:
        request = execution.pause.request | {"resumeToken": token}
        if execution.pause.is_approval:
            request["approvalId"] = tokens.approval_id(token)
    return gates.envelope(execution.status, execution.output, request)


def print_new_warnings(run: Run) -> None:
    """For callers that show no card."""
    warnings = run._state.warnings
    for text in warnings[run._warnings_printed :]:
        print(f"warning: {text}", file=sys.stderr)
    run._warnings_printed = len(warnings)


def raise_if_failed(run: Run) -> Run:
    error = run._state.error
    if error:
        raise run._own(error).with_traceback(None)
    return run
