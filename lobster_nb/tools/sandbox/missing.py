"""Noticing that a sandboxed step needs a program that is not installed."""

from __future__ import annotations

import re
import shutil

from lobster_nb.language.shell.scan import scan_shell
from lobster_nb.language.shell.script import BUILTINS

_NAME = re.compile(r"[\w.+-]+")
# What dash, Bash and `env` say, after the name of the script that they are running.
_NOT_FOUND = re.compile(
    r"^[^\n]*?: (?:(?:line )?\d+: )(?:exec: |eval: )?([\w.+/~-]+): (?:command )?not found$"
    r"|^(?:\S*/)?(?:env|xargs): .?([\w.+-]+?)['’]?: No such file or directory$",
    re.MULTILINE,
)
_ASKS_IF_INSTALLED = re.compile(r"\b(?:command +-[vV]|which|type|hash)\b")


def named_in(script: str, path: str) -> set[str]:
    """The programs that the text names outright, and that are not on this PATH.

    A script that asks whether something is installed must get the true answer, so it gives none.
    """
    if _ASKS_IF_INSTALLED.search(script):
        return set()
    scan = scan_shell(script, is_bash=False)
    names = {command.words[0].literal or "" for command in scan.commands}
    names -= {*BUILTINS, *scan.functions, ".."}
    return {name for name in names if _NAME.fullmatch(name) and not shutil.which(name, path=path)}


def reported_in(stderr: str, path: str) -> str | None:
    """The program that a shell inside the step could not find, if one said so."""
    if "not found" not in stderr and "No such file" not in stderr:
        return None
    for match in _NOT_FOUND.finditer(stderr):
        name = match[1] or match[2]
        if not shutil.which(name, path=path):
            return name
    return None
