"""`test`: checking runs and files, and telling the result to a person or a program."""

from __future__ import annotations

from argparse import Namespace
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from lobster_nb import files
from lobster_nb.commands import cell_options, trace
from lobster_nb.commands.cell_options import load_mocks, prints_kept_aside
from lobster_nb.commands.frontend import Notebook, Outcome, print_json
from lobster_nb.commands.parser import Parser
from lobster_nb.errors import LobsterError, RequestError
from lobster_nb.exporter.export import check_run
from lobster_nb.language import js
from lobster_nb.phrases import counted, first_few
from lobster_nb.runs.options import OPENCLAW_LIMITS, Limits, RunOptions
from lobster_nb.runs.run import Driver, Run
from lobster_nb.scenarios.format import DEFAULT_CASE, scenarios_path, snapshot_path
from lobster_nb.testing import result as results
from lobster_nb.testing.answer_table import AnswerTable
from lobster_nb.testing.folders import check_files
from lobster_nb.testing.options import CheckOptions, check_options
from lobster_nb.testing.repairing import with_repairs_of
from lobster_nb.testing.result import CaseCoverage, Result, problem
from lobster_nb.versions import find_lobster

_JSON_VERSION = 1
_LISTS = (
    "scenarios",
    "problems",
    "warnings",
    "notes",
    "untested",
    "covered",
    "coverage",
    "reports",
)
_LABELS = {"passed": "passed", "failed": "FAILED", "not verified": "not verified"}
_MOST_NAMED = 5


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
        summary = _Summary(checks, wanted, options.trace)
        if summary.table:
            notebook.show_answers(summary.table)
        summary.outcome().to_notebook()
    elif paths:
        _Summary(check_files(paths, wanted), wanted, options.trace).outcome().to_notebook()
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
            summary = _Summary(
                check_files(paths, wanted, shared if explores else None), wanted, options.trace
            )
    except LobsterError as error:
        if is_json:  # a program gets its object even then
            problem = {"file": None, "message": str(error)}
            print_json(
                {**_Summary([], CheckOptions()).as_json(), "ok": False, "problems": [problem]}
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


def _show_check(result: Result, notebook: Notebook) -> None:
    """A run's report. Stored tests that pass stay out of it, since nbval compares it."""
    if result.report is None:
        raise LobsterError("\n".join(result.problems))
    beside, more = files.shown(scenarios_path(result.path)), list(result.strict_problems)
    if failed := result.failures:
        names = first_few([f'"{each.name}"' for each in failed], _MOST_NAMED)
        more.insert(
            0,
            f"{beside} no longer passes: {names}. On the first:\n{failed[0].verdict.detail}\n"
            "If the change is meant, export again, and edit the scenarios that you wrote yourself.",
        )
    findings = [*result.findings, *map(problem, more)]
    report = replace(result.report, _findings={each.identity: each for each in findings})
    aside = [each for each in result.notes if each not in report.not_tried]
    if result.outcomes:
        passed = sum(each.verdict.result == "passed" for each in result.outcomes)
        aside.insert(
            0, f"{passed} of {counted(len(result.outcomes), 'scenario')} in {beside} passed."
        )
    if result.changes:
        aside += ["An export would change them:", *result.changes]
    if text := "\n".join([*aside, result.verification]).strip():
        notebook.show_aside(text)
    notebook.show_report(report)
    if not result.ok:
        raise LobsterError(f"{report.summary}. {report.problems[0]}")


class _Summary:
    """Checks of files, as lines for a person and as one object for a program.

    Each finding is added once, in both forms, so that the two cannot disagree.
    """

    def __init__(
        self, checks: Sequence[Result], options: CheckOptions, traces: bool = False
    ) -> None:
        self._traces = traces
        self.ok = all(check.ok for check in checks)
        self._version = options.lobster.version if options.lobster else None
        self._lines: list[str] = []
        self._counts: Counter[str] = Counter()
        self._lists: dict[str, list[js.Value]] = {name: [] for name in _LISTS}
        rows = [row for check in checks for row in check.answers or ()]
        self.table = AnswerTable(rows, is_kept=options.updates) if rows else None
        for check in checks:
            self._add_check(check)

    def outcome(self) -> Outcome:
        counts = self._counts
        total = f"{counts['passed']} passed, {counts['failed']} failed"
        if counts["not verified"]:
            total += f", {counts['not verified']} not verified"
        if self._version:
            total += f" on Lobster {self._version}"
        for kind in ("explored", "untested"):
            if counts[kind]:
                total += f"; {counted(counts[kind], 'workflow')} {kind}"
        if counts["waived"]:
            total += f"; {counted(counts['waived'], 'finding')} waived"
        return Outcome("\n".join([*self._lines, total]), self.ok)

    def as_json(self) -> dict[str, js.Value]:
        """The object of `--format json`. Programs read it, so a key is never renamed or removed."""
        totals = {
            "passed": self._counts["passed"],
            "failed": self._counts["failed"],
            "notVerified": self._counts["not verified"],
            "untested": self._counts["untested"],
            "explored": self._counts["explored"],
            "waived": self._counts["waived"],
        }
        head = {"version": _JSON_VERSION, "ok": self.ok, "lobster": self._version}
        answers = self.table and {"rows": self.table._records(), **self.table.totals}
        return {**head, **self._lists, "answers": answers, "totals": totals}

    def _add_check(self, check: Result) -> None:
        file = check.label
        if check.untested:
            self._counts["untested"] += 1
            self._add("untested", f"untested {file}: {check.untested}", file, reason=check.untested)
        elif check.parent:
            line = f"covered {file}: only as a sub-workflow of {files.shown(check.parent)}"
            self._add("covered", line, file, parent=files.shown(check.parent))

        if check.is_explored:
            self._add_report(check)
        else:
            for text in check.problems:  # most name their own place
                line = f"FAILED {text}" if file in text else f"FAILED {file}: {text}"
                self._counts["failed"] += self._add("problems", line, file, message=text)
            unreached = (
                [f"No path reached: {', '.join(check.unreached)}."] if check.unreached else []
            )
            for text in (*check.warnings, *unreached):
                self._add("warnings", f"warning {file}: {text}", file, message=text)
            for text in check.notes:
                self._add("notes", f"note {file}: {text}", file, message=text)
        self._counts["waived"] += check.waived
        for outcome in check.outcomes:
            self._add_outcome(file, outcome)
        if coverage := check.coverage:
            self._add_coverage(file, coverage)
        for text in check.strict_problems:
            self._add("problems", f"FAILED {file}: {text}", file, message=text)

    def _add_report(self, check: Result) -> None:
        report, written, notes = check.report, 0, []
        if check.rewrites and not check.problems:
            written, notes = sum(check.paths_by_case.values()), [*check.changes, *check.remarks]
            if check.replaced:
                self._lines.append(f"{check.label}: {check.replaced}")
        if check.repairs and not check.problems:
            self._lines.append(f"repaired {check.label}")
            self._indent(*check.repairs)
        self._counts["failed" if check.problems else "explored"] += 1
        if check.problems:
            self._lines.append(f"FAILED {check.label}")
        elif written:
            beside = files.shown(snapshot_path(scenarios_path(check.path)))
            self._lines.append(f"updated {beside}: {counted(written, 'scenario')}")
        else:
            self._lines.append(f"explored {check.label}")
        if report is None:
            self._indent(*check.problems)
            if check.answers:
                notes = check.remarks
                self._indent(*notes)
        elif written:
            self._indent(f"{report.summary} ({report._covered})", *notes)
        else:
            self._indent(repr(report))
        if check.problems and check.options.updates:
            notes = [each for each in check.notes if not (report and each in report.not_tried)]
            self._indent(*notes)
        if check.repairs and check.problems:
            self._indent("The changes, which were not made:", *check.repairs)

        paths = report.paths if report else []
        for path in paths if self._traces and not check.outcomes else ():
            self._indent(
                f"{path.name}:", *(f"  {line}" for line in trace.as_lines(path._execution))
            )
        self._lists["reports"].append(
            {
                "file": check.label,
                "result": report.verdict if report else "failed",
                "written": written,
                "repairs": [] if check.problems else list(check.repairs),
                "problems": check.problems,
                "warnings": check.warnings,
                "unreached": list(check.unreached),
                "secondRuns": report.second_runs if report else [],
                "unasked": report.unasked if report else [],
                "notTried": report.not_tried if report else [],
                "paths": [{"name": path.name, "outcome": path.outcome} for path in paths],
                "notes": [*filter(None, [check.replaced]), *notes],
                "verification": check.verification,
            }
        )

    def _add_outcome(self, file: str, outcome: results.Outcome) -> None:
        verdict = outcome.verdict
        self._counts[verdict.result] += 1
        self._lists["scenarios"].append(
            {
                "file": file,
                "scenarioFile": files.shown(outcome.file),
                "name": outcome.name,
                "case": outcome.case or None,
                "result": verdict.result,
                "detail": verdict.detail,
            }
        )
        if verdict.result != "passed" or self._traces:
            self._lines.append(f"{_LABELS[verdict.result]} {file}: {outcome.name}")
            self._indent(verdict.detail)
        if self._traces and verdict.execution:
            self._lists["scenarios"][-1]["trace"] = trace.as_json(verdict.execution)
            self._indent(*trace.as_lines(verdict.execution))

    def _add_coverage(self, file: str, coverage: CaseCoverage) -> None:
        steps, by_case, unreached = coverage
        reached = steps - len(unreached)
        parts = [f"{name or DEFAULT_CASE}: {count}" for name, count in by_case.items()]
        line = (
            f"coverage {file}: {len(by_case)} cases reach {reached} of {counted(steps, 'step')} "
            f"({', '.join(parts)})"
        )
        if unreached:
            line += f". No case reaches: {', '.join(unreached)}"
        cases = [{"case": name or None, "reached": count} for name, count in by_case.items()]
        entry = {"steps": steps, "reached": reached, "unreached": unreached, "cases": cases}
        self._add("coverage", line, file, **entry)

    def _add(self, list_name: str, line: str, file: str, **entry: js.Value) -> bool:
        """Show a line once, however many scenarios or files lead to it. True if it is new."""
        if line in self._lines:
            return False
        self._lines.append(line)
        self._lists[list_name].append({"file": file, **entry})
        return True

    def _indent(self, *texts: str) -> None:
        self._lines += [f"    {line}" for text in texts for line in text.splitlines()]
