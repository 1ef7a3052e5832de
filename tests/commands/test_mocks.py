"""`lobster-nb mocks` prints a file with which every path of the workflows runs."""

import ast
from argparse import Namespace
from pathlib import Path

import pytest
from support import cli, steps

from lobster_nb import explore, mock, run
from lobster_nb.commands import mocks

MAIN = """
args: {city: {default: Oslo}}
steps:
  - {id: list, command: "python3 scripts/list.py ${city}"}
  - id: each
    for_each: $list.json.orders
    steps: [{id: look, command: "shop show '$item.json.id'"}]
  - {id: child, workflow: sub/child.lobster}
  - {id: rare, command: "pager ring | cat", when: $child.json.total > 5}
  - {id: save, command: "shop dump > out.json"}
  - {id: shaped, command: "shop raw | jq .data"}
  - id: judge
    pipeline: >-
      llm.invoke --prompt hi --output-schema
      '{"type":"object","required":["ok"],"properties":{"ok":{"type":"boolean"}}}'
  - {id: seen, pipeline: "openclaw.invoke --tool sessions_list --action list"}
  - {id: review, approval: "Pay?", stdin: "$shaped.json.sum $seen.json.details.count", pipeline: head}
  - {id: pay, command: "shop pay ${city} && shop show 1", when: $review.approved}
"""
CHILD = "steps: [{id: sum, command: ./sum.sh}]"


@pytest.fixture(autouse=True)
def flows(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("flows/sub").mkdir(parents=True)
    Path("flows/main.lobster").write_text(MAIN)
    Path("flows/sub/child.lobster").write_text(CHILD)
    yield
    mock.clear()


def printed(capsys, code=0):
    assert mocks.in_terminal(Namespace(targets=["flows"])) == code
    return capsys.readouterr()


def test_the_file_runs_as_printed_on_every_path(capsys):
    text = printed(capsys).out
    assert [line for line in text.splitlines() if line.startswith("mock.")] == [
        'mock.command("python3 scripts/list.py", json={"orders": [{"id": "text"}]})',
        'mock.command("shop show", stdout="")',
        'mock.command("sum.sh", json={"total": 5})',
        'mock.command("pager ring", stdout="")',
        'mock.step("save", stdout="")',
        'mock.step("shaped", json={"sum": "text"})',
        'mock.llm("judge", json={"ok": True})',
        'mock.tool("sessions_list", "list", details={"count": "text"})',
        'mock.command("shop pay", stdout="", guarded="review")',
    ]
    assert "mock.sandbox()" in text
    exec(text, {})
    report = explore(run(Path("flows/main.lobster")), lobster="2026.9.16")
    assert report.ok, str(report)


def test_files_share_a_mock_and_a_call_before_a_gate_is_not_guarded(capsys):
    Path("flows/other.lobster").write_text(
        "steps: [{id: a, run: ./sum.sh}, {id: b, run: shop pay $a.json.tax}]"
    )
    text = printed(capsys).out
    assert text.count('"sum.sh"') == 1
    assert 'json={"total": 5, "tax": "text"}' in text
    assert "# flows/other.lobster, step a\n" in text
    assert "guarded" not in text


def test_users_text_stays_text(capsys):
    Path("flows/a\nboom().lobster").write_text(
        r"""steps: [{id: "x\rboom()\n\"", run: "'we\"ird\\' go"}]"""
    )
    text = printed(capsys).out
    assert "boom" not in ast.dump(ast.parse(text))
    exec(text, {})


def test_a_file_that_does_not_load_is_named(capsys):
    Path("flows/sub/child.lobster").write_text("steps: 7")
    output = printed(capsys, code=1)
    assert "flows/sub/child.lobster does not load" in output.err
    assert "step `child`: its sub-workflow does not load" in output.err
    assert "shop pay" in output.out


def test_a_prefix_stops_before_a_secret(capsys):
    secret = "Zq7" + "x9Kp" * 5
    Path("flows/login.lobster").write_text(
        f"env: {{API_TOKEN: {secret}}}\nsteps: [{{id: a, run: vault login {secret}}}]"
    )
    text = printed(capsys).out
    assert 'mock.command("vault login", ' in text
    assert secret not in text


def test_a_sub_workflow_in_the_same_folder_is_guarded_by_its_parents_gate(project):
    project.write("flows/main.lobster", steps({"approval": True}, {"workflow": "purge.lobster"}))
    project.write("flows/purge.lobster", steps("store purge"))
    assert 'mock.command("store purge", stdout="", guarded="a")' in cli("mocks", "flows").stdout
