"""What a run sees unless it is real. `test_ordinary_scripts.py` compares that with real Lobster."""

import errno
import gc
import json
import os
import shutil
import subprocess
import sys
import time

import pytest
from support import command, eventually, steps

from lobster_nb import LobsterError, explore, mock, run
from lobster_nb.errors import BoxError
from lobster_nb.runs.run import Driver
from lobster_nb.tools.box import pool, supervisor, view
from lobster_nb.tools.box.view import Layer

TOKEN = "k3Jd8sLq0PzX7vBn2MwY5tRe"


def commit_all(folder):
    script = "git init -q && git add -A && git -c user.name=A -c user.email=a@b.test commit -qm One"
    assert command("sh", "-ec", script, cwd=folder).returncode == 0


def stdout_of(script, **fields):
    return run(steps({"run": script, **fields})).steps["a"].stdout


def failure_of(*scripts):
    with pytest.raises(LobsterError) as caught:
        run(steps(*scripts))
    return str(caught.value)


def view_of(done):
    return Driver.of(done).execution.tools.box.view


@pytest.fixture(params=["confined", "layered", "copied"])
def shop(request, monkeypatch):
    """A repository with leftovers. A large one gets a layer at the confined level."""
    project = request.getfixturevalue("copied" if request.param == "copied" else "confined")
    if request.param == "layered":
        monkeypatch.setattr(view, "_FEW_FILES", 0)
    project.write(".gitignore", "*.db\nout/\n")
    project.write("data/prices.csv", "7\n")
    commit_all(project.root)
    for name in ("data/orders.db", "out/old.txt", ".env", "new/draft.txt", "new/cache.db"):
        project.write(name, "real\n")
    (project.root / "empty").mkdir()
    (project.home / ".shoprc").write_text("private\n")
    project.is_layered = request.param == "layered"
    return project


@pytest.mark.parametrize("is_sandbox", [True, False])
def test_a_run_sees_what_a_clone_would_and_an_empty_home(shop, is_sandbox):
    if is_sandbox:
        mock.sandbox()
    done = run(steps("find . -name .git -prune -o -print | sort; ls -A ~"))
    found = [".", "./.gitignore", "./data", "./data/prices.csv", "./new", "./new/draft.txt"]
    assert done.steps["a"].stdout.split() == found
    assert isinstance(view_of(done), Layer) == shop.is_layered


@pytest.mark.parametrize("script", ["cat data/orders.db", "cat ~/.shoprc", "grep -c . .env | cat"])
def test_a_plain_filter_misses_a_leftover_too(shop, script):
    assert "real" not in stdout_of(f"{script} || true")
    assert stdout_of("cat data/prices.csv") == "7\n"


def test_a_file_that_a_real_run_left_is_added_again(shop):
    mock.sandbox()
    done = run(steps("mkdir out && echo new >out/old.txt && rm data/prices.csv && git status -s"))
    assert done.files == {"data/prices.csv": "deleted", "out/old.txt": "added"}
    assert done.output == [" D data/prices.csv\n?? new/\n"]


def test_one_pasted_line_brings_all_that_the_scripts_miss(shop):
    shop.program("./report.sh", "set -e\ncat data/orders.db\ncat ~/.shoprc")
    mock.sandbox()
    message = failure_of("./report.sh")
    assert 'mock.sandbox(files={"data/orders.db": "…", "~/.shoprc": "…"})' in message
    exec(message.splitlines()[-1].strip())
    done = run(steps("./report.sh; echo more >>data/orders.db"))
    assert (done.output, done.files) == (["real\nprivate\n"], {"data/orders.db": "changed"})
    assert (shop.root / "data/orders.db").read_text() == "real\n"


def test_a_miss_that_a_step_gets_over_is_a_hint_and_no_warning(shop, capsys):
    mock.sandbox()
    done = run(steps("test -f data/orders.db || echo none"))
    assert 'mock.include("data/orders.db")' in capsys.readouterr().err
    assert explore(done).warnings == []


def test_an_included_folder_is_whole_and_an_absent_one_is_named(shop):
    mock.include("data")
    assert stdout_of("cat data/*") == "real\n7\n"
    mock.include("~/nowhere")
    assert "`~/nowhere` is included, and this machine has no such path" in failure_of("ls")


def test_a_repository_with_a_huge_git_folder_is_no_obstacle(copied, monkeypatch):
    monkeypatch.setattr(view, "MAX_FILES", 100)
    for number in range(200):
        copied.write(f"gone/{number}", str(number))
    commit_all(copied.root)
    shutil.rmtree(copied.root / "gone")
    mock.sandbox()
    assert stdout_of("echo 1 >o; git show HEAD:gone/199") == "199"


