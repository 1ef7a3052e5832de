import pytest

from lobster_nb import LobsterError
from lobster_nb.language.program import load_program
from lobster_nb.language.source import Source


@pytest.mark.parametrize(
    ("text", "line", "message"),
    [
        ("```yaml\nsteps: []\n```", 1, "This is a Markdown fence. Remove the lines that open and close it."),
        ("steps:\n\t- id: a", 2, "This line is indented with a tab. Use spaces."),
        ("steps:\n- id：a", 2, "This is a full-width colon. Type `: ` after a key."),
        ("steps:\n- id: a\nrun: x", 3, "The indentation is lost: a step's keys must line up under its `id`."),
        ("steps:\n- id: 'a\n  run: x", 2, "The quote that opens here is never closed."),
        ("steps:\n- run: echo a: b", 2, "A colon and a space inside an unquoted value start a new key. Put the value in a block: write `|` after the key, and indent the text below it."),
    ],
)  # fmt: skip
def test_the_cause_is_named_at_its_line(text, line, message):
    with pytest.raises(LobsterError) as caught:
        load_program(Source.of_text(text), None)
    assert (caught.value.place.line, caught.value.message) == (line, message)
