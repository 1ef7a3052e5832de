"""Replaying scenarios on real Lobster.

A scenario is first tried on our engine. It goes to Lobster only if that passed and every call can
be intercepted, so that no real tool is reached. There, Lobster has our shim as its shell.
"""

from __future__ import annotations

import os
import socket
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from lobster_nb import files
from lobster_nb.engine.gates import APPROVER_VARIABLE
from lobster_nb.engine.ports import Caller, Cancel, Command, Reply, Request, Tools
from lobster_nb.errors import BoxError, FatalError, LobsterError, UnmockedError
from lobster_nb.language import js
from lobster_nb.language.yaml import splice
from lobster_nb.language.yaml.document import Node, read_document
from lobster_nb.runs.execution import Execution
from lobster_nb.scenarios.changed_files import by_portable_name
from lobster_nb.scenarios.format import Scenario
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
from lobster_nb.tools.box.levels import WAYS_TO_WALLS, walls_round
from lobster_nb.tools.calls import command_call
from lobster_nb.tools.mocked.tools import MOCK_GATEWAY, MockedTools
from lobster_nb.tools.real.processes import Processes
from lobster_nb.tools.real.tools import entry_path
from lobster_nb.tools.recorded.call_format import read_entries
from lobster_nb.tools.shim import Serve, ShimRequest, ShimServer
from lobster_nb.versions import Lobster

# Real Lobster starts processes for each call, which can take this long on a busy machine.
_MS_FOR_A_CALL = 200
MAX_CALLS = TIME_LIMIT_MS // _MS_FOR_A_CALL


# Lobster does not say which step makes a call, so all of them are logged under this one.
STEP_PATH = ("on Lobster",)
_FLAGS = {"approve": ["--approve", "yes"], "reject": ["--approve", "no"], "cancel": ["--cancel"]}

# Runs Lobster with these words, and with these variables added.
RunLobster = Callable[[list[str], dict[str, str]], Reply]


_SHELL_NAME = "lobster-nb-shell"
_NOT_PLAIN = "a step sets LOBSTER_SHELL, and its value is not written out in place"


def replay_on_lobster(cases: Sequence[PlacedScenario], lobster: Lobster) -> Iterator[Verdict]:
    """A verdict for each case, in order. Up to four run at once, since Lobster starts slowly."""
    cancel = Cancel()
    with ThreadPoolExecutor(min(os.cpu_count() or 1, 4)) as pool:
        try:
            yield from pool.map(lambda case: _verdict(case, lobster, cancel), cases)
        finally:
            cancel.stop(FatalError("The test was stopped."))


def _verdict(case: PlacedScenario, lobster: Lobster, cancel: Cancel) -> Verdict:
    """Try the case on our engine, and repeat it on Lobster if that proved safe."""
    try:
        cancel.check()
        is_too_long = len(case.scenario.calls) > MAX_CALLS
        if is_too_long or case.scenario.expect.checks:  # it still fails if it fails here
            verdict = replay_here(case)
            if verdict.result != "passed":
                return verdict
            if is_too_long:
                return verdict._replace(result="not verified", detail=too_many_calls(case))
        with prepared(case, TrialTools) as (tried, replay):
            verdict = judge(case.scenario, replay, play(tried, case.scenario))
        if verdict.result == "passed":
            verdict = _repeat(case, tried, lobster, cancel)
        return with_execution(verdict, tried)
    except NoResult as error:
        return Verdict("not verified", error.message)
    except LobsterError as error:
        return Verdict("failed", str(error))


def too_many_calls(case: PlacedScenario) -> str:
    calls, seconds = len(case.scenario.calls), TIME_LIMIT_MS // 1000
    return f"its {calls:,} calls would take real Lobster past the limit of {seconds} s"


def _repeat(case: PlacedScenario, tried: Execution, lobster: Lobster, cancel: Cancel) -> Verdict:
    """Play the case on Lobster, in a fresh place of its own, unless something stands in the way."""
    trial, options = tried.tools, tried.options
    assert isinstance(trial, TrialTools)
    caller = Caller(STEP_PATH, options.environment(), {}, options.folder, Cancel())
    failures = RealFailures(case.scenario.calls, trial.commands, caller)
    obstacles = [*trial.obstacles, *failures.obstacles()]
    if any(call.failure for call in case.scenario.calls):
        obstacles.append("one of its calls could not start when it was recorded")
    if case.scenario.cwd and (trial.files or trial.folders - {options.folder}):
        obstacles.append("Lobster's command line cannot set a `cwd` apart from its own folder")
    if obstacles:
        return Verdict("not verified", obstacles[0])

    cancel = cancel.after(TIME_LIMIT_MS, FatalError("Real Lobster did not finish in time."))
    with prepared(case) as (fresh, replay):
        replay.real_commands = None
        try:
            observed = ShimmedLobster(case, fresh, lobster, failures, cancel).play(tried, trial)
        except (UnmockedError, BoxError) as error:
            observed = Observed(error=error)
        finally:
            cancel.stop(InterruptedError())  # a call that was cut short is still waiting
    observed.files = by_portable_name(fresh.history.files, case.root)
    return judge(case.scenario, replay, observed)


