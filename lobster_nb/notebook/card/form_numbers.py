"""Reading a number or JSON as a person types it. A ValueError says what is wrong."""

from __future__ import annotations

import json
import math
import re
import unicodedata
from decimal import Decimal

from lobster_nb.language import js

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
