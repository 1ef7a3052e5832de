"""A run's calls as recordings and scenarios hold them, and serving them back."""

from __future__ import annotations

import difflib
import os
import re
import shlex
import threading
from collections import Counter, OrderedDict
from collections.abc import Collection, Iterable, Mapping, Sequence
from copy import copy
from dataclasses import replace
from functools import cached_property
from itertools import chain, islice
from typing import Self
from urllib.parse import urlsplit

from pydantic import model_validator

from lobster_nb.engine.ports import Cancel, Reply
from lobster_nb.errors import UnmockedError
from lobster_nb.language.shell.programs import is_filter
from lobster_nb.phrases import difference, shared_length
from lobster_nb.tools.calls import Call, CallLog, Exchange, Origin, RealCall, label_of, script_of
from lobster_nb.tools.mocked.mock_responder import MockResponder
from lobster_nb.tools.mocked.mocks import is_named
from lobster_nb.tools.recorded.call_format import (
    StoredCall,
    heading,
    read_entries,
    store_call,
    store_entries,
)
from lobster_nb.tools.recorded.stored_yaml import Block, Stored
from lobster_nb.tools.recorded.wildcards import fits, has_gaps
from lobster_nb.tools.responder import Guard, Key, Recipe, guards_on, tidy_word
from lobster_nb.tools.secrets import PLACEHOLDER, Redactor

_SHOWN_WIDTH = 300
# How far a concurrent call may be from its stored place, if its text differs too.
_LOOKAHEAD = 16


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


def _first_word(text: str) -> str:
    """The program, tool or method of a heading. It is "" if that could be anything."""
    word = re.split("[ \x1f]", text, maxsplit=1)[0]
    return "" if has_gaps(word) else word


def _as_far_as(stored: StoredCall, call: Call) -> Call:
    """The call without the further words and the input that the stored one leaves open."""
    if stored.command:
        call = replace(call, argv=call.argv[: len(stored.call.argv)])
    if "stdin" not in stored.model_fields_set:
        call = replace(call, stdin="")
    return call


