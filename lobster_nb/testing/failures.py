"""Failed scenarios as a person needs them: each cause once, with its way out."""

from __future__ import annotations

import shlex
from collections.abc import Hashable, Iterable

from lobster_nb import files
from lobster_nb.errors import UnmockedError
from lobster_nb.testing.result import Outcome, Result


def by_cause(failures: Iterable[Outcome]) -> list[list[Outcome]]:
    """One edit fails every path that goes through its step, and is still only one thing to read."""
    groups: dict[Hashable, list[Outcome]] = {}
    for each in failures:
        groups.setdefault((each.file, _is_written_by_hand(each), _cause(each)), []).append(each)
    return list(groups.values())


def _cause(outcome: Outcome) -> str:
    """The error that cut the run short, or else the heading of the diff, which names its place."""
    _, detail, execution = outcome.verdict
    if execution and execution.error and (error := str(execution.error)) in detail:
        return error
    heading, is_diff, _ = detail.partition(":\n")
    # The diffs of a scenario that a person wrote name no step, so their headings say too little.
    return heading if is_diff and outcome.differs_from_snapshot else detail


def _is_written_by_hand(outcome: Outcome) -> bool:
    return outcome.scenario is not None and not outcome.scenario.generated


def way_out(outcome: Outcome, result: Result, update: str = "") -> str:
    """What to do about a failure. `update` is the way to store a change, if it is not the command.

    Beside a problem there is none: that must be repaired first, and no update would be written.
    """
    if result.problems:
        return ""
    if _is_written_by_hand(outcome):
        return f"If the change is meant, edit the scenario in {files.shown(outcome.file)}."
    command = f"lobster-nb test {shlex.quote(result.label)} --update"
    execution = outcome.verdict.execution
    if execution and isinstance(execution.error, UnmockedError) and not update:
        return (
            "If the call is meant, put its mock in a file, after `from lobster_nb import mock`, "
            f"and run `{command} --mocks FILE.py`."
        )
    if outcome.differs_from_snapshot or (outcome.scenario and execution):
        return f"If the change is meant, {update or f'run `{command}`'}."
    return ""
