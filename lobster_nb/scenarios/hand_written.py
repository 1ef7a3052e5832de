"""Keeping the scenarios that a person added or changed when their file is written again."""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path

from lobster_nb.errors import LobsterError
from lobster_nb.language import js
from lobster_nb.language.yaml import splice
from lobster_nb.language.yaml.document import read_document
from lobster_nb.language.yaml.nodes import Node
from lobster_nb.language.yaml.splice import Edit
from lobster_nb.scenarios.format import VERSION, ScenarioFile, fingerprint
from lobster_nb.tools.recorded.stored_yaml import Block, dump, read_stored


def kept_scenarios(path: Path) -> dict[str, str]:
    """The text of each scenario in the file that a person added or changed, by name."""
    if not path.exists():
        return {}
    items = read_stored(path, ScenarioFile, VERSION)[1].fields["scenarios"].items
    by_hand = (item for item in items if item.value.get("generated") != fingerprint(item.value))
    kept: dict[str, str] = {}
    for item in by_hand:
        # Two scenarios may share a name. Both are kept.
        kept[item.value["name"]] = kept.get(item.value["name"], "") + _standalone(item)
    return kept


def _standalone(item: Node) -> str:
    """The scenario as written, with its comments, no longer leaning on any anchor.

    Its lines are cut out of the file, with the comments just above them. The anchors that it
    uses may vanish with the generated scenarios, so their values are written in. The result is
    read back, and if it means anything else the value is dumped afresh: that loses the layout
    and comments, but never the data.
    """
    text = item.text
    first = start = item.start - item.column
    while start:
        above = text.rfind("\n", 0, start - 1) + 1
        if not text[above:start].lstrip().startswith("#"):
            break
        start = above
    end = text.find("\n", item.end)
    if end == -1:
        end = len(text)
    edits = [Edit(e.start - start, e.end - start, e.text) for e in _without_anchors(item)]
    written = splice.apply(text[start:end], edits)
    # Remove the list's indentation. The writer adds its own.
    margin = len(text[first:end]) - len(text[first:end].lstrip(" "))
    written = re.sub(rf"(?m)^ {{0,{margin}}}", "", written) + "\n"
    try:
        if read_document(written).value == [item.value]:
            return written
    except LobsterError:
        pass
    return dump([Block(js.plain(item.value))])


def _without_anchors(node: Node) -> Iterator[Edit]:
    """Edits that replace each alias by its value, and remove each anchor's name."""
    if node.anchor:
        yield Edit(node.start, node.end, js.stringify(node.value))
        return
    if anchor := re.compile(r" &[\w-]+(?=\s+\Z)").search(
        node.text, max(0, node.start - 200), node.start
    ):
        yield Edit(*anchor.span(), "")
    for child in (*node.fields.values(), *node.items):
        yield from _without_anchors(child)
