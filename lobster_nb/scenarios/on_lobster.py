"""Replaying scenarios on real Lobster, with our shim as its shell and a stand-in gateway.

A scenario is first replayed on our engine. It goes to Lobster only if that passed and every call
can be intercepted, so that no real tool is reached.
"""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from lobster_nb import files
from lobster_nb.engine.cancel import Cancel
from lobster_nb.engine.gates import APPROVER_VARIABLE, Answer
from lobster_nb.engine.ports import Caller, Command, Reply, Request, Response
from lobster_nb.errors import FatalError, LobsterError
from lobster_nb.language import js
from lobster_nb.openclaw.installed_lobster import Lobster
from lobster_nb.runs.execution import Execution
from lobster_nb.scenarios.rehearsal import Rehearsal
from lobster_nb.scenarios.replay import TIME_LIMIT_MS, Case, Observed, Verdict, judge, play, prepare
from lobster_nb.tools.mocked.shell.shim import Serve, ShimRequest, ShimServer
from lobster_nb.tools.mocked.tools import MOCK_GATEWAY
from lobster_nb.tools.real.processes import Processes
from lobster_nb.tools.real.tools import entry_path
from lobster_nb.tools.recorded.call_format import read_entries

_SHELL_NAME = "lobster-nb-shell"
_FLAGS = {"approve": ["--approve", "yes"], "reject": ["--approve", "no"], "cancel": ["--cancel"]}


class _NoResult(LobsterError):
    """Lobster itself broke down, which says nothing about the workflow."""


def replay_on_lobster(cases: Sequence[Case], lobster: Lobster) -> Iterator[Verdict]:
    """A verdict for each case, in order. Up to four run at once, since Lobster starts slowly."""
    cancel = Cancel()
    with ThreadPoolExecutor(min(os.cpu_count() or 1, 4)) as pool:
        try:
            yield from pool.map(lambda case: _verdict(case, lobster, cancel), cases)
        finally:
            cancel.stop(FatalError("The test was stopped."))


def _verdict(case: Case, lobster: Lobster, cancel: Cancel) -> Verdict:
    """Rehearse the case on our engine, and repeat it on Lobster if that proved safe."""
    try:
        cancel.check()
        rehearsed, replay = prepare(case, Rehearsal)
        rehearsal = rehearsed.tools
        assert isinstance(rehearsal, Rehearsal)
        verdict = judge(case.scenario, replay, play(rehearsed, case.scenario))
        if verdict.result == "failed":
            return verdict
        if obstacle := next(_obstacles(case, rehearsed, rehearsal), None):
            return Verdict("not verified", obstacle)
        fresh, replay = prepare(case)
        observed = _LobsterReplay(case, fresh, lobster, cancel).play(rehearsed, rehearsal)
        return judge(case.scenario, replay, observed)
    except _NoResult as error:
        return Verdict("not verified", error.message)
    except LobsterError as error:
        return Verdict("failed", str(error))


def _obstacles(case: Case, rehearsed: Execution, rehearsal: Rehearsal) -> Iterator[str]:
    """The reasons why this case cannot be faithfully repeated on Lobster."""
    yield from rehearsal.obstacles
    if any(call.failure for call in case.scenario.calls):
        yield "one of its calls could not start when it was recorded"
    if case.scenario.cwd and (rehearsal.files or rehearsal.folders - {rehearsed.options.folder}):
        yield "Lobster's command line cannot set a `cwd` apart from its own folder"


