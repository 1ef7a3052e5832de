"""A run's card, and its form for a terminal."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from lobster_nb.linter import Finding
from lobster_nb.notebook.card import render
from lobster_nb.notebook.card.model import RunView
from lobster_nb.runs.run import Run
from lobster_nb.tools.sandbox.wording import level_sentence


class Card:
    """Plain text, shown once the run has stopped."""

    # Whether the card has widgets that must be retired.
    is_live = False

    def __init__(self, run: Run, findings: Sequence[Finding], note: str) -> None:
        self.run = run
        self.findings = findings
        self.note = note

    def watch(self, move: Callable[[], object]) -> None:
        """Move the run on, and show where it stops. The caller raises its error, if it has one."""
        try:
            move()
        finally:
            self.show(with_error=False)

    def show(self, *, with_error: bool = True) -> None:
        """Show the run as it stands. Leave the error out if the caller is going to raise it."""
        view = RunView(self.run)
        text = render.card_text(view, self.findings, with_error=with_error)
        if view.sandbox_level:
            text = f"{level_sentence(view.sandbox_level)}\n{text}"
        render.show(text, None)

    def retire(self) -> None:
        """Take away any buttons."""
