"""`test`: replaying the scenarios of files, and exploring the paths of runs."""

from __future__ import annotations

from argparse import Namespace
from pathlib import Path

from lobster_nb.commands import cell_options, targets
from lobster_nb.commands.file_tests import check_files
from lobster_nb.commands.front import Notebook
from lobster_nb.commands.parser import Parser
from lobster_nb.errors import LobsterError
from lobster_nb.explorer.report import Report
from lobster_nb.explorer.search import explore
from lobster_nb.exporter.checks import NOT_VERIFIED
from lobster_nb.exporter.export import check_as_export
from lobster_nb.openclaw.installed_lobster import find_lobster
from lobster_nb.runs.run import Run


def add_options(parser: Parser, in_notebook: bool) -> None:
    targets.add_paths(parser, "exported files or folders", in_notebook)
    parser.add_argument("--on", choices=["lobster"], help="replay on real Lobster")
    parser.add_argument(
        "--strict", action="store_true", help="also fail on what is untested or not verified"
    )
    if in_notebook:
        cell_options.add_max_paths(parser)


def in_notebook(options: Namespace, notebook: Notebook) -> None:
    paths = notebook.paths_among(options.targets)
    if paths:
        check_files(paths, on_lobster=bool(options.on), strict=options.strict).to_notebook()
    for run in filter(None, map(notebook.find_run, options.targets)):
        _explore_run(run, options, notebook)


def in_terminal(options: Namespace) -> int:
    paths = list(map(Path, options.targets))
    return check_files(paths, on_lobster=bool(options.on), strict=options.strict).to_terminal()


def _explore_run(run: Run, options: Namespace, notebook: Notebook) -> None:
    with notebook.showing_progress():
        report = explore(run, max_paths=options.max_paths)
        if options.on and report.ok:
            find_lobster()  # an export can do without it, but here it was asked for
        verification = check_as_export(run, report, on_lobster=bool(options.on))
    if options.strict:
        report.problems += _doubts(report, verification)
    if verification:
        notebook.show_aside(verification)
    notebook.show_report(report)
    if not report.ok:
        raise LobsterError(f"{report.summary}. {report.problems[0]}")


def _doubts(report: Report, verification: str) -> list[str]:
    """What passes unless the test is strict."""
    doubts = []
    if report.warnings:
        doubts.append(f"`--strict` allows no warning. {report.warnings[0]}")
    if report.unreached:
        doubts.append(f"`--strict` needs every step reached: {', '.join(report.unreached)}.")
    if verification.startswith(NOT_VERIFIED):
        doubts.append(f"`--strict` needs every scenario verified. {verification}")
    return doubts
