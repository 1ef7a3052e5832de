import pytest

from lobster_nb import LobsterError
from lobster_nb.language.program import load_program
from lobster_nb.language.source import Source


def load(text):
    return load_program(Source.of_text(text), {"exec", "approve", "ask"})


def test_an_inline_pipeline_keeps_its_places_and_numbers_its_gates():
    program = load("# why\nls\n| approve\n| ask")
    assert [place.line for place in program.places.values()] == [2, 3, 4]
    assert program.step_ids == ["stage1", "stage2", "stage3"]
    assert program.gate_ids == {"1": "approval", "2": "input"}


def test_a_workflows_name_gates_and_args():
    program = load(
        "name: 7\nargs: {a: {default: 1}, b: {default: 1}}\n"
        "steps: [{id: a, run: x}, {id: b, approval: true}, {id: c, pipeline: ask}]"
    )
    assert (program.name, program.gate_ids) == ("7", {"b": "approval", "c": "input"})
    assert program.with_defaults({"b": 2}) == {"a": 1, "b": 2}


def test_an_error_after_a_short_form_has_the_line_that_the_user_wrote():
    with pytest.raises(LobsterError) as caught:
        load("steps:\n- id: a\n  tool: t\n  action: a\n  args: {}\n- id: b\n  run: 1")
    assert str(caught.value) == "source, line 7, step `b`: `run` should be text; put it in quotes."
