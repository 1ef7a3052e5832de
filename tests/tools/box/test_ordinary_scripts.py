"""Ordinary scripts print the same at both levels as on real Lobster in a fresh clone.

The rows, and what their keys mean, are in tests/data/ordinary_scripts.yaml. Each row is set up twice:
on an author's machine, which has leftovers and private files, and on a teammate's, which has none.
"""

import json
import os
import pwd
import shutil
import uuid
from pathlib import Path
from typing import NamedTuple

import pytest
import yaml
from support import REPOSITORY, command

from lobster_nb import mock, run

ROWS = yaml.safe_load((REPOSITORY / "tests/data/ordinary_scripts.yaml").read_bytes())
KEYS = {"layout", "files", "history", "leftovers", "local", "mocks", "run", "steps", "output"}
TRACKED = {
    ".gitignore": "*.log\n*.db\ncache/\n.venv/\nnode_modules/\n__pycache__/\n",
    "README.md": "Shop\n",
    "data/orders.csv": "id,total\n7,40\n8,15\n",
}
LEFTOVERS = {
    ".env": "SHOP_MODE=private\n",
    "cache/page.html": "stale\n",
    "data/orders.db": "stale\n",
    "last.log": "stale\n",
}
PRIVATE = {
    ".gitconfig": "[user]\nname = Author\nemail = author@shop.test\n",
    ".config/shop/settings": "private\n",
    ".shoprc": "private\n",
    "notes.txt": "private\n",
}
START = "git init -q -b main; git add -A; git commit -qm Start"
BYPASSED = "#!/bin/sh\necho 'the real program ran'\n"


class Checkout(NamedTuple):
    home: Path
    top: Path  # of the repository
    folder: Path  # where the workflow runs

    def shell(self, script, *words, cwd=None):
        """As in a terminal, so with the programs that a step would find."""
        env = {**os.environ, "HOME": str(self.home)}
        for role in ("AUTHOR", "COMMITTER"):
            env |= {f"GIT_{role}_NAME": "Author", f"GIT_{role}_EMAIL": "author@shop.test"}
        done = command("sh", "-lec", script, "sh", *words, cwd=cwd or self.folder, env=env)
        assert done.returncode == 0, done.stdout + done.stderr


def write(folder, files):
    for name, text in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text.encode())
        if text.startswith("#!"):
            path.chmod(0o755)


def laid_out(layout, home, name):
    tops = {"home": home / "work/shop", "submodule": home.parent / "parent" / name}
    top = tops.get(layout, home.parent / name)
    return Checkout(home, top, top / "jobs/nightly" if layout == "subfolder" else top)


def commit_project(author, row):
    """Makes the author's repository, and leaves nothing in it uncommitted."""
    files, layout = TRACKED | row.get("files", {}), row.get("layout")
    origin, parent = author.home.parent / "origin", author.top.parent
    if layout == "worktree":
        write(origin, files)
        author.shell(f'{START}; git worktree add -q -b topic "$1"', author.top, cwd=origin)
    elif layout == "submodule":
        write(origin, files)
        write(parent, {"PARENT.md": "Parent\n"})
        author.shell(START, cwd=origin)
        add = 'git init -q -b trunk; git -c protocol.file.allow=always submodule -q add "$1" "$2"'
        author.shell(
            f"{add}; git add -A; git commit -qm Parent", origin, author.top.name, cwd=parent
        )
    elif layout == "subfolder":
        write(author.top, {"README.md": "Top\n"})
        write(author.folder, files | {"workflows/.gitkeep": ""})  # this makes it the working folder
        author.shell(START, cwd=author.top)
    else:
        write(author.folder, files)
        author.shell(START)
    if "history" in row:
        author.shell(row["history"])


