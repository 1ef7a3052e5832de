"""A workflow under test, and the tests that are stored for it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from lobster_nb import files
from lobster_nb.errors import LobsterError
from lobster_nb.language import js
from lobster_nb.language.program import Program, load_program
from lobster_nb.language.source import Source
from lobster_nb.language.yaml.document import CONFLICT
from lobster_nb.scenarios import editing
from lobster_nb.scenarios.format import VERSION, Case, Scenario, ScenarioFile, snapshot_path
from lobster_nb.scenarios.snapshot import Snapshot, read_snapshot, snapshot_text
from lobster_nb.tools.recorded.stored_yaml import Block, read_stored


@dataclass(frozen=True)
class Workflow:
    """A text as Lobster will read it, and the working folder to run it in."""

    source: Source
    root: Path
    # The cell or file that the text was made from. Messages name its lines, which the author sees.
    written: Program | None = None

    @property
    def path(self) -> Path:
        assert self.source.path
        return self.source.path

    @cached_property
    def program(self) -> Program:
        program = load_program(self.source, None)
        if self.written and self.written.places.keys() == program.places.keys():
            return replace(program, places=self.written.places)
        return program


@dataclass(frozen=True)
class TestFile:
    """One scenario file with its snapshot."""

    __test__ = False  # pytest goes by the name

    path: Path
    workflow: str  # as the file names it
    version: int
    entries: Mapping[str, Block]  # each case as it is written, by its name
    scenarios: Sequence[Scenario]
    saved: str | None  # the two files as they were read
    saved_snapshot: str | None
    changed: Sequence[str] = field(default=())  # the cases that have been given new data

    @cached_property
    def cases(self) -> list[Case]:
        return [Case.model_validate(each) for each in self.entries.values()]

    @cached_property
    def snapshot(self) -> Snapshot:
        """Raises LobsterError if it cannot be read."""
        if self.saved_snapshot is None:
            return {}
        try:
            return read_snapshot(snapshot_path(self.path), self.saved_snapshot)
        except LobsterError as error:
            if "Upgrade lobster-nb" not in error.message:
                cause = error.message.replace(CONFLICT, CONFLICT.partition(". ")[0] + ".")
                error.message = f"{cause} Run `lobster-nb test --update`, which writes it anew."
            raise

    @property
    def takes_updates(self) -> bool:
        """A file that holds only scenarios written by hand is left as it is."""
        return bool(self.entries) or any(each.generated for each in self.scenarios)

    def earlier_snapshot(self) -> Snapshot:
        """For an update, which replaces any snapshot but that of a later release."""
        try:
            return self.snapshot
        except LobsterError as error:
            if "Upgrade lobster-nb" in error.message:
                raise
            return {}

    def with_case(self, entry: Block) -> TestFile:
        name = entry["name"]
        if js.stringify_sorted(self.entries.get(name)) == js.stringify_sorted(entry):
            return self
        order = editing.order_with(list(self.entries), name)
        entries = {each: entry if each == name else self.entries[each] for each in order}
        return replace(self, entries=entries, changed=[*self.changed, name])

    def rewrites(self, snapshot: Snapshot) -> dict[Path, files.Rewrite]:
        """For `safe_write`. What was saved meanwhile is kept, unless it is the same case."""

        def scenarios(now: str | None) -> str:
            if now != self.saved:
                self._refuse_other_edits(now)
            text = editing.in_todays_version(self.path, self.workflow, now)
            changed = [self.entries[name] for name in dict.fromkeys(self.changed)]
            return editing.as_it_was_saved(now, editing.with_cases(text, changed))

        def with_cases_of_others(now: str | None) -> str:
            theirs: Snapshot = {}
            with suppress(LobsterError):
                if now not in (None, self.saved_snapshot):
                    theirs = read_snapshot(snapshot_path(self.path), now or "")
            order = list(snapshot)
            for name in theirs.keys() - {*snapshot, *self.earlier_snapshot()} if theirs else ():
                order = editing.order_with(order, name)
            text = snapshot_text({name: {**theirs, **snapshot}[name] for name in order})
            return editing.as_it_was_saved(now, text)

        if not self.entries:  # it has only scenarios, and stays as it is
            return {}
        return {self.path: scenarios, snapshot_path(self.path): with_cases_of_others}

    def rewrite_of_cases(self) -> dict[Path, files.Rewrite]:
        """Like `rewrites`, but the snapshot stays as it is."""
        return {self.path: self.rewrites({})[self.path]} if self.changed else {}

    def _refuse_other_edits(self, now: str | None) -> None:
        before, after = (
            for_update(self.path, self.workflow, text).entries for text in (self.saved, now)
        )
        for name in self.entries:
            entries = [
                js.stringify_sorted(each.get(name)) for each in (before, after, self.entries)
            ]
            if entries[1] not in (entries[0], entries[2]):
                raise LobsterError(
                    f"Nothing was written: the case `{name}` in {files.shown(self.path)} was changed "
                    "meanwhile. Look at it, and try again."
                )


def read_tests(path: Path, text: str | None = None) -> TestFile:
    if text is None:
        files.require_file(path)
        text = files.read_text(path, files.MAX_STORED_BYTES)
    stored, root = read_stored(path, ScenarioFile, VERSION, text)
    entries = {each["name"]: Block(each) for each in root.value.get("cases") or []}
    snapshot = _text_of(snapshot_path(path))
    return TestFile(
        path, stored.workflow, stored.version, entries, stored.scenarios, text, snapshot
    )


def tests_to_update(path: Path, workflow: str) -> TestFile:
    """The file in today's version. It need not exist."""
    return for_update(path, workflow, _text_of(path))


def for_update(path: Path, workflow: str, saved: str | None) -> TestFile:
    """A file with a typo is never replaced: it holds someone's work."""
    try:
        return replace(
            read_tests(path, editing.in_todays_version(path, workflow, saved)), saved=saved
        )
    except LobsterError as error:
        raise LobsterError(
            f"Nothing was written: {error} Repair that file, or delete it if it holds nothing "
            "of yours."
        ) from None


def _text_of(path: Path) -> str | None:
    return files.read_text(path, files.MAX_STORED_BYTES) if path.exists() else None
