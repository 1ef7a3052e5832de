"""What `test` found in files, as lines for a person and as one object for a program."""

from __future__ import annotations

from collections import Counter

from lobster_nb import files
from lobster_nb.commands.file_exploring import Explored
from lobster_nb.commands.frontend import Outcome
from lobster_nb.language import js
from lobster_nb.phrases import counted
from lobster_nb.scenarios.format import scenarios_path
from lobster_nb.scenarios.replay import Case, Verdict

_JSON_VERSION = 1
_LISTS = ("scenarios", "problems", "warnings", "untested", "covered", "coverage", "reports")
_LABELS = {"failed": "FAILED", "not verified": "not verified"}


class Results:
    """Each finding is added once, in both forms, so that the two cannot disagree."""

    def __init__(self) -> None:
        self.lines: list[str] = []
        self.counts: Counter[str] = Counter()
        self.lobster_version: str | None = None
        self._lists: dict[str, list[js.Value]] = {name: [] for name in _LISTS}
        self._is_refused = False

    @property
    def ok(self) -> bool:
        return not (self.counts["failed"] or self._is_refused)

    def fail(self, file: str | None, message: str) -> None:
        """A failure that is no scenario's. The message names its own place."""
        self._add(f"FAILED {message}", "failed", "problems", file=file, message=message)

    def refuse(self, message: str) -> None:
        """Fail the whole test, without counting one more failure."""
        self._is_refused = True
        self._add(f"FAILED {message}", "refused", "problems", file=None, message=message)

    def warn(self, file: str, message: str) -> None:
        self._add(f"warning {file}: {message}", "warning", "warnings", file=file, message=message)

    def add_untested(self, file: str, reason: str) -> None:
        self._add(f"untested {file}: {reason}", "untested", "untested", file=file, reason=reason)

    def add_covered(self, file: str, parent: str) -> None:
        line = f"covered {file}: only as a sub-workflow of {parent}"
        self._add(line, "covered", "covered", file=file, parent=parent)

    def add_coverage(
        self, file: str, by_case: dict[str, int], steps: int, unreached: list[str]
    ) -> None:
        """How the steps that a file's cases reach add up."""
        reached = steps - len(unreached)
        parts = [f"{name or 'no case'}: {count}" for name, count in by_case.items()]
        line = (
            f"coverage {file}: {len(by_case)} cases reach {reached} of {counted(steps, 'step')} "
            f"({', '.join(parts)})"
        )
        if unreached:
            line += f". No case reaches: {', '.join(unreached)}"
        cases = [{"case": name or None, "reached": count} for name, count in by_case.items()]
        entry = {"steps": steps, "reached": reached, "unreached": unreached, "cases": cases}
        self._add(line, "coverage", "coverage", file=file, **entry)

    def add_verdict(self, scenario_file: str, case: Case, verdict: Verdict) -> None:
        label = case.source.label
        self.counts[verdict.result] += 1
        self._lists["scenarios"].append(
            {
                "file": label,
                "scenarioFile": scenario_file,
                "name": case.scenario.name,
                "case": case.scenario.case or None,
                "result": verdict.result,
                "detail": verdict.detail,
            }
        )
        if verdict.result != "passed":
            self.lines.append(f"{_LABELS[verdict.result]} {label}: {case.scenario.name}")
            self._indent(verdict.detail)
        for warning in verdict.warnings:
            self.warn(label, warning)

    def add_explored(self, explored: Explored) -> None:
        label, report = explored.label, explored.report
        self._lists["reports"].append(_report_as_json(explored))
        if explored.problems:
            self.counts["failed"] += 1
            self.lines.append(f"FAILED {label}")
        elif explored.written:
            self.counts["explored"] += 1
            beside = files.shown(scenarios_path(explored.path))
            self.lines.append(f"updated {beside}: {counted(explored.written, 'scenario')}")
        else:
            self.counts["explored"] += 1
            self.lines.append(f"explored {label}")
        if report and not explored.written:
            self._indent(repr(report))
        elif report:
            self._indent(f"{report.summary} ({report._covered})", *explored.notes)
        else:
            self._indent(*explored.problems)

    def outcome(self) -> Outcome:
        counts = self.counts
        total = f"{counts['passed']} passed, {counts['failed']} failed"
        if counts["not verified"]:
            total += f", {counts['not verified']} not verified"
        if self.lobster_version:
            total += f" on Lobster {self.lobster_version}"
        if counts["explored"]:
            total += f"; {counted(counts['explored'], 'workflow')} explored"
        if counts["untested"]:
            total += f"; {counted(counts['untested'], 'workflow')} untested"
        return Outcome("\n".join([*self.lines, total]), self.ok)

    def as_json(self) -> dict[str, js.Value]:
        """The object of `--format json`. Programs read it, so a key is never renamed or removed."""
        totals = {
            "passed": self.counts["passed"],
            "failed": self.counts["failed"],
            "notVerified": self.counts["not verified"],
            "untested": self.counts["untested"],
            "explored": self.counts["explored"],
        }
        head = {"version": _JSON_VERSION, "ok": self.ok, "lobster": self.lobster_version}
        return {**head, **self._lists, "totals": totals}

    def _add(self, line: str, kind: str, list_name: str, **entry: js.Value) -> None:
        """Show and count a line once, however many scenarios lead to it."""
        if line not in self.lines:
            self.lines.append(line)
            self.counts[kind] += 1
            self._lists[list_name].append(entry)

    def _indent(self, *texts: str) -> None:
        for text in texts:
            self.lines += [f"    {line}" for line in text.splitlines()]


def _report_as_json(explored: Explored) -> dict[str, js.Value]:
    entry: dict[str, js.Value] = {
        "file": explored.label,
        "result": "failed",
        "written": explored.written,
        "problems": explored.problems,
        "warnings": [],
        "unreached": [],
        "notTried": [],
        "paths": [],
        "notes": explored.notes,
        "verification": explored.verification,
    }
    report = explored.report
    if report:
        entry["result"], entry["warnings"] = report.verdict, report.warnings
        entry["unreached"], entry["notTried"] = report.unreached, report.not_tried
        entry["paths"] = [{"name": path.name, "outcome": path.outcome} for path in report.paths]
    return entry
