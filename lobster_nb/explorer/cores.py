"""Spreading a test's runs over the cores.

Threads are enough, since a sandboxed run spends its time waiting for programs. Files, cases and
paths may each be spread, one inside the other. So it is the runs themselves that are counted, and
only a few go at once. If the test is interrupted, every run that is under way is ended.
"""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from contextvars import ContextVar, copy_context
from typing import TypeVar

from lobster_nb.tools.responder import RunTools

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")
_AT_ONCE = min(os.cpu_count() or 1, 8)


class _Crew:
    """The threads of one test."""

    def __init__(self) -> None:
        self.cores = threading.Semaphore(_AT_ONCE)
        self.running: set[RunTools] = set()
        self.is_stopped = False


_CREW: ContextVar[_Crew | None] = ContextVar("crew", default=None)


def side_by_side(work: Callable[[_Item], _Result], items: Sequence[_Item]) -> list[_Result]:
    """The results in the order of the items."""
    if len(items) < 2 or _AT_ONCE < 2:
        return list(map(work, items))
    crew = _CREW.get() or _Crew()
    token = _CREW.set(crew)
    with ThreadPoolExecutor(_AT_ONCE) as threads:
        try:
            futures = [threads.submit(copy_context().run, work, item) for item in items]
            return [future.result() for future in futures]
        except BaseException as error:
            threads.shutdown(wait=False, cancel_futures=True)
            if not isinstance(error, Exception):
                crew.is_stopped = True
                for tools in list(crew.running):
                    tools.close()
            raise
        finally:
            _CREW.reset(token)


@contextmanager
def taking_a_core(tools: RunTools) -> Iterator[None]:
    """Surrounds one run. Its tools are closed afterwards."""
    crew = _CREW.get() or _Crew()
    with crew.cores, closing(tools):
        crew.running.add(tools)
        try:
            if crew.is_stopped:
                raise InterruptedError
            yield
        finally:
            crew.running.discard(tools)
