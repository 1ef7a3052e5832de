"""The warnings that a run's own data gives, and the cases in which it must stay quiet."""

import json
from pathlib import Path

import pytest
from support import steps

from lobster_nb import mock, run
from lobster_nb.runs.run import Driver

pytestmark = pytest.mark.usefixtures("project")
DATA = {"label": "x", "rows": [{"sku": 1}], "details": {"json": {"urgent": True}}, "owner": None}


def prints(value):
    return f"echo '{json.dumps(value)}'"


def findings(source, **options):
    execution = Driver.of(run(source, **options)).execution
    assert [each.text for each in execution.findings] == execution.warnings
    return execution.findings


def only(source, kind, **options):
    [warning] = findings(source, **options)
    assert warning.rule == kind
    return warning


def loop(*bodies):
    body = [{"id": f"in{index}", "run": text} for index, text in enumerate(bodies)]
    return {"for_each": "$a.json", "steps": body}


@pytest.mark.parametrize("real", [False, True])
@pytest.mark.parametrize(
    ("reference", "advice"),
    [
        ("$a.json.lable", "`$a.json.label`"),
        ("$a.json.urgent", "`$a.json.details.json.urgent`"),
        ("$a.json.rows.sku", "`$a.json.rows.0.sku`"),
        ("$a.json.rows.length", "no `.length`"),
        ("$a.label", "`$a.json.label`"),
        ("$a.json.zzz", "has `label`, `rows`"),
    ],
)
def test_a_reference_that_finds_nothing_names_the_nearest_field(reference, advice, real):
    warning = only(steps(prints(DATA), f"echo {reference}"), "missing-field", real=real)
    assert warning.step == ("b",)
    assert warning.text.startswith("Step `b` (") and "line 1" in warning.text
    assert advice in warning.text


@pytest.mark.parametrize(
    "step",
    [
        {"run": "cat", "stdin": "$a.json.lable"},
        {"run": "true", "env": {"X": "$a.json.lable"}},
        {"run": "true", "when": "$a.json.lable"},
        {"run": "true", "when": "$a.json.lable == x"},
        {"workflow": "child.lobster", "workflow_args": {"x": "$a.json.lable"}},
        {**loop("true"), "for_each": "$a.json.lable", "on_error": "continue"},
        {"parallel": {"branches": [{"id": "one", "run": "echo $a.json.lable"}]}},
        {"input": {"prompt": "?", "responseSchema": {}}, "stdin": "$a.json.lable"},
    ],
)
def test_every_place_of_a_reference_is_watched(step):
    Path("child.lobster").write_text(steps("true"))
    assert "`$a.json.label`" in only(steps(prints(DATA), step), "missing-field").text


def test_a_mistake_in_the_workflows_env_is_one_warning():
    only(steps(prints(DATA), "true", "true", env={"X": "$a.json.lable"}), "missing-field")


def test_a_sub_workflow_names_its_own_file():
    Path("child.lobster").write_text(steps(prints(DATA), "echo $a.json.lable"))
    warning = only(steps({"id": "sub", "workflow": "child.lobster"}), "missing-field")
    assert warning.step == ("sub", "b") and "child.lobster, line 1" in warning.text


@pytest.mark.parametrize(
    "later",
    [
        ["echo $a.error $a.skipped $a.approved $a.errorMessage $a.response.x"],
        [{"run": "false", "on_error": "continue"}, "echo $b.json.x"],
        [{"run": "true", "when": "!$a.json.zzz"}],
        [{"run": "true", "when": "$a.json.zzz != null"}],
        [{"run": "true", "when": "$a.json.zzz && $a.json.zzz.n > 1"}],
        [{"run": "true", "when": "$a.json.owner.name == ann"}],
        ["true", {"run": "true", "when": "$b.json"}],
    ],
)
def test_nothing_may_be_the_intended_answer(later):
    assert findings(steps(prints(DATA), *later)) == []


