"""HTTP requests and their answers in the form of calls, so that one log and one format serve all.

An answer's body is the reply's `stdout`. Its status and headers are kept on the exchange. The exit
code is the status of an answer that failed, and otherwise 0, just as for a gateway tool.
"""

from __future__ import annotations

import re
from collections.abc import Mapping
from urllib.parse import unquote, urlsplit

from lobster_nb.engine.ports import Reply
from lobster_nb.tools.calls import Exchange

STATUSES = range(200, 600)
OK = 200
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
    """Clients differ in which characters they escape, so escapes do not count."""
    return url.startswith(prefix) or unquote(url).startswith(unquote(prefix))


def check_headers(headers: Mapping[str, str]) -> None:
    """Raise ValueError unless each can be sent as one header."""
    for name, value in headers.items():
        if not (isinstance(name, str) and _HEADER_NAME.fullmatch(name)):
            raise ValueError(f"{name!r} is not a valid name for a header.")
        if not isinstance(value, str) or _CONTROL_CHARACTER.search(value):
            raise ValueError(f"The header {name} needs one line of text.")


def usual_headers(*, is_json: bool) -> dict[str, str]:
    if is_json:
        return {"Content-Type": "application/json"}
    return {"Content-Type": "text/plain; charset=utf-8"}


def with_content_type(headers: Mapping[str, str], *, is_json: bool) -> dict[str, str]:
    if any(name.lower() == "content-type" for name in headers):
        return dict(headers)
    return usual_headers(is_json=is_json) | dict(headers)


def respond(exchange: Exchange, status: int, headers: Mapping[str, str], body: str) -> Reply:
    """Note an answer's status and headers on the exchange, and give its reply."""
    exchange.status, exchange.headers = status, headers
    if status >= _LOWEST_FAILURE:
        return Reply(body, exit_code=status)
    return Reply(body)
