"""The one player of stored calls. A list of matchers says which stored call answers which.

A replay wants the very call that was recorded, and uses each one up. A case's replies go on serving
after a flag or a prompt has changed, as the mocks that gave them would. A pin answers a whole step
while that is unchanged. `matchers.py` has the lists for these.
"""

from __future__ import annotations

import os
import re
import shlex
import threading
from collections import OrderedDict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from copy import copy
from itertools import islice
from typing import NamedTuple, Self

from lobster_nb.engine.ports import Cancel, Reply
from lobster_nb.errors import UnmockedError
from lobster_nb.tools.calls import Call, Exchange, Origin, label_of
from lobster_nb.tools.mocked.mock_responder import MockResponder
from lobster_nb.tools.recorded.call_format import StoredCall, request_text
from lobster_nb.tools.recorded.questions import Pairing, question_of
from lobster_nb.tools.recorded.wildcards import fits, has_gaps
from lobster_nb.tools.responder import Guard, Key, Recipe, guards_on, tidy_word

Matcher = Callable[[StoredCall, Call], bool]
_MOST_COMPARED = 30  # of a long loop's calls, from the first and from the one whose turn it is


class Rules(NamedTuple):
    """How a player chooses."""

    matchers: Sequence[Matcher]  # the first that fits any stored call decides
    origin: Origin
    repeats: bool = True  # a reply may serve again, once those like it are used up
    whole_steps_only: bool = False  # a program inside a script is left to the mocks
    mocks_win: bool = False  # stored calls answer only what the mocks do not
    why_not: Callable[[Call], str] = lambda _: "No stored reply fits this call."


