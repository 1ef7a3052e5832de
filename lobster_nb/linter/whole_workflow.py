"""Linting a workflow together with its sub-workflows, as a test and an export do."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from lobster_nb import files
from lobster_nb.language.source import Source
from lobster_nb.linter import lint_source
from lobster_nb.linter.linted_text import LintedText
from lobster_nb.linter.rules.gates import named_children
from lobster_nb.runs.execution import Execution


def sub_workflows_below(execution: Execution, exported: Source) -> list[Path]:
    """The sub-workflows, however deep, that the text names or that the run loaded."""
    waiting = [path for _, path in named_children(LintedText(exported))]
    waiting += execution.sub_workflows
    found = []
    while waiting:
        path = waiting.pop()
        if path in found:
            continue
        found.append(path)
        if path.is_file():
            waiting += [
                each for _, each in named_children(LintedText(files.read_sub_workflow(path)))
            ]
    return found


def lint_errors(execution: Execution, exported: Source | None) -> Iterator[str]:
    """The lint errors of the workflow and of every sub-workflow, reached or not."""
    program = execution.program
    if exported is None:  # its sub-workflows are looked for where an export would go
        path = program.source.path or execution.options.root / "workflows" / "export.lobster"
        exported = replace(program.source, path=path)
    # Each source comes with whether to lint it as a cell. Sub-workflows are read as files.
    sources = [(program.source, execution.options.accepts_short_forms)]
    for path in sub_workflows_below(execution, exported):
        if path.is_file():
            sources.append((files.read_sub_workflow(path), False))
        else:
            yield f"The sub-workflow {files.shown(path)} is missing. Its path starts beside the export."
    for source, as_cell in sources:
        for finding in lint_source(source, as_cell=as_cell):
            if finding.severity == "error":
                yield f"{finding.path}, line {finding.line}: {finding.message} [{finding.rule}]"
