"""Folders that cannot simply be overlaid. The mounts are made in a bubblewrap of the test's own."""

import json
import sys

from support import command, steps

CODE = """
import json, sys
from lobster_nb import mock, run
from lobster_nb.tools.sandbox.level import ability_for
from pathlib import Path
mock.sandbox()
mock.command("send", stdout="mocked\\n")
done = run(sys.argv[1])
print(json.dumps([ability_for(Path.cwd()).level, done.output, done.files]))
"""


def test_a_working_folder_with_a_mount_below_it_is_rebuilt(confined):
    for name in ("top.txt", "gone.txt", "src/a.txt"):
        confined.write(name, "old\n")
    confined.program("./send", "echo real")
    disk = confined.home / "disk"
    for folder in (disk, confined.root / "data"):
        folder.mkdir()
    (disk / "b.txt").write_text("old\n")
    script = (
        "./send; rm gone.txt; for f in top.txt new.txt src/a.txt data/b.txt; do echo new >>$f; done"
    )
    machine = ["bwrap", "--dev-bind", "/", "/", "--bind", disk, confined.root / "data"]
    done = command(*machine, sys.executable, "-c", CODE, steps(f"{script}; cat data/b.txt"))
    assert done.returncode == 0, done.stderr
    changed = dict.fromkeys(["top.txt", "src/a.txt", "data/b.txt"], "changed")
    files = {**changed, "gone.txt": "deleted", "new.txt": "added"}
    assert json.loads(done.stdout) == ["confined", ["mocked\nold\nnew\n"], files]
    left = [confined.root / "top.txt", confined.root / "gone.txt", disk / "b.txt"]
    assert [path.read_text() for path in left] == ["old\n"] * 3
