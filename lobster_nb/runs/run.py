"""`Run`, which users hold, and the `Driver` behind it, which moves it from gate to gate.

All that `Run` offers is a promise to users. The rest of the package uses `Driver.of(run)`.
"""

from __future__ import annotations

import importlib
import os
import sys
import threading
import weakref
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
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
from lobster_nb.runs.execution import Execution, NotStarted
from lobster_nb.runs.options import Limits, answer_for, approver
from lobster_nb.runs.pending import tokens
from lobster_nb.tools.calls import Call, FileChange
from lobster_nb.tools.history import History, StepRecord
from lobster_nb.tools.values import to_value

if TYPE_CHECKING:
    from lobster_nb.runs.pending.store import GateStore
    from lobster_nb.runs.recorded_runs import Recorder


# The paused runs of this process by their gates' ids, for as long as somebody holds them.
WAITING_RUNS: weakref.WeakValueDictionary[str, Driver] = weakref.WeakValueDictionary()
# A gate that is not stored would be lost with its run, so the latest are held here, by token.
_KEPT_RUNS: dict[str, Driver] = {}
MAX_KEPT_RUNS = 200
_KEEPING = threading.Lock()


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
        rows = [item if isinstance(item, dict) else {"value": item} for item in self._records()]
        try:
            module = importlib.import_module(library)
        except ImportError:
            raise LobsterError(
                f"{library} is not installed. Run `pip install {library}`."
            ) from None
        columns = dict.fromkeys(key for row in rows for key in row)
        return module.DataFrame({key: [row.get(key) for row in rows] for key in columns}, **options)


class StepResult(Tabular):
    """What one step did."""

    def __init__(self, id: str, record: StepRecord, files: Mapping[str, FileChange]) -> None:
        self.id = id
        self._record = record
        self._files = files

    @property
    def files(self) -> dict[str, str]:
        """In a sandbox, the files that it `added`, `changed` or `deleted`."""
        return {name: change.kind for name, change in self._files.items()}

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

    def __init__(self, driver: Driver) -> None:
        self._driver = driver

    @property
    def status(self) -> str:
        """`ok`, `needs_approval`, `needs_input`, `cancelled` or `error`."""
        return self._driver.state.status

    @property
    @within_limits()
    def output(self) -> list[Any]:
        """The result's items. Reading it raises if the run is paused or has failed."""
        self._driver.raise_if_failed()
        if pause := self._driver.state.pause:
            method = "approve()" if pause.is_approval else "respond(…)"
            message = f"The run is paused at `{pause.gate}`, so it has no output yet."
            raise self._driver.own(LobsterError(f"{message} Call `.{method}` first."))
        return list(js.plain(self._driver.execution.output))

    @property
    def steps(self) -> Mapping[str, StepResult]:
        """The steps that were reached, by id. Inline stages are `stage1`, `stage2`, …."""
        return Steps(self._driver.state.history)

    @property
    def calls(self) -> list[Call]:
        """The tool calls, in order."""
        return [each.call for each in self._driver.state.history.exchanges if not each.reused]

    @property
    @within_limits()
    def gate(self) -> Gate | None:
        """The open gate, if the run is paused."""
        pause, token = self._driver.state.pause, self._driver.hand_out_token()
        if pause is None or token is None:
            return None
        request = js.plain(pause.request)  # so changing its items does not change what is approved
        return Gate(
            id=pause.gate,
            prompt=request["prompt"],
            items=request.get("items", []),
            preview=request.get("preview"),
            schema=request.get("responseSchema"),
            subject=request.get("subject"),
            token=token,
        )

    @property
    @within_limits()
    def envelope(self) -> dict[str, Any]:
        """The result as Lobster reports it to OpenClaw. While paused it holds the token."""
        return dict(js.plain(self._driver.envelope()))

    @property
    def files(self) -> dict[str, str]:
        """In a sandbox, the files that were `added`, `changed` or `deleted`, by their paths."""
        return {name: change.kind for name, change in self._driver.state.history.files.items()}

    def read_text(self, path: str | Path) -> str:
        """A file as the run left it. A relative path starts at the working folder."""
        execution = self._driver.execution
        whole = os.path.normpath(execution.options.root / files.as_path(path))
        return execution.tools.read_file(Path(whole))

    def approve(self, by: str | None = None) -> Run:
        """Approve the gate, and run to the next one or to the end."""
        return self._answer(Answer("approve", by=(by or approver()).strip()))

    def reject(self) -> Run:
        """Cancel the run at its gate."""
        return self._answer(Answer("cancel" if self.status == "needs_input" else "reject"))

    def respond(self, value: object) -> Run:
        """Answer an `input` or `ask` gate."""
        return self._answer(Answer("respond", to_value(value, "The response")))

    def __repr__(self) -> str:
        return f"Run({self._driver.state.title!r}, status={self.status!r})"

    def _records(self) -> list[js.Value]:
        return self.output

    def _answer(self, answer: Answer) -> Run:
        self._driver.answer(self._driver.token, answer)
        return self._driver.raise_if_failed()


