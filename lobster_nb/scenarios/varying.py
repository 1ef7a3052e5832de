"""Making a draft scenario last, with wildcards for the values that differ from run to run.

The date and this machine's folders are replaced first. Most drafts then pass their replay, and are
done. One that fails is played again with each call served by its place, and gets a wildcard
wherever those runs differ from it. Stored replies keep the first run's values, so a replay is
always given the same, well-formed data. A draft that reads the clock is always played again.
"""

from __future__ import annotations

import os
import re
import shlex
import tempfile
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import cached_property, lru_cache
from itertools import groupby, zip_longest
from pathlib import Path
from typing import NamedTuple

from lobster_nb.errors import LobsterError
from lobster_nb.language import js
from lobster_nb.runs.execution import Execution
from lobster_nb.scenarios.changed_files import Changed, by_portable_name, expect_files, widen_files
from lobster_nb.scenarios.format import (
    RESULT_KEYS,
    VERSION,
    Scenario,
    ScenarioFile,
    expanded_file,
    without_notes,
)
from lobster_nb.scenarios.replay import (
    TIME_LIMIT_MS,
    PlacedScenario,
    Verdict,
    play,
    prepared,
    replay_here,
)
from lobster_nb.tools.clock import Clock
from lobster_nb.tools.real.processes import PREFIX
from lobster_nb.tools.recorded.call_format import heading, own_headers
from lobster_nb.tools.recorded.replay import LenientReplay
from lobster_nb.tools.recorded.stored_yaml import Block, read_stored
from lobster_nb.tools.recorded.wildcards import ANY, IN_WORD, UUID, fits, widened
from lobster_nb.tools.replies import with_sorted_query
from lobster_nb.tools.secrets.detection import once_if_long

REQUEST_KEYS = ("command", "http", "args", "env", "sends", "stdin")
_REPLY_KEYS = ("stdout", "json", "answer", "stderr", "headers")
# Two runs may agree by chance, so a draft that still fails is compared again.
_MAX_ROUNDS = 3


class _Run(NamedTuple):
    """What one lenient replay did, in the shape of a scenario."""

    calls: dict[int, dict[str, js.Value]]  # by the index of the stored call, in the order made
    gates: list[js.Value]
    output: js.Value
    files: Changed


class _SlowMachine(Clock):
    """The clock as a very slow replay sees it: later than any can end, and later at each reading.

    So all that depends on a run's speed comes out differently: minutes, seconds and durations.
    """

    def now(self) -> datetime:
        self.skip(2 if self._skipped else TIME_LIMIT_MS / 1000 + 30)
        return super().now()


class Draft:
    """A scenario in the making. Its block is changed in place."""

    def __init__(self, block: Block, case: PlacedScenario, explored: Execution) -> None:
        self._block = block
        self._case = case
        self._redactor = explored.redactor()
        runs_programs = "sandbox" in block or "allow" in block
        self._passing = HereAndNow(case.root, runs_programs=runs_programs)
        if runs_programs:
            self._passing.note_files(
                case.source.text, explored.options.folder, explored.history.files
            )
        self._hide_here_and_now()
        if runs_programs or explored.history.files:
            changed = by_portable_name(explored.history.files, case.root)
            expect_files(block["expect"], changed, self._lasting)

    @property
    def case(self) -> PlacedScenario:
        return self._case._replace(scenario=Scenario.model_validate(js.plain(self._block)))

    def _lasting(self, value: js.Value) -> js.Value:
        return self._passing.hidden(self._redactor.value(js.plain(value)))

    def _hide_here_and_now(self) -> None:
        block, passing = self._block, self._passing
        given = [block.get(key) for key in ("args", "env", "state")]
        given += [answer.get("response") for answer in block.get("answers", [])]
        sandbox = block.get("sandbox", {})
        seeded = sandbox.get("files", {})
        texts = [self._case.source.text, sandbox.get("setup", ""), *seeded, *seeded.values()]
        passing.note_supplied("\n".join([*texts, js.stringify(given)]))
        for call in block["calls"]:
            _set_request(call, passing.hidden(_request_of(call)))
            passing.note_supplied(js.stringify([call.get(key) for key in _REPLY_KEYS]))
        for holder in (*block.get("answers", []), block["expect"]):
            for key in holder.keys() & {"prompt", "shows", "output"}:
                holder[key] = passing.hidden(holder[key])

    def widen(self) -> Verdict:
        """Add wildcards for what varies until the draft passes, and give its last verdict.

        A call, a gate or an output on which the replays agree does not vary: there the file does
        something else than the cell did. No wildcard may hide that, so the draft is left to fail.
        """
        before = self._play_leniently(_SlowMachine)
        for _ in range(_MAX_ROUNDS):
            run = self._play_leniently()
            self._widen_to(before, run)
            self._widen_to(run, before)
            verdict = replay_here(self.case)
            if verdict.result != "failed":
                break
        return verdict

    def _play_leniently(self, clock: type[Clock] = Clock) -> _Run:
        case = self.case
        with prepared(case, replaying=LenientReplay, clock=clock) as (execution, replay):
            observed = play(execution, case.scenario)
        assert isinstance(replay, LenientReplay)
        calls = {}
        for index, call in replay.made.items():
            env = {name: call.env.get(name, "") for name in replay.calls[index].env}
            request = {"command": call.argv[1:], "http": heading(call), "args": call.args}
            sends = own_headers(call, self._redactor)
            calls[index] = request | {"env": env, "sends": sends, "stdin": call.stdin}
        gates = []
        for gate in observed.gates:
            shows = {key: gate.get(key) for key in ("items", "preview")}
            gates.append({"prompt": gate["prompt"], "shows": shows})
        return _Run(calls, gates, observed.output, observed.files)

    def _widen_to(self, run: _Run, other: _Run) -> None:
        """Make the draft fit a run, in the parts where the other run is different."""
        calls, expect = self._block["calls"], self._block["expect"]
        for index, made in run.calls.items():
            request = _request_of(calls[index])
            if "http" in request:  # so that its parameters are paired by name
                request["http"] = with_sorted_query(request["http"])
            varying = {
                key: made[key] for key in request if made[key] != other.calls.get(index, made)[key]
            }
            _set_request(calls[index], widened(request, request | self._lasting(varying)))
        if list(run.calls) != list(other.calls):
            # All the calls of a step are concurrent, if a run made them in another order.
            for _, indexes in groupby(run.calls, lambda index: calls[index].get("step")):
                if (order := list(indexes)) != sorted(order):
                    for index in order:
                        calls[index]["concurrent"] = True
        answers = self._block.get("answers", [])
        for answer, gate, other_gate in zip(answers, run.gates, other.gates, strict=False):
            if gate != other_gate:
                answer.update(widened(answer, self._lasting(gate)))
        if "output" in expect and run.output != other.output:
            expect["output"] = widened(expect["output"], self._lasting(run.output))
        if "files" in expect and run.files != other.files:
            widen_files(expect, run.files, self._lasting)


