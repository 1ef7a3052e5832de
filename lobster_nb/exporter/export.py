"""Export: a run's text becomes a portable file, with the scenarios that tested it."""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from lobster_nb import files, progress
from lobster_nb.defaults import MAX_PATHS
from lobster_nb.errors import LobsterError
from lobster_nb.explorer.report import Report
from lobster_nb.explorer.search import explore
from lobster_nb.exporter import header
from lobster_nb.language import js
from lobster_nb.language.source import Source
from lobster_nb.linter import lint_source
from lobster_nb.linter.linted_text import LintedText
from lobster_nb.linter.rules.gates import named_children
from lobster_nb.openclaw.installed_lobster import find_lobster
from lobster_nb.phrases import counted
from lobster_nb.runs.children import read_child
from lobster_nb.runs.execution import Execution, NotStarted
from lobster_nb.runs.run import Run, execution_of, state_of
from lobster_nb.scenarios import format as scenarios
from lobster_nb.scenarios.on_lobster import replay_on_lobster
from lobster_nb.scenarios.replay import Case, replay_here
from lobster_nb.tools.recorded.stored_yaml import Block
from lobster_nb.tools.secrets import Redactor


@dataclass
class Export:
    path: Path
    request: str = ""  # the tool call that runs the file
    report: Report | None = None
    scenario_count: int = 0
    notes: list[str] = field(default_factory=list)
    verification: str = ""  # this depends on the machine

    @property
    def headline(self) -> str:
        text = f"Exported {files.shown(self.path)}"
        if self.scenario_count:
            text += f" with {counted(self.scenario_count, 'scenario')}"
        return f"{text}."


def export(
    run: Run, path: str | Path | None = None, *, overwrite: bool = False, untested: bool = False
) -> Path:
    """Write the run's workflow in portable form, with its scenarios beside it.

    Nothing is written after a lint error, a problem on some path or a failed run, unless
    `untested` is true. A file that someone else wrote or edited needs `overwrite`.
    """
    done = write_export(run, path, overwrite=overwrite, untested=untested)
    for note in done.notes:
        print(note, file=sys.stderr)
    return done.path


def write_export(
    run: Run,
    given: str | Path | None,
    *,
    name: str | None = None,
    overwrite: bool,
    untested: bool,
    max_paths: int = MAX_PATHS,
) -> Export:
    """Do the export, and say what was done. `name` serves if the run has none of its own."""
    execution = state_of(run)
    if isinstance(execution, NotStarted):
        raise LobsterError(f"Nothing was exported, since the run did not start: {execution.error}")
    path = header.destination(
        execution.program, execution.options.name or name, given, execution.options.root
    )
    body = header.body_of(execution.program, path)
    _check_secrets(body)
    if not overwrite:
        _check_replaceable(path)
    done = Export(path, _request(path, execution))
    beside = scenarios.scenarios_path(path)
    contents = {path: header.with_header(body, None if untested else beside.name)}
    if untested:
        done.notes.append("It is untested, and its header says so.")
    else:
        kept = _kept(beside, overwrite)
        source = Source.of_file(contents[path], path, files.shown(path))
        generated = _tested(run, source, done, max_paths)
        contents[beside] = scenarios.scenario_file_text(path, generated, kept)
        done.notes += [f"Kept {counted(len(kept), 'scenario')} written by hand."] if kept else []
    files.write_atomically(contents)
    return done


def verify_on_lobster(run: Run, max_paths: int) -> str:
    """Put the run through an export's checks, real Lobster among them, and write nothing."""
    find_lobster()
    execution = execution_of(run)
    program, root = execution.program, execution.options.root
    path = program.source.path or header.destination(program, execution.title, None, root)
    done = Export(path)
    source = Source.of_file(header.body_of(program, path), path, files.shown(path))
    _tested(run, source, done, max_paths)
    return done.verification


def _check_secrets(body: str) -> None:
    for value, name in Redactor().names.items():
        # A password such as "postgres" is also an ordinary word.
        if value in body and not (value.isalpha() and len(value) < 12):
            raise LobsterError(
                f"Nothing was exported: the text holds the value of {name}. Read `${name}` instead."
            )


def _check_replaceable(path: Path) -> None:
    if os.path.exists(path) and not header.split_header(files.read_text(path)).is_ours:
        raise LobsterError(
            f"Nothing was exported: {files.shown(path)} was written or edited by someone else. "
            "See their changes with `%lobster load`, or replace the file with `--overwrite`."
        )


