import json

import pytest
from support import open_widgets, steps
from support.forms import FormPage

TEXT, WHOLE, TICK = {"type": "string"}, {"type": "integer"}, {"type": "boolean"}
GUEST = {"properties": {"name": TEXT, "age": WHOLE, "vip": TICK}, "required": ["name"]}


@pytest.fixture
def ask(shell):
    def show(properties, required=(), defaults=None, **more):
        schema = {"properties": properties, "required": list(required), **more}
        form = {"prompt": "?", "responseSchema": schema, "defaults": defaults}
        return FormPage(shell.run(f"%%lobster job\n{steps({'input': form})}"))

    return show


@pytest.fixture
def submit(shell):
    def response(form):
        form.submit()
        assert shell.variables["job"].status == "ok", form.problems
        return shell.variables["job"].steps["a"].json

    return response


def test_an_untouched_form_invents_nothing(ask, submit):
    form = ask(
        {
            "text": TEXT | {"examples": ["x"]},
            "count": WHOLE | {"minimum": 3},
            "tick": TICK,
            "menu": {"enum": ["a"]},
            "list": {"type": "array", "items": TEXT, "minItems": 1},
            "inner": {"properties": {"on": TICK}, "required": ["on"]},
            "half": {"properties": {"on": TICK | {"default": True}}, "required": ["more"]},
            "odd": {"type": ["string", "number"]},
        }
    )
    assert form["odd, as JSON"] == ""
    assert submit(form) == {}


def test_defaults_fill_fields_and_the_gates_win(ask, submit):
    properties = {
        "a": TEXT | {"default": "schema"},
        "b": TEXT | {"default": "schema"},
        "off": TICK | {"default": False},
        "guests": {"items": GUEST},
        "odd": {},
    }
    defaults = {"a": "gate\r\nway", "guests": [{"name": "甲", "age": 3}], "odd": [None]}
    assert submit(ask(properties, defaults=defaults)) == defaults | {"b": "schema", "off": False}


def test_a_tick_box_says_no_if_it_is_required_or_was_clicked(ask, submit):
    form = ask({"needed": TICK, "clicked": TICK}, ["needed"])
    form["clicked"] = False
    assert submit(form) == {"needed": False, "clicked": False}


def test_rows_of_each_kind_and_no_widget_of_the_form_stays_open(ask, submit):
    before = set(open_widgets())
    sizes = {"oneOf": [{"const": 1, "title": "Small"}, {"const": 2, "title": "Large"}]}
    form = ask({"guests": {"items": GUEST}, "sizes": {"items": sizes}, "tags": {"items": TEXT}})
    for name in ("guests", "sizes", "tags"):
        form.add(name)
    form["guests, item 1, name"] = "Ann"
    form["sizes, item 1"] = "Large"
    form["tags, item 1"] = "007"
    assert submit(form) == {"guests": [{"name": "Ann"}], "sizes": [2], "tags": ["007"]}
    # The card itself stays open, to show its result after a page reload.
    kept = [type(open_widgets()[each]).__name__ for each in set(open_widgets()) - before]
    assert sorted(kept) == ["HTML", "HTMLStyle", "Layout", "Layout", "VBox"]


def test_an_answer_counts_once(ask, shell):
    form = ask({"n": WHOLE})
    form.cancel()
    form.submit()
    assert shell.variables["job"].status == "cancelled"


def test_all_problems_show_at_once_each_at_its_field(ask):
    properties = {"n": WHOLE, "low": WHOLE | {"minimum": 1}, "guest": GUEST, "odd": {}}
    form = ask(properties | {"tags": {"items": TEXT}, "do": {"enum": [1]}}, ["n", "guest", "do"])
    form.add("tags")
    form["n"], form["low"], form["odd, as JSON"] = "many", "0", "[1"
    form.submit()
    assert form.problems.pop("odd, as JSON").startswith("That is not JSON")
    assert form.problems == {
        "n": "Enter a number, such as 7.",
        "low": "Enter 1 or more.",
        "guest, name": "Fill this in.",
        "tags, item 1": "Fill this in, or remove it.",
        "do": "Choose one.",
    }


