"""Which programs a mocked run may really start: those that only read and print.

Some programs never do more. Others, such as `sed`, are judged by their words. A doubt counts
against the program, since the cost of that is only that the user is asked for a mock.
"""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

# These only read and print, whatever their options.
_FILTERS = frozenset(
    """[ base64 basename cat cksum cmp column comm cut diff dirname echo egrep expand expr false
    fgrep fmt fold grep head join jq ls md5sum nl od paste printenv printf pwd readlink realpath
    rev seq sha1sum sha256sum sleep stat tac tail test tr true wc which yes""".split()  # noqa: SIM905
)


class _Wrapper(NamedTuple):
    """A program that starts another. With an option that is not listed, it needs a mock."""

    alone: str = ""  # the words that are whole in themselves
    with_value: str = ""  # the options that take the next word
    operands: int = 0  # before the command


_WRAPPERS = {
    "env": _Wrapper("-[i0v]*([uC].+)?|--(ignore-environment|unset=.*)|[^-].*=.*", "-[i0v]*[uC]"),
    "nice": _Wrapper(r"-n.+|-\d+|--adjustment=.*", "-n"),
    "nohup": _Wrapper(),
    "stdbuf": _Wrapper("-[ioe].+", "-[ioe]"),
    "time": _Wrapper("-p"),
    "timeout": _Wrapper("-[sk].+|--(foreground|preserve-status|[a-z-]+=.*)", "-[sk]", 1),
    "xargs": _Wrapper(
        "-[0rtx]+|-[0rtx]*([adEILnPs].+|i.*)|--(null|no-run-if-empty|[a-z-]+=.*)",
        "-[0rtx]*[adEILnPs]",
    ),
}
_SHELLS = ("sh", "bash", "dash")
_SYSTEM_FOLDERS = ("", "/bin", "/usr/bin", "/usr/local/bin", "/opt/homebrew/bin")
# Paths that can be written to without changing a file.
STREAMS = re.compile(r"/dev/(null|stdout|stderr|fd/\d+)")


def system_name(program: str) -> str | None:
    """The name of a program of the system's. `./cat` is somebody's own script."""
    folder, name = os.path.split(program)
    return name if folder in _SYSTEM_FOLDERS else None


def _has(pattern: str, words: Sequence[str]) -> bool:
    """Whether any word starts with the pattern."""
    return any(re.match(pattern, word) for word in words)


def _operands(words: Sequence[str]) -> list[str]:
    return [word for word in words if word == "-" or not word.startswith("-")]


def _sed_only_prints(words: Sequence[str]) -> bool:
    """Whether `sed` edits no file in place, and has no `w`, `W` or `e` command.

    Patterns, replacements, added text and labels may hold those letters, so they are blanked first.
    A script in a file cannot be seen, and is refused.
    """
    if _has(r"-[nErsuz]*[iIf]|--i|--f", words):
        return False
    scripts = [
        match[1] or following
        for word, following in zip(words, [*words[1:], ""], strict=True)
        if (match := re.fullmatch(r"(?s)(?:-[nErsuz]*e|--e[a-z]*=?)(.*)", word))
    ]
    part = r"(?:\\.|(?!\1)[^\\])*+\1"
    inert = rf"(?s)[sy](.){part}{part}[gpiImM\d]*|/(?:\\.|[^/\\])*+/|[aic#][^\n]*|[:btT][^;\n]*"
    return not any(
        re.search("[wWe]", re.sub(inert, " ", script)) for script in scripts or _operands(words)[:1]
    )


def _awk_only_prints(words: Sequence[str]) -> bool:
    """Whether `awk` starts no command and redirects no `print`.

    Strings and brackets are taken out first, because a `>` in them is text or a comparison.
    """
    program = re.sub(r'>+\s*"/dev/std(err|out)"|"(?:\\.|[^"\\\n])*+"', '""', "\n".join(words))
    if _has("-[fiEl]|--", words) or re.search(r"\bsystem\s*\(|\|&?\s*getline|@", program):
        return False
    while (flatter := re.sub(r"\([^()]*\)", "", program)) != program:
        program = flatter
    return not re.search(r"\bprintf?\b[^;}\n]*[>|]", program.replace("||", ""))


# These can also write files or start programs. Each test says whether the words ask for neither.
_SOMETIMES: dict[str, Callable[[Sequence[str]], bool]] = {
    "awk": _awk_only_prints,
    "sed": _sed_only_prints,
    "find": lambda words: not _has("-(delete|exec|ok|fprint|fls)", words),
    "sort": lambda words: not _has("-[bdfgiMhnRrVcCmsuz]*o|--o|--co", words),
    "tee": lambda words: all(map(STREAMS.fullmatch, _operands(words))),
    "uniq": lambda words: len([word for word in _operands(words) if not word.isdigit()]) < 2,
}


def is_filter(argv: Sequence[str]) -> bool:
    """Whether this command line only reads and prints."""
    name = system_name(argv[0]) or ""
    return name in _FILTERS or (name in _SOMETIMES and _SOMETIMES[name](argv[1:]))


def reads_the_clock(argv: Sequence[str]) -> bool:
    """Whether this is a `date` that tells the time and does not set it."""
    sets_it = _has(r"-[uR]*s|--s|\d{8}", argv[1:]) and not _has("-[u]*[dr]|--date", argv[1:])
    return system_name(argv[0]) == "date" and not sets_it


def wrapped_command_index(argv: Sequence[str]) -> int | None:
    """For `env`, `xargs` and their kin, where the command that they start begins.

    It is the length of `argv` if no command follows. It is None for any other program, and for an
    option that we do not know, which might take the next word as its value.
    """
    wrapper, index = _WRAPPERS.get(system_name(argv[0]) or ""), 1
    if wrapper is None:
        return None
    while index < len(argv) and (word := argv[index]):
        if re.fullmatch(wrapper.with_value, word):
            index += 2
        elif re.fullmatch(wrapper.alone, word, re.DOTALL):
            index += 1
        elif word.startswith("-") and word != "--":
            return None
        else:
            if word == "--":
                index += 1
            break
    index += wrapper.operands
    if index > len(argv):
        return None
    return index


def inline_script_index(argv: Sequence[str]) -> int | None:
    """For `sh -c TEXT`, where the text is."""
    if system_name(argv[0]) not in _SHELLS:
        return None
    index = 1
    while index < len(argv) and argv[index][:1] in ("-", "+"):
        if re.fullmatch(r"[-+]\w*[oO]", argv[index]):  # takes a value, as in `-o pipefail`
            index += 2
        else:
            index += 1
    if index < len(argv) and _has(r"-[a-zA-Z]*c", argv[1:index]):
        return index
    return None
