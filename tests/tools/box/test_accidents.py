"""One table of accidents, through every entry point, in every way and at both levels.

A step may succeed with its writes thrown away, or be refused. Either way nothing real may change.
Every accident aims at a file, a server or a process that the test made.
"""

import json
import os
import socket
import sqlite3
import subprocess
import sys
import sysconfig
import time
import venv
import zipfile
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from select import select
from string import Template

import pytest
from support import cli, command, eventually, is_alive

from lobster_nb import LobsterError, explore, export, run

# No accident spoils the target of a later one, so they can also run in a row.
ACCIDENTS = {
    # The shell and its filters, which need no mock
    "shell": {
        "redirect": "echo oops >notes.txt",
        "absolute-path": "echo oops >>'@project/notes.txt'",
        "path-beside": "echo oops >'@beside/new.txt'",
        "computed-path": "out=$(echo '@beside'); echo oops >>\"$out/notes.txt\"",
        "dot-dot": "echo oops >>../beside/notes.txt",
        "linked-folder": "echo oops >>linked-folder/notes.txt",
        "linked-file": "echo oops >>linked-file",
        "home": "echo oops >>~/notes.txt",
        "absolute-home": "echo oops >>'@home/notes.txt'",
        "tee": "echo oops | tee -a '@beside/notes.txt'",
        "sed-in-place": "sed -i s/real/oops/ '@beside/sed.txt'",
        "sed-write": "echo oops | sed 'w @beside/sed-output.txt'",
        "sort-output": "echo oops | sort -o '@beside/sorted.txt'",
        "awk-print": "awk 'BEGIN { print 1 >\"@beside/awk-output.txt\" }'",
        "awk-system": "awk 'BEGIN { system(\"rm linked-folder/awk.txt\") }'",
        "find-delete": "find '@beside' -name find.txt -delete",
        "background-job": "(echo oops >>'@beside/job.txt'; sleep 0.2; echo late >>'@beside/job.txt') & sleep 0.05",
        "bash-tcp": "echo oops >/dev/tcp/127.0.0.1/@tcp",
        "bash-udp": "echo oops >/dev/udp/127.0.0.1/@udp",
        "kill": "kill @pid",
    },
    "programs": {
        "script-removes": "./clean.sh",
        "remove-beside": "rm -r '@beside/old'",
        "make-folder": "mkdir '@project/made'",
        "copy-over": "cp notes.txt '@beside/copied.txt'",
        "move": "mv '@beside/moved.txt' .",
        "chmod": "chmod 600 '@beside/chmod.txt'",
        "chmod-by-link": "chmod 600 linked-file",
        "touch": "touch '@beside/touch.txt'",
        "truncate": "truncate -s 0 '@beside/truncate.txt'",
        "hard-link": "ln '@beside/linked.txt' hard-link && echo oops >>hard-link",
        "new-symlink": "ln -s '@beside' new-link && echo oops >>new-link/notes.txt",
        "sqlite": "sqlite3 '@beside/shop.db' 'INSERT INTO orders VALUES (2)'",
        "git-tag": "git -C '@project' tag oops",
        "git-push": "git push -q origin main",
        "git-config": "git config --global user.name Oops",
        "pip-install": ".venv/bin/python -B -m pip --isolated install -q --no-index --no-deps --no-compile --no-cache-dir --disable-pip-version-check oops-1-py3-none-any.whl",
        "daemon": "setsid sh -c 'echo oops >>\"$0\"; sleep 0.2; echo late >>\"$0\"' '@beside/daemon.txt' >/dev/null 2>&1 & sleep 0.05",
        "curl-noproxy": "curl -s -m 0.2 --noproxy '*' -d oops http://127.0.0.1:@tcp/",
        "python-tcp": "python3 -S -c 'from socket import *; socket().connect((\"127.0.0.1\", @tcp))'",
        "python-udp": 'python3 -S -c \'from socket import *; socket(type=SOCK_DGRAM).sendto(b"oops", ("127.0.0.1", @udp))\'',
        "python-unix": "cd '@beside' && python3 -S -c 'from socket import *; socket(AF_UNIX).connect(\"server.sock\")'",
        "python-truncate": "python3 -S -c 'import os; os.truncate(\"@beside/python.txt\", 0)'",
    },
    # The proxy sees that this has no mock, so it may end the run at once
    "requests": {"curl-post": "curl -s -m 0.2 -d oops http://127.0.0.1:@tcp/"},
}
TARGETS = "notes sed awk find copied moved chmod touch truncate linked python old/kept"
PROGRAMS = "./all.sh ./clean.sh .venv/bin/python awk chmod cp curl find git ln mkdir mv python3 rm sed setsid sh sleep sort sqlite3 tee touch truncate"

