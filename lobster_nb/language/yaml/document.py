"""YAML 1.2 and JSON text to nodes, accepting what Lobster's parser accepts.

The tree is built from libyaml's events with no recursion, so depth and aliases can be limited
before they cost anything.
"""

from __future__ import annotations

import json
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import yaml

from lobster_nb.language import js
from lobster_nb.language.js import Value
from lobster_nb.language.source import SourceError

# The parts of a YAML document, each with its value and its position.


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


# Stand-ins for the characters that libyaml treats otherwise than Lobster's parser.


# libyaml refuses these, or reads them as line breaks.
_AWKWARD = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff\ufeff-\uffff]")
# It also refuses half an emoji as an escape, so that escape's backslash is masked.
_SURROGATE_ESCAPE = re.compile(r"\\\\|\\(?=u[dD][89a-fA-F][0-9a-fA-F]{2})")
_LONG_ESCAPE = re.compile(r"\\U([0-9a-fA-F]{8})")
_STAND_INS = range(0x10FFFD, 0xFFFF, -1)  # those for private use come first


class StandIns:
    """The masks of one text.

    A stand-in is a character that the text neither holds nor spells as an escape. So wherever one
    comes out of the parser, it is a mask and never the author's own.
    """

    def __init__(self, text: str) -> None:
        self._text = text
        self._stand_ins: dict[str, str] = {}  # by the character that each one hides
        self._free = filter(self._is_unused, _STAND_INS)
        self._used: set[int] = set()
        self.masked_text = _AWKWARD.sub(self._mask, _SURROGATE_ESCAPE.sub(self._mask, text))
        self._originals = {ord(mask): real for real, mask in self._stand_ins.items()}

    def restore(self, scalar: str, *, reads_escapes: bool) -> str:
        """A parsed scalar with its real characters."""
        if not self._originals:
            return scalar
        backslash = self._stand_ins.get("\\")
        if backslash and reads_escapes:
            scalar = re.sub(backslash + "u(....)", lambda match: chr(int(match[1], 16)), scalar)
        return js.join_units(scalar.translate(self._originals))

    def _mask(self, match: re.Match[str]) -> str:
        real = match[0]
        if len(real) > 1:  # an escaped backslash, matched only to be passed over
            return real
        if real not in self._stand_ins:
            code = next(self._free, None)
            if code is None:
                message = "This character cannot be read among so many others. Remove it."
                raise SourceError(message, match.start())
            self._stand_ins[real] = chr(code)
        return self._stand_ins[real]

    def _is_unused(self, code: int) -> bool:
        if not self._used:  # worked out late, because most texts need no mask
            self._used.update(map(ord, set(self._text)))
            self._used.update(int(digits, 16) for digits in _LONG_ESCAPE.findall(self._text))
        return code not in self._used


# Why YAML did not load, in terms of what people paste and type.


_BLOCK_ADVICE = "Put the value in a block: write `|` after the key, and indent the text below it."

# Damage that shows at the start of a line or in a key, wherever the parser came to grief.
_DAMAGE = {
    r"^ *(```|~~~)": "This is a Markdown fence. Remove the lines that open and close it.",
    r"^[ -]*(\t)[ \t]*(?:- |[\w-]+:)": "This line is indented with a tab. Use spaces.",
    r"^[ -]*(?:[\w-]+:)?([\xa0\u2000-\u200b\u202f\u3000])": (
        "This is a non-breaking or full-width space, as web pages leave. Type ordinary spaces."
    ),
    r"^[ -]*[A-Za-z_][\w-]* *(：)": "This is a full-width colon. Type `: ` after a key.",
    r"^[ {-]*([“”‘’])[\w-]+[“”‘’] *:": "These are curly quotes. Type straight ones: \" or '.",
    r"^ *([–—•]) +id:": "This is a typographic dash or bullet. Start a step with `- `.",
    r"^ *(steps) *(?:#.*)?(?:\Z|\n(?:\s*+#.*)*+\s*+- )": "This key lacks its colon. Write `steps:`.",
}
# A step's second key stands right under its dash.
_LOST_INDENT = re.compile(r"^( *)- id:.*\n+\1(?=(?:run|command|pipeline|approval|stdin):)", re.M)
# A quote that opens JSON, which the same line does not close.
_OPEN_JSON = re.compile(r"""['"][\[{] *$|'[\[{][^'\n]*$""", re.MULTILINE)

