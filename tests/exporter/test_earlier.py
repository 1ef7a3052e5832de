"""A second export, over files that a person has worked on."""

import difflib
import re
import shutil
from pathlib import Path

import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from support import REPOSITORY, cli, steps

from lobster_nb import LobsterError, export, mock, run
from lobster_nb.scenarios.format import read_scenarios
from lobster_nb.testing.paths import names_in
from lobster_nb.testing.stored import read_tests

pytestmark = pytest.mark.usefixtures("project")
FILE = Path("workflows/w.scenarios.yaml")
SNAPSHOT = Path("workflows/w.snapshot.yaml")
MINE = """
scenarios:
  # Mine.
  - name: mine   # on its line
    calls: [{command: list, exit_code: 3}]
    expect: {status: error}
"""
ANCHORED = """\
  - name: first
    calls:
      - &a {command: list, exit_code: 3}
    expect: {status: error}

  - name: second
    calls: [*a]
    expect: {status: error}
"""


def exported(last="pay", reply=1, **options):
    mock.command("list", json=[reply, "# no comment"])
    mock.command("pay")
    fields = ["list", {"approval": "Go?"}]
    if last:
        fields.append({"run": last, "when": "$b.approved"})
    export(run(steps(*fields, name="w")), **options)
    return FILE.read_bytes().decode()


def names():
    return names_in(read_tests(FILE))


@pytest.mark.parametrize("saved", [str, lambda text: "\ufeff" + text.replace("\n", "\r\n")])
def test_comments_and_descriptions_outlive_a_rewrite_and_a_removal(saved):
    text = exported().replace("cases:\n", "description: 文件\ncases: # key\n")
    noted = "    # inside\n    description: 说明\n    replies: # end\n"
    text = text.replace("    replies:\n", noted)
    FILE.write_text(edited := saved(f"# top\n{text}{MINE}# last"))
    assert exported() == edited
    for last in ("pay more", None):
        text = exported(last, reply=2)
        assert [text.count(each) for each in ("# inside", "# end", "说明")] == [1] * 3
        assert text.startswith(saved("# top\n")) and "# key" in text and "文件" in text
        assert saved(MINE + "# last\n").lstrip("\ufeff") in text
        assert exported(last, reply=2) == text
    assert cli("test", "workflows").returncode == 0


@pytest.mark.parametrize("first", ["    replies:", "  - name: default", "# The cases"])
def test_commented_out_cases_stay_and_fresh_ones_are_written(first):
    text, before = exported(), names()
    at = text.index(first)
    commented = "".join(f"# {line}\n" for line in text[at:].splitlines())
    FILE.write_text(text[:at] + commented)
    text = exported()
    lines = {line.strip() for line in text.splitlines()}
    assert {line.strip() for line in commented.splitlines()} <= lines
    assert names() == before and exported() == text


@pytest.mark.parametrize("comment", ["# {}", "#{}", "  # {}"])
def test_the_scenario_that_holds_the_anchors_can_be_commented_out(comment):
    exported()
    before = names()
    text = f"version: 1\nworkflow: w.lobster\nscenarios:\n{ANCHORED}"
    first = ANCHORED[: ANCHORED.index("\n\n")]
    lines = first.splitlines()
    if comment.startswith(" "):
        lines = [line[2:] for line in lines]
    commented = "\n".join(map(comment.format, lines))
    FILE.write_text(text.replace(first, commented))
    text = exported()
    assert "&a" in commented and commented in text and names() == [*before, "second"]
    assert exported() == text and cli("test", "workflows").returncode == 0


@settings(max_examples=15, phases=[Phase.generate])
@given(st.lists(st.tuples(st.integers(0, 200), st.sampled_from(["", "  ", " " * 8, None]))))
def test_comments_anywhere_survive_and_a_further_export_changes_nothing(places):
    FILE.unlink(missing_ok=True)
    lines = (exported() + MINE).splitlines()
    comments = [f"# note {number} &a *a." for number in range(len(places))]
    for comment, (at, indent) in zip(comments, places, strict=True):
        if indent is None:
            lines[at % len(lines)] += f" {comment}"
        else:
            lines.insert(at % len(lines), indent + comment)
    FILE.write_text("\n".join(lines))
    for last in ("pay more", None, "pay"):
        text = exported(last, reply=last)
        assert all(text.count(comment) == 1 for comment in comments)
        assert "mine" in names() and not any("(generated)" in name for name in names())
        assert exported(last, reply=last) == text


def test_a_case_is_replaced_in_its_place():
    first = "cases:\n  - {name: zero, replies: [{command: list, json: []}, {command: pay}]}\n"
    FILE.write_text(exported().replace("cases:\n", first) + MINE)
    text = exported(reply=2, case="default")
    assert first in text and MINE in text
    assert [(each.name, each.replies[0].value[:1]) for each in read_scenarios(FILE).cases] == [
        ("zero", []),
        ("default", [2]),
    ]


def test_a_scenario_with_a_paths_name_is_replayed_and_the_path_joins_it(capsys):
    FILE.write_text(exported() + MINE.replace("mine", "approve b").replace("error", "ok"))
    text = exported(reply=2)
    assert {"approve b", "approve b (generated)"} <= set(names())
    assert 'The kept scenario "approve b" fails' in capsys.readouterr().err
    assert cli("test", "workflows").stdout.endswith(" 1 failed\n")
    assert exported(reply=2) == text


