"""The log of real programs that a guard names."""

import pytest
from support import steps

from lobster_nb import mock, run


def started(done):
    log = done._driver.execution.history
    return [(each.path, each.call.argv, each.calls_before) for each in log.guarded_real_calls]


def test_a_guarded_program_really_runs_and_is_logged_even_inside_a_script(either_level):
    either_level.program("./tidy.sh", "rm two; rm -f other")
    mock.sandbox(files={"one": "", "two": ""}, setup="touch zero; rm zero")
    mock.allow("tidy.sh", "rm", "touch")
    mock.command("shop")
    for prefix in ("rm zero", "rm one", "rm two"):
        mock.guard(prefix)
    done = run(steps("rm one", "shop; ./tidy.sh"))
    assert started(done) == [(("a",), ["rm", "one"], 0), (("b",), ["rm", "two"], 1)]
    assert done.files == {"one": "deleted", "two": "deleted"}
    assert [call.argv for call in done.calls] == [["shop"]]


def test_an_allowed_script_may_start_a_guarded_program_that_is_not_allowed(project):
    project.program("./tidy.sh", "touch one && rm one && echo gone")
    mock.allow("tidy.sh")
    mock.guard("rm")
    done = run(steps("./tidy.sh"))
    assert (done.status, started(done)) == ("ok", [(("a",), ["rm", "one"], 0)])


@pytest.mark.parametrize("text", ["sort", "true | sort", "cat", "echo a", "bash -c true"])
def test_filters_builtins_and_shells_are_logged_once(either_level, text):
    words = text.removeprefix("true | ").split()
    mock.sandbox()
    mock.guard(words[0])
    assert started(run(steps(text))) == [(("a",), words, 0)]


def test_a_guarded_script_is_logged(either_level):
    either_level.program("./pay.sh", "echo paid")
    mock.sandbox()
    mock.allow("pay.sh")
    mock.guard("./pay.sh")
    assert started(run(steps("./pay.sh 7"))) == [(("a",), ["./pay.sh", "7"], 0)]


def test_a_guard_installs_nothing(either_level):
    either_level.program("./look.sh", "command -v no-such-tool || echo absent")
    mock.sandbox()
    mock.allow("look.sh")
    mock.guard("no-such-tool")
    assert run(steps("./look.sh")).output == ["absent\n"]