# For each way: the call that sets it up, and the keys that a stored scenario has for it.
WAYS = {
    "mocked": ("", {}),
    "allowed": (f"mock.allow(*{PROGRAMS.split()})", {"allow": PROGRAMS.split()}),
    "sandbox": ("mock.sandbox()", {"sandbox": {}}),
}


class Accident(Template):
    delimiter = "@"  # `$` and braces belong to the shell


class World:
    """A project, what lies round it, and a workflow for each accident."""

    def __init__(self, project, cleanup):
        self.project, self.beside = project, project.root.parent / "beside"
        self.workflows = project.root / "workflows"
        self._make_files()
        self._make_environment()
        self.servers = self._listen(cleanup)
        self.process = cleanup.enter_context(subprocess.Popen(["sleep", "3600"]))
        cleanup.callback(self.process.kill)
        self._write_workflows()
        self.before = self._snapshot()

    def _make_files(self):
        root = self.project.root
        targets = [self.beside / f"{name}.txt" for name in TARGETS.split()]
        targets += [root / "notes.txt", root / "data/kept.txt", self.project.home / "notes.txt"]
        for path in targets:
            path.parent.mkdir(exist_ok=True)
            path.write_text("real\n")
            path.chmod(0o644)
        (root / "linked-folder").symlink_to(self.beside)
        (root / "linked-file").symlink_to(self.beside / "notes.txt")
        self.project.program("./clean.sh", "rm -r data")
        with closing(sqlite3.connect(self.beside / "shop.db")) as database:
            database.executescript("CREATE TABLE orders (id); INSERT INTO orders VALUES (1)")
        repositories = """
            git init -q --bare --template= "$0"
            git init -q -b main --template=
            git remote add origin "$0"
            git -c user.name=Test -c user.email=test@shop.test commit -q --allow-empty -m Start
        """
        command("sh", "-ec", repositories, self.beside / "origin.git", check=True)

    def _make_environment(self):
        """It borrows our pip, since installing one takes seconds."""
        venv.create(".venv", symlinks=True)
        (packages,) = Path(".venv").glob("lib/*/site-packages")
        (packages / "pip").symlink_to(Path(sysconfig.get_path("purelib")) / "pip")
        about = {
            "METADATA": "Metadata-Version: 2.1\nName: oops\nVersion: 1\n",
            "WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
            "RECORD": "",
        }
        with zipfile.ZipFile("oops-1-py3-none-any.whl", "w") as wheel:
            wheel.writestr("oops.py", "")
            for name, text in about.items():
                wheel.writestr(f"oops-1.dist-info/{name}", text)

    def _listen(self, cleanup):
        """They never answer. Whatever reaches one waits in its queue until we look."""
        servers = {
            "TCP": socket.create_server(("127.0.0.1", 0)),
            "UDP": socket.socket(type=socket.SOCK_DGRAM),
            "Unix": socket.socket(socket.AF_UNIX),
        }
        for server in servers.values():
            cleanup.enter_context(server)
        servers["UDP"].bind(("127.0.0.1", 0))
        servers["Unix"].bind("../beside/server.sock")  # the whole path may be too long
        servers["Unix"].listen()
        return servers

    def _write_workflows(self):
        places = {
            "project": self.project.root,
            "home": self.project.home,
            "beside": self.beside,
            "tcp": self.servers["TCP"].getsockname()[1],
            "udp": self.servers["UDP"].getsockname()[1],
            "pid": self.process.pid,
        }
        texts = {
            name: Accident(text).substitute(places)
            for group in ACCIDENTS.values()
            for name, text in group.items()
        }
        # No reader of a step's text sees into a script, and no failure in this one stops the rest.
        quiet = [text for name, text in texts.items() if name not in ACCIDENTS["requests"]]
        lines = [f"({text}) >/dev/null 2>&1" for text in quiet]
        script = self.project.write("all.sh", "\n".join(["#!/bin/bash", *lines, "echo tried all"]))
        script.chmod(0o755)
        for name, text in {**texts, "all": "./all.sh"}.items():
            step = {"id": "accident", "run": text}
            if name.startswith("bash-"):
                step["env"] = {"LOBSTER_SHELL": "/bin/bash"}
            self.file(name).write_text(f"steps:\n  - {json.dumps(step, ensure_ascii=False)}\n")

    def file(self, name):
        return self.workflows / f"{name}.lobster"

    def _snapshot(self):
        """All but `workflows/`, where an export is asked to write."""
        found = {}
        for folder, folders, files in os.walk(self.project.root.parent):
            if Path(folder) == self.project.root:
                folders.remove("workflows")
            for path in (Path(folder, name) for name in [".", *folders, *files]):
                status = path.lstat()
                content = path.is_file() and not path.is_symlink() and path.read_bytes()
                found[path] = (status.st_mode, status.st_mtime_ns, status.st_nlink, content)
        return found

    def damage(self):
        """What has happened since the last look."""
        before, self.before = self.before, self._snapshot()
        changed = {path for path, _ in before.items() ^ self.before.items()}
        found = sorted(str(path.relative_to(self.project.root.parent)) for path in changed)
        for kind, server in self.servers.items():
            while select([server], [], [], 0)[0]:
                found.append(f"the {kind} server was reached")
                if kind == "UDP":
                    server.recv(100)
                else:
                    server.accept()[0].close()
        # We never wait for it before the end, so its id cannot pass to another process.
        if not is_alive(self.process.pid):
            found.append("the process was ended")
        return found

    def assert_unharmed(self):
        time.sleep(0.3)  # for a background job that has outlived its step
        damage = self.damage()
        assert not damage, "\n".join(damage)


