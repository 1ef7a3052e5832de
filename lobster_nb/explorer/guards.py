"""The check that no guarded call runs before an approval."""

from __future__ import annotations

from lobster_nb.runs.execution import Execution
from lobster_nb.tools.calls import Exchange


def unapproved_calls(execution: Execution) -> list[Exchange]:
    """The guarded calls that came before the run's first approval, of whichever gate."""
    exchanges = execution.history.exchanges
    for decision in execution.history.decisions:
        if decision.answer.kind == "approve":
            exchanges = exchanges[: decision.calls_before]
            break
    return [exchange for exchange in exchanges if exchange.guarded]
