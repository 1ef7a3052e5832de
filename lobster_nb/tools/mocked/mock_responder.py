"""Answering the calls of a run from a set of mocks."""

from __future__ import annotations

import traceback
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace

from lobster_nb.diffs import shared_length
from lobster_nb.engine.cancel import Cancel
from lobster_nb.engine.ports import Entry, Reply
from lobster_nb.errors import FatalError, LobsterError, RequestError
from lobster_nb.language import js
from lobster_nb.language.gateway_tools import tool_as_program
from lobster_nb.tools import http_format
from lobster_nb.tools.calls import LLM_TOOL, Call, Exchange, Origin, describe
from lobster_nb.tools.gateway_format import checked, json_text, llm_result
from lobster_nb.tools.mocked.advice import Setting, mock_advice, other_mocks_advice, sandbox_advice
from lobster_nb.tools.mocked.matching import Guard, Key, guards_on, keys_for
from lobster_nb.tools.mocked.mocks import Mock, Mocks, mock_of, spell_key
from lobster_nb.tools.responder import Recipe
from lobster_nb.tools.secrets import Redactor
from lobster_nb.tools.values import to_value
from lobster_nb.tools.waiting import wait_for

_LONGEST_SHOWN = 200


class MockRaised(FatalError):
    """A mock's own function failed, which no workflow should swallow."""


@dataclass(frozen=True)
class MockResponder:
    """Mocks as they were when a run began, so that later changes cannot make a mocked tool real.

    Mocks that are added later fill its gaps.

    It reads the private fields of `Mocks`, which have no accessors because that class is public.
    """

    source: Mocks
    table: dict[Key, Mock] = field(default_factory=dict)
    allowed_at_start: frozenset[str] = frozenset()
    sandbox: Recipe | None = None
    guards: Mapping[Key, Guard] = field(default_factory=dict)
    origin: Origin = "mocked"
    setting: Setting = field(default_factory=Setting)  # for advice

    def refreshed(self) -> MockResponder:
        """With the mocks as they are now, keeping any that have been cleared."""
        table = self.table | self.source._table
        sandbox = self.source._sandbox or self.sandbox
        guards = {**self.guards, **self.source._guards}
        allowed = frozenset(self.allowed)
        return MockResponder(self.source, table, allowed, sandbox, guards, setting=self.setting)

    @property
    def state(self) -> dict[Entry, str]:
        return self.source._state

    @property
    def allowed(self) -> Collection[str]:
        return self.allowed_at_start | self.source._allowed

    @property
    def programs(self) -> Collection[str]:
        return {words[0] for words in self.prefixes}

    @property
    def prefixes(self) -> Collection[tuple[str, ...]]:
        return {words for method, words in self.source._table | self.table if method == "command"}

    @property
    def needs_sandbox(self) -> bool:
        """Only a sandbox's proxy can bring a request to its mock."""
        return any(method == "http" for method, _ in self.table)

    def replaces(self, call: Call) -> bool:
        return ("step", (call.step,)) in self.table or ("step", (call.step,)) in self.source._table

    def claims(self, call: Call) -> bool:
        return self._find(call) is not None

    def _find(self, call: Call) -> tuple[Key, Mock] | None:
        """The mock that fits best. Any that the run began with wins over one added later."""
        for table in (self.table, self.source._table):
            for key in keys_for(call, table):
                if key in table:
                    return key, table[key]
        return None

    def answer(self, exchange: Exchange, cancel: Cancel) -> Reply:
        """The reply of the best mock. A function gets a thread, so a timeout can end the wait."""
        call, found = exchange.call, self._find(exchange.call)
        if found is None:
            raise FatalError(self.advise(call))
        key, mock = found
        exchange.guarded = any(guards_on(call, self.guards).values())
        reply = mock.reply
        if mock.function:
            reply = wait_for(lambda: _call_function(key, mock, call), cancel)
        if call.url:
            return _as_http(reply, mock, exchange)
        if call.tool == LLM_TOOL:
            return checked(call, _as_llm(reply, key, call))
        return reply

    def advise(self, call: Call, *, is_local: bool = False) -> str:
        """The message for an unmocked call, with the line to add, and those for other calls."""
        others = other_mocks_advice(call, self, self.setting)
        if call.url:
            request = f"{call.method} {_url_to_suggest(call.url, Redactor(call.env))}"
            line = self.setting.line(f"http({js.stringify(request)}, json={{}})")
            return f"`{_shown(call)}` is not mocked, so it was not sent. Add:\n{line}{others}"
        if call.argv and not is_local and (mistake := tool_as_program(call.argv[0])):
            return mistake
        advice = mock_advice(call, self.setting)
        if is_local and self.sandbox is None:
            advice = sandbox_advice(call, self.setting)
        return f"`{_shown(call)}` is not mocked, so it was not run. Add:\n{advice}{others}"


