"""Moved to `execution`."""

from lobster_nb.runs.execution import NotStarted

__all__ = ["NotStarted"]
