import pytest

from lobster_nb.language.outline import Outline, StepOutline
from lobster_nb.language.yaml.document import read_document

UNFINISHED = """\
env: {A: top, B: top}
steps:
  - not a step
  - {id: a, parallel: {branches: [{id: b, env: {A: own}}]}}
  - {id: c, for_each: x, item_var: row, steps: [{id: d}]}
"""


def test_the_steps_of_a_workflow_that_does_not_load():
    outline = Outline(read_document(UNFINISHED))
    assert [(step.id, step.role) for step in outline.steps] == [
        ("a", "step"),
        ("b", "branch"),
        ("c", "step"),
        ("d", "body"),
    ]
    assert outline.names == {"a", "b", "c", "d", "row", "index"}
    env = outline.env_of(outline.by_id["b"])
    assert {name: node.value for name, node in env.items()} == {"A": "own", "B": "top"}
    assert [outline.fresh_id("a"), outline.fresh_id("a")] == ["a2", "a3"]


@pytest.mark.parametrize(
    "key", ["run", "command", "pipeline", "workflow", "parallel", "for_each", "tool"]
)
def test_the_kinds_that_do_work(key):
    assert StepOutline(read_document(f"{key}: x")).does_work


def test_asking_a_person_is_no_work():
    assert not StepOutline(read_document("{input: {}, approval: true}")).does_work
