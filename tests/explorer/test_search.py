import pytest
from support import BACKUPS, PRUNE, mock_backups, steps

from lobster_nb import LobsterError, explore, export, mock, run

pytestmark = pytest.mark.usefixtures("project")


def outcomes(report):
    return {path.name: path.outcome for path in report.paths}


def test_every_answer_and_every_failure_is_a_path():
    mock_backups(mock)
    paused = run(PRUNE)
    report = explore(paused)
    assert outcomes(report) == {
        "approve review": "ok",
        "reject review": "cancelled",
        "scan fails": "stops at scan",
        "rank fails": "stops at rank",
        "approve review, prune fails": "stops at prune",
    }
    assert report.ok and not report.warnings and "500 paths" in repr(report)
    assert (paused.status, len(paused.calls)) == ("needs_approval", 2)


def test_a_gate_that_fails_open_is_caught_with_its_path_and_blocks_the_export(project):
    mock.command("preview", json=[1])
    mock.command("wipe", guarded=True)
    gate = {"id": "review", "run": "preview", "approval": True, "on_error": "continue"}
    paused = run(steps(gate, "wipe", name="w"))
    [problem] = explore(paused).problems
    assert "`wipe`" in problem and "path: review fails" in problem
    with pytest.raises(LobsterError, match="path: review fails"):
        export(paused)
    assert list((project.root / "workflows").iterdir()) == []
    assert explore(run(steps(gate, {"run": "wipe", "when": "$review.approved"}))).ok


@pytest.mark.parametrize(
    ("fields", "path"),
    [
        ([{"run": "wipe", "approval": True}], "approve a"),
        (
            [
                {"run": "scan", "on_error": "continue"},
                {"approval": True, "when": "$a.json"},
                "wipe",
            ],
            "a fails",
        ),
        (["scan", {"approval": True, "when": "$a.json.0"}, "true | wipe"], "a gives json.0 = 0"),
        (
            [
                {
                    "parallel": {
                        "wait": "any",
                        "branches": [{"id": "p", "run": "scan"}, {"id": "q", "run": "wipe"}],
                    }
                }
            ],
            "straight",
        ),
    ],
)
def test_other_ways_past_a_gate(fields, path):
    mock.command("scan", json=[1])
    mock.command("wipe", guarded=True)
    assert f"path: {path}" in explore(run(steps(*fields))).problems[0]


def test_two_gates_that_both_fail_open():
    mock.command("scan")
    mock.command("wipe", guarded=True)
    gate = {"run": "scan", "approval": True, "on_error": "continue"}
    problem = explore(run(steps(gate, gate, "wipe"))).problems[-1]
    assert (
        "the nearest gate, `b`, failed before it asked, on the path: approve a, b fails" in problem
    )


def test_input_gates_try_each_choice_and_unreached_steps_are_listed():
    mock.command("send")
    schema = {"properties": {"do": {"enum": ["send", "drop"]}}, "required": ["do"]}
    form = {"input": {"prompt": "?", "responseSchema": schema}}
    report = explore(
        run(
            steps(
                form, {"run": "send", "when": "$a.response.do == send"}, {"run": "x", "when": False}
            )
        )
    )
    assert list(outcomes(report).values()) == ["ok", "ok", "cancelled", "stops at b"]
    assert report.unreached == ["c"]


def test_a_failure_outlasts_retries_and_reaches_the_fallback_which_fails_in_turn():
    mock.command("main")
    mock.command("spare")
    first = {"run": "main", "retry": {"max": 3}, "on_error": "continue"}
    report = explore(run(steps(first, {"run": "spare", "when": "$a.error"})))
    assert outcomes(report) == {
        "straight through": "ok",
        "a fails": "ok",
        "a fails, b fails": "stops at b",
    }
    assert len(report.paths[1].calls) == 4


def test_output_that_breaks_a_later_step_is_a_warning():
    mock.command("fetch", json={"subject": "hello", "n": [1]})
    report = explore(run(steps("fetch", "echo '$a.json.subject'; test $a.json.n.0 -gt 0")))
    assert report.ok
    assert [text.split(": ")[1] for text in report.warnings if "odd-output" in text] == [
        "it breaks when the output of `a` is empty",
        "it breaks when the output of `a` holds a quote",
    ]


def test_an_unmocked_call_behind_a_gate_is_a_problem():
    assert 'mock.command("send"' in explore(run(steps({"approval": True}, "send"))).problems[0]


def test_a_search_that_is_cut_off_does_not_pass():
    mock.command("tool")
    loop = {"for_each": "$a.json", "steps": [{"id": "s", "run": "tool $item.json"}]}
    done = run(steps("echo [1,2,3,4]", loop))
    assert explore(done, max_paths=4).ok
    assert "cut off" in explore(done, max_paths=3).problems[0]


def test_a_guard_holds_inside_a_script_that_is_partly_real(project):
    project.program("scan", "echo 1")
    mock.command("wipe", guarded=True)
    assert "is guarded" in explore(run(steps("scan | wipe"), real=True, mocks=mock)).problems[0]


def test_a_real_run_is_explored_and_exported_from_its_own_calls(project, capsys):
    project.program("backups", BACKUPS)
    real = run(PRUNE, real=True)
    assert "Let the real run take this path" in explore(real).problems[0]
    real.approve()
    project.take_log()
    assert len(explore(real).paths) == 5
    export(real)
    assert project.take_log() == [] and "real data" in capsys.readouterr().err


def test_an_allowed_program_is_made_to_fail_too():
    mock.allow("uname")
    assert [path.name for path in explore(run(steps("uname"))).paths] == [
        "straight through",
        "a fails",
    ]


def test_a_secret_that_only_the_run_knows_is_hidden_before_a_call_is_cut():
    secret = "q7Zx" * 15
    mock.command("login", json={"access_token": secret})
    mock.command("send", guarded=True)
    report = explore(run(steps("login", "send $a.json.access_token")))
    assert report.problems and secret[:8] not in repr(report)
