"""Reading and writing our own versioned YAML files.

They are written for people to read in a diff, with indented lists and named anchors. PyYAML's
emitter looks at each character in Python, which takes minutes for a large recording, and its C
emitter cannot indent lists. Ours handles each text as a whole. It lays a file out as PyYAML does,
because users keep these files under version control.
"""

from __future__ import annotations

import math
import re
from collections import Counter
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError
from yaml.emitter import Emitter
from yaml.resolver import Resolver

from lobster_nb import files
from lobster_nb.errors import LobsterError, located
from lobster_nb.language import js
from lobster_nb.language.source import Source, SourceError
from lobster_nb.language.workflow import describe_invalid
from lobster_nb.language.yaml.document import Node, read_document, resolve_plain

__all__ = ["MAX_STORED_DEPTH", "Block", "Stored", "dump", "read_stored"]

# Scenarios share their calls through aliases, so they may repeat far more than a workflow.
_MAX_ALIAS_GROWTH = 256 * 2**20
MAX_STORED_DEPTH = 900  # what we write must open again, so it is far above a workflow's


class Stored(BaseModel):
    """The base of stored models. An unknown key or a wrong type is an error, and is not guessed at."""

    model_config = ConfigDict(frozen=True, strict=True, extra="forbid", defer_build=True)


Model = TypeVar("Model", bound=Stored)


def read_stored(
    path: Path, model: type[Model], version: int, text: str | None = None
) -> tuple[Model, Node]:
    """Read and check a file. The version comes first, since a newer format may have new keys."""
    if text is None:
        files.require_file(path)
        text = files.read_text(path, files.MAX_STORED_BYTES)
    source = Source.of_file(text, path, files.shown(path))
    try:
        root = read_document(source.text, max_growth=_MAX_ALIAS_GROWTH, max_depth=MAX_STORED_DEPTH)
        found = js.field(root.value, "version")
        if js.is_number(found) and found > version:
            message = (
                f"This is format {found}, and this release reads {version}. Upgrade lobster-nb."
            )
            raise LobsterError(message, place=source.place(root.keys["version"].start))
        try:
            return model.model_validate(root.value), root
        except ValidationError as error:
            raise describe_invalid(root, error.errors()[0]) from None
    except SourceError as error:
        raise located(error, source.place(error.offset)) from None


_NEVER_PLAIN = re.compile(r"""[ #,\[\]{}&*!|>'"%@`]|---|\.\.\.|[-?](?: |$)""")  # at the start
_ENDS_FLOW_TEXT = re.compile(r"[,:?\[\]{}]")
_LINE_BREAK = re.compile("[\n\x85\u2028\u2029]")
# Runs of what needs an escape, apart from the few common characters that `str.replace` handles.
_UNUSUAL = re.compile("[^ -~\xa0-\u2027\u202a-\ud7ff\ue000-\ufefe\uff00-\ufffd]+")
_COMMON_ESCAPES = {"\\": "\\\\", '"': '\\"', "\n": "\\n", "\t": "\\t", "\r": "\\r"}
# A longer key is written after a `?`. YAML allows no more than 1,024 characters before a colon.
_MAX_KEY, _MAX_WRITTEN_KEY = 122, 1000


class Block(dict[str, js.Value]):
    """A mapping that is written one key a line. One that appears twice gets an anchor."""


def dump(value: dict[str, js.Value] | list[js.Value]) -> str:
    if _fits_one_line(value):
        return _one_line(value) + "\n"
    writer = _Writer(value)
    writer.collection(value, indent="", lead="")
    return "".join(writer.parts)


class _Writer:
    def __init__(self, root: js.Value) -> None:
        self.parts: list[str] = []
        self._anchors: dict[int, str] = {}  # by the id of a Block
        self._written: set[int] = set()
        self._find_anchors(root, set(), Counter())

    def _find_anchors(self, value: js.Value, seen: set[int], counts: Counter[str]) -> None:
        if isinstance(value, Block) and value:
            if id(value) in seen:
                if id(value) not in self._anchors:
                    self._anchors[id(value)] = _anchor_name(value, counts)
                return
            seen.add(id(value))
        items = value.values() if isinstance(value, dict) else value
        for item in items:
            if isinstance(item, dict | list | tuple):
                self._find_anchors(item, seen, counts)

    def collection(self, value: js.Value, indent: str, lead: str) -> None:
        """One entry a line. `lead` comes before the first, which may share its line with a `-`."""
        inner = indent + "  "
        if not isinstance(value, dict):
            for item in value:
                self.parts.append(f"{lead}-")
                self._value(item, inner, " ")
                lead = indent
            return
        for key, item in value.items():
            if _is_short_key(key):
                self.parts.append(f"{lead}{_scalar(key)}:")
                self._value(item, inner, f"\n{inner}")
            else:
                self.parts.append(f"{lead}?")
                self._value(key, inner, " ")
                self.parts.append(f"{indent}:")
                self._value(item, inner, " ")
            lead = indent

    def _value(self, value: js.Value, indent: str, lead: str) -> None:
        """What follows a `-` or a colon, to the end of its last line."""
        anchor = self._anchors.get(id(value))
        if anchor and id(value) in self._written:
            self.parts.append(f" *{anchor}\n")
        elif anchor:
            self._written.add(id(value))
            self.parts.append(f" &{anchor}")
            self.collection(value, indent, f"\n{indent}")
        elif isinstance(value, str) and _suits_a_block(value):
            self.parts.append(_text_block(value, indent))
        elif not isinstance(value, dict | list | tuple):
            self.parts.append(f" {_scalar(value)}\n")
        elif _fits_one_line(value):
            self.parts.append(f" {_one_line(value)}\n")
        else:
            self.collection(value, indent, lead)


