"""What the checks of files have found, as `test` tells it to a person or a program."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from lobster_nb import files
from lobster_nb.checks.finding import texts_of
from lobster_nb.commands import trace
from lobster_nb.commands.frontend import Outcome
from lobster_nb.language import js
from lobster_nb.phrases import WARNING, counted, first_few
from lobster_nb.scenarios.format import DEFAULT_CASE, scenarios_path, snapshot_path
from lobster_nb.testing import result as results
from lobster_nb.testing.answer_table import AnswerTable
from lobster_nb.testing.changes import table_lines
from lobster_nb.testing.failures import by_cause, way_out
from lobster_nb.testing.options import CheckOptions
from lobster_nb.testing.result import CaseCoverage, Result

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
_MOST_NAMED = 3


class Summary:
    """Checks of files, as lines for a person and as one object for a program.

    The object holds everything. So do the lines with `traces`. Without, a file that fails shows only
    each cause once, with its way out: its warnings and notes mostly follow from that cause.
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
        self._seen: set[str] = set()
        self._warnings_left_out = 0
        self._has_left_out = False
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
        more = []
        if self._has_left_out:
            count = self._warnings_left_out
            warnings = f", and {counted(count, 'warning')}" if count else ""
            more.append(f"Add `--trace` for every path, step by step{warnings}.")
        return Outcome("\n".join([*self._lines, *more, total]), self.ok)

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
        is_written = bool(check.rewrites) and not check.problems
        is_brief = bool(check.problems or check.failures) and not (self._traces or is_written)
        # After a prompt edit, asking again is the way out, so that warning is never left out.
        stale = (each for each in check.findings if each.rule == "stale-answer")
        ways_out = [] if check.is_explored else texts_of(stale, "warning")
        if is_brief and (check.report or check.failures):
            self._has_left_out = True
            self._warnings_left_out += len(check.all_warnings) - len(ways_out)
        if check.untested:
            self._counts["untested"] += 1
            self._add("untested", f"untested {file}: {check.untested}", file, reason=check.untested)
        elif check.parent:
            line = f"covered {file}: only as a sub-workflow of {files.shown(check.parent)}"
            self._add("covered", line, file, parent=files.shown(check.parent))

        if check.is_explored:
            self._add_report(check, is_brief=is_brief)
        else:
            for text in check.problems:  # most name their own place
                line = f"FAILED {text}" if file in text else f"FAILED {file}: {text}"
                self._counts["failed"] += self._add("problems", line, file, message=text)
            for text in check.all_warnings:
                line = WARNING + (text if file in text else f"{file}: {text}")
                is_shown = not is_brief or text in ways_out
                self._add("warnings", line, file, is_shown=is_shown, message=text)
            for text in check.notes:
                line = f"note {file}: {text}"
                self._add("notes", line, file, is_shown=not is_brief, message=text)
        self._counts["waived"] += check.waived
        for outcome in check.outcomes:
            self._add_outcome(file, outcome)
        for group in by_cause(check.failures):
            self._add_failures(group, check)
        if coverage := check.coverage:
            self._add_coverage(file, coverage, is_shown=not is_brief)
        for text in check.strict_problems:
            self._add("problems", f"FAILED {file}: {text}", file, message=text)

    def _add_report(self, check: Result, *, is_brief: bool) -> None:
        report, written, notes = check.report, 0, []
        if check.rewrites and not check.problems:
            written, notes = sum(check.paths_by_case.values()), [*check.mended, *check.remarks]
            if check.replaced:
                self._lines.append(f"{check.label}: {check.replaced}")
        if check.repairs and not check.problems:
            self._lines.append(f"repaired {check.label}")
            self._indent(*check.repairs)
        self._counts["failed" if check.problems else "explored"] += 1
        self._add_heading(check, written, is_brief=is_brief)
        if report is None:
            self._indent(*check.problems)
            if check.answers:
                notes = check.remarks
                self._indent(*notes)
        elif written:
            verdict = f"{report.title}: {report.verdict} ({report._covered})"
            self._indent(*table_lines(check.changes), verdict, *notes)
        elif is_brief:
            self._indent(*map(report._redactor.text, check.problems))
        else:
            self._indent(repr(report))
        if check.problems and check.options.updates:
            notes = [each for each in check.notes if not (report and each in report.not_tried)]
            self._indent(*notes)
        if check.repairs and check.problems:
            self._indent("The changes, which were not made:", *check.repairs)
        self._add_paths(check, written, notes)

    def _add_heading(self, check: Result, written: int, *, is_brief: bool) -> None:
        if check.problems:
            self._lines.append(f"FAILED {check.label}")
        elif written:
            beside = files.shown(snapshot_path(scenarios_path(check.path)))
            self._lines.append(f"updated {beside}: {counted(written, 'scenario')}")
        elif not is_brief:  # or its failed scenarios have headings of their own
            self._lines.append(f"explored {check.label}")

    def _add_paths(self, check: Result, written: int, notes: Sequence[str]) -> None:
        """The report's entry for a program, and the traces of paths that are no scenarios yet."""
        report = check.report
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
                "changes": [each._asdict() for each in check.changes if written],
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
        if verdict.result == "not verified" or self._traces:
            self._lines.append(f"{_LABELS[verdict.result]} {file}: {outcome.name}")
            self._indent(verdict.detail)
        if self._traces and verdict.execution:
            self._lists["scenarios"][-1]["trace"] = trace.as_json(verdict.execution)
            self._indent(*trace.as_lines(verdict.execution))

    def _add_failures(self, group: Sequence[results.Outcome], check: Result) -> None:
        """Scenarios with one cause. A trace has listed each already, and lacks only the way out."""
        first, *others = group
        if self._traces:
            if (way := way_out(first, check)) and way not in self._lines:
                self._lines.append(way)
            return
        self._lines.append(f"FAILED {check.label}: {first.name}")
        self._indent(first.verdict.detail)
        if others:
            is_same = all(each.verdict.detail == first.verdict.detail for each in others)
            names = first_few([each.name for each in others], _MOST_NAMED, "; ")
            how = "The same" if is_same else "It fails at the same place"
            self._indent(f"{how} on {counted(len(others), 'more path')}: {names}.")
        self._indent(way_out(first, check))

    def _add_coverage(self, file: str, coverage: CaseCoverage, *, is_shown: bool) -> None:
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
        self._add("coverage", line, file, is_shown=is_shown, **entry)

    def _add(
        self, list_name: str, line: str, file: str, *, is_shown: bool = True, **entry: js.Value
    ) -> bool:
        """Show a line once, however many scenarios or files lead to it. True if it is new."""
        if line in self._seen:
            return False
        self._seen.add(line)
        if is_shown:
            self._lines.append(line)
        self._lists[list_name].append({"file": file, **entry})
        return True

    def _indent(self, *texts: str) -> None:
        self._lines += [f"    {line}" for text in texts for line in text.splitlines()]
