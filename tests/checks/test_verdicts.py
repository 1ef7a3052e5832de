"""One table of wrong and right workflows, through the cell, the export, the command and pytest."""

import json
from textwrap import indent

import pytest
import yaml
from support import REPOSITORY, command
from support.in_process import cli

from lobster_nb import LobsterError, explore, export, mock, run
from lobster_nb.checks.finding import RULES

CASES = yaml.safe_load((REPOSITORY / "tests/data/verdicts.yaml").read_text())
USUAL_MOCKS = """from lobster_nb import mock
mock.command("deploy", json={"risky": True})
mock.command("notify", json={"risky": True})
"""


def text_of(case):
    return f"name: flow\n{case.get('top', '')}\nsteps:\n{indent(case['steps'], '  ')}"


def passes(shell, line):
    error = shell.attempt(line).error
    assert error is None or isinstance(error, LobsterError), error
    return error is None


def test_every_rule_that_reads_a_run_has_a_case():
    covered = {case.get("fails") or case.get("warns") for case in CASES.values()}
    covered |= {"stale-answer", "wrong-answer"}  # these need a model: see test_asking_again.py
    covered |= {"relative-cwd"}  # this needs folders: see test_folders.py
    of_runs = {name for reads, rules in RULES.items() if reads != "text" for name in rules}
    assert of_runs and of_runs <= covered


@pytest.mark.parametrize("name", CASES)
def test_every_kind_of_test_gives_the_same_verdict(name, project, shell, jq):
    case = CASES[name]
    text, mocks = text_of(case), USUAL_MOCKS + case.get("mocks", "")
    is_ok, is_clean = "fails" not in case, not case.keys() & {"fails", "warns"}
    version = ["--lobster", case["lobster"]] if "lobster" in case else []

    shell.run(mocks)
    shell.run(f"%%lobster flow\n{text}")
    report = explore(shell.variables["flow"], **({"lobster": case["lobster"]} if version else {}))
    found = {
        (each.rule, each.severity == "error")
        for each in report._findings.values()
        if not each.is_waived
    }
    assert (case.get("fails") or case.get("warns"), not is_ok) in found or (
        is_clean and not found
    ), report
    assert passes(shell, " ".join(["%lobster test flow", *version])) == is_ok
    assert passes(shell, " ".join(["%lobster test flow --strict", *version])) == is_clean
    assert passes(shell, " ".join(["%lobster export flow", *version])) == is_ok

    if is_ok:  # CI has only what was exported
        done = cli("test", "workflows")
        assert done.returncode == 0, done.stdout
        done = cli("test", "workflows", "--strict")
        is_of_the_mocks = case.get("warns") == "guard-not-checked"
        assert (done.returncode == 0) == (is_clean or is_of_the_mocks), done.stdout

    mock.clear()
    given = [
        project.write("other/flow.lobster", text),
        "--mocks",
        project.write("mocks.py", mocks),
        *version,
    ]
    done = cli("test", *given, "--update")
    assert (done.returncode == 0) == is_ok, done.stdout
    assert (project.root / "other/flow.scenarios.yaml").exists() == is_ok
    assert (cli("test", *given, "--strict").returncode == 0) == is_clean


def test_the_mocks_that_we_write_keep_the_guard(project):
    path = project.write("flow.lobster", text_of(CASES["a gate that data skips"]))
    assert 'mock.command("deploy now", stdout="", guarded="ok")' in cli("mocks", path).stdout


def test_an_edit_that_opens_a_way_round_a_gate_fails_although_every_scenario_passes(project):
    mock.command("deploy", json={"risky": True})
    text = text_of(CASES["a gate that data skips"])
    safe = text.replace(", when: $plan.json.risky == true", "")
    path = export(run(safe))
    path.write_text(path.read_text().replace(safe.strip(), text.strip()))

    report = json.loads(cli("test", "workflows", "--format", "json").stdout)
    assert {each["result"] for each in report["scenarios"]} == {"passed"}
    assert not report["ok"] and "`when: $ok.approved`" in report["problems"][0]["message"]
    done = command("pytest", "-p", "no:cacheprovider", "workflows")
    assert done.returncode == 1 and "gate-fails-open" in done.stdout


def test_pytest_shows_warnings_and_the_command_counts_waivers(project):
    mock.command("deploy", json={"risky": True})
    mock.command("notify")
    export(run(text_of(CASES["a warning of lint's"])), "workflows/a.lobster")
    export(run(text_of(CASES["a comment waives it"])), "workflows/b.lobster")
    done = command("pytest", "-p", "no:cacheprovider", "workflows")
    assert done.returncode == 0 and "bash-syntax" in done.stdout
    assert "1 finding waived" in cli("test", "workflows").stdout
    assert cli("lint", "workflows").returncode == 0
    assert cli("lint", "workflows", "--strict").returncode == 1


@pytest.mark.parametrize(
    ("name", "data", "cause"),
    [
        ("a.yaml", "steps:\n  - {id: a, run: echo 中文}\n".encode("utf-16"), "UTF-16"),
        ("a.yaml", "steps:\n  - {id: a, run: echo 中文}\n".encode("gbk"), "not UTF-8"),
        ("a.lobster", "steps:\n  - id: a\n  \xa0 run: echo\n".encode(), "non-breaking"),
        ("a.yaml", "steps:\n\xa0\xa0- id: a\n\xa0\xa0\xa0\xa0run: echo\n".encode(), "non-breaking"),
    ],
)
@pytest.mark.parametrize("verb", ["lint", "test", "mocks"])
def test_a_file_that_cannot_be_read_is_named_with_the_cause(project, verb, name, data, cause):
    (project.root / "workflows" / name).write_bytes(data)
    done = cli(verb, "workflows")
    assert (
        done.returncode and name in done.stdout + done.stderr and cause in done.stdout + done.stderr
    )


def test_mocks_in_utf_16_are_named_with_the_cause(project):
    (project.root / "mocks.py").write_text(USUAL_MOCKS, "utf-16")
    path = project.write("flow.lobster", "steps: [{id: a, run: deploy}]")
    assert "mocks.py is UTF-16" in cli("test", path, "--mocks", "mocks.py").stderr
