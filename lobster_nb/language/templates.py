"""`{{ path | filter }}`, as the `template` and `map` stages read it."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from decimal import ROUND_HALF_UP, Context, Decimal
from itertools import product
from typing import NamedTuple

from lobster_nb.errors import LobsterError
from lobster_nb.language import js
from lobster_nb.phrases import did_you_mean

# A filter's result may have this size whatever it came from. Past it, its growth is limited.
_FREE_SIZE = 2**18
_MAX_GROWTH = 100
# Quoted text in a filter. A quote that is never closed runs to the end.
_OPEN_QUOTED = r""""((?:[^"\\]++|\\.?)*+)"?|'((?:[^'\\]++|\\.?)*+)'?"""
_QUOTED_OR_BAR = re.compile(rf"{_OPEN_QUOTED}|\|", re.DOTALL)
_FILTER_WORD = re.compile(rf"{_OPEN_QUOTED}|([^ ]+)", re.DOTALL)


class Placeholder(NamedTuple):
    """The span of a `{{ … }}` with its braces, and the trimmed text between them."""

    start: int
    end: int
    expression: str


def placeholders(text: str) -> Iterator[Placeholder]:
    """Each `{{ … }}` that holds something, and no `}` before its end."""
    start = text.find("{{")
    while start >= 0:
        close = text.find("}", start)
        if close < 0:
            return
        if close > start + 2 and text.startswith("}}", close):
            yield Placeholder(start, close + 2, js.trim(text[start + 2 : close]))
        start = text.find("{{", close)


def path_reader(path: str) -> Callable[[js.Value], js.Value]:
    """A function that follows a dotted path into a value. An empty path gives the value itself."""
    names = [name for name in path.split(".") if name]

    def read(value: js.Value) -> js.Value:
        for name in names:
            # A mapping is the usual case, and this runs for every item, so it saves the call.
            value = value.get(name, js.UNDEFINED) if type(value) is dict else js.member(value, name)
        return value

    return read


def split_filters(expression: str) -> tuple[str, list[list[str]]]:
    """The path, and each filter as its name and arguments."""
    bars = [match.start() for match in _QUOTED_OR_BAR.finditer(expression) if match[0] == "|"]
    bounds = zip([-1, *bars], [*bars, len(expression)], strict=True)
    path, *filters = (js.trim(expression[start + 1 : end]) for start, end in bounds)
    return path, [_filter_words(text) for text in filters]


def _filter_words(text: str) -> list[str]:
    """An empty filter gets an empty name, to be refused like any unknown one."""
    parts = _FILTER_WORD.findall(text)
    words = [
        bare or re.sub(r"(?s)\\(.)", r"\1", double or single) for double, single, bare in parts
    ]
    return words or [""]


def compile_template(text: str, *, with_filters: bool) -> Callable[[js.Value], str]:
    """A function that fills in the template for one item.

    The text is read once, as a stream may have many items. Filters are looked up only when an item
    is rendered, so an unknown one does not fail an empty stream.
    """
    parts, at = [], 0
    for start, end, expression in placeholders(text):
        path, filters = split_filters(expression) if with_filters else (expression, [])
        parts.append((text[at:start], path_reader("" if path == "this" else path), filters))
        at = end
    as_text = js.render if with_filters else js.serialize

    def render(item: js.Value) -> str:
        pieces = []
        for before, read, filters in parts:
            start = value = read(item)
            for name, *arguments in filters:
                value = _filter(name)(value, *arguments)
                if isinstance(value, str | list):
                    _check_growth(len(value), start)
            pieces += [before, as_text(value)]
        return "".join(pieces) + text[at:]

    return render


def _filter(name: str) -> Callable[..., js.Value]:
    if name not in FILTERS:
        raise LobsterError(f"There is no template filter `{name}`.{did_you_mean(name, FILTERS)}")
    return FILTERS[name]


def _leading_integer(text: str, default: int) -> int:
    """`parseInt(text)`, or the default where that would be NaN."""
    match = re.match(r"\s*([+-]?[0-9]{1,18})", text)
    return default if match is None else int(match[1])


def _truncate(value: js.Value, length: str = "", *_: str) -> str:
    """The first UTF-16 units of the text, 80 by default. The dots come on top of that length."""
    text, limit = js.to_text(value), _leading_integer(length, 80)
    return f"{js.cut(text, limit)}..." if len(js.units(text)) > limit else text


def _replace(value: js.Value, old: str = "", new: str = "", *_: str) -> str:
    """`text.replaceAll(old, new)`. `old` is plain text, not a pattern."""
    text, old = js.units(js.to_text(value)), js.units(old)
    # The size is checked beforehand, because each of these signs may copy the whole text.
    copies = new.count("$`") + new.count("$'")
    _check_growth(text.count(old) * (len(new) + copies * len(text)), text)

    if "$" not in new:
        return js.join_units(text.replace(old, new))
    return js.join_units(re.sub(re.escape(old), lambda found: _replacement(new, found), text))


def _replacement(new: str, found: re.Match[str]) -> str:
    """`new` with JavaScript's signs filled in: the match, what is before it, and what is after."""

    def fill_in(sign: re.Match[str]) -> str:
        if sign[0] == "$&":
            return found[0]
        if sign[0] == "$`":
            return found.string[: found.start()]
        if sign[0] == "$'":
            return found.string[found.end() :]
        return "$"

    return re.sub(r"\$[$&`']", fill_in, new)


def _check_growth(size: int, start: js.Value) -> None:
    """Filters such as `split ""` double their input, so a short chain could fill any memory."""
    if size > _FREE_SIZE and size > _MAX_GROWTH * len(js.render(start)):
        raise LobsterError(
            f"The filters make a value over {_MAX_GROWTH} times as large. Use fewer."
        )


