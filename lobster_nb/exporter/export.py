"""Export: a run's text becomes a portable file, with the scenarios that tested it.

A cell that was loaded from a file exports back to it, and the file stays in the form that its
author gave it. Such a file has no header in which to keep a checksum, so two other places tell
whether somebody has changed it. The cell's first line has the checksum of the file as it was
loaded. An export cannot rewrite that line, so it leaves a receipt in the state folder, with the
checksum of what it wrote. Losing that is harmless: the next export that changes the file asks for
`--overwrite`.
"""

from __future__ import annotations

import os
import sys
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from lobster_nb import files
from lobster_nb.errors import LobsterError, within_limits
from lobster_nb.explorer.report import Report
from lobster_nb.exporter import header
from lobster_nb.exporter.check import (
    Check,
    CheckOptions,
    check_options,
    kept_scenario_notes,
    secret_in,
)
from lobster_nb.exporter.header import check_current
from lobster_nb.language.outline import Outline
from lobster_nb.language.source import Source
from lobster_nb.language.yaml.document import read_document
from lobster_nb.openclaw.handover import Handover, handover_of
from lobster_nb.phrases import counted, difference, with_line_ends_of
from lobster_nb.runs.execution import Execution
from lobster_nb.runs.run import Driver, Run
from lobster_nb.scenarios.format import scenarios_path
from lobster_nb.scenarios.hand_written import ScenarioText
from lobster_nb.scenarios.replay import PlacedScenario
from lobster_nb.tools.real.tools import state_folder
from lobster_nb.tools.secrets import Redactor

# The name of the run that this process last exported to each file, with the latest file last.
# A file does not hold it.
_EXPORTED_BY: dict[Path, str | None] = {}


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

    @property
    def headline(self) -> str:
        text = f"Exported {files.shown(self.path)}"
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
    expect_error: bool = False,
    lobster: str | None = None,
) -> Path:
    """Write the run's workflow in portable form, with its scenarios beside it.

    Nothing is written after a lint error, a problem on some path or a failed run, unless
    `untested` is true. A file that someone else wrote or edited needs `overwrite`. Only the
    scenarios of this `case` are replaced, so a run with other data can have a case of its own.
    `expect_error` keeps a run that is meant to fail. `lobster` is the version that will run it.
    """
    options = check_options(case=case, expects_error=expect_error, version=lobster, updates=True)
    done = write_export(run, path, options, overwrite=overwrite, untested=untested)
    for note in done.notes:
        print(note, file=sys.stderr)
    # nbval compares what a cell prints, and the changes differ from one run of it to the next.
    ipython = sys.modules.get("IPython")
    if ipython is None or not hasattr(ipython.get_ipython(), "kernel"):
        for line in done.changes:
            print(line, file=sys.stderr)
    return done.path


def write_export(
    run: Run,
    given: str | Path | None,
    options: CheckOptions,
    *,
    name: str | None = None,
    overwrite: bool,
    untested: bool,
) -> Export:
    """Do the export, and say what was done. `name` serves if the run has none of its own."""
    execution = Driver.of(run).state
    if not isinstance(execution, Execution):
        raise LobsterError(f"Nothing was exported, since the run did not start: {execution.error}")
    check_current(run)
    name, root = execution.options.name or name, execution.options.root
    path = header.destination(execution.program, name, given, root)
    body = header.body_of(execution.program, path)
    if secret := secret_in(body, execution):  # not even an untested export may hold one
        raise LobsterError(f"Nothing was exported: the {secret}")
    as_read = files.current_text(path)
    if not overwrite:
        _check_replaceable(execution, path, body)
        _check_same_workflow(path, name, body)
    done, beside = Export(path, case=options.case), scenarios_path(path)
    text = _text_to_write(execution.program.source, path, body, None if untested else beside.name)
    source = Source.of_file(text, path, files.shown(path))
    rewrites, check = {path: files.if_unchanged(path, as_read, text)}, Check(path, options)
    if untested:
        done.notes += _untested_notes(source, path, root)
    else:
        check.explore(execution, source)
        if not check.ok:
            listed = "\n".join("- " + each.replace("\n", "\n  ") for each in check.problems)
            way = "pass `--untested`"
            if execution.error:
                way = "keep a run that is meant to fail with `--case NAME --expect-error`"
            raise LobsterError(f"Nothing was exported.\n{listed}\nPut that right, or {way}.")
        rewrites[beside] = check.scenario_text
        done.report, done.verification = check.report, check.verification
        done.scenario_count = sum(each.scenario.case == options.case for each in check.fresh)
        done.notes += check.notes()
        done.changes += check.changes
    explored = [each._execution for each in done.report.paths] if done.report else []
    done.handover = handover_of(source, execution, explored, check.variables)
    done.notes += [f"Warning: {warning}" for warning in done.handover.warnings]

    # Every check has passed. The workflow and its scenarios are written together.
    files.safe_write(rewrites)
    _EXPORTED_BY.pop(path.resolve(), None)
    _EXPORTED_BY[path.resolve()] = name
    if header.is_own_file(execution.program.source, path):
        with suppress(LobsterError):  # the export itself has succeeded
            files.write_atomically({_receipt(execution, path): header.file_checksum(text)})
    return done


