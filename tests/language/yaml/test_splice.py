import pytest

from lobster_nb.language.yaml import splice
from lobster_nb.language.yaml.document import read_document
from lobster_nb.language.yaml.splice import Edit


@pytest.mark.parametrize(
    "value", ["x", "", "1", "true", "a: b", "a #b", "- x", '"it\'s"', "a\nb", [1]]
)
def test_a_spelt_value_reads_back(value):
    assert read_document(f"a: {splice.spell(value)}").value == {"a": value}


def test_a_group_that_overlaps_another_waits():
    groups = [[Edit(6, 7, "c")], [Edit(0, 4, "a")], [Edit(2, 3, "b")], []]
    assert splice.compatible(groups) == [Edit(0, 4, "a"), Edit(6, 7, "c")]


def test_offsets_are_traced_back_through_an_edit():
    edits = [Edit(1, 2, "XYZ")]
    assert splice.apply("abcd", edits) == "aXYZcd"
    assert [splice.offset_before(edits, offset) for offset in range(6)] == [0, 1, 1, 1, 2, 3]


@pytest.mark.parametrize(
    "text", ["a: one two", "a: 'one two'", "a: |-\n  one two", "a: >-\n  one two"]
)
def test_a_string_is_edited_in_any_style(text):
    edits = splice.edit_string(read_document(text).fields["a"], [Edit(4, 7, "x\ny")])
    assert read_document(splice.apply(text, edits)).value == {"a": "one x\ny"}


@pytest.mark.parametrize(
    ("text", "edited"),
    [
        ("a: 1 # why\nb: 2\nc: '#3'\n", "# why\nn: 0\nb: 2\n"),
        ("{a: 1, b: 2, c: 3}", '{"n":0, b: 2}'),
    ],
)
def test_replaced_fields_keep_their_comments_and_neighbours(text, edited):
    edits = splice.replace_fields(read_document(text), ["c", "a"], {"n": 0})
    assert splice.apply(text, edits) == edited


@pytest.mark.parametrize("text", ["s:\n  - id: b", "s:\n-\n  id: b", "s: [{id: b}]"])
def test_a_step_is_added_in_any_style_of_list(text):
    edit = splice.add_steps(read_document(text).fields["s"].items[0], [{"id": "a"}])
    assert read_document(splice.apply(text, [edit])).value == {"s": [{"id": "a"}, {"id": "b"}]}


def test_a_variable_is_not_added_to_an_env_that_repeats_another_steps():
    steps = read_document("- {run: a, env: &e {A: x}}\n- {run: b, env: *e}").items
    assert splice.add_env(steps[1], {"B": "y"}) is None
