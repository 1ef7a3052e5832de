"""Keeping a generated scenario whose new draft differs only in values that are always new.

A mock that returns `uuid4()` would otherwise change the file with each export, and so would the
clock.
"""

from __future__ import annotations

import re
from collections.abc import Collection
from contextlib import suppress
from functools import cached_property
from itertools import zip_longest
from pathlib import Path

from lobster_nb.errors import LobsterError
from lobster_nb.language import js
from lobster_nb.runs.execution import Execution
from lobster_nb.scenarios.expanding import RESULT_KEYS, expanded_file
from lobster_nb.scenarios.format import VERSION, Scenario, ScenarioFile
from lobster_nb.scenarios.here_and_now import recent_moments, worked_out_dates
from lobster_nb.scenarios.replay import Case, replay_here
from lobster_nb.scenarios.varying import REQUEST_KEYS
from lobster_nb.tools.recorded.stored_yaml import Block, read_stored
from lobster_nb.tools.recorded.wildcards import ANY, UUID, fits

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
        if match[0] in self._fixed:
            return match[0]
        return re.sub(r"[^\s/,]+", ANY, match[0])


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
