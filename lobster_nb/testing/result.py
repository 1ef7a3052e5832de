"""What a check has found. The magic, the export, the command and pytest only present it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from lobster_nb import files
from lobster_nb.checks.finding import Finding, finding_at, texts_of
from lobster_nb.explorer.report import Report, with_unreached
from lobster_nb.phrases import WARNING, counted
from lobster_nb.scenarios.format import Scenario
from lobster_nb.scenarios.replay import Verdict
from lobster_nb.testing.answer_table import AnswerRow
from lobster_nb.testing.changes import Change
from lobster_nb.testing.options import CheckOptions


class Outcome(NamedTuple):
    """How one stored path, or one scenario, went."""

    file: Path  # the scenario file
    name: str
    case: str  # "" for the default one
    verdict: Verdict
    scenario: Scenario | None = None  # if it is no path
    differs_from_snapshot: bool = False  # so an update would store what it does now


class CaseCoverage(NamedTuple):
    """How the steps that a workflow's cases reach add up."""

    steps: int
    reached_by_case: dict[str, int]
    unreached: list[str]


@dataclass(frozen=True)
class Result:
    """What is known of one workflow. `ok` is the verdict."""

    path: Path
    options: CheckOptions
    findings: Sequence[Finding] = ()
    outcomes: Sequence[Outcome] = ()
    report: Report | None = None  # of the run's own paths, or else of the first case's
    is_explored: bool = False  # from a run, or for an update
    unreached: Sequence[str] = ()  # by any case
    coverage: CaseCoverage | None = None  # if there are several cases
    sub_workflows: frozenset[Path] = frozenset()
    notes: Sequence[str] = ()
    verification: str = ""  # this depends on the machine
    is_partly_verified: bool = False
    untested: str = ""  # why no test stands for this text
    parent: Path | None = None  # set if it is tested only as that file's sub-workflow
    has_new_data: bool = False  # the run's data is that of no stored case

    answers: Sequence[AnswerRow] | None = None  # if a step was asked again

    # For an update.
    case: str = ""  # the one that the run's data went to, unless that is the default one
    replaced: str = ""  # what to say first, if a case's data gives way to the run's
    changes: Sequence[Change] = ()  # these depend on the snapshot before
    mended: Sequence[str] = ()  # a sentence for each case that no longer expects an error
    repairs: Sequence[str] = ()  # the lines of a diff. They are made only if there is no problem.
    variables: Sequence[str] = ()  # those that its scripts read
    paths_by_case: Mapping[str, int] = field(default_factory=dict)
    rewrites: Mapping[Path, files.Rewrite] = field(default_factory=dict)  # for `safe_write`

    @property
    def label(self) -> str:
        return files.shown(self.path)

    @property
    def problems(self) -> list[str]:
        return texts_of(self.findings, "error")

    @property
    def warnings(self) -> list[str]:
        return texts_of(self.findings, "warning")

    @property
    def all_warnings(self) -> list[str]:
        return with_unreached(self.warnings, self.unreached)

    @property
    def waived(self) -> int:
        return sum(each.is_waived for each in self.findings)

    @property
    def remarks(self) -> list[str]:
        """What to tell whoever writes the files, since they do not see the report."""
        remarks = [WARNING + text for text in self.all_warnings]
        if self.waived:
            remarks.append(f"{counted(self.waived, 'finding')} waived.")
        return [*remarks, *self.notes]

    @property
    def failures(self) -> list[Outcome]:
        return [each for each in self.outcomes if each.verdict.result == "failed"]

    @property
    def ok(self) -> bool:
        return not (self.problems or self.failures or self.strict_problems)

    @property
    def strict_problems(self) -> list[str]:
        """What fails only because the check is strict."""
        if not self.options.strict:
            return []
        reasons = []
        if self.untested or any(each.verdict.result == "not verified" for each in self.outcomes):
            reasons.append("`--strict` fails if anything is untested or not verified.")
        if self.warnings:
            reasons.append(f"`--strict` allows no warning. {self.warnings[0]}")
        if self.unreached:
            reasons.append(f"`--strict` needs every step reached: {', '.join(self.unreached)}.")
        if self.is_partly_verified and self.options.lobster:
            reasons.append(f"`--strict` needs every scenario verified. {self.verification}")
        return reasons


def problem(message: str) -> Finding:
    """One that is no rule's, and so cannot be waived. It must hold no secret."""
    return finding_at(None, message, rule="check", severity="error")
