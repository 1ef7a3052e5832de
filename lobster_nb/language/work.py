"""What a step does, in one form for the card, the graph and the plan of a dry run."""

from __future__ import annotations

from typing import Literal, NamedTuple

from lobster_nb.language.workflow import Action, Step


class Work(NamedTuple):
    kind: Literal["run", "pipeline", "workflow", "for_each", "parallel", "input", "approval"]
    text: str = ""  # as the author wrote it, with nothing filled in

    @property
    def is_command(self) -> bool:
        """Whether the text is for the shell or is a pipeline."""
        return self.kind in ("run", "pipeline")

    @property
    def summary(self) -> str:
        """One phrase for a person."""
        if self.kind == "for_each":
            return f"for each of {self.text}"
        if self.kind == "parallel":
            return f"in parallel, waiting for {self.text}"
        return self.text or self.kind


def work_of(action: Action) -> Work:
    """The one thing that a step does. A gate that also runs a command counts as the command."""
    if action.pipeline:
        return Work("pipeline", action.pipeline)
    if action.shell or not isinstance(action, Step):
        return Work("run", action.shell)
    if action.loop:
        return Work("for_each", action.loop.for_each)
    if action.parallel:
        return Work("parallel", action.parallel.wait)
    if action.workflow:
        return Work("workflow", action.workflow)
    if action.input:
        return Work("input")
    return Work("approval")
