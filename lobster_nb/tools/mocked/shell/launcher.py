"""Starting real programs from a mocked shell, on the PATH that a real step would have."""

from __future__ import annotations

import os
import re
import shutil

from lobster_nb.engine.ports import Caller, Command, Reply
from lobster_nb.engine.stages.gateway import INVOKE_STAGES
from lobster_nb.errors import UnmockedError
from lobster_nb.language.shell.script import BUILTINS
from lobster_nb.tools.box.login import plain_shell, step_path
from lobster_nb.tools.calls import CallLog, step_call
from lobster_nb.tools.mocked.guarded import guarded_programs, note_real_start
from lobster_nb.tools.mocked.workplace import Workplace
from lobster_nb.tools.responder import Responder
from lobster_nb.tools.shim.rewrite import (
    Rewritten,
)
from lobster_nb.tools.shim.server import (
    Launch,
    Serve,
    ShimRequest,
    ShimServer,
)

# Tells that an allowed program has started a guarded one, which runs whatever it is.
GUARDED = "--guarded"


class Launcher:
    """Keeps the folders of shims that go on one script's PATH, and finds programs past them."""

    def __init__(
        self,
        shims: ShimServer,
        command: Command,
        caller: Caller,
        responder: Responder,
        workplace: Workplace,
        log: CallLog,
        *,
        is_real: bool,
    ) -> None:
        self._shims = shims
        self._command = command
        self._caller = caller
        self._responder = responder
        self._workplace = workplace
        self._log = log
        self._is_real = is_real
        self.mocked_folder = shims.put_on_path("mocked", [*responder.programs, *INVOKE_STAGES])
        self.net_folder = shims.put_on_path("net", [])
        self._guarded_folder = shims.put_on_path("guarded", [], GUARDED)

    def widen_net(self, rewritten: Rewritten) -> None:
        """Put on PATH what the script names, in case a filter starts one of them."""
        words = set(re.findall(r"[\w.+-]+", rewritten.text))
        installed = []
        if not self._is_real:
            installed = _installed(words, self._caller.env.get("PATH", ""))
        self._shims.put_on_path("net", [*rewritten.programs - BUILTINS, *installed])

    def launch_real(self, argv: list[str], request: ShimRequest) -> Launch | Serve:
        """Start a real program, which is looked for where a real step would, not among the shims."""
        path = whole_path = self.real_path(request)
        if self.net_folder in request.path and self._responder.sandbox is None:
            own_paths = [self._caller.env.get("PATH", os.defpath), *os.get_exec_path()]
            whole_path = os.pathsep.join([path, *own_paths])
        program: str | None = argv[0]
        if "/" not in argv[0]:
            program = shutil.which(argv[0], path=whole_path)
            if program and not shutil.which(argv[0], path=path):
                self._log.warn(
                    f"`{argv[0]}` is on this Python's PATH, but a real step would not find it: "
                    "its login shell has another PATH. Call it by its full path, or add its "
                    "folder to PATH in ~/.profile."
                )
        if program is None and self._responder.sandbox:
            advice = self._responder.advise(step_call(self._caller, argv=argv))
            raise UnmockedError(f"`{argv[0]}` is not installed. {advice}")
        if program is None:
            return not_found(argv[0])
        self._workplace.check_start(argv, request.cwd)
        self.note_start(argv)
        # What the program itself starts is real too, unless it is mocked.
        folders = [self.mocked_folder, whole_path]
        names = [name for name in guarded_programs(self._responder) if "/" not in name]
        guarded = [name for name in names if shutil.which(name, path=whole_path)]
        if guarded and not self._is_real:
            folders.insert(1, self._shims.put_on_path("guarded", guarded))
        return Launch([program, *argv[1:]], os.pathsep.join(folders))

    def launch_guarded(self, argv: list[str], request: ShimRequest) -> Launch | Serve:
        program = shutil.which(argv[0], path=self.real_path(request))
        if program is None:
            return not_found(argv[0])
        self.note_start(argv)
        return Launch([program, *argv[1:]])

    def note_start(self, argv: list[str]) -> None:
        note_real_start([argv], self._caller, self._responder, self._log)

    def real_path(self, request: ShimRequest) -> str:
        """The PATH that a real step would have here, with the script's own changes to it."""
        folders = []
        for folder in request.path.split(os.pathsep):
            if folder == self.net_folder:
                folders.append(self._step_path())
            elif folder not in (self.mocked_folder, self._guarded_folder):
                folders.append(folder)
        return os.pathsep.join(folders)

    def path_to_look_up(self, request: ShimRequest) -> str:
        """The PATH for `command -v` and its kin, on which a mocked program counts as installed."""
        folders = [self.real_path(request), self.mocked_folder]
        if self._is_real or self._responder.allowed:
            folders.reverse()  # a real program that was handed the real path would miss the mock
        return os.pathsep.join(folders)

    def _step_path(self) -> str:
        if self._workplace.gives_step_path:
            return self._caller.env["PATH"]
        return step_path(
            self._command, self._caller, plain_shell(self._caller), self._workplace.processes
        )


def not_found(program: str) -> Serve:
    return Serve(lambda *_: Reply("", f"{program}: not found\n", 127), reads_stdin=False)


def _installed(words: set[str], path: str) -> list[str]:
    """The words that name a file in a folder of this PATH."""
    folders = path.split(os.pathsep)
    return [w for w in words if any(os.path.isfile(f"{folder}/{w}") for folder in folders)]
