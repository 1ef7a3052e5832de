"""Keeping views between runs. Raising walls takes longer than most paths do, so one serves many."""

from __future__ import annotations

import atexit
import os
import threading
from contextlib import suppress

from lobster_nb.errors import LobsterError
from lobster_nb.tools.box.clone import Clone
from lobster_nb.tools.box.levels import can_layer
from lobster_nb.tools.box.view import FreshView, Layer, Shape, is_small

_MOST_IDLE = min(os.cpu_count() or 1, 8) + 2
_IDLE: list[FreshView] = []  # the latest last
_LATEST: list[tuple[Shape, Clone]] = []  # what the last run asked for
_LOCK = threading.RLock()  # a dropped run may give its view back while this is held


def take(shape: Shape, clone: Clone) -> FreshView:
    """A view with the clone's files and no process in it."""
    with _LOCK:
        _LATEST[:] = [(shape, clone)]
        view = next((each for each in reversed(_IDLE) if each.shape == shape), None)
        if view:
            _IDLE.remove(view)
    if (
        shape.ability.level == "confined"
        and not is_small(clone)
        and can_layer(shape.ability, clone.top)
    ):
        _LATEST.clear()
        if view:
            view.close()
        return Layer(shape, clone)
    if view:
        with suppress(OSError, LobsterError):  # then a new one says what is wrong
            if view.walls.is_running and view.scratch.exists():
                view.fill(clone)
                return view
        view.close()
    return FreshView(shape, clone)


def give_back(view: FreshView) -> None:
    unwanted = [view]
    if view.put_back():
        with _LOCK:
            _IDLE.append(view)
            unwanted = _IDLE[:-_MOST_IDLE]
            del _IDLE[:-_MOST_IDLE]
    for each in unwanted:
        each.close()


def prepare_next() -> None:
    """Make a view like the last one in the background, while the author reads and types."""

    def prepare(shape: Shape, clone: Clone) -> None:
        with suppress(OSError, LobsterError):  # the run that needs it will say what is wrong
            give_back(FreshView(shape, clone))

    with _LOCK:
        if _LATEST and not any(each.shape == _LATEST[0][0] for each in _IDLE):
            threading.Thread(target=prepare, args=_LATEST.pop(), daemon=True).start()


@atexit.register
def close_all() -> None:
    with _LOCK:
        _LATEST.clear()
        while _IDLE:
            _IDLE.pop().close()


def _forget_all() -> None:
    """A forked Python has no supervisor threads, so the views stay its parent's."""
    global _LOCK
    _LOCK = threading.RLock()
    _IDLE.clear()


os.register_at_fork(after_in_child=_forget_all)
