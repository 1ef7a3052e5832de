"""Answering the calls of a run from a set of mocks, and advising on those that have none."""

from __future__ import annotations

import difflib
import os
import re
import shlex
import shutil
import traceback
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import takewhile
from pathlib import Path
from typing import Protocol

from lobster_nb.engine.ports import Cancel, Reply
from lobster_nb.errors import FatalError, LobsterError, RequestError
from lobster_nb.language import js
from lobster_nb.language.shell.interpreters import language_of
from lobster_nb.language.vocabulary import tool_as_program
from lobster_nb.phrases import shared_length
from lobster_nb.tools import replies
from lobster_nb.tools.calls import ADAPTER_ACTION, LLM_TOOL, Call, Exchange, Origin, describe
from lobster_nb.tools.mocked.mocks import Mock, Mocks, mock_of, spell_key
from lobster_nb.tools.real.processes import wait_for
from lobster_nb.tools.replies import checked, json_text, llm_result
from lobster_nb.tools.responder import Guard, Key, Recipe, Responder, guards_on, keys_for
from lobster_nb.tools.secrets import Redactor
from lobster_nb.tools.values import to_value

# What to tell the author about a call that has no mock. The first line given is the one to paste.


# A mock of one of these would test nothing, so none is offered.
_FILE_UTILITIES = re.compile(
    r"\.|source|chmod|cp|dd|g(un)?zip|install|ln|mkdir|mv|rm|rmdir|split|tar|touch|truncate|(un)?zip"
)
_SCRIPT_NAME = re.compile(r"[^-\s]\S*\.(py|[cm]?js|ts|pl|rb|sh|bash)")
SUBCOMMAND = re.compile(r"[A-Za-z_./][\w./:-]*")
_MOST_LINES = 12
_HOST = 2  # its place in a request, after the method and the scheme
_HTTP_CLIENTS = ("curl", "wget")
# These exist to reach other machines or services, which no sandbox lets them do.
_REACHES_OUT = re.compile(
    r"(aws|az|docker|gcloud|gh|kubectl|openclaw|scp|ssh|git (clone|fetch|ls-remote|pull|push))( |$)"
)
_CURL_METHODS = {"HEAD": "I|--head", "GET": "G|--get", "PUT": "T|--upload-file"}
_SENDS_A_BODY = re.compile(r"-[sSfLk]*[dF]|--(data|form|json|post-)")


@dataclass(frozen=True)
class Setting:
    """Where the advice will be pasted, and what the workflow expects of a reply."""

    variable: str = "mock"  # the name of the run's mocks
    needs_import: bool = False
    reply_for: Callable[[Call], js.Value] | None = None  # it may give UNDEFINED
    # The methods that would mock the workflow's other calls.
    missing_besides: Callable[[Call, Responder], list[str]] | None = None
    has_real_flag: bool = True

    def line(self, *methods: str) -> str:
        """One indented line of Python that makes these calls on the mocks."""
        statements = [f"{self.variable}.{method}" for method in methods]
        if self.needs_import:
            statements.insert(0, "from lobster_nb import mock")
        return f"    {'; '.join(statements)}"

    def reply(self, call: Call, otherwise: str) -> str:
        """The keyword argument that gives the call its reply."""
        value = self.reply_for(call) if self.reply_for else js.UNDEFINED
        if value is js.UNDEFINED:
            return otherwise
        if call.tool and call.tool != LLM_TOOL:
            return f"details={as_python(value)}"
        return f"json={as_python(value)}"


def as_python(value: js.Value) -> str:
    """A JSON value as a Python literal, in double quotes like the rest of the line."""
    if isinstance(value, dict):
        entries = [f"{js.stringify(name)}: {as_python(part)}" for name, part in value.items()]
        return f"{{{', '.join(entries)}}}"
    if isinstance(value, list):
        return f"[{', '.join(map(as_python, value))}]"
    if value is None or isinstance(value, bool):
        return repr(value)
    return js.stringify(value)


def is_local(argv: Sequence[str], cwd: Path, path: str) -> bool:
    """Whether a sandbox could run this command, since its program and its script are here."""
    name = os.path.basename(argv[0])
    if argv[0] in (".", "source", "kill"):
        return True
    if _REACHES_OUT.match(" ".join([name, *argv[1:2]])):
        return False
    if language_of(name):
        script = next(filter(_SCRIPT_NAME.fullmatch, argv[1:3]), None)
        if script and not os.path.exists(cwd / script):
            return False
    if "/" in argv[0]:
        return os.path.isfile(cwd / argv[0])
    return shutil.which(name, path=path) is not None


def nearest_script(path: Path, root: Path) -> Path | None:
    """A file of a like name, beside the missing one or in a usual folder for scripts."""
    known: dict[str, Path] = {}
    for folder in (root / "bin", root / "scripts", root, path.parent):
        with suppress(OSError, ValueError):
            known |= {each.name: each for each in folder.iterdir() if each.is_file()}
    for name in difflib.get_close_matches(path.name, known, n=1):
        return known[name]
    return None


