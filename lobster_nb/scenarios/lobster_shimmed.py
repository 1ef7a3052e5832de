"""Real Lobster with our shim as its shell, for a scenario that has no confined sandbox."""

from __future__ import annotations

import os
from contextlib import ExitStack
from pathlib import Path

from lobster_nb import files
from lobster_nb.engine.cancel import Cancel
from lobster_nb.engine.ports import Caller, Command, Reply
from lobster_nb.openclaw.installed_lobster import Lobster
from lobster_nb.runs.execution import Execution
from lobster_nb.scenarios.lobster_commands import (
    STEP_PATH,
    NoResult,
    lobster_variables,
    play_on_lobster,
    stand_in_gateway,
)
from lobster_nb.scenarios.own_shells import OwnShells
from lobster_nb.scenarios.real_failures import RealFailures
from lobster_nb.scenarios.rehearsal import Rehearsal
from lobster_nb.scenarios.replay import Case, Observed
from lobster_nb.tools.box.levels import WAYS_TO_WALLS, walls_round
from lobster_nb.tools.calls import command_call
from lobster_nb.tools.mocked.tools import MOCK_GATEWAY, MockedTools
from lobster_nb.tools.real.processes import Processes
from lobster_nb.tools.real.tools import entry_path
from lobster_nb.tools.recorded.call_format import read_entries
from lobster_nb.tools.shim import Serve, ShimRequest, ShimServer

_SHELL_NAME = "lobster-nb-shell"


class ShimmedLobster:
    """One case on real Lobster, walled into a temporary folder with the project's layout.

    Lobster's shell and the programs that it starts are shims, and its gateway is a local
    server. Both hand each call back to this process, where the tools of an execution that is
    never started answer it from the scenario, or run it in the scenario's own throwaway place.
    So the calls are matched and judged by the same code as in a replay on our engine.
    """

    def __init__(
        self,
        case: Case,
        execution: Execution,
        lobster: Lobster,
        failures: RealFailures,
        cancel: Cancel,
    ) -> None:
        self.case = case
        self.execution = execution  # only its tools and options are used
        self.lobster = lobster
        self.cancel = Cancel(cancel)
        self.shims = ShimServer(self._decide, lambda _, error: self.cancel.stop(error))
        self.failures = failures
        self.own_shells = OwnShells(self.shims, _SHELL_NAME)
        self.mirror = self.shims.folder / "files"
        self.env = execution.options.environment()

    def _mirrored(self, path: Path) -> Path:
        """A project path inside the temporary folder. Its whole depth is kept, so `..` works."""
        return self.mirror / os.path.abspath(path).lstrip("/")

    def play(self, rehearsed: Execution, rehearsal: Rehearsal) -> Observed:
        tools, folder = self.execution.tools, self._mirrored(self.execution.options.folder)
        with ExitStack() as stack:
            stack.enter_context(self.shims)
            stack.callback(self.cancel.stop, InterruptedError())
            walls = walls_round(self.shims.folder, listeners=1)
            if walls is None:
                raise NoResult(f"this machine gives no walls to run Lobster in. {WAYS_TO_WALLS}")
            stack.callback(walls.close)
            if rehearsal.uses_gateway and not walls.lets_us_serve:
                raise NoResult("Lobster's gateway calls need Linux 6.7 or later, or bubblewrap")
            url = stack.enter_context(
                stand_in_gateway(walls.listener(), tools, self._caller({}, folder))
            )
            env = self._environment(url, rehearsal)

            def run_lobster(words: list[str], variables: dict[str, str]) -> Reply:
                caller = Caller(("lobster",), env | variables, {}, folder, self.cancel)
                return Processes(walls.start).run([*self.lobster.argv, *words], caller)

            workflow = self._lay_out(rehearsed, rehearsal, env)
            return play_on_lobster(self.case.scenario, workflow, run_lobster)

    def _environment(self, url: str, rehearsal: Rehearsal) -> dict[str, str]:
        """Lobster's environment, with its shell, programs, gateway and state pointed at ours."""
        shims = self.shims.put_on_path("bin", [_SHELL_NAME, *rehearsal.programs])
        search_path = shims
        if self.lobster.needs_path:
            search_path = f"{shims}:{self.env.get('PATH', '')}"
        return {
            **self.env,
            **lobster_variables(self.env, url, self.shims.folder),
            "PATH": search_path,
            "LOBSTER_SHELL": f"{shims}/{_SHELL_NAME}",
        }

    def _lay_out(self, rehearsed: Execution, rehearsal: Rehearsal, env: dict[str, str]) -> Path:
        """Write the state and the files that the rehearsal read. Return the workflow's path."""
        options, source = self.execution.options, self.case.source
        assert source.path
        state = read_entries(self.case.scenario.state)
        texts = {path: child.text for path, child in rehearsed.sub_workflows.items()}
        texts[source.path] = source.text
        texts = {path: self.own_shells.divert(text) for path, text in texts.items()}
        self.own_shells.require(rehearsal.shells)
        texts = rehearsal.files | texts
        contents = {self._mirrored(path): text for path, text in texts.items()}
        contents |= {entry_path(entry, env, self.mirror): text for entry, text in state.items()}
        files.write_atomically(contents)
        for folder in (options.folder, *rehearsal.folders):
            self._mirrored(folder).mkdir(parents=True, exist_ok=True)
        return self._mirrored(source.path)

    def _caller(self, env: dict[str, str], cwd: Path) -> Caller:
        """Undo the mirror and the shims, so a call looks as it would on our engine."""
        # Filters such as `cat` read the real project, as they do on our engine.
        if cwd.is_relative_to(self.mirror):
            cwd = "/" / cwd.relative_to(self.mirror)
        ours = {
            name: value
            for name, value in self.env.items()
            if name == "PATH" or value == MOCK_GATEWAY
        }
        chosen = self.own_shells.chosen.get(env.get("LOBSTER_SHELL", ""))
        if chosen is not None:
            ours["LOBSTER_SHELL"] = chosen
        env = {name: value for name, value in env.items() if name != "LOBSTER_SHELL"} | ours
        return Caller(STEP_PATH, env, {}, cwd, self.cancel)

    def _decide(self, request: ShimRequest) -> Serve:
        """Serve every call that reaches a shim. None is let through to a real program."""

        def answer(stdin: str, env: dict[str, str]) -> Reply:
            argv = request.argv[1:]  # past the word that says how it was found
            command = Command(script=argv[-1]) if argv[0].startswith(_SHELL_NAME) else Command(argv)
            command, caller = command._replace(stdin=stdin), self._caller(env, request.cwd)
            tools = self.execution.tools
            assert isinstance(tools, MockedTools)
            if self.failures.take_turn(command):
                return tools.serve(command_call(command, caller), caller)
            return tools.execute(command, caller)

        return Serve(answer)
