"""Exploration, replay and verification never write to the user's folders."""

import pytest
from support import cli, steps

from lobster_nb import explore, export, mock, run


def contents(project):
    """Every file of the project and its home, apart from the exports."""
    paths = [path for path in project.root.parent.rglob("*") if "workflows" not in path.parts]
    return {path: path.read_bytes() for path in paths if path.is_file()}


def test_an_allowed_script_never_appends_to_the_real_file(either_level, lobster):
    source = either_level.write("source.py", "first\n")
    either_level.program("./stamp.sh", "echo more >>source.py")
    mock.allow("stamp.sh")
    mock.command("notify")
    done = run(steps("./stamp.sh", "notify"))
    assert (source.read_text(), done.read_text("source.py")) == ("first\n", "first\nmore\n")
    before = contents(either_level)
    export(done, "workflows/w.lobster")
    assert "4 passed, 0 failed" in cli("test", "workflows").stdout
    assert contents(either_level) == before


def test_an_allowed_sqlite_job_exports(either_level, lobster):
    either_level.write(
        "job.py",
        """
        import sqlite3
        with sqlite3.connect("shop.db") as db:
            db.execute("create table if not exists sales (total)")
            db.execute("insert into sales values (40)")
            print(db.execute("select count(*) from sales").fetchone()[0])
        """,
    )
    mock.allow("python3")
    mock.command("notify")
    export(run(steps("python3 job.py", {"run": "notify", "stdin": "$a.stdout"}, name="w")))
    assert "4 passed, 0 failed" in cli("test", "workflows").stdout
    assert not (either_level.root / "shop.db").exists()


@pytest.mark.parametrize("way", [mock.sandbox, lambda: mock.allow(">")], ids=["sandbox", "allow"])
def test_tests_leave_the_plan_of_a_paused_real_run_alone(either_level, lobster, way):
    either_level.program("stale", "echo one")
    text = steps("stale >plan", {"approval": "Delete?"}, "cat plan", name="w")
    way()
    mock.command("stale", stdout="one\ntwo\n")
    export(run(text))
    paused = run(text, real=True)
    before = contents(either_level)
    assert "4 passed, 0 failed" in cli("test", "workflows").stdout
    assert "4 passed, 0 failed" in cli("test", "--on", "lobster", "workflows").stdout
    assert contents(either_level) == before
    assert paused.approve().output == ["one\n"]


@pytest.mark.parametrize("way", ["sandbox: {}", 'allow: [">"]'])
def test_scenarios_on_lobster_do_not_share_a_folder(either_level, lobster, way):
    either_level.write("workflows/w.lobster", steps("echo x >>seen; grep -c x seen"))
    listed = [f"  - {{name: {name}, {way}, expect: {{status: ok, output: [1]}}}}" for name in "abc"]
    head = ["version: 2", "workflow: w.lobster", "scenarios:"]
    either_level.write("workflows/w.scenarios.yaml", "\n".join(head + listed))
    assert "3 passed" in cli("test", "--on", "lobster", "workflows").stdout
    assert not (either_level.root / "seen").exists()


def test_a_real_run_is_explored_and_replayed_without_writing(either_level):
    either_level.program("stamp", "echo more >>log")
    text = steps("stamp", "echo again >>log")
    path = either_level.write("workflows/w.lobster", text)
    done = run(text, real=True)
    assert cli("run", "--record", "calls.yaml", path).returncode == 0
    before = contents(either_level)
    assert explore(done).ok
    assert cli("run", "--replay", "calls.yaml", path).returncode == 0
    path.write_text(text.replace("again", "changed"))
    assert cli("run", "--replay", "calls.yaml", path).returncode == 0
    assert contents(either_level) == before


def test_a_paths_files_are_removed_as_soon_as_it_is_judged(either_level):
    mock.sandbox()
    mock.command("notify")
    report = explore(run(steps("echo x >f", "notify")))
    executions = [path._execution for path in report.paths]
    assert [list(each.history.files) for each in executions] == [["f"], ["f"], []]
    # The place itself is kept for the next run.
    places = [each.tools.box.view.place_of(either_level.root / "f") for each in executions]
    assert [place.exists() for place in places] == [False] * 3
