"""Files that already exist come under test with a file of mocks, and stay as they were."""

import json
import os
import re
import shutil
from pathlib import Path

import pytest
from support import REPOSITORY, cli, command, steps

from lobster_nb import mock

MOCKS = """\
from lobster_nb import mock
print("setting up")
mock.command("bash scripts/measure.sh", json={"bytes": 5})
mock.command("bash scripts/archive.sh", json={"saved": True})
mock.command("bash scripts/find-old.sh", json=["a.log"])
mock.command("bash scripts/remove.sh", json={"removed": 1}, guarded="confirm")
mock.command("bash scripts/count-tickets.sh", json={"open": 2})
mock.command("bash scripts/post.sh", json={"sent": True})
"""
UPDATE = ("test", "flows", "--mocks", "mocks.py", "--update")


@pytest.fixture(autouse=True)
def flows(project):
    shutil.copytree(REPOSITORY / "tests/data/existing_flows", "flows")
    project.write("mocks.py", MOCKS)
    for script in re.findall(r"scripts/\S+\.sh", MOCKS):
        project.write(script, "exit 1")


def contents(pattern="*"):
    return {path.name: path.read_bytes() for path in Path("flows").glob(pattern)}


def written():
    return sorted(name.partition(".")[0] for name in contents("*.scenarios.yaml"))


def as_json(*words):
    done = cli(*words, "--format", "json")
    result = json.loads(done.stdout)
    assert result["ok"] == (done.returncode == 0)
    return result


def test_an_update_writes_only_scenarios_and_the_same_ones_again():
    path = Path("flows/cleanup.lobster")
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    workflows = contents()
    done = cli(*UPDATE, "--strict")
    assert done.returncode == 0, done.stdout
    assert "covered flows/notify.lobster: only as a sub-workflow of flows/report" in done.stdout
    assert written() == ["backup", "cleanup", "report"]
    assert contents("*.lobster") == workflows
    first = contents()
    assert cli(*UPDATE).returncode == 0 and contents() == first
    assert cli("test", "--strict", "flows").returncode == 0


def test_mocks_alone_explore_and_replay_and_write_nothing(project):
    before = contents()
    result = as_json("test", "flows", "--mocks", "mocks.py")
    assert [report["result"] for report in result["reports"]] == ["passed"] * 3
    assert contents() == before
    cli(*UPDATE)
    path = Path("flows/backup.lobster")
    path.write_text(path.read_text().replace("archive.sh", "archive.sh --fast"))
    result = as_json("test", "flows", "--mocks", "mocks.py")
    failed = [each for each in result["scenarios"] if each["result"] == "failed"]
    assert {each["file"] for each in failed} == {"flows/backup.lobster"}
    assert "--fast" in failed[0]["detail"] and result["totals"]["failed"] == len(failed)


def test_a_failing_file_does_not_stop_the_others(project):
    project.write("flows/a.lobster", "steps: [")
    project.write("flows/b.lobster", steps("unknown-program go"))
    done = cli(*UPDATE)
    assert done.returncode == 1 and 'mock.command("unknown-program' in done.stdout
    assert "FAILED flows/a.lobster" in done.stdout and "2 failed" in done.stdout
    assert "--real" not in done.stdout
    assert written() == ["backup", "cleanup", "report"]


def test_a_sub_workflow_that_can_run_by_itself_gets_scenarios():
    assert cli(*UPDATE, "--args-json", '{"channel": "x"}').returncode == 0
    assert "notify" in written()


def test_a_sub_workflow_is_not_covered_by_a_parent_that_failed(project):
    project.write("mocks.py", MOCKS.replace("post.sh", "other.sh"))
    result = as_json(*UPDATE)
    assert not result["ok"] and result["covered"] == []
    assert [each["file"] for each in result["untested"]] == ["flows/notify.lobster"]


def test_only_a_guard_that_no_file_needs_is_a_warning(project):
    project.write("mocks.py", MOCKS + 'mock.guard("git push")')
    (report,) = as_json("test", "flows/backup.lobster", "--mocks", "mocks.py")["reports"]
    (warning,) = report["warnings"]
    assert "git push" in warning


