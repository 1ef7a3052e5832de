"""Small pieces of the messages that users read."""

from __future__ import annotations

import difflib
from collections.abc import Iterable

INTERRUPTED = "The run was interrupted, and its processes were ended."


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """A sentence to append to a message, or nothing when no known word is close."""
    match = closest(word, known)
    return f" Did you mean `{match}`?" if match else ""


def closest(word: str, known: Iterable[str]) -> str | None:
    by_lowercase = {name.lower(): name for name in known}
    matches = difflib.get_close_matches(word.lower(), by_lowercase, n=1, cutoff=0.7)
    return by_lowercase[matches[0]] if matches else None


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def shortened(text: str, width: int) -> str:
    return text if len(text) <= width else f"{text[: width - 1]}…"


def printable(line: str, instead: str = "�") -> str:
    """With no control character, so that users' text cannot steer a terminal."""
    return "".join(c if c.isprintable() else instead for c in line)
