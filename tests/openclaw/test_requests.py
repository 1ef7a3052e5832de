"""`invoke` takes what the current plugin takes, and names what a mistaken key was meant to be."""

import pytest
from support import steps
from support.lobster_server import Reference

from lobster_nb import invoke

ASK = {"input": {"prompt": "How many?", "responseSchema": {"type": "number"}}}
RUN = {"action": "run", "pipeline": "w.lobster"}


def resume_of(paused):
    return {"action": "resume", "token": paused["requiresInput"]["resumeToken"]}


@pytest.fixture
def paused(project):
    project.write("w.lobster", steps(ASK, {"run": "cat", "stdin": "$a.response"}))
    return invoke(RUN)


@pytest.mark.parametrize(
    ("ours", "lobsters"),
    [({"responseJson": "0"}, {"response": 0}), ({"cancel": True}, {"cancel": True})],
)
def test_an_input_gate_is_answered_as_on_lobster(project, paused, lobster, ours, lobsters):
    with Reference(lobster) as reference:
        asked = reference.ask(filePath=str(project.root / "w.lobster"))
        ended = reference.ask(token=asked["requiresInput"].pop("resumeToken"), **lobsters)
    assert paused["status"] == asked["status"] == "needs_input"
    assert asked["requiresInput"].items() <= paused["requiresInput"].items()
    assert invoke(resume_of(paused) | ours)["details"] == ended


def test_a_bad_answer_leaves_the_gate_open(paused):
    for fields, cause in [
        ({"cancel": False}, "exactly one of"),
        ({"approve": False, "cancel": True}, "exactly one of"),
        ({"approve": True}, "takes a response"),
        ({"responseJson": 2}, "`responseJson` should"),
        ({"responseJson": "two"}, "JSON text"),
        ({"responseJson": '"two"'}, "still open"),
        ({"input": "2"}, "Did you mean `responseJson`?"),
    ]:
        assert cause in invoke(resume_of(paused) | fields)["error"]["message"]
    assert invoke(resume_of(paused) | {"responseJson": "2"})["output"] == [2]


def test_an_approval_can_be_cancelled(project):
    token = invoke(RUN | {"pipeline": "approve"})["requiresApproval"]["resumeToken"]
    assert invoke({"action": "resume", "token": token, "cancel": True})["status"] == "cancelled"


def test_the_limits_have_the_plugins_floors(project):
    assert invoke(RUN | {"pipeline": "exec echo a", "maxStdoutBytes": 1})["output"] == ["a"]
    too_long = invoke(RUN | {"pipeline": "exec seq 999", "maxStdoutBytes": 0})
    assert "over 1,024 bytes" in too_long["error"]["message"]
    too_slow = invoke(RUN | {"pipeline": "exec sleep 300", "timeoutMs": 1})
    assert "after 200 ms" in too_slow["error"]["message"]


@pytest.mark.parametrize(
    ("fields", "meant"),
    [
        ({"input": {"who": "ops"}}, "argsJson"),
        ({"args_json": "{}"}, "argsJson"),
        ({"timeout": 5000}, "timeoutMs"),
        ({"input": "", "argsJson": "{}"}, None),
        ({"flowControllerId": "a", "flowGoal": "b", "flowStateJson": "{}"}, None),
    ],
)
def test_a_near_miss_is_named_before_anything_runs(project, fields, meant):
    done = invoke(RUN | {"pipeline": "exec touch ran"} | fields)
    assert (project.root / "ran").exists() == (meant is None)
    assert meant is None or f"Did you mean `{meant}`?" in done["error"]["message"]
