"""Two writers and an editor race for each kind of file, and nothing is lost."""

import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
import yaml
from support import command, steps
from support.in_process import cli

from lobster_nb import LobsterError, export, files, mock, run

NOTE = "# a note of the author's\n"


def edit(path):
    with path.open("a") as file:
        file.write(NOTE)


def edits_while_drafts_are_written(monkeypatch, path):
    """An editor saves at the last moment: after the writer has read the file, before it moves."""
    write_draft, pending = files._write_draft, [path]

    def write_then_edit(draft, target, *rest):
        write_draft(draft, target, *rest)
        if target == path and pending:
            edit(pending.pop())

    monkeypatch.setattr(files, "_write_draft", write_then_edit)


def test_updates_of_several_cases_and_an_editor_all_keep_their_work(project):
    workflow = project.write("workflows/w.lobster", steps("inbox list"))
    mocks = project.write(
        "m.py",
        "import time\nfrom lobster_nb import mock\nmock.command('inbox')(lambda _: time.sleep(.3))",
    )
    assert cli("test", workflow, "--mocks", mocks, "--update").returncode == 0
    scenarios, words = (
        workflow.with_suffix(".scenarios.yaml"),
        ["lobster-nb", "test", workflow, "--mocks", mocks, "--update"],
    )
    writers = [
        subprocess.Popen([*words, "--case", name], stdout=subprocess.DEVNULL) for name in "abc"
    ]
    edit(scenarios)
    assert [each.wait() for each in writers] == [0, 0, 0]
    for path in (scenarios, workflow.with_suffix(".snapshot.yaml")):
        cases = yaml.safe_load(path.read_text())["cases"]
        assert [each["name"] for each in cases] == ["default", *"abc"]
    assert cli("test", workflow).returncode == 0
    assert NOTE in scenarios.read_text()


def test_an_edit_of_the_scenarios_during_an_export_is_merged(project, monkeypatch):
    scenarios = export(run(steps("echo 1", name="w"))).with_suffix(".scenarios.yaml")
    edits_while_drafts_are_written(monkeypatch, scenarios)
    mock.command("later")
    export(run(steps("echo 1", "later", name="w")))
    assert NOTE in scenarios.read_text() and "later" in scenarios.read_text()


def test_an_edit_of_the_workflow_during_an_export_stops_it(project):
    mock.command("inbox")
    path = export(run(steps("inbox list", name="w")))
    done, snapshot = (
        run(steps("inbox list", "echo later", name="w")),
        path.with_suffix(".snapshot.yaml"),
    )
    mock.command("inbox")(lambda _: edit(path))
    with pytest.raises(LobsterError, match="was changed meanwhile"):
        export(done)
    assert NOTE in path.read_text() and "later" not in path.read_text() + snapshot.read_text()


def test_an_edit_during_a_repair_stops_it(project, monkeypatch):
    path = project.write("w.lobster", "steps:\n  - {id: a, pipeline: head 2}\n")
    edits_while_drafts_are_written(monkeypatch, path)
    done = cli("lint", "--fix", path)
    assert (
        done.returncode == 1 and "was changed meanwhile" in done.stderr and NOTE in path.read_text()
    )
    with ThreadPoolExecutor() as pool:
        repairs = pool.map(
            lambda _: command("lobster-nb", "lint", "--fix", path).returncode, range(2)
        )
    assert list(repairs) == [0, 0] and NOTE in path.read_text() and "--n 2" in path.read_text()


@pytest.mark.parametrize("is_at_the_last_moment", [False, True])
def test_recording_again_keeps_an_edit_and_piles_nothing_up(
    project, monkeypatch, is_at_the_last_moment
):
    project.program("inbox", "echo $$")
    path, recording = project.write("w.lobster", steps("inbox list")), project.root / "calls.yaml"
    cli("run", path, "--record", recording)
    if is_at_the_last_moment:
        edits_while_drafts_are_written(monkeypatch, recording)
    else:
        edit(recording)
    assert "calls.rerun-1.yaml" in cli("run", path, "--record", recording).stderr
    with ThreadPoolExecutor() as pool:
        list(
            pool.map(lambda _: command("lobster-nb", "run", path, "--record", recording), range(3))
        )
    assert NOTE in recording.read_text()
    assert sorted(each.name for each in project.root.glob("calls*")) == [
        "calls.rerun-1.yaml",
        "calls.yaml",
    ]
