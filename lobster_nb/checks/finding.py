"""`Finding`, the one form of all that a check reports, and how a rule is declared and waived."""

from __future__ import annotations

import re
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from typing import Any, Literal, NamedTuple, Protocol, TypeVar

from lobster_nb.language.outline import Outline
from lobster_nb.language.program import Program
from lobster_nb.language.source import Source
from lobster_nb.language.step_tree import StepPath
from lobster_nb.language.yaml.document import read_document
from lobster_nb.language.yaml.splice import Edit
from lobster_nb.phrases import columns_of, ends_of, printable
from lobster_nb.tools.secrets import Redactor

Severity = Literal["error", "warning", "hint"]
# A certain repair that a run has shown. It cannot be edits, since a run's text has its short forms
# rewritten. It takes the source, and whether a mock stands for the whole step by its id.
Repair = Callable[[Source, bool], Source | None]

_WAIVER = re.compile(r"#\s*lobster-nb:\s*ignore[ =\[]([\w, -]+)")
_CONTEXT_WIDTH = 100  # how much of a long line is shown on each side of the column


@dataclass(frozen=True)
class Finding:
    """`error`: it will fail or do something else. `warning`: on some data or machine it will."""

    path: str  # of the file. It is empty if the finding is about the workflow as a whole.
    line: int
    column: int
    rule: str
    severity: Severity
    message: str  # what will really happen, and what to write instead
    step: StepPath = field(default=(), repr=False)  # if a run showed it
    on_path: str = field(default="", repr=False)  # the way through the workflow that shows it
    edits: Sequence[Edit] = field(default=(), repr=False, compare=False)  # a certain repair
    repair: Repair | None = field(default=None, repr=False, compare=False)
    # What it is about, where that is not simply its message. One subject is reported once.
    subject: Hashable = field(default=None, repr=False, compare=False)
    # A warning of lint's that is known to hold on OpenClaw, which is what a test promises about.
    fails_a_test: bool = field(default=False, repr=False, compare=False)
    # Where a comment can waive it: at this offset of the source, or anywhere in these steps.
    source: Source | None = field(default=None, repr=False, compare=False)
    offset: int = field(default=-1, repr=False, compare=False)
    waived_in: Sequence[StepPath] = field(default=(), repr=False, compare=False)
    excerpt: Sequence[str] = field(default=(), repr=False, compare=False)  # its line, and a caret

    @property
    def identity(self) -> Hashable:
        return self.rule, self.severity, self.step, self.subject or self.text

    @property
    def text(self) -> str:
        """One line for a report or a card, with the name by which it is waived."""
        if not self.path:
            return self.message
        where = f"{self.path}, line {self.line}"
        if self.step:
            where = f"Step `{self.step[-1]}` ({where})"
        if "\n" in self.message:  # its later lines may be there to be pasted
            return f"{where} [{self.rule}]: {self.message}"
        return f"{where}: {self.message} [{self.rule}]"

    @cached_property
    def is_waived(self) -> bool:
        if self.source is None or "lobster-nb:" not in self.source.text:
            return False
        texts = [_lines_of_steps(self.source).get(ids, "") for ids in self.waived_in]
        if self.offset >= 0:
            texts.append(self.source.line_at(self.offset))
            line_start = self.source.text.rfind("\n", 0, self.offset)
            if line_start > 0 and (above := self.source.line_at(line_start)).lstrip()[:1] == "#":
                texts.append(above)
        names = (match[1] for text in texts for match in _WAIVER.finditer(text))
        return any(self.rule in re.split("[, ]+", each) for each in names)

    def placed_in(self, source: Source) -> Finding:
        path, line, column = source.place(self.offset)
        return replace(self, path=path, line=line, column=column, source=source)

    def _shortened(self, message: str) -> str:
        """A step's own error may be a long traceback, which would bury its cause."""
        return ends_of(message) if self.rule == "path-fails" else message

    def hidden_by(self, redactor: Redactor) -> Finding:
        """As it may be shown: with no secret in its message, its excerpt or its edits."""
        # Applied with a secret hidden, the edits would damage the file.
        is_clean = all(redactor.text(edit.text) == edit.text for edit in self.edits)
        return replace(
            self,
            message=self._shortened(redactor.text(self.message)),
            edits=self.edits if is_clean else (),
            excerpt=self.excerpt or self._excerpt(redactor),
        )

    def _excerpt(self, redactor: Redactor) -> list[str]:
        if self.source is None or self.offset < 0:
            return []
        line = self.source.line_at(self.offset)
        column = len(redactor.text(line[: self.column - 1])) + 1
        start = max(0, column - _CONTEXT_WIDTH)
        text = printable(redactor.text(line)[start:][: 2 * _CONTEXT_WIDTH], " ")
        before = text[: column - 1 - start]
        return [text.rstrip(), " " * columns_of(before) + "^"] if text.strip() else []

    def __str__(self) -> str:
        head = (
            f"{self.path}:{self.line}:{self.column}: {self.severity}: {self.message} [{self.rule}]"
        )
        return "\n".join([head, *(f"    {line}" for line in self.excerpt)])


