"""Gateway calls and `doctor`, against a real gateway."""

import json
import os
import random
import re
from contextlib import nullcontext
from types import SimpleNamespace

import httpx
import pytest
from support import REPOSITORY, approve, command, eventually, http_server, run_file, steps
from support.real_gateway import QUIET, TOKEN, config, running_gateway, streamed

from lobster_nb import LobsterError, export, mock, run
from lobster_nb.openclaw.config import read_config, why_refused_over_http

pytestmark = pytest.mark.xdist_group("gateway")

WORKFLOW = """\
name: sort-tickets
args:
  team: {default: "运维 \\"O'Neil\\""}
steps:
  - id: fetch
    command: tickets list --json
  - id: classify
    tool: llm-task
    action: json
    args:
      prompt: "Label each ticket for ${team}:\\nurgent or normal"
      schema: {type: array, items: {type: object, required: [label]}}
    stdin: $fetch.json
  - id: review
    approval: required
    prompt: 关闭这些工单？
    stdin: $classify.json
  - id: close
    command: tickets close --json
    stdin: $classify.json
    when: $review.approved
"""


@pytest.fixture(scope="module")
def started(openclaw, tmp_path_factory):
    """One gateway for all these tests, since it is slow to start. It reloads a changed config."""
    home, answers = tmp_path_factory.mktemp("gateway"), []

    def answer(_):
        given = answers.pop(0) if answers else {}  # bytes are the model's own words
        return 200, streamed(given.decode() if isinstance(given, bytes) else json.dumps(given))

    with http_server(answer) as model, running_gateway(openclaw, home, model.url) as url:
        path = home / ".openclaw/openclaw.json"
        yield SimpleNamespace(url=url, home=home, path=path, model=model, answers=answers)


@pytest.fixture
def real(started, project, monkeypatch):
    """The gateway, with its first config in force."""
    monkeypatch.setenv("OPENCLAW_URL", started.url)
    monkeypatch.setenv("OPENCLAW_TOKEN", TOKEN)
    configure(started, usual_config(started))
    started.model.seen.clear()
    return started


def usual_config(real):
    return config(httpx.URL(real.url).port, real.model.url)


def configure(real, settings):
    """Put this config in force."""
    if json.loads(real.path.read_text()) == settings:
        return
    log = real.home / "gateway.log"
    reloads = log.read_text().count("config hot reload applied")
    draft = real.path.with_suffix(".draft")
    draft.write_text(json.dumps(settings))
    draft.replace(real.path)
    # A reload that is still under way answers some calls by the old config and some by the new.
    eventually(lambda: log.read_text().count("config hot reload applied") > reloads)


def status_of(real, tool):
    """The HTTP status with which the gateway answers a plain call of this tool."""
    body = {"tool": tool, "args": {}}
    if tool == "llm-task":
        body["args"] = {"prompt": "Answer {}"}
    options = {"headers": {"authorization": f"Bearer {TOKEN}"}, "trust_env": False, "timeout": 120}
    return httpx.post(f"{real.url}/tools/invoke", json=body, **options).status_code


def doctor(real, *words):
    return command("lobster-nb", "doctor", "--config", real.path, *words).stdout


def snippet_in(report):
    return json.loads(re.search("Merge in: (.*)", report)[1])


def run_the_manuals_cron_job(project, home):
    page = (REPOSITORY / "docs/openclaw.md").read_text()
    project.write(*re.search(r"# (workflows/greet.lobster)\n([^`]*)", page).groups())
    env = {"HOME": str(home), "PATH": os.environ["PATH"], **QUIET}
    added = command("sh", "-ec", re.search(r"openclaw cron add[^`]*", page)[0], env=env)
    assert added.returncode == 0, added.stderr
    return command(
        "openclaw", "cron", "run", json.loads(added.stdout)["id"], "--wait", env=env
    ).stdout


def test_an_llm_workflow_runs_the_same_here_and_on_lobster(project, lobster, real, monkeypatch):
    project.program("tickets", """[ $1 = list ] && echo '[{"id":1},{"id":2}]' || cat""")
    labels = [{"id": 1, "label": "urgent"}]
    real.answers += [labels, labels, [{"id": 1}]]
    ours = run(WORKFLOW, real=True, timeout_ms=120_000)
    assert ours.gate.items == labels == ours.approve().output

    paused = run_file(lobster, export(ours))
    assert paused["requiresApproval"]["items"] == labels == approve(lobster, paused)["output"]
    first, second = (request.body["messages"] for request in real.model.seen)
    assert first == second and '运维 "O\'Neil":\nurgent' in str(first[-1]["content"]).replace(
        "\\n", "\n"
    ).replace("\\'", "'")

    with pytest.raises(LobsterError, match=r"(?s)HTTP 500.*schema"):
        run(WORKFLOW, real=True, timeout_ms=120_000)
    with pytest.raises(LobsterError, match=r"tools\.alsoAllow"):
        run("openclaw.invoke --tool nothing --action x", real=True)
    report = doctor(real)
    assert f"{real.url} answers." in report and "allows `llm-task`" in report
    assert "needs_approval" in run_the_manuals_cron_job(project, real.home)
    monkeypatch.setenv("OPENCLAW_TOKEN", "wrong-token")
    with pytest.raises(LobsterError, match="HTTP 401"):
        run(WORKFLOW, real=True)


