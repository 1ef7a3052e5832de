"""Small pieces of the messages that users read, and reports of how far a long job has come."""

from __future__ import annotations

import difflib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar

INTERRUPTED = "The run was interrupted, and its processes were ended."


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """A sentence to append to a message, or nothing when no known word is close."""
    match = closest(word, known)
    return f" Did you mean `{match}`?" if match else ""


def closest(word: str, known: Iterable[str]) -> str | None:
    """The known word that this one is most likely a typo of, whatever the case."""
    by_lowercase = {name.lower(): name for name in known}
    matches = difflib.get_close_matches(word.lower(), by_lowercase, n=1, cutoff=0.7)
    return by_lowercase[matches[0]] if matches else None


def counted(number: int, noun: str) -> str:
    """As in `1 step` or `1,200 steps`. The noun's plural must be a plain `s`."""
    return f"{number} {noun}" if number == 1 else f"{number:,} {noun}s"


def first_few(names: Sequence[str], most: int) -> str:
    """As in `a, b and 3 more`."""
    text = ", ".join(names[:most])
    if len(names) > most:
        text += f" and {len(names) - most} more"
    return text


def shortened(text: str, width: int) -> str:
    """At most `width` characters, counting the `…` that marks a cut."""
    return text if len(text) <= width else f"{text[: width - 1]}…"


def ends_of(text: str) -> str:
    """The first and last lines of a long error. Hide secrets first, or half of one could be left."""
    lines = text.split("\n")
    if len(lines) > 14:
        lines[4:-8] = [f"… {len(lines) - 12} more lines …"]
    return "\n".join(
        line if len(line) <= 2200 else f"{line[:600]} … {line[-1400:]}" for line in lines
    )


def printable(line: str, instead: str = "�") -> str:
    """With no control character, so that users' text cannot steer a terminal."""
    return "".join(character if character.isprintable() else instead for character in line)


_WATCHER: ContextVar[Callable[[str], None] | None] = ContextVar("progress", default=None)


def report(text: str) -> None:
    """Say how far the job is. With nobody watching, this does nothing."""
    if watcher := _WATCHER.get():
        watcher(text)


@contextmanager
def shown_by(watcher: Callable[[str], None]) -> Iterator[None]:
    """Give each report that is made inside this block to `watcher`."""
    earlier = _WATCHER.set(watcher)
    try:
        yield
    finally:
        _WATCHER.reset(earlier)
