"""The table of differences, against the versions of real Lobster that it speaks of."""

import json
import os
import shutil
import signal
from contextlib import ExitStack

import pytest
from support import REPOSITORY, cli, http_server, is_alive, pid_in, steps
from support.lobster_server import Reference

from lobster_nb.checks.lint import lint_source
from lobster_nb.engine.stages import BUILT_IN
from lobster_nb.files import source_of
from lobster_nb.language.program import load_program
from lobster_nb.versions import (
    DIFFERENCES,
    NEWEST,
    OLDEST,
    RELEASES,
    oldest_lobster,
    version_key,
)

OLDER = "2026.9.13"
VERSIONS = (OLDEST, OLDER, NEWEST)
ROWS = {row.name: row for row in DIFFERENCES}
GATE = {"id": "gate", "approval": "Go on?"}
ASK_ADAPTER = "llm.invoke --provider http --disable-cache --prompt p"

# For each row, a text that meets it.
MEETS = {
    "model-through-gateway": steps({"pipeline": "llm.invoke --prompt p"}),
    "inline-renderer": "exec --shell 'echo a' | json",
    "agent-stage": steps({"pipeline": "openclaw.agent --agent main --prompt p"}),
    "exec-json": steps({"pipeline": "exec --json echo 7"}),
    "loop-policy": steps(
        {"id": "list", "run": "echo [1]"},
        {
            "for_each": "$list.json",
            "steps": [{"id": "body", "run": "echo x >> log; false"}],
            "retry": {"max": 2, "delay_ms": 1},
            "on_error": "continue",
        },
    ),
    "cost-over-gate": steps(
        {"pipeline": f"{ASK_ADAPTER}1"},
        GATE,
        {"pipeline": f"{ASK_ADAPTER}2"},
        cost_limit={"max_usd": 4, "action": "stop"},
    ),
    "retried-tool": steps(
        {"pipeline": "openclaw.invoke --tool broken --action a", "retry": {"max": 2, "delay_ms": 1}}
    ),
    "approved-twice": steps(GATE, "echo x >> log", "false"),
    # The child closes its output, so that no version waits for it.
    "timeout-children": steps(
        {"run": "sleep 60 >/dev/null 2>&1 & echo $! > child; wait", "timeout_ms": 700}
    ),
}


def answer(body):
    """Replies as a gateway does, and as an adapter whose every answer costs $2.50."""
    if body.get("tool") == "broken":
        return 500, {"ok": False, "error": {"message": "tool execution failed"}}
    if "tool" in body:
        value = {"decisions": []}
        content = [{"type": "text", "text": json.dumps(value)}]
        return 200, {"ok": True, "result": {"content": content, "details": {"json": value}}}
    usage = {"inputTokens": 1_000_000, "outputTokens": 0}
    return 200, {"ok": True, "result": {"model": "gpt-4o", "output": {"text": "a"}, "usage": usage}}


class Trial:
    """One version of Lobster, in a project of its own, with a scripted gateway."""

    def __init__(self, reference, project, gateway):
        self.reference, self.project, self.gateway = reference, project, gateway

    def run(self, text):
        if source_of(text).is_pipeline:
            return self.reference.ask(pipeline=text)
        return self.reference.ask(filePath=str(self.project.write("flow.lobster", text)))

    def approve(self, paused):
        return self.reference.ask(token=paused["requiresApproval"]["resumeToken"], approved=True)

    def times_logged(self):
        return (self.project.root / "log").read_text().count("x")


# Each of these runs its row's text and says what it saw.


def ask_through_gateway(trial, text):
    outcomes = set()
    for stage in ("llm.invoke --prompt p", "llm_task.invoke --prompt q", "email.triage --llm"):
        fed = f"""exec --json --shell 'echo "[{{\\"id\\": \\"1\\"}}]"' | {stage} --model m"""
        trial.gateway.seen.clear()
        outcomes.add(trial.run(fed)["ok"])
        assert trial.gateway.seen
    return outcomes | {trial.run(text)["ok"]}


def render(trial, text):
    return [trial.run(text)["output"], trial.run(text.replace("json", "table"))["output"]]


def ask_agent(trial, text):
    program = trial.project.bin / "openclaw"
    program.write_text("#!/bin/sh\necho '{\"said\": 1}'\n")
    program.chmod(0o755)
    return trial.run(text).get("output")


def execute_json(trial, text):
    assert trial.run(steps({"pipeline": "exec --json --shell 'echo 7'"}))["output"] == [7]
    return trial.run(text).get("output")


def fail_in_loop(trial, text):
    return trial.run(text)["ok"], trial.times_logged()


