"""The clock of a run that is not real. It starts at a chosen moment, and moves on from there."""

from __future__ import annotations

import re
import shlex
import threading
import time
from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta

from lobster_nb.tools.box import macos

_ASKS_SOMETHING_ELSE = re.compile(r"-[uR]*[rf]|--(ref|res|f|h|v)")
_DATE_OPTION = re.compile(r"(?:(-[uR]*)d|--d(?:a|at|ate)(?:=|$))(.*)", re.DOTALL)
_IN_UTC = re.compile(r"-R*u|--u")
_OWN_ZONE = re.compile(r'\s*TZ="([^"]*)"')
_WITHOUT_YEAR = re.compile(r"[A-Za-z]+ \d\d?|\d\d? [A-Za-z]+|\d\d?/\d\d?")
_DAYS = ("sun", "mon", "tue", "wed", "thu", "fri", "sat")
_WEEKDAY = re.compile(rf"(?:(last|next) +)?\b({'|'.join(_DAYS)})(?:[a-z]*day|s|nes|rs?)?\b")


class Clock:
    """What `date`, Python and Node tell a run."""

    def __init__(self, start: datetime) -> None:
        self.start = start
        self._made = time.monotonic()
        self._skipped = 0.0
        self._lock = threading.Lock()  # parallel branches share a clock

    def now(self) -> datetime:
        return self.start + timedelta(seconds=time.monotonic() - self._made + self._skipped)

    @property
    def offset(self) -> float:
        """How many seconds it is ahead of the real clock."""
        return self.now().timestamp() - time.time()

    def skip(self, seconds: float) -> None:
        """Count a sleep that took no time."""
        with self._lock:
            self._skipped += seconds

    def date_command(self, argv: Sequence[str], program: str, env: Mapping[str, str]) -> list[str]:
        """The command that prints what this call of `date` would at `now()`.

        `program` is the real `date`. Start the command with `env`, where it finds TZ by itself.
        """
        if for_bsd := macos.date_command(program, argv[1:], self.now().timestamp()):
            return for_bsd
        text, words = _split_off_date(argv[1:])
        if (text or "").startswith("@") or any(map(_ASKS_SOMETHING_ELSE.match, words)):
            return [program, *argv[1:]]
        moment = f"@{self.now().timestamp():.6f}"
        if text is None:
            return [program, "-d", moment, *words]
        return ["/bin/sh", "-c", _script_for(text, words, moment), program, *words]


def _split_off_date(arguments: Sequence[str]) -> tuple[str | None, list[str]]:
    """The text that `-d` is given, if any, and the other words."""
    text, words, left = None, [], list(arguments)
    while left:
        word = left.pop(0)
        match = _DATE_OPTION.fullmatch(word)
        if not match or not (match[2] or left or word.endswith("=")):
            words.append(word)
            continue
        text = match[2] if match[2] or word.endswith("=") else left.pop(0)
        if match[1] not in (None, "-"):
            words.append(match[1])
    return text, words


def _script_for(text: str, words: list[str], moment: str) -> str:
    """Shell text that has GNU date, as `$0`, read `text` at this moment.

    It has no option for that, but it refuses a text with two days or two times. So the text is
    tried with our day and time added, then with our day, and at last as it is.
    """
    zone = "TZ=UTC0 " if any(map(_IN_UTC.match, words)) else ""
    if own := _OWN_ZONE.match(text):
        zone = f"TZ={shlex.quote(own[1])} "
    additions = ["%F %T.%N", "%F"] if text.strip() else ["%F"]
    if weekday := _WEEKDAY.search(text.lower()):
        # Beside a day, a weekday is ignored. So count the days to it, as GNU date does.
        ahead = f'({_DAYS.index(weekday[2])} - $({zone}"$0" -d {moment} +%w) + 7) % 7'
        days = {"last": f"{ahead} - 7", "next": f"({ahead} + 6) % 7 + 1"}.get(weekday[1], ahead)
        additions = [f"%F $(({days})) days"]
    elif _WITHOUT_YEAR.fullmatch(text):
        additions.append("%Y")
    call = f'"$0" -d {shlex.quote(text)}'
    tries = [f'{call}" $({zone}"$0" -d {moment} "+{each}")" "$@" 2>/dev/null' for each in additions]
    return " || ".join([*tries, f'{call} "$@"'])
