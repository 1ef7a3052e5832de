"""What the checks of files have found, as `test` tells it to a person or a program."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from lobster_nb import files
from lobster_nb.commands import trace
from lobster_nb.commands.frontend import Outcome
from lobster_nb.language import js
from lobster_nb.phrases import counted
from lobster_nb.scenarios.format import DEFAULT_CASE, scenarios_path, snapshot_path
from lobster_nb.testing import result as results
from lobster_nb.testing.answer_table import AnswerTable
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


class Summary:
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
