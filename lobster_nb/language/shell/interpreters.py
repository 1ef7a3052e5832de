"""The one list of interpreters, and where each is told what code to run."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Literal

_LANGUAGES = {
    r"(ba|da|k|z)?sh": "shell",
    r"python[\d.]*": "python",
    r"node(js)?": "node",
    r"perl[\d.]*": "perl",
    r"ruby[\d.]*": "ruby",
    r"php[\d.]*": "php",
}
# The shells whose grammar we know well enough to find every command. Others are only linted.
KNOWN_SHELLS = ("sh", "bash", "dash")

# The index of the word that holds the code. None if it is in a file, or if we cannot tell.
CodePlace = int | Literal["stdin"] | None
# The options of `jq` that define a variable. Each takes a name and a value.
JQ_VARIABLES = ("--arg", "--argjson", "--argfile", "--rawfile", "--slurpfile")
_JQ_VALUE_COUNTS = {"--indent": 1, **dict.fromkeys(JQ_VARIABLES, 2)}


@lru_cache(maxsize=1024)
def language_of(program: str) -> str | None:
    name = posixpath.basename(program)
    return next((each for names, each in _LANGUAGES.items() if re.fullmatch(names, name)), None)


def code_place(argv: Sequence[str]) -> CodePlace:
    """Where a shell, Python, Node or `jq` finds its code."""
    if posixpath.basename(argv[0]) == "jq":
        return _in_jq(argv)
    finders = {"shell": _in_shell, "python": _in_python, "node": _in_node}
    finder = finders.get(language_of(argv[0]) or "")
    return finder(argv) if finder else None


def _in_shell(argv: Sequence[str]) -> CodePlace:
    index = 1
    while index < len(argv) and argv[index][:1] in ("-", "+"):
        takes_a_value = re.fullmatch(r"[-+]\w*[oO]", argv[index])  # as in `-o pipefail`
        index += 2 if takes_a_value else 1
    options = argv[1:index]
    letters = "".join(word for word in options if re.fullmatch(r"-[a-zA-Z]+", word))
    if "c" in letters:
        return index if index < len(argv) else None
    if "n" in letters or {"--help", "--version"} & set(options):  # it runs nothing
        return None
    return "stdin" if index == len(argv) or "s" in letters else None


def _in_python(argv: Sequence[str]) -> CodePlace:
    index = 1
    while index < len(argv) and argv[index] != "-":
        if re.fullmatch(r"-[bBEIOPqsSu]*c", argv[index]):
            return index + 1 if index + 1 < len(argv) else None
        if not re.fullmatch(r"-[bBEIOPqsSu]+|-[WX].*", argv[index]):
            return None
        index += 2 if argv[index] in ("-W", "-X") else 1
    return "stdin"


def _in_node(argv: Sequence[str]) -> CodePlace:
    index = 1
    while index < len(argv) and argv[index] != "-":
        word, has_more = argv[index], index + 1 < len(argv)
        if word in ("-e", "-p", "-pe", "--eval", "--print"):
            if has_more and argv[index + 1] not in ("-e", "--eval"):
                return index + 1
        elif word in ("-r", "--require", "--import", "--input-type"):
            index += 1
        elif not re.fullmatch(r"--no-warnings|--(input-type|env-file|max-[\w-]+)=.*", word):
            return None  # a file, or an option that may change the language
        index += 1
    return "stdin"


def _in_jq(argv: Sequence[str]) -> CodePlace:
    operands, index = [], 1
    while index < len(argv):
        word = argv[index]
        if re.fullmatch(r"-[a-zA-Z]*[fhV][a-zA-Z]*|-L.*|--(from-file|lib.*|run-tests|help)", word):
            return None
        if not word.startswith("-"):
            operands.append(index)
        index += 1 + _JQ_VALUE_COUNTS.get(word, 0)
    return operands[0] if operands else None
