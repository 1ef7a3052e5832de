"""Trying every path of a run against its mocks, or against its own recorded calls."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator
from contextlib import closing
from itertools import chain

from lobster_nb import progress
from lobster_nb.defaults import MAX_PATHS
from lobster_nb.engine.gates import Answer, Pause
from lobster_nb.errors import LobsterError, RequestError, UnmockedError
from lobster_nb.explorer.faults import FaultInjector, emptied, quoted
from lobster_nb.explorer.gate_answers import answers_to_try
from lobster_nb.explorer.guards import unapproved_calls
from lobster_nb.explorer.report import ExploredPath, Report, brief
from lobster_nb.explorer.rerun import Plan, describe_path, rerun_of, responder_factory
from lobster_nb.language.references import REFERENCE
from lobster_nb.phrases import counted
from lobster_nb.runs.execution import Execution, NotStarted
from lobster_nb.runs.run import Run, state_of
from lobster_nb.tools.calls import Exchange
from lobster_nb.tools.mocked.mock_responder import MockRaised

# Changes to a call's output that often break the step that reads it. Each name goes into the
# warning.
_PROBES = {"is empty": emptied, "holds a quote": quoted}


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


class _Search:
    """A breadth-first search over plans, each of which is rerun from the start.

    The first plan is empty. Following a plan queues others: one for each answer not taken at a
    gate, and one for each call that could fail. Plans with fewer choices come first, so a
    problem is reported on a simple path.
    """

    def __init__(self, original: Execution, max_paths: int) -> None:
        self.original = original
        self.new_responder = responder_factory(self.original)
        level = original.tools.sandbox_level
        self.report = Report(original.title, max_paths, original.redactor(), sandbox_level=level)
        self.queue = deque([Plan()])
        # The keys of `_is_new`. Each starts with its kind: gate, site, call, probe or note.
        self.tried: set[object] = set()
        self.reached: set[tuple[str, ...]] = set()
        steps = []
        if original.program.workflow:
            steps = original.program.workflow.steps
        # A failure at one of these gates lets the run go on with nobody asked.
        self.open_gates = {
            each.id for each in steps if each.is_gate and each.on_error == "continue"
        }
        self.read_steps = {match[1] for match in REFERENCE.finditer(self.original.program.text)}

    def run(self) -> Report:
        report, done = self.report, 0
        while self.queue:
            plan = self.queue.popleft()
            # Queued paths count too, so a search that is too big stops early. Probes are not
            # paths.
            waiting = len([each for each in (plan, *self.queue) if not each.probe])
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
        """Whether the key is met for the first time. Asking marks it as met."""
        is_new = key not in self.tried
        self.tried.add(key)
        return is_new

    def _follow(self, plan: Plan) -> None:
        """Rerun the workflow by this plan, judge the result, and queue what branches off it."""
        original, inner = self.original, self.new_responder()
        responder = FaultInjector(inner, plan.targets)
        execution = rerun_of(original, responder, inner)
        with closing(execution.tools):  # judging needs only its history
            execution.start()
            while execution.pause and (answer := self._choose(plan, execution, execution.pause)):
                execution.answer(answer)
        self.reached |= execution.history.reached
        # In a sandbox the report's bound says this of all programs, and the same at both levels.
        if not self.report.sandbox_level:
            for program in sorted(chain.from_iterable(execution.history.let_through.values())):
                text = (
                    f"`{program}` is allowed, so it really ran and was never made to fail. "
                    "Each path had a throwaway working folder, but the network was open to it."
                )
                self._note_once(self.report.warnings, text)
        path = describe_path(execution, plan, responder)
        self._check_guards(path, execution)
        if plan.probe:
            self._judge_probe(plan, execution)
        elif self._judge(plan, path, execution):
            self.report.paths.append(path)
            self.queue += self._variations(plan, execution, responder)

    def _choose(self, plan: Plan, execution: Execution, pause: Pause) -> Answer | None:
        """The plan's next answer. Past its end, the first option, with the others queued."""
        so_far = tuple(decision.answer for decision in execution.history.decisions)
        options = answers_to_try(pause, self.original)
        if len(so_far) < len(plan.answers) and plan.answers[len(so_far)] in options:
            return plan.answers[len(so_far)]
        # Only cancelling is left, so nothing past this gate can be tested.
        if len(options) == 1:
            self._note_once(
                self.report.problems,
                f"No response is known for `{pause.gate}`. Give one with `--answer`.",
            )
        # Declining ends a run, so after a failure it adds nothing unless the gate is new.
        is_new_gate = self._is_new("gate", pause.gate)
        others = options[1:]
        if plan.targets and not is_new_gate:
            others = options[1:-1]
        if not plan.probe:
            self.queue += [plan._replace(answers=(*so_far, other)) for other in others]
        return options[0]

    def _variations(
        self, plan: Plan, execution: Execution, responder: FaultInjector
    ) -> Iterator[Plan]:
        """The plans that tamper with one more call of this rerun.

        Failing every combination of calls would take exponential time, so the search is pruned.
        On a path with no failure, each call fails in turn. On a path that has one, a second is
        added in two cases only. Either the call is at a site not seen before, such as a
        fallback that the first failure brought about, or it is in a gate with `on_error:
        continue` and nobody has been asked yet, so that failing could carry the run to a
        guarded call.

        A new plan keeps only the answers given before its call, since the failure may change
        which gates follow. Probes, which change an output instead of failing the call, are made
        once for each site, and only on a path that succeeded.
        """
        for index, exchange in enumerate(execution.history.exchanges):
            key = responder.keys.get(id(exchange))
            # Only a call that reached the injector and succeeded can be made to fail.
            if key is None or exchange.reply is None or exchange.reply.exit_code or exchange.lost:
                continue
            answers = tuple(
                d.answer for d in execution.history.decisions if d.calls_before <= index
            )
            # A site is a place that makes calls. In a loop the arguments change from round to
            # round, so there only the program's name counts.
            words = exchange.call.argv[:3]
            if exchange.call.url:  # its method and host stand for the program
                _, _, host, path = exchange.call.url.partition("?")[0].split("/", 3)
                words = [f"{exchange.call.method} {host}", path]
            if len(key.path) > 1:
                words = words[:1]
            call_site = key.path, exchange.call.tool, *words
            is_new_site = self._is_new("site", call_site)
            # A further failure is added only for a call that the first one brought about, or to
            # get past one more gate unasked.
            is_wanted = not plan.targets or (not answers and key.path[0] in self.open_gates)
            choice = "call", frozenset([*plan.targets, key]), repr(answers)
            if (is_wanted or is_new_site) and self._is_new(*choice):
                yield Plan(
                    answers,
                    {**plan.targets, key: None},
                    repeats_another=not (is_new_site or plan.targets),
                )
            is_sound = execution.status == "ok" and not plan.targets
            if is_sound and self._feeds_a_step(exchange) and self._is_new("probe", call_site):
                answers = tuple(decision.answer for decision in execution.history.decisions)
                yield from (Plan(answers, {key: each}, name) for name, each in _PROBES.items())

    def _feeds_a_step(self, exchange: Exchange) -> bool:
        """Whether something later reads this call's output, so that a probe could break it."""
        program = self.original.program
        if program.stages:
            return exchange.path[0] != program.step_ids[-1]
        return not self.read_steps.isdisjoint(exchange.path)

    def _note_once(self, notes: list[str], text: str, *key: object) -> None:
        """Add a problem or a warning, unless one with this key (by default its text) is there."""
        if self._is_new("note", *(key or [text])):
            notes.append(self.report._redactor.text(text))

    def _check_guards(self, path: ExploredPath, execution: Execution) -> None:
        for exchange in unapproved_calls(execution):
            text = (
                f"`{brief(exchange.call)}` in step `{exchange.call.step}` is guarded, but runs "
                f"with no approval before it, on the path: {path.name}."
            )
            self._note_once(self.report.problems, text, "guard", exchange.path)

    def _judge(self, plan: Plan, path: ExploredPath, execution: Execution) -> bool:
        """Note what is wrong with the path. Return whether it counts as one.

        An error after an injected failure is expected. If that failure led to a call with no
        usable reply, the path is untested, which is a warning. Any other error is a problem.
        """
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
            self._note_once(self.report.warnings, text)
            return False
        if isinstance(error, MockRaised) and plan.targets:
            self._note_once(self.report.warnings, f'The path "{path.name}" is not tested: {error}')
            return False
        advice = ""
        if is_unrecorded:
            advice = "\nLet the real run take this path, or run the cell with mocks."
        self._note_once(
            self.report.problems, f'The path "{path.name}" fails: {error}{advice}', str(error)
        )
        return True

    def _judge_probe(self, plan: Plan, execution: Execution) -> None:
        """Warn if the changed output broke a step other than the one that printed it."""
        error, source = execution.error, next(iter(plan.targets)).path[-1]
        is_unrecorded = (
            isinstance(error, UnmockedError) and self.new_responder().origin == "replayed"
        )
        if error and error.step != source and not is_unrecorded:
            lines = error.message.splitlines()[:2]
            if isinstance(error, MockRaised):
                lines = lines[:1]
            cause = " ".join(lines)
            text = f"Step `{error.step}` breaks when the output of `{source}` {plan.probe}: {cause}"
            self._note_once(self.report.warnings, text)
