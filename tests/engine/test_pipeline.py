import pytest
from support.fake_tools import Engine, steps

from lobster_nb.engine.gates import Answer
from lobster_nb.errors import LobsterError


def test_items_flow_from_stage_to_stage():
    assert Engine("exec --json=true echo [3,1,2] | sort --desc | head --n 2").run() == [3, 2]


def test_an_unknown_stage_gets_a_suggestion():
    with pytest.raises(LobsterError, match=r"no stage `sorrt`.*`sort`"):
        Engine("exec echo 1 | sorrt").run()


def test_inline_gates_are_numbered_and_pass_on_the_items_or_the_response():
    engine = Engine("exec echo hi | approve | ask --subject-from-stdin | map --wrap said")
    first = engine.run()
    second = engine.resume(first, Answer("approve"))
    assert (first.gate, second.gate, second.request["subject"]) == ("1", "2", {"text": "hi"})
    assert engine.resume(second, Answer("respond", 5)) == [{"said": 5}]
    assert engine.tools.commands == ["echo hi"]


def test_a_stage_is_reused_but_a_gate_asks_again():
    reused = {"stage1": {"json": [1]}, "stage2": {"json": [1]}}
    assert Engine("exec fail | approve").run(reused=reused).request["items"] == [1]


def test_a_step_goes_on_at_the_stage_after_its_ask():
    engine = Engine(steps("id: a, pipeline: exec echo hi | ask | map --wrap said"))
    assert engine.resume(engine.run(), Answer("respond", 5)) == [{"said": 5}]
    assert engine.tools.commands == ["echo hi"]


@pytest.mark.parametrize(
    ("pipeline", "stdout"), [("head", "a\nb"), ("json", '[\n  "a",\n  "b"\n]\n')]
)
def test_a_steps_stdout_is_what_it_printed_or_else_its_items(pipeline, stdout):
    text = steps(f"id: a, pipeline: {pipeline}, stdin: [a, b]", "id: b, approval: true")
    result = Engine(text).run().results["a"]
    assert (result["stdout"], result["json"]) == (stdout, ["a", "b"])


@pytest.mark.parametrize(
    ("step", "message"),
    [
        ("pipeline: approve", "`approve` cannot pause inside a step"),
        ("pipeline: ask --emit", "Remove `--emit`"),
        ("pipeline: json | ask", "after `json` or `table`"),
        ("parallel: {branches: [{id: b, pipeline: ask}]}", "in a loop or a branch"),
        (f"pipeline: ask, stdin: {[0] * 1001}", "at most 1,000 items"),
    ],
    ids=["approve", "emit", "printed", "branch", "too many"],
)
def test_where_a_stage_cannot_pause(step, message):
    with pytest.raises(LobsterError, match=message):
        Engine(steps(f"id: a, {step}")).run()


def test_a_response_answers_only_the_step_that_asked():
    engine = Engine(steps("id: a, pipeline: ask", "id: b, pipeline: ask"))
    second = engine.resume(engine.run(), Answer("respond", 1))
    assert second.gate == "b"
    assert engine.resume(second, Answer("respond", 2)) == [2]
