"""`Run`: what users hold."""

from __future__ import annotations

import importlib
import weakref
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from lobster_nb.engine.gates import Answer
from lobster_nb.errors import LobsterError
from lobster_nb.language import js
from lobster_nb.phrases import did_you_mean
from lobster_nb.runs.driver import Driver, approver
from lobster_nb.runs.history import Row
from lobster_nb.tools.calls import Call
from lobster_nb.tools.values import to_value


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


class _Tabular:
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


class Step(_Tabular):
    """What one step did."""

    def __init__(self, id: str, row: Row) -> None:
        self.id = id
        self._row = row

    @property
    def status(self) -> str:
        return self._row.status

    @property
    def stdout(self) -> str:
        result = self._row.result
        return str(result["stdout"]) if "stdout" in result else js.render(result.get("json"))

    @property
    def stderr(self) -> str:
        return self._row.stderr

    @cached_property
    def json(self) -> Any:
        """Its output as JSON, an input step's response, or else None."""
        return js.plain(self._row.result.get("json", self._row.result.get("response")))

    def _records(self) -> list[js.Value]:
        return self.stdout.splitlines() if self.json is None else js.as_items(self.json)

    def __repr__(self) -> str:
        return f"Step({self.id!r}, status={self.status!r})"


class _Steps(Mapping[str, Step]):
    def __init__(self, rows: Mapping[tuple[str, ...], Row]) -> None:
        self._rows: dict[str, Row] = {}
        for path, row in list(rows.items()):
            if len(path) == 1 or path[-1] not in self._rows:
                self._rows[path[-1]] = row

    def __getitem__(self, id: str) -> Step:
        if id not in self._rows:
            raise KeyError(f"No step `{id}` was reached.{did_you_mean(str(id), self._rows)}")
        return Step(id, self._rows[id])

    def __iter__(self) -> Iterator[str]:
        return iter(self._rows)

    def __len__(self) -> int:
        return len(self._rows)

    def __repr__(self) -> str:
        return repr(dict(self))


class Run(_Tabular):
    """A run of a workflow or pipeline. Answering its gate moves this same object on."""

    def __init__(self, driver: Driver) -> None:
        self._driver = driver
        driver.handle = weakref.ref(self)

    @property
    def status(self) -> str:
        """`ok`, `needs_approval`, `needs_input`, `cancelled` or `error`."""
        return self._driver.execution.status

    @property
    def output(self) -> list[Any]:
        """The result's items. Reading it raises if the run is paused or has failed."""
        execution = raise_if_failed(self)._driver.execution
        if execution.pause:
            way = "approve()" if execution.pause.is_approval else "respond(…)"
            message = f"The run is paused at `{execution.pause.gate}`, so it has no output yet."
            raise self._own(LobsterError(f"{message} Call `.{way}` first."))
        return list(js.plain(execution.output))

    @property
    def steps(self) -> Mapping[str, Step]:
        """The steps that were reached, by id. Inline stages are `stage1`, `stage2`, …."""
        return _Steps(self._driver.execution.rows)

    @property
    def calls(self) -> list[Call]:
        """The tool calls, in order."""
        return [each.call for each in self._driver.execution.journal.exchanges if not each.reused]

    @property
    def gate(self) -> Gate | None:
        """The open gate, if the run is paused."""
        pause, token = self._driver.execution.pause, self._driver.token
        if pause is None or token is None:
            return None
        request = js.plain(pause.request)
        preview, schema, subject = map(request.get, ("preview", "responseSchema", "subject"))
        return Gate(
            pause.gate, request["prompt"], request.get("items", []), preview, schema, subject, token
        )

    @property
    def envelope(self) -> dict[str, Any]:
        """The result as Lobster reports it to OpenClaw. While paused it holds the token."""
        return dict(js.plain(self._driver.envelope))

    def approve(self, by: str | None = None) -> Run:
        """Approve the gate, and run to the next one or to the end."""
        return self._answer(Answer("approve", by=(by or approver()).strip()))

    def reject(self) -> Run:
        """Cancel the run at its gate."""
        return self._answer(Answer("cancel" if self.status == "needs_input" else "reject"))

    def respond(self, value: object) -> Run:
        """Answer an `input` or `ask` gate."""
        return self._answer(Answer("respond", to_value(value, "The response")))

    def _answer(self, answer: Answer) -> Run:
        try:
            self._driver.answer(self._driver.token, answer)
        except LobsterError as error:
            raise self._own(error) from None
        return raise_if_failed(self)

    def _own(self, error: LobsterError) -> LobsterError:
        error.run = self
        return error

    def _records(self) -> list[js.Value]:
        return self.output

    def __repr__(self) -> str:
        return f"Run({self._driver.title!r}, status={self.status!r})"


def driver_of(run: Run) -> Driver:
    if not isinstance(run, Run):
        raise LobsterError(
            f"Expected a run, not a {type(run).__name__}. Run a `%%lobster` cell first."
        )
    return run._driver


def run_of(driver: Driver) -> Run:
    return existing if isinstance(existing := driver.handle(), Run) else Run(driver)


def raise_if_failed(run: Run) -> Run:
    if error := run._driver.execution.error:
        raise run._own(error).with_traceback(None)
    return run
