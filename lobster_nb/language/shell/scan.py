"""The one parser of shell text, by POSIX's own rules for tokens.

Mocks rely on it to miss no command. Text that is not valid shell is scanned as far as it goes, and
left for the shell to refuse. A `Block` is a list of statements, and a `Statement` holds further
blocks: the parts of an `if`, or the `$(...)` in its words. Each points to what holds it.
"""

from __future__ import annotations

import re
from bisect import bisect_left
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

Quoting = Literal["bare", "double", "single", "verbatim", "comment", "arithmetic"]
# A test stands between `if` or `while` and the body. A branch, such as a loop's body, may not run.
BlockKind = Literal["script", "group", "test", "branch", "subshell", "substitution", "backticks"]

MAX_DEPTH = 100
ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)(\[[^\]]*\])?\+?=", re.ASCII)
PIPES = ("|", "|&")
LOOPS = ("for", "select", "while", "until")

# What ends each kind of text, besides the expansions that may start inside it.
_WORD_END, _BRACE_END, _QUOTE_END = frozenset(" \t\n;&|()<>"), frozenset("}"), frozenset('"')
_BREAK = r"(?![^ \t\n;&|()<>]|\\\n)|(?=\\\n[ \t\n])"
# Spaces, continued lines, and a comment up to the end of its line.
_BLANKS = re.compile(r"(?:[ \t]|\\\n)*+(#[^\n]*)?")
_OPERATOR = re.compile(r";;&?|;&|&&|\|\||\|&?|[;&)\n]")
_REDIRECT = re.compile(r"\d*(<<<|<<-|<<|>>|>&|<&|<>|>\||[<>])")
# In Bash `<(` begins a word, and `&>` redirects both streams.
_BASH_REDIRECT = re.compile(_REDIRECT.pattern + r"(?!\()|(&>>?)")
_OPENERS = r"!|\{|if|while|until|for|case"
_OPENER = re.compile(rf"\(|(?:{_OPENERS})(?:{_BREAK})")
# With any other option, `time` is the program of that name.
_BASH_OPENER = re.compile(
    rf"\(|(?:{_OPENERS}|\[\[|function|select|time(?: +-p)?(?! +-))(?:{_BREAK})"
)
_CLOSER = re.compile(rf"(?:\}}|then|elif|else|fi|do|done|esac)(?:{_BREAK})")
_EMPTY_BRACKETS = re.compile(r"[ \t]*\([ \t]*\)")
_PLAIN_WORD = re.compile(r"[\w%+,./:=@-]+")  # as most are
_WORD_PART = re.compile(r"""(?s)\\.?|'[^']*'|"(?:\\.|[^"\\])*+"|[^\\'"]+|.""")


class ShellWord(NamedTuple):
    """A word as written, with its quotes, and its span in the script."""

    text: str
    start: int
    end: int

    @property
    def unquoted(self) -> str:
        """The word without its quotes and escapes. Expansions stay as they are written."""
        if _PLAIN_WORD.fullmatch(self.text):
            return self.text
        value = ""
        for part in _WORD_PART.findall(self.text):
            if part[0] == "'":
                value += part[1:-1]
            elif part[0] == '"':
                value += re.sub(r'\\([$`"\\])|\\\n', r"\1", part[1:-1])
            elif part != "\\\n":
                value += part.removeprefix("\\")
        return value

    @property
    def literal(self) -> str | None:
        """Its value, unless that depends on an expansion or a quote is left open."""
        if _PLAIN_WORD.fullmatch(self.text):
            return self.text
        for part in _WORD_PART.findall(self.text):
            expands = "[$`]" if part[0] == '"' else "[$`*?~]"
            if part in ("'", '"', "\\"):
                return None
            if part[0] != "'" and re.search(expands, re.sub(r"(?s)\\.", "", part)):
                return None
        return self.unquoted


class Heredoc(NamedTuple):
    """The span of a here-document's body."""

    start: int
    end: int
    is_plain: bool  # nothing in it is expanded
    strips_tabs: bool


