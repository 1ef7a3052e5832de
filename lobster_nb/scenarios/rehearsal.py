"""Watching a replay on our engine, to learn whether it is safe to repeat on real Lobster."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from lobster_nb.engine.cancel import Cancel
from lobster_nb.engine.ports import Caller, Command, Entry, Reply, Request, Response
from lobster_nb.engine.stages.triage import PROMPT as TRIAGE_PROMPT
from lobster_nb.language.shell.script import BUILTINS
from lobster_nb.scenarios.format import LOCATIONS
from lobster_nb.scenarios.own_shells import is_bash
from lobster_nb.scenarios.real_failures import Rehearsed
from lobster_nb.tools.calls import CallLog, command_call, script_of
from lobster_nb.tools.mocked.tools import MOCK_GATEWAY, MockedTools
from lobster_nb.tools.recorded.replay import Replay
from lobster_nb.tools.shim import OWN_PROGRAMS

_MAX_WAIT_SECONDS = 15


class Rehearsal(MockedTools):
    """Tools that note what Lobster would need, and what we could not intercept there.

    On our engine every call passes through these methods. On Lobster we can catch only what
    goes through its shell, its PATH or our gateway, and in a confined sandbox what meets a mask.
    Each method answers as usual, and adds to `obstacles` if its call would behave differently.
    """

    def __init__(self, log: CallLog, **settings: Any) -> None:
        super().__init__(log, **settings)
        self.programs: set[str] = set()  # started with no shell
        self.folders: set[Path] = set()
        self.files: dict[Path, str] = {}
        self.commands: list[Rehearsed] = []
        self.shells: set[str] = set()  # each Bash that the workflow asked for
        self.obstacles: list[str] = []
        self.is_confined = self.sandbox_level == "confined" and self.responder.sandbox is not None
        self.uses_gateway = False
        self._waited = 0.0

    def _note(self, caller: Caller, *variables: str) -> None:
        """Note the step's folder, and any variable it sets that would lead Lobster elsewhere."""
        self.folders.add(caller.cwd)
        for name in caller.declared:
            if self.is_confined and name == "LOBSTER_SHELL":  # any shell meets the masks
                continue
            if name == "LOBSTER_SHELL" and is_bash(caller.declared[name]):
                self.shells.add(caller.declared[name])
            elif name in variables or LOCATIONS.fullmatch(name):
                self.obstacles.append(f"step `{caller.path[-1]}` sets {name}")

    def execute(self, command: Command, caller: Caller) -> Reply:
        assert isinstance(self.responder, Replay)
        fails = self.responder.fails(command_call(command, caller))
        self.commands.append(Rehearsed(command, caller, fails))
        if self.is_confined:
            return self._execute_confined(command, caller)
        if command.argv:  # with its own PATH, a step would miss our shims
            self._note(caller, "PATH")
        else:
            self._note(caller)
        self.programs.update(command.argv[:1])
        is_node_script = command.argv[:1] == ["node"] and command.argv[2:3] == ["gmail"]
        if is_node_script or "/" in "".join(command.argv[:1]):
            self.obstacles.append(f"`{command.argv[0]}` is started by its path, with no shell")
        return super().execute(command, caller)

    def _execute_confined(self, command: Command, caller: Caller) -> Reply:
        """There Lobster has its real shell, so only a program can be mocked, and no shell text."""
        self._note(caller)
        call, step = command_call(command, caller), caller.path[-1]
        assert isinstance(self.responder, Replay)
        is_mocked = self.responder.replaces(call) or self.responder.claims(call)
        if is_mocked and not self.responder.fails(call):
            program = call.argv[0]
            if script_of(call):
                self.obstacles.append(f"step `{step}` is mocked whole")
            elif program in BUILTINS or Path(program).name in OWN_PROGRAMS:
                self.obstacles.append(f"`{program}` cannot be mocked in Lobster's own shell")
        return super().execute(command, caller)

    def post(self, request: Request, caller: Caller) -> Response:
        self._note(caller)
        self.uses_gateway = True
        if not request.url.startswith(f"{MOCK_GATEWAY}/"):
            self.obstacles.append(f"step `{caller.path[-1]}` names its own gateway")
        if TRIAGE_PROMPT in str(request.body):
            self.obstacles.append("`email.triage --llm` words its prompt differently there")
        return super().post(request, caller)

    def stand_in(self, stdin: str, caller: Caller) -> Reply | None:
        if (reply := super().stand_in(stdin, caller)) is not None:
            self.obstacles.append(
                f"step `{caller.path[-1]}` is mocked as a whole, and is not a shell command"
            )
        return reply

    def load(self, entry: Entry, caller: Caller) -> str | None:
        self._note(caller)
        return super().load(entry, caller)

    def save(self, entry: Entry, text: str, caller: Caller) -> None:
        self._note(caller)
        super().save(entry, text, caller)

    def swap(self, entry: Entry, text: str, caller: Caller) -> str | None:
        self._note(caller)
        return super().swap(entry, text, caller)

    def read_file(self, path: Path) -> str:
        self.files[path] = super().read_file(path)
        return self.files[path]

    def sleep(self, seconds: float, cancel: Cancel) -> None:
        """Count the wait without waiting. Real Lobster would sit through it."""
        self.clock.skip(seconds)
        self._waited += seconds
        if self._waited > _MAX_WAIT_SECONDS:
            self.obstacles.append(f"it would wait over {_MAX_WAIT_SECONDS} s between attempts")
