"""The copied level. Every file that a step aims at is the test's own."""

import os
import subprocess
import sys
import tempfile

import pytest
from support import steps

from lobster_nb import LobsterError, mock, run
from lobster_nb.errors import BoxError
from lobster_nb.tools.box import view


def stdout_of(script, **fields):
    return run(steps({"run": script, **fields})).steps["a"].stdout


def bytes_below(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_runs_files_compare_the_end_with_the_start_and_come_folder_by_folder(either_level):
    either_level.write("back.txt", "one\n")
    either_level.write("twice.txt", "one\n")
    mock.sandbox(setup="echo seed >seeded.txt")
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
    mock.include("~/real")
    before = bytes_below(project.root.parent)
    mock.sandbox(
        files={"in/订单.csv": "7\n", "~/.rc": "8\n"}, setup="mkdir out; cat in/* ~/.rc >made"
    )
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
    assert stdout_of("mine") == "found\n"


def test_an_allowed_program_that_is_not_installed_asks_for_a_mock(sandboxed):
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
    mock.sandbox()
    job = "echo 1 >f; git add f; git commit -qm 'Clean /tmp up'; git tag v1; git describe --tags"
    assert stdout_of(job) == "v1\n"
    assert bytes_below(copied.root) == before


def test_a_seeded_file_outside_is_refused(outside):
    mock.sandbox(files={str(outside / "f"): "seeded"})
    with pytest.raises(LobsterError, match="is outside it"):
        stdout_of("true")
    assert (outside / "f").read_text() == "real\n"


def test_what_the_copy_leaves_out_and_links_to(sandboxed):
    for name in ("__pycache__/x", ".git", "node_modules/p/f", "v/pyvenv.cfg", "c/conda-meta/f"):
        sandboxed.write(name, "x\n")
    os.mkfifo(sandboxed.root / "pipe")
    done = run(steps("find . -type l | sort; find . -type f -o -type p; cat node_modules/p/f"))
    assert done.steps["a"].stdout == "./c/conda-meta\n./node_modules/p\n./v/pyvenv.cfg\nx\n"
    with pytest.raises(BoxError):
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
    assert stdout_of("git rev-parse --git-dir || echo none") == "none\n"


@pytest.mark.parametrize("limit", ["MAX_FILES", "MAX_BYTES"])
def test_a_folder_that_is_too_large_is_refused(sandboxed, monkeypatch, limit):
    monkeypatch.setattr(view, limit, 1)
    sandboxed.write("sub/f", "text")
    with pytest.raises(BoxError, match=r"too large to copy.*smaller folder"):
        stdout_of("true")


@pytest.mark.parametrize(
    ("script", "advice"),
    [
        ("echo x >OUT/f", r"write .*outside/f\. Write inside the working folder"),
        ("echo x >link/f", r"write .*outside/f\."),
        ("chmod 600 OUT/f", r"write .*outside/f\."),
        ("python3 -c \"open('OUT/f', 'w')\"", r"write .*outside/f\."),
        ("echo x >'ROOT/f'", r"by its full path.*Use a relative path"),
    ],
)
@pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells us of a denied write")
def test_a_step_that_meets_the_walls_is_told_what_to_write(sandboxed, outside, script, advice):
    (sandboxed.root / "link").symlink_to(outside)
    script = script.replace("OUT", str(outside)).replace("ROOT", str(sandboxed.root))
    with pytest.raises(BoxError, match=advice):
        stdout_of(script, on_error="continue")
    assert bytes_below(outside) == {outside / "f": b"real\n"}


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells us of a denied write")
def test_a_denial_that_a_step_swallows_is_a_warning(sandboxed, outside):
    done = run(steps(f"echo x >{outside}/f; true"))
    assert "went on after the sandbox stopped it" in str(done._driver.state.warnings)


@pytest.mark.parametrize(
    "script", ["./plain", "echo Permission denied >&2; exit 1", "true; api", "./refuses.sh"]
)
def test_a_failure_of_the_workflows_own_is_not_blamed_on_the_box(either_level, script):
    either_level.write("plain", "#!/bin/sh")
    either_level.program("./refuses.sh", "echo 'Permission denied' >&2; exit 1")
    mock.sandbox()
    mock.command("api", stderr="Connection refused\n", exit_code=7)
    assert run(steps({"run": script, "on_error": "continue"}, "echo $a.error")).output == [True]
