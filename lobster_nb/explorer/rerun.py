"""One rerun of the explored run: its plan, its tools, and the path that it took."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import cached_property, partial

from lobster_nb.checks.paths import TriedPath
from lobster_nb.engine.gates import Answer, Pause
from lobster_nb.errors import LobsterError, UnmockedError
from lobster_nb.explorer.faults import CallKey, Deviation, FaultInjector, Plan
from lobster_nb.explorer.report import ExploredPath
from lobster_nb.language import js
from lobster_nb.language.step_tree import ResultField, StepPath
from lobster_nb.runs.execution import Execution
from lobster_nb.runs.mocked import mocked_tools
from lobster_nb.tools.calls import Exchange, label_of
from lobster_nb.tools.clock import Clock
from lobster_nb.tools.machine import Machine
from lobster_nb.tools.mocked.mock_responder import MockRaised, MockResponder
from lobster_nb.tools.mocked.mocks import mock
from lobster_nb.tools.mocked.tools import MockedTools
from lobster_nb.tools.recorded import matchers
from lobster_nb.tools.recorded.call_format import StoredCall, store_call
from lobster_nb.tools.recorded.player import Player, Rules
from lobster_nb.tools.recorded.replay import Replay, secrets_in
from lobster_nb.tools.responder import Responder
from lobster_nb.tools.secrets import Redactor

A_DAY = timedelta(days=1)


@dataclass
class Rerun:
    """A plan that has been followed."""

    plan: Plan
    execution: Execution
    injector: FaultInjector
    second: Rerun | None = None  # the run after it, if it left something behind
    follows_files: bool = False  # it is a second run, and the first left files

    @cached_property
    def path(self) -> ExploredPath:
        """It is named by its answers and deviations, in the order in which they happened."""
        history, error = self.execution.history, self.execution.error
        redactor = self.execution.redactor()
        # An answer ranks before the call that follows it.
        events = [
            (d.calls_before, 0, _spell(d.pause, d.answer, redactor)) for d in history.decisions
        ]
        for name, value in self.plan.args.items():
            events.append((-1, 0, f"with {name} = {js.to_string(value)}"))
        positions = {id(exchange): index for index, exchange in enumerate(history.exchanges)}
        for deviation, exchange in self.injector.landed.items():
            events.append((positions[id(exchange)], 1, self._words_for(deviation, exchange)))
        for deviation, position in self.injector.forced.items():
            events.append((position, -1, f"{deviation.key.path[-1]} {deviation.words}"))
        if self.plan.is_second_run:
            events.append((-1, 0, "second run"))
        outcome = f"stops at {error.step}" if error and error.step else self.execution.status
        return ExploredPath(
            [text for *_, text in sorted(events, key=lambda event: event[:2])],
            [each.call for each in history.exchanges],
            self.execution.status,
            outcome,
            self.execution,
            not (self.plan.repeats_a_round or self.plan.is_forced),
        )

    @cached_property
    def tried(self) -> TriedPath:
        plan, execution = self.plan, self.execution
        return TriedPath(
            self.path.name,
            execution.history,
            execution.error,
            execution.findings,
            self.injector.refused,
            lacks_a_reply=isinstance(execution.error, UnmockedError | MockRaised),
            has_failure=plan.has_failure,
            changed=[each.key.path for each in plan.deviations if not each.is_failure],
            is_derived=plan.is_derived,
            is_forced=plan.is_forced,
            probe=plan.deviations[0].words if plan.is_probe else "",
            has_other_args=bool(plan.args),
        )

    @property
    def missed(self) -> list[Deviation]:
        """The deviations whose calls were never made."""
        made = {*self.injector.landed, *self.injector.forced}
        return [each for each in self.plan.deviations if each not in made]

    @property
    def route(self) -> object:
        """Equal for two reruns that go the same way."""
        history = self.execution.history
        statuses = [(path, step.status) for path, step in history.steps.items()]
        return self.plan.is_forced, *map(frozenset, (statuses, history.reached, history.skipped))

    def key_of(self, exchange: Exchange) -> CallKey:
        return self.injector.keys[id(exchange)]

    def has_several_kinds(self, path: StepPath) -> bool:
        """Whether the step has more than one kind of thing that can fail."""
        history = self.execution.history
        calls = [each.call for each in history.exchanges if each.path == path]
        kinds = {label_of(call) for call in calls}
        written = self.execution.program.text
        kinds = {kind if kind in written else kind.partition(" ")[0] for kind in kinds}  # not data
        is_real_too = any(each.path == path for each in history.real_commands)
        return len(kinds) + is_real_too > 1

    def can_change(self, exchange: Exchange) -> bool:
        """Only a call that reached the injector and succeeded can be made to go differently."""
        succeeded = exchange.reply is not None and not exchange.reply.exit_code
        return succeeded and not exchange.lost and id(exchange) in self.injector.keys

    def status_of(self, path: StepPath) -> str:
        return self.tried.status_of(path)

    def value_of(self, field: ResultField) -> js.Value:
        return self.tried.value_of(field)

    def _words_for(self, deviation: Deviation, exchange: Exchange) -> str:
        history = self.execution.history
        name = exchange.path[-1]
        if any(path[-1] == name and path < exchange.path for path in history.steps):
            name = "/".join(exchange.path)  # a sub-workflow uses the same id
        calls = [each for each in history.exchanges if each.path == exchange.path]
        calls = [each for each in calls if each.call.attempt == 1]
        label, what = label_of(exchange.call), ""
        # Where a step can fail in several ways, the name says what failed.
        if deviation.is_failure and label and (exchange.call.url or deviation.names_its_call):
            calls = [each for each in calls if label_of(each.call) == label]
            what = f" at {self.execution.redactor().text(label)}"
        number = next((n for n, each in enumerate(calls, 1) if each is exchange), 1)
        if number > 1 and not exchange.replaces_real:
            name = f"{name} (call {number})"
        return f"{name} {deviation.words}{what}"


def responder_factory(execution: Execution) -> Callable[[], Responder]:
    """Where reruns get their replies: the current mocks, or else the run's recorded calls.

    A replay uses up its calls, so each rerun needs a new one.
    """
    responder, options = execution.tools.responder, execution.options
    if options.real_steps:
        # The real steps are never called again, so their replies must serve on every path.
        made = [each for each in execution.history.exchanges if each.origin in ("real", "pinned")]
        calls = [StoredCall(**store_call(each, execution.redactor())) for each in made]
        mocks = mocks_of(execution)
        lasting = matchers.lasting(
            execution.program.text,
            runs_programs=bool(mocks.sandbox or mocks.allowed),
            mocked=(),
            own_steps=options.real_steps,
        )
        own = list(map(matchers.in_its_step, lasting))
        return Player(calls, Rules(own, "mocked"), mocks).refreshed
    if isinstance(responder, Replay):
        calls = list(responder.calls)
    elif isinstance(responder, MockResponder | Player) and not options.real:
        return responder.refreshed().refreshed
    elif execution.options.last:
        raise LobsterError(
            f"This real run ends at `{execution.options.last}`, so the calls of the later steps "
            "are unknown. Run it without `--to`."
        )
    elif execution.history.is_partial:
        raise LobsterError(
            "This run began in another process, so its calls are unknown. Run it again."
        )
    else:
        # A real run's calls are replayed in the form in which a scenario would store them.
        redactor, made = execution.redactor(), execution.history.exchanges
        calls = [StoredCall(**store_call(each, redactor)) for each in made if not each.nested]
    return Replay(calls).refreshed


def mocks_of(execution: Execution) -> MockResponder:
    """The mocks whose guards apply. A real or replayed run has none, so the default ones do."""
    responder = execution.tools.responder
    if isinstance(responder, Player) and not isinstance(responder, Replay):
        responder = responder.mocks
    if not isinstance(responder, MockResponder):
        responder = MockResponder(mock)
    return responder.refreshed()


def rerun_of(
    original: Execution,
    responder: FaultInjector,
    inner: Responder,
    machine: Machine,
    clock: Clock | None,
    args: Mapping[str, js.Value],
) -> Execution:
    """The same program with these args over its own, from the state that the original found."""
    tools, found, code = original.tools, original.history.state_found, None
    if isinstance(tools, MockedTools):
        found, code = tools.first_state | found, tools.box.code
    state = {entry: text for entry, text in found.items() if text is not None}
    env = secrets_in(inner.calls) if isinstance(inner, Replay) else original.options.env
    options = replace(
        original.options, real=False, real_steps=(), env=env, write=None, last=None, machine=machine
    )
    options = replace(options, args={**options.args, **args}, real_http=())
    open_tools = mocked_tools(original.program, options, responder, state, code=code, clock=clock)
    redactor = original.redactor()
    return Execution(
        original.program, options, open_tools, shared_redactor=redactor, amend=responder.amend
    )


def second_run_after(first: Execution, responder: FaultInjector) -> Execution:
    """The same program a day later, in the same box and with the state that the first left."""
    tools = first.tools
    assert isinstance(tools, MockedTools)
    tools.box.start_next_run()
    clock = type(tools.clock)(tools.clock.start + A_DAY)
    open_tools = partial(
        MockedTools, box=tools.box, responder=responder, state=tools.state_left(), clock=clock
    )
    return Execution(first.program, first.options, open_tools, shared_redactor=first.redactor())


def _spell(pause: Pause, answer: Answer, redactor: Redactor) -> str:
    if answer.kind == "respond":
        response = js.stringify(redactor.value(answer.response, pause.gate))
        return f"answer {pause.gate} with {js.cut(response, 60)}"
    return f"{answer.kind} {pause.gate}"
