"""The parts of a YAML document, each with its value and its position."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from lobster_nb.language.js import Value

_DOUBLE_QUOTED_UNIT = re.compile(r"\\(?:u[dD][89abAB]..\\u....|x..|u....|U.{8}|.)|.", re.DOTALL)
_SINGLE_QUOTED_UNIT = re.compile(r"''|.", re.DOTALL)
_ANY_UNIT = re.compile(r".", re.DOTALL)
_BLANK_UNITS = frozenset([" ", "\t", "\n", "\\n", "\\t", "\\ ", "\\\n"])


@dataclass(slots=True, eq=False)
class Node:
    """A scalar, a mapping or a list. `value` is plain data, and the rest says how it is written.

    A mapping has the nodes of its keys in `keys` and those of its values in `fields`, both by name.
    A list has its nodes in `items`.
    """

    text: str  # the whole document
    value: Value
    start: int
    end: int
    style: str = ""  # a scalar's ' " | or >, and "flow" or "block" for a collection
    in_flow: bool = False
    tag: str | None = None
    keys: dict[str, Node] = field(default_factory=dict)
    fields: dict[str, Node] = field(default_factory=dict)
    items: list[Node] = field(default_factory=list)
    anchor: Node | None = None  # for an alias, the node that it repeats
    weight: int = 1  # the size with every alias written out
    depth: int = 0
    _offsets: list[int] | None = None

    def __repr__(self) -> str:
        return f"Node({self.value!r})"

    @property
    def written(self) -> str:
        return self.text[self.start : self.end]

    @property
    def column(self) -> int:
        return self.start - self.text.rfind("\n", 0, self.start) - 1

    def string(self, key: str) -> Node | None:
        """The field, if it holds text."""
        node = self.fields.get(key)
        return node if node and isinstance(node.value, str) else None

    def entries(self, key: str) -> dict[str, Node]:
        """The fields of the field, if it holds a mapping."""
        return {} if key not in self.fields else self.fields[key].fields

    def walk(self) -> Iterator[Node]:
        yield self
        for child in (*self.fields.values(), *self.items):
            yield from child.walk()

    def offset_of(self, index: int) -> int:
        """Where a character of this string stands in the document."""
        if self.anchor:
            return self.anchor.offset_of(index)
        if self._offsets is None:
            self._offsets = self._align()
        return self._offsets[min(index, len(self._offsets) - 1)]

    def _align(self) -> list[int]:
        """The offset in the document of each character of the value, and of its end.

        The written text is cut into units that each give one character, such as a letter or an
        escape. Folding and indentation change only blanks, so the other characters pair off with
        the other units in order. A blank is placed just after the character before it.
        """
        if self.written == self.value:
            return list(range(self.start, self.end + 1))
        start = self.start
        if self.style in ("'", '"'):
            start += 1
        elif self.style in ("|", ">"):
            start = self.text.find("\n", start, self.end) + 1 or self.end
        unit = {"'": _SINGLE_QUOTED_UNIT, '"': _DOUBLE_QUOTED_UNIT}.get(self.style, _ANY_UNIT)
        matches = unit.finditer(self.text, start, self.end)
        solid = (match.start() for match in matches if match[0] not in _BLANK_UNITS)
        offsets, at = [], start - 1
        for character in self.value:
            at = at + 1 if character in " \t\n" else next(solid, self.end)
            offsets.append(at)
        return [*offsets, at + 1]
