import json
import socket
from pathlib import Path

import pytest
from support import BACKUPS, PRUNE, command, http_server, steps
from support.lobster_server import Reference

from lobster_nb import LobsterError, invoke, mock, run

pytestmark = pytest.mark.usefixtures("project")
SEND = "openclaw.invoke --tool message --action send"
TOKEN = "made-up-token-1"


@pytest.fixture
def gateway(project, monkeypatch):
    replies = []
    with http_server(lambda _: replies.pop(0) if len(replies) > 1 else replies[0]) as server:
        monkeypatch.setenv("OPENCLAW_URL", server.url)
        monkeypatch.setenv("OPENCLAW_TOKEN", TOKEN)
        server.replies = replies
        yield server


@pytest.mark.parametrize(
    ("status", "advice"),
    [
        (400, "session_key"),
        (401, "OPENCLAW_TOKEN"),
        (404, "gateway.tools.allow"),
        (404, "tools.alsoAllow"),
        (413, "2 MiB"),
        (429, "Wait"),
        (500, "log"),
    ],
)
def test_each_refusal_says_what_to_check_and_never_shows_the_token(gateway, status, advice):
    gateway.replies.append((status, {"error": {"message": f"refused {TOKEN}"}}))
    with pytest.raises(LobsterError, match=advice) as caught:
        run(SEND, real=True)
    assert gateway.seen[0].auth == f"Bearer {TOKEN}"
    assert TOKEN not in json.dumps(caught.value.run.envelope)


def test_a_refused_connection_is_explained(monkeypatch):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        monkeypatch.setenv("OPENCLAW_URL", f"http://127.0.0.1:{closed.getsockname()[1]}")
        with pytest.raises(LobsterError, match="gateway is running"):
            run(SEND, real=True)


@pytest.mark.parametrize("pipeline", [SEND, "llm.invoke --prompt p"])
def test_an_ambient_token_goes_only_to_this_machine(gateway, monkeypatch, pipeline):
    # Another spelling of our own server, which the client must not take for a known loopback name.
    monkeypatch.setenv("OPENCLAW_URL", gateway.url.replace("127.0.0.1", "127.1"))
    with pytest.raises(LobsterError, match="sent only to this machine"):
        run(pipeline, real=True)
    assert gateway.seen == []


def test_a_mocked_run_sends_nothing(gateway):
    with pytest.raises(LobsterError, match=r'mock.tool\("message"'):
        run(SEND)
    assert gateway.seen == []


@pytest.mark.parametrize(
    ("source", "output"),
    [
        ("llm.invoke --prompt p | map --unwrap output | map --unwrap data", [{"n": 1}]),
        ("llm_task.invoke p | map --unwrap output | map --unwrap data", [{"n": 1}]),
        (
            "llm.invoke --provider http --prompt p | map --unwrap output | map --unwrap data",
            [{"n": 1}],
        ),
        (
            "openclaw.invoke --tool llm-task --action json | map --unwrap details",
            [{"json": {"n": 1}}],
        ),
        (steps({"tool": "llm-task"}), [{"n": 1}]),
        (SEND, ["sent"]),
        (steps(f"{SEND} | tr -d ' \\n'"), ["sent"]),
        (steps("clawd.invoke --tool llm-task --action json", "echo $a.json.0.details.json.n"), [1]),
    ],
)
def test_mocks_serve_every_way_of_calling_the_gateway(source, output):
    mock.llm(json={"n": 1})
    mock.tool("message")(lambda call: "sent" if call.action == "send" else None)
    assert run(source).output == output


