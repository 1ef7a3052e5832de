"""A YAML list as pieces of text, so that some items can be replaced and the rest left as written.

Nothing here knows what an item means. A piece is an item's lines, with the comments and blank
lines above it. Anchors are the one tie between pieces: an item that stays may use an anchor of one
that goes, or define a name that a new item wants too. `_dumped` and `_resolved` look after those.
"""

from __future__ import annotations

import re
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from lobster_nb.language import js
from lobster_nb.language.yaml import splice
from lobster_nb.language.yaml.document import Node, read_document
from lobster_nb.language.yaml.splice import Edit
from lobster_nb.tools.recorded.stored_yaml import MAX_STORED_DEPTH, Block, dump

_ANCHOR = re.compile(r"(?<![^\s\[{,])&([\w-]+)")
# The aliases in these texts were limited when the file was first read, or are our own.
_ANY_GROWTH = 2**62
_COMMENT = re.compile("#.*")
_Path = tuple[str | int, ...]


@dataclass(frozen=True)
class Piece:
    """One place in the list: what stood there, and what is to stand there now."""

    above: str = "\n"
    node: Node | None = None  # None for a place that is new
    start: int = 0
    end: int = 0
    fresh: Block | None = None  # the item that takes this place
    is_removed: bool = False

    @property
    def text(self) -> str:
        return "" if self.node is None else self.node.text[self.start : self.end]

    @property
    def value(self) -> js.Value:
        return None if self.node is None else self.node.value

    def holds(self, node: Node) -> bool:
        return self.start <= node.start < self.end

    @property
    def stays(self) -> bool:
        return self.fresh is None and not self.is_removed


@dataclass(frozen=True)
class Listing:
    """A document, cut around the items of one list."""

    head: str
    pieces: Sequence[Piece]
    tail: str
    margin: str  # what stands before each item's dash


def parse(text: str) -> Node:
    return read_document(text, max_growth=_ANY_GROWTH, max_depth=MAX_STORED_DEPTH)


def cut(root: Node, key: str) -> Listing:
    """Cut the document around the list under this key, which may have no items."""
    if "flow" in (root.style, root.fields[key].style):
        root = _one_item_a_line(root, key)
    text = root.text
    at = _line_end(text, root.keys[key].end)
    head, pieces, margin = text[:at], [], "  "
    for item in root.fields[key].items:
        dash = re.compile(r"(?m)^( *)-\s").search(text, at)
        assert dash
        margin = dash[1]
        # Comments that are indented under an item's last line are part of that item.
        end = _line_end(text, item.end)
        if under := re.compile(rf"(?:\s*^{margin} +#.*\n)+", re.MULTILINE).match(text, end):
            end = under.end()
        pieces.append(Piece(text[at : dash.start()], item, dash.start(), end))
        at = end
    return Listing(head, pieces, text[at:], margin)


def with_key(root: Node, key: str, before: int | None) -> Node:
    """The document with one more key, which has no items yet: before this place, or at the end."""
    if root.style == "flow":
        comments = _as_lines(_comments(root, 0, len(root.text)), "")
        return parse(f"{comments}{dump(Block(js.plain(root.value)))}{key}:\n")
    text, margin = root.text, " " * next(iter(root.keys.values())).column
    if before is None:
        return parse(f"{text.rstrip()}\n{margin}{key}:\n")
    at = text.rfind("\n", 0, before) + 1
    while at and text[text.rfind("\n", 0, at - 1) + 1 : at].startswith(f"{margin}#"):
        at = text.rfind("\n", 0, at - 1) + 1  # a comment above a key belongs to that key
    return parse(f"{text[:at]}{margin}{key}:\n\n{text[at:]}")


def _line_end(text: str, offset: int) -> int:
    return text.index("\n", offset) + 1


def _one_item_a_line(root: Node, key: str) -> Node:
    """Items in brackets have no lines of their own, so the document is laid out afresh."""
    comments = _as_lines(_comments(root, 0, len(root.text)), "")
    value = Block(js.plain(root.value))
    items = [Block(item) for item in value.pop(key) or []]
    listed = _indented(dump(items), "  ") if items else ""
    return parse(f"{comments}{dump(value)}{key}:\n{listed}")


def join(listing: Listing, pieces: Sequence[Piece]) -> str:
    """The document with these as its pieces. A fresh item gets the comments of the old one."""
    dumped = iter(_dumped(pieces))
    anchors: dict[str, js.Value] = {}  # of the fresh items so far
    going = [piece for piece in pieces if not piece.stays]
    parts = []
    for piece in pieces:
        if piece.stays:
            parts.append(piece.above + _resolved(piece, going, anchors))
            continue
        comments = _comments(piece.node, piece.start, piece.end) if piece.node else []
        if piece.is_removed:
            if comments or piece.above.strip():
                parts.append(piece.above + _as_lines(comments, listing.margin))
            continue
        new, defined = next(dumped)
        anchors.update(defined)
        if _says_the_same(piece, new):
            parts.append(piece.above + piece.text)
        else:
            parts.append(
                piece.above + _indented(_with_comments(new, piece, comments), listing.margin)
            )
    return listing.head + "".join(parts).lstrip("\n") + listing.tail


