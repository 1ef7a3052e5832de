"""The rules that read a workflow's paths: how each one ended, and what they cover between them."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

from lobster_nb.checks.data.fields import has_path
from lobster_nb.checks.finding import Finding, finding_at, rule
from lobster_nb.errors import LobsterError
from lobster_nb.language import conditions, js
from lobster_nb.language.conditions import Reference
from lobster_nb.language.references import Result, Scope
from lobster_nb.language.step_tree import ApprovalGate, ResultField, StepNode, StepPath, StepTree
from lobster_nb.tools.calls import Call
from lobster_nb.tools.history import History
from lobster_nb.tools.responder import Guard, Key

_EXITS_ON_PURPOSE = re.compile(r"\bexit +([1-9]\d*)|(?:^|[;&|\n] *)false *$")
_NAMES_A_CAUSE = re.compile(r"(?i)error|exception|not found")


@dataclass(eq=False)
class TriedPath:
    """One rerun of the explorer's, as the rules see it."""

    name: str
    history: History
    error: LobsterError | None
    findings: Sequence[Finding]  # what its own data showed
    refused: Sequence[Call]  # the calls that had no reply
    lacks_a_reply: bool  # it ended at such a call, or at a mock that raised
    has_failure: bool  # a call was made to fail
    changed: Sequence[StepPath]  # the steps that were given other data
    # It has made-up data, or combines choices. The author's mocks were not written for it.
    is_derived: bool
    is_forced: bool  # a result that no mock decides was changed, so only its gates are judged
    probe: str  # the odd output that it was tried with, if that is all that it is for
    has_other_args: bool = False
    counts: bool = False  # it went as planned, and got far enough to be a path

    @cached_property
    def approved(self) -> set[str]:
        decisions = self.history.decisions
        return {each.pause.gate for each in decisions if each.answer.kind == "approve"}

    @property
    def is_plain(self) -> bool:
        """Whether every reply and arg was the author's own."""
        return not (self.has_failure or self.changed or self.has_other_args)

    @property
    def exit_code(self) -> str:
        """That of the command which ended it, if one did."""
        ended = self.error and re.match(r"Exit code (\d+)", self.error.message)
        return ended[1] if ended else ""

    def status_of(self, path: StepPath) -> str:
        step = self.history.steps.get(path)
        return "unreached" if step is None else step.status

    def value_of(self, field: ResultField) -> js.Value:
        """What a reference to this field gave, or would have."""
        step = self.history.steps.get(field.step)
        result: Result = {}
        if step and step.status == "skipped":
            result = {"skipped": True}
        elif step and step.error:
            result = {"error": True, "errorMessage": step.error.as_data}
        elif step:
            result = step.result
        return Scope({}, {"step": result}).look_up("step", ".".join(field.names))


class OddOutput(NamedTuple):
    """A path that ends in an error because one step's output is odd."""

    path: TriedPath
    source: StepPath
    words: str  # such as "is empty"


class LostWork(NamedTuple):
    """Calls that a failure and the run after it both leave undone."""

    path: str
    cause: str
    calls: str
    stores: Mapping[StepPath, str]  # what each step of the failed run left behind


@dataclass(eq=False)
class Explored:
    """All that a search has tried, the simplest path first."""

    steps: StepTree
    guards: Mapping[Key, Guard]
    mocked: Sequence[Key]
    brief: Callable[[Call], str]  # a call in a few words, with secrets hidden
    has_every_reply: bool  # unlike stored calls, mocks are meant to answer on any path
    failing_step: str | None  # the step that is meant to fail. "" stands for the first that does.
    paths: list[TriedPath] = field(default_factory=list)
    replays: Sequence[History] = ()  # of scenarios and other cases, which add to what is covered
    checked_elsewhere: Set[tuple[StepPath, Key]] = frozenset()  # guards, by the other cases
    second_run: History | None = None  # after a clean one. It only adds to what is covered.
    lost_work: list[LostWork] = field(default_factory=list)
    odd_outputs: list[OddOutput] = field(default_factory=list)
    not_probed: dict[StepPath, str] = field(default_factory=dict)  # with the reason
    attempts: object = None  # kept for the rules on guards

    @property
    def own_histories(self) -> list[History]:
        own = [each.history for each in self.paths if each.counts and not each.is_forced]
        return [*own, self.second_run] if self.second_run else own

    @property
    def histories(self) -> list[History]:
        return [*self.own_histories, *self.replays]

    @cached_property
    def reached(self) -> set[StepPath]:
        return set().union(*(each.reached for each in self.histories))

    def failed_step(self, path: TriedPath) -> StepNode | None:
        """The innermost step that ended the path."""
        failed = [at for at, step in path.history.steps.items() if step.error is path.error]
        return self.steps.node_at(max(failed, key=len)) if path.error and failed else None

    def fails_as_meant(self, path: TriedPath) -> bool:
        if path.error is None or path.lacks_a_reply or self.failing_step is None:
            return False
        return self.failing_step == path.error.step

    def name_of(self, node: StepNode) -> str:
        """A step of a sub-workflow has the name of the step that runs it before its own."""
        return node.path[-1] if node.path in self.steps.program.places else node.name

    def went_both_ways(self, node: StepNode) -> bool:
        assert node.condition
        # A rejection ends the run, so that is the other way of a condition on an approval.
        parts = (each for each in conditions.walk(node.condition) if isinstance(each, Reference))
        approvals = {each.step for each in parts if each.path == "approved"}
        for history in [*self.histories, *(each.history for each in self.paths if each.is_forced)]:
            declined = {each.pause.gate for each in history.decisions if not each.answer.goes_on}
            if node.path in history.skipped or approvals & declined:
                return node.path in self.reached
        return False


