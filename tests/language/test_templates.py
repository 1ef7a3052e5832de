import pytest

from lobster_nb import LobsterError
from lobster_nb.language.templates import compile_template

ITEM = {"s": "a-b", "n": 2.5, "zero": 0, "list": [1, 2]}


@pytest.mark.parametrize(
    ("template", "text"),
    [
        ("<{{s}}{{ gone.x }}{{}}>", "<a-b{{}}>"), ("{{this | length}} {{list | length}}", "0 2"),
        ("{{list | join '|'}}", "1|2"), ("{{s | split - | last | upper}}", "B"),
        ("{{s | truncate 2}} {{s | truncate 3}}", "a-... a-b"), ("{{n | round}}", "3"),
        ("{{gone | default x}}{{zero | default x}}", "x0"), ("{{s | json}}{{gone | json}}", '"a-b"'),
        ("""{{s | replace - "[$`$&$'$$]"}}""", "a[a-b$]b"),
    ],
)  # fmt: skip
def test_rendering(template, text):
    assert compile_template(template, with_filters=True)(ITEM) == text


def test_without_filters_a_bar_is_part_of_the_path():
    assert compile_template("{{list}}{{s | upper}}", with_filters=False)(ITEM) == "[1,2]"


@pytest.mark.parametrize(
    ("filters", "message"),
    [
        ("uper", "There is no template filter `uper`. Did you mean `upper`?"),
        ("round 101", "The `round` filter takes 0 to 100 places, not 101."),
        pytest.param(" | ".join(["replace '' xxxxxxxxx"] * 9), "The filters make a value over 100 times as large. Use fewer.", id="growth"),
    ],
)  # fmt: skip
def test_a_filter_fails_only_when_an_item_comes(filters, message):
    render = compile_template("{{n | " + filters + "}}", with_filters=True)
    with pytest.raises(LobsterError) as caught:
        render(ITEM)
    assert str(caught.value) == message
