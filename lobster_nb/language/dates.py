"""The `date` filter: the dates that JavaScript reads and tools print."""

from __future__ import annotations

import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from itertools import product

from lobster_nb.language import js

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
        moment = _read(value).astimezone(UTC)
    except (ValueError, OverflowError):
        return js.to_string(value)
    if not pattern:
        return iso(moment)
    pattern = pattern.replace("YYYY", str(moment.year), 1)
    for token, code in {"MM": "%m", "DD": "%d", "HH": "%H", "mm": "%M", "ss": "%S"}.items():
        pattern = pattern.replace(token, moment.strftime(code), 1)
    return pattern


def _read(value: js.Value) -> datetime:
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


def _zone_as_offset(word: str) -> str:
    return f"{_ZONES[word]:+03}00" if word in _ZONES else word


def _read_written(text: str) -> datetime:
    """A date as people and mail headers write it, found by trying each known layout."""
    if len(text) > 80 or not re.search(r"\d{4}", text):
        raise ValueError(text)
    # Drop what adds nothing: the weekday, a zone's name in brackets, commas, and the GMT of
    # GMT+0100.
    text = re.sub(r"(?i)^(mon|tue|wed|thu|fri|sat|sun)\w*|\(.*\)|,|(GMT|UTC)(?=[+-])", " ", text)
    text = " ".join(map(_zone_as_offset, text.split()))
    for day, time, zone in product(_DAYS, _TIMES, ("", " %z")):
        with suppress(ValueError):
            return datetime.strptime(text, day + time + zone)
    raise ValueError(text)
