"""What a shell script on this machine needs: its programs, and the scripts that it runs in turn.

Nothing is run. Where the text leaves a doubt, as when a script looks for a program before it uses
it, the need is listed as unknown, since `doctor` must not fail a script that works.
"""

from __future__ import annotations

import os
import re
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from lobster_nb.language.shell.interpreters import language_of
from lobster_nb.language.shell.programs import Start, is_filter, read_text
from lobster_nb.language.shell.script import BUILTINS, read_script
from lobster_nb.language.shell.scripts_run import NamedScript, scripts_run_by
from lobster_nb.tools.mocked.rewrite import BASH_BUILTINS

_SOURCES = (".", "source")
_ASKS_THE_SYSTEM = r"\b(?:Darwin|darwin|OSTYPE)\b"
_SHEBANG = re.compile(r"#!\s*(\S*/env\s+(?:-S\s+)?)?([^-\s][^\s=]*)(?!\S)")
_MAX_SCRIPT_BYTES = 1_000_000


def is_worked_out(word: str) -> bool:
    """Whether only a run can know the word's value."""
    return bool(re.search(r"[$`*?{]", word))


def is_written_by(text: str, path: str) -> bool:
    """Whether the shell text makes this file itself."""
    name = re.escape(os.path.normpath(path))
    return bool(re.search(rf"""(?:>|\s-o|\btee)\s*["']?(?:\./)?{name}(?![\w.])""", text))


def is_program(start: Start) -> bool:
    """Whether the command is looked for on PATH."""
    name = start.written[0]
    is_the_shells = start.is_function or name in BUILTINS or name in BASH_BUILTINS
    return bool(name) and "/" not in name and not is_the_shells


class ScriptFile(NamedTuple):
    """A script on this machine, as one command runs it."""

    path: Path
    run_by: str
    folder: Path | None  # where it runs, if that is known
    has_own_path: bool  # whether PATH has been changed for it


@dataclass
class Inside:
    programs: list[str] = field(default_factory=list)
    scripts: list[ScriptFile] = field(default_factory=list)
    unknown: list[str] = field(default_factory=list)  # each completes "Only a run can tell"


def _text_of(path: Path) -> str:
    """With its line ends as they are. It is empty for what is no text file."""
    with suppress(OSError):
        if path.is_file() and path.stat().st_size <= _MAX_SCRIPT_BYTES:
            text = path.read_bytes().decode("utf-8-sig", "replace")
            return "" if "\0" in text else text
    return ""


def shebang_of(path: Path) -> str:
    text = _text_of(path)
    return text.partition("\n")[0] if text.startswith("#!") else ""


def inside_of(script: ScriptFile) -> Inside:
    """Its interpreter and, if that is a shell, all that it starts."""
    inside = Inside()
    interpreter = script.run_by or "sh"
    shebang = _SHEBANG.match(shebang_of(script.path))
    if shebang and not script.run_by:
        interpreter = shebang[2]
        if "/" in interpreter:
            inside.scripts.append(ScriptFile(Path(interpreter), "", None, False))
        elif not script.has_own_path:
            inside.programs.append(interpreter)
    if language_of(interpreter) == "shell" or interpreter in _SOURCES:
        _ShellScript(inside, script).read(script.path)
    return inside


# Scripts find their neighbours by their own path. This stands for its folder while the text is
# read, because the real one may hold a space or a quote.
_HERE = "/__own_folder__"
_OWN_PATH = r"""["']?\$(?:0|\{0\}|BASH_SOURCE|\{BASH_SOURCE(?:\[0\])?\})["']?"""
_RESOLVED_PATH = rf""""?\$\((?:realpath|readlink -f) {_OWN_PATH}\)"?"""
_OWN_FOLDER = re.compile(
    rf"\$\( *dirname +(?:-- +)?(?:{_OWN_PATH}|{_RESOLVED_PATH}) *\)"
    r"|\$\{(?:0|BASH_SOURCE(?:\[0\])?)%/\*\}"
)
_FROM_HERE = rf"""(?P<path>"?{_HERE}"?[\w/.-]*"?)"""
_FOLDER_BY_CD = re.compile(rf"\$\( *cd +(?:-[-P] +)*{_FROM_HERE}[^()\n]*?\bpwd(?: -P)? *\)")
_FOLDER_VARIABLE = re.compile(rf"(?m)^\s*(?:export |readonly )?(?P<name>\w+)={_FROM_HERE}\s*$")


