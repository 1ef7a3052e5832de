import pytest

from lobster_nb import LobsterError
from lobster_nb.language.references import Scope

SCOPE = Scope({"keep-days": 5, "via": "$list.json.0", "删": 1}, {"list": {"json": [{"id": 7}]}})


@pytest.mark.parametrize(
    ("text", "expanded"),
    [
        ("${keep-days} ${other}", "5 ${other}"),
        ("$list.json.0.id $HOME.bak", "7 $HOME.bak"),
        ("${via}", '{"id":7}'),
        ("<$list.json.1$list.json.length> $list.approved", "<> false"),
    ],
)
def test_expansion(text, expanded):
    assert SCOPE.expand(text) == expanded


def test_a_lone_reference_keeps_its_type():
    assert SCOPE.evaluate(" $list.json\n") == [{"id": 7}]
    assert SCOPE.evaluate("x$list.json") == 'x[{"id":7}]'


def test_only_the_texts_at_the_top_of_a_mapping_are_expanded():
    assert SCOPE.expand_each({"a": "${keep-days}", "b": ["${via}"]}) == {"a": "5", "b": ["${via}"]}


def test_an_unknown_step_is_named():
    with pytest.raises(LobsterError) as caught:
        SCOPE.evaluate("$lisst.json")
    assert (
        str(caught.value)
        == "`$lisst.json` refers to no step that ran before this one. Did you mean `list`?"
    )


def test_args_as_variables():
    assert SCOPE.arg_variables == {
        "LOBSTER_ARGS_JSON": '{"keep-days":5,"via":"$list.json.0","删":1}',
        "LOBSTER_ARG_KEEP_DAYS": "5",
        "LOBSTER_ARG_VIA": "$list.json.0",
    }


def test_a_stage_that_changes_its_input_cannot_change_the_workflow():
    written = [{"id": 1}]
    SCOPE.evaluate(written)[0]["id"] = 2
    assert written == [{"id": 1}]
