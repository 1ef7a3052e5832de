"""What exploring a workflow found."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby
from typing import NamedTuple

from lobster_nb.checks.finding import Finding, texts_of
from lobster_nb.phrases import WARNING, counted, shortened
from lobster_nb.runs.execution import Execution
from lobster_nb.tools.box.levels import level_sentence
from lobster_nb.tools.calls import Call, describe
from lobster_nb.tools.responder import Guard, Key
from lobster_nb.tools.secrets import Redactor

_SHOWN_CALLS = 8
_CALL_WIDTH = 48


@dataclass(frozen=True)
class ExploredPath:
    """One way through the workflow."""

    decisions: list[str]  # such as "collect fails" and "approve review", in order
    calls: list[Call]
    status: str
    outcome: str
    _execution: Execution = field(repr=False, compare=False)
    _is_stored: bool = field(default=True, repr=False)  # as a scenario

    @property
    def name(self) -> str:
        return ", ".join(self.decisions) or "straight through"


def brief(call: Call, redactor: Redactor) -> str:
    """A call in one short line."""
    text = describe(call)
    # Secrets go first, or half of one could survive the cut.
    if len(text) > _CALL_WIDTH:
        text = redactor.text(text)
    return shortened(" ".join(text.split()), _CALL_WIDTH)


def call_summary(calls: list[Call], redactor: Redactor) -> list[str]:
    """The calls in brief, with repeats counted and the middle of a long list left out."""
    parts = []
    for text, group in groupby(brief(call, redactor) for call in calls):
        count = len(list(group))
        parts.append(text if count == 1 else f"{text} ×{count}")
    if len(parts) > _SHOWN_CALLS:
        parts[_SHOWN_CALLS - 2 : -1] = [f"… {len(parts) - _SHOWN_CALLS + 1} more"]
    return parts


def with_unreached(warnings: list[str], steps: Sequence[str]) -> list[str]:
    """The warnings, and one more if there are steps that no path reached."""
    return [*warnings, f"No path reached: {', '.join(steps)}."] if steps else warnings


class Count(NamedTuple):
    done: int = 0
    of: int = 0


@dataclass(repr=False)
class Report:
    """`problems` block an export. `warnings` and `unreached` steps do not."""

    title: str
    max_paths: int
    _redactor: Redactor
    paths: list[ExploredPath] = field(default_factory=list)
    _findings: dict[Hashable, Finding] = field(default_factory=dict)  # by identity
    unreached: list[str] = field(default_factory=list)
    sandbox_level: str | None = None  # `confined` or `copied` under `mock.sandbox()`
    # What was covered, sub-workflows included.
    steps: Count = field(default_factory=Count)
    conditions: Count = field(default_factory=Count)
    guarded_calls: Count = field(default_factory=Count)
    not_tried: list[str] = field(default_factory=list)
    second_runs: list[str] = field(default_factory=list)  # what running it again would do
    unasked: list[str] = field(default_factory=list)  # the calls that run before any approval
    # `problem` or `warning`, by the name of the path that causes it.
    _marks: dict[str, str] = field(default_factory=dict)
    _guards: Mapping[Key, Guard] = field(default_factory=dict)  # those that fit some call
    _failing_step: str | None = None  # the step that failed as it was meant to

    def _add(self, finding: Finding) -> None:
        """Keep each finding once. Every path with a problem is marked, and the first with a warning."""
        as_problem = replace(finding, severity="error").identity
        if finding.severity == "warning" and as_problem in self._findings:
            return  # the same cause, on a path with made-up data
        is_new = finding.identity not in self._findings
        if is_new:
            self._findings[finding.identity] = finding.hidden_by(self._redactor)
        if finding.on_path and not finding.is_waived:
            if finding.severity == "error":
                self._marks[finding.on_path] = "problem"
            elif is_new:
                self._marks.setdefault(finding.on_path, "warning")

    @property
    def problems(self) -> list[str]:
        return texts_of(self._findings.values(), "error")

    @property
    def warnings(self) -> list[str]:
        return texts_of(self._findings.values(), "warning")

    @property
    def _all_warnings(self) -> list[str]:
        return with_unreached(self.warnings, self.unreached)

    @property
    def waived(self) -> int:
        """How many findings a comment has waived."""
        return sum(each.is_waived for each in self._findings.values())

    @property
    def ok(self) -> bool:
        return not self.problems

    @property
    def verdict(self) -> str:
        """`passed`, `passed with warnings` or `failed`."""
        if self.problems:
            return "failed"
        if self.warnings or self.unreached:
            return "passed with warnings"
        return "passed"

    @property
    def summary(self) -> str:
        text = f"{self.title}: {self.verdict}, {counted(len(self.paths), 'path')}"
        if self.problems:
            text += f", {counted(len(self.problems), 'problem')}"
        return text

    @property
    def _covered(self) -> str:
        counts = {
            "steps reached": self.steps,
            "conditions seen both ways": self.conditions,
            "guarded calls checked": self.guarded_calls,
        }
        parts = [f"{each.done:,} of {each.of:,} {what}" for what, each in counts.items() if each.of]
        if not self.guarded_calls.of:
            parts.append("no guard is declared")
        if self.waived:
            parts.append(f"{counted(self.waived, 'finding')} waived")
        return ", ".join(parts)

    @property
    def _unasked_line(self) -> str:
        """Only the author knows which of these calls are acts."""
        return self._redactor.text(f"Runs with nobody asked: {', '.join(self.unasked)}")

    @property
    def bound(self) -> str:
        """What the search tried, so that a clean report claims no more than that."""
        text = (
            "Tried every answer at each gate, each call failing, and data that turns each "
            f"condition, up to {counted(self.max_paths, 'path')}."
        )
        if self.sandbox_level:
            text += " Each path had a fresh sandbox."
        return " ".join([text, *self.not_tried])

    def __repr__(self) -> str:
        if self.sandbox_level:
            return f"{self._portable_text()}\n{level_sentence(self.sandbox_level)}"
        return self._portable_text()

    def _portable_text(self) -> str:
        """All but the sandbox's level, so that a saved notebook compares equal on any machine."""
        lines = [f"{self.summary} ({self._covered})"]
        lines += [f"problem: {text}" for text in self.problems]
        lines += [WARNING + text for text in self._all_warnings]
        for number, path in enumerate(self.paths, 1):
            calls = " → ".join(call_summary(path.calls, self._redactor)) or "no calls"
            line = f"{number:3}. {path.name}: {path.outcome}"
            if path.name in self._marks:
                line += f"  [{self._marks[path.name]}]"
            lines += [line, f"     {calls}"]
        if self.unasked:
            lines.append(self._unasked_line)
        return self._redactor.text("\n".join([*lines, *self.second_runs, self.bound]))
