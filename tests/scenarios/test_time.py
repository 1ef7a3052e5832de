"""Scenarios that read the time must pass on any day, and must not change from day to day."""

import re
import shutil
import time
from datetime import datetime, timedelta
from pathlib import Path

import pytest
import yaml
from support import REPOSITORY, cli, steps

from lobster_nb import export, mock, run
from lobster_nb.testing.stored import read_tests

pytestmark = pytest.mark.usefixtures("project")
WEDNESDAY = datetime(2020, 3, 4, 12, 10).astimezone()


def exported_at(start, source, monkeypatch):
    """The text of the cases and the snapshot, from a computer whose clock shows `start`."""

    class Then(datetime):
        @classmethod
        def now(cls, tz=None):
            return start.astimezone(tz)

    with monkeypatch.context() as patch:
        patch.setattr("lobster_nb.tools.machine.datetime", Then)
        path = export(run(source))
    return "".join(
        path.with_suffix(f".{kind}.yaml").read_text() for kind in ("scenarios", "snapshot")
    )


def first_path():
    return read_tests(Path("workflows/w.scenarios.yaml")).snapshot["default"][0].events


def test_a_loop_that_waits_on_the_clock_ends_and_makes_no_call():
    done = run(steps('t=$(date +%s); while [ "$(date +%s)" -le "$t" ]; do :; done'))
    assert done.status == "ok" and not done.calls


def test_a_path_that_never_reads_the_clock_stores_none(monkeypatch):
    assert "clock" not in exported_at(WEDNESDAY, steps("echo 1", name="w"), monkeypatch)


@pytest.mark.linux("it uses `date -d`")
def test_the_day_stays_exact_and_what_depends_on_speed_does_not(lobster, monkeypatch):
    mock.command("send")
    script = (
        "t=$(date +%s); send $(date '+%A %F') $(date -d yesterday +%F) "
        "$t $(date '+%H%M%S %M %S %N') $(($(date +%s) - t))"
    )
    text = exported_at(WEDNESDAY, steps(script, name="w"), monkeypatch)
    assert text.count("clock:") == 1 and WEDNESDAY.isoformat() in text
    call, _ = first_path()
    # Seconds since 1970 keep their first digits.
    assert re.fullmatch(
        r"send Wednesday 2020-03-04 2020-03-03 1583\d*__ANY__( __ANY__){5}", call["command"]
    )
    for zone, options in [("AAA-13", []), ("BBB+12:30", ["--on", "lobster"])]:
        with monkeypatch.context() as patch:
            patch.setenv("TZ", zone)
            time.tzset()
            done = cli("test", *options, "workflows")
        time.tzset()
        assert "2 passed, 0 failed" in done.stdout


def test_a_day_does_not_end_during_a_replay(monkeypatch):
    late = WEDNESDAY.replace(hour=23, minute=59, second=59)
    exported_at(late, steps("date +%A", name="w"), monkeypatch)
    assert first_path()[-1]["output"] == ["Wednesday\n"]
    assert cli("test", "workflows").returncode == 0


def test_a_later_export_keeps_the_file_unless_something_else_changed(either_level, monkeypatch):
    def text_after(days, total=7, word="day"):
        mock.command("send")(lambda call: f"{call.argv[2]} {call.argv[3]} {total}")
        script = f"d=$(date +%A); send {word} $d $(date +%F) >$d.txt; cat $d.txt"
        return exported_at(WEDNESDAY + timedelta(days), steps(script, name="w"), monkeypatch)

    mock.sandbox()
    assert text_after(0) == text_after(40)
    assert "Thursday 2020-03-05 8" in text_after(1, total=8)
    assert "send on Thursday 2020-03-05" in text_after(2, total=8, word="on")


def test_the_dates_of_a_script_stay_exact_and_pass_years_later(either_level, monkeypatch):
    script = either_level.write(
        "job.py",
        """
        import datetime, pathlib
        now = datetime.datetime.now()
        old = now - datetime.timedelta(1)
        pathlib.Path(f"{old:%F}.txt").write_text(f"{now:%A} {now:%B %Y}")
        print(*(f"{now + datetime.timedelta(off):%F}" for off in (-30, 90)))
        print(f"{old:%d.%m.%Y} {old:%Y%m%d} {old.isoformat(timespec='seconds')}")
        """,
    )
    mock.sandbox()
    mock.command("send")
    source = steps("python3 job.py", {"run": "send", "stdin": "$a.stdout"}, name="w")
    exported_at(WEDNESDAY, source, monkeypatch)
    file, call, _ = first_path()
    assert (file["file"], file["text"]) == ("2020-03-03.txt", "Wednesday March 2020")
    assert call["stdin"] == "2020-02-03 2020-06-02\n03.03.2020 20200303 2020-03-03T__ANY__\n"
    done = cli("test", "workflows")
    assert done.returncode == 0, done.stdout
    script.write_text(script.read_text().replace("-30", "-3"))
    assert "+2020-03-01" in cli("test", "workflows").stdout


def test_a_date_from_the_real_clock_is_a_wildcard_and_a_supplied_one_is_not(either_level):
    given = [f"{datetime.now().astimezone() - timedelta(days):%F}" for days in (11, 12, 13, 14, 15)]
    either_level.write("data.csv", f"{given[0]}T10:00:00Z")
    either_level.write(
        "job.py",
        """
        import sqlite3, sys
        print(open("data.csv").read()[:10], open("seed").read(), open("made").read().strip())
        days = sqlite3.connect(":memory:").execute("select date('now'), date('now', '-30 days')")
        print(*sys.argv[1:], *days.fetchone())
        """,
    )
    mock.sandbox(files={"seed": given[1]}, setup=f"echo {given[2]} >made")
    mock.command("due", stdout=given[3])
    mock.command("send")
    send = {"run": "send", "stdin": "$b.stdout"}
    export(run(steps("due", f"python3 job.py $a.stdout {given[4]}", send, name="w")))
    assert first_path()[1]["stdin"].split() == [*given, "__ANY__", "__ANY__"]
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
