"""One Node process, inside walls, in which real Lobster plays many scenarios.

Starting Node and loading Lobster takes far longer than a scenario does. So the process starts on
first use and serves every thread until Python ends. If Python is killed, the process sees its input
close and leaves, and the watchdog removes the walls. `lobster_player.mjs` is the other end.
"""

from __future__ import annotations

import atexit
import itertools
import os
import socket
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from queue import Empty, SimpleQueue

from lobster_nb.engine.ports import POLL_SECONDS, Cancel, Response
from lobster_nb.errors import LobsterError
from lobster_nb.language import js
from lobster_nb.tools.box.levels import WAYS_TO_WALLS, chosen_level, walls_round
from lobster_nb.tools.real.processes import make_scratch, remove_scratch
from lobster_nb.versions import Lobster

_PLAYER = Path(__file__).with_name("lobster_player.mjs")
# Node may need these to start. Its other settings, such as NODE_OPTIONS, could change a verdict.
_FINDS_LIBRARIES = ("LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH")
_LONGEST_SILENCE_SECONDS = 10.0

Message = dict[str, js.Value]
# Answers a request to the gateway, given its URL and body. None leaves it without an answer.
Gateway = Callable[[str, js.Value], Response | None]


class NoResult(LobsterError):
    """Lobster could not be run, or broke down, which says nothing about the workflow."""


class LobsterProcess:
    """The Node process and its walls. Only `folder` can be written from inside."""

    def __init__(self, lobster: Lobster, *, is_shared: bool = False) -> None:
        if not lobster.script:
            raise NoResult("the `lobster` on PATH does not start Node, so its API cannot be found")
        self._is_shared = is_shared
        self._ids = itertools.count()
        self._inboxes: dict[int, SimpleQueue[Message]] = {}  # one for each open play
        self._last_heard = time.monotonic()
        self._sending, self._closing = threading.Lock(), threading.Lock()
        self._fault = ""  # why the process is of no more use
        with ExitStack() as stack:
            self.folder = make_scratch()
            stack.callback(remove_scratch, self.folder)
            walls = walls_round(self.folder)
            if walls is None:
                raise NoResult(f"this machine gives no walls to run Lobster in. {WAYS_TO_WALLS}")
            stack.callback(walls.close)
            self._channel, theirs = socket.socketpair()
            stack.enter_context(self._channel)
            env = {name: os.environ[name] for name in _FINDS_LIBRARIES if name in os.environ}
            with theirs, open(self.folder / "stderr", "wb") as stderr:
                argv = [lobster.node, str(_PLAYER), lobster.script]
                streams = [theirs.fileno(), theirs.fileno(), stderr.fileno()]
                try:
                    session = walls.start(argv, {**env, "TZ": "UTC"}, self.folder, streams)
                except OSError as error:
                    raise NoResult(f"Node did not start inside the walls: {error}") from None
            stack.callback(session.release)
            stack.callback(session.end)
            self._resources = stack.pop_all()
        threading.Thread(target=self._listen, daemon=True).start()

    @property
    def is_usable(self) -> bool:
        return not self._fault and self.folder.exists()

    def close(self) -> None:
        self._fault = self._fault or "Real Lobster was stopped."
        with self._closing:
            self._resources.close()

    def _listen(self) -> None:
        """Hand each message to its play, until the process ends."""
        with suppress(OSError), self._channel.makefile("rb") as lines:
            for line in lines:
                self._last_heard = time.monotonic()
                message = js.parse_or_undefined(line.decode(errors="replace"))
                is_for_a_play = isinstance(message, dict) and "id" in message
                if is_for_a_play and (inbox := self._inboxes.get(message["id"])):
                    inbox.put(message)
        said = ""
        with suppress(OSError):
            said = (self.folder / "stderr").read_text(errors="replace")[-500:]
        self._fault = self._fault or f"Real Lobster gave no result: {said}"

    def send(self, message: Message) -> None:
        # If the process has gone, whoever waits for an answer finds that out.
        with self._sending, suppress(OSError):
            self._channel.sendall(f"{js.stringify(message)}\n".encode())

    def check(self) -> None:
        """Raise if the process has ended or is stuck.

        Node does one thing at a time, so a play that computes without end, as a bad pattern in a
        schema can, holds up all the others. The player speaks every second while it is free. A
        shared process that falls silent is ended, so that each play can be repeated elsewhere.
        """
        if self._is_shared and time.monotonic() - self._last_heard > _LONGEST_SILENCE_SECONDS:
            self.close()
        if self._fault:
            raise NoResult(self._fault)

    @contextmanager
    def play(
        self, root: Path, shim: Sequence[str], gateway: Gateway, cancel: Cancel
    ) -> Iterator[Play]:
        """A play whose Lobster stands in `root`, and starts `shim` before the words of any program.

        After the block, what it started is killed, and it can start nothing more.
        """
        play = Play(self, next(self._ids), gateway, cancel)
        if not self._inboxes:  # with nothing to play, the process was right to be silent
            self._last_heard = time.monotonic()
        self._inboxes[play.id] = play.inbox
        self.send({"id": play.id, "kind": "open", "root": str(root), "shim": list(shim)})
        try:
            yield play
        finally:
            self.send({"id": play.id, "kind": "close"})
            del self._inboxes[play.id]


class Play:
    """One scenario's run and resumes in a Lobster process."""

    def __init__(self, process: LobsterProcess, id: int, gateway: Gateway, cancel: Cancel) -> None:
        self.id = id
        self.inbox: SimpleQueue[Message] = SimpleQueue()
        self._process = process
        self._gateway = gateway
        self._cancel = cancel

    def ask(self, request: Message, env: Mapping[str, str], cwd: Path) -> Message:
        """Lobster's envelope for a request to run, or for one to resume, which has a `token`."""
        context = {"env": dict(env), "cwd": str(cwd)}
        self._process.send({"id": self.id, "kind": "request", "request": request, **context})
        while True:
            self._cancel.check()
            try:
                message = self.inbox.get(timeout=POLL_SECONDS)  # a message ends the wait at once
            except Empty:
                self._process.check()
                continue
            if message["kind"] == "envelope":
                return dict(message["envelope"])
            # In a thread, since the requests of parallel branches may wait for each other.
            threading.Thread(target=self._respond, args=(message,), daemon=True).start()

    def _respond(self, post: Message) -> None:
        if response := self._gateway(post["url"], js.parse(post["body"])):
            status, text = response
            answer = {"number": post["number"], "status": status, "text": text}
            self._process.send({"id": self.id, "kind": "response", **answer})


# By the id of the Python that started each, since a forked Python cannot use its parent's.
_SHARED: dict[tuple[int, Lobster, str], LobsterProcess] = {}
_LOCK = threading.Lock()


def shared_process(lobster: Lobster) -> LobsterProcess:
    """The process for this Lobster, which is started if there is none that works."""
    key = os.getpid(), lobster, chosen_level()
    with _LOCK:
        if key in _SHARED and not _SHARED[key].is_usable:
            _SHARED.pop(key).close()
        if key not in _SHARED:
            _SHARED[key] = LobsterProcess(lobster, is_shared=True)
        return _SHARED[key]


@atexit.register
def close_shared_processes() -> None:
    for key in list(_SHARED):
        if key[0] == os.getpid():
            _SHARED.pop(key).close()