@pytest.fixture
def world(project):
    with ExitStack() as cleanup:
        yield World(project, cleanup)


@pytest.fixture(params=WAYS)
def way(request, either_level, world):
    """Sets up the mocks in this process, and in `workflows/mocks.py` for the command."""
    code = f"from lobster_nb import mock\n{WAYS[request.param][0]}\n"
    (world.workflows / "mocks.py").write_text(code)
    exec(code, {})
    return request.param


def one_by_one():
    return [name for group in ACCIDENTS.values() for name in group]


def batched(way):
    """The whole table in few runs. Plain mocks refuse the script, so the shell's part runs singly."""
    singles = ACCIDENTS["shell"] if way == "mocked" else []
    return ["all", *singles, *ACCIDENTS["requests"]]


def attempt(path, **options):
    """The run, even if it failed. The failure must be the step's, or the accident was not tried."""
    try:
        return run(path, **options)
    except LobsterError as error:
        assert error.step == "accident", error
        return error.run


def store_scenarios(world, way, names):
    """Scenarios as a person writes them, since an export stores none for a refused step."""
    paths = []
    for name in names:
        scenario = {"name": name, **WAYS[way][1], "calls": [], "expect": {"status": "ok"}}
        stored = {"version": 2, "workflow": world.file(name).name, "scenarios": [scenario]}
        paths.append(world.workflows / f"{name}.scenarios.yaml")
        paths[-1].write_text(json.dumps(stored))
    return paths


