"""How a rule is declared. Its docstring is its entry in the manual."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from lobster_nb.language.yaml.splice import Edit
from lobster_nb.linter.findings import Severity
from lobster_nb.linter.linted_text import LintedText


class Fault(NamedTuple):
    offset: int
    message: str  # what Lobster will really do, and what to write instead
    edits: Sequence[Edit] = ()  # only for a repair that is certain
    severity: Severity | None = None  # in place of the rule's


Check = Callable[[LintedText], Iterable[Fault]]


class Rule(NamedTuple):
    name: str
    severity: Severity
    check: Check
    is_short_form: bool


RULES: dict[str, Rule] = {}


def rule(name: str, severity: Severity, *, short_form: bool = False) -> Callable[[Check], Check]:
    def register(check: Check) -> Check:
        RULES[name] = Rule(name, severity, check, short_form)
        return check

    return register
