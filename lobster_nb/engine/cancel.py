"""Deadlines and cancellation, which everything that waits must check."""

from __future__ import annotations

import time

from lobster_nb.errors import LobsterError

POLL_SECONDS = 0.02


class Cancel:
    def __init__(self, parent: Cancel | None = None) -> None:
        self._parent = parent
        self._reason: BaseException | None = None
        self._deadline = 0.0

    def after(self, milliseconds: float, reason: LobsterError) -> Cancel:
        """A nested scope that also ends when the time is up."""
        child = Cancel(self)
        child._reason, child._deadline = reason, time.monotonic() + milliseconds / 1000
        return child

    def stop(self, reason: BaseException) -> None:
        if self._reason is None or self._deadline:
            self._reason, self._deadline = reason, 0.0

    def check(self) -> None:
        if self._parent:
            self._parent.check()
        if self._reason and time.monotonic() >= self._deadline:
            raise self._reason

    def sleep(self, seconds: float) -> None:
        end = time.monotonic() + seconds
        while (left := end - time.monotonic()) > 0:
            self.check()
            time.sleep(min(left, POLL_SECONDS))
        self.check()
