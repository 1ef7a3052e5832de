"""Text that two runs agree on, but that will not last: the date, the time and local folders."""

from __future__ import annotations

import os
import re
import tempfile
from collections.abc import Collection
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

from lobster_nb.language import js
from lobster_nb.tools.real.processes import PREFIX
from lobster_nb.tools.recorded.wildcards import ANY, IN_WORD

_DAY_FORMATS = ("%Y-%m-%d", "%Y%m%d", "%Y/%m/%d", "%Y_%m_%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y")
_WORDED_DAY_FORMATS = ("%B %d", "%B %e", "%d %B", "%b %d", "%b %e", "%d %b")
_SECONDS = r"(?::\d\d(?:[.,]\d+)?)?(?:Z|[+-]\d\d:?\d\d)?"
_TIME = rf"\d\d:\d\d{_SECONDS}"
# How long ago the paths of an export may have run.
_RECENT_MINUTES = 10
_WEEKDAY = r"(?:(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)[a-z]*,? )?"
_YEAR = r"(?:,? \d{4})?"
_AFTER_DAY = rf"(?:[T_ -]{_TIME}|[T_-]?\d\d(?:[_-]?\d\d){{1,2}}Z?)?"
_AFTER_WORDED_DAY = rf"{_YEAR}(?: {_TIME}(?: [A-Z]{{3,4}}| [+-]\d{{2,4}})?{_YEAR})?"
_MONTH_NAME = (
    r"\b(?:Jan(?:uary)?|Feb(?:ruary)?|Mar(?:ch)?|Apr(?:il)?|May|June?|July?|Aug(?:ust)?"
    r"|(?:Sep|Nov|Dec)(?:t?ember)?|Oct(?:ober)?)\b"
)
_FILE_NAME = re.compile(r"[\w./-]+")
_MAX_FILES, _MAX_FILE_BYTES = 200, 2**20


