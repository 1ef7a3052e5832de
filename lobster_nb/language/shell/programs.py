"""What shell text shows that it starts: the filters, the wrappers, and what is inside those.

This decides which programs need a mock, and explains. It protects nothing: the box does that.
"""

from __future__ import annotations

import posixpath
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

from lobster_nb.language.shell.excerpt import (
    EVERYTHING,
    NOTHING,
    Excerpt,
    input_excerpt,
    word_excerpt,
)
from lobster_nb.language.shell.interpreters import KNOWN_SHELLS, code_place
from lobster_nb.language.shell.scan import ShellWord, Statement
from lobster_nb.language.shell.script import Script, read_script

# Stands for a word that is known only when the shell has expanded it.
COMPUTED = "$?"
_SYSTEM_FOLDERS = ("", "/bin", "/usr/bin", "/usr/local/bin", "/opt/homebrew/bin")
# Paths that can be written to without changing a file.
_STREAMS = r"/dev/(null|stdout|stderr|fd/[12])"


@lru_cache(maxsize=1024)
def system_name(program: str) -> str:
    """The name of a program of the system's. It is "" for `./cat`, which is somebody's own script."""
    folder, name = posixpath.split(program)
    return name if folder in _SYSTEM_FOLDERS else ""


# Filters, which need no mock.

_NEVER_WRITE = frozenset(
    """[ basename cat cksum cmp column comm cut diff dirname echo egrep expand expr false
    fgrep fmt fold grep head join jq ls md5sum nl od paste printenv printf pwd readlink realpath
    rev seq sha1sum sha256sum sleep stat tac tail test tr true wc which yes""".split()  # noqa: SIM905
)
# How a filter is asked to write a file or to start a program. A NUL stands before each word.
# A false alarm costs only a view of the files, and a miss is stopped by the walls.
_ASKED_TO_ACT = {
    "awk": rf"""\0-[fEi] | \bsystem\b | \|[\s\\]*getline
        | \bprintf?\b (?: "(?:\\.|[^"\\])*+" | \([^()]*\) | \|\| | >= | [^}}"\0>|] )*+
          (?: \| | >>?+\s*+(?!"{_STREAMS}") )""",
    "base64": r"\0(-\w*o|--o)",
    "find": r"\0-(delete|exec(?!u)|ok|fls|fprint)",
    "mktemp": "",  # even with `-u`, since a later step will write there
    "sed": rf"""\0(-[a-zA-Z]*[iIf]|--i|--fi)
        | [\0;,{{}}\s/|$!\d][gpiI\d\s]* ([wW]\s++(?!{_STREAMS}) | e(\s|;|\0|$))""",
    "sort": rf"\0(-[a-zA-Z]*o|--o|--com)(?!\0{_STREAMS}(\0|$))",
    "tee": rf"\0(?!(-[aip]+|{_STREAMS})(\0|$))",
    # The second operand is the file to write.
    "uniq": r"(?s)\0(-\0|--\0|(?<!-[fsw]\0)[^-][^\0]*\0)",
}
# These take a language of their own, which a pattern can only guess at.
_TAKE_A_SCRIPT = ("awk", "sed")


def is_filter(argv: Sequence[str]) -> bool:
    """Whether this program runs without a mock."""
    name = system_name(argv[0])
    return name in _NEVER_WRITE or name in _ASKED_TO_ACT or reads_the_clock(argv)


def only_prints(argv: Sequence[str]) -> bool:
    """Whether this is a filter whose words do not ask it to write a file or start a program."""
    pattern = _ASKED_TO_ACT.get(system_name(argv[0]))
    if pattern is None:
        return is_filter(argv)
    return not re.search(pattern, "".join(f"\0{word}" for word in argv[1:]), re.VERBOSE)


def surely_only_prints(argv: Sequence[str]) -> bool:
    """The same, for a machine that has no walls to catch a wrong guess."""
    return only_prints(argv) and system_name(argv[0]) not in _TAKE_A_SCRIPT