def older_file(edit):
    """A file of version 4 with this edit, updated twice with other data."""
    shutil.copytree(REPOSITORY / "tests/data/formats/scenarios-v4", "workflows", dirs_exist_ok=True)
    path, texts = Path("workflows/tally.scenarios.yaml"), set()
    path.write_text(edit(path.read_text()))
    mock.command("orders list", json=[{"total": 7}])
    for _ in range(2):
        said = cli("test", "workflows", "--update", "--case", "default").stdout
        texts.add(path.read_text())
    assert len(texts) == 1 and "version: 5" in path.read_text(), said
    return path, said


def test_a_name_keeps_its_meaning_when_the_case_gets_other_data():
    own = "  - {name: mine, uses: default, calls: [fetch], expect: {status: error}}\n"
    path, _ = older_file(lambda text: text + own)
    stored = read_scenarios(path)
    assert own in path.read_text()
    assert stored.scenarios[-1].calls[0].value == [{"total": 40}]
    assert stored.cases[0].replies[0].value == [{"total": 7}]


def test_an_edit_of_the_shared_block_is_kept_and_replayed():
    path, said = older_file(lambda text: text.replace("Send it?", "Edited?"))
    assert "Edited?" in path.read_text()
    assert {"approve review", "approve review (generated)"} <= set(names_in(read_tests(path)))
    assert "FAILED workflows/tally.lobster: approve review\n" in said


def test_a_one_word_change_to_a_command_changes_at_most_five_lines():
    before, after = (
        (exported(last) + SNAPSHOT.read_text()).splitlines() for last in ("pay now", "pay later")
    )
    changed = [line for line in difflib.ndiff(before, after) if line[0] in "+-"]
    assert len(changed) <= 5 and any("pay later" in line for line in changed)


@pytest.mark.parametrize(
    "listed",
    [
        "[{name: mine, expect: {status: error}}] # note",
        "\n- {name: mine, expect: {status: error}} # note",
    ],
)
def test_a_version_1_file_in_another_layout_keeps_its_scenarios(project, listed):
    project.write(str(FILE), f"version: 1\nscenarios: {listed}\nworkflow: w.lobster\n")
    text = exported()
    assert {"mine", "approve b"} <= set(names()) and "# note" in text and "version: 5" in text
    assert exported() == text and all(each.exact for each in read_scenarios(FILE).scenarios)


@pytest.mark.parametrize("typo", [MINE.replace("expect", "expcet"), MINE.replace("}]", "}")])
def test_a_typo_is_refused_with_its_place_even_with_overwrite(typo):
    FILE.write_text(text := exported() + typo)
    with pytest.raises(LobsterError, match=r"w\.scenarios\.yaml\D+\d+"):
        exported(reply=2, overwrite=True)
    assert FILE.read_text() == text


def test_an_untested_export_names_the_scenarios_that_it_makes_stale(capsys):
    text = exported()
    assert exported("pay more", untested=True) == text
    said = capsys.readouterr().err
    assert "was not updated" in said and '"approve b" fails' in said and "reject b" not in said


def test_an_export_names_what_it_added_changed_and_removed(capsys):
    exported(None)
    exported()
    said = capsys.readouterr().err
    assert said.splitlines() == [
        "case    | change                | paths",
        "default | 1 changed at step `c` | approve b",
        "default | 1 added               | approve b, c fails",
    ]
    exported(None)
    assert re.search(r"1 removed +\| approve b, c fails", capsys.readouterr().err)
    exported(None)
    assert capsys.readouterr().err == ""


def test_the_changes_stay_out_of_what_nbval_compares(shell):
    for last in (2, 3):
        shell.run(f"%%lobster job\nexec seq {last}")
        changed = shell.run("%lobster export job")
    same = shell.run("%lobster export job")
    assert "1 changed" in changed.live_html and "1 changed" not in same.live_html
    assert (changed.text, changed.html) == (same.text, same.html)


def test_another_workflow_of_the_same_name_does_not_replace_an_export(shell, project):
    shell.run("%%lobster one\n" + steps("echo one", name="w"))
    shell.run("%lobster export one")
    before = (project.root / "workflows/w.lobster").read_text()
    shell.run("%%lobster two\n" + steps({"id": "other", "run": "printf two"}, name="w"))
    assert "holds another workflow, from `one`" in str(shell.attempt("%lobster export two").error)
    assert (project.root / "workflows/w.lobster").read_text() == before
    shell.run("%lobster export two --overwrite")


@pytest.mark.parametrize(
    "line", ["job --rael", "--rael job", "--arg job", "--cwd job", "job --arg 'x"]
)
def test_an_older_run_is_not_exported_after_its_cell_failed_to_start(shell, line):
    shell.run("%%lobster job\nexec echo old")
    assert not shell.ipython.run_cell(f"%%lobster {line}\nexec echo new").success
    refused = shell.ipython.run_cell("%lobster export job")
    assert (
        "did not start" in str(refused.error_in_exec) and not Path("workflows/job.lobster").exists()
    )
    shell.run("%%lobster job\nexec echo new")
    shell.run("%lobster export job")
    assert "echo new" in Path("workflows/job.lobster").read_text()
