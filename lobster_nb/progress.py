"""Telling whoever watches how far a long job has come."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_WATCHER: ContextVar[Callable[[str], None] | None] = ContextVar("progress", default=None)


def report(text: str) -> None:
    """Say how far the job is. With nobody watching, this does nothing."""
    watcher = _WATCHER.get()
    if watcher:
        watcher(text)


@contextmanager
def shown_by(watcher: Callable[[str], None]) -> Iterator[None]:
    """Give each report that is made inside this block to `watcher`."""
    earlier = _WATCHER.set(watcher)
    try:
        yield
    finally:
        _WATCHER.reset(earlier)
