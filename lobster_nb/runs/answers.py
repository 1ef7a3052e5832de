"""Moved to `options`."""

from lobster_nb.runs.options import approval, approver

__all__ = ["approval", "approver"]
