"""The checks that can stop an export. None of them writes to the user's folders."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from lobster_nb import files, phrases
from lobster_nb.errors import LobsterError
from lobster_nb.exporter import earlier, header
from lobster_nb.language import js
from lobster_nb.language.source import Source
from lobster_nb.openclaw.versions import find_lobster
from lobster_nb.phrases import counted, first_few
from lobster_nb.runs.execution import Execution
from lobster_nb.scenarios.format import Scenario
from lobster_nb.scenarios.on_lobster import MAX_CALLS, replay_on_lobster, too_many_calls
from lobster_nb.scenarios.replay import Case, replay_here
from lobster_nb.scenarios.varying import Draft, places_of_wildcards
from lobster_nb.tools.recorded.stored_yaml import Block
from lobster_nb.tools.recorded.wildcards import ANY
from lobster_nb.tools.secrets.detection import EXEMPT_VARIABLE, is_weak
from lobster_nb.tools.secrets.redactor import KnownSecrets

# A scenario with more calls than this is long. The long ones share one limit on real Lobster.
_MANY_CALLS = 50
_SHARED_CALLS = 250
_SHOWN_PLACES = 8
# How the result of `check_on_lobster` starts if some scenario was not tried there.
NOT_VERIFIED = "Could not verify"


class Refusal(LobsterError):
    """An export that a check stopped. `test` reports the same `reasons` in its own words."""

    def __init__(self, message: str, reasons: list[str]) -> None:
        super().__init__(message)
        self.reasons = reasons


def as_list(reasons: list[str]) -> str:
    return "\n".join("- " + reason.replace("\n", "\n  ") for reason in dict.fromkeys(reasons))


def refuse_if_any(reasons: list[str]) -> None:
    """Stop the export if there are reasons, and list each once."""
    if reasons:
        listed = as_list(reasons)
        raise Refusal(
            f"Nothing was exported.\n{listed}\nPut that right, or pass `--untested`.", reasons
        )


def check_secrets(body: str, execution: Execution) -> None:
    """Refuse a text that spells out a secret: one of its own, or one that the run has met."""
    own = KnownSecrets()
    own.learn_program(execution.program)
    met = execution.redactor().known_in(body)
    # A password such as "postgres" is also an ordinary word, so it counts only in a secret's place.
    found = own.names | {value: name for value, name in met.items() if not is_weak(value)}
    for name in found.values():
        variable = name.upper()
        reason = (
            f"text holds the value of {name}. Set {variable} in the gateway's environment and read "
            f"`${variable}`, or pass it as an arg that has no default. If it is not secret, add its "
            f"name to {EXEMPT_VARIABLE}."
        )
        raise Refusal(f"Nothing was exported: the {reason}", [f"The {reason}"])


def check_replaceable(execution: Execution, path: Path, body: str) -> None:
    """Refuse to replace a file unless it is an export, or the cell's own, that nobody has edited."""
    if header.is_own_file(execution.program.source, path):
        earlier.check_unchanged(execution, path, body)
    elif os.path.exists(path) and not header.split_header(files.read_text(path)).is_ours:
        raise LobsterError(
            f"Nothing was exported: {files.shown(path)} was written or edited by someone else. "
            "See their changes with `%lobster load`, or replace the file with `--overwrite`."
        )


def replayed_case(source: Source, draft: Block, explored: Execution) -> Case:
    """What was explored is the cell. A replay of the draft shows that the file does the same.

    It is also a second run of the path. The draft gets wildcards for what does not stay the same.
    """
    first = Case(source, Scenario.model_validate(js.plain(draft)), explored.options.root)
    lasting = Draft(draft, first, explored)
    case = lasting.case
    verdict = replay_here(case)
    # Two quick runs may read the same second, which a later one will not.
    if verdict.result == "failed" or case.scenario.clock:
        with suppress(LobsterError):  # then the first verdict says what is wrong
            verdict = lasting.widen()
        case = lasting.case
    if verdict.detail:
        refuse_if_any([f'The file differs on "{case.scenario.name}": {verdict.detail}'])
    return case


def wildcard_notes(cases: list[Case]) -> Iterator[str]:
    """One note that says where the scenarios have wildcards, if they have any."""
    places = list(dict.fromkeys(p for case in cases for p in places_of_wildcards(case.scenario)))
    if places:
        listed = first_few(places, _SHOWN_PLACES)
        yield f"`{ANY}` stands for values that differ from run to run, in: {listed}."


def _within_time(cases: list[Case]) -> tuple[list[Case], list[str]]:
    """The cases that an export can wait for on real Lobster, and why not for each of the others."""
    chosen, reasons = [], []
    calls_left = _SHARED_CALLS
    for case in cases:
        calls = len(case.scenario.calls)
        if calls <= _MANY_CALLS:
            chosen.append(case)
        elif calls <= calls_left:
            chosen.append(case)
            calls_left -= calls
        elif calls > MAX_CALLS:
            reasons.append(too_many_calls(case))
        else:
            reasons.append(
                "their many calls would make the export too slow. Use `lobster-nb test --on lobster`"
            )
    return chosen, reasons


def check_on_lobster(cases: list[Case]) -> str:
    """Replay the cases on real Lobster, and say how many were verified.

    Only a difference stops the export. Lobster need not be installed.
    """
    try:
        lobster = find_lobster()
    except LobsterError as error:
        return f"{NOT_VERIFIED} it on Lobster. {error}"
    chosen, skipped = _within_time(cases)
    for index, verdict in enumerate(replay_on_lobster(chosen, lobster)):
        phrases.report(f"On real Lobster: scenario {index + 1} of {len(chosen)}")
        if verdict.result == "failed":
            name = chosen[index].scenario.name
            refuse_if_any([f'Lobster {lobster.version} differs on "{name}": {verdict.detail}'])
        if verdict.result == "not verified":
            skipped.append(verdict.detail.partition("\n")[0].rstrip("."))
    if skipped:
        share = f"{len(skipped)} of {len(cases)} scenarios"
        return f"{NOT_VERIFIED} {share} on Lobster {lobster.version}: {skipped[0]}."
    return f"{counted(len(cases), 'scenario')} verified on Lobster {lobster.version}."
