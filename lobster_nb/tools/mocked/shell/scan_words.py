"""Scanning the words of shell text: quotes, expansions and the commands hidden in them."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from lobster_nb.errors import LobsterError
from lobster_nb.language.shell.script import ShellWord

_MAX_DEPTH = 100
# What ends each kind of text, besides the expansions that may start inside it.
WORD_END, _BRACE_END, _QUOTE_END = frozenset(" \t\n;&|()<>"), frozenset("}"), frozenset('"')


class SimpleCommand(NamedTuple):
    """A command's name and arguments, without its assignments and redirections."""

    words: list[ShellWord]
    shares_loop_input: bool  # its stdin is the one that a `while read` is working through
    in_background: bool = False


class Backticks(NamedTuple):
    """A command whose text has its own layer of escapes, so it must be scanned apart."""

    start: int
    end: int
    in_double_quotes: bool
    shares_loop_input: bool


@dataclass
class Scan:
    """What the scanner found, in the text and in all the brackets inside it."""

    commands: list[SimpleCommand] = field(default_factory=list)
    backticks: list[Backticks] = field(default_factory=list)
    outputs: list[tuple[str, ShellWord]] = field(default_factory=list)  # operator and target
    inputs: list[ShellWord] = field(default_factory=list)  # the files that `<` opens
    functions: set[str] = field(default_factory=set)


class WordScanner:
    """A position in the text. Each method moves it past one construct, and notes what it finds."""

    def __init__(self, text: str, is_bash: bool, loops: list[bool]) -> None:
        self.text, self.at, self.end = text, 0, len(text)
        self.is_bash = is_bash
        self.loops = loops  # for each open loop, whether it reads
        self.found = Scan()
        self.depth = 0
        self.not_arithmetic: set[int] = set()  # so that nested brackets are tried only once

    def commands(self, *, in_brackets: bool) -> None:
        """Scan a list of commands, such as a word holds in `$(...)`. A subclass provides it."""
        raise NotImplementedError

    def _take(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        """Move past the pattern if it is next."""
        if match := pattern.match(self.text, self.at, self.end):
            self.at = match.end()
        return match

    def _sees(self, *starts: str) -> bool:
        return self.text.startswith(starts, self.at, self.end)

    def _word(self) -> ShellWord:
        """Read one word, with its quotes and expansions as they are written."""
        start = self.at
        if self.is_bash and self._sees("<(", ">("):
            self.at += 2
            self._nested()
        self._until(WORD_END, is_quoted=False)
        if self.is_bash and self._sees("(") and self.text[start : self.at].endswith("="):
            self._until(frozenset(")"), is_quoted=False)  # an array
            self.at += 1
        return ShellWord(self.text[start : self.at], start, self.at)

    def _until(self, ends: frozenset[str], *, is_quoted: bool) -> None:
        """Pass over text, scanning the commands that its expansions hold."""
        self._deeper(1)
        while self.at < self.end and (character := self.text[self.at]) not in ends:
            if character == "$":
                self._dollar(is_quoted)
            elif character == "`":
                start = self.at + 1
                self._take(re.compile(r"(?s)`(?:\\.|[^`])*+"))
                self.found.backticks.append(
                    Backticks(start, self.at, ends == _QUOTE_END, any(self.loops))
                )
                self.at += 1
            elif character == '"' and (not is_quoted or ends == _BRACE_END):
                self.at += 1
                self._until(_QUOTE_END, is_quoted=True)
                self.at += 1
            elif character == "'" and not is_quoted:
                self._take(re.compile("'[^']*'?"))
            elif character == "\\":
                self.at += 2
            else:
                self.at += 1
        self._deeper(-1)

    def _dollar(self, is_quoted: bool) -> None:
        """Pass over what a `$` begins: arithmetic, a command, `${...}`, Bash's `$'...'` or `$$`."""
        self.at += 1
        if self._arithmetic():
            return
        if self._sees("("):
            self.at += 1
            self._nested()
        elif self._sees("{"):
            self._until(_BRACE_END, is_quoted=is_quoted)
            self.at += 1
        elif self.is_bash and not is_quoted:
            self._take(re.compile(r"(?s)'(?:\\.|[^'])*+'?|\$"))
        else:
            self._take(re.compile(r"\$"))

    def _arithmetic(self) -> bool:
        """Pass over `((...))` if it is next. Only expansions can start a program in it.

        Bash reads `((a) | b)` as commands, since its brackets do not close together. That shows
        only at the end, so what was noted on the way is then taken back.
        """
        start, found = self.at, self.found
        if not self._sees("((") or start in self.not_arithmetic:
            return False
        lists: list[list[Any]] = [found.commands, found.backticks, found.outputs, found.inputs]
        lengths = [len(each) for each in lists]
        self.at += 1
        self._brackets()
        if self._sees(")") or not self.is_bash:
            self.at += 1
            return True
        self.not_arithmetic.add(start)
        self.at = start
        for each, length in zip(lists, lengths, strict=True):
            del each[length:]
        return False

    def _brackets(self) -> None:
        """Pass over the bracket that is next, up to the one that closes it."""
        open_brackets = 0
        while self.at < self.end:
            if self.text[self.at] == "(":
                open_brackets += 1
            else:
                open_brackets -= 1
            self.at += 1
            if not open_brackets:
                return
            self._until(frozenset("()"), is_quoted=True)

    def _nested(self) -> None:
        """Scan the commands inside a bracket that has just been opened."""
        self._deeper(1)
        self.commands(in_brackets=True)
        self._deeper(-1)

    def _deeper(self, levels: int) -> None:
        """Count the nesting, so that deep text gets a message and no RecursionError."""
        self.depth += levels
        if self.depth > _MAX_DEPTH:
            raise LobsterError(f"The shell text nests past the limit of {_MAX_DEPTH} levels.")
