"""What a sandbox does at both levels. Every file and process here is the test's own."""

import gc
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from support import REPOSITORY, eventually, steps

from lobster_nb import LobsterError, mock, run
from lobster_nb.runs.run import Driver

SCRIPTS = (REPOSITORY / "tests/data/shell_scripts.txt").read_text().rstrip().split("\n\n")


@pytest.fixture(autouse=True)
def sandboxed(either_level):
    mock.sandbox()


def stdout_of(script, **fields):
    return run(steps({"run": script, **fields})).steps["a"].stdout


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
    return Driver.of(done).execution.tools.box.view.shared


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


@pytest.mark.skipif(sys.platform != "linux", reason="needs setsid and /proc")
def test_a_timeout_ends_even_a_daemon():
    seconds = f"86400.{os.getpid()}1"
    with pytest.raises(LobsterError, match="timed out") as caught:
        run(steps(f"setsid sleep {seconds} >/dev/null 2>&1 & echo 1 >f; sleep 60"), timeout_ms=3000)
    eventually(lambda: not processes_with(seconds))
    assert caught.value.run.read_text("f") == "1\n"


@pytest.mark.skipif(sys.platform != "linux", reason="needs setsid and /proc")
def test_its_files_and_processes_go_when_the_run_is_dropped():
    seconds = f"86400.{os.getpid()}2"
    paused = run(steps(f"setsid sleep {seconds} >made 2>&1 &", {"approval": True}))
    scratch = scratch_of(paused).parent
    assert eventually(lambda: processes_with(seconds)) and list(scratch.rglob("made"))
    del paused
    gc.collect()
    assert not processes_with(seconds) and not list(scratch.rglob("made"))


@pytest.mark.skipif(sys.platform != "linux", reason="needs setsid and /proc")
def test_the_box_and_its_processes_go_when_python_is_killed():
    seconds = f"86400.{os.getpid()}3"
    code = f"""
from lobster_nb import mock, run
mock.sandbox()
done = run({steps(f"setsid sleep {seconds} >/dev/null 2>&1 &")!r})
print(done._driver.state.tools.box.view.shared, flush=True)
input()
"""
    with subprocess.Popen([sys.executable, "-c", code], stdin=-1, stdout=-1, text=True) as python:
        scratch = Path(python.stdout.readline().strip())
        assert scratch.is_dir()
        python.send_signal(signal.SIGKILL)
    eventually(lambda: not processes_with(seconds) and not scratch.exists())


def test_a_file_that_is_added_and_removed_again_is_no_change_of_the_run():
    done = run(steps("echo 1 >f", "rm f"))
    assert [done.steps["a"].files, done.steps["b"].files] == [{"f": "added"}, {"f": "deleted"}]
    assert done.files == {}


def test_clear_turns_the_sandbox_off():
    mock.clear()
    with pytest.raises(LobsterError, match="is not mocked"):
        run(steps("touch f"))


@pytest.mark.parametrize(
    "call",
    ["/usr/bin/git push", "PATH=/usr/bin:/bin; git push", "env -i git push", "sh -lc 'git push'"],
)
def test_a_mock_wins_however_the_step_spells_its_program(call):
    mock.command("git push", stdout="pushed")
    done = run(steps(f"git init -q repo && {call}"))
    assert (done.output, [each.argv for each in done.calls]) == (["pushed"], [["git", "push"]])


@pytest.mark.parametrize(
    "move", ["git mv old new", 'python3 -c \'import os; os.rename("old", "new")\'']
)
def test_a_folder_can_be_renamed(project, move):
    project.write("old/deep/f", "x")
    done = run(steps(f"git init -q && git add old && {move}"))
    assert done.files == {"new/deep/f": "added", "old/deep/f": "deleted"}
    assert (project.root / "old/deep/f").exists()
