"""The difference between two texts, cut to fit in a message."""

from __future__ import annotations

import difflib
import os
from collections.abc import Iterable

_SHOWN_LINES = 30
_SHOWN_WIDTH = 300


def difference(before: str, after: str, *, labels: tuple[str, str]) -> str:
    lines = list(difflib.unified_diff(before.split("\n"), after.split("\n"), *labels, lineterm=""))
    kept = list(_around_first_change([line for line in lines if not line.startswith("@@")]))
    more = [f"… and {len(kept) - _SHOWN_LINES} more lines"] if len(kept) > _SHOWN_LINES else []
    return "\n".join(kept[:_SHOWN_LINES] + more)


def _around_first_change(lines: list[str]) -> Iterable[str]:
    long_lines = [line[1:] for line in lines if len(line) > _SHOWN_WIDTH and line[0] in "+-"]
    shared = len(os.path.commonprefix(long_lines)) if len(long_lines) > 1 else 0
    skip = max(0, shared - _SHOWN_WIDTH // 3)
    for line in lines:
        if len(line) > _SHOWN_WIDTH:
            line = f"{line[0]}{'…' * bool(skip)}{line[1 + skip :][:_SHOWN_WIDTH]}…"
        yield line
