"""Mocks: what a run gets in place of its tools."""

from __future__ import annotations

import os
import re
import shlex
import traceback
from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace
from itertools import takewhile
from typing import Any, TypeVar, overload

from lobster_nb.engine.cancel import Cancel
from lobster_nb.engine.ports import Entry, Reply
from lobster_nb.errors import FatalError, LobsterError, RequestError
from lobster_nb.language import js
from lobster_nb.tools.calls import LLM_TOOL, Call, Exchange, Origin, describe
from lobster_nb.tools.gateway_format import checked, json_text, llm_result
from lobster_nb.tools.values import to_value
from lobster_nb.tools.waiting import wait_for

Function = TypeVar("Function", bound=Callable[[Call], Any])
Key = tuple[str, tuple[str, ...]]  # the method that registered a mock, and what it matches


class MockRaised(FatalError):
    """A mock's own function failed, which no workflow should swallow."""


@dataclass(frozen=True)
class _Mock:
    reply: Reply
    guarded: bool
    function: Callable[[Call], Any] | None = None


class _Decorator:
    def __init__(self, table: dict[Key, _Mock], key: Key) -> None:
        self._table, self._key, self._mock = table, key, table[key]

    def __call__(self, function: Function) -> Function:
        self._table[self._key] = replace(self._mock, function=function)
        return function

    def _ipython_display_(self) -> None:
        """A cell that ends by registering a mock has nothing to show."""


class Mocks:
    """A set of mocks. `lobster_nb.mock` is the one that runs use by default.

    `command`, `tool`, `llm` and `step` take the reply as `json=` or `stdout=`, with `stderr=` and
    `exit_code=`, or else decorate a function of a `Call`. `guarded=True` declares that no path may
    reach the call without an approval before it.
    """

    def __init__(self) -> None:
        self._table: dict[Key, _Mock] = {}
        self._allowed: set[str] = set()
        self._state: dict[Entry, str] = {}

    def command(self, prefix: str, **reply: Any) -> _Decorator:
        """Stand in for programs whose command line starts with these words."""
        try:
            words = shlex.split(prefix) if isinstance(prefix, str) else []
        except ValueError:
            words = []
        if not words:
            raise RequestError('A mock needs the first words of a command, such as "inbox list".')
        return self._add(("command", tuple(map(_tidy, words))), reply)

    def tool(self, name: str, action: str | None = None, **reply: Any) -> _Decorator:
        """Stand in for a gateway tool, or for one of its actions."""
        return self._add(("tool", (name, action) if action else (name,)), reply)

    @overload
    def llm(self, step: str | None = None, **reply: Any) -> _Decorator: ...

    @overload
    def llm(self, step: Function) -> Function: ...

    def llm(self, step: str | Function | None = None, **reply: Any) -> _Decorator | Function:
        """Stand in for the model's answer, in one step or in all."""
        if callable(step):  # `@mock.llm`, with no brackets
            return self.llm()(step)
        return self._add(("llm", (step,) if step else ()), reply)

    def step(self, id: str, **reply: Any) -> _Decorator:
        """Stand in for a whole step, whatever it runs."""
        return self._add(("step", (id,)), reply)

    def allow(self, *programs: str) -> None:
        """Let these programs really run. `">"` lets steps write files."""
        if not all(isinstance(each, str) and (" " not in each or "/" in each) for each in programs):
            raise RequestError('Name each program by itself, as in `mock.allow("git", "make")`.')
        self._allowed.update(map(_tidy, programs))

    def clear(self) -> None:
        """Forget every mock, every allowed program and the mocked state."""
        self._table.clear()
        self._allowed.clear()
        self._state.clear()

    def __repr__(self) -> str:
        return f"Mocks({', '.join(_spell(key) for key in self._table)})"

    def _add(self, key: Key, given: dict[str, Any]) -> _Decorator:
        if not all(isinstance(name, str) for name in key[1]):
            raise RequestError(f"mock.{key[0]} takes a name as text, and its reply as `json=`.")
        self._table[key] = _mock_of(f"mock.{_spell(key)}", given)
        return _Decorator(self._table, key)


def _mock_of(name: str, given: dict[str, Any]) -> _Mock:
    kinds = {"json": object, "stdout": str, "stderr": str, "exit_code": int, "guarded": bool}
    for key, value in given.items():
        if key not in kinds:
            raise RequestError(f"{name} takes no `{key}=`. It takes {'=, '.join(kinds)}=.")
        if not isinstance(value, kinds[key]):
            raise RequestError(f"{name} needs {kinds[key].__name__} in `{key}=`.")
    if "json" in given and "stdout" in given:
        raise RequestError(f"{name} takes `json=` or `stdout=`, not both.")
    stdout = given.get("stdout", "")
    if "json" in given:
        stdout = json_text(to_value(given["json"], f"The reply of {name}"))
    reply = Reply(stdout, given.get("stderr", ""), given.get("exit_code", 0))
    return _Mock(reply, given.get("guarded", False))


def _tidy(word: str) -> str:
    return word.removeprefix("./")


def _spell(key: Key) -> str:
    method, words = key
    arguments = [shlex.join(words)] if method == "command" else words
    return f"{method}({', '.join(map(js.stringify, arguments))})"


@dataclass(frozen=True)
class MockResponder:
    """Mocks as they were when a run began, so that later changes cannot make a mocked tool real.

    Mocks that are added later fill its gaps.
    """

    source: Mocks
    table: dict[Key, _Mock] = field(default_factory=dict)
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

    def _find(self, call: Call) -> tuple[Key, _Mock] | None:
        keys: list[Key] = [("step", (call.step,))]
        if call.tool:
            keys += [("llm", (call.step,))] if call.tool == LLM_TOOL else []
            keys += [("tool", (call.tool, str(call.action))), ("tool", (call.tool,))]
            keys += [("llm", ())] if call.tool == LLM_TOOL else []
        words = list(map(_tidy, call.argv[:32]))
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


def _call_function(key: Key, mock: _Mock, call: Call) -> Reply:
    assert mock.function
    try:
        result = mock.function(replace(call, argv=list(call.argv), args=js.plain(call.args)))
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)[1:2]
        is_ours = isinstance(error, LobsterError) or not frames
        where = "" if is_ours else f" (in `{frames[0].name}`, line {frames[0].lineno})"
        raise MockRaised(
            f"The function of mock.{_spell(key)} raised {type(error).__name__}: {error}{where}\n"
            "To make a tool fail on purpose, return `Reply(exit_code=1)`."
        ) from error
    try:
        return _reply_of(result, mock.reply, call, f"the function of mock.{_spell(key)}")
    except RequestError as error:
        raise MockRaised(error.message) from None


def _reply_of(result: object, declared: Reply, call: Call, name: str) -> Reply:
    if isinstance(result, Reply):
        return _mock_of(f"The `Reply` from {name}", result._asdict()).reply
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


mock = Mocks()
