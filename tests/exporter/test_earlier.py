"""A second export, over files that a person has worked on."""

import difflib
from pathlib import Path

import pytest
import yaml
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from support import cli, steps

from lobster_nb import LobsterError, export, mock, run
from lobster_nb.scenarios.format import read_scenarios

pytestmark = pytest.mark.usefixtures("project")
FILE = Path("workflows/w.scenarios.yaml")
MINE = """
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
    return [each["name"] for each in yaml.safe_load(FILE.read_text())["scenarios"]]


@pytest.mark.parametrize("saved", [str, lambda text: "\ufeff" + text.replace("\n", "\r\n")])
def test_comments_and_descriptions_outlive_a_rewrite_and_a_removal(saved):
    text = exported().replace("scenarios:\n", "description: 文件\nscenarios: # key\n")
    count = text.count("    uses: default\n")
    noted = "    # inside\n    description: 说明\n    uses: default # end\n"
    text = text.replace("    uses: default\n", noted)
    FILE.write_text(edited := saved(f"# top\n{text}{MINE}# last"))
    assert exported() == edited
    for last in ("pay more", None):
        text = exported(last, reply=2)
        assert [text.count(each) for each in ("# inside", "# end", "说明")] == [count] * 3
        assert text.startswith(saved("# top\n")) and "# key" in text and "文件" in text
        assert saved(MINE + "# last\n").lstrip("\ufeff") in text
        assert exported(last, reply=2) == text
    assert cli("test", "workflows").returncode == 0


@pytest.mark.parametrize("first", ["  - name: reject b", "  - name: approve b", "# Replay"])
def test_commented_out_scenarios_stay_and_fresh_ones_are_written(first):
    text, before = exported(), names()
    at = text.index(first)
    commented = "".join(f"# {line}\n" for line in text[at:].splitlines())
    FILE.write_text(text[:at] + commented)
    text = exported()
    assert commented.rstrip() in text and names() == before and exported() == text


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
        if "made to fail" in lines[at % len(lines)]:
            at += 1  # in a block of text, `#` starts no comment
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


def test_scenarios_are_replaced_in_their_place():
    FILE.write_text(exported().replace("\n  - name: reject b", MINE + "\n  - name: reject b"))
    before = names()
    assert MINE in exported(reply=2) and names() == before


def test_an_edited_scenario_is_replayed_and_the_fresh_one_joins_it(capsys):
    FILE.write_text(exported().replace("status: ok", "status: error", 1))
    text = exported(reply=2)
    assert {"approve b", "approve b (generated)"} <= set(names())
    assert 'the kept scenario "approve b" fails' in capsys.readouterr().err
    assert cli("test", "workflows").stdout.endswith(" 1 failed\n")
    assert exported(reply=2) == text


def test_a_name_keeps_its_meaning_when_the_shared_entry_changes():
    own = "  - {name: mine, uses: default, answers: [cancel], calls: [a], expect: {status: cancelled}}\n"
    FILE.write_text(exported() + own)
    text = exported("pay more")
    assert own in text and "default-2" not in text
    text = exported(reply=2)
    replies = {each.name: each.calls[0].value for each in read_scenarios(FILE).scenarios}
    assert (replies["mine"][0], replies["approve b"][0]) == (1, 2)
    FILE.write_text(text.replace(own, ""))
    assert len(yaml.safe_load(exported(reply=2))["shared"]) == 1


def test_an_edit_of_the_shared_block_is_kept_and_replayed(capsys):
    FILE.write_text(exported().replace("command: pay", "command: pay twice"))
    text = exported(reply=2)
    assert "command: pay twice" in text and {"approve b", "approve b (generated)"} <= set(names())
    assert 'the kept scenario "approve b" fails' in capsys.readouterr().err
    assert exported(reply=2) == text


def test_a_one_word_change_to_a_command_changes_at_most_five_lines():
    before, after = (exported(last).splitlines() for last in ("pay now", "pay later"))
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
    assert {"mine", "approve b"} <= set(names()) and "# note" in text and "version: 4" in text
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
    assert 'Added: "approve b, c fails"' in said and 'Changed: "approve b"' in said
    exported(None)
    assert 'Removed: "approve b, c fails"' in capsys.readouterr().err
    exported(None)
    assert capsys.readouterr().err == ""


def test_the_changes_stay_out_of_what_nbval_compares(shell):
    for last in (2, 3):
        shell.run(f"%%lobster job\nexec seq {last}")
        changed = shell.run("%lobster export job")
    same = shell.run("%lobster export job")
    assert "Changed:" in changed.live_html and "Changed:" not in same.live_html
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
