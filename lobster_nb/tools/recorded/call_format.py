"""A call and its reply as recordings and scenarios store them."""

from __future__ import annotations

import re
import shlex
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any, Self

from pydantic import Field, model_validator

from lobster_nb.engine.ports import Cancel, Entry, Reply
from lobster_nb.errors import LobsterError
from lobster_nb.language import js
from lobster_nb.language.shell.script import plain_command
from lobster_nb.tools import replies
from lobster_nb.tools.calls import LLM_TOOL, Call, Exchange, Headers, script_argv, script_of
from lobster_nb.tools.recorded.questions import Question, question_of
from lobster_nb.tools.recorded.stored_yaml import Block, Stored
from lobster_nb.tools.recorded.wildcards import fits, tidy_json
from lobster_nb.tools.secrets import Redactor
from lobster_nb.tools.secrets.detection import is_stand_in
from lobster_nb.tools.secrets.redactor import label

# Longer output is stored as text, even if it is JSON.
_MAX_STRUCTURED_BYTES = 20_000
_LONGEST_WAIT_SECONDS = 3600
_SET_BY_THE_CLIENT = re.compile(
    r"(host|connection|content-length|transfer-encoding|accept-encoding|expect|te|date|proxy-.*"
    r"|sec-fetch-.*|x-stainless-.*): .*|accept(-language)?: (\*|\*/\*|application/json, text/plain, \*/\*)"
    r"|user-agent: (?i:curl|wget|python|node|undici|axios|go-http|ruby|libwww).*"
    r"|content-type: (application/x-www-form-urlencoded|multipart/.*)"
)
_CREDENTIAL_HEADER = re.compile(r"authorization|cookie|x-key|.*-(signature|session(-id)?)")
# A stored name becomes a path, so it must not be able to leave its folder.
_STORED_ENTRY = re.compile(r"(state)/([\w.-]+\.json)|(cache)/(llm\w*\.invoke/\w+\.json)")


