"""What an export says about the files that were there before it."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from lobster_nb import files
from lobster_nb.errors import LobsterError
from lobster_nb.exporter import header
from lobster_nb.language.source import Source
from lobster_nb.language.yaml.document import read_document
from lobster_nb.runs.execution import Execution
from lobster_nb.scenarios.format import Scenario
from lobster_nb.scenarios.hand_written import Changes, ScenarioText
from lobster_nb.scenarios.replay import Case, replay_here

# The name of the run that this process last exported to each file. A file does not hold it.
_EXPORTED_BY: dict[Path, str | None] = {}


def change_lines(changes: Changes) -> Iterator[str]:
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