def reads_the_clock(argv: Sequence[str]) -> bool:
    """Whether this is a `date` that tells the time and does not set it."""
    if system_name(argv[0]) != "date":
        return False
    operands = _DATE.operands(argv[1:])
    while operands and operands[0].startswith("+"):  # a format, which more options may follow
        operands = _DATE.operands(operands[1:])
    # Any other operand is the new time, unless BSD's `-j` says not to set the clock.
    return operands is not None and (not operands or any(re.match("-u?j", each) for each in argv))


class _Options:
    """A program's options, written as for getopt(1).

    `:` follows an option that takes a value, and `::` one whose value is optional and so must be
    attached. Long names are separated by spaces.
    """

    def __init__(self, short: str = "", long: str = "") -> None:
        self._short: dict[str, str] = dict(re.findall(r"([^:])(:*)", short))
        self._long: dict[str, str] = dict(re.findall(r"([\w-]+)(:*)", f"{long} help version"))

    def operands(self, words: Sequence[str]) -> Sequence[str] | None:
        """The words after the options. None after an unknown one, which might take a value."""
        while words and words[0].startswith("-") and words[0] != "-":
            if words[0] == "--":
                return words[1:]
            length = self._length_of(words[0])
            if length is None or length > len(words):
                return None
            words = words[length:]
        return words

    def _length_of(self, option: str) -> int | None:
        """How many words the option takes up, itself included."""
        if option.startswith("--"):
            name, equals, _ = option[2:].partition("=")
            names = [each for each in self._long if each.startswith(name)]
            if name not in names and len(names) != 1:
                return None
            return 2 if self._long[min(names, key=len)] == ":" and not equals else 1
        for after, letter in enumerate(option[1:], start=2):
            if letter not in self._short:
                return None
            if self._short[letter]:
                return 2 if self._short[letter] == ":" and not option[after:] else 1
        return 1


# The options of GNU's and BSD's `date`, but for `-s`, which sets the clock.
_DATE = _Options(
    "jnRud:f:r:v:z:I::",
    """date: debug file: iso-8601:: reference: resolution rfc-2822 rfc-3339: rfc-822 rfc-email
    universal utc""",
)


# Wrappers, which start another program.

# Left out: `env -S`, which hides the command in one word, `time -o`, which writes a file, and the
# options of `xargs` that need a terminal.
_WRAPPERS = {
    "env": _Options("0ivC:u:", "chdir: debug ignore-environment null unset:"),
    "nice": _Options("0123456789n:", "adjustment:"),
    "nohup": _Options(),
    "stdbuf": _Options("e:i:o:", "error: input: output:"),
    "time": _Options("hlpqvf:", "format: portability quiet verbose"),
    "timeout": _Options("fpvk:s:", "foreground kill-after: preserve-status signal: verbose"),
    "xargs": _Options(
        "0rtxa:d:E:I:J:L:n:P:R:s:S:e::i::l::",
        """arg-file: delimiter: eof:: exit max-args: max-chars: max-lines:: max-procs:
        no-run-if-empty null process-slot-var: replace:: show-limits verbose""",
    ),
}
# The builtins that run the word after them. `command -v` only looks it up.
_PREFIXES = {"builtin": _Options(), "command": _Options("p"), "exec": _Options("cla:")}


def wrapped_command_index(argv: Sequence[str]) -> int | None:
    """For `env`, `xargs` and their kin, where the command that they start begins.

    It is the length of `argv` if no command follows. It is None for any other program, and for an
    option that we do not know, which might take the next word as its value.
    """
    name = system_name(argv[0])
    if name not in _WRAPPERS:
        return None
    operands = _WRAPPERS[name].operands(argv[1:])
    if operands is None:
        return None
    index = len(argv) - len(operands)
    if name == "env":
        return _after_variables(argv, index)
    if name == "timeout":
        return index + 1 if operands else None  # past the duration
    return index


def _after_variables(argv: Sequence[str], index: int) -> int | None:
    """Skip what `env` takes between its options and its command: `-`, then each `NAME=value`."""
    if list(argv[index : index + 1]) == ["-"]:
        index += 1
    while index < len(argv) and re.match(r"(?!-)[^=]*=", argv[index]):
        index += 1
    if list(argv[index : index + 1]) == ["--"]:
        return index + 1
    if index < len(argv) and argv[index].startswith("-"):
        return None  # BSD's env reads on for options after `-`
    return index


