"""Plays a conformance case and notes all that can be observed. See tests/data/conformance/README.md.

A case is played on a `program`: a function of the command's words, folder and environment that
returns the finished process. Real Lobster and our own command are played in the same way.
"""

import json
import os
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import chdir, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any
from unittest.mock import patch

import yaml

from support import REPOSITORY
from support.in_process import cli

Case = dict[str, Any]
Program = Callable[[list[str], Path, dict[str, str]], subprocess.CompletedProcess]
VOLATILE_KEYS = {"resumeToken", "approvalId", "createdAt"}
DECISIONS = {"approve": ["--approve", "yes"], "reject": ["--approve", "no"], "cancel": ["--cancel"]}


def load_cases(folder: Path) -> dict[str, Case]:
    return {
        f"{path.stem}/{name}": case
        for path in sorted(folder.glob("*.yaml"))
        for name, case in yaml.safe_load(path.read_bytes()).items()
    }


def mask(value: Any) -> Any:
    """The value without the tokens, ids and times that differ in every run."""
    if isinstance(value, dict):
        masked = {key: mask(item) for key, item in value.items()}
        return masked | {key: "<masked>" for key in VOLATILE_KEYS if value.get(key)}
    if isinstance(value, list):
        return [mask(item) for item in value]
    return value


@contextmanager
def scripted_gateway(replies: list[Any], seen: list[Any]) -> Iterator[str]:
    """Answer each POST on loopback with the next reply; the last reply repeats."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            body = json.loads(self.rfile.read(int(self.headers["content-length"])))
            reply = replies[min(len(seen), len(replies) - 1)]
            seen.append({"path": self.path, "auth": self.headers["authorization"], "body": body})
            payload = json.dumps(reply["body"]).encode()
            self.send_response(reply.get("status", 200))
            self.send_header("content-type", "application/json")
            self.send_header("content-length", str(len(payload)))
            self.end_headers()
            self.wfile.write(payload)

        def log_message(self, *_: Any) -> None:
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.002,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def in_a_new_process(name: str) -> Program:
    def program(words, cwd, env):
        options = {"stdin": subprocess.DEVNULL, "capture_output": True, "encoding": "utf-8"}
        return subprocess.run([name, *words], cwd=cwd, env=env, timeout=120, **options)

    return program


def in_this_process(words, cwd, env):
    try:
        with chdir(cwd), patch.dict(os.environ, env, clear=True):
            time.tzset()  # the C library reads TZ only when told to
            return cli(*words)
    finally:
        time.tzset()


def observe(done: subprocess.CompletedProcess) -> dict[str, Any]:
    try:
        envelope = json.loads(done.stdout)
    except ValueError:
        return {"crash": (done.stdout + done.stderr)[-400:]}
    if "error" in envelope:  # the wording of an error is free; its type is not
        envelope["error"] = {"type": envelope["error"].get("type")}
    return {"exit": done.returncode, **envelope}


def resume_arguments(answer: Case, gate: dict[str, Any]) -> list[str]:
    if answer.get("by") == "id":
        handle = ["--id", gate.get("approvalId", "none")]
    else:
        handle = ["--token", answer.get("token", gate.get("resumeToken", "none"))]
    if "response" in answer:
        return ["resume", *handle, "--response-json", json.dumps(answer["response"])]
    return ["resume", *handle, *DECISIONS[answer["do"]]]


def play(program: Program, case: Case) -> dict[str, Any]:
    """Run one case in an empty folder and return everything that it let us observe."""
    requests: list[Any] = []
    replies = case.get("gateway", [{"status": 500, "body": {}}])
    with tempfile.TemporaryDirectory() as tmp, scripted_gateway(replies, requests) as url:
        home = Path(tmp)
        env = {"PATH": os.environ["PATH"], "HOME": tmp, "LANG": "C.UTF-8", "TZ": "UTC"}
        env["LOBSTER_STATE_DIR"] = f"{tmp}/state"
        env |= {k: v.replace("<gateway>", url) for k, v in case.get("env", {}).items()}
        files = dict(case.get("files", {}))
        if "workflow" in case:
            name = case.get("file", "main.lobster")
            files[name] = case["workflow"]
            start = ["run", "--mode", "tool", "--file", name]
            if "args" in case:
                start += ["--args-json", json.dumps(case["args"])]
        else:
            start = ["run", "--mode", "tool", case["pipeline"]]
        for name, text in files.items():
            (home / name).parent.mkdir(parents=True, exist_ok=True)
            (home / name).write_bytes(text.encode())
            if text.startswith("#!"):
                (home / name).chmod(0o755)

        envelopes = [observe(program(start, home, env)) for _ in range(case.get("runs", 1))]
        gate: dict[str, Any] = {}
        for answer in case.get("answers", []):
            if isinstance(answer, str):
                answer = {"do": answer}
            if not answer.get("stale"):
                last = envelopes[-1]
                gate = last.get("requiresApproval") or last.get("requiresInput") or gate
            arguments = resume_arguments(answer, gate)
            envelopes.append(observe(program(arguments, home, env | answer.get("env", {}))))

        log = home / "effects.log"
        log.touch()
        effects = log.read_text(encoding="utf-8")
    observed = {"envelopes": mask(envelopes), "effects": effects, "requests": requests}
    return {key: value for key, value in observed.items() if value}


FOLDER = REPOSITORY / "tests/data/conformance"
CASES = load_cases(FOLDER / "cases")
