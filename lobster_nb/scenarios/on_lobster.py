"""Replaying scenarios on real Lobster.

A scenario is first replayed on our engine. It goes to Lobster only if that passed and every call
can be intercepted, so that no real tool is reached.
"""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from lobster_nb import files
from lobster_nb.engine.cancel import Cancel
from lobster_nb.engine.ports import Caller, Command, Reply
from lobster_nb.errors import BoxError, FatalError, LobsterError, UnmockedError
from lobster_nb.language.source import Source
from lobster_nb.openclaw.versions import Lobster
from lobster_nb.runs.execution import Execution
from lobster_nb.scenarios.changed_files import by_portable_name
from lobster_nb.scenarios.lobster_runs import (
    STEP_PATH,
    NoResult,
    OwnShells,
    RealFailures,
    TrialTools,
    lobster_variables,
    play_on_lobster,
    stand_in_gateway,
)
from lobster_nb.scenarios.replay import (
    TIME_LIMIT_MS,
    Case,
    Observed,
    Verdict,
    judge,
    play,
    prepared,
    replay_here,
    with_warnings,
)
from lobster_nb.tools.box.levels import WAYS_TO_WALLS, walls_round
from lobster_nb.tools.box.view import system_program
from lobster_nb.tools.calls import Call, command_call
from lobster_nb.tools.mocked.shell import Shell
from lobster_nb.tools.mocked.tools import MOCK_GATEWAY, MockedTools
from lobster_nb.tools.real.processes import SHELL, Processes
from lobster_nb.tools.real.tools import entry_path
from lobster_nb.tools.recorded.call_format import read_entries
from lobster_nb.tools.shim import Launch, Serve, ShimRequest, ShimServer

# Real Lobster inside a scenario's own sandbox, at the real paths and with its own real shell.
#
# To the sandbox, Lobster is one long step. So the masks that serve the mocks on our engine serve
# them here too, and the changed files are found in the same way.


_SHELL_NAME = "lobster-nb-shell"


def with_workflow_seeded(case: Case) -> Case:
    """An export is not written yet. As one of the sandbox's first files, it counts as no change."""
    source, sandbox = case.source, case.scenario.sandbox
    assert source.path and sandbox
    if _is_saved(source):
        return case
    seeded = sandbox.model_copy(update={"files": {**sandbox.files, str(source.path): source.text}})
    return case._replace(scenario=case.scenario.model_copy(update={"sandbox": seeded}))


def _is_saved(source: Source) -> bool:
    assert source.path
    with suppress(LobsterError):
        return files.read_workflow(source.path).text == source.text
    return False


def play_confined(
    case: Case, execution: Execution, lobster: Lobster, failures: RealFailures, cancel: Cancel
) -> Observed:
    """The execution is never started. Only its tools and its options are used."""
    tools, options = execution.tools, execution.options
    assert isinstance(tools, MockedTools)
    assert case.source.path
    caller = Caller(STEP_PATH, options.environment(), {}, options.folder, cancel)
    with ExitStack() as stack:
        placed = stack.enter_context(tools.box.step(caller, tools, may_write=True))
        view, caller = tools.box.view, placed.caller
        assert view
        url = stack.enter_context(stand_in_gateway(view.walls.listener(), tools, caller))
        shell_variables = stack.enter_context(_failing_shell(failures, tools, caller, view.shared))
        private = view.shared / "lobster"
        env = {**caller.env, **lobster_variables(dict(caller.env), url, private), **shell_variables}
        state = read_entries(case.scenario.state)
        files.write_atomically({entry_path(each, env, private): state[each] for each in state})

        def run_lobster(words: list[str], variables: dict[str, str]) -> Reply:
            here = placed._replace(caller=caller._replace(env=env | variables))
            return Shell(tools.box, here, Command([*lobster.argv, *words])).run()

        return play_on_lobster(case.scenario, case.source.path.absolute(), run_lobster)


