"""Running a workflow's steps in order, up to the end or the next gate."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial

from lobster_nb.engine import actions, gates, retry
from lobster_nb.engine.context import Context
from lobster_nb.engine.cost import Meter
from lobster_nb.engine.events import Failed, Finished, Notice, Resolved, Started
from lobster_nb.engine.gates import Answer, Pause
from lobster_nb.engine.loop import run_loop
from lobster_nb.engine.parallel import run_parallel
from lobster_nb.engine.pipeline import Asking
from lobster_nb.engine.stages.registry import Items
from lobster_nb.errors import FatalError, LobsterError
from lobster_nb.language import js
from lobster_nb.language.program import Program
from lobster_nb.language.references import Result, Scope
from lobster_nb.language.workflow import Form, Step

MAX_NESTING = 30


class WorkflowRunner:
    def __init__(
        self,
        program: Program,
        args: Mapping[str, js.Value],
        context: Context,
        reused: Mapping[str, Result] | None = None,
    ) -> None:
        assert program.workflow
        self.workflow = program.workflow
        self.scope = Scope(js.ordered(program.with_defaults(args)), {})
        self.context = context._replace(programs=(*context.programs, program))
        self.reused = reused or {}
        self.last: Result = {}
        self.answered: tuple[int, js.Value] | None = None

    def resume(self, pause: Pause, answer: Answer) -> Items | Pause:
        self.scope.results.update(js.plain(pause.results))
        self.context.meter.spent, self.context.meter.counted = pause.spent, list(pause.counted)
        if pause.stage is not None:
            self.answered = pause.stage, answer.response
            return self.run(pause.step)
        self.last = self.scope.results.setdefault(pause.gate, {"id": pause.gate})
        if pause.is_approval:
            self.last |= {"approved": True} | ({"approvedBy": answer.by} if answer.by else {})
        else:
            self.last |= {"subject": pause.subject, "response": answer.response}
        self.context.inside(pause.gate).emit(Finished(self.last))
        return self.run(pause.step + 1)

    def run(self, first: int = 0) -> Items | Pause:
        for index, step in enumerate(self.workflow.steps[first:], first):
            context = self.context.inside(step.id)
            with actions.blamed(context, step.id):
                pause = self._step(index, step, context)
            if pause:
                return pause
            self.answered = None
            if step.on_error == "skip_rest" and "error" in self.scope.results[step.id]:
                break
        output = _output_of(self.last, "json", "response")
        if output is js.UNDEFINED:
            return [self.last["stdout"]] if self.last.get("stdout") else []
        return js.as_items(output)

    def _step(self, index: int, step: Step, context: Context) -> Pause | None:
        context.caller.cancel.check()
        if actions.is_skipped(step, self.scope, context):
            return None
        if step.input:
            context.emit(Started())
            return self._ask(index, step, step.input)
        try:
            succeeded = (self._reuse if step.id in self.reused else self._execute)(step, context)
        except Asking as asking:
            request = gates.fit_input_request(asking.request, context.env)
            return self._pause(index, step, request, stage=asking.stage)
        context.meter.enforce(self.workflow.cost_limit)
        if not (succeeded and step.is_gate):
            return None
        request = gates.approval_request(step, self.last, context.env)
        if "initiatedBy" in request:
            self.last["initiatedBy"] = request["initiatedBy"]
        return self._pause(index, step, request)

    def _reuse(self, step: Step, context: Context) -> bool:
        if "error" in self.reused[step.id]:
            self.scope.results[step.id] = dict(self.reused[step.id])
            context.emit(Finished({}, reused=True))
            context.emit(Failed(LobsterError(self.reused[step.id]["errorMessage"])))
            return False
        for branch in step.parallel.branches if step.parallel else ():
            if branch.id in self.reused:
                self.scope.results[branch.id] = js.plain(self.reused[branch.id])
                context.inside(branch.id).emit(Finished(self.reused[branch.id], reused=True))
        self.last = self.scope.results[step.id] = js.plain(self.reused[step.id])
        context.emit(Finished(self.last, reused=True))
        return True

    def _execute(self, step: Step, context: Context) -> bool:
        try:
            with actions.blamed(context, step.id):
                work = partial(self._work, step)
                result = retry.attempt(step, work, context, self.workflow.cost_limit)
        except LobsterError as error:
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

    def _work(self, step: Step, outer: Context) -> Result:
        cwd = js.coalesce(step.cwd, self.workflow.cwd)
        context = actions.configured(outer, self.scope, self.workflow.variables_for(step), cwd)
        if not (step.loop or step.parallel or step.workflow):
            return actions.perform(step, self.scope, context, may_ask=True, answered=self.answered)
        if replaced := actions.stand_in(step, "", context):
            return replaced
        if step.loop:
            return run_loop(step, step.loop, self.workflow, self.scope, outer)
        if step.parallel:
            return run_parallel(step, step.parallel, self.workflow, self.scope, outer)
        return self._child(step, context)

    def _child(self, step: Step, context: Context) -> Result:
        reference = self.scope.expand(step.workflow)
        context.emit(Resolved(reference, ""))
        child = context.load_child(context.programs[-1], reference)
        running = [program.source.path for program in context.programs]
        if child.source.path in running or len(running) > MAX_NESTING:
            raise LobsterError(
                f"`{reference}` is already running, or nests over {MAX_NESTING} deep."
            )
        args = self.scope.expand_each(step.workflow_args)
        meter = Meter(context.env, lambda text: context.emit(Notice(text)), context.meter)
        outcome = WorkflowRunner(child, args, context._replace(meter=meter)).run()
        if isinstance(outcome, Pause):
            raise LobsterError(
                f"`{reference}` paused at `{outcome.gate}`, and a sub-workflow cannot pause. "
                "Move the gate into this workflow."
            )
        output = js.as_one(outcome)
        return {"stdout": js.serialize(output) if outcome else "", "json": output}

    def _ask(self, index: int, step: Step, form: Form) -> Pause:
        if step.stdin is js.UNDEFINED:
            subject = js.coalesce(_output_of(self.last, "json", "response", "stdout"), None)
        else:
            subject = self.scope.evaluate(step.stdin)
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
        meter, results = self.context.meter, self.scope.results
        return Pause(step.id, request, index, stage, subject, results, meter.spent, meter.counted)


def _output_of(result: Result, *fields: str) -> js.Value:
    values = (result.get(name, js.UNDEFINED) for name in fields)
    return next((value for value in values if value is not js.UNDEFINED), js.UNDEFINED)