def spend_on_both_sides(trial, text):
    resumed = trial.approve(trial.run(text))
    assert len(trial.gateway.seen) == 2
    return resumed["ok"]


def count_requests(trial, text):
    assert not trial.run(text)["ok"]
    return len(trial.gateway.seen)


def approve_twice(trial, text):
    paused = trial.run(text)
    trial.approve(paused)
    trial.approve(paused)
    return trial.times_logged()


def child_survives(trial, text):
    assert "timed out" in trial.run(text)["error"]["message"]
    child = pid_in(trial.project.root / "child")
    is_running = is_alive(child)
    if is_running:
        os.kill(child, signal.SIGKILL)
    return is_running


# For each row: how to try it, what is seen before the fix, and what is seen from it on.
PROOFS = {
    "model-through-gateway": (ask_through_gateway, {False}, {True}),
    "inline-renderer": (render, [[], []], [["a"], ["a"]]),
    "agent-stage": (ask_agent, None, [{"said": 1}]),
    "exec-json": (execute_json, None, [7]),
    "loop-policy": (fail_in_loop, (False, 1), (True, 2)),
    "cost-over-gate": (spend_on_both_sides, True, False),
    "retried-tool": (count_requests, 2, 1),
    "approved-twice": (approve_twice, 2, 1),
    "timeout-children": (child_survives, True, False),
}


@pytest.fixture(scope="module")
def installed(lobster):
    """The `lobster` command of each version."""
    commands = {NEWEST: lobster}
    for version in (OLDEST, OLDER):
        commands[version] = REPOSITORY / f".reference/lobster-{version}/node_modules/.bin/lobster"
        if not commands[version].exists():
            pytest.skip(f"needs Lobster {version}: run `make reference`")
    return commands


@pytest.fixture(scope="module")
def references(installed):
    """Each version kept running, so that a row costs no start."""
    with ExitStack() as stack:
        yield {version: stack.enter_context(Reference(installed[version])) for version in VERSIONS}


@pytest.mark.xdist_group("versions")
@pytest.mark.parametrize("version", VERSIONS)
@pytest.mark.parametrize("name", ROWS)
def test_each_row_on_real_lobster(references, project, monkeypatch, name, version):
    observe, before, after = PROOFS[name]
    expected = after
    if version_key(version) < version_key(ROWS[name].fixed_in):
        expected = before
    with http_server(answer) as gateway:
        monkeypatch.setenv("OPENCLAW_URL", gateway.url)
        monkeypatch.setenv("LOBSTER_LLM_ADAPTER_URL", gateway.url)
        assert observe(Trial(references[version], project, gateway), MEETS[name]) == expected


@pytest.mark.parametrize("name", ROWS)
def test_each_row_has_a_tested_version_on_both_sides(name):
    assert version_key(OLDEST) < version_key(ROWS[name].fixed_in) <= version_key(NEWEST)


def oldest_for(*texts):
    return oldest_lobster(load_program(source_of(text), BUILT_IN) for text in texts)


@pytest.mark.parametrize("name", ROWS)
def test_the_oldest_lobster_is_the_one_with_the_fix(name):
    row = ROWS[name]
    expected = (row.fixed_in, f"before that, {row.what}")
    if row.only_after_failure:
        expected = (OLDEST, "")
    assert oldest_for(MEETS[name]) == expected


def test_the_latest_need_among_several_programs_wins():
    texts = [MEETS[name] for name in ("exec-json", "model-through-gateway", "agent-stage")]
    assert oldest_for(*texts).version == "2026.9.16"


@pytest.mark.parametrize("version", VERSIONS)
def test_our_workflows_pass_on_each_version(installed, project, version):
    shutil.copytree(REPOSITORY / "workflows", project.root / "workflows", dirs_exist_ok=True)
    (project.bin / "lobster").symlink_to(installed[version])
    done = cli("test", "--on", "lobster", "workflows")
    assert done.stdout.endswith(f" passed, 0 failed on Lobster {version}\n"), done.stdout


def test_the_manual_has_the_same_table():
    manual = (REPOSITORY / "docs/openclaw.md").read_text()
    shown = manual.partition("| Before Lobster |")[2].partition("\n\n")[0].splitlines()[2:]
    assert shown == [f"| {row.fixed_in} | {row.what} | {row.way_round} |" for row in DIFFERENCES]


def test_the_manual_has_the_same_releases():
    manual = (REPOSITORY / "docs/openclaw.md").read_text()
    shown = manual.partition("| OpenClaw | Lobster |")[2].partition("\n\n")[0].splitlines()[2:]
    assert [tuple(map(str.strip, row.split("|")[1:-1])) for row in shown] == list(RELEASES)


