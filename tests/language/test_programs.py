"""The verdict on a filter is compared with what the real program does."""

import shlex
import subprocess

import pytest
import yaml
from support import REPOSITORY, steps

from lobster_nb import run
from lobster_nb.language.shell.programs import only_prints, surely_only_prints

COMMANDS = yaml.safe_load((REPOSITORY / "tests/data/filter_commands.yaml").read_text("utf-8"))
FILES = {
    "d": "victim 2\na/b 1\n",
    "victim": "kept\n",
    "writes.awk": '{print > "out"}\n',
    "writes.sed": "w out\n",
}


def commands(*kinds):
    return [line.replace("⏎", "\n") for kind in kinds for line in COMMANDS[kind].splitlines()]


def seems_harmless(command):
    argv = shlex.split(command)
    return only_prints(argv)


def seed(folder):
    folder.mkdir(exist_ok=True)
    for name, text in FILES.items():
        (folder / name).write_text(text)


def really_run(argv, folder):
    """Whether the command succeeded, and whether it changed a file."""
    seed(folder)
    done = subprocess.run(argv, cwd=folder, input=b"x\n", capture_output=True, timeout=30)
    changed = {path.name: path.read_text() for path in folder.iterdir()} != FILES
    return done.returncode == 0, changed


@pytest.mark.linux("it runs GNU's programs")
@pytest.mark.parametrize("command", commands("harmless"))
def test_a_harmless_command_seems_harmless(command, tmp_path):
    assert really_run(shlex.split(command), tmp_path / "work") == (True, False)
    assert seems_harmless(command)


@pytest.mark.linux("it runs GNU's programs")
@pytest.mark.parametrize("command", commands("harmful"))
def test_a_command_that_changes_a_file_is_noticed(command, tmp_path):
    _, changed = really_run(shlex.split(command), tmp_path / "work")
    assert changed
    assert not seems_harmless(command)


@pytest.mark.parametrize("command", commands("accepted"))
def test_a_command_of_another_system_is_judged_by_its_manual(command):
    assert seems_harmless(command)


@pytest.mark.parametrize("command", commands("refused"))
def test_a_doubtful_command_never_runs_without_walls(command):
    assert not surely_only_prints(shlex.split(command))


@pytest.mark.parametrize(
    ("script", "printed"),
    [
        ("echo a@b | awk -F@ '{print $2}'", "b\n"),
        ("echo a/b | sed 's/[^/]*/west/'", "west/b\n"),
        ("echo a b c | xargs -n2 echo", "a b\nc\n"),
        pytest.param(
            "echo a b c | xargs --max-args 2 echo",
            "a b\nc\n",
            marks=pytest.mark.linux("it uses GNU's xargs"),
        ),
        ("echo a b c | xargs -n2", "a b\nc\n"),
    ],
)
def test_a_mocked_run_starts_a_filter_that_only_prints(copied, script, printed):
    assert run(steps(script)).steps["a"].stdout == printed
