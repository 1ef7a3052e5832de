"""Putting mocks in place of programs, so that they win however a program is started.

A mask is a small script that lies where the program lies, in the run's view of the files. It calls
the shim. So a mock is met by name or by path, from a step or from deep inside a script. A layer can
take a mask anywhere, and a copy only in the folders that it has copied.

A mock may claim only some of a program's calls, as "git push" does. For the others, the real
program stays beside its mask under a hidden name, where it still finds its own files.
"""

from __future__ import annotations

import os
import re
import shlex
import shutil
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from lobster_nb.tools.box.view import WritableView
from lobster_nb.tools.box.walls import PYTHON
from lobster_nb.tools.real.processes import SHELL
from lobster_nb.tools.shim import OWN_PROGRAMS

# Tells the shim that a mask started it. The mask's own path follows.
BY_MASK = "--mask"
_MAX_SUBFOLDERS = 200
_PATH_IN_TEXT = re.compile(r"""(?:\$HOME"?|\$\{HOME\}"?|[\w.~-]*)(?:/[\w.+-]+)+""")


class Mask(NamedTuple):
    spellings: list[str]  # the names under which a mock may know this program
    real: Path | None  # the program beneath, if there is one and it may be needed


class Masks:
    """The masks of one view, by their real paths."""

    def __init__(self, view: WritableView, shim: Path, root: Path) -> None:
        self.by_path: dict[Path, Mask] = {}
        self.options: list[str] = []  # bubblewrap's, which must follow the mounts
        self._view = view
        self._layer = view.masks_folder
        self._is_copy = view.place_of(root) != root
        self._shim = shim
        self._root = root

    def cover(
        self, prefixes: Collection[Sequence[str]], path_folders: Sequence[Path], text: str
    ) -> None:
        """Mask each program that begins one of the prefixes.

        A plain name matches in any folder. Searching the disk for it would be too slow, so we look
        on PATH, near the top of the working folder, and at the paths in the workflow's text.
        """
        whole = {words[0] for words in prefixes if len(words) == 1}
        named_paths = [self._path_named(word) for word in _PATH_IN_TEXT.findall(text)]
        usual_folders = list(self._usual_folders())
        for program in sorted({words[0] for words in prefixes}):
            keeps_real = program not in whole
            if "/" in program:
                self._mask(self._path_named(program), program, keeps_real)
                continue
            # One that is not installed must be found all the same.
            self._mask(path_folders[0] / program, program, keeps_real)
            for folder in path_folders[1:]:
                if _is_program(folder / program):
                    self._mask(folder / program, program, keeps_real)
            for folder in usual_folders:
                if _is_program(folder / program):
                    self._mask(folder / program, None, keeps_real)
            for path in named_paths:
                if path.name == program and (_is_program(path) or self._is_free_for_a_mask(path)):
                    self._mask(path, None, keeps_real)

    def watch(
        self, programs: Collection[str], path_folders: Sequence[Path], seeded: Collection[Path]
    ) -> None:
        """Mask programs only so that their starts are seen. What is not installed gets no mask.

        Off PATH only shell scripts do, since `python3 pay.py` could not read a mask.
        """
        for program in sorted(programs):
            if "/" in program:
                on_path, elsewhere = [], [self._path_named(program)]
            else:
                on_path = [folder / program for folder in path_folders]
                elsewhere = [folder / program for folder in self._usual_folders()]
            for path in [*on_path, *filter(_is_shell_script, elsewhere)]:
                if _is_program(path) and path not in seeded:
                    self._mask(path, program, keeps_real=True)

    def _path_named(self, word: str) -> Path:
        word = re.sub(r'^\$\{?HOME\}?"?', "~", word)
        return Path(os.path.normpath(self._root / os.path.expanduser(word)))

    def _is_free_for_a_mask(self, path: Path) -> bool:
        """A missing `bin/tool` is a program to mock. A missing `out/tool` is a file to be made."""
        is_for_programs = path.parent.name in ("bin", "sbin", "scripts", "tools", "opt")
        return not os.path.lexists(path) and (is_for_programs or path.parent == self._root)

    def _usual_folders(self) -> Iterator[Path]:
        yield from (self._root, self._path_named("~/bin"), self._path_named("~/.local/bin"))
        with suppress(OSError), os.scandir(self._root) as entries:
            for entry, _ in zip(entries, range(_MAX_SUBFOLDERS), strict=False):
                if entry.is_dir():
                    yield Path(entry.path)

    def _mask(self, path: Path, spelling: str | None, keeps_real: bool) -> None:
        path = Path(os.path.realpath(path.parent), path.name)
        is_ours = path.name in OWN_PROGRAMS and not path.is_relative_to(self._root)
        if is_ours or str(path) == PYTHON or os.path.isdir(path):
            return
        if self._is_copy and not self._view.can_write(self._view.place_of(path.parent)):
            return
        mask = self.by_path.get(path) or self._write(path)
        if spelling and spelling not in mask.spellings:
            mask.spellings.append(spelling)
        # The set-up runs with no mocks, so it may need an installed program in any case.
        is_needed = keeps_real or not path.is_relative_to(self._root)
        if is_needed and mask.real is None and _is_program(path):
            mask = mask._replace(real=self._keep_real(path))
        self.by_path[path] = mask

    def _in_layer(self, path: Path) -> Path:
        """An overlay takes a folder's mode from its top layer, so the real modes are copied."""
        for parent in reversed(path.parents[:-1]):
            folder = self._layer / parent.relative_to("/")
            if not folder.exists():
                folder.mkdir(parents=True)
                with suppress(OSError):
                    folder.chmod(parent.stat().st_mode | 0o700)
        return self._layer / path.relative_to("/")

    def _write(self, path: Path) -> Mask:
        script = self._in_layer(path)
        script.unlink(missing_ok=True)  # in a copy, it may be a link to a real file
        words = f'{BY_MASK} {shlex.quote(str(path))} "$0" "$@"'
        text = f"#!{SHELL}\nset -- {words}\n. {shlex.quote(str(self._shim))}\n"
        script.write_text(text, "utf-8", "surrogateescape")
        script.chmod(0o755)
        return Mask([], None)

    def _keep_real(self, path: Path) -> Path:
        hidden = path.with_name(f".{path.name}.unmocked")
        self._in_layer(hidden).unlink(missing_ok=True)
        if path.is_symlink():
            self._in_layer(hidden).symlink_to(os.readlink(path))
        elif self._is_copy or path.is_relative_to(self._root):  # a step could not delete a mount
            shutil.copy(path, self._in_layer(hidden))
        else:
            self._in_layer(hidden).touch()
            self.options += ["--ro-bind", str(path), str(hidden)]
        return hidden


def unique_folders(paths: Iterable[str]) -> list[Path]:
    """The absolute folders of some PATHs that exist, each once."""
    named = (folder for path in paths for folder in path.split(os.pathsep))
    real = (os.path.realpath(folder) for folder in named if os.path.isabs(folder))
    return [Path(folder) for folder in dict.fromkeys(real) if os.path.isdir(folder)]


def _is_shell_script(path: Path) -> bool:
    if not _is_program(path):
        return False
    with suppress(OSError), path.open("rb") as file:
        return re.match(rb"#!.*\b(ba|da)?sh\b", file.readline(200)) is not None
    return False


def _is_program(path: Path) -> bool:
    return os.path.isfile(path) and os.access(path, os.X_OK)
