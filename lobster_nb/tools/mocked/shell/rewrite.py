"""Rewriting shell text so that every program in it is started through our shim.

PATH alone cannot catch every program: a script may name one by its full path, or set PATH itself.
So the shim is put before the first word of each command, and `/bin/rm "$f"` becomes `SHIM /bin/rm
"$f"`. The shell still does the quoting, expansion and piping, and the shim gets the final words.
Builtins and functions are left alone, since they work only inside the shell.

The text of `eval` and `trap` is known only when it runs. It becomes `"$(SHIM --rewrite-text
TEXT)"`, which asks Python to rewrite it then. A redirection's target may be known as late, so it too is
passed through the shim, which prints it again if Python lets the file be written.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator
from functools import lru_cache
from typing import NamedTuple

from lobster_nb.language.shell.script import BUILTINS, ShellWord
from lobster_nb.language.yaml import splice
from lobster_nb.language.yaml.splice import Edit
from lobster_nb.tools.mocked.shell.harmless import STREAMS
from lobster_nb.tools.mocked.shell.scan import SimpleCommand, scan_shell

# The shim's path goes where this stands, so that a rewrite can be cached.
SHIM = "\0"
# Tells the shim not to read its input, which holds the next lines of a `while read` loop.
KEEP_STDIN = "--keep-stdin"
REWRITE_TEXT = "--rewrite-text"
WRITE_TO = "--write-to"
# These are the shell's own, but reach outside it.
RISKY_BUILTINS = frozenset({".", "source", "kill"})
# Builtins that a mock may stand in for, because they change nothing in the shell.
_ALSO_PROGRAMS = frozenset({"echo", "printf", "test", "true", "false", "pwd"})


class Rewritten(NamedTuple):
    text: str
    programs: frozenset[str]  # those named outright
    writes: tuple[str, ...]  # the redirections to files that are named outright


class Policy(NamedTuple):
    """What decides which commands go through the shim. It is hashable, for the cache."""

    mocked: frozenset[str] = frozenset()
    allowed: frozenset[str] = frozenset()
    is_bash: bool = False
    functions: frozenset[str] = frozenset()
    checks_every_write: bool = False  # and not only those whose target is computed

    def stays_in_the_shell(self, name: str | None) -> bool:
        if name in RISKY_BUILTINS:
            return name in self.allowed
        return name in BUILTINS and name not in self.mocked & _ALSO_PROGRAMS


@lru_cache(maxsize=256)
def rewrite_script(text: str, policy: Policy, in_read_loop: bool = False) -> Rewritten:
    """The text with `SHIM` before each program, and what it would start and write."""
    scan = scan_shell(text, is_bash=policy.is_bash, in_read_loop=in_read_loop)
    policy = policy._replace(functions=policy.functions | scan.functions)
    edits = [edit for command in scan.commands for edit in _divert(command, policy)]
    programs = {name for command in scan.commands if (name := command.words[0].literal)}
    writes = []
    for operator, target in scan.outputs:
        if target.literal is None:
            edits += _check_target(operator, target)
        elif is_file(operator, target.literal):
            writes.append(f"{operator} {target.text}")
            if policy.checks_every_write and target.text:
                edits += _check_target(operator, target)
    if policy.checks_every_write:
        for target in scan.inputs:
            edits += _check_target("<", target)
    for start, end, in_double_quotes, shares_loop_input in scan.backticks:
        # Take off the layer of escapes that backticks add, rewrite, and put the layer back.
        special = "\\\\`"
        if in_double_quotes:
            special += '"'
        inner = rewrite_script(
            re.sub(rf"\\([${special}])", r"\1", text[start:end]), policy, shares_loop_input
        )
        edits.append(Edit(start, end, re.sub(f"[{special}]", r"\\\g<0>", inner.text)))
        programs |= inner.programs
        writes += inner.writes
    return Rewritten(
        splice.apply(text, edits), frozenset(programs - policy.functions), tuple(writes)
    )


def is_file(operator: str, target: str) -> bool:
    """Whether a redirection to this target would write a file."""
    is_descriptor = operator == ">&" and re.fullmatch(r"\d+-?|-", target)
    return not (is_descriptor or STREAMS.fullmatch(target))


def _check_target(operator: str, target: ShellWord) -> list[Edit]:
    """The edits that show Python a redirection's target just before it is opened.

    An assignment expands a word as a redirection does: once, and without splitting it.
    """
    ask = f'{SHIM} {WRITE_TO} "{operator}" "$lobster_nb_target"'
    return [
        Edit(target.start, target.start, '"$(lobster_nb_target='),
        Edit(target.end, target.end, f'; {ask})"'),
    ]


def _divert(command: SimpleCommand, policy: Policy) -> Iterator[Edit]:
    """The edits that send one command through the shim, if it needs any."""
    words = command.words
    functions: Collection[str] = policy.functions
    # These run the word after them, and never as a function. `command -v` only looks it up.
    while words and words[0].literal in ("command", "exec", "builtin"):
        if len(words) > 1 and words[1].text in ("-v", "-V"):
            return
        words, functions = words[1:], ()
        while words and words[0].text in ("-p", "--"):
            words = words[1:]
    if not words:
        return
    name = words[0].literal
    if name in ("eval", "trap") and len(words) > 1:
        if name == "eval":
            code = words[1:]
        elif words[1].text == "--":
            code = words[2:3]
        else:
            code = words[1:2]  # the words after it name signals
        if code:
            yield Edit(code[0].start, code[0].start, f'"$({SHIM} {REWRITE_TEXT} ')
            yield Edit(code[-1].end, code[-1].end, ')"')
    elif name not in functions and not policy.stays_in_the_shell(name):
        prefix = f"{SHIM} "
        if command.shares_loop_input:
            prefix += f"{KEEP_STDIN} "
        yield Edit(words[0].start, words[0].start, prefix)