def _anchor_name(block: Block, counts: Counter[str]) -> str:
    """Name an anchor after its step, so that a new call does not renumber all the others."""
    # Other mappings go by their first key, which may be a file's name in any script.
    candidates = (str(block.get("step", "")), next(iter(block)))
    words = (re.sub(r"[^A-Za-z0-9_]", "", each) for each in candidates)
    name = next(filter(None, words), "shared")[:40]
    counts[name] += 1
    return name if counts[name] == 1 else f"{name}-{counts[name]}"


def _fits_one_line(value: js.Value) -> bool:
    """Whether a collection holds only numbers, truth values, nulls and ordinary words."""
    if isinstance(value, Block):
        return not value
    if isinstance(value, dict):
        return all(map(_is_simple, value)) and all(map(_is_simple, value.values()))
    return all(map(_is_simple, value))


def _is_simple(value: js.Value) -> bool:
    if isinstance(value, str):
        return _is_one_line(value) and isinstance(resolve_plain(value), str)
    return not isinstance(value, dict | list | tuple)


def _one_line(value: js.Value) -> str:
    if not isinstance(value, dict):
        return "[" + ", ".join(_scalar(item, in_flow=True) for item in value) + "]"
    entries = []
    for key, item in value.items():
        name = _scalar(key, in_flow=True)
        if not _is_short_key(key):
            name = f"? {name} "
        entries.append(f"{name}: {_scalar(item, in_flow=True)}")
    return "{" + ", ".join(entries) + "}"


def _is_short_key(key: js.Value) -> bool:
    if not isinstance(key, str):
        return True
    if not 0 < len(key) <= _MAX_KEY or _LINE_BREAK.search(key):
        return False
    return key.isascii() or len(_scalar(key)) <= _MAX_WRITTEN_KEY


def _scalar(value: js.Value, *, in_flow: bool = False) -> str:
    """A value on one line. Text gets the plainest style that reads back unchanged."""
    if isinstance(value, float):
        return _float(value)
    if not isinstance(value, str):
        return js.stringify(value)
    if not _is_one_line(value):
        return _double_quoted(value)
    if _can_be_plain(value) and not (in_flow and _ENDS_FLOW_TEXT.search(value)):
        return value
    return "'" + value.replace("'", "''") + "'"


def _float(value: float) -> str:
    if math.isnan(value):
        return ".nan"
    text = repr(value).replace("inf", ".inf")
    if "." not in text:  # YAML 1.1 would take `1e+21` for text
        return text.replace("e", ".0e")
    return text


def _is_one_line(text: str) -> bool:
    return text.isprintable() and bool(text.strip())


def _can_be_plain(text: str) -> bool:
    """Whether it needs no quotes, for readers of YAML 1.1 (where `no` is false) and of 1.2."""
    if _NEVER_PLAIN.match(text) or text.endswith((" ", ":")) or ": " in text or " #" in text:
        return False
    typed_in_old_yaml = Resolver.yaml_implicit_resolvers.get(text[0], ())
    if any(pattern.match(text) for _, pattern in typed_in_old_yaml):
        return False
    return isinstance(resolve_plain(text), str)


def _suits_a_block(text: str) -> bool:
    """Whether it has several lines, and nothing in them that would be invisible."""
    if "\n" not in text or " \n" in text or text.endswith((" ", "\n\n")):
        return False
    return _is_one_line(text.replace("\n", ""))


def _text_block(text: str, indent: str) -> str:
    header = " |"
    if text[0] in " \n":  # a reader could not tell the indent from the first line
        header += "2"
    if not text.endswith("\n"):
        header += "-"
    lines = f"\n{text.removesuffix(chr(10))}\n".replace("\n", f"\n{indent}").removesuffix(indent)
    # Empty lines get no indent. Neighbours share a line break, so one pass misses every other.
    for _ in range(2):
        lines = lines.replace(f"\n{indent}\n", "\n\n")
    return header + lines


def _double_quoted(text: str) -> str:
    for character, escape in _COMMON_ESCAPES.items():
        text = text.replace(character, escape)
    return '"' + _UNUSUAL.sub(lambda run: "".join(map(_escape, run[0])), text) + '"'


def _escape(character: str) -> str:
    code = ord(character)
    if character in Emitter.ESCAPE_REPLACEMENTS:
        return "\\" + str(Emitter.ESCAPE_REPLACEMENTS[character])
    if code <= 0xFF:
        return f"\\x{code:02X}"
    if code <= 0xFFFF:
        return f"\\u{code:04X}"
    if code >= 0x100000:  # our reader uses this last plane as masks, so write the two halves
        return "".join(map(_escape, js.units(character)))
    return f"\\U{code:08X}"
