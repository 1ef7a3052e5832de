"""What a box does about the system calls that its supervisor sees."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from lobster_nb.errors import BoxError
from lobster_nb.tools.box.changes import IGNORED_NAMES
from lobster_nb.tools.box.clone import program_folders
from lobster_nb.tools.box.masks import Masks
from lobster_nb.tools.box.steps import STEP_VARIABLE, Denial, RunningStep, RunningSteps
from lobster_nb.tools.box.surroundings import HOOKS, NAMING_PROGRAMS, with_hooks
from lobster_nb.tools.box.view import FreshView
from lobster_nb.tools.box.walls import PYTHON
from lobster_nb.tools.calls import step_call
from lobster_nb.tools.real.processes import SHELL
from lobster_nb.tools.shim import OWN_PROGRAMS, ShimServer

if TYPE_CHECKING:
    from lobster_nb.tools.box.supervisor import Named, SystemCall

# We start the real `date` and its kin by a path that begins like this, so it is not caught again.
AS_IT_IS = "/./"
_TAKES_A_HOOK = re.compile(r"python[\d.]*|node")
_LOOKS_FOR_A_PROGRAM = re.compile(r"(?!l).*(stat|access).*")


class BoxWatcher:
    """`watched` gives the names of the programs that are mocked or guarded."""

    def __init__(
        self,
        view: FreshView,
        steps: RunningSteps,
        shims: ShimServer,
        masks: Masks,
        watched: Callable[[], set[str] | None],
    ) -> None:
        self._view = view
        self._steps = steps
        self._shims = shims
        self._masks = masks
        self._watched = watched
        self._own = f"{view.shared}/"

    def can_write(self, path: str) -> bool:
        return path.startswith(self._own) or self._view.can_write(path)

    def other_path(self, call: SystemCall, path: Named) -> str | None:
        if path.whole.startswith(self._own) or not path.written:
            return None
        if call.name == "execve":
            other = self._other_program(call, path)
        else:
            other = self._found_on_any_path(call, path.whole)
        return other or self._view.stands_for(path.whole)

    def _step_of(self, call: SystemCall) -> RunningStep:
        return self._steps.find(call.env().get(STEP_VARIABLE, ""))

    def _other_program(self, call: SystemCall, path: Named) -> str | None:
        """A mask if a mock claims this start, or what else should run in its place."""
        program = os.path.normpath(path.whole)
        name = os.path.basename(program)
        watched = self._watched()
        if (
            watched is None
            or path.written.startswith(AS_IT_IS)
            or Path(program) in self._masks.by_path
        ):
            return None
        is_naming = name in NAMING_PROGRAMS and re.fullmatch(r"(/usr)?/bin/\w+", program)
        if (is_naming and os.path.exists(program)) or (
            name in watched - OWN_PROGRAMS and self._is_mocked(call, program)
        ):
            return self._masks.aside(program, self._spellings(program))
        if installed := self._installed_in_home(program):
            return installed
        if _TAKES_A_HOOK.fullmatch(name) and os.path.exists(program):
            return self._with_hooks(call, program)
        return None

    def _spellings(self, program: str) -> list[str]:
        real = self._view.real_path(Path(program))
        name, root, home = real.name, self._view.shape.root, self._view.shape.home
        if real.is_relative_to(root):
            return [str(real.relative_to(root))]
        return [name, str(real), *([f"~/{real.relative_to(home)}"] if home in real.parents else [])]

    def _is_mocked(self, call: SystemCall, program: str) -> bool:
        """A start that no mock claims really runs. If a guard names it, that is noted."""
        step, words = self._step_of(call), call.argv()[1:]
        if step.is_setup or (program == PYTHON and words[:2] == ["-I", "-S"]):  # that is the shim's
            return False
        spellings = [[name, *words] for name in self._spellings(program)]
        if any(step.tools.find_server(step_call(step.caller, argv=each)) for each in spellings):
            return True
        if os.path.exists(program):
            step.note_real_start(spellings, unless_known=True)
        return False

    def _found_on_any_path(self, call: SystemCall, path: str) -> str | None:
        """A shell looks before it starts, so a mocked program must seem to be in any `bin`."""
        folder, name = os.path.split(path)
        if not (folder.endswith("bin") and _LOOKS_FOR_A_PROGRAM.fullmatch(call.name)):
            return None
        if (
            name not in (self._watched() or ())
            or os.path.exists(path)
            or self._step_of(call).is_setup
        ):
            return None
        is_mocked = name in self._step_of(call).tools.responder.programs or name.endswith(".invoke")
        is_elsewhere = any(os.path.exists(each / name) for each in program_folders())
        return self._masks.aside(path, [name]) if is_mocked and not is_elsewhere else None

    def _installed_in_home(self, program: str) -> str | None:
        """A launcher may name `$HOME/.local/…` itself. That is a program, and no private file."""
        if not program.startswith(f"{self._view.home}/") or os.path.lexists(program):
            return None
        real = self._view.real_path(Path(program))
        is_installed = (
            program.startswith(f"{self._view.home}/.") or real.parent in program_folders()
        )
        is_own = real.is_relative_to(self._view.shape.top)
        return str(real) if is_installed and not is_own and os.path.isfile(real) else None

    def _with_hooks(self, call: SystemCall, program: str) -> str | None:
        """A script may set PYTHONPATH or clear its variables. The clock must be set all the same."""
        env = call.env()
        variable = "NODE_OPTIONS" if program.endswith("node") else "PYTHONPATH"
        if str(HOOKS) in env.get(variable, "") or call.argv()[1:2] == ["-I"]:
            return None
        ours = with_hooks(env, self._step_of(call).surroundings)
        exports = shlex.join(f"{name}={value}" for name, value in ours.items())
        text = f'#!{SHELL}\nexport {exports}\nexec {shlex.quote(program)} "$@"\n'
        return str(self._shims.script(f"hooked-{call.key}", text))

    def cannot_reroute(self, call: SystemCall, path: Named) -> bool:
        program = os.path.normpath(path.whole)
        if call.name != "execve" or not self._is_mocked(call, program):
            return False
        self._steps.fail(call.env().get(STEP_VARIABLE, ""), cannot_mock(os.path.basename(program)))
        return True

    def note_denied(self, call: SystemCall, path: str) -> None:
        """Only what a real run could have written counts, and no cache."""
        real = Path(os.path.realpath(path))
        is_removal = call.name.startswith(("unlink", "rmdir"))
        if (is_removal and not os.path.lexists(path)) or (
            call.name.startswith("mkdir") and real.exists()
        ):
            return
        nearest = next(filter(os.path.exists, (real, *real.parents)))
        if IGNORED_NAMES.isdisjoint(real.parts) and os.access(nearest, os.W_OK):
            # A database is opened for both, and falls back to reading, which may be all it needs.
            is_for_both = bool((call.access or 0) & os.O_RDWR) and real.exists()
            is_incidental = (
                any(map(real.is_relative_to, program_folders())) or nearest != real.parent
            )
            is_certain = not is_for_both and (nearest == real or not is_incidental)
            self._step_of(call).denials.append(Denial(real, is_certain))


def cannot_mock(name: str) -> BoxError:
    return BoxError(
        f"`{name}` is mocked, but a script starts it by its full path or with a PATH of its own, and "
        "this machine does not let the sandbox step in there. Keep the PATH that the script was "
        f'given, as in `PATH="$PATH:/usr/local/bin"`, and call it as `{name}`. Or mock the script.'
    )
