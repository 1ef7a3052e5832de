"""Real processes, a real gateway and Lobster's real state."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path

from lobster_nb import files
from lobster_nb.engine.ports import Caller, Cancel, Command, Entry, Reply, Request, Response
from lobster_nb.errors import LobsterError
from lobster_nb.language.short_forms import AS_ONE_ITEM
from lobster_nb.tools import replies
from lobster_nb.tools.calls import CallLog, Exchange, command_call, request_call
from lobster_nb.tools.real.processes import SHELL, Processes

# These only print what they are given, so they are no tool calls.
_NOT_CALLS = ("echo", "printf", "true", "false", "exit", ":")


def state_folder(env: Mapping[str, str]) -> Path:
    return Path(env.get("LOBSTER_STATE_DIR", "").strip() or Path.home() / ".lobster" / "state")


def entry_path(entry: Entry, env: Mapping[str, str], root: Path) -> Path:
    """Where Lobster keeps this entry. A relative folder is taken from `root`."""
    if entry.store == "state":
        return root / state_folder(env) / entry.name
    return root / (env.get("LOBSTER_CACHE_DIR") or ".lobster-cache") / entry.name


def login_shell(script: str, env: Mapping[str, str]) -> list[str]:
    """The command line with which Lobster runs shell text."""
    return [env.get("LOBSTER_SHELL", "").strip() or SHELL, "-lc", script]


class RealTools:
    """The engine's `Tools` for a real run. Each call is logged, so that it can be recorded."""

    gateway_url = ""
    tie_seconds = 0.0
    responder = None
    sandbox_level = None

    def __init__(self, log: CallLog, *, root: Path, processes: Processes | None = None) -> None:
        self._root = root
        self._log = log
        self._processes = processes or Processes()

    def close(self) -> None:
        """Real tools hold nothing."""

    def end_processes(self) -> None:
        self._processes.end_all()

    def release_processes(self) -> None:
        self._processes.release()

    def execute(self, command: Command, caller: Caller) -> Reply:
        argv = command.argv if command.script is None else login_shell(command.script, caller.env)
        call = command_call(command, caller)
        if call.argv[0] in _NOT_CALLS or call.argv == ["cat"] or command.script == AS_ONE_ITEM:
            return self._processes.run(argv, caller, command.stdin, command.max_bytes)
        with _noting(self._log.open(call, caller, "real"), caller.cancel) as exchange:
            exchange.reply = self._processes.run(argv, caller, command.stdin, command.max_bytes)
        return exchange.reply

    def post(self, request: Request, caller: Caller) -> Response:
        # Imported here because httpx is slow to load, and many runs send no request.
        from lobster_nb.tools.real import gateway

        call = request_call(request, caller)
        with _noting(self._log.open(call, caller, "real"), caller.cancel) as exchange:
            response = gateway.post(request, caller.cancel)
        reply = replies.as_reply(response)
        exchange.reply = replies.checked(call, reply)
        if exchange.reply is reply:
            return response
        return replies.as_response(exchange.reply)  # the answer broke its schema

    def stand_in(self, stdin: str, caller: Caller) -> Reply | None:
        return None

    def load(self, entry: Entry, caller: Caller) -> str | None:
        path = entry_path(entry, caller.env, self._root)
        text = files.read_text(path) if os.path.exists(path) else None
        self._log.state_found.setdefault(entry, text)
        return text

    def save(self, entry: Entry, text: str, caller: Caller) -> None:
        self._log.state_found.setdefault(entry, None)
        files.write_atomically({entry_path(entry, caller.env, self._root): text}, private=True)

    def swap(self, entry: Entry, text: str, caller: Caller) -> str | None:
        """Save an entry and return what it held before, as one step."""
        with files.locked(entry_path(entry, caller.env, self._root).parent, private=True):
            before = self.load(entry, caller)
            self.save(entry, text, caller)
        return before

    def read_file(self, path: Path) -> str:
        return files.read_text(path)

    def sleep(self, seconds: float, cancel: Cancel) -> None:
        cancel.sleep(seconds)

    def now(self) -> datetime:
        return datetime.now(UTC)


@contextmanager
def _noting(exchange: Exchange, cancel: Cancel) -> Iterator[Exchange]:
    """Note why a call could not be made, so that a replay fails in the same way."""
    try:
        yield exchange
    except LobsterError as error:
        cancel.check()
        exchange.failure = error.as_data
        raise
