"""Which paths the search derives, and that each is one that can really happen."""

from uuid import uuid4

import pytest
from support import cli, steps

from lobster_nb import explore, export, mock, run

pytestmark = pytest.mark.usefixtures("project")


def names(report):
    return [path.name for path in report.paths]


@pytest.mark.parametrize(
    ("value", "condition", "other"),
    [
        (500, "> 100", "100"),
        (50, "> 100", "101"),
        (50, ">= 100", "100"),
        ("urgent", '== "urgent"', '"other"'),
        ("calm", "== urgent", '"urgent"'),
        ("7", "< 5", '"4"'),
        (True, "", "false"),
        (3, "!= null", "null"),
    ],
)
def test_a_reply_is_changed_to_the_nearest_value_on_the_other_side(value, condition, other):
    mock.command("tool", json={"v": value})
    report = explore(run(steps("tool", {"run": "echo", "when": f"$a.json.v {condition}"})))
    assert names(report)[:3] == ["straight through", "a fails", f"a gives v = {other}"]
    assert report.conditions == (1, 1) and report.verdict == "passed"


def test_steered_paths_replay_on_real_lobster(lobster):
    labels = {"enum": ["spam", "work", "home"]}
    schema = {"type": "object", "properties": {"label": labels}, "required": ["label"]}
    mock.command("inbox", json=[{"id": 1}])
    mock.command("file")
    mock.llm(json={"label": "spam"})
    loop = {"for_each": "$a.json", "steps": [{"id": "s", "run": "file $item.json.id"}]}
    judge = {"tool": "llm-task", "args": {"prompt": "?", "schema": schema}}
    done = run(steps("inbox", judge, {**loop, "when": "$b.json.label == spam"}, name="w"))
    derived = ["a is empty", 'b gives label = "work"', 'b gives label = "home"']
    assert set(derived) <= set(names(explore(done)))
    assert " passed, 0 failed on Lobster" in cli("test", "--on", "lobster", export(done)).stdout


def test_a_models_schema_is_never_broken():
    schema = {"properties": {"n": {"type": "integer", "minimum": 1}}, "required": ["n"]}
    mock.llm(json={"n": 3})
    judge = {"tool": "llm-task", "args": {"prompt": "?", "schema": schema}}
    report = explore(run(steps(judge, {"run": "echo", "when": "$a.json.n > 0"})))
    assert report.conditions == (0, 1) and "never false at: b" in report.bound


def test_each_const_of_an_input_is_tried():
    schema = {"oneOf": [{"const": "eu"}, {"const": "us"}]}
    report = explore(run(steps({"input": {"prompt": "?", "responseSchema": schema}})))
    assert names(report) == ['answer a with "eu"', "cancel a", 'answer a with "us"']


@pytest.mark.parametrize(
    ("script", "said"), [("unmocked", "is not tested"), ("test 1 = 2", "fails")]
)
def test_a_derived_path_that_breaks_is_a_warning_and_still_exports(script, said, capsys):
    mock.command("tool", json={"n": 1})
    done = run(steps("tool", {"run": script, "when": "$a.json.n > 1"}, name="w"))
    export(done)
    assert f'The path "a gives n = 2" {said}' in capsys.readouterr().err


def test_an_input_choice_that_ends_in_exit_1_on_purpose_is_no_finding():
    form = {"input": {"prompt": "?", "responseSchema": {"enum": ["go", "abort"]}}}
    stop = {"run": "echo Aborted >&2; exit 1", "when": "$a.response == abort"}
    assert explore(run(steps(form, stop)), lobster="2026.9.16").verdict == "passed"
    assert not explore(run(steps(form, {**stop, "run": "test 1 = 2"}))).ok


def test_a_failure_lands_although_the_calls_text_differs_each_time():
    mock.command("new")(lambda call: str(uuid4()))
    mock.command("use")
    report = explore(run(steps("new", "use $a.stdout", "use $$")))
    outcomes = [path.outcome for path in report.paths]
    assert outcomes == ["ok", "stops at a", "stops at b", "stops at c"]


def test_a_failure_that_cannot_land_is_named():
    replies = iter(["", "x"])
    mock.command("flag")(lambda call: next(replies, ""))
    mock.command("use")
    report = explore(run(steps("""[ -z "$(flag)" ] || use""")))
    assert any("could not be made to fail" in text for text in report.warnings)


def test_only_a_few_rounds_of_a_loop_fail_and_the_report_says_so():
    mock.command("list", json=list(range(600)))
    mock.command("pay", guarded=True)
    loop = {"for_each": "$a.json", "steps": [{"id": "s", "run": "pay $item.json"}]}
    report = explore(run(steps("list", {"approval": True}, loop)))
    failures = [name.removeprefix("approve b, ") for name in names(report) if ", s" in name]
    assert failures == ["s fails", "s (call 2) fails", "s (call 600) fails"]
    assert report.ok
    assert "Only the first calls and the last one were made to fail in: s." in report.bound


def test_a_long_workflow_fails_a_sample_of_its_plain_steps_and_every_one_that_matters():
    mock.command("tool")
    mock.command("pay", guarded=True)
    plain = [{"id": f"s{number}", "run": "tool"} for number in range(130)]
    plain[71] |= {"on_error": "continue"}
    report = explore(
        run(
            steps(
                *plain,
                {"id": "g", "approval": True, "when": "!$s71.error"},
                {"id": "p", "run": "pay"},
            )
        )
    )
    assert "path: s71 fails" in report.problems[0]
    assert len(report.paths) < 20 and "120 plain steps" in report.bound


def test_independent_conditions_add_paths_and_do_not_multiply_them():
    flags = [f"f{number}" for number in range(12)]
    mock.command("flags", json=dict.fromkeys(flags, True))
    fields = [{"id": name, "run": "echo", "when": f"$a.json.{name}"} for name in flags]
    report = explore(run(steps("flags", *fields)))
    assert len(report.paths) == 14 and report.conditions == (12, 12)


def test_a_failure_that_the_step_swallows_is_a_warning_with_its_path():
    mock.command("git")
    [warning] = explore(run(steps("git commit; git tag"))).warnings
    assert "`git tag`" in warning and "on the path: a fails at git commit." in warning


def test_in_a_sandbox_real_programs_fail_and_are_guarded(either_level):
    mock.sandbox(files={"f": ""})
    mock.allow("touch", "rm")
    mock.guard("rm", gate="review")
    backup = {"run": "touch copy", "on_error": "continue"}
    report = explore(
        run(steps(backup, {"id": "review", "approval": True, "when": "!$a.error"}, "rm f"))
    )
    assert "`rm f` is guarded" in report.problems[0] and "path: a fails" in report.problems[0]


def test_a_real_program_after_a_gate_needs_a_guard_unless_its_request_has_one(confined):
    mock.sandbox()
    mock.command("bill", json={"amount": 500})
    mock.http("POST https://api.shop.test/pay", guarded=True)
    gate = {"approval": True, "when": "$a.json.amount > 100"}
    report = explore(run(steps("bill", gate, "curl -fd x https://api.shop.test/pay", "touch f")))
    [problem] = [each for each in report.problems if "follows gate" in each]
    assert 'mock.guard("touch", gate=False)' in problem


def test_a_reference_that_finds_nothing_is_seen_in_a_step_that_only_other_data_reaches():
    mock.command("tool", json={"n": 1, "label": "x"})
    mock.command("use")
    report = explore(run(steps("tool", {"run": "use $a.json.lable", "when": "$a.json.n > 1"})))
    assert "`$a.json.label`" in report.problems[0]