def _request_of(call: Block) -> dict[str, js.Value]:
    """What a stored call is given. The command is its words, without the program."""
    request = {key: call[key] for key in REQUEST_KEYS if key in call}
    if "command" in request:
        request["command"] = shlex.split(call["command"])[1:]
    return request


def _set_request(call: Block, request: dict[str, js.Value]) -> None:
    if ANY not in js.stringify(request):
        return
    if "command" in request:
        request["command"] = shlex.join([shlex.split(call["command"])[0], *request["command"]])
    call.update(request)


def places_of_wildcards(scenario: Scenario) -> Iterator[str]:
    """Where a scenario has wildcards, as a message names them."""
    for call in scenario.calls:
        if ANY in call.request:
            yield f"step `{call.step}`"
    for answer in scenario.answers:
        if ANY in repr((answer.prompt, answer.shows)):
            yield f"gate `{answer.gate}`"
    if ANY in repr(scenario.expect.output):
        yield "the output"
    if ANY in repr((scenario.expect.files, scenario.expect.contents)):
        yield "the changed files"


_RANDOM = rf"{UUID}|\b[0-9a-f]{{16,}}\b|(?<=\btmp\.)\w{{10}}\b"


class EarlierScenarios:
    """The scenario file that an export is about to replace.

    A scenario is kept if its new draft differs only in values that are always new. Otherwise the
    clock, or a mock that returns `uuid4()`, would change the file with each export.
    """

    def __init__(self, path: Path, original: Execution) -> None:
        self._path = path
        self._new_values = re.compile(f"{_RANDOM}|{recent_moments()}")
        self._exchanges = original.history.exchanges

    @cached_property
    def _fixed(self) -> set[str]:
        """An id that the user's own run was given too. If it changed, somebody changed it."""
        replies = (each.reply.stdout for each in self._exchanges if each.reply)
        return set(re.findall(_RANDOM, "\n".join(replies)))

    @cached_property
    def _by_name(self) -> dict[str, js.Value]:
        with suppress(LobsterError):  # there may be none, or one that is to be overwritten
            stored = read_stored(self._path, ScenarioFile, VERSION)[1].value
            stored = expanded_file(stored)
            return {each["name"]: each for each in stored["scenarios"]}
        return {}

    def keep_if_alike(self, draft: Block, case: PlacedScenario) -> PlacedScenario:
        """Give the draft its earlier values, if only such values differ and that still passes."""
        earlier = without_notes(self._by_name.get(draft["name"], {}))
        if not earlier or earlier == draft:
            return case
        if not ("clock" in draft or self._new_values.search(js.stringify(draft))):
            return case
        moved: js.Value = draft
        if "clock" in draft and "clock" in earlier:
            moved = _at_earlier_clock(draft, earlier)
        if not self._is_alike(moved, earlier):
            return case
        kept = case._replace(scenario=Scenario.model_validate(js.plain(earlier)))
        if replay_here(kept).result != "passed":
            return case
        _take_values(draft, earlier)
        return kept

    def _is_alike(self, new: js.Value, old: js.Value) -> bool:
        if isinstance(new, dict) and isinstance(old, dict):
            return new.keys() == old.keys() and all(self._is_alike(new[k], old[k]) for k in new)
        if isinstance(new, list) and isinstance(old, list):
            return len(new) == len(old) and all(map(self._is_alike, new, old))
        if new == old:
            return True
        # The draft's own wildcards must be in the earlier text too.
        text, earlier = (js.stringify(each).replace(ANY, "\0") for each in (new, old))
        pattern = self._new_values.sub(
            lambda new: new[0] if new[0] in self._fixed else _as_wildcards(new[0]), text
        )
        return fits(pattern, earlier)


