"""Export: a run's text becomes a portable file, with the case and the snapshot that test it.

A cell that was loaded from a file exports back to it, and the file stays in the form that its
author gave it. Such a file has no header in which to keep a checksum, so two other places tell
whether somebody has changed it. The cell's first line has the checksum of the file as it was
loaded. An export cannot rewrite that line, so it leaves a receipt in the state folder, with the
checksum of what it wrote. Losing that is harmless: the next export that changes the file asks for
`--overwrite`.
"""

from __future__ import annotations

import os
import shlex
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from lobster_nb import files
from lobster_nb.errors import LobsterError, within_limits
from lobster_nb.explorer.report import Report
from lobster_nb.exporter import other_cells, portable
from lobster_nb.exporter.edited_cells import check_current
from lobster_nb.language import export_header
from lobster_nb.language.outline import Outline
from lobster_nb.language.source import Source
from lobster_nb.language.yaml.document import read_document
from lobster_nb.openclaw import pauses
from lobster_nb.openclaw.handover import Handover, handover_of
from lobster_nb.phrases import WARNING, counted, first_sentence, with_line_ends_of
from lobster_nb.runs import launch
from lobster_nb.runs.execution import Execution
from lobster_nb.runs.incidents import incident_of
from lobster_nb.runs.run import Driver, Run
from lobster_nb.scenarios.format import DEFAULT_CASE, scenarios_path
from lobster_nb.testing.changes import Change, table_lines
from lobster_nb.testing.check import check
from lobster_nb.testing.failures import by_cause
from lobster_nb.testing.judging import secret_in
from lobster_nb.testing.options import CheckOptions, check_options
from lobster_nb.testing.result import Outcome, Result
from lobster_nb.testing.stored import Workflow, read_tests, tests_to_update
from lobster_nb.tools.real.tools import state_folder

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
    case: str = ""
    # The rest depends on the export before.
    replaced: str = ""  # comes before all else, if a case's data gave way to the run's
    changes: Sequence[Change] = ()
    mended: Sequence[str] = ()
    paths_by_case: Mapping[str, int] = field(default_factory=dict)
    is_first: bool = True  # no snapshot was there to compare with, or none was made
    was_there: bool = False  # the workflow's file
    is_handover_new: bool = True

    @property
    def headline(self) -> str:
        """It has no count for a named case, which stores only the paths that earlier ones lack."""
        text = f"Exported {files.shown(self.path)}"
        if self.case:
            text += f" for the case `{self.case}`"
        elif self.scenario_count:
            text += f" with {counted(self.scenario_count, 'scenario')}"
        return f"{text}."

    @property
    def full_headline(self) -> str:
        """With the count that a test of the file gives, which takes in the other cases."""
        if not self.paths_by_case:
            return self.headline
        count = counted(sum(self.paths_by_case.values()), "scenario")
        text = f"Exported {files.shown(self.path)} with {count}"
        if len(self.paths_by_case) > 1:
            return f"{text} in {len(self.paths_by_case)} cases. This run is `{self.case or DEFAULT_CASE}`."
        return f"{text} for the case `{self.case}`." if self.case else f"{text}."

    @property
    def news(self) -> list[str]:
        """What differs from the export before, as lines of text."""
        return [*filter(None, [self.replaced]), *table_lines(self.changes), *self.mended]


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
    `untested` is true. A file that someone else wrote or edited needs `overwrite`, and so does
    a text that would change what a run that Lobster has paused does when it resumes. The run's
    data goes to the `case`, or else to the one that has such data already, or to the default one.
    `expect_error` keeps a run that is meant to fail. `lobster` is the version that will run it.
    """
    options = check_options(case=case, expects_error=expect_error, version=lobster, updates=True)
    done = write_export(run, path, options, overwrite=overwrite, untested=untested)
    # nbval compares what a cell prints, and the changes differ from one run of it to the next.
    ipython = sys.modules.get("IPython")
    is_compared = ipython is not None and hasattr(ipython.get_ipython(), "kernel")
    for line in filter(None, [*([done.replaced] if is_compared else done.news), *done.notes]):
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
    path = portable.destination(execution.program, name, given, root)
    body = portable.body_of(execution.program, path)
    if secret := secret_in(body, execution):  # not even an untested export may hold one
        raise LobsterError(f"Nothing was exported: the {secret}")
    as_read = files.current_text(path)
    if not overwrite:
        _check_replaceable(execution, path, body)
        _check_same_workflow(path, name, body)
        other_cells.check_nothing_is_lost(execution, name, path, body)
    done, beside = Export(path), scenarios_path(path)
    text = _text_to_write(execution.program.source, path, body, None if untested else beside.name)
    source = Source.of_file(text, path, files.shown(path))
    rewrites = {path: files.if_unchanged(path, as_read, text)}
    workflow, result = Workflow(source, root, execution.program), Result(path, options)
    variables_before: list[str] = []
    if untested:
        done.notes += _untested_notes(workflow)
    else:
        tests = tests_to_update(beside, path.name)
        variables_before = [name for each in tests.entries.values() for name in each.get("env", ())]
        with _as_tested(run) as tested:
            result = check(workflow, [tests], options, tested)
        _refuse_problems(result, execution)
        rewrites |= result.rewrites
        done.report, done.verification = result.report, result.verification
        done.case, done.replaced = result.case, result.replaced
        done.scenario_count = result.paths_by_case[result.case or DEFAULT_CASE]
        done.notes += [*result.remarks, *_kept_scenario_notes(result.outcomes)]
        done.changes, done.mended = result.changes, result.mended
        done.paths_by_case, done.is_first = result.paths_by_case, tests.saved_snapshot is None
    explored = [each._execution for each in done.report.paths] if done.report else []
    done.handover = handover_of(source, execution, explored, result.variables)
    done.notes += [WARNING + warning for warning in done.handover.warnings]
    if as_read is not None:
        done.was_there, before = True, Source.of_file(as_read, path, source.label)
        with suppress(LobsterError):  # the old text need not load
            earlier = handover_of(before, execution, explored, variables_before)
            done.is_handover_new = earlier.sections != done.handover.sections
    # This comes last, since a run may have paused while the paths were tried.
    if runs := pauses.derailed_runs(path, text):
        if not overwrite:
            raise LobsterError(f"Nothing was exported. {pauses.refusal(source.label, runs)}")
        done.notes.append(
            f"{WARNING}This changed what a paused run does when it resumes. "
            f"`lobster-nb doctor --workflow {shlex.quote(source.label)}` says how to cancel it."
        )
    done.notes.sort(key=lambda note: not note.startswith(WARNING))

    # Every check has passed. The workflow and its scenarios are written together.
    files.safe_write(rewrites)
    _EXPORTED_BY.pop(path.resolve(), None)
    _EXPORTED_BY[path.resolve()] = name
    other_cells.note_export(execution, name, path, as_read, text)
    if portable.is_own_file(execution.program.source, path):
        with suppress(LobsterError):  # the export itself has succeeded
            files.write_atomically({_receipt(execution, path): export_header.file_checksum(text)})
    return done


@contextmanager
def _as_tested(run: Run) -> Iterator[Execution]:
    """The run itself, or its pinned form if a script failed in it, which its case must then run."""
    execution = Driver.of(run).execution
    options, history = execution.options, execution.history
    is_whole = execution.error and not (history.is_partial or any(execution.outdated_results()))
    if is_whole and (options.real or options.replay):
        responses = {
            pause.gate: answer.response
            for pause, answer, _ in history.decisions
            if answer.kind == "respond"
        }
        pinning = replace(
            options, real=False, record=None, replay=None, reuse=None, machine=None, env={}
        )
        pinning = replace(pinning, pin=options.replay or run, answers=responses)
        pinned = Driver.of(launch.prepare(execution.source, pinning)).state
        if isinstance(pinned, Execution):
            with closing(pinned.tools):
                if incident_of(pinned.tools.responder).scripts:
                    yield pinned
                    return
    yield execution


def _refuse_problems(result: Result, execution: Execution) -> None:
    if not result.problems:
        return
    listed = "\n".join("- " + each.replace("\n", "\n  ") for each in result.problems)
    way = "Put that right, or pass `--untested`."
    if execution.error:
        way = (
            "Put that right, or keep a run that is meant to fail with `--case NAME --expect-error`."
        )
    elif all("`--case " in each for each in result.problems):
        way = ""
    raise LobsterError(f"Nothing was exported.\n{listed}\n{way}".rstrip())


def check_run(run: Run, name: str, options: CheckOptions) -> Result:
    """Check a run as its export would, replay the scenarios stored there, and write nothing."""
    execution = Driver.of(run).state
    if not isinstance(execution, Execution):
        raise LobsterError(
            f"There is nothing to test, since the run did not start: {execution.error}"
        )
    program, root, name = execution.program, execution.options.root, execution.options.name or name
    path = program.source.path or portable.destination(program, name, None, root)
    if not scenarios_path(path).exists():  # its export may have named another place
        earlier = [
            each for each, by in _EXPORTED_BY.items() if by == name and each.is_relative_to(root)
        ]
        path = earlier[-1] if earlier else path
    beside, text = scenarios_path(path), portable.body_of(program, path)
    if not program.source.is_file or export_header.has_header(program.source.text):
        text = _text_to_write(
            program.source, path, text, beside.name
        )  # its header shifts the lines
    source = Source.of_file(text, path, files.shown(path))

    tests = [read_tests(beside)] if beside.exists() else []
    workflow = Workflow(source, root, program)
    result = check(workflow, tests, options, execution)
    if result.has_new_data and not (result.problems or result.failures):
        dry = options._replace(updates=True, verifies=False, lobster=None, scenario=None)
        with suppress(LobsterError):  # an export would be refused, and say why
            update = check(workflow, [tests_to_update(beside, path.name)], dry, execution)
            return replace(result, changes=update.changes, mended=update.mended)
    return result


def _check_replaceable(execution: Execution, path: Path, body: str) -> None:
    """Refuse to replace a file if that would lose somebody's change."""
    if not os.path.exists(path):
        return
    source, old, label = execution.program.source, files.read_text(path), files.shown(path)
    exported = export_header.split_header(old)
    if not portable.is_own_file(source, path):
        if exported.is_ours:
            return
        raise LobsterError(
            f"Nothing was exported: {label} was written or edited by someone else. "
            "See their changes with `%lobster load`, or replace the file with `--overwrite`."
        )

    known = [source.loaded_checksum]
    with suppress(LobsterError):  # there may be no receipt
        known.append(files.read_text(_receipt(execution, path)))
    old_body = portable.trimmed(exported.body)
    if old_body == body or export_header.file_checksum(old) in known:
        return
    raise LobsterError(
        f"Nothing was exported: {label} has changed since this cell was loaded from it. Start "
        "from the new text with `%lobster load`, or make these changes to it with `--overwrite`:\n"
        + portable.shown_difference(execution, old, old_body, body, (label, "the cell"))
    )


