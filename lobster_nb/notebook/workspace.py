"""What the magics know about one shell: its variables, its cells' runs and their cards."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from IPython.core.interactiveshell import ExecutionInfo

from lobster_nb.engine.gates import Answer
from lobster_nb.errors import LobsterError, RequestError
from lobster_nb.linter import Finding
from lobster_nb.notebook.card import render
from lobster_nb.notebook.card.plain import Card
from lobster_nb.phrases import did_you_mean
from lobster_nb.runs.run import Run, announce_stop, answer_gate, open_token, state_of

if TYPE_CHECKING:
    from lobster_nb.explorer.report import Report
    from lobster_nb.notebook.card.live import LiveLine


class Workspace:
    def __init__(self, shell: Any, running: Callable[[], ExecutionInfo | None]) -> None:
        self.shell = shell
        self._running = running
        self._latest: dict[object, Run] = {}  # by name, and by cell
        self.last_started: dict[str, Run] = {}  # a cell with a typo must not cost `--from`
        self._cards: dict[tuple[object, object], Card] = {}
        self._lines: dict[object, LiveLine] = {}

    @property
    def is_rich(self) -> bool:
        return "text/html" in self.shell.display_formatter.active_types

    @property
    def raw_cell(self) -> str:
        info = self._running()
        return (info and info.raw_cell) or ""

    @property
    def cell_key(self) -> tuple[str, str]:
        info = self._running()
        return "cell", (info and info.cell_id) or self.raw_cell

    def variable(self, name: str, option: str) -> object:
        if name not in self.shell.user_ns:
            advice = did_you_mean(name, self.shell.user_ns)
            raise RequestError(
                f"`{option}` names a Python variable, and there is no `{name}`.{advice}"
            )
        return self.shell.user_ns[name]

    def find_run(self, name: str) -> Run | None:
        found = self.shell.user_ns.get(name)
        return found if isinstance(found, Run) else None

    def require_run(self, name: str) -> Run:
        if run := self.find_run(name):
            return run
        runs = [key for key, value in self.shell.user_ns.items() if isinstance(value, Run)]
        advice = did_you_mean(name, runs) or f" Run a cell that starts with `%%lobster {name}`."
        raise RequestError(f"There is no run named `{name}`.{advice}")

    def replace_run(self, run: Run) -> None:
        """Cancel the gate of the run that this one replaces, which retires its buttons."""
        cell = self.raw_cell.lstrip()
        # One Python cell may start many runs, and those do not replace each other.
        fills_the_cell = cell.startswith("%%lobster") or re.fullmatch(r"%lobster run .*\s*", cell)
        keys: list[object] = [self.cell_key] if fills_the_cell else []
        keys += [state_of(run).options.name] if state_of(run).options.name else []
        for key in keys or [("text", state_of(run).source.text)]:
            earlier = self._latest.get(key)
            if earlier and open_token(earlier):
                with suppress(LobsterError):  # answered elsewhere meanwhile
                    answer_gate(earlier, open_token(earlier), Answer("cancel"))
                announce_stop(earlier)
            self._latest[key] = run
        self._latest = {
            key: each for key, each in self._latest.items() if each is run or open_token(each)
        }

    def new_card(self, run: Run, findings: Sequence[Finding] = (), note: str = "") -> Card:
        if not self.is_rich:
            return Card(run, findings, note)
        from lobster_nb.notebook.card.live import LiveCard

        key = self.cell_key, open_token(run) or id(run)
        if earlier := self._cards.get(key):
            earlier.retire()
        self._cards = {key: card for key, card in self._cards.items() if card.is_live}
        card = self._cards[key] = LiveCard(run, findings, note)
        return card

    def new_line(self) -> LiveLine:
        """A line for what depends on the machine or the moment. A cell has at most one."""
        from lobster_nb.notebook.card.live import LiveLine

        if earlier := self._lines.pop(self.cell_key, None):
            earlier.close()
        self._lines = {key: line for key, line in self._lines.items() if line.is_open}
        return self._lines.setdefault(self.cell_key, LiveLine(self.is_rich))

    def show_run(self, run: Run) -> None:
        self.new_card(run).show()

    def show_report(self, report: Report) -> None:
        render.show(repr(report), render.report_html(report) if self.is_rich else None)