class Replay:
    """Answers each call with the first recorded one like it that is not used up."""

    origin: Origin = "replayed"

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
        self._exact = exact
        self.calls = calls
        self.allowed = allowed
        self.sandbox = sandbox
        self.guards: Mapping[Key, Guard] = {}  # each stored call says if it is guarded
        # Where other programs really run, these must not, even if no such call is recorded.
        self._mocked = mocked
        self._mocked_steps = mocked_steps
        # A real command that was made to fail is no mock, so anywhere else it still runs.
        answered = [each for each in calls if not each.replaces_real]
        self._failures = {index for index, each in enumerate(calls) if each.replaces_real}
        # Those that have run so far. None on real Lobster, which does not name its steps.
        self.real_commands: Sequence[RealCall] | None = None
        self.prefixes = {*mocked, *(tuple(each.call.argv) for each in answered if each.command)}
        self._starts = []  # the commands that further words may follow
        if not exact:
            self._starts = [each.call.argv for each in answered if each.command]
        self.programs = {words[0] for words in self.prefixes}
        self.unused = OrderedDict(enumerate(calls))  # a dict is slow to empty from the front
        self.order: list[int] = []  # the index of each call as it was used
        self._headings = {heading(each.call) for each in answered}
        # Most headings are found by their text. Those with gaps are tried one by one.
        self._patterns: dict[str, list[str]] = {}
        for text in filter(has_gaps, self._headings):
            self._patterns.setdefault(_first_word(text), []).append(text)
        self._redactor = Redactor()
        self._lock = threading.Lock()

    @property
    def secrets(self) -> dict[str, str]:
        """Stand-ins for redacted variables, so that commands are built as they were recorded."""
        texts = (each.request for each in self.calls)
        found = (match for text in texts for match in PLACEHOLDER.finditer(text))
        return {match[1]: match[0] for match in found if not match[1].endswith("_HEADER")}

    def replaces(self, call: Call) -> bool:
        return call.step in self._mocked_steps or self._is_recorded(call) or self.fails(call)

    def fails(self, call: Call) -> bool:
        """Whether this is the turn of a real command that the scenario makes fail."""
        if self.real_commands is None:
            return False
        for stored in filter(None, map(self.unused.get, self._failures)):
            is_same = stored.step in ("", call.step) and fits(heading(stored.call), heading(call))
            if is_same and _count_in_step(self.real_commands, stored.step) >= stored.after:
                return True
        return False

    def claims(self, call: Call) -> bool:
        return self._is_recorded(call) or self._was_mocked(call)

    def _was_mocked(self, call: Call) -> bool:
        """Whether one of the mocks that the calls came from would have answered this program."""
        if not call.argv:
            return False
        program, *rest = map(tidy_word, call.argv)
        for name, *words in self._mocked:
            is_named = tidy_word(name) in (program, os.path.basename(program))
            if is_named and len(words) <= len(rest) and all(map(fits, map(tidy_word, words), rest)):
                return True
        return False

    def _matches(self, stored: StoredCall, call: Call) -> bool:
        """A mask cannot tell `curl` from `/usr/bin/curl`, so in a sandbox the two are one."""
        if self.sandbox and stored.command and call.argv:
            program = stored.call.argv[0]
            is_same = os.path.basename(program) == os.path.basename(call.argv[0])
            if is_same and (os.path.isabs(program) or "/" not in call.argv[0]):
                call = replace(call, argv=[program, *call.argv[1:]])
        if not self._exact and not stored.replaces_real:
            call = _as_far_as(stored, call)
        return stored.matches(call)

    def _is_recorded(self, call: Call) -> bool:
        """Whether such a program or tool was recorded. Its input is compared only in `answer`."""
        text = heading(call)
        if text in self._headings:
            return True
        for words in self._starts:
            if len(words) <= len(call.argv) and all(map(fits, words, call.argv)):
                return True
        if PLACEHOLDER.search(text):  # it may stand for a weak secret that is stored as it is
            return any(fits(known, text) for known in self._headings)
        if not self._patterns:
            return False
        with self._lock:
            upcoming = [heading(each.call) for each in islice(self.unused.values(), 1)]
        patterns = chain(
            upcoming, self._patterns.get(_first_word(text), ()), self._patterns.get("", ())
        )
        return any(fits(known, text) for known in patterns)

    def _find(self, call: Call) -> int | None:
        """The index of the stored call that answers this one."""
        return next((i for i, each in self.unused.items() if self._matches(each, call)), None)

    def answer(self, exchange: Exchange, cancel: Cancel) -> Reply:
        # Parallel branches ask at the same time, and must not use up the same call.
        with self._lock:
            index = self._find(exchange.call)
            if index is None:
                raise UnmockedError(self.advise(exchange.call))
            stored = self.unused.pop(index)
            self.order.append(index)
        exchange.guarded = stored.guarded
        exchange.replaces_real = stored.replaces_real
        return stored.reply_to(exchange, cancel)

    def advise(self, call: Call, *, is_local: bool = False) -> str:
        """Say why a call has no answer, and show how it differs from the nearest recorded one."""

        def shown(stored: StoredCall) -> tuple[str, str]:
            return self._shown(stored.request), self._shown(stored.request_of(call))

        def likeness(stored: StoredCall) -> tuple[float, bool, int]:
            """Rank by similar words and the same step, then by being unused, then by shared input."""
            headings = heading(stored.call)[:500], heading(call)[:500]
            ratio = difflib.SequenceMatcher(None, *headings).ratio()
            shared = shared_length(*shown(stored))
            if stored.step == call.step:
                ratio += 0.1
            return ratio, id(stored) in unused, shared

        name = self._shown(heading(call))[:_SHOWN_WIDTH]
        if any(self._matches(each, call) for each in self.calls):
            return f"`{name}` is called more often than it was recorded, so it was not run.{self._due()}"
        if not self.calls:
            return f"`{name}` was not run: no calls are recorded."
        unused = set(map(id, list(self.unused.values())))
        nearest = max(self.calls, key=likeness)
        changes = difference(*shown(nearest), labels=("recorded", "this run"))
        return (
            f"This call is not recorded, so it was not run. The nearest is:\n{changes}{self._due()}"
        )

    def _shown(self, text: str) -> str:
        return self._redactor.text(text).replace("\x1f", " ")

    def _due(self) -> str:
        """A line that names the stored call whose turn it was, if one is left."""
        due = next((each for each in list(self.unused.values()) if not each.unfinished), None)
        if due is None:
            return ""
        name = self._shown(heading(due.call))[:_SHOWN_WIDTH]
        return f"\nThe call that was due next is `{name}`."


