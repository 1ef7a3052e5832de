"""Rewriting shell text so that every program in it is started through our shim.

PATH alone cannot catch every program: a script may name one by its full path, or set PATH itself.
So the shim is put before the first word of each command, and `/bin/rm "$f"` becomes `SHIM /bin/rm
"$f"`. The shell still does the quoting, expansion and piping, and the shim gets the final words.
Builtins are left alone, since they work only inside the shell.

So do functions, but the text cannot tell whether a name is one: its definition may stand in an
`if`, and the name may be `"$@"`. Such a command goes to a small shell function, the dispatcher,
which looks when the command runs.

The text of `eval` and `trap` is known only when it runs. It becomes `"$(SHIM --rewrite-text
TEXT)"`, which asks Python to rewrite it then. So does a script that a shell reads from its stdin.
"""

from __future__ import annotations

import re
import shlex
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from lobster_nb.errors import LobsterError
from lobster_nb.language.shell.programs import after_prefix, code_words, only_starts_another
from lobster_nb.language.shell.scan import MAX_DEPTH, ShellWord, Statement
from lobster_nb.language.shell.script import BUILTINS, read_script
from lobster_nb.language.yaml import splice
from lobster_nb.language.yaml.splice import Edit
from lobster_nb.tools.mocked.mocks import is_named

# The shim's path goes where this stands, so that a rewrite can be cached.
SHIM = "\0"
# Tells the shim not to read its input, which holds the next lines of a `while read` loop.
KEEP_STDIN = "--keep-stdin"
REWRITE_TEXT = "--rewrite-text"
REWRITE_SCRIPT = "--rewrite-script"
STEP_PATH = "--step-path"
_DISPATCHER = "lobster_nb_call"
# Before 5.1, Bash as `sh` keeps the variable of `NAME=value function` afterwards, and the dispatcher
# is a function. This one is first given each `NAME=old value`, or `NAME` if it had none, and puts
# those back unless the command was a function of the script's own.
_RESTORER = "lobster_nb_restoring"
_RESTORER_LINES = (
    f'{_RESTORER}() {{ local lobster_nb_status="$?" lobster_nb_each lobster_nb_old',
    "lobster_nb_old=()",
    'while [ "$1" != -- ]; do lobster_nb_old+=("$1"); shift; done; shift',
    'lobster_nb_return "$lobster_nb_status" && :; "$@"; lobster_nb_status=$?',
    'declare -F -- "${4-}" >/dev/null || for lobster_nb_each in "${lobster_nb_old[@]}"',
    'do case $lobster_nb_each in *=*) eval "${lobster_nb_each%%=*}=\\${lobster_nb_each#*=}";; '
    '*) unset -v "$lobster_nb_each";; esac; done',
    'return "$lobster_nb_status"; }',
)
# Stands among the functions when text that we have not seen may define any.
_ANY_NAME = "*"
# These are the shell's own, but reach outside it.
RISKY_BUILTINS = frozenset({".", "source", "kill"})
# Builtins that a mock may stand in for, because they change nothing in the shell.
_ALSO_PROGRAMS = frozenset({"echo", "printf", "test", "true", "false", "pwd"})
# Bash's further builtins, each with the options that make it run text or write a file.
BASH_BUILTINS = {
    "bind": "x",
    "caller": "",
    "compgen": "CFW",
    "complete": "",
    "compopt": "",
    "dirs": "",
    "disown": "",
    "enable": "fn",
    "help": "",
    "history": "aw",
    "logout": "",
    "mapfile": "C",
    "popd": "",
    "pushd": "",
    "readarray": "C",
}
# These search PATH without starting anything, so they are shown the PATH of a real step.
_LOOK_UP = ("command", "type", "hash")
# The builtins that do the same when the dispatcher runs them. `shift` and `local` would not.
_WORK_IN_A_FUNCTION = _ALSO_PROGRAMS | {
    *(":", "[", "cd", "exit", "export", "read", "umask", "unset", "wait", "pushd", "popd"),
}


class Rewritten(NamedTuple):
    text: str
    programs: frozenset[str]  # those named outright
    functions: frozenset[str]  # those that it, or the text around it, may define


class Policy(NamedTuple):
    """What decides which commands go through the shim. It is hashable, for the cache."""

    mocked: frozenset[str] = frozenset()
    allowed: frozenset[str] = frozenset()
    is_bash: bool = False
    functions: frozenset[str] = frozenset()
    # In a sandbox, only the commands that name one of these programs need the shim.
    only: frozenset[str] | None = None

    def leaves_alone(self, words: Sequence[ShellWord]) -> bool:
        if self.only is None:
            return False
        if not only_starts_another([word.literal or "" for word in words]):
            words = words[:1]
        return all(self.only.isdisjoint(re.findall(r"[\w.+-]+", word.text)) for word in words)

    def stays_in_the_shell(self, words: Sequence[str]) -> bool:
        """Whether this is a builtin that may run unseen."""
        name = words[0]
        if name in RISKY_BUILTINS:
            return is_named(words, self.allowed)
        if self.is_bash and name in BASH_BUILTINS and name not in self.mocked:
            options = "".join(word for word in words if word.startswith("-"))
            return set(options).isdisjoint(BASH_BUILTINS[name])
        return name in BUILTINS and name not in self.mocked & _ALSO_PROGRAMS

    def may_be_the_shells_own(self, name: str | None) -> bool:
        """Whether only the running shell can tell this name from a program's."""
        if name is None or name in self.functions:
            return True
        return _ANY_NAME in self.functions and (self.only is not None or name not in self.mocked)


