"""What `date` prints at a run's own moment."""

import os
import shlex
import shutil
import subprocess
import sys
from datetime import UTC, datetime, timedelta

import pytest

from lobster_nb.tools.clock import Clock

WEDNESDAY = datetime(2020, 3, 4, 22, 30, tzinfo=UTC)
gnu = pytest.mark.skipif(sys.platform != "linux", reason="needs GNU date")


def date(words, clock, zone="UTC0"):
    env = {**os.environ, "TZ": zone, "LC_ALL": "C"}
    argv = clock.date_command(["date", *shlex.split(words)], shutil.which("date"), env)
    return subprocess.run(argv, env=env, capture_output=True, text=True, check=False)


@gnu
@pytest.mark.parametrize(
    ("words", "printed"),
    [
        ("", "03-05 07"),
        ("-u", "03-04 22"),
        ("-d yesterday", "03-04 07"),
        ("-ud yesterday", "03-03 22"),
        ("--date='2 days ago'", "03-03 07"),
        ("--date '-1 day' --utc", "03-03 22"),
        ("-d'+3 hours'", "03-05 10"),
        ("-d '1 month ago'", "02-05 07"),
        ("-d 10:00", "03-05 10"),
        ("-d 'tomorrow 9am'", "03-06 09"),
        ("-d ''", "03-05 00"),
        ("-d 'last monday'", "03-02 00"),
        ("-d 'last Thursday'", "02-27 00"),
        ("-d thu", "03-05 00"),
        ("-d 'next thursday 14:00'", "03-12 14"),
        ("-u -d 'next thursday'", "03-05 00"),
        ("-d 'monday -1 week'", "03-02 00"),
        ("-d 'Dec 25'", "12-25 00"),
        ("-d 2020-07-01", "07-01 00"),
        ("-d '20200701 + 1 day'", "07-02 00"),
        ("-d 'Wed, 01 Jul 2020 03:00:00 +0000'", "07-01 12"),
        ("""-d 'TZ="UTC0" 10:00'""", "03-04 19"),
        ("-d @1593561600", "07-01 09"),
    ],
)
def test_gnu_date_reads_its_text_at_the_clocks_moment(words, printed):
    done = date(f"{words} '+%F %H'", Clock(WEDNESDAY), zone="JST-9")
    assert (done.stdout, done.stderr) == (f"2020-{printed}\n", "")


@gnu
def test_a_bad_text_fails_once_in_its_own_words():
    done = date("-d 'no such $day'", Clock(WEDNESDAY))
    assert done.returncode == 1
    assert done.stderr.count("\n") == 1 and "'no such $day'" in done.stderr


@gnu
@pytest.mark.parametrize("words", ["-r f +%s", "-uf f", "--reference=f", "-d @5", "--version"])
def test_a_call_that_needs_no_clock_is_left_alone(words):
    clock = Clock(WEDNESDAY)
    assert clock.date_command(["date", *words.split()], "/d", {}) == ["/d", *words.split()]


def test_bsd_date_is_given_the_seconds(monkeypatch):
    monkeypatch.setattr(sys, "platform", "darwin")
    program, option, seconds, *rest = Clock(WEDNESDAY).date_command(
        ["date", "-v-1d"], "/bin/date", {}
    )
    assert (program, option, rest) == ("/bin/date", "-r", ["-v-1d"])
    assert WEDNESDAY.timestamp() <= int(seconds) < WEDNESDAY.timestamp() + 86400
    assert Clock(WEDNESDAY).date_command(["date"], "/nix/coreutils/bin/date", {})[1] == "-d"


def test_a_skipped_sleep_moves_the_clock():
    clock = Clock(WEDNESDAY)
    clock.skip(86400)
    assert clock.now() >= WEDNESDAY + timedelta(days=1)
