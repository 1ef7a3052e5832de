"""A replay that knows a call by its place, to learn what differs from one run to the next."""

from __future__ import annotations

import os
import re
from functools import cached_property
from itertools import islice
from urllib.parse import urlsplit

from lobster_nb.language.shell.programs import is_filter
from lobster_nb.tools.calls import Call
from lobster_nb.tools.recorded.call_format import request_text
from lobster_nb.tools.recorded.recording import Replay

# How far a concurrent call may be from its stored place, if its text differs too.
_LOOKAHEAD = 16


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

    Its place is its turn among those. Steps are no guide, since an export may rename them.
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
            texts = stored.request, request_text(call, stored.env)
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
