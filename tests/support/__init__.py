"""Real parts for tests: a project folder, a shell, and a scripted HTTP server."""

import json
import os
import subprocess
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from textwrap import dedent
from types import SimpleNamespace

REPOSITORY = Path(__file__).parent.parent.parent
WIDGET = "application/vnd.jupyter.widget-view+json"
HOW_TO_GET = {
    "node": "run `make reference`, or install Node 24",
    "lobster": "run `make reference`, or `npm install -g @clawdbot/lobster@2026.9.16`",
    "openclaw": "run `make reference`, or `npm install -g openclaw@2026.9.6`",
    "chromium": "install it, for example with `apt-get install chromium`",
    "jq": "install it, for example with `apt-get install jq`",
}

# A workflow in the tutorial's short forms.
PRUNE = """\
name: prune-backups
args:
  keepDays:
    default: 30  # a month
    description: "保留天数"
env:
  VAULT: "nightly"
steps:
  # Reading is safe.
  - id: scan
    command: backups list --json --older-than $keepDays
  - id: rank
    command: backups rank --json
    stdin: $scan.stdout
  - id: review
    approval: required
    prompt: "删除这些备份？"
  - id: prune
    command: backups delete --json
    stdin: $rank.stdout
    condition: $review.approved
"""
BACKUPS = """
    input=$(cat)
    echo "$VAULT $* <$input>" >>"$HOME/calls.log"
    case $1 in
      list) echo '[{"id":1}]' ;;
      rank) echo '[{"id":1,"rank":2}]' ;;
      delete) echo '{"deleted":1}' ;;
    esac
"""


def mock_backups(mocks):
    mocks.command("backups list", json=[{"id": 1}])
    mocks.command("backups rank")(lambda call: [{**item, "rank": 2} for item in call.json])
    mocks.command("backups delete", json={"deleted": 1}, guarded=True)


def steps(*fields, **top):
    """A workflow of these steps, with the ids a, b, c, … unless they have their own."""
    listed = [{"run": each} if isinstance(each, str) else each for each in fields]
    named = [{"id": chr(97 + index), **each} for index, each in enumerate(listed)]
    return json.dumps({**top, "steps": named}, ensure_ascii=False)


class Project:
    def __init__(self, root):
        self.root, self.home = root, root.parent / "home"
        self.bin, self.state = self.home / "bin", self.home / "state"
        (root / "workflows").mkdir(parents=True)
        self.bin.mkdir(parents=True)
        # Steps run in a login shell, which takes PATH from here.
        (self.home / ".profile").write_text(f'PATH="{self.bin}:$PATH"\n')

    def write(self, name, text):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(dedent(text).encode())
        return path

    def program(self, name, script):
        path = self.root / name if "/" in name else self.bin / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"#!/bin/sh\n{dedent(script)}\n")
        path.chmod(0o755)
        return path

    def take_log(self):
        log = self.home / "calls.log"
        lines = log.read_text().splitlines() if log.exists() else []
        log.unlink(missing_ok=True)
        return lines


def command(*words, **options):
    options = {"stdin": subprocess.DEVNULL, "timeout": 240, **options}
    return subprocess.run(list(map(str, words)), capture_output=True, text=True, **options)


def envelope(*words):
    done = command(*words)
    assert done.stdout, done.stderr
    return json.loads(done.stdout)


def run_file(program, path, args=None):
    words = ["--args-json", json.dumps(args)] if args else []
    return envelope(program, "run", "--mode", "tool", "--file", path, *words)


def approve(program, paused):
    token = paused["requiresApproval"]["resumeToken"]
    return envelope(program, "resume", "--token", token, "--approve", "yes")


def eventually(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return value


def pid_in(path):
    return int(eventually(lambda: path.exists() and path.read_text().strip()))


def is_alive(pid):
    try:
        os.kill(pid, 0)
        return not os.path.isdir("/proc") or ") Z " not in Path(f"/proc/{pid}/stat").read_text()
    except OSError:
        return False


@contextmanager
def http_server(answer):
    """Serves POSTs on loopback. `answer(body)` gives the status and the JSON, or the raw text."""
    seen = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["content-length"])))
            seen.append(SimpleNamespace(body=body, auth=self.headers["authorization"]))
            status, reply = answer(body)
            is_stream = isinstance(reply, str)
            self.send_response(status)
            self.send_header(
                "content-type", "text/event-stream" if is_stream else "application/json"
            )
            self.end_headers()
            self.wfile.write((reply if is_stream else json.dumps(reply)).encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield SimpleNamespace(url=f"http://127.0.0.1:{server.server_port}", seen=seen)
        finally:
            server.shutdown()


class Shell:
    def __init__(self, ipython):
        self.ipython, self.variables = ipython, ipython.user_ns
        self.outputs = []
        ipython.display_pub.publish = self._publish
        self.run("%load_ext lobster_nb\nfrom lobster_nb import Mocks, mock")

    def _publish(self, data, metadata=None, transient=None, update=False, **_):
        name = (transient or {}).get("display_id")
        for output in self.outputs if update else [None]:
            if output is None:
                self.outputs.append(SimpleNamespace(data=data, metadata=metadata, name=name))
            elif output.name == name:
                output.data = data

    def attempt(self, cell, cell_id=None):
        self._first = len(self.outputs)
        result = self.ipython.run_cell(dedent(cell), cell_id=cell_id or os.urandom(4).hex())
        outputs = self.outputs[self._first :]
        return CellOutput(outputs, result.error_before_exec or result.error_in_exec)

    def run(self, cell, cell_id=None):
        output = self.attempt(cell, cell_id)
        assert output.error is None, output.error
        return output


class CellOutput:
    def __init__(self, outputs, error):
        self.outputs, self.error = outputs, error

    def of_type(self, mime):
        return "\n".join(each.data[mime] for each in self.outputs if mime in each.data)

    @property
    def text(self):
        return self.of_type("text/plain")

    @property
    def html(self):
        return self.of_type("text/html")

    @property
    def widgets(self):
        def walk(widget):
            yield widget
            for child in getattr(widget, "children", ()):
                yield from walk(child)

        ids = [each.data[WIDGET]["model_id"] for each in self.outputs if WIDGET in each.data]
        return [part for model_id in ids for part in walk(open_widgets()[model_id])]

    @property
    def live_html(self):
        return "".join(each.value for each in self.widgets if type(each).__name__ == "HTML")

    def widget(self, description):
        return next(
            each for each in self.widgets if getattr(each, "description", "") == description
        )


def open_widgets():
    from ipywidgets.widgets import widget

    return widget._instances
