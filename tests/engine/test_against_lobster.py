"""Generated pipelines, conditions and workflows, run here and on real Lobster.

`EXAMPLES=5000 pytest tests/engine/test_against_lobster.py` goes deeper.
"""

import json
import re

import pytest
from hypothesis import assume, given
from support import command, steps
from support import generators as make
from support.conformance import mask
from support.in_process import cli
from support.lobster_server import Reference

from lobster_nb import LobsterError, run

RESPONSE = {"decision": "approve"}


@pytest.fixture(scope="module")
def reference(lobster):
    with Reference(lobster) as running:
        yield running


def comparable(envelope):
    if not envelope["ok"]:
        return envelope["error"]["type"]
    doubles = json.loads(json.dumps(mask(envelope)), parse_int=float)
    return json.dumps(doubles, sort_keys=True)


def ours(source):
    try:
        current = run(source, real=True)
        while current.gate:
            yield comparable(current.envelope)
            if current.gate.schema is None:
                current.approve()
            else:
                current.respond(RESPONSE)
    except LobsterError as error:
        current = error.run
    yield comparable(current.envelope)


def theirs(reference, **request):
    envelope = reference.ask(**request)
    while gate := envelope.get("requiresApproval") or envelope.get("requiresInput"):
        yield comparable(envelope)
        answer = {"approved": True} if envelope["requiresApproval"] else {"response": RESPONSE}
        envelope = reference.ask(token=gate["resumeToken"], **answer)
    yield comparable(envelope)


def assert_same_pipeline(reference, pipeline):
    assert list(ours(pipeline)) == list(theirs(reference, pipeline=pipeline))


def assert_same_workflow(reference, project, text):
    path = project.root / "main.lobster"
    path.write_bytes(text.encode())
    assert list(ours(path)) == list(theirs(reference, filePath=str(path)))


@given(items=make.ITEMS, stages=make.PIPELINES)
def test_pipelines(reference, project, items, stages):
    project.write("items.json", json.dumps(items))
    assert_same_pipeline(reference, f"exec --json cat items.json | {stages}")
    # As text, the order of keys and the spelling of numbers show too.
    assert_same_pipeline(reference, f"exec --json cat items.json | {stages} | template '{{{{.}}}}'")


@given(words=make.WORDS)
def test_quoting(reference, project, words):
    assert_same_pipeline(reference, f"exec printf '<%s>' {words}")


@given(value=make.VALUES, other=make.ITEMS, condition=make.conditions("a", "b"))
def test_conditions(reference, project, value, other, condition):
    sources = [{"run": " ", "stdin": json.dumps(each)} for each in (value, other)]
    test = {"pipeline": "map --wrap held", "stdin": "yes", "when": condition}
    assert_same_workflow(reference, project, steps(*sources, test))


@given(workflow=make.workflows())
def test_workflows(reference, project, workflow):
    # Only a command's failure has Lobster's wording in `errorMessage`.
    text = json.dumps(workflow)
    others = ("pipeline", "for_each", "workflow")
    may_fail_otherwise = any(f'"{key}"' in text for key in others)
    assume(not (may_fail_otherwise and re.search(r"\.errorMessage", text)))
    project.write("child.lobster", steps('printf %s "$LOBSTER_ARGS_JSON"'))
    assert_same_workflow(reference, project, text)


@given(scalar=make.SCALARS)
def test_yaml_values(reference, project, scalar):
    # Empty and nested keys, tags and anchors are listed differences, or have cases of their own.
    assume(
        not re.search(
            r"[\[{,]\s*[\[{?:]|[\]}]\s*:|(^|\n)\s*[?:](\s|$)|[!&*]|:[\]},]|[{\[].*\?", scalar
        )
    )
    text = f"steps:\n- id: a\n  approval: true\n  stdin: {scalar}\n"
    assert_same_workflow(reference, project, text)


@pytest.mark.parametrize(
    "value",
    [
        "|\n    a",
        ">\n    a\n    b",
        "|+\n    a",
        "|-\n    a",
        "{{ a }}",
        ".inf",
        "[a, -]",
        "|#",
        "\n  |",
    ],
)
def test_a_value_at_the_very_end_of_a_file(reference, project, value):
    assert_same_workflow(
        reference, project, f"steps:\n- id: a\n  run: cat; echo .\n  stdin: {value}"
    )


