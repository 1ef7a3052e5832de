"""Stored calls as mocks, so that a workflow can be explored again after it has been edited.

A replay asks whether a call is the very one that was stored. Here a reply goes on serving its step
when a flag, a prompt or the input has changed, as the mock that gave it would have. Only a call of
a new kind needs a mock.
"""

from __future__ import annotations

import os
import re
import shlex
import threading
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from copy import copy

from lobster_nb.engine.cancel import Cancel
from lobster_nb.engine.ports import Reply
from lobster_nb.errors import UnmockedError
from lobster_nb.language.shell.programs import is_filter
from lobster_nb.tools.calls import Call, Exchange, Origin, label_of, script_of
from lobster_nb.tools.mocked.mock_responder import MockResponder
from lobster_nb.tools.mocked.mocks import is_named
from lobster_nb.tools.recorded.call_format import StoredCall, heading
from lobster_nb.tools.recorded.wildcards import fits
from lobster_nb.tools.responder import Guard, Key, Recipe, guards_on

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
