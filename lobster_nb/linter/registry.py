"""How a rule is declared. Its docstring is its entry in the manual."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from lobster_nb.language.yaml.splice import Edit
from lobster_nb.linter.findings import Severity
from lobster_nb.linter.linted_text import LintedText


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
