import pytest

from lobster_nb import LobsterError
from lobster_nb.language.conditions import explain, holds, parse_condition
from lobster_nb.language.references import Scope
from lobster_nb.language.source import SourceError

SCOPE = Scope({}, {"a": {"json": {"n": 2, "text": "2", "state": "open", "none": None, "list": []}}})


@pytest.mark.parametrize(
    ("condition", "result"),
    [
        (None, True), (False, False), ("$a.json.list", True), ("!$a.json.gone", True),
        ("$a.json.state == open", True), ("$a.json.text == 2", False), ("$a.json.n != 2", False),
        ("$a.json.text >= 2", True), ("$a.json.none < 1", False), ("$a.json.gone == null", False),
        ("true || false && false", True), ("(true || false) && false", False),
    ],
)  # fmt: skip
def test_whether_a_condition_holds(condition, result):
    assert holds(condition, SCOPE) is result


def test_both_sides_are_always_evaluated():
    with pytest.raises(LobsterError, match="refers to no step that ran before this one"):
        holds("true || $b.json", SCOPE)


@pytest.mark.parametrize(
    ("text", "offset", "message"),
    [
        ("", 0, "The condition ends too early. If it starts with `!`, put it in quotes."),
        ("(true", 5, "The condition ends too early. A condition has `$step.field`, literals, `== != < <= > >=`, `! && ||` and brackets."),
        ("$a.b = 1", 5, "The condition cannot be read at `=`. Compare with `==` or `!=`."),
        ("$a.b and $a.c", 5, "The condition cannot be read at `and`. Write `&&`."),
        ("${n} > 1", 0, "The condition cannot be read at `${`. Conditions cannot read args. Print the arg in an earlier step, and test that step."),
        pytest.param("!" * 100 + "true", 0, "The condition nests past the limit of 100 levels.", id="deep"),
    ],
)  # fmt: skip
def test_a_condition_that_cannot_be_read(text, offset, message):
    with pytest.raises(SourceError) as caught:
        parse_condition(text)
    assert (caught.value.offset, caught.value.message) == (offset, message)


def test_an_explanation_gives_the_values():
    assert (
        explain("$a.json.n > $a.x", SCOPE)
        == "$a.json.n > $a.x, and $a.json.n is 2, $a.x is missing"
    )
    assert explain(" false ", SCOPE) == "false"
