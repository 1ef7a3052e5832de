"""Updating a scenario file without losing anything that a person wrote in it.

Only a generated scenario that nobody has edited is ever replaced or removed. This module decides
which those are, and `pieces` does the splicing.
"""

from __future__ import annotations

import re
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from pydantic import ValidationError

from lobster_nb import files
from lobster_nb.errors import LobsterError
from lobster_nb.language import js
from lobster_nb.language.source import normalize
from lobster_nb.language.yaml import splice
from lobster_nb.language.yaml.nodes import Node
from lobster_nb.language.yaml.splice import Edit
from lobster_nb.scenarios import pieces
from lobster_nb.scenarios.commented_out import with_lost_aliases_filled
from lobster_nb.scenarios.format import VERSION, Scenario, ScenarioFile, fingerprint
from lobster_nb.scenarios.pieces import Piece
from lobster_nb.tools.recorded.stored_yaml import Block, dump, read_stored

_HEADER = """\
# Replay these with `lobster-nb test` or pytest.
# An export rewrites each scenario that it generated, and keeps those that you add or change.
"""


class _MaybeEmptyFile(ScenarioFile):
    """Every scenario may have been commented out."""

    scenarios: list[Scenario] | None  # type: ignore[assignment]


@dataclass
class Changes:
    """The names of the generated scenarios that an update adds, changes and removes."""

    added: list[str] = field(default_factory=list)
    changed: list[str] = field(default_factory=list)
    removed: list[str] = field(default_factory=list)


class ScenarioText:
    """A scenario file as it is now. It need not exist, but a typo in it is an error."""

    def __init__(self, path: Path, workflow: Path, case: str = "") -> None:
        self._case = case  # the one that an update replaces
        self._path = path
        self._workflow = workflow.name
        self._saved = _HEADER
        if path.exists():
            self._saved = files.read_text(path)
        text = normalize(self._saved)
        self._is_mended = False
        self.scenarios: list[Scenario] = []
        if re.search(r"(?m)^\s*[^\s#]", text):
            stored, root = self._read(text)
            self.scenarios = stored.scenarios or []
        else:  # nothing but comments
            head = dump(Block(version=VERSION, workflow=self._workflow))
            root = pieces.parse(f"{text.rstrip()}\n{head}scenarios:\n".lstrip("\n"))
        self._root = root
        self._listing = pieces.cut(root, "scenarios")
        self.by_hand = [
            scenario
            for scenario, piece in zip(self.scenarios, self._listing.pieces, strict=True)
            if not _is_untouched(piece)
        ]
        self.of_other_cases = [
            scenario
            for scenario, piece in zip(self.scenarios, self._listing.pieces, strict=True)
            if _is_untouched(piece) and scenario.case != case
        ]

    def _read(self, text: str) -> tuple[_MaybeEmptyFile, Node]:
        try:
            return read_stored(self._path, _MaybeEmptyFile, VERSION)
        except LobsterError:
            mended = with_lost_aliases_filled(text)
            if mended != text:
                with suppress(LobsterError, ValidationError):
                    root = pieces.parse(mended)
                    self._is_mended = True
                    return _MaybeEmptyFile.model_validate(root.value), root
            raise

    def updated(self, generated: list[Block]) -> tuple[str, Changes]:
        """The file's text with these as its generated scenarios, and what that changes."""
        changes = Changes()
        placed = self._placed(generated, changes)
        names_the_workflow = Path(self._root.value["workflow"]) == Path(self._workflow)
        if changes == Changes() and names_the_workflow and not self._is_mended:
            return self._saved, changes
        text = self._checked(pieces.join(replace(self._listing, pieces=placed)), placed)
        # The file keeps the line ends and the BOM that its editor gave it.
        if "\r\n" in self._saved:
            text = text.replace("\n", "\r\n")
        if self._saved.startswith("\ufeff"):
            text = "\ufeff" + text
        return text, changes

    def _placed(self, generated: list[Block], changes: Changes) -> list[Piece]:
        """A fresh scenario takes its namesake's place, or else follows the fresh one before it."""
        waiting = {each["name"]: each for each in generated}
        placed = []
        for piece in self._listing.pieces:
            if _is_untouched(piece) and _value(piece).get("case", "") == self._case:
                fresh = waiting.pop(_value(piece)["name"], None)
                placed.append(self._replaced(piece, fresh, changes))
            else:
                placed.append(piece)
        at = 0
        if self._case and len(waiting) == len(generated):  # a new case comes last
            at = len(placed)
        for scenario in generated:
            if scenario["name"] in waiting:
                changes.added.append(scenario["name"])
                placed.insert(at, Piece(fresh=scenario))
                at += 1
            else:
                names = [piece.fresh and piece.fresh["name"] for piece in placed]
                at = names.index(scenario["name"]) + 1
        # What was first in the list needs a blank line above it, now that it may not be.
        for index, piece in enumerate(placed):
            if index and piece.node and piece.start == self._listing.pieces[0].start:
                placed[index] = replace(piece, above="\n" + piece.above)
        return placed

    def _replaced(self, piece: Piece, fresh: Block | None, changes: Changes) -> Piece:
        """A description passes to the fresh scenario. If there is none, it becomes a comment."""
        old = _value(piece)
        name, description = old["name"], old.get("description")
        if fresh is None:
            changes.removed.append(name)
            if description:
                piece = pieces.with_comment(piece, f"{name}: {description}", self._listing.margin)
            return replace(piece, is_removed=True)
        if fresh["generated"] != old["generated"]:
            changes.changed.append(name)
        if description is not None:
            fresh = Block({"name": name, "description": description, **fresh})
        return replace(piece, fresh=fresh)

    def _checked(self, text: str, placed: list[Piece]) -> str:
        """The text with today's version, once it is seen to read back as the scenarios meant."""
        meant = [piece.fresh or _value(piece) for piece in placed if not piece.is_removed]
        with suppress(LobsterError):
            root = pieces.parse(text)
            if js.stringify_sorted(root.value["scenarios"] or []) == js.stringify_sorted(meant):
                version, workflow = root.fields["version"], root.fields["workflow"]
                edits = [Edit(version.start, version.end, str(VERSION))]
                if Path(workflow.value) != Path(self._workflow):
                    edits.append(Edit(workflow.start, workflow.end, splice.spell(self._workflow)))
                return splice.apply(text, edits)
        raise LobsterError(
            f"Nothing was exported: updating {files.shown(self._path)} would change what one of "
            "its scenarios means. Move your own scenarios to a scenario file of another name."
        )


def _value(piece: Piece) -> js.Value:
    assert piece.node
    return piece.node.value


def _is_untouched(piece: Piece) -> bool:
    scenario = _value(piece)
    return bool(scenario.get("generated") == fingerprint(scenario))
