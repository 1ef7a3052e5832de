"""Python objects as JSON values. pandas and Polars are recognised without being imported."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from decimal import Decimal
from os import PathLike
from typing import Any

from lobster_nb.errors import RequestError
from lobster_nb.language import js

# Strings are matched too, so that a "NaN" inside one is left alone.
_STRING_OR_NOT_FINITE = re.compile(r'("(?:[^"\\]++|\\.)*+")|NaN|-?Infinity')


def to_value(thing: object, what: str) -> js.Value:
    """The thing as JSON, with null for NaN and infinity. `what` names it in an error."""
    try:
        text = json.dumps(thing, default=_convert, ensure_ascii=False)
    except Exception as error:  # an object's own `to_dicts` or `tolist` may raise anything
        raise RequestError(f"{what} cannot be JSON: {error}.") from None
    if "NaN" in text or "Infinity" in text:
        text = _STRING_OR_NOT_FINITE.sub(lambda match: match[1] or "null", text)
    return js.parse(text)


def _convert(thing: Any) -> object:
    """Turn what `json` does not know into something that it does: tables, dates, arrays, paths."""
    if type(thing).__name__ in ("NAType", "NaTType"):
        return None
    if hasattr(thing, "to_dicts"):
        return thing.to_dicts()
    if hasattr(thing, "to_dict") and hasattr(thing, "columns"):
        return thing.to_dict("records")
    for method in ("isoformat", "to_list", "tolist"):
        if hasattr(thing, method):
            return getattr(thing, method)()
    if isinstance(thing, Mapping):
        return dict(thing)
    if isinstance(thing, Decimal):
        return float(thing)
    if isinstance(thing, PathLike):
        return str(thing)
    raise TypeError(f"it holds a {type(thing).__name__}; use lists, dicts, text and numbers")
