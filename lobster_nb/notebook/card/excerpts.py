"""Tool output cut down for display, with secrets taken out."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from lobster_nb.language import js
from lobster_nb.phrases import counted, printable, shortened
from lobster_nb.tools.secrets import Redactor

_MAX_COLUMNS = 8
_CELL_WIDTH = 80
_TEXT_WIDTH = 1500
_TEXT_LINES = 20
_LONGEST_SECRET = 4096


class Excerpt(NamedTuple):
    """Text, or else a table."""

    text: str = ""
    columns: Sequence[str] = ()
    rows: Sequence[Sequence[str]] = ()
    cut: str = ""  # what was left out


class Excerpts:
    def __init__(self, redactor: Redactor) -> None:
        self._redactor = redactor

    def _safe(self, text: str, width: int) -> str:
        # Secrets go first, or half of one could survive the cut.
        return js.well_formed(self._redactor.text(text[: width + _LONGEST_SECRET]))

    def line(self, text: str, width: int = _CELL_WIDTH) -> str:
        text = " ".join(self._safe(text, width).split())
        return printable(shortened(text, width))

    def text(self, text: str) -> Excerpt:
        safe = self._safe(text, _TEXT_WIDTH).rstrip("\n")
        shown = "\n".join(safe[:_TEXT_WIDTH].split("\n")[:_TEXT_LINES])
        lines = text.rstrip("\n").count("\n") + 1
        size = f"{counted(lines, 'line')}, {counted(len(text), 'character')}"
        visible = "".join(c if c in "\n\t" or c >= " " else "�" for c in shown.replace("\r", ""))
        return Excerpt(visible, cut=f"Cut from {size}." if shown != safe else "")

    def value(self, value: js.Value, max_rows: int = 10) -> Excerpt:
        if not isinstance(value, list):
            return self.text(value if isinstance(value, str) else js.stringify(value))
        sample = value[:max_rows]
        is_cut = len(value) > max_rows
        cut = f"Showing {max_rows} of {counted(len(value), 'item')}." if is_cut else ""
        columns = list(
            dict.fromkeys(key for item in sample if isinstance(item, dict) for key in item)
        )
        if not (columns and all(isinstance(item, dict) for item in sample)):
            lines = (
                self.line(item if isinstance(item, str) else js.stringify(item), 160)
                for item in sample
            )
            return Excerpt("\n".join(lines) or "[]", cut=cut)
        if len(columns) > _MAX_COLUMNS:
            cut = f"{cut} Showing {_MAX_COLUMNS} of {len(columns)} fields.".strip()
        columns = columns[:_MAX_COLUMNS]
        rows = [[self.line(js.render(item.get(key))) for key in columns] for item in sample]
        return Excerpt(columns=list(map(self.line, columns)), rows=rows, cut=cut)

    def output(self, result: dict[str, js.Value], max_rows: int = 10) -> Excerpt | None:
        value = result.get("response", result.get("json", js.UNDEFINED))
        if value is not js.UNDEFINED:
            return self.value(value, max_rows)
        return self.text(result["stdout"]) if result.get("stdout") else None
