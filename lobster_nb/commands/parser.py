"""Reading options, from the command's words or from a magic's line."""

from __future__ import annotations

import argparse
import json
import re
import shlex
from typing import Any, NoReturn

from lobster_nb.errors import RequestError
from lobster_nb.phrases import did_you_mean

# Quoted text, which is passed over; an `=` before JSON; the start of a comment.
_NOTABLE = re.compile(r"""'[^']*'|"(?:[^"\\]|\\.)*"|=(?=[\[{])|(?<!\S)#""")


# A word processor or a chat program may have put another dash in place of `--`.
_DASHES = "-\u2010-\u2015\u2212\uff0d"


def looks_like_a_flag(word: str) -> bool:
    return word == "--" or re.match(rf"\s*[{_DASHES}]+[A-Za-z]", word) is not None


def is_dry_run(word: str) -> bool:
    """Whether it is `--dry-run`, in any spelling."""
    spellings = rf"\s*[{_DASHES}]+dry[{_DASHES}_ ]?(run)?(=.*)?\s*"
    return "dry" in word.lower() and re.fullmatch(spellings, word.lower()) is not None


class HelpWanted(Exception):
    """Its text is the help."""


class Parser(argparse.ArgumentParser):
    """Raises where argparse would print and exit, since a kernel must live on."""

    def __init__(self, prog: str, description: str) -> None:
        super().__init__(prog, description=description, allow_abbrev=False)

    def error(self, message: str) -> NoReturn:
        raise RequestError(f"{self.prog}: {message}. See `{self.prog} --help`.")

    def print_help(self, file: Any = None) -> NoReturn:
        raise HelpWanted(self.format_help())

    @property
    def flags(self) -> list[str]:
        return [flag for flag in self._option_string_actions if flag.startswith("--")]

    def option_taking_a_value(self, flag: str) -> argparse.Action | None:
        """The option that this word names, if a value follows it."""
        option = self._option_string_actions.get(flag)
        return None if option is None or option.nargs == 0 else option

    def read(self, words: list[str]) -> argparse.Namespace:
        """The options, which may stand before, between or after the targets."""
        # argparse would keep the usage as a format string itself, with the magic's `%` unescaped.
        self.usage = self.format_usage().removeprefix("usage: ").rstrip().replace("%", "%%")
        options, extra = self.parse_known_intermixed_args(words)
        if extra:
            self.refuse(extra[0])
        # argparse takes a flag for a target if it has a blank or another dash, or follows `--`.
        for word in words:
            is_unread = is_dry_run(word) and not getattr(options, "dry_run", False)
            is_target = word in getattr(options, "words", ()) and looks_like_a_flag(word)
            if is_unread or is_target:
                self.refuse(word)
        return options

    def refuse(self, word: str, also: str = "") -> NoReturn:
        """`also` is more advice, after the name of any flag that the word is like."""
        flag = "--dry-run" if is_dry_run(word) else word.partition("=")[0]
        advice = did_you_mean(flag, self.flags) + ("" if is_dry_run(word) else also)
        if word in self.flags:
            advice = " Put it before the `--`."
        raise RequestError(f"{self.prog} does not take `{word}`.{advice} See `{self.prog} --help`.")


def split(line: str) -> list[str]:
    """A magic's line as words. JSON after `=` needs no quotes around it."""
    pieces, done = [], 0
    for match in _NOTABLE.finditer(line):
        if match.start() < done:  # inside JSON that is already quoted
            continue
        if match[0] == "#":
            line = line[: match.start()]
            break
        if match[0] == "=":
            try:
                end = json.JSONDecoder().raw_decode(line, match.end())[1]
            except ValueError:
                continue
            pieces += [line[done : match.end()], shlex.quote(line[match.end() : end])]
            done = end
    try:
        return shlex.split("".join([*pieces, line[done:]]))
    except ValueError:
        raise RequestError("A quote in the options is never closed.") from None