# Mistakes that show on the line where the parser stopped.
_ON_THE_LINE = {
    r": +[“‘]": "Curly quotes do not quote in YAML. Type straight ones: \" or '.",
    r"^[ -]*[\w-]+: +\{\{": "A value that starts with `{{` is read as a mapping. Lobster's own "
    "forms are `${arg}` and `$step.json`.",
    r"^[ -]*[\w-]+: +[!@`%&*]": "A value that starts with this character must be in quotes.",
    r"""^[ -]*[\w-]+: +(?:"[^"]*"|'[^']*'|\[.*\]) *[^\s#]""": "The value goes on after its "
    f"closing quote or bracket. {_BLOCK_ADVICE}",
    r"""^[ -]*[\w-]+: +[^\s"'{\[|>].*:(?: |$)""": "A colon and a space inside an unquoted value "
    f"start a new key. {_BLOCK_ADVICE}",
    r"^[ -]*[\w-]+:[^\s/]": "A key needs a space after its colon.",
    r"\t": "YAML does not allow a tab here. Use spaces.",
}


def find_damage(text: str) -> SourceError | None:
    """The first sign that the text came through a web page, a chat or an input method."""
    found = []
    for pattern, message in _DAMAGE.items():
        if match := re.search(pattern, text, re.MULTILINE):
            found.append(SourceError(message, match.start(1)))
    if match := _LOST_INDENT.search(text):
        message = "The indentation is lost: a step's keys must line up under its `id`."
        found.append(SourceError(message, match.end()))
    return min(found, key=lambda error: error.offset, default=None)


def explain_syntax_error(text: str, error: yaml.MarkedYAMLError) -> SourceError:
    """The likely cause of the parser's complaint, and what to do about it.

    The parser stops where it can go no further, which is often after the mistake, and speaks in
    terms of its grammar. So the text up to that line is searched for known causes, the surest
    first. The parser's own words are the last resort.
    """
    offset = min(error.problem_mark.index, len(text)) if error.problem_mark else 0
    began = error.context_mark.index if error.context_mark else offset
    if "quoted scalar" in (error.context or "") and "end of" in (error.problem or ""):
        return SourceError("The quote that opens here is never closed.", began)
    # The parser misses a key's colon only on a later line. The mistake is where the key began.
    if "simple key" in (error.context or ""):
        offset = began
    start = text.rfind("\n", 0, offset) + 1
    line = text[start:].partition("\n")[0]
    if damage := find_damage(text[: start + len(line)]):
        return damage
    if opened := _open_json_before(text, start + len(line)):
        message = f"This multi-line quoted JSON is read as YAML structure. {_BLOCK_ADVICE}"
        return SourceError(message, opened)
    for pattern, message in _ON_THE_LINE.items():
        if re.search(pattern, line[:2000]):
            return SourceError(message, offset)
    cause = f"This is not valid YAML: {error.problem}. Check the indentation and quotes here."
    return SourceError(cause, offset)


def _open_json_before(text: str, end: int) -> int | None:
    """Where quoted JSON opens in the last `run`, `command` or `pipeline` that is not a block."""
    keys = list(re.finditer(r"^[ -]*(?:run|command|pipeline): *(.?)", text[:end], re.MULTILINE))
    if not keys or keys[-1][1] in ("|", ">"):
        return None
    match = _OPEN_JSON.search(text, keys[-1].start(), end)
    return None if match is None else match.start()


# Building the tree.

MAX_DEPTH = 100
MAX_ALIAS_GROWTH = 16 * 2**20

# The words that have a type in YAML 1.2. PyYAML's own loader follows 1.1, where `no` is false.
_WORDS: dict[str, js.Value] = {
    **dict.fromkeys(["", "~", "null", "Null", "NULL"]),
    **dict.fromkeys(["true", "True", "TRUE"], True),
    **dict.fromkeys(["false", "False", "FALSE"], False),
    **dict.fromkeys([".nan", ".NaN", ".NAN"], math.nan),
    **{s + w: float(s + "inf") for s in ("", "+", "-") for w in (".inf", ".Inf", ".INF")},
}
_NUMBER = re.compile(
    r"0o[0-7]+|0x[0-9a-fA-F]+|[-+]?(?:\.[0-9]+|[0-9]+(?:\.[0-9]*)?)(?:[eE][-+]?[0-9]+)?"
)
_TYPED_TAGS = {f"tag:yaml.org,2002:{name}" for name in ("int", "float", "bool", "null")}
_PROPERTIES = re.compile(r"(?:[&!][^\s,\]}]*(?:\s+#.*)*\s*)+")


def resolve_plain(text: str) -> js.Value:
    """The value of an unquoted scalar in YAML 1.2."""
    if text in _WORDS:
        return _WORDS[text]
    return js.to_number(text) if _NUMBER.fullmatch(text) else text


CONFLICT = (
    "It has the conflict markers of a git merge. Keep the lines that you want, and delete those "
    "that start with `<<<<<<<`, `=======` and `>>>>>>>`."
)


