"""Replaying scenarios on real Lobster.

A scenario is first tried on our engine, and goes to Lobster only if that passed and Lobster can
play it faithfully. There it runs through the API that OpenClaw's plugin uses, in a Node process
that all scenarios share. Every program and request comes back to Python, so none reaches a real tool.
"""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from pathlib import Path

from lobster_nb import files
from lobster_nb.engine.gates import APPROVER_VARIABLE
from lobster_nb.engine.ports import Caller, Cancel, Command, Reply, Request, Response
from lobster_nb.errors import BoxError, FatalError, LobsterError, UnmockedError
from lobster_nb.language import js
from lobster_nb.runs.execution import Execution
from lobster_nb.scenarios.changed_files import by_portable_name
from lobster_nb.scenarios.lobster_process import (
    LobsterProcess,
    Message,
    NoResult,
    Play,
    shared_process,
)
from lobster_nb.scenarios.lobster_runs import RealFailures, TrialTools
from lobster_nb.scenarios.replay import (
    TIME_LIMIT_MS,
    Observed,
    PlacedScenario,
    Verdict,
    judge,
    play,
    prepared,
    replay_here,
    with_execution,
)
from lobster_nb.tools.calls import command_call
from lobster_nb.tools.mocked.tools import MOCK_GATEWAY, MockedTools
from lobster_nb.tools.real.tools import entry_path, login_shell
from lobster_nb.tools.recorded.call_format import read_entries
from lobster_nb.tools.shim import Serve, ShimRequest, ShimServer
from lobster_nb.versions import Lobster

# Real Lobster starts processes for each call, which can take this long on a busy machine.
_MS_FOR_A_CALL = 200
MAX_CALLS = TIME_LIMIT_MS // _MS_FOR_A_CALL

# Lobster does not say which step makes a call, so all of them are logged under this one.
STEP_PATH = ("on Lobster",)
_AT_ONCE = 4  # even on one core, since a scenario may sit through a timeout or a retry's delay
_ANSWERS = {
    "approve": {"approved": True},
    "reject": {"approved": False},
    "cancel": {"cancel": True},
}
_GATEWAY_VARIABLES = {"OPENCLAW_URL", "CLAWD_URL"}
_SET_BY_THE_SHIM = ("PWD", "OLDPWD", "SHLVL", "_")


def replay_on_lobster(placed: Sequence[PlacedScenario], lobster: Lobster) -> Iterator[Verdict]:
    """A verdict for each scenario, in order. Several threads may call this at once."""
    cancel = Cancel()
    with ThreadPoolExecutor(_AT_ONCE) as pool:
        try:
            yield from pool.map(lambda each: _verdict(each, lobster, cancel), placed)
        finally:
            cancel.stop(FatalError("The test was stopped."))


def too_many_calls(placed: PlacedScenario) -> str:
    calls, seconds = len(placed.scenario.calls), TIME_LIMIT_MS // 1000
    return f"its {calls:,} calls would take real Lobster past the limit of {seconds} s"


def _verdict(placed: PlacedScenario, lobster: Lobster, cancel: Cancel) -> Verdict:
    """Try the scenario on our engine, and repeat it on Lobster if that passed."""
    try:
        cancel.check()
        is_too_long = len(placed.scenario.calls) > MAX_CALLS
        if is_too_long or placed.scenario.expect.checks:  # it still fails if it fails here
            verdict = replay_here(placed)
            if verdict.result != "passed":
                return verdict
            if is_too_long:
                return verdict._replace(result="not verified", detail=too_many_calls(placed))
        with prepared(placed, TrialTools) as (tried, replay):
            verdict = judge(placed.scenario, replay, play(tried, placed.scenario))
        if verdict.result == "passed":
            verdict = _repeat(placed, tried, lobster, cancel)
        return with_execution(verdict, tried)
    except NoResult as error:
        return Verdict("not verified", error.message)
    except LobsterError as error:
        return Verdict("failed", str(error))


