"""Times us beside real Lobster in one run, and prints ratios of medians. It is not a test."""

import json
import os
import re
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from jupyter_client.manager import run_kernel
from support.lobster_server import Reference

from lobster_nb import Mocks, explore, lint, run

ITEMS = "exec --json cat items.json | where 'size>=10' | sort --key size | groupBy --key team | pick key,count"
UNLIMITED = {"timeout_ms": None, "max_stdout_bytes": None}
HELD = """
import gc, os, tempfile, threading
from ipywidgets.widgets import widget
gc.collect()
print(threading.active_count(), len(os.listdir("/dev/fd")), len(widget._instances), len(os.listdir(tempfile.gettempdir())))
"""


def workflow(count, command, gate_every=0):
    lines, source = ["steps:"], ""
    for n in range(1, count + 1):
        work = (
            "approval: Go on?"
            if gate_every and n % gate_every == 0
            else f"run: {command.format(n)}"
        )
        lines.append(f"  - id: s{n}\n    {work}{source}")
        source = f"\n    stdin: $s{n}.stdout"
    path = Path(f"{count}-{command.split()[0]}.lobster").absolute()
    path.write_text("\n".join(lines))
    return path


def write_items(count):
    rows = (
        {"id": n, "size": n * 7919 % 1000, "team": f"team-{n % 50}", "subject": f"Subject {n}"}
        for n in range(count)
    )
    Path("items.json").write_text(json.dumps(list(rows), separators=(",", ":")))


def tool_mocks():
    mocks = Mocks()
    mocks.command("tool", json=[{"id": 1}])
    return mocks


def seconds(work):
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def process(*argv):
    return lambda: subprocess.run(argv, check=True, stdin=subprocess.DEVNULL, capture_output=True)


def compare(name, ours, theirs, target, rounds=15):
    """`theirs` reports its own seconds. The two take turns, after one round to warm up."""
    pairs = [(seconds(ours), theirs()) for _ in range(rounds + 1)][1:]
    mine, real = map(median, zip(*pairs, strict=True))
    print(f"{name:34} {mine:7.4f} s {real:7.4f} s {mine / real:6.2f}x (at most {target}x)")


def beside_lobster(lobster):
    with Reference(lobster) as reference:

        def asked(**request):
            def ask():
                assert reference.ask(**request)["ok"]
                return reference.seconds

            return ask

        chain = workflow(100, "cat")
        compare(
            "100 real steps, warm", lambda: run(chain, real=True), asked(filePath=str(chain)), 0.95
        )
        write_items(100_000)
        compare("100,000 items", lambda: run(ITEMS, real=True), asked(pipeline=ITEMS), 1.0)
        mocked, mocks = workflow(10, "tool step {} --json"), tool_mocks()
        stand_ins = workflow(10, "echo '[{{\"id\":1}}]'")
        compare(
            "10 mocked steps", lambda: run(mocked, mocks=mocks), asked(filePath=str(stand_ins)), 0.1
        )
        piped = workflow(20, "tool step {} --json | cat")
        echoed = workflow(20, "printf '[{{\"id\":1}}]' | cat")
        compare(
            "20 mocked pipes of two",
            lambda: run(piped, mocks=mocks),
            asked(filePath=str(echoed)),
            1.0,
        )
        writing, sandbox = workflow(20, "mkdir -p out && cat >out/{}.txt"), Mocks()
        sandbox.sandbox()
        compare(
            "20 sandboxed steps",
            lambda: run(writing, mocks=sandbox),
            asked(filePath=str(writing)),
            1.25,
        )
    words = ["run", "--mode", "tool", "--file", stand_ins]
    compare(
        "10 steps, cold command",
        process("lobster-nb", *words),
        lambda: seconds(process(lobster, *words)),
        1.0,
    )


