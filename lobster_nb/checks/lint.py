"""Finding, and where it is certain repairing, what Lobster silently gets wrong. Nothing is run.

A source is read once into a `LintedText`. Each rule in `rules/` takes that and yields `Fault`s: an
offset, a message, and perhaps the edits that repair it. `lint_source` turns the faults into
findings, and `fix` applies their edits to the text, so the author's comments and layout stay.
"""

from __future__ import annotations

import importlib
import pkgutil
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from lobster_nb import files
from lobster_nb.checks import text as rules
from lobster_nb.checks.finding import RULES, Fault, Finding, PlacedEdit, Rule, is_silenced
from lobster_nb.checks.text.linted_text import LintedText
from lobster_nb.errors import LobsterError, within_limits
from lobster_nb.files import source_of
from lobster_nb.language.program import load_program
from lobster_nb.language.source import Source
from lobster_nb.language.yaml import splice
from lobster_nb.tools.secrets import Redactor
from lobster_nb.versions import STABLE

__all__ = ["RULES", "Finding", "fix", "lint", "lint_source"]

# One repair can uncover the next, so `fix` goes in rounds. The limit ends a cycle of repairs.
_MAX_FIX_ROUNDS = 20

# Importing a module of rules registers them, so a new family needs no entry here.
for _module in pkgutil.iter_modules(rules.__path__):
    importlib.import_module(f"{rules.__name__}.{_module.name}")


@within_limits()
def lint(source: str | Path) -> list[Finding]:
    """Every finding in a workflow or pipeline, in order. The source is text or a Path.

    It is judged as real Lobster would read it, so short forms are errors.
    """
    located = source_of(source)
    if isinstance(located, Path):
        return lint_source(files.read_workflow(located))
    return lint_source(located)


def lint_source(
    source: Source,
    *,
    as_cell: bool = False,
    lobster_version: str = STABLE,
    edits_with: str | None = None,
) -> list[Finding]:
    """Every finding that no comment silences, in order. A cell may use the short forms.

    Given a line end as `edits_with`, each finding carries its repair, written with that line end.
    Trying a repair means reading the whole text again, so this is done only on request.
    """
    linted = LintedText(source, lobster_version)
    found = list(_faults(linted))
    held_back = _silenced_repairs(source, found)
    findings = set()  # a rule can reach one place twice, as through a YAML alias
    for rule, fault in found:
        if is_silenced(source, rule.name, fault.offset) or (as_cell and rule.is_short_form):
            continue
        severity = fault.severity or rule.severity
        finding = Finding.at(source, fault.offset, rule.name, severity, fault.message)
        if edits_with and tuple(fault.edits) not in held_back and _repaired(linted, fault.edits):
            edits = [
                PlacedEdit.of(source, each, edits_with) for each in splice.in_order(fault.edits)
            ]
            finding = replace(finding, _edits=tuple(edits))
        findings.add(finding)
    if findings:
        redactor = _redactor_for(source)
        findings = {each._hidden_by(redactor) for each in findings}
    return sorted(findings, key=lambda each: (each.line, each.column, each.rule, each.message))


def _redactor_for(source: Source) -> Redactor:
    """A finding quotes its line, which may hold one of the source's secrets."""
    redactor = Redactor()
    try:
        redactor.learn_program(load_program(source, None))
    except LobsterError:
        redactor.learn_text(source.text)
    return redactor


def _faults(linted: LintedText) -> Iterator[tuple[Rule, Fault]]:
    """What each rule reports. Text that cannot be read gets only its syntax error."""
    for rule in RULES.values():
        if linted.is_readable or rule.name == "syntax":
            for fault in rule.check(linted):
                yield rule, fault


def fix(source: Source) -> str:
    """The text with every certain repair made."""
    if source.is_pipeline:
        return source.text
    for _ in range(_MAX_FIX_ROUNDS):
        repaired = _fix_once(source)
        if repaired is None:
            break
        source = repaired
    return source.text


def _fix_once(source: Source) -> Source | None:
    """The source after one round of repairs, or None if no repair can be made.

    A repair is a group of edits that is made whole or not at all. All the repairs that do not
    overlap are tried together first. If the result loads worse than before, each is tried alone,
    so that one bad repair does not hold back the others.
    """
    linted = LintedText(source)
    found = [(rule, fault) for rule, fault in _faults(linted) if fault.edits]
    silenced = _silenced_repairs(source, found)
    # Short forms come last, since rewriting one hides what is inside it from the other rules.
    for short_forms in (False, True):
        offered = [tuple(fault.edits) for rule, fault in found if rule.is_short_form == short_forms]
        repairs = [repair for repair in dict.fromkeys(offered) if repair not in silenced]
        for edits in (splice.compatible(repairs), *repairs):
            repaired = _repaired(linted, edits)
            if repaired:
                return repaired
    return None


def _silenced_repairs(
    source: Source, found: Sequence[tuple[Rule, Fault]]
) -> set[tuple[splice.Edit, ...]]:
    """Several faults can share one repair, and silencing any of them holds it back."""
    return {
        tuple(fault.edits)
        for rule, fault in found
        if fault.edits and is_silenced(source, rule.name, fault.offset)
    }


def _repaired(linted: LintedText, edits: Sequence[splice.Edit]) -> Source | None:
    """The source after these edits, or None if they change nothing or do harm."""
    source = linted.source
    repaired = replace(source, text=splice.apply(source.text, edits))
    if source.is_pipeline or repaired.text == source.text:
        return None
    if not _loads_as_well(LintedText(repaired), linted):
        return None
    return repaired


def _loads_as_well(new: LintedText, old: LintedText) -> bool:
    """Whether a repair did no harm. Renaming `timeoutMs: soon` would stop the file loading."""
    return new.is_readable and len(new.load_errors) <= len(old.load_errors)
