"""What a part of a JSON Schema asks for, in the few terms that a form has controls for."""

from __future__ import annotations

from functools import reduce
from typing import Any

from lobster_nb.language import js

Schema = dict[str, Any]

_COMBINERS = ("oneOf", "anyOf", "allOf", "if", "then", "else")


def unwrapped(part: js.Value, root: Schema) -> Schema:
    """The part without what only wraps it: a `$ref`, an `allOf` of one, or "this or null"."""
    if not isinstance(part, dict):
        return {}
    followed = []
    while True:
        key, inner = _wrapper_of(part, root)
        if not isinstance(inner, dict) or inner in followed:
            return dict(part)
        followed.append(inner)
        outer = {name: value for name, value in part.items() if name != key}
        if key in ("anyOf", "oneOf"):
            outer["nullable"] = True
        part = inner | outer


def _wrapper_of(part: Schema, root: Schema) -> tuple[str, js.Value]:
    """The keyword that wraps another schema, and that schema."""
    reference = part.get("$ref", "")
    if reference.startswith("#/"):
        return "$ref", reduce(js.field, reference.split("/")[1:], root)
    if "properties" in part:
        return "", None
    if len(part.get("allOf", [])) == 1:
        return "allOf", part["allOf"][0]
    for key in ("anyOf", "oneOf"):
        others = [option for option in part.get(key, []) if option != {"type": "null"}]
        if len(others) == 1 and len(part[key]) == 2:
            return key, others[0]
    return "", None


def allows_null(part: Schema) -> bool:
    return part.get("nullable") is True or "null" in js.as_items(part.get("type"))


def choices_of(part: Schema) -> list[tuple[str, js.Value]]:
    """Each allowed value with its title, if the schema lists them all."""
    if "const" in part:
        return [(_spelled(part["const"]), part["const"])]
    if "enum" in part:
        return [(_spelled(value), value) for value in part["enum"]]
    choices = []
    for option in part.get("oneOf") or part.get("anyOf") or []:
        if not isinstance(option, dict) or not option.keys() & {"const", "enum"}:
            return []
        offered = choices_of(option)
        if len(offered) == 1:
            title, value = offered[0]
            title = option.get("title") or title
            if option.get("description"):
                title += f": {option['description']}"
            offered = [(title, value)]
        choices += offered
    return choices


def _spelled(value: js.Value) -> str:
    if isinstance(value, str) and value.strip():
        return value
    return js.stringify(value)


def type_of(part: Schema) -> str:
    """The one type that it takes apart from null, or "" if no control could give all its values."""
    types = [name for name in js.as_items(part.get("type", [])) if name != "null"]
    if "$ref" in part or len(types) > 1:
        return ""
    if part.get("properties") and types in ([], ["object"]):
        if _names_in(part) <= {*part["properties"], *part.get("required", [])}:
            return "object"
        return ""
    if types in ([], ["array"]) and isinstance(part.get("items"), dict):
        return "array"
    if types in ([], ["object"], ["array"]):
        return ""
    return str(types[0])


def _names_in(part: js.Value) -> set[str]:
    """The properties that a schema speaks of, also under `oneOf`, `then` and their kin."""
    if not isinstance(part, dict):
        return set()
    names = {*part.get("properties", {}), *part.get("required", [])}
    if "$ref" in part:
        names.add("$ref")  # stands for names that we cannot see from here
    for key in _COMBINERS:
        for inner in js.as_items(part.get(key)):
            names |= _names_in(inner)
    return names
