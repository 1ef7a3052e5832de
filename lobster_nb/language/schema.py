"""JSON Schema as Lobster applies it: draft 7, formats unchecked, nothing fetched.

The gateway checks the answers of `llm-task` with another validator, which `on_gateway` selects. It
accepts `id`, allows for rounding in `multipleOf`, checks the format `uri`, and applies the keywords
of later drafts beside those of draft 7.
"""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterator
from functools import lru_cache, reduce
from typing import Any, NamedTuple, NoReturn
from urllib.parse import unquote

from lobster_nb.language import js

# Finding the schemas inside a schema, as distinct from its data and its property names.


Schema = dict[str, js.Value]
Part = tuple[str, Schema]  # a JSON Pointer, and the schema that stands there

_HOLD_SCHEMAS = (
    *("allOf", "anyOf", "oneOf", "not", "if", "then", "else"),
    *("items", "additionalItems", "contains", "additionalProperties", "propertyNames"),
)
_HOLD_NAMED_SCHEMAS = ("properties", "patternProperties", "dependencies", "definitions", "$defs")
_ANNOTATIONS = {"title", "description", "default", "examples"}


def allows_anything(schema: js.Value) -> bool:
    """Whether the schema plainly has no rule."""
    return schema is True or (isinstance(schema, dict) and schema.keys() <= _ANNOTATIONS)


def _is_applied(schema: Schema, keyword: str) -> bool:
    """Whether it can bear on a value. Lobster compiles no other parts, so it misses their faults."""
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
    """The root, and the schemas in it that are under the keywords that `enters` accepts."""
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
            steps = [step.replace("~1", "/").replace("~0", "~") for step in pointer.split("/")[1:]]
            waiting.append((pointer, reduce(js.member, steps, root)))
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


# Where JavaScript's regular expressions, with the `u` flag, differ from our validator's.


_ESCAPE_OR_CLASS = re.compile(r"\\.|\[(?:\\.|[^\]\\])*\]", re.DOTALL)
_ESCAPE = re.compile(r"\\(?:[pP]\{(?P<property>\w+)\}|(?P<character>.))", re.DOTALL)
_SPECIAL = "^$\\.*+?()[]{}|/"
_EMPTY_CLASSES = {"[]": r"[^\s\S]", "[^]": r"[\s\S]"}


def fault_in_pattern(pattern: str) -> str | None:
    """What JavaScript refuses and our validator lets pass, with what to write instead."""
    for piece in _ESCAPE_OR_CLASS.findall(pattern):
        may_be_escaped = f"{_SPECIAL}-" if piece.startswith("[") else _SPECIAL
        for character in re.findall(r"(?s)\\(.)", piece):
            is_letter_or_digit = character.isascii() and character.isalnum()
            if not is_letter_or_digit and character not in may_be_escaped:
                return f"Lobster refuses the needless escape `\\{character}`; write `{character}`"
    for escape in _ESCAPE.finditer(pattern):
        name = escape["property"]
        if name and _is_script(name):
            return f"Lobster does not know `{escape[0]}`; write `{escape[0][:2]}{{Script={name}}}`"
    return None


def _is_script(name: str) -> bool:
    """Whether this is a writing system, such as `Han`. The validator has the list of them."""
    import jsonschema_rs

    try:
        jsonschema_rs.Draft7Validator({"pattern": f"\\p{{Script={name}}}"})
    except ValueError:
        return False
    return True


# Schemas that our validator could use, but that Lobster's or the gateway's refuses.


_EMPTY_ENUM = "`enum` is empty; list at least one value, or remove it"


def _refusals(root: Schema, on_gateway: bool) -> Iterator[tuple[str, str]]:
    """Each place in the schema, with its reason and what to write instead."""
    # These are the parts that draft 7 knows to be schemas without following a `$ref`.
    for path, schema in _walk(root, lambda _, keyword: keyword != "$defs", follows_refs=False):
        for reason in _of_enum(schema, on_gateway):
            yield path, reason
    for path, schema in _walk(root, _is_applied, follows_refs=True):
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
        text = js.stringify(choice) if on_gateway else js.stringify_sorted(choice)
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
        if not all(map(allows_anything, rules)):
            patterns.extend(by_pattern)
    for pattern in patterns:
        if isinstance(pattern, str) and (fault := fault_in_pattern(pattern)):
            yield fault


