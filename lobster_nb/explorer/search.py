"""Trying every path of a run against its mocks, or against its own recorded calls."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import NamedTuple

from lobster_nb import progress
from lobster_nb.defaults import MAX_PATHS
from lobster_nb.engine.gates import Answer, Pause, needs_approver
from lobster_nb.errors import LobsterError, RequestError, UnmockedError
from lobster_nb.explorer.faults import CallKey, Change, FaultInjector, emptied, quoted
from lobster_nb.explorer.input_samples import responses_for
from lobster_nb.explorer.report import ExploredPath, Report, brief
from lobster_nb.language import js
from lobster_nb.language.references import REFERENCE
from lobster_nb.phrases import counted
from lobster_nb.runs.execution import Execution, NotStarted
from lobster_nb.runs.run import Run, state_of
from lobster_nb.tools.calls import Exchange
from lobster_nb.tools.mocked.mock_responder import MockRaised, MockResponder
from lobster_nb.tools.mocked.tools import MockedTools
from lobster_nb.tools.recorded.call_format import StoredCall, store_call
from lobster_nb.tools.recorded.recording import Replay
from lobster_nb.tools.responder import Responder

_PROBES = {"is empty": emptied, "holds a quote": quoted}


class _Plan(NamedTuple):
    answers: tuple[Answer, ...] = ()
    targets: Mapping[CallKey, Change | None] = {}
    probe: str = ""  # what is done to an output, if this run is no path but a probe
    repeats_another: bool = False


def explore(run: Run, *, max_paths: int = MAX_PATHS) -> Report:
    """Rerun the workflow with every answer at each gate, and with each tool call failing in turn.

    No real tool is used: a real run is explored from the calls that it made.
    """
    state = state_of(run)
    if isinstance(state, NotStarted):
        raise LobsterError(f"There is nothing to test, since the run did not start: {state.error}")
    if not isinstance(max_paths, int) or max_paths < 1:
        raise RequestError("The bound on paths should be a whole number above zero.")
    return _Search(state, max_paths).run()


def _responders(execution: Execution) -> Callable[[], Responder]:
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
        redactor, made = execution.redactor(), execution.history.exchanges
        calls = [StoredCall(**store_call(each, redactor)) for each in made if not each.nested]
    return lambda: Replay(calls)


def _rerun(original: Execution, responder: Responder, inner: Responder) -> Execution:
    """The same program with the same args, starting from the state that the original found."""
    tools, found, clock = original.tools, original.history.state_found, None
    if isinstance(tools, MockedTools):
        found, clock = tools.state | found, tools.clock
    open_tools = partial(
        MockedTools,
        root=original.options.root,
        responder=responder,
        state={entry: text for entry, text in found.items() if text is not None},
        clock=clock,
    )
    env = {}
    if isinstance(inner, Replay):
        env = inner.secrets
    options = replace(original.options, real=False, env=env, write=None)
    return Execution(original.program, options, open_tools)


class _Search:
    def __init__(self, original: Execution, max_paths: int) -> None:
        self.original = original
        self.new_responder = _responders(self.original)
        self.report = Report(original.title, max_paths, self.original.redactor())
        self.queue = deque([_Plan()])
        self.tried: set[object] = set()
        self.reached: set[tuple[str, ...]] = set()
        steps = self.original.program.workflow.steps if self.original.program.workflow else []
        self.open_gates = {
            each.id for each in steps if each.is_gate and each.on_error == "continue"
        }
        self.read_steps = {match[1] for match in REFERENCE.finditer(self.original.program.text)}

    def run(self) -> Report:
        report, done = self.report, 0
        while self.queue:
            plan = self.queue.popleft()
            waiting = sum(not each.probe for each in (plan, *self.queue))
            if len(report.paths) + waiting > report.max_paths:
                report.problems.append(
                    f"The search was cut off: there are over {counted(report.max_paths, 'path')}, "
                    "so it proves nothing. Mock fewer items, or raise `--max-paths`."
                )
                break
            self._follow(plan)
            done += 1
            progress.report(f"Exploring: run {done} of {done + len(self.queue)}")
        report.unreached = [
            path[-1] for path in self.original.program.places if path not in self.reached
        ]
        return report

    def _is_new(self, *key: object) -> bool:
        is_new = key not in self.tried
        self.tried.add(key)
        return is_new

    def _follow(self, plan: _Plan) -> None:
        original, inner = self.original, self.new_responder()
        responder = FaultInjector(inner, plan.targets)
        execution = _rerun(original, responder, inner)
        execution.start()
        while execution.pause and (answer := self._choose(plan, execution, execution.pause)):
            execution.answer(answer)
        self.reached |= execution.history.reached
        for program in sorted(chain.from_iterable(execution.history.let_through.values())):
            text = f"`{program}` is allowed, so it really ran and was never made to fail."
            self._add(self.report.warnings, text)
        path = _describe(execution, plan, responder)
        self._check_guards(path, execution)
        if plan.probe:
            self._judge_probe(plan, execution)
        elif self._judge(plan, path, execution):
            self.report.paths.append(path)
            self.queue += self._variations(plan, execution, responder)

    def _choose(self, plan: _Plan, execution: Execution, pause: Pause) -> Answer | None:
        so_far = tuple(decision.answer for decision in execution.history.decisions)
        options = list(self._options(pause))
        if len(so_far) < len(plan.answers) and plan.answers[len(so_far)] in options:
            return plan.answers[len(so_far)]
        if len(options) == 1:
            self._add(
                self.report.problems,
                f"No response is known for `{pause.gate}`. Give one with `--answer`.",
            )
        # Declining ends a run, so after a failure it adds nothing unless the gate is new.
        is_new_gate = self._is_new("gate", pause.gate)
        others = options[1:] if is_new_gate or not plan.targets else options[1:-1]
        if not plan.probe:
            self.queue += [plan._replace(answers=(*so_far, other)) for other in others]
        return options[0]

    def _options(self, pause: Pause) -> Iterator[Answer]:
        if pause.is_approval:
            someone = "approver" if pause.request.get("initiatedBy") != "approver" else "reviewer"
            by = (
                pause.request.get("requiredApprover", someone)
                if needs_approver(pause.request)
                else ""
            )
            yield from (Answer("approve", by=by), Answer("reject"))
            return
        earlier = (d.answer for d in self.original.history.decisions if d.pause.gate == pause.gate)
        given = [answer.response for answer in earlier if answer.kind == "respond"]
        given += (
            [self.original.options.answers[pause.gate]]
            if pause.gate in self.original.options.answers
            else []
        )
        yield from (Answer("respond", each) for each in responses_for(pause.request, given))
        yield Answer("cancel")

    def _variations(
        self, plan: _Plan, execution: Execution, responder: FaultInjector
    ) -> Iterator[_Plan]:
        for index, exchange in enumerate(execution.history.exchanges):
            key = responder.keys.get(id(exchange))
            if key is None or exchange.reply is None or exchange.reply.exit_code or exchange.lost:
                continue
            answers = tuple(
                d.answer for d in execution.history.decisions if d.calls_before <= index
            )
            # In a loop the arguments change from round to round.
            words = exchange.call.argv[: 1 if len(key.path) > 1 else 3]
            call_site = key.path, exchange.call.tool, *words
            is_new_site = self._is_new("site", call_site)
            # A further failure is added only for a call that the first one brought about, or to
            # get past one more gate unasked.
            is_wanted = not plan.targets or (not answers and key.path[0] in self.open_gates)
            choice = "call", frozenset([*plan.targets, key]), repr(answers)
            if (is_wanted or is_new_site) and self._is_new(*choice):
                yield _Plan(
                    answers,
                    {**plan.targets, key: None},
                    repeats_another=not (is_new_site or plan.targets),
                )
            is_sound = execution.status == "ok" and not plan.targets
            if is_sound and self._feeds_a_step(exchange) and self._is_new("probe", call_site):
                answers = tuple(decision.answer for decision in execution.history.decisions)
                yield from (_Plan(answers, {key: each}, name) for name, each in _PROBES.items())

    def _feeds_a_step(self, exchange: Exchange) -> bool:
        program = self.original.program
        if program.stages:
            return exchange.path[0] != program.step_ids[-1]
        return not self.read_steps.isdisjoint(exchange.path)

    def _add(self, notes: list[str], text: str, *key: object) -> None:
        if self._is_new("note", *(key or [text])):
            notes.append(self.report._redactor.text(text))

    def _check_guards(self, path: ExploredPath, execution: Execution) -> None:
        approvals = (
            d.calls_before for d in execution.history.decisions if d.answer.kind == "approve"
        )
        for exchange in execution.history.exchanges[: next(approvals, None)]:
            if exchange.guarded:
                text = (
                    f"`{brief(exchange.call)}` in step `{exchange.call.step}` is guarded, but runs "
                    f"with no approval before it, on the path: {path.name}."
                )
                self._add(self.report.problems, text, "guard", exchange.path)

    def _judge(self, plan: _Plan, path: ExploredPath, execution: Execution) -> bool:
        """Note what is wrong with the path. Return whether it counts as one."""
        error = execution.error
        if error is None or (plan.targets and not isinstance(error, UnmockedError | MockRaised)):
            return True
        is_unrecorded = (
            isinstance(error, UnmockedError)
            and execution.tools.responder is not None
            and execution.tools.responder.origin == "replayed"
        )
        if is_unrecorded and plan.targets:
            text = f'The path "{path.name}" is not tested: the real run made no such call in `{error.step}`.'
            self._add(self.report.warnings, text)
            return False
        if isinstance(error, MockRaised) and plan.targets:
            self._add(self.report.warnings, f'The path "{path.name}" is not tested: {error}')
            return False
        advice = "\nLet the real run take this path, or run the cell with mocks." * is_unrecorded
        self._add(
            self.report.problems, f'The path "{path.name}" fails: {error}{advice}', str(error)
        )
        return True

    def _judge_probe(self, plan: _Plan, execution: Execution) -> None:
        error, source = execution.error, next(iter(plan.targets)).path[-1]
        is_unrecorded = (
            isinstance(error, UnmockedError) and self.new_responder().origin == "replayed"
        )
        if error and error.step != source and not is_unrecorded:
            cause = " ".join(
                error.message.splitlines()[: 1 if isinstance(error, MockRaised) else 2]
            )
            text = f"Step `{error.step}` breaks when the output of `{source}` {plan.probe}: {cause}"
            self._add(self.report.warnings, text)


def _describe(execution: Execution, plan: _Plan, responder: FaultInjector) -> ExploredPath:
    exchanges = execution.history.exchanges
    events = [
        (decision.calls_before, 0, _spell(decision.pause, decision.answer))
        for decision in execution.history.decisions
    ]
    for key in plan.targets:
        same_step = [each for each in exchanges if each.path == key.path and each.call.attempt == 1]
        for index, exchange in enumerate(exchanges):
            if responder.keys.get(id(exchange)) == key:
                position = next((n for n, each in enumerate(same_step, 1) if each is exchange), 1)
                name = key.path[-1] + (f" (call {position})" if position > 1 else "")
                events.append((index, 1, f"{name} {plan.probe or 'fails'}"))
                break
    error = execution.error
    outcome = f"stops at {error.step}" if error and error.step else execution.status
    decisions = [text for *_, text in sorted(events, key=lambda event: event[:2])]
    calls = [each.call for each in exchanges]
    return ExploredPath(
        decisions, calls, execution.status, outcome, execution, plan.repeats_another
    )


def _spell(pause: Pause, answer: Answer) -> str:
    if answer.kind == "respond":
        return f"answer {pause.gate} with {js.cut(js.stringify(answer.response), 60)}"
    return f"{answer.kind} {pause.gate}"