def mock_advice(call: Call, setting: Setting) -> str:
    """The way out that fits any call."""
    advice = setting.line(mock_method(call, setting))
    if setting.has_real_flag:
        advice += "\nor use real tools with `--real`."
    return advice


def sandbox_advice(call: Call, setting: Setting) -> str:
    """The ways out for a local program, when the sandbox is off."""
    name = os.path.basename(call.argv[0])
    lines = ["sandbox()"]
    purpose = "to run it with its writes thrown away."
    if name in _HTTP_CLIENTS:
        request = _request_of(call.argv)
        if request is None:
            return mock_advice(call, setting)
        lines.append(f"http({js.stringify(request)}, json={{}})")
        purpose = "to run it and answer its request."
    advice = f"{setting.line(*lines)}\n{purpose}"
    if _FILE_UTILITIES.fullmatch(name):
        return advice
    return f"{advice} Or stand in for the program:\n{mock_advice(call, setting)}"


def mock_method(call: Call, setting: Setting) -> str:
    """The call of a `Mocks` method that stands in for this call, as Python text."""
    if call.tool == LLM_TOOL:
        return f"llm({js.stringify(call.step)}, {setting.reply(call, 'json={}')})"
    if call.tool:
        return f"tool({js.stringify(call.tool)}, {setting.reply(call, 'details={}')})"
    reply = "json=[]" if "--json" in call.argv else 'stdout=""'
    prefix = shlex.join(suggested_words(call))
    return f"command({js.stringify(prefix)}, {setting.reply(call, reply)})"


def could_be_a_program(word: str) -> bool:
    """Not so for what a slip leaves at the start of a command, such as `{{` or `--json`."""
    name = os.path.basename(word)
    return "{{" not in word and bool(re.fullmatch(r"[\w.@+][\w.@+,:= -]*(?<![.,:])", name))


def suggested_words(call: Call) -> list[str]:
    """The program and the words that look like subcommands, and none that looks like data."""
    return [*call.argv[:1], *takewhile(SUBCOMMAND.fullmatch, call.argv[1:3])]


def other_mocks_advice(call: Call, responder: Responder, setting: Setting) -> str:
    """More lines for the message, so that one attempt shows all that is missing. It may be empty."""
    methods = setting.missing_besides(call, responder) if setting.missing_besides else []
    if not methods:
        return ""
    lines = ["", "The workflow needs these mocks too:", *map(setting.line, methods[:_MOST_LINES])]
    if len(methods) > _MOST_LINES:
        lines.append(f"and {len(methods) - _MOST_LINES} more.")
    lines.append("`%lobster mocks NAME` or `lobster-nb mocks PATH` writes them all.")
    return "\n".join(lines)


def is_near_request(known: str, made: str) -> bool:
    """Whether two requests, each as `METHOD URL`, differ by one slip or only in their queries.

    All the URLs of one API look alike, so they are compared part by part. `known` may be a prefix.
    """
    ours, theirs = (
        re.split(r"[ /]+", each.partition("?")[0].strip("/ ")) for each in (known, made)
    )
    slips = [
        (place, one, other)
        for place, (one, other) in enumerate(zip(ours, theirs, strict=False))
        if one != other
    ]
    if len(slips) + max(0, len(ours) - len(theirs)) > 1:
        return False
    for place, one, other in slips:
        likeness = difflib.SequenceMatcher(None, one.lower(), other.lower()).ratio()
        if place == _HOST:
            return likeness >= 0.85
        if place > _HOST:
            are_ids = one.isdigit() and other.isdigit()
            return are_ids or likeness >= 0.7 or other.startswith(one) or one.startswith(other)
    return True


def _request_of(argv: Sequence[str]) -> str | None:
    """The method and URL of a curl or wget command, without a password or a query."""
    urls = (re.match(r"(?:--url=)?(https?://)(?:[^/?#]*@)?([^?#\s]+)", word) for word in argv)
    url = next(filter(None, urls), None)
    return None if url is None else f"{_method_of(argv)} {url[1]}{url[2]}"


def _method_of(argv: Sequence[str]) -> str:
    if named := re.search(r"\0(?:-[sSfLk]*X|--request|--method)[\0=]?(\w+)", "\0".join(argv)):
        return named[1].upper()
    if os.path.basename(argv[0]) == "curl":
        for method, options in _CURL_METHODS.items():
            if any(re.fullmatch(f"-[sSfLk]*{options}", word) for word in argv):
                return method
    return "POST" if any(map(_SENDS_A_BODY.match, argv)) else "GET"


_LONGEST_SHOWN = 200
_FENCE = re.compile(r"(?is)\s*```(?:json)?(.*)```\s*")


class MockRaised(FatalError):
    """A mock's own function failed, which no workflow should swallow."""


