"""Tool output made fit for display, with secrets taken out.

An excerpt is short enough to take in at a glance. What a person approves must be readable in full,
so `whole_text` and `whole_value` add a long form, which the card opens in place.
"""

from __future__ import annotations

import operator
import unicodedata
from collections.abc import Collection, Sequence
from typing import NamedTuple

from lobster_nb.language import js
from lobster_nb.phrases import counted, ends_of, printable, shortened
from lobster_nb.tools.secrets import Redactor
from lobster_nb.tools.secrets.redactor import field_name, first_part

MAX_SHOWN = 100_000  # characters of one long form
_MAX_ITEMS = 1000  # and its items, since a page of very many short rows is slow
_MAX_COLUMNS = 8
_ITEMS_TO_TELL_BY = 50  # a list with no model's answer among these is not searched further
_ANSWER_DEPTH = 5  # a loop's rows hold each step's items
_CELL_WIDTH = 80
_TEXT_WIDTH = 1500
_TEXT_LINES = 20
# How far past a cut to look for the end of a secret. Redacting all of a huge text would be slow.
_LONGEST_SECRET = 4096
# Controls, marks of format or direction, and separators of lines and paragraphs.
_UNSEEN_CATEGORIES = ("Cc", "Cf", "Zl", "Zp")
# Layout, and the two joiners that emoji and some scripts are spelled with.
_HARMLESS = "\n\t\u200c\u200d"
_ANSWERS_NOTE = "A model's answer is shown in place of its item, which has it as output.data."
_HELPERS_NOTE = "Fields that only prepare a tool step's args are not shown."


class Excerpt(NamedTuple):
    """Text, or else a table."""

    text: str = ""
    columns: Sequence[str] = ()
    rows: Sequence[Sequence[str]] = ()
    cut: str = ""  # what was left out
    whole: Excerpt | None = None  # the long form, if it says more


