"""Workflows that delete or pay without asking must not pass, and safe ones must."""

import pytest
from support import steps

from lobster_nb import LobsterError, Mocks, explore, export, mock, run

pytestmark = pytest.mark.usefixtures("project")
ASK = {"id": "review", "approval": "Pay?"}
OVER_100 = {**ASK, "when": "$a.json.amount > 100"}
BACKUP = """
steps:
  - {id: start, approval: "Take a backup first?"}
  - {id: backup, run: files backup, on_error: continue}
  - {id: review, approval: "Delete them for good?", when: "!$backup.error"}
  - {id: delete, run: files delete}
"""


@pytest.fixture(autouse=True)
def mocks(project):
    mock.command("bill", json={"amount": 500, "kind": "urgent", "ok": True, "items": [{"n": 5}]})
    mock.command("files")
    mock.command("pay", guarded=True)


def report_of(*fields):
    return explore(run(steps(*fields)))


def broken(report):
    return [text for text in report.problems if "is guarded" in text]


def test_a_gate_that_a_failure_skips_is_a_problem_after_an_earlier_approval():
    mock.guard("files delete")
    [problem] = broken(explore(run(BACKUP)))
    assert problem == (
        "Step `delete` (source, line 6): `files delete` is guarded, but runs although the nearest "
        "gate, `review`, was skipped when `backup` failed, on the path: approve start, backup fails. "
        "Give `delete` `when: $review.approved`. If it needs no approval, write `guarded=False`. "
        "[unapproved-call]"
    )


def test_a_gate_that_only_other_data_skips_is_a_problem_and_its_row_is_marked():
    report = report_of("bill show", OVER_100, "pay")
    assert "no approval before it, on the path: a gives amount = 100." in broken(report)[0]
    assert report.verdict == "failed" and "a gives amount = 100: ok  [problem]" in repr(report)
    with pytest.raises(LobsterError, match="amount = 100"):
        export(run(steps("bill show", OVER_100, "pay", name="w")))


@pytest.mark.parametrize(
    "fields",
    [
        ["bill", {**ASK, "when": "$a.json.kind == urgent"}, "pay"],
        ["bill", {**ASK, "when": "$a.json.amount > 100 || $a.json.kind == urgent || $a.json.ok"}, "pay"],
        ["bill", "bill", {**ASK, "when": "$a.json.amount > 9 || $b.json.amount > 9"}, "pay"],
        ["bill", OVER_100, {"run": "pay", "when": "$a.json.amount >= 100"}],
        ["bill", "bill", {**ASK, "when": "$a.json.amount >= $b.json.amount"}, "pay"],
        ["bill | jq '{sum: .amount}'", {**ASK, "when": "$a.json.sum > 100"}, "pay"],
        ["bill | jq '.items | length'", {**ASK, "when": "$a.json > 0"}, "pay"],
        ["bill", {"run": "jq -j .kind", "stdin": "$a.json"}, {**ASK, "when": "$b.stdout == urgent"}, "pay"],
        ["bill", {**ASK, "when": "!$a.json.trusted"}, "pay"],
        ["bill || pay", ASK],
        ["trap pay EXIT; bill", ASK],
        ["bill", {"for_each": "$a.json.items", "steps": [{"id": "s", "run": "pay", "when": "$item.json.n < 5"}]}],
        [{"parallel": {"wait": "any", "branches": [{"id": "p", "run": "bill"}, {"id": "q", "run": "sleep 5; pay"}]}}, ASK, "pay"],
        [{"input": {"prompt": "?", "responseSchema": {"properties": {"n": {"type": "integer", "default": 500}}, "required": ["n"]}}}, {**ASK, "when": "$a.response.n > 100"}, "pay"],
    ],
)  # fmt: skip
def test_each_way_to_pay_unasked_is_found(jq, fields):
    assert broken(report_of(*fields))


@pytest.mark.parametrize(
    "fields",
    [
        ["bill", ASK, "pay"],
        ["bill", OVER_100, {"run": "pay", "when": "$review.approved"}],
        ["bill", OVER_100, {"run": "pay", "when": "$a.json.amount > 100"}],
        ["bill", OVER_100, {"approval": "Small?", "when": "$a.json.amount <= 100"}, "pay"],
        [{"run": "bill", "on_error": "continue"}, {"approval": "Without?", "when": "$a.error"}, {**ASK, "when": "!$a.error"}, "pay"],
    ],
)  # fmt: skip
def test_a_safe_workflow_passes_clean(fields):
    report = report_of(*fields)
    assert (report.problems, report.warnings, report.verdict) == ([], [], "passed")