class Player:
    """A `Responder`. `mocks` give the sandbox and the guards, and answer what nothing stored does.

    The commands that start as in `mocked`, and the `mocked_steps`, never really run.
    """

    def __init__(
        self,
        calls: Sequence[StoredCall],
        rules: Rules,
        mocks: MockResponder,
        *,
        mocked: Iterable[Sequence[str]] = (),
        mocked_steps: Collection[str] = (),
    ) -> None:
        self.calls = calls
        self.rules = rules
        self.mocks = mocks
        self.mocked = {tuple(words) for words in mocked}
        self.mocked_steps = mocked_steps
        own = [each.call.argv for each in calls if each.command and not each.replaces_real]
        self._prefixes = self.mocked | set(map(tuple, () if rules.whole_steps_only else own))
        self._kinds: dict[str, list[int]] = {}  # the indexes of the calls of each kind
        self._requests: dict[str, list[int]] = {}
        self._first_of_step: dict[str, dict[str, int]] = {}  # and of each label in it
        for index, stored in enumerate(calls):
            kind = "" if stored.step in mocked_steps else _kind(stored.call)
            self._kinds.setdefault(kind, []).append(index)
            self._requests.setdefault(request_text(stored.call), []).append(index)
            self._first_of_step.setdefault(stored.step, {}).setdefault(label_of(stored.call), index)
        self._start()

    def _start(self) -> None:
        self._waiting = {kind: OrderedDict.fromkeys(each) for kind, each in self._kinds.items()}
        self.order: list[int] = []  # the index of each call as it was used
        self._used: set[int] = set()
        self.answered: dict[int, StoredCall] = {}  # by the identity of the exchange
        self._pairings: dict[str, Pairing] = {}  # by step
        self._whole: dict[int, Call] = {}  # by identity: those that were offered as a whole step
        self._lock = threading.RLock()

    def refreshed(self) -> Self:
        """With the mocks as they are now, and no reply used yet."""
        fresh = copy(self)
        fresh.mocks = self.mocks.refreshed()
        fresh._start()
        return fresh

    # What a box asks of any responder.

    @property
    def origin(self) -> Origin:
        """That of a call which no stored one answers."""
        return "mocked" if self.rules.repeats else self.rules.origin

    @property
    def prefixes(self) -> Collection[tuple[str, ...]]:
        return self._prefixes.union(self.mocks.prefixes)

    @property
    def programs(self) -> Collection[str]:
        return {words[0] for words in self._prefixes}.union(self.mocks.programs)

    @property
    def sandbox(self) -> Recipe | None:
        return self.mocks.sandbox

    @property
    def allowed(self) -> Collection[str]:
        return self.mocks.allowed

    @property
    def guards(self) -> Mapping[Key, Guard]:
        return self.mocks.guards

    def replaces(self, call: Call) -> bool:
        if self.find(call) is not None:
            if self.rules.whole_steps_only:
                self._whole[id(call)] = call
            return True
        return call.step in self.mocked_steps or self.mocks.replaces(call)

    def claims(self, call: Call) -> bool:
        is_stored = self._may_answer(call) and self.find(call) is not None
        return is_stored or self.was_mocked(call) or self.mocks.claims(call)

    def was_mocked(self, call: Call) -> bool:
        """Whether one of the mocks that the calls came from would have answered this program."""
        return any(starts_with(call.argv, words) for words in self.mocked)

    def _may_answer(self, call: Call) -> bool:
        return not self.rules.whole_steps_only or bool(call.tool) or id(call) in self._whole

    def answer(self, exchange: Exchange, cancel: Cancel) -> Reply:
        call = exchange.call
        is_theirs = self.rules.mocks_win and self.mocks.claims(call)
        index = self.take(call) if self._may_answer(call) and not is_theirs else None
        if index is None and self.mocks.claims(call):
            return self.mocks.answer(exchange, cancel)
        if index is None:
            raise UnmockedError(self.advise(call))
        stored, guards = self.calls[index], guards_on(call, self.mocks.guards)
        self.answered[id(exchange)] = stored
        exchange.origin, exchange.is_stored = self.rules.origin, True
        exchange.guarded = any(guards.values()) if guards else stored.guarded
        exchange.replaces_real = stored.replaces_real
        return stored.reply_to(exchange, cancel)

    def advise(self, call: Call, *, is_local: bool = False) -> str:
        return f"{self.rules.why_not(call)} {self.mocks.advise(call, is_local=is_local)}"

    # Choosing.

    def take(self, call: Call) -> int | None:
        """Find the stored call, and count it as used."""
        with self._lock:  # parallel branches ask at the same time, and must not use up one call
            index = self.find(call)
            if index is not None:
                self.order.append(index)
                self._used.add(index)
                for kind in (_kind(call), ""):
                    self._waiting.get(kind, OrderedDict()).pop(index, None)
        return index

    def find(self, call: Call) -> int | None:
        """The index of the stored call that would answer this one."""
        with self._lock:
            if not self.rules.repeats:
                unused = self._of_its_kind(call, self._waiting)
                fitting = (index for index in unused if self.is_match(self.calls[index], call))
                return next(fitting, None)
            same, near = self._requests.get(request_text(call), []), None
            for matcher in self.rules.matchers:
                if found := [index for index in same if matcher(self.calls[index], call)]:
                    return self._next_in_turn(found)
                near = self._near(call) if near is None else near
                if found := [index for index in near if matcher(self.calls[index], call)]:
                    return self._likest(call, found)
        return None

    def is_match(self, stored: StoredCall, call: Call) -> bool:
        return any(matcher(stored, call) for matcher in self.rules.matchers)

    def _of_its_kind(self, call: Call, kinds: Mapping[str, Collection[int]]) -> Iterable[int]:
        own, any_kind = kinds.get(_kind(call), ()), kinds.get("", ())
        return sorted({*own, *any_kind}) if any_kind else own

    def _near(self, call: Call) -> list[int]:
        """A long loop has thousands of replies, and comparing each call with all would be slow."""
        near = [
            index
            for kind in (_kind(call), "")
            for indexes in (self._waiting.get(kind, ()), self._kinds.get(kind, ()))
            for index in islice(indexes, _MOST_COMPARED)
        ]
        return sorted(
            {*near, *islice(self._first_of_step.get(call.step, {}).values(), _MOST_COMPARED)}
        )

    def _next_in_turn(self, indexes: list[int]) -> int:
        """Equal calls get their replies in order, and the last reply is then repeated."""
        return next((index for index in indexes if index not in self._used), indexes[-1])

    def _likest(self, call: Call, indexes: list[int]) -> int:
        if len(indexes) == 1:
            return indexes[0]
        if real := [self.calls[index] for index in indexes if self.calls[index].real]:
            paired = self._pairing_of(real[0].step).find(question_of(call), self._used)
            if paired is not None:
                return paired
            indexes = [index for index in indexes if not self.calls[index].real] or indexes
        words = _words_in(request_text(call))
        apart = {index: len(words ^ _words_in(self.calls[index].request)) for index in indexes}
        least = min(apart.values())
        return self._next_in_turn([index for index in indexes if apart[index] == least])

    def _pairing_of(self, step: str) -> Pairing:
        """A real answer stays with its input, even if a new prompt quotes another input."""
        if step not in self._pairings:
            own = {
                at: each for at, each in enumerate(self.calls) if each.real and each.step == step
            }
            self._pairings[step] = Pairing({at: each.question for at, each in own.items()})
        return self._pairings[step]

    @property
    def unused(self) -> dict[int, StoredCall]:
        return {index: each for index, each in enumerate(self.calls) if index not in self._used}


def _kind(call: Call) -> str:
    """Only calls of one kind can match: a program's, a tool's or a method's. "" fits any kind."""
    name = call.method or call.tool or os.path.basename("".join(call.argv[:1]))
    return "" if has_gaps(name) else name


def _words_in(text: str) -> set[str]:
    return set(re.findall(r"\w+", text))


def starts_with(argv: Sequence[str], prefix: Sequence[str]) -> bool:
    """Whether a command has these first words, as a mock would see it. A name fits any path to it."""
    if not prefix or len(prefix) > len(argv):
        return False
    program, *words = map(tidy_word, argv)
    name, *wanted = map(tidy_word, prefix)
    is_named = fits(name, program) or name == os.path.basename(program)
    return is_named and all(map(fits, wanted, words))


def words_of_each(prefixes: Iterable[str]) -> list[tuple[str, ...]]:
    return [tuple(shlex.split(prefix)) for prefix in prefixes]
