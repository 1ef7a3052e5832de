"""A form built from a JSON Schema. What no field can express gets a box for JSON."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import ipywidgets

from lobster_nb.errors import RequestError
from lobster_nb.explorer.input_samples import sample_of
from lobster_nb.language import js

_SIMPLE_TYPES = ("string", "number", "integer", "boolean")
_COMBINERS = {"oneOf", "anyOf", "allOf", "$ref", "if"}


class _Field(NamedTuple):
    widget: Any
    read: Callable[[], js.Value]  # UNDEFINED if it is left empty


def labelled(widget: Any, label: str) -> Any:
    """The widget, with a label and a width that line it up with the other fields."""
    # A description is typeset as mathematics between dollar signs.
    widget.description = label.replace("$", "＄")
    widget.style.description_width = "11em"
    widget.layout.width = "min(100%, 42em)"
    return widget


def _is_simple(schema: js.Value) -> bool:
    """Whether one field can hold every value that the schema allows."""
    if not isinstance(schema, dict) or schema.keys() & _COMBINERS:
        return False
    return "enum" in schema or schema.get("type") in _SIMPLE_TYPES


class Form:
    """The fields for a gate's response.

    A flat object gets a field for each property, and a simple value gets one field. Anything else
    gets a box for JSON, so every schema can be answered. The form does not validate: the gate does,
    by the same rules as for an answer from Python.
    """

    def __init__(self, request: dict[str, js.Value]) -> None:
        schema, defaults = request["responseSchema"], request.get("defaults", js.UNDEFINED)
        properties = schema.get("properties") or {}
        required = schema.get("required", [])
        is_flat = all(map(_is_simple, properties.values())) and not schema.keys() & _COMBINERS
        self._whole: _Field | None = None
        self._fields: dict[str, _Field] = {}
        if properties and is_flat and set(required) <= properties.keys():
            for name, part in properties.items():
                self._fields[name] = _field(name, part, js.field(defaults, name), name in required)
        elif _is_simple(schema):
            self._whole = _field("Answer", schema, defaults, True)
        else:
            self._whole = _json_box(js.coalesce(defaults, sample_of(schema)))

    @property
    def widgets(self) -> list[Any]:
        if self._whole:
            return [self._whole.widget]
        return [field.widget for field in self._fields.values()]

    def read(self) -> js.Value:
        """The response as it is filled in now, without the fields that were left empty."""
        if self._whole:
            return js.coalesce(self._whole.read(), None)
        return js.plain({name: field.read() for name, field in self._fields.items()})


def _field(name: str, schema: dict[str, js.Value], default: js.Value, is_required: bool) -> _Field:
    """A menu, a tick box or a text box. The gate's default wins over the schema's."""
    default = js.coalesce(default, schema.get("default"), js.UNDEFINED)
    label = js.to_text(schema.get("title") or name)
    if is_required:
        label += " *"
    if "enum" in schema:
        # The menu holds positions, because a choice may be any JSON value. The first is blank.
        choices = [js.UNDEFINED, *schema["enum"]]
        index = next((n for n, choice in enumerate(choices) if js.same(choice, default)), 0)
        options = [(js.render(choice) or " ", n) for n, choice in enumerate(choices)]
        menu = labelled(ipywidgets.Dropdown(options=options, value=index), label)
        return _Field(menu, lambda: choices[menu.value])
    if schema["type"] == "boolean":
        box = labelled(ipywidgets.Checkbox(default is True), label)
        return _Field(box, lambda: box.value)
    hint = js.to_text(schema.get("description"))
    kind = ipywidgets.Text
    if "\n" in js.to_text(default):
        kind = ipywidgets.Textarea
    text = labelled(kind(js.to_text(default), placeholder=hint), label)

    def read() -> js.Value:
        if not text.value.strip():
            return js.UNDEFINED
        number = js.parse_or_undefined(text.value)
        if schema["type"] != "string" and js.is_number(number):
            return number
        return text.value  # if a number was wanted, the gate's own check says so

    return _Field(text, read)


def _json_box(start: js.Value) -> _Field:
    box = labelled(ipywidgets.Textarea(js.stringify(start, 2), rows=6), "Answer, as JSON")

    def read() -> js.Value:
        try:
            return js.parse(box.value)
        except (ValueError, RecursionError) as error:
            raise RequestError(f"That is not JSON: {error}.") from None

    return _Field(box, read)
