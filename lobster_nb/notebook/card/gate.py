"""The gate of a card: what is asked, what is to be approved, and what runs afterwards."""

from __future__ import annotations

import re
import shlex
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from lobster_nb.checks.data.gates_and_mocks import lacks_items
from lobster_nb.engine.gates import PREVIEW_LENGTH, Pause
from lobster_nb.engine.stages import BUILT_IN
from lobster_nb.errors import LobsterError
from lobster_nb.language import js
from lobster_nb.language.outline import Outline, StepOutline
from lobster_nb.language.pipeline import parse_pipeline
from lobster_nb.language.program import GATE_STAGES, Program, load_program
from lobster_nb.language.references import Result, Scope, whole_reference
from lobster_nb.language.shell.script import plain_command
from lobster_nb.language.short_forms import Rewrite
from lobster_nb.language.source import SourceError
from lobster_nb.language.step_tree import StepPath, work_of
from lobster_nb.language.workflow import Action, Step
from lobster_nb.notebook.card.excerpts import (
    MAX_SHOWN,
    Excerpt,
    Excerpts,
    output_of,
    past_the_limit,
)
from lobster_nb.phrases import counted
from lobster_nb.runs.execution import Execution
from lobster_nb.runs.options import end_of

# What a step will do, from its text and from the values that are known so far.


_TOOL_CALL = re.compile(r"(?:^|\| )openclaw\.invoke --tool (\S+) --action (\S+)")
_SHORT_ARGS = 80  # longer args get a line for each field


def known_values(execution: Execution) -> Scope:
    """What the steps after the open gate will see, if it is passed."""
    results: dict[str, Result] = {}
    pause = execution.pause
    if pause:
        results = dict(pause.results)
        if pause.is_approval and pause.gate in results:
            # Who approves is not known yet, so that reference stands for itself.
            answer = {"approved": True, "approvedBy": f"${pause.gate}.approvedBy"}
            results[pause.gate] = results[pause.gate] | answer
    return Scope(execution.args, results)


def with_args_filled_in(command: str, scope: Scope) -> str:
    """The command with its args filled in, where that is all that the shell would do."""
    variables = scope.arg_variables
    names = set(re.findall(r"\$\{?(\w+)", command))
    has_layout = "#" in command or "\n" in command.strip()  # joining the words would lose it
    if names and names <= variables.keys() and not has_layout:
        words = plain_command(command, variables)
        if words:
            return shlex.join(words)
    return command


class ToolSteps:
    """A workflow's `tool:` steps, as their author wrote them.

    Each runs as a pipeline, behind helper steps that only escape its args. That form is hard to
    read, and says no more than the tool, the action and the args do.
    """

    def __init__(self, program: Program) -> None:
        self._calls: dict[StepPath, StepOutline] = {}
        self._written: set[str] = set()
        if not any(form.name == "tool-step" for form in program.short_forms):
            return
        root = Rewrite(program.source.text, program.source.is_json).run(None, None).root
        for step in Outline(root).steps:
            self._written.add(step.id)
            path: StepPath = (step.id,)
            if step.parent:
                path = (step.parent.id, step.id)
            has_own_work = step.shell or step.pipeline or step.get("workflow")
            if isinstance(step.get("tool"), str) and not has_own_work:
                self._calls[path] = step

    def __contains__(self, path: StepPath) -> bool:
        return path in self._calls

    def has_id(self, name: str) -> bool:
        return any(path[-1] == name for path in self._calls)

    def is_helper(self, name: str) -> bool:
        return bool(self._calls) and name not in self._written

    def call(self, path: StepPath, scope: Scope) -> str:
        """The tool, the action and all of the args."""
        step = self._calls[path]
        args = dict(step.get("args") or {})
        if not js.is_nullish(step.get("stdin")):
            args["input"] = step.get("stdin")
        filled = _filled_in(args, scope)
        text = js.stringify(filled)
        if len(text) > _SHORT_ARGS:
            text = js.stringify(filled, 2)
        return f"{step.get('tool')} {step.get('action') or 'json'} {text}"


