"""What to know before answering a gate. It depends on the machine, so no saved card holds it."""

from __future__ import annotations

from collections.abc import Sequence

from lobster_nb.phrases import first_few
from lobster_nb.runs.pending import tokens
from lobster_nb.runs.pending.store import GateStore
from lobster_nb.runs.run import Run, execution_of, open_token

_MAX_NAMED = 5


def stored_id(run: Run) -> str | None:
    """The id of the run's open gate, if other processes can answer it too."""
    token = open_token(run)
    if token and tokens.is_stored(token):
        return tokens.approval_id(token)
    return None


def older_gates(run: Run) -> list[str]:
    """The ids of the other gates at which this run's workflow waits."""
    approval_id = stored_id(run)
    if approval_id is None:
        return []
    return GateStore().waiting_like(approval_id)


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
    if execution_of(run).options.real and stored_id(run) is None:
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