class Requests(Protocol):
    """What `--real-http` answers. `mock` is the key of the author's own mock for a request."""

    def refreshed(self) -> Requests:
        """With no reply used yet, and unable to send."""

    def claims(self, call: Call, mock: Key | None) -> bool: ...

    def answer(self, exchange: Exchange, mock: Key | None, cancel: Cancel) -> Reply: ...

    def advise(self, call: Call) -> str: ...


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
    included: frozenset[str] = frozenset()
    env: Mapping[str, str] = field(default_factory=dict)
    requests: Requests | None = None

    def refreshed(self) -> MockResponder:
        """With the mocks as they are now, keeping any that have been cleared."""
        table = self.table | self.source._table
        sandbox = self.source._sandbox or self.sandbox
        guards = {**self.guards, **self.source._guards}
        allowed = frozenset(self.allowed)
        included, env = self.included | self.source._included, {**self.env, **self.source._env}
        return replace(
            self,
            table=table,
            allowed_at_start=allowed,
            sandbox=sandbox,
            guards=guards,
            included=included,
            env=env,
            requests=self.requests and self.requests.refreshed(),
        )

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
        found = self._find(call)
        return found is not None or self._is_fetched(call, None)

    def _is_fetched(self, call: Call, mock: Key | None) -> bool:
        return bool(self.requests and call.url and self.requests.claims(call, mock))

    def _find(self, call: Call) -> tuple[Key, Mock] | None:
        """The mock that fits best. Any that the run began with wins over one added later."""
        for table in (self.table, self.source._table):
            for key in keys_for(call, table):
                if key in table:
                    return key, table[key]
        return None

    def has_function_for(self, call: Call) -> bool:
        found = self._find(call)
        return bool(found and found[1].function)

    def answer(self, exchange: Exchange, cancel: Cancel) -> Reply:
        """The reply of the best mock. A function gets a thread, so a timeout can end the wait."""
        call, found = exchange.call, self._find(exchange.call)
        exchange.guarded = any(guards_on(call, self.guards).values())
        closest = found[0] if found else None
        if self.requests and self._is_fetched(call, closest):
            return self.requests.answer(exchange, closest, cancel)
        if found is None:
            raise FatalError(self.advise(call))
        key, mock = found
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
            known = {" ".join(words): (kind, words) for kind, words in self.table if kind == "http"}
            close = [each for each in known if is_near_request(each, f"{call.method} {call.url}")]
            for near in difflib.get_close_matches(describe(call), close, n=1, cutoff=0):
                others = f"\nThe nearest is `mock.{spell_key(known[near])}`.{others}"
            if self.requests:
                others = self.requests.advise(call) + others
            elif call.method == "GET":
                flag = f"--real-http {js.stringify(request)}"
                others = f"\nor send it once and keep its reply, with `{flag}`.{others}"
            return f"`{_shown(call)}` is not mocked, so it was not sent. Add:\n{line}{others}"
        if call.argv and not is_local and (mistake := tool_as_program(call.argv[0])):
            return mistake
        if call.argv and call.argv[0].startswith("--"):
            return (
                f"The shell's own `exec` took `{call.argv[0]}` for a program. For Lobster's `exec` "
                "stage, write `pipeline:` in place of `run:` or `command:`."
            )
        if call.argv and call.argv[0] != "." and not could_be_a_program(call.argv[0]):
            name = Redactor(call.env).text(call.argv[0])
            advice = "Correct the start of that command."
            if "{{" in name:
                advice = (
                    "Lobster leaves `{{ }}` as it is. Write `${arg}`, or `$NAME` for a variable."
                )
            return f"The shell took `{name}` for the name of a program. {advice}"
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
    if before_secret != path:  # a prefix ends at a whole segment
        before_secret = before_secret.rpartition("/")[0]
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
    if isinstance(result, bytes) and call.url:
        return declared._replace(stdout=replies.as_text_body(result))
    if isinstance(result, Reply):
        return mock_of(f"The `Reply` from {name}", result._asdict()).reply
    if not call.tool and (result is None or isinstance(result, str)):
        return declared._replace(stdout=result or "")
    return declared._replace(stdout=json_text(to_value(result, f"The result of {name}")))


def _as_http(reply: Reply, mock: Mock, exchange: Exchange) -> Reply:
    """A function's exit code is a status. Any other code but 0 just asks for a failure."""
    status = mock.status
    if reply.exit_code in replies.STATUSES:
        status = int(reply.exit_code)
    elif reply.exit_code:
        status = replies.SERVER_ERROR
    is_json = js.parse_or_undefined(reply.stdout) is not js.UNDEFINED
    headers = replies.with_content_type(mock.headers, is_json=is_json)
    return replies.respond(exchange, status, headers, js.well_formed(reply.stdout))


def _as_llm(reply: Reply, key: Key, call: Call) -> Reply:
    """Wrap a mocked answer as the model's tool would, unless the mock gave the whole result."""
    if reply.exit_code:
        return reply
    answer = js.parse_or_undefined(reply.stdout)
    # As the gateway does, take off one code fence that wraps the whole answer.
    fenced = _FENCE.fullmatch(answer if isinstance(answer, str) else reply.stdout)
    if fenced and call.action != ADAPTER_ACTION:
        answer = js.parse_or_undefined(fenced[1])
    if answer is js.UNDEFINED:
        return Reply(stderr="the mocked answer is not JSON", exit_code=1)
    is_whole_result = (
        key[0] == "tool" and isinstance(answer, dict) and answer.keys() & {"details", "usage"}
    )
    return reply if is_whole_result else Reply(json_text(llm_result(answer, call.action)))
