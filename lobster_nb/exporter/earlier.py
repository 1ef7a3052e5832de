"""What an export says about the files that were there before it."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from lobster_nb import files
from lobster_nb.diffs import difference, with_line_ends_of
from lobster_nb.errors import LobsterError
from lobster_nb.exporter import header
from lobster_nb.language.source import Source, normalize
from lobster_nb.language.yaml.document import read_document
from lobster_nb.runs.execution import Execution
from lobster_nb.scenarios.format import Scenario
from lobster_nb.scenarios.hand_written import ScenarioChanges, ScenarioText
from lobster_nb.scenarios.replay import Case, replay_here
from lobster_nb.tools.real.tools import state_folder
from lobster_nb.tools.secrets import Redactor

# The name of the run that this process last exported to each file. A file does not hold it.
_EXPORTED_BY: dict[Path, str | None] = {}


def change_lines(changes: ScenarioChanges) -> Iterator[str]:
    groups = {"Added": changes.added, "Changed": changes.changed, "Removed": changes.removed}
    for verb, names in groups.items():
        if names:
            listed = ", ".join(f'"{name}"' for name in names)
            yield f"{verb}: {listed}."


def replay_warnings(scenarios: list[Scenario], source: Source, root: Path) -> Iterator[str]:
    """A warning for each of these kept scenarios that does not pass on the new text."""
    for scenario in scenarios:
        verdict = replay_here(Case(source, scenario, root))
        reason = _first_sentence(verdict.detail)
        if verdict.result == "failed":
            yield (
                f'Warning: the kept scenario "{scenario.name}" fails: {reason}. '
                "`lobster-nb test` shows more."
            )
        elif verdict.result == "not verified":
            yield f'The kept scenario "{scenario.name}" is not verified: {reason}.'


def _first_sentence(text: str) -> str:
    return re.split(r"\n|\. ", text)[0].rstrip(".:")


def replay_other_cases(
    scenarios: list[Scenario], source: Source, root: Path
) -> tuple[list[Execution], list[str]]:
    """The replays that pass on the new text, and a warning for each case that does not."""
    passed = []
    failed: dict[str, list[str]] = {}
    for scenario in scenarios:
        verdict = replay_here(Case(source, scenario, root))
        if verdict.result == "passed" and verdict.execution:
            passed.append(verdict.execution)
        elif verdict.result == "failed":
            failed.setdefault(scenario.case, []).append(scenario.name)
    notes = []
    for case, names in failed.items():
        subject, option = "the default case", "without `--case`"
        if case:
            subject, option = f"the case `{case}`", f"with `--case {case}`"
        listed = ", ".join(f'"{name}"' for name in names)
        notes.append(
            f"Warning: {subject} now fails: {listed}. To refresh it, set up its data and repeat "
            f"this {option}."
        )
    return passed, notes


def stale_warnings(beside: Path, workflow: Path, source: Source, root: Path) -> Iterator[str]:
    """What an untested export says of the scenario file that it leaves as it is."""
    if not beside.exists():
        return
    yield f"Warning: {files.shown(beside)} was not updated, so its scenarios may be stale."
    try:
        yield from replay_warnings(ScenarioText(beside, workflow).scenarios, source, root)
    except LobsterError as error:
        yield f"Warning: {error}"


def remember_export(path: Path, name: str | None) -> None:
    _EXPORTED_BY[path.resolve()] = name


def other_run_at(path: Path, name: str | None, body: str) -> str | None:
    """The name of another run, if this process exported it to this file with another text."""
    other = _EXPORTED_BY.get(path.resolve())
    if name and other != name and _exported_body(path) not in (None, body):
        return other
    return None


def holds_other_workflow(path: Path, body: str) -> bool:
    """Whether the file is an export that has no step's id in common with this text."""
    earlier = _exported_body(path)
    return earlier is not None and earlier != body and not _step_ids(earlier) & _step_ids(body)


def _exported_body(path: Path) -> str | None:
    with suppress(LobsterError):  # there may be no file, or one that is not text
        exported = header.split_header(files.read_text(path))
        if exported.is_ours:
            return exported.body
    return None


def _step_ids(body: str) -> set[str]:
    with suppress(LobsterError, KeyError):
        steps = read_document(body).fields["steps"].items
        return {str(step.fields["id"].value) for step in steps}
    return set()


# Exporting a loaded cell back to its own file, which stays in the form that its author gave it.
#
# Such a file has no header in which to keep a checksum, so two other places tell whether somebody
# has changed it. The cell's first line has the checksum of the file as it was loaded. An export
# cannot rewrite that line, so it leaves the checksum of what it wrote in the state folder. Losing
# that receipt is harmless: the next export that changes the file asks for `--overwrite`.


def checksum_of(text: str) -> str:
    """A file's checksum. Git may change its line ends, and that is nobody's edit."""
    return header.checksum(normalize(text))


def text_to_write(source: Source, path: Path, body: str, scenarios: str | None) -> str:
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


def check_unchanged(execution: Execution, path: Path, body: str) -> None:
    """Refuse to replace a cell's own file if that would lose a change that the cell lacks."""
    if not path.exists():
        return
    old = files.read_text(path)
    old_body = header.trimmed(header.split_header(old).body)
    known = execution.program.source.loaded_checksum, _last_written(execution, path)
    if old_body == body or checksum_of(old) in known:
        return
    redactor = Redactor()
    redactor.learn_text(old)
    # Secrets are hidden first, since the diff may cut a line in the middle of one.
    before, after = (redactor.text(execution.redactor().text(each)) for each in (old_body, body))
    label = files.shown(path)
    raise LobsterError(
        f"Nothing was exported: {label} has changed since this cell was loaded from it. Start "
        "from the new text with `%lobster load`, or make these changes to it with `--overwrite`:\n"
        + difference(before, after, labels=(label, "the cell"))
    )


def keep_receipt(execution: Execution, path: Path, text: str) -> None:
    """Note what was written to a cell's own file, so that its next export may replace it."""
    if header.is_own_file(execution.program.source, path):
        with suppress(LobsterError):  # the export itself has succeeded
            files.write_atomically({_receipt(execution, path): checksum_of(text)})


def _last_written(execution: Execution, path: Path) -> str | None:
    with suppress(LobsterError):
        return files.read_text(_receipt(execution, path))
    return None


def _receipt(execution: Execution, path: Path) -> Path:
    """One for each cell, so that what another cell exported counts as a change."""
    cell = str(path.resolve()), execution.options.name, execution.program.source.loaded_checksum
    return state_folder(os.environ) / "lobster-nb-exports" / header.checksum(repr(cell))
