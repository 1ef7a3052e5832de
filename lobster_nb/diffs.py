"""The difference between two texts, cut to fit in a message."""

from __future__ import annotations

import difflib
import os
from collections.abc import Iterable

_SHOWN_LINES = 30
_SHOWN_WIDTH = 300


def difference(before: str, after: str, *, labels: tuple[str, str]) -> str:
    """A unified diff without line numbers. `labels` name the two sides."""
    lines = list(difflib.unified_diff(before.split("\n"), after.split("\n"), *labels, lineterm=""))
    kept = list(_around_first_change([line for line in lines if not line.startswith("@@")]))
    shown = kept[:_SHOWN_LINES]
    if len(kept) > _SHOWN_LINES:
        shown.append(f"… and {len(kept) - _SHOWN_LINES} more lines")
    return "\n".join(shown)


def _around_first_change(lines: list[str]) -> Iterable[str]:
    """Cut long lines to the part where they begin to differ, which may be far from the start."""
    long_lines = [line[1:] for line in lines if len(line) > _SHOWN_WIDTH and line[0] in "+-"]
    shared = 0
    if len(long_lines) > 1:
        shared = len(os.path.commonprefix(long_lines))
    skip = max(0, shared - _SHOWN_WIDTH // 3)
    for line in lines:
        if len(line) > _SHOWN_WIDTH:
            sign, part = line[0], line[1 + skip :][:_SHOWN_WIDTH]
            if skip:
                part = "…" + part
            line = f"{sign}{part}…"
        yield line
