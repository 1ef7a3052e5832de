"""Three jobs as people write them: run unchanged, explored, exported, and played on real Lobster."""

import shutil

import pytest
from support import REPOSITORY, cli, command

from lobster_nb import explore, export, mock, run


@pytest.fixture
def job(confined, lobster):
    """Copies a job into the project, and checks afterwards that only `workflows/` has changed."""
    before = {}

    def snapshot():
        paths = (path for path in confined.root.parent.rglob("*") if path.is_file())
        exports = confined.root / "workflows"
        return {path: path.read_bytes() for path in paths if exports not in path.parents}

    def install(name, prepare=":"):
        shutil.copytree(REPOSITORY / "tests/data/jobs" / name, confined.root, dirs_exist_ok=True)
        assert command("sh", "-ec", prepare).returncode == 0
        before.update(snapshot())
        return (confined.root / "job.lobster").read_text()

    yield install
    assert snapshot() == before


def check_export(done, *paths):
    report = explore(done)
    assert report.problems == []
    assert set(paths) <= {path.name for path in report.paths}
    path = export(done)
    played = cli("test", "--on", "lobster", path)
    assert played.returncode == 0, played.stdout
    assert " passed, 0 failed on Lobster" in played.stdout
    return path


def test_a_nightly_shell_job_with_temporary_files_and_curl(job):
    source = job("nightly")
    mock.sandbox()
    mock.http("GET https://feeds.shop.test/stock.csv", stdout="sku,left\nA1,0\nB2,14\nC3,0\n")
    mock.command("mailer send", guarded=True)
    done = run(source).approve()
    (report,) = (name for name in done.files if name.startswith("reports/sold-out-"))
    assert done.read_text(report).splitlines()[1:] == ["A1", "C3"]
    assert done.files == {report: "added", "data/stock.csv": "changed", "logs/old.log": "deleted"}
    assert done.calls[-1].stdin == done.read_text(report)
    check_export(done, "approve review", "reject review", "fetch fails")


def test_a_git_job_that_commits_and_tags(job):
    identity = "git config user.name Release && git config user.email release@shop.test"
    source = job(
        "release", f"git init -q -b main && {identity} && git add . && git commit -qm Start"
    )
    mock.sandbox()
    mock.command("git push", guarded=True)
    done = run(source).approve()
    assert done.output == ["v1.4.3\nRelease 1.4.3\n"]
    assert done.files == {"CHANGES.md": "changed", "VERSION": "changed"}
    assert [call.argv for call in done.calls] == [["git", "push", "origin", "main", "v1.4.3"]]
    check_export(done, "approve review", "reject review", "approve review, publish fails")


def test_a_python_and_sqlite_job_that_calls_an_https_api(job, confined):
    source = job("refunds")
    mock.sandbox(setup="sqlite3 shop.db <schema.sql")
    orders = [{"id": 7, "total": 40}, {"id": 8, "total": 15}]
    mock.http("GET https://api.shop.test/orders", json=orders)
    mock.http("POST https://api.shop.test/refunds", status=201, json={}, guarded=True)
    done = run(source).approve()
    assert done.output == [{"refunded": 1, "in_ledger": 2}]
    assert [call.json for call in done.calls] == [None, {"id": 7, "total": 40}]
    assert done.files == {"out/plan.json": "added", "shop.db": "changed"}
    path = check_export(done, "approve review", "reject review", "plan fails")

    script = confined.root / "scripts/plan.py"
    whole = script.read_text()
    script.write_text(whole.replace("not in refunded", "in refunded"))
    assert cli("test", path).returncode == 1
    script.write_text(whole)