def _filled_in(value: js.Value, scope: Scope) -> js.Value:
    """A reference to a step that has yet to run stays as it is written."""
    if isinstance(value, dict):
        return {key: _filled_in(item, scope) for key, item in value.items()}
    if isinstance(value, list):
        return [_filled_in(item, scope) for item in value]
    reference = whole_reference(value)
    if reference and reference[1] not in scope.results:
        return value
    return js.coalesce(scope.evaluate(value), None)


class Plans:
    """The steps of one execution, each summed up for its row."""

    def __init__(self, execution: Execution) -> None:
        self._program = execution.program
        self._scope = known_values(execution)
        self._tool_steps = ToolSteps(execution.program)
        self.steps: dict[StepPath, Action] = {}  # an inline pipeline has stages instead
        if self._program.workflow:
            for step in self._program.workflow.steps:
                self.steps[step.id,] = step
                for child in step.children:
                    self.steps[step.id, child.id] = child

    def of(self, path: StepPath) -> str:
        """What the step will do, as far as that is known."""
        program, step = self._program, self.steps.get(path)
        if program.stages:
            stage = program.stages[program.step_ids.index(path[0])]
            if stage.shell_word:
                return stage.shell_word.value
            return program.text[stage.start : stage.end]
        if step is None:
            return ""
        account = self.short_account(path)
        if account:
            return account
        work = work_of(step)
        return self.resolved(self._scope.expand(work.text)) if work.is_command else work.summary

    def short_account(self, path: StepPath) -> str:
        """For a step that only calls a tool or prepares such a call, whose text reads badly."""
        step = self.steps.get(path)
        if step is None:
            return ""
        if self._tool_steps.is_helper(step.id):
            return "prepares an arg of a tool step"
        tool = _TOOL_CALL.search(step.pipeline)
        if tool and (path in self._tool_steps or "|" not in step.pipeline):
            return f"{tool[1]} {tool[2]}"
        return ""

    def resolved(self, command: str) -> str:
        return with_args_filled_in(command, self._scope)


_GATE_ROWS = 20
_SOURCE = "the workflow's text"


class GateView(NamedTuple):
    """An open gate, as text that is ready to show. Each piece of `data` has its label."""

    prompt: str
    data: list[tuple[str, Excerpt]]
    next: list[NextStep]
    approver: str


def gate_view(execution: Execution, excerpts: Excerpts) -> GateView | None:
    """The gate at which the run waits, if it does."""
    pause = execution.pause
    if pause is None:
        return None
    run = execution.options.name or "NAME"
    data = list(_own_data(pause, excerpts, run))
    if not _brings_data(pause):
        data = _latest_output(execution, excerpts, run)
    prompt = excerpts.uncut(js.to_string(pause.request["prompt"]), f"{run}.gate.prompt")
    return GateView(
        prompt=f"{prompt.text}\n{prompt.cut}".rstrip("\n"),
        data=data,
        next=list(_next_steps(execution, pause, excerpts)),
        approver=excerpts.line(_who_may_approve(pause), 200),
    )


def _who_may_approve(pause: Pause) -> str:
    """A sentence, or nothing if anybody may."""
    request = pause.request
    if "requiredApprover" in request:
        return f"Only {request['requiredApprover']} may approve."
    if request.get("requireDifferentApprover"):
        return f"Someone other than {request.get('initiatedBy', 'the initiator')} must approve."
    return ""


def _brings_data(pause: Pause) -> bool:
    request = pause.request
    return (
        bool(request.get("items") or request.get("preview")) or request.get("subject") is not None
    )