def _at_earlier_clock(draft: Block, earlier: dict[str, js.Value]) -> dict[str, js.Value]:
    """The draft with the earlier values for all that the workflow makes, since a replay checks those.

    What the workflow is given stays, but for the words of a request that a mock only echoes.
    """

    def taken(new: js.Value, old: js.Value, keys: Collection[str]) -> dict[str, js.Value]:
        return {key: old.get(key, item) if key in keys else item for key, item in new.items()}

    moved = taken(draft, earlier, ["clock"])
    moved["expect"] = taken(draft["expect"], earlier["expect"], RESULT_KEYS)
    for key, made in [("answers", ("prompt", "shows")), ("calls", REQUEST_KEYS)]:
        if key in draft and len(draft[key]) == len(earlier.get(key, [])):
            pairs = zip(draft[key], earlier[key], strict=True)
            moved[key] = [taken(_echoing(new, old), old, made) for new, old in pairs]
    return moved


def _echoing(new: js.Value, old: js.Value) -> js.Value:
    """The old call, if it differs from the new one only in words that differ in their requests."""
    # A wildcard in the request no longer shows which date the mock was given.
    has_wildcard = ANY in js.stringify([new.get(key) for key in REQUEST_KEYS])

    def words(value: js.Value) -> list[str]:
        text = js.stringify(value)
        if has_wildcard:
            text = re.sub(worked_out_dates(), ANY, text)
        return re.findall(r"\\.|\w+|.", text)

    requests = [words([call.get(key) for key in REQUEST_KEYS]) for call in (new, old)]
    changes = set(zip(*requests, strict=False))
    pairs = zip_longest(words(new), words(old))
    return old if all(one == other or (one, other) in changes for one, other in pairs) else new


def _take_values(new: js.Value, old: js.Value) -> js.Value:
    """Fill in the old value. Mappings keep their class, which decides their layout."""
    if isinstance(new, dict) and isinstance(old, dict):
        keys = new if new.keys() == old.keys() else old  # a file may be named after the day
        taken = {key: _take_values(new.get(key), old[key]) for key in keys}
        new.clear()
        new.update(taken)
        return new
    if isinstance(new, list) and isinstance(old, list) and len(new) == len(old):
        return list(map(_take_values, new, old))
    return old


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
    recent = _last_minutes()
    days = {moment.strftime(each) for moment in recent for each in _DAY_FORMATS}
    worded_days = {moment.strftime(each) for moment in recent for each in _WORDED_DAY_FORMATS}
    minutes = {f"{moment:%H:%M}" for moment in recent}
    epochs = {str(int(moment.timestamp()) // 1000) for moment in recent}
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
    recent = _last_minutes()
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


def _last_minutes() -> list[datetime]:
    utc = [datetime.now(UTC) - timedelta(minutes=ago) for ago in range(-1, _RECENT_MINUTES)]
    return utc + [moment.astimezone() for moment in utc]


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
        return set(_finder(self._pattern)(text))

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
        return ANY if match["folder"] else _as_wildcards(match[0])


def _as_wildcards(moment: str) -> str:
    return re.sub(r"[^\s/,]+", ANY, moment)


def _days_of(moments: set[str]) -> set[str]:
    """The day of each ISO timestamp, which a script may print without its time."""
    return {moment[:10] for moment in moments if moment[10:11] in ("T", " ")}


@lru_cache(maxsize=2)
def _finder(pattern: re.Pattern[str]) -> Callable[[str], list[str]]:
    # In JSON, the letter of a `\n` would join the word after it.
    return once_if_long(lambda text: list(map(_whole, pattern.finditer(text.replace("\\n", "\n")))))


def _whole(match: re.Match[str]) -> str:
    """A moment, or a folder with the rest of its path."""
    return match[0] + (match[2] or "")
