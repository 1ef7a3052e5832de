"""Putting mocks in place of programs, so that they win however a program is started.

A mask is a small script that calls the shim. A mocked script of the working folder is replaced by
its mask, so that `sh pay.sh` meets it too. Any other program stays where it is, and the supervisor
reroutes its start to a mask that lies aside.

A mock may claim only some of a program's calls, as "git push" does. For the others, a replaced
script stays beside its mask under a hidden name, where it still finds its own files.
"""

from __future__ import annotations

import os
import re
import shlex
import threading
from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from lobster_nb.tools.box.view import FreshView
from lobster_nb.tools.real.processes import SHELL
from lobster_nb.tools.shim import ShimServer

# Tells the shim that a mask started it. The mask's own path follows.
BY_MASK = "--mask"


class Mask(NamedTuple):
    spellings: list[str]  # the names under which a mock may know this program
    real: Path | None  # the place of the program beneath, if there is one and it may be needed


class Masks:
    """The masks of one run, by their places."""

    def __init__(self, view: FreshView, shims: ShimServer) -> None:
        self.by_path: dict[Path, Mask] = {}
        self._view = view
        self._shims = shims
        self._aside: dict[str, str] = {}
        self._lock = threading.Lock()

    def cover(self, prefixes: Collection[Sequence[str]]) -> None:
        """Replace each script that begins one of the prefixes. A plain name fits at any depth."""
        whole = {words[0] for words in prefixes if len(words) == 1}
        for program in sorted({words[0] for words in prefixes}):
            for path in self._files_for(program):
                if "/" in program or _is_program(path):
                    self._replace(path, program, keeps_real=program not in whole)

    def watch(self, programs: Collection[str], seeded: Collection[Path]) -> None:
        """Replace shell scripts only so that their starts are seen. Python could not read a mask."""
        for program in sorted(programs):
            for path in filter(_is_shell_script, self._files_for(program)):
                if path not in seeded:
                    self._replace(path, program, keeps_real=True)

    def aside(self, path: str, spellings: list[str]) -> str:
        """A mask for the program at this path, to which its start can be rerouted."""
        with self._lock:
            if path not in self._aside:
                place = self._shims.folder / f"mask-{len(self._aside)}"
                self.by_path[place] = Mask(spellings, Path(path) if os.path.exists(path) else None)
                self._shims.script(place.name, self._text(place, shlex.quote(path)))
                self._aside[path] = str(place)
            return self._aside[path]

    def _files_for(self, program: str) -> list[Path]:
        if "/" not in program:
            return self._view.files_named(program)
        word = os.path.expanduser(re.sub(r'^\$\{?HOME\}?"?', "~", program))
        path = Path(os.path.normpath(self._view.shape.root / word))
        is_own = path.is_relative_to(self._view.shape.top) and not os.path.isdir(path)
        return (
            [path] if is_own and self._view.can_write(str(self._view.place_of(path.parent))) else []
        )

    def _text(self, path: Path, started_as: str) -> str:
        words = f'{BY_MASK} {shlex.quote(str(path))} {started_as} "$@"'
        return f"#!{SHELL}\nset -- {words}\n. {shlex.quote(str(self._shims.shim))}\n"

    def _replace(self, path: Path, spelling: str, *, keeps_real: bool) -> None:
        place, walls = self._view.place_of(path), self._view.walls
        mask = self.by_path.get(place)
        if mask is None:
            mask = self.by_path[place] = Mask([], None)
            hidden = place.with_name(f".{place.name}.unmocked")
            with suppress(OSError):  # there may be no such script
                if keeps_real:
                    walls.ask("move", os.fsencode(place), os.fsencode(hidden))
                    mask = self.by_path[place] = Mask([], hidden)
                else:
                    walls.ask("remove", os.fsencode(place))
            walls.ask("write", os.fsencode(place), os.fsencode(self._text(place, '"$0"')))
        if "/" in spelling and spelling not in mask.spellings:
            mask.spellings.append(spelling)


def _is_shell_script(path: Path) -> bool:
    if not _is_program(path):
        return False
    with suppress(OSError), path.open("rb") as file:
        return re.match(rb"#!.*\b(ba|da)?sh\b", file.readline(200)) is not None
    return False


def _is_program(path: Path) -> bool:
    return os.path.isfile(path) and os.access(path, os.X_OK)
