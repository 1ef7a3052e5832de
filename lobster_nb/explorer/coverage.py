"""What the paths have covered between them, and what they have not."""

from __future__ import annotations

from lobster_nb.explorer.findings import Findings
from lobster_nb.explorer.report import Count, Report
from lobster_nb.explorer.rerun import Rerun
from lobster_nb.explorer.step_map import Node, StepMap
from lobster_nb.language.conditions import Reference, walk
from lobster_nb.runs.history import History
from lobster_nb.tools.calls import StepPath


class Coverage:
    def __init__(self, steps: StepMap) -> None:
        self._steps = steps
        self._reached: set[StepPath] = set()
        self._skipped: set[StepPath] = set()
        self._declined: set[str] = set()

    def add(self, rerun: Rerun) -> None:
        self.add_reached(rerun.execution.history)

    def add_reached(self, history: History) -> None:
        """Count the steps of a run, which need not be a path of this search."""
        self._reached |= history.reached
        self._skipped |= history.skipped
        self._declined |= {d.pause.gate for d in history.decisions if not d.answer.goes_on}

    def finish(self, report: Report, findings: Findings) -> None:
        nodes = self._steps.nodes.values()
        unreached = [node for node in nodes if node.path not in self._reached]
        report.unreached = list(map(self._name_of, unreached))
        report.steps = Count(len(nodes) - len(unreached), len(nodes))
        conditional = [node for node in nodes if node.condition]
        one_way = [node for node in conditional if not self._went_both_ways(node)]
        report.conditions = Count(len(conditional) - len(one_way), len(conditional))
        never_false = [node for node in one_way if node.path in self._reached]
        gates = {gate.node for gate in self._steps.gates}
        for node in never_false:
            if node in gates:
                findings.warn(
                    f"No path skipped gate `{node.name}`, since no mock's reply decides its "
                    "condition. What runs when it is skipped was not checked."
                )
        if never_false:
            names = ", ".join(map(self._name_of, never_false))
            report.not_tried.append(f"The condition was never false at: {names}.")

    def _name_of(self, node: Node) -> str:
        """A step of a sub-workflow has the name of the step that runs it before its own."""
        if node.path in self._steps.program.places:
            return node.path[-1]
        return node.name

    def _went_both_ways(self, node: Node) -> bool:
        assert node.condition
        # A rejection ends the run, so that is the other way of a condition on an approval.
        parts = (each for each in walk(node.condition) if isinstance(each, Reference))
        approvals = {each.step for each in parts if each.path == "approved"}
        was_false = node.path in self._skipped or not approvals.isdisjoint(self._declined)
        return was_false and node.path in self._reached
