"""The cases in a scenario file of versions 1 to 4, which held each path with its own inputs."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from functools import partial

from lobster_nb.language import js
from lobster_nb.scenarios.format import DEFAULT_CASE, Scenario
from lobster_nb.scenarios.replies import Served, replies_of
from lobster_nb.scenarios.shared_blocks import FAILED, INHERITED
from lobster_nb.tools.calls import label_of
from lobster_nb.tools.recorded.call_format import StoredCall
from lobster_nb.tools.recorded.player import words_of_each
from lobster_nb.tools.recorded.replay import secrets_in
from lobster_nb.tools.recorded.stored_yaml import Block
from lobster_nb.tools.secrets import PLACEHOLDER
from lobster_nb.tools.secrets.detection import STAND_IN


def by_case(scenarios: Sequence[Scenario]) -> dict[str, list[Scenario]]:
    """The default case had no name, so a case that was called `default` needs another."""
    groups: dict[str, list[Scenario]] = {}
    for scenario in scenarios:
        groups.setdefault(scenario.case, []).append(scenario)
    names = {"": DEFAULT_CASE, DEFAULT_CASE: f"{DEFAULT_CASE}-2"} if "" in groups else {}
    return {names.get(name, name): each for name, each in groups.items()}


def case_of(name: str, scenarios: Sequence[Scenario]) -> Block:
    """The inputs that these scenarios share. The first is the path that has the usual replies."""
    first = scenarios[0]
    given = first.model_dump(exclude_defaults=True, include=set(INHERITED))
    case = Block(name=name, **{key: given[key] for key in INHERITED if key in given})
    if first.sandbox:
        case["sandbox"] = first.sandbox.model_dump(exclude_defaults=True)
    if clock := next((each.clock for each in scenarios if each.clock), None):
        case["clock"] = clock
    if state := {key: text for each in scenarios[::-1] for key, text in each.state.items()}:
        case["state"] = state
    if steps := sorted({step for each in scenarios for step in each.mocked_steps}):
        case["mocked_steps"] = steps
    calls = [[call for call in each.calls if not _was_made_to_fail(call)] for each in scenarios]
    env = {**secrets_in([call for path in calls for call in path]), **first.env}
    if env:
        case["env"] = {
            key: STAND_IN + key if PLACEHOLDER.fullmatch(value) else value
            for key, value in env.items()
        }
    responses = (answer for each in scenarios[::-1] for answer in each.answers[::-1])
    if answers := {each.gate: each.response for each in responses if each.answer == "respond"}:
        case["answers"] = answers
    if first.guards is None:  # before version 4, each call said whether it was guarded
        guarded = (call for path in calls for call in path if call.guarded)
        if guards := {key: True for call in guarded if (key := _guard_key(call))}:
            case["guards"] = guards
    served = [
        [
            Served(each.call, each.reply, _details_of(each), partial(_as_stored, each))
            for each in path
        ]
        for path in calls
    ]
    case["replies"] = replies_of(served, words_of_each(first.mocked), steps)
    return case


def _was_made_to_fail(call: StoredCall) -> bool:
    return call.replaces_real or FAILED["stderr"] in (call.stderr, call.stdout)


def _guard_key(call: StoredCall) -> str:
    if call.http:
        return f"http {call.http.partition('?')[0]}"
    if call.tool:
        return f"tool {call.tool} {call.action}"
    return f"command {label_of(call.call)}" if call.command else f"step {call.step}"


def _details_of(call: StoredCall) -> Hashable:
    return call.status, js.stringify(call.headers), call.failure, call.unfinished


def _as_stored(call: StoredCall) -> Block:
    names = [name for name in type(call).model_fields if name in call.model_fields_set]
    return Block({"json" if name == "value" else name: getattr(call, name) for name in names})
