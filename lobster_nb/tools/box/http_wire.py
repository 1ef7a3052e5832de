"""Reading and writing HTTP on a socket. h11 knows the protocol, and this gives it the bytes."""

from __future__ import annotations

import re
import select
import socket
from collections.abc import Iterable, Mapping
from contextlib import suppress
from http.client import responses

import h11

MAX_BODY_BYTES = 16 * 2**20
_CHUNK_BYTES = 2**16
_NO_BODY = (204, 304)
# These are about one connection, and mean nothing to whoever is behind a proxy.
HOP_HEADERS = frozenset(
    {b"connection", b"keep-alive", b"proxy-authorization", b"proxy-connection", b"upgrade"}
)
_FRAMING_HEADERS = frozenset({b"content-length", b"transfer-encoding"})


class Wire:
    """The server's end of a connection, on which requests come one after another."""

    def __init__(self, stream: socket.socket) -> None:
        self.stream = stream
        self._protocol = h11.Connection(h11.SERVER)
        self._is_in_first_line = True

    def next_request(self) -> h11.Request | None:
        """The head of the next request, or None if there will be no more."""
        if self._protocol.our_state is not h11.IDLE:
            if self._protocol.states != {h11.CLIENT: h11.DONE, h11.SERVER: h11.DONE}:
                return None
            self._protocol.start_next_cycle()
            self._is_in_first_line = True
        event = self._next_event()
        if isinstance(event, h11.Request):
            return event
        return None

    def read_body(self) -> bytes:
        """Raises ValueError if it is too long."""
        if self._protocol.they_are_waiting_for_100_continue:
            self._send(h11.InformationalResponse(status_code=100, headers=[]))
        body = bytearray()
        while isinstance(event := self._next_event(), h11.Data):
            body += event.data
            if len(body) > MAX_BODY_BYTES:
                raise ValueError(f"its body is over {MAX_BODY_BYTES // 2**20} MiB")
        return bytes(body)

    def accept_tunnel(self) -> None:
        self._send(h11.Response(status_code=200, headers=[], reason="OK"))

    def respond(
        self, request: h11.Request, status: int, headers: Mapping[str, str], body: bytes
    ) -> None:
        """Send a whole answer. Its length is the true one, whatever the headers say."""
        given = [(name.encode(), value.strip().encode()) for name, value in headers.items()]
        sent = _without(given, _FRAMING_HEADERS)
        if status not in _NO_BODY:
            sent.append((b"Content-Length", b"%d" % len(body)))
        self._send(h11.Response(status_code=status, headers=sent, reason=responses.get(status, "")))
        if status not in _NO_BODY and request.method != b"HEAD":
            self._send(h11.Data(body))
        self._send(h11.EndOfMessage())

    def forward(self, request: h11.Request, path: str, body: bytes, server: socket.socket) -> None:
        """Send the request on to a server, and its answer back as it comes."""
        headers = _without(
            request.headers.raw_items(), {*HOP_HEADERS, *_FRAMING_HEADERS, b"expect"}
        )
        if any(name in _FRAMING_HEADERS for name, _ in request.headers):
            headers.append((b"Content-Length", b"%d" % len(body)))
        client = h11.Connection(h11.CLIENT)
        head = h11.Request(method=request.method, target=path, headers=headers)
        for part in (head, h11.Data(body), h11.EndOfMessage()):
            server.sendall(client.send(part) or b"")
        while client.their_state in (h11.SEND_RESPONSE, h11.SEND_BODY):
            event = client.next_event()
            if event is h11.NEED_DATA:
                client.receive_data(server.recv(_CHUNK_BYTES))
            elif isinstance(event, h11.Response):
                kept = _without(event.headers.raw_items(), HOP_HEADERS)
                status = event.status_code
                self._send(h11.Response(status_code=status, headers=kept, reason=event.reason))
            elif isinstance(event, h11.Data):
                self._send(event)
        self._send(h11.EndOfMessage())

    def _send(self, event: h11.Event) -> None:
        self.stream.sendall(self._protocol.send(event) or b"")

    def _next_event(self) -> object:
        while (event := self._protocol.next_event()) is h11.NEED_DATA:
            data = self.stream.recv(_CHUNK_BYTES)
            if not data:
                raise ConnectionAbortedError
            self._protocol.receive_data(self._escaped(data))
        return event

    def _escaped(self, data: bytes) -> bytes:
        """curl sends a query such as `?city=北京` as it is. Servers take that, but h11 does not."""
        if not self._is_in_first_line:
            return data
        line, end, rest = data.partition(b"\n")
        self._is_in_first_line = not end
        return re.sub(rb"[\x80-\xff]", lambda byte: b"%%%02X" % ord(byte[0]), line) + end + rest


def relay(one: socket.socket, other: socket.socket) -> None:
    """Copy bytes both ways until either side ends."""
    ends = {one.fileno(): (one, other), other.fileno(): (other, one)}
    waiting = select.poll()
    for descriptor in ends:
        waiting.register(descriptor, select.POLLIN)
    while True:
        for descriptor, _ in waiting.poll():
            source, target = ends[descriptor]
            data = source.recv(_CHUNK_BYTES)
            if not data:
                return
            target.sendall(data)


def hang_up(stream: socket.socket) -> None:
    """Wake whichever thread waits on this socket. Closing it would not."""
    with suppress(OSError):
        stream.shutdown(socket.SHUT_RDWR)


def _without(
    headers: Iterable[tuple[bytes, bytes]], names: Iterable[bytes]
) -> list[tuple[bytes, bytes]]:
    return [(name, value) for name, value in headers if name.lower() not in names]
