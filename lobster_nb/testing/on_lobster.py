"""Verifying the paths of a case on real Lobster, which plays each as a scenario of its own."""

from __future__ import annotations

import shlex
from collections.abc import Sequence

from lobster_nb import phrases
from lobster_nb.errors import LobsterError
from lobster_nb.explorer.rerun import A_DAY, Rerun
from lobster_nb.language import js
from lobster_nb.phrases import counted, first_sentence
from lobster_nb.scenarios.events import (
    BOX,
    CALL_KEYS,
    FOLDER,
    HOME,
    TEMPORARY,
    VARIES,
    Event,
    in_order_of,
    with_texts,
)
from lobster_nb.scenarios.format import Scenario, Start
from lobster_nb.scenarios.on_lobster import MAX_CALLS, replay_on_lobster, too_many_calls
from lobster_nb.scenarios.replay import PlacedScenario
from lobster_nb.testing.searching import CaseSearch
from lobster_nb.tools.recorded.call_format import store_entries
from lobster_nb.tools.recorded.replay import store_calls
from lobster_nb.tools.recorded.wildcards import ANY
from lobster_nb.versions import Lobster

# A scenario with more calls than this is long. The long ones share one limit on real Lobster.
_MANY_CALLS = 50
_SHARED_CALLS = 250


def scenario_of(
    name: str, searched: CaseSearch, rerun: Rerun, patterns: Sequence[Event]
) -> Scenario:
    """A path that has passed, with the requests of its snapshot and the replies that it got."""
    execution, case = rerun.execution, searched.case
    actual = searched.events_of(rerun)
    # The patterns are put in this run's order, with a wildcard for each place of ours.
    ordered = dict(zip(map(id, in_order_of(patterns, actual)), patterns, strict=False))
    events = [with_texts(ordered.get(id(each), each), _with_any_place) for each in actual]
    requests = iter(each for each in events if each.keys().isdisjoint(("status", "gate", "file")))
    calls = []
    for stored in store_calls(execution.history, execution.redactor())["calls"]:
        if not stored.get("unfinished"):
            request = next(requests)
            if "\0" in stored.get("stdin", "") or "\ufffd" in stored.get("stdin", ""):
                request["stdin"] = stored["stdin"]
            stored = {key: value for key, value in stored.items() if key not in CALL_KEYS} | request
        calls.append(stored)
    gates = [each for each in events if "gate" in each]
    answers = []
    for (_, answer, _), gate in zip(execution.history.decisions, gates, strict=True):
        shows = {key: gate[key] for key in ("items", "preview") if key in gate}
        given = {"answer": answer.kind, "response": answer.response, "by": answer.by}
        answers.append({"gate": gate["gate"], "prompt": gate["prompt"], "shows": shows, **given})
    start = {key: getattr(case, key) for key in Start.model_fields}
    if rerun.plan.is_second_run:
        start["state"] = store_entries(execution.history.initial_state, execution.redactor())
        start["clock"] = (searched.search.machine.clock + A_DAY).isoformat()
    start["args"] = {**case.args, **rerun.plan.args}
    responder = searched.search.original.tools.responder
    if responder and (case.sandbox or case.allow):  # a real run has none
        start["mocked"] = sorted(map(shlex.join, responder.prefixes))
    expect = {**events[-1], **_files_at_the_end(events)}
    fields = {**start, "name": name, "answers": answers, "calls": calls, "expect": expect}
    return Scenario.model_validate(fields)


def _with_any_place(text: str) -> str:
    for place in (FOLDER, HOME, TEMPORARY, BOX):
        text = text.replace(place, ANY)
    return text


def _files_at_the_end(events: Sequence[Event]) -> dict[str, js.Value]:
    last = {each["file"]: each for each in events if "file" in each and each["file"][-1] != "/"}
    last = {name: each for name, each in last.items() if each["change"] != "as at the start"}
    texts = {
        name: each["text"] for name, each in last.items() if each.get("text", VARIES) != VARIES
    }
    return {"files": {name: each["change"] for name, each in last.items()}, "contents": texts}


def verified(
    scenarios: list[PlacedScenario], lobster: Lobster, which: str = ""
) -> tuple[str, bool]:
    """What to say of these on real Lobster, and whether any was left out. A difference is raised."""
    name = f"Lobster {lobster.version}"
    chosen, skipped = _within_time(scenarios)
    for index, verdict in enumerate(replay_on_lobster(chosen, lobster)):
        phrases.report(f"On real Lobster: scenario {index + 1} of {len(chosen)}")
        if verdict.result == "failed":
            raise LobsterError(
                f'{name} differs on "{chosen[index].scenario.name}": {verdict.detail}'
            )
        if verdict.result == "not verified":
            skipped.append(_in_one_line(verdict.detail))
    if skipped:
        return (
            f"Could not verify {len(skipped)} of {len(scenarios)} scenarios on {name}: {skipped[0]}.",
            True,
        )
    return f"{which or counted(len(scenarios), 'scenario')} verified on {name}.", False


def _in_one_line(reason: str) -> str:
    """A first line that leads on to others, as "Add:" does, cannot stand without them."""
    line = reason.partition("\n")[0]
    return (first_sentence(line) if line.endswith(":") else line).rstrip(".")


def _within_time(scenarios: list[PlacedScenario]) -> tuple[list[PlacedScenario], list[str]]:
    """Those that an export can wait for on real Lobster, and why not for each of the others."""
    chosen, reasons = [], []
    calls_left = _SHARED_CALLS
    for placed in scenarios:
        calls = len(placed.scenario.calls)
        if calls <= _MANY_CALLS:
            chosen.append(placed)
        elif calls <= calls_left:
            chosen.append(placed)
            calls_left -= calls
        elif calls > MAX_CALLS:
            reasons.append(too_many_calls(placed))
        else:
            reasons.append(
                "their many calls would make the export too slow. Use `lobster-nb test --on lobster`"
            )
    return chosen, reasons
