"""Updating the `shared` list of a scenario file, without changing a scenario that is to stay."""

from __future__ import annotations

from dataclasses import replace

from lobster_nb.language import js
from lobster_nb.scenarios import pieces
from lobster_nb.scenarios.expanding import Fields, UnknownName, expanded_block, expanded_scenario
from lobster_nb.scenarios.format import is_as_generated
from lobster_nb.scenarios.pieces import Piece
from lobster_nb.scenarios.sharing import Sharing


class BlockUpdate:
    """Where the fresh block of a case goes.

    It takes the place of the case's old block, unless somebody edited that one, or a scenario
    that stays would come to mean something else. Then the old block stays too, and the fresh one
    gets another name. A generated block that nothing needs any more is removed.
    """

    def __init__(
        self, blocks: list[Fields], staying: list[Fields], sharing: Sharing, case: str
    ) -> None:
        own = [each for each in blocks if is_as_generated(each) and each.get("case", "") == case]
        self.name = _free_name(case or "default", [each["name"] for each in blocks])
        for old in own:
            if _changes_none(staying, old, sharing.block(old["name"])):
                self.name = old["name"]
                break
        self._fresh = sharing.block(self.name)
        needed = {self.name, *(scenario.get("uses") for scenario in staying)}
        self._removed = {each["name"] for each in own} - needed

    def applied_to(self, text: str) -> str:
        root = pieces.parse(text)
        if "shared" not in root.keys:
            key = root.keys["scenarios"]
            root = pieces.parse(
                f"{text[: key.start]}shared:\n\n{' ' * key.column}{text[key.start :]}"
            )
        listing = pieces.cut(root, "shared")
        placed = []
        for piece in listing.pieces:
            assert piece.node
            name = piece.node.value["name"]
            if name == self.name:
                placed.append(replace(piece, fresh=self._fresh))
            else:
                placed.append(replace(piece, is_removed=name in self._removed))
        if not any(piece.fresh for piece in placed):
            placed.append(Piece(fresh=self._fresh))
        return pieces.join(replace(listing, pieces=placed))


def _free_name(stem: str, taken: list[str]) -> str:
    name, number = stem, 1
    while name in taken:
        number += 1
        name = f"{stem}-{number}"
    return name


def _changes_none(scenarios: list[Fields], old: Fields, fresh: Fields) -> bool:
    """Whether the scenarios that use the old block mean the same with the fresh one."""
    users = [each for each in scenarios if each.get("uses") == old["name"]]

    def meaning(block: Fields) -> str:
        blocks = {old["name"]: expanded_block(block)}
        return js.stringify([expanded_scenario(each, blocks) for each in users])

    try:
        return meaning(old) == meaning(fresh)
    except UnknownName:
        return False
