"""Reading shell text: its commands, its variables and the quoting at each place."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Mapping
from functools import cached_property, lru_cache
from typing import NamedTuple

from lobster_nb.language.shell.scan import ASSIGNMENT, Quoting, Scan, Scanner, Statement

BUILTINS = frozenset(
    """: . [ alias bg break cd command continue declare echo eval exec exit export false fg getopts
    hash jobs kill let local printf pwd read readonly return set shift shopt source test times trap
    true type typeset ulimit umask unalias unset wait""".split()  # noqa: SIM905
)
KEYWORDS = frozenset(
    "! { } [[ case do done elif else esac fi for function if in then until while".split()  # noqa: SIM905
)

# A plain word is made of safe characters, single quotes, and double quotes that hold only text and
# variables. An unquoted variable is not plain, as the shell would split it. These patterns capture
# nothing, because Python's `re` can fail on a group inside a possessive repeat.
_VARIABLE = r"\$(?:[A-Za-z_][A-Za-z0-9_]*+|\{[A-Za-z_][A-Za-z0-9_]*+\})"
_PIECE = re.compile(rf"""[\w@%+=:,./-]++|'[^']*+'|"(?:[^"\\$`]++|{_VARIABLE})*+\"""")
_PLAIN_WORD = re.compile(f"(?:{_PIECE.pattern})++")
_GAP = re.compile(r"[ \t](?:[ \t]|\\\n)*+")
_PIPE = re.compile(rf"(?:{_GAP.pattern})?+\|(?:[ \t\n]|\\\n)*+")
_LIST_TOKEN = re.compile(rf"{_PLAIN_WORD.pattern}|(?P<joins>&&|\|\||[;\n])[ \t\n]*|\\\n|\|\s*")
_QUIET_FIRST = re.compile(
    rf"((?:{_PLAIN_WORD.pattern}[ \t]+(?!2>))*{_PLAIN_WORD.pattern}) +2>/dev/null(?![^ |])"
)
_SET_BY_THE_SHELL = re.compile(r"\$\{?(?:PWD|OLDPWD|PPID|IFS|OPTIND|PS\d|RANDOM|LINENO|_)\b")
_DECLARE = ("declare", "export", "local", "readonly", "typeset")


def plain_command(text: str, env: Mapping[str, str]) -> list[str] | None:
    """The words of a single command that needs no shell to work them out, if this is one.

    None is always safe: the caller asks a real shell. The first word may still be one of BUILTINS.
    """
    commands = plain_pipe(text, env)
    return commands[0] if commands and len(commands) == 1 else None


def plain_pipe(text: str, env: Mapping[str, str]) -> list[list[str]] | None:
    """The words of each command, if the text is only plain commands with `|` between them.

    Only words of a few plain shapes, with blanks between them, are accepted. Anything else, such as
    a redirection, a glob, an assignment or a variable that the shell sets itself, gives None.
    """
    text, at = text.strip(" \t\n"), 0
    if _SET_BY_THE_SHELL.search(text):
        return None
    commands: list[list[str]] = [[]]
    while word := _PLAIN_WORD.match(text, at):
        commands[-1].append("".join(_piece_value(piece, env) for piece in _PIECE.findall(word[0])))
        if word.end() == len(text):
            if any("=" in words[0] or words[0] in KEYWORDS for words in commands):
                return None
            return commands
        if gap := _PIPE.match(text, word.end()):
            commands.append([])
        else:
            gap = _GAP.match(text, word.end())
        if gap is None:
            break
        at = gap.end()
    return None


class PlainPipe(NamedTuple):
    after: str  # the `&&`, `||` or `;` before it
    commands: list[list[str]]
    is_first_quiet: bool  # its first command ends in `2>/dev/null`


def plain_list(text: str, env: Mapping[str, str]) -> list[PlainPipe] | None:
    """The same for plain pipes that are joined by `&&`, `||`, `;` or line ends."""
    text, pipes, after, start = text.strip(" \t\n") + ";", [], ";", 0
    for token in _LIST_TOKEN.finditer(text):
        if token["joins"]:
            piece = text[start : token.start()]
            if quiet := _QUIET_FIRST.match(piece):
                piece = quiet[1] + piece[quiet.end() :]
            commands = plain_pipe(piece, env)
            if commands is None:
                return None
            pipes.append(PlainPipe(after, commands, bool(quiet)))
            after, start = token["joins"].replace("\n", ";"), token.end()
    return pipes if start == len(text) else None


