"""The form of an input gate, made from its JSON Schema."""

from __future__ import annotations

import json
import re
from collections.abc import Callable
from typing import Any

import ipywidgets

from lobster_nb.errors import RequestError
from lobster_nb.language import js, schema
from lobster_nb.notebook.card.form_fields import (
    MISSING,
    STYLE,
    Field,
    Label,
    ListField,
    MenuField,
    ObjectField,
    SecretField,
    TextField,
    TickField,
)
from lobster_nb.notebook.card.form_numbers import read_integer, read_json, read_number
from lobster_nb.notebook.card.form_schema import Schema, allows_null, choices_of, type_of, unwrapped
from lobster_nb.tools.secrets import Names

# Picking a control for each part of a schema. Only an odd part gets a box for JSON.


_MAX_ROWS = 100  # a longer default would take thousands of widgets
_ONE_LINE = 80
_LONG_LIMIT = 256  # a `maxLength` from here on suggests paragraphs
_LONG_FORMATS = ("textarea", "multiline", "markdown")
_LONG_NAME = re.compile(r"(body|comment|description|feedback|message|note|reason|text)s?$", re.I)
_NUMBER_READERS = {"integer": read_integer, "number": read_number}


class Builder:
    """Makes the fields of one schema."""

    def __init__(self, root: Schema, close: Callable[[Any], None]) -> None:
        self._root, self._close = root, close
        self._open: list[js.Value] = []  # the parts being built, from the outermost in

    def whole(self, defaults: js.Value) -> Field:
        return self._field("Answer", self._root, defaults, is_required=True)

    def _field(self, name: str, written: js.Value, default: js.Value, is_required: bool) -> Field:
        """The gate's default wins over the schema's. Nothing else fills a field."""
        part = unwrapped(written, self._root)
        if default is js.UNDEFINED:
            default = part.get("default", js.UNDEFINED)
        label = Label(part.get("title") or name, part.get("description", ""), is_required)
        choices, kind = choices_of(part), type_of(part)
        if choices:
            if allows_null(part) and all(value is not None for _, value in choices):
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
    kind, start = type_of(part), js.well_formed(js.render(default))
    if_empty: js.Value = js.UNDEFINED
    if label.is_required and default == "" and kind == "string":
        if_empty = ""
    elif label.is_required and allows_null(part):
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
    return TextField(label._replace(title=f"{label.title}, as JSON"), box, read_json)


# The whole form.


def labelled(widget: Any, label: str) -> Any:
    """The widget, with a short label of our own beside it."""
    widget.description = label
    widget.style.description_width = "11em"
    widget.layout.width = "min(100%, 42em)"
    return widget


class Form:
    """The fields for a gate's response. `close` disposes of a row that is removed from a list."""

    def __init__(self, request: dict[str, js.Value], close: Callable[[Any], None]) -> None:
        self._schema = request["responseSchema"]
        defaults = js.coalesce(request.get("defaults"), js.UNDEFINED)
        self._whole = Builder(self._schema, close).whole(defaults)
        style = ipywidgets.HTML(STYLE, layout={"display": "none"})
        self.widgets = [style, self._whole.box]

    def read(self) -> js.Value:
        """The response, without the fields that were left empty.

        If it does not fit, each problem is shown at its field, and the error names those fields.
        """
        fields = dict(self._whole.walk(""))
        for field in fields.values():
            field.problems = []
        response = self._whole.read()
        if response is not js.UNDEFINED:
            self._check(response, fields)
        elif not self._whole.problems:
            self._whole.problems.append(MISSING)
        for field in fields.values():
            field.show_problems()
        wrong = [field.label.full for field in fields.values() if field.problems]
        if wrong:
            raise RequestError(f"Nothing was sent. Check: {'; '.join(wrong)}.")
        return response

    def _check(self, response: js.Value, fields: dict[str, Field]) -> None:
        """Judge it as the gate will, and give each violation to the nearest field that holds it."""
        # These have a problem already. That they are also missing would be no news.
        unreadable = [field for field in fields.values() if field.problems]
        secrets = [field.read() for field in fields.values() if isinstance(field, SecretField)]
        for violation in schema.violations(self._schema, response):
            path, message = violation.path, violation.message
            if violation.keyword == "required" and f"{path}/{violation.names[0]}" in fields:
                path, message = f"{path}/{violation.names[0]}", MISSING
            while path not in fields:
                path = path.rpartition("/")[0]
            for secret in secrets:
                if isinstance(secret, str):  # the validator quotes the value that it refuses
                    message = message.replace(json.dumps(secret, ensure_ascii=False), "•••")
            if fields[path] not in unreadable:
                fields[path].problems.append(message)
