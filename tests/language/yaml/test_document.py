import pytest

from lobster_nb.language.source import SourceError
from lobster_nb.language.yaml.document import read_document


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("[no, on, 010, 0o10, 1e3, ~, '1', !!str 1, 2024-01-02]", ["no", "on", 10, 8, 1000, None, "1", "1", "2024-01-02"]),
        ("a: |\n  x", {"a": "x\n"}),
        ("a: &n [1]\nb: *n", {"a": [1], "b": [1]}),
        ('a: "\\ud83d\\ude00 \x7f"', {"a": "😀 \x7f"}),
        ("a: [\n  1\n]", {"a": [1]}),
    ],
)  # fmt: skip
def test_values_follow_yaml_1_2(text, value):
    assert read_document(text).value == value


def test_json_may_have_tabs_and_repeat_a_key():
    assert read_document('{\n\t"a": 1,\n\t"a": 2\n}', is_json=True).value == {"a": 2}


@pytest.mark.parametrize(
    ("text", "offset", "message"),
    [
        ("a: 1\rb: 2", 4, "A bare CR does not count as a line end here, or in Lobster. Save with LF or CRLF."),
        ("a: 1\na: 2", 5, "`a` stands twice in this mapping. Remove one, or restore the indentation if it belongs to a step."),
        ("a: *b", 3, "`*b` names no earlier `&b`. Quote it if it is text."),
        ("a: 'x'# c", 6, "Lobster needs a space before a comment. Add one."),
        ("a: 1\n---\nb: 2", 5, "A second YAML document starts here, and Lobster reads only files with one. Remove the `---`, or move the rest to its own file."),
        ("a: [\n1]", 5, "This line continues multi-line quoted or bracketed text, but is not indented past its key. PyYAML accepts that; Lobster refuses the file. Indent it, or put the value in a `|` block."),
        pytest.param("[" * 101 + "]" * 101, 100, "The nesting is over the limit of 100 levels. Flatten it.", id="deep"),
    ],
)  # fmt: skip
def test_what_lobster_refuses(text, offset, message):
    with pytest.raises(SourceError) as caught:
        read_document(text)
    assert (caught.value.offset, caught.value.message) == (offset, message)


def test_aliases_that_multiply_are_refused_before_they_are_written_out():
    lines = [f"k{n}: &k{n} [*k{n - 1}, *k{n - 1}]" for n in range(1, 40)]
    with pytest.raises(SourceError, match="The aliases expand past the limit of 16 MiB"):
        read_document("\n".join(["k0: &k0 x", *lines]))
