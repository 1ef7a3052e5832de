"""All that a run has done so far: its steps, calls and answers, and the secrets among them."""

from __future__ import annotations

import re
import threading
import time
from collections import Counter, defaultdict, deque
from dataclasses import dataclass, field
from typing import NamedTuple

from lobster_nb.engine import context
from lobster_nb.engine.gates import Answer, Pause
from lobster_nb.errors import LobsterError
from lobster_nb.language import js
from lobster_nb.language.references import Result
from lobster_nb.language.step_tree import StepPath
from lobster_nb.phrases import counted
from lobster_nb.tools.calls import CallLog, Exchange
from lobster_nb.tools.secrets import Redactor
from lobster_nb.tools.secrets.credentials import sessions_in
from lobster_nb.tools.secrets.redactor import first_part

_ITEMS_READ = 1000  # as many as a card can show
_CHANGES_ITEMS = re.compile(r"\bmap\b[^|]{0,2000}=")
_IN_A_ROUND = {"ok": "ran", "error": "failed", "skipped": "skipped", "running": "running"}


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
    progress: context.Progress | None = None
    reused: bool = False
    round: int = 0  # from 1, inside a loop
    started: float = field(default_factory=time.monotonic)
    seconds: float | None = None

    def end(self, status: str) -> None:
        """A gate ends twice, at the pause and at the answer. Waiting is not part of its time."""
        self.status = status
        if self.seconds is None:
            self.seconds = time.monotonic() - self.started


class StepAccount(NamedTuple):
    """A step over the whole run, as a person is told of it."""

    record: StepRecord  # in a loop, the latest round in which it was not skipped, if there is one
    rounds: str = ""  # such as "ran in 1 of 4 rounds, skipped in 3"


def _rounds_phrase(statuses: Counter[str], total: int) -> str:
    parts = [f"{verb} in {statuses[key]}" for key, verb in _IN_A_ROUND.items() if statuses[key]]
    return ", ".join([f"{parts[0]} of {counted(total, 'round')}", *parts[1:]]) if parts else ""


def _account_from_result(name: str, holder: StepRecord, is_loop: bool) -> StepAccount | None:
    """For a step whose holder was reused or ran in another process, and left only its result.

    A loop's result has a row for each round, with a field for each step that ran in it.
    """
    if holder.status == "skipped":
        return None
    if holder.status == "error" or not is_loop:
        return StepAccount(StepRecord("unknown", reused=holder.reused))
    rows = js.as_items(holder.result.get("json") or [])
    if not rows:
        return None
    statuses = Counter("ok" if isinstance(row, dict) and name in row else "skipped" for row in rows)
    record = StepRecord("ok" if statuses["ok"] else "skipped", reused=holder.reused)
    return StepAccount(record, _rounds_phrase(statuses, len(rows)))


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
        self.is_partial = False  # the run began in another process, so its first calls are unknown
        # By loop. One that is tried again goes on counting, since its first rounds did happen.
        self._rounds_begun: Counter[StepPath] = Counter()
        # By step in a loop.
        self._earlier_rounds: dict[StepPath, Counter[str]] = defaultdict(Counter)  # their statuses
        self._last_not_skipped: dict[StepPath, StepRecord] = {}
        # `map name=…` changes items in place, and a record must keep what its own step gave.
        self._must_copy = bool(_CHANGES_ITEMS.search(program_text))

    def note(self, path: StepPath, event: context.Event) -> None:
        """Take in one of the engine's events."""
        step = self._record_for(path, event)
        match event:
            case context.Started():
                self.reached.add(path)
                step.status, step.seconds = "running", None
                step.attempt, step.attempts_allowed = event
            case context.Resolved():
                step.command, step.stdin = event
            case context.Stderr():
                step.stderr += event.text
            case context.Progress():
                step.progress = event
                if event.done < event.of:
                    self._rounds_begun[path] += 1
            case context.Finished():
                step.result = dict(js.plain(event.result) if self._must_copy else event.result)
                step.reused |= event.reused
                step.end("ok")
            case context.Skipped():
                self.skipped.add(path)
                step.reason = event.reason
                step.end("skipped")
            case context.Failed():
                step.error = event.error
                step.end("error")
            case context.Joined():
                self.join(path, event.branches, event.lost)
                for name in event.lost:
                    self.steps[(*path, name)] = StepRecord("cancelled")

    def _record_for(self, path: StepPath, event: context.Event) -> StepRecord:
        """A new record whenever the step comes up again. The old one is counted first."""
        begins = isinstance(event, context.Started) and event.attempt == 1
        step, round_now = self.steps.get(path), self._rounds_begun.get(path[:-1], 0)
        # A step whose condition fails to be read has a new round, but neither begins nor is skipped.
        if step is None or begins or isinstance(event, context.Skipped) or step.round != round_now:
            if step and step.round:
                self._earlier_rounds[path][step.status] += 1
                if step.status != "skipped":
                    self._last_not_skipped[path] = step
            step = self.steps[path] = StepRecord(round=round_now)
        return step

    def account_of(self, path: StepPath, *, in_a_loop: bool) -> StepAccount | None:
        """None if the run did not reach the step. A loop's last round alone would mislead."""
        record, holder = self.steps.get(path), self.steps.get(path[:-1])
        ran_earlier = holder and path[:-1] not in self.reached and (holder.reused or holder.result)
        if holder and ran_earlier and (in_a_loop or record is None):
            return _account_from_result(path[-1], holder, in_a_loop)
        if record is None or not record.round:
            return StepAccount(record) if record and not in_a_loop else None
        statuses = Counter([record.status])
        statuses.update(dict(self._earlier_rounds.get(path, {})))
        if record.status == "skipped":
            record = self._last_not_skipped.get(path, record)
        return StepAccount(record, _rounds_phrase(statuses, self._rounds_begun[path[:-1]]))


