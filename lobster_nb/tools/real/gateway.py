"""HTTP to OpenClaw's gateway or to an LLM adapter."""

from __future__ import annotations

import ssl
from functools import cache
from urllib.parse import urlsplit

import httpx

from lobster_nb.engine.ports import Cancel, Request, Response
from lobster_nb.errors import LobsterError
from lobster_nb.language import js
from lobster_nb.tools.real.processes import wait_for
from lobster_nb.tools.secrets.detection import is_weak

_LOOPBACK = ("localhost", "127.0.0.1", "::1")


@cache
def _certificates() -> ssl.SSLContext:
    """Made once, because loading the system's certificates is slow."""
    return ssl.create_default_context()


def origin_of(url: str) -> str:
    """The scheme, host and port of a URL, without any password, for messages."""
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}"


def post(request: Request, cancel: Cancel) -> Response:
    """Send a request. A token from the environment goes only to this machine.

    A reply's data is left as it is, even if it repeats the token. The run hides that when shown.
    """
    if (
        request.token
        and request.token_is_ambient
        and urlsplit(request.url).hostname not in _LOOPBACK
    ):
        raise LobsterError(
            f"OPENCLAW_TOKEN is sent only to this machine, not to {origin_of(request.url)}. "
            "Use a tunnel to the gateway, or give `--token` in the stage."
        )
    if not (request.token.isascii() and request.token.isprintable()):
        raise LobsterError("The token holds a line break or a non-ASCII character. Copy it again.")
    # Like Node, ignore proxy variables, which would also show the token to the proxy.
    with httpx.Client(trust_env=False, verify=_certificates(), timeout=None) as client:
        try:
            status, text = wait_for(lambda: _send(client, request), cancel)
        except (httpx.HTTPError, httpx.InvalidURL, UnicodeError) as error:
            raise LobsterError(
                f"No answer from {origin_of(request.url)}: {error}. Check that the gateway is "
                "running and that OPENCLAW_URL has its address and port.",
                as_data="fetch failed",
            ) from None
    # The run cannot tell a token that is a plain word from ordinary text, and so would show it.
    if status >= 400 and len(request.token) >= 6 and is_weak(request.token):
        text = text.replace(request.token, "[token]")
    return Response(status, text)


def _send(client: httpx.Client, request: Request) -> Response:
    """Read the reply in pieces, so that one over the limit is never held whole."""
    headers = {"content-type": "application/json"}
    if request.token:
        headers["authorization"] = f"Bearer {request.token}"
    content, body = js.stringify(request.body).encode(), bytearray()
    with client.stream(
        "POST", request.url, content=content, headers=headers, follow_redirects=True
    ) as response:
        for chunk in response.iter_bytes():
            body += chunk
            if len(body) > request.max_bytes:
                raise LobsterError(
                    f"The reply is over the limit of {request.max_bytes:,} bytes. "
                    "Raise LOBSTER_MAX_HTTP_RESPONSE_BYTES."
                )
    return Response(response.status_code, body.decode("utf-8-sig", "replace"))
