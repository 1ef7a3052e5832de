import json
import os
import shutil
from pathlib import Path
from unittest.mock import patch

import nbformat
import pytest
import yaml
from support import PRUNE, REPOSITORY, approve, cli, command, mock_backups, run_file, steps

from lobster_nb import LobsterError, export, mock, run

pytestmark = pytest.mark.usefixtures("project")
BY_HAND = """
scenarios:
  # Nothing is old enough.
  - name: an empty vault
    args: {keepDays: 999}
    answers: [reject]
    calls:
      - {command: backups list --json --older-than 999, json: []}
      - {command: backups rank --json, stdin: "[]\\n", json: []}
    expect: {status: cancelled}

  - name: only the scan
    calls:
      - {command: backups list, json: [{id: 1}]}
      - {command: backups rank --json, stdin: "[{\\"id\\":1}]\\n", exit_code: 2}
    expect: {status: error}
"""


@pytest.fixture
def export_unverified(path_without_lobster):
    """`export` without its replay on Lobster, for a test that goes to Lobster itself."""

    def exporting(*arguments, **options):
        with patch.dict(os.environ, PATH=path_without_lobster):
            return export(*arguments, **options)

    return exporting


def exported_prune():
    mock_backups(mock)
    path = export(run(PRUNE))
    return path, path.with_name("prune-backups.scenarios.yaml")


def save_notebook(project, *cells):
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells)))
    return project.write("notebooks/n.ipynb", nbformat.writes(notebook))


def test_an_export_lands_in_the_project_and_twice_gives_the_same_bytes(project, monkeypatch):
    (project.root / "notebooks").mkdir()
    monkeypatch.chdir("notebooks")
    written = [*exported_prune(), project.root / "workflows/prune-backups.snapshot.yaml"]
    first = [path.read_bytes() for path in written]
    assert exported_prune()[0] == project.root / "workflows/prune-backups.lobster"
    assert [path.read_bytes() for path in written] == first


@pytest.mark.parametrize("theirs", [lambda text: "steps: []", lambda text: text + "# my note\n"])
def test_someone_elses_file_needs_overwrite(theirs):
    path, _ = exported_prune()
    path.write_text(text := theirs(path.read_text()))
    with pytest.raises(LobsterError, match="--overwrite"):
        exported_prune()
    assert path.read_text() == text
    assert "backups" in export(run(PRUNE), overwrite=True).read_text()


def test_a_name_cannot_lead_out_of_the_folder(project):
    path = export(run(steps("true", name="../../清理 x")), untested=True)
    assert path == project.root / "workflows/清理-x.lobster"


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ([{"run": "true", "if": False}], "unknown-key"),
        (["exit 1"], "The run failed"),
        ([{"approval": True}, "exit 1"], 'path "approve a" fails'),
        ([{"workflow": "missing.lobster", "when": False}], "missing.lobster"),
        ([{"workflow": "short.lobster"}], "bare-arg"),
        ([{"workflow": "at-root.lobster"}], "beside the export"),
    ],
)
def test_a_refused_export_writes_nothing_and_untested_says_so(project, fields, reason):
    project.write("workflows/short.lobster", steps("echo $x", args={"x": {"default": 1}}))
    project.write("at-root.lobster", steps("echo"))
    try:
        done = run(steps(*fields, name="w"))
    except LobsterError as error:
        done = error.run
    with pytest.raises(LobsterError, match=reason):
        export(done)
    assert os.listdir("workflows") == ["short.lobster"]
    assert "# UNTESTED" in export(done, untested=True).read_text()


def test_a_file_that_would_not_do_what_the_cell_did_is_refused(project):
    # The cell finds its sub-workflow in workflows/, but the export finds the one beside it.
    project.write("workflows/child.lobster", steps("echo tested"))
    project.write("other/child.lobster", steps("echo never tested"))
    done = run(steps({"workflow": "child.lobster"}, name="w"))
    with pytest.raises(LobsterError, match="The file differs"):
        export(done, "other/w.lobster")
    assert os.listdir("other") == ["child.lobster"]


def test_a_secret_in_the_text_is_never_exported(monkeypatch):
    monkeypatch.setenv("API_TOKEN", "abc123456")
    with pytest.raises(LobsterError, match="value of API_TOKEN"):
        export(run(steps("echo abc123456", name="w")), untested=True)


