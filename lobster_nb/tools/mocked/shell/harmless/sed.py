"""Whether a `sed` command only prints: it edits no file in place, writes none and starts nothing."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from lobster_nb.tools.mocked.shell.harmless.cursor import Cursor
from lobster_nb.tools.mocked.shell.harmless.options import DoubtError, Options
from lobster_nb.tools.mocked.shell.harmless.paths import OUTPUTS

# Left out: `-i` and `-I`, which edit in place, and `-f`, whose script we cannot see.
_OPTIONS = Options(
    "abEnrsuze:l:",
    """binary debug expression: follow-symlinks line-length: null-data posix quiet regexp-extended
    sandbox separate silent unbuffered zero-terminated""",
)
_BLANKS = r"[ \t]*"
_REST_OF_LINE = r"[^\n]*"
# Any ASCII character but those with a meaning of their own in a pattern's grammar.
_DELIMITER = r"[^\n\\\[\]\x80-\U0010ffff]"
# In `[…]`, the delimiter and `\` are ordinary, and so is a `]` that comes first.
_BRACKETS = r"\[\^?+\]?+(?:\[:\w+:\]|\[\.[^.\n]+\.\]|\[=[^=\n]+=\]|\[(?![:.=])|[^\[\]\n])*+\]"


class SedCommand(NamedTuple):
    """A command's letter and the file it writes. The `w` and `e` flags of `s` count as commands."""

    letter: str
    output: str = ""


def sed_only_prints(words: Sequence[str]) -> bool:
    """Judge the words that follow `sed`."""
    for line in _OPTIONS.readings(words):
        # BSD's `-l` takes no value, so what follows it there may be the script.
        if not all(length.isdigit() for length in line.values("l")):
            return False
        scripts = line.values("e", "expression") or line.operands[:1]
        if not _script_only_prints("\n".join(scripts)):
            return False
    return True


def _script_only_prints(script: str) -> bool:
    # Without these letters even a mistyped script is safe, and sed can say what is wrong with it.
    if not re.search("[wWe]", script):
        return True
    for command in sed_commands(script):
        if command.letter == "e":
            return False
        if command.letter in "wW" and not OUTPUTS.fullmatch(command.output):
            return False
    return True


def sed_commands(script: str) -> Iterator[SedCommand]:
    """The commands of a script, as GNU sed reads them.

    BSD sed differs in that a label takes its whole line. We still read the commands after a label,
    and doubt one that goes on into the next line, where BSD sed would start a new command.
    """
    cursor = Cursor(script)
    end_of_label_line = -1
    while True:
        cursor.take(r"[\s;]*")
        if cursor.is_at_end:
            return
        start = cursor.position
        _skip_address(cursor)
        if cursor.take(","):
            _skip_address(cursor)
        cursor.take(r"[! \t]*")
        command = _read_command(cursor)
        if start < end_of_label_line < cursor.position:
            raise DoubtError(script[start:])
        if command.letter in ":bt" and end_of_label_line < start:
            end_of_label_line = script.find("\n", start)
            if end_of_label_line == -1:
                end_of_label_line = len(script)
        yield command


def _skip_address(cursor: Cursor) -> None:
    cursor.take(_BLANKS)
    if cursor.take(r"\\") or cursor.peek("/"):
        _skip_pattern(cursor, cursor.expect(_DELIMITER))
        cursor.take(r"[IM \t]*")
    else:
        cursor.take(r"[\d$+~ \t]*")


def _read_command(cursor: Cursor) -> SedCommand:
    letter = cursor.expect(r"[{}#:=abcdDeFgGhHilnNpPqQrRstTvwWxyz]")
    if letter == "s":
        delimiter = cursor.expect(_DELIMITER)
        _skip_pattern(cursor, delimiter)
        _skip_replacement(cursor, delimiter)
        cursor.take(r"[gpiImM\d \t]*")
        letter = cursor.take("[we]") or letter
    elif letter == "y":
        delimiter = cursor.expect(_DELIMITER)
        _skip_replacement(cursor, delimiter)
        _skip_replacement(cursor, delimiter)

    if letter in "wW":
        cursor.take(_BLANKS)
        return SedCommand(letter, cursor.take(_REST_OF_LINE))
    if letter in "#erR":
        cursor.take(_REST_OF_LINE)
    elif letter in "aic":
        cursor.take(r"(?:\\.?|[^\\\n])*+")
    elif letter in ":btTv":
        cursor.take(_BLANKS + r"[^\s;}#]*")
        # Older seds take `#` as part of the label, and newer ones as the start of a comment.
        cursor.expect("(?!#)")
    elif letter != "{":
        cursor.expect(r"[\d \t\r]*+(?=[;\n}#]|\Z)")
    return SedCommand(letter)


def _skip_pattern(cursor: Cursor, delimiter: str) -> None:
    end = re.escape(delimiter)
    cursor.expect(rf"(?:\\.|{_BRACKETS}|[^\\\[\n{end}])*+{end}")


def _skip_replacement(cursor: Cursor, delimiter: str) -> None:
    end = re.escape(delimiter)
    cursor.expect(rf"(?:\\.|[^\\\n{end}])*+{end}")