def _with_own_folder(text: str) -> str:
    """The text, with `_HERE` for each usual way to name the script's folder."""
    text, earlier = _OWN_FOLDER.sub(_HERE, text), None
    while text != earlier:
        earlier = text
        text = _FOLDER_BY_CD.sub(lambda found: found["path"].replace('"', ""), text)
        for found in _FOLDER_VARIABLE.finditer(text):
            name = found["name"]
            if len(re.findall(rf"\b{name}=", text)) == 1:
                text = re.sub(rf"\${name}\b|\$\{{{name}\}}", found["path"].replace('"', ""), text)
    return text


class _ShellScript:
    """Reads a script together with those that it sources, whose functions and PATH it shares."""

    def __init__(self, inside: Inside, script: ScriptFile) -> None:
        self._inside = inside
        # Each folder that it may be in, the latest last: a `cd` may not run, or not last.
        self._folders = [script.folder] if script.folder else []
        self._has_own_path = script.has_own_path
        self._functions: set[str] = set()
        self._commands: list[str] = []
        self._read: set[Path] = set()
        self._text = ""  # of all that is read so far

    def read(self, path: Path) -> None:
        self._read_file(path)
        # Only now, since a function's body may use what a later line defines.
        for name in dict.fromkeys(self._commands):
            self._add_program(name)

    def _read_file(self, path: Path) -> None:
        if path in self._read:
            return
        self._read.add(path)
        text = _with_own_folder(_text_of(path).replace("\r\n", "\n"))
        self._text += f"{text}\n"
        self._functions |= read_script(text).functions
        self._has_own_path |= bool(re.search(r"\bPATH=", text))
        for start in read_text(text).starts:
            argv = start.written
            if argv[0] in ("cd", "pushd"):
                self._folders = self._after_cd(argv[-1] if argv[1:] else "~", path.parent)
            if is_program(start):
                self._commands.append(argv[0])
            for script in scripts_run_by(argv):
                self._add_script(script, path.parent)

    def _places(self, word: str, own_folder: Path) -> list[Path]:
        """Where the word may lead. It is empty if only a run can tell."""
        if is_worked_out(word):
            return []
        word = os.path.expanduser(word.replace(_HERE, str(own_folder)))
        starts = [Path("/")] if os.path.isabs(word) else self._folders
        return [Path(os.path.normpath(start / word)) for start in starts]

    def _after_cd(self, word: str, own_folder: Path) -> list[Path]:
        places = self._places(word, own_folder)[-1:]
        return [*self._folders, *places] if places and os.path.isdir(places[0]) else []

    def _may_do_without(self, word: str) -> bool:
        """Whether the script looks for it first, has another way, or goes by the system it is on."""
        name = rf"""["']?(?:\./)?{re.escape(word.removeprefix("./"))}["']?(?![\w.-])"""
        looks = rf"(?:\bcommand -v|\bwhich|\bhash|\btype(?: -\w+)?|[ \t]-[efrsx])[ \t]+{name}"
        gives_up = r"\b(?:exit [1-9]|die\b)"
        demands = rf"{looks}.*\|\|.*{gives_up}|! *{looks}(?:(?!\bfi\b)[\s\S])*?{gives_up}"
        if re.search(demands, self._text):
            return False
        has_another_way = rf"(?<![\w.-]){name}.*\|\|(?!.*{gives_up})"
        return bool(re.search(rf"{looks}|{has_another_way}|{_ASKS_THE_SYSTEM}", self._text))

    def _add_program(self, name: str) -> None:
        if name in self._functions:
            return
        if is_worked_out(name):
            self._inside.unknown.append(f"which program `{name}` is")
        elif self._has_own_path:
            self._inside.unknown.append("which programs it finds, on a PATH of its own")
        elif not is_filter([name]) and self._may_do_without(name):
            self._inside.unknown.append(f"whether it needs `{name}`")
        else:
            self._inside.programs.append(name)

    def _add_script(self, script: NamedScript, own_folder: Path) -> None:
        is_sourced = script.run_by in _SOURCES
        places = self._places(script.path, own_folder)
        found = [each for each in places if os.path.exists(each)]
        shown = script.path.replace(f"{_HERE}/", "")
        if is_written_by(self._text, script.path):
            return
        if not places:
            self._inside.unknown.append(f"where `{shown}` is")
            self._has_own_path |= is_sourced  # it may define anything
        elif is_sourced and found:
            self._read_file(found[-1])
        elif not found and self._may_do_without(script.path):
            self._inside.unknown.append(f"whether it needs `{shown}`")
        else:
            folder = self._folders[-1] if self._folders else None
            path = (found or places)[-1]
            self._inside.scripts.append(ScriptFile(path, script.run_by, folder, self._has_own_path))
