"""Sending one of a sandbox's requests to its real server, and reading the reply as a mock holds it."""

from __future__ import annotations

import os
import re
import ssl
from collections.abc import Callable
from contextlib import closing, suppress
from functools import cached_property
from typing import NamedTuple

import httpx

from lobster_nb.engine.ports import Cancel
from lobster_nb.errors import FatalError
from lobster_nb.tools import replies
from lobster_nb.tools.box.certificates import FILE_VARIABLES
from lobster_nb.tools.calls import Call, describe, is_binary
from lobster_nb.tools.real.processes import wait_for
from lobster_nb.tools.secrets.credentials import Credentials

_SET_BY_US = ("content-length", "transfer-encoding", "expect", "te", "accept-encoding")
_ABOUT_THE_CONNECTION = re.compile(
    r"connection|keep-alive|transfer-encoding|trailer|upgrade|proxy-.*|alt-svc"
)
# These would fill a case, and most differ each time. One is kept if a script names it.
_NOISE = re.compile(
    r"date|server(-timing)?|via|vary|age|expires|pragma|cache-control|nel|report.*|traceparent"
    r"|(access-control|cross-origin|cf|x-amz-cf|x-envoy)-.*|.*-policy(-report-only)?|x-cache.*"
    r"|strict-transport-security|(.*-)?(request|trace|correlation)-?id"
    r"|x-(content-type-options|frame-options|xss-protection|powered-by|served-by|timer|runtime)"
)


class Answer(NamedTuple):
    status: int
    headers: dict[str, str]
    body: str  # unpacked. What is not text is as `replies.as_text_body` gives it.


class Upstream:
    """`code` gives the text of the workflow and of its scripts."""

    def __init__(self, credentials: Credentials, code: Callable[[], list[str]]) -> None:
        self._credentials = credentials
        self._code = code

    def send(self, call: Call, cancel: Cancel) -> Answer:
        """No redirect is followed: the script gets it, and its next request is judged anew."""
        try:
            request = self._request_for(call)
            # The client takes the user's proxy, and `no_proxy`, from the real variables.
            with httpx.Client(verify=self._certificates, timeout=None) as client:
                response, body = wait_for(lambda: _fetch(client, request), cancel)
            return self._answer_in(response, body, call)
        except (httpx.HTTPError, httpx.InvalidURL, ImportError, OSError, ValueError) as error:
            reason = self._credentials.hidden_in(str(error)).rstrip(".") or type(error).__name__
            if isinstance(error, httpx.LocalProtocolError):  # its text would quote the credential
                reason = "a header holds a character that cannot be sent"
            way = "Check the address, and the variables `https_proxy` and `no_proxy`."
            if "CERTIFICATE_VERIFY_FAILED" in reason:
                way = "To trust a private authority, set SSL_CERT_FILE to its certificate."
            elif not isinstance(error, httpx.TransportError):
                way = "Stand in for it with `mock.http`."
            raise FatalError(
                f"`--real-http` has no reply to keep for `{describe(call)}`: {reason}. {way}"
            ) from None

    @cached_property
    def _certificates(self) -> ssl.SSLContext:
        """We cannot tell which client a script uses, so we trust what any of them would."""
        context = httpx.create_ssl_context(trust_env=False)
        context.load_default_certs()
        for path in filter(None, map(os.environ.get, FILE_VARIABLES)):
            with suppress(OSError):  # it may be meant for another program
                context.load_verify_locations(path)
        return context

    def _request_for(self, call: Call) -> httpx.Request:
        credentials = self._credentials
        headers = {
            name: credentials.in_header(text).encode(errors="surrogateescape")
            for name, text in call.headers.items()
            if name not in _SET_BY_US
        }
        # Only what we can unpack is asked for, since a reply is searched for secrets.
        takes_gzip = "gzip" in call.headers.get("accept-encoding", "")
        headers["accept-encoding"] = b"gzip" if takes_gzip else b"identity"
        return httpx.Request(
            str(call.method),
            credentials.in_url(str(call.url)),
            headers=[(name.encode(), value) for name, value in headers.items()],
            content=credentials.in_body(call._body, call.headers.get("content-type", "")),
        )

    def _answer_in(self, response: httpx.Response, body: bytes, call: Call) -> Answer:
        if response.status_code not in replies.STATUSES:
            raise ValueError(f"its status is {response.status_code}")
        left_out = set() if call.method == "HEAD" else {"content-length"}
        # The proxy packs a body again with gzip, unless it looks packed already.
        if _packing_of(response) == "deflate" or (
            _packing_of(response) == "gzip" and body.startswith(replies.GZIP_START)
        ):
            left_out.add("content-encoding")
        headers = [
            (name.decode(), self._credentials.out_of(value.decode(errors="replace")))
            for name, value in response.headers.raw
            if self._is_kept(name.decode().lower()) and name.decode().lower() not in left_out
        ]
        text = self._credentials.out_of(body.decode(errors="surrogateescape"))
        body = text.encode(errors="surrogateescape")
        if is_binary(body.decode(errors="replace")):
            text = replies.as_text_body(body)
        return Answer(response.status_code, replies.header_lines(headers), text)

    def _is_kept(self, name: str) -> bool:
        if _NOISE.fullmatch(name):
            named = re.compile(rf"""(?i)["'^{{]{re.escape(name)}\b""")
            return any(map(named.search, self._code()))
        return not _ABOUT_THE_CONNECTION.fullmatch(name)


def _packing_of(response: httpx.Response) -> str:
    return str(response.headers.get("content-encoding", "")).lower()


def _fetch(client: httpx.Client, request: httpx.Request) -> tuple[httpx.Response, bytes]:
    """Read the reply in pieces, so that one over the limit is never held whole."""
    body = bytearray()
    with closing(client.send(request, stream=True)) as response:
        is_packed = _packing_of(response) in ("gzip", "deflate")
        for chunk in response.iter_bytes() if is_packed else response.iter_raw():
            body += chunk
            if len(body) > replies.MAX_BODY_BYTES:
                raise ValueError(f"its body is over {replies.MAX_BODY_BYTES // 2**20} MiB")
    return response, bytes(body)
