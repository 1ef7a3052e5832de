"""The two places where a verb acts: a terminal, and a notebook."""

from __future__ import annotations

from argparse import Namespace
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Protocol

from lobster_nb import phrases
from lobster_nb.errors import LobsterError
from lobster_nb.language import js

if TYPE_CHECKING:
    from lobster_nb.checks.finding import Finding
    from lobster_nb.engine.gates import Answer
    from lobster_nb.explorer.report import Report
    from lobster_nb.exporter.export import Export
    from lobster_nb.runs.options import RunOptions
    from lobster_nb.runs.run import Run
    from lobster_nb.testing.answer_table import AnswerTable


class Outcome(NamedTuple):
    """What a check has to say, and whether it passed."""

    text: str
    ok: bool = True

    def to_terminal(self) -> int:
        """Print it, and return the exit code."""
        phrases.report("")  # wipes any line of progress
        print(self.text)
        return 0 if self.ok else 1

    def to_notebook(self) -> None:
        """A failure is raised, so that Run All and nbval stop at it."""
        if not self.ok:
            raise LobsterError(self.text)
        print(self.text)


def print_json(value: js.Value) -> None:
    print(js.stringify(value, 2))


class Notebook(Protocol):
    """What a verb can ask of a notebook. Through this, no verb needs to know IPython."""

    @property
    def is_rich(self) -> bool:
        """Whether HTML and buttons can be shown. In a terminal's IPython they cannot."""

    @property
    def running_cell(self) -> str:
        """The whole text of the cell that holds this magic."""

    def has_variable(self, name: str) -> bool: ...

    def find_run(self, name: str) -> Run | None:
        """For a verb that judges or runs its text, a run whose cell has changed is refused."""

    def require_run(self, name: str) -> Run: ...

    def paths_among(self, targets: Sequence[str]) -> list[Path]:
        """The targets that are no runs, as paths."""

    def run_options(self, options: Namespace, args: Mapping[str, js.Value]) -> RunOptions:
        """The cell's options, with the Python variables that they name looked up."""

    def start(self, run: Run) -> None:
        """Bind the run to its name, start it and show its card."""

    def resume(self, run: Run, token: str, answer: Answer, options: Namespace) -> None: ...

    def show_run(self, run: Run, note: str = "") -> None: ...

    def show_findings(self, findings: Sequence[Finding], summary: str, text: str) -> None: ...

    def show_text(self, text: str) -> None:
        """Plain text as the cell's output, with secrets hidden."""

    def show_report(self, report: Report) -> None: ...

    def show_answers(self, table: AnswerTable) -> None:
        """Show the table, and bind it to a variable, which outlasts a test that fails."""

    def show_graph(self, mermaid: str, text: str) -> None: ...

    def show_export(self, export: Export) -> None: ...

    def show_aside(self, text: str) -> None:
        """A line that depends on the machine, which is therefore kept from nbval."""

    def showing_progress(self) -> AbstractContextManager[None]: ...

    def cell_line(self, run: Run) -> str | None:
        """The name and options that followed `%%lobster`, if a cell made this run."""

    def write_cell(self, text: str, *, replace: bool = False) -> None:
        """Put text in a new cell, or in place of the running one."""