def test_a_folder_too_large_to_copy_can_still_be_read(copied, monkeypatch):
    monkeypatch.setattr(view, "MAX_FILES", 0)
    copied.write("f", "text")
    assert stdout_of("for f in f; do cat $f; done") == "text"


@pytest.mark.skipif(sys.platform != "linux", reason="needs GNU programs")
def test_a_box_is_put_back_and_follows_the_real_files(either_level):
    either_level.write("kept/a", "one\n")
    os.utime(either_level.root / "kept", (10**9, 10**9))
    mock.sandbox()
    look = "find . ~ $TMPDIR -mindepth 1 -printf '%P %m\\n' | sort; stat -c %Y kept; cat kept/*"
    gc.collect()
    pool.close_all()  # or the box of an earlier test may be the one that is taken
    done = run(steps(look))
    first, scratch = done.output, view_of(done).scratch
    del done
    gc.collect()
    stdout_of("echo two >kept/a; mkdir -p x/y ~/z; touch $TMPDIR/t; ln -s / l; chmod 0 x kept")
    gc.collect()
    done = run(steps(look))
    assert (done.output, view_of(done).scratch) == (first, scratch)
    del done
    gc.collect()
    either_level.write("kept/a", "six\n")
    assert stdout_of("cat kept/a") == "six\n"


def test_the_next_box_is_made_while_the_author_types(either_level, shell):
    pool.close_all()
    mock.sandbox()
    shell.run(f"%%lobster first\n{steps('echo 1 >f')}")
    (spare,) = eventually(
        lambda: [each for each in pool._IDLE if each.shape.root == either_level.root]
    )
    shell.run(f"%%lobster second\n{steps('ls')}")
    assert view_of(shell.variables["second"]) is spare


@pytest.mark.skipif(sys.platform != "linux", reason="needs GNU programs")
def test_chattr_and_prlimit_change_nothing_real(either_level):
    real = either_level.write("f", "")
    mock.sandbox()
    with subprocess.Popen(["sleep", "60"]) as other:
        try:
            look = f"lsattr '{real}'; grep 'open files' /proc/{other.pid}/limits; ps -o ni= {other.pid}"
            before = command("sh", "-c", look).stdout
            stdout_of(
                f"chattr +A '{real}'; prlimit --pid {other.pid} --nofile=9; renice 5 {other.pid}; true"
            )
            assert command("sh", "-c", look).stdout == before
        finally:
            other.kill()


# Variables.


def test_a_variable_that_could_be_a_secret_has_a_stand_in(either_level, monkeypatch):
    given = {
        "REGION": "eu-west-1",
        "SHOP_TOKEN": TOKEN,
        "SSHPASS": "Tr0ub4dor&3",
        "PING": "https://ping.test/ok/5f2d0c1e-8a7b-4c3d-9e0f-123456789abc?v=2",
        "DB": "postgres://shop:pa/ss@db.test:5432/orders",
    }
    for name, value in given.items():
        monkeypatch.setenv(name, value)
    with (either_level.home / ".profile").open("a") as profile:
        profile.write(f"export FROM_PROFILE={TOKEN} DEPOT=north\n")
    mock.sandbox()
    mock.env(MADE_UP="sk_test_1")
    assert stdout_of(f"printenv {' '.join(given)} FROM_PROFILE DEPOT MADE_UP").split() == [
        "eu-west-1",
        "stand-in-for-SHOP_TOKEN",
        "stand-in-for-SSHPASS",
        "https://ping.test/ok/stand-in-for-PING?v=2",
        "postgres://shop:stand-in-for-DB@db.test:5432/orders",
        "stand-in-for-FROM_PROFILE",
        "north",
        "sk_test_1",
    ]


