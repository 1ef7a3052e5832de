"""A run's card, and its form for a terminal."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from lobster_nb.linter import Finding
from lobster_nb.notebook.card import notices, render
from lobster_nb.notebook.card.model import RunView
from lobster_nb.runs.pending.variables import changed_variables
from lobster_nb.runs.run import Run, execution_of, open_token
from lobster_nb.tools.box.levels import level_sentence


class Card:
    """Plain text, shown once the run has stopped."""

    # Whether the card has widgets that must be retired.
    is_live = False

    def __init__(self, run: Run, findings: Sequence[Finding], note: str) -> None:
        self.run = run
        self.findings = findings
        self.note = note
        self._older_gates: list[str] = []

    def watch(self, move: Callable[[], object]) -> None:
        """Move the run on, and show where it stops. The caller raises its error, if it has one."""
        try:
            move()
            self._older_gates = notices.older_gates(self.run)
        finally:
            self.show(with_error=False)

    def show(self, *, with_error: bool = True) -> None:
        """Show the run as it stands. Leave the error out if the caller is going to raise it."""
        view = RunView(self.run)
        text = render.card_text(view, self.findings, with_error=with_error)
        if view.sandbox_level:
            text = f"{level_sentence(view.sandbox_level)}\n{text}"
        outcome = notices.outcome_in_another_process(self.run)
        if outcome:
            text = self._answered_elsewhere(outcome)
        elif open_token(self.run):
            changed = changed_variables(execution_of(self.run))
            for notice in notices.gate_notices(self.run, self._older_gates, changed):
                text += f"\nwarning: {notice}"
        render.show(text, None)

    def _answered_elsewhere(self, outcome: str) -> str:
        return f"The gate of `{RunView(self.run).title}` was answered elsewhere. {outcome}"

    def refresh(self) -> None:
        """Catch up with what has changed outside the run, if the card can be redrawn."""

    def retire(self) -> None:
        """Take away any buttons."""
