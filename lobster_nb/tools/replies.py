"""The answers of gateway tools and of HTTP requests, in the form of a program's reply.

So one log and one format serve all. On success `stdout` is the tool's result as JSON, or the
answer's body. A real failure keeps its HTTP status as the exit code and its body as `stdout`; a
made-up one has any other code and a message in `stderr`.
"""

from __future__ import annotations

import base64
import gzip
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from urllib.parse import parse_qsl, unquote, urlsplit

from lobster_nb.engine.ports import Reply, Response
from lobster_nb.language import js, schema
from lobster_nb.tools.calls import ADAPTER_ACTION, LLM_TOOL, Call, Exchange, Headers

_LOWEST_STATUS = 200


def json_text(value: js.Value) -> str:
    return js.stringify(value) + "\n"


def tool_result(tool: str, details: js.Value) -> dict[str, js.Value]:
    """A tool's value as the gateway wraps it: once as text for a model, and once as data."""
    shown = details["json"] if tool == LLM_TOOL else details
    return {"content": [{"type": "text", "text": js.stringify(shown, 2)}], "details": details}


def is_wrapped(result: js.Value) -> bool:
    """Whether a result has the gateway's shape, or the half of it that a mock needs."""
    if not isinstance(result, dict):
        return False
    if "details" in result:
        return "content" in result or len(result) == 1
    content = result.get("content")
    return isinstance(content, list) and all(js.field(part, "type") for part in content)


def llm_result(answer: js.Value, action: str | None) -> dict[str, js.Value]:
    """A model's answer as `llm-task`, or an adapter, wraps it."""
    if action == ADAPTER_ACTION:
        return {"output": {"format": "json", "text": js.stringify(answer), "data": answer}}
    return tool_result(LLM_TOOL, {"json": answer})


def answer_in(result: js.Value) -> js.Value:
    """The model's answer inside a result: the reverse of `llm_result`."""
    wrapped = js.field(js.field(result, "details"), "json")
    return js.field(js.field(result, "output"), "data") if wrapped is js.UNDEFINED else wrapped


def as_reply(response: Response) -> Reply:
    """The gateway's response as a reply, without its `{ok, result}` envelope."""
    body = js.parse_or_undefined(response.text or "null")
    has_envelope = isinstance(body, dict) and "ok" in body
    if response.status >= 300 or body is js.UNDEFINED or (has_envelope and body["ok"] is not True):
        return Reply(response.text, exit_code=response.status)
    return Reply(json_text(js.field(body, "result") if has_envelope else body))


def as_response(reply: Reply) -> Response:
    """The response that the gateway would send for this reply."""
    if not reply.exit_code:
        result = js.parse_or_undefined(reply.stdout or "null")
        if result is js.UNDEFINED:
            result = reply.stdout
        return Response(200, js.stringify({"ok": True, "result": result}))
    if reply.exit_code >= _LOWEST_STATUS and reply.stdout:
        return Response(reply.exit_code, reply.stdout)
    error = {"type": "mocked", "message": reply.stderr or "tool execution failed"}
    status = reply.exit_code if 400 <= reply.exit_code < 600 else 500
    return Response(status, js.stringify({"ok": False, "error": error}))


def checked(call: Call, reply: Reply) -> Reply:
    """The reply, or the failure of `llm-task` if the answer breaks the call's schema."""
    wanted = js.field(call.args, "schema")
    if call.tool != LLM_TOOL or reply.exit_code or not isinstance(wanted, dict):
        return reply
    # The gateway's own validator knows later drafts too.
    wanted = {key: value for key, value in wanted.items() if key != "$schema"}
    if fault := schema.fault_in(wanted, on_gateway=True):
        return Reply(stderr=f"`schema` cannot be used: {fault}", exit_code=1)
    answer = answer_in(js.parse_or_undefined(reply.stdout))
    if faults := schema.violations(wanted, answer, on_gateway=True):
        return Reply(stderr=f"the answer does not fit the schema: {faults[0]}", exit_code=1)
    return reply


# HTTP requests, whose answers keep their status and headers on the exchange.


STATUSES = range(200, 600)
OK = 200
MAX_BODY_BYTES = 16 * 2**20
GZIP_START = b"\x1f\x8b"
_BYTES = "data:application/x-lobster-nb-bytes;base64,"
SERVER_ERROR = 500
_LOWEST_FAILURE = 400
_DEFAULT_PORTS = {"http": 80, "https": 443}
_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")


