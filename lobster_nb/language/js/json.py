"""JSON as JavaScript reads and writes it, at the speed of Python's own `json`."""

from __future__ import annotations

import json
import math
import re

from lobster_nb.language.js.text import join_units, trim, units
from lobster_nb.language.js.values import (
    UNDEFINED,
    Value,
    is_nullish,
    number,
    ordered,
    spell_number,
    to_text,
)

_SURROGATE = re.compile("[\ud800-\udfff]")
_DIGITS_TO_ZERO = bytes.maketrans(b"123456789", b"0" * 9)
# Strings are matched too, so that digits inside them are passed over. Group 1 is a float.
_STRING_OR_FLOAT = re.compile(r'"(?:[^"\\]++|\\.)*+"|(-?(?:Infinity|NaN|\d++[.e][\d.e+-]++))')
_PYTHON_FLOAT_SPELLING = re.compile(r"e[+-]\d|\.0(?!\d)|NaN|Infinity")


def _refuse_constant(name: str) -> None:
    raise ValueError(f"{name} is not JSON")


def parse(text: str) -> Value:
    """`JSON.parse`. Raises ValueError.

    Hooks slow the C parser severalfold, so each is used only if the text might need it. The text's
    shape, with every digit made 0 and no blanks, tells that cheaply. Sixteen digits in a row may be
    more than a double holds, and a key that ends in a digit may have to move to the front.
    """
    shape = text.encode("utf-8", "surrogatepass").translate(_DIGITS_TO_ZERO, b" \t\r\n")
    parse_int = None
    if b"0" * 16 in shape or re.search(r"-0(?![\d.])", text):
        parse_int = number
    object_hook = None
    if b'0":' in shape:
        object_hook = ordered
    return json.loads(
        text,
        parse_float=number,
        parse_int=parse_int,
        parse_constant=_refuse_constant,
        object_hook=object_hook,
    )


def parse_or_undefined(text: str) -> Value:
    """A command's output as JSON, or UNDEFINED if it is not JSON. None would mean `null`."""
    try:
        return parse(trim(text))
    except ValueError:
        return UNDEFINED


def stringify(value: Value, indent: int | None = None) -> str:
    """`JSON.stringify`, with `null` for a bare UNDEFINED.

    Python's encoder does the work, and three differences are mended only when they show: it refuses
    UNDEFINED, it spells some floats otherwise (`1.0`, `1e-07`, `NaN`), and it leaves half an emoji
    unescaped.
    """
    separators = (",", ":")
    if indent:
        separators = (",", ": ")
    try:
        text = json.dumps(value, ensure_ascii=False, indent=indent, separators=separators)
    except TypeError:
        text = json.dumps(_defined(value), ensure_ascii=False, indent=indent, separators=separators)
    if _PYTHON_FLOAT_SPELLING.search(text):
        text = _STRING_OR_FLOAT.sub(_respell_float, text)
    if not text.isascii() and _SURROGATE.search(text):
        text = _SURROGATE.sub(lambda half: f"\\u{ord(half[0]):04x}", join_units(text))
    return text


def _respell_float(match: re.Match[str]) -> str:
    if match[1] is None:
        return match[0]
    value = float(match[1])
    if math.isfinite(value):
        return spell_number(value)
    return "null"


def _defined(value: Value) -> Value:
    """The value without UNDEFINED, which JSON drops from a mapping and makes null in a list."""
    if isinstance(value, dict):
        return {key: _defined(item) for key, item in value.items() if item is not UNDEFINED}
    if isinstance(value, list):
        return [_defined(item) for item in value]
    if value is UNDEFINED:
        return None
    return value


def stringify_sorted(value: Value) -> str:
    """JSON with sorted keys, for hashes and for comparing."""
    return stringify(_sorted(value))


def _sorted(value: Value) -> Value:
    if isinstance(value, dict):
        return ordered({key: _sorted(value[key]) for key in sorted(value, key=units)})
    if isinstance(value, list):
        return [_sorted(item) for item in value]
    return value


def plain(value: Value) -> Value:
    """A copy of the value after a trip through JSON."""
    return parse(stringify(value))


def render(value: Value) -> str:
    """How a value is pasted into text: collections as JSON, nothing for null."""
    if isinstance(value, list | dict):
        return stringify(value)
    return to_text(value)


def serialize(value: Value) -> str:
    """How a value becomes a stream's text. Unlike `render`, it spells Infinity as JSON does."""
    if isinstance(value, str) or is_nullish(value):
        return to_text(value)
    return stringify(value)
