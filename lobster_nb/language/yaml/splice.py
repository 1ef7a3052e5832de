"""Edits to YAML text that leave its comments and layout alone.

Dumping a changed document would lose what its author wrote around the values. So a change is a
list of edits to the text, placed by the positions of the nodes.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

from lobster_nb.language import js, vocabulary
from lobster_nb.language.yaml.document import Node, resolve_plain

_LONG_PIPELINE = 60
# Text that YAML would read as structure or a comment, or would trim, if it stood bare.
_NEEDS_QUOTES = re.compile(r"""^[\s\-?:,\[\]{}#&*!|>'"%@`]|:\s|\s#|[\s:]$""")


class Edit(NamedTuple):
    """Put `text` in the place of a span. An empty span inserts."""

    start: int
    end: int
    text: str


def apply(text: str, edits: Iterable[Edit]) -> str:
    """The text after the edits, which count in the original text and must not overlap."""
    pieces, at = [], 0
    for edit in in_order(edits):
        pieces += [text[at : edit.start], edit.text]
        at = edit.end
    return "".join([*pieces, text[at:]])


def in_order(edits: Iterable[Edit]) -> list[Edit]:
    return sorted(edits, key=lambda edit: (edit.start, edit.end))


def compatible(groups: Iterable[Sequence[Edit]]) -> list[Edit]:
    """The edits of as many groups as can be applied together. The rest must wait a round.

    A group is taken whole or not at all. It is taken if it starts after every group taken so far
    has ended, so that no edit lands in text that another one replaces.
    """
    chosen: list[Edit] = []
    reached = -1
    for group in sorted(filter(None, groups), key=min):
        if min(group).start > reached:
            chosen += group
            reached = max(edit.end for edit in group)
    return in_order(chosen)


def offset_before(edits: Sequence[Edit], offset: int) -> int:
    """Where an offset into the edited text was before these ordered edits.

    An offset inside new text goes to the start of the edit that wrote it.
    """
    growth = 0
    for edit in edits:
        if offset - growth < edit.start + len(edit.text):
            return min(offset - growth, edit.start)
        growth += len(edit.text) - (edit.end - edit.start)
    return offset - growth


def spell(value: js.Value, *, in_flow: bool = False) -> str:
    """The value as one line of YAML: bare if that reads back the same, and otherwise quoted."""
    if in_flow or not isinstance(value, str) or not value.isprintable():
        return js.stringify(value)
    if not _NEEDS_QUOTES.search(value) and isinstance(resolve_plain(value), str):
        return value
    if '"' in value or "\\" in value:
        return "'" + value.replace("'", "''") + "'"
    return js.stringify(value)


def set_value(node: Node, value: js.Value) -> Edit:
    """Replace a node's value. One that had double quotes keeps them."""
    text = spell(value, in_flow=node.in_flow or node.style == '"')
    if not node.written:  # an empty value starts right after its colon
        text = f" {text}"
    return Edit(node.start, node.end, text)


def edit_string(node: Node, edits: Sequence[Edit]) -> list[Edit]:
    """Turn edits of a string's value into edits of the document.

    A block is edited in place, and keeps its lines. Any other string is spelt anew, since the new
    text may need other quotes. For an alias, the anchored string is edited.
    """
    node = node.anchor or node
    if node.style not in ("|", ">"):
        return [set_value(node, apply(node.value, edits))]
    first = node.offset_of(len(node.value) - len(node.value.lstrip()))
    margin = "\n" + " " * (first - node.text.rfind("\n", 0, first) - 1)
    # A folded block needs a blank line to keep a line break.
    line_break = "\n" + margin if node.style == ">" else margin
    in_document = []
    for edit in edits:
        start = end = node.offset_of(edit.start)
        if edit.end > edit.start:
            end = node.offset_of(edit.end - 1) + 1
        in_document.append(Edit(start, end, edit.text.replace("\n", line_break)))
    return in_document


def _spell_fields(fields: Mapping[str, js.Value], column: int) -> str:
    """Fields as block YAML at a column, with a long pipeline folded at its stages."""
    margin = "\n" + " " * column
    lines = []
    for key, value in fields.items():
        if isinstance(value, dict) and value:
            lines.append(f"{spell(key)}:{margin}  {_spell_fields(value, column + 2)}")
        elif key == "pipeline" and value.isprintable() and len(value) > _LONG_PIPELINE:
            folded = re.sub(r"(?<=\S) (?=\| |--args-json )", f"{margin}  ", value)
            lines.append(f"{key}: >-{margin}  {folded}")
        else:
            lines.append(f"{spell(key)}: {spell(value)}")
    return margin.join(lines)


def spell_step(fields: Mapping[str, js.Value], column: int) -> str:
    return f"- {_spell_fields(fields, column + 2)}"


def add_fields(mapping: Node, before: str, fields: Mapping[str, js.Value]) -> Edit:
    """Insert fields in front of the key `before`."""
    key = mapping.keys[before]
    if mapping.style == "flow":
        return Edit(key.start, key.start, js.stringify(fields)[1:-1] + ", ")
    text = _spell_fields(fields, key.column) + "\n" + " " * key.column
    return Edit(key.start, key.start, text)


def replace_fields(mapping: Node, old: Sequence[str], new: Mapping[str, js.Value]) -> list[Edit]:
    """Put `new` where the first of the `old` fields stands, and keep the comments of them all."""
    names = [name for name in mapping.keys if name in old]
    if mapping.style == "flow":
        return [_replace_in_flow(mapping, names, new)]
    return [_replace_field(mapping, name, new if name == names[0] else {}) for name in names]


def _replace_in_flow(mapping: Node, names: Sequence[str], new: Mapping[str, js.Value]) -> Edit:
    """A mapping in braces is written anew, which keeps its commas right."""
    entries = []
    for name, key in mapping.keys.items():
        if name not in names:
            entries.append(mapping.text[key.start : mapping.fields[name].end])
        elif name == names[0]:
            entries.append(js.stringify(new)[1:-1])
    whole = mapping.anchor or mapping
    return Edit(whole.start, whole.end, "{" + ", ".join(filter(None, entries)) + "}")


def _replace_field(mapping: Node, name: str, new: Mapping[str, js.Value]) -> Edit:
    """Replace one field of a block mapping. If nothing is left of it, its line goes too."""
    text, key, node = mapping.text, mapping.keys[name], mapping.fields[name]
    end = text.find("\n", node.end)
    if end < 0:
        end = len(text)
    lines = _comments(key, node, end)
    if new:
        lines.append(_spell_fields(new, key.column))
    line_start = key.start - key.column
    if lines or text[line_start : key.start].strip():
        return Edit(key.start, end, ("\n" + " " * key.column).join(lines))
    return Edit(line_start - 1, end, "")


def _comments(key: Node, node: Node, end: int) -> list[str]:
    """The comments in a field. They are sought between its scalars, where `#` cannot be text."""
    parts = [part for child in node.walk() for part in (child, *child.keys.values())]
    scalars = [p for p in parts if p.style not in ("flow", "block") and p.start >= key.start]
    spans = sorted([(key.start, key.end), *((p.start, p.end) for p in scalars), (end, end)])
    gaps = (key.text[left[1] : right[0]] for left, right in pairwise(spans))
    return [comment for gap in gaps for comment in re.findall("#.*", gap)]


def add_steps(before: Node, steps: Sequence[Mapping[str, js.Value]]) -> Edit:
    """Insert steps in front of another, in the style of their list."""
    dash = re.compile(r"^ *(-)(?=\s)", re.MULTILINE)
    if before.in_flow:
        return Edit(before.start, before.start, "".join(f"{js.stringify(s)}, " for s in steps))
    line_start = before.start - before.column
    # The step's dash is on its first line, or alone on a line above.
    while line_start and not dash.match(before.text, line_start):
        line_start = before.text.rfind("\n", 0, line_start - 1) + 1
    match = dash.match(before.text, line_start)
    at = match.start(1) if match else line_start
    margin = "\n" + " " * (at - line_start)
    return Edit(at, at, "".join(spell_step(step, at - line_start) + margin for step in steps))


def add_step_after(after: Node, step: Mapping[str, js.Value]) -> Edit:
    """Insert a step behind another, and before any comment on the next one."""
    if after.in_flow:
        return Edit(after.end, after.end, f", {js.stringify(step)}")
    dash = add_steps(after, []).start
    column = dash - after.text.rfind("\n", 0, dash) - 1
    end = _end_of_last_line(after)
    return Edit(end, end, "\n" + " " * column + spell_step(step, column))


def cut_field(mapping: Node, name: str) -> tuple[Edit, list[str]]:
    """The removal of a block mapping's field, and its lines as written, less the mapping's margin."""
    text, key = mapping.text, mapping.keys[name]
    end = _end_of_last_line(mapping.fields[name])
    first, *others = text[key.start : end].split("\n")
    lines = [first, *(line.removeprefix(" " * key.column) for line in others)]
    line_start = key.start - key.column
    if text[line_start : key.start].strip():  # it follows a dash, so the next field moves up
        return Edit(key.start, len(text) - len(text[end:].lstrip()), ""), lines
    return Edit(line_start - 1, end, ""), lines


def _end_of_last_line(node: Node) -> int:
    """The end of the line on which the node's last value ends."""
    while node.style == "block" and not node.anchor:
        node = [*node.items, *node.fields.values()][-1]
    end = len(node.text[: node.end].rstrip())
    return (node.text + "\n").index("\n", end)


def add_env(step: Node, variables: Mapping[str, str]) -> Edit | None:
    """Add to a step's `env:`, unless that is shared with other steps or is not a mapping."""
    env = step.fields.get("env")
    if env is None:
        action = next(key for key in step.keys if key in vocabulary.ACTIONS)
        return add_fields(step, action, {"env": dict(variables)})
    if env.anchor or not env.fields:
        return None
    return add_fields(env, next(iter(env.keys)), variables)
