"""Answers that wait in a busy kernel's queue, and the two ways in which they are called off.

A click is a message behind the running cell, and nothing takes a message out of that queue. So we
learn by another road that it is no longer wanted, and drop it when its turn comes.

"Take back" comes from our JupyterLab extension over the control channel, which the kernel reads
even while it is busy. It calls off what the page had sent until then, by the page's own clock.

An interrupt is a signal, whatever the front end. It calls off every answer until the queue is
empty. No kernel says when that is, so we wait until its event loop has had some turns to itself.
"""

from __future__ import annotations

import asyncio
import signal
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from types import FrameType
from typing import Any

from IPython.core.getipython import get_ipython

_TAKE_BACK = "lobster_nb_take_back"
_QUIET_TURNS = 20
_TURN_SECONDS = 0.01


def _kernel() -> Any:
    return getattr(get_ipython(), "kernel", None)


def on_take_back(handler: Callable[[dict[str, Any], datetime], None]) -> None:
    """Call it, on the kernel's control thread, with each request and the time of its sending."""
    handlers = getattr(_kernel(), "control_handlers", {})
    handlers[_TAKE_BACK] = lambda _stream, _ids, sent: handler(
        sent["content"], sent["header"]["date"]
    )


def was_sent_by(moment: datetime) -> bool:
    """Whether the message that is being handled had left the page by then."""
    return bool(_kernel().get_parent("shell")["header"]["date"] <= moment)


class _Interrupts:
    def __init__(self) -> None:
        self._turns_left = 0

    @property
    def is_recent(self) -> bool:
        """Whether the message that is being handled may have waited through an interrupt."""
        return self._turns_left > 0

    def listen(self) -> None:
        """Hear of an interrupt even if the code that it stops catches it, as `!sleep 9` does.

        The kernel sets the signal's handler anew for each message, so this lasts for one.
        """
        if self.is_recent:
            self._turns_left = _QUIET_TURNS
        if _kernel() and signal.getsignal(signal.SIGINT) is signal.default_int_handler:
            with suppress(ValueError, RuntimeError):  # not the main thread, or no event loop
                self._loop = asyncio.get_running_loop()
                signal.signal(signal.SIGINT, self._hear)

    def _hear(self, number: int, frame: FrameType | None) -> None:
        if not self.is_recent:
            self._loop.call_soon_threadsafe(self._count_a_turn)
        self._turns_left = _QUIET_TURNS
        signal.default_int_handler(number, frame)

    def _count_a_turn(self) -> None:
        self._turns_left -= 1
        if self.is_recent:
            self._loop.call_later(_TURN_SECONDS, self._count_a_turn)


INTERRUPTS = _Interrupts()