def test_an_input_gate_is_warned_of_only_for_an_older_openclaw(project):
    path = project.write("flow.lobster", steps({"pipeline": "ask --prompt Which"}))
    assert cli("lint", path).stdout == "No findings.\n"
    assert "[needs-input]" in cli("lint", "--lobster", OLDER, path).stdout


@pytest.mark.parametrize(("version", "passes"), [(OLDEST, False), (NEWEST, True)])
def test_a_stored_version_is_kept_and_judged_by(project, version, passes):
    path = project.write("flow.lobster", steps({"pipeline": "exec --json=true echo 7"}))
    mocks = project.write("mocks.py", "")
    for named in (["--lobster", version], []):
        assert cli("test", path, "--update", "--mocks", mocks, *named).returncode == 0
        assert f"lobster: {version}" in path.with_suffix(".scenarios.yaml").read_text()
    path.write_text(MEETS["exec-json"])
    assert (cli("test", path, "--update").returncode == 0) == passes


@pytest.mark.parametrize(
    ("items", "flags", "warns"),
    [
        ('[{"n": 1}, {"n": null}]', "--desc", True),
        ('[{"n": 1}, {"n": "a"}, {}]', "--desc", True),
        ('[{"n": 1}, {}]', "", False),
        ('[{"n": 1}, {"n": 0}]', "--desc", False),
        ("[{}, {}]", "--desc", False),
    ],
)
def test_a_run_warns_only_if_its_data_meets_a_later_lobster(project, items, flags, warns):
    text = steps(f"echo '{items}'", {"stdin": "$a.json", "pipeline": f"sort --key n {flags}"})
    done = cli("run", "--file", project.write("flow.lobster", text))
    assert done.returncode == 0 and ("From Lobster 2026.10.1" in done.stderr) == warns


def warnings_for(text, version):
    findings = lint_source(source_of(text), as_cell=True, lobster_version=version)
    return [each.message for each in findings if each.rule == "lobster-version"]


@pytest.mark.parametrize("name", ROWS)
def test_lint_warns_before_the_fix_and_not_from_it_on(name):
    row = ROWS[name]
    said = f"On Lobster {OLDEST}, {row.what}. {row.way_round} Or use OpenClaw 2026.10.10"
    assert any(each.startswith(said) for each in warnings_for(MEETS[name], OLDEST))
    assert warnings_for(MEETS[name], row.fixed_in) == []


@pytest.mark.parametrize(
    "text",
    [
        steps({"pipeline": "llm.invoke --provider http --prompt p"}),
        steps({"pipeline": "llm.invoke --prompt p"}, env={"LOBSTER_LLM_PROVIDER": "pi"}),
        steps({"pipeline": "email.triage | json"}),
        steps({"pipeline": "exec --json --shell 'echo 7'"}, {"pipeline": "exec --json=true date"}),
        steps({"run": "false", "retry": {"max": 3}, "on_error": "continue"}),
        steps({"tool": "message", "retry": {"max": 1}}),
        steps("true", GATE, cost_limit={"max_usd": 1}),
    ],
)
def test_a_near_miss_gets_no_warning(text):
    assert warnings_for(text, OLDEST) == []


def test_a_retried_tool_step_is_found_in_its_short_form():
    (warning,) = warnings_for(steps({"tool": "message", "retry": {"max": 3}}), OLDEST)
    assert ROWS["retried-tool"].what in warning


def test_the_command_judges_by_the_current_version_or_the_named_one(project):
    path = project.write("flow.lobster", MEETS["model-through-gateway"])
    assert cli("lint", path).stdout == "No findings.\n"
    assert "On Lobster 2026.9.2, " in cli("lint", "--lobster", "2026.9.2", path).stdout
    assert cli("lint", "--lobster", "2026.10.1", path).stdout == "No findings.\n"


def test_the_magic_judges_a_run_by_the_named_version(shell):
    shell.run(f"%%lobster flow\n{MEETS['exec-json']}")
    assert "On Lobster" not in shell.run("%lobster lint flow").text
    assert "On Lobster 2026.6.11" in shell.run("%lobster lint --lobster 2026.6.11 flow").text


@pytest.mark.parametrize("version", ["latest", "2026.9", "9.13.0", ""])
def test_a_malformed_version_is_refused_before_any_repair(project, version):
    text = steps({"pipeline": "head 3"})
    path = project.write("flow.lobster", text)
    done = cli("lint", "--fix", "--lobster", version, path)
    assert done.returncode != 0 and path.read_text() == text
    assert f"`{version}` is not a version of Lobster" in done.stderr
