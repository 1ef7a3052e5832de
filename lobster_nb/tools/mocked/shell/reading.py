"""What the text of a command shows that it may start, before it runs."""

from __future__ import annotations

import re
from collections.abc import Iterator

from lobster_nb.engine.ports import Command
from lobster_nb.errors import LobsterError
from lobster_nb.language.shell.scan import scan_shell
from lobster_nb.tools.mocked.shell import harmless

# Stands for a word that is known only when the shell has expanded it.
COMPUTED = "$?"


def commands_in(command: Command) -> list[list[str]]:
    """The words of each command in the text, whether or not the shell will reach it.

    A wrapper such as `xargs` or `sh -c` is followed by what it starts. Calls of the text's own
    functions are left out, since their bodies are listed.
    """
    try:
        if command.script is None:
            return list(_with_inner(list(command.argv)))
        return list(_in_text(command.script))
    except (LobsterError, RecursionError):  # it nests too deeply
        return [[COMPUTED]]


def _in_text(text: str) -> Iterator[list[str]]:
    scan = scan_shell(text, is_bash=True)
    for found in scan.commands:
        words = []
        for word in found.words:
            if word.literal is None and word.text not in ("[", "{}"):
                words.append(COMPUTED)
            elif word.literal is None:
                words.append(word.text)
            else:
                words.append(word.literal)
        if words[0] not in scan.functions:
            yield from _with_inner(words)
    for backticks in scan.backticks:
        yield from _in_text(re.sub(r"\\([$\\`])", r"\1", text[backticks.start : backticks.end]))


def _with_inner(words: list[str]) -> Iterator[list[str]]:
    if not words:
        return
    yield words
    name, *rest = words
    if name in ("command", "exec", "builtin"):
        if not re.fullmatch("-p?[vV]p?", "".join(rest[:1])):  # which only looks a name up
            while rest[:1] in (["-p"], ["--"]):
                rest = rest[1:]
            yield from _with_inner(rest)
    elif name == "eval":
        yield from _in_text(" ".join(rest))
    elif name == "trap":
        code = [word for word in rest if word not in ("-", "--")][:-1]  # signals come last
        yield from _in_text("".join(code[:1]))
    elif (index := harmless.wrapped_command_index(words)) is not None:
        yield from _with_inner(words[index:])
    elif (index := harmless.inline_script_index(words)) is not None:
        yield from _in_text(words[index])
