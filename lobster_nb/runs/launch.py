"""`run` and `resume`: from a source and options to a run, and from a token back to its run."""

from __future__ import annotations

import os
from collections import ChainMap
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lobster_nb import defaults, files
from lobster_nb.engine.gates import Answer
from lobster_nb.engine.stages import BUILT_IN
from lobster_nb.errors import LobsterError, RequestError, require_posix, within_limits
from lobster_nb.files import source_of
from lobster_nb.language import js
from lobster_nb.language.program import Program, load_program
from lobster_nb.language.source import Source
from lobster_nb.phrases import did_you_mean
from lobster_nb.runs.children import tree_of
from lobster_nb.runs.execution import Execution, NotStarted, Snapshot
from lobster_nb.runs.inputs import inputs_of
from lobster_nb.runs.options import (
    Limits,
    RunOptions,
    approval,
    check_answers,
    step_named,
    with_checked_stop,
)
from lobster_nb.runs.pending import tokens
from lobster_nb.runs.run import WAITING_RUNS, Driver, Run
from lobster_nb.tools.real.tools import RealTools
from lobster_nb.tools.responder import OpenTools, Recipe
from lobster_nb.tools.values import to_value

if TYPE_CHECKING:
    from lobster_nb.runs.earlier import Pins
    from lobster_nb.tools.mocked.mocks import Mocks
    from lobster_nb.tools.recorded.call_format import StoredCall
    from lobster_nb.tools.recorded.recording import Recording


# Mocks, recordings and stored gates are imported where they are needed. A plain real run needs none
# of them, and the command's start-up time is mostly imports.


def prepare(target: Source | Path, options: RunOptions) -> Run:
    """A run that has not started. If the source or an option is wrong, it has already failed."""
    source = target
    try:
        if isinstance(source, Path):
            source = files.read_workflow(source)
        with within_limits():
            return _ready_run(load_program(source, BUILT_IN), options)
    except LobsterError as error:
        if isinstance(source, Path):
            source = Source("", files.shown(source), path=source)
        known = RunOptions(name=options.name, root=options.root, real=options.real)
        known = replace(known, mocks=options.mocks, mocks_name=options.mocks_name)
        return Driver(NotStarted(source, known, error)).run


def _ready_run(program: Program, given: RunOptions) -> Run:
    require_posix()
    options, snapshot = with_checked_stop(program, given.checked()), Snapshot()
    lobsters_pins = None
    fetched: Sequence[StoredCall] = ()
    if isinstance(options.pin, Path) and options.pin.suffix.lower() == ".json":
        from lobster_nb.runs.earlier import from_lobsters_pause

        options, lobsters_pins = from_lobsters_pause(options.pin, program, options)
    elif isinstance(options.pin, Path):
        from lobster_nb.runs.real_http import saved_in

        if fetched := saved_in(options.pin):
            options = replace(options, pin=None)
    inputs = inputs_of(program, options)  # with the real variables, as a real run had them
    warnings: list[str] = []
    recorder = None
    after_stop: Callable[[Execution], None] | None = None
    if options.replay:
        from lobster_nb.runs.recorded_runs import check_replay, replay_warnings
        from lobster_nb.tools.recorded.recording import read_recording

        recording = read_recording(options.replay)
        options, open_tools = _replaying(recording, program, options)
        warnings += replay_warnings(recording, inputs)
        after_stop = partial(check_replay, recording=recording)
    elif options.pin is not None:
        from lobster_nb.runs.earlier import pins_from

        pins = lobsters_pins or pins_from(program, options, inputs)
        warnings += pins.warnings
        options = replace(options, pin=None, env=pins.stand_ins())  # and let the earlier run go
        options, open_tools = _tools_for(program, options, pins)
    else:
        options, open_tools = _tools_for(program, options, fetched=fetched)
    first = step_named(program, options.reuse[1], "--from") if options.reuse else ""
    if options.reuse:
        from lobster_nb.runs.earlier import reuse_results

        options, snapshot = reuse_results(program, options, inputs)
    check_answers(program, options, _positions_of_real_steps(program, options))
    if options.record:
        from lobster_nb.runs.recorded_runs import Recorder

        recorder = Recorder.starting(options.record)
    snapshot = replace(snapshot, warnings=[*snapshot.warnings, *warnings], inputs=inputs)
    execution = Execution(program, options, open_tools, snapshot)
    if _has_requests(options, fetched):
        from lobster_nb.runs import real_http

        real_http.hold_back(execution, first)
        after_stop = real_http.note_stop
    return Driver(execution, recorder=recorder, after_stop=after_stop).run


