"""Mocks: what a run gets in place of its tools."""

from __future__ import annotations

import os
import shlex
from collections import ChainMap
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar, overload

from lobster_nb.engine.ports import Entry, Reply
from lobster_nb.errors import RequestError
from lobster_nb.language import js
from lobster_nb.language.vocabulary import tool_as_program
from lobster_nb.tools import replies
from lobster_nb.tools.calls import LLM_TOOL, Call
from lobster_nb.tools.replies import json_text, tool_result
from lobster_nb.tools.responder import Guard, Key, Recipe, tidy_word
from lobster_nb.tools.values import to_value

Function = TypeVar("Function", bound=Callable[[Call], Any])


@dataclass(frozen=True)
class Mock:
    """A fixed reply, or a function whose result becomes the reply's output."""

    reply: Reply
    function: Callable[[Call], Any] | None = None
    # Only for HTTP.
    status: int = replies.OK
    headers: Mapping[str, str] = field(default_factory=dict)


class _Decorator:
    """What registering a mock returns, so that the same line can decorate a function."""

    def __init__(self, table: dict[Key, Mock], key: Key) -> None:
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
    reach the call unless the nearest gate before it was approved. `guarded="GATE"` names the gate.
    """

    def __init__(self) -> None:
        self._table: dict[Key, Mock] = {}
        # Apart from the replies, so that no later mock can take a guard away by accident.
        self._guards: dict[Key, Guard] = {}
        self._allowed: set[str] = set()
        # What each cell has saved, in the order in which the cells first ran.
        self._state: dict[object, dict[Entry, str]] = {}
        self._fetched: dict[object, Any] = {}  # by cell: the `Fetched` of its `--real-http`
        self._sandbox: Recipe | None = None
        self._included: set[str] = set()
        self._env: dict[str, str] = {}

    def command(self, prefix: str, **reply: Any) -> _Decorator:
        """Stand in for programs whose command line starts with these words."""
        words = words_of(prefix)
        if not words:
            raise RequestError('A mock needs the first words of a command, such as "inbox list".')
        return self._add(("command", words), reply)

    def tool(self, name: str, action: str | None = None, **reply: Any) -> _Decorator:
        """Stand in for a gateway tool, or for one of its actions.

        `details=` is the tool's value, which comes wrapped as a real gateway wraps it, in
        `{content, details}`. `json=` is the whole reply.
        """
        if "details" in reply:
            reply = _with_details_wrapped(name, reply)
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

    def http(self, request: str, **reply: Any) -> _Decorator:
        """Stand in for HTTP requests with this method, path prefix and query. It needs `sandbox`.

        The answer is `json=` or `stdout=` (text or bytes), with `status=` and `headers=`.
        """
        example = 'as in `mock.http("GET https://api.shop.test/orders", json=[])`'
        if not isinstance(request, str):
            raise RequestError(f"mock.http needs a method and a URL as text, {example}.")
        try:
            method, url = replies.split_request(request)
            key = "http", (method, replies.tidy_url(url))
        except ValueError as error:
            raise RequestError(
                f"mock.http cannot use {js.stringify(request)}: {error}. Write it {example}."
            ) from None
        return self._register(key, _http_mock_of(f"mock.{spell_key(key)}", reply), reply)

    def guard(self, prefix: str, *, gate: str | None = None) -> None:
        """Declare that these calls need an approval, whether they are mocked or really run.

        The prefix is the first words of a command, a gateway tool, or a method and a URL. With
        `gate`, that very gate must have been approved.
        """
        words = words_of(prefix)
        if not words:
            raise RequestError('A guard needs the first words of a command, such as "git push".')
        key = "guard", words
        with suppress(ValueError):  # it is no request
            method, url = replies.split_request(prefix)
            key = "http", (method, replies.tidy_url(url))
        self._guards[key] = _checked_guard(js.coalesce(gate, True), "mock.guard", "gate")

    def allow(self, *programs: str) -> None:
        """Let these programs run without a mock, or the commands that start so, as in `"git diff"`.

        Their writes are thrown away, and they have no network.
        """
        for each in programs:
            if not isinstance(each, str) or (
                " " in each and "/" not in each and not words_of(each)
            ):
                raise RequestError(
                    "Name each program or the first words of a command, "
                    'as in `mock.allow("make", "git diff")`.'
                )
            if mistake := tool_as_program(each):
                is_llm = each.startswith("llm")
                way = "mock.llm(json=…)" if is_llm else f'mock.tool("{each}", details=…)'
                raise RequestError(
                    f"{mistake.partition('. ')[0]}, so it cannot be allowed. Stand in for it with "
                    f"`{way}`, or call it for real with `--real`."
                )
        self._allowed.update(map(tidy_word, programs))

    def sandbox(self, *, files: Mapping[str, str] | None = None, setup: str | None = None) -> None:
        """Let the programs that are not mocked really run, with their writes thrown away.

        Each run starts from what a clone would have. `files` maps more paths to their text, and
        `setup` is shell text that then runs before the first step.
        """
        if not isinstance(setup, str | None):
            raise RequestError("mock.sandbox needs shell text in `setup=`.")
        self._sandbox = Recipe(_checked_files(js.coalesce(files, {})), setup or "")

    def include(self, *paths: str | os.PathLike[str]) -> None:
        """Put these real files or folders in the box too, although a clone would not have them.

        A case stores their paths and never their contents, so it passes only where they exist.
        """
        for path in paths:
            if not isinstance(path, str | os.PathLike) or not os.fspath(path):
                raise RequestError(
                    'mock.include needs paths, as in `mock.include("data/orders.db")`.'
                )
        self._included.update(os.path.normpath(path) for path in paths)

    def env(self, **values: str) -> None:
        """Give the run these variables, as the gateway would. A case stores them as they are."""
        for name, value in values.items():
            if isinstance(value, bool) or not isinstance(value, str | int | float | os.PathLike):
                raise RequestError(f'mock.env needs text for {name}, as in `mock.env({name}="1")`.')
            if not name or "=" in name or "\0" in f"{name}{value}":
                raise RequestError(f"mock.env cannot set {name!r}: no variable can hold that.")
            if name in ("HOME", "TMPDIR", "PWD"):
                raise RequestError(
                    f"A run has its own {name}, so mock.env cannot set it. Put files there with "
                    "`mock.sandbox(files=…)` or `mock.include`."
                )
        self._env |= {name: js.well_formed(str(value)) for name, value in values.items()}

    def clear(self) -> None:
        """Forget all that these methods were given, the mocked state and the kept replies."""
        self._included.clear()
        self._env.clear()
        self._table.clear()
        self._guards.clear()
        self._allowed.clear()
        self._state.clear()
        self._fetched.clear()
        self._sandbox = None

    def __repr__(self) -> str:
        return f"Mocks({', '.join(spell_key(key) for key in self._table)})"

    @property
    def _is_empty(self) -> bool:
        given = self._table, self._guards, self._allowed, self._sandbox, self._included, self._env
        return not any(given)

    def _state_for(self, cell: object, *, goes_on: bool) -> ChainMap[Entry, str]:
        """A run sees what the cells before its own have saved, so a rerun starts as its first did.

        A run with no cell always goes on from all that was saved.
        """
        if cell is None:
            last = next(reversed(self._state), None)
            cell = last if isinstance(last, int) else len(self._state)
            goes_on = True
        self._state[cell] = self._state.get(cell, {}) if goes_on else {}
        layers = list(self._state.values())[: list(self._state).index(cell) + 1]
        return ChainMap(*reversed(layers))

    def _add(self, key: Key, given: dict[str, Any]) -> _Decorator:
        if not all(isinstance(name, str) for name in key[1]):
            raise RequestError(f"mock.{key[0]} takes a name as text, and its reply as `json=`.")
        return self._register(key, mock_of(f"mock.{spell_key(key)}", given), given)

    def _register(self, key: Key, made: Mock, given: dict[str, Any]) -> _Decorator:
        if "guarded" in given:
            self._guards[key] = _checked_guard(
                given["guarded"], f"mock.{spell_key(key)}", "guarded"
            )
        self._table[key] = made
        return _Decorator(self._table, key)


def _with_details_wrapped(tool: str, given: dict[str, Any]) -> dict[str, Any]:
    """The keywords of a tool's reply, with `details=` turned into the `json=` that it stands for."""
    name = f"mock.tool({tool!r})".replace("'", '"')
    for key in ("json", "stdout"):
        if key in given:
            raise RequestError(f"{name} takes `details=` or `{key}=`, not both.")
    details = to_value(given.pop("details"), f"The reply of {name}")
    if tool == LLM_TOOL and js.field(details, "json") is js.UNDEFINED:
        raise RequestError(
            f'{name} has the model\'s answer in `details={{"json": …}}`. '
            "Write that, or `mock.llm(json=…)`."
        )
    return {**given, "json": tool_result(tool, details)}


