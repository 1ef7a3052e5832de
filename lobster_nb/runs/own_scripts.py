"""Telling the author's own scripts from other people's tools.

A script's fault can be repaired in the working folder, so a test must run it. A tool's cannot, so
its reply is only stored. This goes by the words of a command: `python3 report.py` runs the script,
and `scp report.py host:` does not.
"""

from __future__ import annotations

import os
import re
import shlex
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path
from string import Template

from lobster_nb.language import js
from lobster_nb.language.shell.interpreters import language_of
from lobster_nb.language.shell.programs import (
    is_filter,
    only_starts_another,
    read_text,
    system_name,
)
from lobster_nb.language.shell.script import BUILTINS
from lobster_nb.language.shell.scripts_run import (
    LAUNCHES,
    STARTS_ELSEWHERE,
    takes_a_script,
)
from lobster_nb.language.step_tree import StepNode
from lobster_nb.runs.inputs import FOLDER_NAMED, script_files
from lobster_nb.runs.options import RunOptions
from lobster_nb.tools.calls import Call, calls_named_by, script_of
from lobster_nb.tools.mocked.mock_responder import is_local, suggested_words

# A task runner's scripts are in a file that the command does not name.
_TASK_FILES = {
    r"make( .*)?": "Makefile",
    r"just( .*)?": "justfile",
    r"(npm|pnpm|yarn|bun)( -\S+)* (run|start|test)\b.*": "package.json",
}
_INSTALLED = {".venv", "venv", "node_modules", "site-packages"}


class StepScripts:
    """Reads the commands of one step, in its folder and with its variables."""

    def __init__(self, node: StepNode, options: RunOptions) -> None:
        self._node, self._root = node, options.root
        declared = {name: node.scope.with_args(js.to_text(each)) for name, each in node.env.items()}
        self._env = options.environment() | declared
        self._folder = options.folder_of(node.scope.with_args(node.cwd))

    @property
    def calls(self) -> list[Call]:
        """Those that its text names."""
        return [call for call in calls_named_by(self._node.action) if call.argv]

    @property
    def own(self) -> list[str]:
        """The author's scripts that its text starts."""
        return self._own_among([call.argv for call in self.calls], self._node.shell)

    def own_in(self, call: Call) -> list[str]:
        """Those that this call starts. Code in the command itself has its interpreter's name."""
        text = script_of(call) or shlex.join(call.argv)
        return self._own_among([start.written for start in read_text(text).starts], text)

    def foreign_in(self, call: Call) -> list[str]:
        """The scripts that an interpreter is given here, and that a clone would not have."""
        starts = read_text(script_of(call) or shlex.join(call.argv)).starts
        return [
            word
            for program, *words in (start.written for start in starts)
            if takes_a_script(os.path.basename(program))
            for word in words[:2]
            if re.fullmatch(r"[^-\s]\S*\.(py|[cm]?[jt]s|sh|rb|pl)", word)
        ]

    def tools(self) -> Iterator[tuple[str, ...]]:
        """The first words of its commands that are neither the author's nor the system's."""
        for call in self.calls:
            argv, name = call.argv, os.path.basename(call.argv[0])
            is_plumbing = name in BUILTINS or is_filter(argv) or only_starts_another(argv)
            if is_plumbing or "$" in argv[0] or takes_a_script(name):
                continue
            is_ours = self._own_among([argv], self._node.shell) or name in self._functions
            is_elsewhere = os.path.isabs(argv[0]) and not system_name(argv[0])
            if not is_ours and (is_elsewhere or not is_local(argv, self._folder, os.defpath)):
                yield tuple(suggested_words(call))

    @property
    def _functions(self) -> set[str]:
        return {each.written[0] for each in read_text(self._node.shell).starts if each.is_function}

    def _own_among(self, commands: Sequence[Sequence[str]], text: str) -> list[str]:
        moves = FOLDER_NAMED.findall(self._filled(text))
        folders = [self._folder, *(self._folder / name for name in moves)]
        found = (self._started_by(list(map(self._filled, argv)), folders) for argv in commands)
        return list(dict.fromkeys(filter(None, found)))

    def _filled(self, text: str) -> str:
        return Template(self._node.scope.with_args(text)).safe_substitute(self._env)

    def _started_by(self, argv: list[str], folders: list[Path]) -> str | None:
        name = os.path.basename(argv[0])
        if name in STARTS_ELSEWHERE:
            return None
        if "/" in argv[0] and (script := self._first_script(argv[:1], folders)):
            return script
        for pattern, file in _TASK_FILES.items():
            if re.fullmatch(pattern, " ".join([name, *argv[1:]])):
                return name if any(os.path.isfile(each / file) for each in folders) else None
        if LAUNCHES.fullmatch(name) and (script := self._first_script(argv[1:], folders)):
            return script
        for index, word in enumerate(argv):
            program, words = os.path.basename(word), argv[index + 1 :]
            if not takes_a_script(program) or (index and program in (".", "source")):
                continue
            if is_filter([word]) and not any(re.match(r"-\w*f$|--(from-)?file", w) for w in words):
                return None  # any file is its data
            if language_of(program) not in (None, "shell") and _is_inline(
                words, is_first=not index
            ):
                return program
            return self._first_script([program, *words], folders)
        installed = shutil.which(name, path=self._env.get("PATH", ""))
        return self._first_script([installed], folders) if installed and name == argv[0] else None

    def _first_script(self, words: Sequence[str], folders: list[Path]) -> str | None:
        names = script_files(shlex.join(words), folders, self._root)
        own = (name for name in names if {"..", *_INSTALLED}.isdisjoint(Path(name).parts))
        return next(own, None)


def _is_inline(words: Sequence[str], *, is_first: bool) -> bool:
    """Whether an interpreter's code follows an option, or comes on its stdin."""
    for word in words:
        if word == "-" or re.fullmatch(r"-[a-zA-Z]*[cer]|--eval", word):
            return True
        if not word.startswith("-") or word == "-m":
            return False
    return is_first