def test_a_recording_of_a_real_tool_replays_and_exports(shell, lobster, real, monkeypatch):
    text = """\
name: sessions
steps:
  - {id: list, tool: sessions_list, action: json}
  - {id: count, pipeline: map --unwrap details | pick count, stdin: $list.json}
"""
    shell.run(f"%%lobster recorded --real --record calls.yaml --timeout-ms 120000\n{text}")
    recorded = shell.variables["recorded"]
    assert isinstance(recorded.output[0]["count"], int)
    with monkeypatch.context() as offline:
        offline.delenv("OPENCLAW_URL")
        shell.run(f"%%lobster replayed --replay calls.yaml\n{text}")
        replayed = shell.variables["replayed"]
        path = export(replayed)
    assert replayed.output == recorded.output == run_file(lobster, path)["output"]


def test_a_tool_is_denied_over_http_until_the_gateway_allows_it(real):
    with pytest.raises(LobsterError, match=r"(?s)HTTP 404.*denies `sessions_send` over HTTP"):
        run("openclaw.invoke --tool sessions_send --action x", real=True, timeout_ms=120_000)
    settings = usual_config(real)
    settings["gateway"] |= why_refused_over_http(settings, "sessions_send").setting["gateway"]
    configure(real, settings)
    assert (
        status_of(real, "sessions_send") == 400
    )  # the tool itself now answers, and misses its args
    assert why_refused_over_http(read_config(real.path), "sessions_send") is None


def test_doctor_agrees_on_a_deny_list_in_an_included_file(real):
    real.path.with_name("closed.json5").write_text("{deny: ['llm-task']}")
    settings = usual_config(real)
    settings["gateway"]["tools"] = {"$include": "./closed.json5", "deny": ["browser"]}
    configure(real, settings)
    assert status_of(real, "llm-task") == 404
    assert "does not allow `llm-task` globally: `gateway.tools.deny`" in doctor(real)


def test_doctor_agrees_that_llm_task_is_off_until_its_snippet_is_merged_in(real):
    settings = usual_config(real)
    settings["plugins"] = {"slots": {"memory": "none"}}
    settings["tools"] = {"alsoAllow": ["lobster", "llm-task"]}
    configure(real, settings)
    assert status_of(real, "llm-task") == 404
    report = doctor(real)
    assert "does not allow `llm-task`" in report

    settings["plugins"] |= snippet_in(report)["plugins"]
    settings["tools"] = {"alsoAllow": ["lobster"]}  # over HTTP, it need not be listed
    configure(real, settings)
    assert status_of(real, "llm-task") == 200
    assert "allows `llm-task`" in doctor(real)


def test_doctor_agrees_that_two_agents_need_a_session_key(project, lobster, real):
    settings = usual_config(real)
    settings["agents"] |= {"ownership": "explicit", "entries": {"main": {}, "ops": {}}}
    configure(real, settings)
    assert status_of(real, "sessions_list") == 400
    report = doctor(real)
    assert "answers HTTP 400" in report and "there are several agents" in report

    text = "name: ask\nsteps:\n  - id: ask\n    tool: {}\n    action: json\n"
    key = "    session_key: agent:ops:main\n"
    listing = text.format("sessions_list")
    with pytest.raises(LobsterError, match=r"(?s)HTTP 400.*session_key"):
        run(listing, real=True, timeout_ms=120_000)
    ours = run(listing + key, real=True, timeout_ms=120_000)
    assert (
        ours.output[0]["details"].keys()
        == run_file(lobster, export(ours))["output"][0]["details"].keys()
    )

    # The key is not enough for `llm-task`, and doctor's snippet adds what is.
    asking = text.format("llm-task") + key + "    args: {prompt: Hello}\n"
    with pytest.raises(LobsterError, match=r"(?s)HTTP 500.*systemAgent"):
        run(asking, real=True, timeout_ms=120_000)
    report = doctor(real, "--agent", "ops")
    assert f"{real.url} answers." in report and "does not allow `llm-task`" in report
    settings["agents"]["defaults"] |= snippet_in(report)["agents"]["defaults"]
    configure(real, settings)
    assert status_of(real, "llm-task") == 200
    real.answers.append({"said": "hi"})
    assert run(asking, real=True, timeout_ms=120_000).output == [{"said": "hi"}]
    report = doctor(real)
    assert f"{real.url} answers." in report and "allows `llm-task`" in report


