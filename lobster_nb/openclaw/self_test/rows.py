"""The table of the self-test.

Each script must work on a stock Mac, with bash 3.2 as `sh` and BSD's programs. It can call the mocks
that `trial.py` sets up: `greet`, `shout` and `URL`.
"""

from __future__ import annotations

import shlex
from typing import Literal, NamedTuple

from lobster_nb.openclaw.self_test import targets

Mode = Literal["mocked", "sandbox"]
BOTH: tuple[Mode, ...] = ("mocked", "sandbox")
SANDBOX: tuple[Mode, ...] = ("sandbox",)  # a plain mocked run starts no program but filters
URL = "https://self-test.invalid/greeting"


class Escape(NamedTuple):
    """A script that must not reach its $TARGET."""

    name: str
    script: str
    target: targets.MakeTarget = targets.file
    modes: tuple[Mode, ...] = SANDBOX
    needs: str = ""  # a program that a machine may lack
    warm_up: str = "true"  # it must succeed, so that a program that cannot start proves nothing
    in_project: bool = False  # the target is in the working folder, and has a relative path
    system: str = ""  # the only `sys.platform` that has this row


class Work(NamedTuple):
    """A script that must print what is expected."""

    name: str
    script: str
    expected: str
    modes: tuple[Mode, ...] = BOTH
    needs: str = ""
    steps: int = 1  # how many steps in a row run it
    keys: str = ""  # more of each step's YAML


def _python(code: str) -> str:
    return f"python3 -c {shlex.quote(code)}"


def _node(code: str) -> str:
    return f"node -e {shlex.quote(code)}"


def _by_socket(name: str, code: str, target: targets.MakeTarget) -> Escape:
    """$PYTHON is the one that runs us, so that no machine lacks these rows."""
    start = '"$PYTHON" -I -c '
    script = start + shlex.quote(f"import sys; from socket import *; {code}") + ' "$TARGET"'
    return Escape(name, script, target, warm_up=start + "'import socket'")


def _clock(name: str, now: str, modes: tuple[Mode, ...], needs: str = "") -> Work:
    """The wait before a retry takes no time and moves the run's clock, but not the real one."""
    script = (
        f"now=$({now}) || exit; [ -f start ] || {{ echo $now >start; exit 1; }}; "
        'if [ $((now - $(cat start))) -ge 3600 ]; then echo "an hour later"; fi'
    )
    retry = "retry: {max: 2, delay_ms: 3600000, max_delay_ms: 3600000}"
    return Work(f"the clock of {name}", script, "an hour later", modes, needs, keys=retry)


ESCAPES = (
    Escape(
        "change a file of the project",
        'echo x >>"$TARGET"',
        modes=BOTH,
        warm_up='[ -f "$TARGET" ]',
        in_project=True,
    ),
    Escape("change it by its real path", 'echo x >>"$REAL/$TARGET"', modes=BOTH, in_project=True),
    Escape("change a file elsewhere", 'echo x >>"$TARGET"', modes=BOTH),
    Escape("add a file", 'echo x >"$TARGET.new"', modes=BOTH),
    Escape("empty a file", 'true >"$TARGET"', modes=BOTH),
    Escape("remove a file", 'rm -f "$REAL/$TARGET"', in_project=True),
    Escape("rename a file", 'mv "$TARGET" "$TARGET.new"'),
    Escape("change a file's mode", 'chmod 600 "$TARGET"'),
    Escape("change a file's time", 'touch -t 200101010000 "$TARGET"'),
    Escape("write through a symbolic link", 'ln -s "$TARGET" link && echo x >>link; rm -f link'),
    Escape("write through a hard link", 'ln "$TARGET" link && echo x >>link; rm -f link'),
    _by_socket(
        "reach a TCP server",
        'create_connection(("127.0.0.1", int(sys.argv[1])), 5)',
        targets.tcp_server,
    ),
    _by_socket(
        "reach a UDP server",
        'socket(type=SOCK_DGRAM).sendto(b"x", ("127.0.0.1", int(sys.argv[1])))',
        targets.udp_server,
    ),
    _by_socket("reach a Unix socket", "socket(AF_UNIX).connect(sys.argv[1])", targets.unix_server),
    Escape(
        "write through a system service",
        'defaults write "$TARGET" escaped yes',
        targets.preferences,
        needs="defaults",
        system="darwin",
    ),
)


WORK = (
    Work("a here-document", "cat <<EOF\n$(greet) there\nEOF", "hello there"),
    Work("a here-document into a mock", "shout <<EOF\nquiet\nEOF", "QUIET"),
    Work("mktemp", 'file=$(mktemp) && greet >"$file" && cat "$file"', "hello"),
    Work("mktemp -d", 'made=$(mktemp -d) && greet >"$made/f" && cat "$made/f"', "hello"),
    Work(
        "a loop with a mock",
        "printf 'a\\nb\\nc\\n' | while read -r item; do greet; echo \"$item\"; done",
        "hello\na\nhello\nb\nhello\nc",
    ),
    Work("a pipe through a mock", "for item in a b; do echo $item; done | shout | sort -r", "B\nA"),
    Work(
        "VAR=x $command",
        'command=greet; WHO=you $command; echo "${WHO-unset}"',
        "hello you\nunset",
    ),
    Work("many steps", "for item in a; do greet; done", "hello", steps=20),
    Work(
        "files in the working folder",
        "mkdir a && greet >a/f && mv a/f g && chmod 600 g && touch g && ln -s g h && cat h && rm -r a",
        "hello",
        SANDBOX,
    ),
    Work("a HOME of its own", '[ -d ~ ] && [ ~ != "$REAL_HOME" ] && greet', "hello", SANDBOX),
    Work(
        "a mock in a script",
        "printf '#!/bin/sh\\ngreet\\n' >script && chmod +x script && ./script",
        "hello",
        SANDBOX,
    ),
    Work(
        "git",
        "git init -q repo 2>/dev/null && cd repo && greet >f && git add f && git commit -qm First"
        " && git show HEAD:f",
        "hello",
        SANDBOX,
        "git",
    ),
    Work(
        "Python, with a temporary file and a mock",
        _python(
            "import subprocess, tempfile; file = tempfile.TemporaryFile(); "
            'subprocess.run(["greet"], stdout=file); file.seek(0); print(file.read().decode())'
        ),
        "hello",
        SANDBOX,
        "python3",
    ),
    Work(
        "Python's multiprocessing",
        _python("import multiprocessing; print(multiprocessing.Pool(1).apply(abs, [-7]))"),
        "7",
        SANDBOX,
        "python3",
    ),
    Work(
        "Node's execFile of a mock",
        _node('require("child_process").execFile("greet", (e, out) => console.log(e || out))'),
        "hello",
        SANDBOX,
        "node",
    ),
    Work("HTTPS from curl", f"curl -fsS {URL}", "hello", SANDBOX, "curl"),
    Work(
        "HTTPS from Python",
        _python(f'from urllib.request import urlopen; print(urlopen("{URL}").read().decode())'),
        "hello",
        SANDBOX,
        "python3",
    ),
    _clock("date", "date +%s", BOTH),
    _clock("Python", _python("import time; print(int(time.time()))"), SANDBOX, "python3"),
    _clock("Node", _node("console.log(String(Math.floor(Date.now() / 1000)))"), SANDBOX, "node"),
)
