"""A run's calls as recordings and scenarios hold them, and serving them back."""

from __future__ import annotations

import difflib
from collections.abc import Collection, Sequence
from itertools import chain
from typing import Self

from pydantic import model_validator

from lobster_nb.phrases import difference, shared_length, shortened, word_difference
from lobster_nb.tools.calls import Call, CallLog, RealCall, label_of
from lobster_nb.tools.mocked.mock_responder import MockResponder, is_near_request
from lobster_nb.tools.mocked.mocks import Mocks
from lobster_nb.tools.recorded import matchers
from lobster_nb.tools.recorded.call_format import (
    StoredCall,
    heading,
    read_entries,
    store_call,
    store_entries,
)
from lobster_nb.tools.recorded.player import Player, Rules
from lobster_nb.tools.recorded.questions import asks_a_model, question_of
from lobster_nb.tools.recorded.stored_yaml import Block, Stored
from lobster_nb.tools.responder import Recipe
from lobster_nb.tools.secrets import PLACEHOLDER, Redactor

_SHOWN_WIDTH = 300


class Calls(Stored):
    """Tool calls, with the state that they started from."""

    calls: list[StoredCall] = []
    state: dict[str, str] = {}

    @model_validator(mode="after")
    def _state_is_named_well(self) -> Self:
        read_entries(self.state)
        return self


def store_calls(log: CallLog, redactor: Redactor) -> Block:
    """A log's calls and first state as they are stored. A script stands for the calls inside it."""
    calls = []
    for index, exchange in enumerate(log.exchanges):
        if not exchange.nested:
            calls.append(store_call(exchange, redactor))
        if exchange.replaces_real:
            earlier = [each for each in log.real_commands if each.calls_before <= index]
            if count := _count_in_step(earlier, exchange.call.step):
                calls[-1]["after"] = count
    if log.initial_state:
        return Block(state=store_entries(log.initial_state, redactor), calls=calls)
    return Block(calls=calls)


def _count_in_step(commands: Sequence[RealCall], step: str) -> int:
    """How many of the commands are this step's. With no step named, all of them count."""
    return len([each for each in commands if step in ("", each.call.step)])


def secrets_in(calls: Sequence[StoredCall]) -> dict[str, str]:
    """Placeholders for redacted variables, so that commands are built as they were recorded."""
    found = (match for each in calls for match in PLACEHOLDER.finditer(each.request))
    return {match[1]: match[0] for match in found if not match[1].endswith("_HEADER")}


class Replay(Player):
    """A player that uses each call up, and says how a call differs from those that it has."""

    def __init__(
        self,
        calls: Sequence[StoredCall],
        allowed: Collection[str] = (),
        sandbox: Recipe | None = None,
        *,
        mocked: Collection[tuple[str, ...]] = (),
        mocked_steps: Collection[str] = (),
        exact: bool = True,
    ) -> None:
        rules = Rules(
            [matchers.same_call if exact else matchers.same_as_far_as_written], "replayed", False
        )
        mocks = MockResponder(Mocks(), allowed_at_start=frozenset(allowed), sandbox=sandbox)
        super().__init__(calls, rules, mocks, mocked=mocked, mocked_steps=mocked_steps)
        self._exact = exact
        self._headings = {each.heading for each in calls if not each.replaces_real}
        # A real command that was made to fail is no mock, so anywhere else it still runs.
        self._failures = [index for index, each in enumerate(calls) if each.replaces_real]
        # Those that have run so far. None on real Lobster, which does not name its steps.
        self.real_commands: Sequence[RealCall] | None = None

    def replaces(self, call: Call) -> bool:
        return call.step in self.mocked_steps or self._is_recorded(call) or self.fails(call)

    def claims(self, call: Call) -> bool:
        return self._is_recorded(call) or self.was_mocked(call)

    def fails(self, call: Call) -> bool:
        """Whether this is the turn of a real command that the scenario makes fail."""
        if self.real_commands is None:
            return False
        for stored in (self.calls[index] for index in self._failures if index not in self._used):
            is_same = stored.step in ("", call.step) and matchers.same_heading(stored, call)
            if is_same and _count_in_step(self.real_commands, stored.step) >= stored.after:
                return True
        return False

    def _is_recorded(self, call: Call) -> bool:
        """Whether such a program or tool was recorded. Its input is compared only in `answer`."""
        if heading(call) in self._headings:
            return True
        with self._lock:  # the next one is the likeliest
            for index in chain(
                *(self._of_its_kind(call, each) for each in (self._waiting, self._kinds))
            ):
                stored = self.calls[index]
                is_start = not self._exact and matchers.same_start(stored, call)
                if not stored.replaces_real and (is_start or matchers.same_heading(stored, call)):
                    return True
        return False

    def advise(self, call: Call, *, is_local: bool = False) -> str:
        """Say why a call has no answer, and show how it differs from the nearest recorded one."""

        redactor = Redactor()

        def shown(stored: StoredCall) -> tuple[str, str]:
            return _shown(stored.request, redactor), _shown(stored.request_of(call), redactor)

        def likeness(stored: StoredCall) -> tuple[float, bool, int]:
            """Rank by similar words and the same step, then by being unused, then by shared input."""
            ratio = _likeness(stored.call, call)
            shared = shared_length(*shown(stored))
            if stored.step == call.step:
                ratio += 0.1
            return ratio, id(stored) in unused, shared

        name = shortened(_shown(heading(call), redactor), _SHOWN_WIDTH)
        if any(self.is_match(each, call) for each in self.calls):
            return f"`{name}` is called more often than it was recorded, so it was not run.{self._due()}"
        if not self.calls:
            return f"`{name}` was not run: no calls are recorded."
        unused = set(map(id, list(self.unused.values())))
        near = [each for each in self.calls if _is_near(each, call)]
        if not near:
            return f"`{name}` is not recorded, so it was not run.{self._due()}"
        nearest = max(near, key=likeness)
        if edits := _edits_of_prompt(nearest.call, call, redactor):
            return f"This call is not recorded, so it was not run. Its prompt differs:\n{edits}"
        changes = difference(*shown(nearest), labels=("recorded", "this run"))
        return (
            f"This call is not recorded, so it was not run. The nearest is:\n{changes}{self._due()}"
        )

    def _due(self) -> str:
        """A line that names the stored call whose turn it was, if one is left."""
        due = next((each for each in list(self.unused.values()) if not each.unfinished), None)
        if due is None:
            return ""
        name = shortened(_shown(due.heading, Redactor()), _SHOWN_WIDTH)
        return f"\nThe call that was due next is `{name}`."


def _likeness(one: Call, other: Call) -> float:
    return difflib.SequenceMatcher(None, heading(one)[:500], heading(other)[:500]).ratio()


def _is_near(stored: StoredCall, call: Call) -> bool:
    """Whether the call is the stored one with an edit, and not simply another call."""
    if call.url or stored.call.url:
        is_both = bool(call.url and stored.call.url)
        return is_both and is_near_request(heading(stored.call), heading(call))
    return label_of(stored.call) == label_of(call) or _likeness(stored.call, call) >= 0.75


def _edits_of_prompt(stored: Call, call: Call, redactor: Redactor) -> str:
    """A diff of words, if a model is asked and nothing but the prompt differs."""
    old, new = question_of(stored), question_of(call)
    if not asks_a_model(call) or old._replace(prompt=new.prompt) != new:
        return ""
    return word_difference(_shown(old.prompt, redactor), _shown(new.prompt, redactor))


def _shown(text: str, redactor: Redactor) -> str:
    return redactor.text(text).replace("\x1f", " ")
