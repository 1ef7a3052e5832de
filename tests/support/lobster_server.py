"""Real Lobster, kept running so that each comparison is quick."""

import json
import os
import subprocess
from pathlib import Path


class Reference:
    def __init__(self, lobster):
        core = Path(lobster).resolve().parent.parent / "dist/src/core/index.js"
        server = Path(__file__).with_name("lobster_server.mjs")
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self._node = subprocess.Popen(["node", server, core.as_uri()], **pipes)
        self.seconds = 0.0  # of the last request

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._node.communicate()

    def ask(self, **request):
        line = json.dumps({"cwd": os.getcwd(), "env": dict(os.environ), **request})
        self._node.stdin.write(f"{line}\n".encode())
        self._node.stdin.flush()
        reply = json.loads(self._node.stdout.readline())
        self.seconds = reply["seconds"]
        return reply["envelope"]