@lru_cache(maxsize=128)
def compiled(schema: str, on_gateway: bool) -> Any:
    """The compiled schema. It is given as JSON text, which the cache can hash."""
    import jsonschema_rs

    root = json.loads(schema)
    for _, part in _walk(root, lambda schema, keyword: True, follows_refs=True):
        _restate(part)
    if on_gateway:
        return jsonschema_rs.Draft202012Validator(
            _as_latest_draft(root), validate_formats=True, retriever=_refuse_to_fetch
        )
    keywords: dict[str, Any] = {"multipleOf": _MultipleOf}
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
    if isinstance(schema.get("pattern"), str):  # only JavaScript reads `[]` and `[^]`
        schema["pattern"] = _ESCAPE_OR_CLASS.sub(
            lambda match: _EMPTY_CLASSES.get(match[0], match[0]), schema["pattern"]
        )
    # Draft 7 ignores the keys beside a `$ref`, but Lobster and the gateway apply them.
    others = schema.get("allOf", [])
    if "$ref" in schema and len(schema) > 1 and isinstance(others, list):
        schema["allOf"] = [*others, {"$ref": schema.pop("$ref")}]


def _as_latest_draft(schema: js.Value) -> js.Value:
    """Say in draft 2020-12 what the schema means to the gateway."""
    if isinstance(schema, list):
        return list(map(_as_latest_draft, schema))
    if not isinstance(schema, dict):
        return schema
    new = {key: value for key, value in schema.items() if key != "$schema"}
    for key, held in schema.items():
        if key in (*_HOLD_SCHEMAS, "prefixItems", "unevaluatedProperties", "unevaluatedItems"):
            new[key] = _as_latest_draft(held)
        elif key in (*_HOLD_NAMED_SCHEMAS, "dependentSchemas") and isinstance(held, dict):
            new[key] = {name: _as_latest_draft(each) for name, each in held.items()}
    if new.get("format") != "uri":
        new.pop("format", None)
    if isinstance(new.get("items"), list):
        new["prefixItems"], new["items"] = new["items"], new.pop("additionalItems", True)
    if isinstance(new.get("dependencies"), dict):
        for name, needed in new.pop("dependencies").items():
            key = "dependentRequired" if isinstance(needed, list) else "dependentSchemas"
            new.setdefault(key, {})[name] = needed
    return new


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


# Checking a schema, and a value against it.


_DRAFT_7 = "http://json-schema.org/draft-07/schema"


class Violation(NamedTuple):
    """One way in which a value does not fit a schema."""

    path: str
    message: str
    keyword: str
    rule: js.Value  # what the schema holds under the keyword
    names: list[str]  # the properties that are missing or not allowed

    def __str__(self) -> str:
        return f"{self.path.lstrip('/')}: {self.message}" if self.path else self.message


def fault_in(schema: js.Value, *, on_gateway: bool = False) -> str | None:
    """Why the schema cannot be used, if it cannot."""
    if isinstance(schema, dict):
        for path, reason in _refusals(schema, on_gateway):
            return f"at `{path[1:]}`, {reason}" if path else reason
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
    keyword = steps[-1] if steps else ""
    return Violation(
        "".join(f"/{part}" for part in error.instance_path),
        error.message,
        keyword,
        reduce(js.field, steps, schema),
        getattr(error.kind, "unexpected", None) or [getattr(error.kind, "property", "")],
    )


# Making up a value that fits a JSON Schema.


def choices_of(wanted: js.Value) -> list[js.Value]:
    """The values that a boolean or an `enum` allows."""
    if js.field(wanted, "type") == "boolean":
        return [True, False]
    return list(js.field(wanted, "enum") or [])


def sample_of(wanted: js.Value) -> js.Value:
    """A small value that is likely to fit the schema. Patterns and formats are ignored."""
    if not isinstance(wanted, dict):
        return "text"
    stated = [wanted[key] for key in ("const", "default") if key in wanted]
    if listed := [*stated, *choices_of(wanted), *wanted.get("examples", [])]:
        return listed[0]
    if options := wanted.get("oneOf") or wanted.get("anyOf"):
        return sample_of(options[0])
    properties = wanted.get("properties", {})
    match js.as_items(wanted.get("type", "object"))[0]:
        case "object":
            return {name: sample_of(properties.get(name)) for name in wanted.get("required", [])}
        case "array":
            return [sample_of(wanted.get("items"))] * min(wanted.get("minItems", 0), 100)
        case "integer" | "number":
            lowest = wanted.get("minimum", wanted.get("exclusiveMinimum", 0) + 1)
            return min(lowest, wanted.get("maximum", lowest))
        case "string":
            shortest = min(wanted.get("minLength", 0), 1000)
            return "text".ljust(shortest, "x")[: wanted.get("maxLength")]
    return None