class Driver:
    """Moves an execution from gate to gate, and answers each gate once."""

    def __init__(
        self,
        state: Execution | NotStarted,
        token: str | None = None,
        *,
        recorder: Recorder | None = None,
        after_stop: Callable[[Execution], None] | None = None,
    ) -> None:
        self.state = state
        self._run: weakref.ref[Run] | None = None
        self._recorder = recorder
        self._after_stop = recorder.save if recorder else after_stop
        self.token: str | None = None  # of the open gate
        self._answering = threading.Lock()
        self._last_answer: Answer | None = None
        self._listeners: list[Callable[[], None]] = []
        self._warnings_printed: set[str] = set()
        if token:
            self._open_gate(token)

    @staticmethod
    def of(run: object) -> Driver:
        """What stands behind a run. It may come from a user, so anything else is refused."""
        if not isinstance(run, Run):
            raise LobsterError(
                f"Expected a run, not a {type(run).__name__}. Run a `%%lobster` cell first."
            )
        return run._driver

    @property
    def run(self) -> Run:
        """The user's run. It is held weakly, so that dropping it removes its sandbox at once."""
        run = self._run() if self._run else None
        if run is None:
            run = Run(self)
            self._run = weakref.ref(run)
        return run

    def own(self, error: LobsterError) -> LobsterError:
        error.run = self.run
        return error

    @property
    def execution(self) -> Execution:
        """If the run did not start, this raises the reason."""
        if isinstance(self.state, NotStarted):
            raise self.own(self.state.error).with_traceback(None)
        return self.state

    @cached_property
    def _store(self) -> GateStore:
        from lobster_nb.runs.pending.store import GateStore  # a run with no gate starts sooner

        return GateStore()

    @property
    def _stores_gates(self) -> bool:
        """Mocks are Python objects, so only a wholly real run can go on in another process."""
        return self.execution.tools.responder is None

    @property
    def last_outcome(self) -> str:
        """What became of the gate that was answered last, if any was."""
        from lobster_nb.runs.pending.store import describe_outcome

        return describe_outcome(self._last_answer, self.execution) if self._last_answer else ""

    def envelope(self) -> dict[str, js.Value]:
        """Unlike `Run.envelope` it is no copy, which matters for a large result."""
        if self.state.error:
            return gates.error_envelope(self.state.error)
        execution, token = self.execution, self.hand_out_token()
        request = None
        if execution.pause and token:
            request = execution.pause.request | {"resumeToken": token}
            if execution.pause.is_approval:
                request["approvalId"] = tokens.approval_id(token)
        return gates.envelope(execution.status, execution.output, request)

    def raise_if_failed(self) -> Run:
        if self.state.error:
            raise self.own(self.state.error).with_traceback(None)
        return self.run

    def print_new_warnings(self) -> None:
        """For callers that show no card."""
        for text in self.state.warnings:
            if text not in self._warnings_printed:
                self._warnings_printed.add(text)
                print(f"warning: {text}", file=sys.stderr)

    def on_change(self, listener: Callable[[], None]) -> Callable[[], None]:
        """Call `listener` at each answer and each stop. Returns the way to undo this."""
        self._listeners.append(listener)
        return partial(self._listeners.remove, listener)

    def start(self) -> Run:
        """Run to the first open gate or to the end. A failure is kept in the run, not raised."""
        if isinstance(self.state, Execution):
            with self._moving() as execution:
                # Better to fail now than after the first steps, at a gate that cannot be saved.
                may_pause = execution.program.gate_ids and not execution.options.ask_now
                if self._stores_gates and may_pause:
                    self._store.check_writable()
                execution.start()
        return self.run

    def answer(
        self,
        token: str | None,
        answer: Answer,
        *,
        limits: Limits | None = None,
        exits_at_a_gate: bool = False,
    ) -> None:
        """Answer the gate that this token names. A refused answer is raised, and changes nothing.

        Two answers may race, from two threads or from two processes. The lock settles the first
        kind: the winner takes the token away before it lets go. The store's claim settles the
        second, and is held until the run stops again. An answer names its gate by token, so the
        loser of a race can never answer the run's next gate by accident.
        """
        options = replace(self.state.options, exits_at_a_gate=exits_at_a_gate)
        if limits:
            limits.check()
            options = replace(options, limits=limits)
        with ExitStack() as claim:
            try:
                with self._answering:
                    self._close_gate(token, answer, claim)
            except LobsterError as error:
                raise self.own(error) from None
            try:
                with self._moving() as execution:
                    self._announce_change()
                    execution.answer(answer, options)
            finally:
                if token and tokens.is_stored(token):
                    self._store.keep_outcome(tokens.approval_id(token), self.last_outcome)

    def _announce_change(self) -> None:
        for listener in list(self._listeners):
            listener()

    def _close_gate(self, token: str | None, answer: Answer, claim: ExitStack) -> None:
        pause = self.state.pause
        if token is None or token != self.token or pause is None:
            raise LobsterError(
                f"This gate is already answered: the run is now {self.state.status}."
            )
        try:
            gates.check_answer(pause, answer)
        except RequestError as error:
            raise RequestError(f"{error.message} The gate is still open.") from None
        if tokens.is_stored(token):
            if len(self.execution.program.gate_ids) > 1 and answer.goes_on:
                self._store.check_writable()  # for the next gate
            claim.enter_context(self._store.claimed(token))
        self.token, self._last_answer = None, answer
        with _KEEPING:
            WAITING_RUNS.pop(tokens.approval_id(token), None)
            _KEPT_RUNS.pop(token, None)

    @contextmanager
    def _moving(self) -> Iterator[Execution]:
        """After the move that the block makes, go on past each gate whose answer is at hand."""
        execution = self.execution
        try:
            with within_limits():
                yield execution
                self._pass_answered_gates()
        except LobsterError as error:
            execution.fail(error)
        finally:
            if self._after_stop:
                self._after_stop(execution)
            self._announce_change()

    def _pass_answered_gates(self) -> None:
        execution = self.execution
        while execution.pause:
            answer = self._answer_at_hand(execution.pause)
            if answer is None:
                self._open_gate(self._new_token())
                return
            gates.check_answer(execution.pause, answer)
            execution.answer(answer)

    def _answer_at_hand(self, pause: Pause) -> Answer | None:
        options, stages = self.execution.options, self.execution.program.stages
        if pause.gate in options.answers:
            return answer_for(pause, options.answers[pause.gate])
        must_pause = stages and stages[pause.stage or 0].option("emit")
        if options.ask_now and not must_pause:
            return options.ask_now(pause)
        return None

    def _new_token(self) -> str:
        execution = self.execution
        execution.note_variables()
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
        self.token = token
        WAITING_RUNS[tokens.approval_id(token)] = self

    def hand_out_token(self) -> str | None:
        """The open gate's token, for somebody who may keep it and drop the run."""
        token = self.token
        if token and not tokens.is_stored(token):
            with _KEEPING:
                _KEPT_RUNS[token] = self
                if len(_KEPT_RUNS) > MAX_KEPT_RUNS:
                    del _KEPT_RUNS[next(iter(_KEPT_RUNS))]
        return token
