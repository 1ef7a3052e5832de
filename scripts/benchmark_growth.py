"""How time and peak memory grow at ten times the size.

Each measurement runs this file in a process of its own, so that its peak memory is its own.
"""

import os
import re
import resource
import subprocess
import sys
from pathlib import Path
from statistics import median

import benchmark_work as work
from benchmark_work import UNLIMITED, process, seconds, workflow

from lobster_nb import explore, run

SMALL_SIZES = {
    "real steps": 100,
    "items": 100_000,
    "mocked steps": 10,
    "mocked pipes": 20,
    "sandboxed steps": 20,
    "items of an explored loop": 400,
    "MB recorded": 4,
    "cold steps": 10,
}
# These run as a command, so the memory that counts is the child's.
COMMANDS = ("MB recorded", "cold steps")


def growth():
    for kind, size in SMALL_SIZES.items():
        # The sizes take turns, since the machine's speed drifts.
        turns = [_measured(kind, size) + _measured(kind, size * 10) for _ in range(3)]
        time, memory, large_time, large_memory = map(median, zip(*turns, strict=True))
        print(
            f"{size * 10:,} {kind}: time {large_time / time:.1f}x ({large_time:.3f} s), "
            f"memory {large_memory / memory:.1f}x ({large_memory:.0f} MB)"
        )


def _measured(kind, size):
    """The seconds and the megabytes. Data is written here, so that its memory does not count."""
    if kind == "items":
        work.write_items(size)
    elif kind == "MB recorded":
        work.write_items(size * work.ITEMS_IN_A_MB)
    env = os.environ | {"LOBSTER_MAX_OUTPUT_BYTES": str(2**28)}
    printed = subprocess.check_output([sys.executable, __file__, kind, str(size)], env=env)
    return list(map(float, printed.split()))


def _job(kind, size):
    if kind == "items":
        return lambda: run(work.ITEMS, real=True, **UNLIMITED)
    if kind == "items of an explored loop":
        done = work.mocked_loop(size)()
        return lambda: explore(done)
    if kind == "MB recorded":
        return process("lobster-nb", "run", "--record", "calls.yaml", *work.PRINT_ITEMS)
    if kind == "cold steps":
        return process("lobster-nb", "run", workflow(size, "cat"))
    command, options = {
        "real steps": ("cat", {"real": True}),
        "mocked steps": (work.MOCKED, {"mocks": work.tool_mocks()}),
        "mocked pipes": (work.MOCKED_PIPE, {"mocks": work.tool_mocks()}),
        "sandboxed steps": (work.WRITING, {"mocks": work.sandbox_mocks()}),
    }[kind]
    path = workflow(size, command)
    return lambda: run(path, **options, **UNLIMITED)


def _peak_kilobytes(kind):
    if kind in COMMANDS:
        return resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
    # Our own `ru_maxrss` would start from the parent's peak.
    return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1])


if __name__ == "__main__":
    job = _job(sys.argv[1], int(sys.argv[2]))
    job()
    print(median(seconds(job) for _ in range(3)), _peak_kilobytes(sys.argv[1]) / 1024)