class SecretWatch:
    """Teaches a redactor all that passes through a run, each thing once.

    Output is only queued as it comes, and is read when somebody needs the redactor. So a run that
    shows and saves nothing does not pay for it.
    """

    def __init__(self, redactor: Redactor, log: CallLog) -> None:
        self.known = redactor
        self._log = log
        self.unread: deque[js.Value] = deque()
        self._next_call = 0
        self._seen_calls: set[int] = set()  # by identity
        self._seen_programs: set[str] = set()
        self._seen_variables: dict[str, str] = {}
        self._open_calls: list[Exchange] = []  # their replies are still to come
        self._lock = threading.RLock()

    def note(self, event: context.Event) -> None:
        match event:
            case context.Resolved():
                self.unread.extend(event)
            case context.Stderr():
                self.unread.append(event.text)
            case context.Finished():
                # A stage's items come from replies, which are read in full. More tell nothing new.
                result = event.result
                self.unread.append(result.get("stdout") or first_part(result, _ITEMS_READ))
            case context.Evidence():
                # Sub-workflows have defaults and an `env:` of their own.
                for program in event.programs[1:]:
                    if program.text not in self._seen_programs:
                        self._seen_programs.add(program.text)
                        self.known.learn_program(program)
            case context.Joined():
                with self._lock:
                    self._next_call = 0  # the log is in another order now

    def redactor(self) -> Redactor:
        """The redactor, once it has caught up with the run."""
        with self._lock:
            self._read_calls()
            while self.unread:
                self._read(self.unread.popleft())
            for change in list(self._log.files.values()):
                self._read(change.text)
            for text in list(self._log.state_found.values()):
                self._read(text)
        return self.known

    def _read(self, value: js.Value) -> None:
        if isinstance(value, str):
            self.known.learn_text(value)
        elif value:
            self.known.learn_value(value)

    def _read_calls(self) -> None:
        new = self._log.exchanges[self._next_call :]
        self._next_call += len(new)
        for exchange in new:
            if id(exchange) not in self._seen_calls:
                self._seen_calls.add(id(exchange))
                self._read_request(exchange)
                self._open_calls.append(exchange)
        waiting, self._open_calls = self._open_calls, []
        for exchange in waiting:
            if exchange.reply is None:
                self._open_calls.append(exchange)
                continue
            for value, name in sessions_in(exchange.headers) if exchange.origin == "sent" else ():
                self.known.add(value, name)
            self.known.learn_variables(exchange.headers)
            self._read(exchange.reply.stdout)
            self._read(exchange.reply.stderr)

    def _read_request(self, exchange: Exchange) -> None:
        call = exchange.call
        # A loop's calls have nearly the same variables, so only the new ones are read.
        new = {
            name: value
            for name, value in call.env.items()
            if self._seen_variables.get(name) != value
        }
        self._seen_variables |= new
        self.known.learn_environment(
            {name: new[name] for name in new if name not in exchange.declared}
        )
        for variables in (exchange.declared, call.headers):
            self.known.learn_variables(variables)
        self.known.learn_words(call.argv)
        for value in (call.url, call.args, call.stdin):
            self._read(value)
