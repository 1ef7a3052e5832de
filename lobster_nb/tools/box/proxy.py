"""The proxy through which a sandbox's HTTP and HTTPS requests become calls."""

from __future__ import annotations

import base64
import ipaddress
import re
import select
import socket
import ssl
import threading
from collections.abc import Iterable, Mapping
from contextlib import ExitStack, suppress
from http.client import responses
from urllib.parse import urlsplit

import h11

from lobster_nb.engine.ports import Caller, Cancel
from lobster_nb.errors import FatalError, UnmockedError
from lobster_nb.tools import replies
from lobster_nb.tools.box.certificates import context_for, write_trust
from lobster_nb.tools.box.changes import summary_of
from lobster_nb.tools.box.steps import RunningStep, RunningSteps
from lobster_nb.tools.box.view import FreshView
from lobster_nb.tools.box.walls import LOOPBACK, Walls
from lobster_nb.tools.calls import Call, Exchange, Headers, describe, is_binary
from lobster_nb.tools.real.processes import make_scratch, remove_scratch
from lobster_nb.tools.replies import MAX_BODY_BYTES, tidy_url

_PROXY_VARIABLES = ("http_proxy", "https_proxy", "all_proxy")
_CLOSE_SECONDS = 2


class Proxy:
    """Listens on the sandbox's loopback, and gives each connection a thread."""

    def __init__(self, view: FreshView, steps: RunningSteps) -> None:
        self._walls = view.walls
        self._steps = steps
        self._clients: dict[_Client, threading.Thread] = {}
        self._overlaps = Overlaps()
        with ExitStack() as resources:
            folder = make_scratch(view.shared)
            resources.callback(remove_scratch, folder)
            self._trust = write_trust(folder)
            self._listener = resources.enter_context(view.walls.listener())
            self._listener.setblocking(False)
            self._port: int = self._listener.getsockname()[1]
            self._stop, self._stopped = map(resources.enter_context, socket.socketpair())
            self._thread = threading.Thread(target=self._accept_all, daemon=True)
            self._thread.start()
            self._resources = resources.pop_all()

    def routed(self, caller: Caller, step_key: str) -> Caller:
        """The caller with the variables that send its requests here.

        The user name tells us the step. urllib sends a name only if it has a password too.
        """
        address = f"http://{step_key}:step@{LOOPBACK}:{self._port}"
        ours = {"NODE_USE_ENV_PROXY": "1", **self._trust}
        for name in _PROXY_VARIABLES:
            ours[name] = ours[name.upper()] = address
        replaced = {*ours, "no_proxy", "NO_PROXY"}
        env = {name: value for name, value in caller.env.items() if name not in replaced}
        # A scenario stores what is declared, and our values differ from run to run.
        declared = {name: value for name, value in caller.declared.items() if name not in replaced}
        return caller._replace(env=env | ours, declared=declared)

    def close(self) -> None:
        self._stop.send(b".")
        _wait_for(self._thread)
        clients = self._clients.copy()
        for client in clients:
            client.end()
        for thread in clients.values():
            _wait_for(thread)
        self._resources.close()

    def _accept_all(self) -> None:
        waiting = select.poll()
        waiting.register(self._listener, select.POLLIN)
        waiting.register(self._stopped, select.POLLIN)
        listener = self._listener.fileno()
        while waiting.poll() == [(listener, select.POLLIN)]:
            with suppress(OSError):  # the client has gone already
                stream, _ = self._listener.accept()
                client = _Client(self._walls, self._steps, stream, self._overlaps)
                thread = threading.Thread(target=self._serve, args=(client,), daemon=True)
                self._clients[client] = thread
                thread.start()

    def _serve(self, client: _Client) -> None:
        try:
            client.serve()
        finally:
            del self._clients[client]


def _wait_for(thread: threading.Thread) -> None:
    """A dropped run is closed by whichever thread notices, which may be one of the proxy's."""
    if thread.is_alive() and thread is not threading.current_thread():
        thread.join(_CLOSE_SECONDS)


# One connection.


_TLS_HANDSHAKE = b"\x16"
_CONNECT_SECONDS = 5
_BOUNDARY = re.compile(r'(?i)multipart/.*?\bboundary="?([^";]+)')
_FIXED_BOUNDARY = "lobster-nb-boundary"


