"""The verbs that read files and answer in text: `lint`, `test`, `export --check` and others."""

from __future__ import annotations

import json
import re
import time
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from lobster_nb import files
from lobster_nb.errors import LobsterError, RequestError
from lobster_nb.language.source import MAX_SOURCE_BYTES, WORKFLOW_SUFFIXES, Source
from lobster_nb.phrases import counted, printable

if TYPE_CHECKING:
    from lobster_nb.linter import Finding
    from lobster_nb.runs.pending.store import Pending

_JSON_FIELDS = ("path", "line", "column", "rule", "severity", "message")


class Outcome(NamedTuple):
    text: str
    ok: bool = True


def workflow_files(paths: Iterable[Path]) -> list[Path]:
    """The files themselves, and in folders the `.lobster` files and others that hold steps."""
    found: list[Path] = []
    for path in paths:
        if path.is_dir():
            found += filter(_is_workflow, files.walk(path, WORKFLOW_SUFFIXES))
        else:
            files.require_file(path)
            found.append(path)
    return found


def _is_workflow(path: Path) -> bool:
    if path.suffix.lower() == ".lobster":
        return True
    try:
        text = files.read_text(path, MAX_SOURCE_BYTES)
    except LobsterError:
        return False
    top_level_steps = (
        r'"steps"\s*:\s*\[' if path.suffix.lower() == ".json" else r"(?m)^\ufeff?steps:"
    )
    return bool(re.search(top_level_steps, text) and re.search(r'\bid"?\s*:', text))


def lint_files(paths: Sequence[Path], *, repair: bool) -> tuple[list[Finding], list[str]]:
    """The findings that remain, and the files that were repaired."""
    from lobster_nb.linter import Finding, fix, lint_source

    findings, repaired = [], []
    for path in workflow_files(paths):
        try:
            source = files.read_workflow(path)
        except LobsterError as error:
            findings.append(Finding(files.shown(path), 1, 1, "syntax", "error", error.message))
            continue
        if repair and (text := fix(source)) != source.text:
            _rewrite(path, source, text)
            source = replace(source, text=text)
            repaired.append(source.label)
        findings += lint_source(source)
    return findings, repaired


def _rewrite(path: Path, source: Source, text: str) -> None:
    line_end = "\r\n" if "\r\n" in files.read_text(path) else "\n"
    files.write_atomically({path: "\ufeff" * source.had_bom + text.replace("\n", line_end)})


def lint_summary(findings: Sequence[Finding], repaired: Sequence[str]) -> str:
    counts = Counter(finding.severity for finding in findings)
    parts = [counted(counts[kind], kind) for kind in ("error", "warning", "hint") if counts[kind]]
    return (
        "".join(f"Repaired {name}. " for name in repaired) + f"{', '.join(parts) or 'No findings'}."
    )


def lint_outcome(findings: Sequence[Finding], repaired: Sequence[str], format: str) -> Outcome:
    ok = all(finding.severity != "error" for finding in findings)
    if format == "json":
        rows = [{name: getattr(finding, name) for name in _JSON_FIELDS} for finding in findings]
        return Outcome(json.dumps(rows, indent=2, ensure_ascii=False), ok)
    return Outcome("\n".join([*map(str, findings), lint_summary(findings, repaired)]), ok)


def test_files(paths: Sequence[Path], *, on_lobster: bool) -> Outcome:
    from lobster_nb.openclaw.installed_lobster import find_lobster
    from lobster_nb.scenarios.format import find_scenario_files
    from lobster_nb.scenarios.on_lobster import replay_on_lobster
    from lobster_nb.scenarios.replay import cases_in, replay_here

    lobster = find_lobster() if on_lobster else None
    lines, cases = [], []
    counts: Counter[str] = Counter()
    for path in list(find_scenario_files(paths)):
        try:
            cases += cases_in(path)
        except LobsterError as error:
            lines.append(f"FAILED {error}")
            counts["failed"] += 1
    verdicts = replay_on_lobster(cases, lobster) if lobster else map(replay_here, cases)
    for case, verdict in zip(cases, verdicts, strict=True):
        counts[verdict.result] += 1
        if verdict.result != "passed":
            label = "FAILED" if verdict.result == "failed" else verdict.result
            lines.append(f"{label} {case.source.label}: {case.scenario.name}")
            lines += [f"    {line}" for line in verdict.detail.splitlines()]
    total = f"{counts['passed']} passed, {counts['failed']} failed"
    total += f", {counts['not verified']} not verified" * bool(counts["not verified"])
    where = f" on Lobster {lobster.version}" if lobster else ""
    return Outcome("\n".join([*lines, total + where]), not counts["failed"])


def check_notebooks(paths: Sequence[Path]) -> Outcome:
    from lobster_nb.commands.drift import exports_of

    notebooks = [
        each for p in paths for each in (files.walk(p, (".ipynb",)) if p.is_dir() else [p])
    ]
    if not notebooks:
        raise RequestError("There are no notebooks to check.")
    drifts = [drift for notebook in notebooks for drift in exports_of(notebook)]
    changed = list(filter(None, drifts))
    total = f"{counted(len(drifts), 'export')} checked, {len(changed) or 'none'} drifted."
    return Outcome("\n".join([*changed, total]), not changed)


def doctor(config: Path | None, agent: str | None) -> Outcome:
    from lobster_nb.openclaw.doctor import examine

    checks = list(examine(config, agent))
    text = "\n".join(f"{check.result:8} {check.text}" for check in checks)
    return Outcome(text, all(check.result != "problem" for check in checks))


def age_of(created: float) -> str:
    seconds = max(0, time.time() - created)
    for unit, size in (("day", 86_400), ("hour", 3600), ("minute", 60)):
        if seconds >= size:
            return f"{counted(int(seconds // size), unit)} ago"
    return f"{counted(int(seconds), 'second')} ago"


def describe_pending(gate: Pending) -> str:
    if gate.record is None:
        return f"{gate.id}  {gate.state}  {gate.problem}"
    prompt = " ".join(str(gate.record.pause.request["prompt"]).split())[:200]
    line = f"{gate.id}  {gate.state}  {gate.record.name}  {age_of(gate.record.created)}  {prompt}"
    return printable(line)


def pending() -> Outcome:
    from lobster_nb.runs.pending.store import GateStore

    return Outcome(
        "\n".join(map(describe_pending, GateStore().pending())) or "No gates are waiting."
    )