def _has_requests(options: RunOptions, fetched: Sequence[StoredCall]) -> bool:
    """Whether the run has `--real-http`, or the replies that an earlier one has kept."""
    if options.real or options.replay:
        return False
    from lobster_nb.tools.mocked.mocks import chosen_mocks

    earlier = chosen_mocks(options.mocks)._fetched.get(options.cell)
    return bool(options.real_http or fetched or (earlier and earlier.calls))


def _tools_for(
    program: Program,
    options: RunOptions,
    pins: Pins | None = None,
    fetched: Sequence[StoredCall] = (),
) -> tuple[RunOptions, OpenTools]:
    """The tools, and the options with the machine that goes with them."""
    if options.real and options.mocks is None:
        return options, partial(RealTools, root=options.root)
    from lobster_nb.runs.mocked import machine_for, mocked_tools
    from lobster_nb.runs.needed_mocks import MissingMocks
    from lobster_nb.tools.mocked.mock_responder import MockResponder, Setting
    from lobster_nb.tools.mocked.mocks import chosen_mocks

    mocks = chosen_mocks(options.mocks)
    needs_import = options.lacks_mock and options.mocks is None
    missing = MissingMocks(program, options)
    setting = Setting(
        options.mocks_name or "mock",
        needs_import,
        missing.reply_for,
        missing.besides,
        has_real_flag=options.has_real_flag,
    )
    responder = MockResponder(mocks, setting=setting).refreshed()
    responder = pins.with_sandbox(responder) if pins else responder
    has_requests = _has_requests(options, fetched)
    if has_requests and not (responder.sandbox or responder.allowed):
        responder = replace(responder, sandbox=Recipe({}, ""))
    if options.real and responder.sandbox:
        raise RequestError(
            "These mocks have a sandbox, and `--real` asks for real files. Leave out one of them."
        )
    if responder.needs_sandbox and (options.real or not (responder.sandbox or responder.allowed)):
        raise RequestError(
            "`mock.http` needs `mock.sandbox()`, in which the programs that make requests can "
            f"run. Add:\n{setting.line('sandbox()')}"
        )
    if options.real:  # a real variable wins, since real tools need it
        unset = {name: text for name, text in responder.env.items() if name not in os.environ}
        options = replace(options, env=unset)
    else:
        options = replace(options, machine=machine_for(options.root, responder))
    if has_requests:
        from lobster_nb.runs.real_http import requests_for

        responder = replace(responder, requests=requests_for(program, options, responder, fetched))
    state = mocks._state_for(options.cell, goes_on=options.keeps_state)
    if pins is None:
        return options, mocked_tools(program, options, responder, state)
    from lobster_nb.runs.earlier import pinned

    # A copy of the state, so that every run starts from what the real one found.
    state = ChainMap(dict(pins.state), state)
    return options, mocked_tools(program, options, pinned(pins, responder), state)


def _positions_of_real_steps(program: Program, options: RunOptions) -> list[int]:
    """The index of each top-level step that is or holds one."""
    nodes = tree_of(program, options).nodes.values() if options.real_steps else ()
    known = [node.path[-1] for node in nodes]
    for name in options.real_steps:
        if name not in known:
            raise RequestError(f"`--real-step` names no step `{name}`.{did_you_mean(name, known)}")
    return [node.index for node in nodes if node.path[-1] in options.real_steps]