@lru_cache(maxsize=256)
def rewrite_script(text: str, policy: Policy, in_read_loop: bool = False) -> Rewritten:
    """The text with `SHIM` before each program, and what it would start."""
    script = read_script(text, is_bash=policy.is_bash, in_read_loop=in_read_loop)
    if script.is_too_deep:
        raise LobsterError(f"The shell text nests past the limit of {MAX_DEPTH} levels.")
    functions = policy.functions | script.functions
    for command in script.commands:
        words = [word.literal or "" for word in command.words]
        if words[0] == "eval" or (words[0] in (".", "source") and policy.stays_in_the_shell(words)):
            functions |= {_ANY_NAME}
    policy = policy._replace(functions=functions)
    edits: list[Edit] = []
    for command in script.commands:
        if all(each.block.kind != "backticks" for each in command.outwards()):
            edits += _divert(command, policy)
    for start, end, inner, escaped, in_read_loop in script.backticks:
        # Their text is rewritten apart, and then gets its layer of escapes back.
        rewritten = rewrite_script(inner, policy, in_read_loop).text
        edits.append(Edit(start, end, re.sub(f"[{escaped}]", r"\\\g<0>", rewritten)))
    programs = frozenset(name for command in script.commands if (name := command.name))
    return Rewritten(splice.apply(text, edits), programs, functions)


def _divert(command: Statement, policy: Policy) -> Iterator[Edit]:
    """The edits that send one command through the shim, if it needs any."""
    words = command.words
    while (rest := after_prefix(words)) is not None:  # which never runs a function
        words = rest
    if not words or policy.leaves_alone(words):
        return
    name = words[0].literal
    if name in _LOOK_UP:
        start = command.words[0].start
        yield Edit(start, start, f'PATH="$({SHIM} {STEP_PATH})" ')
    elif code := code_words(words):
        grammar = "bash" if policy.is_bash else "posix"
        yield Edit(code[0].start, code[0].start, f'"$({SHIM} {REWRITE_TEXT} {grammar} ')
        yield Edit(code[-1].end, code[-1].end, ')"')
    elif not policy.stays_in_the_shell([word.literal or "" for word in words]):
        prefix = f"{SHIM} {KEEP_STDIN} " if command.shares_loop_input else f"{SHIM} "
        if words is command.words and policy.may_be_the_shells_own(name):
            starter = "exec" if command.after == "&" else "command"  # so `$!` is the program itself
            option = KEEP_STDIN if command.shares_loop_input else '""'
            prefix = f"{_DISPATCHER} {starter} {option} "
            if policy.is_bash and command.passes:
                before = " ".join(f'"{each}${{{each}+=${each}}}"' for each in command.passes)
                prefix = f"{_RESTORER} {before} -- {prefix}"
        yield Edit(words[0].start, words[0].start, prefix)


def with_dispatcher(text: str, policy: Policy) -> str:
    """The rewritten text of a whole script, after the dispatcher if it may come to need that.

    The dispatcher runs its words as they are if the first is a function or a safe builtin at that
    moment, and otherwise gives them to the shim. A function finds `$?` as its caller left it. It
    all stands on the script's first line, so that the shell's messages keep their line numbers.
    """
    if _DISPATCHER not in text and REWRITE_TEXT not in text:
        return text
    is_function = 'case $(command -V -- "$1" 2>&1) in "$1 is a "*function) ;; *) return 1;; esac'
    if policy.is_bash:
        is_function = 'declare -F -- "$1" >/dev/null'
    builtins = [name for name in sorted(_WORK_IN_A_FUNCTION) if policy.stays_in_the_shell([name])]
    lines = [
        f"lobster_nb_is_own() {{ case $1 in {'|'.join(map(shlex.quote, builtins))}) return 0;; esac",
        f"{is_function}; }}",
        'lobster_nb_return() { return "$1"; }',
        f'{_DISPATCHER}() {{ local lobster_nb_status="$?" lobster_nb_start="$1" lobster_nb_flag="$2"',
        "shift 2",
        'if lobster_nb_is_own "${1-}"; then lobster_nb_return "$lobster_nb_status" && :; "$@"',
        f'else "$lobster_nb_start" {SHIM} ${{lobster_nb_flag:+"$lobster_nb_flag"}} "$@"; fi; }}',
    ]
    return "; ".join([*lines, *(_RESTORER_LINES if policy.is_bash else ()), text])
