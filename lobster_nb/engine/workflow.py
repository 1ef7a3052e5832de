"""Running a workflow's steps in order, up to the end or the next gate.

A step is handled in layers. From the outside in, they are: its `when:` and its gate (`_step`), its
`on_error` (`_execute`), its `retry` and `timeout_ms` (`_attempt`), and its work (`_work`). So
a condition is tested once however often the work is tried, and a gate asks only after the work has
succeeded.
"""

from __future__ import annotations

import random
from collections.abc import Mapping, Sequence
from itertools import count

from lobster_nb.engine import actions, gates
from lobster_nb.engine.context import (
    Context,
    Effects,
    Failed,
    Finished,
    GateAsked,
    Resolved,
    Started,
    Warned,
)
from lobster_nb.engine.cost import Meter
from lobster_nb.engine.gates import Answer, Pause
from lobster_nb.engine.pipeline import Asking
from lobster_nb.engine.stages.registry import Items
from lobster_nb.errors import FatalError, LobsterError
from lobster_nb.language import js
from lobster_nb.language.program import Program
from lobster_nb.language.references import Result, Scope
from lobster_nb.language.step_tree import MAX_NESTING
from lobster_nb.language.workflow import InputRequest, Retry, Step


class WorkflowRunner:
    """Runs a workflow from its start or from a gate, to its end or the next gate.

    A runner is used once. All that is needed to go on is in the `Pause`, so a new runner, even
    in another process, can go on from there.

    A step that has a result in `reused` is not run again. A step that has pauses in `asked` asks
    those questions again, and does not run the stages that led to them.
    With `end`, the steps from that index on are left out, and the step before it gives the output.
    """

    def __init__(
        self,
        program: Program,
        args: Mapping[str, js.Value],
        context: Context,
        reused: Mapping[str, Result] | None = None,
        asked: Sequence[Pause] = (),
        end: int | None = None,
    ) -> None:
        assert program.workflow
        self.workflow = program.workflow
        self.scope = Scope(js.ordered(program.with_defaults(args)), {})
        self.context = context._replace(programs=(*context.programs, program))
        self.reused = reused or {}
        self.asked = asked
        self.end = end
        # The latest result of a step that neither failed nor was skipped. It becomes the output.
        self.last: Result = {}
        # The index of an `ask` stage and its response, while the step around it is being finished.
        self.answered: tuple[int, js.Value] | None = None

    def resume(self, pause: Pause, answer: Answer) -> Items | Pause:
        """Go on after an approval or a response. The caller has checked the answer.

        A gate that is a step has finished: the answer joins its result and the next step runs. A
        gate that is an `ask` stage paused in the middle of its step, so that step is entered again,
        at the stage after the `ask`.
        """
        # As in Lobster, what crosses a gate has been through JSON. The copy also keeps the pause as
        # it was.
        self.scope.results.update(js.plain(pause.results))
        self.context.meter.spent = pause.spent
        self.context.meter.counted = list(pause.counted)
        if pause.stage is not None:
            self.answered = pause.stage, answer.response
            return self.run(pause.step)
        # An `input:` step has no result until it is answered.
        self.last = self.scope.results.setdefault(pause.gate, {"id": pause.gate})
        if pause.is_approval:
            self.last["approved"] = True
            if answer.by:
                self.last["approvedBy"] = answer.by
        else:
            self.last |= {"subject": pause.subject, "response": answer.response}
        self.context.inside(pause.gate).emit(Finished(self.last))
        return self.run(pause.step + 1)

    def run(self, first: int = 0) -> Items | Pause:
        """Run from the step with this index. Return the output, or the pause at a gate."""
        for index, step in enumerate(self.workflow.steps[first : self.end], first):
            context = self.context.inside(step.id)
            with actions.blamed(context, step.id):
                pause = self._step(index, step, context)
            if pause:
                return pause
            self.answered = None
            if index + 1 == self.end:
                self.last = self.scope.results[step.id]  # even if it was skipped or has failed
            if step.on_error == "skip_rest" and "error" in self.scope.results[step.id]:
                break
        output = _output_of(self.last, "json", "response")
        if output is not js.UNDEFINED:
            return js.as_items(output)
        return [self.last["stdout"]] if self.last.get("stdout") else []

    def _step(self, index: int, step: Step, context: Context) -> Pause | None:
        """Take one step, and return the pause if the run must wait there."""
        context.caller.cancel.check()
        if actions.is_skipped(step, self.scope, context):
            return None
        if step.input:
            context.emit(Started())
            return self._ask(index, step, step.input)
        try:
            succeeded = self._reuse_or_execute(step, context)
        except Asking as asking:
            request = gates.fit_input_request(asking.request, context.env)
            return self._pause(index, step, request, stage=asking.stage)
        context.meter.enforce(self.workflow.cost_limit)
        # A gate whose own command failed has nothing to approve, so it does not ask.
        if not (succeeded and step.is_gate):
            return None
        request = gates.approval_request(step, self.last, context.env)
        context.testify(GateAsked(request, self.last.get("json")))
        if "initiatedBy" in request:
            self.last["initiatedBy"] = request["initiatedBy"]
        return self._pause(index, step, request)

    def _reuse_or_execute(self, step: Step, context: Context) -> bool:
        """Give the step its result, and say whether it succeeded."""
        for pause in self.asked:
            if pause.gate != step.id or pause.stage is None:
                continue
            if self.answered is None or pause.stage > self.answered[0]:
                raise Asking(pause.request, pause.stage)
        if step.id in self.reused:
            return self._reuse(step, context)
        return self._execute(step, context)

    def _reuse(self, step: Step, context: Context) -> bool:
        """Take the step's result from an earlier run, and say whether it had succeeded.

        The result is copied, because gates and the `map` stage change results in place.
        """
        if "error" in self.reused[step.id]:
            self.scope.results[step.id] = dict(self.reused[step.id])
            context.emit(Finished({}, reused=True))
            context.emit(Failed(LobsterError(self.reused[step.id]["errorMessage"])))
            return False
        if step.parallel:
            # Later steps may refer to a branch by its own id.
            for branch in step.parallel.branches:
                if branch.id in self.reused:
                    self.scope.results[branch.id] = js.plain(self.reused[branch.id])
                    context.inside(branch.id).emit(Finished(self.reused[branch.id], reused=True))
        self.last = self.scope.results[step.id] = js.plain(self.reused[step.id])
        context.emit(Finished(self.last, reused=True))
        return True

    def _execute(self, step: Step, context: Context) -> bool:
        """Run the step with its retries. False means a failure that `on_error` let pass.

        Such a failure is still reported, and becomes the step's result so that later steps can test
        `$step.error`. It never becomes the workflow's output.
        """
        try:
            with actions.blamed(context, step.id):
                result = self._attempt(step, context)
        except LobsterError as error:
            # `on_error` covers the step's own timeout, but not the end of the whole run.
            context.caller.cancel.check()
            if isinstance(error, FatalError) or step.on_error == "stop":
                raise
            failure = {"id": step.id, "error": True, "errorMessage": error.as_data}
            self.scope.results[step.id] = failure
            return False
        self.last = self.scope.results[step.id] = {"id": step.id, **result}
        actions.charge(step, result, context)
        context.emit(Finished(self.last))
        return True

    def _attempt(self, step: Step, context: Context) -> Result:
        """Do the work until it succeeds or may not be tried again, and wait between the attempts.

        A failure is final if it is fatal, if the attempts are used up, or if the attempt already
        did something that cannot be undone, such as calling a gateway tool or sending mail. Each
        attempt has the whole of `timeout_ms` to itself, so a timeout is retried like any failure.
        """
        for number in count(1):
            cancel, effects = context.caller.cancel, Effects(context.effects)
            cancel.check()
            context.emit(Started(number, step.retry.max))
            if step.timeout_ms:
                too_slow = LobsterError(
                    f"The step took over {step.timeout_ms} ms. Raise its `timeout_ms`.",
                    as_data=f"Step '{step.id}' timed out after {step.timeout_ms}ms",
                )
                cancel = cancel.after(step.timeout_ms, too_slow)
            here = context.at(cancel=cancel, attempt=number)._replace(effects=effects)
            try:
                return self._work(step, here)
            except LobsterError as error:
                if isinstance(error, FatalError) or effects.happened or number == step.retry.max:
                    raise
                context.caller.cancel.check()
                # A failed attempt may have paid for a model's answer. Do not pay for more.
                if self.workflow.cost_limit.action == "stop":
                    context.meter.enforce(self.workflow.cost_limit)
            context.tools.sleep(_delay_ms(step.retry, number) / 1000, context.caller.cancel)
        raise AssertionError("count() never ends")

    def _work(self, step: Step, outer: Context) -> Result:
        """One attempt at a step of any kind."""
        cwd = js.coalesce(step.cwd, self.workflow.cwd)
        context = actions.configured(outer, self.scope, self.workflow.variables_for(step), cwd)
        if not (step.loop or step.parallel or step.workflow):
            return actions.perform(step, self.scope, context, may_ask=True, answered=self.answered)
        if replaced := actions.stand_in(step, "", context):
            return replaced
        # Loops and branches get the outer context: each child applies `env` and `cwd` for itself.
        if step.loop:
            return actions.run_loop(step, step.loop, self.workflow, self.scope, outer)
        if step.parallel:
            return actions.run_parallel(step, step.parallel, self.workflow, self.scope, outer)
        return self._child(step, context)

    def _child(self, step: Step, context: Context) -> Result:
        """Run the sub-workflow that a `workflow:` step names, to its end.

        The child gets its own args and results, and sees none of this workflow's. It cannot pause,
        since a `Pause` holds the position and the results of one workflow only.
        """
        scope = context.watching(self.scope)
        reference = scope.expand(step.workflow)
        context.emit(Resolved(reference, ""))
        child = context.load_child(context.programs[-1], reference)
        running = [program.source.path for program in context.programs]
        if child.source.path in running or len(running) > MAX_NESTING:
            raise LobsterError(
                f"`{reference}` is already running, or nests over {MAX_NESTING} deep."
            )
        args = scope.expand_each(step.workflow_args)
        # The child has a meter of its own, for its own `cost_limit`.
        meter = Meter(context.env, lambda text: context.emit(Warned(text)), context.meter)
        outcome = WorkflowRunner(child, args, context._replace(meter=meter)).run()
        if isinstance(outcome, Pause):
            raise LobsterError(
                f"`{reference}` paused at `{outcome.gate}`, and a sub-workflow cannot pause. "
                "Move the gate into this workflow."
            )
        output = js.as_one(outcome)
        return {"stdout": js.serialize(output) if outcome else "", "json": output}

    def _ask(self, index: int, step: Step, form: InputRequest) -> Pause:
        """Pause at an `input:` step. Its subject is its `stdin`, or else the last output."""
        if step.stdin is js.UNDEFINED:
            subject = js.coalesce(_output_of(self.last, "json", "response", "stdout"), None)
        else:
            subject = self.context.inside(step.id).watching(self.scope).evaluate(step.stdin)
        request = {"type": "input_request", **dict(form), "subject": subject}
        fitted = gates.fit_input_request(request, self.context.env)
        return self._pause(index, step, fitted, subject=js.coalesce(subject, None))

    def _pause(
        self,
        index: int,
        step: Step,
        request: dict[str, js.Value],
        stage: int | None = None,
        subject: js.Value = None,
    ) -> Pause:
        """A pause at this step, with what the run has gathered so far."""
        meter, results = self.context.meter, self.scope.results
        return Pause(step.id, request, index, stage, subject, results, meter.spent, meter.counted)


def _delay_ms(retry: Retry, failures: int) -> float:
    """The wait after this many failures. `max_delay_ms` does not cap a plain fixed delay."""
    delay = retry.delay_ms
    if retry.backoff == "exponential":
        # The exponent is bounded so that very many attempts cannot overflow a float.
        delay = min(delay * 2 ** min(failures - 1, 100), retry.max_delay_ms)
    if retry.jitter:
        delay = min(delay * random.uniform(0.9, 1.1), retry.max_delay_ms)
    return delay


def _output_of(result: Result, *fields: str) -> js.Value:
    """The first of these fields that the result has. A null counts as a value."""
    for name in fields:
        value = result.get(name, js.UNDEFINED)
        if value is not js.UNDEFINED:
            return value
    return js.UNDEFINED
