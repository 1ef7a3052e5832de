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
_STRING_OR_FLOAT = re.compile(r'"(?:[^"\\]++|\\.)*+"|(-?(?:Infinity|NaN|\d++[.e][\d.e+-]++))')
_PYTHON_FLOAT_SPELLING = re.compile(r"e[+-]\d|\.0(?!\d)|NaN|Infinity")


def _refuse_constant(name: str) -> None:
    raise ValueError(f"{name} is not JSON")


def parse(text: str) -> Value:
    """`JSON.parse`. Raises ValueError."""
    # Hooks slow the C parser severalfold, so each is used only if the text might need it.
    shape = text.encode("utf-8", "surrogatepass").translate(_DIGITS_TO_ZERO, b" \t\r\n")
    odd_integers = b"0" * 16 in shape or re.search(r"-0(?![\d.])", text)
    return json.loads(
        text,
        parse_float=number,
        parse_int=number if odd_integers else None,
        parse_constant=_refuse_constant,
        object_hook=ordered if b'0":' in shape else None,
    )


def parse_or_undefined(text: str) -> Value:
    try:
        return parse(trim(text))
    except ValueError:
        return UNDEFINED


def stringify(value: Value, indent: int | None = None) -> str:
    """`JSON.stringify`, with `null` for a bare UNDEFINED."""
    separators = (",", ": " if indent else ":")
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
    return spell_number(value) if math.isfinite(value) else "null"


def _defined(value: Value) -> Value:
    if isinstance(value, dict):
        return {key: _defined(item) for key, item in value.items() if item is not UNDEFINED}
    if isinstance(value, list):
        return [_defined(item) for item in value]
    return None if value is UNDEFINED else value


def stringify_sorted(value: Value) -> str:
    """JSON with sorted keys, for hashes and for comparing."""
    return stringify(_sorted(value))


def _sorted(value: Value) -> Value:
    if isinstance(value, dict):
        return ordered({key: _sorted(value[key]) for key in sorted(value, key=units)})
    return [_sorted(item) for item in value] if isinstance(value, list) else value


def plain(value: Value) -> Value:
    """A copy of the value after a trip through JSON."""
    return parse(stringify(value))


def render(value: Value) -> str:
    """How a value is pasted into text: collections as JSON, nothing for null."""
    return stringify(value) if isinstance(value, list | dict) else to_text(value)


def serialize(value: Value) -> str:
    """How a value becomes a stream's text. Unlike `render`, it spells Infinity as JSON does."""
    return to_text(value) if isinstance(value, str) or is_nullish(value) else stringify(value)