def recent_moments() -> str:
    """A regular expression for today's date and the last minutes, in local time and in UTC."""
    days: set[str] = set()
    worded_days: set[str] = set()
    minutes, epochs = set(), set()
    for ago in range(-1, _RECENT_MINUTES):
        utc = datetime.now(UTC) - timedelta(minutes=ago)
        epochs.add(str(int(utc.timestamp()) // 1000))
        for moment in (utc, utc.astimezone()):
            days.update(map(moment.strftime, _DAY_FORMATS))
            worded_days.update(map(moment.strftime, _WORDED_DAY_FORMATS))
            minutes.add(f"{moment:%H:%M}")
    spellings = [
        rf"{_one_of(days)}{_AFTER_DAY}",
        rf"{_WEEKDAY}{_one_of(worded_days)}{_AFTER_WORDED_DAY}",
        rf"(?<!:){_one_of(minutes)}{_SECONDS}",
        rf"{_one_of(epochs)}(?:\d{{3}}){{1,4}}(?:\.\d+)?",
    ]
    return rf"(?<!\d)(?:{'|'.join(spellings)})(?!\d)"


def worked_out_dates() -> str:
    """A regular expression for what a program may work out from today, up to a year or so away."""
    now = datetime.now(UTC)
    year = _one_of({str(now.year + off) for off in (-1, 0, 1)})
    month, day = r"(?:0[1-9]|1[0-2])", r"(?:[0-2]?\d|3[01])"
    epoch = _one_of({str(int(now.timestamp()) // 10**7 + off) for off in range(-4, 5)})
    recent = [now - timedelta(minutes=ago) for ago in range(-1, _RECENT_MINUTES)]
    recent += [moment.astimezone() for moment in recent]
    spellings = [
        rf"{year}(?:[-/_.]{month}[-/_.]|{month})[0-3]\d{_AFTER_DAY}",
        rf"{day}[/.]{day}[/.]{year}{_AFTER_DAY}",
        rf"{_WEEKDAY}(?:{_MONTH_NAME}  ?{day}|{day} {_MONTH_NAME}){_AFTER_WORDED_DAY}",
        rf"{year}(?:[-/_]?{month}|-?W\d\d|-?Q\d)|{_MONTH_NAME} {year}",
        r"\b(?:Mon|Tues|Wednes|Thurs|Fri|Satur|Sun)day\b",
        rf"{epoch}\d{{7}}(?:\d{{3}}){{0,3}}(?:\.\d+)?",
        rf"{_one_of({f'{moment:%H%M}' for moment in recent})}[0-5]\d",
        rf"\b{_one_of({f'{moment:%Y}' for moment in recent})}\b",
    ]
    return rf"(?<!\d)(?:{'|'.join(spellings)})(?!\d)"


def _one_of(texts: set[str]) -> str:
    longest_first = sorted(texts, key=lambda text: (-len(text), text))
    return f"(?:{'|'.join(map(re.escape, longest_first))})"


class HereAndNow:
    """Puts wildcards over such text, unless the scenario itself supplies it.

    A date in a stored reply, or `/tmp/lock` in the workflow, is the same in every replay. So it
    stays as it is wherever it turns up later. The clock of a real program cannot be set, so where
    those run, yesterday and next month will not last either.
    """

    def __init__(self, root: Path, *, runs_programs: bool) -> None:
        folders = {str(root), os.path.expanduser("~"), tempfile.gettempdir()}
        folders = (folders | set(map(os.path.realpath, folders))) - {"/"}
        # A sandbox keeps its copy of the working folder, and its other folders, in a scratch one.
        scratch = rf"/{IN_WORD}*?{PREFIX}\w+(?:/copy{re.escape(str(root))}|/\w+)?"
        folder = rf"(?<![\w.~-])(?:{scratch}|{_one_of(folders)})(?![\w.-]*\w)"
        moments = recent_moments()
        if runs_programs:
            moments = f"{worked_out_dates()}|{moments}"
        self._pattern = re.compile(rf"(?P<folder>{folder})(?=({IN_WORD}*))|{moments}")
        near = [datetime.now(UTC).astimezone() + timedelta(days=off) for off in (-1, 0, 1)]
        formats = (*_DAY_FORMATS, *_WORDED_DAY_FORMATS, "%A", "%Y-%m", "%Y")
        self._near = {day.strftime(each) for day in near for each in formats}
        self._supplied: set[str] = set()
        self._hidden: set[str] = set()

    def note_supplied(self, text: str) -> None:
        """What a mock only echoes is not supplied by it: the workflow had it first."""
        found = self._found_in(text)
        self._supplied |= (found | (_days_of(found) - self._near)) - self._hidden

    def note_files(self, text: str, folder: Path, changed: Collection[str]) -> None:
        """Note the dates in the files that the text names, and in those that these name in turn.

        A date within a day of today does not count: a log may well hold it by chance.
        """
        texts, seen = [text], set(map(Path, changed))
        while texts and len(seen) < len(changed) + _MAX_FILES:
            for name in sorted(set(_FILE_NAME.findall(texts.pop(0)))):
                path = Path(os.path.normpath(folder / name))
                if path in seen or not path.is_relative_to(folder) or not os.path.isfile(path):
                    continue
                seen.add(path)
                with suppress(OSError, UnicodeError):
                    if path.stat().st_size <= _MAX_FILE_BYTES:
                        texts.append(path.read_text("utf-8"))
                        dates = {each for each in self._found_in(texts[-1]) if each[0] != "/"}
                        self._supplied |= (dates | _days_of(dates)) - self._near

    def _found_in(self, text: str) -> set[str]:
        # In JSON, the letter of a `\n` would join the word after it.
        return set(map(_whole, self._pattern.finditer(text.replace("\\n", "\n"))))

    def hidden(self, value: js.Value) -> js.Value:
        """The value with a wildcard for all that will not last."""
        if isinstance(value, dict):
            keys = [self.hidden(key) for key in value]
            if len(set(keys)) < len(keys):
                keys = list(value)
            return dict(zip(keys, map(self.hidden, value.values()), strict=True))
        if isinstance(value, list):
            return list(map(self.hidden, value))
        if isinstance(value, str):
            return self._pattern.sub(self._hide, value)
        if js.is_number(value):
            match = self._pattern.fullmatch(js.stringify(value))
            if match and self._hide(match) == ANY:
                return ANY
        return value

    def _hide(self, match: re.Match[str]) -> str:
        if _whole(match) in self._supplied:
            return match[0]
        self._hidden.add(_whole(match))
        return ANY if match["folder"] else re.sub(r"[^\s/,]+", ANY, match[0])


def _days_of(moments: set[str]) -> set[str]:
    """The day of each ISO timestamp, which a script may print without its time."""
    return {moment[:10] for moment in moments if moment[10:11] in ("T", " ")}


def _whole(match: re.Match[str]) -> str:
    """A moment, or a folder with the rest of its path."""
    return match[0] + (match[2] or "")
