"""The table of `test --real-step`: each input, with its old and its new answer."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from lobster_nb.language import js
from lobster_nb.phrases import as_table, counted, printable, shortened
from lobster_nb.runs.run import Tabular
from lobster_nb.tools.recorded.questions import is_right

_MOST_UNCHANGED = 10  # rows that are shown although nothing is amiss in them
_TEXT_WIDTH = 48


class AnswerRow(NamedTuple):
    """Secrets are hidden. A value that there is none of is UNDEFINED."""

    file: str
    case: str
    step: str
    input: js.Value
    old: js.Value
    new: js.Value
    right: js.Value
    error: str = ""  # why there is no new answer
    effect: str = ""  # what the workflow does differently because of it

    @property
    def is_changed(self) -> bool:
        return not self.error and js.stringify_sorted([self.old]) != js.stringify_sorted([self.new])

    @property
    def verdict(self) -> str:
        if self.error or self.right is js.UNDEFINED:
            return "no answer" if self.error else ""
        has_old = self.old is not js.UNDEFINED
        was_right = has_old and is_right(self.old, self.right)
        if is_right(self.new, self.right):
            return "fixed" if has_old and not was_right else "right"
        return "newly wrong" if was_right else "wrong"

    @property
    def is_bad(self) -> bool:
        return self.verdict in ("no answer", "wrong", "newly wrong")

    def as_json(self) -> dict[str, js.Value]:
        values = {name: js.coalesce(value, None) for name, value in self._asdict().items()}
        return values | {"changed": self.is_changed, "verdict": self.verdict}


class AnswerTable(Tabular):
    """Changed rows come first. `to_pandas()` and `to_polars()` give every row in full."""

    def __init__(self, rows: Iterable[AnswerRow], *, is_kept: bool) -> None:
        self.rows = sorted(rows, key=lambda row: (not row.is_changed, not row.is_bad))
        self._is_kept = is_kept

    def _records(self) -> list[js.Value]:
        return [row.as_json() for row in self.rows]

    @property
    def totals(self) -> dict[str, int]:
        verdicts = [row.verdict for row in self.rows]
        return {
            "asked": len(self.rows),
            "changed": sum(row.is_changed for row in self.rows),
            "right": verdicts.count("right") + verdicts.count("fixed"),
            "fixed": verdicts.count("fixed"),
            "wrong": verdicts.count("wrong") + verdicts.count("newly wrong"),
            "newlyWrong": verdicts.count("newly wrong"),
            "failed": verdicts.count("no answer"),
        }

    @property
    def summary(self) -> str:
        totals = self.totals
        text = f"{totals['changed']} of {counted(totals['asked'], 'answer')} changed"
        if judged := totals["right"] + totals["wrong"]:
            text += (
                f"; {totals['right']} of {judged} right, {totals['fixed']} fixed, "
                f"{totals['newlyWrong']} newly wrong"
            )
        return text + (f"; {counted(totals['failed'], 'call')} failed" if totals["failed"] else "")

    @property
    def shown(self) -> Sequence[AnswerRow]:
        return self.rows[: sum(row.is_changed or row.is_bad for row in self.rows) + _MOST_UNCHANGED]

    def cells(self, width: int) -> list[list[str]]:
        """The headings, and then the rows that are shown. A column that says nothing is left out."""
        rows = self.shown
        columns = {
            name: [getattr(row, name) for row in rows]
            for name in ("file", "case", "step")
            if len({getattr(row, name) for row in self.rows}) > 1
        }
        columns["input"] = [_as_text(row.input) for row in rows]
        columns["old answer"] = [_as_text(row.old) for row in rows]
        columns["new answer"] = [
            row.error or (_as_text(row.new) if row.is_changed else "(the same)") for row in rows
        ]
        optional = {
            "right": [_as_text(row.right) for row in rows],
            "verdict": [row.verdict for row in rows],
            "the workflow now": [row.effect for row in rows],
        }
        columns |= {name: texts for name, texts in optional.items() if any(texts)}
        cut = [
            [_on_one_line(text, width * (3 if name == "the workflow now" else 1)) for text in texts]
            for name, texts in columns.items()
        ]
        return [list(columns), *map(list, zip(*cut, strict=True))]

    @property
    def footer(self) -> list[str]:
        lines = []
        if left_out := len(self.rows) - len(self.shown):
            lines.append(f"And {counted(left_out, 'more row')} with the same answer as before.")
        lines.append(
            "The new answers are kept in their cases."
            if self._is_kept
            else "Nothing was written, or compared with the snapshot. `--update` keeps the answers."
        )
        lines.append(
            "To state a right answer, or some of its fields, add `right:` to its reply in the case."
        )
        return lines

    def __repr__(self) -> str:
        lines = [line.rstrip(" |") for line in as_table(self.cells(_TEXT_WIDTH))]
        return "\n".join([self.summary, *lines, *self.footer])


def _as_text(value: js.Value) -> str:
    if value is js.UNDEFINED:
        return ""
    return value if isinstance(value, str) else js.stringify(value)


def _on_one_line(text: str, width: int) -> str:
    return printable(shortened(" ".join(js.well_formed(text).split()), width))
