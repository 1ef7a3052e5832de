import re

import pytest
from support import steps

from lobster_nb import mock

LONG = "$scan.json.0.a_rather_long_name_for_a_field.and_one_more_that_is_longer.count"
WORKFLOW = f"""\
steps:
  - {{id: scan, run: scan}}
  - id: each
    for_each: $scan.json
    steps:
      - {{id: big, run: echo big, when: $item.json.n > 10}}
      - {{id: tell, tool: message, action: send, args: {{to: ops, text: $item.json.n}}}}
  - id: both
    parallel:
      branches:
        - {{id: left, run: echo left, when: false}}
        - {{id: right, run: echo $scan.stdout}}
  - {{id: review, approval: Ship it?, stdin: $left.stdout}}
  - {{id: many, run: echo many, when: {LONG} > 10 && $review.approved}}
  - {{id: few, run: echo few, when: {LONG} <= 10}}
"""


def decoded(diagram):
    return re.sub(r"#(\d+);", lambda match: chr(int(match[1])), diagram)


@pytest.fixture
def drawn(shell):
    mock.command("scan", json=[{"n": 20}, {"n": 1}])
    mock.tool("message", json={"sent": True})
    shell.run(f"%%lobster job\n{WORKFLOW}")
    return shell.run("%lobster graph job")


def test_the_text_has_the_authors_steps_with_their_states(drawn):
    assert drawn.text.splitlines() == [
        "- scan · ✓ ok",
        "  scan",
        "- each · ✓ ok",
        "  for each of $scan.json",
        "  reads scan (for_each)",
        "    - big · ✓ ok",
        "      ran in 1 of 2 rounds, skipped in 1",
        "      when: $item.json.n > 10",
        "      echo big",
        "    - tell · ✓ ok",
        "      ran in 2 of 2 rounds",
        "      tool: message",
        "      action: send",
        "      to: ops",
        "      text: $item.json.n",
        "- both · ✓ ok",
        "  in parallel, waiting for all",
        "    - left · ✓ ok",
        "      echo left",
        "    - right · ✓ ok",
        "      echo $scan.stdout",
        "      reads scan (data)",
        "- review · waiting",
        "  approval: Ship it?",
        "  reads both/left (stdin)",
        "- many · not run",
        f"  when: {LONG} > 10 && $review.approved",
        "  echo many",
        "  reads scan (when)",
        "  reads review (when)",
        "- few · not run",
        f"  when: {LONG} <= 10",
        "  echo few",
        "  reads scan (when)",
    ]


def test_the_diagram_says_the_same_in_groups(drawn):
    diagram = decoded(drawn.of_type("text/vnd.mermaid")).partition("subgraph legend")[0]
    said = [line.strip().removeprefix("- ") for line in drawn.text.splitlines()]
    labels = re.findall(r'"(.*)"[)}]+:::', diagram)
    assert "<br>".join(labels).split("<br>") == [x for x in said if not x.startswith("reads ")]
    groups = re.findall(r"subgraph(.*?)\n  end", diagram, re.DOTALL)
    members = [re.findall(r'"(\w+) ·', group) for group in groups]
    assert members == [["each", "big", "tell"], ["both", "left", "right"]]
    order = re.findall(r"step(\d) --> step(\d)", diagram)
    assert ["".join(pair) for pair in order] == [
        "01",
        "12",
        "23",
        "34",
        "45",
        "46",
        "57",
        "67",
        "78",
        "89",
    ]
    assert diagram.count(f"{LONG} > 10") == 1


def legend_of(drawn):
    legend = drawn.of_type("text/vnd.mermaid").partition('["Legend"]')[2]
    return "<br>".join(re.findall(r'"(.*)"', legend)).split("<br>")


def test_the_legend_has_only_what_the_graph_shows(drawn, shell, project):
    arrows = ["solid arrow: comes next", "dotted arrow: data"]
    assert legend_of(drawn) == ["✓ ok", "waiting", "not run", "gate: asks a person", *arrows]
    never_run = project.write("w.lobster", steps("echo 1", "echo 2"))
    assert legend_of(shell.run(f"%lobster graph {never_run}")) == arrows[:1]


def test_no_text_can_end_the_markdown_fence(shell):
    shell.run("%%lobster job\n" + steps({"approval": "Go?\n```\n# Big $1$"}))
    drawn = shell.run("%lobster graph job")
    diagram = drawn.of_type("text/vnd.mermaid")
    assert drawn.of_type("text/markdown") == f"```mermaid\n{diagram}\n```"
    assert "`" not in diagram and "$" not in diagram


def test_a_question_stays_text(shell):
    question = '<b>"x"</b> `a` $$b$$ __c__ www.d.test direction LR %%{init}'
    shell.run(f"%%lobster job\n{steps({'approval': question})}")
    diagram = shell.run("%lobster graph job").of_type("text/vnd.mermaid")
    assert question in decoded(diagram)
    assert not re.search(r'<b>|"x|`|\$|_c|www\.|direction LR|%%', diagram)


def test_a_secret_in_a_tool_call_is_hidden(shell, project):
    call = {"tool": "t", "action": "a", "args": {"login": {"password": "made-up-9Xq27"}}}
    drawn = shell.run(f"%lobster graph {project.write('w.lobster', steps(call))}")
    assert "login: " in drawn.text and "made-up" not in repr(drawn.outputs)


def test_skipped_and_failed_steps_say_so(shell):
    body = [
        {"id": "never", "run": "echo no", "when": "$item.json > 5"},
        {"id": "bad", "run": "false"},
    ]
    text = steps(
        "echo [1]", {"run": "echo no", "when": False}, {"for_each": "$a.json", "steps": body}
    )
    shell.attempt(f"%%lobster job\n{text}")
    states = re.findall(r"- (\w+) · (.*)", shell.run("%lobster graph job").text)
    assert dict(states) == {
        "a": "✓ ok",
        "b": "skipped",
        "c": "✕ failed",
        "never": "skipped",
        "bad": "✕ failed",
    }
