"""One rerun of the explored run: its plan, its tools, and the path that it took."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from lobster_nb.engine.gates import Answer, Pause
from lobster_nb.errors import LobsterError
from lobster_nb.explorer.faults import CallKey, Change, FaultInjector
from lobster_nb.explorer.report import ExploredPath
from lobster_nb.language import js
from lobster_nb.runs.execution import Execution
from lobster_nb.tools.mocked.mock_responder import MockResponder
from lobster_nb.tools.mocked.tools import MockedTools
from lobster_nb.tools.recorded.call_format import StoredCall, store_call
from lobster_nb.tools.recorded.recording import Replay
from lobster_nb.tools.responder import Responder
from lobster_nb.tools.sandbox.choice import workplace_for


class Plan(NamedTuple):
    """What to do in one rerun: the first answers to give, and the calls to tamper with."""

    answers: tuple[Answer, ...] = ()
    # A call's output is changed by its function. With None, the call fails.
    targets: Mapping[CallKey, Change | None] = {}
    probe: str = ""  # what is done to an output, if this run is no path but a probe
    # Set if the same call site fails on an earlier path. This one then needs no scenario.
    repeats_another: bool = False


def responder_factory(execution: Execution) -> Callable[[], Responder]:
    """Where reruns get their replies: the current mocks, or else the run's recorded calls.

    A replay uses up its calls, so each rerun needs a new one.
    """
    responder = execution.tools.responder
    if isinstance(responder, MockResponder) and not execution.options.real:
        current = responder.refreshed()
        return lambda: current
    if isinstance(responder, Replay):
        calls = responder.calls
    elif execution.history.is_partial:
        raise LobsterError(
            "This run began in another process, so its calls are unknown. Run it again."
        )
    else:
        # A real run's calls are replayed in the form in which a scenario would store them.
        redactor, made = execution.redactor(), execution.history.exchanges
        calls = [StoredCall(**store_call(each, redactor)) for each in made if not each.nested]
    return lambda: Replay(calls)


def rerun_of(original: Execution, responder: Responder, inner: Responder) -> Execution:
    """The same program with the same args, starting from the state that the original found."""
    tools, found, clock = original.tools, original.history.state_found, None
    if isinstance(tools, MockedTools):
        found, clock = tools.state | found, tools.clock
    open_tools = partial(
        MockedTools,
        root=original.options.root,
        responder=responder,
        state={entry: text for entry, text in found.items() if text is not None},
        workplace=workplace_for(responder, original.program, original.options.root, is_a_test=True),
        clock=clock,
    )
    env = {}
    if isinstance(inner, Replay):
        env = inner.secrets
    options = replace(original.options, real=False, env=env, write=None)
    return Execution(original.program, options, open_tools)


def describe_path(execution: Execution, plan: Plan, responder: FaultInjector) -> ExploredPath:
    """Name a rerun by its answers and faults, in the order in which they happened."""
    exchanges = execution.history.exchanges
    # An event is (calls before it, rank, text). An answer ranks before the call that follows it.
    events = [
        (decision.calls_before, 0, _spell(decision.pause, decision.answer))
        for decision in execution.history.decisions
    ]
    for key in plan.targets:
        same_step = [each for each in exchanges if each.path == key.path and each.call.attempt == 1]
        for index, exchange in enumerate(exchanges):
            if responder.keys.get(id(exchange)) == key:
                position = next((n for n, each in enumerate(same_step, 1) if each is exchange), 1)
                name = key.path[-1]
                if position > 1:
                    name += f" (call {position})"
                events.append((index, 1, f"{name} {plan.probe or 'fails'}"))
                break
    error = execution.error
    outcome: str = execution.status
    if error and error.step:
        outcome = f"stops at {error.step}"
    decisions = [text for *_, text in sorted(events, key=lambda event: event[:2])]
    calls = [each.call for each in exchanges]
    return ExploredPath(
        decisions, calls, execution.status, outcome, execution, plan.repeats_another
    )


def _spell(pause: Pause, answer: Answer) -> str:
    if answer.kind == "respond":
        return f"answer {pause.gate} with {js.cut(js.stringify(answer.response), 60)}"
    return f"{answer.kind} {pause.gate}"
