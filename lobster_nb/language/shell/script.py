"""Reading shell text: its commands, its variables and the quoting at each place.

The grammar is Bash's and rejects some valid scripts, so its errors are never reported.
"""

from __future__ import annotations

import re
import shlex
from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import cache, cached_property, lru_cache
from typing import TYPE_CHECKING, Literal, NamedTuple

if TYPE_CHECKING:
    from tree_sitter import Language, Node

Quoting = Literal["bare", "double", "single", "verbatim", "comment"]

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
_SET_BY_THE_SHELL = re.compile(r"\$\{?(?:PWD|OLDPWD|PPID|IFS|OPTIND|PS\d|RANDOM|LINENO|_)\b")
# Inside these, the quotes around them no longer count.
_FRESH_QUOTING = ("command_substitution", "process_substitution")
# An assignment inside one of these may not have happened for the code after it.
_CONDITIONAL = frozenset(
    [
        *("if_statement", "elif_clause", "else_clause", "case_item", "do_group", "subshell"),
        *("command_substitution", "program"),
    ]
)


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


def _piece_value(piece: str, env: Mapping[str, str]) -> str:
    if piece.startswith('"'):
        return re.sub(_VARIABLE, lambda found: env.get(found[0].strip("${}"), ""), piece[1:-1])
    return piece.strip("'")


class ShellWord(NamedTuple):
    """A word as written, with its quotes, and its span in the script."""

    text: str
    start: int
    end: int

    @property
    def literal(self) -> str | None:
        """Its value, unless that depends on an expansion."""
        if re.fullmatch(r"[\w%+,./:=@-]+", self.text):  # most words; `shlex` is slow
            return self.text
        if re.search(r"[$`*?~]", re.sub(r"'[^'\"]*'|\\.", "", self.text)):
            return None
        try:
            return "".join(shlex.split(self.text))
        except ValueError:
            return None


class ShellCommand(NamedTuple):
    """A simple command: its name and arguments, without assignments or redirections."""

    words: list[ShellWord]
    node: Node

    @property
    def name(self) -> str | None:
        return self.words[0].literal


class Variable(NamedTuple):
    name: str
    start: int  # of the name
    end: int


@cache
def _bash() -> Language:
    import tree_sitter
    import tree_sitter_bash

    return tree_sitter.Language(tree_sitter_bash.language())


def ancestors(node: Node) -> Iterator[Node]:
    parent = node.parent
    while parent:
        yield parent
        parent = parent.parent


@lru_cache(maxsize=256)
def read_script(text: str) -> Script:
    """The parsed script. It is cached, because many rules ask about the same text."""
    return Script(text)


class Script:
    """Shell text with its syntax tree, whose nodes are indexed by type."""

    def __init__(self, text: str) -> None:
        import tree_sitter

        self.text = text
        # One byte a character keeps the tree's offsets equal to the text's.
        ascii_text = re.sub(r"[^\x01-\x7f]", "\x7f", text).encode() + b"\n"
        self.root = tree_sitter.Parser(_bash()).parse(ascii_text).root_node
        self._by_type: dict[str, list[Node]] = defaultdict(list)
        waiting = [self.root]
        while waiting:
            node = waiting.pop()
            self._by_type[node.type].append(node)
            waiting += reversed(node.children)

    def nodes(self, *types: str) -> list[Node]:
        """The nodes of these types, one type after another, and each type in the text's order."""
        return [node for kind in types for node in self._by_type.get(kind, ())]

    def word(self, node: Node) -> ShellWord:
        return ShellWord(self.text[node.start_byte : node.end_byte], node.start_byte, node.end_byte)

    @cached_property
    def commands(self) -> list[ShellCommand]:
        """Every simple command, at any depth, whether or not it would run."""
        found = []
        for node in self.nodes("command"):
            name = node.child_by_field_name("name")
            if name and name.end_byte > name.start_byte:
                words = [name, *node.children_by_field_name("argument")]
                found.append(ShellCommand([self.word(word) for word in words], node))
        return found

    @cached_property
    def functions(self) -> set[str]:
        """The names of the functions that the script defines."""
        names = (node.child_by_field_name("name") for node in self.nodes("function_definition"))
        return {self.word(name).text for name in names if name}

    def quoting_at(self, offset: int) -> Quoting:
        """How the shell reads the character there. The innermost construct decides."""
        leaf = self.root.descendant_for_byte_range(offset, offset + 1) or self.root
        for node in (leaf, *ancestors(leaf)):
            if node.type in ("raw_string", "ansi_c_string"):
                return "single"
            if node.type == "comment":
                return "comment"
            if node.type == "heredoc_body":
                return "double" if self._expands(node) else "verbatim"
            if node.type in ("string", "arithmetic_expansion"):
                return "double"
            if node.type in _FRESH_QUOTING:
                break
        return "bare"

    def _expands(self, heredoc_body: Node) -> bool:
        """Whether a heredoc expands variables. Any quoting in its marker turns that off."""
        if heredoc_body.parent is None:
            return True
        siblings = heredoc_body.parent.children
        markers = (self.word(node).text for node in siblings if node.type == "heredoc_start")
        return not any(re.search(r"""['"\\]""", marker) for marker in markers)

    @cached_property
    def variables(self) -> list[Variable]:
        """Each place where the shell reads a variable."""
        found = []
        # The tree misses expansions at the start of a heredoc's line, so the text is searched.
        for match in re.finditer(r"\\.|\$\$|\$(?:\{#?)?([A-Za-z_]\w*)", self.text, re.ASCII):
            if match[1] and self.quoting_at(match.start()) in ("bare", "double"):
                found.append(Variable(match[1], *match.span(1)))
        # Inside `$(( ))` a variable needs no `$`.
        for node in self.nodes("arithmetic_expansion"):
            for match in re.finditer(r"(?<![\w${#.])[A-Za-z_]\w*", self.word(node).text, re.ASCII):
                start = node.start_byte + match.start()
                leaf = self.root.descendant_for_byte_range(start, start + 1)
                if leaf and leaf.type == "variable_name":
                    found.append(Variable(match[0], start, start + len(match[0])))
        return sorted(found, key=lambda variable: variable.start)

    @cached_property
    def assignments(self) -> dict[str, list[range]]:
        """For each variable that the script sets, the stretches of text where it surely is set."""
        found = defaultdict(list)
        for node in self.nodes("variable_assignment", "for_statement"):
            name = node.child_by_field_name("name") or node.child_by_field_name("variable")
            body = node.child_by_field_name("body")
            # `NAME=value command` sets the variable for that command alone.
            if name and not (node.parent and node.parent.type == "command"):
                start = node.end_byte
                if body:  # a loop's variable is set from the start of its body
                    start = body.start_byte
                found[self.word(name).text].append(range(start, _reach(node)))
        for command in self.commands:
            if command.name in ("read", "getopts"):
                for word in command.words[1:]:
                    found[word.text].append(range(command.node.end_byte, _reach(command.node)))
        return dict(found)

    def is_assigned(self, variable: Variable) -> bool:
        """Whether the script has surely set the variable by the time it is read there."""
        return any(variable.start in span for span in self.assignments.get(variable.name, ()))


def _reach(node: Node) -> int:
    """Where an assignment stops being certain: the end of the nearest part that may not run."""
    for holder in ancestors(node):
        follows_a_test = holder.type == "list" and holder.start_byte < node.start_byte
        if holder.type in _CONDITIONAL or follows_a_test:
            return holder.end_byte
    return node.end_byte
