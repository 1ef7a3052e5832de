import json
import os
import pty
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from jupyter_client.manager import run_kernel
from support import (
    REPOSITORY,
    approve,
    cli,
    command,
    envelope,
    eventually,
    is_alive,
    pid_in,
    run_file,
    steps,
)

from lobster_nb import LobsterError, resume, run

pytestmark = pytest.mark.usefixtures("project")
GATED = steps("echo before >>log", {"approval": "Go?"}, "echo after >>log; echo 1", name="gated")
# `timeout` starts a process group of its own. Only on Linux do we follow a process there.
NEW_GROUP = "timeout 300" if sys.platform == "linux" else ""
SLEEPERS = f"({NEW_GROUP} sh -c 'echo $$ >pid; trap \"\" TERM; sleep 300' &) ; sleep 300"


def start(*words):
    return subprocess.Popen(["lobster-nb", *words], stdout=subprocess.PIPE, text=True)


def resuming(token):
    return "resume", "--token", token, "--approve", "yes"


def test_resuming_moves_the_same_run_on_and_reruns_nothing(project):
    paused = run(GATED, real=True)
    with pytest.raises(LobsterError, match="no output yet"):
        _ = paused.output
    assert paused.gate.token not in repr(paused) + repr(paused.gate)
    assert resume(paused.gate.token, approve=True) is paused
    assert (paused.output, (project.root / "log").read_text()) == ([1], "before\nafter\n")
    with pytest.raises(LobsterError, match="already answered"):
        paused.approve()


@pytest.mark.parametrize("real", [True, False])
def test_threads_that_race_one_token_act_once_and_leave_the_next_gate(real):
    paused = run(steps({"approval": True}, "sleep 0.1", {"approval": True}), real=real)
    token = paused.gate.token
    with ThreadPoolExecutor(8) as pool:
        tries = [pool.submit(resume, token, approve=True) for _ in range(8)]
    assert sum(each.exception() is None for each in tries) == 1
    assert paused.gate.id == "c"


def test_twelve_processes_race_one_token(project):
    racers = [start(*resuming(token)) for token in [run(GATED, real=True).gate.token] * 12]
    results = [json.loads(racer.communicate()[0])["ok"] for racer in racers]
    assert sorted(results) == [False] * 11 + [True]
    assert (project.root / "log").read_text() == "before\nafter\n"


def test_two_kernels_share_one_state_folder(project):
    def execute(kernel, code):
        return kernel.execute_interactive(code, timeout=120)["content"]

    with run_kernel() as first, run_kernel() as second:
        execute(first, f"import lobster_nb; job = lobster_nb.run({GATED!r}, real=True)")
        [record] = project.state.rglob("*.json")
        execute(second, "%load_ext lobster_nb")
        assert (
            execute(second, f"%lobster resume --id {record.stem} --approve yes --real")["status"]
            == "ok"
        )
        assert "already answered" in execute(first, "job.approve()")["evalue"]
    assert (project.root / "log").read_text() == "before\nafter\n"


def test_a_run_killed_during_a_resume_is_interrupted_and_leaves_no_process(project):
    paused = run(steps({"approval": True}, f"echo once >>log; {SLEEPERS}"), real=True)
    token, short_id = paused.gate.token, paused.envelope["requiresApproval"]["approvalId"]
    with start(*resuming(token)) as victim:
        grandchild = pid_in(project.root / "pid")
        assert "running" in cli("pending").stdout
        victim.kill()
    eventually(lambda: not is_alive(grandchild))
    assert "interrupted" in envelope("lobster-nb", *resuming(token))["error"]["message"]
    assert "interrupted" in cli("pending").stdout
    assert (project.root / "log").read_text() == "once\n"
    assert envelope("lobster-nb", "resume", "--id", short_id, "--cancel")["status"] == "cancelled"
    assert cli("pending").stdout == "No gates are waiting.\n"


