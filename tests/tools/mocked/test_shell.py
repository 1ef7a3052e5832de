import os
import subprocess
import sys

import pytest
from support import eventually, steps

from lobster_nb import LobsterError, Mocks, mock, run


def step(script, **more):
    return run(steps({"run": script, **more}))


def refusal(script, **more):
    with pytest.raises(LobsterError) as caught:
        step(script, **more)
    return str(caught.value)


@pytest.mark.parametrize("allowed", ["notes show", "my tools/notes", "'my tools/notes' show"])
def test_allow_takes_a_prefix_or_a_path_with_a_space(project, allowed):
    project.program("my tools/notes", 'echo "$@"')
    mock.allow(allowed)
    assert step("'./my tools/notes' show 7").steps["a"].stdout == "show 7\n"


def test_an_allowed_prefix_is_matched_word_by_word(project):
    project.program("notes", 'echo "$@"')
    mock.allow("notes show")
    for script in ("notes", "notes showall", "notes show 7 && notes drop"):
        assert "is not mocked" in refusal(script)
    assert step("notes show 7").output == ["show 7\n"]


BASH = {"LOBSTER_SHELL": "/bin/bash"}
SHELLS = pytest.mark.parametrize("env", [{}, BASH], ids=["sh", "bash"])


def outcome(script, env, **options):
    steps_of = steps({"run": f"{script}\necho status $?", "env": env, "stdin": "1\n2\n3\n"})
    return run(steps_of, **options).steps["a"].stdout


def assert_as_for_real(script, env):
    mocked = outcome(script, env)
    assert mocked == outcome(script, env, real=True, mocks=Mocks())
    return mocked


@pytest.mark.parametrize(
    ("script", "env"),
    [
        ('export PATH=/usr/bin:/bin; if [ -n "$DRY" ]; then rm() { :; }; fi; rm f', {}),
        ('export PATH=/usr/bin:/bin; if [ -n "$DRY" ]; then rm() { :; }; fi; rm f', BASH),
        ("PATH=/usr/bin:/bin; rm() { :; }; unset -f rm; rm f", {}),
        ("PATH=/usr/bin:/bin; (rm() { :; }); eval 'rm f'", {}),
        ('PATH=/usr/bin:/bin; go() { "$@"; }; go rm f', {}),
        ("for ((i = 0; i < 1; i++)) do /bin/rm f; done", BASH),
        ("for ((i = 0; i < 1; i++)) { /bin/rm f; }", BASH),
        ("""bash -c 'eval "for ((i = 0; i < 1; i++)) do /bin/rm f; done"'""", {}),
        ("((/bin/rm f) | cat)", BASH),
        ("echo $((/bin/rm f) | cat)", BASH),
        ("mapfile -c 1 -C '/bin/rm f' lines <<<a", BASH),
    ],
)
def test_a_program_is_refused_wherever_it_stands(either_level, script, env):
    kept = either_level.write("f", "kept")
    assert "is not mocked" in refusal(script, env=env)
    assert kept.exists()


@SHELLS
@pytest.mark.parametrize(
    ("script", "printed"),
    [
        ("bye() { echo x; }; trap bye EXIT", "status 0\nx\n"),
        ("""bye() { echo "x $?"; }; (trap bye EXIT; exit 3)""", "x 3\nstatus 3\n"),
        ('hi() { echo "hi $1"; return 4; }; go() { "$@"; }; go hi "a b"', "hi a b\nstatus 4\n"),
        ("hi() { n=7; }; cmd=hi; $cmd; echo $n", "7\nstatus 0\n"),
        ("hi() { echo hi; }; eval hi", "hi\nstatus 0\n"),
        ("eval 'hi() { echo hi; }'; hi | cat", "hi\nstatus 0\n"),
        ('go() { "$@"; }; go cd workflows; basename "$PWD"', "workflows\nstatus 0\n"),
        ("cmd=printenv; WHO=me $cmd WHO; echo ${WHO-unset}", "me\nunset\nstatus 0\n"),
        ("(set -e; no() { false; echo on; }; no; echo after)", "status 1\n"),
        ("set -eu; say() { echo $?; }; false || say", "1\nstatus 0\n"),
        ("DRY=1; if [ $DRY ]; then rm() { echo dry; }; fi; rm f", "dry\nstatus 0\n"),
        ('echo a >"${LOG:-/dev/null}"', "status 0\n"),
        ("head -n1 >/dev/null; cat", "status 0\n"),
        ('T=nosuch; command -v "$T" || type "$T" >/dev/null || which "$T"', "status 1\n"),
    ],
)
def test_harmless_shell_runs_as_for_real(either_level, script, printed, env):
    assert assert_as_for_real(script, env) == printed


