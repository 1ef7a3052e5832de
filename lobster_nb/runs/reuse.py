"""Moved to `earlier`."""

from lobster_nb.runs.earlier import has_new_real_results

__all__ = ["has_new_real_results"]
