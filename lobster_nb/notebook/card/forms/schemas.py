"""What a part of a JSON Schema asks for, in the few terms that a form has controls for."""

from __future__ import annotations

import json
import math
import re
import unicodedata
from decimal import Decimal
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


# Reading a number or JSON as a person types it. A ValueError says what is wrong.


_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d{1,9})?", re.ASCII | re.IGNORECASE)
_LARGEST_EXACT = 2**53
_ROUNDED = f"Lobster would round this number. Whole numbers are exact up to {_LARGEST_EXACT}."


def read_number(text: str) -> int | float:
    exact = _exact(text)
    nearest = float(exact)
    if math.isinf(nearest):
        raise ValueError("This number is too large.")
    if exact == exact.to_integral_value() and Decimal(repr(nearest)) != exact:
        raise ValueError(_ROUNDED)
    return js.number(nearest)


def read_integer(text: str) -> int:
    exact = _exact(text)
    if exact != exact.to_integral_value():
        raise ValueError("Enter a whole number, with no fraction.")
    if exact.copy_abs() > _LARGEST_EXACT:
        raise ValueError(_ROUNDED)
    return int(exact)


def read_json(text: str) -> js.Value:
    try:
        json.loads(text, parse_int=read_number, parse_float=read_number)  # refuses rounding
        return js.parse(text)
    except (json.JSONDecodeError, RecursionError) as error:
        raise ValueError(f"That is not JSON: {error}.") from None


def _exact(text: str) -> Decimal:
    """The number before any rounding. A Chinese keyboard's full-width digits count as digits."""
    text = re.sub("[＋-ｅ]", lambda wide: unicodedata.normalize("NFKC", wide[0]), text.strip())
    if not _NUMBER.fullmatch(text):
        raise ValueError("Enter a number, such as 7.")
    return Decimal(text)
