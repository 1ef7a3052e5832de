"""Which cells were edited after they last ran, so that nobody tests or exports an older text."""

from __future__ import annotations

import re
from collections.abc import Callable
from weakref import WeakSet

from lobster_nb.errors import LobsterError
from lobster_nb.runs.run import Run

_OUTDATED: WeakSet[Run] = WeakSet()
_EDITED: WeakSet[Run] = WeakSet()


def note_edit(run: Run, *, is_edited: bool) -> None:
    if is_edited:
        _EDITED.add(run)
    else:
        _EDITED.discard(run)


def note_failed_start(line: str, find_run: Callable[[str], Run | None]) -> None:
    """Remember the older run that this `%%lobster` line was meant to replace.

    The options may not parse, so the name is looked for among the words. It is the first word,
    unless an option comes first: then a slip may have made any word look like a value.
    """
    words = re.findall(r"(?<!\S)\w+", line.partition("#")[0])
    if not line.lstrip().startswith("-"):
        words = words[:1]
    for word in words:
        run = find_run(word)
        if run is not None:
            _OUTDATED.add(run)


def check_current(run: Run, done: str = "exported") -> None:
    """Refuse a run whose text is no longer its cell's. `done` is what would be done with it."""
    if run in _OUTDATED:
        raise LobsterError(
            f"Nothing was {done}: the cell did not start when it was last run, so this run is "
            "from an older version of the cell. Correct the cell's first line, and run it again."
        )
    if run in _EDITED:
        raise LobsterError(
            f"Nothing was {done}: the cell was edited after it last ran. Run it, and try again."
        )