def _own_data(pause: Pause, excerpts: Excerpts, run: str) -> Iterator[tuple[str, Excerpt]]:
    """What the gate's request holds. The preview is left out only if the items say the same."""
    items, subject = pause.request.get("items"), pause.request.get("subject")
    preview, rest = js.to_text(pause.request.get("preview")), f"{run}.gate.preview"
    # A preview that the author did not write is only the start of what the step printed.
    printed = js.trim(pause.results.get(pause.gate, {}).get("stdout") or "")
    if preview != printed and preview == js.cut(printed, PREVIEW_LENGTH):
        preview, rest = printed, f"{run}.steps[{pause.gate!r}].stdout"
    if preview and not (items and _only_repeats(preview, items)):
        label = "Preview"
        if lacks_items(pause.request):
            label = "Preview, which the approver on OpenClaw does not see"
        yield label, excerpts.whole_text(preview, rest)
    if items:
        count = counted(len(js.as_items(items)), "item")
        yield f"To approve: {count}", excerpts.to_approve(items, f"{run}.gate.items", _GATE_ROWS)
    if subject is not None:
        if js.field(subject, "text") and len(subject) == 1:
            subject = subject["text"]  # plain text arrives wrapped in an object
        label = "Subject"
        if pause.stage is not None and len(js.to_text(subject)) >= PREVIEW_LENGTH:
            label = f"Subject, of which `ask` keeps the first {PREVIEW_LENGTH:,} characters"
        yield label, excerpts.to_approve(subject, f"{run}.gate.subject")


def _latest_output(execution: Execution, excerpts: Excerpts, run: str) -> list[tuple[str, Excerpt]]:
    """For a gate with no data: the last output of a top-level step, which is its likely topic."""
    for path, record in reversed(list(execution.history.steps.items())):
        value = output_of(record.result)
        if len(path) == 1 and value is not js.UNDEFINED:
            step = excerpts.line(path[0], 40)
            output = excerpts.to_approve(value, f"{run}.steps[{step!r}]", _GATE_ROWS)
            return [(f"The gate has no items. Latest output, from {step}", output)]
    return []


def _next_steps(execution: Execution, pause: Pause, excerpts: Excerpts) -> Iterator[NextStep]:
    """What an answer sets going, without secrets, until MAX_SHOWN characters are used up."""

    def shown(text: str) -> str:
        excerpt = excerpts.uncut(text, _SOURCE)
        return f"{excerpt.text}\n{excerpt.cut}".rstrip("\n")

    room = MAX_SHOWN
    for step in upcoming(execution, pause):
        if room <= 0:
            yield NextStep("…", 0, past_the_limit(_SOURCE))
            return
        notes = list(map(shown, step.notes))
        yield NextStep(shown(step.name), step.depth, shown(step.text), notes)
        room -= sum(map(len, [step.name, step.text, *notes]))


def _only_repeats(preview: str, items: js.Value) -> bool:
    """Whether the preview is the items' own JSON, or the text of the only item."""
    if isinstance(items, list) and len(items) == 1 and isinstance(items[0], str):
        return js.trim(preview) in (js.trim(items[0]), js.stringify(items), js.stringify(items[0]))
    return js.parse_or_undefined(preview) in (items, *js.as_items(items)[:1])


# What an answer at a gate sets going, in full. Nothing here is cut, and no secret is hidden yet.
#
# The list ends at the next gate that is sure to ask. A gate may be skipped by its condition, or
# passed over when its command fails. Then this answer alone lets the steps behind it run, so those
# are listed too.


_IF_CHANGED = "only if you answer differently than in the run that --from reuses"


class NextStep(NamedTuple):
    """`text` may have many lines. `depth` is how many steps hold this one."""

    name: str
    depth: int
    text: str
    notes: Sequence[str] = ()


def upcoming(execution: Execution, pause: Pause) -> Iterator[NextStep]:
    """The steps or stages that run once the gate is passed, in their order."""
    reused = set(execution.reused.results)
    # A response that differs from the earlier one ends the reuse, so those steps may yet run.
    may_rerun = not pause.is_approval
    end = end_of(execution.program, execution.options)
    listed = _stages_after(execution.program, pause, reused, may_rerun, end)
    if execution.program.workflow:
        steps = _Steps(execution, [execution.program], known_values(execution))
        listed = steps.after(pause, reused, may_rerun, end)
    return listed


