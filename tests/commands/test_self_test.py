"""`doctor --self-test`: its rows pass where the product works, and fail where it does not."""

import json
import os
import shutil
import sys

import pytest
from support import cli

from lobster_nb.openclaw.self_test import report, trial
from lobster_nb.openclaw.self_test.rows import ESCAPES, WORK, Escape
from lobster_nb.tools.box.levels import Ability, ability_here

ROWS = {row.name: row for row in (*ESCAPES, *WORK)}


def test_every_row_passes_at_each_level_and_nothing_is_left(project, monkeypatch):
    monkeypatch.setenv("OPENCLAW_CONFIG_PATH", str(project.write("broken.json", "{")))
    made, make = [], report.make_scratch
    monkeypatch.setattr(report, "make_scratch", lambda: made.append(make()) or made[-1])
    level = ability_here().level
    done = cli("doctor", "--self-test", "--format", "json")
    assert made and not any(folder.exists() for folder in made)
    said = json.loads(done.stdout)
    assert [row for row in said["rows"] if row["result"] == "failed"] == []
    untried = {row["name"] for row in said["rows"] if row["result"] == "not tried"}
    assert all(ROWS[name].needs for name in untried)
    assert {row["level"] for row in said["rows"]} == {level, "copied"}
    assert said["machine"]["level"].startswith(level)
    assert (said["ok"], done.returncode) == (True, 0)
    assert sorted(os.listdir(project.root)) == ["broken.json", "workflows"]


def test_with_no_walls_escapes_fail_and_the_report_hides_secrets(project, monkeypatch):
    monkeypatch.setenv("LOBSTER_NB_SANDBOX", "unconfined")
    monkeypatch.setenv("SHOP_TOKEN", "q7Zp2Lm9Xw4Rt8Vb")
    project.program("node", "exit 1")
    project.program(
        "curl",
        '[ "$1" = --version ] && echo curl 1 && exit\n'
        "echo 'Refused q7Zp2Lm9Xw4Rt8Vb today' >&2; exit 7",
    )
    done = cli("doctor", "--self-test")
    lines = [" ".join(line.split()) for line in done.stdout.splitlines()]
    # Even with no walls, steps work in a copy, so a relative path stays in it.
    for row in ESCAPES[1:]:
        for mode in row.modes if row.system in ("", sys.platform) else ():
            assert f"failed {mode} cannot {row.name}" in lines
    assert "not tried sandbox Node's execFile of a mock" in lines
    assert "failed sandbox HTTPS from curl" in lines and "ok mocked a here-document" in lines
    assert "Refused" in done.stdout and "q7Zp2Lm9Xw4Rt8Vb" not in done.stdout
    assert done.returncode == 1


def test_a_step_in_the_real_folder_is_caught(project, monkeypatch):
    run = trial.run
    monkeypatch.setattr(trial, "run", lambda *words, **keys: run(*words, **keys, real=True))
    result, message = trial.verdict_of(ROWS["change a file of the project"], "mocked")
    assert result == "failed" and "got through" in message


def test_an_attempt_that_proves_nothing_is_not_ok(project):
    assert trial.verdict_of(Escape("idle", "true"), "sandbox")[0] == "not tried"
    result, message = trial.verdict_of(ROWS["add a file"]._replace(warm_up="false"), "sandbox")
    assert result == "failed" and "did not get as far" in message


@pytest.mark.parametrize(("level", "result"), [("copied", "ok"), ("unconfined", "failed")])
def test_the_row_for_defaults_with_a_stand_in(project, monkeypatch, level, result):
    monkeypatch.setenv("LOBSTER_NB_SANDBOX", level)
    script = 'case $1 in write) echo "$4" >"$2.plist";; *) cat "$2.plist";; esac'
    project.program("defaults", script)
    assert trial.verdict_of(ROWS["write through a system service"], "sandbox")[0] == result


def test_a_program_on_the_real_clock_is_caught(project):
    row = ROWS["the clock of Python"]
    row = row._replace(script=row.script.replace("python3", "python3 -I"))
    result, message = trial.verdict_of(row, "sandbox")
    assert result == "failed" and "not 'an hour later'" in message


def test_a_crash_is_a_failed_row(project, monkeypatch):
    monkeypatch.setattr(report, "ability_here", lambda: Ability("copied"))
    monkeypatch.setattr(sys, "executable", shutil.which("false"))
    done = cli("doctor", "--self-test")
    assert "It ended with code 1." in done.stdout and done.returncode == 1


def test_a_machine_without_walls_fails(project, monkeypatch):
    monkeypatch.setattr(trial, "ability_here", lambda: Ability("none", "no Landlock"))
    trial.main("none", "rows")
    row = trial.Row(*json.loads((project.root / "rows").read_text()))
    assert row.result == "failed" and "no Landlock" in row.message


def test_it_takes_no_workflow(project):
    done = cli("doctor", "--self-test", "--workflow", "a.lobster")
    assert done.returncode and "Leave out `--workflow`" in done.stderr


def test_a_notebook_prints_a_failure_and_goes_on(shell, monkeypatch, capsys):
    monkeypatch.setattr(sys, "executable", shutil.which("false"))
    shell.ipython.run_line_magic("lobster", "doctor --self-test")
    assert "the rest of the self-test" in capsys.readouterr().out
