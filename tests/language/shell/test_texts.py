import pytest

from lobster_nb.language.outline import StepOutline, shell_texts
from lobster_nb.language.yaml import splice
from lobster_nb.language.yaml.document import read_document


@pytest.mark.parametrize(
    "text",
    ["run: echo Z", "pipeline: exec --shell 'echo Z' | head", "pipeline: exec --shell='echo Z'"],
)
def test_shell_text_is_found_and_edited_where_it_stands(text):
    (shell,) = shell_texts(StepOutline(read_document(text)))
    assert (shell.text, shell.offset_of(5)) == ("echo Z", text.index("Z"))
    assert splice.apply(text, shell.edit([splice.Edit(5, 6, "Y")])) == text.replace("Z", "Y")


def test_a_broken_pipeline_has_none():
    assert list(shell_texts(StepOutline(read_document("pipeline: exec --shell 'a")))) == []
