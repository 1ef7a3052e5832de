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
