"""Where shell text starts programs and opens files, by POSIX's own rules for tokens.

Mocks rely on this to miss nothing, which the Bash grammar used for lint cannot promise. Text that
is not valid shell is scanned as far as it goes, and left for the shell to refuse.
"""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from typing import NamedTuple

from lobster_nb.errors import LobsterError
from lobster_nb.language.shell.script import ShellWord

_MAX_DEPTH = 100
_BLANKS = re.compile(r"(?:[ \t]|\\\n)*+(?:#[^\n]*)?")
_REDIRECT = r"\d*(<<<|<<-|<<|>>|>&|<&|<>|>\||[<>])"
_OPERATOR = re.compile(r";;&?|;&|&&|\|\||\|&?|[;&()\n]")
_ASSIGNMENT = re.compile(r"[A-Za-z_]\w*(\[[^\]]*\])?\+?=", re.ASCII)
_OPENERS = ("!", "{", "}", "if", "then", "elif", "else", "fi")
# What ends each kind of text, besides the expansions that may start inside it.
_WORD_END, _BRACE_END, _QUOTE_END = frozenset(" \t\n;&|()<>"), frozenset("}"), frozenset('"')


class SimpleCommand(NamedTuple):
    words: list[ShellWord]
    shares_loop_input: bool  # its stdin is the one that a `while read` is working through


class Backticks(NamedTuple):
    """A command whose text has its own layer of escapes, so it must be scanned apart."""

    start: int
    end: int
    in_double_quotes: bool
    shares_loop_input: bool


@dataclass
class Scan:
    commands: list[SimpleCommand] = field(default_factory=list)
    backticks: list[Backticks] = field(default_factory=list)
    outputs: list[tuple[str, ShellWord]] = field(default_factory=list)  # operator and target
    functions: set[str] = field(default_factory=set)


@dataclass
class _List:
    """The state of one list of commands: the whole text, or what is inside brackets."""

    words: list[ShellWord] = field(default_factory=list)
    has_prefix: bool = False  # an assignment or redirection, after which no word is reserved
    has_own_input: bool = False
    expects: str = "command"
    open_cases: int = 0


def scan_shell(text: str, *, is_bash: bool, in_read_loop: bool = False) -> Scan:
    scanner = _Scanner(text, is_bash, [in_read_loop])
    scanner.commands(in_brackets=False)
    return scanner.found