def _receipt(execution: Execution, path: Path) -> Path:
    """One for each cell, so that what another cell exported counts as a change."""
    cell = str(path.resolve()), execution.options.name, execution.program.source.loaded_checksum
    return state_folder(os.environ) / "lobster-nb-exports" / export_header.checksum(repr(cell))


def _check_same_workflow(path: Path, name: str | None, body: str) -> None:
    """Two workflows of one name would take turns in one file, and lose each other's cases."""
    old = export_header.split_header(files.current_text(path) or "")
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
    if not portable.is_own_file(source, path):
        return export_header.with_header(body, scenarios)
    if not path.exists():
        return body
    old = files.read_text(path)
    old_body = export_header.split_header(old).body
    is_unchanged = portable.trimmed(old_body) == body
    if export_header.has_header(old):
        if is_unchanged and export_header.says_untested(old) == (scenarios is None):
            return old
        return with_line_ends_of(old, export_header.with_header(body, scenarios))
    if is_unchanged:
        return old
    # The cell never held the blank lines at the file's two ends.
    above, below = portable.blank_ends(old_body)
    return with_line_ends_of(old, above + body + below)


def _untested_notes(workflow: Workflow) -> list[str]:
    """What an untested export says of itself, and of the tests that it leaves as they are."""
    has_header = export_header.has_header(workflow.source.text)
    notes = ["It is untested, and its header says so." if has_header else "It is untested."]
    beside = scenarios_path(workflow.path)
    if beside.exists():
        notes.append(f"{WARNING}{files.shown(beside)} was not updated, so its tests may be stale.")
        try:
            notes += _kept_scenario_notes(
                check(workflow, [read_tests(beside)], CheckOptions()).outcomes
            )
        except LobsterError as error:
            notes.append(f"{WARNING}{error}")
    return notes


def _kept_scenario_notes(outcomes: Sequence[Outcome]) -> Iterator[str]:
    """A warning for each cause for which a scenario that the export leaves fails on the new text."""
    for first, *others in by_cause(each for each in outcomes if each.verdict.result == "failed"):
        more = f", with {len(others)} more" if others else ""
        yield (
            f'{WARNING}The kept scenario "{first.name}" fails{more}: '
            f"{first_sentence(first.verdict.detail)} `lobster-nb test` shows more."
        )
    for each in outcomes:
        if each.verdict.result == "not verified":
            reason = first_sentence(each.verdict.detail)
            yield f'The kept scenario "{each.name}" is not verified: {reason}'
