"""Drives a Lobster-compatible command through the cases. Run it to record real Lobster again."""

import json
import os
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

import yaml

Case = dict[str, Any]
VOLATILE_KEYS = {"resumeToken", "approvalId", "createdAt"}
DECISIONS = {"approve": ["--approve", "yes"], "reject": ["--approve", "no"], "cancel": ["--cancel"]}


def load_cases(folder: Path) -> dict[str, Case]:
    return {
        f"{path.stem}/{name}": case
        for path in sorted(folder.glob("*.yaml"))
        for name, case in yaml.safe_load(path.read_text(encoding="utf-8")).items()
    }


def mask(value: Any) -> Any:
    if isinstance(value, dict):
        return {k: "<masked>" if k in VOLATILE_KEYS and v else mask(v) for k, v in value.items()}
    return [mask(v) for v in value] if isinstance(value, list) else value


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
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def call(argv: list[str], cwd: Path, env: dict[str, str]) -> dict[str, Any]:
    try:
        done = subprocess.run(
            argv, cwd=cwd, env=env, stdin=subprocess.DEVNULL, capture_output=True, timeout=30
        )
    except subprocess.TimeoutExpired:
        return {"crash": "no answer in 30 s"}
    try:
        envelope = json.loads(done.stdout)
    except ValueError:
        return {"crash": (done.stdout + done.stderr).decode(errors="replace")[-400:]}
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


def play(cli: list[str], case: Case) -> dict[str, Any]:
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
            start += ["--args-json", json.dumps(case["args"])] if "args" in case else []
        else:
            start = ["run", "--mode", "tool", case["pipeline"]]
        for name, text in files.items():
            (home / name).parent.mkdir(parents=True, exist_ok=True)
            (home / name).write_bytes(text.encode())
            (home / name).chmod(0o755 if text.startswith("#!") else 0o644)

        envelopes = [call(cli + start, home, env) for _ in range(case.get("runs", 1))]
        gate: dict[str, Any] = {}
        for answer in case.get("answers", []):
            answer = {"do": answer} if isinstance(answer, str) else answer
            if not answer.get("stale"):
                last = envelopes[-1]
                gate = last.get("requiresApproval") or last.get("requiresInput") or gate
            arguments = resume_arguments(answer, gate)
            envelopes.append(call(cli + arguments, home, env | answer.get("env", {})))

        log = home / "effects.log"
        effects = log.read_text(encoding="utf-8") if log.exists() else ""
    observed = {"envelopes": mask(envelopes), "effects": effects, "requests": requests}
    return {key: value for key, value in observed.items() if value}


HERE = Path(__file__).parent
CASES = load_cases(HERE / "cases")

if __name__ == "__main__":
    seen = {name: play([sys.argv[1]], case) for name, case in CASES.items()}
    rows = (f"{json.dumps(name)}: {json.dumps(result)}" for name, result in seen.items())
    (HERE / "expected.json").write_text("{\n" + ",\n".join(rows) + "\n}\n")
