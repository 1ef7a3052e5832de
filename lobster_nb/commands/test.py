"""`test`: checking runs and files, and telling the result to a person or a program."""

from __future__ import annotations

from argparse import Namespace
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from lobster_nb import files
from lobster_nb.commands import cell_options
from lobster_nb.commands.cell_options import load_mocks, prints_kept_aside
from lobster_nb.commands.frontend import Notebook, Outcome, print_json
from lobster_nb.commands.parser import Parser
from lobster_nb.commands.summary import Summary
from lobster_nb.errors import LobsterError, RequestError
from lobster_nb.exporter.export import check_run
from lobster_nb.language import js
from lobster_nb.phrases import counted, first_few
from lobster_nb.runs.options import OPENCLAW_LIMITS, Limits, RunOptions
from lobster_nb.runs.run import Driver, Run
from lobster_nb.testing import result as results
from lobster_nb.testing.failures import by_cause, way_out
from lobster_nb.testing.folders import check_files
from lobster_nb.testing.options import CheckOptions, check_options
from lobster_nb.testing.repairing import with_repairs_of
from lobster_nb.testing.result import Result, problem
from lobster_nb.versions import find_lobster

_MOST_NAMED = 3
# The error is there to stop Run All and nbval. The report has said the rest.
_SEE_ABOVE = "See the report above."


def add_options(parser: Parser, in_notebook: bool) -> None:
    cell_options.add_paths(parser, "workflow files or folders", in_notebook)
    parser.add_argument("--on", choices=["lobster"], help="replay on real Lobster")
    parser.add_argument(
        "--strict", action="store_true", help="also fail on a warning, and on what is untested"
    )
    add = parser.add_argument
    add(
        "--update",
        action="store_true",
        help="write the snapshot anew, and take any new data into its case",
    )
    add("--fix", action="store_true", help="with --update, also repair what is certain")
    add(
        "--overwrite",
        action="store_true",
        help="with --fix, repair even an export, or a file that has a paused run",
    )
    if in_notebook:
        add("--mocks", metavar="VAR", help="explore the files with this Mocks")
    else:
        add("--mocks", metavar="FILE.py", help="explore with the mocks that this file sets up")
        add("--format", choices=["text", "json"], default="text", help="json is for programs")
    add("--scenario", metavar="NAME", help="replay only this one")
    add("--trace", action="store_true", help="show what each step of each scenario did")
    cell_options.add_case(parser)
    cell_options.add_pin(parser)
    cell_options.add_real_step(parser)
    cell_options.add_real_http(parser)
    add("--args-json", metavar="JSON", help="the args to explore with, as a JSON object")
    cell_options.add_answer(parser)
    cell_options.add_max_paths(parser)
    cell_options.add_limits(parser, are_on=False)


def in_notebook(options: Namespace, notebook: Notebook) -> None:
    paths = notebook.paths_among(options.targets)
    runs = {name: run for name in options.targets if (run := notebook.find_run(name))}
    explores = _explores_files(options, has_files=bool(paths))
    if runs and options.real_step:
        raise RequestError(
            "`--real-step` asks again for a file's stored cases. Export the run, and name its file."
        )
    if runs and explores:
        raise RequestError(
            "`--update` and `--mocks` are for files. A run has its own mocks, and "
            "`%lobster export NAME` writes its scenarios."
        )
    if runs and (options.timeout_ms, options.max_stdout_bytes) != (None, None):
        raise RequestError("A run has its own limits. Set them on its cell, and run that again.")

    wanted = _check_options(options)
    limits = wanted.limits.over(OPENCLAW_LIMITS)
    if explores:
        typed = cell_options.cell_parser().read([])
        typed.mocks, typed.answer = options.mocks, options.answer
        typed.pin, typed.real_step = options.pin, options.real_step
        typed.real_http = options.real_http
        shared = replace(notebook.run_options(typed, cell_options.args_of(options)), limits=limits)
        with notebook.showing_progress():
            checks = check_files(paths, wanted, shared)
        summary = Summary(checks, wanted, options.trace)
        if summary.table:
            notebook.show_answers(summary.table)
        _show_summary(summary, notebook)
    elif paths:
        _show_summary(Summary(check_files(paths, wanted), wanted, options.trace), notebook)
    for name, run in runs.items():
        with notebook.showing_progress():
            check = check_run(run, name, wanted)
        if not (options.fix and _repair_in_a_new_cell(run, name, check, notebook)):
            _show_check(check, notebook)


def _repair_in_a_new_cell(run: Run, name: str, check: Result, notebook: Notebook) -> bool:
    """Whether there was something to repair. A cell keeps its short forms, unlike with lint."""
    source = Driver.of(run).state.source
    text = with_repairs_of(check, source).text
    if text == source.text:
        return False
    notebook.write_cell(f"%%lobster {notebook.cell_line(run) or name}\n{text.rstrip()}")
    notebook.show_text(f"Repaired `{name}` in a new cell. It is untested: run it, and test again.")
    return True


