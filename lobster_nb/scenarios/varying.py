"""Putting wildcards over the values that truly differ from run to run, and over no others.

A path is played a second time as on a very slow machine. Whatever comes out differently, such as a
uuid, a temporary name or the time of day, gets a wildcard. The day itself stays exact, since it
comes from the case's clock.

That leaves the programs whose clock we cannot set, such as SQLite. They print the real day in both
runs, and another one tomorrow. So if a path shows a date near the real one, it is played once more
with the case's clock far ahead. A date that does not move with it, and that the inputs do not hold,
came from the real clock.
"""

from __future__ import annotations

import re
import shlex
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from functools import cached_property
from itertools import groupby, islice
from pathlib import Path

from lobster_nb.errors import LobsterError
from lobster_nb.explorer.rerun import Rerun
from lobster_nb.explorer.search import Search
from lobster_nb.language import js
from lobster_nb.scenarios.events import (
    VARIES,
    Event,
    Events,
    as_compared,
    event_fits,
    explained,
    first_difference,
    in_order_of,
    stretch_of,
    with_texts,
)
from lobster_nb.scenarios.replay import TIME_LIMIT_MS
from lobster_nb.tools.box.clone import Entry
from lobster_nb.tools.clock import Clock
from lobster_nb.tools.mocked.tools import MockedTools
from lobster_nb.tools.recorded.stored_yaml import Block
from lobster_nb.tools.recorded.wildcards import ANY, widened

_FAR_AHEAD = timedelta(days=800, hours=5, minutes=17)
# Only such programs are likely to work out other days from the real one.
_READS_THE_REAL_CLOCK = re.compile(
    r"""(?i)["']now["']|\bCURRENT_(DATE|TIME)|systime|\bjq\b.*\bnow\b|\b(perl|ruby|php|go run|java)\b"""
)
_MOST_FILES_READ, _MAX_FILE_BYTES = 2000, 2**20


class _SlowMachine(Clock):
    """The clock as a very slow run sees it: later than any can end, and later at each reading."""

    def now(self) -> datetime:
        self.skip(2 if self._skipped else TIME_LIMIT_MS / 1000 + 30)
        return super().now()


class Patterns:
    """The events of one search's paths, with their wildcards."""

    def __init__(self, search: Search, events: Events, inputs: str) -> None:
        """`inputs` is the case as text."""
        self._search = search
        self._events = events
        self._inputs = inputs
        self._known: dict[str, Event] = {}  # the pattern of each event that was put to the test

    def of(self, rerun: Rerun) -> list[Event]:
        """Raises LobsterError if the path differs between runs in more than a wildcard can say."""
        events = self._events.of(rerun.execution)
        if not _tools_of(rerun).box.has_started_a_process:
            return events
        events = _sorted(events)
        keys = list(map(js.stringify, events))
        # Most of a path's events are those of an earlier path, and so have come out alike twice.
        if all(
            key in self._known or _is_bare(event) for key, event in zip(keys, events, strict=True)
        ):
            return [self._known.get(key, event) for key, event in zip(keys, events, strict=True)]
        slow = self._search.play(rerun.plan, clock=_SlowMachine(self._search.machine.clock))
        others = self._events.of(slow.execution)
        patterns = _widened_to(self._without_the_real_time(events, rerun), others)
        if first_difference(patterns, others):
            difference = explained(patterns, others, slow.execution.error)
            raise LobsterError(
                f'The path "{rerun.path.name}" does not go the same way twice, so no test can keep '
                f"it. Make its script repeatable, or mock what varies. {difference}"
            )
        for key, event, pattern in zip(keys, events, patterns, strict=True):
            if event_fits(pattern, event):  # and was not moved among its concurrent neighbours
                self._known[key] = pattern
        return _sorted(patterns)

    def _without_the_real_time(self, events: list[Event], rerun: Rerun) -> list[Event]:
        moments = self._moments_like_the_real_one
        found = set(moments.findall(_as_text(events)))
        found = {each for each in found if not self._is_supplied(each, rerun)}
        if not found:
            return events
        machine = self._search.machine
        later = self._search.play(rerun.plan, replace(machine, clock=machine.clock + _FAR_AHEAD))
        still_there = set(
            map(_start_of, moments.findall(_as_text(self._events.of(later.execution))))
        )
        real = {each for each in found if _start_of(each) in still_there}

        def hidden(text: str) -> str:
            return moments.sub(lambda it: _as_wildcards(it[0]) if it[0] in real else it[0], text)

        return [Block(_with_numbers(with_texts(event, hidden), real)) for event in events]

    @cached_property
    def _moments_like_the_real_one(self) -> re.Pattern[str]:
        tools = self._search.original.tools
        code = "\n".join(tools.box.code()) if isinstance(tools, MockedTools) else ""
        others = (
            f"{_worked_out_dates()}|" if _READS_THE_REAL_CLOCK.search(code + self._inputs) else ""
        )
        return re.compile(others + recent_moments())

    def _is_supplied(self, moment: str, rerun: Rerun) -> bool:
        """Whether the inputs hold it. A file may well hold today's date by chance, as a log does."""
        box = _tools_of(rerun).box
        if any(moment in text for text in (self._inputs, *box.code())):
            return True
        if box.view is None or re.fullmatch(recent_moments(), moment):
            return False
        for path, entry in islice(box.clone.walk(box.clone.top), _MOST_FILES_READ):
            is_small = isinstance(entry, Entry) and 0 < entry.size <= _MAX_FILE_BYTES
            with suppress(OSError):
                if (
                    is_small
                    and not _is_about_tests(path)
                    and moment.encode() in Path(path).read_bytes()
                ):
                    return True
        return False