def inline_script_index(argv: Sequence[str]) -> int | None:
    """For `sh -c TEXT`, where the text is."""
    place = code_place(argv) if system_name(argv[0]) in KNOWN_SHELLS else None
    return place if isinstance(place, int) else None


def reads_script_from_stdin(argv: Sequence[str]) -> bool:
    return system_name(argv[0]) in KNOWN_SHELLS and code_place(argv) == "stdin"


def only_starts_another(argv: Sequence[str]) -> bool:
    """Whether this is a wrapper or an `sh -c`, so that what matters is the command inside."""
    return wrapped_command_index(argv) is not None or inline_script_index(argv) is not None


def after_prefix(words: list[ShellWord]) -> list[ShellWord] | None:
    """For `command`, `exec` and `builtin`, the words that they run."""
    options = _PREFIXES.get(words[0].literal or "") if words else None
    operands = options.operands([word.unquoted for word in words[1:]]) if options else None
    return None if operands is None else words[len(words) - len(operands) :]


def code_words(words: list[ShellWord]) -> list[ShellWord]:
    """For `eval` and `trap`, the words that hold shell text."""
    rest = words[2:] if len(words) > 1 and words[1].literal == "--" else words[1:]
    if words[0].literal == "trap" and len(rest) > 1:  # the later words name signals
        return [] if rest[0].literal in ("-", "-p") else rest[:1]
    return rest if words[0].literal == "eval" else []


# Code that a command hands to an interpreter.


class InlineCode(NamedTuple):
    excerpt: Excerpt
    command: Statement
    words: list[ShellWord]  # from the interpreter's name on
    is_on_stdin: bool

    @property
    def program(self) -> str:
        return self.words[0].unquoted

    @property
    def wrappers(self) -> list[str]:
        """The words before the interpreter's name, as in `env -i bash`."""
        return [word.unquoted for word in self.command.words[: -len(self.words)]]


def inline_code(script: Script, command: Statement, kept: re.Pattern[str]) -> InlineCode | None:
    """The code that is written out for the command's interpreter, behind any wrappers."""
    words = [] if command.name in script.functions else command.words
    while words and (wrapped := _wrapped(words)) is not None:
        words = wrapped
    place = code_place([word.unquoted for word in words]) if words else None
    excerpt = None
    if isinstance(place, int):
        excerpt = word_excerpt(script, words[place], kept)
    elif place and not any(system_name(word.unquoted) == "xargs" for word in command.words):
        excerpt = input_excerpt(script, command, kept)
    return InlineCode(excerpt, command, words, place == "stdin") if excerpt else None


def _wrapped(words: list[ShellWord]) -> list[ShellWord] | None:
    """For a wrapper or a prefix, the words of the command that it starts."""
    index = wrapped_command_index([word.unquoted for word in words])
    return after_prefix(words) if index is None else words[index:]


# The whole text.

MAX_INNER_TEXTS = 10  # one inside the other


class Start(NamedTuple):
    """A command that the text names: by itself, after a wrapper, or in some inner text."""

    words: list[ShellWord]
    statement: Statement
    script: Script  # the text that holds the statement
    is_function: bool
    shell: str = ""  # the one that reads it, unless that is the step's own
    inner: InlineCode | None = None  # the script that it is given, if it is a shell

    @property
    def written(self) -> list[str]:
        """The words with their expansions as they are written."""
        return self._with_script([word.unquoted for word in self.words])

    @property
    def argv(self) -> list[str]:
        """The words, with COMPUTED for each that depends on an expansion."""
        literals = [word.literal for word in self.words]
        return self._with_script([COMPUTED if each is None else each for each in literals])

    def _with_script(self, words: list[str]) -> list[str]:
        """A shell reads as `sh -c TEXT`, in whichever way it is given its text."""
        if self.inner is None:
            return words
        index = inline_script_index([word.unquoted for word in self.words])
        if index is None:
            return [words[0], "-c", self.inner.excerpt.text]
        return [*words[:index], self.inner.excerpt.text, *words[index + 1 :]]


