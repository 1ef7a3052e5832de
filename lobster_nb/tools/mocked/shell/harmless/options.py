"""Reads a command line as its program would, from a table of the program's harmless options.

An option that writes or starts something is left out of the table. It is then refused like any
unknown one, of which we cannot even tell whether it takes the next word.
"""

from __future__ import annotations

import re
import sys
from collections import deque
from collections.abc import Iterator, Sequence
from typing import NamedTuple


class DoubtError(Exception):
    """We cannot tell how the program would read its words."""


class CommandLine(NamedTuple):
    """The options, each by its letter or its full name and with its value, and the other words."""

    options: list[tuple[str, str]]
    operands: list[str]

    def values(self, *names: str) -> list[str]:
        """What these options were given, in order. It is "" for one that takes no value."""
        return [value for name, value in self.options if name in names]


class Options:
    """A table of options, written as for getopt(1).

    `:` follows an option that takes a value, and `::` one whose value is optional and so must be
    attached. Long names are separated by spaces.
    """

    def __init__(self, short: str = "", long: str = "") -> None:
        self._short: dict[str, str] = dict(re.findall(r"([^:])(:*)", short))
        self._long: dict[str, str] = dict(re.findall(r"([\w-]+)(:*)", f"{long} help version"))

    def read(self, words: Sequence[str], *, past_operands: bool = False) -> CommandLine:
        """Read options up to `--`, or else up to the first operand unless `past_operands`."""
        line, left = CommandLine([], []), deque(words)
        while left:
            word = left.popleft()
            if word == "--":
                break
            if word.startswith("--"):
                line.options.append(self._read_long(word, left))
            elif word.startswith("-") and word != "-":
                line.options.extend(self._read_bundle(word, left))
            else:
                line.operands.append(word)
                if not past_operands:
                    break
        line.operands.extend(left)
        return line

    def readings(self, words: Sequence[str]) -> list[CommandLine]:
        """Each way in which this machine's program might read the words.

        GNU programs take options after operands too. To BSD's, `uniq data -c` writes the file
        `-c`. A Mac may have either kind.
        """
        readings = [self.read(words, past_operands=True)]
        if sys.platform != "linux":
            readings.append(self.read(words))
        return readings

    def _read_long(self, word: str, left: deque[str]) -> tuple[str, str]:
        name, equals, value = word[2:].partition("=")
        if name not in self._long:
            completions = [each for each in self._long if each.startswith(name)]
            if len(completions) != 1:
                raise DoubtError(word)
            name = completions[0]
        if self._long[name] == ":" and not equals:
            value = _take_value(word, left)
        return name, value

    def _read_bundle(self, word: str, left: deque[str]) -> Iterator[tuple[str, str]]:
        for after, letter in enumerate(word[1:], start=2):
            if letter not in self._short:
                raise DoubtError(word)
            if not self._short[letter]:
                yield letter, ""
                continue
            value = word[after:]
            if self._short[letter] == ":" and not value:
                value = _take_value(word, left)
            yield letter, value
            return


def _take_value(option: str, left: deque[str]) -> str:
    if not left:
        raise DoubtError(option)
    return left.popleft()