@pytest.mark.parametrize(
    ("schema", "wrong"),
    [
        ({"type": "array"}, {}),
        ({"required": ["a"]}, {}),
        ({"properties": {"a": {"enum": [1]}}}, {"a": 2}),
        ({"properties": {"a": {"maximum": 1}}}, {"a": 2}),
        ({"properties": {"a": {"minLength": 3}}}, {"a": "x"}),
        ({"properties": {"a": {}}, "additionalProperties": False}, {"b": 1, "c": 2}),
    ],
)
def test_a_second_try_asks_the_model_what_lobster_asks(gateway, lobster, schema, wrong):
    gateway.replies.append((200, {"ok": True, "result": {"details": {"json": wrong}}}))
    pipeline = f"llm.invoke --prompt p --output-schema '{json.dumps(schema)}'"
    with pytest.raises(LobsterError, match="does not fit"):
        run(pipeline, real=True)
    with Reference(lobster) as reference:
        assert not reference.ask(pipeline=pipeline)["ok"]
    bodies = [each.body for each in gateway.seen]
    assert len(bodies) == 4 and bodies[:2] == bodies[2:]


def test_triage_by_model_gives_lobsters_report(gateway, lobster, project):
    decisions = [
        {"id": "1", "category": "needs_reply", "reply": {"body": "Yes"}},
        {"id": "2", "category": "fyi"},
    ]
    gateway.replies.append(
        (200, {"ok": True, "result": {"details": {"json": {"decisions": decisions}}}})
    )
    project.write(
        "m.json", '[{"id": 1, "from": "Desk <desk@a.example>", "subject": "Lunch?"}, {"id": 2}]'
    )
    with Reference(lobster) as reference:
        for flags in ("", "--emit drafts"):
            pipeline = f"exec --json cat m.json | email.triage --llm {flags}"
            assert (
                run(pipeline, real=True).output == reference.ask(pipeline=pipeline)["output"] != []
            )


def test_a_remote_ref_is_never_fetched(gateway):
    with pytest.raises(LobsterError, match="never fetched"):
        run(steps({"input": {"prompt": "?", "responseSchema": {"$ref": f"{gateway.url}/s.json"}}}))


def test_requests_run_and_resume(project):
    project.program("backups", BACKUPS)
    project.write("workflows/prune.lobster", PRUNE)
    listing = "backups list --json | backups rank --json"
    done = invoke({"action": "run", "pipeline": listing, "timeoutMs": 30000})
    assert json.loads(done["content"]) == done["details"]
    assert done["details"]["output"] == [{"id": 1, "rank": 2}]
    paused = invoke({"action": "run", "pipeline": f"{listing} | approve --prompt '确认？'"})
    by_id = {"approvalId": paused["requiresApproval"]["approvalId"]}
    assert invoke({"action": "resume", **by_id, "approve": False})["status"] == "cancelled"
    for args in ({"keepDays": 50}, '{"keepDays": 50}'):
        project.take_log()
        paused = invoke({"action": "run", "pipeline": "workflows/prune.lobster", "argsJson": args})
        token = paused["requiresApproval"]["resumeToken"]
        assert invoke({"action": "resume", "token": token, "approve": True})["output"] == [
            {"deleted": 1}
        ]
        assert "--older-than 50" in project.take_log()[0]


@pytest.mark.parametrize(
    ("request_", "cause"),
    [
        ([], "JSON object"),
        ({"action": "go"}, "'run' or 'resume'"),
        ({"action": "run"}, "needs `pipeline`"),
        ({"action": "run", "pipeline": "no.lobster"}, "file not found"),
        ({"action": "run", "pipeline": "my flows/nope.lobster"}, "file not found"),
        ({"action": "run", "pipeline": "exec true", "argsJson": "{"}, "argsJson"),
        ({"action": "run", "pipeline": "exec true", "cwd": ".."}, "outside"),
        ({"action": "run", "pipeline": "exec true", "cwd": "/"}, "relative"),
        ({"action": "run", "pipeline": "exec sleep 300", "timeoutMs": 100}, "timeoutMs"),
        ({"action": "run", "pipeline": "exec seq 999", "maxStdoutBytes": 2000}, "maxStdoutBytes"),
        ({"action": "resume", "token": "x"}, "one of `approve`"),
        ({"action": "resume", "token": "x", "approve": "false"}, "`approve` should"),
        ({"action": "resume", "token": "x", "approve": True}, "not a resume token"),
    ],
)
def test_a_bad_request_returns_its_cause(request_, cause):
    result = invoke(request_)
    assert result["status"] == "error" and cause in result["details"]["error"]["message"]


