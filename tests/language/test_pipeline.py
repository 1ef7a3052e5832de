import pytest
from hypothesis import given
from hypothesis import strategies as st

from lobster_nb.language.pipeline import parse_pipeline, quote
from lobster_nb.language.source import SourceError


def test_stages_are_split_at_bars_outside_quotes():
    stages = parse_pipeline("""a 'x|y'z "\\$\\n" | b |""")
    assert [[word.value for word in stage.words] for stage in stages] == [
        ["a", "x|yz", "$\\n"],
        ["b"],
    ]


def test_flags():
    (stage,) = parse_pipeline("exec --json ls --a 1 --b=2 --c --d")
    assert [stage.option(name) for name in ("json", "a", "b", "c", "d", "e")] == [
        True,
        "1",
        "2",
        True,
        True,
        None,
    ]
    assert [word.value for word in stage.positional] == ["ls"]


@pytest.mark.parametrize("text", ["exec --shell 'a b'", "exec 'a b'", "exec 'a b' c --shell"])
def test_the_word_that_goes_to_the_shell(text):
    assert parse_pipeline(text)[0].shell_word.value == "a b"


@pytest.mark.parametrize("text", ["exec a", "exec 'a b' c", "exec --shell", "map 'a b'"])
def test_stages_with_no_shell_text(text):
    assert parse_pipeline(text)[0].shell_word is None


@given(st.text("ab '\"\\|$`\n"))
def test_a_quoted_value_reads_back(value):
    assert parse_pipeline(f"a {quote(value)}")[0].words[1].value == value


@pytest.mark.parametrize(
    ("text", "offset", "message"),
    [
        (" ", 0, "The pipeline is empty. Write a command or a workflow."),
        ("a 'b", 2, "The quote that opens here is never closed."),
        ("a || b", 3, "There is no command before this `|`. For a shell's `||`, use `exec --shell '…'`."),
    ],
)  # fmt: skip
def test_a_pipeline_that_cannot_be_read(text, offset, message):
    with pytest.raises(SourceError) as caught:
        parse_pipeline(text)
    assert (caught.value.offset, caught.value.message) == (offset, message)