def _with_comments(new: Piece, old: Piece, comments: list[re.Match[str]]) -> str:
    """The new item's text, with each comment at the field that it stood beside or above."""
    if not (comments and old.node and new.node):
        return new.text
    text, starts = new.node.text, dict(_starts(new.node))
    were = sorted(_starts(old.node), key=lambda each: each[1])
    added: dict[int, str] = {}
    for comment in comments:
        line = comment.string.rfind("\n", 0, comment.start()) + 1
        path = next((path for path, start in were if start >= line), None)
        is_beside = bool(comment.string[line : comment.start()].strip())
        if is_beside:
            path = [path for path, start in were if start <= comment.start() or not path][-1]
        while path and path not in starts:
            path, is_beside = path[:-1], False
        at = new.end if path is None else text.rfind("\n", 0, starts[path]) + 1
        end = text.find("\n", at)
        if is_beside and not any(leaf.start < end < leaf.end for leaf in _leaves(new.node)):
            at, addition = end, f"  {comment[0]}"
        else:
            margin = "  " if path is None else re.findall(r"^ *", text[at:end])[0]
            addition = f"{margin}{comment[0]}\n"
        added[at] = added.get(at, "") + addition
    edits = [Edit(at - new.start, at - new.start, added[at]) for at in sorted(added)]
    return splice.apply(new.text, edits)


def _starts(node: Node, path: _Path = ()) -> Iterator[tuple[_Path, int]]:
    """Where the node and each of its fields and items is written."""
    if not path:
        yield path, node.start
    if node.anchor:
        return
    children: list[tuple[str | int, Node]] = [*node.fields.items(), *enumerate(node.items)]
    for name, child in children:
        yield (*path, name), (node.keys[name] if isinstance(name, str) else child).start
        yield from _starts(child, (*path, name))


def _indented(text: str, margin: str) -> str:
    return textwrap.indent(text, margin, lambda line: line != "\n")


def _dumped(pieces: Sequence[Piece]) -> list[tuple[Piece, dict[str, js.Value]]]:
    """Each fresh item as text with no margin, and the anchors that it defines."""
    fresh = [piece.fresh for piece in pieces if piece.fresh is not None]
    if not fresh:
        return []
    root = parse("items:\n" + dump(fresh))
    staying = "".join(piece.text for piece in pieces if piece.stays)
    root = _with_other_anchors(root, set(_ANCHOR.findall(staying)))
    shared = {alias.written[1:]: alias.anchor for alias in aliases(root) if alias.anchor}
    dumped = []
    for piece in cut(root, "items").pieces:
        defined = {name: node.value for name, node in shared.items() if piece.holds(node)}
        dumped.append((piece, defined))
    return dumped


def _with_other_anchors(root: Node, taken: set[str]) -> Node:
    """The document with none of these names as an anchor."""
    edits = {}
    for alias in aliases(root):
        name = other = alias.written[1:]
        while other in taken:
            other += "-new"
        if other != name and alias.anchor:
            for start in (alias.start, root.text.rindex(f"&{name}", 0, alias.anchor.start)):
                edits[start] = Edit(start + 1, start + 1 + len(name), other)
    if not edits:
        return root
    return parse(splice.apply(root.text, [edits[start] for start in sorted(edits)]))


def _says_the_same(old: Piece, new: Piece) -> bool:
    """Whether the old text can stand for the new, so that its layout and comments stay put."""
    if old.node is None or new.node is None:
        return False
    return (
        js.stringify_sorted(old.node.value) == js.stringify_sorted(new.node.value)
        and _ANCHOR.findall(old.text) == _ANCHOR.findall(new.text)
        and [each.written for each in aliases(old.node)]
        == [each.written for each in aliases(new.node)]
    )


def _resolved(piece: Piece, going: list[Piece], anchors: dict[str, js.Value]) -> str:
    """The piece's text. An alias whose anchor is gone or has changed gives way to its old value."""
    assert piece.node
    edits = []
    for alias in aliases(piece.node):
        assert alias.anchor
        if not any(each.holds(alias.anchor) for each in going):
            continue
        name, value = alias.written[1:], js.stringify(alias.value)
        if name not in anchors or js.stringify(anchors[name]) != value:
            edits.append(Edit(alias.start - piece.start, alias.end - piece.start, value))
    return splice.apply(piece.text, edits)


def _leaves(node: Node) -> Iterator[Node]:
    """The scalars and aliases that are written in this node."""
    if node.anchor or not isinstance(node.value, list | dict):
        yield node
        return
    for child in (*node.keys.values(), *node.fields.values(), *node.items):
        yield from _leaves(child)


def aliases(node: Node) -> list[Node]:
    return [leaf for leaf in _leaves(node) if leaf.anchor]


def _comments(node: Node, start: int, end: int) -> list[re.Match[str]]:
    """The comments in this stretch around the node. A `#` starts one unless it is in a scalar."""
    found: list[re.Match[str]] = []
    for leaf in sorted(_leaves(node), key=lambda each: each.start):
        first = leaf.start
        if leaf.style in ("|", ">") and not leaf.anchor:  # its first line may hold a comment
            first = _line_end(node.text, first)
        found += _COMMENT.finditer(node.text, start, first)
        start = max(first, leaf.end)
    return [*found, *_COMMENT.finditer(node.text, start, end)]


def _as_lines(comments: list[re.Match[str]], margin: str) -> str:
    return "".join(f"{margin}{comment[0]}\n" for comment in comments)