def check_run(run: Run, name: str, options: CheckOptions) -> Check:
    """Check a run as its export would, replay the scenarios stored there, and write nothing."""
    execution = Driver.of(run).state
    if not isinstance(execution, Execution):
        raise LobsterError(
            f"There is nothing to test, since the run did not start: {execution.error}"
        )
    program, root, name = execution.program, execution.options.root, execution.options.name or name
    path = program.source.path or header.destination(program, name, None, root)
    if not scenarios_path(path).exists():  # its export may have named another place
        earlier = [
            each for each, by in _EXPORTED_BY.items() if by == name and each.is_relative_to(root)
        ]
        path = earlier[-1] if earlier else path
    source = Source.of_file(header.body_of(program, path), path, files.shown(path))

    check = Check(path, options)
    beside, cases = scenarios_path(path), []
    if beside.exists():
        stored = ScenarioText(beside, path, files.read_text(beside, files.MAX_STORED_BYTES))
        cases = [PlacedScenario(source, each, root) for each in stored.scenarios]
    check.replay(beside, cases)
    check.explore(execution, source)
    check.explore_stored(cases)
    return check


def _check_replaceable(execution: Execution, path: Path, body: str) -> None:
    """Refuse to replace a file if that would lose somebody's change."""
    if not os.path.exists(path):
        return
    source, old, label = execution.program.source, files.read_text(path), files.shown(path)
    exported = header.split_header(old)
    if not header.is_own_file(source, path):
        if exported.is_ours:
            return
        raise LobsterError(
            f"Nothing was exported: {label} was written or edited by someone else. "
            "See their changes with `%lobster load`, or replace the file with `--overwrite`."
        )

    known = [source.loaded_checksum]
    with suppress(LobsterError):  # there may be no receipt
        known.append(files.read_text(_receipt(execution, path)))
    old_body = header.trimmed(exported.body)
    if old_body == body or header.file_checksum(old) in known:
        return
    redactor = Redactor()
    redactor.learn_text(old)
    # Secrets are hidden first, since the diff may cut a line in the middle of one.
    before, after = (redactor.text(execution.redactor().text(each)) for each in (old_body, body))
    raise LobsterError(
        f"Nothing was exported: {label} has changed since this cell was loaded from it. Start "
        "from the new text with `%lobster load`, or make these changes to it with `--overwrite`:\n"
        + difference(before, after, labels=(label, "the cell"))
    )


def _receipt(execution: Execution, path: Path) -> Path:
    """One for each cell, so that what another cell exported counts as a change."""
    cell = str(path.resolve()), execution.options.name, execution.program.source.loaded_checksum
    return state_folder(os.environ) / "lobster-nb-exports" / header.checksum(repr(cell))


def _check_same_workflow(path: Path, name: str | None, body: str) -> None:
    """Two workflows of one name would take turns in one file, and lose each other's cases."""
    old = header.split_header(files.current_text(path) or "")
    if not old.is_ours or old.body == body:
        return
    # Within one process the cells are known. Otherwise the steps must show an edit of one text.
    other, before, after = _EXPORTED_BY.get(path.resolve()), _steps_in(old.body), _steps_in(body)
    is_own = path.resolve() in _EXPORTED_BY and other == name
    if is_own or 2 * len(before & after) >= min(len(before), len(after)):
        return
    raise LobsterError(
        f"Nothing was exported: {files.shown(path)} holds another workflow"
        f"{f', from `{other}`' if other else ''}. To keep both, give this one another `name:` or "
        "path. To replace it, add `--overwrite`."
    )


def _steps_in(body: str) -> set[tuple[str, str]]:
    """The id of each step, and the first words of what it runs."""
    found = set()
    with suppress(LobsterError):
        for step in Outline(read_document(body)).steps:
            work = step.shell or step.pipeline
            if work:
                found |= {("id", step.id), ("work", " ".join(work.value.split()[:2]))}
    return found


def _text_to_write(source: Source, path: Path, body: str, scenarios: str | None) -> str:
    """An export's text. A cell's own file keeps its BOM, its line ends and its lack of a header."""
    if not header.is_own_file(source, path):
        return header.with_header(body, scenarios)
    if not path.exists():
        return body
    old = files.read_text(path)
    old_body = header.split_header(old).body
    is_unchanged = header.trimmed(old_body) == body
    if header.has_header(old):
        if is_unchanged and header.says_untested(old) == (scenarios is None):
            return old
        return with_line_ends_of(old, header.with_header(body, scenarios))
    if is_unchanged:
        return old
    # The cell never held the blank lines at the file's two ends.
    above, below = header.blank_ends(old_body)
    return with_line_ends_of(old, above + body + below)


def _untested_notes(source: Source, path: Path, root: Path) -> list[str]:
    """What an untested export says of itself, and of the scenario file that it leaves as it is."""
    has_header = header.has_header(source.text)
    notes = ["It is untested, and its header says so." if has_header else "It is untested."]
    beside = scenarios_path(path)
    if beside.exists():
        notes.append(
            f"Warning: {files.shown(beside)} was not updated, so its scenarios may be stale."
        )
        try:
            notes += kept_scenario_notes(
                ScenarioText(beside, path, files.read_text(beside)).scenarios, source, root
            )
        except LobsterError as error:
            notes.append(f"Warning: {error}")
    return notes