def read_document(
    text: str,
    *,
    is_json: bool = False,
    max_growth: int = MAX_ALIAS_GROWTH,
    max_depth: int = MAX_DEPTH,
) -> Node:
    """The root node. Raises SourceError for whatever Lobster would not parse.

    Characters that libyaml treats otherwise than Lobster are masked before parsing, and restored in
    each scalar. A mask is one character for one, so the parser's offsets hold for the real text.
    JSON is checked strictly first, and then read as YAML for its positions.
    """
    if conflict := "<<<<<<<" in text and re.search(r"(?ms)^<{7}( [^\n]*)?$.*?^>{7}", text):
        raise SourceError(CONFLICT, conflict.start())
    if is_json:
        _check_json(text)
    elif "\r" in text:
        message = (
            "A bare CR does not count as a line end here, or in Lobster. Save with LF or CRLF."
        )
        raise SourceError(message, text.index("\r"))
    masks = StandIns(text)
    masked = masks.masked_text
    # For Lobster a block at the very end of a file still ends in a line break.
    if not text.endswith("\n"):
        text += "\n"
        masked += "\n"
    builder = _Builder(text, is_json, max_growth, max_depth, masks)
    if is_json:
        masked = masked.replace("\t", " ")  # JSON may be indented with tabs, and YAML may not
    try:
        for event in yaml.parse(masked, yaml.CSafeLoader):
            builder.take(event)
    except yaml.MarkedYAMLError as error:
        if "nesting depth" in str(error.problem):  # libyaml reads ahead, and may object first
            raise _too_deep(builder.open[-1].node.start if builder.open else 0, max_depth) from None
        raise explain_syntax_error(text, error) from None
    return builder.root


def _check_json(text: str) -> None:
    try:
        js.parse(text)
    except json.JSONDecodeError as error:
        raise SourceError(f"This is not valid JSON: {error.msg}.", error.pos) from None
    except ValueError as error:
        raise SourceError(f"{error}.", 0) from None
    except RecursionError:
        raise _too_deep(0) from None


def _too_deep(offset: int, limit: int = MAX_DEPTH) -> SourceError:
    return SourceError(f"The nesting is over the limit of {limit} levels. Flatten it.", offset)


@dataclass(slots=True)
class _Open:
    """A collection whose end has not been reached. `key` is a key that still awaits its value."""

    node: Node
    name: str | None  # its anchor
    indent: int  # the column of the nearest block collection
    key: Node | None = None