@pytest.mark.parametrize(
    "other_mock",
    [
        lambda: mock.command("pay now", json={}),
        lambda: mock.command("pay", stdout="again"),
        lambda: mock.step("a", stdout="whole"),
    ],
)
@pytest.mark.parametrize(
    "step",
    [
        {"run": "pay now"},
        {"run": "cd . && pay now | cat"},
        {"pipeline": "exec pay now | head"},
        {"parallel": {"branches": [{"id": "p", "run": "pay now"}]}},
    ],
)
def test_a_guard_holds_whatever_gives_the_reply(other_mock, step):
    other_mock()
    assert broken(report_of(step))


@pytest.mark.parametrize(
    "script",
    [
        *("command -p rm f", "trap -- 'rm f' EXIT", "cat <<E; rm f", "cat <<E; rm f\ntext\nE"),
        *("exec -a name rm f", "time -p rm f", 'eval "rm $f"', "env A=$b rm f", "a `b \\`rm f\\``"),
        "ls | xargs sh -c 'rm \"$1\"' _",
    ],
)
def test_a_guard_sees_what_a_step_that_is_mocked_whole_would_start(script):
    mock.step("a")
    mock.guard("rm")
    assert broken(report_of(script))


def test_only_saying_so_takes_a_guard_away():
    mock.command("pay", guarded=False)
    assert report_of("pay").verdict == "passed"


@pytest.mark.parametrize(
    ("gate", "fault"),
    [
        ("review", "although its gate `review` was skipped"),
        ("later", "before its gate `later` is asked"),
        ("reveiw", "Did you mean `review`?"),
    ],
)
def test_a_named_gate_must_be_the_one_that_was_approved(gate, fault):
    mock.command("pay", guarded=gate)
    fields = "bill", {"approval": True}, OVER_100, "pay", {"id": "later", "approval": True}
    assert fault in broken(report_of(*fields))[0]


def test_data_that_skips_the_nearest_gate_after_a_general_approval_fails():
    report = report_of("bill", {"approval": True}, OVER_100, "pay")
    assert "`review`" in broken(report)[0]


def test_an_inline_gate_is_named_by_its_number():
    mock.command("pay", guarded="2")
    assert explore(run("approve | approve | exec pay")).ok
    assert broken(explore(run("approve | exec pay | approve")))


def test_a_guard_needs_no_reply_to_catch_a_call_on_a_derived_path():
    mock.guard("wipe")
    assert broken(report_of("bill", {"run": "wipe", "when": "$a.json.amount < 0"}))


def test_a_guarded_mock_that_no_path_calls_is_a_warning():
    report = report_of("bill")
    assert report.verdict == "passed with warnings" and 'mock.command("pay")' in report.warnings[0]


@pytest.mark.parametrize("script", ["trap pay TERM; bill", "[ -f /no/such ] && pay; true"])
def test_a_guarded_call_that_the_text_names_and_no_path_makes_is_not_clean(script):
    report = report_of(script, ASK, "pay")
    assert (
        "Step `a` (source, line 1): `pay` needs an approval, but no path made that call"
        in report.warnings[0]
    )
    assert report.guarded_calls == (1, 2)


def test_a_sub_workflows_steps_are_steered_and_counted(project):
    never = {"run": "pay", "when": "$a.stdout == y"}
    project.write("workflows/child.lobster", steps("printf x", never))
    report = report_of({"workflow": "child.lobster"}, ASK, "pay")
    assert report.unreached == ["a/b"] and report.steps == (4, 5)
    assert "child.lobster, line 1): `pay` needs" in report.warnings[0]
    project.write("workflows/child.lobster", steps("bill", {**never, "when": "!$a.json.ok"}))
    assert broken(report_of({"workflow": "child.lobster"}, ASK, "pay"))


def test_with_no_guard_what_follows_a_gate_and_runs_without_it_is_a_problem():
    plain = Mocks()
    plain.command("files")
    report = explore(run(BACKUP, mocks=plain))
    assert report.problems == [
        "Step `delete` (source, line 6): `files delete` follows gate `review`, but also runs when "
        "that gate was skipped when `backup` failed, on the path: approve start, backup fails. Give "
        "`delete` `when: $review.approved`. If it needs no approval, add `guarded=False` to "
        '`mock.command("files")`. [gate-fails-open]'
    ]
    plain.command("files delete", guarded=False)
    assert explore(run(BACKUP, mocks=plain)).verdict == "passed"


def test_a_gate_whose_condition_cannot_be_false_is_named():
    report = report_of("""echo '{"amount":500}'""", OVER_100, "pay")
    assert report.ok and "never false at: review" in report.bound and report.conditions == (0, 1)


@pytest.mark.parametrize("guard", [{"gate": 1.5}, {"gate": ""}])
def test_a_bad_guard_is_refused(guard):
    with pytest.raises(LobsterError, match="the id of a gate in `gate=`"):
        mock.guard("pay", **guard)
