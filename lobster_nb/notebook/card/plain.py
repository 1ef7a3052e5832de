"""A run's card, and its form for a terminal."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from lobster_nb.linter import Finding
from lobster_nb.notebook.card import render
from lobster_nb.notebook.card.model import RunView
from lobster_nb.runs.driver import Driver


class Card:
    """Plain text, shown once the run has stopped."""

    is_live = False

    def __init__(self, driver: Driver, findings: Sequence[Finding], note: str) -> None:
        self.driver = driver
        self.findings = findings
        self.note = note

    def watch(self, move: Callable[[], None]) -> None:
        """Move the run on, and show where it stops. The caller raises its error, if it has one."""
        try:
            move()
        finally:
            self.show(with_error=False)

    def show(self, *, with_error: bool = True) -> None:
        render.show(
            render.card_text(RunView(self.driver), self.findings, with_error=with_error), None
        )

    def retire(self) -> None:
        """Take away any buttons."""