def _replaying(
    recording: Recording, program: Program, options: RunOptions
) -> tuple[RunOptions, OpenTools]:
    from lobster_nb.runs.mocked import mocked_tools
    from lobster_nb.tools.machine import Machine
    from lobster_nb.tools.recorded.call_format import read_entries
    from lobster_nb.tools.recorded.replay import Replay, secrets_in

    replay, state = Replay(recording.calls), read_entries(recording.state)
    options = replace(
        options, env=secrets_in(recording.calls), machine=Machine.here(options.root, os.environ)
    )
    return options, mocked_tools(program, options, replay, state)


def find_gate(token: str | None = None, approval_id: str | None = None) -> tuple[Run, str]:
    """The run that waits at a gate, from this process or from the store, and the gate's token.

    As in Lobster, an id wins over a token that is given beside it.
    """
    from lobster_nb.runs.pending.store import ALREADY_ANSWERED, GateStore

    if approval_id:
        token = None
        if not tokens.APPROVAL_ID.fullmatch(approval_id):
            raise RequestError(
                "An approval id is 8 hexadecimal digits. `lobster-nb pending` lists them."
            )
    else:
        approval_id = tokens.approval_id(token or "")
    waiting = WAITING_RUNS.get(approval_id)
    waiting_token = waiting and waiting.token
    if waiting and waiting_token and token in (None, waiting_token):
        return waiting.run, waiting_token
    if token and not tokens.is_stored(token):
        raise LobsterError(
            f"{ALREADY_ANSWERED} A run with mocks can be resumed only in the process that began it."
        )
    stored, execution = GateStore().open(approval_id, token)
    execution.inputs = inputs_of(execution.program, execution.options)
    recorder = None
    if stored.recording:
        from lobster_nb.runs.recorded_runs import Recorder

        recorder = Recorder(stored.recording, is_resumed=True)
    return Driver(execution, stored.token, recorder=recorder).run, stored.token


@within_limits()
def run(
    source: str | Path,
    *,
    args: Mapping[str, Any] | None = None,
    mocks: Mocks | None = None,
    real: bool = False,
    real_steps: Sequence[str] = (),
    real_http: Sequence[str] = (),
    answers: Mapping[Any, Any] | None = None,
    cwd: str | Path | None = None,
    timeout_ms: int | None = defaults.TIMEOUT_MS,
    max_stdout_bytes: int | None = defaults.MAX_STDOUT_BYTES,
) -> Run:
    """Run a workflow or an inline pipeline, up to its end or its first unanswered gate.

    Tools are mocked unless `real` is true; then only those in `mocks` are. With `real_steps`, only
    those steps are real. `real_http` names requests, each as "METHOD URL", that a sandbox really
    sends. `answers` maps a gate to "approve", "reject" or a response.
    A failure raises `LobsterError`, which has the `.run`.
    """
    options = RunOptions(
        args=js.coalesce(args, {}),
        mocks=mocks,
        real=real,
        real_steps=[real_steps] if isinstance(real_steps, str) else list(real_steps),
        real_http=[real_http] if isinstance(real_http, str) else list(real_http),
        answers=js.coalesce(answers, {}),
        cwd=cwd,
        limits=Limits(timeout_ms, max_stdout_bytes),
    )
    driver = Driver.of(prepare(source_of(source), options))
    driver.start()
    driver.print_new_warnings()
    return driver.raise_if_failed()


@within_limits()
def resume(token: str, *, approve: bool | None = None, response: object = None) -> Run:
    """Answer the gate that a token names. A real run's gate may come from another process."""
    if isinstance(approve, bool) and response is None:
        answer = approval(approve)
    elif approve is None and response is not None:
        answer = Answer("respond", to_value(response, "The response"))
    else:
        raise RequestError("Give either `approve` as true or false, or a `response`.")
    waiting, token = find_gate(token)
    Driver.of(waiting).answer(token, answer)
    return Driver.of(waiting).raise_if_failed()
