"""`--from` with real programs that log their calls: nothing stale is kept, nothing runs twice."""

import gc
import weakref
from pathlib import Path

import pytest
from support import steps
from support.forms import FormPage

from lobster_nb import Mocks

SCHEMA = """--schema '{"type":"string"}'"""
FORM = {"prompt": "Region?", "responseSchema": {"type": "string"}}
REPORT = steps(
    "echo a >> log",
    {"input": FORM},
    {"run": "echo c >> log; printf 'data of '; cat", "stdin": "$b.response"},
    "printf '%s from %s' $b.response '$c.stdout'",
)
GATED = steps("echo a >> log", {"approval": "Go?"}, "echo c >> log", "echo done")


def logged():
    return Path("log").read_text().split()


def job(shell, line, body):
    shell.run(f"%%lobster job {line}\n{body}")
    return shell.variables["job"]


@pytest.mark.parametrize("real", ["--real", ""])
def test_reuse_stops_at_an_answer_changed_in_advance(shell, real):
    job(shell, "--real --answer b=eu", REPORT)
    shell.variables["m"] = mocks = Mocks()
    mocks.step("c", stdout="data of us")
    card = shell.run(f"%%lobster job {real or '--mocks m'} --from d --answer b=us\n{REPORT}")
    assert shell.variables["job"].output == ["us from data of us"]
    assert "The answer at `b` changed" in card.text
    assert logged().count("a") == 1


@pytest.mark.parametrize(("answer", "calls"), [("eu", "ac"), ("us", "acc")])
def test_only_a_changed_response_runs_the_later_steps_again(shell, answer, calls):
    job(shell, "--real", REPORT).respond("eu")
    run = job(shell, "--real --from d", REPORT).respond(answer)
    assert run.output == [f"{answer} from data of {answer}"]
    assert logged() == list(calls)


def test_reuse_stops_at_an_answer_changed_on_the_card(shell):
    job(shell, "--real", REPORT).respond("eu")
    card = shell.run(f"%%lobster job --real --from d\n{REPORT}")
    form = FormPage(card)
    form["Answer"] = "us"
    form.submit()
    assert shell.variables["job"].output == ["us from data of us"]
    assert "The answer at `b` changed" in card.text
    assert logged() == ["a", "c", "c"]


ASKS = (
    f"exec --shell 'echo a >> log; echo 1' | ask --prompt Where {SCHEMA}"
    " | exec --stdin raw --shell 'echo b >> log; cat'"
)


@pytest.mark.parametrize(("answer", "calls"), [("eu", "ab"), ("us", "abb")])
@pytest.mark.parametrize(
    ("body", "first"),
    [
        (steps({"pipeline": ASKS}, {"pipeline": "head", "stdin": "$a.json"}), "b"),
        (f"{ASKS} | head", "4"),
    ],
)
def test_asking_again_does_not_rerun_what_led_to_the_question(shell, body, first, answer, calls):
    job(shell, "--real", body).respond("eu")
    job(shell, f"--real --from {first}", body).reject()
    for _ in range(2):
        assert job(shell, f"--real --from {first}", body).respond(answer).output == [answer]
    assert logged() == list(calls)


@pytest.mark.parametrize(
    "slip",
    [
        f"--from d\n{GATED}",
        f"--real --from 4\n{GATED}",
        "--real --from d\nsteps: [",
        f"--real --from d\n{GATED}",
        f"--real --from d --answer b=reject\n{GATED}",
    ],
)
def test_a_slip_keeps_the_real_results(shell, slip):
    job(shell, "--real", GATED).approve()
    for _ in range(3):
        shell.attempt(f"%%lobster job {slip}")
    assert job(shell, "--real --from d", GATED).approve().output == ["done\n"]
    assert logged() == ["a", "c"]


def test_newer_real_results_are_not_mixed_with_older_ones(shell):
    job(shell, "--real", GATED).approve()
    job(shell, "--real", GATED).reject()
    assert "`c` did not finish" in str(
        shell.attempt(f"%%lobster job --real --from d\n{GATED}").error
    )


def test_old_runs_are_let_go(shell):
    body = steps("echo 1", "echo 2")
    runs = [weakref.ref(job(shell, "--real", body))]
    runs += [weakref.ref(job(shell, "--real --from b", body)) for _ in range(6)]
    gc.collect()
    assert len([run for run in runs if run()]) <= 3


def test_an_arg_that_only_later_steps_name_keeps_the_results(shell):
    body = steps('echo "a$LOBSTER_ARG_XY" >> log', "echo ${x}")
    job(shell, "--real", body)
    assert "`x` changed" not in shell.run(f"%%lobster job --real --from b --arg x=1\n{body}").text
    job(shell, "--real --arg x=1", body)
    for _ in range(2):
        assert "`x` changed" in shell.run(f"%%lobster job --real --from b --arg x=2\n{body}").text
    assert shell.variables["job"].output == [2]
    assert logged() == ["a", "a"]


@pytest.mark.parametrize(
    "body",
    [
        steps("echo ${x}", "true"),
        steps("echo $LOBSTER_ARG_X", "true"),
        steps("printenv LOBSTER_ARGS_JSON", "true"),
        steps("true", "true", env={"V": "${x}"}),
        steps("true", "true", cwd="${x}"),
    ],
)
def test_an_arg_that_a_kept_step_can_read_must_not_change(shell, body):
    job(shell, "--real --arg x=.", body)
    refused = shell.attempt(f"%%lobster job --real --from b --arg x=./\n{body}")
    assert "the arg `x` changed" in str(refused.error)


@pytest.mark.parametrize(("first", "again"), [("", ""), ("--real", ""), ("--real", "--real")])
def test_run_by_name_remembers_the_mocks(shell, first, again):
    for reply in ("old", "new"):
        shell.variables["m"] = mocks = Mocks()
        mocks.command("touch", stdout=reply)
        if reply == "old":
            job(shell, f"{first} --mocks m", steps("touch made"))
    shell.run(f"%lobster run job {again}")
    assert shell.variables["job"].output == ["new"]
    assert not Path("made").exists()
