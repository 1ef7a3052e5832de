"""The requests and the checklist that an export prints."""

import json
import os

import pytest
from support import steps
from support.lobster_server import Reference

from lobster_nb import invoke, mock, run
from lobster_nb.exporter.export import write_export
from lobster_nb.testing.options import CheckOptions

pytestmark = pytest.mark.usefixtures("project")
GATE = {"approval": "Go on?"}
ASK = {"tool": "llm-task", "args": {"prompt": "Sort"}}


def exported(text, **options):
    return write_export(
        run(text, **options), "w.lobster", CheckOptions(updates=True), overwrite=True, untested=True
    )


def as_the_plugin(reference, request):
    """The plugin's part: each request brings its own folder and limits, and nothing is kept."""
    cwd = os.path.abspath(request.get("cwd", "."))
    if request["action"] == "run":
        file = os.path.join(cwd, request["pipeline"])
        fields = {"filePath": file, "args": json.loads(request["argsJson"])}
    else:
        fields = {"token": request["token"], "approved": request["approve"]}
    envelope = reference.ask(cwd=cwd, **fields)
    assert reference.seconds * 1000 < request.get("timeoutMs", 20_000)
    if len(json.dumps(envelope, indent=2)) > request.get("maxStdoutBytes", 512_000):
        return {"status": "too long"}
    return envelope


def test_the_printed_requests_give_the_notebooks_result_on_lobster(shell, project, lobster):
    project.write("sub/data.txt", "x" * 600_000)
    text = steps(GATE, 'printf %s "$LOBSTER_ARG_WHO"; cat data.txt', args={"who": {"default": ""}})
    limits = "--timeout-ms 60000 --max-stdout-bytes 900000"
    shell.attempt(f"%%lobster job --real --cwd sub --arg who=ops {limits}\n{text}")
    shell.attempt(
        "job.approve(); open('result.json', 'w').write(__import__('json').dumps(job.output))"
    )
    result = json.loads((project.root / "result.json").read_text())
    assert result == ["ops" + "x" * 600_000]
    printed = shell.attempt("%lobster export job --untested").text
    start, resume = [json.loads(line) for line in printed.splitlines() if line.startswith("{")]
    assert start["timeoutMs"] == resume["timeoutMs"] == 60_000
    assert "Paths start at the gateway's working folder" in printed

    def through(reference, request):
        token = as_the_plugin(reference, start)["requiresApproval"]["resumeToken"]
        return as_the_plugin(reference, request | {"token": token})

    with Reference(lobster) as reference:
        assert through(reference, resume)["output"] == result
        for needed in ("cwd", "maxStdoutBytes"):
            without = {key: value for key, value in resume.items() if key != needed}
            assert through(reference, without).get("status") != "ok"


def test_a_plain_workflow_gets_one_plain_request():
    done = exported(steps("true"))
    assert done.handover.requests == {"run": '{"action": "run", "pipeline": "w.lobster"}'}
    assert done.handover.warnings == []


LOOP = {"for_each": "$a.json", "pause_ms": 9000, "steps": [{"id": "each", "run": "true"}]}
SLOW = {"run": "true", "timeout_ms": 15_000}


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ([SLOW, SLOW], {"run": 50_000}),
        ([SLOW, GATE, SLOW], {}),
        ([SLOW, GATE | {"when": "$a.json == 1"}, SLOW], {"run": 50_000}),
        ([GATE, SLOW | {"retry": {"max": 2}}], {"resume": 51_000}),
        ([{"run": "true", "retry": {"max": 6, "backoff": "exponential"}}], {"run": 51_000}),
        (["echo [1,2,3,4]", LOOP], {"run": 47_000}),
        (["echo [1,2,3]", LOOP], {}),
        ([ASK], {"run": 50_000}),
        ([ASK | {"args": {"prompt": "Sort", "timeoutMs": 5000}}], {}),
    ],
)
def test_waits_between_two_gates_raise_that_requests_time_limit(fields, expected):
    mock.tool("llm-task", json={})
    done = exported(steps(*fields))
    requests = {action: json.loads(text) for action, text in done.handover.requests.items()}
    raised = {action: each["timeoutMs"] for action, each in requests.items() if "timeoutMs" in each}
    assert raised == expected
    warnings = [note for note in done.notes if "timeoutMs" in note]
    for figure, warning in zip(expected.values(), warnings, strict=True):
        assert f'"timeoutMs": {figure}' in warning


def test_a_loop_behind_an_open_gate_is_counted_from_the_explored_paths():
    paused = run(steps("echo [1,2,3,4]", GATE, LOOP))
    done = write_export(
        paused, "w.lobster", CheckOptions(updates=True), overwrite=False, untested=False
    )
    assert json.loads(done.handover.requests["resume"])["timeoutMs"] == 47_000


def test_an_input_gate_gets_a_request_that_answers_it():
    done = exported(steps({"input": {"prompt": "Who?", "responseSchema": {"type": "string"}}}))
    assert done.handover.checklist[-1].startswith("OpenClaw: 2026.10.10 or later")
    start, respond = map(json.loads, done.handover.requests.values())
    token = invoke(start)["requiresInput"]["resumeToken"]
    assert respond.keys() == {"action", "token", "responseJson"}
    assert invoke(respond | {"token": token, "responseJson": '"ops"'})["output"] == ["ops"]


@pytest.mark.parametrize(("given", "warns"), [({}, True), ({"cwd": "./sub/"}, False)])
def test_a_resume_request_without_the_runs_folder_is_warned_of(project, capsys, given, warns):
    project.write("sub/w.lobster", steps(GATE, 'basename "$PWD"'))
    paused = invoke({"action": "run", "pipeline": "w.lobster", "cwd": "sub"})
    token = paused["requiresApproval"]["resumeToken"]
    done = invoke({"action": "resume", "token": token, "approve": True, **given})
    assert done["output"] == ["sub\n"]
    assert ('`"cwd": "sub"`' in capsys.readouterr().err) == warns
