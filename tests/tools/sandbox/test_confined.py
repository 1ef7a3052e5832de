"""The confined level, through real bubblewrap. Every file and server here is the test's own."""

import gc
import os
import signal
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from support import REPOSITORY, eventually, steps
from support.machine import CONDA_PYTHON

from lobster_nb import LobsterError, mock, run
from lobster_nb.runs.run import execution_of
from lobster_nb.tools.box import walls

SCRIPTS = (REPOSITORY / "tests/data/shell_scripts.txt").read_text().rstrip().split("\n\n")


@pytest.fixture(autouse=True)
def sandboxed(confined):
    mock.sandbox()


def stdout_of(script, **fields):
    return run(steps({"run": script, **fields})).steps["a"].stdout


def bytes_below(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def processes_with(word):
    """On the whole machine, where a confined process shows too."""
    found = []
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        try:
            if word.encode() in path.read_bytes():
                found.append(path.parent.name)
        except OSError:
            continue
    return found


def scratch_of(done):
    return execution_of(done).tools.workplace.shim_parent().parent


@pytest.mark.parametrize("is_mocked", [False, True])
@pytest.mark.parametrize("script", SCRIPTS)
def test_a_script_does_the_same_sandboxed_as_real(project, script, is_mocked):
    project.write("f", "a\nb\n")
    tools = [project.program(name, 'echo "[$*]"') for name in ("t", "./s/t")]
    real = run(steps(script), real=True).steps["a"]
    if is_mocked:
        for tool in tools:
            tool.write_text("#!/bin/sh\necho the real tool ran")
        mock.command("t")(lambda call: f"[{' '.join(call.argv[1:])}]\n")
    assert stdout_of(script) == real.stdout


@pytest.mark.parametrize(
    "script",
    [
        'echo "$PATH" "$PWD" "$HOME" "$0"; id -u; umask',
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


def test_a_file_that_is_added_and_removed_again_is_no_change_of_the_run():
    done = run(steps("echo 1 >f", "rm f"))
    assert [done.steps["a"].files, done.steps["b"].files] == [{"f": "added"}, {"f": "deleted"}]
    assert done.files == {}


def test_the_recipe_seeds_each_run_and_counts_as_no_change(project):
    files = {"in/订单.csv": "7\n", "bin/go": "#!/bin/sh\ncat in/* made", "~/.rc": "home\n"}
    mock.sandbox(files=files, setup="echo set up >made")
    for _ in range(2):
        done = run(steps("bin/go; cat ~/.rc; echo more >>made; rm in/*"))
        assert done.output == ["7\nset up\nhome\n"]
        assert done.files == {"made": "changed", "in/订单.csv": "deleted"}
    assert os.listdir(project.root) == ["workflows"]


def test_a_setup_that_fails_ends_the_run_whatever_on_error_says():
    mock.sandbox(setup="echo no such table >&2; exit 3")
    with pytest.raises(LobsterError, match=r"(?s)could not be set up.*exit code 3.*no such table"):
        run(steps({"run": "true | true", "on_error": "continue"}))


def test_the_setup_meets_no_mock():
    mock.command("git", stdout="mocked")
    mock.sandbox(setup="git --version >version")
    done = run(steps("cat version"))
    assert done.output[0].startswith("git version") and done.calls == []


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


@pytest.mark.parametrize(
    "call", ["./scripts/pay.sh", '"$(dirname "$0")/pay.sh"', '"$PWD/scripts/pay.sh"']
)
def test_a_script_is_mocked_by_its_path_however_that_is_spelt(project, call):
    project.program("./scripts/pay.sh", 'echo "real $1"')
    project.program("./scripts/all.sh", f"{call} now; {call} --dry-run")
    mock.command("./scripts/pay.sh now", stdout="mocked\n")
    done = run(steps("./scripts/all.sh"))
    assert (done.output, done.files) == (["mocked\nreal --dry-run\n"], {})


def test_python_can_be_mocked_for_one_script_and_still_know_itself(project):
    script = "python3 -c 'import sys; print(sys.executable, sys.prefix)'"
    real = run(steps(script), real=True).output[0]
    mock.command("python3 send.py", stdout="sent\n")
    assert stdout_of(f"python3 send.py; {script}") == f"sent\n{real}"


@pytest.mark.parametrize("feed", ["cat list | {}", "{} <list", "{}"])
def test_a_mock_in_a_scripts_loop_does_not_eat_the_loops_input(project, feed):
    project.write("list", "1\n2\n3\n")
    project.program("./each.sh", feed.format("while read -r x; do notify $x; done"))
    mock.command("notify")
    done = run(steps({"run": "./each.sh", "stdin": "1\n2\n3\n"}))
    assert [call.argv[1] for call in done.calls] == ["1", "2", "3"]


@pytest.mark.parametrize("script", ["nosuch x", "nosuch x 2>/dev/null || true", "./uses.sh; true"])
def test_a_program_that_is_not_installed_asks_for_a_mock(project, script):
    project.program("./uses.sh", "nosuch x")
    with pytest.raises(LobsterError, match=r'(?s)`nosuch` is not installed.*mock.command\("nosuch'):
        run(steps({"run": script, "on_error": "continue"}))


def test_a_mock_that_is_added_at_a_gate_wins(project):
    project.program("send", "echo real")
    paused = run(steps("true | true", {"approval": True}, "send | cat"))
    mock.command("send", stdout="mocked")
    assert paused.approve().output == ["mocked"]


def test_a_mock_that_raises_is_not_swallowed():
    mock.command("tool")(lambda call: 1 / 0)
    with pytest.raises(LobsterError, match="raised ZeroDivisionError"):
        run(steps({"run": "tool || true", "on_error": "continue"}))


def test_each_branch_is_given_its_own_calls():
    mock.command("tool")
    branches = [{"id": name, "run": f"sleep 0.1; tool {name}"} for name in "xy"]
    calls = run(steps({"parallel": {"branches": branches}})).calls
    assert [(call.step, call.argv[1]) for call in calls] == [("x", "x"), ("y", "y")]


def test_date_stands_still():
    first, second = stdout_of("date +%s%N; date +%s%N").split()
    assert first == second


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


def test_a_timeout_ends_even_a_daemon():
    seconds = f"86400.{os.getpid()}1"
    with pytest.raises(LobsterError, match="timed out") as caught:
        run(steps(f"setsid sleep {seconds} >/dev/null 2>&1 & echo 1 >f; sleep 60"), timeout_ms=3000)
    eventually(lambda: not processes_with(seconds))
    assert caught.value.run.read_text("f") == "1\n"


def test_the_layer_and_its_processes_go_when_the_run_is_dropped():
    seconds = f"86400.{os.getpid()}2"
    paused = run(steps(f"setsid sleep {seconds} >/dev/null 2>&1 &", {"approval": True}))
    scratch = scratch_of(paused)
    assert eventually(lambda: processes_with(seconds)) and scratch.exists()
    del paused
    gc.collect()
    assert not processes_with(seconds) and not scratch.exists()


def test_the_layer_and_its_processes_go_when_python_is_killed():
    seconds = f"86400.{os.getpid()}3"
    code = f"""
from lobster_nb import mock, run
mock.sandbox()
done = run({steps(f"setsid sleep {seconds} >/dev/null 2>&1 &")!r})
print(done._state.tools.workplace.shim_parent().parent, flush=True)
input()
"""
    with subprocess.Popen([sys.executable, "-c", code], stdin=-1, stdout=-1, text=True) as python:
        scratch = Path(python.stdout.readline().strip())
        assert scratch.is_dir()
        python.send_signal(signal.SIGKILL)
    eventually(lambda: not processes_with(seconds) and not scratch.exists())


def test_clear_turns_the_sandbox_off():
    mock.clear()
    with pytest.raises(LobsterError, match="is not mocked"):
        run(steps("touch f"))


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
