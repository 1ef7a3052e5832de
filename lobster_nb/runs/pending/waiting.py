"""The paused runs of this process, so that a token leads back to its run."""

from __future__ import annotations

import threading
from typing import TYPE_CHECKING
from weakref import WeakValueDictionary

from lobster_nb.runs.pending import tokens

if TYPE_CHECKING:
    from lobster_nb.runs.run import Run

MAX_KEPT_RUNS = 200


class WaitingRuns:
    """Finds a run by its gate's id for as long as somebody holds the run.

    A run whose gate is not stored would be lost when its holder drops it, although they may have
    kept the token. So such a run is also kept here once its token has been read, up to a bound.
    """

    def __init__(self) -> None:
        self._by_id: WeakValueDictionary[str, Run] = WeakValueDictionary()
        self._kept: dict[str, Run] = {}  # the oldest first
        self._lock = threading.Lock()

    def add(self, token: str, run: Run) -> None:
        self._by_id[tokens.approval_id(token)] = run

    def keep(self, token: str, run: Run) -> None:
        """Note that the token has been handed out."""
        if tokens.is_stored(token):
            return
        with self._lock:
            self._kept[token] = run
            if len(self._kept) > MAX_KEPT_RUNS:
                del self._kept[next(iter(self._kept))]

    def remove(self, token: str) -> None:
        with self._lock:
            self._by_id.pop(tokens.approval_id(token), None)
            self._kept.pop(token, None)

    def find(self, approval_id: str) -> Run | None:
        return self._by_id.get(approval_id)


WAITING_RUNS = WaitingRuns()
