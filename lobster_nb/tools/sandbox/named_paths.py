"""Which words of a command line may name a file.

No list can know every program, so any word counts, unless the program is known to take it as text.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from lobster_nb.tools.mocked.shell import harmless

# These open no file, whatever their words are.
_ONLY_TEXT = frozenset(
    """basename dirname echo expr false printenv printf pwd seq sleep tr true which
    yes""".split()  # noqa: SIM905
)


class _Syntax(NamedTuple):
    """Where a program takes text that may look like a path."""

    text_options: str  # their value is text
    script_options: str = ""  # with none of these, the first operand is a pattern or a script
    other_values: str = ""  # the other options that take the next word


_GREP = _Syntax("-[a-zA-Z]*e|--regexp", "-[a-zA-Z]*[ef]|--regexp|--file", "-[ABCm]")
_SYNTAX = {
    "awk": _Syntax("-F", "-f", "-v"),
    "column": _Syntax("-[so]"),
    "cut": _Syntax("-s?d|--(output-)?delimiter"),
    "egrep": _GREP,
    "fgrep": _GREP,
    "find": _Syntax("-i?(path|name|regex)|-printf"),
    "git": _Syntax("-[aqs]*m|--(message|grep|format|pretty)"),
    "grep": _GREP,
    "join": _Syntax("-t"),
    "jq": _Syntax("--arg", "-f|--from-file"),
    "paste": _Syntax("-s?d|--delimiters"),
    "sed": _Syntax("-[nErsuz]*e|--expression", "-[nErsuz]*[ef]|--expression|--file"),
    "sort": _Syntax("-t|--field-separator"),
}
_URL = re.compile(r"\b(?!file:|sqlite:)[a-z][a-z0-9+]*://[^\s'\"]*")
# What stands before a path in one word: `--out=`, `of=`, `-o`, curl's `@`, or a local URL's scheme.
_BEFORE_A_PATH = re.compile(r"[\w.-]+=@?|-[a-zA-Z]+(?=[/.~])|-[a-zA-Z]|@|file:(//)?|sqlite:///")
_START = r"(?:/|\.\./|~\w)"
# A path in quotes may hold spaces. A bare one ends at the first.
_PATH_IN_TEXT = re.compile(
    rf"""(?P<opener>(?:open|Path|mkdir|makedirs|connect|Sync)\(\s*)?
        (?: ['"`=] (?P<quoted>{_START}[^'"`\n,;]+) | [\s(,>] (?P<bare>{_START}[^\s'"`(),;]+) )""",
    re.VERBOSE,
)


def opens_no_file(argv: Sequence[str]) -> bool:
    return harmless.system_name(argv[0]) in _ONLY_TEXT


def named_paths(argv: Sequence[str]) -> Iterator[str]:
    """All that may be a path, as it is written. The program's own path is left out."""
    only_reads = harmless.is_filter(argv)
    name = os.path.basename(argv[0])
    for word, is_text in _words(name, argv[1:]):
        if not is_text and not _URL.match(word):
            yield word
            if before := _BEFORE_A_PATH.match(word):
                yield word[before.end() :]
        # The script of a `sed` or an `awk` that is no mere filter may write a file.
        if not only_reads and (not is_text or name in ("sed", "awk")):
            yield from _paths_in_text(word)


def _words(name: str, words: Sequence[str]) -> Iterator[tuple[str, bool]]:
    """Each word, and whether the program takes it as text."""
    syntax = _SYNTAX.get(name)
    if syntax is None:
        yield from ((word, False) for word in words)
        return
    awaits_script = bool(syntax.script_options) and not any(
        re.match(syntax.script_options, word) for word in words
    )
    texts_to_come, previous = 0, ""
    for word in words:
        is_text = True
        if texts_to_come:
            texts_to_come -= 1
        elif word == "--arg":  # jq's, with a name and a value
            texts_to_come = 2
        elif re.fullmatch(syntax.text_options, word):
            texts_to_come = 1
        elif word.startswith("-"):
            is_text = bool(re.match(syntax.text_options, word))
        elif awaits_script and word and not re.fullmatch(syntax.other_values or "-", previous):
            awaits_script = False
        else:
            is_text = False
        previous = word
        yield word, is_text


def _paths_in_text(text: str) -> Iterator[str]:
    """The paths inside code, such as that of `python3 -c`.

    Code is full of `/` and `/api/items`. So an absolute path counts only if it starts in a folder
    that this machine has, or is given straight to a function that opens files.
    """
    for match in _PATH_IN_TEXT.finditer(_URL.sub("", text)):
        path = match["quoted"] or match["bare"]
        top = re.match(r"/+[^/]+", path)
        if match["opener"] or not path.startswith("/") or (top and os.path.lexists(top[0])):
            yield path
