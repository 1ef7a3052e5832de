"""What is still held after many cells, and after many sandboxed runs."""

import gc
import os
import tempfile
import threading
from contextlib import suppress
from pathlib import Path

import benchmark_work as work
from jupyter_client.manager import run_kernel

from lobster_nb import run

HELD = """
import gc, os, tempfile, threading
from ipywidgets.widgets import widget
gc.collect()
files = os.listdir(tempfile.gettempdir())
print(threading.active_count(), len(os.listdir("/dev/fd")), len(widget._instances), len(files))
"""
CELLS = [
    "%%lobster a\ntool --json | approve",
    "%%lobster b --real\napprove",
    "%%lobster\nexec --shell 'tool | cat; tool'",
]


def kernel():
    Path("temporary").mkdir()
    with run_kernel(env=os.environ | {"TMPDIR": os.path.abspath("temporary")}) as client:

        def execute(code):
            said = []
            reply = client.execute_interactive(
                code, output_hook=lambda message: said.append(message["content"].get("text", ""))
            )
            assert reply["content"]["status"] == "ok", reply
            return "".join(said).strip()

        execute("1")
        print(f"%load_ext: {work.seconds(lambda: execute('%load_ext lobster_nb')):.3f} s")
        execute("from lobster_nb import mock; mock.command('tool')(lambda call: [1])")
        for first, last in ((0, 10), (10, 1000)):
            for number in range(first, last):
                execute(CELLS[number % 3])
            print(f"threads, descriptors, widgets and files after {last:,} cells: {execute(HELD)}")


def sandboxes():
    """Each run writes a file, and leaves a process behind for the sandbox to end."""
    path = work.workflow(1, "date >{}.txt; sleep 600 >/dev/null 2>&1 &")
    for first, last in ((0, 1), (1, 11)):
        for _ in range(first, last):
            assert run(path, mocks=work.sandbox_mocks()).files == {"1.txt": "added"}
        gc.collect()
        print(f"after {last} sandboxed runs: {_held()}")


def _held():
    parents = {"/dev/shm", "/var/tmp", tempfile.gettempdir()}
    return {
        "processes": _descendants(os.getpid()),
        "mounts": len(Path("/proc/self/mounts").read_text().splitlines()),
        "descriptors": len(os.listdir("/dev/fd")),
        "folders": sum(len(list(Path(each).glob("lobster-nb-*"))) for each in parents),
        "threads": threading.active_count(),
    }


def _descendants(pid):
    count = 0
    for listing in Path(f"/proc/{pid}/task").glob("*/children"):
        with suppress(OSError):  # it has just ended
            count += sum(1 + _descendants(child) for child in listing.read_text().split())
    return count