class ShimmedLobster:
    """One case on real Lobster, walled into a temporary folder with the project's layout.

    Lobster's shell and the programs that it starts are shims, and its gateway is a local
    server. Both hand each call back to this process, where the tools of an execution that is
    never started answer it from the scenario, or run it in the scenario's own throwaway place.
    So the calls are matched and judged by the same code as in a replay on our engine.
    """

    def __init__(
        self,
        case: PlacedScenario,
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
        self.own_shells: dict[str, str] = {}  # what steps ask for, by the shim that replaces it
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
                _stand_in_gateway(walls.listener(), tools, self._caller({}, folder))
            )
            env = self._environment(url, trial)

            def run_lobster(words: list[str], variables: dict[str, str]) -> Reply:
                caller = Caller(("lobster",), env | variables, {}, folder, self.cancel)
                return Processes(walls.start).run([*self.lobster.argv, *words], caller)

            workflow = self._lay_out(tried, trial, env)
            return _play_on_lobster(self.case.scenario, workflow, run_lobster)

    def _environment(self, url: str, trial: TrialTools) -> dict[str, str]:
        """Lobster's environment, with its shell, programs, gateway and state pointed at ours."""
        shims = self.shims.put_on_path("bin", [_SHELL_NAME, *trial.programs])
        search_path = f"{shims}:{self.env.get('PATH', '')}" if self.lobster.needs_path else shims
        return {
            **self.env,
            **_lobster_variables(self.env, url, self.shims.folder),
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
        texts = {path: self._with_shims_for_shells(text) for path, text in texts.items()}
        if not trial.shells <= set(self.own_shells.values()):
            raise NoResult(_NOT_PLAIN)
        texts = trial.files | texts
        contents = {self._mirrored(path): text for path, text in texts.items()}
        contents |= {entry_path(entry, env, self.mirror): text for entry, text in state.items()}
        files.write_atomically(contents)
        for folder in (options.folder, *trial.folders):
            self._mirrored(folder).mkdir(parents=True, exist_ok=True)
        return self._mirrored(source.path)

    def _with_shims_for_shells(self, text: str) -> str:
        """A step that sets its own LOBSTER_SHELL would miss our shim.

        So each such value becomes a shim of its own, by which we know the shell that the step
        chose. The text is read again, so that none is missed.
        """
        if "LOBSTER_SHELL" not in text:
            return text
        with suppress(LobsterError):  # an anchor was lost, for example
            edits = []
            for node in _shells_in(text):
                name = f"{_SHELL_NAME}-{len(self.own_shells)}"
                shim = os.path.join(self.shims.put_on_path("shells", [name]), name)
                self.own_shells[shim] = js.to_text(node.value)
                edits.append(splice.set_value(node, shim))
            diverted = splice.apply(text, edits)
            if all(js.to_text(node.value) in self.own_shells for node in _shells_in(diverted)):
                return diverted
        raise NoResult(_NOT_PLAIN)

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
        chosen = self.own_shells.get(env.get("LOBSTER_SHELL", ""))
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


class NoResult(LobsterError):
    """Lobster itself broke down, which says nothing about the workflow."""


def _play_on_lobster(scenario: Scenario, workflow: Path, run_lobster: RunLobster) -> Observed:
    """Run the workflow, and resume it with each of the scenario's answers."""
    start = ["run", "--mode", "tool", "--file", str(workflow)]
    envelope = _envelope(run_lobster([*start, "--args-json", js.stringify(scenario.args)], {}))
    observed = Observed()
    for reply in scenario.answers:
        gate = envelope.get("requiresApproval") or envelope.get("requiresInput")
        if not gate:
            break
        observed.gates.append(gate)
        flags = _FLAGS.get(reply.answer) or [f"--response-json={js.stringify(reply.response)}"]
        words = ["resume", "--token", gate["resumeToken"], *flags]
        envelope = _envelope(run_lobster(words, {APPROVER_VARIABLE: reply.by}))
    observed.status, observed.output = envelope.get("status", "error"), envelope.get("output")
    if "error" in envelope:
        observed.error = LobsterError(f"Lobster said: {envelope['error']['message']}")
    return observed


def _envelope(reply: Reply) -> dict[str, js.Value]:
    envelope = js.parse_or_undefined(reply.stdout)
    if not isinstance(envelope, dict):
        raise NoResult(f"Real Lobster gave no result: {(reply.stderr or reply.stdout)[-500:]}")
    return envelope


def _lobster_variables(env: dict[str, str], gateway_url: str, private: Path) -> dict[str, str]:
    """The variables that point Lobster at our gateway, and its state and cache into `private`."""
    gateways = [name for name, value in env.items() if value == MOCK_GATEWAY] or ["OPENCLAW_URL"]
    return {
        **dict.fromkeys(gateways, gateway_url),
        "LOBSTER_STATE_DIR": str(private / "state"),
        "LOBSTER_CACHE_DIR": str(private / "cache"),
    }


@contextmanager
def _stand_in_gateway(listener: socket.socket, tools: Tools, caller: Caller) -> Iterator[str]:
    """Answer Lobster's requests from `tools` on this listening socket, and yield the URL.

    It also plays a model's adapter. A request that has no answer stops the caller.
    """
    serving = caller._replace(cancel=Cancel(caller.cancel))

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            body = js.parse(self.rfile.read(int(self.headers["content-length"])).decode())
            is_tool = self.path == "/tools/invoke"
            request = Request(MOCK_GATEWAY + self.path, body, "gateway" if is_tool else "adapter")
            try:
                status, text = tools.post(request, serving)
            except LobsterError as error:
                return caller.cancel.stop(error)
            except InterruptedError:
                return None
            with suppress(OSError):  # Lobster may have timed the step out
                self.send_response(status)
                self.end_headers()
                self.wfile.write(text.encode())

        def log_message(self, format: str, *args: object) -> None:
            """Requests are judged afterwards, not logged."""

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler, bind_and_activate=False) as server:
        server.socket.close()
        server.socket = listener
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            serving.cancel.stop(InterruptedError())
            server.shutdown()


def _shells_in(text: str) -> list[Node]:
    """Each value once, although an alias may repeat the `env` that holds it."""
    found = {}
    for node in read_document(text).walk():
        if shell := node.entries("env").get("LOBSTER_SHELL"):
            found[shell.start] = shell
    return list(found.values())