def _split(value: js.Value, separator: str = ",", *_: str) -> list[str]:
    """An empty separator splits into UTF-16 units, which `join` puts together again."""
    text = js.to_text(value)
    return text.split(separator) if separator else list(js.units(text))


def _join(value: js.Value, separator: str = ", ", *_: str) -> str:
    return js.join_units(separator.join(map(js.to_text, js.as_items(value))))


def _round(value: js.Value, places: str = "", *_: str) -> js.Value:
    """`Number(value.toFixed(places))`. It rounds the double's exact value, so 1.005 gives 1."""
    amount, digits = js.to_number(value), _leading_integer(places, 0)
    if math.isnan(amount):
        return value
    if not 0 <= digits <= 100:
        raise LobsterError(f"The `round` filter takes 0 to 100 places, not {digits}.")
    # From here up, `toFixed` does not round.
    if abs(amount) >= 1e21:
        return amount
    exact = Context(prec=200, rounding=ROUND_HALF_UP)
    return js.number(str(exact.quantize(Decimal(amount), Decimal(1).scaleb(-digits))))


def _end(index: int) -> Callable[..., js.Value]:
    """The filter for one end of a list. A value that is no list is its own first and last."""
    return lambda value, *_: (js.as_items(value) or [js.UNDEFINED])[index]


def _json(value: js.Value, *_: str) -> js.Value:
    return value if value is js.UNDEFINED else js.stringify(value, 2)


def _length(value: js.Value, *_: str) -> js.Value:
    return js.member(value, "length") if isinstance(value, list | str) else 0


def _default(value: js.Value, fallback: js.Value = js.UNDEFINED, *_: str) -> js.Value:
    """The fallback for a missing value or empty text. Zero and false are kept."""
    return fallback if js.is_nullish(value) or value == "" else value


# A filter takes the value and its arguments as text. Like Lobster's, it ignores extra arguments.
FILTERS: dict[str, Callable[..., js.Value]] = {
    "upper": lambda value, *_: js.to_text(value).upper(),
    "lower": lambda value, *_: js.to_text(value).lower(),
    "trim": lambda value, *_: js.trim(js.to_text(value)),
    "string": lambda value, *_: js.to_text(value),
    "json": _json,
    "length": _length,
    "default": _default,
    "date": lambda value, pattern="", *_: format_date(value, pattern),
    "first": _end(0),
    "last": _end(-1),
    "truncate": _truncate,
    "replace": _replace,
    "split": _split,
    "join": _join,
    "round": _round,
}


# The `date` filter: the dates that JavaScript reads and tools print.


_ISO = re.compile(r"(\d{4})-(\d\d)(?:-(\d\d))?(?:[Tt ](\d\d:\d\d.*))?", re.ASCII)
_DAYS = ("%Y/%m/%d", "%Y-%m-%d", "%m/%d/%Y", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y")
_TIMES = ("", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p")
# The names of zones that JavaScript reads, with their hours from UTC.
_ZONES = {"GMT": 0, "UTC": 0, "Z": 0, "EST": -5, "EDT": -4, "CST": -6, "CDT": -5, "MST": -7}
_ZONES |= {"MDT": -6, "PST": -8, "PDT": -7}


def iso(moment: datetime) -> str:
    """`toISOString()`, for a moment in UTC."""
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")


def format_date(value: js.Value, pattern: str) -> str:
    """The date in UTC, with each token filled in once. What is no date stays as it is."""
    try:
        moment = _read_date(value).astimezone(UTC)
    except (ValueError, OverflowError):
        return js.to_string(value)
    if not pattern:
        return iso(moment)
    pattern = pattern.replace("YYYY", str(moment.year), 1)
    for token, code in {"MM": "%m", "DD": "%d", "HH": "%H", "mm": "%M", "ss": "%S"}.items():
        pattern = pattern.replace(token, moment.strftime(code), 1)
    return pattern


def _read_date(value: js.Value) -> datetime:
    """Milliseconds since 1970, an ISO date or a written one. Raises ValueError."""
    text = js.trim(js.to_string(value))
    if js.is_number(value) or (isinstance(value, str) and text.isascii() and text.isdigit()):
        return datetime(1970, 1, 1, tzinfo=UTC) + timedelta(milliseconds=int(js.to_number(value)))
    if match := _ISO.fullmatch(text):
        year, month, day, time = match.groups(default="")
        # A day past the month's end rolls over, and a date with no time is in UTC.
        with suppress(ValueError):
            first = datetime.fromisoformat(f"{year}-{month}-01T{time.upper() or '00:00Z'}")
            if 1 <= int(day or 1) <= 31:
                return first + timedelta(days=int(day or 1) - 1)
    return _read_written(text)


def _read_written(text: str) -> datetime:
    """A date as people and mail headers write it, found by trying each known layout."""
    if len(text) > 80 or not re.search(r"\d{4}", text):
        raise ValueError(text)
    # Drop what adds nothing: the weekday, a zone's name in brackets, commas, and the GMT of
    # GMT+0100.
    text = re.sub(r"(?i)^(mon|tue|wed|thu|fri|sat|sun)\w*|\(.*\)|,|(GMT|UTC)(?=[+-])", " ", text)
    text = " ".join(f"{_ZONES[word]:+03}00" if word in _ZONES else word for word in text.split())
    for day, time, zone in product(_DAYS, _TIMES, ("", " %z")):
        with suppress(ValueError):
            return datetime.strptime(text, day + time + zone)
    raise ValueError(text)
