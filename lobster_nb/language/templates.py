"""`{{ path | filter }}`, as the `template` and `map` stages read it."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterator
from decimal import ROUND_HALF_UP, Context, Decimal
from typing import NamedTuple

from lobster_nb.errors import LobsterError
from lobster_nb.language import js
from lobster_nb.language.js.dates import format_date
from lobster_nb.phrases import did_you_mean

_FREE_SIZE = 2**18
_MAX_GROWTH = 100
_OPEN_QUOTED = r""""((?:[^"\\]++|\\.?)*+)"?|'((?:[^'\\]++|\\.?)*+)'?"""
_QUOTED_OR_BAR = re.compile(rf"{_OPEN_QUOTED}|\|", re.DOTALL)
_FILTER_WORD = re.compile(rf"{_OPEN_QUOTED}|([^ ]+)", re.DOTALL)


class Placeholder(NamedTuple):
    start: int
    end: int
    expression: str


def placeholders(text: str) -> Iterator[Placeholder]:
    start = text.find("{{")
    while start >= 0 and (close := text.find("}", start)) >= 0:
        if close > start + 2 and text.startswith("}}", close):
            yield Placeholder(start, close + 2, js.trim(text[start + 2 : close]))
        start = text.find("{{", close)


def path_reader(path: str) -> Callable[[js.Value], js.Value]:
    names = [name for name in path.split(".") if name]

    def read(value: js.Value) -> js.Value:
        for name in names:
            value = value.get(name, js.UNDEFINED) if type(value) is dict else js.member(value, name)
        return value

    return read


def split_filters(expression: str) -> tuple[str, list[list[str]]]:
    """The path, and each filter as its name and arguments."""
    bars = [match.start() for match in _QUOTED_OR_BAR.finditer(expression) if match[0] == "|"]
    bounds = zip([-1, *bars], [*bars, len(expression)], strict=True)
    path, *filters = (js.trim(expression[start + 1 : end]) for start, end in bounds)
    return path, [[*map(_filter_word, _FILTER_WORD.finditer(text))] or [""] for text in filters]


def _filter_word(match: re.Match[str]) -> str:
    return match[3] or re.sub(r"(?s)\\(.)", r"\1", match[1] or match[2] or "")


def compile_template(text: str, *, with_filters: bool) -> Callable[[js.Value], str]:
    parts, at = [], 0
    for start, end, expression in placeholders(text):
        path, filters = split_filters(expression) if with_filters else (expression, [])
        parts.append((text[at:start], path_reader("" if path == "this" else path), filters))
        at = end

    def render(item: js.Value) -> str:
        pieces = []
        for before, read, filters in parts:
            start = value = read(item)
            for name, *arguments in filters:
                value = _filter(name)(value, *arguments)
                _check_growth(len(value) if isinstance(value, str | list) else 0, start)
            pieces += [before, js.render(value) if with_filters else js.serialize(value)]
        return "".join(pieces) + text[at:]

    return render


def _filter(name: str) -> Callable[..., js.Value]:
    if name not in FILTERS:
        raise LobsterError(f"There is no template filter `{name}`.{did_you_mean(name, FILTERS)}")
    return FILTERS[name]


def _leading_integer(text: str, default: int) -> int:
    match = re.match(r"\s*([+-]?[0-9]{1,18})", text)
    return int(match[1]) if match else default


def _truncate(value: js.Value, length: str = "", *_: str) -> str:
    text, limit = js.to_text(value), _leading_integer(length, 80)
    return f"{js.cut(text, limit)}..." if len(js.units(text)) > limit else text


def _replace(value: js.Value, old: str = "", new: str = "", *_: str) -> str:
    text, old = js.units(js.to_text(value)), js.units(old)
    copies = new.count("$`") + new.count("$'")
    _check_growth(text.count(old) * (len(new) + copies * len(text)), text)

    def substitute(found: re.Match[str]) -> str:
        parts = {
            "&": slice(*found.span()),
            "`": slice(found.start()),
            "'": slice(found.end(), None),
        }
        return re.sub(
            r"\$([$&`'])", lambda sign: text[parts[sign[1]]] if sign[1] in parts else "$", new
        )

    replaced = re.sub(re.escape(old), substitute, text) if "$" in new else text.replace(old, new)
    return js.join_units(replaced)


def _check_growth(size: int, start: js.Value) -> None:
    """Filters such as `split ""` double their input, so a short chain could fill any memory."""
    if size > _FREE_SIZE and size > _MAX_GROWTH * len(js.render(start)):
        raise LobsterError(
            f"The filters make a value over {_MAX_GROWTH} times as large. Use fewer."
        )


def _split(value: js.Value, separator: str = ",", *_: str) -> list[str]:
    text = js.to_text(value)
    return text.split(separator) if separator else list(js.units(text))


def _join(value: js.Value, separator: str = ", ", *_: str) -> str:
    return js.join_units(separator.join(map(js.to_text, js.as_items(value))))


def _round(value: js.Value, places: str = "", *_: str) -> js.Value:
    amount, digits = js.to_number(value), _leading_integer(places, 0)
    if math.isnan(amount):
        return value
    if not 0 <= digits <= 100:
        raise LobsterError(f"The `round` filter takes 0 to 100 places, not {digits}.")
    if abs(amount) >= 1e21:
        return amount
    exact = Context(prec=200, rounding=ROUND_HALF_UP)
    return js.number(str(exact.quantize(Decimal(amount), Decimal(1).scaleb(-digits))))


def _end(index: int) -> Callable[..., js.Value]:
    return lambda value, *_: (js.as_items(value) or [js.UNDEFINED])[index]


FILTERS: dict[str, Callable[..., js.Value]] = {
    "upper": lambda value, *_: js.to_text(value).upper(),
    "lower": lambda value, *_: js.to_text(value).lower(),
    "trim": lambda value, *_: js.trim(js.to_text(value)),
    "string": lambda value, *_: js.to_text(value),
    "json": lambda value, *_: value if value is js.UNDEFINED else js.stringify(value, 2),
    "length": lambda value, *_: js.member(value, "length") if isinstance(value, list | str) else 0,
    "default": lambda value, fallback=js.UNDEFINED, *_: (
        fallback if js.is_nullish(value) or value == "" else value
    ),
    "date": lambda value, pattern="", *_: format_date(value, pattern),
    "first": _end(0),
    "last": _end(-1),
    "truncate": _truncate,
    "replace": _replace,
    "split": _split,
    "join": _join,
    "round": _round,
}
