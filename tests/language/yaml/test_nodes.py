import pytest

from lobster_nb.language.yaml.document import read_document


@pytest.mark.parametrize(
    "text",
    ["a: x Z", "a: 'it''s Z'", 'a: "\\u00e9\\n Z"', "a: | # c\n  x\n    Z", "a: >\n  x\n  Z", "b: &n x Z\na: *n"],
)  # fmt: skip
def test_a_character_of_a_string_is_found_in_the_document(text):
    node = read_document(text).fields["a"]
    assert node.offset_of(node.value.index("Z")) == text.index("Z")


def test_fields_of_the_wrong_type_read_as_absent():
    root = read_document("a: 1")
    assert root.string("a") is root.string("b") is None
    assert root.entries("a") == root.entries("b") == {}
