"""The text that a shell hands to a program, with the place where each character is written.

Code in `bash -c "…"` or in a here-document has a layer of quoting round it. An `Excerpt` has that
layer taken off, so it reads like any other text. Its places lead a finding back to the file, and
let an edit be written with the layer put back.

What the outer shell expands is not known, so `UNKNOWN` stands for it. What Lobster pastes looks
the same, but is gone before any shell reads the text. So what matches `kept` stays as written.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

from lobster_nb.language.shell.scan import Heredoc, ShellWord, Statement
from lobster_nb.language.shell.script import Script
from lobster_nb.language.yaml.splice import Edit

UNKNOWN = "${0}"
# For `kept`: no expansion, or each one whole.
NOTHING, EVERYTHING = re.compile("(?!)"), re.compile("")

Layer = Literal["bare", "single", "double", "heredoc", "verbatim"]
_QUOTES = {"single": "'", "double": '"'}
_ESCAPED = {"double": '$`"\\', "heredoc": "$`\\"}
# A path after the name goes with it, so that a mistaken reference stays in one piece.
_PARAMETER = re.compile(r"\$(?:[A-Za-z_]\w*(?:[\w-]*\.[\w.-]+)?|[\d@*#?!-])", re.ASCII)


class Place(NamedTuple):
    """Where one character is written, with its escape."""

    start: int
    end: int
    layer: Layer
    is_expanded: bool = False  # it is a part of `UNKNOWN`


class Excerpt(NamedTuple):
    text: str
    places: tuple[Place, ...]
    kept: re.Pattern[str]

    def offset_of(self, index: int) -> int:
        """Where a character stands in the outer text."""
        if index >= len(self.places):
            return self.places[-1].end
        place = self.places[index]
        return place.start if place.is_expanded else place.end - 1

    def spelt(self, index: int, new: str) -> str:
        """What to write at this place, so that the program gets `new`."""
        layer = self.places[min(index, len(self.places) - 1)].layer
        if layer in _ESCAPED:
            special = f"{self.kept.pattern}|(?P<sign>[{re.escape(_ESCAPED[layer])}])"
            return re.sub(special, lambda each: "\\" * bool(each["sign"]) + each[0], new)
        if layer == "verbatim":
            return new
        inside = new.replace("'", "'\\''")
        return inside if layer == "single" else f"'{inside}'"

    def outer_edit(self, edit: Edit) -> Edit:
        new = self.spelt(edit.start, edit.text)
        if edit.start >= len(self.places):
            return Edit(self.places[-1].end, self.places[-1].end, new)
        first = self.places[edit.start]
        if edit.end == edit.start:
            return Edit(first.start, first.start, new)
        last = self.places[edit.end - 1]
        if last.layer != first.layer:  # the quotes change in the part that is replaced
            new += _QUOTES.get(first.layer, "") + _QUOTES.get(last.layer, "")
        return Edit(first.start, last.end, new)


def word_excerpt(script: Script, word: ShellWord, kept: re.Pattern[str]) -> Excerpt | None:
    """The word's value. For `"$(cat <<END …)"`, that is the here-document."""
    # Offsets are off after an escape in backticks. Bash's `$'…'` has escapes of its own.
    if script.text[word.start : word.end] != word.text or word.text.startswith("$'"):
        return None
    if word.text.startswith('"$(') and script.expansion_ends.get(word.start + 1) == word.end - 1:
        inside = [each for each in script.statements if word.start < each.start < word.end]
        if inside and not inside[-1].before and (printed := _printed(script, inside[-1], kept)):
            return printed
    return _excerpt(_characters(script, word.start, word.end, "bare", kept), kept)


def input_excerpt(script: Script, command: Statement, kept: re.Pattern[str]) -> Excerpt | None:
    """What the command reads, if that is a here-document: its own, or that of a `cat` before it."""
    given = command.input
    if any(each.block.kind == "backticks" for each in command.outwards()):
        return None
    if isinstance(given, Heredoc):
        layer: Layer = "verbatim" if given.is_plain else "heredoc"
        characters = _characters(script, given.start, given.end, layer, kept)
        return _excerpt(_without_tabs(characters) if given.strips_tabs else characters, kept)
    if given:
        return word_excerpt(script, given, kept)
    if command.before == "|" and not command.redirects_input:
        return _printed(script, next(s for s in script.statements if s.next is command), kept)
    return None


def _printed(script: Script, command: Statement, kept: re.Pattern[str]) -> Excerpt | None:
    is_cat = [word.text for word in command.words] in (["cat"], ["cat", "-"], ["/bin/cat"])
    return input_excerpt(script, command, kept) if is_cat and command.input else None


_Characters = Iterator[tuple[str, Place]]


def _excerpt(characters: _Characters, kept: re.Pattern[str]) -> Excerpt | None:
    found = list(characters)
    text, places = "".join(each for each, _ in found), tuple(place for _, place in found)
    return Excerpt(text, places, kept) if text else None


def _characters(
    script: Script, at: int, end: int, layer: Layer, kept: re.Pattern[str]
) -> _Characters:
    text = script.text
    while at < end:
        character, after = text[at], at + 1
        expands = layer not in ("single", "verbatim")
        if layer == "bare" and character in "'\"":
            layer = "single" if character == "'" else "double"
        elif character == _QUOTES.get(layer):
            layer = "bare"
        elif (
            expands and character == "\\" and _is_escaped(text[after : min(after + 1, end)], layer)
        ):
            after += 1
            if text[at + 1] != "\n":
                yield text[at + 1], Place(at, after, layer)
        elif expands and (stop := _expansion_end(script, at, end)):
            after = stop
            if match := kept.match(text, at, end):
                after = match.end() if match[0] else stop
                yield from ((text[each], Place(each, each + 1, layer)) for each in range(at, after))
            else:
                yield from ((each, Place(at, after, layer, True)) for each in UNKNOWN)
        else:
            yield character, Place(at, after, layer)
        at = after


def _is_escaped(character: str, layer: Layer) -> bool:
    return bool(character) and (layer == "bare" or character in _ESCAPED[layer] + "\n")


def _expansion_end(script: Script, at: int, end: int) -> int | None:
    if at not in script.expansion_ends:
        return None
    parameter = _PARAMETER.match(script.text, at, end)
    stop = parameter.end() if parameter else min(script.expansion_ends[at], end)
    return stop if stop > at + 1 else None  # a lone `$` is itself


def _without_tabs(characters: _Characters) -> _Characters:
    is_indent = True
    for character, place in characters:
        if not (is_indent and character == "\t"):
            is_indent = character == "\n"
            yield character, place
