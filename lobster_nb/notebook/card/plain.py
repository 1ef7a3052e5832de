"""A run's card, and its form for a terminal."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from lobster_nb.checks.finding import Finding
from lobster_nb.notebook.card import render
from lobster_nb.notebook.card.model import RunView
from lobster_nb.phrases import first_few
from lobster_nb.runs.pending import tokens
from lobster_nb.runs.pending.store import GateStore
from lobster_nb.runs.run import Driver, Run
from lobster_nb.tools.box.levels import level_sentence

# What to know before answering a gate. It depends on the machine, so no saved card holds it.


_MAX_NAMED = 5


def stored_id(run: Run) -> str | None:
    """The id of the run's open gate, if other processes can answer it too."""
    token = Driver.of(run).token
    return tokens.approval_id(token) if token and tokens.is_stored(token) else None


def older_gates(run: Run) -> list[str]:
    """The ids of the other gates at which this run's workflow waits."""
    approval_id = stored_id(run)
    return [] if approval_id is None else GateStore().waiting_like(approval_id)


def outcome_in_another_process(run: Run) -> str:
    """What became of the gate at which this run still seems to wait. Nothing, if it does wait."""
    approval_id = stored_id(run)
    if approval_id is None or GateStore().is_waiting(approval_id):
        return ""
    return GateStore().outcome(approval_id) or "What became of it is no longer known."


def gate_notices(run: Run, older: Sequence[str], changed: Sequence[str]) -> list[str]:
    """`older` holds the ids of gates, and `changed` the names of variables."""
    notices = []
    still_waiting = [each for each in older if GateStore().is_waiting(each)]
    if still_waiting:
        ids = first_few([f"`{each}`" for each in still_waiting], _MAX_NAMED)
        notices.append(
            f"This workflow also waits at an older gate: {ids}. If both are "
            "approved, its steps run twice. See it with `%lobster pending`, or cancel it with "
            f"`%lobster resume --id {still_waiting[0]} --cancel`."
        )
    if Driver.of(run).execution.options.real and stored_id(run) is None:
        notices.append(
            "This gate will not survive a restart of the kernel, and `%lobster pending` does not "
            "list it."
        )
    if changed:
        names = ", ".join(f"`{name}`" for name in changed)
        notices.append(
            f"Variables that the workflow reads have changed since the pause: {names}. "
            "The next steps get them as they are now."
        )
    return notices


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
            self._older_gates = older_gates(self.run)
        finally:
            self.show(with_error=False)

    def show(self, *, with_error: bool = True) -> None:
        """Show the run as it stands. Leave the error out if the caller is going to raise it."""
        view = RunView(self.run)
        text = render.card_text(view, self.findings, with_error=with_error)
        if view.sandbox_level:
            text = f"{level_sentence(view.sandbox_level)}\n{text}"
        outcome = outcome_in_another_process(self.run)
        if outcome:
            text = self._answered_elsewhere(outcome)
        elif Driver.of(self.run).token:
            changed = Driver.of(self.run).execution.changed_variables()
            for notice in gate_notices(self.run, self._older_gates, changed):
                text += f"\nwarning: {notice}"
        render.show(text, None)

    def _answered_elsewhere(self, outcome: str) -> str:
        return f"The gate of `{RunView(self.run).title}` was answered elsewhere. {outcome}"

    def refresh(self) -> None:
        """Catch up with what has changed outside the run, if the card can be redrawn."""

    def show_again(self, *, is_first_of_cell: bool = False) -> None:
        """Send the card to a page that was reloaded, if the card is live."""

    def retire(self) -> None:
        """Take away any buttons."""
