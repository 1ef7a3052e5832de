"""Scenarios that read the time must pass on any day, and must not change from day to day."""

import shutil
import sys
import time
from datetime import UTC, datetime, timedelta

import pytest
import yaml
from support import REPOSITORY, cli, steps

from lobster_nb import export, mock, run
from lobster_nb.scenarios.format import expanded_file
from lobster_nb.tools.clock import Clock

pytestmark = [
    pytest.mark.usefixtures("project"),
    pytest.mark.skipif(sys.platform != "linux", reason="needs GNU date"),
]
WEDNESDAY = datetime(2020, 3, 4, 12, 10).astimezone()


def exported_at(start, source, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("lobster_nb.tools.mocked.tools.Clock", lambda: Clock(start))
        return export(run(source)).with_suffix(".scenarios.yaml").read_text()


def first_of(text):
    return expanded_file(yaml.safe_load(text))["scenarios"][0]


def test_a_loop_that_waits_on_the_clock_ends_and_makes_no_call():
    done = run(steps('t=$(date +%s); while [ "$(date +%s)" -le "$t" ]; do :; done'))
    assert done.status == "ok" and not done.calls


def test_a_path_that_never_reads_the_clock_stores_none(monkeypatch):
    assert "clock" not in exported_at(WEDNESDAY, steps("echo 1", name="w"), monkeypatch)


def test_the_day_stays_exact_and_what_depends_on_speed_does_not(lobster, monkeypatch):
    mock.command("send")
    script = (
        "t=$(date +%s); send $(date '+%A %F') $(date -d yesterday +%F) "
        "$t $(date '+%H%M%S %M %S %N') $(($(date +%s) - t))"
    )
    text = exported_at(WEDNESDAY, steps(script, name="w"), monkeypatch)
    first = first_of(text)
    assert text.count("clock:") == 1 and first["clock"] == WEDNESDAY.isoformat()
    (call,) = first["calls"]
    assert call["command"] == "send Wednesday 2020-03-04 2020-03-03" + " __ANY__" * 6
    for zone, options in [("AAA-13", []), ("BBB+12:30", ["--on", "lobster"])]:
        with monkeypatch.context() as patch:
            patch.setenv("TZ", zone)
            time.tzset()
            done = cli("test", *options, "workflows")
        time.tzset()
        assert "2 passed, 0 failed" in done.stdout


def test_a_day_that_ends_during_a_replay_is_a_wildcard(monkeypatch):
    late = WEDNESDAY.replace(hour=23, minute=59)
    first = first_of(exported_at(late, steps("date +%A", name="w"), monkeypatch))
    assert first["expect"]["output"] == ["__ANY__\n"]


def test_a_later_export_keeps_the_file_unless_something_else_changed(either_level, monkeypatch):
    def text_after(days, total=7, word="day"):
        mock.command("send")(lambda call: f"{call.argv[2]} {call.argv[3]} {total}")
        script = f"d=$(date +%A); send {word} $d $(date +%F) >$d.txt; cat $d.txt"
        return exported_at(WEDNESDAY + timedelta(days), steps(script, name="w"), monkeypatch)

    mock.sandbox()
    assert text_after(0) == text_after(40)
    assert "Thursday 2020-03-05 8" in text_after(1, total=8)
    assert "send on __ANY__ 2020-03-06" in text_after(2, total=8, word="on")


def test_the_dates_of_a_script_pass_later_and_supplied_ones_stay_exact(either_level, monkeypatch):
    today = datetime.now(UTC).astimezone()
    given = [f"{today - timedelta(days):%F}" for days in (11, 12, 13, 14, 15)]
    either_level.write("data.csv", f"{given[0]}T10:00:00Z")
    either_level.write(
        "job.py",
        """
        import datetime, os, pathlib, sys
        now = datetime.datetime.now() + datetime.timedelta(int(os.environ.get("LATER", 0)))
        old = now - datetime.timedelta(1)
        pathlib.Path(f"{old:%F}.txt").write_text(f"{now:%Y-%m} {now:%A} {now:%B %Y} {now:%Y}")
        print(open("data.csv").read()[:10], open("seed").read(), open("made").read().strip())
        print(*sys.argv[1:], *(f"{now + datetime.timedelta(off):%F}" for off in (-1, -30, 90)))
        print(f"{old:%d.%m.%Y} {old:%Y%m%d} {old:%b %d, %Y} {old.isoformat(timespec='seconds')}")
        """,
    )
    mock.sandbox(files={"seed": given[1]}, setup=f"echo {given[2]} >made")
    mock.command("due", stdout=given[3])
    mock.command("send")
    mock.allow("python3")
    send = {"run": "send", "stdin": "$b.stdout"}
    source = steps("due", f"python3 job.py $a.stdout {given[4]}", send, name="w")
    first = first_of(export(run(source)).with_suffix(".scenarios.yaml").read_text())
    assert first["calls"][1]["stdin"].split()[:8] == [*given, *["__ANY__"] * 3]
    monkeypatch.setenv("LATER", "400")
    done = cli("test", "workflows")
    assert done.returncode == 0, done.stdout


@pytest.mark.parametrize("version", [1, 2])
def test_the_date_calls_of_an_older_file_are_still_served(project, version):
    project.write("workflows/w.lobster", steps("echo $(date +%Y)"))
    scenario = {
        "name": "old",
        "calls": [{"command": "date +%Y", "stdout": "1999\n"}],
        "expect": {"status": "ok", "output": [1999]},
    }
    stored = {"version": version, "workflow": "w.lobster", "scenarios": [scenario]}
    project.write("workflows/w.scenarios.yaml", yaml.safe_dump(stored))
    assert cli("test", "workflows").stdout == "1 passed, 0 failed\n"


def test_the_sample_of_version_3_replays(either_level):
    shutil.copytree(REPOSITORY / "tests/data/formats/scenarios-v3", "workflows", dirs_exist_ok=True)
    assert cli("test", "workflows").stdout == "2 passed, 0 failed\n"