def findings_in_data(explored: Explored) -> Iterator[Finding]:
    """Those of each path's own run. Gaps that we made in its data are no fault of the workflow."""
    reached: set[StepPath] = set()  # with nothing made to fail
    for path in explored.paths:
        if path.is_forced or path.probe:
            continue
        for finding in path.findings:
            is_new_step = finding.step not in reached and not path.has_failure
            is_certain = _is_certain(path, finding, explored, is_new_step=is_new_step)
            if is_certain is None:
                continue
            if not path.is_plain and finding.rule in ("swallowed-failure", "reads-skipped-step"):
                message = f"{finding.message} It happens on the path: {path.name}."
                finding = replace(finding, message=message, on_path=path.name)
            yield finding if is_certain else replace(finding, severity="warning")
        if not path.has_failure:
            reached |= path.history.reached


def _is_certain(
    path: TriedPath, finding: Finding, explored: Explored, *, is_new_step: bool
) -> bool | None:
    """True if the finding holds in full, False if it is only a risk, and None if we caused it."""
    if finding.rule == "short-form":  # an export rewrites those, and lint reports them in a file
        return None
    if finding.rule == "reads-skipped-step" and path.has_failure:
        return None
    if finding.rule == "empty-field" and finding.severity == "warning" and not path.is_plain:
        return None  # an item that we made up has only the fields that a condition reads
    if path.is_plain or finding.severity == "warning":
        return not explored.fails_as_meant(path)
    if finding.rule == "swallowed-failure":
        assert isinstance(finding.subject, tuple)
        makes_another_call = finding.subject[-1]
        if path.has_failure:
            return False if makes_another_call and path.error is None else None
        return True
    if not is_new_step or explored.steps.node_at(finding.step).is_in_a_loop:  # items are made up
        return None
    if isinstance(finding.subject, ResultField):  # it is certain if the author's own data lacks it
        source = finding.subject.step
        if source not in path.changed:
            return not explored.steps.node_at(source).inputs
        own = explored.paths[0].history.steps.get(source)
        return own is not None and not has_path(own.result, list(finding.subject.names))
    return True


@rule("path-fails", "error", "paths")
def path_fails(explored: Explored) -> Iterator[Finding]:
    """A path ends in an error although nothing was made to fail. With made-up data it is a warning."""
    first_stop = ""
    for path in explored.paths:
        error = path.error
        if error is None or not path.counts or path.lacks_a_reply or path.is_forced:
            continue
        if path.has_failure:
            continue
        if _is_a_chosen_exit(path, explored):
            if not (first_stop or path.is_derived):
                first_stop = error.step or ""
            continue
        if explored.failing_step == "" and not path.is_derived:
            explored.failing_step = error.step
        if not explored.fails_as_meant(path):
            yield finding_at(
                explored.failed_step(path),
                f'The path "{path.name}" fails: {error.message}',
                severity="warning" if path.is_derived else "error",
                on_path=path.name,
                subject=error.message,
            )
    if explored.failing_step == "":  # nothing else fails, so this is the failure that was expected
        explored.failing_step = first_stop


@rule("unmocked-call", "error", "paths")
def unmocked_call(explored: Explored) -> Iterator[Finding]:
    """A path makes a call that has no reply. If we led the run there, it is a warning."""
    for path in explored.paths:
        if not (path.error and path.lacks_a_reply) or path.probe or path.is_forced:
            continue
        step, cause = explored.failed_step(path), path.error.message
        is_unrecorded = any(each.origin == "replayed" for each in path.history.exchanges)
        if not path.counts:
            if is_unrecorded:
                cause = "the real run made no such call."
            message = f'The path "{path.name}" is not tested: {cause}'
            yield finding_at(step, message, severity="warning", subject=cause)
            continue
        if is_unrecorded:
            cause += "\nLet the real run take this path, or run the cell with mocks."
        message = f'The path "{path.name}" fails: {cause}'
        yield finding_at(step, message, on_path=path.name, subject=cause)


