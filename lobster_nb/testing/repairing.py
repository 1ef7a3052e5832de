"""`test --update --fix`: lint's repairs, and then those that only a run's data can show.

The repaired text is tested in memory. It is written with its snapshot if it passes, and otherwise
nothing is.
"""

from __future__ import annotations

import difflib
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from lobster_nb import files
from lobster_nb.checks.lint import fix, redactor_for
from lobster_nb.language.export_header import split_header
from lobster_nb.language.source import Source
from lobster_nb.openclaw import pauses
from lobster_nb.phrases import printable, with_line_ends_of
from lobster_nb.testing.result import Result, problem
from lobster_nb.tools.calls import Call

# A repair can uncover the next, and an update stops at the first case that has a fault.
_MAX_ROUNDS = 10


def with_repairs_of(result: Result, source: Source) -> Source:
    """The source after each certain repair that its check has found."""
    found = {
        each.step: each.repair for each in result.findings if not each.is_waived and each.repair
    }
    paths = result.report.paths if result.report else []
    mocks = paths[0]._execution.tools.responder if paths else None
    for step, repair in found.items():
        is_mocked_whole = mocks is not None and mocks.replaces(Call(step[-1]))
        source = repair(source, is_mocked_whole) or source
    return source


def check_repaired(path: Path, check: Callable[[Source], Result]) -> Result:
    """The result for the repaired text. Its `rewrites` hold the workflow too."""
    as_read, original = files.current_text(path) or "", files.read_workflow(path)
    source = replace(original, text=fix(original))
    result = check(source)
    for _ in range(_MAX_ROUNDS):
        repaired = with_repairs_of(result, source)
        if repaired.text == source.text:
            break
        source, result = repaired, check(repaired)
    saved = as_read if source.text == original.text else with_line_ends_of(as_read, source.text)
    rewrites = {path: files.if_unchanged(path, as_read, saved), **result.rewrites}
    if saved == as_read:
        return replace(result, rewrites=rewrites if result.rewrites else {})

    result = replace(result, repairs=_changes(original, source, result))
    if reason := _reason_to_leave(path, as_read, saved, result):
        findings = [problem(f"Nothing was repaired. {reason}"), *result.findings]
        report = result.report if result.problems else None
        if report:
            report = replace(report, _findings={each.identity: each for each in findings})
        return replace(result, findings=findings, report=report, rewrites={})
    return replace(result, rewrites=rewrites)


def _reason_to_leave(path: Path, as_read: str, saved: str, result: Result) -> str:
    if result.problems or result.failures:
        return (
            "The text would still fail after the changes below. Lines are counted as if they "
            "were made. `lint --fix` makes those that need no run."
        )
    if result.options.overwrites:
        return ""
    if split_header(as_read).is_ours:
        return (
            "This file is an export, so repair its cell with `%lobster test --fix NAME` and export "
            "again. To repair the file regardless, add `--overwrite`."
        )
    runs = pauses.derailed_runs(path, saved)
    return runs and pauses.refusal("this file", runs)


def _changes(before: Source, after: Source, result: Result) -> list[str]:
    """The lines of a diff. Secrets are hidden first, since one may span lines."""
    redactors = [redactor_for(before), *([result.report._redactor] if result.report else [])]
    texts = [before.text, after.text]
    for redactor in redactors:
        texts = [redactor.text(text) for text in texts]
    old, new = (text.splitlines() for text in texts)
    return [printable(line) for line in difflib.unified_diff(old, new, n=1, lineterm="")][2:]