def _kind(call: Call) -> tuple[str | None, ...]:
    """The kind of a call: a method and host, a tool, or a program and its verb."""
    if call.url:
        return call.method, urlsplit(call.url).hostname
    if not call.argv:
        return call.tool, call.action
    verbs = [word for word in call.argv[1:2] if re.fullmatch(r"[a-z][a-z-]*", word)]
    return os.path.basename(call.argv[0]), *verbs


class LenientReplay(Replay):
    """Answers a call with the likest of the next stored calls of its kind.

    This shows what differs from one run to the next. A call's place is its turn among those.
    Steps are no guide, since an export may rename them.
    """

    @cached_property
    def made(self) -> dict[int, Call]:
        """The call that each stored one answered, by its index."""
        return {}

    @cached_property
    def _waiting(self) -> dict[tuple[str | None, ...], list[int]]:
        waiting: dict[tuple[str | None, ...], list[int]] = {}
        for index, stored in enumerate(self.calls):
            if not stored.replaces_real:
                waiting.setdefault(_kind(stored.call), []).append(index)
        return waiting

    def claims(self, call: Call) -> bool:
        if super().claims(call):
            return True
        # A program that may really run is left to do so, unless a mock names it.
        if call.argv and (self._mocked or is_filter(call.argv)):
            return False
        return _kind(call) in self._waiting

    def _find(self, call: Call) -> int | None:
        def words_apart(index: int) -> int:
            stored = self.calls[index]
            texts = stored.request, stored.request_of(call)
            before, after = (set(re.findall(r"\w+", text)) for text in texts)
            return len(before ^ after)

        waiting = self._waiting.get(_kind(call))
        if not waiting or self.fails(call):
            return super()._find(call)
        index = waiting[0]
        if not self._matches(self.calls[index], call):
            index = min(islice(waiting, _LOOKAHEAD), key=words_apart)
        waiting.remove(index)
        self.made[index] = call
        return index


# Stored calls as mocks, so that a workflow can be explored again after it has been edited.
#
# A replay asks whether a call is the very one that was stored. Here a reply goes on serving its step
# when a flag, a prompt or the input has changed, as the mock that gave it would have. Only a call of
# a new kind needs a mock.


_MOST_COMPARED = 50  # of a long loop's calls, from the one whose turn it is


