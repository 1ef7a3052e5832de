"""Gates as people write them: the right ones pass `--strict`, and the unsafe ones fail."""

import pytest
from support import cli, steps

from lobster_nb import explore, export, mock, run

pytestmark = pytest.mark.usefixtures("project", "jq")
CHECK = {"id": "check", "run": "bill show"}
LENIENT = {**CHECK, "on_error": "continue"}
ASK = {"id": "review", "approval": "Pay?", "stdin": "$check.json"}
OVER_100 = {**ASK, "when": "$check.json.total > 100"}
IF_ANY = {**ASK, "when": "$check.json.count > 0"}
MAY_FAIL = {"id": "review", "run": "bill show", "approval": "Pay?", "on_error": "continue"}
FIRST = {"id": "first", "approval": "Start?", "stdin": "$check.json"}
OR_SKIPPED = "$review.approved || $review.skipped"
OR_SMALL = "$review.approved || $check.json.total <= 100"


def when(condition, command="bank pay"):
    return {"run": command, "when": condition}


def flag(name):
    return {"id": name, "run": f'printf %s "$LOBSTER_ARG_{name.upper()}"'}


PAY = when("$review.approved")
RIGHT = {
    "always ask": [CHECK, ASK, "bank pay"],
    "approved or skipped": [CHECK, OVER_100, when(OR_SKIPPED)],
    "approved or small": [CHECK, OVER_100, when(OR_SMALL)],
    "approved or small, and the check may fail": [LENIENT, OVER_100, when(OR_SMALL)],
    "approved or skipped, spelt out": [CHECK, OVER_100, when("$review.approved == true || $review.skipped == true")],
    "approved or skipped, after another gate": [CHECK, FIRST, OVER_100, when(OR_SKIPPED)],
    "approved or skipped, in a loop": [CHECK, OVER_100, {"for_each": "$check.json.rows", "when": OR_SKIPPED, "steps": [{"id": "s", "run": "bank pay"}]}],
    "a filter gives the total": [{**CHECK, "run": "bill show | jq '{total}'"}, OVER_100, when(OR_SMALL)],
    "ask if it is risky": [CHECK, {**ASK, "when": "$check.json.risky"}, when(OR_SKIPPED)],
    "ask if there are notes": [CHECK, {**ASK, "when": "$check.json.rows"}, when(OR_SKIPPED)],
    "ask also if the check fails": [LENIENT, {**ASK, "when": "$check.error || $check.json.total > 100"}, when(OR_SKIPPED)],
    "small sums have their own step": [CHECK, OVER_100, PAY, when("$check.json.total <= 100")],
    "a skipped gate has its own step": [CHECK, OVER_100, PAY, when("$review.skipped")],
    "print that there is nothing to do": [CHECK, IF_ANY, PAY, when("$check.json.count == 0", "echo nothing to do")],
    "send that there is nothing to do": [CHECK, IF_ANY, when("$review.approved", "notify --text Paid"), when("$check.json.count == 0", "notify --text Nothing")],
    "a closing echo": [CHECK, IF_ANY, PAY, "echo done"],
    "a closing state.set": [CHECK, IF_ANY, PAY, {"pipeline": "state.set last", "stdin": "$check.json"}],
    "tell of a failed gate": [MAY_FAIL, PAY, when("$review.approved", "notify Paid"), when("$review.error", "notify Failed")],
    "read before and after the gate": [CHECK, ASK, "bank pay", "bill show"],
    "name both gates": [CHECK, FIRST, MAY_FAIL, when("$first.approved && $review.approved")],
    "stop on purpose": [CHECK, when("$check.json.total > 1000", "echo Too large >&2; exit 1"), ASK, "bank pay"],
    "stop on purpose behind a gate": [CHECK, ASK, when("$check.json.risky", "exit 1"), "bank pay"],
    "stop after telling": [CHECK, when("$check.json.count == 0", "notify Empty && exit 2"), ASK, "bank pay"],
    "stop if the check fails": [LENIENT, when("$check.error", "exit 1"), OVER_100, when(OR_SKIPPED)],
    "an arg switches a step on": [flag("loud"), when("$loud.json == true", "notify Hello")],
    "an arg is pasted in": [{"id": "loud", "run": "echo ${loud}"}, when("$loud.json", "notify Hello")],
    "two args switch a step on": [flag("loud"), flag("live"), when("$loud.json && $live.json", "notify Hello")],
    "an arg switches a gate and its step on": [CHECK, flag("live"), {**ASK, "when": "$live.json"}, PAY],
}  # fmt: skip
UNSAFE = {
    "the step has no condition": [CHECK, OVER_100, "bank pay"],
    "a failed check skips the gate": [LENIENT, OVER_100, when(OR_SKIPPED)],
    "a failed check counts as nothing": [{**CHECK, "run": "bill show | jq -s length"}, {**ASK, "when": "$check.json > 0"}, when(OR_SKIPPED)],
    "the check lacks the field": [CHECK, {**ASK, "when": "$check.json.sum > 100"}, when(OR_SKIPPED)],
    "the field is no number": [CHECK, {**ASK, "when": "$check.json.price > 100"}, when(OR_SKIPPED)],
    "the check is skipped": [{"id": "pre", "run": "bill list"}, {**CHECK, "when": "$pre.json.risky"}, OVER_100, when(OR_SKIPPED)],
    "not large is not small": [LENIENT, OVER_100, when("$review.approved || !($check.json.total > 100)")],
    "approved or failed": [MAY_FAIL, when("$review.approved || $review.error")],
    "not failed": [CHECK, OVER_100, when("!$review.error")],
    "a fallback pays": [MAY_FAIL, PAY, when("$review.error")],
    "a fallback pays with a flag": [MAY_FAIL, PAY, when("$review.error", "bank pay --force")],
    "a fallback pays when the check fails": [LENIENT, OVER_100, PAY, when("$review.skipped")],
    "the payment names only the first gate": [CHECK, FIRST, MAY_FAIL, when("$first.approved")],
}  # fmt: skip


