import math

import pytest

from lobster_nb.language import js


@pytest.mark.parametrize(
    ("text", "again"),
    [
        ('{"b": 1, "10" : 2, "9": 3}', '{"9":3,"10":2,"b":1}'),
        ("[1.0, 1e3, 1e-7, -0, 1e999]", "[1,1000,1e-7,0,null]"),
        ("12345678901234567890", "12345678901234567000"),
        ('["1.0", "NaN", "删", "\\ud83d"]', '["1.0","NaN","删","\\ud83d"]'),
    ],
)
def test_a_trip_through_json(text, again):
    assert js.stringify(js.parse(text)) == again


@pytest.mark.parametrize("text", ["NaN", "-Infinity", "", "{'a': 1}", "1 2"])
def test_what_is_not_json_is_undefined(text):
    assert js.parse_or_undefined(text) is js.UNDEFINED


def test_undefined_leaves_a_mapping_and_is_null_in_a_list():
    assert js.stringify({"a": js.UNDEFINED, "b": [js.UNDEFINED]}) == '{"b":[null]}'


def test_indented_and_sorted():
    assert js.stringify({"a": [1]}, 2) == '{\n  "a": [\n    1\n  ]\n}'
    assert js.stringify_sorted([{"b": 1, "a": {"d": 1, "c": 2}}]) == '[{"a":{"c":2,"d":1},"b":1}]'


def test_pasted_text_and_a_stream_differ_on_infinity():
    assert (js.render(math.inf), js.serialize(math.inf)) == ("Infinity", "null")
    assert js.render(None) == js.serialize(None) == ""