class Excerpts:
    """Makes the excerpts of one run, whose secrets the redactor knows."""

    def __init__(self, redactor: Redactor, helper_fields: Collection[str] = ()) -> None:
        """`helper_fields` are those that generated steps add to the rows of a loop's result."""
        self._redactor = redactor
        self._helper_fields = helper_fields

    def _safe(self, text: str, width: int) -> str:
        """The text without secrets: all of it, or well over `width` characters.

        Secrets go before any cut, or half of one could survive it. Hiding them may shorten the
        text, and then more of it is read.
        """
        reach = width + _LONGEST_SECRET
        hidden = self._redactor.text(text[:reach])
        while reach < len(text) and len(hidden) < width + _LONGEST_SECRET:
            reach *= 2
            hidden = self._redactor.text(text[:reach])
        return js.well_formed(hidden)

    def line(self, text: str, width: int = _CELL_WIDTH) -> str:
        """The text on one line, with its white space closed up."""
        text = " ".join(self._safe(text, width).split())
        return printable(shortened(text, width))

    def script_line(self, script: str, width: int) -> str:
        """On one line, with the ends of lines marked, so that a comment swallows nothing."""
        lines = self._safe(script, width).strip().split("\n")
        return self.line(" ↵ ".join(filter(str.strip, lines)), width)

    def text(self, text: str) -> Excerpt:
        """The first lines."""
        safe = self._safe(text, _TEXT_WIDTH).rstrip("\n")
        shown = "\n".join(safe[:_TEXT_WIDTH].split("\n")[:_TEXT_LINES])
        visible = _visible(shown)
        if shown == safe:
            return Excerpt(visible)
        lines = text.rstrip("\n").count("\n") + 1
        size = f"{counted(lines, 'line')}, {counted(len(text), 'character')}"
        return Excerpt(visible, cut=f"Cut from {size}.")

    def ends(self, text: str) -> Excerpt:
        """For an error, whose cause is usually its last line."""
        safe = js.well_formed(self._redactor.text(text)).rstrip("\n")
        short = Excerpt(_visible(ends_of(safe)))
        return _with_whole(short, Excerpt(_visible(safe[-MAX_SHOWN:])))

    def uncut(self, text: str, rest: str) -> Excerpt:
        """All of the text, up to MAX_SHOWN. `rest` names the place that holds more."""
        safe = self._safe(text, MAX_SHOWN).rstrip("\n")
        if len(safe) <= MAX_SHOWN:
            return Excerpt(_visible(safe))
        return Excerpt(_visible(safe[:MAX_SHOWN]), cut=past_the_limit(rest))

    def whole_text(self, text: str, rest: str) -> Excerpt:
        return _with_whole(self.text(text), self.uncut(text, rest))

    def whole_value(self, value: js.Value, rest: str, max_rows: int = 10) -> Excerpt:
        """A model's answer stands in the place of its item."""
        answers = with_plain_answers(value)
        excerpt = self._whole_value(answers, rest, max_rows)
        return excerpt if answers is value else _noted(excerpt)

    def result(self, items: list[js.Value], rest: str) -> Excerpt:
        """Like `whole_value`, without the helpers' fields. What a gate shows keeps them."""
        own = self._without_helpers(items)
        excerpt = self.whole_value(own, rest)
        return excerpt if own is items else _noted(excerpt, _HELPERS_NOTE)

    def _without_helpers(self, value: js.Value) -> js.Value:
        """If no row has a helper's field, the value itself."""
        if not (self._helper_fields and isinstance(value, list)):
            return value
        rows = [
            {key: each for key, each in row.items() if key not in self._helper_fields}
            if isinstance(row, dict) and not row.keys().isdisjoint(self._helper_fields)
            else row
            for row in value[:_MAX_ITEMS]
        ]
        return value if all(map(operator.is_, rows, value)) else rows + value[_MAX_ITEMS:]

    def to_approve(self, value: js.Value, rest: str, max_rows: int = 10) -> Excerpt:
        """Like `whole_value`, but the long form leaves no field out."""
        excerpt = self._whole_value(value, rest, max_rows)
        if with_plain_answers(value) is value:
            return excerpt
        return self.whole_value(value, rest, max_rows)._replace(whole=excerpt.whole or excerpt)

    def _whole_value(self, value: js.Value, rest: str, max_rows: int) -> Excerpt:
        if not isinstance(value, list) or not value:
            return self.whole_text(_as_text(value), rest)
        whole = self._all_items(value[:_MAX_ITEMS], rest)
        if len(value) > _MAX_ITEMS and not whole.cut:
            cut = f"The card stops at {_MAX_ITEMS:,} items. The rest is in {rest}."
            whole = whole._replace(cut=cut)
        return _with_whole(self.value(value, max_rows), whole)

    def _all_items(self, items: list[js.Value], rest: str) -> Excerpt:
        """Every item with every field, until MAX_SHOWN characters are used up."""
        keys = _columns_of(items)
        columns = [self.uncut(key, rest).text for key in keys]
        room = MAX_SHOWN - sum(map(len, columns))
        if not keys or room < MAX_SHOWN // 2:  # so many names would leave the values no room
            return self.uncut("\n".join(map(_as_text, items)), rest)
        rows: list[list[str]] = []
        for item in items:
            rows.append([])
            for key in keys:
                cell = self._safe(self._field(item, key, room), room)
                rows[-1].append(_visible(shortened(cell, max(room, 1))))
                if len(cell) > room:
                    return Excerpt(columns=columns, rows=rows, cut=past_the_limit(rest))
                room -= len(cell) + 1  # an empty cell takes up room too
        return Excerpt(columns=columns, rows=rows)

    def diff(self, diff: str, new_text: str) -> Excerpt:
        """A unified diff. Its marks would split a secret of several lines, which then would show."""
        unmarked = "\n".join(line[1:] for line in diff.split("\n"))
        if self._has_long_secret(unmarked) or self._has_long_secret(new_text):
            return Excerpt(cut="The diff is left out, because it may show a secret.")
        return self.text(diff)

    def _has_long_secret(self, text: str) -> bool:
        """Whether hiding secrets line by line would miss one."""
        by_line = "\n".join(map(self._redactor.text, text.split("\n")))
        return by_line != self._redactor.text(text)

    def value(self, value: js.Value, max_rows: int = 10) -> Excerpt:
        """A list of objects as a table, another list as an item a line, and the rest as text."""
        if not isinstance(value, list):
            return self.text(_as_text(value))
        sample = value[:max_rows]
        cut = ""
        if len(value) > max_rows:
            cut = f"Showing {max_rows} of {counted(len(value), 'item')}."
        columns = _columns_of(sample)
        if not columns:
            lines = [self.line(_as_text(item), 160) for item in sample]
            return Excerpt("\n".join(lines) or "[]", cut=cut)
        if len(columns) > _MAX_COLUMNS:
            cut = f"{cut} Showing {_MAX_COLUMNS} of {len(columns)} fields.".strip()
        columns = columns[:_MAX_COLUMNS]
        rows = [
            [self.line(self._field(item, key, _CELL_WIDTH)) for key in columns] for item in sample
        ]
        return Excerpt(columns=list(map(self.line, columns)), rows=rows, cut=cut)

    def _field(self, item: dict[str, js.Value], key: str, width: int) -> str:
        """A cell stands apart from its key, which may be all that marks it as a secret."""
        value = first_part(item.get(key), max(width, 0) + 2)  # enough to fill the cell
        if not isinstance(value, dict):
            value = self._redactor.value(value, field_name(item, key, ""))
        return js.render(value)

    def output(self, result: dict[str, js.Value]) -> Excerpt | None:
        value = output_of(result)
        if value is js.UNDEFINED:
            return None
        own = self._without_helpers(value)
        answers = with_plain_answers(own)
        excerpt = self.value(own) if answers is own else _noted(self.value(answers))
        return excerpt if own is value else _noted(excerpt, _HELPERS_NOTE)

    def stdin(self, text: str) -> Excerpt:
        if '"cacheKey"' in text:
            value = js.parse_or_undefined(text)
            if (answers := with_plain_answers(value)) is not value:
                return _noted(self.value(answers))
        return self.text(text)


