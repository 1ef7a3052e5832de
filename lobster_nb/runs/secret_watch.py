"""The one place where a run learns its secrets."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Mapping

from lobster_nb.engine import events
from lobster_nb.language import js
from lobster_nb.language.program import Program
from lobster_nb.tools.calls import CallLog, Exchange
from lobster_nb.tools.secrets import Redactor


class SecretWatch:
    """Teaches a redactor all that passes through a run, each thing once.

    Output is only queued as it comes, and is read when somebody needs the redactor. So a run that
    shows and saves nothing does not pay for it.
    """

    def __init__(self, redactor: Redactor, log: CallLog) -> None:
        self._redactor = redactor
        self._log = log
        self._unread: deque[js.Value] = deque()
        self._next_call = 0
        self._seen_calls: set[int] = set()  # by identity
        self._seen_programs: set[str] = set()
        self._open_calls: list[Exchange] = []  # their replies are still to come
        self._lock = threading.RLock()

    def note(self, event: events.Event) -> None:
        match event:
            case events.Resolved():
                self._unread.extend(event)
            case events.Stderr():
                self._unread.append(event.text)
            case events.Finished():
                self._unread.append(event.result.get("stdout") or event.result)
            case events.Evidence():
                self._note_programs(event.programs)
            case events.Joined():
                with self._lock:
                    self._next_call = 0  # the log is in another order now

    def _note_programs(self, programs: tuple[Program, ...]) -> None:
        """Sub-workflows have defaults and an `env:` of their own."""
        for program in programs[1:]:
            if program.text not in self._seen_programs:
                self._seen_programs.add(program.text)
                self._redactor.learn_program(program)

    def note_value(self, value: js.Value) -> None:
        self._unread.append(value)

    def note_variables(self, variables: Mapping[str, str]) -> None:
        self._redactor.learn_variables(variables)

    def redactor(self) -> Redactor:
        """The redactor, once it has caught up with the run."""
        with self._lock:
            self._read_calls()
            while self._unread:
                self._read(self._unread.popleft())
            for change in list(self._log.files.values()):
                self._read(change.text)
            for text in list(self._log.state_found.values()):
                self._read(text)
        return self._redactor

    def _read(self, value: js.Value) -> None:
        if isinstance(value, str):
            self._redactor.learn_text(value)
        elif value:
            self._redactor.learn_value(value)

    def _read_calls(self) -> None:
        new = self._log.exchanges[self._next_call :]
        self._next_call += len(new)
        for exchange in new:
            if id(exchange) not in self._seen_calls:
                self._seen_calls.add(id(exchange))
                self._read_request(exchange)
                self._open_calls.append(exchange)
        waiting, self._open_calls = self._open_calls, []
        for exchange in waiting:
            if exchange.reply is None:
                self._open_calls.append(exchange)
                continue
            self._redactor.learn_variables(exchange.headers)
            self._read(exchange.reply.stdout)
            self._read(exchange.reply.stderr)

    def _read_request(self, exchange: Exchange) -> None:
        call = exchange.call
        for variables in (exchange.declared, call.env, call.headers):
            self._redactor.learn_variables(variables)
        self._redactor.learn_words(call.argv)
        for value in (call.url, call.args, call.stdin):
            self._read(value)
