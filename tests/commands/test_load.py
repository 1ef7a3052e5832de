"""A loaded file becomes a cell, and that cell exports back to the file."""

import json
import sys

import pytest
from support import cli, command

TEXT = "# 中文\nname: other\nsteps:\n  - id: a\n    run: echo one\n"


@pytest.fixture
def load(shell):
    """Runs a cell that loads a file, and gives the cell that it wrote."""

    def load(cell):
        written = []
        shell.ipython.set_next_input = lambda text, replace: written.append((text, replace))
        shell.run(cell)
        [(text, load.replaced)] = written
        return text

    return load


@pytest.mark.parametrize(
    "text",
    [
        TEXT,
        "\ufeff" + TEXT.replace("\n", "\r\n"),
        TEXT.replace("\n", "\r\n", 2),
        f"\n\n{TEXT}\n\n",
    ],
    ids=["plain", "bom and crlf", "mixed line ends", "blank ends"],
)
def test_only_what_was_edited_changes(shell, project, load, text):
    path = project.write("team/my flow's #1.lobster", text)
    cell = load('%lobster load "team/my flow\'s #1.lobster"')
    assert load.replaced
    for word in ("one", "two", "three"):
        shell.run(cell.replace("echo one", f"echo {word}"))
        shell.run("%lobster export my_flow_s_1 --untested")
        assert path.read_bytes() == text.replace("one", word).encode()
    assert list((project.root / "workflows").iterdir()) == []


@pytest.mark.parametrize(
    ("name", "text"),
    [("a.yml", TEXT.rstrip() + "  "), ("a.json", '{"steps": [{"id": "a", "run": "echo one"}]}')],
)
def test_an_unchanged_cell_adds_only_scenarios(shell, project, load, name, text):
    path = project.write(name, text)
    shell.run(load(f"%lobster load {name}"))
    shell.run("%lobster export a")
    assert path.read_text() == text
    assert cli("test", "a.scenarios.yaml").returncode == 0


def test_sub_workflows_are_those_beside_the_file(shell, project, load):
    project.write("workflows/child.lobster", TEXT.replace("one", "wrong"))
    project.write("team/child.lobster", TEXT.replace("one", "right"))
    project.write("team/parent.lobster", "steps:\n  - {id: a, workflow: child.lobster}\n")
    shell.run(load("%lobster load team/parent.lobster"))
    assert "right" in str(shell.variables["parent"].output)


def test_a_change_made_meanwhile_is_shown_and_kept(shell, project, load):
    path = project.write("a.lobster", TEXT)
    shell.run(load("%lobster load a.lobster").replace("one", "mine"))
    theirs = TEXT.replace("one", "theirs") + "env:\n  API_TOKEN: k8Jq2mZx91LpQw7v\n"
    path.write_text(theirs)
    error = str(shell.attempt("%lobster export a --untested").error)
    assert "-    run: echo theirs" in error and "+    run: echo mine" in error
    assert "k8Jq2mZx91LpQw7v" not in error and path.read_text() == theirs
    shell.run("%lobster export a --untested --overwrite")
    assert path.read_text() == TEXT.replace("one", "mine")


def test_another_cells_export_is_a_change(shell, project, load):
    project.write("a.lobster", TEXT)
    cell = load("%lobster load a.lobster")
    shell.run(cell.replace("one", "two"))
    shell.run("%lobster export a --untested")
    shell.run(cell.replace("%%lobster a", "%%lobster b"))
    assert "has changed since" in str(shell.attempt("%lobster export b --untested").error)


