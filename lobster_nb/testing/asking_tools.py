"""The tools of a stored case whose named steps are asked for real."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace

from lobster_nb import phrases
from lobster_nb.engine.ports import Caller, Command, Reply, Request, Response
from lobster_nb.engine.stages.gateway import TOKEN_VARIABLES, URL_VARIABLES, endpoint
from lobster_nb.engine.stages.llm import PROVIDER_URLS
from lobster_nb.errors import LobsterError
from lobster_nb.tools import replies
from lobster_nb.tools.calls import LLM_TOOL, Call, CallLog, Exchange, command_call, request_call
from lobster_nb.tools.mocked.tools import MOCK_GATEWAY, MockedTools
from lobster_nb.tools.real.tools import RealTools
from lobster_nb.tools.recorded.call_format import request_text

_BAR_WIDTH = 20


@dataclass
class Sent:
    """The real calls of one file's cases, so that none is made twice."""

    expected: int  # by the stored answers. New ones may lead to more calls, or to fewer.
    exchanges: dict[tuple[str, str], Exchange] = field(default_factory=dict)

    def show_progress(self, step: str) -> None:
        done = len(self.exchanges)
        total = max(self.expected, done + 1)
        bar = ("█" * (_BAR_WIDTH * done // total)).ljust(_BAR_WIDTH, "░")
        phrases.report(f"Asking `{step}`: {bar} {done} of {total}")


def has_failed(exchange: Exchange) -> bool:
    return exchange.reply is None or bool(exchange.reply.exit_code)


class AskingTools(MockedTools):
    """In `model_steps` only the calls of a model are real. In `whole_steps` every call is.

    If a real call fails, the case's own reply takes its place, so that a loop gets to its other items.
    """

    sent: Sent
    model_steps: Collection[str]
    whole_steps: Collection[str]
    asked: list[Exchange]  # the real calls of this case, whichever case sent them

    def execute(self, command: Command, caller: Caller) -> Reply:
        if caller.path[-1] not in self.whole_steps:
            return super().execute(command, caller)
        reveal = self.box.machine.revealed
        real = command._replace(
            argv=list(map(reveal, command.argv)),
            script=command.script and reveal(command.script),
            stdin=reveal(command.stdin),
        )
        call = command_call(command, caller)
        return self._ask(call, caller, lambda tools, caller: tools.execute(real, caller))

    def post(self, request: Request, caller: Caller) -> Response:
        call = request_call(request, caller)
        is_model = call.tool == LLM_TOOL and call.step in self.model_steps
        if not (is_model or call.step in self.whole_steps):
            return super().post(request, caller)

        def send(tools: RealTools, real_caller: Caller) -> Reply:
            return replies.as_reply(tools.post(self._addressed(request, caller), real_caller))

        return replies.as_response(self._ask(call, caller, send))

    def stand_in(self, stdin: str, caller: Caller) -> Reply | None:
        return None if caller.path[-1] in self.whole_steps else super().stand_in(stdin, caller)

    def _ask(self, call: Call, caller: Caller, send: Callable[[RealTools, Caller], Reply]) -> Reply:
        key = call.step, request_text(call)
        exchange = self.sent.exchanges.get(key)
        if exchange is None:
            self.sent.show_progress(call.step)
            exchange, log = Exchange(call, caller.path, {}, "real"), CallLog()
            tools = RealTools(log, root=self.box.root, processes=self.box.processes)
            real_caller = caller._replace(env=self.box.machine.real_environment(caller.env))
            try:
                exchange.reply = send(tools, real_caller)
            except LobsterError as error:
                exchange.failure = error.message
            if exchange.reply and not log.exchanges:  # it only printed what it was given
                return exchange.reply
            self.sent.exchanges[key] = exchange
        self.asked.append(exchange)
        if has_failed(exchange) and self.responder.claims(call):
            return self.serve(call, caller)
        self.log.exchanges.append(replace(exchange))
        if exchange.reply is None:
            raise LobsterError(exchange.failure or "")
        return exchange.reply

    def _addressed(self, request: Request, caller: Caller) -> Request:
        """A case knows no gateway, so the address and the token are this computer's."""
        reveal = self.box.machine.revealed
        if not request.url.startswith(MOCK_GATEWAY):
            token = reveal(request.token)
            if request.token_is_ambient:
                token = _first_set(TOKEN_VARIABLES)
            return request._replace(url=reveal(request.url), token=token)
        urls: Collection[str] = URL_VARIABLES
        tokens: Collection[str] = TOKEN_VARIABLES
        if request.service == "adapter":
            names = [*PROVIDER_URLS["pi"], *PROVIDER_URLS["http"]]
            urls = [name for name in names if caller.env.get(name)][:1] or names
            tokens = [name.replace("_URL", "_TOKEN") for name in urls]
        if not (url := _first_set(urls)):
            needed = " and ".join(next(iter(each)) for each in (urls, tokens))
            raise LobsterError(f"There is no model to ask. Set {needed}.")
        if request.service == "adapter":
            url = endpoint(url, "/invoke", keep_path=True)
        else:
            url = endpoint(url, "/tools/invoke")
        own = "" if request.token_is_ambient else reveal(request.token)
        return request._replace(url=url, token=own or _first_set(tokens))


def _first_set(names: Collection[str]) -> str:
    return next(filter(None, (os.environ.get(name, "").strip() for name in names)), "")
