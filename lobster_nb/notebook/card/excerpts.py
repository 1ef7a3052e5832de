"""Tool output cut down for display, with secrets taken out."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple

from lobster_nb.language import js
from lobster_nb.phrases import counted, printable, shortened
from lobster_nb.tools.secrets import Redactor
from lobster_nb.tools.secrets.learning import field_name

_MAX_COLUMNS = 8
_CELL_WIDTH = 80
_TEXT_WIDTH = 1500
_TEXT_LINES = 20
# How far past a cut to look for the end of a secret. Redacting all of a huge text would be slow.
_LONGEST_SECRET = 4096


class Excerpt(NamedTuple):
    """Text, or else a table."""

    text: str = ""
    columns: Sequence[str] = ()
    rows: Sequence[Sequence[str]] = ()
    cut: str = ""  # what was left out


class Excerpts:
    """Makes the excerpts of one run, whose secrets the redactor knows."""

    def __init__(self, redactor: Redactor) -> None:
        self._redactor = redactor

    def _safe(self, text: str, width: int) -> str:
        # Secrets go first, or half of one could survive the cut.
        return js.well_formed(self._redactor.text(text[: width + _LONGEST_SECRET]))

    def line(self, text: str, width: int = _CELL_WIDTH) -> str:
        """The text on one line, with its white space closed up."""
        text = " ".join(self._safe(text, width).split())
        return printable(shortened(text, width))

    def text(self, text: str) -> Excerpt:
        """The first lines. Control characters are replaced, so they cannot steer a terminal."""
        safe = self._safe(text, _TEXT_WIDTH).rstrip("\n")
        shown = "\n".join(safe[:_TEXT_WIDTH].split("\n")[:_TEXT_LINES])
        visible = re.sub(r"[\0-\x08\x0b-\x1f]", "�", shown.replace("\r", ""))
        if shown == safe:
            return Excerpt(visible)
        lines = text.rstrip("\n").count("\n") + 1
        size = f"{counted(lines, 'line')}, {counted(len(text), 'character')}"
        return Excerpt(visible, cut=f"Cut from {size}.")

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
        rows = [[self._cell(item, key) for key in columns] for item in sample]
        return Excerpt(columns=list(map(self.line, columns)), rows=rows, cut=cut)

    def _cell(self, item: dict[str, js.Value], key: str) -> str:
        """A cell stands apart from its key, which may be all that marks it as a secret."""
        value = item.get(key)
        if not isinstance(value, dict):
            value = self._redactor.value(value, field_name(item, key, ""))
        return self.line(js.render(value))

    def output(self, result: dict[str, js.Value], max_rows: int = 10) -> Excerpt | None:
        """The most telling part of a step's result: its response, else its JSON, else its text."""
        value = result.get("response", result.get("json", js.UNDEFINED))
        if value is not js.UNDEFINED:
            return self.value(value, max_rows)
        if result.get("stdout"):
            return self.text(result["stdout"])
        return None


def _as_text(value: js.Value) -> str:
    if isinstance(value, str):
        return value
    return js.stringify(value)


def _columns_of(items: list[js.Value]) -> list[str]:
    """Every key, in the order first seen. There are none unless each item is an object."""
    columns: dict[str, None] = {}
    for item in items:
        if not isinstance(item, dict):
            return []
        columns.update(dict.fromkeys(item))
    return list(columns)
