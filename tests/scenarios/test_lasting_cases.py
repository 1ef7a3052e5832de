"""The second month of a workflow: edits, an incident, checks of one's own, and one real step."""

import json
import os
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import jsonschema_rs
import pytest
import yaml
from support import REPOSITORY, command, steps
from support.in_process import cli

from lobster_nb import LobsterError, Mocks, explore, export, mock, run
from lobster_nb.testing.file_tests import check_file
from lobster_nb.testing.options import CheckOptions
from lobster_nb.testing.paths import names_in
from lobster_nb.testing.stored import read_tests

TRIAGE = """
name: triage
args: {queue: {default: support}}
steps:
  - id: fetch
    run: tickets next --queue "$LOBSTER_ARG_QUEUE"
  - id: classify
    tool: llm-task
    action: json
    stdin: $fetch.stdout
    args:
      prompt: Rate this ticket.
      schema:
        type: object
        properties: {level: {enum: [high, low]}, reasons: {type: array, items: {type: string}}}
        required: [level, reasons]
  - id: review
    approval: Page someone?
    stdin: $classify.json
    when: $classify.json.level == high
  - id: owner
    run: jq -er .owner
    stdin: $fetch.stdout
    when: $review.approved
  - id: page
    run: pager send
    stdin: $classify.json.reasons
    when: $review.approved
"""
DATA = {None: "printer jam", "big outage": "all is down", "spam": "win a prize"}


def mocks_for(title):
    mocks = Mocks()
    mocks.command("tickets next", json={"title": title, "owner": "ops"})
    mocks.llm(json={"level": "high", "reasons": [title]})
    mocks.command("pager send", json={"sent": True}, guarded="review")
    return mocks


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def passes(*words):
    done = cli("test", "workflows", *words)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture
def triage(project, jq):
    for case, title in DATA.items():
        path = export(run(TRIAGE, mocks=mocks_for(title)), case=case)
    return path, path.with_suffix(".scenarios.yaml")


def test_from_three_cases_through_an_edit_and_an_incident_to_a_fix(triage, project, lobster):
    workflow, scenarios = triage
    before = scenarios.read_text()
    passes("--update")
    assert scenarios.read_text() == before

    edit(workflow, "Rate this ticket.", "Judge this ticket.")
    edit(workflow, "tickets next", "tickets next --open")
    assert cli("test", "workflows").returncode == 1
    assert (
        "verified on Lobster"
        in json.loads(passes("--update", "--format", "json"))["reports"][0]["verification"]
    )
    assert scenarios.read_text() == before
    assert "--open" in workflow.with_suffix(".snapshot.yaml").read_text()
    cases = {each["name"]: each for each in yaml.safe_load(before)["cases"]}
    for case, title in DATA.items():
        replies = {each["step"]: each for each in cases[case or "default"]["replies"]}
        assert replies["fetch"]["json"]["title"] == title
        assert replies["classify"]["answer"]["reasons"] == [title]

    # In production, a ticket has no owner.
    project.program("tickets", """echo '{"title": "nobody owns this"}'""")
    answer = {"ok": True, "result": {"details": {"json": {"level": "high", "reasons": ["lost"]}}}}
    with answering(answer) as url:
        env = {**os.environ, "OPENCLAW_URL": url}
        paused = command(
            lobster,
            "run",
            "--mode",
            "tool",
            "--file",
            workflow,
            "--args-json",
            '{"queue": "night"}',
            env=env,
        )
    [pause] = project.state.glob("workflow_resume_*.json")
    pinned = project.write("incident.json", pause.read_text())
    token = json.loads(paused.stdout)["requiresApproval"]["resumeToken"]
    assert not json.loads(command(lobster, "resume", "--token", token, "--approve", "yes").stdout)[
        "ok"
    ]

    kept = pinned.read_bytes()
    done = cli("run", workflow, "--pin", pinned, "--answer", "review=approve", "--trace")
    assert (
        done.returncode == 1
        and "step `owner`" in done.stderr
        and "--queue night (pinned)" in done.stderr
    )
    passes("--update", "--pin", pinned, "--case", "no owner", "--expect-error")
    assert "expect_error: owner" in scenarios.read_text() and pinned.read_bytes() == kept
    passes()

    edit(workflow, "jq -er .owner", """jq -r '.owner // "ops"'""")
    assert "approve review [no owner]" in cli("test", "workflows").stdout
    assert '"pager send"' in cli("test", "workflows", "--update").stdout  # new for this case
    usual = project.write(
        "mocks.py", "from lobster_nb import mock\nmock.command('pager send', json={})"
    )
    assert "The case `no owner` now passes" in passes("--update", "--mocks", usual)
    text = scenarios.read_text()
    assert "expect_error" not in text
    assert "nobody owns this" in text and "printer jam" in text
    passes()


def test_a_models_awkward_answers_are_tried(project, jq):
    report = explore(run(TRIAGE, mocks=mocks_for("jam")))
    pages = {call.stdin for path in report.paths for call in path.calls if call.step == "page"}
    assert {"[]", '[""]'} <= pages and any("\\n" in each and "'" in each for each in pages)