class _LobsterReplay:
    """One case on real Lobster, in a temporary folder with the project's layout but no tools.

    Lobster's shell and the programs that it starts are shims, and its gateway is a local
    server. Both hand each call back to this process, where the tools of an execution that is
    never started answer it from the scenario. So the calls are matched and judged by the same
    code as in a replay on our engine.
    """

    def __init__(self, case: Case, execution: Execution, lobster: Lobster, cancel: Cancel) -> None:
        self.case = case
        self.execution = execution  # only its tools and options are used
        self.lobster = lobster
        timeout = FatalError("Real Lobster did not finish in time.")
        self.shims = ShimServer(self._decide, cancel.after(TIME_LIMIT_MS, timeout))
        self.mirror = self.shims.folder.resolve() / "files"
        self.env = execution.options.environment()

    def _mirrored(self, path: Path) -> Path:
        """A project path inside the temporary folder. Its whole depth is kept, so `..` works."""
        return self.mirror / os.path.abspath(path).lstrip("/")

    def play(self, rehearsed: Execution, rehearsal: Rehearsal) -> Observed:
        """Run the workflow, and resume it with each of the scenario's answers."""
        with self.shims, _gateway(self._post, self.shims) as url:
            env = self._environment(url, rehearsal)
            workflow = self._lay_out(rehearsed, rehearsal, env)
            start = ["run", "--mode", "tool", "--file", str(workflow)]
            envelope = self._lobster(
                [*start, "--args-json", js.stringify(self.case.scenario.args)], env
            )
            observed = Observed()
            for reply in self.case.scenario.answers:
                if not (gate := envelope.get("requiresApproval") or envelope.get("requiresInput")):
                    break
                observed.gates.append(gate)
                words = ["resume", "--token", gate["resumeToken"], *_flags(reply.as_answer)]
                envelope = self._lobster(words, env | {APPROVER_VARIABLE: reply.by})
        observed.status, observed.output = envelope.get("status", "error"), envelope.get("output")
        if "error" in envelope:
            observed.error = LobsterError(f"Lobster said: {envelope['error']['message']}")
        return observed

    def _environment(self, url: str, rehearsal: Rehearsal) -> dict[str, str]:
        """Lobster's environment, with its shell, programs, gateway and state pointed at ours."""
        shims = self.shims.put_on_path("bin", [_SHELL_NAME, *rehearsal.programs])
        env = dict(self.env)
        for name, value in self.env.items():
            if value == MOCK_GATEWAY:
                env[name] = url
        if MOCK_GATEWAY not in self.env.values():
            env["OPENCLAW_URL"] = url
        search_path = shims
        if self.lobster.needs_path:
            search_path = f"{shims}:{self.env.get('PATH', '')}"
        return {
            **env,
            "PATH": search_path,
            "LOBSTER_SHELL": f"{shims}/{_SHELL_NAME}",
            "LOBSTER_STATE_DIR": str(self.shims.folder / "state"),
            "LOBSTER_CACHE_DIR": str(self.shims.folder / "cache"),
        }

    def _lay_out(self, rehearsed: Execution, rehearsal: Rehearsal, env: dict[str, str]) -> Path:
        """Write the state and the files that the rehearsal read. Return the workflow's path."""
        options, source = self.execution.options, self.case.source
        assert source.path
        state = read_entries(self.case.scenario.state)
        texts = {path: child.text for path, child in rehearsed.sub_workflows.items()}
        texts |= {**rehearsal.files, source.path: source.text}
        contents = {self._mirrored(path): text for path, text in texts.items()}
        contents |= {entry_path(entry, env, self.mirror): text for entry, text in state.items()}
        files.write_atomically(contents)
        for folder in (options.folder, *rehearsal.folders):
            self._mirrored(folder).mkdir(parents=True, exist_ok=True)
        return self._mirrored(source.path)

    def _lobster(self, words: list[str], env: dict[str, str]) -> dict[str, js.Value]:
        """Run one Lobster command, and return its envelope."""
        folder = self._mirrored(self.execution.options.folder)
        caller = Caller(("lobster",), env, {}, folder, self.shims.cancel)
        reply = Processes().run([*self.lobster.argv, *words], caller)
        if not isinstance(envelope := js.parse_or_undefined(reply.stdout), dict):
            raise _NoResult(f"Real Lobster gave no result: {(reply.stderr or reply.stdout)[-500:]}")
        return envelope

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
        env = {name: value for name, value in env.items() if name != "LOBSTER_SHELL"} | ours
        return Caller(("on Lobster",), env, {}, cwd, self.shims.cancel)

    def _decide(self, request: ShimRequest) -> Serve:
        """Serve every call that reaches a shim. None is let through to a real program."""

        def answer(stdin: str, env: dict[str, str]) -> Reply:
            if request.argv[0] == _SHELL_NAME:
                command = Command(script=request.argv[-1])
            else:
                command = Command(request.argv)
            return self.execution.tools.execute(
                command._replace(stdin=stdin), self._caller(env, request.cwd)
            )

        return Serve(answer)

    def _post(self, path: str, body: js.Value) -> Response:
        """Answer a request to the stand-in gateway, which also plays a model's adapter."""
        if path == "/tools/invoke":
            request = Request(MOCK_GATEWAY + path, body, "gateway")
        else:
            request = Request(MOCK_GATEWAY + path, body, "adapter")
        return self.execution.tools.post(request, self._caller({}, self.mirror))


def _flags(answer: Answer) -> list[str]:
    """The answer as flags of `lobster resume`."""
    return _FLAGS.get(answer.kind) or [f"--response-json={js.stringify(answer.response)}"]


@contextmanager
def _gateway(post: Callable[[str, js.Value], Response], shims: ShimServer) -> Iterator[str]:
    """Serve `post` on a free local port, and yield its URL."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            body = js.parse(self.rfile.read(int(self.headers["content-length"])).decode())
            try:
                status, text = post(self.path, body)
            except (LobsterError, InterruptedError) as error:
                return shims.cancel.stop(error)
            with suppress(OSError):  # Lobster may have timed the step out
                self.send_response(status)
                self.end_headers()
                self.wfile.write(text.encode())

        def log_message(self, format: str, *args: object) -> None:
            """Requests are judged afterwards, not logged."""

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