def _kept(path: Path, overwrite: bool) -> dict[str, str]:
    try:
        return scenarios.kept_scenarios(path)
    except LobsterError as error:
        if overwrite:
            return {}
        advice = "Repair that file, or replace it with `--overwrite`."
        raise LobsterError(f"Nothing was exported: {error} {advice}") from None


def _request(path: Path, execution: Execution) -> str:
    options = execution.options
    is_inside = path.is_relative_to(options.root)
    request = {
        "action": "run",
        "pipeline": os.path.relpath(path, options.folder) if is_inside else str(path),
    }
    args = js.stringify(execution.redactor().value(dict(options.args)))
    request |= {"argsJson": args} if options.args and len(args) < 500 else {}
    request |= (
        {"cwd": str(options.folder.relative_to(options.root))}
        if options.folder != options.root
        else {}
    )
    return json.dumps(request, ensure_ascii=False)


def _refuse(reasons: list[str]) -> None:
    if reasons:
        listed = "\n".join("- " + reason.replace("\n", "\n  ") for reason in dict.fromkeys(reasons))
        raise LobsterError(
            f"Nothing was exported.\n{listed}\nPut that right, or pass `--untested`."
        )


def _tested(run: Run, source: Source, done: Export, max_paths: int) -> list[Block]:
    execution = execution_of(run)
    reasons = list(_lint_errors(execution, source))
    if execution.error:
        _refuse([f"The run failed: {execution.error}", *reasons])
    report = done.report = explore(run, max_paths=max_paths)
    _refuse(reasons + report.problems)
    generated = scenarios.scenarios_of(report.paths)
    root = execution.options.root
    cases = [
        Case(source, scenarios.Scenario.model_validate(js.plain(each)), root) for each in generated
    ]
    # What was explored is the cell. This shows that the file does the same.
    for case in cases:
        if difference := replay_here(case).detail:
            _refuse([f'The file differs on "{case.scenario.name}": {difference}'])
    done.verification = _verify(cases)
    done.scenario_count = len(cases)
    done.notes += [f"No path reached: {', '.join(report.unreached)}."] if report.unreached else []
    done.notes += [f"Warning: {text}" for text in report.warnings]
    if any(each.origin != "mocked" for each in execution.history.exchanges):
        done.notes.append(
            "The scenarios hold real data from your tools. Read them before you share them."
        )
    if names := sorted({name for case in cases for name in case.scenario.env}):
        done.notes.append(
            f"The scenarios hold this machine's values of {', '.join(names)}, with secrets redacted."
        )
    return generated


def _lint_errors(execution: Execution, exported: Source) -> Iterator[str]:
    program = execution.program
    sources = [(program.source, True)]
    waiting = [path for _, path in named_children(LintedText(exported))]
    waiting += execution.sub_workflows
    seen = set()
    while waiting:
        if (path := waiting.pop()) in seen:
            continue
        seen.add(path)
        if path.is_file():
            sources.append((read_child(path), False))
            waiting += [each for _, each in named_children(LintedText(sources[-1][0]))]
        else:
            yield f"The sub-workflow {files.shown(path)} is missing. Its path starts beside the export."
    for source, as_cell in sources:
        for finding in lint_source(source, as_cell=as_cell):
            if finding.severity == "error":
                yield f"{finding.path}, line {finding.line}: {finding.message} [{finding.rule}]"


def _verify(cases: list[Case]) -> str:
    try:
        lobster = find_lobster()
    except LobsterError as error:
        return f"Could not verify it on Lobster. {error}"
    skipped = []
    for index, verdict in enumerate(replay_on_lobster(cases, lobster)):
        progress.report(f"On real Lobster: scenario {index + 1} of {len(cases)}")
        if verdict.result == "failed":
            name = cases[index].scenario.name
            _refuse([f'Lobster {lobster.version} differs on "{name}": {verdict.detail}'])
        skipped += [verdict.detail] if verdict.result == "not verified" else []
    if skipped:
        return (
            f"Could not verify {len(skipped)} of {len(cases)} scenarios on Lobster: {skipped[0]}."
        )
    return f"{counted(len(cases), 'scenario')} verified on Lobster {lobster.version}."
