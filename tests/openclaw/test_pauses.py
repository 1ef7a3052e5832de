"""An edit must not derail a run that real Lobster has paused."""

import json
import re

import pytest
from support import cli, envelope

import lobster_nb
from lobster_nb.errors import LobsterError
from lobster_nb.openclaw.pauses import derailed_runs

LIST = "  - {id: list, run: echo list}\n"
REVIEW = "  - {id: review, approval: Delete?}\n"
BACKUP = "  - {id: backup, run: echo backup, when: $review.approved}\n"
DELETE = "  - {id: delete, run: echo delete, when: $review.approved}\n"
TEXT = f"args: {{days: {{default: 7}}}}\nsteps:\n{LIST}{REVIEW}{BACKUP}{DELETE}"
PATH = "workflows/prune.lobster"


def pause(lobster):
    assert envelope(lobster, "run", "--mode", "tool", "--file", PATH)["status"].startswith("needs_")


def export(text, **options):
    return lobster_nb.export(lobster_nb.run(text), PATH, untested=True, **options)


def cancel_as_advised(lobster, message):
    words = re.search(r"Cancel it with: lobster (.*)", message)[1].split()
    assert envelope(lobster, *words)["status"] == "cancelled"


def test_only_an_edit_that_can_change_the_resume_counts(project, lobster):
    path = project.write(PATH, TEXT)
    pause(lobster)
    project.write(project.state / "workflow_resume_damaged.json", "{")
    for old, new in [
        ("steps:", "# why\nname: prune\nsteps:"),
        ("echo list", "echo other"),
        ("id: list", "id: find"),
        ("Delete?", "Really?"),
        ("default: 7", "default: 8"),
        ("run: echo backup, when", "command: 'echo backup', condition"),
    ]:
        assert derailed_runs(path, TEXT.replace(old, new)) == "", new
    for old, new, said in [
        (LIST, "", "skip `backup`"),
        (LIST, LIST + LIST.replace("list", "more"), "run `review` again"),
        ("review", "ask", "not find the step `review`"),
        ("echo delete", "echo all", "step `delete`"),
        (DELETE, "", "which steps"),
        (BACKUP + DELETE, DELETE + BACKUP, "which steps"),
        ("steps:", "env: {A: b}\nsteps:", "`env`"),
        ("steps:", "cwd: sub\nsteps:", "`cwd`"),
        ("steps:", "cost_limit: {max_usd: 1}\nsteps:", "`cost_limit`"),
        ("{days:", "{all: {default: true}, days:", "arg `all`"),
        ("steps:", "stops:", "cannot load"),
    ]:
        assert said in derailed_runs(path, TEXT.replace(old, new)), new
    assert derailed_runs(path.with_name("other.lobster"), TEXT.replace(LIST, "")) == ""
    link = path.with_name("link.lobster")
    link.symlink_to(path)
    assert derailed_runs(link, TEXT.replace(LIST, ""))


def test_an_export_waits_until_the_pause_is_answered(project, lobster):
    export(TEXT)
    pause(lobster)
    path = export(TEXT.replace("echo list", "echo other"))
    before = path.read_text()
    with pytest.raises(LobsterError, match="would skip `backup`") as refused:
        export(TEXT.replace(LIST, ""))
    assert path.read_text() == before
    token = re.search(r"--token (\S+)", str(refused.value))[1]
    assert envelope(lobster, "resume", "--token", token, "--approve", "yes")["status"] == "ok"
    assert "id: list" not in export(TEXT.replace(LIST, "")).read_text()


def test_doctor_reports_an_overwritten_pause_until_the_steps_are_back(project, lobster, capsys):
    export(TEXT)
    pause(lobster)
    assert "and fits the file" in cli("doctor", "--workflow", PATH).stdout
    export(TEXT.replace(LIST, ""), overwrite=True)
    assert "changed what a paused run does" in capsys.readouterr().err
    done = cli("doctor", "--workflow", PATH)
    assert done.returncode == 1 and "would skip `backup`" in done.stdout
    export(TEXT)
    done = cli("doctor", "--workflow", PATH)
    assert done.returncode == 0 and "The file is newer" in done.stdout
    project.write(
        PATH,
        TEXT.replace("id: list", "id: find").replace("echo delete", "cat, stdin: $find.stdout"),
    )
    done = cli("doctor", "--workflow", PATH)
    assert done.returncode == 1 and "no result of `find`" in done.stdout
    cancel_as_advised(lobster, done.stdout)
    assert "paused" not in cli("doctor", "--workflow", PATH).stdout


@pytest.mark.parametrize(
    "gate", ["input: {prompt: Who?, responseSchema: {type: object}}", "pipeline: ask --prompt Who"]
)
def test_a_pause_for_input(project, lobster, gate):
    text = f"steps:\n{LIST}  - {{id: who, {gate}}}\n  - {{id: greet, run: echo hi}}\n"
    path = project.write(PATH, text)
    pause(lobster)
    assert derailed_runs(path, text.replace("echo list", "echo other")) == ""
    assert "would fail" in derailed_runs(path, text.replace(gate, "run: echo me"))
    cancel_as_advised(lobster, derailed_runs(path, text.replace(LIST, "")))
    assert derailed_runs(path, text.replace(LIST, "")) == ""


def test_lint_fix_leaves_the_paused_file_and_repairs_the_others(project, lobster, shell):
    text = TEXT.replace("run: echo delete", "pipeline: echo delete")
    path, other = project.write(PATH, text), project.write("workflows/zone.lobster", text)
    pause(lobster)
    done = cli("lint", "--fix", "--format", "json", "workflows")
    refusals = [each for each in json.loads(done.stdout) if each["rule"] == "paused-run"]
    assert done.returncode == 1 and [each["path"] for each in refusals] == [PATH]
    assert path.read_text() == text != other.read_text()
    assert "Cancel it with" in shell.run(f"%lobster lint --fix {PATH}").text
    assert "Repaired" in cli("lint", "--fix", "--overwrite", PATH).stdout
    assert path.read_text() == other.read_text()
