"""Which of a command's words name the scripts that it runs."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from lobster_nb.language.shell.interpreters import language_of
from lobster_nb.language.shell.programs import is_filter, wrapped_command_index
from lobster_nb.language.shell.script import BUILTINS

# They take a script too, but we do not read their code.
_OTHER_RUNNERS = re.compile(r"deno|bun|tsx|ts-node|lua|Rscript|\.|source|awk|sed|jq")
# These start what follows them: a script, or an interpreter. So may a program that we do not know.
LAUNCHES = re.compile(r"uv|poetry|pipenv|pdm|hatch|flock|sudo|setsid|chronic")
STARTS_ELSEWHERE = ("ssh", "docker", "docker-compose", "podman", "kubectl")

_SCRIPT = re.compile(r"[\w./~$][^\s=:]*\.(py|[cm]?[jt]s|(ba|z)?sh|rb|pl|php|lua|R)")
_CHANGES_FOLDER = re.compile(r"-C|--(directory|chdir|cwd|prefix)(=.*)?")
# What ends the own words of a wrapper that we do not know: a time limit, a count or `--`.
_BEFORE_A_COMMAND = re.compile(r"\d+[smh]?|--")


class NamedScript(NamedTuple):
    path: str
    run_by: str  # its interpreter or launcher, or empty if it is started by itself


def takes_a_script(name: str) -> bool:
    return bool(language_of(name) or _OTHER_RUNNERS.fullmatch(name))


def scripts_run_by(argv: Sequence[str]) -> Iterator[NamedScript]:
    """The paths that this command runs from its own folder: itself, or behind any wrapper."""
    program = posixpath.basename(argv[0])
    if is_filter(argv) or (
        argv[0] in BUILTINS and not (takes_a_script(program) or _launches(argv))
    ):
        return
    is_wrapper = False  # so far the command may be one that starts a script among its words
    for index, word in enumerate(argv):
        name = posixpath.basename(word)
        if index == 0 and "/" in word:
            yield NamedScript(word, "")
        elif is_wrapper and _SCRIPT.fullmatch(word) and _is_started(argv[:index]):
            has_interpreter = LAUNCHES.fullmatch(program) and "run" in argv[:index]
            yield NamedScript(word, program if has_interpreter else "")
        if name in STARTS_ELSEWHERE or _CHANGES_FOLDER.fullmatch(word):
            return
        is_wrapper |= index == 0 and ("/" in word or _launches(argv))
        is_a_folder = index > 0 and name in (".", "source")
        if takes_a_script(name) and not (is_a_folder or is_filter([name])):
            script = _script_of(name, argv[index + 1 :], is_the_program=index == 0)
            if script is None:
                return
            yield NamedScript(script, name)
            is_wrapper = True


def _launches(argv: Sequence[str]) -> bool:
    is_known = LAUNCHES.fullmatch(posixpath.basename(argv[0]))
    return bool(is_known) or wrapped_command_index(argv) is not None


def _is_started(before: Sequence[str]) -> bool:
    """Whether a script after these words is a command, and not a file to read or write."""
    if wrapped_command_index([*before, "script"]) == len(before):
        return True
    if LAUNCHES.fullmatch(posixpath.basename(before[0])):
        return all(word == "run" or word.startswith("-") for word in before[1:])
    is_an_options_value = len(before) > 1 and before[-2].startswith("-") and before[-1] != "--"
    return bool(_BEFORE_A_COMMAND.fullmatch(before[-1])) and not is_an_options_value


def _script_of(interpreter: str, words: Sequence[str], *, is_the_program: bool) -> str | None:
    """The file that an interpreter is given, unless its code comes in some other way."""
    is_shell = language_of(interpreter) == "shell" or interpreter in (".", "source")
    gives_code = r"-|-[a-z]*[cs]" if is_shell else r"-|-[a-zA-Z]*[cemprE]|--(eval|print)(=.*)?"
    before = ""
    for word in words:
        if re.fullmatch(gives_code, word):
            return None
        if _SCRIPT.fullmatch(word):
            return word
        if not (word.startswith("-") or before.startswith("-") or word == "run"):
            # Node and its kin add a suffix themselves, or take a subcommand.
            takes_any_name = is_shell or language_of(interpreter) == "python"
            # Further on, `python` and the next word may only be another program's words.
            is_a_path = is_the_program or re.fullmatch(r"[\w.-]*(/[\w.-]+)+", word)
            return word if takes_any_name and is_a_path else None
        before = word
    return None