ALLOWS = {"tools": {"alsoAllow": ["lobster"]}}


@pytest.mark.parametrize(
    ("options", "status"),
    [
        ({"config": ALLOWS}, "ok"),
        ({"config": {"tools": {"allow": ["group:plugins"]}}}, "ok"),
        ({"config": {"agents": {"entries": {"ops": ALLOWS}}}, "agent": "ops"}, "ok"),
        ({"config": {"agents": {"list": [{"id": "ops", **ALLOWS}]}}, "agent": "ops"}, "ok"),
        ({"config": {"agents": {"entries": {"ops": ALLOWS, "web": {}}}}, "agent": "web"}, "error"),
        ({"config": {}}, "error"),
        ({"config": ALLOWS, "sandboxed": True}, "error"),
        ({"config": {"tools": {"alsoAllow": ["lobster"], "deny": ["lob*"]}}}, "error"),
        ({"config": {**ALLOWS, "plugins": {"entries": {"lobster": {"enabled": False}}}}}, "error"),
        ({"config": {**ALLOWS, "agents": {"defaults": {"sandbox": {"mode": "all"}}}}}, "error"),
    ],
)
def test_a_request_is_refused_where_openclaw_would(project, options, status):
    assert invoke({"action": "run", "pipeline": "exec touch ran"}, **options)["status"] == status
    assert (project.root / "ran").exists() == (status == "ok")


def test_doctor_prints_the_missing_snippet(project, gateway, lobster):
    gateway.replies.append((401, {}))
    text = "\ufeff{ // JSON5\r\n agents: {entries: {ops: {tools: {alsoAllow: ['llm-task',]}}}}}"
    done = command(
        "lobster-nb", "doctor", "--config", project.write("c.json", text), "--agent", "ops"
    )
    assert done.returncode == 1 and TOKEN not in done.stdout
    for expected in (
        "Lobster 2026.9.16",
        "HTTP 401",
        "does not allow `llm-task`",
        '"plugins": {"entries": {"llm-task": {"enabled": true}}}',
        '"alsoAllow": ["llm-task", "lobster"]',
    ):
        assert expected in done.stdout


@pytest.mark.parametrize("flag", ["", "--token TOKEN", "--token ${word}"])
@pytest.mark.parametrize(("status", "token"), [(200, TOKEN), (401, TOKEN), (401, "sesame")])
def test_a_token_in_a_reply_stays_in_the_data_and_is_never_shown(
    gateway, shell, monkeypatch, token, flag, status
):
    monkeypatch.setenv("OPENCLAW_TOKEN", token)
    if flag:
        monkeypatch.delenv("OPENCLAW_TOKEN")
    said = f"you sent {token}"
    gateway.replies.append(
        (status, {"ok": True, "result": {"said": said}, "error": {"message": said}})
    )
    send = {"id": "send", "pipeline": f"{SEND} {flag.replace('TOKEN', token)}"}
    keep = {"id": "keep", "run": "tee kept.txt", "stdin": "$send.json.said"}
    workflow = {"steps": [send, keep]}
    if "word" in flag:
        workflow["args"] = {"word": {"default": token}}
    cell = shell.attempt(f"%%lobster job --real --record calls.yaml\n{json.dumps(workflow)}")
    shown = cell.text + cell.html + cell.live_html + str(cell.error)
    assert "you sent" in shown
    if token == TOKEN:
        assert token not in shown
    else:
        assert said not in shown
    if status == 200:
        assert Path("kept.txt").read_text() == said
        assert token not in Path("calls.yaml").read_text()
