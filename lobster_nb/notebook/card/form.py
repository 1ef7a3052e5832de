"""The form of an input gate, made from its JSON Schema. Only an odd part gets a box for JSON."""

from __future__ import annotations

import itertools
import re
from typing import Any

from lobster_nb.language import js, schema
from lobster_nb.notebook.card.form_fields import (
    Entry,
    Field,
    Label,
    ListField,
    MenuField,
    ObjectField,
    Place,
    TextField,
    TickField,
)
from lobster_nb.notebook.card.form_numbers import read_integer, read_json, read_number
from lobster_nb.notebook.card.form_schema import Schema, allows_null, choices_of, type_of, unwrapped
from lobster_nb.notebook.card.form_wording import advice_for
from lobster_nb.tools.secrets import Names

_MAX_ROWS = 100  # a longer default is easier to read as JSON
_ONE_LINE = 80
_LONG_LIMIT = 256  # a `maxLength` from here on suggests paragraphs
_LONG_FORMATS = ("textarea", "multiline", "markdown")
_LONG_NAME = re.compile(r"(body|comment|description|feedback|message|note|reason|text)s?$", re.I)
_NUMBER_READERS = {"integer": read_integer, "number": read_number}


class Form:
    """The fields for a gate's response."""

    def __init__(self, request: dict[str, js.Value]) -> None:
        self._schema = request["responseSchema"]
        builder = _Builder(self._schema)
        self._whole = builder.whole(js.coalesce(request.get("defaults"), js.UNDEFINED))
        self._rows = builder.rows

    def describe(self) -> dict[str, Any]:
        """What the page draws. A notebook may save this, so it holds no secret default."""

        def with_start(field: Field) -> dict[str, Any]:
            return {"field": field.describe(), "start": field.start}

        rows = {str(number): with_start(row) for number, row in self._rows.items()}
        return with_start(self._whole) | {"rows": rows}

    def read(self, entry: Entry) -> tuple[js.Value, dict[str, list[str]]]:
        """The response, without the fields that were left empty, and the problems by address."""
        top = Place()
        response = self._whole.read(entry, top)
        if response is not js.UNDEFINED:
            self._check(response, top)
        elif not top.has_problem:
            top.complain(self._whole.missing)
        return response, top.problems

    def _check(self, response: js.Value, top: Place) -> None:
        """Judge it as the gate will, and give each violation to the nearest field that holds it."""
        # These have a problem already. That they are also missing would be no news.
        unreadable = set(top.problems)
        for violation in schema.violations(self._schema, response):
            path, named = violation.path, f"{violation.path}/{violation.names[0]}"
            if violation.keyword in ("required", "dependencies") and named in top.by_path:
                place, field = top.by_path[named]
                advice = field.missing
            else:
                while path not in top.by_path:
                    path = path.rpartition("/")[0]
                place, advice = top.by_path[path][0], advice_for(violation)
                if path != violation.path:  # somewhere in a box for JSON
                    advice = f"At {violation.path.removeprefix(path)}: {advice}"
            if place.address not in unreadable:
                place.complain(js.well_formed(advice))


class _Builder:
    """Picks a field for each part of one schema."""

    def __init__(self, root: Schema) -> None:
        self.rows: dict[int, Field] = {}
        self._root = root
        self._open: list[js.Value] = []  # the parts being built, from the outermost in
        self._numbers = itertools.count()
        self._blanks: dict[tuple[str, int], int] = {}  # by a list's name and its items' schema
        self._unbuilt: list[tuple[int, str, js.Value]] = []

    def whole(self, defaults: js.Value) -> Field:
        whole = self._field("Answer", self._root, defaults, is_required=True)
        # Blank rows come last, when no object is open, so that a tree has fields at every depth.
        while self._unbuilt:
            number, name, items = self._unbuilt.pop()
            self.rows[number] = self._field(name, items, js.UNDEFINED, is_required=True)
        return whole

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
            return ObjectField(label, parts)
        if kind == "array" and len(js.as_items(default)) <= _MAX_ROWS:
            return self._list(name, label, part["items"], default)
        return _json_field(label, default)

    def _list(self, name: str, label: Label, items: js.Value, default: js.Value) -> Field:
        key = name, id(items)
        if key not in self._blanks:
            self._blanks[key] = next(self._numbers)
            self._unbuilt.append((self._blanks[key], name, items))
        numbers = None
        if isinstance(default, list):
            numbers = [next(self._numbers) for _ in default]
            for number, item in zip(numbers, default, strict=True):
                self.rows[number] = self._field(name, items, item, is_required=True)
        return ListField(label, self.rows, self._blanks[key], numbers)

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
        return TextField(label, "line", start, _NUMBER_READERS[kind], if_empty)
    if _is_secret(name, part):
        return TextField(label, "secret", "", if_empty=start or if_empty)
    return TextField(
        label, "lines" if _is_long(name, part, start) else "line", start, str, if_empty
    )


def _is_secret(name: str, part: Schema) -> bool:
    if part.get("format") == "password" or part.get("writeOnly") is True:
        return True
    return Names().kind(name) == "sure"


def _is_long(name: str, part: Schema, start: str) -> bool:
    if "\n" in start or "\r" in start or len(start) > _ONE_LINE:
        return True
    if part.get("format") in _LONG_FORMATS or "contentMediaType" in part:
        return True
    if "maxLength" in part:
        return bool(part["maxLength"] >= _LONG_LIMIT)
    return part.get("minLength", 0) > _ONE_LINE or bool(_LONG_NAME.search(name))


def _json_field(label: Label, default: js.Value) -> Field:
    start = "" if default is js.UNDEFINED else js.stringify(default, 2)
    return TextField(label._replace(title=f"{label.title}, as JSON"), "json", start, read_json)