def _shown(call: Call) -> str:
    """Cut only between words: the run's redactor reads this later, and would miss half a secret."""
    text = Redactor(call.env).text(describe(call))
    if len(text) <= _LONGEST_SHOWN:
        return text
    whole_words = text[: _LONGEST_SHOWN + 1].rpartition(" ")[0]
    return f"{whole_words} …".lstrip()


def _url_to_suggest(url: str, redactor: Redactor) -> str:
    """Without its query, and cut before any secret, since a placeholder would match nothing."""
    scheme, _, host, path = url.partition("?")[0].split("/", 3)
    before_secret = path[: shared_length(path, redactor.text(path))]
    return f"{scheme}//{host}/{before_secret}"


def _call_function(key: Key, mock: Mock, call: Call) -> Reply:
    """Run a mock's function on a copy of the call, so that it cannot change the log."""
    assert mock.function
    try:
        result = mock.function(replace(call, argv=list(call.argv), args=js.plain(call.args)))
    except (Exception, SystemExit) as error:
        # The first frame is ours, and the second is the user's function.
        frames = traceback.extract_tb(error.__traceback__)[1:2]
        where = ""
        if frames and not isinstance(error, LobsterError):
            where = f" (in `{frames[0].name}`, line {frames[0].lineno})"
        raise MockRaised(
            f"The function of mock.{spell_key(key)} raised {type(error).__name__}: {error}{where}\n"
            "To make a tool fail on purpose, return `Reply(exit_code=1)`."
        ) from error
    try:
        return _reply_of(result, mock.reply, call, f"the function of mock.{spell_key(key)}")
    except RequestError as error:
        raise MockRaised(error.message) from None


def _reply_of(result: object, declared: Reply, call: Call, name: str) -> Reply:
    """What a function returned, as a reply. Text is a program's output, and the rest is JSON."""
    if isinstance(result, Reply):
        return mock_of(f"The `Reply` from {name}", result._asdict()).reply
    if not call.tool and (result is None or isinstance(result, str)):
        return declared._replace(stdout=result or "")
    return declared._replace(stdout=json_text(to_value(result, f"The result of {name}")))


def _as_http(reply: Reply, mock: Mock, exchange: Exchange) -> Reply:
    """A function's exit code is a status. Any other code but 0 just asks for a failure."""
    status = mock.status
    if reply.exit_code in http_format.STATUSES:
        status = int(reply.exit_code)
    elif reply.exit_code:
        status = http_format.SERVER_ERROR
    is_json = js.parse_or_undefined(reply.stdout) is not js.UNDEFINED
    headers = http_format.with_content_type(mock.headers, is_json=is_json)
    return http_format.respond(exchange, status, headers, js.well_formed(reply.stdout))


def _as_llm(reply: Reply, key: Key, call: Call) -> Reply:
    """Wrap a mocked answer as the model's tool would, unless the mock gave the whole result."""
    if reply.exit_code:
        return reply
    answer = js.parse_or_undefined(reply.stdout)
    if answer is js.UNDEFINED:
        return Reply(stderr="the mocked answer is not JSON", exit_code=1)
    is_whole_result = (
        key[0] == "tool" and isinstance(answer, dict) and answer.keys() & {"details", "usage"}
    )
    if is_whole_result:
        return reply
    return Reply(json_text(llm_result(answer, call.action)))
