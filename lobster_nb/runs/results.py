"""The parts of a `Run` that users read: its gate, its steps, and their items as a table."""

from __future__ import annotations

import importlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from lobster_nb.engine.gates import Pause
from lobster_nb.errors import LobsterError, within_limits
from lobster_nb.language import js
from lobster_nb.phrases import did_you_mean
from lobster_nb.runs.history import History, StepRecord
from lobster_nb.tools.calls import FileChange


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
    if isinstance(item, dict):
        return item
    return {"value": item}


class Step(Tabular):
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
        if "stdout" in result:
            return str(result["stdout"])
        return js.render(result.get("json"))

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
        if self.json is None:
            return self.stdout.splitlines()
        return js.as_items(self.json)

    def __repr__(self) -> str:
        return f"Step({self.id!r}, status={self.status!r})"


class Steps(Mapping[str, Step]):
    """The steps that were reached, by id. A top-level step wins over a nested one of its name."""

    def __init__(self, history: History) -> None:
        self._steps: dict[str, Step] = {}
        for path, record in list(history.steps.items()):
            if len(path) == 1 or path[-1] not in self._steps:
                self._steps[path[-1]] = Step(path[-1], record, history.step_files.get(path, {}))

    def __getitem__(self, id: str) -> Step:
        if id not in self._steps:
            raise KeyError(f"No step `{id}` was reached.{did_you_mean(str(id), self._steps)}")
        return self._steps[id]

    def __iter__(self) -> Iterator[str]:
        return iter(self._steps)

    def __len__(self) -> int:
        return len(self._steps)

    def __repr__(self) -> str:
        return repr(self._steps)
