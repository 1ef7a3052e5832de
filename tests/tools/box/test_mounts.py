"""Folders that cannot simply be overlaid. The mounts are made in a bubblewrap of the test's own."""

import json
import sys

from support import command, steps

CODE = """
import json, sys
from lobster_nb import mock, run
from lobster_nb.tools.box.levels import ability_for
from pathlib import Path
mock.sandbox()
mock.command("send", stdout="mocked\\n")
done = run(sys.argv[1])
ability = ability_for(Path.cwd())
print(json.dumps([ability.level, done.output, done.files]))
print(ability.why_not_better, file=sys.stderr)
"""


def run_with_a_mount(project, disk, script):
    """Mount `disk` at data/. Other tests' folders are hidden, since each would cost a mount."""
    own = project.root.parent
    machine = ["bwrap", "--dev-bind", "/", "/", "--tmpfs", own.parent, "--bind", own, own]
    machine += ["--bind", disk, project.root / "data"]
    done = command(*machine, sys.executable, "-c", CODE, steps(script))
    assert done.returncode == 0, done.stderr
    return done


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
    done = run_with_a_mount(confined, disk, f"{script}; cat data/b.txt")
    changed = dict.fromkeys(["top.txt", "src/a.txt", "data/b.txt"], "changed")
    files = {**changed, "gone.txt": "deleted", "new.txt": "added"}
    assert json.loads(done.stdout) == ["confined", ["mocked\nold\nnew\n"], files]
    left = [confined.root / "top.txt", confined.root / "gone.txt", disk / "b.txt"]
    assert [path.read_text() for path in left] == ["old\n"] * 3


def test_too_many_folders_beside_a_mount_give_the_copied_level_and_the_cause(confined):
    disk = confined.home / "disk"
    for folder in (disk, confined.root / "data", *(confined.root / str(n) for n in range(1600))):
        folder.mkdir()
    done = run_with_a_mount(confined, disk, "send")
    assert json.loads(done.stdout) == ["copied", ["mocked\n"], {}]
    assert f"{confined.root} has a mount below it" in done.stderr