class Overlaps:
    """Notices requests that are under way together, whose order a replay cannot count on.

    A request is under way from its connection's first word until just before its answer is sent.
    So those of a program that waits for each answer never overlap.
    """

    def __init__(self) -> None:
        self._under_way: dict[object, bool] = {}  # whether each has met another
        self._lock = threading.RLock()

    def begin(self, client: object) -> None:
        with self._lock:
            self._under_way.setdefault(client, False)
            if len(self._under_way) > 1:
                self._under_way = dict.fromkeys(self._under_way, True)

    def end(self, client: object) -> bool:
        with self._lock:
            return self._under_way.pop(client, False)


class _Client:
    """One connection, with its requests.

    A client either names a whole URL in each request, or first asks for a tunnel to a host with
    CONNECT. We then play that host ourselves: with TLS if the client begins a handshake, and
    otherwise in plain HTTP, which is how Node's `fetch` asks for `http://`.
    """

    def __init__(
        self, walls: Walls, steps: RunningSteps, stream: socket.socket, overlaps: Overlaps
    ) -> None:
        self._walls = walls
        self._steps = steps
        self._stream = stream
        self._overlaps = overlaps
        self._proxy_port: int = stream.getsockname()[1]
        self._server: socket.socket | None = None  # the one inside to which we last passed through
        self._step_key = ""
        self._cancel = Cancel()
        self._has_ended = False

    @property
    def _step(self) -> RunningStep:
        return self._steps.find(self._step_key)

    def serve(self) -> None:
        with self._stream:
            try:
                self._stream.setblocking(True)
                self._stream.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                self._serve_requests(Wire(self._stream), origin="")
            except OSError:  # the program has hung up
                pass
            except (h11.ProtocolError, ValueError) as error:
                self._fail(FatalError(f"The sandbox cannot take a program's request: {error}."))
            except BaseException as error:  # raised again by the thread that runs the step
                self._fail(error)
            finally:
                self._overlaps.end(self)

    def end(self) -> None:
        """Make `serve` return soon. Any thread may call it."""
        self._has_ended = True
        self._cancel.stop(ConnectionAbortedError())
        for stream in filter(None, (self._stream, self._server)):
            with suppress(
                OSError
            ):  # this wakes whichever thread waits on it, and closing would not
                stream.shutdown(socket.SHUT_RDWR)

    def _fail(self, error: BaseException) -> None:
        if not self._has_ended:
            self._steps.fail(self._step_key, error)

    def _serve_requests(self, wire: Wire, origin: str) -> None:
        while request := wire.next_request():
            self._overlaps.begin(self)
            self._step_key = _user_name(request) or self._step_key
            body, target = wire.read_body(), request.target.decode()
            if request.method == b"CONNECT":
                wire.accept_tunnel()
                self._serve_tunnel(target)
                return
            if target.startswith("/"):
                target = origin + target
            self._serve_request(wire, request, tidy_url(target), body)

    def _serve_tunnel(self, address: str) -> None:
        if self._stream.recv(1, socket.MSG_PEEK) != _TLS_HANDSHAKE:
            self._serve_requests(Wire(self._stream), f"http://{address}")
            return
        origin = f"https://{address}"
        # A server inside has a certificate of its own, which the client may insist on.
        if server := self._connect_inside(origin):
            self._overlaps.end(self)
            with server:
                relay(self._stream, server)
            return
        with self._secured(urlsplit(tidy_url(origin)).hostname or "") as secure:
            self._serve_requests(Wire(secure), origin)

    def _secured(self, host: str) -> ssl.SSLSocket:
        context = context_for(host)
        try:
            # Wrapping takes a socket over, and `end` still needs ours.
            return context.wrap_socket(self._stream.dup(), server_side=True)
        except ssl.SSLEOFError:
            raise
        except ssl.SSLError:
            raise FatalError(
                f"A program refused the sandbox's certificate for {host}, so its request cannot be "
                "mocked. Let it trust the file that SSL_CERT_FILE names, or mock the program."
            ) from None

    def _serve_request(self, wire: Wire, request: h11.Request, url: str, body: bytes) -> None:
        step = self._step
        call = _call_of(step, request, url, body)
        if not step.is_setup and step.tools.responder.claims(call):
            exchange = self._answer(step, call)
            assert exchange.reply and exchange.status
            wire.respond(
                request,
                exchange.status,
                exchange.headers,
                replies.as_sent_body(exchange.reply.stdout, exchange.headers),
            )
        elif server := self._connect_inside(url):
            self._overlaps.end(self)
            # A server that breaks off is the workflow's own business, and its client will see it.
            with server, suppress(h11.ProtocolError):
                wire.forward(request, "/" + url.split("/", 3)[3], body, server)
        elif step.is_setup:
            raise FatalError(
                f"The sandbox's `setup` asked for `{describe(call)}`, but only steps can make "
                "requests. Give what it needs in `files=`."
            )
        else:
            raise UnmockedError(step.tools.responder.advise(call))

    def _answer(self, step: RunningStep, call: Call) -> Exchange:
        """Have the responder answer. The run's tools are held only for so long."""
        tools = step.tools
        self._cancel = Cancel(step.caller.cancel)
        if self._has_ended:
            raise ConnectionAbortedError
        exchange = tools.log.open(call, step.caller, tools.responder.origin)
        try:
            exchange.reply = tools.responder.answer(exchange, self._cancel)
        finally:
            if self._overlaps.end(self):
                exchange.concurrent = True
        return exchange

    def _connect_inside(self, url: str) -> socket.socket | None:
        """A connection to the server at this URL, if it is one that runs inside the sandbox."""
        parts = urlsplit(url)
        address = _loopback_address(parts.hostname or "")
        port = parts.port or {"http": 80, "https": 443}[parts.scheme]
        if address is None or port == self._proxy_port or not self._walls.has_own_network:
            return None
        server = self._server = self._walls.new_socket()
        with ExitStack() as unless_connected:
            unless_connected.enter_context(server)
            server.settimeout(_CONNECT_SECONDS)
            if server.connect_ex((address, port)):
                return None
            server.settimeout(None)
            unless_connected.pop_all()
        return server