@pytest.mark.parametrize(
    "step", [SLEEPERS, {"parallel": {"branches": [{"id": "p", "run": SLEEPERS}]}}]
)
def test_sigterm_ends_grandchildren(project, step):
    with start("run", "--mode", "tool", project.write("w.lobster", steps(step))) as victim:
        grandchild = pid_in(project.root / "pid")
        victim.send_signal(signal.SIGTERM)
        assert json.loads(victim.communicate()[0])["ok"] is False
    assert victim.returncode == 143
    eventually(lambda: not is_alive(grandchild))


def test_a_timeout_ends_what_earlier_steps_left_running(project):
    with pytest.raises(LobsterError, match="timed out"):
        run(
            steps("sleep 300 >/dev/null 2>&1 & echo $! >pid", "sleep 300"),
            real=True,
            timeout_ms=1500,
        )
    eventually(lambda: not is_alive(pid_in(project.root / "pid")))


def test_resume_runs_the_text_that_was_approved_children_too(project):
    child = project.write("lib/child.lobster", steps({"workflow": "${next}.lobster"}))
    grandchild = project.write("lib/deep.lobster", steps("echo approved"))
    call = {"workflow": "lib/child.lobster", "workflow_args": {"next": "deep"}}
    main = project.write("main.lobster", steps({"approval": True}, call))
    paused = run_file("lobster-nb", main)
    grandchild.write_text(steps("echo edited"))
    child.unlink()
    main.write_text(steps({"approval": True}, "echo edited"))
    assert approve("lobster-nb", paused)["output"] == ["approved\n"]


def test_records_are_private_and_hold_no_environment(project, monkeypatch):
    monkeypatch.setenv("AMBIENT", "not-for-the-disk")
    run(GATED, real=True)
    [record] = project.state.rglob("*.json")
    assert record.stat().st_mode & 0o777 == 0o600 and "not-for-the-disk" not in record.read_text()


@pytest.mark.parametrize(
    ("damage", "complaint"),
    [
        (lambda text: text[:50], "damaged"),
        (lambda text: "[]", "damaged"),
        (lambda text: text.replace('"step":1,', '"step":9,'), "damaged"),
        (lambda text: text.replace('"timeout_ms":20000', '"timeout_ms":1e999'), "damaged"),
        (lambda text: text.replace('"created":', '"created":-1e999,"was":'), "damaged"),
        (lambda text: text.replace('"version":2', '"version":3'), "later release"),
    ],
)
def test_a_damaged_record_harms_no_other(project, damage, complaint):
    broken = run(GATED, real=True).envelope
    [record] = project.state.rglob("*.json")
    sound = run(GATED, real=True).envelope
    record.write_text(damage(record.read_text()))
    assert complaint in approve("lobster-nb", broken)["error"]["message"]
    assert [line.split()[1] for line in cli("pending").stdout.splitlines()] == [
        "damaged",
        "waiting",
    ]
    assert approve("lobster-nb", sound)["output"] == [1]


@pytest.mark.parametrize("sample", sorted((REPOSITORY / "tests/data/formats").glob("gate-v*.json")))
def test_every_released_record_format_resumes(project, sample):
    token = json.loads(sample.read_text())["token"]
    (project.state / "lobster-nb-gates").mkdir(parents=True)
    shutil.copy(sample, project.state / f"lobster-nb-gates/{token[6:14]}.json")
    assert resume(token, approve=True).output == ["中文 [1,2] from the child\n"]


def test_a_mocked_gate_resumes_only_in_its_own_process(project):
    paused = run("exec seq 2 | approve")
    assert "only in the process" in approve("lobster-nb", paused.envelope)["error"]["message"]
    assert not project.state.exists()
    assert resume(paused.gate.token, approve=False).status == "cancelled"