def test_mocked_state_stays_with_its_file(project):
    project.write("state/a.lobster", steps({"pipeline": "exec echo zebra | state.set seen"}))
    project.write("state/b.lobster", steps({"pipeline": "state.get seen"}))
    assert cli("test", "state", "--update").returncode == 0
    assert [path.name for path in Path("state").glob("*.yaml") if "zebra" in path.read_text()] == [
        "a.snapshot.yaml"
    ]


def test_coverage_adds_up_over_cases(project):
    project.write(
        "two/w.lobster",
        steps(
            {"id": "size", "run": "echo ${n}"},
            {"run": "echo small", "when": "$size.json == 1"},
            {"run": "echo large", "when": "$size.json == 2"},
            args={"n": {"default": 1}},
        ),
    )
    cli("test", "two", "--update", "--case", "small")
    cli("test", "two", "--update", "--case", "large", "--args-json", '{"n": 2}')
    assert "2 cases reach 3 of 3 steps" in cli("test", "two").stdout
    (coverage,) = as_json("test", "two")["coverage"]
    assert {each["case"]: each["reached"] for each in coverage["cases"]} == {"small": 2, "large": 2}


@pytest.mark.parametrize("line", ["mock.command(", "1 / 0", "mock.command('a', jsn=1)", "exit(0)"])
def test_an_error_in_the_mocks_gives_its_line(project, line):
    project.write("mocks.py", f"\ufefffrom lobster_nb import mock\r\n\r\n{line}\r\n")
    done = cli(*UPDATE)
    assert done.returncode == 2 and done.stderr.startswith("Error: mocks.py, line 3: ")
    assert done.stderr.count("\n") == 1 and written() == []


@pytest.mark.parametrize("words", [("--case", "a/b"), ("--answer", "x=1"), ("--max-paths", "0")])
def test_a_bad_option_is_refused_before_any_file(words):
    done = cli(*UPDATE, *words)
    assert (done.returncode, done.stdout, written()) == (2, "", [])


def test_a_folder_with_no_scenarios_names_the_three_commands():
    (problem,) = as_json("test", "flows")["problems"]
    assert "lobster-nb mocks flows > mocks.py" in problem["message"]


def test_a_notebook_updates_with_its_own_mocks(shell):
    shell.run(MOCKS)
    shell.run("%lobster test flows --update")
    assert written() == ["backup", "cleanup", "report"] and not mock._state


def test_a_mocked_run_passes_its_gate_with_an_answer():
    words = "run", "--mode", "tool", "flows/cleanup.lobster", "--mocks", "mocks.py"
    paused = cli(*words)
    assert "`--answer confirm=approve`" in paused.stderr
    token = json.loads(paused.stdout)["requiresApproval"]["resumeToken"]
    refused = command("lobster-nb", "resume", "--token", token, "--approve", "yes")
    assert refused.returncode == 1 and "`--answer confirm=approve`" in refused.stdout
    done = cli(*words, "--answer", "confirm=approve")
    assert json.loads(done.stdout)["output"] == [{"removed": 1}]


def test_a_replayed_run_takes_an_answer_and_a_real_one_does_not(project):
    project.write("w.lobster", steps("echo 1", {"id": "ok", "approval": "Go?"}))
    words = "run", "--mode", "tool", "w.lobster"
    refused = cli(*words, "--answer", "ok=approve")
    assert refused.returncode == 2 and "needs `--mocks` or `--replay`" in refused.stdout
    cli(*words, "--record", "calls.yaml")
    done = cli(*words, "--replay", "calls.yaml", "--answer=ok=approve")
    assert json.loads(done.stdout)["status"] == "ok"


def test_three_commands_take_a_folder_from_nothing_to_real_lobster(project, lobster, monkeypatch):
    monkeypatch.setenv("PATH", os.path.dirname(lobster), prepend=os.pathsep)
    workflows = contents()
    skeleton = cli("mocks", "flows").stdout
    project.write("mocks.py", skeleton.replace('{"open": 0}', '{"open": 2}'))
    assert cli(*UPDATE).returncode == 0
    result = as_json("test", "flows", "--on", "lobster", "--strict")
    assert result["ok"] and result["lobster"] and len(result["covered"]) == 1
    assert len({each["file"] for each in result["scenarios"]}) == 3
    assert contents("*.lobster") == workflows
