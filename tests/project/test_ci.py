"""This repository's own GitHub workflow, and which skips CI allows."""

import os
import shutil
import sys

import pytest
import yaml
from support import REPOSITORY, command

WORKFLOW = REPOSITORY / ".github/workflows/test.yml"
JOBS = yaml.safe_load(WORKFLOW.read_text())["jobs"]
SKIPS = """
import pytest

@pytest.mark.linux("it reads /proc")
def test_system(): pass

def test_reference(): pytest.skip("needs `make reference`")
"""


def test_actionlint_accepts_the_workflow(actionlint):
    done = command(actionlint, "-shellcheck=", "-pyflakes=", WORKFLOW)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize("code", [0, 3])
def test_the_self_test_reaches_the_summary_and_decides_the_job(project, code):
    project.program("lobster-nb", f'echo "$@"; echo a row >&2; exit {code}')
    env = os.environ | {"RUNNER_TEMP": str(project.home), "GITHUB_STEP_SUMMARY": "summary.md"}
    done = command("bash", "-eo", "pipefail", "-c", JOBS["self-test"]["steps"][-1]["run"], env=env)
    assert done.returncode == code
    assert "doctor --self-test\na row\n" in (project.root / "summary.md").read_text()


@pytest.mark.parametrize(
    ("variables", "counts"),
    [({}, "1 failed, 1 error"), (JOBS["test"]["env"], "1 failed, 1 skipped")],
)
def test_only_the_workflow_allows_a_skip_and_none_for_a_missing_reference(
    project, monkeypatch, variables, counts
):
    shutil.copy(REPOSITORY / "tests/conftest.py", project.root)
    with (project.root / "conftest.py").open("a") as conftest:
        conftest.write("\nsys = type('Mac', (), {'platform': 'darwin'})\n")
    project.write("test_skips.py", SKIPS)
    monkeypatch.delenv("LOBSTER_NB_TEST_MAY_SKIP", raising=False)
    env = os.environ | {"CI": "true", "PYTHONPATH": str(REPOSITORY / "tests")} | variables
    done = command(sys.executable, "-m", "pytest", "-ra", "-W", "ignore", env=env)
    assert counts in done.stdout and "needs Linux: it reads /proc" in done.stdout
