"""Scanning the words of shell text: quotes, expansions and the commands hidden in them."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from enum import Enum, auto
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


# Where shell text starts programs and opens files, by POSIX's own rules for tokens.
#
# Mocks rely on this to miss nothing, which the Bash grammar used for lint cannot promise. Text that
# is not valid shell is scanned as far as it goes, and left for the shell to refuse.
#
# The scanner reads the text once and builds no tree. It needs to know only which words begin a
# command, and `_Expects` names the places where a word is something else, such as a pattern of
# `case`. Brackets and `$(...)` are scanned by recursion, each with a state of its own.


# Spaces, continued lines, and a comment up to the end of its line.
_BLANKS = re.compile(r"(?:[ \t]|\\\n)*+(?:#[^\n]*)?")
_REDIRECT = r"\d*(<<<|<<-|<<|>>|>&|<&|<>|>\||[<>])"
_OPERATOR = re.compile(r";;&?|;&|&&|\|\||\|&?|[;&()\n]")
_ASSIGNMENT = re.compile(r"[A-Za-z_]\w*(\[[^\]]*\])?\+?=", re.ASCII)
_RESERVED = (
    "!",
    "{",
    "}",
    "if",
    "then",
    "elif",
    "else",
    "fi",
    "while",
    "until",
    "do",
    "done",
    "esac",
)


class _Expects(Enum):
    """What the next word is."""

    COMMAND = auto()  # a command's name, or one of its arguments
    CASE_SUBJECT = auto()  # after `case`
    CASE_IN = auto()  # after `case WORD`
    CASE_PATTERN = auto()  # up to the `)` of a branch
    LOOP_VARIABLE = auto()  # after `for` or `select`
    LOOP_IN_OR_DO = auto()  # after `for NAME`
    LOOP_ITEMS = auto()  # after `for NAME in`
    FUNCTION_NAME = auto()  # after `function`
    TEST = auto()  # inside `[[ ]]`, where `<`, `>` and `&&` are no operators of the shell


# The reserved words that begin a header: a stretch of words that are no command.
_HEADERS = {"case": _Expects.CASE_SUBJECT, "for": _Expects.LOOP_VARIABLE}
_BASH_HEADERS = _HEADERS | {
    "[[": _Expects.TEST,
    "function": _Expects.FUNCTION_NAME,
    "select": _Expects.LOOP_VARIABLE,
}
# How a header moves on: after one certain word, or after any. Otherwise the state stays.
_AFTER_WORD = {
    (_Expects.CASE_PATTERN, "esac"): _Expects.COMMAND,
    (_Expects.LOOP_IN_OR_DO, "do"): _Expects.COMMAND,
    (_Expects.LOOP_IN_OR_DO, "in"): _Expects.LOOP_ITEMS,
    (_Expects.TEST, "]]"): _Expects.COMMAND,
}
_AFTER_ANY_WORD = {
    _Expects.CASE_SUBJECT: _Expects.CASE_IN,
    _Expects.CASE_IN: _Expects.CASE_PATTERN,
    _Expects.LOOP_VARIABLE: _Expects.LOOP_IN_OR_DO,
    _Expects.FUNCTION_NAME: _Expects.COMMAND,
}


@dataclass
class _List:
    """The state of one list of commands: the whole text, or what is inside brackets."""

    words: list[ShellWord] = field(default_factory=list)
    has_prefix: bool = False  # an assignment or redirection, after which no word is reserved
    has_own_input: bool = False
    expects: _Expects = _Expects.COMMAND
    open_cases: int = 0


def scan_shell(text: str, *, is_bash: bool, in_read_loop: bool = False) -> Scan:
    """Scan the text. `in_read_loop` is for backticks that stand inside a `while read` loop."""
    scanner = _Scanner(text, is_bash, [in_read_loop])
    scanner.commands(in_brackets=False)
    return scanner.found


class _Scanner(WordScanner):
    """Reads lists of commands, with their operators, reserved words and redirections."""

    def __init__(self, text: str, is_bash: bool, loops: list[bool]) -> None:
        super().__init__(text, is_bash, loops)
        self.heredocs: list[tuple[ShellWord, bool]] = []
        self.redirect = re.compile(_REDIRECT)
        self.headers = _HEADERS
        if is_bash:
            # In Bash `<(` begins a word, and `&>` redirects both streams.
            self.redirect = re.compile(_REDIRECT + r"(?!\()|(&>>?)")
            self.headers = _BASH_HEADERS

    def commands(self, *, in_brackets: bool) -> None:
        """Scan a list of commands, up to its closing bracket or the end of the text."""
        state = _List()
        while self._take(_BLANKS) and self.at < self.end:
            if state.expects is not _Expects.TEST and (redirect := self._take(self.redirect)):
                self._redirection(redirect[1] or redirect[2], state)
            elif self.is_bash and not state.words and self._arithmetic():
                if state.expects is _Expects.LOOP_VARIABLE:  # it was the whole header of a `for`
                    state.expects = _Expects.COMMAND
            elif state.expects is _Expects.TEST and self.text[self.at] in WORD_END:
                self.at += 1
            elif not (operator := self._take(_OPERATOR)):
                self._classify(self._word(), state)
            elif operator[0] == ")" and state.expects is not _Expects.CASE_PATTERN and in_brackets:
                break
            else:
                self._operator(operator[0], state)
        self._end_command(state)

    def _operator(self, operator: str, state: _List) -> None:
        """Follow an operator. A line break after `|` ends nothing, so the pipe still counts."""
        if operator == "\n":
            self._heredoc_bodies()
        if state.expects in (_Expects.CASE_PATTERN, _Expects.CASE_IN):
            if operator == ")":
                state.expects = _Expects.COMMAND
        elif operator == "(" and len(state.words) == 1 and self._take(re.compile(r"[ \t]*\)")):
            # `name()` defines a function, so the name was no command.
            self.found.functions.add(state.words.pop().text)
        elif operator == "(":
            self._nested()
        elif (
            operator != "\n"
            or state.words
            or state.has_prefix
            or state.expects is _Expects.LOOP_ITEMS
        ):
            self._end_command(state, in_background=operator == "&")
            state.has_own_input = operator in ("|", "|&")
            if state.open_cases and operator[:2] in (";;", ";&"):
                state.expects = _Expects.CASE_PATTERN
            else:
                state.expects = _Expects.COMMAND

    def _end_command(self, state: _List, *, in_background: bool = False) -> None:
        """Keep the command, and note whether it is the `read` that uses up its loop's input."""
        if state.words:
            shares = any(self.loops) and not state.has_own_input
            self.found.commands.append(SimpleCommand(state.words, shares, in_background))
            if state.words[0].text == "read" and len(self.loops) > 1:
                self.loops[-1] |= not state.has_own_input
        state.words, state.has_prefix = [], False

    def _classify(self, word: ShellWord, state: _List) -> None:
        """Take a word as part of a header, an argument, an assignment or a command's name."""
        text, expects = word.text, state.expects
        if expects is not _Expects.COMMAND:
            self._in_a_header(text, state)
        elif state.words:
            state.words.append(word)
        elif _ASSIGNMENT.match(text):
            state.has_prefix = True
        elif state.has_prefix or not self._reserved(text, state):
            state.words.append(word)

    def _in_a_header(self, text: str, state: _List) -> None:
        """A word of `case`, `for`, `function` or `[[`, which is no command."""
        if state.expects is _Expects.FUNCTION_NAME:
            self.found.functions.add(text)
            self._take(re.compile(r"[ \t]*\([ \t]*\)"))
        if state.expects is _Expects.CASE_PATTERN and text == "esac":
            state.open_cases -= 1
        if (state.expects, text) in _AFTER_WORD:
            state.expects = _AFTER_WORD[state.expects, text]
        elif state.expects in _AFTER_ANY_WORD:
            state.expects = _AFTER_ANY_WORD[state.expects]

    def _reserved(self, text: str, state: _List) -> bool:
        """Follow a command's first word if it is one of the shell's own, and say whether it is."""
        state.expects = self.headers.get(text, _Expects.COMMAND)
        if text == "case":
            state.open_cases += 1
        elif text == "esac" and state.open_cases > 0:
            state.open_cases -= 1
        if text in ("while", "until") or state.expects is _Expects.LOOP_VARIABLE:
            self.loops.append(False)
            state.has_own_input = False
        elif text == "done" and len(self.loops) > 1:
            self.loops.pop()
        return text in self.headers or text in _RESERVED or (self.is_bash and text == "time")

    def _redirection(self, operator: str, state: _List) -> None:
        """Read a redirection's target. A here-document's body comes only after the line ends."""
        self._take(_BLANKS)
        target = self._word()
        state.has_prefix = True
        state.has_own_input |= operator[0] == "<"
        if operator in ("<<", "<<-"):
            self.heredocs.append((target, operator == "<<-"))
        elif ">" in operator and not target.text.startswith(">("):
            self.found.outputs.append((operator, target))
        elif operator == "<" and target.text and not target.text.startswith("<("):
            self.found.inputs.append(target)

    def _heredoc_bodies(self) -> None:
        """Pass over the bodies of the here-documents that the line just ended has opened."""
        waiting, self.heredocs = self.heredocs, []
        for marker, strips_tabs in waiting:
            name = re.escape(re.sub(r"""\\(.)|['"]""", r"\1", marker.text))
            if strips_tabs:
                name = "\t*" + name
            closing = re.compile(f"^{name}$", re.MULTILINE)
            body_end = after = self.end
            if match := closing.search(self.text, self.at, self.end):
                body_end, after = match.span()
            # A quote anywhere in the marker makes the body plain text, with no expansions.
            if not re.search(r"""['"\\]""", marker.text):
                end, self.end = self.end, body_end
                self._until(frozenset(), is_quoted=True)
                self.end = end
            self.at = after
