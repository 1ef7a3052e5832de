"""Reports lead with what the author must know, and say it once."""

import json
import re
import shlex

import pytest
from support import steps
from support.in_process import cli

from lobster_nb import mock
from lobster_nb.phrases import first_sentence, word_difference
from lobster_nb.tools.mocked.mock_responder import is_near_request

FILE = "workflows/job.lobster"
PROMPT = "Sort these mails by how urgent they are, and reply with one label for each of them."
TEXT = f"""\
steps:
  - {{id: mails, run: inbox list}}
  - {{id: ask, tool: llm-task, action: json, args: {{prompt: "{PROMPT}"}}}}
  - {{id: ok, approval: Pay?, stdin: $mails.json}}
  - {{id: pay, run: bank pay, when: $ok.approved}}
"""


@pytest.fixture
def exported(shell):
    mock.command("inbox list", json=[1])
    mock.llm("ask", json={"label": "x"})
    mock.command("bank pay", guarded=True)
    shell.run(f"%%lobster job\n{TEXT}")
    return shell.run("%lobster export job")


def edit(project, old, new):
    project.write(FILE, (project.root / FILE).read_text().replace(old, new))


def advised(said):
    return shlex.split(re.search(r"run `lobster-nb (.*?)`", said)[1])


def test_one_cause_is_shown_once_and_its_way_out_works(exported, project):
    edit(project, "urgent", "important")
    said = cli("test", "workflows").stdout
    assert said.count("[-urgent-]{+important+}") == 1 and len(said.splitlines()) == 7
    assert "The same on 3 more paths: " in said
    assert cli("test", "workflows", "--trace").stdout.count("{+important+}") == 4
    scenarios = json.loads(cli("test", "workflows", "--format", "json").stdout)["scenarios"]
    assert sum("{+important+}" in each["detail"] for each in scenarios) == 4

    assert "default | 4 changed at step `ask` | approve ok; " in cli(*advised(said)).stdout
    assert cli("test", "workflows").returncode == 0


def test_an_inserted_step_gives_its_mock_and_no_consequences(exported, project):
    edit(project, "  - {id: ok", "  - {id: log, run: audit log}\n  - {id: ok")
    said = cli("test", "workflows").stdout
    [line] = re.findall(r"mock\.command.*", said)
    assert "warning:" not in said and "3 warnings" in said
    assert "\nwarning: " in "\n" + cli("test", "workflows", "--trace").stdout
    project.write("FILE.py", f"from lobster_nb import mock\n{line}")
    assert cli(*advised(said)).returncode == cli("test", "workflows").returncode == 0


def test_an_update_is_not_advised_beside_a_problem(exported, project):
    edit(project, "approval: Pay?", "run: cat")
    said = cli("test", "workflows").stdout
    assert said.index("[unknown-field]") < said.index("The gates differ") and "--update" not in said


def test_a_first_update_that_lacks_a_mock_says_only_that(project):
    project.write(FILE, steps("inbox list", "notify"))
    project.write("mocks.py", "from lobster_nb import mock\nmock.command('inbox list')")
    words = "test", FILE, "--update", "--mocks", "mocks.py"
    lines = cli(*words).stdout.splitlines()
    assert len(lines) == 5 and lines[2].strip().startswith('mock.command("notify"')
    assert "Runs with nobody asked" in cli(*words, "--trace").stdout


def test_an_export_starts_with_what_changed_and_saves_none_of_it(exported, shell):
    def is_open(html):
        return 'lnb-fold" open' in html

    again = shell.run("%lobster export job")
    assert is_open(exported.live_html) and not is_open(again.live_html)
    assert "No scenario changed" in again.live_html

    shell.run(f"%%lobster job\n{TEXT.replace('urgent', 'important')}")
    changed = shell.run("%lobster export job")
    assert changed.live_html.index("4 changed at step") < changed.live_html.index("OpenClaw")
    assert not is_open(changed.live_html)
    assert exported.html == again.html == changed.html and exported.text == changed.text

    shell.run(f"%%lobster job\n{TEXT.replace('bank pay', 'bank pay | jq .')}")
    assert is_open(shell.run("%lobster export job").live_html)


def test_a_failed_test_raises_one_line_and_marks_the_words(exported, shell):
    shell.run(f"%%lobster job\n{TEXT.replace('urgent', '<b>')}")
    failed = shell.attempt("%lobster test job")
    assert str(failed.error) == "The test of job found 1 problem. See the report above."
    assert "<del>urgent</del><ins>&lt;b&gt;</ins>" in failed.html


def test_a_step_has_its_cells_line_in_every_case(exported, shell):
    shell.run(f"%%lobster job\n{TEXT}  - {{id: tell, run: notify}}")
    lines = re.findall(r"[\w./]+, line \d+", shell.attempt("%lobster test job").text)
    assert len(lines) > 1 and set(lines) == {"cell, line 7"}


def test_a_guard_that_another_case_checked_is_not_reported(shell):
    mock.sandbox()
    mock.guard("touch")
    script = "if list | grep -q 1; then touch paid; fi"
    text = steps({"approval": "Go?"}, {"run": script, "when": "$a.approved"})
    for case, items in (("some", [1]), ("none", [])):
        mock.command("list", json=items)
        shell.run(f"%%lobster job\n{text}")
        done = shell.run(f"%lobster export job --case {case}")
    assert "guard" not in done.text
    assert "warning" not in shell.run("%lobster test job").text
    assert "warning" not in cli("test", "workflows").stdout


@pytest.mark.parametrize(
    ("before", "after", "shown"),
    [
        ("a b c", "a x y c", "  a [-b-]{+x y+} c"),
        ("one\ntwo", "one two", "  one[-↵-]{+ +}two"),
        ("请按紧急程度排序", "请按重要程度排序", "  请按[-紧急-]{+重要+}程度排序"),
        (
            "A b c d e f g h i j k l m N",
            "Z b c d e f g h i j k l m Y",
            "  [-A-]{+Z+} b c d e f …\n  … i j k l m [-N-]{+Y+}",
        ),
    ],
)
def test_a_diff_of_words(before, after, shown):
    assert word_difference(before, after) == shown


def test_a_first_sentence_is_whole():
    assert first_sentence("`cp a. b` is not mocked. Add:\n  mock") == "`cp a. b` is not mocked."
    assert first_sentence("The result differs:\n--- expected") == "The result differs."


@pytest.mark.parametrize(
    ("made", "is_near"),
    [
        ("GET https://api.shop.test/v1/order", True),
        ("POST https://api.shop.test/v1/orders?x=1", True),
        ("GET https://api.shops.test/v1/orders", True),
        ("GET https://api.shop.test/v1/users", False),
        ("GET https://api.mail.test/v1/orders", False),
        ("POST https://api.shop.test/v2/orders", False),
    ],
)
def test_only_a_slip_makes_a_request_near(made, is_near):
    assert is_near_request("GET https://api.shop.test/v1/orders", made) == is_near
