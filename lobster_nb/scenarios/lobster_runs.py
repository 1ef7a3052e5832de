"""Taking real Lobster through one scenario, wherever it runs."""

from __future__ import annotations

import os
import shlex
import socket
import threading
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any, NamedTuple

from lobster_nb.engine.cancel import Cancel
from lobster_nb.engine.gates import APPROVER_VARIABLE, Answer
from lobster_nb.engine.ports import Caller, Command, Entry, Reply, Request, Response, Tools
from lobster_nb.engine.stages.mail import PROMPT as TRIAGE_PROMPT
from lobster_nb.errors import LobsterError
from lobster_nb.language import js
from lobster_nb.language.shell.programs import system_name
from lobster_nb.language.shell.script import BUILTINS
from lobster_nb.language.yaml import splice
from lobster_nb.language.yaml.document import read_document
from lobster_nb.language.yaml.nodes import Node
from lobster_nb.scenarios.format import LOCATIONS, Scenario
from lobster_nb.scenarios.replay import Observed
from lobster_nb.tools.box.view import system_program
from lobster_nb.tools.calls import CallLog, command_call, script_of
from lobster_nb.tools.mocked.tools import MOCK_GATEWAY, MockedTools
from lobster_nb.tools.recorded.call_format import StoredCall, heading
from lobster_nb.tools.recorded.replay import Replay
from lobster_nb.tools.recorded.wildcards import fits
from lobster_nb.tools.shim import OWN_PROGRAMS, ShimServer

# Lobster does not say which step makes a call, so all of them are logged under this one.
STEP_PATH = ("on Lobster",)
_FLAGS = {"approve": ["--approve", "yes"], "reject": ["--approve", "no"], "cancel": ["--cancel"]}

# Runs Lobster with these words, and with these variables added.
RunLobster = Callable[[list[str], dict[str, str]], Reply]


class NoResult(LobsterError):
    """Lobster itself broke down, which says nothing about the workflow."""


def play_on_lobster(scenario: Scenario, workflow: Path, run_lobster: RunLobster) -> Observed:
    """Run the workflow, and resume it with each of the scenario's answers."""
    start = ["run", "--mode", "tool", "--file", str(workflow)]
    envelope = _envelope(run_lobster([*start, "--args-json", js.stringify(scenario.args)], {}))
    observed = Observed()
    for reply in scenario.answers:
        gate = envelope.get("requiresApproval") or envelope.get("requiresInput")
        if not gate:
            break
        observed.gates.append(gate)
        words = ["resume", "--token", gate["resumeToken"], *_flags(reply.as_answer)]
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


def _flags(answer: Answer) -> list[str]:
    """The answer as flags of `lobster resume`."""
    return _FLAGS.get(answer.kind) or [f"--response-json={js.stringify(answer.response)}"]


def lobster_variables(env: dict[str, str], gateway_url: str, private: Path) -> dict[str, str]:
    """The variables that point Lobster at our gateway, and its state and cache into `private`."""
    gateways = [name for name, value in env.items() if value == MOCK_GATEWAY] or ["OPENCLAW_URL"]
    return {
        **dict.fromkeys(gateways, gateway_url),
        "LOBSTER_STATE_DIR": str(private / "state"),
        "LOBSTER_CACHE_DIR": str(private / "cache"),
    }


@contextmanager
def stand_in_gateway(listener: socket.socket, tools: Tools, caller: Caller) -> Iterator[str]:
    """Answer Lobster's requests from `tools` on this listening socket, and yield the URL.

    It also plays a model's adapter. A request that has no answer stops the caller.
    """
    serving = caller._replace(cancel=Cancel(caller.cancel))

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            body = js.parse(self.rfile.read(int(self.headers["content-length"])).decode())
            if self.path == "/tools/invoke":
                request = Request(MOCK_GATEWAY + self.path, body, "gateway")
            else:
                request = Request(MOCK_GATEWAY + self.path, body, "adapter")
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


# Making a command that runs a real program fail on Lobster, as it did in the trial.
#
# Lobster does not say which step starts a command. So the trial lists its commands, and on
# Lobster those that are like a failed one take their turns: the third fails if the third did.


