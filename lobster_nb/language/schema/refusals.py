"""Schemas that our validator could use, but that Lobster's or the gateway's refuses."""

from __future__ import annotations

from collections.abc import Iterator

from lobster_nb.language import js
from lobster_nb.language.schema import parts
from lobster_nb.language.schema.parts import Schema
from lobster_nb.language.schema.patterns import fault_in_pattern

_EMPTY_ENUM = "`enum` is empty; list at least one value, or remove it"


def refusal_of(root: Schema, on_gateway: bool) -> str | None:
    """The first reason, with its place in the schema and what to write instead."""
    for path, reason in _refusals(root, on_gateway):
        if path:
            return f"at `{path[1:]}`, {reason}"
        return reason
    return None


def _refusals(root: Schema, on_gateway: bool) -> Iterator[tuple[str, str]]:
    for path, schema in parts.declared_parts(root):
        for reason in _of_enum(schema, on_gateway):
            yield path, reason
    for path, schema in parts.applied_parts(root):
        if schema.get("enum") == []:
            yield path, _EMPTY_ENUM
        if "id" in schema and not on_gateway:
            yield path, "Lobster refuses `id`; write `$id`, or move a field to `properties`"
        for reason in (*_of_nullable(schema, on_gateway), *_of_patterns(schema)):
            yield path, reason


def _of_enum(schema: Schema, on_gateway: bool) -> Iterator[str]:
    choices = schema.get("enum")
    if not isinstance(choices, list):
        return
    if not choices:
        yield _EMPTY_ENUM
    # Only for Lobster are two mappings the same whatever the order of their keys.
    seen = set()
    for choice in choices:
        text = js.stringify_sorted(choice)
        if on_gateway:
            text = js.stringify(choice)
        if text in seen:
            yield f"`enum` has {text} twice; remove one"
        seen.add(text)


def _of_nullable(schema: Schema, on_gateway: bool) -> Iterator[str]:
    if "nullable" not in schema:
        return
    if not isinstance(schema["nullable"], bool):
        yield "`nullable` should be `true` or `false`, without quotes"
    elif "type" not in schema:
        yield "`nullable` needs a `type` beside it; add one, or remove `nullable`"
    elif not (schema["nullable"] or on_gateway) and "null" in js.as_items(schema["type"]):
        yield "`nullable: false` contradicts the type `null`; remove one of them"


def _of_patterns(schema: Schema) -> Iterator[str]:
    patterns = [schema.get("pattern")]
    by_pattern = schema.get("patternProperties")
    if isinstance(by_pattern, dict):
        # Lobster does not read these patterns if no outcome depends on them.
        rules = [*by_pattern.values(), schema.get("additionalProperties", True)]
        if not all(map(parts.allows_anything, rules)):
            patterns.extend(by_pattern)
    for pattern in patterns:
        if isinstance(pattern, str) and (fault := fault_in_pattern(pattern)):
            yield fault
