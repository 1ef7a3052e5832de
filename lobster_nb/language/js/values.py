"""JavaScript's values, and how it converts, compares and looks into them.

A value is None, UNDEFINED, a bool, a str, a list, a dict or a number. Whole numbers that a double
holds exactly are ints; every other number, and negative zero, is a float.
"""

from __future__ import annotations

import enum
import json
import math
import operator
import re
from collections.abc import Callable
from decimal import Decimal
from typing import Any, Final, TypeAlias

from lobster_nb.language.js.text import trim, units

Value: TypeAlias = Any


class _Undefined(enum.Enum):
    """What a missing member reads as. An enum keeps its identity when it is copied."""

    UNDEFINED = "undefined"

    def __bool__(self) -> bool:
        return False


UNDEFINED: Final = _Undefined.UNDEFINED
ORDERINGS: dict[str, Callable[[Any, Any], bool]] = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
_DECIMAL = re.compile(r"[+-]?(?:Infinity|(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][+-]?[0-9]+)?)")
_PREFIXED = re.compile(r"0(?:[xX][0-9a-fA-F]+|[oO][0-7]+|[bB][01]+)")
_INDEX = re.compile(r"0|[1-9][0-9]{0,9}")


def is_nullish(value: Value) -> bool:
    return value is None or value is UNDEFINED


def coalesce(*values: Value) -> Value:
    """`a ?? b ?? c`."""
    return next((value for value in values if not is_nullish(value)), values[-1])


def is_number(value: Value) -> bool:
    """Whether `typeof value` is "number". To Python, a bool would be one too."""
    return type(value) in (int, float)


def truthy(value: Value) -> bool:
    """`Boolean(value)`: an empty collection is true, and NaN, which differs from itself, is not."""
    return isinstance(value, list | dict) or (bool(value) and value == value)


def number(value: str | float) -> int | float:
    """The nearest double, in this module's representation. Past 2**53 even a whole one is a float."""
    try:
        double = float(value)
    except OverflowError:
        return math.inf
    is_exact = double.is_integer() and abs(double) <= 2**53
    # Only its sign tells negative zero from zero, and an int would lose that.
    if is_exact and (double != 0 or math.copysign(1, double) > 0):
        return int(double)
    return double


def to_number(value: Value) -> int | float:
    """`Number(value)`: blank text is 0, and text that is no number is NaN."""
    if isinstance(value, int | float):
        return +value  # JavaScript reads true as 1 and false as 0
    if value is None:
        return 0
    text = trim(to_string(value))
    if _DECIMAL.fullmatch(text):
        return number(text)
    if _PREFIXED.fullmatch(text):
        return number(int(text, 0))
    if text:
        return math.nan
    return 0


def to_string(value: Value) -> str:
    """`String(value)`."""
    if isinstance(value, str):
        return value
    if value is True:
        return "true"
    if value is False:
        return "false"
    if isinstance(value, int | float):
        return spell_number(value)
    if isinstance(value, list):
        return ",".join(map(to_text, value))
    if isinstance(value, dict):
        return "[object Object]"
    if value is None:
        return "null"
    return "undefined"


def to_text(value: Value) -> str:
    """`String(value ?? "")`."""
    if is_nullish(value):
        return ""
    return to_string(value)


def spell_number(value: float) -> str:
    """The shortest digits that give the number back, with an exponent only at the extremes."""
    if isinstance(value, int) or value == 0:
        return str(int(value))
    if not math.isfinite(value):
        return json.dumps(value)
    digits = Decimal(repr(value)).normalize()
    if 1e-6 <= abs(value) < 1e21:
        return format(digits, "f")
    return format(digits, "e")


def is_index(key: str) -> bool:
    """Whether JavaScript takes the key for a position in an array."""
    return _INDEX.fullmatch(key) is not None and int(key) < 2**32 - 1


def ordered(mapping: dict[str, Value]) -> dict[str, Value]:
    """The mapping in JavaScript's key order: integer-like keys first, ascending."""
    indexes = sorted(filter(is_index, mapping), key=int)
    if not indexes:
        return mapping
    return dict.fromkeys(indexes) | mapping


def member(value: Value, key: str) -> Value:
    """`value?.[key]`."""
    if isinstance(value, dict):
        return value.get(key, UNDEFINED)
    if isinstance(value, list | str):
        if isinstance(value, str):
            value = units(value)
        if key == "length":
            return len(value)
        if is_index(key) and int(key) < len(value):
            return value[int(key)]
    return UNDEFINED


def field(value: Value, key: str) -> Value:
    """Like `member`, but text has no members."""
    if isinstance(value, str):
        return UNDEFINED
    return member(value, key)


def as_items(value: Value) -> list[Value]:
    """A value as a stream: a list is spread, and anything else is one item."""
    if isinstance(value, list):
        return value
    return [value]


def as_one(items: list[Value]) -> Value:
    """A stream as a value: a single item stands for itself."""
    if len(items) == 1:
        return items[0]
    return items


def same(left: Value, right: Value) -> bool:
    """`Object.is`, applied in depth."""
    if isinstance(left, list) and isinstance(right, list):
        return len(left) == len(right) and all(map(same, left, right))
    if isinstance(left, dict) and isinstance(right, dict):
        return left.keys() == right.keys() and all(same(left[key], right[key]) for key in left)
    # Comparing spellings makes NaN equal to itself, and keeps 0 apart from -0.
    return type(left) is type(right) and repr(left) == repr(right)


def loosely_equal(left: Value, right: Value) -> bool:
    """`left == right`, for a right side that is no collection."""
    if is_nullish(left) or is_nullish(right):
        return is_nullish(left) and is_nullish(right)
    return _relate(left, operator.eq, right)


def loosely_ordered(left: Value, sign: str, right: Value) -> bool:
    """`left < right` and its kin, for a right side that is no collection."""
    return _relate(left, ORDERINGS[sign], right)


def _relate(left: Value, relation: Callable[[Any, Any], bool], right: Value) -> bool:
    """Compare as text if both sides read as text, and as numbers otherwise."""
    if isinstance(right, str) and isinstance(left, str | list | dict):
        return relation(units(to_string(left)), units(right))
    return relation(to_number(left), to_number(right))
