"""All that a run has done so far: its steps, its tool calls and the answers at its gates."""

from __future__ import annotations

import re
import time
from dataclasses import dataclass, field
from typing import NamedTuple

from lobster_nb.engine import events
from lobster_nb.engine.gates import Answer, Pause
from lobster_nb.errors import LobsterError
from lobster_nb.language import js
from lobster_nb.language.references import Result
from lobster_nb.tools.calls import CallLog, StepPath

_CHANGES_ITEMS = re.compile(r"\bmap\b[^|]{0,2000}=")


@dataclass
class StepRecord:
    """What one step did. For a step inside a loop, this is its latest round."""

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
        """A gate ends twice, at the pause and at the answer. Waiting is not part of its time."""
        self.status = status
        if self.seconds is None:
            self.seconds = time.monotonic() - self.started


class Decision(NamedTuple):
    """A gate and its answer."""

    pause: Pause
    answer: Answer
    calls_before: int  # its place among the run's calls


class History(CallLog):
    """The tools write the calls, and the execution writes the rest. Everyone else only reads."""

    def __init__(self, program_text: str = "") -> None:
        super().__init__()
        self.steps: dict[StepPath, StepRecord] = {}
        self.decisions: list[Decision] = []
        self.reached: set[StepPath] = set()  # the steps that began, in any round
        self.skipped: set[StepPath] = set()  # those whose condition was false, in any round
        self.variables_at_pause: dict[str, str] = {}  # salted hashes, by name
        self.is_partial = False  # the run began in another process, so its first calls are unknown
        # `map name=…` changes items in place, and a record must keep what its own step gave.
        self._must_copy_results = bool(_CHANGES_ITEMS.search(program_text))

    def note(self, path: StepPath, event: events.Event) -> None:
        """Take in one of the engine's events."""
        begins = isinstance(event, events.Started) and event.attempt == 1
        if begins or isinstance(event, events.Skipped) or path not in self.steps:
            self.steps[path] = StepRecord()
        step = self.steps[path]
        match event:
            case events.Started():
                self.reached.add(path)
                step.status, step.seconds = "running", None
                step.attempt, step.attempts_allowed = event
            case events.Resolved():
                step.command, step.stdin = event
            case events.Stderr():
                step.stderr += event.text
            case events.Progress():
                step.progress = event
            case events.Finished():
                step.result = self._own_copy(event.result)
                step.reused |= event.reused
                step.end("ok")
            case events.Skipped():
                self.skipped.add(path)
                step.reason = event.reason
                step.end("skipped")
            case events.Failed():
                step.error = event.error
                step.end("error")
            case events.Joined():
                self._note_joined(path, event)

    def note_answer(self, pause: Pause, answer: Answer) -> None:
        self.decisions.append(Decision(pause, answer, len(self.exchanges)))

    def fail_running_steps(self) -> None:
        for step in self.steps.values():
            if step.status == "running":
                step.end("error")

    def _note_joined(self, path: StepPath, event: events.Joined) -> None:
        self.join(path, event.branches, event.lost)
        for name in event.lost:
            self.steps[(*path, name)] = StepRecord("cancelled")

    def _own_copy(self, result: Result) -> Result:
        if self._must_copy_results:
            return dict(js.plain(result))
        return dict(result)
