"""The step that a fact is about."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from functools import cached_property

from lobster_nb.language import js
from lobster_nb.language.program import Program
from lobster_nb.language.references import arg_variable
from lobster_nb.language.step_tree import StepPath
from lobster_nb.language.workflow import Action, Step
from lobster_nb.tools.calls import Exchange
from lobster_nb.tools.history import History
from lobster_nb.tools.secrets import Redactor


@dataclass(frozen=True)
class WrittenStep:
    """A step of a run, as its author wrote it. Nothing is looked up until a rule needs it."""

    path: StepPath
    programs: tuple[Program, ...]  # its workflow, after those that hold it
    env: Mapping[str, str]
    run_redactor: Callable[[], Redactor]
    log: History
    first_call: int  # where its current command began, among the log's calls
    noted: set[Hashable]  # what the rules remember, for the whole run

    @cached_property
    def calls(self) -> list[Exchange]:
        """Those of its current command."""
        return [each for each in self.log.exchanges[self.first_call :] if each.path == self.path]

    def is_first(self, *key: Hashable) -> bool:
        """Whether the run meets this for the first time, so that a long loop pays only once."""
        is_first = key not in self.noted
        self.noted.add(key)
        return is_first

    @property
    def program(self) -> Program:
        return self.programs[-1]

    @property
    def outer(self) -> StepPath:
        """The `workflow:` steps that lead to its file."""
        return self.path[: len(self.programs) - 1]

    @property
    def ids(self) -> StepPath:
        """Its path within its own file."""
        return self.path[len(self.programs) - 1 :]

    def top_step(self, name: str) -> Step | None:
        """The step with this id at the top of the same file."""
        if self.program.workflow:
            for step in self.program.workflow.steps:
                if step.id == name:
                    return step
        return None

    @cached_property
    def written(self) -> str:
        """Its command or pipeline, before any reference is filled in."""
        holder = self.top_step(self.ids[0])
        if holder is None:
            return self.program.text
        actions: list[Action] = [*holder.children, holder]
        action = next(each for each in actions if each.id == self.ids[-1])
        return action.shell or action.pipeline

    @property
    def variables(self) -> dict[str, str]:
        """What `env:` and `workflow_args` give it, here or further out, as they are written."""
        found: dict[str, js.Value] = {}
        for depth, program in enumerate(self.programs):
            if program.workflow is None:
                continue
            holder = next(each for each in program.workflow.steps if each.id == self.path[depth])
            inner = [each for each in holder.children if (each.id,) == self.path[depth + 1 :]]
            for env in (program.workflow.env, holder.env, *(each.env for each in inner)):
                found |= env if isinstance(env, dict) else {}
            for name, value in holder.workflow_args.items() if holder.workflow else ():
                found[arg_variable(name) or name] = value
        return {name: value for name, value in found.items() if isinstance(value, str)}

    def path_of(self, name: str) -> StepPath:
        """The path of the step that `$name` means here."""
        places = self.program.places
        for ids in ((self.ids[0], name), (name,), *places):
            if ids in places and ids[-1] == name:
                return (*self.outer, *ids)
        return self.path

    def hide(self, text: str) -> str:
        """The text without secrets, including those in the `env:` of steps that made no call."""
        redactor = self.run_redactor()
        redactor.learn_variables(self.env)
        return redactor.text(text)
