"""The paths of a file's cases: holding them to its snapshot, or making that anew."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from lobster_nb import files
from lobster_nb.errors import BoxError, LobsterError, UnmockedError
from lobster_nb.explorer.rerun import Rerun
from lobster_nb.language import js
from lobster_nb.phrases import counted, first_few
from lobster_nb.scenarios.events import Event, explained, first_difference
from lobster_nb.scenarios.format import Case, snapshot_path, with_case
from lobster_nb.scenarios.replay import Verdict, with_execution
from lobster_nb.scenarios.snapshot import Snapshot, StoredPath
from lobster_nb.scenarios.starting import machine_of
from lobster_nb.testing.searching import CaseSearch
from lobster_nb.testing.stored import TestFile
from lobster_nb.tools.machine import Machine

_MOST_NAMED = 5


class Played(NamedTuple):
    """One path of a case, beside what is expected of it."""

    searched: CaseSearch
    name: str
    rerun: Rerun
    expected: Sequence[Event]

    @property
    def full_name(self) -> str:
        return with_case(self.name, self.searched.case.name)

    @property
    def fits_a_scenario(self) -> bool:
        """A scenario can start from the state that another run left, but not from its files."""
        return not self.rerun.follows_files

    @property
    def differs(self) -> bool:
        return first_difference(self.expected, self.searched.events_of(self.rerun)) is not None

    @property
    def verdict(self) -> Verdict:
        execution = self.rerun.execution
        detail = explained(self.expected, self.searched.events_of(self.rerun), execution.error)
        if not detail and isinstance(execution.error, UnmockedError | BoxError):
            detail = str(execution.error)  # it only happens to end where it should
        detail = detail or self.searched.faults.get(self.name, "")
        return with_execution(Verdict("failed", detail) if detail else Verdict("passed"), execution)


def stored_paths(tests: TestFile, searched: CaseSearch) -> Sequence[StoredPath]:
    """Raises LobsterError if the case has none."""
    name = searched.case.name
    if name not in tests.snapshot:
        raise LobsterError(
            f"The case `{name}` has no snapshot in {files.shown(snapshot_path(tests.path))}, so "
            "nothing says what it should do. Run `lobster-nb test --update`, and read the result."
        )
    return tests.snapshot[name]


def before_any_run(tests: TestFile, case: Case) -> Machine:
    """The case's machine without the files that its paths add, which a real run may have made."""
    added: set[str] = set()
    with suppress(LobsterError):  # holding the paths to the snapshot will say so
        for path in tests.snapshot.get(case.name, ()):
            added |= {each["file"] for each in path.events if each.get("change") == "added"}
    return machine_of(case, Machine(absent=tuple(sorted(added))))


def named(tests: TestFile, name: str) -> Iterator[tuple[Case, int, StoredPath]]:
    """The stored path that has this name in a report, with its case and its place in that."""
    for case in tests.cases:
        for index, path in enumerate(tests.snapshot.get(case.name, ())):
            if shown_name(tests, with_case(path.name, case.name)) == name:
                yield case, index, path


def names_in(tests: TestFile) -> list[str]:
    """Of its stored paths, and then of its scenarios. An unreadable snapshot has none."""
    snapshot = tests.earlier_snapshot()
    stored = [(case, path) for case in tests.entries for path in snapshot.get(case, ())]
    names = [shown_name(tests, with_case(path.name, case)) for case, path in stored]
    return [*names, *(each.name for each in tests.scenarios)]


def shown_name(tests: TestFile, name: str) -> str:
    """A scenario that was once generated and then edited has its path's name."""
    return f"{name} (generated)" if any(each.name == name for each in tests.scenarios) else name


def played(searched: CaseSearch, stored: StoredPath, *, is_first: bool) -> Played:
    """The search's own run of this path. If it made none, the stored decisions are played."""
    rerun = searched.paths.get(stored.name) or searched.play(stored, is_first=is_first)
    return Played(searched, stored.name, rerun, stored.events)


def held_to_snapshot(tests: TestFile, searched: CaseSearch) -> tuple[list[Played], list[str]]:
    """The case's stored paths, and a note on those that are not stored.

    A later release may well find more paths, and that is no fault of the workflow. What is wrong on
    such a path is found by the rules all the same.
    """
    own, case = stored_paths(tests, searched), searched.case.name
    paths = [played(searched, each, is_first=each is own[0]) for each in own]
    earlier = list(tests.entries)[: list(tests.entries).index(case)]
    unknown = []
    for name, rerun in searched.paths.items():
        if any(each.name == name for each in own):
            continue
        covering = [
            each for other in earlier for each in tests.snapshot.get(other, ()) if each.name == name
        ]
        events = searched.events_of(rerun)
        if not covering:
            unknown.append(f'"{with_case(name, case)}"')
        elif searched.faults.get(name) or all(
            first_difference(each.events, events) for each in covering
        ):
            paths.append(Played(searched, name, rerun, covering[0].events))
    if not unknown:
        return paths, []
    return paths, [
        f"The snapshot lacks {counted(len(unknown), 'path')}: {first_few(unknown, _MOST_NAMED)}. "
        "`lobster-nb test --update` adds what is new."
    ]


def fresh_snapshot(searches: Sequence[CaseSearch]) -> Snapshot:
    """A path that an earlier case covers in the same way is left out."""
    snapshot: dict[str, list[StoredPath]] = {}
    known = set()
    for searched in searches:
        paths = snapshot[searched.case.name] = []
        for path in map(searched.as_stored, searched.paths):
            # One case needs no such comparison, and its paths may be very long.
            text = js.stringify([path.name, path.events]) if len(searches) > 1 else path.name
            if text not in known:
                paths.append(path)
            known.add(text)
    return snapshot
