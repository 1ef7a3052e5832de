"""A finding, how it is printed, and how a comment silences it."""

from __future__ import annotations

import re
import unicodedata
from dataclasses import dataclass, field
from typing import Literal

from lobster_nb.language.source import Source
from lobster_nb.phrases import printable

Severity = Literal["error", "warning", "hint"]

_SILENCER = re.compile(r"#\s*lobster-nb:\s*ignore[ =\[]([\w, -]+)")
_CONTEXT_WIDTH = 100


@dataclass(frozen=True)
class Finding:
    """`error`: it will fail or do something else. `warning`: on some data or machine it will."""

    path: str
    line: int
    column: int
    rule: str
    severity: Severity
    message: str
    _text: str = field(default="", repr=False)

    @classmethod
    def at(
        cls, source: Source, offset: int, rule: str, severity: Severity, message: str
    ) -> Finding:
        return cls(*source.place(offset), rule, severity, message, source.line_at(offset))

    def __str__(self) -> str:
        head = (
            f"{self.path}:{self.line}:{self.column}: {self.severity}: {self.message} [{self.rule}]"
        )
        return "\n".join([head, *(f"    {line}" for line in excerpt(self))])


def excerpt(finding: Finding) -> list[str]:
    """The finding's line, and a caret under its column."""
    start = max(0, finding.column - _CONTEXT_WIDTH)
    text = printable(finding._text[start:][: 2 * _CONTEXT_WIDTH], " ")
    before = text[: finding.column - 1 - start]
    width = sum(2 if unicodedata.east_asian_width(c) in "WF" else 1 for c in before)
    return [text.rstrip(), " " * width + "^"] if text.strip() else []


def is_silenced(source: Source, rule: str, offset: int) -> bool:
    """Whether a comment on this line, or alone on the line above, names the rule."""
    start = source.text.rfind("\n", 0, offset)
    above = source.line_at(start) if start > 0 else ""
    for line in (source.line_at(offset), above if above.lstrip().startswith("#") else ""):
        if (match := _SILENCER.search(line)) and rule in re.split("[, ]+", match[1]):
            return True
    return False
