"""Three jobs as people write them: run unchanged, explored, exported, and played on real Lobster."""

import json
import os
import pwd
import shutil
import sys
import sysconfig
import tempfile
from datetime import date, datetime, timedelta
from pathlib import Path

import pytest
from support import REPOSITORY, Project, cli, command
from support.machine import CONDA_PYTHON

import lobster_nb
from lobster_nb import explore, export, mock, run
from lobster_nb.tools import machine
from lobster_nb.tools.box.levels import ability_here

IDENTITY = "git config user.name Release && git config user.email release@shop.test"
FIRST_COMMIT = f"git init -q -b main && {IDENTITY} && git add . && git commit -qm Start"
MOCKS = {
    "nightly": """
mock.sandbox()
mock.http("GET https://feeds.shop.test/stock.csv", stdout="sku,left\\nA1,0\\nB2,14\\n")
mock.command("mailer send", guarded=True)
""",
    "release": """
mock.sandbox()
mock.command("git push", guarded=True)
""",
    "refunds": """
mock.sandbox(setup="sqlite3 shop.db <schema.sql")
mock.http("GET https://api.shop.test/orders", json=[{"id": 7, "total": 40}])
mock.http("POST https://api.shop.test/refunds", status=201, json={}, guarded=True)
""",
}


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
    assert set(paths) <= {path.name.partition(" at ")[0] for path in report.paths}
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
    source = job("release", FIRST_COMMIT)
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


class User:
    """Someone without privileges, in a clone of their own: `nobody`, if the tests run as root."""

    def __init__(self, folder, origin):
        self.project = Project(folder / "their-clone")
        shutil.rmtree(self.project.root)
        command("git", "clone", "-q", "--no-hardlinks", origin, self.project.root, check=True)
        # The checkout may lie in a folder that only its owner can enter.
        shutil.copytree(Path(lobster_nb.__file__).parent, folder / "packages/lobster_nb")
        self.env = {
            "HOME": str(self.project.home),
            "PATH": f"{Path(shutil.which('bwrap')).parent}{os.pathsep}{os.defpath}",
            "PYTHONPATH": f"{folder / 'packages'}{os.pathsep}{sysconfig.get_path('purelib')}",
            "LANG": "C.UTF-8",
            "USER": "colleague",
            "LOGNAME": "colleague",
            "TZ": "Pacific/Pago_Pago",
        }
        self.account = {}
        if os.geteuid() == 0:
            nobody = pwd.getpwnam("nobody")
            self.account = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
            command("chown", "-R", f"{nobody.pw_uid}:{nobody.pw_gid}", folder, check=True)
        self.run("sh", "-c", "bwrap --version")
        self.interpreter = self._find_interpreter()

    def _find_interpreter(self):
        """Ours may lie in root's home. Another of the same version can use our packages."""
        same_version = shutil.which(f"python3.{sys.version_info.minor}", path=os.defpath)
        failures = []
        for python in filter(None, [sys.executable, same_version, CONDA_PYTHON]):
            try:
                self.run(python, "-c", "import lobster_nb.cli, pydantic_core")
                return python
            except (OSError, AssertionError) as error:
                failures.append(f"{python}: {error}")
        pytest.fail(
            "\n".join(["An unprivileged user can run no Python with our packages:", *failures])
        )

    def run(self, *words, **variables):
        env = {**self.env, **variables}
        done = command(*words, cwd=self.project.root, env=env, **self.account)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def cli(self, level, *words):
        code = f"""
from lobster_nb.cli import main
from lobster_nb.tools.box.levels import ability_here
assert ability_here().level == {level!r}, ability_here()
raise SystemExit(main())
"""
        variables = {"LOBSTER_NB_SANDBOX": "copied"} if level == "copied" else {}
        return self.run(self.interpreter, "-c", code, *words, **variables)


@pytest.fixture
def elsewhere():
    # Only its owner can enter pytest's own temporary folder.
    with tempfile.TemporaryDirectory() as folder:
        yield Path(folder).resolve()


class EarlierDatetime(datetime):
    """A test cannot move the system's clock on, so the author's is put back instead."""

    @classmethod
    def now(cls, tz=None):
        return datetime.now(tz) - timedelta(days=45)


@pytest.mark.parametrize("name", MOCKS)
@pytest.mark.parametrize(("made_at", "tested_at"), [("confined", "copied"), ("copied", "confined")])
def test_an_exported_job_passes_in_a_clone_for_another_user_zone_level_and_day(
    confined, elsewhere, monkeypatch, name, made_at, tested_at
):
    shutil.copytree(REPOSITORY / "tests/data/jobs" / name, confined.root, dirs_exist_ok=True)
    command("sh", "-ec", FIRST_COMMIT, check=True)
    monkeypatch.setenv("TZ", "Pacific/Kiritimati")
    monkeypatch.setattr(machine, "datetime", EarlierDatetime)
    if made_at == "copied":
        monkeypatch.setenv("LOBSTER_NB_SANDBOX", "copied")
    assert ability_here().level == made_at
    exec(MOCKS[name], {"mock": mock})
    export(run(Path("job.lobster").read_text()).approve())
    (snapshot,) = (each.read_text() for each in Path("workflows").glob("*.snapshot.yaml"))
    assert "__ANY" not in snapshot
    assert not any(f"{date.today() + timedelta(days)}" in snapshot for days in (-1, 0, 1))
    # The release job prints its history, so the tests join the commit that it has seen.
    command("sh", "-ec", "git add . && git commit -q --amend --no-edit", check=True)

    user = User(elsewhere, confined.root)
    assert user.run("id", "-u").strip() != "0"
    report = json.loads(user.cli(tested_at, "test", "--strict", "--format", "json", "workflows"))
    results = {each["name"]: each["result"] for each in report["scenarios"]}
    assert {"approve review", "reject review"} <= set(results)
    assert set(results.values()) == {"passed"}