def beside_ourselves():
    mocks = tool_mocks()
    mocks.command("list", json=list(range(400)))
    loop = "{id: each, for_each: $list.json, steps: [{id: send, run: tool $item.json}]}"
    text = f"steps:\n  - {{id: list, run: list}}\n  - {loop}"
    done = run(text, mocks=mocks)
    once = lambda: seconds(lambda: run(text, mocks=mocks))  # noqa: E731
    compare("exploring a loop of 400", lambda: explore(done), once, 15)
    write_items(64_000)  # 4 MB
    words = ["lobster-nb", "run", "--mode", "tool", "exec cat items.json | head --n 0"]
    plain, recorded = process(*words), process(*words[:2], "--record", "calls.yaml", *words[2:])
    compare("4 MB with --record", recorded, lambda: seconds(plain), 5, rounds=5)


def measure_alone(kind, size):
    """Runs in a process of its own, so that its peak memory is its own."""
    if kind == "items":
        work = lambda: run(ITEMS, real=True, **UNLIMITED)  # noqa: E731
    else:
        path = workflow(size, "cat" if kind != "mocked" else "tool step {} --json")
        work = {
            "real": lambda: run(path, real=True, **UNLIMITED),
            "mocked": lambda: run(path, mocks=tool_mocks(), **UNLIMITED),
            "cold": process("lobster-nb", "run", path),
        }[kind]
    work()
    taken = median(seconds(work) for _ in range(3))
    # `ru_maxrss` would start from the parent's peak.
    own = int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1])
    print(
        taken,
        (resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss if kind == "cold" else own) / 1024,
    )


def in_a_process(kind, size):
    if kind == "items":
        write_items(size)
    env = os.environ | {"LOBSTER_MAX_OUTPUT_BYTES": str(2**28)}
    printed = subprocess.check_output([sys.executable, __file__, kind, str(size)], env=env)
    return list(map(float, printed.split()))


def scaling():
    for kind, size in {"real": 100, "items": 100_000, "mocked": 10, "cold": 10}.items():
        # The sizes take turns, since the machine's speed drifts.
        turns = [in_a_process(kind, size) + in_a_process(kind, size * 10) for _ in range(3)]
        small, few, large, many = map(median, zip(*turns, strict=True))
        print(
            f"{kind} at {size * 10:,}: time {large / small:.1f}x ({large:.3f} s), memory {many / few:.1f}x ({many:.0f} MB)"
        )


def authoring():
    long, gated = (
        workflow(1000, "tool step {} --json | jq -r .id"),
        workflow(20, "tool {}", gate_every=4),
    )
    paused = run(gated, mocks=tool_mocks())
    print(f"lint, 1,000 steps: {median(seconds(lambda: lint(long)) for _ in range(5)):.2f} s")
    taken = median(seconds(lambda: explore(paused)) for _ in range(5))
    print(f"explore, 20 steps and 5 gates: {taken:.2f} s for {len(explore(paused).paths)} paths")


def kernel():
    Path("temporary").mkdir()
    with run_kernel(env=os.environ | {"TMPDIR": os.path.abspath("temporary")}) as client:

        def execute(code):
            said = []
            reply = client.execute_interactive(
                code, output_hook=lambda m: said.append(m["content"].get("text", ""))
            )
            assert reply["content"]["status"] == "ok", reply
            return "".join(said).strip()

        execute("1")
        print(f"%load_ext: {seconds(lambda: execute('%load_ext lobster_nb')):.3f} s")
        execute("from lobster_nb import mock; mock.command('tool')(lambda call: [1])")
        cells = [
            "%%lobster a\ntool --json | approve",
            "%%lobster b --real\napprove",
            "%%lobster\nexec --shell 'tool | cat'",
        ]
        for first, last in ((0, 10), (10, 1000)):
            for n in range(first, last):
                execute(cells[n % 3])
            print(
                f"threads, descriptors, widgets and temporary files after {last:,} cells: {execute(HELD)}"
            )


if __name__ == "__main__" and len(sys.argv) > 2:
    measure_alone(sys.argv[1], int(sys.argv[2]))
elif __name__ == "__main__":
    found = shutil.which("lobster") or sys.exit("Real Lobster is needed. Run `make reference`.")
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        # An empty home, so that no personal login profile is timed.
        os.environ |= {"HOME": folder, "LOBSTER_STATE_DIR": f"{folder}/state"}
        print(f"{'':34} {'ours':>9} {'baseline':>9}")
        for part in (lambda: beside_lobster(found), beside_ourselves, scaling, authoring, kernel):
            part()