class StoredCall(Stored):
    """One entry of `calls`. Its output is text (`stdout`), a value (`json`) or a model's `answer`."""

    step: str = ""
    command: str | None = None
    shell: str | None = None
    tool: str | None = None
    http: str | None = None
    action: str | None = None
    args: Any = None
    env: dict[str, str] = {}
    sends: dict[str, str] = {}  # the headers that the script set on its request
    stdin: str = ""
    stdout: str = ""
    value: Any = Field(default=js.UNDEFINED, alias="json")
    answer: Any = js.UNDEFINED
    stderr: str = ""
    exit_code: int = Field(default=0, ge=-64, lt=600)
    status: int = Field(default=replies.OK, ge=200, lt=600)
    headers: dict[str, str] = {}  # of the answer
    failure: str | None = None
    unfinished: bool = False
    concurrent: bool = False
    guarded: bool = False
    # It stands for a whole command that would really run, after this many others of its step.
    replaces_real: bool = False
    after: int = Field(default=0, ge=0)
    # In a case: a model gave this answer to this very request; and what the author holds to be right.
    real: bool = False
    right: Any = js.UNDEFINED

    @model_validator(mode="after")
    def _names_one_thing(self) -> Self:
        kinds = (self.command, self.shell, self.tool, self.http)
        named = [part for part in kinds if part is not None]
        if len(named) > 1 or not any([*named, self.step]):
            raise ValueError(
                "A call needs one of `command`, `shell`, `tool` and `http`, or else a `step`."
            )
        try:
            shlex.split(self.command or "")
        except ValueError:
            raise ValueError("A quote in `command` is never closed.") from None
        return self

    @model_validator(mode="after")
    def _request_is_sound(self) -> Self:
        if self.http is None:
            if self.model_fields_set & {"status", "headers"}:
                raise ValueError("Only a call with `http` has a `status` or `headers`.")
            return self
        if self.exit_code:
            raise ValueError("A call with `http` has a `status`, and no `exit_code`.")
        if not re.fullmatch(r"\S+ https?://\S+", self.http):
            raise ValueError("`http` should be a method and a URL, as in `GET https://a.test/`.")
        replies.header_lines({name: text.split("\n") for name, text in self.headers.items()})
        return self

    @cached_property
    def call(self) -> Call:
        if self.http:
            method, url = self.http.split(" ")
            return Call(
                self.step, stdin=self.stdin, method=method, url=url, headers=Headers(self.sends)
            )
        argv = script_argv(self.shell) if self.shell else shlex.split(self.command or "")
        args = self.args
        if self.tool and "args" not in self.model_fields_set:
            args = {}
        return Call(self.step, argv, self.stdin, self.env, self.tool, self.action, args)

    @cached_property
    def request(self) -> str:
        return self.request_of(self.call)

    @cached_property
    def heading(self) -> str:
        return heading(self.call)

    @cached_property
    def question(self) -> Question:
        return question_of(self.call)

    @property
    def is_judged(self) -> bool:
        """Whether it can be stale or wrong."""
        return self.real or self.right is not js.UNDEFINED

    @property
    def is_whole_step(self) -> bool:
        return not (self.command or self.shell or self.tool or self.http)

    @cached_property
    def reply(self) -> Reply:
        return self._reply_for(self.action)

    def _reply_for(self, action: str | None) -> Reply:
        value = self.value
        if self.answer is not js.UNDEFINED:
            value = replies.llm_result(self.answer, action)
        stdout = replies.json_text(value) if value is not js.UNDEFINED else self.stdout
        return Reply(stdout, self.stderr, self.exit_code)

    def reply_to(self, exchange: Exchange, cancel: Cancel) -> Reply:
        """Answer as the stored call was. An HTTP answer's status and headers go on the exchange."""
        # It timed out or lost a race when it was recorded, so wait for the same to happen.
        if self.unfinished:
            cancel.sleep(_LONGEST_WAIT_SECONDS)
        if self.failure:
            exchange.failure = self.failure
            raise LobsterError(self.failure)
        if not self.http:  # a model's answer may have been edited
            is_for_any = self.answer is not js.UNDEFINED and self.action is None
            reply = self._reply_for(exchange.call.action) if is_for_any else self.reply
            return replies.checked(exchange.call, reply)
        is_json = self.value is not js.UNDEFINED
        headers = replies.with_content_type(self.headers, is_json=is_json)
        body = js.well_formed(self.reply.stdout)
        return replies.respond(exchange, self.status, headers, body)

    def request_of(self, call: Call) -> str:
        """All that a tool is given, as text to compare. Of variables and headers, the stored ones."""
        lines = [request_text(call)]
        lines += [f"env: {name}={call.env.get(name, '')}" for name in self.env]
        lines += [
            f"header: {name}: {call.headers[name]}" for name in self.sends if call.headers.get(name)
        ]
        return "\n".join(lines)

    def matches(self, call: Call) -> bool:
        """Whether this is the same call, with the same input and the same stored variables."""
        if fits(self.request, self.request_of(call)):
            return True
        tidied = with_tidy_json(call)
        return (tidied != call or self._tidied != self.call) and fits(
            self.request_of(self._tidied), self.request_of(tidied)
        )

    @cached_property
    def _tidied(self) -> Call:
        return with_tidy_json(self.call)


def with_tidy_json(call: Call) -> Call:
    """The spacing of JSON and the order of its keys mean nothing to the tool that reads it."""
    return replace(call, argv=list(map(tidy_json, call.argv)), stdin=tidy_json(call.stdin))


def request_text(call: Call) -> str:
    """What is called, and its input."""
    if call.tool:
        return f"{heading(call)}\nargs: {js.stringify_sorted(call.args)}"
    return f"{heading(call)}\nstdin: {call.stdin}" if call.stdin else heading(call)


def heading(call: Call) -> str:
    """What is called, without its input. Words are not quoted, so that secrets can be found."""
    if call.url:
        return f"{call.method} {replies.with_sorted_query(call.url)}"
    if call.tool:
        return f"{call.tool} {call.action}"
    return "\x1f".join(call.argv) or f"step {call.step}"


