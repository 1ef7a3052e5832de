"""Pipeline text to stages. Its quoting looks like a shell's, but is Lobster's own."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from lobster_nb.language import js
from lobster_nb.language.source import SourceError

# Lobster reads a pipeline twice, with different rules. When it splits at `|`, a backslash in either
# kind of quotes hides any next character (QUOTED). When it splits a stage into words, a backslash
# in single quotes hides only a quote (_SINGLE). The patterns never backtrack, so long text takes
# linear time. Group 1 of _WORD is a quote that is never closed.
_DOUBLE = r'"(?:[^"\\]++|\\.)*+"'
_SINGLE = r"'(?:[^'\\]++|\\'?)*+'"
QUOTED = rf"{_DOUBLE}|'(?:[^'\\]++|\\.)*+'"
_STAGE = re.compile(rf"""(?:[^|"']++|{QUOTED})*+""", re.DOTALL)
_WORD = re.compile(rf"""(?:[^ \t\r\n"']++|{_DOUBLE}|{_SINGLE})++|(["'])""", re.DOTALL)
_QUOTED_PART = re.compile(f"{_DOUBLE}|{_SINGLE}", re.DOTALL)
# In double quotes a backslash escapes only these, and joins lines. Any other one stays.
_ESCAPE = re.compile(r'\\(?:(["\\$`])|\n)')


class Word(NamedTuple):
    """A word without its quotes, and the span in which it is written with them."""

    value: str
    start: int
    end: int


class Flag(NamedTuple):
    """`word` is the flag as written. In `--name=value`, the value has that same span."""

    word: Word
    value: Word | None  # None for a switch


@dataclass(frozen=True)
class Stage:
    """One command of a pipeline. `words` has all of it, starting with its name."""

    words: Sequence[Word]
    flags: dict[str, Flag]
    positional: list[Word]

    @property
    def name(self) -> str:
        return self.words[0].value

    @property
    def start(self) -> int:
        return self.words[0].start

    @property
    def end(self) -> int:
        return self.words[-1].end

    def option(self, *names: str) -> js.Value:
        """The first of these flags that is given: its text, or True if it has none."""
        for name in names:
            if flag := self.flags.get(name):
                return True if flag.value is None else flag.value.value
        return None

    @property
    def shell_word(self) -> Word | None:
        """The word that an `exec` stage gives to the shell, if it uses one."""
        if self.name != "exec":
            return None
        if self.option("shell"):
            return self.flags["shell"].value or next(iter(self.positional), None)
        # A lone word with a blank in it is taken for a command line, even without the flag.
        if len(self.positional) != 1 or not re.search(r"\s", self.positional[0].value):
            return None
        return self.flags["shell"].value if "shell" in self.flags else self.positional[0]


def parse_pipeline(text: str) -> list[Stage]:
    """The stages. Raises SourceError, with an offset into the text."""
    spans = list(_split(text))
    last_start, last_end = spans[-1]
    if not js.trim(text[last_start:last_end]):
        spans.pop()  # a `|` at the very end is allowed
    if not spans:
        raise SourceError("The pipeline is empty. Write a command or a workflow.", 0)
    return [stage_of(_words(text, *span)) for span in spans]


def _split(text: str) -> Iterator[tuple[int, int]]:
    """The span of each stage: the text between the bars that are outside quotes."""
    start = 0
    while start <= len(text):
        match = _STAGE.match(text, start)
        assert match  # the pattern also matches nothing
        end = match.end()
        if text[end : end + 1] in ("'", '"'):
            raise _unclosed(end)
        yield start, end
        start = end + 1


def _unclosed(offset: int) -> SourceError:
    return SourceError("The quote that opens here is never closed.", offset)


def _words(text: str, start: int, end: int) -> list[Word]:
    """The words of one stage. Quoted and bare parts that touch make one word."""
    raw = text[start:end]
    first = end - len(raw.lstrip(js.WHITESPACE))
    words = []
    for match in _WORD.finditer(text, first, first + len(js.trim(raw))):
        if match[1]:
            raise _unclosed(match.start())
        words.append(Word(_QUOTED_PART.sub(_unquote, match[0]), *match.span()))
    if not words:
        message = "There is no command before this `|`. For a shell's `||`, use `exec --shell '…'`."
        raise SourceError(message, end)
    return words


def _unquote(match: re.Match[str]) -> str:
    inside = match[0][1:-1]
    return inside.replace("\\'", "'") if match[0].startswith("'") else _ESCAPE.sub(r"\1", inside)


def stage_of(words: Sequence[Word]) -> Stage:
    """Sort a stage's words into flags and positional words.

    A flag takes the next word as its value, unless that is a flag too. `exec --json` never takes
    one, since the program's name follows it. Of a repeated flag, the last wins.
    """
    flags: dict[str, Flag] = {}
    positional = []
    rest = list(reversed(words[1:]))
    while rest:
        word = rest.pop()
        name, equals, value = word.value[2:].partition("=")
        is_switch = (words[0].value, name) == ("exec", "json")
        if not word.value.startswith("--"):
            positional.append(word)
        elif equals:
            flags[name] = Flag(word, word._replace(value=value))
        elif is_switch or not rest or rest[-1].value.startswith("--"):
            flags[name] = Flag(word, None)
        else:
            flags[name] = Flag(word, rest.pop())
    return Stage(words, flags, positional)


def quote(value: str) -> str:
    """The value as one word of a pipeline, in the plainest quotes that give it back unchanged."""
    if re.fullmatch(r"[\w.,:=/@-]+", value):
        return value
    if "'" not in value and not value.endswith("\\"):
        return f"'{value}'"
    return '"' + re.sub(r'["\\]', r"\\\g<0>", value) + '"'
