"""The copied level: steps run in a copy of the working folder.

Nothing confines a program here. So only what the author has named may run, and a command whose
words lead out of the copy is refused. What an allowed program then does by itself is not seen.
"""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from lobster_nb.engine.ports import Caller, Command
from lobster_nb.errors import LobsterError, NeedsConfinement
from lobster_nb.language import js
from lobster_nb.tools.box.box import Throwaway
from lobster_nb.tools.box.changes import IGNORED_NAMES, Touched, stamp_of
from lobster_nb.tools.box.copy import copy_folder
from lobster_nb.tools.box.levels import ability_for
from lobster_nb.tools.box.login import plain_shell, step_path
from lobster_nb.tools.calls import Call
from lobster_nb.tools.mocked.shell import harmless
from lobster_nb.tools.mocked.workplace import SETUP_PATH, Level
from lobster_nb.tools.real.scratch import make_scratch, remove_scratch
from lobster_nb.tools.sandbox.named_paths import named_paths, opens_no_file
from lobster_nb.tools.sandbox.unnamed import unnamed_programs
from lobster_nb.tools.shim.shell import is_allowed

# These would lead programs back to the real HOME or the real repository.
_DROPPED_VARIABLES = re.compile(
    r"XDG_\w+_HOME|OLDPWD|GIT_(DIR|WORK_TREE|INDEX_FILE|COMMON_DIR|OBJECT_DIRECTORY)"
)
_DEVICES = re.compile(r"/dev/(null|zero|u?random|stdin|stdout|stderr|fd/\d+)")
_INTERPRETERS = re.compile(r"node|python[\d.]*")
_USE_THE_COPY = "Use a relative path inside the working folder, `~` or `$TMPDIR`, or mock the step."