@contextmanager
def _failing_shell(
    failures: RealFailures, tools: MockedTools, caller: Caller, folder: Path
) -> Iterator[dict[str, str]]:
    """The variables that give Lobster a shell which fails the planned commands, if there are any.

    For every other command it becomes the real shell.
    """
    if not failures.planned:
        yield {}
        return

    def decide(request: ShimRequest) -> Launch | Serve:
        command = Command(script=request.argv[-1])

        def answer(stdin: str, env: dict[str, str]) -> Reply:
            asking = caller._replace(env=env, cwd=request.cwd)
            return tools.serve(command_call(command._replace(stdin=stdin), asking), asking)

        if failures.take_turn(command):
            return Serve(answer)
        return Launch(
            [system_program("env") or "env", "-u", "LOBSTER_SHELL", SHELL, *request.argv[2:]]
        )

    with ShimServer(decide, lambda _, error: caller.cancel.stop(error), folder) as shims:
        yield {"LOBSTER_SHELL": f"{shims.put_on_path('bin', [_SHELL_NAME])}/{_SHELL_NAME}"}


# Real Lobster with our shim as its shell, for a scenario that has no confined sandbox.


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

    def play(self, tried: Execution, trial: TrialTools) -> Observed:
        tools, folder = self.execution.tools, self._mirrored(self.execution.options.folder)
        with ExitStack() as stack:
            stack.enter_context(self.shims)
            stack.callback(self.cancel.stop, InterruptedError())
            walls = walls_round(self.shims.folder, listeners=1)
            if walls is None:
                raise NoResult(f"this machine gives no walls to run Lobster in. {WAYS_TO_WALLS}")
            stack.callback(walls.close)
            if trial.uses_gateway and not walls.lets_us_serve:
                raise NoResult("Lobster's gateway calls need Linux 6.7 or later, or bubblewrap")
            url = stack.enter_context(
                stand_in_gateway(walls.listener(), tools, self._caller({}, folder))
            )
            env = self._environment(url, trial)

            def run_lobster(words: list[str], variables: dict[str, str]) -> Reply:
                caller = Caller(("lobster",), env | variables, {}, folder, self.cancel)
                return Processes(walls.start).run([*self.lobster.argv, *words], caller)

            workflow = self._lay_out(tried, trial, env)
            return play_on_lobster(self.case.scenario, workflow, run_lobster)

    def _environment(self, url: str, trial: TrialTools) -> dict[str, str]:
        """Lobster's environment, with its shell, programs, gateway and state pointed at ours."""
        shims = self.shims.put_on_path("bin", [_SHELL_NAME, *trial.programs])
        search_path = f"{shims}:{self.env.get('PATH', '')}" if self.lobster.needs_path else shims
        return {
            **self.env,
            **lobster_variables(self.env, url, self.shims.folder),
            "PATH": search_path,
            "LOBSTER_SHELL": f"{shims}/{_SHELL_NAME}",
        }

    def _lay_out(self, tried: Execution, trial: TrialTools, env: dict[str, str]) -> Path:
        """Write the state and the files that the trial read. Return the workflow's path."""
        options, source = self.execution.options, self.case.source
        assert source.path
        state = read_entries(self.case.scenario.state)
        texts = {path: child.text for path, child in tried.sub_workflows.items()}
        texts[source.path] = source.text
        texts = {path: self.own_shells.divert(text) for path, text in texts.items()}
        self.own_shells.require(trial.shells)
        texts = trial.files | texts
        contents = {self._mirrored(path): text for path, text in texts.items()}
        contents |= {entry_path(entry, env, self.mirror): text for entry, text in state.items()}
        files.write_atomically(contents)
        for folder in (options.folder, *trial.folders):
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


# Real Lobster starts processes for each call, which can take this long on a busy machine.
_MS_FOR_A_CALL = 200
MAX_CALLS = TIME_LIMIT_MS // _MS_FOR_A_CALL


