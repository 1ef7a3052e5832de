"""Moved to `execution`."""

from lobster_nb.runs.execution import Execution


def changed_variables(execution: Execution) -> list[str]:
    return execution.changed_variables()