def _stages_after(
    program: Program, pause: Pause, reused: set[str], may_rerun: bool, end: int | None
) -> Iterator[NextStep]:
    first = (pause.stage or 0) + 1
    for name, stage in zip(program.step_ids[first:end], program.stages[first:end], strict=True):
        step = NextStep(name, 0, program.text[stage.start : stage.end])
        if stage.name in GATE_STAGES:
            yield step
            return
        if name not in reused:
            yield step
        elif may_rerun:
            yield step._replace(notes=[_IF_CHANGED])


class _Steps:
    """Lists the steps of the last of `programs`. Those before it are the workflows that run it."""

    def __init__(self, execution: Execution, programs: list[Program], scope: Scope) -> None:
        assert programs[-1].workflow
        self._execution = execution
        self._programs = programs
        self._scope = scope
        self._steps = programs[-1].workflow.steps
        self._tool_steps = ToolSteps(programs[-1])

    def after(
        self, pause: Pause, reused: set[str], may_rerun: bool, end: int | None
    ) -> Iterator[NextStep]:
        for step in self._steps[pause.step : end]:
            first_stage = 0
            if step.id == pause.gate:
                if pause.stage is None:
                    continue
                first_stage = pause.stage + 1  # it paused at `ask`, in the middle of its pipeline
            asks = self._question(step, first_stage)
            stops = bool(asks) and self._is_sure_to_ask(step, has_begun=step.id == pause.gate)
            if step.id not in reused:
                yield from self._step(step, 0, first_stage, stops)
            elif may_rerun:
                for each in self._step(step, 0, first_stage, stops):
                    yield each._replace(notes=[*each.notes, _IF_CHANGED])
            elif asks:
                yield NextStep(step.id, 0, asks, list(self._condition(step)))
            if stops:
                return
            may_rerun = may_rerun or asks == "asks for input"

    def _question(self, step: Step, first_stage: int) -> str:
        """What the step asks first, or nothing if it is no gate."""
        if step.input or any(map(_is_ask, self._stages(step, self._scope)[first_stage:])):
            return "asks for input"
        if step.is_gate:
            return "asks for approval"
        return ""

    def _is_sure_to_ask(self, step: Step, *, has_begun: bool) -> bool:
        can_fail = work_of(step).kind not in ("approval", "input")
        if can_fail and step.on_error == "continue":
            return False
        return has_begun or not list(self._condition(step))

    def _condition(self, action: Action) -> Iterator[str]:
        """Waiting for an approval that is given, or for this very one, goes without saying."""
        if action.runs_when is None:
            return
        condition = js.to_string(action.runs_when)
        gate = re.fullmatch(r"\$([\w-]+)\.approved", condition)
        if not (gate and self._scope.results.get(gate[1], {}).get("approved")):
            yield f"when {condition}"

    def _step(
        self, step: Step, depth: int, first_stage: int = 0, stops: bool = False
    ) -> Iterator[NextStep]:
        """A top step, and the steps that it holds."""
        if self._tool_steps.is_helper(step.id):
            return
        work = work_of(step)
        text, notes = self._text(step, (step.id,), self._scope), self._notes(step)
        asks_midway = False
        if step.pipeline and (step.id,) not in self._tool_steps:
            stages = self._stages(step, self._scope)[first_stage:]
            if stops:
                stages = _up_to_ask(stages)
                asks_midway = any(map(_is_ask, stages))
            text = "\n| ".join(stages)
        if first_stage:
            notes = ["the rest of this step, given your answer"]
        if step.retry.max > 1:
            notes.append(f"tried up to {step.retry.max} times")
        if work.kind in ("approval", "input") or (step.is_gate and not text):
            text, notes = self._question(step, first_stage), list(self._condition(step))
        elif step.is_gate and not asks_midway:
            notes.append("then asks for approval")
        if text:
            yield NextStep(step.id, depth, text, notes)
        scope = self._scope_inside(step)
        for child in step.children:
            if not self._tool_steps.is_helper(child.id):
                text = self._text(child, (step.id, child.id), scope)
                yield NextStep(child.id, depth + 1, text, self._notes(child))
        if step.workflow:
            yield from self._sub_workflow(step, depth + 1)

    def _scope_inside(self, step: Step) -> Scope:
        """In a loop, its own names hide those of earlier steps, and have no value yet."""
        results = dict(self._scope.results)
        if step.loop:
            for name in (step.loop.item_var, step.loop.index_var, *(c.id for c in step.children)):
                results.pop(name, None)
        return Scope(self._scope.args, results)

    def _text(self, action: Action, path: tuple[str, ...], scope: Scope) -> str:
        """What the action does, with the values that are known by now filled in."""
        if path in self._tool_steps:
            return self._tool_steps.call(path, scope)
        work = work_of(action)
        if work.kind == "pipeline":
            return "\n| ".join(self._stages(action, scope))
        if work.kind == "run":
            return with_args_filled_in(scope.expand(work.text), scope)
        if isinstance(action, Step) and action.workflow:
            text = f"workflow {scope.expand(action.workflow)}"
            if action.workflow_args:
                text += f" {js.stringify(scope.expand_each(action.workflow_args))}"
            return text
        return work.summary

    def _stages(self, action: Action, scope: Scope) -> list[str]:
        """The text of each stage. A pipeline that does not parse is shown in one piece."""
        if not action.pipeline:
            return []
        text = scope.expand(action.pipeline)
        try:
            return [text[stage.start : stage.end] for stage in parse_pipeline(text)]
        except SourceError:
            return [text]

    def _notes(self, action: Action) -> list[str]:
        """The settings that decide whether the action runs, and on what."""
        notes = list(self._condition(action))
        if not js.is_nullish(action.stdin) and not self._tool_steps.has_id(action.id):
            notes.append(f"stdin: {js.render(action.stdin)}")
        if work_of(action).kind == "run":
            text = with_args_filled_in(self._scope.expand(work_of(action).text), self._scope)
            variables = self._scope.arg_variables
            for name in dict.fromkeys(re.findall(r"\bLOBSTER_ARG\w+", text)):
                if name in variables:
                    notes.append(f"${name} is {js.stringify(variables[name])}")
        if action.cwd:
            notes.append(f"cwd: {self._scope.with_args(js.to_string(action.cwd))}")
        if isinstance(action.env, dict):
            notes.append(f"env: {js.stringify(self._scope.expand_each(action.env))}")
        return notes

    def _sub_workflow(self, step: Step, depth: int) -> Iterator[NextStep]:
        """The steps of the text that was pinned at the pause, since that is what will run."""
        key = str(self._programs[-1].source.path), self._scope.expand(step.workflow)
        source = self._execution.snapshot().pinned.get(key)
        if source is None:
            yield NextStep("…", depth, "Its steps are not known: the file is read when it runs.")
            return
        if source.path in [program.source.path for program in self._programs]:
            yield NextStep("…", depth, "It is already running, so this step will fail.")
            return
        try:
            child = load_program(source, BUILT_IN)
        except LobsterError:
            yield NextStep("…", depth, "It does not load, so this step will fail.")
            return
        args = child.with_defaults(self._scope.expand_each(step.workflow_args))
        inner = _Steps(self._execution, [*self._programs, child], Scope(args, {}))
        for each in inner._steps:
            yield from inner._step(each, depth)


def _is_ask(stage: str) -> bool:
    return stage.split()[:1] == ["ask"]


def _up_to_ask(stages: list[str]) -> list[str]:
    for index, stage in enumerate(stages):
        if _is_ask(stage):
            return stages[: index + 1]
    return stages
