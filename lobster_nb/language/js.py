"""JavaScript's values, and how it converts, compares, reads and writes them.

A value is None, UNDEFINED, a bool, a str, a list, a dict or a number. Whole numbers that a double
holds exactly are ints; every other number, and negative zero, is a float. Callers write
`js.stringify(…)`, so that a reader sees whose rule applies.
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

# Text as JavaScript holds it: a row of UTF-16 units, in which an emoji takes two.


WHITESPACE = (
    "\t\n\v\f\r \xa0\u1680\u2000\u2001\u2002\u2003\u2004\u2005\u2006\u2007\u2008\u2009\u200a"
    "\u2028\u2029\u202f\u205f\u3000\ufeff"
)


def trim(text: str) -> str:
    """`text.trim()`, whose blanks are not quite those of Python's `strip`."""
    return text.strip(WHITESPACE)


def units(text: str) -> str:
    """The text with one character per UTF-16 unit, so that it counts and sorts as in JavaScript."""
    if text.isascii() or max(text) <= "\uffff":
        return text
    return "".join(map(chr, memoryview(text.encode("utf-16", "surrogatepass")[2:]).cast("H")))


def join_units(text: str, errors: str = "surrogatepass") -> str:
    """The reverse of `units`: two halves that stand together become one character again."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", errors)


def cut(text: str, end: int) -> str:
    """`text.slice(0, end)`."""
    if end >= 0:
        text = text[:end]  # a character is at least one unit, so the rest need not be converted
    return join_units(units(text)[:end])


def well_formed(text: str) -> str:
    """The text as it leaves JavaScript: half an emoji becomes U+FFFD."""
    return text if text.isascii() else join_units(text, "replace")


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
    return math.nan if text else 0


def to_string(value: Value) -> str:
    """`String(value)`."""
    if isinstance(value, str):
        return value
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, int | float):
        return spell_number(value)
    if isinstance(value, list):
        return ",".join(map(to_text, value))
    if isinstance(value, dict):
        return "[object Object]"
    return "null" if value is None else "undefined"


def to_text(value: Value) -> str:
    """`String(value ?? "")`."""
    return "" if is_nullish(value) else to_string(value)


def spell_number(value: float) -> str:
    """The shortest digits that give the number back, with an exponent only at the extremes."""
    if isinstance(value, int) or value == 0:
        return str(int(value))
    if not math.isfinite(value):
        return json.dumps(value)
    digits = Decimal(repr(value)).normalize()
    return format(digits, "f") if 1e-6 <= abs(value) < 1e21 else format(digits, "e")


def is_index(key: str) -> bool:
    """Whether JavaScript takes the key for a position in an array."""
    return _INDEX.fullmatch(key) is not None and int(key) < 2**32 - 1


def ordered(mapping: dict[str, Value]) -> dict[str, Value]:
    """The mapping in JavaScript's key order: integer-like keys first, ascending."""
    indexes = sorted(filter(is_index, mapping), key=int)
    return mapping if not indexes else dict.fromkeys(indexes) | mapping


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
    return UNDEFINED if isinstance(value, str) else member(value, key)


def as_items(value: Value) -> list[Value]:
    """A value as a stream: a list is spread, and anything else is one item."""
    return value if isinstance(value, list) else [value]


def as_one(items: list[Value]) -> Value:
    """A stream as a value: a single item stands for itself."""
    return items[0] if len(items) == 1 else items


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


# JSON as JavaScript reads and writes it, at the speed of Python's own `json`.


_SURROGATE = re.compile("[\ud800-\udfff]")
_DIGITS_TO_ZERO = bytes.maketrans(b"123456789", b"0" * 9)
# Strings are matched too, so that digits inside them are passed over. Group 1 is a float.
_STRING_OR_FLOAT = re.compile(r'"(?:[^"\\]++|\\.)*+"|(-?(?:Infinity|NaN|\d++[.e][\d.e+-]++))')
_PYTHON_FLOAT_SPELLING = re.compile(r"e[+-]\d|\.0(?!\d)|NaN|Infinity")
_COMPACT = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"))


def _refuse_constant(name: str) -> None:
    raise ValueError(f"{name} is not JSON")


def parse(text: str) -> Value:
    """`JSON.parse`. Raises ValueError.

    Hooks slow the C parser severalfold, so each is used only if the text might need it. The text's
    shape, with every digit made 0 and no blanks, tells that cheaply. Sixteen digits in a row may be
    more than a double holds, and a key that ends in a digit may have to move to the front.
    """
    shape = text.encode("utf-8", "surrogatepass").translate(_DIGITS_TO_ZERO, b" \t\r\n")
    has_odd_integer = b"0" * 16 in shape or re.search(r"-0(?![\d.])", text)
    return json.loads(
        text,
        parse_float=number,
        parse_int=number if has_odd_integer else None,
        parse_constant=_refuse_constant,
        object_hook=ordered if b'0":' in shape else None,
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
    encoder = json.JSONEncoder(ensure_ascii=False, indent=indent) if indent else _COMPACT
    try:
        text = encoder.encode(value)
    except TypeError:
        text = encoder.encode(_defined(value))
    # Looking for plain text is many times quicker than the pattern.
    may_differ = "e+" in text or "e-" in text or ".0" in text or "NaN" in text or "Inf" in text
    if may_differ and _PYTHON_FLOAT_SPELLING.search(text):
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
    """The value without UNDEFINED, which JSON drops from a mapping and makes null in a list."""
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
    if isinstance(value, list):
        return [_sorted(item) for item in value]
    return value


def plain(value: Value) -> Value:
    """A copy of the value after a trip through JSON."""
    return parse(stringify(value))


def render(value: Value) -> str:
    """How a value is pasted into text: collections as JSON, nothing for null."""
    return stringify(value) if isinstance(value, list | dict) else to_text(value)


def serialize(value: Value) -> str:
    """How a value becomes a stream's text. Unlike `render`, it spells Infinity as JSON does."""
    if isinstance(value, str) or is_nullish(value):
        return to_text(value)
    return stringify(value)