class StoredReplies:
    """`runs` are the calls of several paths. The first that makes a call has its true reply.

    `mocks` give the sandbox and the guards, and answer what is new, or all that they can if they
    `win`. `text` is the workflow's. `own_steps` are answered from here whatever they have become.
    """

    origin: Origin = "mocked"

    def __init__(
        self,
        runs: Iterable[Sequence[StoredCall]],
        mocks: MockResponder,
        text: str,
        *,
        mocked: Collection[str] = (),
        mocked_steps: Collection[str] = (),
        own_steps: Collection[str] = (),
        win: bool = False,
    ) -> None:
        self.mocks, self._mocks_win = mocks, win
        self.sandbox: Recipe | None = mocks.sandbox
        self.allowed = mocks.allowed
        self.guards: Mapping[Key, Guard] = mocks.guards
        self._text, self._mocked = text, mocked
        self._mocked_steps, self._own_steps = mocked_steps, {*own_steps, *mocked_steps}
        self._replies: dict[tuple[str, str], list[StoredCall]] = {}  # by step and request, in turn
        for calls in runs:
            found: dict[tuple[str, str], list[StoredCall]] = {}
            for each in calls:
                found.setdefault((each.step, each.request), []).append(each)
            for key, replies in found.items():
                self._replies.setdefault(key, replies)
        # By step and label. A step that is gone, as after a renaming, has the id "".
        self._calls: dict[str, dict[str, list[StoredCall]]] = {}
        self._by_heading: dict[str, StoredCall] = {}
        for first, *_ in self._replies.values():
            is_gone = not re.search(rf"id\W+{re.escape(first.step)}(?![\w-])", text)
            for step in {first.step, "" if is_gone else first.step}:
                self._calls.setdefault(step, {}).setdefault(label_of(first.call), []).append(first)
            if first.command:
                self._by_heading.setdefault(heading(first.call), first)
        self.prefixes = {*mocks.prefixes, *(tuple(shlex.split(each)) for each in mocked)}
        if not (self.sandbox or self.allowed):
            self.prefixes |= {tuple(each.call.argv[:1]) for each in self._by_heading.values()}
        self.programs = {words[0] for words in self.prefixes}
        self._turns: Counter[object] = Counter()
        self._lock = threading.Lock()

    def refreshed(self) -> StoredReplies:
        """With no reply used yet."""
        fresh = copy(self)
        fresh._turns = Counter()
        return fresh

    def replaces(self, call: Call) -> bool:
        if call.step in self._mocked_steps or self.mocks.replaces(call):
            return True
        is_whole = script_of(call) or not (call.argv or call.tool or call.url)
        return bool(is_whole and self._alike(call))

    def claims(self, call: Call) -> bool:
        is_mocked = bool(call.argv) and is_named(call.argv, self._mocked)
        return is_mocked or self.mocks.claims(call) or bool(self._alike(call))

    def answer(self, exchange: Exchange, cancel: Cancel) -> Reply:
        call = exchange.call
        alike = self._alike(call)
        if self.mocks.claims(call) and (self._mocks_win or not alike):
            return self.mocks.answer(exchange, cancel)
        if not alike:
            raise UnmockedError(self.advise(call))
        with self._lock:
            nearest = self._nearest(call, alike)
            replies, key = self._replies[nearest.step, nearest.request], id(nearest)
            stored = replies[min(self._turns[key], len(replies) - 1)]
            self._turns[key] += 1
        guards = guards_on(call, self.guards)
        exchange.guarded = any(guards.values()) if guards else stored.guarded
        return stored.reply_to(exchange, cancel)

    def advise(self, call: Call, *, is_local: bool = False) -> str:
        return f"No stored reply fits this call. {self.mocks.advise(call, is_local=is_local)}"

    def _alike(self, call: Call) -> list[StoredCall]:
        """The stored calls whose reply may serve this one."""
        by_label = self._calls.get(call.step) or self._calls.get("", {})
        same_kind = by_label.get(label_of(call), [])
        if call.step in self._mocked_steps:
            return same_kind or [each for calls in by_label.values() for each in calls]
        if call.url:
            return [each for each in same_kind if _shape(each.call) == _shape(call)]
        if not call.argv:
            return same_kind
        may_really_run = (self.sandbox or self.allowed) and not is_named(call.argv, self._mocked)
        is_own = call.step in self._own_steps
        if not is_own and (script_of(call) or is_filter(call.argv) or may_really_run):
            # An edit of such a text is an edit of the workflow's own logic, which must be run.
            return [each for each in same_kind if fits(heading(each.call), heading(call))]
        if same_kind:
            return same_kind
        # Its second word may be data, or a flag may have come before its subcommand.
        program, _, verb = label_of(call).partition(" ")
        found = []
        for label, calls in by_label.items():
            name, _, other = label.partition(" ")
            is_another_verb = (
                verb and other and label_of(call) in self._text and other not in call.argv
            )
            if os.path.basename(name) == os.path.basename(program) and not is_another_verb:
                found += calls
        elsewhere = self._by_heading.get(heading(call))
        return found or ([elsewhere] if elsewhere else [])

    def _nearest(self, call: Call, alike: list[StoredCall]) -> StoredCall:
        turn = self._turns[call.step, label_of(call)]
        self._turns[call.step, label_of(call)] += 1
        if same := self._replies.get((alike[0].step, alike[0].request_of(call))):
            return same[0]

        def words_apart(stored: StoredCall) -> int:
            texts = stored.request, stored.request_of(call)
            before, after = (set(re.findall(r"\w+", text)) for text in texts)
            return len(before ^ after)

        return min([*alike[turn : turn + _MOST_COMPARED], *alike[:_MOST_COMPARED]], key=words_apart)


def _shape(call: Call) -> str:
    """A request's path, without the segments that are most likely data."""
    return re.sub(r"/[^/]*(\d|__)[^/]*", "/*", str(call.url).partition("?")[0].split("/", 2)[2])
