"""What to tell the author about a call that has no mock. The first line given is the one to paste."""

from __future__ import annotations

import difflib
import os
import re
import shlex
import shutil
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path

from lobster_nb.language import js
from lobster_nb.tools.calls import LLM_TOOL, Call
from lobster_nb.tools.responder import Responder

# A mock of one of these would test nothing, so none is offered.
_FILE_UTILITIES = re.compile(
    r"\.|source|chmod|cp|dd|g(un)?zip|install|ln|mkdir|mv|rm|rmdir|split|tar|touch|truncate|(un)?zip"
)
_INTERPRETERS = re.compile(r"(python|node|perl|ruby|sh|bash|dash|zsh)[\d.]*")
_SCRIPT_NAME = re.compile(r"[^-\s]\S*\.(py|[cm]?js|ts|pl|rb|sh|bash)")
SUBCOMMAND = re.compile(r"[A-Za-z_./][\w./:-]*")
_MOST_LINES = 12
_HTTP_CLIENTS = ("curl", "wget")
# These exist to reach other machines or services, which no sandbox lets them do.
_REACHES_OUT = re.compile(
    r"(aws|az|docker|gcloud|gh|kubectl|openclaw|scp|ssh|git (clone|fetch|ls-remote|pull|push))( |$)"
)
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
        if self.reply_for is None:
            return otherwise
        value = self.reply_for(call)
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
    if _INTERPRETERS.fullmatch(name):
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
    reply = 'stdout=""'
    if "--json" in call.argv:
        reply = "json=[]"
    prefix = shlex.join(suggested_words(call))
    return f"command({js.stringify(prefix)}, {setting.reply(call, reply)})"


def suggested_words(call: Call) -> list[str]:
    """The program and the words that look like subcommands, and none that looks like data."""
    return [*call.argv[:1], *takewhile(SUBCOMMAND.fullmatch, call.argv[1:3])]


def other_mocks_advice(call: Call, responder: Responder, setting: Setting) -> str:
    """More lines for the message, so that one attempt shows all that is missing. It may be empty."""
    if setting.missing_besides is None:
        return ""
    methods = setting.missing_besides(call, responder)
    if not methods:
        return ""
    lines = ["", "The workflow needs these mocks too:", *map(setting.line, methods[:_MOST_LINES])]
    if len(methods) > _MOST_LINES:
        lines.append(f"and {len(methods) - _MOST_LINES} more.")
    lines.append("`%lobster mocks NAME` or `lobster-nb mocks PATH` writes them all.")
    return "\n".join(lines)


def _request_of(argv: Sequence[str]) -> str | None:
    """The method and URL of a curl or wget command, without a password or a query."""
    urls = (re.match(r"(?:--url=)?(https?://)(?:[^/?#]*@)?([^?#\s]+)", word) for word in argv)
    url = next(filter(None, urls), None)
    if url is None:
        return None
    return f"{_method_of(argv)} {url[1]}{url[2]}"


def _method_of(argv: Sequence[str]) -> str:
    named = re.search(r"\0(?:-[sSfLk]*X|--request|--method)[\0=]?(\w+)", "\0".join(argv))
    if named:
        return named[1].upper()
    if os.path.basename(argv[0]) == "curl":
        for options, method in (
            ("I|--head", "HEAD"),
            ("G|--get", "GET"),
            ("T|--upload-file", "PUT"),
        ):
            if any(re.fullmatch(f"-[sSfLk]*{options}", word) for word in argv):
                return method
    if any(map(_SENDS_A_BODY.match, argv)):
        return "POST"
    return "GET"
