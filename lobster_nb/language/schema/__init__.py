"""JSON Schema as Lobster applies it: draft 7, formats unchecked, nothing fetched.

The gateway checks the answers of `llm-task` with another validator, which `on_gateway` selects. It
accepts `id`, and allows for rounding in `multipleOf`.
"""

from __future__ import annotations

import json
from functools import reduce
from typing import Any, NamedTuple

from lobster_nb.language import js
from lobster_nb.language.schema.refusals import refusal_of
from lobster_nb.language.schema.validator import compiled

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


def fault_in(schema: js.Value, *, on_gateway: bool = False) -> str | None:
    """Why the schema cannot be used, if it cannot."""
    if isinstance(schema, dict) and (refusal := refusal_of(schema, on_gateway)):
        return refusal
    return fault_in_compiling(schema, on_gateway=on_gateway)


def fault_in_compiling(schema: js.Value, *, on_gateway: bool = False) -> str | None:
    """Why no value can be checked against the schema. Lobster refuses more schemas than these."""
    if not isinstance(schema, dict):
        return "it should be a mapping"
    if str(schema.get("$schema", _DRAFT_7)).rstrip("#") != _DRAFT_7:
        return "Lobster knows only draft 7; remove `$schema`"
    try:
        compiled(js.stringify(schema), on_gateway)
    except ValueError as error:
        reason = str(error).partition("\n")[0]
        if reason.endswith('is not a "regex"'):
            reason += "; write it as JavaScript reads it with the `u` flag"
        return reason
    except Exception as error:  # the library's error for a bad `$ref` has no stable base class
        return f"a `$ref` cannot be followed: {error}"
    return None


def violations(schema: js.Value, value: js.Value, *, on_gateway: bool = False) -> list[Violation]:
    """Each way in which the value does not fit. The schema must compile."""
    # The validator takes neither UNDEFINED nor half an emoji.
    instance = json.loads(js.well_formed(json.dumps(js.plain(value), ensure_ascii=False)))
    errors = compiled(js.stringify(schema), on_gateway).iter_errors(instance)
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