def _checked_guard(given: object, name: str, keyword: str) -> Guard:
    if isinstance(given, bool):
        return given
    if isinstance(given, str | int) and given:  # inline gates are numbered
        return str(given)
    raise RequestError(f"{name} needs True or the id of a gate in `{keyword}=`.")


def _checked_files(given: object) -> dict[str, str]:
    example = 'as in `files={"in/orders.csv": "id,total\\n"}`'
    if not isinstance(given, Mapping):
        raise RequestError(f"mock.sandbox needs a mapping of paths to text, {example}.")
    for path, text in given.items():
        if not (isinstance(path, str | os.PathLike) and str(path) and isinstance(text, str)):
            raise RequestError(f"mock.sandbox needs a path and its text for {path!r}, {example}.")
    return {os.fspath(path): js.well_formed(text) for path, text in given.items()}


def mock_of(name: str, given: dict[str, Any]) -> Mock:
    """Check the keywords of a reply, and make the mock. `name` is for messages."""
    kinds = {"json": object, "stdout": str, "stderr": str, "exit_code": int, "guarded": object}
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
    return Mock(Reply(stdout, given.get("stderr", ""), given.get("exit_code", 0)))


def _http_mock_of(name: str, given: dict[str, Any]) -> Mock:
    keywords = ("json", "stdout", "status", "headers", "guarded")
    for key in given:
        if key not in keywords:
            raise RequestError(f"{name} takes no `{key}=`. It takes {'=, '.join(keywords)}=.")
    status, headers = given.pop("status", replies.OK), given.pop("headers", {})
    if not isinstance(status, int) or status not in replies.STATUSES:
        raise RequestError(f"{name} needs a number from 200 to 599 in `status=`.")
    try:
        headers = replies.header_lines(headers)
    except ValueError as error:
        raise RequestError(f"{name} cannot send its `headers=`. {error}") from None
    if isinstance(given.get("stdout"), bytes):
        given["stdout"] = replies.as_text_body(given["stdout"])
        if not any(name.lower() == "content-type" for name in headers):
            headers["Content-Type"] = "application/octet-stream"
    if "json" in given or "stdout" in given:
        headers = replies.with_content_type(headers, is_json="json" in given)
    return replace(mock_of(name, given), status=int(status), headers=dict(headers))