def _repeat(placed: PlacedScenario, tried: Execution, lobster: Lobster, cancel: Cancel) -> Verdict:
    """Play the scenario in the shared process, and if it does not pass there, in one of its own.

    Another scenario may have crashed the shared process, or kept it busy. And Lobster remembers a
    few things for as long as it runs, such as the `$id` of a model's schema. None of that may be
    blamed on this scenario, so only a fresh process can fail it.
    """
    process = shared_process(lobster)
    with suppress(NoResult):
        verdict = _play_in(process, placed, tried, lobster, cancel)
        if verdict.result != "failed":
            return verdict
    with closing(LobsterProcess(lobster)) as process:
        return _play_in(process, placed, tried, lobster, cancel)


def _play_in(
    process: LobsterProcess,
    placed: PlacedScenario,
    tried: Execution,
    lobster: Lobster,
    cancel: Cancel,
) -> Verdict:
    """Play the scenario once, with fresh tools, unless something stands in the way."""
    trial, options = tried.tools, tried.options
    assert isinstance(trial, TrialTools)
    caller = Caller(STEP_PATH, options.environment(), {}, options.folder, Cancel())
    failures = RealFailures(placed.scenario.calls, trial.commands, caller)
    obstacles = [*trial.obstacles, *failures.obstacles()]
    if any(call.failure for call in placed.scenario.calls):
        obstacles.append("one of its calls could not start when it was recorded")
    if obstacles:
        return Verdict("not verified", obstacles[0])

    cancel = cancel.after(TIME_LIMIT_MS, FatalError("Real Lobster did not finish in time."))
    with prepared(placed) as (fresh, replay):
        replay.real_commands = None
        try:
            shimmed = ShimmedLobster(placed, fresh, trial, failures, lobster, process, cancel)
            observed = shimmed.play(tried)
        except (UnmockedError, BoxError) as error:
            observed = Observed(error=error)
    observed.files = by_portable_name(fresh.history.files, placed.root)
    return judge(placed.scenario, replay, observed)


