"""A responder that makes chosen calls fail, or changes what they print."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Collection, Mapping
from typing import NamedTuple

from lobster_nb.engine.cancel import Cancel
from lobster_nb.engine.ports import Reply
from lobster_nb.language import js
from lobster_nb.tools import gateway_format, http_format
from lobster_nb.tools.calls import LLM_TOOL, Call, Exchange, Origin
from lobster_nb.tools.mocked.matching import Guard, Key
from lobster_nb.tools.recorded.call_format import request_text
from lobster_nb.tools.responder import Recipe, Responder

FAILURE = Reply(stderr="made to fail by the test\n", exit_code=1)
Change = Callable[[js.Value], js.Value]


class CallKey(NamedTuple):
    """Finds the same call in another run. Every retry of a call has the same key."""

    path: tuple[str, ...]
    request: str
    repeat: int


def emptied(value: js.Value) -> js.Value:
    """The value with the same keys, but with every list and text empty."""
    if isinstance(value, dict):
        return {key: emptied(item) for key, item in value.items()}
    if isinstance(value, list | str):
        return type(value)()
    return value


def quoted(value: js.Value) -> js.Value:
    """The value with quotes at the end of each text, to expose careless shell quoting."""
    if isinstance(value, dict):
        return {key: quoted(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(quoted, value))
    if isinstance(value, str):
        body = value.rstrip("\n")
        return f"{body}'\"{value[len(body) :]}"
    return value


class FaultInjector:
    """Passes calls to another responder, and tampers with the targeted ones.

    Equal calls in one step are told apart by counting them. Each attempt has its own count, so
    a retry gets the key of the call that it repeats and fails too.
    """

    def __init__(self, inner: Responder, targets: Mapping[CallKey, Change | None]) -> None:
        self._inner = inner
        self._targets = targets  # None makes the call fail
        self._repeats: Counter[object] = Counter()
        self.keys: dict[int, CallKey] = {}  # by the id of the exchange

    @property
    def origin(self) -> Origin:
        return self._inner.origin

    @property
    def programs(self) -> Collection[str]:
        return self._inner.programs

    @property
    def prefixes(self) -> Collection[tuple[str, ...]]:
        return self._inner.prefixes

    @property
    def sandbox(self) -> Recipe | None:
        return self._inner.sandbox

    @property
    def guards(self) -> Mapping[Key, Guard]:
        return self._inner.guards

    @property
    def allowed(self) -> Collection[str]:
        return self._inner.allowed

    def replaces(self, call: Call) -> bool:
        return self._inner.replaces(call)

    def claims(self, call: Call) -> bool:
        return self._inner.claims(call)

    def advise(self, call: Call, *, is_local: bool = False) -> str:
        return self._inner.advise(call, is_local=is_local)

    def answer(self, exchange: Exchange, cancel: Cancel) -> Reply:
        call = exchange.call
        where = exchange.path, request_text(call)
        self._repeats[where, call.attempt] += 1
        key = self.keys[id(exchange)] = CallKey(*where, self._repeats[where, call.attempt])
        if key not in self._targets:
            return self._inner.answer(exchange, cancel)
        change = self._targets[key]
        if change is None and call.url:
            headers = http_format.usual_headers(is_json=False)
            return http_format.respond(exchange, http_format.SERVER_ERROR, headers, FAILURE.stderr)
        if change is None:
            return FAILURE
        return _changed(self._inner.answer(exchange, cancel), call, change)


def _changed(reply: Reply, call: Call, change: Change) -> Reply:
    """Change the data in a reply: its JSON, a model's answer, or else its plain text."""
    value = js.parse_or_undefined(reply.stdout)
    if reply.exit_code or value is js.UNDEFINED:
        return reply._replace(stdout=change(reply.stdout))
    if call.tool != LLM_TOOL:
        return reply._replace(stdout=gateway_format.json_text(change(value)))
    answer = gateway_format.llm_result(change(gateway_format.answer_in(value)), call.action)
    changed = gateway_format.checked(call, Reply(gateway_format.json_text(answer)))
    if changed.exit_code:  # the schema rules that answer out
        return reply
    return changed