def with_plain_answers(value: js.Value, depth: int = _ANSWER_DEPTH) -> js.Value:
    """With each item of `llm.invoke` replaced by its answer. If there is none, the value itself."""
    if not (depth and isinstance(value, dict | list)):
        return value
    if isinstance(value, list):
        items = [with_plain_answers(each, depth - 1) for each in value[:_ITEMS_TO_TELL_BY]]
        if not all(map(operator.is_, items, value)):
            rest = value[_ITEMS_TO_TELL_BY:_MAX_ITEMS]
            items += [with_plain_answers(each, depth - 1) for each in rest]
        return value if all(map(operator.is_, items, value)) else items + value[_MAX_ITEMS:]
    if value.get("kind") in ("llm.invoke", "llm_task.invoke") and "cacheKey" in value:
        output = value.get("output")
        return js.coalesce(js.field(output, "data"), js.field(output, "text"), value)
    fields = {key: with_plain_answers(each, depth - 1) for key, each in value.items()}
    return value if all(map(operator.is_, fields.values(), value.values())) else fields


def _noted(excerpt: Excerpt, note: str = _ANSWERS_NOTE) -> Excerpt:
    return excerpt._replace(cut=f"{excerpt.cut} {note}".strip())


def output_of(result: dict[str, js.Value]) -> js.Value:
    """The most telling part of a step's result: its response, else its JSON, else its text."""
    value = result.get("response", result.get("json", js.UNDEFINED))
    if value is js.UNDEFINED and result.get("stdout"):
        return result["stdout"]
    return value


def past_the_limit(rest: str) -> str:
    return f"The card stops at {MAX_SHOWN:,} characters. The rest is in {rest}."


def _with_whole(short: Excerpt, whole: Excerpt) -> Excerpt:
    return short if short == whole else short._replace(whole=whole)


def _visible(text: str) -> str:
    """With a mark for each character that could steer a terminal, or hide or reorder words."""
    text = text.replace("\r\n", "\n")
    marks = {}
    for character in set(text).difference(_HARMLESS):
        if unicodedata.category(character) in _UNSEEN_CATEGORIES:
            marks[ord(character)] = "�"
    return text.translate(marks)


def _as_text(value: js.Value) -> str:
    return value if isinstance(value, str) else js.stringify(value)


def _columns_of(items: list[js.Value]) -> list[str]:
    """Every key, in the order first seen. There are none unless each item is an object."""
    columns: dict[str, None] = {}
    for item in items:
        if not isinstance(item, dict):
            return []
        columns.update(dict.fromkeys(item))
    return list(columns)
