"""`test`: replaying the scenarios of files, and exploring the paths of files and runs."""

from __future__ import annotations

from argparse import Namespace
from dataclasses import replace
from pathlib import Path

from lobster_nb.commands import cell_options
from lobster_nb.commands.cell_options import load_mocks, prints_kept_aside
from lobster_nb.commands.file_exploring import Request, explore_files
from lobster_nb.commands.file_results import Results
from lobster_nb.commands.file_tests import check_files
from lobster_nb.commands.frontend import Notebook, Outcome, print_json
from lobster_nb.commands.parser import Parser
from lobster_nb.errors import LobsterError, RequestError
from lobster_nb.explorer.report import Report
from lobster_nb.explorer.search import explore
from lobster_nb.exporter.checks import NOT_VERIFIED
from lobster_nb.exporter.export import check_as_export
from lobster_nb.language import js
from lobster_nb.openclaw.versions import find_lobster
from lobster_nb.runs.options import RunOptions
from lobster_nb.runs.run import Run


def add_options(parser: Parser, in_notebook: bool) -> None:
    cell_options.add_paths(parser, "workflow files or folders", in_notebook)
    parser.add_argument("--on", choices=["lobster"], help="replay on real Lobster")
    parser.add_argument(
        "--strict", action="store_true", help="also fail on what is untested or not verified"
    )
    add = parser.add_argument
    add("--update", action="store_true", help="explore the files, and write their scenarios")
    if in_notebook:
        add("--mocks", metavar="VAR", help="explore the files with this Mocks")
    else:
        add("--mocks", metavar="FILE.py", help="explore with the mocks that this file sets up")
        add("--format", choices=["text", "json"], default="text", help="json is for programs")
    add("--case", metavar="NAME", help="keep these scenarios beside those of other cases")
    add("--args-json", metavar="JSON", help="the args to explore with, as a JSON object")
    cell_options.add_answer(parser)
    cell_options.add_max_paths(parser)


def in_notebook(options: Namespace, notebook: Notebook) -> None:
    paths = notebook.paths_among(options.targets)
    runs = list(filter(None, map(notebook.find_run, options.targets)))
    if _explores_files(options):
        if runs:
            raise RequestError(
                "`--update` and `--mocks` are for files. A run has its own mocks, and "
                "`%lobster export NAME` writes its scenarios."
            )
        typed = cell_options.cell_parser().read([])
        typed.mocks, typed.answer = options.mocks, options.answer
        shared = notebook.run_options(typed, cell_options.args_of(options))
        with notebook.showing_progress():
            results = _test_files(paths, options, shared)
        results.outcome().to_notebook()
    elif paths:
        _test_files(paths, options, None).outcome().to_notebook()
    for run in runs:
        _explore_run(run, options, notebook)


def in_terminal(options: Namespace) -> int:
    if options.format == "text":
        return _test_in_terminal(options).outcome().to_terminal()
    try:
        with prints_kept_aside(True):
            results = _test_in_terminal(options)
    except LobsterError as error:  # a program gets its object even then
        results = Results()
        results.refuse(str(error))
        print_json(results.as_json())
        raise
    return Outcome(js.stringify(results.as_json(), 2), results.ok).to_terminal()


def _test_in_terminal(options: Namespace) -> Results:
    shared = None
    if _explores_files(options):
        answers = cell_options.named_values(options.answer, "--answer")
        shared = RunOptions(args=cell_options.args_of(options), answers=answers)
        if options.mocks is not None:
            shared = replace(shared, mocks=load_mocks(options.mocks))
    return _test_files(list(map(Path, options.targets)), options, shared)


def _explores_files(options: Namespace) -> bool:
    """Whether files are to be explored. An option that would have no effect is refused."""
    if options.case is not None and not options.update:
        raise RequestError("`--case` names the scenarios that `--update` writes. Add `--update`.")
    if options.update or options.mocks is not None:
        return True
    if options.args_json or options.answer:
        raise RequestError(
            "A scenario or a run has its own args and answers. To explore files with new ones, "
            "add `--mocks` or `--update`."
        )
    return False


def _test_files(paths: list[Path], options: Namespace, shared: RunOptions | None) -> Results:
    """Explore the files if there are options to run them with, and then replay their scenarios."""
    explored = []
    if shared:
        if options.on:
            find_lobster()  # better to fail before anything is written
        request = Request(shared, options.max_paths, options.update, options.case)
        explored = explore_files(paths, request)
    return check_files(paths, explored, on_lobster=bool(options.on), strict=options.strict)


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
