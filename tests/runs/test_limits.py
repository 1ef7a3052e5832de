import errno
import json
import os

import pytest
from support import PRUNE, command, mock_backups, steps

from lobster_nb import LobsterError, export, mock, run

pytestmark = pytest.mark.usefixtures("project")
BOMB = "a0: &a0 [x, x]\n" + "".join(
    f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}, *a{n}]\n" for n in range(30)
)


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        pytest.param("steps: [{id: a, run: yes}]", "67,108,864 bytes", id="output"),
        pytest.param("steps: [{id: a, run: yes >&2}]", "67,108,864 bytes", id="stderr"),
        pytest.param("# " + "x" * 2**20, "limit of 1 MiB", id="size"),
        pytest.param("steps: " + "[" * 400_000, "100 levels", id="flow nesting"),
        pytest.param("- " * 400_000, "100 levels", id="block nesting"),
        pytest.param(BOMB, "aliases expand", id="aliases"),
        pytest.param("steps: &s [*s]", "names no earlier", id="cycle"),
        pytest.param(steps({"run": "x", "when": "(" * 9000}), "100 levels", id="condition"),
        pytest.param(steps("yes [ | head -n 99999"), "nests too deeply", id="JSON nesting"),
    ],
)
def test_input_past_a_limit_gets_an_error_envelope(project, text, complaint):
    done = command("lobster-nb", "run", "--mode", "tool", project.write("w.lobster", text))
    assert (done.returncode, done.stderr) == (1, "")
    assert complaint in json.loads(done.stdout)["error"]["message"]


def test_the_result_is_limited_and_a_steps_output_is_not():
    assert run(steps("seq 200000", "echo 1")).output == [1]
    with pytest.raises(LobsterError, match="--max-stdout-bytes"):
        run("exec seq 50000")
    assert len(run("exec seq 50000", max_stdout_bytes=10**6).output) == 50_000


def test_each_call_gets_its_own_time():
    mock.command("tool")
    paused = run(steps({"approval": True}, "tool"), timeout_ms=1500)
    command("sleep", "1.6")
    assert paused.approve().status == "ok"


def test_cwd_stays_inside_the_working_folder(project, monkeypatch):
    (project.root / "way-out").symlink_to(project.home)
    (project.root / "notebooks").mkdir()
    monkeypatch.chdir("notebooks")
    assert run("exec pwd", real=True).output == [str(project.root)]
    assert run("exec pwd", cwd="workflows").output[0].endswith(f"/{project.root.name}/workflows")
    for outside in ("..", "way-out", project.home):
        with pytest.raises(LobsterError, match="outside the working folder"):
            run("exec pwd", cwd=outside)


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: "\ufeff" + text,
        lambda text: text.replace("\n", "\r\n"),
        lambda text: "\n\n" + text.replace("\n", "  \n\n").rstrip(),
        lambda text: f"---\n{text}...\n",
    ],
)
def test_a_file_as_people_save_it_runs_the_same(project, saved):
    mock_backups(mock)
    path = project.root / "w.lobster"
    path.write_bytes(saved(PRUNE).encode())
    for source in (path, saved(PRUNE)):
        done = run(source, answers={"review": "approve"})
        assert (done.output, done.calls[0].argv[-1]) == ([{"deleted": 1}], "30")


def test_filters_that_keep_doubling_are_stopped():
    with pytest.raises(LobsterError, match="100 times"):
        run("exec echo ab | template '{{. " + '| split "" ' * 60 + "}}'")


def test_bare_cr_line_ends_are_named():
    with pytest.raises(LobsterError, match="bare CR"):
        run(PRUNE.replace("\n", "\r"))


@pytest.mark.parametrize("encoding", ["gbk", "utf-16"])
def test_another_encoding_is_named(project, encoding):
    (project.root / "w.lobster").write_bytes(PRUNE.encode(encoding))
    with pytest.raises(LobsterError, match="Save it as UTF-8"):
        run("w.lobster")


def test_a_mistyped_file_is_not_found(project):
    project.write("triage.lobster", steps("true"))
    done = command("lobster-nb", "run", "traige.lobster")
    assert (done.returncode, done.stderr) == (
        2,
        "Error: traige.lobster: file not found. Did you mean `triage.lobster`?\n",
    )


@pytest.mark.linux("macOS opens /dev/stdin, and has other words for a missing terminal")
@pytest.mark.parametrize("script", ["read -r x </dev/tty", "cat /dev/stdin"])
def test_a_step_cannot_reach_a_terminal_as_on_lobster(script):
    with pytest.raises(LobsterError, match="No such device"):
        run(steps(script), real=True)


def test_a_tool_that_only_the_notebook_finds_is_explained(project):
    project.program("mytool", "true")
    (project.home / ".profile").write_text("PATH=/usr/bin:/bin")
    with pytest.raises(LobsterError, match="login shell"):
        run(steps("mytool"), real=True)


def test_a_system_with_no_posix_shell_is_told_so(monkeypatch):
    monkeypatch.setattr("lobster_nb.tools.real.processes.SHELL", "/no/such/sh")
    with pytest.raises(LobsterError, match="POSIX shell"):
        run("exec true", real=True)


@pytest.fixture(params=[errno.ENOSPC, errno.EROFS])
def failing_disk(request, monkeypatch):
    """Call it with how many more files can be written."""

    def fail_after(files):
        left, fsync = iter(range(files)), os.fsync

        def write_out(descriptor):
            if not os.path.isdir(descriptor) and next(left, None) is None:
                raise OSError(request.param, os.strerror(request.param))
            fsync(descriptor)

        monkeypatch.setattr(os, "fsync", write_out)
        return os.strerror(request.param)

    return fail_after


def test_no_step_runs_if_its_gate_could_not_be_saved(project, failing_disk):
    with pytest.raises(LobsterError, match=f"{failing_disk(0)}.*LOBSTER_STATE_DIR"):
        run(steps("touch ran", {"approval": True}), real=True)
    assert not (project.root / "ran").exists()


def test_a_gate_that_cannot_be_saved_stays_open_in_its_process(project, failing_disk, capsys):
    cause = failing_disk(1)
    paused = run(steps("echo 1", {"approval": True}, "echo 2"), real=True)
    assert cause in capsys.readouterr().err
    assert paused.approve().output == [2]
    assert [path for path in project.state.rglob("*") if path.is_file()] == []


def test_a_failed_export_leaves_both_old_files_whole(project, failing_disk, monkeypatch):
    monkeypatch.setenv("PATH", os.defpath)
    export(run(steps("echo 1", name="w")))
    before = {path: path.read_bytes() for path in (project.root / "workflows").iterdir()}
    with pytest.raises(LobsterError, match=failing_disk(1)):
        export(run(steps("echo 2", name="w")))
    assert {path: path.read_bytes() for path in (project.root / "workflows").iterdir()} == before


def test_the_home_of_an_unknown_user_is_a_file_not_found(project):
    with pytest.raises(LobsterError, match="file not found"):
        run("~no-such-user/flow.lobster")


@pytest.mark.parametrize("setting", [{}, {"PYDANTIC_DISABLE_PLUGINS": "theirs"}])
def test_a_step_inherits_nothing_from_the_commands_own_start_up(project, setting):
    path = project.write("w.lobster", steps('echo "$PYDANTIC_DISABLE_PLUGINS"'))
    done = command("lobster-nb", "run", str(path), env=os.environ | setting)
    assert json.loads(done.stdout) == [f"{''.join(setting.values())}\n"]