def as_json(finding: Finding) -> dict[str, object]:
    """The finding for a program. The places of an edit count from 1, and its end is not in it."""
    names = ("path", "line", "column", "rule", "severity", "message")
    row = {name: getattr(finding, name) for name in names}
    row["edits"] = []
    for edit in finding.edits:
        assert finding.source
        start, end = finding.source.place(edit.start), finding.source.place(edit.end)
        span = {"line": start.line, "column": start.column}
        span |= {"end_line": end.line, "end_column": end.column}
        row["edits"].append({**span, "text": edit.text})
    return row


def texts_of(findings: Iterable[Finding], severity: Severity) -> list[str]:
    return [each.text for each in findings if each.severity == severity and not each.is_waived]


@lru_cache(maxsize=16)
def _lines_of_steps(source: Source) -> dict[StepPath, str]:
    """The lines of each step, with the comments above it and those at the top of the file."""
    text = source.text
    if source.is_pipeline:
        return {(f"stage{number}",): text for number in range(1, text.count("|") + 2)}
    steps = Outline(read_document(text, is_json=source.is_json)).steps
    starts = []
    for step in steps:
        start = text.rfind("\n", 0, step.node.start) + 1
        while start and source.line_at(start - 1).lstrip().startswith("#"):
            start = text.rfind("\n", 0, start - 1) + 1
        starts.append(start)
    top = "".join(re.findall(r"\A(?:\s*#.*)*", text))
    ends = [*starts[1:], len(text)]
    spans = zip(steps, starts, ends, strict=False)
    return {step.path: f"{top}\n{text[start:end]}" for step, start, end in spans}


class InAWorkflow(Protocol):
    """A step, as the step tree and a running workflow both know it."""

    @property
    def path(self) -> StepPath: ...

    @property
    def ids(self) -> StepPath: ...

    @property
    def program(self) -> Program: ...


def finding_at(
    where: int | InAWorkflow | None, message: str, edits: Sequence[Edit] = (), **fields: Any
) -> Finding:
    """What a rule yields: at an offset of the linted text, at a step, or about the whole workflow.

    The rule adds its name, and its severity unless `fields` has one.
    """
    fields = {"path": "", "line": 0, "column": 0, "rule": "", "severity": "", **fields}
    if isinstance(where, int):
        fields["offset"] = where
    elif where:
        path, line, column = where.program.places[where.ids]
        fields |= {"path": path, "line": line, "column": column, "step": where.path}
        fields["source"] = where.program.source
        fields["waived_in"] = [where.ids, *fields.get("waived_in", ())]
    return Finding(message=message, edits=edits, **fields)


class Rule(NamedTuple):
    """A named check. Its function's docstring is its entry in the manual."""

    name: str
    severity: Severity
    check: Callable[..., Iterable[Finding]]
    is_short_form: bool  # it reports a spelling that a cell accepts and real Lobster does not

    def findings(self, *given: object) -> Iterator[Finding]:
        for each in self.check(*given):
            yield replace(each, rule=self.name, severity=each.severity or self.severity)


# By what they read: "text", "paths", or the class of a fact that the engine reports.
RULES: dict[object, dict[str, Rule]] = {}
_Check = TypeVar("_Check", bound=Callable[..., Iterable[Finding]])


def rule(
    name: str, severity: Severity, *reads: object, short_form: bool = False
) -> Callable[[_Check], _Check]:
    """Register the decorated function. With nothing named in `reads`, it reads text."""

    def register(check: _Check) -> _Check:
        for kind in reads or ("text",):
            RULES.setdefault(kind, {})[name] = Rule(name, severity, check, short_form)
        return check

    return register
