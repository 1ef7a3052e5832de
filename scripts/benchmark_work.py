"""The workflows and data that the benchmark times, made in the current folder."""

import json
import subprocess
import time
from pathlib import Path

from lobster_nb import Mocks, run

ITEMS = (
    "exec --json cat items.json | where 'size>=10' | sort --key size "
    "| groupBy --key team | pick key,count"
)
UNLIMITED = {"timeout_ms": None, "max_stdout_bytes": None}
MOCKED = "tool step {} --json"
MOCKED_PIPE = f"{MOCKED} | cat"
WRITING = "mkdir -p out && cat >out/{}.txt"
SCRIPT = "tool list 2>/dev/null | head -n1 && tool count"
CALLING = "mkdir -p out && tool list > out/a && wc -c < out/a"
_LIST = "steps:\n  - {id: list, run: list}\n"
# Workflows with their mocks.
GATED = """steps:
  - {id: list, run: refunds list --json}
  - {id: review, approval: 'Pay?', stdin: $list.json}
  - {id: pay, run: refunds pay, stdin: $list.json, when: $review.approved}
  - {id: tell, run: refunds tell, when: $review.approved}
"""
GATED_SCRIPTS = GATED.replace("refunds list --json", "refunds list --json | tee due.json")
TESTED = {
    "3,000 items": (
        _LIST + "  - id: each\n    for_each: $list.json\n"
        "    steps: [{id: send, run: send, stdin: $item.json}]\n",
        'mock.command("list", json=[{"id": n} for n in range(3000)])\n'
        'mock.command("send", json={"sent": True})',
    ),
    "3 MB": (
        _LIST + "  - {id: few, pipeline: head --n 3 | json, stdin: $list.json}\n"
        "  - {id: send, run: send, stdin: $few.json}\n",
        'mock.command("list", json=[{"id": n, "subject": f"Subject {n}", "team": f"team-{n % 50}"}'
        ' for n in range(55_000)])\nmock.command("send", json={"sent": True})',
    ),
}
ITEMS_IN_A_MB = 16_000
PRINT_ITEMS = ["--mode", "tool", "exec cat items.json | head --n 0"]


def workflow(count, command, gate_every=0):
    """A file of `count` steps, each of which reads the one before. `{}` is the step's number."""
    lines, source = ["steps:"], ""
    for number in range(1, count + 1):
        work = f"run: {command.format(number)}"
        if gate_every and number % gate_every == 0:
            work = "approval: Go on?"
        lines.append(f"  - id: s{number}\n    {work}{source}")
        source = f"\n    stdin: $s{number}.stdout"
    path = Path(f"{count}-{command.split()[0]}.lobster").absolute()
    path.write_text("\n".join(lines))
    return path


def write_items(count):
    rows = (
        {"id": n, "size": n * 7919 % 1000, "team": f"team-{n % 50}", "subject": f"Subject {n}"}
        for n in range(count)
    )
    Path("items.json").write_text(json.dumps(list(rows), separators=(",", ":")))


def install_stand_in(home):
    """The program that Lobster runs where we have a mock."""
    (home / "bin").mkdir()
    (home / "bin/tool").write_text("""#!/bin/sh\necho '[{"id":1}]'\n""")
    (home / "bin/tool").chmod(0o755)
    (home / ".profile").write_text(f'PATH="{home}/bin:$PATH"\n')


def tool_mocks():
    mocks = Mocks()
    mocks.command("tool", json=[{"id": 1}])
    return mocks


def sandbox_mocks():
    mocks = Mocks()
    mocks.sandbox()
    return mocks


def mocked_loop(count):
    """A function that runs a loop over this many items."""
    mocks = tool_mocks()
    mocks.command("list", json=list(range(count)))
    loop = "{id: each, for_each: $list.json, steps: [{id: send, run: tool $item.json}]}"
    text = f"steps:\n  - {{id: list, run: list}}\n  - {loop}"
    return lambda: run(text, mocks=mocks, **UNLIMITED)


def process(*argv):
    """A function that runs this command."""
    return lambda: subprocess.run(argv, check=True, stdin=subprocess.DEVNULL, capture_output=True)


def seconds(work):
    started = time.perf_counter()
    work()
    return time.perf_counter() - started