def _piece_value(piece: str, env: Mapping[str, str]) -> str:
    if piece.startswith('"'):
        return re.sub(_VARIABLE, lambda found: env.get(found[0].strip("${}"), ""), piece[1:-1])
    return piece.strip("'")


class Variable(NamedTuple):
    name: str
    start: int  # of the name
    end: int


@lru_cache(maxsize=256)
def read_script(text: str, *, is_bash: bool = True, in_read_loop: bool = False) -> Script:
    """It is cached, because many rules ask about the same text.

    `in_read_loop` is for backticks that stand inside a `while read` loop.
    """
    script = Script(text)
    Scanner(script, is_bash, in_read_loop).scan()
    return script


class Script(Scan):
    """Scanned text, and what follows from it. `read_script` makes one."""

    @cached_property
    def commands(self) -> list[Statement]:
        """Every simple command, each after those in its own `$(...)`."""
        return [each for each in self.statements if each.words]

    @cached_property
    def functions(self) -> set[str]:
        return {each.defines for each in self.statements if each.defines}

    @cached_property
    def expansion_ends(self) -> dict[int, int]:
        return dict(self.expansions)

    @cached_property
    def _quoting(self) -> list[Quoting]:
        """That of each character. Outer spans come first, so the innermost decides."""
        marks: list[Quoting] = ["bare"] * (len(self.text) + 1)
        for start, end, quoting in sorted(self.spans, key=lambda span: (span.start, -span.end)):
            marks[start:end] = [quoting] * (end - start)
        return marks

    def quoting_at(self, offset: int) -> Quoting:
        """How the shell reads the character there. Arithmetic counts as double quotes."""
        quoting = self._quoting[offset]
        return "double" if quoting == "arithmetic" else quoting

    @cached_property
    def variables(self) -> list[Variable]:
        """Each place where the shell reads a variable."""
        found = [
            Variable(match[1], *match.span(1))
            for match in re.finditer(r"\\.|\$\$|\$(?:\{#?)?([A-Za-z_]\w*)", self.text, re.ASCII)
            if match[1] and self.quoting_at(match.start()) in ("bare", "double")
        ]
        found += self._in_arithmetic(r"(?! *=[^=])")
        return sorted(found, key=lambda variable: variable.start)

    def _in_arithmetic(self, followed_by: str) -> list[Variable]:
        """The variables inside `(( ))`, where they need no `$`."""
        names = re.finditer(rf"(?<![\w${{#.])[A-Za-z_]\w*+{followed_by}", self.text, re.ASCII)
        return [
            Variable(name[0], *name.span())
            for name in names
            if self._quoting[name.start()] == "arithmetic"
        ]

    @cached_property
    def assignments(self) -> dict[str, list[range]]:
        """For each variable that the script sets, the stretches of text where it surely is set."""
        found = defaultdict(list)
        for statement in self.statements:
            sets = list(statement.sets)
            for word in statement.words[1:]:
                if statement.name in ("read", "getopts"):
                    sets.append((word.text, statement.end))
                elif statement.name in _DECLARE and (assignment := ASSIGNMENT.match(word.text)):
                    sets.append((assignment[1], word.end))
            for name, start in sets:
                found[name].append(range(start, _reach(statement)))
        for variable in self._in_arithmetic(r"(?= *=[^=])"):
            found[variable.name].append(range(variable.end, len(self.text)))
        return dict(found)

    def is_assigned(self, variable: Variable) -> bool:
        """Whether the script has surely set the variable by the time it is read there."""
        return any(variable.start in span for span in self.assignments.get(variable.name, ()))


def _reach(assignment: Statement) -> int:
    """Where an assignment stops being certain: the end of the nearest part that may not run."""
    for statement in assignment.outwards():
        block = statement.block
        if statement.before in ("&&", "||"):
            return statement.end
        if block.kind == "test" and block.holder and block.holder.keyword == "if":
            return block.holder.end
        if block.kind not in ("group", "test"):
            break
    return block.end
