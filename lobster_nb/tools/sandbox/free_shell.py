"""Running a step in a confinement just as a real run would, while masks serve its mocks."""

from __future__ import annotations

import os
import shlex
import shutil
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Self

from lobster_nb.engine.cancel import Cancel
from lobster_nb.engine.ports import Caller, Command, Reply
from lobster_nb.engine.stages.gateway import INVOKE_STAGES
from lobster_nb.errors import FatalError, UnmockedError
from lobster_nb.language.shell.script import BUILTINS
from lobster_nb.tools.box.box import STEP_VARIABLE, RunningStep, Throwaway
from lobster_nb.tools.box.login import login_path
from lobster_nb.tools.box.masks import Mask, Masks, mask_text, unique_folders
from lobster_nb.tools.box.walls import PYTHON
from lobster_nb.tools.calls import Call, step_call
from lobster_nb.tools.mocked.guarded import guarded_programs, note_real_start
from lobster_nb.tools.mocked.shell.reading import commands_in
from lobster_nb.tools.mocked.workplace import Server
from lobster_nb.tools.real.processes import NotInstalled, Processes
from lobster_nb.tools.real.streams import StepInput
from lobster_nb.tools.real.tools import login_shell
from lobster_nb.tools.sandbox import missing
from lobster_nb.tools.sandbox.read_only import ReadOnly
from lobster_nb.tools.shim import peek
from lobster_nb.tools.shim.server import Launch, Serve, ShimRequest, ShimServer

# Answered in Python without any mock: the clock stands still, and the gateway is mocked.
_ALWAYS_MASKED = [("date", "*"), *((name,) for name in INVOKE_STAGES)]
_PEEK = [PYTHON, "-I", "-S", peek.__file__]


