import pytest
from support import open_widgets, steps

TEXT, WHOLE, TICK = {"type": "string"}, {"type": "integer"}, {"type": "boolean"}
GUEST = {"properties": {"name": TEXT, "age": WHOLE, "vip": TICK}, "required": ["name"]}


@pytest.fixture
def ask(shell):
    def show(properties, required=(), defaults=None, **more):
        schema = {"properties": properties, "required": list(required), **more}
        form = {"prompt": "?", "responseSchema": schema, "defaults": defaults}
        return shell.run(f"%%lobster job\n{steps({'input': form})}")

    return show


@pytest.fixture
def submit(shell):
    def response(card):
        card.widget("Submit").click()
        assert shell.variables["job"].status == "ok", problems(card)
        return shell.variables["job"].steps["a"].json

    return response


def buttons(card, name):
    return [each for each in card.widgets if getattr(each, "description", "") == name]


def problems(card):
    """What is shown under each control that has a problem."""
    found = {}
    for box in card.widgets:
        if "lnb-field" in box._dom_classes and box.children[-1].value:
            found[getattr(box.children[-2], "description", "group")] = box.children[-1].value
    return found


def test_an_untouched_form_invents_nothing(ask, submit):
    card = ask(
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
    assert card.widget("odd, as JSON").value == ""
    assert submit(card) == {}


def test_defaults_fill_fields_and_the_gates_win(ask, submit):
    properties = {
        "a": TEXT | {"default": "schema"},
        "b": TEXT | {"default": "schema"},
        "off": TICK | {"default": False},
        "guests": {"items": GUEST},
        "odd": {},
    }
    defaults = {"a": "gate", "guests": [{"name": "甲", "age": 3}], "odd": [None]}
    assert submit(ask(properties, defaults=defaults)) == defaults | {"b": "schema", "off": False}


def test_a_tick_box_says_no_if_it_is_required_or_was_clicked(ask, submit):
    card = ask({"needed": TICK, "clicked": TICK}, ["needed"])
    card.widget("clicked").value = True
    card.widget("clicked").value = False
    assert submit(card) == {"needed": False, "clicked": False}


def test_rows_are_added_and_removed_and_no_widget_of_the_form_stays_open(ask, submit):
    before = set(open_widgets())
    sizes = {"oneOf": [{"const": 1, "title": "Small"}, {"const": 2, "title": "Large"}]}
    card = ask({"guests": {"items": GUEST}, "sizes": {"items": sizes}, "tags": {"items": TEXT}})
    box, page, *_ = card.widgets
    guests, menus, tags = buttons(card, "Add")
    for button in (guests, guests, menus, tags):
        button.click()
    card.widget("guests, item 2, name *").value = "second"
    remove = card.widget("Remove")
    remove.click()
    remove.click()
    card.widget("guests, item 1, age").value = "4"
    card.widget("sizes, item 1 *").label = "Large"
    card.widget("tags, item 1 *").value = "007"
    assert submit(card) == {"guests": [{"name": "second", "age": 4}], "sizes": [2], "tags": ["007"]}
    # The card itself stays open, to show its result after a page reload.
    kept = [page, page.layout, page.style, box, box.layout]
    assert set(open_widgets()) - before == {each.model_id for each in kept}


def test_all_problems_show_at_once_each_at_its_field(ask):
    properties = {"n": WHOLE, "low": WHOLE | {"minimum": 1}, "guest": GUEST, "odd": {}}
    card = ask(properties | {"tags": {"items": TEXT}}, ["n", "guest"])
    card.widget("Add").click()
    for label, typed in {"n *": "many", "low": "0", "odd, as JSON": "[1"}.items():
        card.widget(label).value = typed
    card.widget("Submit").click()
    expected = {
        "n *": "Enter a number",
        "low": "less than the minimum",
        "guest, name *": "Fill this in.",
        "odd, as JSON": "not JSON",
        "tags, item 1 *": "or remove it",
    }
    shown = problems(card)
    assert shown.keys() == expected.keys()
    for label, words in expected.items():
        assert words in shown[label] and shown[label].count("✕") == 1
    card.widget("low").value = "1"
    card.widget("Submit").click()
    assert problems(card).keys() == expected.keys() - {"low"}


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
    card = ask({"n": {"type": kind}})
    card.widget("n").value = typed
    assert submit(card) == {"n": value}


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
    card = ask({"n": {"type": kind}})
    [box] = buttons(card, "n") + buttons(card, "n, as JSON")
    box.value = typed
    card.widget("Submit").click()
    assert words in problems(card)[box.description]


def test_labels_are_whole_and_stay_text(ask):
    title = "From $5 to $9 <b>each</b> " + "and more " * 20
    card = ask({"price": TEXT | {"title": title, "description": "<img src=x>"}})
    assert title.replace("<", "&lt;").replace(">", "&gt;") in card.live_html
    assert "&lt;img src=x&gt;" in card.live_html
    assert not any("$" in getattr(each, "description", "") for each in card.widgets)


def test_long_text_and_secrets_have_their_own_boxes(ask):
    card = ask({"bio": TEXT | {"maxLength": 900}, "api_key": TEXT | {"minLength": 20}})
    assert type(card.widget("bio")).__name__ == "Textarea"
    assert type(card.widget("api_key")).__name__ == "PasswordBox"
    card.widget("api_key").value = "made-up-1"
    card.widget("Submit").click()
    assert "shorter than" in problems(card)["api_key"] and "made-up-1" not in card.live_html


def test_references_are_followed_until_they_repeat(ask, submit):
    node = {"$ref": "#/definitions/node"}
    maybe = {"anyOf": [WHOLE, {"type": "null"}]}
    definitions = {"node": {"properties": {"n": maybe, "next": node}, "required": ["n"]}}
    card = ask({"first": node}, definitions=definitions)
    card.widget("first, next, next, as JSON").value = '{"n": 1}'
    assert submit(card) == {"first": {"n": None, "next": {"n": None, "next": {"n": 1}}}}
