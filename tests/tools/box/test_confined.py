"""The confined level, through real bubblewrap. Every file and server here is the test's own."""

import socket
import tempfile
from pathlib import Path

import pytest
from support import REPOSITORY, steps
from support.machine import CONDA_PYTHON

from lobster_nb import LobsterError, mock, run
from lobster_nb.tools.box import walls

SCRIPTS = (REPOSITORY / "tests/data/shell_scripts.txt").read_text().rstrip().split("\n\n")


@pytest.fixture(autouse=True)
def sandboxed(confined):
    mock.sandbox()


def stdout_of(script, **fields):
    return run(steps({"run": script, **fields})).steps["a"].stdout


def bytes_below(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    "script",
    [
        'echo "${PATH#*/mocked:}" "${PWD##*/}" "$0"; id -u; umask',
        "head -n1 >/dev/null; cat",
        "cat /dev/stdin 2>/dev/null || echo no such file",
        "command -v python3; python3 -c 'import sys; print(sys.executable)'",
        "yes | head -n1",
    ],
)
def test_a_step_starts_as_in_a_real_run(script):
    real = run(steps({"run": script, "stdin": "1\n2\n"}), real=True)
    assert stdout_of(script, stdin="1\n2\n") == real.steps["a"].stdout


def test_steps_and_both_sides_of_a_gate_share_a_layer_that_the_machine_never_sees(project):
    project.write("kept.txt", "one\n")
    project.write("old/deep/gone.txt", "x")
    project.write("remade/hidden.txt", "x")
    before = bytes_below(project.root.parent)
    first = """
        mkdir -p out && echo 1 >out/new.txt; echo two >>kept.txt; : >>remade/hidden.txt
        echo note >~/note; echo scratch >"$(mktemp)"; mkdir .git __pycache__; touch .git/HEAD
    """
    paused = run(
        steps(first, {"approval": True}, "rm -r old remade; mkdir remade; cat out/new.txt")
    )
    note = str(project.home / "note")
    assert paused.files == {"kept.txt": "changed", "out/new.txt": "added", note: "added"}
    done = paused.approve()
    assert done.output == [1]
    assert done.steps["c"].files == {"old/deep/gone.txt": "deleted", "remade/hidden.txt": "deleted"}
    assert done.files == done.steps["a"].files | done.steps["c"].files
    assert done.read_text("kept.txt") == "one\ntwo\n"
    with pytest.raises(LobsterError, match=r"Cannot read old/deep/gone\.txt"):
        done.read_text("old/deep/gone.txt")
    assert bytes_below(project.root.parent) == before
    assert stdout_of("cat kept.txt") == "one\n"


@pytest.fixture
def outside():
    """A folder of our own that is neither the working folder, HOME nor a temporary one."""
    with tempfile.TemporaryDirectory(dir=REPOSITORY, prefix=".test-") as folder:
        yield Path(folder)


def test_the_rest_of_the_machine_can_be_read_and_not_changed(outside):
    (outside / "f").write_text("whole")
    assert stdout_of(f"cat '{outside}/f'; echo lost >'{outside}/f'; true") == "whole"
    assert (outside / "f").read_text() == "whole"


@pytest.mark.parametrize(
    "call",
    [
        "git push origin",
        "/usr/bin/git push origin",
        "PATH=/usr/bin:/bin; git push origin",
        "env -i git push origin",
        "sh -lc 'git push origin'",
        """python3 -c 'import subprocess; subprocess.run(["git", "push", "origin"])'""",
    ],
)
def test_a_mock_wins_inside_the_users_script_and_other_calls_are_real(project, call):
    project.program("./scripts/ship.sh", f"git init -q repo && ls -A repo && {call}")
    mock.command("git push", stdout="pushed\n")
    done = run(steps("scripts/ship.sh"))
    assert done.output == [".git\npushed\n"]
    assert [each.argv for each in done.calls] == [["git", "push", "origin"]]


CONNECT = """
import socket, sys
family, address = eval(sys.argv[1])
try:
    socket.socket(family).connect(address)
    print("reached")
except OSError:
    print("refused")
"""


@pytest.mark.parametrize("place", ["loopback", "root", "home", "outside"])
def test_a_server_of_this_machine_is_never_reached(project, place, outside):
    project.write("connect.py", CONNECT)
    if place == "loopback":
        server = socket.create_server(("127.0.0.1", 0))
        address = server.getsockname()
    else:
        folder = {"root": project.root, "home": project.home, "outside": outside}[place]
        server, address = socket.socket(socket.AF_UNIX), str(folder / "s")
        server.bind(address)
        server.listen()
    source = steps(f'python3 connect.py "{(int(server.family), address)!r}"')
    with server:
        server.setblocking(False)
        assert run(source).output == ["refused\n"]
        with pytest.raises(BlockingIOError):
            server.accept()
        assert run(source, real=True).output == ["reached\n"]


def test_a_sandbox_works_with_condas_python(project, monkeypatch):
    if not CONDA_PYTHON.exists():
        pytest.skip("needs conda's Python: install micromamba, and run `make reference`")
    monkeypatch.setattr(walls, "PYTHON", str(CONDA_PYTHON.resolve()))
    project.write("sub/kept", "")
    leads_a_session = "read -r pid _ _ _ _ session _ </proc/$$/stat; test $pid = $session"
    done = run(
        steps(
            {"run": "cat >made; readlink /proc/1/exe", "stdin": "typed", "cwd": "sub"},
            leads_a_session,
            {"run": "echo said >&2; exit 3", "on_error": "continue"},
            "echo '$c.errorMessage'",
        )
    )
    assert done.steps["a"].stdout == f"{CONDA_PYTHON.resolve()}\n"
    assert done.read_text("sub/made") == "typed"
    assert done.steps["d"].stdout == "workflow command failed (3): said\n"