def test_doctor_agrees_that_a_model_needs_leave_to_be_named(project, real):
    text = steps(
        {"tool": "llm-task", "action": "json", "args": {"prompt": "Hello", "model": "local/tiny"}}
    )
    project.write("w.lobster", text)
    command("lobster-nb", "lint", "--fix", "w.lobster")
    with pytest.raises(LobsterError, match="HTTP 500"):
        run(text, real=True, timeout_ms=120_000)
    settings = usual_config(real)
    report = doctor(real, "--workflow", "w.lobster")
    assert "allowModelOverride" in report
    needed = snippet_in(report)
    settings["plugins"]["entries"]["llm-task"] |= needed["plugins"]["entries"]["llm-task"]
    configure(real, settings)
    assert run(text, real=True, timeout_ms=120_000).status == "ok"


@pytest.mark.parametrize(
    ("said", "passes"),
    [('```json\n{"a": 1}\n```', True), ('```\n{"a": 1}\n```', True), ('Here: {"a": 1}', False)],
)
def test_a_fenced_answer_is_taken_as_the_gateway_takes_it(real, said, passes):
    text = steps({"tool": "llm-task", "action": "json", "args": {"prompt": "Answer"}})
    real.answers[:] = [said.encode()]
    mock.llm(stdout=said)
    for is_real in (True, False):
        with nullcontext() if passes else pytest.raises(LobsterError):
            assert run(text, real=is_real, timeout_ms=120_000).output == [{"a": 1}]


# Each part of a schema with the values that tell its verdicts apart.
SCHEMA_PARTS = [
    ({"type": "integer", "minimum": 2}, [1, 2, 2.5, "2"]),
    ({"multipleOf": 0.1}, [0.3, 0.35]),
    ({"format": "uri"}, ["https://example.com/a", "no uri"]),
    ({"format": "email"}, ["no address"]),
    ({"pattern": r"^\d+$", "maxLength": 2}, ["12", "123", "x"]),
    ({"items": [{"type": "string"}], "additionalItems": False}, [["a"], [1], ["a", 1]]),
    ({"prefixItems": [{"type": "string"}]}, [["a", 1], [1]]),
    ({"contains": {"const": 1}, "minContains": 2}, [[1], [1, 1]]),
    ({"uniqueItems": True}, [[1, 2], [1, 1]]),
    ({"dependentRequired": {"a": ["b"]}}, [{"a": 1}, {"a": 1, "b": 1}]),
    ({"dependencies": {"a": ["b"]}}, [{"a": 1}, {"b": 1}]),
    ({"properties": {"a": {}}, "unevaluatedProperties": False}, [{"a": 1}, {"b": 1}]),
    ({"type": "string", "nullable": True}, [None, "a"]),
    ({"enum": ["a", 1]}, ["a", "1"]),
    ({"oneOf": [{"type": "number"}, {"type": "integer"}]}, [1, 1.5]),
    ({"if": {"type": "string"}, "then": {"minLength": 2}}, ["a", "ab", 1]),
]
PLACES = [
    lambda schema, value: ({"type": "object", "properties": {"x": schema}}, {"x": value}),
    lambda schema, value: ({"type": "array", "items": schema}, [value]),
    lambda schema, value: ({"items": {"anyOf": [schema, {"type": "boolean"}]}}, [value]),
    lambda schema, value: ({"additionalProperties": {"allOf": [schema]}}, {"y": value}),
]


def test_a_mocked_model_is_judged_as_the_gateway_judges_a_real_one(real):
    def passes(text, **options):
        try:
            return run(text, timeout_ms=120_000, **options).status == "ok"
        except LobsterError:
            return False

    draw, verdicts = random.Random(1), []
    for part, values in SCHEMA_PARTS:
        for value in values:
            schema, answer = draw.choice(PLACES)(part, value)
            text = steps(
                {
                    "tool": "llm-task",
                    "action": "json",
                    "args": {"prompt": "Answer", "schema": schema},
                }
            )
            real.answers[:] = [answer]
            mock.llm(json=answer)
            verdicts.append((schema, answer, passes(text), passes(text, real=True)))
    assert [each for each in verdicts if each[2] != each[3]] == []
    assert {each[3] for each in verdicts} == {True, False}


def test_two_prompts_are_compared_on_the_stored_case(project, real):
    mock.command("tickets list", json=[{"id": 1}])
    mock.command("tickets close", json=[])
    real.answers[:] = [[{"id": 1, "label": label}] for label in ("normal", "urgent")]
    path = export(run(WORKFLOW, real_steps=["classify"], timeout_ms=120_000))
    cases = path.with_suffix(".scenarios.yaml")
    right = "real: true\n        right: [{label: urgent}]"
    cases.write_text(cases.read_text().replace("real: true", right))
    path.write_text(path.read_text().replace("Label each", "Carefully label each"))
    assert "stale-answer" in command("lobster-nb", "test", path).stdout

    done = command("lobster-nb", "test", path, "--real-step", "classify", "--update")
    assert done.returncode == 0, done.stdout
    assert "1 of 1 answer changed; 1 of 1 right, 1 fixed, 0 newly wrong" in done.stdout
    _, second = real.model.seen
    assert "Carefully" in str(second.body) and TOKEN not in cases.read_text()
    done = command("lobster-nb", "test", path)
    assert done.returncode == 0 and "stale-answer" not in done.stdout
