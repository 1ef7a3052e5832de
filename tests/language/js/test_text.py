from lobster_nb.language import js


def test_trim_takes_a_bom_and_leaves_what_only_python_calls_blank():
    assert js.trim("\ufeff\u3000a\x1c\n") == "a\x1c"


def test_an_emoji_is_two_units_and_can_be_cut_in_half():
    assert js.units("a😀") == "a\ud83d\ude00"
    assert js.cut("a😀b", 3) == js.cut("a😀b", -1) == "a😀"
    assert js.cut("a😀b", 2) == "a\ud83d"
    assert js.well_formed("a\ud83d") == "a\ufffd"