class Copied(Throwaway):
    """A scratch folder with the copy, a HOME and a TMPDIR."""

    level: Level = "copied"
    gives_step_path = True

    def _open(self) -> None:
        self._scratch = make_scratch()
        self.resources.callback(remove_scratch, self._scratch)
        # The copy keeps its whole path below this folder, so `..` stays in the scratch folder.
        self._mirror = self._scratch / "copy"
        self._copy = self._mirror / self.root.relative_to("/")
        self._linked = copy_folder(self.root, self._copy)
        self._temporary = self._scratch / "tmp"
        self._temporary.mkdir()
        self._make_home()
        self._as_copied = {real: stamp_of(place) for real, place in self._files()}
        self._seen: set[str] = set()  # the real paths of all files that have been in here

    def _make_home(self) -> None:
        """An empty HOME. If the working folder is in the real one, `~/that` leads to the copy."""
        self._real_home = _resolved(os.path.expanduser("~"))
        self._home = self._scratch / "home"
        if self._real_home.is_relative_to(self.root):
            self._home = self._place_of(self._real_home)
        self._home.mkdir(parents=True, exist_ok=True)
        if self._real_home in self.root.parents:
            link = self._home / self.root.relative_to(self._real_home)
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(self._copy)

    def _place_of(self, real: Path) -> Path:
        """What stands for a real path here. One outside the working folder and HOME is itself."""
        for path in (Path(os.path.normpath(real)), _resolved(real)):
            if path.is_relative_to(self.root):
                return self._copy / path.relative_to(self.root)
        for path in (Path(os.path.normpath(real)), _resolved(real)):
            if path.is_relative_to(self._real_home) and not path.is_relative_to(self._scratch):
                return self._home / path.relative_to(self._real_home)
        return real

    def real_path(self, place: Path) -> Path:
        if not self._is_open:
            return place
        if place.is_relative_to(self._mirror):
            return "/" / place.relative_to(self._mirror)
        if place.is_relative_to(self._home):
            return self._real_home / place.relative_to(self._home)
        return place

    def _placed(self, caller: Caller) -> Caller:
        cwd = self._place_of(caller.cwd)
        if not cwd.is_relative_to(self._copy) and not cwd.exists():
            cwd = caller.cwd  # outside, where `check_start` says what is wrong
        ours = {
            "HOME": str(self._home),
            "TMPDIR": str(self._temporary),
            "PWD": str(cwd),
            "PATH": self._path_for(caller),
            "GIT_CEILING_DIRECTORIES": str(self._scratch),
            "PYTHONDONTWRITEBYTECODE": "1",  # or Python would write in a linked environment
        }
        env = {
            name: text for name, text in caller.env.items() if not _DROPPED_VARIABLES.match(name)
        }
        declared = {
            name: text
            for name, text in caller.declared.items()
            if name not in ours and not _DROPPED_VARIABLES.match(name)
        }
        return caller._replace(cwd=cwd, env=env | ours, declared=declared)

    def _path_for(self, caller: Caller) -> str:
        """The PATH that the real HOME's profile gives, with the working folder's part moved here."""
        path = step_path(Command(script=""), caller, plain_shell(caller), self.processes)
        folders = []
        for folder in path.split(os.pathsep):
            if Path(folder).is_relative_to(self.root):
                folders.append(str(self._place_of(Path(folder))))
            else:
                folders.append(folder)
        return os.pathsep.join(folders)

    # Files.

    def _write(self, path: Path, data: bytes) -> None:
        place = self._place_of(path)
        if not self._is_inside(_resolved(place)):
            raise self._refusal(f"The sandbox's file {path} is outside the copy.", _USE_THE_COPY)
        place.parent.mkdir(parents=True, exist_ok=True)
        place.write_bytes(data)
        if data.startswith(b"#!"):
            place.chmod(0o755)

    def _remove(self, path: Path) -> None:
        place = self._place_of(path)
        if self._is_inside(_resolved(place.parent)):
            place.unlink()

    def _read(self, path: Path, limit: int) -> bytes:
        place = self._place_of(path)
        if not (place.is_relative_to(self._copy) or place.exists() or str(path) in self._seen):
            place = path  # a file of the real HOME that the run has left alone
        with place.open("rb") as file:
            return file.read(limit)

    def _touched(self) -> Touched:
        present = dict(self._files())
        self._seen.update(present)
        touched: dict[str, str | None] = dict.fromkeys(self._as_copied.keys() - present.keys())
        for real, place in present.items():
            if self._as_copied.get(real) != stamp_of(place):
                touched[real] = place
        return touched

    def _files(self) -> Iterator[tuple[str, str]]:
        """Each file and link whose changes count: its real path, and its place here."""
        skipped = {str(folder) for folder in (self.root, *self._linked)}
        waiting = [(str(self.root), str(self._copy))]
        if not self._home.is_relative_to(self._copy):
            waiting.append((str(self._real_home), str(self._home)))
        while waiting:
            folder, place = waiting.pop()
            with suppress(OSError), os.scandir(place) as listing:
                for entry in listing:
                    real = os.path.join(folder, entry.name)
                    if entry.name in IGNORED_NAMES or real in skipped:
                        continue
                    if entry.is_dir(follow_symlinks=False):
                        waiting.append((real, entry.path))
                    else:
                        yield real, entry.path

    # What may run.

    def takes_mock(self, call: Call) -> bool:
        """The set-up may need the real `git init`, although the workflow's `git` is mocked."""
        return not (call.step == SETUP_PATH[-1] and is_allowed(call.argv, self.responder))

    def check_unmocked(self, call: Call) -> None:
        if self.recipe is None:  # it would need a mock at any level
            return
        names = unnamed_programs(call, self.program, self.responder, self.root)
        listed = ", ".join(f"`{name}`" for name in names)
        raise self._refusal(
            f"These are neither mocked nor allowed, so the step was stopped: {listed}.",
            "Mock those that act on the outside world or are not installed, and let the rest run:\n"
            f"    mock.allow({', '.join(map(js.stringify, names))})",
        )

    def check_write(self, path: Path) -> None:
        if not (_DEVICES.fullmatch(str(path)) or self._is_inside(_resolved(path))):
            raise self._reaches_outside("A redirection", _resolved(path))

    def check_start(self, argv: Sequence[str], cwd: Path) -> None:
        """Judge the final words of a command, after the shell has expanded them."""
        argv = list(map(js.well_formed, argv))
        if "\0" in "".join(argv):  # it cannot be started, and that error says why
            return
        if opens_no_file(argv) or harmless.inline_script_index(argv) is not None:
            return
        if harmless.reads_the_clock(argv):
            return
        # What a wrapper starts comes here by itself.
        wrapped = harmless.wrapped_command_index(argv)
        only_reads = wrapped is not None or harmless.is_filter(argv)
        for target in self._targets(argv[:wrapped], cwd):
            if only_reads and self.recipe is None:
                self._bring_in(target)
            elif not self._is_inside(target) and not (only_reads and self._is_free_to_read(target)):
                raise self._reaches_outside(f"`{js.cut(' '.join(argv), 200)}`", target)

    def _targets(self, argv: Sequence[str], cwd: Path) -> Iterator[Path]:
        """The folder in which a command starts, and where each of its words leads from there."""
        yield _resolved(cwd)
        runs_a_script = argv[1:] and _INTERPRETERS.fullmatch(os.path.basename(argv[0]))
        if runs_a_script and self._is_installed(_resolved(cwd / argv[1])):
            argv = argv[1:]  # as in `node node_modules/tool/cli.js`, where that is the program
        for word in named_paths(argv):
            if re.match(r"~\w", word):  # the program may expand it, as the shell does
                word = os.path.expanduser(word)
            if not _DEVICES.fullmatch(word):
                yield _resolved(cwd / word)

    def _is_inside(self, target: Path) -> bool:
        return any(map(target.is_relative_to, (self._copy, self._home, self._temporary)))

    def _is_installed(self, target: Path) -> bool:
        return any(map(target.is_relative_to, self._linked))

    def _is_free_to_read(self, target: Path) -> bool:
        """Installed packages are as in the copy, and what is not there cannot be read."""
        return self._is_installed(target) or not os.path.lexists(self.real_path(target))

    def _bring_in(self, place: Path) -> None:
        """Let a filter find `../file` or `~/file`, as it did in the run that is being tested."""
        real = self.real_path(place)
        if real == place or place.is_relative_to(self._copy) or str(real) in self._seen:
            return
        self._seen.add(str(real))
        with suppress(OSError):
            if real.is_file() and not os.path.lexists(place):
                place.parent.mkdir(parents=True, exist_ok=True)
                shutil.copy2(real, place)

    def _reaches_outside(self, what: str, target: Path) -> LobsterError:
        return self._refusal(
            f"{what} would reach {self.real_path(target)}, outside the copy, so it was not run.",
            _USE_THE_COPY,
        )

    def _refusal(self, fault: str, way_out: str) -> NeedsConfinement:
        why = ability_for(self.root).why_not_confined
        return NeedsConfinement(
            f"{fault}\nThe sandbox is at the copied level here, because {why}. Steps run in a "
            f"copy of the working folder, and nothing confines them.\n{way_out}"
        )


def _resolved(path: str | Path) -> Path:
    return Path(os.path.realpath(path))