@dataclass(eq=False)
class Block:
    kind: BlockKind
    holder: Statement | None
    end: int


@dataclass(eq=False)
class Statement:
    """A simple command, or a compound one such as an `if`, and how it is joined to the others."""

    block: Block
    start: int
    end: int
    before: str = ""  # the operator on each side, such as `|`, `&&` or a line break
    after: str = ""
    next: Statement | None = None  # in the same block
    keyword: str = ""  # what begins a compound command
    is_negated: bool = False
    defines: str = ""  # the name of a function
    words: list[ShellWord] = field(default_factory=list)  # without assignments and redirections
    sets: list[tuple[str, int]] = field(default_factory=list)  # variables, and from which offset
    passes: tuple[str, ...] = ()  # the variables that it sets for its own command alone
    shares_loop_input: bool = False  # its stdin is the one that a `while read` is working through
    redirects_input: bool = False
    input: Heredoc | ShellWord | None = None  # what `<<` or `<<<` gives it

    @property
    def name(self) -> str | None:
        return self.words[0].literal if self.words else None

    def outwards(self) -> Iterator[Statement]:
        """This statement, and then each one that holds it."""
        statement: Statement | None = self
        while statement:
            yield statement
            statement = statement.block.holder

    def joined_by(self, *operators: str) -> list[Statement]:
        """This statement, and those that follow it for as long as these operators join them."""
        chain = [self]
        while chain[-1].after in operators and (following := chain[-1].next):
            chain.append(following)
        return chain


class Span(NamedTuple):
    start: int
    end: int
    quoting: Quoting


class Backticks(NamedTuple):
    """The span of a command whose text has its own layer of escapes."""

    start: int
    end: int
    text: str  # with that layer taken off
    escaped: str  # the characters that the layer must escape
    in_read_loop: bool


@dataclass
class Scan:
    """What the scanner found, at any depth, whether or not it would run."""

    text: str
    statements: list[Statement] = field(default_factory=list)  # each after those that it holds
    spans: list[Span] = field(default_factory=list)  # where the quoting changes
    backticks: list[Backticks] = field(default_factory=list)  # but for those inside others
    outputs: list[tuple[str, ShellWord]] = field(default_factory=list)  # operator and target
    inputs: list[ShellWord] = field(default_factory=list)  # the files that `<` opens
    expansions: list[tuple[int, int]] = field(default_factory=list)  # for `$name`, just the `$`
    unclosed_quotes: list[int] = field(default_factory=list)  # their offsets, innermost first
    is_too_deep: bool = False  # so the scanner gave up on the way


class _TooDeep(Exception):
    pass