def in_terminal(options: Namespace) -> int:
    is_json = options.format == "json"
    try:
        with prints_kept_aside(is_json):
            explores, wanted = _explores_files(options), _check_options(options)
            shared = RunOptions(
                args=cell_options.args_of(options),
                answers=cell_options.named_values(options.answer, "--answer"),
                limits=wanted.limits.over(OPENCLAW_LIMITS),
                pin=options.pin and Path(options.pin),
                real_steps=options.real_step,
                real_http=options.real_http,
                mocks=None if options.mocks is None else load_mocks(options.mocks),
            )
            paths = list(map(Path, options.targets))
            summary = Summary(
                check_files(paths, wanted, shared if explores else None), wanted, options.trace
            )
    except LobsterError as error:
        if is_json:  # a program gets its object even then
            problem = {"file": None, "message": str(error)}
            print_json(
                {**Summary([], CheckOptions()).as_json(), "ok": False, "problems": [problem]}
            )
        raise
    if is_json:
        return Outcome(js.stringify(summary.as_json(), 2), summary.ok).to_terminal()
    text, ok = summary.outcome()
    return Outcome(f"{summary.table!r}\n\n{text}" if summary.table else text, ok).to_terminal()


def _explores_files(options: Namespace, *, has_files: bool = True) -> bool:
    """Whether files are to be explored. An option that would have no effect is refused."""
    has_data = options.args_json or options.answer or options.pin
    asks_again = options.real_step and not has_data and options.mocks is None
    if asks_again and options.scenario is not None:
        raise RequestError("`--real-step` asks again for whole cases. Choose one with `--case`.")
    if options.case is not None and not (options.update or asks_again):
        raise RequestError("`--case` names the case that `--update` writes. Add `--update`.")
    if options.overwrite and not options.fix:
        raise RequestError(
            "`--overwrite` is for the repairs of `--fix`. Add that, or leave it out."
        )
    if options.fix and has_files and not options.update:
        raise RequestError("`--fix` writes a repaired file with its snapshot. Add `--update`.")
    if options.fix and (options.real_step or options.real_http or options.scenario is not None):
        raise RequestError(
            "`--fix` runs each whole workflow more than once, so it takes no `--real-step`, "
            "`--real-http` or `--scenario`. Use those in a command of their own."
        )
    if options.real_http and not options.update:
        raise RequestError("`--real-http` keeps what it fetches in a case. Add `--update`.")
    if options.update or asks_again or options.mocks is not None:
        return True
    if has_data:
        raise RequestError(
            "A scenario or a run has its own args and answers. To explore files with new ones, "
            "add `--mocks` or `--update`."
        )
    return False


def _check_options(options: Namespace) -> CheckOptions:
    return check_options(
        updates=options.update,
        fixes=options.fix,
        overwrites=options.overwrite,
        case=options.case,
        max_paths=options.max_paths,
        lobster=find_lobster() if options.on else None,
        strict=options.strict,
        version=options.lobster,
        expects_error=options.expect_error,
        limits=Limits(options.timeout_ms, options.max_stdout_bytes),
        scenario=options.scenario,
    )


def _show_summary(summary: Summary, notebook: Notebook) -> None:
    text, ok = summary.outcome()
    if ok:
        print(text)
        return
    notebook.show_text(text)
    raise LobsterError(f"The test failed. {_SEE_ABOVE}")


def _show_check(result: Result, notebook: Notebook) -> None:
    """A run's report. Stored tests that pass stay out of it, since nbval compares it."""
    if result.report is None:
        raise LobsterError("\n".join(result.problems))
    more = [_no_longer_passing(group, result) for group in by_cause(result.failures)]
    findings = [*result.findings, *map(problem, [*more, *result.strict_problems])]
    report = replace(result.report, _findings={each.identity: each for each in findings})
    aside = []
    if not result.failures:  # or the report says it, with the cause
        if passed := [each for each in result.outcomes if each.verdict.result == "passed"]:
            left = len(result.outcomes) - len(passed)
            aside.append(
                f"The stored scenarios in {files.shown(passed[0].file)} pass"
                f"{f', but for {left} not verified' if left else ''}."
            )
        aside += [each for each in result.notes if each not in report.not_tried]
        for case, what, paths in (each.cells for each in result.changes):
            aside.append(f"An export would change the case `{case}`, with {what}: {paths}.")
        aside += result.mended
    if text := "\n".join([*aside, result.verification]).strip():
        notebook.show_aside(text)
    notebook.show_report(report)
    if not result.ok:
        problems = counted(len(report.problems), "problem")
        raise LobsterError(f"The test of {report.title} found {problems}. {_SEE_ABOVE}")


def _no_longer_passing(group: Sequence[results.Outcome], result: Result) -> str:
    first, names = group[0], first_few([each.name for each in group], _MOST_NAMED, "; ")
    lines = [first.verdict.detail, f"So {files.shown(first.file)} no longer passes on: {names}."]
    return "\n".join([*lines, way_out(first, result, "export again")]).strip()