def _is_about_tests(path: str) -> bool:
    return path.endswith((".snapshot.yaml", ".scenarios.yaml", ".ipynb"))


def _tools_of(rerun: Rerun) -> MockedTools:
    tools = rerun.execution.tools
    assert isinstance(tools, MockedTools)
    return tools


def _is_bare(event: Event) -> bool:
    """An ending with no output has nothing that could vary."""
    return "status" in event and "output" not in event


def _sorted(events: Sequence[Event]) -> list[Event]:
    """With each stretch whose order means nothing in one fixed order."""
    ordered: list[Event] = []
    for stretch, neighbours in groupby(events, stretch_of):
        together = list(neighbours)
        ordered += sorted(together, key=js.stringify) if stretch else together
    return ordered


def _widened_to(events: list[Event], others: list[Event]) -> list[Event]:
    """The events with a wildcard wherever another run's have something else."""
    events = _with_changing_order_marked(events, others)
    others = in_order_of(events, _sorted(others))
    if len(events) != len(others):
        return events
    patterns = []
    for event, other in zip(events, others, strict=True):
        pattern = event if event_fits(event, other) else _widened(event, other)
        if "file" in event and not event_fits(pattern, other):
            # A text that no wildcard can describe, such as one with more lines, is not expected.
            pattern |= {key: VARIES for key in ("text", "holds") if key in event}
        patterns.append(pattern)
    return patterns


def _widened(event: Event, other: Event) -> Event:
    pattern = Block(widened(as_compared(event), as_compared(other)))
    for key in pattern.keys() & {"step", "gate", "status", "change"}:
        pattern[key] = event[key]
    if "command" in pattern:
        pattern["command"] = shlex.join([shlex.split(event["command"])[0], *pattern["command"][1:]])
    return Block(pattern, concurrent=True) if event.get("concurrent") else pattern


def _with_changing_order_marked(events: list[Event], others: list[Event]) -> list[Event]:
    """All the calls of a step are concurrent, if two runs made the same ones in another order."""

    def calls_by_step(listed: list[Event]) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        for event in filter(_is_call, listed):
            found.setdefault(event["step"], []).append(js.stringify(as_compared(event)))
        return found

    ours, theirs = calls_by_step(events), calls_by_step(others)
    steps = {event["step"] for event in others if event.get("concurrent")}
    for step, calls in ours.items():
        if calls != theirs.get(step) and sorted(calls) == sorted(theirs.get(step, [])):
            steps.add(step)
    marked = [
        Block(e, concurrent=True) if _is_call(e) and e["step"] in steps else e for e in events
    ]
    return _sorted(marked)


def _is_call(event: Event) -> bool:
    return event.keys().isdisjoint(("status", "gate", "file"))