@pytest.mark.parametrize(
    "moment",
    [
        *(0, -1.5, 1772600767000, "1772600767000", "2026-03", "2026-02-30", "2026-03-04T05:06"),
        *("2026-03-04T05:06:07.891234Z", "2026-03-04 05:06:07", "2026-03-04T05:06:07-0130"),
        *("Wed, 04 Mar 2026 05:06:07 GMT", "Wed, 4 Mar 2026 05:06:07 -0800 (PST)", "3/4/2026"),
        *("March 4, 2026", "4 March 2026 5:06 PM", "2026/03/04", "soon", "2026-13-01", None, True),
    ],
)
def test_dates(reference, project, moment):
    project.write("t.json", json.dumps({"t": moment}))
    template = '{{t | date}} {{t | date "YYYY/MM/DD HH:mm:ss MM"}}'
    assert_same_pipeline(reference, f"exec --json cat t.json | template --text '{template}'")


def test_the_stages_are_lobsters(reference, project):
    def flags(listing):
        return {
            each["name"]: (set(each["argsSchema"]["properties"]) - {"_"}, each["sideEffects"])
            for each in listing
        }

    mine = flags(run("commands.list").output)
    real = flags(reference.ask(pipeline="commands.list")["output"])
    assert list(mine) == list(real)
    assert all(mine[name][0] >= real[name][0] and mine[name][1] == real[name][1] for name in real)
    assert_same_pipeline(reference, "workflows.list | pick name")


@pytest.mark.parametrize("name", ["github.pr.monitor", "github.pr.monitor.notify"])
@pytest.mark.parametrize("extra", [{}, {"changesOnly": True}, {"summaryOnly": True, "key": "k"}])
def test_github_monitors(reference, project, monkeypatch, name, extra):
    args = json.dumps({"repo": "o/r", "pr": 7, **extra})
    pipeline = f"workflows.run --name {name} --args-json '{args}'"
    for title in ("One", "One", "Two  words"):
        snapshot = json.dumps({"number": 7, "title": title, "url": "u", "state": "OPEN"})
        project.program("gh", f"echo '{snapshot}' | sed \"s|OPEN|$*|\"")
        monkeypatch.setenv("LOBSTER_STATE_DIR", str(project.state / "ours"))
        mine = list(ours(pipeline))
        monkeypatch.setenv("LOBSTER_STATE_DIR", str(project.state / "theirs"))
        assert mine == list(theirs(reference, pipeline=pipeline))


@pytest.mark.parametrize("layout", ["mermaid", "dot", "ascii"])
def test_graphs(lobster, project, layout):
    text = steps(
        {"id": "1st", "run": 'echo "<${x}>" | cat'},
        {"id": "a-b", "pipeline": "head " + "x" * 90, "stdin": "$1st.json"},
        {"id": "a_b", "approval": True, "when": "$1st.json.n > 1 && $a-b.json"},
        {"for_each": "$a-b.json", "steps": [{"id": "s", "run": "echo"}]},
        {"parallel": {"branches": [{"id": "p", "run": "echo"}]}},
        {"input": {"prompt": "?", "responseSchema": {}}},
        {"workflow": "child.lobster"},
        args={"x": {"default": "X"}},
    )
    words = ["graph", "--file", project.write("g.lobster", text), "--format", layout]
    assert cli(*words).stdout == command(lobster, *words).stdout != ""


@pytest.mark.parametrize(
    "words",
    [
        ["run", "exec seq 2 | map --wrap n | table"],
        ["exec seq 2 | json"],
        ["run", "exec", "--json", "echo", "[1]"],
        ["run", "w.lobster", "--args-json", '{"x":"é"}'],
        ["run", "--mode", "tool", "--dry-run", "--file", "w.lobster"],
        ["run", "w.lobster", "--dry-run"],
        ["run", "exec false"],
        ["run", "exec 'x"],
        ["run", "--file", "w.lobster", "--args-json", "{"],
    ],
)
def test_the_command_line(lobster, project, words):
    project.write("w.lobster", steps("echo ${x}"))
    mine, real = command("lobster-nb", *words), command(lobster, *words)
    assert (mine.stdout, mine.returncode) == (real.stdout, real.returncode)