def words_of(prefix: object) -> tuple[str, ...]:
    """The first words of a command, as mocks match them. None at all if it is no such text."""
    if not isinstance(prefix, str):
        return ()
    try:
        return tuple(map(tidy_word, shlex.split(prefix)))
    except ValueError:  # a quote is never closed
        return ()


def is_named(argv: Sequence[str], allowed: Iterable[str]) -> bool:
    """Whether a command starts as one of the texts given to `allow`. A name fits any path to it."""
    names = {tidy_word(argv[0]), os.path.basename(argv[0])}
    arguments = tuple(map(tidy_word, argv[1:]))
    for text in allowed:
        if text in names:  # which may be a path with a space in it
            return True
        prefix = words_of(text)
        if prefix and prefix[0] in names and arguments[: len(prefix) - 1] == prefix[1:]:
            return True
    return False


def spell_key(key: Key) -> str:
    """A mock as the user would register it, such as `command("inbox list")`."""
    method, words = key
    if method in ("command", "guard"):
        words = (shlex.join(words),)
    elif method == "http":
        words = (" ".join(words),)
    return f"{method}({', '.join(map(js.stringify, words))})"


mock = Mocks()


def chosen_mocks(given: object) -> Mocks:
    """The mocks that a user gave, or the default ones if they gave none."""
    if given is None:
        return mock
    if not isinstance(given, Mocks):
        raise RequestError(f"The mocks should be a `Mocks`, not a {type(given).__name__}.")
    return given
