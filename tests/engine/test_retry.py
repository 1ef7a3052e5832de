import pytest
from support.fake_tools import Engine, FakeTools, steps

from lobster_nb.engine.context import Started
from lobster_nb.engine.ports import Reply, Response
from lobster_nb.errors import FatalError, LobsterError


def waits(retry):
    """The seconds slept between the attempts at a step that always fails."""
    engine = Engine(steps(f"id: a, run: fail, retry: {{{retry}}}"))
    with pytest.raises(LobsterError, match="Exit code 1"):
        engine.run()
    assert len(engine.tools.commands) == len(engine.tools.sleeps) + 1
    return engine.tools.sleeps


@pytest.mark.parametrize(
    ("retry", "expected"),
    [
        ("max: 1", []),
        ("max: 3", [1, 1]),
        ("max: 3, delay_ms: 500, max_delay_ms: 100", [0.5, 0.5]),
        ("max: 5, delay_ms: 100, backoff: exponential", [0.1, 0.2, 0.4, 0.8]),
        ("max: 5, delay_ms: 100, backoff: exponential, max_delay_ms: 300", [0.1, 0.2, 0.3, 0.3]),
    ],
)
def test_the_waits_between_attempts(retry, expected):
    assert waits(retry) == expected


def test_very_many_attempts_stay_at_the_cap():
    assert waits("max: 1100, delay_ms: 0.5, backoff: exponential")[-1] == 30


@pytest.mark.parametrize(("extreme", "expected"), [(min, [0.9, 1.8]), (max, [1.1, 2.1])])
def test_jitter_moves_a_wait_by_up_to_a_tenth_within_the_cap(monkeypatch, extreme, expected):
    monkeypatch.setattr("random.uniform", extreme)
    slept = waits("max: 3, backoff: exponential, jitter: true, max_delay_ms: 2100")
    assert slept == pytest.approx(expected)


def test_a_timeout_is_retried_and_a_success_ends_the_attempts():
    def slow_at_first(caller):
        if caller.attempt == 1:
            caller.cancel.sleep(20)
        return Reply("done")

    text = steps("id: a, run: slow, timeout_ms: 10, retry: {max: 1000}")
    engine = Engine(text, FakeTools(slow=slow_at_first))
    assert engine.run() == ["done"]
    assert engine.seen(Started)[:2] == [Started(1, 1000), Started(2, 1000)]


def test_a_fatal_error_is_neither_retried_nor_let_pass():
    def fatal(caller):
        raise FatalError("No more.")

    text = steps("id: a, run: fatal, retry: {max: 3}, on_error: continue")
    engine = Engine(text, FakeTools(fatal=fatal))
    with pytest.raises(FatalError):
        engine.run()
    assert engine.tools.commands == ["fatal"]


def test_a_step_that_called_a_gateway_tool_is_not_retried():
    engine = Engine(steps("id: a, pipeline: openclaw.invoke --tool t --action a, retry: {max: 3}"))
    engine.tools.response = Response(500, "broken")
    with pytest.raises(LobsterError, match="HTTP 500"):
        engine.run()
    assert len(engine.tools.requests) == 1


def test_a_step_whose_sub_workflow_called_a_gateway_tool_is_not_retried():
    child = steps("id: x, pipeline: openclaw.invoke --tool t --action a", "id: y, run: fail")
    text = steps("id: a, workflow: child.lobster, retry: {max: 3}")
    engine = Engine(text, children={"child.lobster": child})
    with pytest.raises(LobsterError, match="Exit code 1"):
        engine.run()
    assert len(engine.tools.requests) == 1
