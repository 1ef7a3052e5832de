"""From a wheel, from git and by Binder's steps, in a fresh environment with no Node."""

import json
import os
import re
import shutil
import sys
import tomllib

import pytest
from support import REPOSITORY, command
from support.machine import CONDA_PYTHON

pytestmark = pytest.mark.xdist_group("install")
USE = """
import shutil
from jupyter_client.manager import run_kernel

assert not shutil.which("node")
cells = [
    "%load_ext lobster_nb\\nfrom lobster_nb import mock\\nmock.command('tool', json=[1])",
    '''%%lobster job
args: {n: {default: 1}}
steps:
  - {id: a, run: tool $n | cat}
  - {id: b, input: {prompt: More, responseSchema: {type: integer}}}
  - {id: c, approval: required, stdin: $a.json}''',
    "assert job.respond(2).approve().output == [1]",
    "%lobster export job",
    "%lobster test workflows",
    "%lobster doctor",
]
with run_kernel() as kernel:
    for cell in cells:
        reply = kernel.execute_interactive(cell, timeout=120)["content"]
        assert reply["status"] == "ok", reply
"""


def succeed(*words, **options):
    done = command(*words, timeout=900, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture
def source(tmp_path):
    copy = tmp_path / "source"
    for name in ("lobster_nb", "labextension", "binder"):
        shutil.copytree(
            REPOSITORY / name, copy / name, ignore=shutil.ignore_patterns("__pycache__")
        )
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(REPOSITORY / name, copy)
    return copy


@pytest.fixture
def python(tmp_path):
    succeed(sys.executable, "-m", "venv", tmp_path / "env")
    return tmp_path / "env/bin/python"


def assert_usable(python, tmp_path):
    (tmp_path / "work").mkdir()
    for name in ("cat", "sh"):
        (python.parent / name).symlink_to(shutil.which(name))
    env = {"PATH": str(python.parent), "HOME": str(tmp_path)}
    assert "passed, 0 failed" in succeed(python, "-c", USE, cwd=tmp_path / "work", env=env)
    assert (tmp_path / "work/workflows/job.lobster").exists()
    extension = python.parent.parent / "share/jupyter/labextensions/lobster-nb"
    for name in ("package.json", "static/entry.js"):
        assert (extension / name).read_text() == (REPOSITORY / "labextension" / name).read_text()


def oldest_python():
    """The lowest versions of our dependencies were not built for later Pythons."""
    if sys.version_info[:2] == (3, 11):
        return sys.executable
    if not CONDA_PYTHON.exists():
        pytest.skip("needs Python 3.11: install micromamba, and run `make reference`")
    return CONDA_PYTHON


def test_from_a_wheel_with_the_lowest_versions_and_ipykernel_6(source, tmp_path):
    succeed(oldest_python(), "-m", "venv", tmp_path / "env")
    python = tmp_path / "env/bin/python"
    succeed(sys.executable, "-m", "build", "--wheel", source)
    declared = tomllib.loads((source / "pyproject.toml").read_text())["project"]["dependencies"]
    lowest = [re.sub(">=", "==", each) for each in declared]
    succeed(python, "-m", "pip", "install", *source.glob("dist/*.whl"), *lowest, "ipykernel<7")
    assert_usable(python, tmp_path)


def test_from_git_with_ipykernel_7(source, python, tmp_path):
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.org", "-C", source]
    for words in (["init"], ["add", "."], ["commit", "-m", "All"]):
        succeed(*git, *words)
    succeed(python, "-m", "pip", "install", f"git+{source.as_uri()}", "ipykernel>=7")
    assert_usable(python, tmp_path)


def test_binders_steps(source, python, tmp_path):
    env = os.environ | {
        "PATH": f"{python.parent}:{os.defpath}",
        "JUPYTER_CONFIG_DIR": str(tmp_path / "config"),
    }
    succeed(source / "binder/postBuild", cwd=source, env=env)
    settings = json.loads(succeed(python, "-m", "jupyterlab", "--show-config-json", env=env))
    assert (REPOSITORY / settings["LabApp"]["default_url"].removeprefix("/lab/tree/")).exists()
    assert_usable(python, tmp_path)
