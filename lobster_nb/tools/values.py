"""Python objects as JSON values. pandas and Polars are recognised without being imported."""

from __future__ import annotations

import json
import re
import warnings
from collections.abc import Iterator, Mapping
from decimal import Decimal
from os import PathLike
from typing import Any

from lobster_nb.errors import RequestError, within_limits
from lobster_nb.language import js

# Strings are matched too, so that a "NaN" inside one is left alone.
_STRING_OR_NOT_FINITE = re.compile(r'("(?:[^"\\]++|\\.)*+")|NaN|-?Infinity')
_LONG_NUMBER = re.compile(r"\d{16}")  # 2^53 has 16 digits


@within_limits()
def to_value(thing: object, what: str) -> js.Value:
    """The thing as JSON, with null for NaN and infinity. `what` names it in an error."""
    try:
        text = json.dumps(thing, default=_convert, ensure_ascii=False)
    except Exception as error:  # an object's own `to_dicts` or `tolist` may raise anything
        raise RequestError(f"{what} cannot be JSON: {error}.") from None
    if "NaN" in text or "Infinity" in text:
        text = _STRING_OR_NOT_FINITE.sub(lambda match: match[1] or "null", text)
    warn_of_rounding(text, what)
    return js.parse(text)


def warn_of_rounding(text: str, what: str) -> None:
    """Warn if this JSON holds an integer that JavaScript, and so Lobster, turns into another."""
    if not _LONG_NUMBER.search(text):
        return
    places = list(_rounded_places(json.loads(text, parse_int=Decimal)))
    if not places:
        return
    message = f"{what}: an integer past 2^53 will be rounded"
    if places[0]:
        message += f", at `{places[0].removeprefix('.')}`"
    if len(places) > 1:
        message += f" (and {len(places) - 1} more)"
    warnings.warn(f"{message}. Give it as text to keep every digit.", stacklevel=2)


def _rounded_places(value: object, place: str = "") -> Iterator[str]:
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _rounded_places(item, f"{place}.{key}")
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from _rounded_places(item, f"{place}[{index}]")
    elif isinstance(value, Decimal) and Decimal(repr(float(value))) != value:
        yield place


def _convert(thing: Any) -> object:
    """Turn what `json` does not know into something that it does: tables, dates, arrays, paths."""
    if type(thing).__name__ in ("NAType", "NaTType"):
        return None
    if hasattr(thing, "to_dicts"):
        return _checked_rows(thing.to_dicts())
    if hasattr(thing, "to_dict") and hasattr(thing, "columns"):
        return _checked_rows(_with_index_as_columns(thing).to_dict("records"))
    if hasattr(thing, "to_frame") and _has_labels(thing):
        return _labelled_series(thing)
    for method in ("isoformat", "to_list", "tolist"):
        if hasattr(thing, method):
            return getattr(thing, method)()
    if isinstance(thing, Mapping):
        return dict(thing)
    if isinstance(thing, Decimal):
        if thing.is_finite() and 2**53 < abs(thing) < 10**308 and thing == int(thing):
            return int(thing)  # so that its rounding is noticed
        return float(thing)
    if isinstance(thing, PathLike):
        return str(thing)
    raise TypeError(f"it holds a {type(thing).__name__}; use lists, dicts, text and numbers")


def _has_labels(table: Any) -> bool:
    """Whether a pandas index holds data. Unnamed integers are only the numbers of the rows."""
    index = getattr(table, "index", None)
    if index is None or not hasattr(index, "names"):
        return False
    if any(name is not None for name in index.names):
        return True
    return index.inferred_type not in ("integer", "empty")


def _with_index_as_columns(frame: Any) -> Any:
    if not _has_labels(frame):
        return frame
    # `set_index(drop=False)` leaves a column that says the same as the index.
    repeated = []
    for name in frame.index.names:
        if name is not None and name in frame.columns:
            if not frame.index.get_level_values(name).equals(frame.set_index(name).index):
                raise ValueError(f"its index and a column are both named `{name}`; rename one")
            repeated.append(name)
    return frame.drop(columns=repeated).reset_index()


def _labelled_series(series: Any) -> object:
    """A mapping from label to value, or rows where the labels cannot be keys."""
    if series.index.nlevels > 1 or not series.index.is_unique:
        name = series.name
        if name is None or name in series.index.names:
            name = "value"
        return series.to_frame(name)
    return {_as_key(label): value for label, value in series.items()}


def _as_key(label: Any) -> object:
    if label is None or isinstance(label, str | int | float):
        return label
    return label.isoformat() if hasattr(label, "isoformat") else str(label)


def _checked_rows(rows: list[dict[Any, object]]) -> object:
    """A table's rows as plain values. A fault is traced to its column."""
    try:
        return json.loads(json.dumps(rows, default=_convert))
    except (TypeError, ValueError):
        for column in rows[0]:
            try:
                json.dumps([{column: row[column]} for row in rows], default=_convert)
            except (TypeError, ValueError) as error:
                raise TypeError(f"in the column `{column}`, {error}") from None
        raise
