"""Linting a workflow together with its sub-workflows, as a test and an export do."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from lobster_nb import files
from lobster_nb.checks.lint import lint_source
from lobster_nb.engine.stages import BUILT_IN
from lobster_nb.errors import LobsterError
from lobster_nb.language.program import Program, load_program
from lobster_nb.language.source import Source
from lobster_nb.language.step_tree import StepTree
from lobster_nb.runs.execution import Execution


def sub_workflows_below(execution: Execution, exported: Source) -> list[Path]:
    """The sub-workflows, however deep, that the text names or that the run loaded."""
    found: dict[Path, None] = {}

    def read_once(path: Path) -> Program | None:
        if path in found:
            return None
        found[path] = None
        return load_program(files.read_sub_workflow(path), BUILT_IN)

    def load(parent: Program, reference: str) -> Program | None:
        assert parent.workflow
        path = files.sub_workflow_path(parent.source, reference, execution.options.root)
        written = (step.workflow for step in parent.workflow.steps if "$" not in step.workflow)
        # A name that comes from data may be a mere stand-in, on a step that is skipped.
        return read_once(path) if path.is_file() or reference in written else None

    StepTree(replace(execution.program, source=exported), execution.options.args, load)
    for path in execution.sub_workflows:
        with suppress(LobsterError):  # linting the file reports it
            if child := read_once(path):
                StepTree(child, {}, load)
    return list(found)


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
