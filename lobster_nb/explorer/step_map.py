"""The step tree of a run."""

from lobster_nb.runs.children import Children
from lobster_nb.runs.execution import Execution
from lobster_nb.runs.parts import ApprovalGate, StepTree

__all__ = ["ApprovalGate", "StepMap"]


class StepMap(StepTree):
    def __init__(self, execution: Execution) -> None:
        children = Children(execution.options, {}, lambda _: None)
        super().__init__(execution.program, execution.options.args, children.load)