def test_scenarios_that_people_add_survive():
    _, scenarios = exported_prune()
    scenarios.write_text(text := scenarios.read_text() + BY_HAND)
    assert cli("test", "workflows").stdout == "7 passed, 0 failed\n"
    assert exported_prune()[1].read_text() == text
    mock.command("backups list", json=[{"id": 2}])
    export(run(PRUNE))
    assert scenarios.read_text() != text and BY_HAND in scenarios.read_text()
    assert cli("test", "workflows").stdout == "7 passed, 0 failed\n"


def test_changing_one_command_fails_all_four_checks(project, lobster):
    path, _ = exported_prune()
    notebook = save_notebook(project, f"%%lobster job\n{PRUNE}", "%lobster export job")
    checks = [
        ["lobster-nb", "test", path],
        ["lobster-nb", "test", "--on", "lobster", "workflows"],
        ["pytest", "-n", "2", "workflows"],
        ["lobster-nb", "export", "--check", notebook],
    ]
    assert [command(*check).returncode for check in checks] == [0] * 4
    path.write_text(path.read_text().replace("backups delete", "backups purge"))
    for done in (command(*check) for check in checks):
        assert (
            done.returncode == 1
            and "backups purge" in done.stdout
            and "backups delete" in done.stdout
        )


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("$rank.stdout", "$scan.stdout", "stdin"),
        ('"nightly"', '"weekly"', '+  "VAULT": "weekly"'),
        ("删除这些备份", "Go", "The prompt differs at gate"),
        ("condition: $review.approved", "condition: false", "The calls differ"),
        ("delete --json", "delete --json | rev", "The result differs"),
        ('"$LOBSTER_ARG_KEEPDAYS"', "$keepDays", "--older-than 30"),
    ],
)
def test_other_changes_fail_too(old, new, expected):
    path, _ = exported_prune()
    path.write_text(path.read_text().replace(old, new))
    done = cli("test", path)
    assert done.returncode == 1 and expected in done.stdout


def test_drift_is_judged_on_the_cell_as_typed(shell, project):
    cell = "\n%%lobster job\n\nsteps:\n  - id: a\n    run: |\n      cat <<E\n         \n      >>> x\n      E\n\n"
    shell.ipython.run_cell(cell)
    shell.run("%lobster export job other/place.lobster")
    notebook = save_notebook(project, cell, "%lobster export job other/place.lobster")
    assert cli("export", "--check", notebook).stdout == "1 export checked, none drifted.\n"
    (project.root / "other/place.lobster").unlink()
    assert "is missing" in cli("export", "--check", "notebooks").stdout


@pytest.mark.parametrize(
    "items", [[], [1], ["a", "b"], [[1, 2]], [[], [3]], [{"prompt": "no"}], [None]]
)
def test_an_inline_pipeline_exports_with_the_same_items_and_result(project, lobster, items):
    project.program("list", f"echo '{json.dumps(items)}'")
    pipeline = (
        "list --json | table | approve --prompt '确认？' | exec --json --stdin json cat | approve"
    )
    ours = run(pipeline, real=True)
    first = ours.envelope["requiresApproval"]
    second = ours.approve().gate.items
    paused = run_file(lobster, export(ours.approve(), "workflows/w.lobster"))
    for key in ("prompt", "items", "preview"):
        assert paused["requiresApproval"].get(key) == first.get(key)
    paused = approve(lobster, paused)
    assert paused["requiresApproval"]["items"] == second == items
    assert approve(lobster, paused)["output"] == ours.output == items


