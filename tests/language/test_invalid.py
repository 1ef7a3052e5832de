import pytest

from lobster_nb.language.workflow import read_workflow
from lobster_nb.language.yaml.document import read_document


@pytest.mark.parametrize(
    ("text", "offset", "step", "message"),
    [
        ("", 0, None, "The file is empty."),
        ("name: x", 0, None, "`steps` is missing."),
        ("steps: [x]", 8, None, "Each entry of `steps` should be a mapping of keys to values."),
        ("steps: [{id: a, run: 1}]", 16, "a", "`run` should be text; put it in quotes."),
        ("steps: [{id: a, for_each: x, steps: []}]", 29, "a", "`steps` should not be empty."),
    ],
)
def test_a_complaint_names_the_key_its_place_and_its_step(text, offset, step, message):
    (fault,) = read_workflow(read_document(text))
    assert (fault.offset, fault.step, fault.message) == (offset, step, message)
