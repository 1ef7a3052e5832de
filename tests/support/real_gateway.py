"""A real OpenClaw gateway on loopback, with a scripted model behind it."""

import json
import os
import signal
import socket
import subprocess
from contextlib import contextmanager, suppress

import httpx

from support import eventually

TOKEN = "made-up-test-token"
SWITCHES = """DISABLE_BONJOUR NO_AUTO_UPDATE SKIP_CHANNELS NO_RESPAWN SKIP_GMAIL_WATCHER SKIP_CANVAS_HOST"""
QUIET = {"DO_NOT_TRACK": "1", **{f"OPENCLAW_{name}": "1" for name in SWITCHES.split()}}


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
        "tools": {"allow": ["llm-task", "lobster", "sessions_list", "sessions_send"]},
    }


@contextmanager
def running_gateway(openclaw, home, model_url, plugin=None, **variables):
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    (home / ".openclaw").mkdir()
    settings = config(port, model_url)
    if plugin:
        settings["plugins"]["load"] = {"paths": [str(plugin)]}
        settings["plugins"]["allow"].append("lobster")
        settings["plugins"]["entries"]["lobster"] = {"enabled": True}
        settings["tools"] = {"alsoAllow": ["lobster", "llm-task"]}
    (home / ".openclaw/openclaw.json").write_text(json.dumps(settings))
    url, log = f"http://127.0.0.1:{port}", home / "gateway.log"
    env = {"HOME": str(home), "PATH": os.environ["PATH"], **QUIET, **variables}
    env |= {"OPENCLAW_URL": url, "OPENCLAW_TOKEN": TOKEN, "npm_config_offline": "true"}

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