def replay_on_lobster(cases: Sequence[Case], lobster: Lobster) -> Iterator[Verdict]:
    """A verdict for each case, in order. Up to four run at once, since Lobster starts slowly."""
    cancel = Cancel()
    with ThreadPoolExecutor(min(os.cpu_count() or 1, 4)) as pool:
        try:
            yield from pool.map(lambda case: _verdict(case, lobster, cancel), cases)
        finally:
            cancel.stop(FatalError("The test was stopped."))


def _verdict(case: Case, lobster: Lobster, cancel: Cancel) -> Verdict:
    """Try the case on our engine, and repeat it on Lobster if that proved safe."""
    try:
        cancel.check()
        if len(case.scenario.calls) > MAX_CALLS:
            return _too_long(case)
        with prepared(case, TrialTools) as (tried, replay):
            verdict = judge(case.scenario, replay, play(tried, case.scenario))
        if verdict.result == "passed":
            trial = tried.tools
            assert isinstance(trial, TrialTools)
            if obstacle := next(_obstacles(case, tried, trial, lobster), None):
                verdict = Verdict("not verified", obstacle)
            else:
                verdict = _repeat(case, tried, trial, lobster, cancel)
        return with_warnings(verdict, tried)
    except NoResult as error:
        return Verdict("not verified", error.message)
    except LobsterError as error:
        return Verdict("failed", str(error))


def _too_long(case: Case) -> Verdict:
    """Such a case is not tried on Lobster, but it still fails if it fails here."""
    verdict = replay_here(case)
    if verdict.result != "passed":
        return verdict
    return verdict._replace(result="not verified", detail=too_many_calls(case))


def too_many_calls(case: Case) -> str:
    calls, seconds = len(case.scenario.calls), TIME_LIMIT_MS // 1000
    return f"its {calls:,} calls would take real Lobster past the limit of {seconds} s"


def _repeat(
    case: Case, tried: Execution, trial: TrialTools, lobster: Lobster, cancel: Cancel
) -> Verdict:
    """Play the case on Lobster, in a fresh place of its own."""
    cancel = cancel.after(TIME_LIMIT_MS, FatalError("Real Lobster did not finish in time."))
    if trial.is_confined:
        case = with_workflow_seeded(case)
    failures = _failures(case, tried, trial)
    with prepared(case) as (fresh, replay):
        replay.real_commands = None
        try:
            if trial.is_confined:
                observed = play_confined(case, fresh, lobster, failures, cancel)
            else:
                shimmed = ShimmedLobster(case, fresh, lobster, failures, cancel)
                observed = shimmed.play(tried, trial)
        except (UnmockedError, BoxError) as error:
            observed = Observed(error=error)
        finally:
            cancel.stop(InterruptedError())  # a call that was cut short is still waiting
    observed.files = by_portable_name(fresh.history.files, case.root)
    return judge(case.scenario, replay, observed)


def _failures(case: Case, tried: Execution, trial: TrialTools) -> RealFailures:
    options = tried.options
    caller = Caller(STEP_PATH, options.environment(), {}, options.folder, Cancel())
    return RealFailures(case.scenario.calls, trial.commands, caller)


def _obstacles(case: Case, tried: Execution, trial: TrialTools, lobster: Lobster) -> Iterator[str]:
    """The reasons why this case cannot be faithfully repeated on Lobster."""
    yield from trial.obstacles
    yield from _failures(case, tried, trial).obstacles(is_confined=trial.is_confined)
    if any(call.failure for call in case.scenario.calls):
        yield "one of its calls could not start when it was recorded"
    if case.scenario.cwd and (trial.files or trial.folders - {tried.options.folder}):
        yield "Lobster's command line cannot set a `cwd` apart from its own folder"
    if trial.is_confined and trial.responder.claims(Call("", lobster.argv)):
        yield f"Lobster itself needs `{os.path.basename(lobster.argv[0])}`, which is mocked"