def _loopback_address(host: str) -> str | None:
    if host in ("localhost", "0.0.0.0"):
        return LOOPBACK
    with suppress(ValueError):
        if ipaddress.IPv4Address(host).is_loopback:
            return host
    return None


def _user_name(request: h11.Request) -> str:
    """The name with which the client signs in to the proxy, if it does."""
    credentials = dict(request.headers).get(b"proxy-authorization", b"").partition(b" ")[2]
    return base64.b64decode(credentials).partition(b":")[0].decode(errors="replace")


def _call_of(step: RunningStep, request: h11.Request, url: str, body: bytes) -> Call:
    headers: dict[str, str] = {}
    for raw_name, raw_value in request.headers:
        if raw_name in HOP_HEADERS:
            continue
        name, value = raw_name.decode(), raw_value.decode(errors="replace")
        headers[name] = f"{headers[name]}, {value}" if name in headers else value
    text, parts = body.decode(errors="replace"), [body]
    # A client draws the boundary of a form at random, so no replay would match it.
    if form := _BOUNDARY.match(headers.get("content-type", "")):
        text = text.replace(f"--{form[1]}", f"--{_FIXED_BOUNDARY}")
        parts = body.split(f"--{form[1]}".encode())
        body = f"--{_FIXED_BOUNDARY}".encode().join(parts)
        content_type = form.string
        headers["content-type"] = (
            content_type[: form.start(1)] + _FIXED_BOUNDARY + content_type[form.end(1) :]
        )
        if "content-length" in headers:
            headers["content-length"] = str(len(text.encode()))
    return Call(
        step.caller.path[-1],
        stdin=text,
        env=step.caller.env,
        attempt=step.caller.attempt,
        method=request.method.decode(),
        url=url,
        headers=Headers(headers),
        _body=body,
        _summary="".join(map(_summary_of_part, parts)) if is_binary(text) else "",
    )


def _summary_of_part(part: bytes) -> str:
    """The headers of a form's part stay readable."""
    head, _, content = part.partition(b"\r\n\r\n") if part.startswith(b"\r\n") else (b"", b"", part)
    return f"{head.decode(errors='replace').strip()} {summary_of(content)}".lstrip()


# Reading and writing HTTP on a socket. h11 knows the protocol, and this gives it the bytes.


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
        return event if isinstance(event, h11.Request) else None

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
        given = [
            (name.encode(), line.strip().encode())
            for name, text in headers.items()
            for line in text.split("\n")
        ]
        sent = _without(given, _FRAMING_HEADERS)
        if status not in _NO_BODY:
            length = b"%d" % len(body)
            if request.method == b"HEAD" and not body:  # it tells the length of a body not sent
                length = {name.lower(): text for name, text in given}.get(b"content-length", length)
            sent.append((b"Content-Length", length))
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


def _without(
    headers: Iterable[tuple[bytes, bytes]], names: Iterable[bytes]
) -> list[tuple[bytes, bytes]]:
    return [(name, value) for name, value in headers if name.lower() not in names]
