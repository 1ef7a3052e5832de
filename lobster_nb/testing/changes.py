"""What an update changes in a snapshot, as a short table by case."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from lobster_nb.language import js
from lobster_nb.phrases import as_table, first_few, printable
from lobster_nb.scenarios.events import Event, place_of_difference
from lobster_nb.scenarios.snapshot import Snapshot

HEADINGS = ("case", "change", "paths")
_MOST_NAMED = 3


class Change(NamedTuple):
    """The paths of one case to which the same thing happened."""

    case: str
    kind: Literal["added", "changed", "removed"]
    paths: list[str]
    place: str = ""  # where changed paths first differ, such as "step `pay`"

    @property
    def cells(self) -> tuple[str, str, str]:
        """Its row, under `HEADINGS`."""
        what = f"{len(self.paths):,} {self.kind}{f' at {self.place}' if self.place else ''}"
        return self.case, what, first_few(self.paths, _MOST_NAMED, "; ")


def changes_between(old: Snapshot, new: Snapshot) -> Iterator[Change]:
    for case in dict.fromkeys([*new, *old]):
        before, after = (
            {path.name: path.events for path in each.get(case, ())} for each in (old, new)
        )
        by_place: dict[str, list[str]] = {}
        for name, events in after.items():
            if name in before and not _is_same(before[name], events):
                by_place.setdefault(place_of_difference(before[name], events), []).append(name)
        yield from (Change(case, "changed", names, place) for place, names in by_place.items())
        if added := [name for name in after if name not in before]:
            yield Change(case, "added", added)
        if removed := [name for name in before if name not in after]:
            yield Change(case, "removed", removed)


def _is_same(one: Sequence[Event], other: Sequence[Event]) -> bool:
    return js.stringify_sorted(one) == js.stringify_sorted(other)


def table_lines(changes: Sequence[Change]) -> list[str]:
    """For a terminal. With no changes there is no table."""
    if not changes:
        return []
    rows = [list(map(printable, row)) for row in (HEADINGS, *(each.cells for each in changes))]
    return as_table(rows)
