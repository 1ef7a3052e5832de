"""What the reruns show: whether each one ended well, and what they cover between them."""

from __future__ import annotations

import re

from lobster_nb.errors import LobsterError, UnmockedError
from lobster_nb.explorer.findings import Findings
from lobster_nb.explorer.report import Count, Report
from lobster_nb.explorer.rerun import Rerun
from lobster_nb.language.conditions import Reference, walk
from lobster_nb.language.step_tree import StepNode, StepPath, StepTree
from lobster_nb.runs.children import short_form_warning
from lobster_nb.tools.history import History
from lobster_nb.tools.mocked.mock_responder import MockRaised

_EXITS_ON_PURPOSE = re.compile(r"\bexit +[1-9]|(^|[;&|\n] *)false *$")


class Endings:
    """Judges how each rerun ended, and passes on what its own data showed."""

    def __init__(self, steps: StepTree, findings: Findings) -> None:
        self._steps = steps
        self._findings = findings
        self._reached_without_failure: set[StepPath] = set()

    def is_a_path(self, rerun: Rerun) -> bool:
        """Note what is wrong with the ending. Return whether the rerun got far enough to count.

        An error after a planned failure is expected. A call with no usable reply leaves the path
        untested. On a derived path each of these is a warning, and otherwise it may be a problem.
        """
        self._pass_on_warnings(rerun)
        plan, error, name = rerun.plan, rerun.execution.error, rerun.path.name
        if error is None:
            return True
        failure = f'The path "{name}" fails: {error}'
        if not isinstance(error, UnmockedError | MockRaised):
            if not (plan.has_failure or self._is_a_chosen_exit(rerun, error)):
                note = self._findings.warn if plan.is_derived else self._findings.fail
                note(failure, rerun, key=str(error))
            return True
        is_unrecorded = _is_unrecorded(rerun, error)
        if is_unrecorded and (plan.deviations or plan.is_derived):
            text = f'The path "{name}" is not tested: the real run made no such call in `{error.step}`.'
            self._findings.warn(text, key=("unrecorded", error.step))
            return False
        if plan.is_derived or (plan.deviations and isinstance(error, MockRaised)):
            self._findings.warn(f'The path "{name}" is not tested: {error}', key=str(error))
            return False
        if is_unrecorded:
            failure += "\nLet the real run take this path, or run the cell with mocks."
        self._findings.fail(failure, rerun, key=str(error))
        return True

    def judge_probe(self, rerun: Rerun) -> None:
        """Warn if the changed output broke a step other than the one that printed it."""
        error, (deviation,) = rerun.execution.error, rerun.plan.deviations
        source = deviation.key.path[-1]
        if error is None or error.step == source or _is_unrecorded(rerun, error):
            return
        if self._is_a_chosen_exit(rerun, error):
            return
        shown_lines = 1 if isinstance(error, MockRaised) else 2
        cause = " ".join(error.message.splitlines()[:shown_lines])
        self._findings.warn(
            f"Step `{error.step}` breaks when the output of `{source}` {deviation.words}: {cause}"
        )

    def _is_a_chosen_exit(self, rerun: Rerun, error: LobsterError) -> bool:
        """Whether a step that depends on a response ended the run with an `exit 1` of its own."""
        history = rerun.execution.history
        if not error.message.startswith("Exit code"):
            return False
        asked = {each.pause.gate for each in history.decisions if each.answer.kind == "respond"}
        for path, step in history.steps.items():
            if step.error is error and _EXITS_ON_PURPOSE.search(step.command):
                node = self._steps.node_at(path)
                return any(asked & each.reads.keys() for each in (node, *node.holders()))
        return False

    def _is_first_sight(self, rerun: Rerun, path: StepPath) -> bool:
        """Whether only changed data leads to this step. A loop's item may then be made up."""
        if rerun.plan.has_failure or self._steps.node_at(path).is_in_a_loop:
            return False
        return path in rerun.execution.history.reached - self._reached_without_failure

    def _pass_on_warnings(self, rerun: Rerun) -> None:
        """A failure or a made-up reply leaves gaps in the data, which are no fault of the text."""
        plan, execution = rerun.plan, rerun.execution
        history = execution.history
        for warning in history.data_warnings:
            if warning.kind == "swallowed" and execution.status == "ok":
                text = f"{warning.text} It happens on the path: {rerun.path.name}."
                self._findings.warn(text, rerun, key=("swallowed", warning.path))
            elif not plan.deviations or self._is_first_sight(rerun, warning.path):
                self._findings.warn(warning.text)
        if not plan.has_failure:
            self._reached_without_failure |= history.reached
        # An export rewrites short forms, so that warning is not about the workflow under test.
        told = {short_form_warning(execution.program), *(w.text for w in history.data_warnings)}
        for text in execution.warnings:
            if text not in told:
                self._findings.warn(text)


def _is_unrecorded(rerun: Rerun, error: LobsterError) -> bool:
    return isinstance(error, UnmockedError) and rerun.injector.origin == "replayed"


class Coverage:
    """The steps and the sides of conditions that the paths have reached, and those they have not."""

    def __init__(self, steps: StepTree) -> None:
        self._steps = steps
        self._reached: set[StepPath] = set()
        self._skipped: set[StepPath] = set()
        self._declined: set[str] = set()

    def add(self, history: History) -> None:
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

    def _name_of(self, node: StepNode) -> str:
        """A step of a sub-workflow has the name of the step that runs it before its own."""
        return node.path[-1] if node.path in self._steps.program.places else node.name

    def _went_both_ways(self, node: StepNode) -> bool:
        assert node.condition
        # A rejection ends the run, so that is the other way of a condition on an approval.
        parts = (each for each in walk(node.condition) if isinstance(each, Reference))
        approvals = {each.step for each in parts if each.path == "approved"}
        was_false = node.path in self._skipped or not approvals.isdisjoint(self._declined)
        return was_false and node.path in self._reached
