"""Finding the schemas inside a schema, as distinct from its data and its property names."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from urllib.parse import unquote

from lobster_nb.language import js

Schema = dict[str, js.Value]
Part = tuple[str, Schema]  # a JSON Pointer, and the schema that stands there

_HOLD_SCHEMAS = (
    *("allOf", "anyOf", "oneOf", "not", "if", "then", "else"),
    *("items", "additionalItems", "contains", "additionalProperties", "propertyNames"),
)
_HOLD_NAMED_SCHEMAS = ("properties", "patternProperties", "dependencies", "definitions", "$defs")
_ANNOTATIONS = {"title", "description", "default", "examples"}


def all_parts(root: Schema) -> list[Part]:
    """The root and every schema in it."""
    return _walk(root, lambda schema, keyword: True, follows_refs=True)


def declared_parts(root: Schema) -> list[Part]:
    """Those that draft 7 knows to be schemas without following a `$ref`."""
    return _walk(root, lambda schema, keyword: keyword != "$defs", follows_refs=False)


def applied_parts(root: Schema) -> list[Part]:
    """Those that can bear on a value. Lobster compiles no others, so it misses their faults."""
    return _walk(root, _is_applied, follows_refs=True)


def allows_anything(schema: js.Value) -> bool:
    """Whether the schema plainly has no rule."""
    return schema is True or (isinstance(schema, dict) and schema.keys() <= _ANNOTATIONS)


def _is_applied(schema: Schema, keyword: str) -> bool:
    if keyword == "if":
        return not all(allows_anything(schema.get(branch, True)) for branch in ("then", "else"))
    if keyword in ("then", "else"):
        return "if" in schema
    if keyword == "anyOf":
        return not any(map(allows_anything, js.as_items(schema[keyword])))
    if keyword == "additionalItems":
        return isinstance(schema.get("items"), list)
    return keyword not in ("definitions", "$defs")


def _walk(root: Schema, enters: Callable[[Schema, str], bool], follows_refs: bool) -> list[Part]:
    found: dict[str, Schema] = {}
    waiting: list[tuple[str, js.Value]] = [("", root)]
    while waiting:
        path, schema = waiting.pop()
        if path in found or not isinstance(schema, dict):
            continue
        found[path] = schema
        for keyword, held in schema.items():
            if enters(schema, keyword):
                waiting.extend(_schemas_under(f"{path}/{keyword}", keyword, held))
        reference = schema.get("$ref")
        if follows_refs and isinstance(reference, str) and reference.startswith("#/"):
            pointer = unquote(reference[1:])
            waiting.append((pointer, _value_at(root, pointer)))
    return list(found.items())


def _schemas_under(path: str, keyword: str, held: js.Value) -> Iterator[tuple[str, js.Value]]:
    if keyword in _HOLD_NAMED_SCHEMAS and isinstance(held, dict):
        for name, schema in held.items():
            yield f"{path}/{name.replace('~', '~0').replace('/', '~1')}", schema
    elif keyword in _HOLD_SCHEMAS and isinstance(held, list):
        for index, schema in enumerate(held):
            yield f"{path}/{index}", schema
    elif keyword in _HOLD_SCHEMAS:
        yield path, held


def _value_at(root: Schema, pointer: str) -> js.Value:
    value: js.Value = root
    for step in pointer.split("/")[1:]:
        value = js.member(value, step.replace("~1", "/").replace("~0", "~"))
    return value
