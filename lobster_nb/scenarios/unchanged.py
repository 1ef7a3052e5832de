"""Keeping a generated scenario whose new draft differs only in values that are always new.

A mock that returns `uuid4()` would otherwise change the file with each export.
"""

from __future__ import annotations

import re
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from lobster_nb.errors import LobsterError
from lobster_nb.language import js
from lobster_nb.runs.execution import Execution
from lobster_nb.scenarios.expanding import expanded_file
from lobster_nb.scenarios.format import VERSION, Scenario, ScenarioFile
from lobster_nb.scenarios.here_and_now import recent_moments
from lobster_nb.scenarios.replay import Case, replay_here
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
        if not self._new_values.search(js.stringify(draft)) or draft["name"] not in self._by_name:
            return case
        earlier = dict(self._by_name[draft["name"]])
        earlier.pop("generated", None)
        earlier.pop("description", None)
        if not self._is_alike(draft, earlier):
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


def _take_values(new: js.Value, old: js.Value) -> js.Value:
    """Fill in a value of the same shape. Mappings keep their class, which decides their layout."""
    if isinstance(new, dict):
        new.update({key: _take_values(item, old[key]) for key, item in new.items()})
        return new
    if isinstance(new, list):
        return list(map(_take_values, new, old))
    return old
