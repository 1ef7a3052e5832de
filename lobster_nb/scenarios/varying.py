"""Making a draft scenario last, with wildcards for the values that differ from run to run.

The date and this machine's folders are replaced first. Most drafts then pass their replay, and are
done. One that fails is played again with each call served by its place, and gets a wildcard
wherever those runs differ from it. Stored replies keep the first run's values, so a replay is
always given the same, well-formed data. A draft that reads the clock is always played again.
"""

from __future__ import annotations

import re
import shlex
from collections.abc import Collection, Iterator
from contextlib import suppress
from datetime import datetime
from functools import cached_property
from itertools import groupby, zip_longest
from pathlib import Path
from typing import NamedTuple

from lobster_nb.errors import LobsterError
from lobster_nb.language import js
from lobster_nb.runs.execution import Execution
from lobster_nb.scenarios.changed_files import Changed, by_portable_name, expect_files, widen_files
from lobster_nb.scenarios.format import RESULT_KEYS, VERSION, Scenario, ScenarioFile, expanded_file
from lobster_nb.scenarios.here_and_now import HereAndNow, recent_moments, worked_out_dates
from lobster_nb.scenarios.replay import TIME_LIMIT_MS, Case, Verdict, play, prepared, replay_here
from lobster_nb.tools.clock import Clock
from lobster_nb.tools.recorded.call_format import heading
from lobster_nb.tools.recorded.replay import LenientReplay
from lobster_nb.tools.recorded.stored_yaml import Block, read_stored
from lobster_nb.tools.recorded.wildcards import ANY, UUID, fits, widened

REQUEST_KEYS = ("command", "http", "args", "env", "stdin")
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
        self.skip(2 if self.was_read else TIME_LIMIT_MS / 1000 + 30)
        return super().now()


class Draft:
    """A scenario in the making. Its block is changed in place."""

    def __init__(self, block: Block, case: Case, explored: Execution) -> None:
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
    def case(self) -> Case:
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
        for holder, key in _shown_and_output(block):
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
            calls[index] = request | {"env": env, "stdin": call.stdin}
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
            varying = {
                key: made[key] for key in request if made[key] != other.calls.get(index, made)[key]
            }
            _set_request(calls[index], widened(request, request | self._lasting(varying)))
        if list(run.calls) != list(other.calls):
            _mark_reordered(calls, list(run.calls))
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


def _shown_and_output(block: Block) -> Iterator[tuple[dict[str, js.Value], str]]:
    """Where a scenario keeps what its gates show and what it returns."""
    for holder in (*block.get("answers", []), block["expect"]):
        for key in ("prompt", "shows", "output"):
            if key in holder:
                yield holder, key


def _mark_reordered(calls: list[Block], order: list[int]) -> None:
    """Mark all the calls of a step as concurrent, if a run made them in another order."""
    for _, indexes in groupby(order, lambda index: calls[index].get("step")):
        made = list(indexes)
        if made != sorted(made):
            for index in made:
                calls[index]["concurrent"] = True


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


# Keeping a generated scenario whose new draft differs only in values that are always new.
#
# A mock that returns `uuid4()` would otherwise change the file with each export, and so would the
# clock.


_RANDOM = rf"{UUID}|\b[0-9a-f]{{16,}}\b|(?<=\btmp\.)\w{{10}}\b"


class EarlierScenarios:
    """The scenario file that an export is about to replace."""

    def __init__(self, path: Path, original: Execution) -> None:
        self._path = path
        self._new_values = re.compile(f"{_RANDOM}|{recent_moments()}")
        # An id that the user's own run was given too is fixed. If it changed, somebody changed it.
        replies = (each.reply.stdout for each in original.history.exchanges if each.reply)
        self._fixed = set(re.findall(_RANDOM, "\n".join(replies)))

    @cached_property
    def _by_name(self) -> dict[str, js.Value]:
        with suppress(LobsterError):  # there may be none, or one that is to be overwritten
            stored = read_stored(self._path, ScenarioFile, VERSION)[1].value
            stored = expanded_file(stored)
            return {each["name"]: each for each in stored["scenarios"]}
        return {}

    def keep_if_alike(self, draft: Block, case: Case) -> Case:
        """Give the draft its earlier values, if only such values differ and that still passes."""
        has_new_values = "clock" in draft or self._new_values.search(js.stringify(draft))
        if not has_new_values or draft["name"] not in self._by_name:
            return case
        earlier = dict(self._by_name[draft["name"]])
        earlier.pop("generated", None)
        earlier.pop("description", None)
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
        return fits(self._new_values.sub(self._as_wildcard, text), earlier)

    def _as_wildcard(self, match: re.Match[str]) -> str:
        return match[0] if match[0] in self._fixed else re.sub(r"[^\s/,]+", ANY, match[0])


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