def places_of_wildcards(events: Iterable[Event]) -> Iterable[str]:
    """Where events have wildcards, as a message names them."""
    for event in events:
        if ANY in js.stringify(event):
            if "status" in event:
                yield "the output"
            elif "file" in event:
                yield "the changed files"
            else:
                yield f"gate `{event['gate']}`" if "gate" in event else f"step `{event['step']}`"


# Moments near the real one.

_DAY_FORMATS = ("%Y-%m-%d", "%Y%m%d", "%Y/%m/%d", "%Y_%m_%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y")
_WORDED_DAY_FORMATS = ("%B %d", "%B %e", "%d %B", "%b %d", "%b %e", "%d %b")
_SECONDS = r"(?::\d\d(?:[.,]\d+)?)?(?:Z|[+-]\d\d:?\d\d)?"
_TIME = rf"\d\d:\d\d{_SECONDS}"
_WEEKDAY = r"(?:(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)[a-z]*,? )?"
_YEAR = r"(?:,? \d{4})?"
_AFTER_DAY = rf"(?:[T_ -]{_TIME}|[T_-]?\d\d(?:[_-]?\d\d){{1,2}}Z?)?"
_AFTER_WORDED_DAY = rf"{_YEAR}(?: +{_TIME}(?: [A-Z]{{3,4}}| [+-]\d{{2,4}})?{_YEAR})?"
_RECENT_MINUTES = 10  # how long ago the paths of a test may have run


def recent_moments() -> str:
    """A regular expression for today's date and the last minutes, in any zone that is near."""
    utc = [datetime.now(UTC) - timedelta(minutes=ago) for ago in range(-1, _RECENT_MINUTES)]
    recent = utc + [moment.astimezone() for moment in utc]
    days = {moment.strftime(each) for moment in recent for each in _DAY_FORMATS}
    worded_days = {moment.strftime(each) for moment in recent for each in _WORDED_DAY_FORMATS}
    spellings = [
        rf"{_one_of(days)}{_AFTER_DAY}",
        rf"{_WEEKDAY}{_one_of(worded_days)}{_AFTER_WORDED_DAY}",
        rf"(?<!:){_one_of({f'{moment:%H:%M}' for moment in recent})}{_SECONDS}",
        rf"{_one_of({str(int(each.timestamp()) // 1000) for each in utc})}(?:\d{{3}}){{1,4}}(?:\.\d+)?",
    ]
    return rf"(?<!\d)(?:{'|'.join(spellings)})(?!\d)"


def _worked_out_dates() -> str:
    """A regular expression for a day or a month up to a year or so from today."""
    now = datetime.now(UTC)
    year = _one_of({str(now.year + off) for off in (-1, 0, 1)})
    epoch = _one_of({str(int(now.timestamp()) // 10**7 + off) for off in range(-4, 5)})
    day = rf"{year}[-/](?:0[1-9]|1[0-2])(?:[-/][0-3]\d{_AFTER_DAY})?"
    return rf"(?<!\d)(?:{day}|{epoch}\d{{7}}(?:\d{{3}})?(?:\.\d+)?)(?!\d)"


def _one_of(texts: set[str]) -> str:
    longest_first = sorted(texts, key=lambda text: (-len(text), text))
    return f"(?:{'|'.join(map(re.escape, longest_first))})"


def _as_text(events: list[Event]) -> str:
    return js.stringify(events).replace("\\n", "\n")  # or the `n` would join the word after it


def _start_of(moment: str) -> str:
    """The part of a moment that is the same a few seconds later."""
    if re.fullmatch(r"1\d{9,}[.\d]*", moment):
        return moment[:6]
    return re.sub(r"[T_ -]*\d\d:\d\d.*|(?<=\d{8})[T_-]?\d{4,6}Z?$", "", moment)


def _as_wildcards(moment: str) -> str:
    return re.sub(r"[^\s/,]+", ANY, moment)


def _with_numbers(value: js.Value, hidden: set[str]) -> js.Value:
    if isinstance(value, list):
        return [_with_numbers(item, hidden) for item in value]
    if isinstance(value, dict):
        return {key: _with_numbers(item, hidden) for key, item in value.items()}
    return ANY if js.is_number(value) and js.stringify(value) in hidden else value
