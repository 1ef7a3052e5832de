"""`lobster-nb mocks` prints a file with which every path of the workflows runs."""

import ast
from argparse import Namespace
from pathlib import Path

import pytest
from support import cli, steps
from support.flows import Flow

from lobster_nb import LobsterError, explore, mock, run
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
        'mock.command("sum.sh", json={"total": 6})',
        'mock.command("pager ring", stdout="")',
        'mock.step("save", stdout="")',
        'mock.command("shop raw", json={"data": {"sum": "text"}})',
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
    assert 'json={"total": 6, "tax": "text"}' in text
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


def run_with_its_mocks(text, capsys):
    Path("job.lobster").write_text(text)
    assert mocks.in_terminal(Namespace(targets=["job.lobster"])) == 0
    exec(capsys.readouterr().out, {})
    return run(Path("job.lobster"))


@pytest.mark.parametrize("seed", range(12))
def test_a_generated_workflow_passes_with_data_in_every_step(seed, capsys, jq):
    done = run_with_its_mocks(Flow(seed).text, capsys)
    assert all(step.status == "ok" and step.json != [] for step in done.steps.values())
    report = explore(done)
    assert report.ok and not report.unreached, str(report)


def piped(pipeline, stdin="$a.json"):
    return {"pipeline": pipeline, "stdin": stdin}


def filtered(script):
    return {"run": script, "stdin": "$a.stdout"}


@pytest.mark.parametrize(
    ("later", "output"),
    [
        ([piped("where amount>100 | where amount<102")], [{"amount": 101}]),
        ([piped("where kind==x"), piped("where kind==y")], [{"kind": "y"}]),
        ([piped("groupBy --key k | where count>1 | pick count")], [{"count": 2}]),
        ([piped("map --unwrap by | template --text '{{n | round}} {{who.login}}'")], ["1 text"]),
        ([piped("diff.last --key k"), {"run": "echo $b.json.after.id"}], ["text\n"]),
        ([filtered("jq '[.rows[] | select(.ok and .n > 2) | .n * 2] | add'")], [6]),
        ([filtered("""jq -r '.[] | select(.tag | test("^v")) | "\\(.id)!"'""")], ["text!\n"]),
        ([filtered("bash -c 'x=$(cat); jq .user.id <<< \"$x\"'")], ["text"]),
        ([filtered("jq -c '.[]' | while read -r x; do echo \"$x\" | jq .id; done")], ["text"]),
        ([filtered('n=$(jq .count); [ "$n" -gt 3 ] && echo "$n"')], [4]),
        ([{"run": "echo 1", "when": "$a.stdout == ready"}], [1]),
        ([{"run": "exit 1", "when": "$a.json.errors > 0"}, "echo $a.json.errors"], [0]),
        (["shop dump > a.json", "jq .top a.json", "echo $c.json.id"], ["text\n"]),
        (["shop raw | sed s/x/y/", "echo $b.json.id"], ["text\n"]),
        (["shop raw | jq 'to_entries[0]'", "echo $b.json.key"], ["text\n"]),
    ],
)
def test_a_reply_suits_what_is_done_with_it(later, output, capsys, jq):
    assert run_with_its_mocks(steps("shop list", *later), capsys).output == output


def test_what_cannot_be_a_program_gets_no_mock(capsys):
    Path("flows/main.lobster").write_text(steps("{{ DEPOT }}/sync now", "{{tool}} go; shop list"))
    assert [line for line in printed(capsys).out.splitlines() if line.startswith("mock.")] == [
        'mock.command("shop list", stdout="")',
        'mock.command("sum.sh", stdout="")',
    ]
    with pytest.raises(LobsterError, match="for the name of a program"):
        run(Path("flows/main.lobster"))
