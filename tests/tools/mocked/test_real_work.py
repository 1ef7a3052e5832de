"""What is judged by a command's text: real programs, and programs that run at once."""

import pytest
from support import steps

from lobster_nb import mock, run


def test_only_commands_with_a_real_program_are_listed(either_level):
    mock.sandbox()
    mock.allow("touch")
    mock.command("shop list")
    harmless = ["shop list | sort", "[ -f x ] || echo a >x", "f() { date; }; f | xargs echo"]
    real = ["touch a", "echo b | xargs touch", "echo `touch c`", "t=touch; $t d"]
    log = run(steps(*harmless, *real))._driver.execution.history
    assert [each.path for each in log.real_commands] == [("d",), ("e",), ("f",), ("g",)]
    assert log.real_commands[0].call.argv == ["touch", "a"]


def test_an_allowed_program_is_listed_too(project):
    mock.allow("touch")
    assert len(run(steps("touch a"))._driver.execution.history.real_commands) == 1


@pytest.mark.parametrize(
    ("options", "is_concurrent"),
    [("-P4", True), ("-rP 0", True), ("--max-procs=2", True), ("-P1", False), ("", False)],
)
def test_xargs_with_several_processes_is_concurrent(project, options, is_concurrent):
    mock.command("ping")
    log = run(steps(f"echo a b | xargs {options} -n1 ping -P4"))._driver.execution.history
    assert [each.concurrent for each in log.exchanges] == [is_concurrent] * 2


@pytest.mark.parametrize(("joint", "is_concurrent"), [("&", True), ("&&", False)])
def test_calls_that_overlap_inside_a_script_are_concurrent(either_level, joint, is_concurrent):
    either_level.program("./both.sh", f"ping a {joint} ping b; wait")
    mock.sandbox()
    mock.allow("both.sh")
    mock.command("ping")
    log = run(steps("./both.sh"))._driver.execution.history
    assert [each.concurrent for each in log.exchanges] == [is_concurrent] * 2