def tidy_url(url: str) -> str:
    """The one spelling of a URL, with no default port, password or fragment. Raises ValueError.

    A bare host gains its slash, so that as a prefix it cannot match a longer host name.
    """
    parts = urlsplit(url)
    if parts.scheme not in _DEFAULT_PORTS or not parts.hostname:
        raise ValueError("it is not an http:// or https:// address")
    host = parts.hostname.encode("idna").decode()
    if not re.fullmatch(r"[\w.:-]+", host):
        raise ValueError("its host is not a name or an address")
    if ":" in host:
        host = f"[{host}]"
    if parts.port not in (None, _DEFAULT_PORTS[parts.scheme]):
        host += f":{parts.port}"
    tidy = f"{parts.scheme}://{host}{parts.path or '/'}"
    if "?" in url.partition("#")[0]:
        tidy += f"?{parts.query}"
    return tidy


def split_request(text: str) -> tuple[str, str]:
    """The method and the URL of "METHOD URL". Raises ValueError."""
    match = re.fullmatch(r"([A-Za-z][A-Za-z-]*) +(\S.*)", text.strip())
    if match is None:
        raise ValueError("it needs a method, a space and a URL")
    return match[1].upper(), match[2]


def url_starts_with(url: str, prefix: str) -> bool:
    """Whether the URL has the prefix's whole path segments, and its query parameters in any order.

    Clients differ in which characters they escape, so escapes do not count.
    """
    (path, _, query), (start, mark, wanted) = url.partition("?"), prefix.partition("?")
    path, start = unquote(path), unquote(start)
    if not mark:
        return path == start or path.startswith(start.removesuffix("/") + "/")
    given = parse_qsl(query, keep_blank_values=True)
    return path == start and all(
        each in given for each in parse_qsl(wanted, keep_blank_values=True)
    )


def with_sorted_query(url: str) -> str:
    """The order of query parameters means nothing, except among those of one name."""
    path, mark, query = url.partition("?")
    return path + mark + "&".join(sorted(query.split("&"), key=lambda each: each.partition("=")[0]))


def header_lines(given: object) -> dict[str, str]:
    """Headers by name, one that comes twice as two lines. Raises ValueError for what cannot be sent."""
    pairs = given.items() if isinstance(given, Mapping) else given
    if not isinstance(pairs, Iterable) or not all(
        isinstance(each, tuple | list) and len(each) == 2 for each in pairs
    ):
        raise ValueError("They should be a mapping of names to text, or a list of pairs.")
    values: dict[str, list[str]] = {}
    for name, value in pairs:
        if not (isinstance(name, str) and _HEADER_NAME.fullmatch(name)):
            raise ValueError(f"{name!r} is not a valid name for a header.")
        for line in value if isinstance(value, list) else [value]:
            if not isinstance(line, str) or _CONTROL_CHARACTER.search(line):
                raise ValueError(f"The header {name} needs one line of text, or a list of those.")
            values.setdefault(name, []).append(line)
    return {name: "\n".join(lines) for name, lines in values.items()}


def as_text_body(body: bytes) -> str:
    """Replies are text, so bytes are kept as a data URL until they are sent."""
    return _BYTES + base64.b64encode(body).decode()


def as_sent_body(text: str, headers: Mapping[str, str]) -> bytes:
    """A body is kept unpacked, so that it can be read. It is packed if its headers say that it is."""
    body = text.encode()
    with suppress(ValueError):
        if text.startswith(_BYTES):
            body = base64.b64decode(text.removeprefix(_BYTES), validate=True)
    says_gzip = Headers(headers).get("content-encoding", "").lower() == "gzip"
    if says_gzip and body and not body.startswith(GZIP_START):
        return gzip.compress(body, mtime=0)
    return body


def usual_headers(*, is_json: bool) -> dict[str, str]:
    return {"Content-Type": "application/json" if is_json else "text/plain; charset=utf-8"}


def with_content_type(headers: Mapping[str, str], *, is_json: bool) -> dict[str, str]:
    if any(name.lower() == "content-type" for name in headers):
        return dict(headers)
    return usual_headers(is_json=is_json) | dict(headers)


def respond(exchange: Exchange, status: int, headers: Mapping[str, str], body: str) -> Reply:
    """Note an answer's status and headers on the exchange, and give its reply."""
    exchange.status, exchange.headers = status, headers
    return Reply(body, exit_code=status) if status >= _LOWEST_FAILURE else Reply(body)
