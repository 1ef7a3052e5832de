"""The proxy through which a sandbox's HTTP and HTTPS requests become calls."""

from __future__ import annotations

import select
import socket
import threading
from contextlib import ExitStack, suppress
from typing import TYPE_CHECKING

from lobster_nb.engine.ports import Caller
from lobster_nb.tools.real.scratch import make_scratch, remove_scratch
from lobster_nb.tools.sandbox.authority import write_trust
from lobster_nb.tools.sandbox.http_client import LOOPBACK, Client, Overlaps

if TYPE_CHECKING:
    from lobster_nb.tools.box.box import Throwaway

_PROXY_VARIABLES = ("http_proxy", "https_proxy", "all_proxy")
_CLOSE_SECONDS = 2


class Proxy:
    """Listens on the sandbox's loopback, and gives each connection a thread."""

    def __init__(self, place: Throwaway) -> None:
        self._place = place
        self._clients: dict[Client, threading.Thread] = {}
        self._overlaps = Overlaps()
        with ExitStack() as resources:
            folder = make_scratch(place.shim_parent())
            resources.callback(remove_scratch, folder)
            self._trust = write_trust(folder)
            self._listener = resources.enter_context(place.inner_socket() or socket.socket())
            self._listener.bind((LOOPBACK, 0))
            self._listener.listen(socket.SOMAXCONN)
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
                client = Client(self._place, stream, self._overlaps)
                thread = threading.Thread(target=self._serve, args=(client,), daemon=True)
                self._clients[client] = thread
                thread.start()

    def _serve(self, client: Client) -> None:
        try:
            client.serve()
        finally:
            del self._clients[client]


def _wait_for(thread: threading.Thread) -> None:
    """A dropped run is closed by whichever thread notices, which may be one of the proxy's."""
    if thread.is_alive() and thread is not threading.current_thread():
        thread.join(_CLOSE_SECONDS)
