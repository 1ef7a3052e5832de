"""The notebooks and workflows of release 0.1.0 run, with the upgrade step of the changelog."""

import shutil

import pytest
from support import REPOSITORY
from support.in_process import cli

RELEASE = REPOSITORY / "tests/data/release"
# Each notebook, the variable of its main run, and that run's last status and output.
RESULTS = {
    "01-first-steps": ("prune", "ok", [{"deleted": ["2026-01-03", "2026-01-17"]}]),
    "02-email-triage": ("mail", "ok", [{"archived": 2}]),
    "03-real-tools": ("replayed", "ok", ["# v1.1\n- Add a dark theme\n- Fix the user's export\n"]),
    "04-loops-and-retries": ("health", "ok", [{"paged": True}]),
    "05-repairing": ("storm", "ok", [{"sent": True}]),
    "06-testing-and-export": ("refunds", "ok", [{"paid": 1}]),
}


def upgraded(text):
    """One gate showed plain text, which OpenClaw's approver never saw."""
    gate = "    approval: Tag this release?\n"
    return text.replace(gate, f"{gate}    pipeline: head\n")


@pytest.fixture
def workflows(project):
    return shutil.copytree(RELEASE / "workflows", project.root / "workflows", dirs_exist_ok=True)


@pytest.mark.parametrize("name", RESULTS)
def test_every_cell_still_succeeds(name, workflows, project, shell, monkeypatch):
    (project.root / "notebooks").mkdir()
    monkeypatch.chdir("notebooks")
    for cell in (RELEASE / f"notebooks/{name}.ipy").read_text().split("# %%\n")[1:]:
        shell.run(upgraded(cell))
    variable, status, output = RESULTS[name]
    done = shell.variables[variable]
    assert (done.status, done.output) == (status, output)


def test_every_scenario_still_passes(workflows):
    said = cli("test", workflows).stdout
    [failure] = [line for line in said.splitlines() if line.startswith("FAILED")]
    assert "26 passed" in said and "Add `pipeline: head`" in failure
    path = workflows / "release-notes.lobster"
    path.write_text(upgraded(path.read_text()))
    done = cli("test", workflows, "--update")
    assert done.returncode == 0, done.stdout


def test_no_workflow_has_become_a_lint_error(workflows):
    done = cli("lint", workflows)
    assert done.returncode == 0, done.stdout
