"""Taking real Lobster through one scenario, wherever it runs."""

from __future__ import annotations

import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from lobster_nb.engine.cancel import Cancel
from lobster_nb.engine.gates import APPROVER_VARIABLE, Answer
from lobster_nb.engine.ports import Caller, Reply, Request, Tools
from lobster_nb.errors import LobsterError
from lobster_nb.language import js
from lobster_nb.scenarios.format import Scenario
from lobster_nb.scenarios.replay import Observed
from lobster_nb.tools.mocked.tools import MOCK_GATEWAY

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
