"""A draft 7 validator that is made to judge as Lobster's or the gateway's does."""

from __future__ import annotations

import json
from functools import lru_cache
from typing import Any, NoReturn

from lobster_nb.language import js
from lobster_nb.language.schema.parts import Schema, all_parts
from lobster_nb.language.schema.patterns import without_empty_classes


@lru_cache(maxsize=128)
def compiled(schema: str, on_gateway: bool) -> Any:
    """The compiled schema. It is given as JSON text, which the cache can hash."""
    import jsonschema_rs

    root = json.loads(schema)
    for _, part in all_parts(root):
        _restate(part)
    keywords: dict[str, Any] = {}
    if not on_gateway:
        keywords["multipleOf"] = _MultipleOf
    return jsonschema_rs.Draft7Validator(
        root, validate_formats=False, retriever=_refuse_to_fetch, keywords=keywords
    )


def _refuse_to_fetch(uri: str) -> NoReturn:
    raise ValueError("schemas are never fetched")


def _restate(schema: Schema) -> None:
    """Say in plain draft 7 what the schema means to Lobster and to the gateway."""
    if schema.get("nullable") is True and "type" in schema:
        schema["type"] = [*(kind for kind in js.as_items(schema["type"]) if kind != "null"), "null"]
    for unchecked in ("contentMediaType", "contentEncoding"):
        if isinstance(schema.get(unchecked), str):
            del schema[unchecked]
    if isinstance(schema.get("pattern"), str):
        schema["pattern"] = without_empty_classes(schema["pattern"])
    # Draft 7 ignores the keys beside a `$ref`, but Lobster and the gateway apply them.
    others = schema.get("allOf", [])
    if "$ref" in schema and len(schema) > 1 and isinstance(others, list):
        schema["allOf"] = [*others, {"$ref": schema.pop("$ref")}]


class _MultipleOf:
    """Lobster divides doubles and allows for no rounding, so 19.99 is no multiple of 0.01."""

    def __init__(self, schema: Schema, divisor: float, path: list[str | int]) -> None:
        self.divisor = divisor

    def validate(self, value: js.Value) -> None:
        if not js.is_number(value):
            return
        quotient = float(value) / float(self.divisor)
        # From 1e21 on, JavaScript writes an exponent, and Lobster no longer sees a whole number.
        if quotient.is_integer() and abs(quotient) < 1e21:
            return
        message = f"{js.to_text(value)} is not a multiple of {js.to_text(self.divisor)}"
        if not float(self.divisor).is_integer():
            message += (
                f" for Lobster, whose division gives {js.to_text(quotient)} "
                "(a schema can ask for a whole number instead, such as cents)"
            )
        raise ValueError(message)
