"""A finding, how it is printed, and how a comment silences it."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

from lobster_nb.checks.text.linted_text import LintedText
from lobster_nb.language.source import Source
from lobster_nb.language.yaml.splice import Edit
from lobster_nb.phrases import printable
from lobster_nb.tools.secrets import Redactor

Severity = Literal["error", "warning", "hint"]

_SILENCER = re.compile(r"#\s*lobster-nb:\s*ignore[ =\[]([\w, -]+)")
_CONTEXT_WIDTH = 100  # how much of a long line is shown on each side of the column


class PlacedEdit(NamedTuple):
    """Put `text` in the place of a span. Places count from 1, and the end is not in the span."""

    line: int
    column: int
    end_line: int
    end_column: int
    text: str

    @classmethod
    def of(cls, source: Source, edit: Edit, line_end: str) -> PlacedEdit:
        _, line, column = source.place(edit.start)
        _, end_line, end_column = source.place(edit.end)
        return cls(line, column, end_line, end_column, edit.text.replace("\n", line_end))


@dataclass(frozen=True)
class Finding:
    """`error`: it will fail or do something else. `warning`: on some data or machine it will."""

    path: str
    line: int
    column: int
    rule: str
    severity: Severity
    message: str
    _text: str = field(default="", repr=False)  # the whole line, for the excerpt
    _shift: int = field(default=0, repr=False)  # how far hiding secrets has moved the column
    _edits: tuple[PlacedEdit, ...] = field(default=(), repr=False, compare=False)  # its repair

    @classmethod
    def at(
        cls, source: Source, offset: int, rule: str, severity: Severity, message: str
    ) -> Finding:
        """The finding for an offset into the source's text."""
        return cls(*source.place(offset), rule, severity, message, source.line_at(offset))

    def _hidden_by(self, redactor: Redactor) -> Finding:
        before = self._text[: self.column - 1]
        edits = self._edits
        if any(redactor.text(edit.text) != edit.text for edit in edits):
            edits = ()  # applied with the secret hidden, they would damage the file
        return replace(
            self,
            message=redactor.text(self.message),
            _text=redactor.text(self._text),
            _shift=len(redactor.text(before)) - len(before),
            _edits=edits,
        )

    def __str__(self) -> str:
        head = (
            f"{self.path}:{self.line}:{self.column}: {self.severity}: {self.message} [{self.rule}]"
        )
        return "\n".join([head, *(f"    {line}" for line in excerpt(self))])


def as_json(finding: Finding) -> dict[str, object]:
    """The finding for a program."""
    names = ("path", "line", "column", "rule", "severity", "message")
    row = {name: getattr(finding, name) for name in names}
    row["edits"] = [edit._asdict() for edit in finding._edits]
    return row


def excerpt(finding: Finding) -> list[str]:
    """The finding's line, and a caret under its column."""
    column = finding.column + finding._shift
    start = max(0, column - _CONTEXT_WIDTH)
    text = printable(finding._text[start:][: 2 * _CONTEXT_WIDTH], " ")
    if not text.strip():
        return []
    before = text[: column - 1 - start]
    return [text.rstrip(), " " * _columns_filled(before) + "^"]


def _columns_filled(text: str) -> int:
    """The text's width in a terminal, where a wide character, as in Chinese, takes two columns."""
    wide = [character for character in text if unicodedata.east_asian_width(character) in "WF"]
    return len(text) + len(wide)


def is_silenced(source: Source, rule: str, offset: int) -> bool:
    """Whether a comment on this line, or alone on the line above, names the rule."""
    lines = [source.line_at(offset)]
    end_of_line_above = source.text.rfind("\n", 0, offset)
    if end_of_line_above > 0:
        above = source.line_at(end_of_line_above)
        if above.lstrip().startswith("#"):
            lines.append(above)
    for line in lines:
        match = _SILENCER.search(line)
        if match and rule in re.split("[, ]+", match[1]):
            return True
    return False


# How a rule is declared. Its docstring is its entry in the manual.


class Fault(NamedTuple):
    """What a rule reports. The linter adds the rule's name and the line to make a `Finding`."""

    offset: int  # into the text of the whole file
    message: str  # what Lobster will really do, and what to write instead
    edits: Sequence[Edit] = ()  # only for a repair that is certain
    severity: Severity | None = None  # in place of the rule's


Check = Callable[[LintedText], Iterable[Fault]]


class Rule(NamedTuple):
    """A named check. Its severity is that of each fault that gives none of its own."""

    name: str
    severity: Severity
    check: Check
    is_short_form: bool  # it reports a spelling that a cell accepts and real Lobster does not


RULES: dict[str, Rule] = {}


def rule(name: str, severity: Severity, *, short_form: bool = False) -> Callable[[Check], Check]:
    """Register the decorated function as the rule of this name."""

    def register(check: Check) -> Check:
        RULES[name] = Rule(name, severity, check, short_form)
        return check

    return register