class ShimmedLobster:
    """One scenario on real Lobster.

    It has a temporary folder of its own, which holds its state, its cache and a *mirror*: the files
    that Lobster itself reads, laid out as in the project.

    Each program that Lobster starts is our shim, and each request goes to our stand-in for the
    gateway. Both hand the call to the tools of an execution that is never started. Those answer it
    from the scenario, or run it in the scenario's own throwaway place. So the calls are matched and
    judged by the same code as in a replay on our engine.
    """

    def __init__(
        self,
        placed: PlacedScenario,
        execution: Execution,
        trial: TrialTools,
        failures: RealFailures,
        lobster: Lobster,
        process: LobsterProcess,
        cancel: Cancel,
    ) -> None:
        assert isinstance(execution.tools, MockedTools)
        self.placed = placed
        self.tools, self.options = execution.tools, execution.options
        self.trial = trial
        self.failures = failures
        self.lobster = lobster
        self.process = process
        self.cancel = Cancel(cancel)
        if not process.is_usable:
            raise NoResult("Real Lobster was stopped.")
        self.shims = ShimServer(
            self._decide, lambda _, error: self.cancel.stop(error), process.folder
        )
        self.mirror = self.shims.folder / "files"
        self.env = self.options.environment()
        # What Lobster gets beside the scenario's own variables.
        self.added = {
            "LOBSTER_STATE_DIR": str(self.shims.folder / "state"),
            "LOBSTER_CACHE_DIR": str(self.shims.folder / "cache"),
        }
        if MOCK_GATEWAY not in self.env.values() and not _GATEWAY_VARIABLES & self.env.keys():
            self.added["OPENCLAW_URL"] = MOCK_GATEWAY

    def play(self, tried: Execution) -> Observed:
        with ExitStack() as stack:
            stack.enter_context(self.shims)
            stack.callback(self.cancel.stop, InterruptedError())  # a call may still be waiting
            workflow = self._lay_out(tried)
            root, shim = self._mirrored(self.options.root), self.shims.shim_argv
            opened = stack.enter_context(self.process.play(root, shim, self._post, self.cancel))
            return self._run_and_resume(opened, workflow)

    def _mirrored(self, path: Path) -> Path:
        """A project path inside the mirror. Its whole depth is kept, so `..` works."""
        return self.mirror / os.path.abspath(path).lstrip("/")

    def _lay_out(self, tried: Execution) -> Path:
        """Write the state, and the files that the trial read. Return the workflow's path."""
        source = self.placed.source
        assert source.path
        children = {path: child.text for path, child in tried.sub_workflows.items()}
        texts = {**self.trial.files, **children, source.path: source.text}
        contents = {self._mirrored(path): text for path, text in texts.items()}
        for entry, text in read_entries(self.placed.scenario.state).items():
            contents[entry_path(entry, self.added, self.mirror)] = text
        with files.explained("write", self.mirror):
            for folder in (self.options.folder, *self.trial.folders):
                self._mirrored(folder).mkdir(parents=True, exist_ok=True)
            for path, text in contents.items():
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(js.well_formed(text).encode())
        return self._mirrored(source.path)

    def _run_and_resume(self, opened: Play, workflow: Path) -> Observed:
        """Run the workflow, and resume it with each of the scenario's answers."""
        scenario, env = self.placed.scenario, self.env | self.added
        cwd = self._mirrored(self.options.folder)
        envelope = opened.ask({"filePath": str(workflow), "args": scenario.args}, env, cwd)
        observed = Observed()
        for reply in scenario.answers:
            gate = envelope.get("requiresApproval") or envelope.get("requiresInput")
            if not gate:
                break
            observed.gates.append(gate)
            answer: Message = _ANSWERS.get(reply.answer) or {"response": reply.response}
            request = {"token": gate["resumeToken"], **answer}
            envelope = opened.ask(request, env | {APPROVER_VARIABLE: reply.by}, cwd)
        observed.status, observed.output = envelope.get("status", "error"), envelope.get("output")
        if "error" in envelope:
            observed.error = LobsterError(f"Lobster said: {envelope['error']['message']}")
        return observed

    # The calls that come back.

    def _decide(self, request: ShimRequest) -> Serve:
        """Serve every call that reaches the shim. None is let through to a real program."""

        def answer(stdin: str, env: dict[str, str]) -> Reply:
            command = self._command(request.argv, env)._replace(stdin=stdin)
            caller = self._caller(env, request.cwd)
            if self.failures.take_turn(command):
                return self.tools.serve(command_call(command, caller), caller)
            return self.tools.execute(command, caller)

        return Serve(answer)

    def _command(self, argv: list[str], env: dict[str, str]) -> Command:
        """The command that our engine would make, where Lobster starts these words."""
        if tuple(argv) in self.trial.started:  # even `exec /bin/sh -lc TEXT`
            return Command(argv)
        if argv[0] == login_shell("", env)[0]:
            return Command(script=argv[-1])
        if argv[0] == self.lobster.node:  # Lobster runs a GOG_BIN script with its own Node
            return Command(["node", *argv[1:]])
        return Command(argv)

    def _caller(self, env: dict[str, str], cwd: Path) -> Caller:
        """Undo the mirror and our own variables, so that a call looks as it would on our engine."""
        if cwd.is_relative_to(self.mirror):
            cwd = "/" / cwd.relative_to(self.mirror)
        inherited = self.env | self.added
        declared = {
            name: value
            for name, value in env.items()
            if value != inherited.get(name) and name not in (*_SET_BY_THE_SHIM, APPROVER_VARIABLE)
        }
        return Caller(STEP_PATH, self.env | declared, declared, cwd, self.cancel)

    def _post(self, url: str, body: js.Value) -> Response | None:
        """Play the gateway, or a model's adapter. A request that has no answer stops the play."""
        request = Request(url, body, "gateway" if url.endswith("/tools/invoke") else "adapter")
        try:
            return self.tools.post(request, self._caller({}, self.options.folder))
        except Exception as error:  # raised again by the thread that waits for Lobster
            self.cancel.stop(error)
            return None