def test_an_update_keeps_the_authors_checks_and_runs_them(confined):
    mock.sandbox()
    workflow = export(run(steps("seq 3 > out.txt && sync")), "workflows/count.lobster")
    scenarios = workflow.with_suffix(".scenarios.yaml")
    edit(
        scenarios,
        "    sandbox: {}\n",
        "    sandbox: {}\n    checks: [{run: wc -l < out.txt, stdout: 3}]\n",
    )
    passes()
    edit(workflow, "seq 3", "seq 2 4")
    passes("--update")
    assert scenarios.read_text().count("wc -l") == 1 and "by hand" not in passes("--update")
    edit(workflow, "seq 2 4", "seq 9")
    before = scenarios.read_text()
    assert "printed something else" in cli("test", "workflows", "--update").stdout
    assert scenarios.read_text() == before


def test_only_a_run_that_fails_can_be_kept_as_an_error(project):
    with pytest.raises(LobsterError) as caught:
        run(steps("true", "exit 3"))
    path = export(caught.value.run, "workflows/w.lobster", case="bad day", expect_error=True)
    passes("--strict")
    edit(path, '"true"', '"false"')
    assert "-step: b\n    +step: a" in cli("test", "workflows").stdout
    with pytest.raises(LobsterError, match="no path of this one does"):
        export(run(steps("true")), "workflows/v.lobster", case="x", expect_error=True)


def test_a_real_step_is_called_once_and_all_else_is_mocked(project):
    project.program("model", 'echo model >> "$HOME/calls.log"; cat')
    project.program("inbox", 'echo inbox >> "$HOME/calls.log"')
    mock.command("inbox", json={"n": 1})
    text = steps(
        "inbox list", {"run": "model ask", "stdin": "$a.json"}, {"approval": "Go?"}, "inbox clear"
    )
    done = run(text, real_steps=["b"], answers={"c": "approve"})
    assert done.steps["b"].json == {"n": 1}
    export(done, "workflows/w.lobster")
    passes()
    assert project.take_log() == ["model"]
    for wrong in ({"real_steps": ["d"], "answers": {"c": "approve"}}, {"real_steps": ["e"]}):
        with pytest.raises(LobsterError, match=r"in advance|names no step"):
            run(text, **wrong)
    assert project.take_log() == []


def test_each_file_gets_only_the_args_that_it_declares(project):
    project.write("workflows/a.lobster", steps("echo hi", args={"city": {}}))
    project.write("workflows/b.lobster", steps("echo hi"))
    passes("--update", "--args-json", '{"city": "Oslo"}')
    assert [
        "Oslo" in (project.root / f"workflows/{name}.scenarios.yaml").read_text() for name in "ab"
    ] == [True, False]
    assert "`town`" in cli("test", "workflows", "--update", "--args-json", '{"town": 1}').stderr


def test_one_scenario_with_its_trace(triage):
    report = json.loads(passes("--scenario", "approve review", "--trace", "--format", "json"))
    [scenario] = report["scenarios"]
    assert scenario["trace"][-1]["calls"] == [
        {"call": "pager send", "origin": "mocked", "exitCode": 0}
    ]
    assert "page: ok" in passes("--scenario", "approve review", "--trace")
    assert "`approve review`" in cli("test", "workflows", "--scenario", "aprove review").stderr


def test_a_paths_name_says_what_failed(project):
    mock.command("git")
    names = [path.name for path in explore(run(steps("git add . && git push"))).paths]
    assert names == ["straight through", "a fails at git add", "a fails at git push"]


def test_lint_reads_standard_input(project):
    done = command(
        "lobster-nb", "lint", "-", stdin=None, input=steps({"run": "echo", "wehn": True})
    )
    assert done.returncode == 1 and done.stdout.startswith("stdin:1:")


def test_the_schema_takes_our_workflows_and_marks_a_typo(project):
    validator = jsonschema_rs.validator_for(json.loads(cli("schema").stdout))
    for path in (REPOSITORY / "workflows").glob("*.lobster"):
        validator.validate(yaml.safe_load(path.read_text()))
    assert not validator.is_valid({"steps": [{"id": "a", "run": "x", "wehn": True}]})
    assert not validator.is_valid({"steps": [{"id": "a", "run": "x", "on_error": "ignore"}]})


@contextmanager
def answering(body):
    """A gateway on a loopback port that gives this answer to every request."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["content-length"]))
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps(body).encode())

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_a_mock_for_a_new_call_is_enough_where_every_case_has_a_name(project):
    mocks = Mocks()
    mocks.command("inbox list", json=["kept"])
    path = export(run(steps("inbox list"), mocks=mocks), "workflows/w.lobster", case="night")
    path.write_text(steps("inbox list", "notify ops"))
    assert 'mock.command("notify ops"' in cli("test", "workflows", "--update").stdout
    new = project.write("mocks.py", "from lobster_nb import mock\nmock.command('notify ops')")
    assert "too few for a default case" in passes("--update", "--mocks", new)
    assert "kept" in path.with_suffix(".scenarios.yaml").read_text()


@pytest.mark.parametrize(
    "path", sorted((REPOSITORY / "workflows").glob("*.scenarios.yaml")), ids=lambda path: path.name
)
def test_each_stored_path_also_passes_when_played_alone(path, monkeypatch):
    """Alone, a path comes from its stored decisions, and not from a search."""
    monkeypatch.chdir(REPOSITORY)
    tests = read_tests(path)
    for name in names_in(tests):
        result = check_file(path.parent / tests.workflow, [tests], CheckOptions(scenario=name))
        assert [each.verdict.result for each in result.outcomes] == ["passed"], name