def test_a_wrong_answer_leaves_the_gate_open():
    form = {"input": {"prompt": "?", "responseSchema": {"properties": {"n": {"type": "integer"}}}}}
    paused = run(steps(form, {"approval": {"required_approver": "lead"}}), real=True)
    for wrong, reason in [
        (paused.approve, "takes a response"),
        (lambda: paused.respond({"n": ""}), "n: "),
    ]:
        with pytest.raises(LobsterError, match=reason):
            wrong()
    with pytest.raises(LobsterError, match="Only `lead`"):
        paused.respond({"n": 1}).approve(by="intern")
    assert paused.approve(by="lead").status == "ok"


def test_a_token_that_only_starts_like_the_stored_one_is_refused(project):
    paused = run(GATED, real=True)
    # The short id in a token finds the record, and `pending` shows it. The rest is the secret.
    wrong = paused.gate.token[:-16] + "0" * 16
    refusal = cli(*resuming(wrong))
    assert refusal.returncode == 1 and "never here" in refusal.stdout
    assert (project.root / "log").read_text() == "before\n"
    assert paused.approve().output == [1]


@pytest.mark.parametrize("real", [True, False])
@pytest.mark.parametrize(
    ("gate", "status"),
    [
        ({"approval": "Go?"}, "needs_approval"),
        ({"input": {"prompt": "?", "responseSchema": {}}}, "needs_input"),
    ],
)
def test_reject_cancels_the_run_and_uses_up_the_gate(gate, status, real):
    paused = run(steps(gate, "echo after"), real=real)
    token = paused.gate.token
    assert paused.status == status
    assert paused.reject() is paused
    assert (paused.status, paused.gate, paused.output) == ("cancelled", None, [])
    assert "b" not in paused.steps and paused.calls == []
    assert cli("pending").stdout == "No gates are waiting.\n"
    with pytest.raises(LobsterError, match="already answered"):
        resume(token, approve=True)


def test_answers_decide_gates_but_never_approve_real_tools(project):
    assert run(
        "exec seq 1 | approve | ask", answers={1: "approve", "2": {"decision": "redraft"}}
    ).output == [{"decision": "redraft"}]
    with pytest.raises(LobsterError, match="cannot be approved in advance"):
        run(GATED, real=True, answers={"b": "approve"})
    assert not (project.root / "log").exists()
    assert run(GATED, real=True, answers={"b": "reject"}).status == "cancelled"
    with pytest.raises(LobsterError, match="Its gates are b"):
        run(GATED, answers={"review": "approve"})


@pytest.mark.parametrize(
    ("typed", "code", "log"), [("y", 0, "before\nafter\n"), ("", 1, "before\n")]
)
def test_a_terminal_is_asked(project, typed, code, log):
    ours, theirs = pty.openpty()
    os.write(ours, f"{typed}\n".encode())
    done = command("lobster-nb", "run", project.write("w.lobster", GATED), stdin=theirs)
    os.close(ours)
    os.close(theirs)
    assert "Go? [y/N]" in done.stdout
    assert (done.returncode, (project.root / "log").read_text()) == (code, log)


def test_a_released_gate_takes_its_answer_although_its_schema_is_now_refused(project):
    rules = {"id": "phone", "pattern": r"^\d{3}\-\d{4}$"}
    form = {"prompt": "Number?", "responseSchema": rules}
    stored = json.loads((REPOSITORY / "tests/data/formats/gate-v1.json").read_text())
    workflow = json.loads(stored["program"]["text"])
    workflow["steps"][1] = {"id": "b", "input": form}
    stored["program"]["text"] = json.dumps(workflow)
    stored["pause"]["request"] = {"type": "input_request", **form}
    token = stored["token"]
    (project.state / "lobster-nb-gates").mkdir(parents=True)
    (project.state / f"lobster-nb-gates/{token[6:14]}.json").write_text(json.dumps(stored))
    with pytest.raises(LobsterError, match="does not fit"):
        resume(token, response="5550100")
    assert resume(token, response="555-0100").status == "ok"
