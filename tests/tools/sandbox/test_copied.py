"""The copied level. Every file that a step aims at is the test's own."""

import pytest
from support import steps

from lobster_nb import LobsterError, mock, run


def stdout_of(script, **fields):
    return run(steps({"run": script, **fields})).steps["a"].stdout


def bytes_below(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_both_levels_report_the_same_files_and_change_none(either_level):
    project = either_level
    project.write("kept.txt", "one\n")
    project.write("same.txt", "x")
    project.write("old/deep/gone.txt", "x")
    (project.home / "real").write_text("left alone")
    before = bytes_below(project.root.parent)
    mock.sandbox(
        files={"in/订单.csv": "7\n", "~/.rc": "8\n"}, setup="mkdir out; cat in/* ~/.rc >made"
    )
    mock.allow("mkdir", "mktemp", "rm", "touch", ">")
    first = 'cat made >out/new; echo two >>kept.txt; touch same.txt; echo 1 >~/note; : >"$(mktemp)"'
    paused = run(steps(first, {"approval": True}, "rm -r old ~/.rc; cat out/new"))
    note, settings = str(project.home / "note"), str(project.home / ".rc")
    assert paused.files == {"kept.txt": "changed", "out/new": "added", note: "added"}
    done = paused.approve()
    assert done.steps["c"].stdout == "7\n8\n"
    assert done.steps["c"].files == {"old/deep/gone.txt": "deleted", settings: "deleted"}
    texts = [done.read_text(name) for name in ("kept.txt", "~/note", "~/real")]
    assert texts == ["one\ntwo\n", "1\n", "left alone"]
    with pytest.raises(LobsterError, match="Cannot read"):
        done.read_text("old/deep/gone.txt")
    assert bytes_below(project.root.parent) == before
    assert stdout_of("cat kept.txt") == "one\n"
