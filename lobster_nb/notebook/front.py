"""`%lobster VERB`: the notebook as the shared verbs see it."""

from __future__ import annotations

import os
from argparse import Namespace
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from lobster_nb import commands, files, progress
from lobster_nb.commands.parser import split
from lobster_nb.engine.gates import Answer
from lobster_nb.explorer.report import Report
from lobster_nb.language import js
from lobster_nb.linter import Finding
from lobster_nb.notebook import cells
from lobster_nb.notebook.card import render
from lobster_nb.notebook.workspace import Workspace
from lobster_nb.runs.options import Options
from lobster_nb.runs.run import Run

if TYPE_CHECKING:
    from lobster_nb.exporter.export import Export


def run_verb(workspace: Workspace, line: str) -> None:
    """The whole of `%lobster`."""
    verb, *words = split(line) or [""]
    options = commands.verb_parser(verb, in_notebook=True).read(words)
    commands.verb_named(verb).in_notebook(options, _Front(workspace))


class _Front:
    """Implements `commands.front.Notebook`, which says what each method is for."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._warnings: list[str] = []  # about the options, for the run that starts next

    @property
    def is_rich(self) -> bool:
        return self._workspace.is_rich

    @property
    def running_cell(self) -> str:
        return self._workspace.raw_cell

    def has_variable(self, name: str) -> bool:
        return name in self._workspace.shell.user_ns

    def find_run(self, name: str) -> Run | None:
        return self._workspace.find_run(name)

    def require_run(self, name: str) -> Run:
        return self._workspace.require_run(name)

    def paths_among(self, targets: Sequence[str]) -> list[Path]:
        """The targets that are not names of runs, as paths."""
        paths = {name: files.locate(name) for name in targets if not self.find_run(name)}
        for name, path in paths.items():
            if name.isidentifier() and not os.path.exists(path):
                self.require_run(name)  # more likely a mistyped run than a missing folder
        return list(paths.values())

    def run_options(self, options: Namespace, args: Mapping[str, js.Value]) -> Options:
        self._warnings = cells.unfilled_names(self._workspace, options)
        return cells.run_options(self._workspace, options, args)

    def start(self, run: Run) -> None:
        cells.start_run(self._workspace, run, self._warnings)

    def resume(self, run: Run, token: str, answer: Answer, options: Namespace) -> None:
        cells.resume_run(self._workspace, run, token, answer, options)

    def show_run(self, run: Run, note: str = "") -> None:
        self._workspace.new_card(run, note=note).show()

    def show_findings(self, findings: Sequence[Finding], summary: str, text: str) -> None:
        cells.show_findings(self._workspace, findings, summary, text)

    def show_text(self, text: str) -> None:
        render.show(render.redacted(text), None)

    def show_report(self, report: Report) -> None:
        self._workspace.show_report(report)

    def show_graph(self, mermaid: str, text: str) -> None:
        render.show_mermaid(mermaid, text)

    def show_export(self, export: Export) -> None:
        sections, remarks = export.handover.sections, export.handover.remarks
        lines = [export.headline, *export.notes]
        for heading, text in sections.items():
            lines += [f"{heading}:", text]
        lines += remarks
        html = None
        if self.is_rich:
            html = render.export_html(export.headline, export.notes, sections, remarks)
        aside = {"verification": export.verification}
        if export.changes:
            aside["changes"] = "\n".join(export.changes)
        render.show("\n".join(lines), html, aside)

    def show_aside(self, text: str) -> None:
        self._workspace.new_line().keep(text)

    @contextmanager
    def showing_progress(self) -> Iterator[None]:
        with self._workspace.new_line() as line, progress.shown_by(line.progress):
            yield

    def cell_line(self, run: Run) -> str | None:
        return cells.LINES.get(run)

    def write_cell(self, text: str, *, replace: bool = False) -> None:
        self._workspace.shell.set_next_input(text, replace=replace)
