"""`test --update --fix`, and the same repair in a notebook."""

import json

import pytest
from support import approve, run_file
from support.in_process import cli

from lobster_nb.language.export_header import with_header

TEXT = "Dear all,\nit's done\n"
SEND = "  # Only now\n  - id: send\n    run: cat\n    stdin: $review.stdout\n    when: $review.approved\n"
GATE = """\
  # Ask first
  - id: review
    run: draft weekly  # plain text
    approval:
      prompt: Send it?  # the question
"""
FLOW = f"steps:\n{GATE}{SEND}"
MOCKS = f"from lobster_nb import mock\nmock.command('draft', stdout={TEXT!r})\n"


@pytest.fixture(autouse=True)
def mocks(project):
    project.program("draft", 'printf "Dear all,\\nit\'s done\\n"')
    return project.write("mocks.py", MOCKS)


def fix(path, *more):
    return cli("test", path, "--mocks", "mocks.py", "--update", "--fix", *more)


def assert_shows_its_text(lobster, path):
    paused = run_file(lobster, path)
    assert paused["requiresApproval"]["items"] == [TEXT]
    assert paused["requiresApproval"]["prompt"] == "Send it?"
    assert approve(lobster, paused)["output"] == [TEXT]


@pytest.mark.parametrize(
    "gate",
    [
        GATE,
        "  - approval: Send it?\n    id: review\n    when: true\n    run: |\n      draft\n\n",
        "  - {id: review, run: draft, approval: required, prompt: 'Send it?'}\n",
        "  - {id: a, run: draft}\n  - {id: review, stdin: $a.stdout, approval: 'Send it?'}\n",
        "  - id: review\n    run: draft\n    approval:\n      items: []\n      prompt: Send it?\n",
        "  - id: review\n    run: draft | approve --prompt 'Send it?'\n",
        f"  - id: review\n    run: draft\n    approval:\n      prompt: Send it?\n      preview: {json.dumps(TEXT)}\n",
    ],
)
def test_the_approver_sees_the_text_on_lobster(project, lobster, gate):
    path = project.write("w.lobster", f"steps:\n{gate}{SEND}")
    done = fix(path)
    assert done.returncode == 0, done.stdout
    assert cli("test", path).returncode == 0
    assert_shows_its_text(lobster, path)


def test_it_shows_its_changes_and_keeps_comments_bom_and_line_ends(project):
    path = project.write("w.lobster", "")
    path.write_bytes(f"\ufeff{FLOW}".replace("\n", "\r\n").encode())
    assert "`test --update --fix` repairs it" in cli("test", path, "--mocks", "mocks.py").stdout
    said = fix(path).stdout
    assert "repaired w.lobster" in said and "+    pipeline: head" in said
    added = "  - id: review\n    stdin: $review_text.stdout\n    pipeline: head\n    approval:"
    meant = FLOW.replace("id: review", "id: review_text").replace("    approval:", added)
    assert path.read_bytes() == f"\ufeff{meant}".replace("\n", "\r\n").encode()
    assert "repaired" not in fix(path).stdout


def test_a_step_that_is_mocked_whole_keeps_its_id(project, lobster):
    project.write("mocks.py", MOCKS.replace("command('draft'", "step('review'"))
    path = project.write("w.lobster", FLOW)
    [report] = json.loads(fix(path, "--format", "json").stdout)["reports"]
    assert "+    when: $review_approval.approved" in report["repairs"]
    assert_shows_its_text(lobster, path)


def test_a_json_file_stays_json(project, lobster):
    gate = {"id": "review", "run": "draft", "approval": "Send it?"}
    send = {"id": "send", "run": "cat", "stdin": "$review.stdout", "when": "$review.approved"}
    path = project.write("w.json", json.dumps({"steps": [gate, send]}, indent=2))
    assert fix(path).returncode == 0 and len(json.loads(path.read_text())["steps"]) == 3
    assert_shows_its_text(lobster, path)


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (FLOW.replace("run: cat", "run: not-mocked"), "would still fail"),
        (with_header(FLOW, None), "is an export"),
        (f"steps:\n{GATE}", "rejecting stops nothing"),
        (FLOW.replace("    approval:", "    on_error: continue\n    approval:"), "has no `items`"),
    ],
)
def test_nothing_is_written(project, text, reason):
    path = project.write("flows/w.lobster", text)
    done = fix(path)
    assert done.returncode == 1 and reason in done.stdout
    assert path.read_text() == text and list(path.parent.iterdir()) == [path]


def test_a_paused_run_holds_the_repair_back(project, lobster):
    path = project.write("w.lobster", FLOW)
    run_file(lobster, path)
    assert "what a paused run does" in fix(path).stdout and path.read_text() == FLOW
    assert fix(path, "--overwrite").returncode == 0 and path.read_text() != FLOW


@pytest.mark.parametrize("words", ["--fix", "--update --overwrite", "--update --fix --real-step a"])
def test_options_that_do_not_fit_are_refused(project, words):
    done = cli("test", project.write("w.lobster", FLOW), *words.split())
    assert done.returncode == 2 and "--fix" in done.stderr


def test_a_cell_is_repaired_in_a_new_one(shell):
    cells = []
    shell.ipython.set_next_input = lambda text, replace=False: cells.append(text)
    shell.run(MOCKS)
    assert "%lobster test --fix NAME" in shell.run(f"%%lobster job\n{FLOW}").text
    assert "in a new cell" in shell.run("%lobster test --fix job").text
    shell.run(*cells)
    assert shell.variables["job"].gate.items == [TEXT]
    shell.run("%lobster test --fix job")
    assert len(cells) == 1


@pytest.mark.parametrize("mock", ["command('draft'", "step('review'"])
def test_a_stored_case_is_enough(project, mock):
    project.write("mocks.py", MOCKS.replace("command('draft'", mock))
    path = project.write("w.lobster", f"# lobster-nb: ignore gate-without-items\n{FLOW}")
    done = fix(path)
    assert done.returncode == 0 and "repaired" not in done.stdout
    path.write_text(FLOW)
    done = cli("test", path, "--update", "--fix")
    assert done.returncode == 0 and "repaired" in done.stdout, done.stdout
