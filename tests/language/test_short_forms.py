import json

import pytest
from support import BACKUPS, PRUNE, approve, command, http_server, mock_backups, run_file, steps

from lobster_nb import LobsterError, export, lint, mock, run

pytestmark = pytest.mark.usefixtures("project")


def test_a_cell_its_real_run_and_its_export_on_lobster_make_the_same_calls(project, lobster):
    mock_backups(mock)
    mocked = run(PRUNE, args={"keepDays": 5})
    assert mocked.gate.prompt == "删除这些备份？"
    assert mocked.approve().calls[0].argv == ["backups", "list", "--json", "--older-than", "5"]

    project.program("backups", BACKUPS)
    assert run(PRUNE, args={"keepDays": 5}, real=True).approve().output == mocked.output
    ours = project.take_log()
    assert ours == [f"nightly {' '.join(c.argv[1:])} <{c.stdin.strip()}>" for c in mocked.calls]

    paused = run_file(lobster, export(mocked), {"keepDays": 5})
    assert paused["requiresApproval"]["prompt"] == "删除这些备份？"
    assert approve(lobster, paused)["output"] == mocked.output == [{"deleted": 1}]
    assert project.take_log() == ours


def test_the_export_keeps_comments_order_and_defaults():
    mock_backups(mock)
    body = export(run(PRUNE, args={"keepDays": 5})).read_text().split("\n", 2)[2]
    assert body == PRUNE.replace("$keepDays", '"$LOBSTER_ARG_KEEPDAYS"').replace(
        'approval: required\n    prompt: "删除这些备份？"',
        "approval:\n      prompt: 删除这些备份？",
    )


VALUE = 'it\'s  "$HOME" *'


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        ("printf %s $tag", VALUE),
        ('printf %s "<$tag>"', f"<{VALUE}>"),
        ("printf %s $tag.txt", f"{VALUE}.txt"),
        ("printf %s '$tag' \\$tag $tagged", "$tag$tag"),
        ('printf %s "${tag:-none}" ${#tag}', f"{VALUE}{len(VALUE)}"),
        ('printf %s "$(printf %s $tag)"', VALUE),
        ("cat <<END\n$tag 中 $tag\nEND", f"{VALUE} 中 {VALUE}\n"),
        ("cat <<'END'\n$tag\nEND", "$tag\n"),
        ("tag=own; printf %s $tag", "own"),
        ('tag="$tag!"; printf %s "$tag"', f"{VALUE}!"),
        ('if false; then tag=own; fi\nprintf %s "$tag"', VALUE),
        ("for tag in x; do printf %s $tag; done", "x"),
        ("echo y | while read tag; do printf %s $tag; done", "y"),
        ("printf %s $((n + 1)) $(($n * 2))", "34"),
        ('printf %s "$other"', "from env"),
    ],
)
@pytest.mark.parametrize("style", ["block", "quoted", "stage"])
def test_a_bare_arg_is_a_shell_variable(script, expected, style):
    field = {
        "block": "run: |\n" + "".join(f"      {line}\n" for line in script.split("\n")),
        "quoted": f"run: {json.dumps(script)}\n",
        "stage": "pipeline: "
        + json.dumps("exec --shell " + json.dumps(script, ensure_ascii=False).replace("\\n", "\n"))
        + "\n",
    }[style]
    text = f"args: {{tag: {{}}, n: {{default: 2}}, other: {{}}}}\nenv: {{other: from env}}\nsteps:\n  - id: a\n    {field}"
    stdout = run(text, args={"tag": VALUE, "other": "arg"}, real=True).steps["a"].stdout
    assert stdout == (expected.rstrip("\n") if style == "stage" else expected)


def test_a_program_is_a_stage_with_json_or_with_lines():
    mock.command("inbox list", json=[{"n": 2}, {"n": 1}])
    mock.command("inbox count")(lambda call: len(call.json))
    assert run("# all mail\ninbox list\n  --json\n| sort --key n\n| inbox count --json").output == [
        2
    ]
    assert run("printf 'b\\nit\\'s\\n' | grep s | tr a-z A-Z").output == ["IT'S"]