@SHELLS
@pytest.mark.parametrize(
    "script",
    [
        "cat /dev/stdin",
        'T=no; T=${T}tes; type "$T"; command -v "$T"; which "$T" cat; command -V cat',
        "pushd workflows >/dev/null && basename $PWD && popd >/dev/null; dirs >/dev/null",
        'mapfile -t lines; echo "$lines"',
    ],
)
def test_input_lookups_and_builtins_are_as_for_real(either_level, script, env):
    either_level.program("notes", "")
    assert_as_for_real(script, env)


def test_which_alone_gives_the_real_path(either_level):
    program = either_level.program("notes", "")
    assert step("which notes").steps["a"].stdout == f"{program}\n"


def test_a_mocked_program_counts_as_installed(either_level):
    mock.command("inbox", stdout="mocked")
    script = 'T=in; T=${T}box; type $T >/dev/null && which $T >/dev/null && "$(command -v $T)"'
    assert step(script).steps["a"].stdout == "mocked"


@pytest.fixture
def only_on_our_path(either_level, monkeypatch):
    """Writes a program that this Python finds first, and a login shell does not find."""
    monkeypatch.setenv("PATH", f"{either_level.root}/venv:{os.environ['PATH']}")
    (either_level.home / ".profile").write_text(f'PATH="{either_level.bin}:/usr/bin:/bin"\n')
    return lambda name: either_level.program(f"venv/{name}", "echo ours")


def test_an_allowed_program_is_the_login_shells(either_level, only_on_our_path):
    only_on_our_path("python3")
    either_level.program("python3", "echo login")
    mock.allow("python3")
    assert assert_as_for_real("python3 x.py", {}) == "login\nstatus 0\n"
    assert not step("python3 x.py")._driver.state.warnings


def test_an_allowed_program_that_a_real_step_would_miss_runs_with_a_warning(only_on_our_path):
    only_on_our_path("notes")
    mock.allow("notes")
    done = step("notes")
    assert done.steps["a"].stdout == "ours\n"
    assert "a real step would not find it" in str(done._driver.state.warnings)


def test_a_long_here_document_and_a_large_sort_find_a_temporary_folder(either_level):
    script = "text=$(seq 100000); wc -l <<END\n$text\nEND"
    assert step(script, env=BASH).steps["a"].stdout == "100000\n"
    assert step("seq 50000 | sort -S 64K -rn | sed -n 1p").steps["a"].stdout == "50000\n"
    either_level.write("numbers", "".join(f"{n % 2}\n" for n in range(50000)))
    assert step("sort -S 64K -u numbers").steps["a"].stdout == "0\n1\n"


def test_a_write_that_the_text_does_not_show_changes_nothing(either_level):
    kept = either_level.write("f", "kept")
    assert run(steps("X=-i; sed $X d ./f")).files == {"f": "changed"}
    assert kept.read_text() == "kept"


@pytest.mark.skipif(sys.platform != "linux", reason="needs `timeout`")
def test_a_real_runs_timeout_ends_an_earlier_steps_job_in_a_group_of_its_own(project):
    job = "timeout 20 sh -c 'echo $$ >pid; exec sleep 20' >/dev/null 2>&1 &"
    first = f"{job} until [ -s pid ]; do sleep 0.01; done"
    with pytest.raises(LobsterError, match="time"):
        run(steps({"run": first}, {"run": "sleep 20"}), real=True, timeout_ms=1500)
    listing = ["ps", "-o", "stat=", "-p", (project.root / "pid").read_text().strip()]
    assert subprocess.run(listing, capture_output=True, text=True).stdout.strip()[:1] in ("", "Z")


@pytest.mark.skipif(sys.platform != "linux", reason="needs `timeout`")
def test_a_killed_python_leaves_no_folder_of_shims(project, tmp_path):
    """Such a folder holds the input and the variables of each mocked call."""
    temporary = tmp_path / "temporary"
    temporary.mkdir()
    code = "import lobster_nb; lobster_nb.run('steps: [{id: a, run: true; timeout 60 sleep 60}]')"
    env = os.environ | {"TMPDIR": str(temporary), "LOBSTER_NB_SANDBOX": "copied"}
    with subprocess.Popen([sys.executable, "-c", code], env=env) as python:
        eventually(lambda: list(temporary.glob("*/own/*/*.do")))
        python.kill()
    eventually(lambda: not list(temporary.iterdir()), seconds=20)
