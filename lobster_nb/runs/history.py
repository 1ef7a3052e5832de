"""What each step has done so far, gathered from the engine's events."""

from __future__ import annotations

import re
import time
from dataclasses import dataclass, field

from lobster_nb.engine import events
from lobster_nb.errors import LobsterError
from lobster_nb.language import js
from lobster_nb.language.references import Result

StepPath = tuple[str, ...]
_CHANGES_ITEMS = re.compile(r"\bmap\b[^|]{0,2000}=")


@dataclass
class Row:
    status: str = "running"
    command: str = ""
    stdin: str = ""
    stderr: str = ""
    result: Result = field(default_factory=dict)
    reason: str = ""  # why it was skipped
    error: LobsterError | None = None
    attempt: int = 1
    attempts_allowed: int = 1
    progress: events.Progress | None = None
    reused: bool = False
    started: float = field(default_factory=time.monotonic)
    seconds: float | None = None

    def end(self, status: str) -> None:
        self.status = status
        if self.seconds is None:
            self.seconds = time.monotonic() - self.started


class Rows(dict[StepPath, Row]):
    """A row for each step that was reached. A loop's steps show their latest round."""

    def __init__(self, program_text: str) -> None:
        super().__init__()
        self.reached: set[StepPath] = set()
        # `map name=…` changes items in place, and a row must keep what its own step gave.
        self._must_copy = bool(_CHANGES_ITEMS.search(program_text))

    def note(self, path: StepPath, event: events.Event) -> None:
        begins = isinstance(event, events.Started) and event.attempt == 1
        if begins or isinstance(event, events.Skipped) or path not in self:
            self[path] = Row()
        row = self[path]
        match event:
            case events.Started():
                self.reached.add(path)
                row.status, row.seconds = "running", None
                row.attempt, row.attempts_allowed = event
            case events.Resolved():
                row.command, row.stdin = event
            case events.Stderr():
                row.stderr += event.text
            case events.Progress():
                row.progress = event
            case events.Finished():
                row.result = js.plain(event.result) if self._must_copy else dict(event.result)
                row.reused |= event.reused
                row.end("ok")
            case events.Skipped():
                row.reason = event.reason
                row.end("skipped")
            case events.Failed():
                row.error = event.error
                row.end("error")
            case events.Joined():
                for name in event.lost:
                    self[(*path, name)] = Row("cancelled")

    def stop(self) -> None:
        for row in self.values():
            if row.status == "running":
                row.end("error")
