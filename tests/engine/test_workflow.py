import pytest
from support.fake_tools import ROOT, Engine, steps

from lobster_nb.engine.gates import Answer
from lobster_nb.errors import LobsterError


@pytest.mark.parametrize(
    ("command", "output"),
    [("echo [1, 2]", [1, 2]), ("echo null", [None]), ("echo hi", ["hi"]), ("echo", [])],
)
def test_the_output_is_the_last_json_or_else_the_last_text(command, output):
    assert Engine(steps("id: a, run: echo first", f"id: b, run: '{command}'")).run() == output


def test_a_skipped_step_does_not_run_or_change_the_output():
    engine = Engine(steps("id: a, run: echo 1", "id: b, run: echo 2, when: false"))
    assert engine.run() == [1]
    assert engine.tools.commands == ["echo 1"]


def test_a_step_gets_its_args_env_and_folder():
    text = steps(
        "id: a, run: 'echo ${who}', env: {B: step}, cwd: sub", head="env: {A: all, B: all}"
    )
    engine = Engine(text)
    assert engine.run({"who": "me"}) == ["me"]
    [caller] = engine.tools.callers
    assert (caller.declared, caller.cwd) == ({"A": "all", "B": "step"}, ROOT / "sub")


def test_a_failure_stops_the_run_and_names_its_place():
    engine = Engine(steps("id: a, run: echo 1", "id: b, run: fail why", "id: c, run: echo 3"))
    with pytest.raises(LobsterError) as caught:
        engine.run()
    assert (caught.value.step, caught.value.message) == ("b", "Exit code 1.\nwhy")
    assert engine.tools.commands == ["echo 1", "fail why"]


@pytest.mark.parametrize(
    ("on_error", "output"), [("continue", ["workflow command failed (1): why"]), ("skip_rest", [1])]
)
def test_on_error_lets_a_failure_pass(on_error, output):
    text = steps(
        "id: a, run: echo 1",
        f"id: b, run: fail why, on_error: {on_error}",
        "id: c, run: echo $b.errorMessage",
    )
    assert Engine(text).run() == output


def test_nothing_runs_past_a_gate_until_it_is_approved_and_nothing_runs_twice():
    engine = Engine(steps("id: a, run: echo 1, approval: true", "id: b, run: echo $a.approvedBy"))
    pause = engine.run()
    assert (pause.gate, engine.tools.commands) == ("a", ["echo 1"])
    assert engine.resume(pause, Answer("approve", by="ops")) == ["ops"]
    assert engine.tools.commands == ["echo 1", "echo ops"]


def test_a_gate_whose_command_failed_does_not_ask():
    text = steps("id: a, run: fail, approval: true, on_error: continue", "id: b, run: echo 2")
    assert Engine(text).run() == [2]


def test_an_input_step_shows_the_last_output_and_gives_the_response():
    engine = Engine(steps("id: a, run: echo 1", "id: b, input: {prompt: Hm, responseSchema: {}}"))
    pause = engine.run()
    assert pause.request["subject"] == 1
    assert engine.resume(pause, Answer("respond", {"n": 2})) == [{"n": 2}]


def test_a_reused_step_does_not_run():
    engine = Engine(steps("id: a, run: fail", "id: b, run: cat, stdin: $a.json"))
    assert engine.run(reused={"a": {"id": "a", "json": 7}}) == [7]


def test_a_sub_workflow_takes_args_and_gives_its_output():
    children = {"child.lobster": steps("id: x, run: 'echo ${n}'")}
    text = steps("id: a, workflow: child.lobster, workflow_args: {n: 5}")
    assert Engine(text, children=children).run() == [5]


@pytest.mark.parametrize(
    ("step", "message"),
    [("approval: true", "cannot pause"), ("workflow: child.lobster", "already running")],
)
def test_a_sub_workflow_can_neither_pause_nor_call_itself(step, message):
    children = {"child.lobster": steps(f"id: x, {step}")}
    with pytest.raises(LobsterError, match=message):
        Engine(steps("id: a, workflow: child.lobster"), children=children).run()
