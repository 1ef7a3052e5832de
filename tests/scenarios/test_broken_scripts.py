"""A test notices a script that is broken, and judges what is there now."""

import sqlite3

import pytest
from support import steps
from support.in_process import cli

from lobster_nb import LobsterError, export, mock, run

PRICES = """
import sqlite3, uuid
with sqlite3.connect("shop.db") as db:
    db.execute("update prices set eur = 12 where sku = 'a'")
    db.execute("insert into log values (?, current_timestamp)", [str(uuid.uuid4())])
"""
REPORT = """
import datetime
with open("report.csv", "w") as file:
    for n in range(5000):
        print(n, n * 3, datetime.date.today(), sep=",", file=file)
"""
REQUEST = """
import os, urllib.request
headers = {"Authorization": "Bearer " + os.environ["RATES_TOKEN"], "X-Region": os.environ["REGION"]}
print(urllib.request.urlopen(urllib.request.Request("https://rates.test/eur", headers=headers)).read())
"""


def exported(project, script):
    project.write("job.py", script)
    mock.sandbox()
    export(run(steps("python3 job.py")), "workflows/job.lobster")
    assert cli("test", "workflows", "--strict").returncode == 0
    return "".join(path.read_text() for path in project.root.glob("workflows/job.*.yaml"))


def fails_after(project, old, new):
    script = project.root / "job.py"
    assert old in script.read_text()
    script.write_text(script.read_text().replace(old, new))
    done = cli("test", "workflows")
    assert done.returncode == 1, done.stdout
    return done.stdout


@pytest.mark.parametrize(
    ("old", "new"), [("= 12", "= -999"), (" where sku = 'a'", ""), ("update prices set eur = 12", "delete from prices")]
)  # fmt: skip
def test_a_database_is_compared_by_its_rows(either_level, old, new):
    with sqlite3.connect("shop.db") as database:
        database.executescript(
            "create table prices (sku, eur); insert into prices values ('a', 1), ('b', 2); create table log (id, at)"
        )
    database.close()
    assert "+prices: 'a', 12" in exported(either_level, PRICES)
    assert "The file shop.db differs" in fails_after(either_level, old, new)


def test_a_large_file_is_compared_by_a_digest_that_leaves_out_the_date(either_level):
    exported(either_level, REPORT)
    script = either_level.root / "job.py"
    script.write_text(script.read_text().replace("today()", "today() + datetime.timedelta(1)"))
    assert cli("test", "workflows").returncode == 0
    assert "The file report.csv differs" in fails_after(either_level, "n * 3", "0")


def test_a_large_file_that_varies_is_not_flaky(confined):
    exported(confined, "import os; open('key.txt', 'w').write(os.urandom(20000).hex())")


def test_headers_are_compared_and_the_export_passes_without_the_authors_variables(
    either_level, monkeypatch
):
    monkeypatch.setenv("RATES_TOKEN", "made-up-4f9a8b7c6d5e")
    monkeypatch.setenv("REGION", "eu")
    monkeypatch.setenv("UNRELATED", "left-out")
    mock.http("GET https://rates.test/eur", json=1)
    stored = exported(either_level, REQUEST)
    assert "4f9a8b7c6d5e" not in stored and "left-out" not in stored and "REGION: eu" in stored
    monkeypatch.delenv("RATES_TOKEN")
    monkeypatch.delenv("REGION")
    assert cli("test", "workflows", "--strict").returncode == 0
    assert "authorization" in fails_after(either_level, '"Authorization"', '"Authorisation"')


def test_the_cell_fails_once_its_script_is_broken(confined, shell):
    confined.write("job.py", "print(1)")
    shell.run("from lobster_nb import mock; mock.sandbox()")
    shell.run("%%lobster job\n" + steps("python3 job.py"))
    shell.run("%lobster export job")
    confined.write("job.py", "print(2)")
    assert "no longer passes" in shell.attempt("%lobster test job").text


def test_a_real_result_is_not_exported_after_its_script_has_changed(project):
    project.program("./job.sh", "echo 1")
    done = run(steps("./job.sh"), real=True)
    project.program("./job.sh", "echo 2")
    with pytest.raises(LobsterError, match=r"job\.sh has changed"):
        export(done, "workflows/job.lobster")


def test_a_cell_that_is_run_again_starts_from_the_same_state(shell):
    cell = "%%lobster {}\nexec --json --shell 'echo 1' | diff.last seen"

    def has_changed(line):
        shell.run(cell.format(line))
        return shell.variables[line.split()[0]].output[0]["changed"]

    lines = ["first", "first", "second", "first", "first --keep-state"]
    assert list(map(has_changed, lines)) == [True, True, False, True, False]


def test_a_stored_answer_must_fit_its_schema(project):
    mock.llm(json={"level": "high"})
    schema = {"type": "object", "properties": {"level": {"enum": ["high"]}}, "required": ["level"]}
    ask = {"tool": "llm-task", "action": "json", "args": {"prompt": "?", "schema": schema}}
    export(run(steps(ask, "echo done")), "workflows/ask.lobster")
    path = project.root / "workflows/ask.scenarios.yaml"
    path.write_text(path.read_text().replace("{level: high}", "{level: odd}"))
    assert "does not fit the schema" in cli("test", "workflows").stdout


def test_scenarios_keep_their_limits(project):
    path = project.write("workflows/big.lobster", steps("seq 100000"))
    assert "--max-stdout-bytes" in cli("test", path, "--update").stdout
    assert cli("test", path, "--update", "--max-stdout-bytes", 900_000).returncode == 0
    assert cli("test", path, "--update").returncode == cli("test", path).returncode == 0
    assert cli("test", path, "--max-stdout-bytes", 2000).returncode == 1
