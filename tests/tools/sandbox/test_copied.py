"""The copied level. Every file that a step aims at is the test's own."""

import gc
import os
import subprocess
import tempfile
from pathlib import Path

import pytest
from support import steps

from lobster_nb import LobsterError, mock, run
from lobster_nb.engine.cancel import Cancel
from lobster_nb.engine.ports import Caller, Command
from lobster_nb.errors import NeedsConfinement
from lobster_nb.runs.run import execution_of
from lobster_nb.tools.box import copy
from lobster_nb.tools.calls import CallLog
from lobster_nb.tools.mocked.mock_responder import MockResponder
from lobster_nb.tools.mocked.tools import MockedTools
from lobster_nb.tools.sandbox.choice import workplace_for


def stdout_of(script, **fields):
    return run(steps({"run": script, **fields})).steps["a"].stdout


def bytes_below(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_runs_files_compare_the_end_with_the_start_and_come_folder_by_folder(either_level):
    either_level.write("back.txt", "one\n")
    either_level.write("twice.txt", "one\n")
    mock.sandbox(setup="echo seed >seeded.txt")
    mock.allow("tee", "mkdir", "touch")
    first = "echo two | tee back.txt twice.txt seeded.txt a.txt"
    second = "echo one >back.txt; echo three >twice.txt; echo seed >seeded.txt; mkdir a; touch a/z"
    done = run(steps(first, second))
    assert done.steps["b"].files["back.txt"] == "changed"
    assert list(done.files.items()) == [
        ("a/z", "added"),
        ("a.txt", "added"),
        ("twice.txt", "changed"),
    ]


def test_both_levels_report_the_same_files_and_change_none(either_level):
    project = either_level
    project.write("kept.txt", "one\n")
    project.write("same.txt", "x")
    project.write("old/deep/gone.txt", "x")
    (project.home / "real").write_text("left alone")
    before = bytes_below(project.root.parent)
    mock.sandbox(
        files={"in/订单.csv": "7\n", "~/.rc": "8\n"}, setup="mkdir out; cat in/* ~/.rc >made"
    )
    mock.allow("mkdir", "mktemp", "rm", "touch", ">")
    first = 'cat made >out/new; echo two >>kept.txt; touch same.txt; echo 1 >~/note; : >"$(mktemp)"'
    paused = run(steps(first, {"approval": True}, "rm -r old ~/.rc; cat out/new"))
    note, settings = str(project.home / "note"), str(project.home / ".rc")
    assert paused.files == {"kept.txt": "changed", "out/new": "added", note: "added"}
    done = paused.approve()
    assert done.steps["c"].stdout == "7\n8\n"
    assert done.steps["c"].files == {"old/deep/gone.txt": "deleted", settings: "deleted"}
    texts = [done.read_text(name) for name in ("kept.txt", "~/note", "~/real")]
    assert texts == ["one\ntwo\n", "1\n", "left alone"]
    with pytest.raises(LobsterError, match="Cannot read"):
        done.read_text("old/deep/gone.txt")
    assert bytes_below(project.root.parent) == before
    assert stdout_of("cat kept.txt") == "one\n"


@pytest.fixture
def sandboxed(copied):
    mock.sandbox()
    return copied


@pytest.fixture
def outside(copied):
    """A folder beside the working folder, with one file."""
    folder = copied.root.parent / "outside"
    folder.mkdir()
    (folder / "f").write_text("real\n")
    return folder


def test_steps_run_in_a_copy_of_the_same_name_that_goes_with_the_run(sandboxed):
    done = run(steps('echo "$PWD"; echo "$HOME"; echo "$TMPDIR"'))
    copy, home, temporary = map(Path, done.steps["a"].stdout.splitlines())
    assert copy.name == sandboxed.root.name
    assert copy != sandboxed.root
    assert [list(home.iterdir()), list(temporary.iterdir())] == [[], []]
    del done
    gc.collect()
    assert not any(map(Path.exists, (copy, home, temporary)))


def test_each_kind_of_cwd_leads_into_the_copy(sandboxed):
    sandboxed.write("sub/kept", "")
    for fields, cwd in [
        ({"cwd": "sub"}, None),
        ({"cwd": str(sandboxed.root / "sub")}, None),
        ({}, "sub"),
    ]:
        assert run(steps({"run": "echo 1 >f", **fields}), cwd=cwd).files == {"sub/f": "added"}
    assert not (sandboxed.root / "sub/f").exists()


@pytest.mark.parametrize("home", [".", ".."])
def test_a_working_folder_in_home_is_reached_through_it(sandboxed, monkeypatch, home):
    monkeypatch.setenv("HOME", str((sandboxed.root / home).resolve()))
    folder = {".": "~", "..": f"~/'{sandboxed.root.name}'"}[home]
    done = run(steps(f"echo 1 >{folder}/f; cat f"))
    assert (done.output, done.files) == ([1], {"f": "added"})
    assert not (sandboxed.root / "f").exists()


def test_an_allowed_program_is_found_on_the_real_login_path(sandboxed):
    tool = sandboxed.home / "tools/mine"
    tool.parent.mkdir()
    tool.write_text("#!/bin/sh\necho found")
    tool.chmod(0o755)
    with (sandboxed.home / ".profile").open("a") as profile:
        profile.write('\nPATH="$HOME/tools:$PATH"\n')
    mock.allow("mine")
    assert stdout_of("mine") == "found\n"


def test_an_allowed_program_that_is_not_installed_asks_for_a_mock(sandboxed):
    mock.allow("absent")
    with pytest.raises(LobsterError, match=r'(?s)not installed.*mock.command\("absent"'):
        stdout_of("absent || true")


def test_a_word_that_no_file_can_be_named_gets_the_usual_error(sandboxed):
    with pytest.raises(LobsterError, match="cannot be passed on"):
        run('{"steps": [{"id": "a", "pipeline": "exec cat a\\u0000b"}]}')
    with pytest.raises(LobsterError, match="Exit code 1"):
        run('{"steps": [{"id": "a", "run": "cat \'\\ud83d\'"}]}')


def test_a_git_job_commits_in_the_copy_alone(copied):
    subprocess.run(["git", "init", "-q", copied.root], check=True)
    before = bytes_below(copied.root)
    mock.sandbox(files={"~/.gitconfig": "[user]\nname = Test\nemail = test@shop.test\n"})
    mock.allow("git")
    job = "echo 1 >f; git add f; git commit -qm 'Clean /tmp up'; git tag v1; git describe --tags"
    assert stdout_of(job) == "v1\n"
    assert bytes_below(copied.root) == before


def test_a_seeded_file_outside_is_refused(outside):
    mock.sandbox(files={str(outside / "f"): "seeded"})
    with pytest.raises(NeedsConfinement, match="outside the copy"):
        stdout_of("true")
    assert (outside / "f").read_text() == "real\n"


def test_setup_runs_an_allowed_program_although_it_is_mocked(copied):
    mock.sandbox(setup="mkdir made; echo 1 >made/f")
    mock.allow("mkdir")
    mock.command("mkdir", stdout="mocked\n")
    assert stdout_of("mkdir other; cat made/f") == "mocked\n1\n"


def test_what_the_copy_leaves_out_and_links_to(sandboxed):
    for name in ("__pycache__/x", ".git", "node_modules/p/f", "v/pyvenv.cfg", "c/conda-meta/f"):
        sandboxed.write(name, "x\n")
    os.mkfifo(sandboxed.root / "pipe")
    done = run(steps("find . -type l | sort; find . -type f -o -type p; cat node_modules/p/f"))
    assert done.steps["a"].stdout == "./c/conda-meta\n./node_modules/p\n./v/pyvenv.cfg\nx\n"
    with pytest.raises(NeedsConfinement):
        stdout_of("echo changed >node_modules/p/f")


def test_an_absolute_link_into_the_working_folder_leads_into_the_copy(sandboxed):
    sandboxed.write("f", "real\n")
    (sandboxed.root / "link").symlink_to(sandboxed.root / "f")
    assert run(steps("echo new >link")).files == {"f": "changed"}
    assert (sandboxed.root / "f").read_text() == "real\n"


def test_git_finds_no_repository_above_the_copy(sandboxed, outside, monkeypatch):
    subprocess.run(["git", "init", "-q", outside], check=True)
    monkeypatch.setattr(tempfile, "tempdir", str(outside))
    monkeypatch.setenv("GIT_DIR", str(outside / ".git"))
    mock.allow("git")
    assert stdout_of("git rev-parse --git-dir || echo none") == "none\n"


@pytest.mark.parametrize("limit", ["MAX_FILES", "MAX_BYTES"])
def test_a_folder_that_is_too_large_is_refused(sandboxed, monkeypatch, limit):
    monkeypatch.setattr(copy, limit, 1)
    sandboxed.write("sub/f", "text")
    with pytest.raises(NeedsConfinement, match=r"too large to copy.*smaller folder"):
        stdout_of("true")


def test_one_error_names_every_program_that_is_missing(copied):
    copied.write("workflows/child.lobster", steps("gzip f"))
    mock.sandbox(setup="mkdir out")
    mock.allow("git diff")
    mock.command("gh", stdout="")
    mock.step("c", stdout="")
    workflow = steps(
        'go() { git diff; git tag v1; }; go; gh pr list | sort | xargs rm; echo `uname` "$(date)"',
        {"pipeline": "exec cp a b | exec --shell 'sh -c \"mv a b\"'"},
        "left-out",
        {"workflow": "child.lobster"},
    )
    with pytest.raises(NeedsConfinement, match="LOBSTER_NB_SANDBOX is set") as caught:
        run(workflow)
    line = 'mock.allow("mkdir", "git tag", "rm", "uname", "cp", "mv", "gzip")'
    assert caught.value.message.splitlines()[-1].strip() == line


REACHING_OUT = [
    "echo x >OUT/f",
    'f=OUT/f; echo x >>"$f"',
    "echo x >../f",
    "echo x >link/f",
    "cd OUT; echo x >f",
    "cd OUT && rm f",
    "rm OUT/f || true",
    "rm ../outside/f",
    "rm link/f",
    "echo OUT/f | xargs rm",
    "sh -c 'rm OUT/f'",
    "env -C OUT rm f",
    "cat OUT/f",
    "read -r line <OUT/f",
    "cat ../outside/f",
    "grep -e real OUT/f",
    "sort -oOUT/f /dev/null",
    "sort --output=OUT/f /dev/null",
    "sed -i s/real/x/ OUT/f",
    "echo x | sed 'w OUT/f'",
    "dd if=/dev/null of=OUT/f",
    "python3 -c \"open('OUT/f', 'w')\"",
    "python3 -c \"import os; os.remove('../outside/f')\"",
]


@pytest.mark.parametrize("script", REACHING_OUT)
def test_a_step_that_would_reach_outside_is_refused(sandboxed, outside, script):
    (sandboxed.root / "link").symlink_to(outside)
    mock.allow("rm", "sort", "sed", "dd", "python3")
    with pytest.raises(NeedsConfinement, match="outside the copy"):
        stdout_of(script.replace("OUT", str(outside)))
    assert bytes_below(outside) == {outside / "f": b"real\n"}


def test_a_users_home_by_name_is_outside(sandboxed):
    sandboxed.program("idle", "true")
    mock.allow("idle")
    with pytest.raises(NeedsConfinement, match="outside the copy"):
        stdout_of("idle --out=~root/x")


@pytest.mark.parametrize(
    ("script", "printed"),
    [
        ("echo /a/b | tr / _", "_a_b"),
        ("echo /usr/b | cut -d / -f 3", "b"),
        ("echo /usr/b | awk -F / '/usr/ {print $3}'", "b"),
        ("echo kept | sed /x/d", "kept"),
        ("echo kept >f; sed -i.old /usr/d f; cat f", "kept"),
        ("echo /usr/ | grep -m 1 /usr/", "/usr/"),
        ("echo /api/ | grep /api/ - /dev/null | wc -l | tr -d ' '", "1"),
        ("echo 1 >f; while read -r x; do echo $x; done <f; cat </dev/null", "1"),
        ("basename /usr/bin", "bin"),
        ("python3 -c \"print('/api/x'.split('/')[1])\" https://shop.test/usr/../..", "api"),
        ("/bin/mkdir -p a/b; cd a/b; echo 1 >../f; cat ../../a/f", "1"),
        ('/bin/mkdir "$TMPDIR/d" ~/d "$PWD/d" 2>/dev/null && echo made', "made"),
    ],
)
def test_words_that_only_look_like_paths_outside_are_fine(sandboxed, script, printed):
    mock.allow("sed", "python3", "mkdir")
    assert stdout_of(script) == f"{printed}\n"


def test_without_a_recipe_a_filter_may_read_outside_and_nothing_may_write_there(copied, outside):
    (copied.home / "note").write_text("home\n")
    mock.allow("rm")
    program = execution_of(run(steps("true"))).program
    responder = MockResponder(mock).refreshed()
    place = workplace_for(responder, program, copied.root, is_a_test=True)
    tools = MockedTools(CallLog(), root=copied.root, responder=responder, state={}, workplace=place)
    caller = Caller(("a",), dict(os.environ), {}, copied.root, Cancel())
    reading = Command(script=f"cat {outside}/f ../outside/f ~/note")
    assert tools.execute(reading, caller).stdout == "real\nreal\nhome\n"
    with pytest.raises(NeedsConfinement):
        tools.execute(Command(script=f"rm {outside}/f"), caller)
    assert (outside / "f").exists()
