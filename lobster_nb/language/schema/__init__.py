"""JSON Schema as Lobster applies it: draft 7, formats unchecked, nothing fetched."""

from __future__ import annotations

import json
from functools import lru_cache, reduce
from typing import Any, NamedTuple, NoReturn

from lobster_nb.language import js

_DRAFT_7 = "http://json-schema.org/draft-07/schema"


class Violation(NamedTuple):
    """One way in which a value does not fit a schema."""

    path: str
    message: str
    keyword: str
    rule: js.Value  # what the schema holds under the keyword
    names: list[str]  # the properties that are missing or not allowed

    def __str__(self) -> str:
        if self.path:
            return f"{self.path.lstrip('/')}: {self.message}"
        return self.message


def fault_in(schema: js.Value) -> str | None:
    """Why the schema cannot be used, if it cannot."""
    if not isinstance(schema, dict):
        return "it should be a mapping"
    if str(schema.get("$schema", _DRAFT_7)).rstrip("#") != _DRAFT_7:
        return "Lobster knows only draft 7; remove `$schema`"
    try:
        _validator(js.stringify(schema))
    except ValueError as error:
        return str(error).partition("\n")[0]
    except Exception as error:  # the library's error for a bad `$ref` has no stable base class
        return f"a `$ref` cannot be followed: {error}"
    return None


def violations(schema: js.Value, value: js.Value) -> list[Violation]:
    """Each way in which the value does not fit. The schema must have passed `fault_in`."""
    # The validator takes neither UNDEFINED nor half an emoji.
    instance = json.loads(js.well_formed(json.dumps(js.plain(value), ensure_ascii=False)))
    errors = _validator(js.stringify(schema)).iter_errors(instance)
    return [_violation(schema, error) for error in errors]


def _violation(schema: js.Value, error: Any) -> Violation:
    steps = [str(part) for part in error.schema_path]
    keyword = ""
    if steps:
        keyword = steps[-1]
    return Violation(
        "".join(f"/{part}" for part in error.instance_path),
        error.message,
        keyword,
        reduce(js.field, steps, schema),
        getattr(error.kind, "unexpected", None) or [getattr(error.kind, "property", "")],
    )


def _refuse_to_fetch(uri: str) -> NoReturn:
    raise ValueError("schemas are never fetched")


def _with_nullable(schema: dict[str, Any]) -> dict[str, Any]:
    """Lobster's validator honours OpenAPI's `nullable: true`. Say the same in draft 7."""
    if schema.get("nullable") is True and "type" in schema:
        schema["type"] = [*(kind for kind in js.as_items(schema["type"]) if kind != "null"), "null"]
    return schema


@lru_cache(maxsize=128)
def _validator(schema: str) -> Any:
    """The compiled schema. It is given as JSON text, which the cache can hash."""
    import jsonschema_rs

    parsed = json.loads(schema, object_hook=_with_nullable)
    return jsonschema_rs.Draft7Validator(parsed, validate_formats=False, retriever=_refuse_to_fetch)