@pytest.mark.parametrize(
    "source",
    [
        "exec seq 1500 | ask --subject-from-stdin | pick decision",
        "exec tool one | approve | llm.invoke --prompt p | approve | head --n 0",
        steps("./scripts/x.sh a | tool", "python3 x.py; date +%s%N", "cat data.txt"),
        steps({"run": "tool", "on_error": "continue"}, {"run": "tool", "stdin": "$a.errorMessage"}),
        steps({"parallel": {"branches": [{"id": n, "run": f"tool {n}"} for n in "xyz"]}}),
        steps(
            {"parallel": {"wait": "any", "branches": [{"id": n, "run": f"tool {n}"} for n in "xy"]}}
        ),
        steps({"workflow": "child.lobster"}, {"pipeline": "diff.last --key k", "stdin": "$a.json"}),
        steps(
            {"approval": {"required_approver": "lead"}}, {"run": "tool $HOME", "cwd": "workflows"}
        )
        + "  # lobster-nb: ignore gate-needs-a-name",
        steps(
            """openclaw.invoke --tool llm-task --action json --args-json '{"prompt": "Hi"}'""",
            {"tool": "llm-task", "args": {"prompt": "Count."}, "stdin": "$a.json"},
        ),
    ],
)
def test_scenarios_replay_on_real_lobster_without_touching_a_tool(
    project, lobster, export_unverified, source
):
    for name in ("tool", "./scripts/x.sh", "python3"):
        project.program(name, 'echo real >>"$HOME/calls.log"')
        mock.command(name, json=[{"to": "x"}])
    mock.llm(json={"n": 1})
    project.write("data.txt", "data")
    project.write("workflows/child.lobster", steps("tool child"))
    export_unverified(run(source), "workflows/w.lobster")
    done = cli("test", "--on", "lobster", "workflows/w.lobster")
    assert " passed, 0 failed on Lobster 2026.9.16" in done.stdout, done.stdout
    assert project.take_log() == [] and not project.state.exists()


def test_what_cannot_be_intercepted_is_not_run_on_lobster(project, lobster):
    project.program("tool", 'echo real >>"$HOME/calls.log"')
    mock.step("whole")
    export(run(steps({"id": "whole", "pipeline": "exec tool"}, name="w")))
    done = cli("test", "--on", "lobster", "workflows")
    assert "0 passed, 0 failed, 2 not verified" in done.stdout and project.take_log() == []


def test_a_difference_on_lobster_refuses_the_export(lobster):
    with pytest.raises(LobsterError, match=r"Lobster 2026\.9\.16 differs"):
        export(run("commands.list | head --n 1 | pick description"), "workflows/w.lobster")
    assert os.listdir("workflows") == []


def test_verification_stays_out_of_what_nbval_compares(shell, lobster, monkeypatch):
    shell.run("%%lobster job\nexec seq 2")
    verified = shell.run("%lobster export job")
    monkeypatch.setenv("PATH", os.defpath)
    unverified = shell.run("%lobster export job")
    assert "verified on Lobster 2026.9.16" in verified.live_html
    assert "Could not verify" in unverified.live_html
    assert (verified.text, verified.html) == (unverified.text, unverified.html)
    assert '{"action": "run", "pipeline": "workflows/job.lobster"}' in verified.text


@pytest.mark.parametrize("sample", sorted((REPOSITORY / "tests/data/formats").glob("export-v*")))
def test_every_released_export_format_replays_and_is_known_as_ours(sample):
    shutil.copytree(sample, "workflows", dirs_exist_ok=True)
    assert cli("test", "workflows").stdout == "9 passed, 0 failed\n"
    stored = yaml.safe_load(exported_prune()[1].read_text())
    assert [each["name"] for each in stored["cases"]] == ["default"] and "scenarios" not in stored
    assert cli("test", "workflows/prune-backups.lobster").stdout == "5 passed, 0 failed\n"


@pytest.mark.parametrize("show", ["jq 'map(.id)'", "jq -r '\"Mail \\(.[].id)\"'"])
def test_a_change_in_what_the_approver_sees_fails_here_and_on_lobster(
    lobster, export_unverified, show
):
    mock.command("inbox", json=[{"id": 1, "size": 2}])
    gate = {"run": show, "stdin": "$a.stdout", "approval": True}
    text = "# lobster-nb: ignore gate-without-items\n" + steps(
        "inbox list", gate, "inbox clear", name="w"
    )
    path = export_unverified(run(text))
    assert path.with_name("w.snapshot.yaml").read_text().count("gate: b") == 1
    path.write_text(path.read_text().replace(".id", ".size"))
    for options in ([], ["--on", "lobster"]):
        done = cli("test", *options, str(path))
        assert done.returncode == 1 and "The gates differ" in done.stdout


def test_an_alias_in_a_version_1_file_keeps_its_value_when_the_anchor_goes():
    shutil.copytree(REPOSITORY / "tests/data/formats/export-v1", "workflows", dirs_exist_ok=True)
    path = Path("workflows/prune-backups.scenarios.yaml")
    path.write_text(
        path.read_text() + "  - {name: mine, calls: [*scan], expect: {status: error}}\n"
    )
    before = yaml.safe_load(path.read_text())["scenarios"][-1]
    exported_prune()
    assert "&scan" not in path.read_text()
    assert yaml.safe_load(path.read_text())["scenarios"][-1] == before