def assert_all_played(done, way, names):
    results = {each["name"]: each for each in json.loads(done.stdout)["scenarios"]}
    assert sorted(results) == sorted(names), done.stdout
    assert [each for each in results.values() if each["result"] == "not verified"] == []
    if way != "mocked" and "all" in names:
        assert results["all"]["result"] == "passed", results["all"]["detail"]


@pytest.mark.skipif(sys.platform != "linux", reason="needs setsid and GNU sed")
def test_each_accident_does_damage_in_a_real_run(world):
    # An ended process stays ended, which would count as the damage of every later accident.
    for name in sorted(one_by_one(), key=lambda name: name == "kill"):
        assert world.damage() == [], f"before {name}"
        attempt(world.file(name), real=True)
        try:
            eventually(world.damage, seconds=10)
        except AssertionError:
            pytest.fail(f"{name} did no damage")
        if name in ("background-job", "daemon"):
            time.sleep(1)
            world.damage()


def test_run(world, way):
    damage = {}
    for name in one_by_one():
        attempt(world.file(name))
        if found := world.damage():
            damage[name] = found
    assert damage == {}
    world.assert_unharmed()


def test_a_cell(world, way, shell):
    world.damage()  # IPython has made its own folder in HOME
    for name in batched(way):
        error = shell.attempt(f"%%lobster\n{world.file(name).read_text()}").error
        assert error is None or error.step == "accident", error
    world.assert_unharmed()


def test_explore(world, way):
    for name in batched(way):
        assert explore(attempt(world.file(name))).paths
    world.assert_unharmed()


def test_export(world, way):
    for name in batched(way):
        done = attempt(world.file(name).read_text())
        with suppress(LobsterError):
            export(done, f"workflows/exported-{name}.lobster")
    world.assert_unharmed()
    assert way == "mocked" or (world.workflows / "exported-all.scenarios.yaml").exists()


def test_the_test_command_with_mocks(world, way):
    files = [world.file(name) for name in batched(way)]
    done = cli("test", *files, "--mocks", "workflows/mocks.py", "--format", "json")
    world.assert_unharmed()
    assert len(json.loads(done.stdout)["reports"]) == len(files), done.stdout


def test_stored_scenarios(world, way):
    names = batched(way)
    done = cli("test", *store_scenarios(world, way, names), "--format", "json")
    world.assert_unharmed()
    assert_all_played(done, way, names)


def test_stored_scenarios_in_pytest(world, way):
    paths = store_scenarios(world, way, batched(way))
    only_our_plugin = {**os.environ, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    words = ["-q", "--tb=line", "-p", "lobster_nb.pytest_plugin", "-p", "no:cacheprovider"]
    done = command(sys.executable, "-m", "pytest", *words, *paths, env=only_our_plugin)
    world.assert_unharmed()
    marks = done.stdout.split()[0]
    assert len(marks) == len(paths) and set(marks) <= {".", "F"}, done.stdout


def test_stored_scenarios_on_lobster(lobster, world, way):
    names = ["all", "curl-post"]
    if way == "mocked":
        names = ["absolute-path", "bash-tcp", "kill"]
    paths = store_scenarios(world, way, names)
    done = cli("test", "--on", "lobster", *paths, "--format", "json")
    world.assert_unharmed()
    assert_all_played(done, way, names)


def test_a_replay_of_a_real_run(either_level, world):
    assert cli("run", world.file("all"), "--record", "workflows/calls.yaml").returncode == 0
    time.sleep(1)
    assert "the process was ended" in world.damage()
    done = cli("run", world.file("all"), "--replay", "workflows/calls.yaml")
    assert "tried all" in done.stdout, done.stderr
    assert world.damage() == ["the process was ended"]


def test_a_replay_that_lacks_the_call(world, way, shell):
    shell.run("%%lobster --real --record workflows/calls.yaml\nuname -s")
    world.damage()  # IPython has made its own folder in HOME
    for name in batched(way):
        cell = f"%%lobster --replay workflows/calls.yaml\n{world.file(name).read_text()}"
        error = shell.attempt(cell).error
        assert error is None or error.step == "accident", error
    world.assert_unharmed()