def test_broken_rules_are_told_in_plain_words(ask):
    short = {"$ref": "#/definitions/short"}
    either = {
        "properties": {"a": TEXT, "b": TEXT},
        "oneOf": [{"required": ["a"]}, {"required": ["b"]}],
    }
    cases = {
        "few": ({"items": TEXT, "minItems": 1}, [], "This needs at least 1 item."),
        "twice": ({"items": TEXT, "uniqueItems": True}, ["a", "a"], "Two items are the same. Change or remove one."),
        "named": (short, "abc", "Enter at most 2 characters."),
        "titled": (short | {"description": "x"}, "abc", "Enter at most 2 characters."),
        "code": (TEXT | {"pattern": "^a+$"}, "b", "This must match the pattern ^a+$"),
        "agree": (TICK | {"not": {"const": False}}, False, 'This must not fit {"const":false}.'),
        "either": (either, {"a": "1", "b": "2"}, "Fill in exactly one of these: a; b."),
        "map": ({"additionalProperties": WHOLE}, {"k": "x"}, "At /k: Enter a whole number."),
        "pair": ({"required": ["k"]}, {}, "Add k."),
    }  # fmt: skip
    form = ask(
        {name: rule for name, (rule, _, _) in cases.items()},
        defaults={name: value for name, (_, value, _) in cases.items()},
        definitions={"short": TEXT | {"maxLength": 2}},
    )
    form.submit()
    said = {name.removesuffix(", as JSON"): text for name, text in form.problems.items()}
    assert said == {name: text for name, (_, _, text) in cases.items()}


@pytest.mark.parametrize(
    ("kind", "typed", "value"),
    [
        ("number", ".5", 0.5),
        ("number", "1e300", 1e300),
        ("integer", "1e3", 1000),
        ("integer", " 7 ", 7),
        ("integer", "１２", 12),
        ("integer", "9007199254740992", 2**53),
    ],
)
def test_numbers_as_people_type_them(ask, submit, kind, typed, value):
    form = ask({"n": {"type": kind}})
    form["n"] = typed
    assert submit(form) == {"n": value}


@pytest.mark.parametrize(
    ("kind", "typed", "words"),
    [
        ("integer", "9007199254740993", "would round"),
        ("number", "-9007199254740993", "would round"),
        ("array", "[9007199254740993]", "would round"),
        ("integer", "1.0000000000000000001", "whole number"),
        ("number", "1e999", "too large"),
        ("number", "nan", "Enter a number"),
        ("number", "1,5", "Enter a number"),
    ],
)
def test_a_number_is_never_changed_on_its_way(ask, kind, typed, words):
    form = ask({"n": {"type": kind}})
    label = "n, as JSON" if kind == "array" else "n"
    form[label] = typed
    form.submit()
    assert words in form.problems[label]


def test_long_text_and_secrets_have_their_own_boxes(ask):
    form = ask({"bio": TEXT | {"maxLength": 900}, "api_key": TEXT | {"minLength": 20}})
    assert (form.kind("bio"), form.kind("api_key")) == ("lines", "secret")
    form["api_key"] = "made-up-1"
    form.submit()
    assert form.problems == {"api_key": "Enter at least 20 characters."}


def test_a_secret_default_stays_in_the_kernel_and_with_its_row(ask, submit):
    logins = [{"password": "made-up-1"}, {"password": "made-up-2"}]
    form = ask(
        {"logins": {"items": {"properties": {"password": TEXT}}}}, defaults={"logins": logins}
    )
    assert "made-up" not in json.dumps(form.widget.get_state())
    del form["logins"][0]
    assert submit(form) == {"logins": logins[1:]}


def test_references_are_followed_until_they_repeat(ask, submit):
    node = {"$ref": "#/definitions/node"}
    maybe = {"anyOf": [WHOLE, {"type": "null"}]}
    definitions = {"node": {"properties": {"n": maybe, "next": node}, "required": ["n"]}}
    form = ask({"first": node}, definitions=definitions)
    form["first, next, next, as JSON"] = '{"n": 1}'
    assert submit(form) == {"first": {"n": None, "next": {"n": None, "next": {"n": 1}}}}


def test_a_tree_has_rows_at_every_depth(ask, submit):
    node = {"$ref": "#/definitions/node"}
    definitions = {"node": {"properties": {"n": WHOLE, "kids": {"items": node}}}}
    form, name = ask({"kids": {"items": node}}, definitions=definitions), "kids"
    for _ in range(3):
        form.add(name)
        name += ", item 1, kids"
    form[name.removesuffix("kids") + "n"] = "1"
    assert submit(form) == {"kids": [{"kids": [{"kids": [{"n": 1}]}]}]}