@pytest.mark.parametrize("is_loaded", [True, False])
def test_the_first_cell_does_not_undo_a_second_cells_export(shell, project, load, is_loaded):
    path = project.root / "workflows/other.lobster"
    shell.run(f"%%lobster first\n{TEXT}")
    shell.run("%lobster export first --untested")
    second = (
        load("%lobster load workflows/other.lobster") if is_loaded else f"%%lobster other\n{TEXT}"
    )
    shell.run(second.replace("echo one", "echo two"))
    shell.run("%lobster export other --untested")
    error = str(shell.attempt("%lobster export first --untested").error)
    assert "another cell, `other`," in error and "-    run: echo two\n+    run: echo one" in error
    if is_loaded:
        script = f"from lobster_nb import *; export(run({TEXT!r}), untested=True)"
        assert "-    run: echo two" in command(sys.executable, "-c", script).stderr
    assert "echo two" in path.read_text()
    # Once the first cell has caught up, it may go on.
    for word in ("two", "three"):
        shell.run(f"%%lobster first\n{TEXT.replace('one', word)}")
        shell.run("%lobster export first --untested")
    assert "echo three" in path.read_text()


def test_a_new_process_knows_the_cells_own_export(shell, project, load):
    path = project.write("a.lobster", TEXT)
    cell = load("%lobster load a.lobster")
    shell.run(cell.replace("one", "two"))
    shell.run("%lobster export a --untested")
    cells = ["%load_ext lobster_nb", cell.replace("one", "three"), "%lobster export a --untested"]
    script = f"import IPython\nfor c in {cells!r}: IPython.InteractiveShell.instance().run_cell(c)"
    done = command(sys.executable, "-c", script)
    assert path.read_text() == TEXT.replace("one", "three"), done.stdout


def test_an_export_that_is_loaded_keeps_its_header(shell, project, load):
    shell.run(f"%%lobster first\n{TEXT}")
    shell.run("%lobster export first --untested")
    shell.run(load("%lobster load workflows/other.lobster").replace("one", "two"))
    shell.run("%lobster export other --untested")
    text = (project.root / "workflows/other.lobster").read_text()
    assert text.count("Edit the cell") == 1 and text.endswith(TEXT.replace("one", "two"))


@pytest.mark.parametrize("more", ["\nx = 1", " # for later"])
def test_the_rest_of_a_cell_is_not_erased(project, load, more):
    project.write("a.lobster", TEXT)
    load(f"%lobster load a.lobster{more}")
    assert not load.replaced


def test_only_a_run_of_the_same_file_gives_up_its_name(shell, project, load):
    def name_for(file):
        project.write(file, TEXT)
        cell = load(f"%lobster load {file}")
        shell.run(cell)
        return cell.split()[1]

    shell.run("data = None")
    files = ["mock", "input", "data", "a", "team/a", "a", "team/a"]
    names = [name_for(f"{file}.lobster") for file in files]
    assert names == ["mock_2", "input_2", "data_2", "a", "a_2", "a", "a_2"]


@pytest.mark.parametrize("after", [[], ["%lobster export my_flow"]])
def test_the_drift_check_follows_a_loaded_cell(project, load, after):
    path = project.write("team/my-flow.lobster", f"\ufeff{TEXT}\r\n")
    cells = [load("%lobster load team/my-flow.lobster"), *after]
    listed = [{"cell_type": "code", "source": cell} for cell in cells]
    notebook = project.write("n.ipynb", json.dumps({"cells": listed}))
    assert "1 export checked, none drifted" in cli("export", "--check", notebook).stdout
    path.write_text(TEXT.replace("one", "two"))
    assert "team/my-flow.lobster has drifted" in cli("export", "--check", notebook).stdout


def test_a_cell_cannot_stand_for_a_file_that_is_no_workflow(shell):
    assert "must end in" in str(shell.attempt(f"%%lobster a --file notes.txt\n{TEXT}").error)


def test_a_checksum_in_a_saved_notebook_stays_valid(shell, project):
    path = project.write("a.lobster", TEXT)
    shell.run("%%lobster a --file a.lobster --checksum dc822851cd6d\n" + TEXT.replace("one", "two"))
    shell.run("%lobster export a --untested")
    assert path.read_text() == TEXT.replace("one", "two")
