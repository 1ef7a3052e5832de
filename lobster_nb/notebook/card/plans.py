"""What a step will do, in one line. Both the rows and the gate of a card say it this way."""

from __future__ import annotations

import re
import shlex

from lobster_nb.language.references import Result, Scope
from lobster_nb.language.shell.script import plain_command
from lobster_nb.language.work import work_of
from lobster_nb.language.workflow import Action
from lobster_nb.runs.execution import Execution
from lobster_nb.tools.calls import StepPath

# What the `tool:` short form is rewritten to. The card shows only the tool and the action.
TOOL_CALL = re.compile(r"(?:^|\| )openclaw\.invoke --tool (\S+) --action (\S+)")


class Plans:
    """The steps of one execution, described from their text and from the values known so far."""

    def __init__(self, execution: Execution) -> None:
        self._program = execution.program
        # A pause holds the earlier results, so the approver sees commands with them filled in.
        results: dict[str, Result] = {}
        if execution.pause:
            results = execution.pause.results
        self._scope = Scope(execution.args, results)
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
        tool = TOOL_CALL.search(step.pipeline)
        if tool:
            return f"{tool[1]} {tool[2]}"
        work = work_of(step)
        if work.is_command:
            return self.resolved(self._scope.expand(work.text))
        return work.summary

    def resolved(self, command: str) -> str:
        """The command with its args filled in, where that is all that the shell would do."""
        variables = self._scope.arg_variables
        names = set(re.findall(r"\$\{?(\w+)", command))
        if names and names <= variables.keys():
            words = plain_command(command, variables)
            if words:
                return shlex.join(words)
        return command
