from lobster_nb import explore, mock, run
from lobster_nb.language.step_tree import ResultField
from lobster_nb.runs.children import tree_of
from lobster_nb.runs.run import Driver

WORKFLOW = """\
args: {child: {default: child.lobster}}
env: {A: top}
steps:
  - {id: scan, run: scan}
  - id: each
    for_each: $scan.json
    cwd: work
    steps:
      - {id: first, run: echo $item.json.n, env: {B: own}}
      - {id: second, run: echo $first.stdout, when: $scan.json}
  - id: both
    parallel:
      branches:
        - {id: left, run: echo $first.stdout}
        - {id: right, run: echo $left.stdout, when: $scan.json}
  - {id: review, approval: Go?, stdin: $left.stdout}
  - {id: sub, workflow: "${child}", workflow_args: {who: ops}, when: false}
"""
CHILD = "args: {who: {}}\nsteps:\n  - {id: tell, run: 'tell ${who}'}\n"


def tree(project, child=CHILD):
    (project.root / "child.lobster").write_text(child)
    mock.command("scan", json=[])
    execution = Driver.of(run(WORKFLOW)).execution
    return tree_of(execution.program, execution.options)


def test_each_step_reads_only_what_lobster_lets_it_see(project):
    nodes = tree(project).nodes
    assert {part.name: list(part.reads) for part in nodes.values()} == {
        "scan": [],
        "each": ["scan"],
        "each/first": ["item"],
        "each/second": ["first", "scan"],
        "both": [],
        "both/left": [],
        "both/right": [],
        "review": ["left"],
        "sub": [],
        "sub/tell": [],
    }
    item = nodes["each", "first"].field_of("item", "json.n")
    assert item == ResultField(("scan",), ("json", "0", "n"))


def test_a_step_inherits_from_those_around_it(project):
    steps = tree(project)
    first, tell = steps.nodes["each", "first"], steps.nodes["sub", "tell"]
    assert (first.env, first.cwd) == ({"A": "top", "B": "own"}, "work")
    assert (tell.env, tell.shell) == ({"A": "top"}, "tell ops")
    assert [gate.id for gate in steps.gates_before(tell.path)] == ["review"]


def test_a_sub_workflow_that_does_not_load_says_why(project):
    sub = tree(project, "steps: []").nodes["sub",]
    assert "steps" in sub.unread
    assert sub.children == []


def test_a_sub_workflow_that_an_arg_names_is_linted_if_it_is_there(project):
    text = "args: {hook: {default: hook.lobster}}\nsteps:\n"
    text += "  - {id: hook, workflow: '${hook}', when: false}\n"
    assert explore(run(text)).problems == []
    (project.root / "workflows").mkdir(exist_ok=True)
    (project.root / "workflows/hook.lobster").write_text("steps: []")
    assert "hook.lobster, line 1" in explore(run(text)).problems[0]
