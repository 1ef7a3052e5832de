"""Text that two runs agree on, but that will not last: the date, the time and local folders."""

from __future__ import annotations

import os
import re
import tempfile
from datetime import UTC, datetime, timedelta
from pathlib import Path

from lobster_nb.language import js
from lobster_nb.tools.real.scratch import PREFIX
from lobster_nb.tools.recorded.wildcards import ANY, IN_WORD

_DAY_FORMATS = ("%Y-%m-%d", "%Y%m%d", "%Y/%m/%d", "%Y_%m_%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y")
_WORDED_DAY_FORMATS = ("%B %d", "%B %e", "%d %B", "%b %d", "%b %e", "%d %b")
_SECONDS = r"(?::\d\d(?:[.,]\d+)?)?(?:Z|[+-]\d\d:?\d\d)?"
_TIME = rf"\d\d:\d\d{_SECONDS}"
# How long ago the paths of an export may have run.
_RECENT_MINUTES = 10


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
    weekday = r"(?:(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)[a-z]*,? )?"
    year = r"(?:,? \d{4})?"
    spellings = [
        rf"{_one_of(days)}(?:[T_ -]{_TIME}|[T_-]?\d\d(?:[_-]?\d\d){{1,2}}Z?)?",
        rf"{weekday}{_one_of(worded_days)}{year}(?: {_TIME}(?: [A-Z]{{3,4}})?{year})?",
        rf"(?<!:){_one_of(minutes)}{_SECONDS}",
        rf"{_one_of(epochs)}(?:\d{{3}}){{1,4}}(?:\.\d+)?",
    ]
    return rf"(?<!\d)(?:{'|'.join(spellings)})(?!\d)"


def _one_of(texts: set[str]) -> str:
    longest_first = sorted(texts, key=lambda text: (-len(text), text))
    return f"(?:{'|'.join(map(re.escape, longest_first))})"


class HereAndNow:
    """Puts wildcards over such text, unless the scenario itself supplies it.

    A date in a stored reply, or `/tmp/lock` in the workflow, is the same in every replay. So it
    stays as it is wherever it turns up later.
    """

    def __init__(self, root: Path) -> None:
        folders = {str(root), os.path.expanduser("~"), tempfile.gettempdir()}
        folders = (folders | set(map(os.path.realpath, folders))) - {"/"}
        # A sandbox keeps its copy of the working folder, and its other folders, in a scratch one.
        scratch = rf"/{IN_WORD}*?{PREFIX}\w+(?:/copy{re.escape(str(root))}|/\w+)?"
        folder = rf"(?<![\w.~-])(?:{scratch}|{_one_of(folders)})(?![\w.-]*\w)"
        self._pattern = re.compile(rf"(?P<folder>{folder})(?=({IN_WORD}*))|{recent_moments()}")
        self._supplied: set[str] = set()
        self._hidden: set[str] = set()

    def note_supplied(self, text: str) -> None:
        """What a mock only echoes is not supplied by it: the workflow had it first."""
        self._supplied |= set(map(_whole, self._pattern.finditer(text))) - self._hidden

    def hidden(self, value: js.Value) -> js.Value:
        """The value with a wildcard for all that will not last."""
        if isinstance(value, dict):
            return {key: self.hidden(item) for key, item in value.items()}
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
        if match["folder"]:
            return ANY
        return re.sub(r"[^\s/,]+", ANY, match[0])


def _whole(match: re.Match[str]) -> str:
    """A moment, or a folder with the rest of its path."""
    return match[0] + (match[2] or "")