class TriedCommand(NamedTuple):
    """One command of a trial."""

    command: Command
    caller: Caller
    was_failed: bool


class RealFailures:
    """Says of each command, as Lobster starts it, whether it is one to fail."""

    def __init__(
        self, calls: Sequence[StoredCall], tried: Sequence[TriedCommand], caller: Caller
    ) -> None:
        self.planned = [each for each in calls if each.replaces_real]
        self._caller = caller
        self._texts = {_text_of(each.command) for each in tried if each.was_failed}
        self._turns = [each for each in tried if self._is_like_a_failed_one(each.command)]
        self._lock = threading.Lock()

    def _is_like_a_failed_one(self, command: Command) -> bool:
        """Its text may differ from run to run, where the stored call has a wildcard."""
        if _text_of(command) in self._texts:
            return True
        called = heading(command_call(command, self._caller))
        return any(fits(heading(each.call), called) for each in self.planned)

    def take_turn(self, command: Command) -> bool:
        with self._lock:
            if self._turns and self._is_like_a_failed_one(command):
                return self._turns.pop(0).was_failed
        return False

    def obstacles(self, *, is_confined: bool) -> Iterator[str]:
        is_concurrent = any(each.concurrent for each in self.planned)
        for command, caller, was_failed in self._turns:
            if is_concurrent and not was_failed:
                yield "a command that fails in a parallel branch also runs in another step"
            elif is_confined and command.script is None:
                yield f"`{command.argv[0]}` should fail, but is started with no shell"
            elif is_confined and "LOBSTER_SHELL" in caller.declared:
                yield f"step `{caller.path[-1]}` should fail, but sets LOBSTER_SHELL"


def _text_of(command: Command) -> str:
    return command.script or shlex.join(command.argv)


# Catching the commands of a step that sets its own LOBSTER_SHELL, outside a confined sandbox.
#
# Lobster would start that shell, and miss our shim. So in the temporary copy of the workflow each
# such value becomes a shim of its own, by which we know the shell that the step chose.


_VARIABLE = "LOBSTER_SHELL"
_NOT_PLAIN = f"a step sets {_VARIABLE}, and its value is not written out in place"


def is_bash(shell: str) -> bool:
    """Whether this is an installed Bash, whose text our engine runs in that same shell."""
    return system_name(shell) == "bash" and system_program(shell) is not None


class OwnShells:
    def __init__(self, shims: ShimServer, name: str) -> None:
        self._shims = shims
        self._name = name
        self.chosen: dict[str, str] = {}  # what the workflow says, by the shim that replaces it

    def divert(self, text: str) -> str:
        """The workflow's text with shims for shells. It is read again, so that none is missed."""
        if _VARIABLE not in text:
            return text
        try:
            edits = []
            for node in _shells_in(text):
                name = f"{self._name}-{len(self.chosen)}"
                shim = os.path.join(self._shims.put_on_path("shells", [name]), name)
                self.chosen[shim] = js.to_text(node.value)
                edits.append(splice.set_value(node, shim))
            diverted = splice.apply(text, edits)
            if all(js.to_text(node.value) in self.chosen for node in _shells_in(diverted)):
                return diverted
        except LobsterError:
            pass  # an anchor was lost, for example
        raise NoResult(_NOT_PLAIN)

    def require(self, shells: Collection[str]) -> None:
        """Raise unless these shells, which a trial met, have all been diverted."""
        if not set(shells) <= set(self.chosen.values()):
            raise NoResult(_NOT_PLAIN)


def _shells_in(text: str) -> list[Node]:
    """Each value once, although an alias may repeat the `env` that holds it."""
    found = {}
    for node in read_document(text).walk():
        if shell := node.entries("env").get(_VARIABLE):
            found[shell.start] = shell
    return list(found.values())


# Watching a replay on our engine, to learn whether it is safe to repeat on real Lobster.


_MAX_WAIT_SECONDS = 15


class TrialTools(MockedTools):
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
        self.commands: list[TriedCommand] = []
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
        self.commands.append(TriedCommand(command, caller, fails))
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
