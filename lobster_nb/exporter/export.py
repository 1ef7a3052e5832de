"""Export: a run's text becomes a portable file, with the scenarios that tested it."""

from __future__ import annotations

import sys
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path

from lobster_nb import files
from lobster_nb.defaults import MAX_PATHS
from lobster_nb.errors import LobsterError, RequestError, within_limits
from lobster_nb.explorer.report import Report
from lobster_nb.explorer.search import Search
from lobster_nb.exporter import earlier, header
from lobster_nb.exporter.checks import (
    Refusal,
    as_list,
    check_on_lobster,
    check_replaceable,
    check_secrets,
    refuse_if_any,
    replayed_case,
    wildcard_notes,
)
from lobster_nb.exporter.drift import check_current
from lobster_nb.language.source import Source
from lobster_nb.linter.whole_workflow import lint_errors
from lobster_nb.openclaw.handover import Handover, handover_of
from lobster_nb.phrases import counted
from lobster_nb.runs.execution import Execution
from lobster_nb.runs.not_started import NotStarted
from lobster_nb.runs.run import Run, execution_of, state_of
from lobster_nb.scenarios.format import case_name, scenarios_path
from lobster_nb.scenarios.hand_written import ScenarioText
from lobster_nb.scenarios.replay import Case
from lobster_nb.scenarios.varying import EarlierScenarios
from lobster_nb.scenarios.writing import drafts_of
from lobster_nb.tools.recorded.stored_yaml import Block


@dataclass
class Export:
    """What an export wrote and found, for its card or its line of output."""

    path: Path
    handover: Handover = field(default_factory=Handover)
    report: Report | None = None
    scenario_count: int = 0
    notes: list[str] = field(default_factory=list)
    verification: str = ""  # this depends on the machine
    changes: list[str] = field(default_factory=list)  # these depend on the export before
    case: str = ""
    is_scenarios_only: bool = False

    @property
    def headline(self) -> str:
        text = f"Exported {files.shown(self.path)}"
        if self.is_scenarios_only:
            text = f"Updated {files.shown(scenarios_path(self.path))}"
        if self.scenario_count:
            text += f" with {counted(self.scenario_count, 'scenario')}"
        if self.scenario_count and self.case:
            text += f" for the case `{self.case}`"
        return f"{text}."


@within_limits()
def export(
    run: Run,
    path: str | Path | None = None,
    *,
    overwrite: bool = False,
    untested: bool = False,
    case: str | None = None,
) -> Path:
    """Write the run's workflow in portable form, with its scenarios beside it.

    Nothing is written after a lint error, a problem on some path or a failed run, unless
    `untested` is true. A file that someone else wrote or edited needs `overwrite`. Only the
    scenarios of this `case` are replaced, so a run with other data can have a case of its own.
    """
    done = write_export(run, path, overwrite=overwrite, untested=untested, case=case)
    for note in done.notes:
        print(note, file=sys.stderr)
    # nbval compares what a cell prints, and the changes differ from one run of it to the next.
    if not _is_in_kernel():
        for line in done.changes:
            print(line, file=sys.stderr)
    return done.path


def _is_in_kernel() -> bool:
    ipython = sys.modules.get("IPython")
    return ipython is not None and hasattr(ipython.get_ipython(), "kernel")


def write_export(
    run: Run,
    given: str | Path | None,
    *,
    name: str | None = None,
    overwrite: bool,
    untested: bool,
    case: str | None = None,
    max_paths: int = MAX_PATHS,
) -> Export:
    """Do the export, and say what was done. `name` serves if the run has none of its own."""
    execution = state_of(run)
    if isinstance(execution, NotStarted):
        raise LobsterError(f"Nothing was exported, since the run did not start: {execution.error}")
    check_current(run)
    name, root = execution.options.name or name, execution.options.root
    path = header.destination(execution.program, name, given, root)
    body = header.body_of(execution.program, path)
    check_secrets(body, execution)
    if not overwrite:
        check_replaceable(execution, path, body)
    done = Export(path, case=case_name(case))
    beside = scenarios_path(path)
    _warn_of_other_cell(done, name, body)
    contents = {}
    if untested:
        contents[path] = earlier.text_to_write(execution.program.source, path, body, None)
        source = Source.of_file(contents[path], path, files.shown(path))
        if header.has_header(contents[path]):
            done.notes.append("It is untested, and its header says so.")
        else:
            done.notes.append("It is untested.")
        done.notes += earlier.stale_warnings(beside, path, source, root)
    else:
        contents[path] = earlier.text_to_write(execution.program.source, path, body, beside.name)
        source = Source.of_file(contents[path], path, files.shown(path))
        contents[beside] = _updated_scenarios(run, source, done, max_paths)
    _add_handover(done, source, execution)
    # Every check has passed. The workflow and its scenarios are written together.
    files.write_atomically(contents)
    earlier.remember_export(path, name)
    earlier.keep_receipt(execution, path, contents[path])
    return done


