import threading

import pytest
from support.fake_tools import Engine, FakeTools, steps

from lobster_nb.engine.context import Joined
from lobster_nb.engine.ports import Reply
from lobster_nb.errors import LobsterError


def both(first, second, settings=""):
    branches = f"[{{id: a, run: {first}}}, {{id: b, run: {second}}}]"
    return f"id: p, parallel: {{branches: {branches}, {settings}}}"


def test_branches_run_at_the_same_time():
    barrier = threading.Barrier(2, timeout=20)

    def meet(caller):
        barrier.wait()
        return Reply("1")

    assert Engine(steps(both("meet", "meet")), FakeTools(meet=meet)).run() == [{"a": 1, "b": 1}]


def test_a_later_step_can_read_a_branch():
    assert Engine(steps(both("echo 1", "echo 2"), "id: c, run: echo $b.json")).run() == [2]


def test_the_first_failure_in_the_file_fails_the_step():
    with pytest.raises(LobsterError) as caught:
        Engine(steps(both("fail one", "fail two"))).run()
    assert caught.value.as_data == "Parallel branch failed: workflow command failed (1): one"


def test_the_first_to_end_wins_and_the_loser_is_stopped():
    threads = set(threading.enumerate())
    engine = Engine(steps(both("hang", "echo 2", "wait: any")))
    assert engine.run() == [{"b": 2}]
    assert engine.seen(Joined) == [Joined(["a", "b"], ["a"])]
    assert set(threading.enumerate()) <= threads


def test_a_tie_goes_to_the_first_branch_in_the_file():
    def late(caller):
        caller.cancel.sleep(0.05)
        return Reply("1")

    tools = FakeTools(late=late)
    tools.tie_seconds = 20
    assert Engine(steps(both("late", "echo 2", "wait: any")), tools).run() == [{"a": 1}]


def test_a_timeout_stops_the_branches():
    with pytest.raises(LobsterError, match="The branches took over 10 ms"):
        Engine(steps(both("hang", "hang", "timeout_ms: 10"))).run()
