"""Picking a control for each part of a schema. Only an odd part gets a box for JSON."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any

import ipywidgets

from lobster_nb.language import js
from lobster_nb.notebook.card.forms import schemas
from lobster_nb.notebook.card.forms.fields import (
    Field,
    Label,
    ListField,
    MenuField,
    ObjectField,
    SecretField,
    TextField,
    TickField,
)
from lobster_nb.notebook.card.forms.schemas import Schema
from lobster_nb.tools.secrets import Names

_MAX_ROWS = 100  # a longer default would take thousands of widgets
_ONE_LINE = 80
_LONG_LIMIT = 256  # a `maxLength` from here on suggests paragraphs
_LONG_FORMATS = ("textarea", "multiline", "markdown")
_LONG_NAME = re.compile(r"(body|comment|description|feedback|message|note|reason|text)s?$", re.I)
_NUMBER_READERS = {"integer": schemas.read_integer, "number": schemas.read_number}


class Builder:
    """Makes the fields of one schema."""

    def __init__(self, root: Schema, close: Callable[[Any], None]) -> None:
        self._root, self._close = root, close
        self._open: list[js.Value] = []  # the parts being built, from the outermost in

    def whole(self, defaults: js.Value) -> Field:
        return self._field("Answer", self._root, defaults, is_required=True)

    def _field(self, name: str, written: js.Value, default: js.Value, is_required: bool) -> Field:
        """The gate's default wins over the schema's. Nothing else fills a field."""
        part = schemas.unwrapped(written, self._root)
        if default is js.UNDEFINED:
            default = part.get("default", js.UNDEFINED)
        label = Label(part.get("title") or name, part.get("description", ""), is_required)
        choices, kind = schemas.choices_of(part), schemas.type_of(part)
        if choices:
            if schemas.allows_null(part) and all(value is not None for _, value in choices):
                choices.append(("null", None))
            return MenuField(label, choices, default)
        if kind == "boolean":
            return TickField(label, default)
        if kind == "string" or kind in _NUMBER_READERS:
            return _text_field(name, label, part, default)
        # An object that holds itself would have fields without end.
        if kind == "object" and not any(written is outer for outer in self._open):
            self._open.append(written)
            parts = self._properties(part, default)
            self._open.pop()
            return ObjectField(label, parts, is_whole_form=written is self._root)
        if kind == "array" and len(js.as_items(default)) <= _MAX_ROWS:
            return ListField(
                label,
                default,
                lambda item: self._field(name, part["items"], item, is_required=True),
                self._close,
            )
        return _json_field(label, default)

    def _properties(self, part: Schema, defaults: js.Value) -> dict[str, Field]:
        required, fields = part.get("required", []), {}
        if not isinstance(defaults, dict):
            defaults = {}
        for name in dict.fromkeys([*part["properties"], *required]):
            written = part["properties"].get(name, part.get("additionalProperties"))
            default = defaults.get(name, js.UNDEFINED)
            fields[name] = self._field(name, written, default, name in required)
        return fields


def _text_field(name: str, label: Label, part: Schema, default: js.Value) -> Field:
    kind, start = schemas.type_of(part), js.well_formed(js.render(default))
    if_empty: js.Value = js.UNDEFINED
    if label.is_required and default == "" and kind == "string":
        if_empty = ""
    elif label.is_required and schemas.allows_null(part):
        if_empty = None
    if kind in _NUMBER_READERS:
        return TextField(label, ipywidgets.Text(start), _NUMBER_READERS[kind], if_empty)
    if _is_secret(name, part):
        return SecretField(label, start or if_empty)
    if _is_long(name, part, start):
        return TextField(label, ipywidgets.Textarea(start, rows=4), if_empty=if_empty)
    return TextField(label, ipywidgets.Text(start), if_empty=if_empty)


def _is_secret(name: str, part: Schema) -> bool:
    if part.get("format") == "password" or part.get("writeOnly") is True:
        return True
    return Names().kind(name) == "sure"


def _is_long(name: str, part: Schema, start: str) -> bool:
    if "\n" in start or len(start) > _ONE_LINE:
        return True
    if part.get("format") in _LONG_FORMATS or "contentMediaType" in part:
        return True
    if "maxLength" in part:
        return bool(part["maxLength"] >= _LONG_LIMIT)
    return part.get("minLength", 0) > _ONE_LINE or bool(_LONG_NAME.search(name))


def _json_field(label: Label, default: js.Value) -> Field:
    box = ipywidgets.Textarea(rows=4)
    if default is not js.UNDEFINED:
        box.value = js.stringify(default, 2)
    return TextField(label._replace(title=f"{label.title}, as JSON"), box, schemas.read_json)