class _Scanner:
    def __init__(self, text: str, is_bash: bool, loops: list[bool]) -> None:
        self.text, self.at, self.end = text, 0, len(text)
        self.is_bash = is_bash
        self.loops = loops  # for each open loop, whether it reads
        self.found = Scan()
        self.heredocs: list[tuple[ShellWord, bool]] = []
        self.depth = 0
        self.redirect = re.compile(_REDIRECT + (r"(?!\()|(&>>?)" if is_bash else ""))

    def _take(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        if match := pattern.match(self.text, self.at, self.end):
            self.at = match.end()
        return match

    def _sees(self, *starts: str) -> bool:
        return self.text.startswith(starts, self.at, self.end)

    def commands(self, *, in_brackets: bool) -> None:
        state = _List()
        while self._take(_BLANKS) and self.at < self.end:
            if state.expects != "test" and (redirect := self._take(self.redirect)):
                self._redirection(redirect[1] or redirect[2], state)
            elif self.is_bash and not state.words and self._sees("(("):
                self._arithmetic()
            elif state.expects == "test" and self.text[self.at] in _WORD_END:
                self.at += 1
            elif not (operator := self._take(_OPERATOR)):
                self._classify(self._word(), state)
            elif operator[0] == ")" and state.expects != "pattern" and in_brackets:
                break
            else:
                self._operator(operator[0], state)
        self._end_command(state)

    def _operator(self, operator: str, state: _List) -> None:
        if operator == "\n":
            self._heredoc_bodies()
        if state.expects in ("pattern", "in"):
            state.expects = "command" if operator == ")" else state.expects
        elif operator == "(" and len(state.words) == 1 and self._take(re.compile(r"[ \t]*\)")):
            self.found.functions.add(state.words.pop().text)
        elif operator == "(":
            self._nested()
        elif operator != "\n" or state.words or state.has_prefix or state.expects == "items":
            self._end_command(state)
            state.has_own_input = operator in ("|", "|&")
            state.expects = (
                "pattern" if state.open_cases and operator[:2] in (";;", ";&") else "command"
            )

    def _end_command(self, state: _List) -> None:
        if state.words:
            shares = any(self.loops) and not state.has_own_input
            self.found.commands.append(SimpleCommand(state.words, shares))
            if state.words[0].text == "read" and len(self.loops) > 1:
                self.loops[-1] |= not state.has_own_input
        state.words, state.has_prefix = [], False

    def _classify(self, word: ShellWord, state: _List) -> None:
        text, expects = word.text, state.expects
        if expects != "command":
            self._in_a_header(text, state)
        elif state.words:
            state.words.append(word)
        elif _ASSIGNMENT.match(text):
            state.has_prefix = True
        elif state.has_prefix or not self._reserved(text, state):
            state.words.append(word)

    def _in_a_header(self, text: str, state: _List) -> None:
        """A word of `case`, `for`, `function` or `[[`, which is no command."""
        if state.expects == "function":
            self.found.functions.add(text)
            self._take(re.compile(r"[ \t]*\([ \t]*\)"))
        state.open_cases -= (state.expects, text) == ("pattern", "esac")
        after_any = {"subject": "in", "in": "pattern", "name": "for", "function": "command"}
        after_word = {
            "pattern esac": "command",
            "for do": "command",
            "for in": "items",
            "test ]]": "command",
        }
        state.expects = after_word.get(f"{state.expects} {text}") or after_any.get(
            state.expects, state.expects
        )

    def _reserved(self, text: str, state: _List) -> bool:
        headers = {"case": "subject", "for": "name"}
        headers |= {"[[": "test", "function": "function", "select": "name"} if self.is_bash else {}
        state.expects = headers.get(text, "command")
        state.open_cases += (text == "case") - (text == "esac" and state.open_cases > 0)
        if text in ("while", "until") or state.expects == "name":
            self.loops.append(False)
            state.has_own_input = False
        elif text == "done" and len(self.loops) > 1:
            self.loops.pop()
        others = ("while", "until", "do", "done", "esac", *["time"] * self.is_bash)
        return text in headers or text in _OPENERS or text in others

    def _redirection(self, operator: str, state: _List) -> None:
        self._take(_BLANKS)
        target = self._word()
        state.has_prefix = True
        state.has_own_input |= operator[0] == "<"
        if operator in ("<<", "<<-"):
            self.heredocs.append((target, operator == "<<-"))
        elif ">" in operator and not target.text.startswith(">("):
            self.found.outputs.append((operator, target))

    def _heredoc_bodies(self) -> None:
        waiting, self.heredocs = self.heredocs, []
        for marker, strips_tabs in waiting:
            name = re.escape(re.sub(r"""\\(.)|['"]""", r"\1", marker.text))
            closing = re.compile(("^\t*" if strips_tabs else "^") + name + "$", re.MULTILINE)
            match = closing.search(self.text, self.at, self.end)
            body_end, after = match.span() if match else (self.end, self.end)
            if not re.search(r"""['"\\]""", marker.text):
                end, self.end = self.end, body_end
                self._until(frozenset(), is_quoted=True)
                self.end = end
            self.at = after

    def _word(self) -> ShellWord:
        start = self.at
        if self.is_bash and self._sees("<(", ">("):
            self.at += 2
            self._nested()
        self._until(_WORD_END, is_quoted=False)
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
            elif not (character == "'" and not is_quoted and self._take(re.compile("'[^']*'?"))):
                self.at += 2 if character == "\\" else 1
        self._deeper(-1)

    def _dollar(self, is_quoted: bool) -> None:
        self.at += 1
        if self._sees("(("):
            self._arithmetic()
        elif self._sees("("):
            self.at += 1
            self._nested()
        elif self._sees("{"):
            self._until(_BRACE_END, is_quoted=is_quoted)
            self.at += 1
        elif self.is_bash and not is_quoted:
            self._take(re.compile(r"(?s)'(?:\\.|[^'])*+'?|\$"))
        else:
            self._take(re.compile(r"\$"))

    def _arithmetic(self) -> None:
        open_brackets = 0
        while self.at < self.end:
            open_brackets += 1 if self.text[self.at] == "(" else -1
            self.at += 1
            if not open_brackets:
                return
            self._until(frozenset("()"), is_quoted=True)

    def _nested(self) -> None:
        self._deeper(1)
        self.commands(in_brackets=True)
        self._deeper(-1)

    def _deeper(self, levels: int) -> None:
        self.depth += levels
        if self.depth > _MAX_DEPTH:
            raise LobsterError(f"The shell text nests past the limit of {_MAX_DEPTH} levels.")
