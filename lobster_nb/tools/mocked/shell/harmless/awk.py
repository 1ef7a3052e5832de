"""Whether an `awk` command only prints: it starts no command and redirects no `print` to a file."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from lobster_nb.tools.mocked.shell.harmless.cursor import Cursor
from lobster_nb.tools.mocked.shell.harmless.options import DoubtError, Options
from lobster_nb.tools.mocked.shell.harmless.paths import OUTPUTS

# Left out: those that load code (`-f`, `-E`, `-i`, `-l`) or write a report (`-d`, `-o`, `-p`).
_OPTIONS = Options(
    "bcCghkMnNOPrsStVe:F:v:W:",
    """assign: bignum characters-as-bytes csv field-separator: non-decimal-data posix re-interval
    sandbox source: traditional use-lc-numeric""",
)
_HARMLESS_W_OPTIONS = {"interactive", "posix", "posix_space", "traditional", "version", "v"}
# To gawk, a file of this name is a network connection.
_NETWORK_FILE = re.compile(r"/inet[46]?/(tcp|udp)")

_IGNORED = r"(?:[ \t\r\f\v]|\\[ \t\r]*+\n|#[^\n]*)*+"
_STRING = r'"(?:\\.|[^"\\\n])*+"'
_BRACKETS = r"\[\^?+\]?+(?:\\.|\[:\w+:\]|\[(?!:)|[^\\\[\]\n])*+\]"
_REGEX = rf"/(?:\\.|{_BRACKETS}|[^\\\[/\n])*+/"
_NUMBER = r"0[xX][\da-fA-F]+|(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
_VARIABLE = r"[A-Za-z_]\w*|\$\d+"
_OPERATOR = r"\|\||&&|>>|>=|\+\+|--|[-+*%^!<>=|&?:~$@,;(){}\[\]\n]"
_TOKEN = f"{_STRING}|{_NUMBER}|{_VARIABLE}|{_OPERATOR}"

_KEYWORDS_BEFORE_A_VALUE = {"do", "else", "exit", "print", "printf", "return"}
# After these, some awks take `/` as division and others as the start of a regular expression.
_UNCLEAR_BEFORE_A_SLASH = {"++", "--", "case", "getline", "length"}


def awk_only_prints(words: Sequence[str]) -> bool:
    """Judge the words that follow `awk`."""
    line = _OPTIONS.read(words)
    if not _HARMLESS_W_OPTIONS.issuperset(line.values("W")):
        return False
    if any(map(_NETWORK_FILE.search, words)):
        return False
    programs = line.values("e", "source") or line.operands[:1]
    return _program_only_prints("\n".join(programs))


def _program_only_prints(program: str) -> bool:
    # Without these even a mistyped program is safe, and awk can say what is wrong with it.
    if not re.search("system|[>|@]", program):
        return True
    tokens = list(awk_tokens(program))
    # A lone `|` is always a pipe. gawk's `@` loads code, or calls a function by a computed name.
    if {"system", "|", "@"}.intersection(tokens):
        return False
    return all(map(_is_stream, _print_targets(tokens)))


def _is_stream(target: list[str]) -> bool:
    expression = "".join(target).strip("()\n")
    return re.fullmatch(f'"{OUTPUTS.pattern}"', expression) is not None


def _print_targets(tokens: list[str]) -> Iterator[list[str]]:
    """What follows the `>` of each `print` and `printf`. Inside brackets, a `>` only compares."""
    remaining = iter(tokens)
    for token in remaining:
        if token in ("print", "printf"):
            yield from _target_of_statement(remaining)


def _target_of_statement(remaining: Iterator[str]) -> Iterator[list[str]]:
    """Use up one statement, and yield its target if it has one."""
    depth, previous = 0, "print"
    target: list[str] | None = None
    for token in remaining:
        if token == "\n":
            if depth > 0 or previous in (",", "&&", "||", "?", ":"):
                continue  # the statement goes on in the next line
            break
        if token in ("(", "["):
            depth += 1
        elif token in (")", "]"):
            depth -= 1
        if token in (";", "}") or depth < 0:
            break
        if target is not None:
            target.append(token)
        elif token in (">", ">>") and depth == 0:
            target = []
        previous = token
    if target is not None:
        yield target


def awk_tokens(program: str) -> Iterator[str]:
    """The tokens of a program, without its comments. Strings and patterns keep their delimiters.

    The hard part is `/`, which divides after a value and starts a regular expression elsewhere.
    One wrong choice would let a quote in a pattern hide the code after it. So where awks disagree,
    a `/` is taken as division only if no other in its line could close a pattern.
    """
    cursor = Cursor(program)
    previous = "\n"
    bracket_openers: list[str] = []  # the token before each `(` that is still open
    ends_a_condition = False
    while True:
        cursor.take(_IGNORED)
        if cursor.is_at_end:
            return
        if not cursor.peek("/"):
            token = cursor.expect(_TOKEN)
        elif ends_a_condition or _slash_is_unclear(previous, cursor):
            token = cursor.expect(r"/(?!(?:\\\r?\n|[^/\n])*+/)")
        elif _ends_a_value(previous):
            token = cursor.expect("/")
        else:
            token = cursor.expect(_REGEX)

        ends_a_condition = False
        if token == "(":
            bracket_openers.append(previous)
        elif token == ")":
            if not bracket_openers:
                raise DoubtError(program)
            ends_a_condition = bracket_openers.pop() in ("if", "for", "while")
        yield token
        previous = token


def _ends_a_value(token: str) -> bool:
    if token in _KEYWORDS_BEFORE_A_VALUE:
        return False
    return re.match(r'[\w."\])]|\$\d', token) is not None


def _slash_is_unclear(previous: str, cursor: Cursor) -> bool:
    is_after_a_pattern = previous.startswith("/") and previous != "/"
    if is_after_a_pattern or previous in _UNCLEAR_BEFORE_A_SLASH:
        return True
    # `/=` assigns to a variable. After any other value, gawk starts a pattern with it.
    if cursor.peek("/=") and _ends_a_value(previous):
        return previous != "]" and not re.fullmatch(_VARIABLE, previous)
    return False
