import math

import pytest

from lobster_nb.language import js


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (True, "true"), (False, "false"), (None, "null"), (js.UNDEFINED, "undefined"),
        (1, "1"), (-0.0, "0"), (1e-6, "0.000001"), (1e-7, "1e-7"),
        (1e20, "100000000000000000000"), (1e21, "1e+21"), (-math.inf, "-Infinity"),
        ([1, None, ["a", True]], "1,,a,true"), ({}, "[object Object]"),
    ],
)  # fmt: skip
def test_a_value_as_text(value, text):
    assert js.to_string(value) == text


@pytest.mark.parametrize(
    ("value", "spelling"),
    [
        (" 12 ", "12"), ("", "0"), ("0x1f", "31"), ("1.", "1"), ("-0", "-0.0"), ("1_0", "nan"),
        ("inf", "nan"), (True, "1"), (None, "0"), (js.UNDEFINED, "nan"), (["7"], "7"),
        ("9007199254740992", "9007199254740992"), ("9007199254740994", "9007199254740994.0"),
    ],
)  # fmt: skip
def test_a_value_as_a_number(value, spelling):
    assert repr(js.to_number(value)) == spelling


def test_empty_collections_are_true_and_nan_is_not():
    assert all(map(js.truthy, [[], {}, "0", -1]))
    assert not any(map(js.truthy, [math.nan, 0, "", None, js.UNDEFINED]))


def test_sameness_is_deep_and_converts_nothing():
    assert js.same({"a": [math.nan], "b": 1}, {"b": 1, "a": [math.nan]})
    for left, right in [(1, True), (1, "1"), (0, -0.0), (None, js.UNDEFINED), ([1], [1, 2])]:
        assert not js.same(left, right)


def test_loose_comparison_is_of_text_only_when_both_sides_are_text():
    assert js.loosely_equal("1", 1) and js.loosely_equal(None, js.UNDEFINED)
    assert not js.loosely_equal(None, 0)
    assert js.loosely_ordered("10", "<", "9")
    assert not js.loosely_ordered("10", "<", 9)


def test_members():
    assert js.member("a😀", "length") == 3
    assert js.member(["a", "b"], "1") == "b"
    assert js.member(["a", "b"], "2") is js.member(["a", "b"], "01") is js.UNDEFINED
    assert js.field("abc", "length") is js.UNDEFINED
