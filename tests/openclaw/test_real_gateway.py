"""A real OpenClaw gateway on loopback, with a scripted model behind it."""

import json
import os
import re
import signal
import socket
import subprocess
from contextlib import contextmanager, suppress

import httpx
import pytest
from support import REPOSITORY, approve, command, eventually, http_server, run_file

from lobster_nb import LobsterError, export, run

TOKEN = "made-up-test-token"
SWITCHES = """DISABLE_BONJOUR NO_AUTO_UPDATE SKIP_CHANNELS NO_RESPAWN SKIP_GMAIL_WATCHER SKIP_CANVAS_HOST"""
QUIET = {"DO_NOT_TRACK": "1", **{f"OPENCLAW_{name}": "1" for name in SWITCHES.split()}}
WORKFLOW = """\
name: sort-tickets
args:
  team: {default: "运维 \\"O'Neil\\""}
steps:
  - id: fetch
    command: tickets list --json
  - id: classify
    tool: llm-task
    action: json
    args:
      prompt: "Label each ticket for ${team}:\\nurgent or normal"
      schema: {type: array, items: {type: object, required: [label]}}
    stdin: $fetch.json
  - id: review
    approval: required
    prompt: 关闭这些工单？
    stdin: $classify.json
  - id: close
    command: tickets close --json
    stdin: $classify.json
    when: $review.approved
"""


def config(port, model_url):
    model = {"id": "tiny", "name": "tiny", "contextWindow": 8192, "maxTokens": 256}
    provider = {"baseUrl": f"{model_url}/v1", "apiKey": "unused", "api": "openai-completions"}
    return {
        "gateway": {
            "mode": "local",
            "bind": "loopback",
            "port": port,
            "auth": {"mode": "token", "token": TOKEN},
            "controlUi": {"enabled": False},
            "tailscale": {"mode": "off"},
        },
        "update": {"checkOnStart": False, "auto": {"enabled": False}},
        **{name: {"enabled": False} for name in ("telemetry", "browser")},
        "discovery": {"mdns": {"mode": "off"}},
        "skills": {"workshop": {"autonomous": {"mode": "off"}}},
        "models": {
            "mode": "replace",
            "catalogRefresh": {"enabled": False},
            "providers": {"local": {**provider, "models": [model]}},
        },
        "agents": {"defaults": {"model": {"primary": "local/tiny"}, "heartbeat": {"every": "0m"}}},
        "plugins": {
            "allow": ["llm-task"],
            "slots": {"memory": "none"},
            "entries": {"llm-task": {"enabled": True}},
        },
        "tools": {"allow": ["llm-task"]},
    }


@contextmanager
def running_gateway(openclaw, home, model_url):
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    (home / ".openclaw").mkdir()
    (home / ".openclaw/openclaw.json").write_text(json.dumps(config(port, model_url)))
    env = {"HOME": str(home), "PATH": os.environ["PATH"], **QUIET}
    url, log = f"http://127.0.0.1:{port}", home / "gateway.log"

    def is_ready():
        assert process.poll() is None, log.read_text()
        with suppress(httpx.HTTPError):
            return httpx.get(f"{url}/readyz", trust_env=False).is_success

    with log.open("w") as output:
        options = {"stdout": output, "stderr": output, "start_new_session": True}
        process = subprocess.Popen([openclaw, "gateway", "run"], env=env, cwd=home, **options)
    try:
        eventually(is_ready, 240)
        yield url
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def streamed(text):
    deltas = [({"role": "assistant", "content": text}, None), ({}, "stop")]
    chunks = (
        {
            "id": "1",
            "object": "chat.completion.chunk",
            "choices": [{"index": 0, "delta": d, "finish_reason": r}],
        }
        for d, r in deltas
    )
    return "".join(f"data: {json.dumps(chunk)}\n\n" for chunk in chunks) + "data: [DONE]\n\n"


def run_the_manuals_cron_job(project):
    page = (REPOSITORY / "docs/openclaw.md").read_text()
    project.write(*re.search(r"# (workflows/greet.lobster)\n([^`]*)", page).groups())
    env = {"HOME": str(project.home), "PATH": os.environ["PATH"], **QUIET}
    added = command("sh", "-ec", re.search(r"openclaw cron add[^`]*", page)[0], env=env)
    assert added.returncode == 0, added.stderr
    return command(
        "openclaw", "cron", "run", json.loads(added.stdout)["id"], "--wait", env=env
    ).stdout


def test_an_llm_workflow_runs_the_same_here_and_on_lobster(project, lobster, openclaw, monkeypatch):
    project.program("tickets", """[ $1 = list ] && echo '[{"id":1},{"id":2}]' || cat""")
    labels = [{"id": 1, "label": "urgent"}]
    answers = [labels, labels, [{"id": 1}]]
    with (
        http_server(lambda _: (200, streamed(json.dumps(answers.pop(0))))) as model,
        running_gateway(openclaw, project.home, model.url) as url,
    ):
        monkeypatch.setenv("OPENCLAW_URL", url)
        monkeypatch.setenv("OPENCLAW_TOKEN", TOKEN)
        ours = run(WORKFLOW, real=True, timeout_ms=120_000)
        assert ours.gate.items == labels == ours.approve().output

        paused = run_file(lobster, export(ours))
        assert paused["requiresApproval"]["items"] == labels == approve(lobster, paused)["output"]
        first, second = (request.body["messages"] for request in model.seen)
        assert first == second and '运维 "O\'Neil":\nurgent' in str(first[-1]["content"]).replace(
            "\\n", "\n"
        ).replace("\\'", "'")

        with pytest.raises(LobsterError, match=r"(?s)HTTP 500.*schema"):
            run(WORKFLOW, real=True, timeout_ms=120_000)
        with pytest.raises(LobsterError, match=r"tools\.alsoAllow"):
            run("openclaw.invoke --tool nothing --action x", real=True)
        report = command("lobster-nb", "doctor").stdout
        assert f"{url} answers." in report and "allows `llm-task`" in report
        assert "needs_approval" in run_the_manuals_cron_job(project)
        monkeypatch.setenv("OPENCLAW_TOKEN", "wrong-token")
        with pytest.raises(LobsterError, match="HTTP 401"):
            run(WORKFLOW, real=True)