@rule("odd-output", "warning", "paths")
def odd_output(explored: Explored) -> Iterator[Finding]:
    """A step breaks when an earlier one's output is empty, or holds a quote."""
    found = set()
    for path, source, words in explored.odd_outputs:
        step = explored.failed_step(path)
        is_meant = _is_a_chosen_exit(path, explored) or explored.fails_as_meant(path)
        if not (is_meant or (step, source, path.probe) in found):
            found.add((step, source, path.probe))
            cause = _cause_in_brief(path, explored)
            yield finding_at(step, f"it breaks when the output of `{source[-1]}` {words}: {cause}")


def _cause_in_brief(path: TriedPath, explored: Explored) -> str:
    """The path's error in one line. A program says what went wrong last, or just before its stack."""
    assert path.error
    if path.lacks_a_reply and path.refused:
        return f"It makes another call, `{explored.brief(path.refused[0])}`."
    first, *rest = path.error.message.splitlines() or [""]
    said = [line for line in rest if line.strip()]
    if not path.exit_code:
        return " ".join([first, *said]) if first.endswith(":") else first
    causes = [line for line in said if _NAMES_A_CAUSE.search(line) and not line[0].isspace()]
    last = (causes or said or [""])[-1]
    if last.endswith((":", "{")):  # the rest of it is on the next lines
        last = " ".join(map(str.strip, said[said.index(last) :]))
    return f"{first} {last.strip()}".strip()


@rule("work-lost-on-rerun", "warning", "paths")
def work_lost_on_rerun(explored: Explored) -> Iterator[Finding]:
    """A step stores its progress before the work is done, so after a failure no run does that work."""
    for lost in explored.lost_work:
        (step, stored), *others = lost.stores.items()
        also = "".join(f", and `{path[-1]}` stores {what}" for path, what in others)
        advice = "Store it only once that work has succeeded."
        if stored.startswith("the state"):
            advice = (
                "Read it with `state.get KEY`, compare it in a condition such as `$now.json != "
                "$old.json`, and end with `state.set KEY`. Put an object round a list first, as "
                "`jq '{items: .}'` does, since a list of one item comes back as that item."
            )
        message = (
            f"it stores {stored} too early{also}. If {lost.cause}, the next run does not "
            f"make up for {lost.calls}. {advice}"
        )
        yield finding_at(explored.steps.node_at(step), message, on_path=lost.path, subject=step)


@rule("unreached-step", "hint", "paths")
def unreached_step(explored: Explored) -> Iterator[Finding]:
    """No path reaches a step, so it is untested. This fails `--strict`."""
    for node in explored.steps.nodes.values():
        if node.path not in explored.reached:
            yield finding_at(node, "no path reaches it.", subject=explored.name_of(node))


def _is_a_chosen_exit(path: TriedPath, explored: Explored) -> bool:
    """Whether a step ended the run with an `exit 1` of its own that stands behind a condition.

    The condition may be a response, a `when:` that is false on another path, or the script's own
    test of data that we made up.
    """
    node, history = explored.failed_step(path), path.history
    if node is None or path.error is None or node.path not in history.steps:
        return False
    exits = _EXITS_ON_PURPOSE.findall(history.steps[node.path].command)
    if path.exit_code not in [code or "1" for code in exits]:
        return False
    around = [node, *node.holders()]
    asked = {each.pause.gate for each in history.decisions if each.answer.kind == "respond"}
    if any(asked & each.reads.keys() for each in around):
        return True
    if any(each.reply and each.reply.exit_code for each in history.under(node.path)):
        return False  # it only passes on the failure of a call
    for other in explored.paths:
        if any(each.path in other.history.skipped for each in around):
            return True
        if path.is_derived and other.status_of(node.path) == "ok":
            return True
    return False


def deciding_steps(gate: StepNode) -> set[StepNode]:
    """The steps that a gate's condition reads, those that their conditions read, and so on."""
    found: set[StepNode] = set()
    waiting = [gate]
    while waiting:
        node = waiting.pop()
        if node.condition is None:
            continue
        for part in conditions.walk(node.condition):
            source = isinstance(part, Reference) and node.reads.get(part.step)
            if source and source not in found:
                found |= {source, *source.holders()}
                waiting += [source, *source.holders()]
    return found


def failure_behind(
    gate: ApprovalGate, path: TriedPath, steps: StepTree, before: int
) -> tuple[str, ...]:
    """The latest failed step that the gate's condition depends on, unless somebody approved since.

    Only the top-level steps before the index `before` are looked at.
    """
    deciding = (each for each in deciding_steps(gate.node) if each.index < before)
    failed = [each for each in deciding if path.status_of(each.path) == "error"]
    if not failed:
        return ()
    latest = max(failed, key=lambda node: (node.index, node.path))
    for other in steps.gates:
        if latest.index < other.node.index < before and other.id in path.approved:
            return ()
    return latest.path
