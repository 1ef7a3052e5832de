"""The step that a warning is about, as its author wrote it."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property

from lobster_nb.language.program import Program
from lobster_nb.language.workflow import Action, Step
from lobster_nb.tools.calls import StepPath
from lobster_nb.tools.secrets import Redactor


@dataclass(frozen=True)
class WrittenStep:
    """A step's place in a run. Nothing is looked up until a warning needs it."""

    path: StepPath
    programs: tuple[Program, ...]  # its workflow, after those that hold it
    env: Mapping[str, str]
    run_redactor: Callable[[], Redactor]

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

    @property
    def label(self) -> str:
        return f"Step `{self.path[-1]}` ({self.program.places[self.ids]})"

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
