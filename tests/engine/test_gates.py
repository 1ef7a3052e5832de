import pytest
from support.fake_tools import Engine, steps

from lobster_nb.engine.gates import Answer, Pause, check_answer, envelope, fit_input_request
from lobster_nb.errors import LobsterError, RequestError

APPROVAL = {"type": "approval_request"}
NAMED = APPROVAL | {"requiredApprover": "ops"}
SECOND = APPROVAL | {"requireDifferentApprover": True, "initiatedBy": "dev"}
INPUT = {"type": "input_request", "prompt": "Hm", "responseSchema": {"type": "number"}}


@pytest.mark.parametrize(
    ("asked", "right", "wrong", "message"),
    [
        (APPROVAL, Answer("reject"), Answer("respond", 1), "takes an approval or a rejection"),
        (INPUT, Answer("cancel"), Answer("approve"), "takes a response"),
        (INPUT, Answer("respond", 1), Answer("reject"), "takes a response"),
        (INPUT, Answer("respond", 1), Answer("respond", "one"), "does not fit"),
        (NAMED, Answer("approve", by="ops"), Answer("approve", by="dev"), "Only `ops` may"),
        (NAMED, Answer("reject"), Answer("approve"), "must know who approves"),
        (SECOND, Answer("approve", by="ops"), Answer("approve", by="dev"), "someone else must"),
        (SECOND, Answer("approve", by="ops"), Answer("approve"), "must know who approves"),
    ],
)
def test_which_answers_a_gate_takes(asked, right, wrong, message):
    check_answer(Pause("g", asked), right)
    with pytest.raises(RequestError, match=message):
        check_answer(Pause("g", asked), wrong)


@pytest.mark.parametrize(
    ("step", "expected"),
    [
        ("approval: required", {"prompt": "Approve g?", "items": []}),
        ("approval: Go, run: 'echo [1]'", {"prompt": "Go", "items": [1], "preview": "[1]"}),
        ("approval: {items: [2], preview: p}, run: echo 1", {"prompt": "Approve g?", "items": [2], "preview": "p"}),
        ("approval: Go, stdin: {prompt: Mine, items: [3]}", {"prompt": "Mine", "items": [3]}),
    ],
)  # fmt: skip
def test_what_an_approval_asks(step, expected):
    assert Engine(steps(f"id: g, {step}")).run().request == APPROVAL | expected


def test_the_step_overrides_the_environment_on_who_may_approve():
    env = {"LOBSTER_APPROVAL_REQUIRED_APPROVER": "dev", "LOBSTER_APPROVAL_INITIATED_BY": "bot"}
    request = Engine(steps("id: g, approval: {required_approver: ops}"), env=env).run().request
    assert (request["requiredApprover"], request["initiatedBy"]) == ("ops", "bot")


def test_a_subject_is_cut_only_as_far_as_the_envelope_needs():
    def fitted(size, limit):
        env = {"LOBSTER_MAX_TOOL_ENVELOPE_BYTES": limit}
        return fit_input_request(INPUT | {"subject": "x" * size}, env)["subject"]

    for unusable_limit in ("", "1023", "many"):
        assert fitted(300_000, unusable_limit) == "x" * 300_000
    assert fitted(600_000, "") == {"truncated": True, "bytes": 600_002, "preview": '"' + "x" * 1999}
    assert fitted(2000, "1024")["preview"] == "[too large for the envelope]"


def test_a_prompt_is_never_cut():
    with pytest.raises(LobsterError, match="over the limit of 512000 bytes"):
        fit_input_request(INPUT | {"prompt": "x" * 600_000}, {})


def test_an_envelope_holds_the_request_under_its_own_kind():
    whole = envelope("needs_input", request=INPUT)
    assert (whole["requiresApproval"], whole["requiresInput"]) == (None, INPUT)