@pytest.mark.parametrize(
    "bodies", [["echo $item.json.note"], ["echo '$item.json'", "echo $in0.json.note"]]
)
def test_a_loop_warns_once_and_only_if_no_round_has_the_field(bodies):
    assert findings(steps(prints([{"n": 1}, {"note": 2}]), loop(*bodies))) == []
    only(steps(prints([{"n": 1}, {"m": 2}]), loop(*bodies)), "missing-field")


def test_output_that_is_not_json_is_shown_without_its_secret():
    noisy = {"run": 'echo "login $API_TOKEN"; echo {}', "env": {"API_TOKEN": "s3cr3t" * 20}}
    text = only(steps(noisy, "echo $a.json.x"), "missing-field").text
    assert "starts with `login __REDACTED_API_TOKEN__`" in text and ">&2" in text


def test_a_mock_that_printed_nothing_is_asked_for_json():
    mock.command("list", stdout="")
    assert "`json=`" in only(steps("list", "echo $a.json.x"), "missing-field").text


def test_a_branch_that_printed_no_json_is_named():
    fan = {"parallel": {"branches": [{"id": "one", "run": "echo hello"}]}}
    assert "`one` is not JSON" in only(steps(fan, "echo $a.json.one.x"), "missing-field").text


@pytest.fixture
def git(project):
    mock.command("git", stdout="")
    mock.command("git commit", exit_code=1)


@pytest.mark.usefixtures("git")
@pytest.mark.parametrize(
    ("source", "advice"),
    [
        (steps("git commit -m x\ngit tag"), "Start the script with `set -e`"),
        (steps("if true; then git commit; git tag; fi"), "Start the script"),
        (steps("sh -c 'git commit; git tag'"), "Start the script"),
        (steps("git commit | git tag"), "out=$(first) && printf"),
        (steps('git tag "$(git commit)"'), "in an argument"),
        (steps("git commit && git push; git tag"), "`&&` too"),
        (steps(prints([1, 2]), loop("git commit $item.json; git tag $item.json")), "set -e"),
        (steps({"parallel": {"branches": [{"id": "x", "run": "git commit; git tag"}]}}), "set -e"),
        (steps({"pipeline": "exec --shell 'git commit; git tag'"}), "set -e"),
        ("exec --shell 'git commit; git tag'", "set -e"),
    ],
)
def test_a_failure_that_the_script_runs_past(source, advice):
    text = only(source, "swallowed-failure").text
    assert "after `git commit` fails, `git tag` still runs" in text and advice in text


@pytest.mark.usefixtures("git")
@pytest.mark.parametrize(
    "script",
    [
        "git commit || true; git tag",
        "git commit >/dev/null 2>&1 || git tag",
        "if git commit; then true; fi; git tag",
        "while git commit; do true; done; git tag",
        "until git commit; do git tag; break; done",
        "! git commit; git tag",
        "git commit; code=$?; git tag",
        "save() { git commit; }; save || git tag",
        "for n in 1 2; do git tag $n; git commit $n; done; true",
        "git commit & git tag; wait",
        "set -e; git commit; git tag",
        "git commit; git tag; false",
        """out=$(git commit) && printf '%s\\n' "$out" | git tag""",
    ],
)
def test_a_failure_that_is_handled_or_stops_the_step(script):
    assert (
        findings(steps({"run": script, "on_error": "continue", "retry": {"max": 2, "delay_ms": 0}}))
        == []
    )


@pytest.mark.parametrize("approval", ["Send?", {"prompt": "Send?"}])
def test_a_question_that_the_data_replaced(approval):
    data = prints({"prompt": "Draw a cat"})
    piped = steps(data, {"approval": approval, "stdin": "$a.json"})
    assert "`stdin`" in only(piped, "question-replaced").text
    assert "output" in only(steps({"approval": approval, "run": data}), "question-replaced").text


@pytest.mark.parametrize(
    ("approval", "data"),
    [(True, {"prompt": "Go?"}), ("required", {"prompt": "Go?"}), ("Send?", [{"prompt": "Go?"}])],
)
def test_a_question_that_is_kept_or_was_never_written(approval, data):
    assert findings(steps({"approval": approval, "run": prints(data)})) == []
