"""Deadlines and cancellation, which everything that waits must check."""

from __future__ import annotations

import time

from lobster_nb.errors import FatalError, LobsterError

POLL_SECONDS = 0.02


class Cancel:
    """A scope of work that can be ended, at once or at a deadline.

    Scopes nest: the run's holds a step's, which holds that of its branches. Nothing is interrupted
    from outside. Whatever waits calls `check` every `POLL_SECONDS`, and that raises the reason of
    the outermost scope that has ended.
    """

    def __init__(self, parent: Cancel | None = None, *, is_race: bool = False) -> None:
        self._parent = parent
        self._is_race = is_race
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

    def would_notice(self, seconds: float) -> bool:
        """Whether so long a wait could decide a race, or meet a timeout that the workflow sets."""
        is_timed = self._deadline and not isinstance(self._reason, FatalError)
        if self._is_race or (is_timed and time.monotonic() + seconds >= self._deadline):
            return True
        return self._parent is not None and self._parent.would_notice(seconds)

    def sleep(self, seconds: float) -> None:
        """Wait, but raise as soon as the scope ends."""
        end = time.monotonic() + seconds
        left = seconds
        while left > 0:
            self.check()
            time.sleep(min(left, POLL_SECONDS))
            left = end - time.monotonic()
        self.check()
