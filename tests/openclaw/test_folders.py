"""A `cwd:` in a workflow starts at the gateway's folder, and not at the request's `cwd`."""

import json
from pathlib import Path

import pytest
from support import command, steps
from support.in_process import cli

from lobster_nb import LobsterError, explore, export, invoke, mock, run
from lobster_nb.exporter.export import write_export
from lobster_nb.testing.options import CheckOptions

REQUEST = {"action": "run", "pipeline": "w.lobster", "cwd": "shop"}
# The gateway's process stays in its own folder, and passes the request's as `ctx.cwd`.
AS_THE_PLUGIN = """
const { runToolRequest } = await import(process.argv[1]);
const ctx = { cwd: `${process.cwd()}/shop`, env: process.env };
console.log(JSON.stringify(await runToolRequest({ filePath: process.argv[2], ctx })));
"""


@pytest.fixture
def workflow(project):
    project.write("shop/data/count.sh", "echo 7")

    def write(cwd, text="deploy"):
        return project.write("shop/w.lobster", steps({"run": text, "cwd": cwd}))

    mock.command("deploy")
    return write


@pytest.mark.parametrize("cwd", [".", "data", "shop/data"])
def test_invoke_does_as_lobster_does(project, workflow, lobster, cwd):
    path = workflow(cwd, "pwd")
    core = Path(lobster).resolve().parent.parent / "dist/src/core/index.js"
    played = command("node", "--input-type=module", "-e", AS_THE_PLUGIN, core.as_uri(), path)
    expected = json.loads(played.stdout)
    done = invoke(REQUEST)["details"]
    assert done["ok"] == expected["ok"] == (cwd != "data")
    assert done.get("output") == expected.get("output")


@pytest.mark.parametrize(
    ("cwd", "of_request", "severity", "advice"),
    [
        ("data", "shop", "error", "shop/data"),
        ("data", None, "error", "shop/data"),
        (".", "shop", "warning", "shop"),
        ("cloned", "shop", "warning", "shop/cloned"),
        ("shop/data", "shop", None, None),
        ("shop/cloned", "shop", None, None),
        (".", None, None, None),
        ("cloned", None, None, None),
    ],
)
def test_a_test_with_mocks_sees_it(workflow, cwd, of_request, severity, advice):
    found = list(explore(run(workflow(cwd), cwd=of_request))._findings.values())
    assert [each.severity for each in found] == ([severity] if severity else [])
    assert all(f"write `cwd: {advice}`" in each.message for each in found)


def test_the_export_refuses_it_and_says_where_a_right_one_starts(workflow):
    with pytest.raises(LobsterError, match="relative-cwd"):
        export(run(workflow("data").read_text(), cwd="shop"), "workflows/w.lobster")
    right = run(workflow("shop/data").read_text(), cwd="shop")
    options = CheckOptions(updates=True)
    done = write_export(right, "workflows/w.lobster", options, overwrite=False, untested=False)
    assert "Folders, from the gateway's own: shop/data" in done.handover.checklist
    assert "whatever the request's `cwd`" in done.handover.remarks[-1]
    assert cli("test", "workflows", "--strict").returncode == 0


def test_doctor_looks_where_lobster_will(project, workflow):
    def doctor():
        return cli("doctor", "--workflow", "shop/w.lobster", "--cwd", "shop")

    workflow("data", "sh count.sh")
    assert doctor().returncode == 1 and "Write `cwd: shop/data`." in doctor().stdout
    workflow("shop/data", "sh count.sh")
    assert doctor().returncode == 0
    project.write("shop/w.lobster", steps("sh data/count.sh"))
    assert doctor().returncode == 0
    assert "give `--cwd`" in cli("doctor", "--workflow", "shop/w.lobster").stdout