@dataclass
class Reading:
    """What a text may do, whether or not the shell will reach it.

    A wrapper such as `xargs`, or an `eval`, `trap` or `sh -c`, is followed by what it starts.
    """

    starts: list[Start] = field(default_factory=list)
    # The same as words or COMPUTED, without calls of functions, whose bodies are listed.
    commands: list[list[str]] = field(default_factory=list)
    writes: list[str] = field(default_factory=list)  # the redirections that may write a file
    reads: list[str] = field(default_factory=list)  # the files that `<` opens
    has_values_in_code: bool = False  # as in `sh -c "echo $X"`, where X may hold more commands

    def _add_text(self, text: str, functions: set[str], depth: int, shell: str = "") -> None:
        script = read_script(text)
        if script.is_too_deep or depth > MAX_INNER_TEXTS:
            self.commands.append([COMPUTED])
        if depth > MAX_INNER_TEXTS:
            return
        for operator, target in script.outputs:
            is_descriptor = operator == ">&" and re.fullmatch(r"\d+-?|-", target.text)
            if not (is_descriptor or re.fullmatch(_STREAMS, target.literal or "")):
                self.writes.append(f"{operator} {target.text}")
        self.reads += [target.literal or COMPUTED for target in script.inputs]
        functions = functions | script.functions
        for command in script.commands:
            start = Start(command.words, command, script, command.name in functions, shell)
            while start.words:
                rest = self._add_start(start, functions, depth)
                start = start._replace(words=rest, is_function=False)

    def _add_start(self, start: Start, functions: set[str], depth: int) -> list[ShellWord]:
        """Add the command and any text that it runs. Gives the words of a command that it wraps."""
        words, shell = start.words, start.shell
        is_shell = system_name(words[0].unquoted) in KNOWN_SHELLS
        if is_shell and not start.is_function:
            start = start._replace(inner=inline_code(start.script, start.statement, EVERYTHING))
        self.starts.append(start)
        if not start.is_function:
            self.commands.append(start.argv)
        code = code_words(words)
        text, index = " ".join(word.unquoted for word in code), inline_script_index(start.written)
        if index is not None:  # a new shell has none of the functions
            text, functions, shell = start.written[index], set(), system_name(words[0].unquoted)
            code = [] if start.inner else [words[index]]
        if text:
            self._add_text(text, functions, depth + 1, shell)
        if any(word.literal is None for word in code):  # a value in it may hold more commands
            self.commands.append([COMPUTED])
        if start.inner:
            masked = inline_code(start.script, start.statement, NOTHING)
            self.has_values_in_code |= masked is not None and masked.excerpt.text != text
        return _wrapped(words) or []


@lru_cache(maxsize=256)
def read_text(text: str) -> Reading:
    reading = Reading()
    reading._add_text(text, set(), 0)
    return reading


def commands_in(text: str) -> list[list[str]]:
    return read_text(text).commands


def may_write(text: str) -> bool:
    """Whether the text may write a file by itself: by a redirection, or through a filter."""
    reading = read_text(text)
    return bool(reading.writes or reading.has_values_in_code) or any(
        argv[0] == COMPUTED or (is_filter(argv) and not only_prints(argv))
        for argv in reading.commands
    )


# A lone `&`, which starts a job in the background. Not `&&`, `>&`, `<&` or `|&`.
_BACKGROUND = re.compile(r"(?<![&>|<])&(?=\s|\)|$)")
# The option of `xargs` for several processes, unless it asks for just one.
_MANY_PROCESSES = re.compile(r"(?:^| )(?:-[0rtx]*P|--max-p[a-z]*)(?![= ]?1(?: |$))")


def runs_at_once(text: str) -> bool:
    """Whether it may start several programs at once, so that their order is not fixed."""
    if _BACKGROUND.search(text):
        return True
    if "xargs" not in text and "parallel" not in text:  # most text need not be scanned
        return False
    for argv in commands_in(text):
        name = posixpath.basename(argv[0])
        options = " ".join(argv[1 : wrapped_command_index(argv)])
        if name == "parallel" or (name == "xargs" and _MANY_PROCESSES.search(options)):
            return True
    return False
