"""Finding, and where it is certain repairing, what Lobster silently gets wrong. Nothing is run."""

from __future__ import annotations

import importlib
import pkgutil
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from lobster_nb import files
from lobster_nb.language.source import Source
from lobster_nb.language.yaml import splice
from lobster_nb.linter import rules
from lobster_nb.linter.findings import Finding, is_silenced
from lobster_nb.linter.linted_text import LintedText
from lobster_nb.linter.registry import RULES, Fault, Rule
from lobster_nb.runs.api import source_of

__all__ = ["RULES", "Finding", "fix", "lint", "lint_source"]

_MAX_FIX_ROUNDS = 20

for _module in pkgutil.iter_modules(rules.__path__):
    importlib.import_module(f"{rules.__name__}.{_module.name}")


def lint(source: str | Path) -> list[Finding]:
    """Every finding in a workflow or pipeline, in order. The source is text or a Path.

    It is judged as real Lobster would read it, so short forms are errors.
    """
    located = source_of(source)
    return lint_source(files.read_workflow(located) if isinstance(located, Path) else located)


def lint_source(source: Source, *, as_cell: bool = False) -> list[Finding]:
    findings = {
        Finding.at(source, fault.offset, rule.name, fault.severity or rule.severity, fault.message)
        for rule, fault in _faults(LintedText(source))
        if not is_silenced(source, rule.name, fault.offset) and not (as_cell and rule.is_short_form)
    }
    return sorted(findings, key=lambda each: (each.line, each.column, each.rule, each.message))


def _faults(linted: LintedText) -> Iterator[tuple[Rule, Fault]]:
    for rule in RULES.values():
        if linted.is_readable or rule.name == "syntax":
            yield from ((rule, fault) for fault in rule.check(linted))


def fix(source: Source) -> str:
    """The text with every certain repair made."""
    for _ in range(0 if source.is_pipeline else _MAX_FIX_ROUNDS):
        repaired = _fix_once(source)
        if repaired is None:
            break
        source = repaired
    return source.text


def _fix_once(source: Source) -> Source | None:
    linted = LintedText(source)
    found = [(rule, fault) for rule, fault in _faults(linted) if fault.edits]
    kept = {tuple(f.edits) for rule, f in found if is_silenced(source, rule.name, f.offset)}
    # Short forms come last, since rewriting one hides what is inside it from the other rules.
    for short_forms in (False, True):
        groups = [tuple(f.edits) for rule, f in found if rule.is_short_form == short_forms]
        groups = [group for group in dict.fromkeys(groups) if group not in kept]
        for edits in (splice.compatible(groups), *groups):
            repaired = replace(source, text=splice.apply(source.text, edits))
            if repaired.text != source.text and _loads_as_well(LintedText(repaired), linted):
                return repaired
    return None


def _loads_as_well(new: LintedText, old: LintedText) -> bool:
    return new.is_readable and len(new.load_errors) <= len(old.load_errors)