class Scanner:
    """A position in the text. Each method moves it past one construct, and notes what it finds."""

    def __init__(self, found: Scan, is_bash: bool, in_read_loop: bool) -> None:
        self.found, self.is_bash = found, is_bash
        self.text, self.at, self.end = found.text, 0, len(found.text)
        self.redirect = _BASH_REDIRECT if is_bash else _REDIRECT
        self.current: Statement | None = None
        self.loops = [in_read_loop]  # for each open loop, whether it reads
        self.heredocs: list[tuple[Statement, ShellWord, str]] = []  # waiting for their bodies
        self.depth = 0
        self.not_arithmetic: set[int] = set()  # so that nested brackets are tried only once

    def scan(self) -> None:
        try:
            self._block("script")
        except (_TooDeep, RecursionError):
            self.found.is_too_deep = True

    def _take(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        """Move past the pattern if it is next."""
        if match := pattern.match(self.text, self.at, self.end):
            self.at = match.end()
        return match

    def _sees(self, *starts: str) -> bool:
        return self.text.startswith(starts, self.at, self.end)

    def _has_more(self, *, over_lines: bool = False) -> bool:
        """Pass over blanks and comments, and say whether any text is left."""
        while blanks := self._take(_BLANKS):
            if blanks[1]:
                self.found.spans.append(Span(*blanks.span(1), "comment"))
            if not (over_lines and self._sees("\n")):
                break
            self.at += 1
            self._heredoc_bodies()
        return self.at < self.end

    @contextmanager
    def _deeper(self) -> Iterator[None]:
        self.depth += 1
        if self.depth > MAX_DEPTH:
            raise _TooDeep
        yield
        self.depth -= 1

    # Statements.

    def _block(self, kind: BlockKind, *closers: str) -> str:
        """Scan statements up to one of the closers, and give the one that came."""
        block, closer = Block(kind, self.current, self.end), ""
        last: Statement | None = None
        with self._deeper():
            while not closer and self._has_more():
                is_redirect = self.redirect.match(self.text, self.at, self.end)
                sign = None if is_redirect else self._take(_OPERATOR) or self._take(_CLOSER)
                if sign is None:
                    last = self._statement(block, last)
                elif sign[0] in closers:
                    block.end, closer = sign.start(), sign[0]
                elif last and not last.after:  # so a line break after `|` ends nothing
                    last.after = sign[0]
                if sign and sign[0] == "\n":
                    self._heredoc_bodies()
        return closer

    def _statement(self, block: Block, previous: Statement | None) -> Statement:
        statement = self.current = Statement(block, self.at, self.at)
        if previous:
            previous.next, statement.before = statement, previous.after
        while self._has_more() and not statement.keyword:
            if self.is_bash and self._arithmetic():
                statement.keyword = "(("
            elif not (opener := self._take(_BASH_OPENER if self.is_bash else _OPENER)):
                break
            elif opener[0] == "!":
                statement.is_negated = True
            elif not opener[0].startswith("time"):
                statement.keyword = opener[0]
                self._compound(statement)
            statement.end = self.at
        self._words_and_redirections(statement)
        self.found.statements.append(statement)
        self.current = block.holder
        return statement

    def _compound(self, statement: Statement) -> None:
        """Scan from after the keyword to the end of what it began."""
        keyword = statement.keyword
        if keyword == "(":
            self._block("subshell", ")")
        elif keyword == "{":
            self._block("group", "}")
        elif keyword == "if":
            while keyword in ("if", "elif"):
                self._block("test", "then")
                keyword = self._block("branch", "elif", "else", "fi")
            if keyword == "else":
                self._block("branch", "fi")
        elif keyword in LOOPS:
            self._loop(statement)
        elif keyword == "case":
            self._words_up_to("in")
            ends = (";;", ";&", ";;&", "esac")
            while self._words_up_to(")", "esac") == ")" and self._block("branch", *ends) != "esac":
                pass
        elif keyword == "[[":
            self._words_up_to("]]")
        elif self._has_more():  # after `function`
            name = self._word().text
            self._take(_EMPTY_BRACKETS)
            self._function(statement, name)

    def _words_up_to(self, *ends: str) -> str:
        """Pass over words that are no command, such as patterns, and the signs between them."""
        is_first = True  # `esac` is a pattern like any other after `(` or `|`
        while self._has_more(over_lines=True):
            word = self._word().text
            if not word:
                word, self.at = self.text[self.at], self.at + 1
            if word in ends and (is_first or word != "esac"):
                return word
            is_first = False
        return ""

    def _loop(self, statement: Statement) -> None:
        self.loops.append(False)
        if statement.keyword in ("while", "until"):
            self._block("test", "do")
        elif self._has_more() and not self._arithmetic():
            variable = self._word().text
            if self._has_more(over_lines=True) and self._take(re.compile(f"in(?:{_BREAK})")):
                while self._has_more() and self._word().text:
                    pass
            statement.sets.append((variable, self.at))
        if statement.keyword in ("for", "select"):
            self._take(re.compile(r"[ \t]*;"))
            self._has_more(over_lines=True)
        # Bash also takes braces for the body of a `for`.
        has_braces = statement.keyword in ("for", "select") and self._take(re.compile(r"\{"))
        self._block("branch", "}" if has_braces else "done")
        self.loops.pop()

    def _function(self, statement: Statement, name: str) -> None:
        statement.keyword, statement.defines = "function", name
        if self._has_more(over_lines=True):
            with self._deeper():
                self._statement(Block("group", statement, self.end), None)

    def _words_and_redirections(self, statement: Statement) -> None:
        """Scan a simple command, or the redirections after a compound one."""
        words, has_own_input = statement.words, False
        while self._has_more():
            if redirect := self._take(self.redirect):
                operator = redirect[1] or redirect[2]
                has_own_input |= operator[0] == "<"
                self._redirection(operator, redirect[0].removeprefix("0"), statement)
            elif len(words) == 1 and self._take(_EMPTY_BRACKETS):
                self._function(statement, words.pop().text)
            elif statement.keyword or not (word := self._word()).text:
                break
            elif not words and (assignment := ASSIGNMENT.match(word.text)):
                statement.sets.append((assignment[1], word.end))
            else:
                words.append(word)
            statement.end = self.at
        if not words:
            return
        statement.passes = tuple(name for name, _ in statement.sets)
        statement.sets.clear()
        for each in statement.outwards():
            if each.keyword in LOOPS:
                break
            has_own_input |= each.before in PIPES
        statement.shares_loop_input = any(self.loops) and not has_own_input
        if words[0].text == "read" and len(self.loops) > 1:
            self.loops[-1] |= not has_own_input

    def _redirection(self, operator: str, written: str, statement: Statement) -> None:
        """Read a redirection's target. A here-document's body comes only after the line ends."""
        self._has_more()
        target = self._word()
        statement.redirects_input |= written.startswith("<")  # and not `3<`
        if operator in ("<<", "<<-"):
            self.heredocs.append((statement, target, written))
        elif written == "<<<":
            statement.input = target
        elif ">" in operator and not target.text.startswith(">("):
            self.found.outputs.append((operator, target))
        elif operator == "<" and target.text and not target.text.startswith("<("):
            self.found.inputs.append(target)

    def _heredoc_bodies(self) -> None:
        """Pass over the bodies of the here-documents that the line just ended has opened."""
        waiting, self.heredocs = self.heredocs, []
        for statement, marker, operator in waiting:
            strips_tabs = operator.endswith("-")
            indent = "\t*" if strips_tabs else ""
            closing = re.compile(f"^{indent}{re.escape(marker.unquoted)}$", re.MULTILINE)
            match = closing.search(self.text, self.at, self.end)
            body_end, after = match.span() if match else (self.end, self.end)
            # A quote anywhere in the marker makes the body plain text, with no expansions.
            is_plain = re.search(r"""['"\\]""", marker.text)
            self.found.spans.append(Span(self.at, body_end, "verbatim" if is_plain else "double"))
            if operator.startswith("<"):
                statement.input = Heredoc(self.at, body_end, bool(is_plain), strips_tabs)
            if not is_plain:
                around = self.end, self.current
                self.end, self.current = body_end, statement
                self._until(frozenset(), is_quoted=True)
                self.end, self.current = around
            self.at = min(after + 1, self.end)

    # Words.

    def _word(self) -> ShellWord:
        """Read one word, with its quotes and expansions. It is empty if a sign is next."""
        start = self.at
        if self.is_bash and self._sees("<(", ">("):
            self.at += 1
            self._substitution()
        self._until(_WORD_END, is_quoted=False)
        if self.is_bash and self._sees("(") and self.text[start : self.at].endswith("="):
            with self._deeper():
                self._words_up_to(")")  # an array
        self.at = min(self.at, self.end)
        return ShellWord(self.text[start : self.at], start, self.at)

    def _until(self, ends: frozenset[str], *, is_quoted: bool) -> None:
        """Pass over text, scanning the commands that its expansions hold."""
        with self._deeper():
            while self.at < self.end and (character := self.text[self.at]) not in ends:
                start = self.at
                if character == "$":
                    self._dollar(is_quoted)
                    self.found.expansions.append((start, self.at))
                elif character == "`":
                    self._backticks(in_double_quotes=ends == _QUOTE_END)
                    self.found.expansions.append((start, self.at))
                elif character == '"' and (not is_quoted or ends == _BRACE_END):
                    self.at += 1
                    self._until(_QUOTE_END, is_quoted=True)
                    self._close_quote(start, "double")
                elif character == "'" and not is_quoted:
                    self._take(re.compile("'[^']*"))
                    self._close_quote(start, "single")
                else:
                    self.at += 2 if character == "\\" else 1

    def _close_quote(self, start: int, quoting: Quoting) -> None:
        if self.at >= self.end:
            self.found.unclosed_quotes.append(start)
        self.at = min(self.at + 1, self.end)
        self.found.spans.append(Span(start, self.at, quoting))

    def _dollar(self, is_quoted: bool) -> None:
        """Pass over what a `$` begins: arithmetic, a command, `${...}`, Bash's `$'...'` or `$$`."""
        start = self.at = self.at + 1
        if self._arithmetic():
            return
        if self._sees("("):
            self._substitution()
        elif self._sees("{"):
            self._until(_BRACE_END, is_quoted=is_quoted)
            self.at += 1
        elif self.is_bash and not is_quoted and self._take(re.compile(r"(?s)'(?:\\.|[^'])*+")):
            self._close_quote(start, "single")
        elif self._sees("$"):
            self.at += 1

    def _substitution(self) -> None:
        """Scan the commands in the bracket that is next. The quotes around it do not count there."""
        start, self.at = self.at, self.at + 1
        # A line break in there does not start the body of a here-document outside.
        waiting, self.heredocs = self.heredocs, []
        self._block("substitution", ")")
        self.heredocs[:0] = waiting
        self.found.spans.append(Span(start, self.at, "bare"))

    def _backticks(self, *, in_double_quotes: bool) -> None:
        """Scan the command in a copy of the text that has its layer of escapes taken off."""
        found, start = self.found, self.at + 1
        self._take(re.compile(r"(?s)`(?:\\.|[^`])*+"))
        escaped = '\\\\`"' if in_double_quotes else "\\\\`"
        escape, written = re.compile(rf"\\([${escaped}])"), self.text[start : self.at]
        inner = escape.sub(r"\1", written)
        backticks = Backticks(start, self.at, inner, escaped, any(self.loops))
        outer_spans, outer_backticks = len(found.spans), len(found.backticks)
        around = self.text, self.at, self.end, self.heredocs
        self.text = self.text[:start] + inner
        self.at, self.end, self.heredocs = start, len(self.text), []
        self._block("backticks")
        self.text, self.at, self.end, self.heredocs = around
        found.backticks[outer_backticks:] = [backticks]
        # Repairs go by the quoting, so its spans are moved back to where they are written.
        gaps = [start + each.start() - n for n, each in enumerate(escape.finditer(written))]
        found.spans[outer_spans:] = [
            Span(first + bisect_left(gaps, first), end + bisect_left(gaps, end), quoting)
            for first, end, quoting in found.spans[outer_spans:]
        ]
        self._close_quote(start - 1, "bare")

    def _arithmetic(self) -> bool:
        """Pass over `((...))` if it is next. Only expansions can start a program in it.

        Bash reads `((a) | b)` as commands, since its brackets do not close together. That shows
        only at the end, so what was noted on the way is then taken back.
        """
        start = self.at
        if not self._sees("((") or start in self.not_arithmetic:
            return False
        lists: list[list[Any]] = [each for each in vars(self.found).values() if type(each) is list]
        lengths = [len(each) for each in lists]
        self.at, open_brackets = start + 2, 1
        while open_brackets and self.at < self.end:
            self._until(frozenset("()"), is_quoted=True)
            open_brackets += 1 if self._sees("(") else -1
            self.at += 1
        if self._sees(")") or not self.is_bash:
            self.found.spans.append(Span(start + 2, self.at, "arithmetic"))
            self.at += 1
            return True
        self.not_arithmetic.add(start)
        self.at = start
        for each, length in zip(lists, lengths, strict=True):
            del each[length:]
        return False
