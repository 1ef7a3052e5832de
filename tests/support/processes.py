"""Running commands as real processes, and watching what they leave behind."""

import json
import os
import subprocess
import time
from pathlib import Path


def command(*words, **options):
    options = {"stdin": subprocess.DEVNULL, "timeout": 240, **options}
    return subprocess.run(list(map(str, words)), capture_output=True, text=True, **options)


def envelope(*words):
    done = command(*words)
    assert done.stdout, done.stderr
    return json.loads(done.stdout)


def run_file(program, path, args=None):
    words = []
    if args:
        words = ["--args-json", json.dumps(args)]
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
