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
    # A description is typeset as mathematics between dollar signs.
    widget.description = label.replace("$", "＄")
    widget.style.description_width = "11em"
    widget.layout.width = "min(100%, 42em)"
    return widget


def _is_simple(schema: js.Value) -> bool:
    if not isinstance(schema, dict) or schema.keys() & _COMBINERS:
        return False
    return "enum" in schema or schema.get("type") in _SIMPLE_TYPES


class Form:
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
        return [field.widget for field in ([self._whole] if self._whole else self._fields.values())]

    def read(self) -> js.Value:
        if self._whole:
            return js.coalesce(self._whole.read(), None)
        return js.plain({name: field.read() for name, field in self._fields.items()})


def _field(name: str, schema: dict[str, js.Value], default: js.Value, is_required: bool) -> _Field:
    default = js.coalesce(default, schema.get("default"), js.UNDEFINED)
    label = js.to_text(schema.get("title") or name) + " *" * is_required
    if "enum" in schema:
        choices = [js.UNDEFINED, *schema["enum"]]
        index = next((n for n, choice in enumerate(choices) if js.same(choice, default)), 0)
        options = [(js.render(choice) or " ", n) for n, choice in enumerate(choices)]
        menu = labelled(ipywidgets.Dropdown(options=options, value=index), label)
        return _Field(menu, lambda: choices[menu.value])
    if schema["type"] == "boolean":
        box = labelled(ipywidgets.Checkbox(default is True), label)
        return _Field(box, lambda: box.value)
    hint = js.to_text(schema.get("description"))
    kind = ipywidgets.Textarea if "\n" in js.to_text(default) else ipywidgets.Text
    text = labelled(kind(js.to_text(default), placeholder=hint), label)

    def read() -> js.Value:
        if not text.value.strip():
            return js.UNDEFINED
        number = js.parse_or_undefined(text.value)
        return number if schema["type"] != "string" and js.is_number(number) else text.value

    return _Field(text, read)


def _json_box(start: js.Value) -> _Field:
    box = labelled(ipywidgets.Textarea(js.stringify(start, 2), rows=6), "Answer, as JSON")

    def read() -> js.Value:
        try:
            return js.parse(box.value)
        except (ValueError, RecursionError) as error:
            raise RequestError(f"That is not JSON: {error}.") from None

    return _Field(box, read)
