"""The `date` filter: the dates that JavaScript reads and tools print."""

from __future__ import annotations

import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from lobster_nb.language import js

_ISO = re.compile(r"(\d{4})-(\d\d)(?:-(\d\d))?(?:[Tt ](\d\d:\d\d.*))?", re.ASCII)
_DAYS = ("%Y/%m/%d", "%Y-%m-%d", "%m/%d/%Y", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y")
_TIMES = ("", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p")
_ZONES = {"GMT": 0, "UTC": 0, "Z": 0, "EST": -5, "EDT": -4, "CST": -6, "CDT": -5, "MST": -7}
_ZONES |= {"MDT": -6, "PST": -8, "PDT": -7}


def iso(moment: datetime) -> str:
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")


def format_date(value: js.Value, pattern: str) -> str:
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
    if len(text) > 80 or not re.search(r"\d{4}", text):
        raise ValueError(text)
    text = re.sub(r"(?i)^(mon|tue|wed|thu|fri|sat|sun)\w*|\(.*\)|,|(GMT|UTC)(?=[+-])", " ", text)
    text = " ".join(f"{_ZONES[word]:+03}00" if word in _ZONES else word for word in text.split())
    for layout in (day + time + zone for day in _DAYS for time in _TIMES for zone in ("", " %z")):
        with suppress(ValueError):
            return datetime.strptime(text, layout)
    raise ValueError(text)
