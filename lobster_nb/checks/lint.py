"""Finding, and where it is certain repairing, what Lobster silently gets wrong. Nothing is run.

A source is read once into a `LintedText`, which each rule in `text/` takes. `fix` applies the edits
of their findings to the text, so the author's comments and layout stay.
"""

from __future__ import annotations

import importlib
import pkgutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from lobster_nb import files
from lobster_nb.checks import text as rules
from lobster_nb.checks.finding import RULES, Finding, finding_at
from lobster_nb.checks.text.linted_text import LintedText
from lobster_nb.engine.stages import BUILT_IN
from lobster_nb.errors import LobsterError, within_limits
from lobster_nb.files import source_of
from lobster_nb.language import js
from lobster_nb.language.program import Program, load_program
from lobster_nb.language.source import Source
from lobster_nb.language.step_tree import StepTree
from lobster_nb.language.yaml import splice
from lobster_nb.tools.secrets import Redactor
from lobster_nb.versions import STABLE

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
    with_waived: bool = False,
) -> list[Finding]:
    """Every finding that no comment waives, in order. A cell may use the short forms.

    Given a line end as `edits_with`, each finding carries its repair, written with that line end.
    Trying a repair means reading the whole text again, so this is done only on request.
    """
    linted = LintedText(source, lobster_version)
    found = list(_findings(linted))
    held_back = {tuple(each.edits) for each in found if each.is_waived}
    kept = set()  # a rule can reach one place twice, as through a YAML alias
    for each in found:
        is_accepted = as_cell and RULES["text"][each.rule].is_short_form
        if is_accepted or (each.is_waived and not with_waived):
            continue
        edits = []
        if edits_with and tuple(each.edits) not in held_back and _repaired(linted, each.edits):
            for edit in splice.in_order(each.edits):
                edits.append(edit._replace(text=edit.text.replace("\n", edits_with)))
        kept.add(replace(each, edits=edits))
    if kept:
        redactor = redactor_for(source)
        kept = {each.hidden_by(redactor) for each in kept}
    return sorted(kept, key=lambda each: (each.line, each.column, each.rule, each.message))


def redactor_for(source: Source) -> Redactor:
    """A finding quotes its line, which may hold one of the source's secrets."""
    redactor = Redactor()
    try:
        redactor.learn_program(load_program(source, None))
    except LobsterError:
        redactor.learn_text(source.text)
    return redactor


def _findings(linted: LintedText) -> Iterator[Finding]:
    """What each rule reports. Text that cannot be read gets only its syntax error."""
    for rule in RULES["text"].values():
        if linted.is_readable or rule.name == "syntax":
            yield from (each.placed_in(linted.source) for each in rule.findings(linted))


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
    found = [each for each in _findings(linted) if each.edits]
    # Several findings can share one repair, and waiving any of them holds it back.
    held_back = {tuple(each.edits) for each in found if each.is_waived}
    for turn in sorted({_turn_of(each) for each in found}):
        offered = [each for each in found if _turn_of(each) == turn]
        distinct = dict.fromkeys(tuple(each.edits) for each in offered)
        repairs = [repair for repair in distinct if repair not in held_back]
        for edits in (splice.compatible(repairs), *repairs):
            repaired = _repaired(linted, edits)
            if repaired:
                return repaired
    return None


def _turn_of(finding: Finding) -> int:
    """Repairs with a lower number are made first.

    Whether a text is a shell's or a pipeline decides what the other repairs should write in it.
    Short forms come last, since rewriting one hides what is inside it from the other rules.
    """
    if finding.rule == "stage-in-shell":
        return 0
    return 2 if RULES["text"][finding.rule].is_short_form else 1


def _repaired(linted: LintedText, edits: Sequence[splice.Edit]) -> Source | None:
    """The source after these edits, or None if they change nothing or do harm."""
    source = linted.source
    repaired = replace(source, text=splice.apply(source.text, edits))
    if source.is_pipeline or repaired.text == source.text:
        return None
    # Renaming `timeoutMs: soon` would stop the file loading.
    new = LintedText(repaired)
    if not new.is_readable or len(new.load_errors) > len(linted.load_errors):
        return None
    return repaired


# A workflow together with its sub-workflows, as a test and an export lint it.


def sub_workflows_below(
    program: Program, args: Mapping[str, js.Value], root: Path, loaded: Iterable[Path] = ()
) -> list[Path]:
    """The sub-workflows, however deep, that the text names or that a run has `loaded`."""
    found: dict[Path, None] = {}

    def read_once(path: Path) -> Program | None:
        if path in found:
            return None
        found[path] = None
        return load_program(files.read_sub_workflow(path), BUILT_IN)

    def load(parent: Program, reference: str) -> Program | None:
        assert parent.workflow
        path = files.sub_workflow_path(parent.source, reference, root)
        written = (step.workflow for step in parent.workflow.steps if "$" not in step.workflow)
        # A name that comes from data may be a mere stand-in, on a step that is skipped.
        return read_once(path) if path.is_file() or reference in written else None

    StepTree(program, args, load)
    for path in loaded:
        with suppress(LobsterError):  # linting the file reports it
            if child := read_once(path):
                StepTree(child, {}, load)
    return list(found)


def lint_for_a_test(
    source: Source, below: Sequence[Path], *, as_cell: bool, lobster_version: str
) -> Iterator[Finding]:
    """The errors and warnings of a workflow and of its sub-workflows, the waived ones too."""
    sources = [(source, as_cell)]
    for path in below:
        if path.is_file():
            sources.append((files.read_sub_workflow(path), False))
        else:
            message = f"The sub-workflow {files.shown(path)} is missing. Its path starts beside the export."
            yield finding_at(None, message, rule="sub-workflow", severity="error")
    for each, is_cell in sources:
        found = lint_source(
            each, as_cell=is_cell, lobster_version=lobster_version, with_waived=True
        )
        for finding in found:
            if finding.severity != "hint":
                yield replace(finding, severity="error") if finding.fails_a_test else finding