def update_scenarios(run: Run, *, case: str | None = None, max_paths: int = MAX_PATHS) -> Export:
    """Put the run of a file through an export's checks, and write only its scenarios.

    What is checked is the file as Lobster reads it. A check that fails raises `Refusal`.
    """
    execution = state_of(run)
    if isinstance(execution, NotStarted):
        raise LobsterError(f"Nothing was written, since the run did not start: {execution.error}")
    path = execution.program.source.path
    if path is None:
        raise RequestError("This run has no file to write scenarios for. Export it instead.")
    source = files.read_workflow(path)
    done = Export(path, case=case_name(case), is_scenarios_only=True)
    try:
        check_secrets(source.text, execution)
        text = _updated_scenarios(run, source, done, max_paths)
    except Refusal as refusal:
        message = f"No scenarios were written.\n{as_list(refusal.reasons)}"
        raise Refusal(message, refusal.reasons) from None
    files.write_atomically({scenarios_path(path): text})
    return done


def _add_handover(done: Export, source: Source, execution: Execution) -> None:
    explored = []
    if done.report:
        explored = [path._execution for path in done.report.paths]
    done.handover = handover_of(source, execution, explored)
    done.notes += [f"Warning: {text}" for text in done.handover.warnings]


def _warn_of_other_cell(done: Export, name: str | None, body: str) -> None:
    """Two cells whose workflows have one name would silently take turns in one file."""
    start = f"Warning: this replaces {files.shown(done.path)}, which"
    advice = "To keep both, give one of them another `name:` or path."
    other = earlier.other_run_at(done.path, name, body)
    if other:
        done.notes.append(f"{start} was exported from `{other}`. {advice}")
    elif earlier.holds_other_workflow(done.path, body):
        done.changes.append(f"{start} had other steps and may be another cell's. {advice}")


def check_as_export(run: Run, report: Report, *, on_lobster: bool) -> str:
    """Put an explored run through an export's other checks, and write nothing.

    What an export would refuse joins the report's problems. The result is what real Lobster
    verified, if it was asked to.
    """
    execution = execution_of(run)
    program, root = execution.program, execution.options.root
    path = program.source.path or header.destination(program, execution.title, None, root)
    body = header.body_of(program, path)
    source = Source.of_file(body, path, files.shown(path))
    try:
        check_secrets(body, execution)
        _refuse_failed_run(execution, source)
        cases = [case for _, case in _replayed_paths(report, source)]
        if on_lobster:
            return check_on_lobster(cases)
    except Refusal as refusal:
        for reason in map(execution.redactor().text, refusal.reasons):
            if reason not in report.problems:
                report.problems.append(reason)
    return ""


def _refuse_failed_run(execution: Execution, source: Source) -> None:
    if execution.error:
        refuse_if_any([f"The run failed: {execution.error}", *lint_errors(execution, source)])


def _replayed_paths(
    report: Report, source: Source, taken: Collection[str] = (), case: str = ""
) -> list[tuple[Block, Case]]:
    """Each path's scenario, once it has passed on the text to export. A problem refuses them all."""
    refuse_if_any(report.problems)
    drafts = list(drafts_of(report.paths, taken, case))
    return [(draft, replayed_case(source, draft, explored)) for draft, explored in drafts]


def _updated_scenarios(run: Run, source: Source, done: Export, max_paths: int) -> str:
    """The scenario file's new text. A file with a typo is never replaced: it holds someone's work."""
    beside = scenarios_path(done.path)
    try:
        existing = ScenarioText(beside, done.path, done.case)
    except LobsterError as error:
        advice = "Repair that file, or delete it if it holds nothing of yours."
        raise LobsterError(f"Nothing was exported: {error} {advice}") from None
    kept = existing.by_hand
    taken = {scenario.name for scenario in (*kept, *existing.of_other_cases)}
    execution = execution_of(run)
    _refuse_failed_run(execution, source)  # it is not worth exploring
    search = Search(execution, max_paths)
    root = execution.options.root
    passed, warnings = earlier.replay_other_cases(existing.of_other_cases, source, root)
    for replayed in passed:
        search.count_as_covered(replayed)
    text, changes = existing.updated(_test_and_generate(run, source, done, search, taken))
    done.notes += warnings
    if beside.exists():
        done.changes += earlier.change_lines(changes)
    if kept:
        done.notes.append(f"Kept {counted(len(kept), 'scenario')} written by hand.")
        done.notes += earlier.replay_warnings(kept, source, root)
    return text


def _test_and_generate(
    run: Run, source: Source, done: Export, search: Search, taken: Collection[str]
) -> list[Block]:
    """Check the text to export, and return its scenarios. Findings go into `done`.

    The cheap checks come first: lint, then every path of the cell, then those paths replayed on
    the exported text, here and on real Lobster. A failure raises before any file is written.
    """
    execution = execution_of(run)
    report = done.report = search.report_on(source)
    replayed = _replayed_paths(report, source, taken, done.case)
    previous = EarlierScenarios(scenarios_path(done.path), execution)
    cases = [previous.keep_if_alike(draft, case) for draft, case in replayed]
    done.notes += wildcard_notes(cases)
    done.verification = check_on_lobster(cases)
    done.scenario_count = len(cases)
    if report.unreached:
        done.notes.append(f"No path reached: {', '.join(report.unreached)}.")
    done.notes += [f"Warning: {text}" for text in report.warnings]
    done.notes += report.not_tried
    if any(each.origin != "mocked" for each in execution.history.exchanges):
        done.notes.append(
            "The scenarios hold real data from your tools. Read them before you share them."
        )
    if names := sorted({name for case in cases for name in case.scenario.env}):
        done.notes.append(
            f"The scenarios hold this machine's values of {', '.join(names)}, with secrets redacted."
        )
    return [draft for draft, _ in replayed]
