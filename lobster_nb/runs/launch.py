"""From a source and the user's options to a run that is ready to start, and back from a token."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

from lobster_nb import files
from lobster_nb.engine.gates import Answer
from lobster_nb.engine.stages import BUILT_IN
from lobster_nb.errors import LobsterError, RequestError, require_posix
from lobster_nb.language import js
from lobster_nb.language.program import Program, load_program
from lobster_nb.language.source import Source
from lobster_nb.phrases import did_you_mean
from lobster_nb.runs.driver import STORED_GATES, UNSTORED_GATES, Driver
from lobster_nb.runs.execution import Execution
from lobster_nb.runs.options import MAX_STDOUT_BYTES, TIMEOUT_MS, Limits, Setup, folder_inside
from lobster_nb.runs.pending import tokens
from lobster_nb.tools.values import to_value

if TYPE_CHECKING:
    from lobster_nb.tools.mocked.mocks import Mocks


@dataclass(frozen=True)
class Options:
    name: str | None = None
    args: object = None
    mocks: Mocks | None = None
    real: bool = False
    answers: object = None
    root: Path = field(default_factory=files.working_folder)
    cwd: str | Path | None = None
    timeout_ms: object = TIMEOUT_MS
    max_stdout_bytes: object = MAX_STDOUT_BYTES
    record: Path | None = None
    replay: Path | None = None
    reuse: tuple[Driver, str] | None = None  # an earlier run, and the first step to run again
    write: Callable[[str], object] | None = None


def prepare(source: Source | Path, options: Options) -> Driver:
    """A driver that has not started. If the source or an option is wrong, it has already failed."""
    label = source.label if isinstance(source, Source) else files.shown(source)
    known = source if isinstance(source, Source) else Source("", label, path=source)
    try:
        known = files.read_workflow(source) if isinstance(source, Path) else source
        execution = Execution(load_program(known, BUILT_IN), _setup(options))
        driver = Driver(execution, options.name)
        driver.answers = _checked_answers(execution.program, options)
        if options.reuse:
            from lobster_nb.runs.reuse import reuse_results

            reuse_results(driver, *options.reuse)
        if options.record:
            _record_to(options.record, execution, driver)
    except LobsterError as error:
        blank = Setup(options.root, options.root, real=options.real)
        driver = Driver(Execution(Program(known, known.text, {}), blank), options.name)
        driver.execution.fail(error)
    return driver


def _mapping(given: object, what: str) -> dict[str, js.Value]:
    value = to_value({} if given is None else given, what)
    if not isinstance(value, dict):
        raise RequestError(f"{what} should be a mapping of names to values.")
    return value


def _setup(options: Options) -> Setup:
    require_posix()
    limits = Limits.of(options.timeout_ms, options.max_stdout_bytes)
    cwd, args = folder_inside(options.root, options.cwd), _mapping(options.args, "The args")
    setup = Setup(options.root, cwd, args, limits, options.real, write=options.write)
    if options.record and not options.real:
        raise RequestError("`--record` saves the calls of real tools. Add `--real`.")
    if options.replay:
        return _replaying(setup, options.replay, options)
    if options.real and options.mocks is None:
        return setup
    from lobster_nb.tools.mocked.mocks import MockResponder, Mocks, mock

    if not isinstance(mocks := mock if options.mocks is None else options.mocks, Mocks):
        raise RequestError(f"The mocks should be a `Mocks`, not a {type(mocks).__name__}.")
    responder = MockResponder(mocks).refreshed()
    return replace(setup, responder=responder, state=responder.state)


def _replaying(setup: Setup, path: Path, options: Options) -> Setup:
    from lobster_nb.tools.recorded.call_format import read_entries
    from lobster_nb.tools.recorded.recording import Replay, read_recording

    if options.real or options.mocks is not None:
        raise RequestError("`--replay` serves every call itself. Leave out `--real` and `--mocks`.")
    recording = read_recording(path)
    replay = Replay(recording.calls)
    return replace(setup, responder=replay, state=read_entries(recording.state), env=replay.secrets)


def _record_to(path: Path, execution: Execution, driver: Driver) -> None:
    from lobster_nb.tools.recorded.recording import check_replaceable, write_recording

    def write() -> None:
        try:
            write_recording(path, execution.journal, execution.redactor())
        except LobsterError as error:  # the run itself is sound, and may be waiting at a gate
            execution.warnings.add(f"The recording was not saved. {error}")

    check_replaceable(path)
    driver.after_stop.append(write)


def _checked_answers(program: Program, options: Options) -> dict[str, js.Value]:
    answers, gate_ids = _mapping(options.answers, "The answers"), program.gate_ids
    for gate, given in answers.items():
        if gate not in gate_ids:
            known = f"Its gates are {', '.join(gate_ids)}." if gate_ids else "It has no gates."
            raise RequestError(f"There is no gate `{gate}`.{did_you_mean(gate, gate_ids)} {known}")
        approves = given is True or given == "approve"
        if gate_ids[gate] == "approval" and not (approves or given is False or given == "reject"):
            raise RequestError(
                f"Gate `{gate}` takes `approve` or `reject`, not {js.stringify(given)}."
            )
        if gate_ids[gate] == "approval" and approves and options.real:
            raise RequestError(
                f"With real tools, `{gate}` cannot be approved in advance, so nothing was run. "
                "Leave the answer out, and approve once you have seen the gate."
            )
    return answers


def start(driver: Driver) -> Driver:
    if driver.execution.error is None:
        driver.start()
    return driver


def find_gate(token: str | None = None, approval_id: str | None = None) -> tuple[Driver, str]:
    """The run that waits at a gate, from this process or from the store, and the gate's token."""
    from lobster_nb.runs.pending.store import ALREADY_ANSWERED, GateStore

    if approval_id:
        token = None
        if not tokens.APPROVAL_ID.fullmatch(approval_id):
            raise RequestError(
                "An approval id is 8 hexadecimal digits. `lobster-nb pending` lists them."
            )
    key = approval_id or tokens.approval_id(token or "")
    driver = UNSTORED_GATES.get(key) or STORED_GATES.get(key)
    if driver and (open_token := driver.token) and token in (None, open_token):
        return driver, open_token
    if token and not tokens.is_stored(token):
        raise LobsterError(
            f"{ALREADY_ANSWERED} A run with mocks can be resumed only in the process that began it."
        )
    record, execution = GateStore().open(key, token)
    driver = Driver(execution, record.name)
    driver.hold(record.token)
    return driver, record.token


def answer_of(approve: object, response: object, has_response: bool, by: str) -> Answer:
    if has_response == (approve is not None) or not isinstance(approve, bool | None):
        raise RequestError("Give either `approve` as true or false, or a `response`.")
    if has_response:
        return Answer("respond", to_value(response, "The response"))
    return Answer("approve" if approve else "reject", by=by)


def with_limits(driver: Driver, limits: Mapping[str, object]) -> None:
    """Set the limits of the calls from here on."""
    execution = driver.execution
    merged = execution.setup.limits._asdict() | dict(limits)
    execution.setup = replace(execution.setup, limits=Limits.of(**merged))