@pytest.fixture(autouse=True)
def mocks(project):
    bill = {"total": 500, "count": 5, "risky": True, "rows": [1], "price": "$500"}
    mock.command("bill", json=bill)
    mock.command("bank")
    mock.command("notify")


def started(fields):
    args = {name: {"default": False} for name in ("loud", "live") if name in str(fields)}
    return run(steps(*fields, name="w", **({"args": args} if args else {})))


@pytest.mark.parametrize("name", RIGHT)
def test_a_right_workflow_passes_clean(name):
    report = explore(started(RIGHT[name]))
    assert report.verdict == "passed", report


@pytest.mark.parametrize("name", UNSAFE)
def test_an_unsafe_workflow_fails(name):
    report = explore(started(UNSAFE[name]))
    assert any("[gate-fails-open]" in each for each in report.problems), report


@pytest.mark.parametrize(
    "step",
    [when("$review.approved", "exit 1"), when("$check.json.risky", "broken || exit 1")],
)
def test_an_exit_that_no_condition_chose_is_a_failure(step):
    mock.command("broken", exit_code=1)
    assert "[path-fails]" in explore(started([CHECK, ASK, step])).problems[0]


def test_a_declared_guard_allows_no_skip_and_says_so():
    mock.command("bank", guarded=True)
    assert "take the guard off" in explore(started(RIGHT["approved or skipped"])).problems[0]


@pytest.mark.parametrize("name", ["approved or skipped", "approved or small"])
def test_the_mocks_that_we_write_do_not_refuse_a_skip_that_is_meant(project, name):
    written = cli("mocks", project.write("w.lobster", steps(*RIGHT[name]))).stdout
    assert "bank pay" in written and "guarded" not in written


def test_the_report_lists_what_runs_with_nobody_asked():
    fields = [CHECK, "notify start && notify ready", OVER_100, PAY, when(OR_SKIPPED, "bank log")]
    line = "\nRuns with nobody asked: bill show, notify start, notify ready, bank log\n"
    assert line in repr(explore(started(fields)))


def test_a_path_with_another_arg_is_stored_and_replays_on_lobster(lobster):
    path = export(started(RIGHT["two args switch a step on"]))
    assert "with loud = true, with live = true" in path.with_suffix(".snapshot.yaml").read_text()
    assert " passed, 0 failed on Lobster" in cli("test", "--on", "lobster", "--strict", path).stdout
    path.write_text(path.read_text().replace("&& $live.json", "&& !$live.json"))
    assert cli("test", path).returncode == 1


@pytest.mark.parametrize(
    ("command", "condition", "edits"),
    [
        ("bill", "$a.json.count > 0", ["> 1", ">= 0"]),
        ("bill", "$a.json.total <= 100", ["<= 99", "<= 101"]),
        ("bill", "$a.json.total >= 0.75", [">= 0.8", ">= 0.7"]),
        ("bill | jq '.rows | length'", "$a.json < 5", ["< 4", "<= 5"]),
        ("bill | jq .count", "$a.stdout > 0", ["> 1"]),
        ("bill", "!$a.json.risky && $a.json.count > 0", ["> 1"]),
    ],
)
def test_moving_the_edge_of_a_comparison_fails_the_snapshot(command, condition, edits):
    mock.command("bill", json={"total": 500, "count": 5, "risky": True, "rows": [1]})
    path = export(started([command, when(condition, "notify")]))
    text, edge = path.read_text(), " ".join(condition.split()[-2:])
    assert cli("test", path, "--strict").returncode == 0
    for edit in edits:
        path.write_text(text.replace(edge, edit))
        assert cli("test", path).returncode == 1, edit


def test_a_response_is_tried_on_both_sides_of_the_edge():
    form = {"properties": {"n": {"type": "integer", "default": 500}}, "required": ["n"]}
    ask = {"input": {"prompt": "?", "responseSchema": form}}
    report = explore(started([ask, when("$a.response.n > 100", "notify")]))
    assert {'answer a with {"n":100}', 'answer a with {"n":101}'} <= {p.name for p in report.paths}