@pytest.mark.parametrize(
    "step",
    [
        "- id: g\n  prompt: 'Go: now?'  # why\n  approval: true\n",
        "- prompt: |-\n    Go: now?\n  id: g\n  approval: required\n",
        "- id: g\n  approval:\n    items: [1]  # why\n  prompt: 'Go: now?'",
        "- {id: g, prompt: 'Go: now?', approval: required}",
    ],
)
def test_a_prompt_beside_approval_is_the_gates(step):
    paused = run(f"name: x\nsteps:\n{step}")
    assert paused.gate.prompt == "Go: now?"
    assert ("# why" in export(paused, untested=True).read_text()) == ("# why" in step)


def test_a_rewritten_file_gets_a_warning_and_errors_name_the_original_line(project):
    text = "steps:\n- id: a\n  tool: t\n  action: x\n  args:\n    a: 1\n    b: 2\n  when: false\n- id: b\n  run: exit 1\n"
    done = command("lobster-nb", "run", project.write("w.lobster", text))
    assert "lint --fix" in done.stderr and "w.lobster, line 10, step `b`" in done.stderr


PROMPT = 'Say "hi", it\'s 中文\nfor $5 | \\ ${who}'
WHO = 'O\'Neil "x" \\ ${no}\n'


@pytest.mark.parametrize(
    "value", [None, "plain", "[1]", "it's\n", "", 0, {"a": "'"}, [], [1], [[1], 2], ["x"], [None]]
)
def test_a_tool_step_is_one_call_here_and_on_lobster(project, lobster, monkeypatch, value):
    args = {"prompt": PROMPT, "schema": {"type": "array"}, "extra": ["$a.json.v", "$literal.x"]}
    text = steps(
        {"run": "cat", "stdin": json.dumps({"v": value})},
        {"tool": "llm-task", "action": "json", "args": args, "stdin": "$a.json.v"},
        {"run": "cat", "stdin": "<$b.json>"},
        name="ask",
        args={"who": {"default": WHO}},
    )
    sent = args | {
        "prompt": PROMPT.replace("${who}", WHO),
        "extra": [value, "$literal.x"],
        "input": value,
    }
    mock.llm(json=[7])
    mocked = run(text)
    assert ([call.args for call in mocked.calls], mocked.output) == ([sent], ["<[7]>"])
    with http_server(
        lambda _: (200, {"ok": True, "result": {"details": {"json": [7]}}})
    ) as gateway:
        monkeypatch.setenv("OPENCLAW_URL", gateway.url)
        assert run(text, real=True).output == ["<[7]>"]
        assert run_file(lobster, export(mocked, untested=True))["output"] == ["<[7]>"]
    assert [each.body["args"] for each in gateway.seen] == [sent, sent]
    assert {each.rule for each in lint(project.root / "workflows/ask.lobster")} == set()


@pytest.mark.parametrize(
    ("stdin", "sent"),
    [
        ("", {}),
        ("\n    stdin: $a.stdout", {"input": "[1,2]\n"}),
        ("\n    stdin: [1]", {"input": [1]}),
    ],
)
def test_a_tool_step_in_block_style_with_any_input(stdin, sent):
    mock.tool("message", json={"sent": True})
    text = f"steps:\n  - id: a\n    run: echo [1,2]\n  - tool: message  # chat\n    id: b\n    action: send{stdin}"
    done = run(text)
    assert (done.steps["b"].json, [call.args for call in done.calls]) == ({"sent": True}, [sent])


def test_tool_steps_in_loops_and_branches():
    mock.tool("t")(lambda call: call.args)
    call = {"tool": "t", "action": "x"}
    loop = {"for_each": "$a.json", "steps": [{"id": "s", **call, "stdin": "$item.json"}]}
    fork = {"parallel": {"branches": [{"id": "p", **call, "args": {"n": "is $a.json.1"}}]}}
    done = run(steps("echo [[1],2]", loop, fork))
    assert [each.args for each in done.calls] == [{"input": [1]}, {"input": 2}, {"n": "is 2"}]


def test_a_mocked_answer_that_breaks_the_schema_names_the_field():
    mock.llm("a", json=[{"label": 3}])
    schema = {"type": "array", "items": {"properties": {"label": {"type": "string"}}}}
    with pytest.raises(LobsterError, match="0/label"):
        run(steps({"tool": "llm-task", "args": {"prompt": "p", "schema": schema}}))


def test_a_tool_step_says_what_it_lacks():
    with pytest.raises(LobsterError, match="rewrite one that has an `action`"):
        run(steps({"tool": "message"}))
