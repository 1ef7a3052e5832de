import pytest

from lobster_nb.language import schema


def test_a_schema_that_cannot_be_used():
    assert schema.fault_in([]) == "it should be a mapping"
    assert schema.fault_in({"$schema": "other"}) == "Lobster knows only draft 7; remove `$schema`"
    assert schema.fault_in({"type": "object"}) is None


def test_a_violation_names_its_place_and_its_rule():
    (violation,) = schema.violations({"properties": {"n": {"type": "number"}}}, {"n": "x"})
    assert (violation.path, violation.keyword, violation.rule) == ("/n", "type", "number")
    assert str(violation) == 'n: "x" is not of type "number"'


def test_nullable_is_honoured_and_formats_are_not():
    rules = {"type": "string", "nullable": True, "format": "email"}
    assert schema.violations(rules, None) == schema.violations(rules, "x") == []


REFUSED = [
    ({"pattern": r"^\d{3}\-\d{4}$"}, "needless escape `\\-`; write `-`"),
    ({"pattern": r"\p{Han}"}, "write `\\p{Script=Han}`"),
    ({"properties": {"a": {"id": "x"}}}, "at `properties/a`, Lobster refuses `id`; write `$id`"),
    ({"nullable": True}, "add one, or remove `nullable`"),
    ({"enum": []}, "list at least one value"),
    ({"enum": ["a", "a"]}, '"a" twice; remove one'),
]


@pytest.mark.parametrize(("rules", "advice"), REFUSED)
def test_a_refusal_says_what_to_write(rules, advice):
    assert advice in schema.fault_in(rules)


def test_the_gateway_takes_id_and_allows_for_rounding():
    rules = {"id": "price", "multipleOf": 0.01}
    assert schema.fault_in(rules, on_gateway=True) is None
    assert schema.violations(rules, 19.99, on_gateway=True) == []
    assert "1998.9999999999998" in str(schema.violations(rules, 19.99)[0])