class _Builder:
    """Builds the tree from the parser's events.

    `open` is the stack of collections around the current event. A finished node is attached to the
    innermost one, which adds up its weight and depth. So an alias is known to be too large or too
    deep without ever being written out.
    """

    def __init__(
        self, text: str, is_json: bool, max_growth: int, max_depth: int, masks: StandIns
    ) -> None:
        self.text = text
        self.is_json = is_json
        self.masks = masks
        self.root = Node(text, None, 0, 0)
        self.open: list[_Open] = []
        self.anchors: dict[str, Node] = {}
        self.documents = 0
        self.max_growth = max_growth
        self.max_depth = max_depth
        self.alias_growth = 0

    @property
    def _indent(self) -> int:
        """The column of the nearest block collection, or -1 outside them all."""
        return -1 if not self.open else self.open[-1].indent

    def take(self, event: Any) -> None:
        if isinstance(event, yaml.ScalarEvent):
            self._attach(self._scalar(event), event.anchor)
        elif isinstance(event, yaml.CollectionStartEvent):
            self._begin(event)
        elif isinstance(event, yaml.CollectionEndEvent):
            self._finish(event)
        elif isinstance(event, yaml.AliasEvent):
            self._attach(self._alias(event), None)
        elif isinstance(event, yaml.DocumentStartEvent):
            self._count_document(event)

    def _count_document(self, event: Any) -> None:
        self.documents += 1
        if self.documents > 1:
            raise SourceError(
                "A second YAML document starts here, and Lobster reads only files with one. "
                "Remove the `---`, or move the rest to its own file.",
                event.start_mark.index,
            )

    def _node(self, event: Any, value: js.Value, style: str) -> Node:
        """A node for the event. Its span leaves out any anchor or tag, so that edits keep those."""
        start, end = event.start_mark.index, event.end_mark.index
        if (event.anchor or event.tag) and (properties := _PROPERTIES.match(self.text, start)):
            start = min(properties.end(), end)
        in_flow = bool(self.open) and self.open[-1].node.style == "flow"
        return Node(self.text, value, start, end, style, in_flow, event.tag)

    def _scalar(self, event: Any) -> Node:
        style = event.style or ""
        value = self.masks.restore(event.value, reads_escapes=style == '"')
        node = self._node(event, value, style)
        node.weight += len(value)
        if event.tag in _TYPED_TAGS or not (style or event.tag):
            node.value = resolve_plain(value)
        if style in ("|", ">"):
            node.end = node.start + len(node.written.rstrip())
            is_outdented = self.open and node.column <= self.open[-1].indent
            if is_outdented or re.match(r"[|>][\d+-]*#", node.written):
                message = f"Lobster needs `{style}` after its key, and a space before a comment."
                raise SourceError(message, node.start)
        elif style:
            self._check_enclosed(node)
        elif node.in_flow and value == "-":
            raise SourceError("Lobster refuses a bare `-` inside brackets. Quote it.", node.start)
        return node

    def _begin(self, event: Any) -> None:
        if len(self.open) >= self.max_depth:
            raise _too_deep(event.start_mark.index, self.max_depth)
        empty: js.Value = {} if isinstance(event, yaml.MappingStartEvent) else []
        if event.flow_style:
            node = self._node(event, empty, "flow")
            indent = self._indent
        else:
            node = self._node(event, empty, "block")
            if self.text[node.start - 1 : node.start] == "-":  # an anchored list with no indent
                node.start -= 1
            indent = node.column
        self.open.append(_Open(node, event.anchor, indent))

    def _finish(self, event: Any) -> None:
        closed = self.open.pop()
        node = closed.node
        if node.fields:
            node.value = js.ordered(node.value)
        if node.style == "flow":
            node.end = event.end_mark.index
            if not node.in_flow:
                self._check_enclosed(node)
        self._attach(node, closed.name)

    def _alias(self, event: Any) -> Node:
        start, end = event.start_mark.index, event.end_mark.index
        anchor = self.anchors.get(event.anchor)
        if anchor is None:
            message = (
                f"`*{event.anchor}` names no earlier `&{event.anchor}`. Quote it if it is text."
            )
            raise SourceError(message, start)
        self.alias_growth += anchor.weight
        if self.alias_growth > self.max_growth:
            limit = self.max_growth // 2**20
            raise SourceError(
                f"The aliases expand past the limit of {limit} MiB. Repeat less.", start
            )
        if anchor.depth + len(self.open) > self.max_depth:
            raise _too_deep(start, self.max_depth)
        return replace(anchor, start=start, end=end, anchor=anchor)

    def _attach(self, node: Node, name: str | None) -> None:
        """Put a finished node into its collection. In a mapping, keys and values take turns."""
        if name:
            self.anchors[name] = node
        if not self.open:
            self.root = node
            return
        holder = self.open[-1]
        parent = holder.node
        parent.end = max(parent.end, node.end)
        parent.weight += node.weight + 8
        parent.depth = max(parent.depth, node.depth + 1)
        if isinstance(parent.value, list):
            parent.items.append(node)
            parent.value.append(node.value)
        elif holder.key is None:
            holder.key = node
        else:
            self._add_field(parent, holder.key, node)
            holder.key = None

    def _add_field(self, parent: Node, key: Node, node: Node) -> None:
        """Keys become text, as in JavaScript. Only JSON may repeat one, and there the last wins."""
        name = js.to_text(key.value)
        if isinstance(key.value, list | dict):  # `{{ x }}` is a mapping whose key is a mapping
            name = re.sub(r"(?s)^([\[{])\s*(\S.*?)\s*([\]}])$", r"\1 \2 \3", key.written)
        earlier = parent.keys.get(name)
        if earlier and js.same(earlier.value, key.value) and not self.is_json:
            raise SourceError(
                f"`{name}` stands twice in this mapping. Remove one, or restore the indentation "
                "if it belongs to a step.",
                key.start,
            )
        parent.keys[name], parent.fields[name], parent.value[name] = key, node, node.value

    def _check_enclosed(self, node: Node) -> None:
        """Refuse quoted and bracketed text that libyaml lets pass but Lobster does not."""
        if self.text[node.end : node.end + 1] == "#":
            raise SourceError("Lobster needs a space before a comment. Add one.", node.end)
        indent = self._indent
        if indent < 0 or "\n" not in node.written:
            return
        for line in re.finditer(r"\n( *+)\t*+(\S)", node.written):
            closes = node.style == "flow" and line.end() == len(node.written)
            is_comment = node.style == "flow" and line[2] == "#"
            least_indent = indent if closes else indent + 1  # a last bracket may be under its key
            if len(line[1]) < least_indent and not is_comment:
                raise SourceError(
                    "This line continues multi-line quoted or bracketed text, but is not indented "
                    "past its key. PyYAML accepts that; Lobster refuses the file. Indent it, or "
                    "put the value in a `|` block.",
                    node.start + line.start(2),
                )
