"""The replies that `--real-http` has fetched, which from then on serve as mocks.

Only the responder that a run starts with can send. Every path of a test gets a `refreshed` one,
which holds the replies and no way to the network, so exploring cannot send by any slip.
"""

from __future__ import annotations

import difflib
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from urllib.parse import unquote

from lobster_nb.engine.ports import Cancel, Reply
from lobster_nb.errors import FatalError, LobsterError, UnmockedError
from lobster_nb.tools import replies
from lobster_nb.tools.calls import Call, Exchange, describe
from lobster_nb.tools.mocked.mock_responder import MockResponder
from lobster_nb.tools.mocked.mocks import Mocks
from lobster_nb.tools.mocked.upstream import Upstream
from lobster_nb.tools.recorded import matchers
from lobster_nb.tools.recorded.call_format import StoredCall, heading, request_text
from lobster_nb.tools.recorded.player import Player, Rules
from lobster_nb.tools.recorded.wildcards import fits
from lobster_nb.tools.responder import Key, keys_for
from lobster_nb.tools.secrets.credentials import without_cookies
from lobster_nb.tools.secrets.detection import UUID

_MOMENT_OR_UUID = re.compile(
    rf"{UUID}|20\d\d-\d\d-\d\d([T +]\d\d((:|%3A)\d\d)+(\.\d+)?)?|\b[12]\d{{9}}(\d{{3}}|\.\d+)?\b"
)


def _same_at_another_time(stored: StoredCall, call: Call) -> bool:
    """Only the query and the body may differ, since a uuid in a path names another thing."""
    pair = stored.call, call
    paths = (describe(each).partition("?")[0] for each in pair)
    return fits(*paths) and fits(*(_MOMENT_OR_UUID.sub("", request_text(each)) for each in pair))


_EXACT = [
    matchers.in_its_step(matchers.same_call),
    matchers.same_call,
    matchers.in_its_step(_same_at_another_time),
]


@dataclass
class Fetched:
    """What one run has fetched, over what the earlier runs of its cell did."""

    earlier: Sequence[StoredCall] = ()
    own: list[StoredCall] = field(default_factory=list)
    failures: dict[str, str] = field(default_factory=dict)  # why a request has no reply
    is_whole: bool = False  # the run has not failed, so no page is missing

    @property
    def calls(self) -> list[StoredCall]:
        """A new reply replaces the old. After a whole run, so it does those of its kind."""
        what: Callable[[Call], str] = matchers.kind_of if self.is_whole else heading
        own = list(self.own)
        new = {(each.step, what(each.call)) for each in own}
        return own + [each for each in self.earlier if (each.step, what(each.call)) not in new]


class KeptReplies:
    """Answers requests from what was fetched. `patterns` are those of `--real-http`."""

    def __init__(self, fetched: Fetched, patterns: Sequence[Key], text: str) -> None:
        self.fetched = fetched
        self.patterns = patterns
        self._text = text  # of the workflow

    def refreshed(self) -> KeptReplies:
        return KeptReplies(self.fetched, self.patterns, self._text)

    @cached_property
    def _player(self) -> Player:
        """As in a case, a like request will do. But with pages missing, it would get a wrong one."""
        lasting = matchers.lasting(self._text, runs_programs=True, mocked=())
        rules = Rules(lasting if self.fetched.is_whole else _EXACT, "mocked")
        return Player(self.fetched.calls, rules, MockResponder(Mocks()))

    def is_named(self, call: Call, mock: Key | None) -> bool:
        """Whether a pattern fits the request, at least as closely as the author's mock does."""
        # A server would resolve `..`, and so could leave the pattern's path.
        if ".." in unquote(str(call.url).partition("?")[0]).replace("\\", "/").split("/"):
            return False
        closest = keys_for(call, self.patterns)[:1]
        return any(mock is None or len(key[1][1]) >= len(mock[1][1]) for key in closest)

    def claims(self, call: Call, mock: Key | None) -> bool:
        is_named = self.is_named(call, mock)
        if is_named and describe(call) in self.fetched.failures:
            return True
        return (is_named or mock is None) and self._player.find(call) is not None

    def answer(self, exchange: Exchange, mock: Key | None, cancel: Cancel) -> Reply:
        index = self._player.take(exchange.call)
        if index is None:
            raise UnmockedError(self.fetched.failures[describe(exchange.call)])
        exchange.origin = "kept"
        return self._player.calls[index].reply_to(exchange, cancel)

    def advise(self, call: Call) -> str:
        """What to add to the advice on a request that has no reply."""
        if self.is_named(call, None):
            return (
                "\n`--real-http` fits it, but the run did not make it, and a test sends nothing. "
                "If it is behind a gate, you can approve that on a cell's card and then test the cell."
            )
        spelled = [" ".join(words) for _, words in self.patterns]
        nearest = difflib.get_close_matches(describe(call).partition("?")[0], spelled, 1, 0.9)
        return "".join(f'\n`--real-http "{each}"` does not match it.' for each in nearest)


class RealRequests(KeptReplies):
    """The run's own: it sends each request that a pattern names, and keeps the reply.

    A request that the run makes again, as when it polls or retries, is sent again. A test then
    serves those replies in their order.
    """

    def __init__(
        self, fetched: Fetched, patterns: Sequence[Key], text: str, upstream: Upstream
    ) -> None:
        super().__init__(fetched, patterns, text)
        self._upstream = upstream
        self.matched: set[Key] = set()
        # The top steps that send nothing: those before `--from`, and those behind each gate
        # that was approved in advance.
        self.reused_steps: Collection[str] = ()
        self.unseen_gates: Mapping[str, str] = {}

    @cached_property
    def _player(self) -> Player:
        return Player(self.fetched.earlier, Rules(_EXACT, "mocked"), MockResponder(Mocks()))

    def claims(self, call: Call, mock: Key | None) -> bool:
        return self.is_named(call, mock) or super().claims(call, mock)

    def answer(self, exchange: Exchange, mock: Key | None, cancel: Cancel) -> Reply:
        call, step = exchange.call, exchange.path[0]
        is_named = self.is_named(call, mock)
        self.matched.update(keys_for(call, self.patterns) if is_named else ())
        try:
            if is_named and step not in self.reused_steps:
                return self._send(exchange, cancel)
            if self._player.find(call) is None:
                raise FatalError(
                    f"`{describe(call)}` comes before the step of `--from`, and no earlier run kept "
                    "its reply, so it was not sent. Run the cell without `--from`."
                )
        except LobsterError as error:
            self.fetched.failures[describe(call)] = error.message
            raise
        return super().answer(exchange, mock, cancel)

    def _send(self, exchange: Exchange, cancel: Cancel) -> Reply:
        call = exchange.call
        if gate := self.unseen_gates.get(exchange.path[0]):
            raise FatalError(
                f"`{describe(call)}` is behind `{gate}`, which was approved in advance, so it was "
                "not sent. Stand in for it with `mock.http` and leave it out of `--real-http`, or "
                "run a cell without `--answer` and `--from`, and approve once you have seen the gate."
            )
        exchange.origin = "sent"
        status, headers, body = self._upstream.send(call, cancel)
        headers = replies.with_content_type(headers, is_json=False)
        self.fetched.own.append(
            StoredCall(
                step=call.step,
                http=describe(call),
                stdin=call.stdin,
                status=status,
                headers=without_cookies(headers),
                stdout=body,
            )
        )
        return replies.respond(exchange, status, headers, body)
