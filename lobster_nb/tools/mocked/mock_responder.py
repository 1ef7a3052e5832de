"""Answering the calls of a run from a set of mocks."""

from __future__ import annotations

import os
import re
import shlex
import traceback
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from itertools import takewhile

from lobster_nb.engine.cancel import Cancel
from lobster_nb.engine.ports import Entry, Reply
from lobster_nb.errors import FatalError, LobsterError, RequestError
from lobster_nb.language import js
from lobster_nb.tools.calls import LLM_TOOL, Call, Exchange, Origin, describe
from lobster_nb.tools.gateway_format import checked, json_text, llm_result
from lobster_nb.tools.mocked.mocks import Key, Mock, Mocks, mock_of, spell_key, tidy_word
from lobster_nb.tools.values import to_value
from lobster_nb.tools.waiting import wait_for


class MockRaised(FatalError):
    """A mock's own function failed, which no workflow should swallow."""


@dataclass(frozen=True)
class MockResponder:
    """Mocks as they were when a run began, so that later changes cannot make a mocked tool real.

    Mocks that are added later fill its gaps.
    """

    source: Mocks
    table: dict[Key, Mock] = field(default_factory=dict)
    allowed_at_start: frozenset[str] = frozenset()
    origin: Origin = "mocked"

    def refreshed(self) -> MockResponder:
        """With the mocks as they are now, keeping any that have been cleared."""
        table = self.table | self.source._table
        return MockResponder(self.source, table, frozenset(self.allowed))

    @property
    def state(self) -> dict[Entry, str]:
        return self.source._state

    @property
    def allowed(self) -> Collection[str]:
        return self.allowed_at_start | self.source._allowed

    @property
    def programs(self) -> Collection[str]:
        return {
            words[0] for method, words in self.source._table | self.table if method == "command"
        }

    def replaces(self, call: Call) -> bool:
        return ("step", (call.step,)) in self.table or ("step", (call.step,)) in self.source._table

    def claims(self, call: Call) -> bool:
        return self._find(call) is not None

    def _find(self, call: Call) -> tuple[Key, Mock] | None:
        keys: list[Key] = [("step", (call.step,))]
        if call.tool:
            keys += [("llm", (call.step,))] if call.tool == LLM_TOOL else []
            keys += [("tool", (call.tool, str(call.action))), ("tool", (call.tool,))]
            keys += [("llm", ())] if call.tool == LLM_TOOL else []
        words = list(map(tidy_word, call.argv[:32]))
        for length in range(len(words), 0, -1):
            names = (words[0], os.path.basename(words[0]))
            keys += [("command", (name, *words[1:length])) for name in names]
        tables = (self.table, self.source._table)
        return next(((key, table[key]) for table in tables for key in keys if key in table), None)

    def answer(self, exchange: Exchange, cancel: Cancel) -> Reply:
        call, found = exchange.call, self._find(exchange.call)
        if found is None:
            raise FatalError(self.advise(call))
        key, mock = found
        exchange.guarded = mock.guarded
        reply = mock.reply
        if mock.function:
            reply = wait_for(lambda: _call_function(key, mock, call), cancel)
        return checked(call, _as_llm(reply, key, call)) if call.tool == LLM_TOOL else reply

    def advise(self, call: Call) -> str:
        if call.tool == LLM_TOOL:
            line = f"mock.llm({js.stringify(call.step)}, json={{}})"
        elif call.tool:
            line = f"mock.tool({js.stringify(call.tool)}, json={{}})"
        else:
            names = takewhile(re.compile(r"[A-Za-z_./][\w./:-]*").fullmatch, call.argv[1:3])
            reply = "json=[]" if "--json" in call.argv else 'stdout=""'
            line = f"mock.command({js.stringify(shlex.join([call.argv[0], *names]))}, {reply})"
        return (
            f"`{js.cut(describe(call), 200)}` is not mocked, so it was not run. Add:\n"
            f"    {line}\nor use real tools with `--real`."
        )


def _call_function(key: Key, mock: Mock, call: Call) -> Reply:
    assert mock.function
    try:
        result = mock.function(replace(call, argv=list(call.argv), args=js.plain(call.args)))
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)[1:2]
        is_ours = isinstance(error, LobsterError) or not frames
        where = "" if is_ours else f" (in `{frames[0].name}`, line {frames[0].lineno})"
        raise MockRaised(
            f"The function of mock.{spell_key(key)} raised {type(error).__name__}: {error}{where}\n"
            "To make a tool fail on purpose, return `Reply(exit_code=1)`."
        ) from error
    try:
        return _reply_of(result, mock.reply, call, f"the function of mock.{spell_key(key)}")
    except RequestError as error:
        raise MockRaised(error.message) from None


def _reply_of(result: object, declared: Reply, call: Call, name: str) -> Reply:
    if isinstance(result, Reply):
        return mock_of(f"The `Reply` from {name}", result._asdict()).reply
    if not call.tool and (result is None or isinstance(result, str)):
        return declared._replace(stdout=result or "")
    return declared._replace(stdout=json_text(to_value(result, f"The result of {name}")))


def _as_llm(reply: Reply, key: Key, call: Call) -> Reply:
    if reply.exit_code:
        return reply
    answer = js.parse_or_undefined(reply.stdout)
    if answer is js.UNDEFINED:
        return Reply(stderr="the mocked answer is not JSON", exit_code=1)
    is_whole_result = (
        key[0] == "tool" and isinstance(answer, dict) and answer.keys() & {"details", "usage"}
    )
    return reply if is_whole_result else Reply(json_text(llm_result(answer, call.action)))
