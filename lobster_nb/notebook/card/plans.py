"""What a step will do, from its text and from the values that are known so far."""

from __future__ import annotations

import re
import shlex

from lobster_nb.language import js
from lobster_nb.language.outline import Outline, StepOutline
from lobster_nb.language.program import Program
from lobster_nb.language.references import Result, Scope, whole_reference
from lobster_nb.language.shell.script import plain_command
from lobster_nb.language.short_forms import Rewrite
from lobster_nb.language.step_tree import StepPath
from lobster_nb.language.work import work_of
from lobster_nb.language.workflow import Action
from lobster_nb.runs.execution import Execution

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
