"""`--pin`: the results of a real run, as mocks for the steps that have not changed.

A step is known by what it asks of its tool: its whole command or its tool's args, its stdin and
the variables that the workflow gives it. If a step with the same id asked the very same in the real
run, it gets that reply. So an edit also unpins the later steps whose input it changes, and no
others. Pins are held as a recording stores its calls, with secrets already hidden.
"""

from __future__ import annotations

import os
import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from lobster_nb.engine.cancel import Cancel
from lobster_nb.engine.ports import Entry, Reply
from lobster_nb.errors import RequestError
from lobster_nb.language import js
from lobster_nb.language.program import Program
from lobster_nb.runs.not_started import NotStarted
from lobster_nb.runs.options import RunOptions
from lobster_nb.runs.run import Run, state_of
from lobster_nb.tools.calls import Call, Exchange
from lobster_nb.tools.mocked.mock_responder import MockResponder
from lobster_nb.tools.recorded.call_format import StoredCall, read_entries, store_call
from lobster_nb.tools.recorded.recording import digest_of_input, read_recording
from lobster_nb.tools.recorded.replay import Replay
from lobster_nb.tools.responder import guards_on
from lobster_nb.tools.secrets import Redactor


class Pins(NamedTuple):
    """What a real run leaves for a mocked one."""

    calls: Sequence[StoredCall] = ()
    state: Sequence[tuple[Entry, str]] = ()  # as the real run first found it
    steps: frozenset[str] = frozenset()  # all that made a call, even if it is no longer pinned
    warnings: Sequence[str] = ()

    def stand_ins(self) -> dict[str, str]:
        """For the secret variables that are not set here, so that commands keep their shape."""
        secrets = Replay(self.calls).secrets
        return {name: text for name, text in secrets.items() if name not in os.environ}


def pins_from(origin: Run | Path, program: Program, options: RunOptions) -> Pins:
    """The calls of a real run or of a recording, less those whose surroundings have changed."""
    moved = set()
    if isinstance(origin, Path):
        recording = read_recording(origin)
        calls, state = recording.calls, read_entries(recording.state)
        args = recording.run.args if recording.run else {}
    else:
        before = state_of(origin)
        if isinstance(before, NotStarted) or not before.options.real:
            raise RequestError("`--pin` needs real results. Run that cell with `--real` first.")
        redactor, calls = before.redactor(), []
        for exchange in before.history.exchanges:
            if exchange.origin == "real" and not exchange.nested:
                calls.append(StoredCall(**store_call(exchange, redactor)))
        found = before.history.initial_state
        state = {entry: redactor.text(text) for entry, text in found.items()}
        args = _digests(before.args, before.options)
        old, new = _folders(before.program, before.options), _folders(program, options)
        moved = {name for name in new if old.get(name) != new[name]}
    variables = _variables(program)
    kept = []
    for call in calls:
        # A stored command is compared by the variables that it had, so a new one would not show.
        has_new_variable = not call.tool and variables.get(call.step, set()) - call.env.keys()
        if call.step not in moved and not has_new_variable:
            kept.append(call)
    steps = frozenset(call.step for call in calls)
    return Pins(kept, list(state.items()), steps, _doubts_about_args(args, program, options))


def _digests(args: Mapping[str, js.Value], options: RunOptions) -> dict[str, str]:
    """The args in the form in which a recording keeps them."""
    redactor = Redactor(options.environment(), args)
    return {name: digest_of_input(name, value, redactor) for name, value in args.items()}


def _doubts_about_args(old: Mapping[str, str], program: Program, options: RunOptions) -> list[str]:
    """Every step gets every arg as a variable, so a script may read one that no step names."""
    new = _digests(program.with_defaults(options.args), options)
    return [
        f"The arg `{name}` changed since the real run. If the script of a pinned step reads it, "
        "that step's result is out of date."
        for name in old
        if old[name] != new.get(name)
    ]


def _folders(program: Program, options: RunOptions) -> dict[str, object]:
    """All that decides where each step runs."""
    workflow = program.workflow
    if workflow is None:
        return dict.fromkeys(program.step_ids, options.folder)
    folders: dict[str, object] = {}
    for step in workflow.steps:
        for action in (step, *step.children):
            folders[action.id] = options.folder, workflow.cwd, step.cwd, action.cwd
    return folders


def _variables(program: Program) -> dict[str, set[str]]:
    """The names that `env:` sets for each step, of those that a stored call keeps."""
    names: dict[str, set[str]] = {}
    if workflow := program.workflow:
        for step in workflow.steps:
            names[step.id] = workflow.variables_for(step).keys() - {"PATH"}
            for child in step.children:
                names[child.id] = workflow.variables_for(step, child).keys() - {"PATH"}
    return names


@dataclass(frozen=True)
class PinnedResponder(MockResponder):
    """Answers from the pins first, and then from the mocks."""

    pins: Pins = field(default_factory=Pins)
    _used: set[int] = field(default_factory=set)
    # The calls that were offered as a whole step, by identity. A program inside a changed script
    # may look just like one of them, and must go to the mocks.
    _whole: dict[int, Call] = field(default_factory=dict)
    _lock: threading.Lock = field(default_factory=threading.Lock)

    @classmethod
    def over(cls, mocks: MockResponder, pins: Pins) -> PinnedResponder:
        return cls(**vars(mocks), pins=pins)

    def refreshed(self) -> MockResponder:
        """With the mocks as they are now, and no pin used yet."""
        return self.over(super().refreshed(), self.pins)

    @property
    def state(self) -> dict[Entry, str]:
        """A copy, so that every run starts from what the real one found."""
        return {**super().state, **dict(self.pins.state)}

    def _matching(self, call: Call) -> list[int]:
        calls = enumerate(self.pins.calls)
        return [index for index, each in calls if each.step == call.step and each.matches(call)]

    def replaces(self, call: Call) -> bool:
        if self._matching(call):
            self._whole[id(call)] = call
            return True
        return super().replaces(call)

    def claims(self, call: Call) -> bool:
        return bool(call.tool and self._matching(call)) or super().claims(call)

    def answer(self, exchange: Exchange, cancel: Cancel) -> Reply:
        """Equal calls get their replies in order, and the last reply is then repeated."""
        call, matching = exchange.call, self._matching(exchange.call)
        if not (matching and (call.tool or self._whole.pop(id(call), None))):
            return super().answer(exchange, cancel)
        with self._lock:
            index = next((each for each in matching if each not in self._used), matching[-1])
            self._used.add(index)
        exchange.origin = "pinned"
        reply = Replay([self.pins.calls[index]]).answer(exchange, cancel)
        exchange.guarded |= any(guards_on(call, self.guards).values())
        return reply

    def advise(self, call: Call, *, is_local: bool = False) -> str:
        cause = f"The real run has no result for step `{call.step}`."
        if call.step in self.pins.steps:
            cause = f"Step `{call.step}` or its input changed since the real run."
        return f"{cause} {super().advise(call, is_local=is_local)}"