class FreeShell:
    """One shim server serves the whole sandbox, since a step's daemon may call a mock much later."""

    def __init__(self, place: Throwaway, mask_layer: Path) -> None:
        self._place = place
        self._shims = ShimServer(self._decide, Cancel(), place.shim_parent())
        self._inputs: dict[str, StepInput] = {}  # of the steps that are running
        self._masked_programs = set(place.responder.programs)
        self._login_path = login_path(os.environ, ReadOnly().processes)
        self.masks = Masks(mask_layer, self._shims.shim, place.root)
        folders = unique_folders([self._login_path, os.environ.get("PATH", ""), os.defpath])
        # What is not installed goes where even `env -i` and a reset PATH will look.
        folders.sort(key=lambda folder: folder != Path(os.path.realpath("/usr/bin")))
        prefixes = [*place.responder.prefixes, *_ALWAYS_MASKED]
        self.masks.cover(prefixes, folders, place.program.text)
        self.masks.watch(guarded_programs(place.responder), folders, place.seeded_files())

    def __enter__(self) -> Self:
        self._shims.__enter__()
        return self

    def __exit__(self, *_: object) -> None:
        self._shims.close()

    def run(self, command: Command, caller: Caller) -> Reply:
        self._note_unmasked(command, caller)
        argv = list(command.argv)
        if command.script is not None:
            argv = login_shell(self._with_extra_masks(command.script, caller), caller.env)
        key, processes = caller.env[STEP_VARIABLE], Processes(self._place.processes.start)
        stdin = self._inputs[key] = StepInput(command.stdin)
        try:
            reply = processes.run(argv, caller, stdin, command.max_bytes)
            processes.wait_for_background(caller.cancel)
        except NotInstalled:
            raise self._not_installed(step_call(caller, argv=argv)) from None
        finally:
            self._place.processes.left_behind += processes.left_behind
            del self._inputs[key]
        name = missing.reported_in(reply.stderr, self._login_path)
        if name:
            raise self._not_installed(step_call(caller, argv=[name]))
        return reply

    def _note_unmasked(self, command: Command, caller: Caller) -> None:
        """A guarded program with no mask, such as `bash`, counts as started if the text names it."""
        answerer = self._place.running_step(caller.env[STEP_VARIABLE]).answerer()
        if answerer is None or not answerer.responder.guards:
            return
        for argv in commands_in(command):
            path: str | None = argv[0]
            if "/" not in argv[0]:
                path = shutil.which(argv[0], path=self._login_path)
            if path and argv[0] not in BUILTINS and not self.masks.covers(caller.cwd / path):
                note_real_start([argv], caller, answerer.responder, answerer.log)

    def _with_extra_masks(self, script: str, caller: Caller) -> str:
        """Only two rare cases change a step's PATH, and each gets a folder of masks on it.

        A mock that was added while the run waited at a gate has no mask yet, and must come first.
        A program that is not installed comes last, so that its call is seen even behind `|| true`.
        """
        late = set(self._place.responder.programs) - self._masked_programs
        absent = missing.named_in(script, self._login_path) - self._masked_programs - late
        absent -= set(INVOKE_STAGES)
        key = caller.env[STEP_VARIABLE]
        if late:
            script = f"PATH={self._folder_of_masks(f'late-{key}', late)}:$PATH; {script}"
        if absent:
            script = f"PATH=$PATH:{self._folder_of_masks(f'absent-{key}', absent)}; {script}"
        return script

    def _folder_of_masks(self, name: str, programs: set[str]) -> str:
        folder = self._shims.folder / name
        folder.mkdir()
        for program in programs:
            path = folder / os.path.basename(program)
            self._shims.script(f"{name}/{path.name}", mask_text(path, self._shims.shim))
            self.masks.by_path[path] = Mask([path.name], None)
        return shlex.quote(str(folder))

    def _decide(self, request: ShimRequest) -> Launch | Serve:
        """Answer a mask: with a mock's reply, or else with the real program."""
        step = self._place.running_step(request.step_key)
        mask_path, started_as, *arguments = request.argv
        mask, answerer = self.masks.by_path[Path(mask_path)], step.answerer()
        names = self._names_for(mask, started_as)
        for name in names:
            call = step_call(step.caller, argv=[name, *arguments])
            server = answerer and not step.is_setup and answerer.find_server(call)
            if server:
                answer = partial(self._answer, step, server, call, request.cwd)
                return Serve(
                    answer,
                    step_input=self._inputs.get(step.key),
                    puts_input_back=True,
                    peek_argv=_PEEK,
                )
        real = mask.real or self._next_on_path(Path(mask_path).name, request.path)
        if real:
            if answerer:
                spellings = ([name, *arguments] for name in names)
                note_real_start(spellings, step.caller, answerer.responder, answerer.log)
            return _launch_as(started_as, real, arguments)
        self._place.fail(
            step, self._not_installed(step_call(step.caller, "", [names[0], *arguments]))
        )
        return Serve(lambda *_: Reply(exit_code=127), reads_stdin=False)

    def _names_for(self, mask: Mask, started_as: str) -> list[str]:
        """How the call may be known to a mock. A script cannot tell if it was found on PATH."""
        plain = [name for name in mask.spellings if "/" not in name]
        if not os.path.isabs(started_as):
            return [started_as, *mask.spellings]
        if Path(started_as).is_relative_to(self._place.root):  # so that it suits any machine
            started_as = f"./{os.path.relpath(started_as, self._place.root)}"
        return [*plain, started_as, *mask.spellings]

    def _next_on_path(self, name: str, path: str) -> Path | None:
        """The real program for a mask that has none beneath it."""
        for folder in unique_folders([path]):
            mask = self.masks.by_path.get(folder / name)
            if mask and mask.real:
                return mask.real
            if mask is None and shutil.which(name, path=folder):
                return folder / name
        return None

    def _answer(
        self,
        step: RunningStep,
        server: Server,
        call: Call,
        cwd: Path,
        stdin: str,
        env: dict[str, str],
    ) -> Reply:
        try:
            return server(
                replace(call, stdin=stdin, env=env), step.caller._replace(cwd=cwd, env=env)
            )
        except BaseException as error:  # raised again by the thread that runs the step
            self._place.fail(step, error)
            return Reply(exit_code=127)

    def _not_installed(self, call: Call) -> FatalError:
        advice = self._place.responder.advise(call)
        return UnmockedError(f"`{call.argv[0]}` is not installed on a step's PATH. {advice}")


def _launch_as(name: str, real: Path, arguments: list[str]) -> Launch:
    """Python and git read their own name, which only Bash can set. A script never sees it."""
    bash = shutil.which("bash", path=os.defpath)
    if bash is None:
        return Launch([str(real), *arguments])
    # `-p` keeps Bash from reading the file that BASH_ENV names.
    return Launch([bash, "-pc", 'exec -a "$0" "$@"', name, str(real), *arguments])
