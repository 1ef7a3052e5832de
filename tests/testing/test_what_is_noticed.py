"""Which edits of a script fail its test, which do not, and what the report then says first."""

from pathlib import Path

import pytest
from support import cli, steps

from lobster_nb import export, mock, run

WORKFLOW = "workflows/job.lobster"
UPLOAD = "curl -fsS --data-binary @- https://files.shop.test/upload"
# The script, the part that is edited, what it becomes, and what the report must show.
NOTICED = {
    "mode": ("echo key >key && chmod 600 key", "600", "666", "666"),
    "link": ("ln -s v1 current", "v1", "v2", "v2"),
    "folder": ("mkdir spool; echo done", "mkdir spool; ", "", "spool"),
    "archive": ("tar czf all.tgz one.txt two.txt", " two.txt", "", "two.txt"),
    "variable": ("export BUCKET=staging; store put", "staging", "prod", "prod"),
    "binary input": (r"printf '\377\376\001' | store put", "001", "002", "calls differ"),
    "binary upload": (rf"printf '\377\376\001' | {UPLOAD}", "001", "002", "calls differ"),
    "date": ("store prune --before $(date -d '30 days ago' +%F)", "30 days", "3 days", "--before"),
    "date in Python": (
        "store prune --before $(python3 -c 'from datetime import *; "
        "print(date.today() - timedelta(7))')",
        "(7)",
        "(70)",
        "--before",
    ),
}


@pytest.fixture
def exported(project):
    """Exports a workflow with a step for each of these scripts."""
    project.write("one.txt", "1\n")
    project.write("two.txt", "2\n")
    mock.sandbox()
    mock.command("store", json={})
    mock.http("POST https://files.shop.test/upload", json={})

    def export_scripts(**scripts):
        for name, script in scripts.items():
            project.program(f"scripts/{name}.sh", script)
        text = steps(*({"id": name, "run": f"scripts/{name}.sh"} for name in scripts))
        export(run(text), WORKFLOW)
        mock.clear()

    return export_scripts


def result_after(old, new, script="job"):
    path = Path(f"scripts/{script}.sh")
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))
    return cli("test", WORKFLOW)


GNU_DATE = pytest.mark.linux("it uses `date -d`")


@pytest.mark.parametrize(
    "edit", [pytest.param(name, marks=GNU_DATE) if name == "date" else name for name in NOTICED]
)
def test_an_edit_that_changes_what_a_script_does_fails(either_level, exported, edit):
    script, old, new, shown = NOTICED[edit]
    exported(job=script)
    unchanged = cli("test", WORKFLOW)
    assert unchanged.returncode == 0, unchanged.stdout
    done = result_after(old, new)
    assert done.returncode == 1, done.stdout
    assert shown in done.stdout


@pytest.mark.parametrize("use", ["cat", "cat >out.json", "store put", UPLOAD])
def test_json_may_change_its_spacing_and_key_order_but_not_its_values(copied, exported, use):
    exported(job=f"""echo '{{"id":7,"tags":["a","b"]}}' | {use}""")
    done = result_after('{"id":7,"tags":["a","b"]}', '{ "tags": [ "a", "b" ],\n  "id": 7 }')
    assert done.returncode == 0, done.stdout
    assert result_after('"a", "b"', '"b", "a"').returncode == 1


def test_a_mock_is_not_shown_input_that_the_script_has_read(either_level, exported):
    exported(job="printf 'header\\nrow\\n' | { read -r first; store put; }")
    snapshot = Path("workflows/job.snapshot.yaml").read_text()
    assert "row" in snapshot
    assert "header" not in snapshot


def test_the_first_thing_that_differs_is_the_one_reported(either_level, exported):
    exported(load="echo 7,40 >rows.csv", send=f"{UPLOAD} <rows.csv")
    done = result_after("7,40", "7,4000", "load")
    assert done.returncode == 1
    assert "rows.csv differs at step `load`" in done.stdout
    assert "7,4000" in done.stdout
    assert "calls differ" not in done.stdout.partition(": second run")[0]


def test_an_export_says_that_it_needs_what_it_includes(either_level, exported, capsys):
    rates = either_level.home / "rates.txt"
    rates.write_text("1.25\n")
    mock.include("~/rates.txt")
    exported(job="cat ~/rates.txt")
    assert "will not pass on a machine without ~/rates.txt" in capsys.readouterr().err
    assert "1.25" not in Path("workflows/job.scenarios.yaml").read_text()
    assert cli("test", WORKFLOW).returncode == 0

    rates.unlink()
    done = cli("test", WORKFLOW)
    assert done.returncode == 1
    assert "rates.txt" in done.stdout