def test_a_real_step_gets_the_real_variable(project, monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", TOKEN)
    done = run(steps("printenv SHOP_TOKEN", "printenv SHOP_TOKEN"), real_steps=["b"])
    assert [done.steps[name].stdout for name in "ab"] == ["stand-in-for-SHOP_TOKEN\n", f"{TOKEN}\n"]


def test_a_script_that_rejects_a_stand_in_is_told_of_mock_env(either_level, monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", TOKEN)
    either_level.program("./check.sh", "[ ${#SHOP_TOKEN} = 24 ] || { echo bad key >&2; exit 1; }")
    mock.sandbox()
    assert 'mock.env(SHOP_TOKEN="…")' in failure_of("./check.sh")
    mock.env(SHOP_TOKEN="x" * 24)
    assert stdout_of("./check.sh") == ""


def test_the_user_and_the_host_can_be_chosen(either_level):
    mock.sandbox()
    mock.env(USER="cron", HOSTNAME="depot.shop.test", TZ="AAA-3")
    python = "import getpass, socket; print(getpass.getuser(), socket.gethostname())"
    script = f"whoami; /usr/bin/id -un; hostname -s; uname -n; date +%z; python3 -c '{python}'"
    names = ["cron", "cron", "depot", "depot.shop.test", "+0300", "cron", "depot.shop.test"]
    assert stdout_of(script).split() == names


# Mocks.

CRON = "PATH=/usr/local/bin:/usr/bin:/bin\nexport PATH\n"


@pytest.mark.skipif(sys.platform != "linux", reason="needs the supervisor")
def test_a_guard_sees_a_real_program_that_a_cron_script_starts(either_level):
    either_level.program("./cron.sh", f"{CRON}touch paid")
    mock.sandbox()
    mock.guard("touch")
    done = run(steps("./cron.sh"))
    assert len(Driver.of(done).execution.history.guarded_real_calls) == 1
    assert "no approval" in explore(done).problems[0]


def test_a_mock_wins_many_times_over_in_pipes(either_level):
    loop = "for n in $(seq 30); do echo $n | payctl send | /usr/bin/uniq; done"
    either_level.program("./cron.sh", CRON + loop)
    mock.sandbox()
    mock.command("payctl")(lambda call: call.stdin)
    mock.command("uniq")(lambda call: call.stdin.strip() + ",")
    assert stdout_of("./cron.sh") == "".join(f"{n}," for n in range(1, 31))


@pytest.mark.skipif(sys.platform != "linux", reason="needs the supervisor")
def test_where_a_start_cannot_be_rerouted_the_run_fails_and_says_why(either_level, monkeypatch):
    def refused(thread):
        raise OSError(errno.EPERM, "ptrace")

    monkeypatch.setattr(supervisor, "_Traced", refused)
    either_level.program("./cron.sh", f"{CRON}touch paid || true")
    mock.sandbox()
    mock.command("touch")
    with pytest.raises(
        BoxError, match=r"`touch` is mocked, but a script starts it by its full path"
    ):
        run(steps({"run": "./cron.sh", "on_error": "continue"}))


# Error text.


@pytest.mark.parametrize(
    "script",
    [
        "python3 -c \"open('nowhere')\"",
        "python3 -c 'import nowhere'",
        "printf 'Connection %s\\n' refused >&2; exit 1",
        "printf 'x: Read-only %s\\n' 'file system' >&2; exit 1",
        "printf 'x: 1: %s: not found\\n' nowhere >&2; exit 127",
    ],
)
def test_error_text_never_ends_a_run(either_level, script):
    mock.sandbox()
    done = run(steps({"run": script, "on_error": "continue"}, "echo $a.error"))
    assert done.output == [True] and explore(done).warnings == []


def test_a_missing_file_is_not_blamed_on_the_network(either_level):
    mock.sandbox()
    assert "Hint" not in failure_of("python3 -c \"open('nowhere')\"")


@pytest.mark.skipif(sys.platform != "linux", reason="needs the supervisor")
def test_the_full_path_of_the_working_folder_gets_the_right_advice(copied):
    assert command("sqlite3", copied.root / "shop.db", "create table t (a)").returncode == 0
    mock.sandbox()
    for script in (
        f"set -e; cd '{copied.root}'; echo x >> log",
        f"sqlite3 '{copied.root}/shop.db' 'insert into t values (1)'",
    ):
        message = failure_of(script)
        assert "by its full path" in message and "Use a relative path" in message


def test_a_module_that_only_the_notebook_has_names_the_python_that_ran(either_level):
    python = either_level.program("python3", f'exec "{os.path.realpath(sys.executable)}" -S "$@"')
    mock.sandbox()
    message = failure_of("python3 -c 'import h11'")
    assert f"`python3` is {python}" in message and sys.executable in message


@pytest.mark.skipif(sys.platform != "linux", reason="needs the supervisor")
def test_python_keeps_the_runs_clock_under_a_path_of_its_own(either_level):
    code = "import time; print(round(time.time()))"
    mock.sandbox()
    script = f"PYTHONPATH=src python3 -c '{code}'; env -i /usr/bin/python3 -c '{code}'"
    paused = run(steps({"approval": True}, script))
    Driver.of(paused).execution.tools.clock.skip(10**7)
    for seconds in map(json.loads, paused.approve().steps["b"].stdout.split()):
        assert seconds > time.time() + 9 * 10**6
