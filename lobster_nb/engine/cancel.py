"""Deadlines and cancellation, which everything that waits must check."""

from __future__ import annotations

import time

from lobster_nb.errors import LobsterError

POLL_SECONDS = 0.02


class Cancel:
    """A scope of work that can be ended, at once or at a deadline.

    Scopes nest: the run's holds a step's, which holds that of its branches. Nothing is interrupted
    from outside. Whatever waits calls `check` every `POLL_SECONDS`, and that raises the reason of
    the outermost scope that has ended.
    """

    def __init__(self, parent: Cancel | None = None) -> None:
        self._parent = parent
        self._reason: BaseException | None = None
        self._deadline = 0.0  # when the reason starts to apply; 0 is at once

    def after(self, milliseconds: float, reason: LobsterError) -> Cancel:
        """A nested scope that also ends when the time is up."""
        child = Cancel(self)
        child._reason, child._deadline = reason, time.monotonic() + milliseconds / 1000
        return child

    def stop(self, reason: BaseException) -> None:
        """End the scope now. This overrides a deadline, but not an earlier stop."""
        if self._reason is None or self._deadline:
            self._reason, self._deadline = reason, 0.0

    def check(self) -> None:
        """Raise if this scope, or one around it, has ended."""
        if self._parent:
            self._parent.check()
        if self._reason and time.monotonic() >= self._deadline:
            raise self._reason

    def sleep(self, seconds: float) -> None:
        """Wait, but raise as soon as the scope ends."""
        end = time.monotonic() + seconds
        left = seconds
        while left > 0:
            self.check()
            time.sleep(min(left, POLL_SECONDS))
            left = end - time.monotonic()
        self.check()
