"""Making a call that cannot be cancelled obey a deadline and Interrupt."""

from __future__ import annotations

import threading
from collections.abc import Callable
from contextvars import copy_context
from typing import TypeVar

from lobster_nb.engine.cancel import POLL_SECONDS, Cancel

T = TypeVar("T")


def wait_for(work: Callable[[], T], cancel: Cancel) -> T:
    """Do the work in a thread, which is abandoned if the wait is cancelled."""
    results: list[T] = []
    errors: list[BaseException] = []

    def target() -> None:
        try:
            results.append(work())
        except BaseException as error:  # raised again below
            errors.append(error)

    thread = threading.Thread(target=copy_context().run, args=(target,), daemon=True)
    thread.start()
    while thread.is_alive():
        thread.join(POLL_SECONDS)
        cancel.check()
    if errors:
        raise errors[0]
    return results[0]