def store_call(exchange: Exchange, redactor: Redactor) -> Block:
    """An exchange as it is written to a file, with secrets hidden and empty fields left out."""
    call = exchange.call
    script = script_of(call)
    fields: dict[str, js.Value] = {"step": call.step}
    if call.url:
        fields["http"] = redactor.text(f"{call.method} {call.url}")
        if sends := own_headers(call, redactor):
            fields["sends"] = sends
        if call.stdin:
            fields["stdin"] = redactor.text(call.stdin)
    elif call.tool:
        fields |= {"tool": call.tool, "action": call.action, "args": redactor.value(call.args)}
    else:
        argv = redactor.words(call.argv)
        # Only a secret's own characters made it a script, so in a replay it is one program.
        if script and argv[2] != script and (plain := plain_command(argv[2], call.env)):
            argv, script = redactor.words(plain), None
        kind, text = ("shell", argv[2]) if script else ("command", shlex.join(argv))
        extras = {
            kind: text,
            "env": redactor.variables(_relevant_env(exchange, script or "")),
            "stdin": redactor.text(call.stdin),
        }
        fields |= {name: value for name, value in extras.items() if value}
    if exchange.failure and not exchange.lost:
        fields["failure"] = redactor.text(exchange.failure)
    elif exchange.reply is None or exchange.lost:
        fields["unfinished"] = True
    elif call.url:
        fields |= _store_http_answer(exchange, exchange.reply.stdout, redactor)
    else:
        fields |= _store_reply(exchange.reply, call, redactor)
    marks = {"concurrent": exchange.concurrent, "guarded": exchange.guarded}
    marks["replaces_real"] = exchange.replaces_real
    return Block(fields | {name: True for name, is_set in marks.items() if is_set})


def own_headers(call: Call, redactor: Redactor) -> dict[str, str]:
    """The headers that a script set, and not its client. Only the secret in one is hidden."""
    own = {}
    for name, value in call.headers.items():
        if _SET_BY_THE_CLIENT.fullmatch(f"{name}: {value}"):
            continue
        own[name] = hidden = redactor.variables({name: value})[name]
        # These hold a credential whatever it looks like.
        scheme, _, credential = (
            hidden.rpartition(" ") if name == "authorization" else ("", "", hidden)
        )
        if _CREDENTIAL_HEADER.fullmatch(name) and not is_stand_in(credential):
            own[name] = f"{scheme} __REDACTED_{label(name).upper()}_HEADER__".lstrip()
    return own


def _relevant_env(exchange: Exchange, script: str) -> dict[str, str]:
    """What the workflow set, and the args that a script reads."""
    names = [*exchange.declared, *re.findall(r"LOBSTER_ARGS?_\w+", script)]
    env = exchange.call.env
    return {name: env[name] for name in names if name in env and name != "PATH"}


def _store_reply(reply: Reply, call: Call, redactor: Redactor) -> dict[str, js.Value]:
    """A reply's fields. Output is stored as a value only if that gives back the very same text."""
    stdout = redactor.text(reply.stdout)
    fields: dict[str, js.Value] = {"stdout": stdout} if stdout else {}
    value: js.Value = js.UNDEFINED
    if len(stdout) < _MAX_STRUCTURED_BYTES:
        value = js.parse_or_undefined(stdout)
    if value is not js.UNDEFINED and replies.json_text(value) == stdout:
        answer = replies.answer_in(value)
        is_plain_answer = call.tool == LLM_TOOL and value == replies.llm_result(answer, call.action)
        fields = {"answer": answer} if is_plain_answer else {"json": value}
    rest = {"stderr": redactor.text(reply.stderr), "exit_code": reply.exit_code}
    return fields | {name: value for name, value in rest.items() if value}


def _store_http_answer(exchange: Exchange, body: str, redactor: Redactor) -> dict[str, js.Value]:
    """The content type is left out if it is the one that `json` or `stdout` implies."""
    output = _store_reply(Reply(body), exchange.call, redactor)
    implied = replies.usual_headers(is_json="json" in output)
    headers = {name: text for name, text in exchange.headers.items() if implied.get(name) != text}
    fields: dict[str, js.Value] = {"status": exchange.status}
    if headers:
        fields["headers"] = redactor.value(headers)
    return fields | output


def store_entries(entries: Mapping[Entry, str], redactor: Redactor) -> Block:
    return Block({"/".join(entry): redactor.text(text) for entry, text in sorted(entries.items())})


def read_entries(stored: Mapping[str, str]) -> dict[Entry, str]:
    """The state and cache files that a replay starts from. Raises ValueError."""
    entries = {}
    for name, text in stored.items():
        if not _STORED_ENTRY.fullmatch(name):
            raise ValueError(f"`{name}` should name a state file, as in `state/inbox.json`.")
        store, _, file = name.partition("/")
        entries[Entry("state" if store == "state" else "cache", file)] = text
    return entries