def set_up(project, row):
    """The author's checkout, and the teammate's."""
    author = laid_out(row.get("layout"), project.home, project.root.name)
    teammate = laid_out(row.get("layout"), project.root.parent / "other/home", project.root.name)
    (project.root / "workflows").rmdir()
    teammate.home.mkdir(parents=True)
    commit_project(author, row)
    clone = 'git -c protocol.file.allow=always clone -q --recurse-submodules "$1" "$2"'
    teammate.shell(clone, author.top, teammate.top, cwd=teammate.home)

    write(author.home, PRIVATE)
    write(author.folder, LEFTOVERS)
    if "leftovers" in row:
        author.shell(row["leftovers"])
    if "local" in row:
        author.shell(row["local"])
        teammate.shell(row["local"])
    return author, teammate


def programs_of(row):
    """Each mocked program that the row installs, with its reply."""
    return {each["program"]: each["stdout"] for each in row.get("mocks", []) if "program" in each}


def in_the_sandbox(source, row):
    """The output, or else what went wrong, so that one level's failure hides no other result."""
    mock.clear()
    mock.sandbox()
    for each in row.get("mocks", []):
        mock.command(each["command"], stdout=each["stdout"])
    try:
        done = run(source)
    except Exception as error:
        return f"{type(error).__name__}: {error}"
    called = {Path(call.argv[0]).name for call in done.calls}
    for each in row.get("mocks", []):
        if Path(each["command"].split()[0]).name not in called:
            return f"`{each['command']}` was not mocked, and the output was {done.output}"
    return done.output


def on_lobster(lobster, source, row, teammate):
    for path, reply in programs_of(row).items():
        write(teammate.folder, {path: f"#!/bin/sh\ncat <<'END'\n{reply}END\n"})
    write(teammate.home.parent, {"job.lobster": source})
    env = {"HOME": str(teammate.home), "LOBSTER_STATE_DIR": str(teammate.home.parent / "state")}
    env["npm_config_update_notifier"] = "false"  # or else npm asks its registry for a newer npm
    words = ["run", "--mode", "tool", "--file", teammate.home.parent / "job.lobster"]
    done = command(lobster, *words, cwd=teammate.folder, env=os.environ | env)
    assert done.stdout, done.stderr
    envelope = json.loads(done.stdout)
    return envelope.get("error") or envelope["output"]


def contents_of(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@pytest.fixture
def file_in_tmp():
    path = Path(f"/tmp/ordinary-script-{uuid.uuid4().hex}")
    yield path
    path.unlink(missing_ok=True)


@pytest.fixture
def row(request, project, lobster, file_in_tmp):
    """A row of the table, with its placeholders filled in."""
    values = {
        "<user>": pwd.getpwuid(os.geteuid()).pw_name,
        "<host>": os.uname().nodename,
        "<node>": Path(shutil.which("node")).resolve().parent,
        "<opt>": project.root.parent / "opt",
        "<tmp-file>": file_in_tmp,
    }
    text = json.dumps(ROWS[request.param])
    for name, value in values.items():
        text = text.replace(name, json.dumps(str(value))[1:-1])
    return json.loads(text)


@pytest.mark.parametrize("row", ROWS, indirect=True)
def test_a_script_prints_the_same_everywhere(row, confined, lobster, file_in_tmp, monkeypatch):
    assert set(row) <= KEYS
    for name in list(os.environ):
        if name.startswith(("GIT_", "XDG_", "LC_", "PYTHONUSERBASE", "PYTHONNOUSERSITE")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("LANG", "C.UTF-8")
    author, teammate = set_up(confined, row)
    write(author.folder, dict.fromkeys(programs_of(row), BYPASSED))
    monkeypatch.chdir(author.folder)
    steps = row.get("steps") or [{"id": "script", "run": f"set -e\n{row['run']}"}]
    source = yaml.safe_dump({"steps": steps}, allow_unicode=True)

    before = contents_of(confined.root.parent)
    printed = {"confined": in_the_sandbox(source, row)}
    monkeypatch.setenv("LOBSTER_NB_SANDBOX", "copied")
    printed["copied"] = in_the_sandbox(source, row)
    assert contents_of(confined.root.parent) == before
    assert not file_in_tmp.exists()
    printed["lobster"] = on_lobster(lobster, source, row, teammate)

    wrong = [f"{where}: {got!r}" for where, got in printed.items() if got != [row["output"]]]
    assert not wrong, "\n".join([f"written: {[row['output']]!r}", *wrong])
