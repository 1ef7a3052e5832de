"""What a notebook draws of a workflow: the author's own steps, and how far a run has got."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from lobster_nb.language import js
from lobster_nb.language.outline import Outline, StepOutline
from lobster_nb.language.program import GATE_STAGES, Program
from lobster_nb.language.references import REFERENCE, Scope
from lobster_nb.language.work import work_of
from lobster_nb.language.workflow import Action, Step
from lobster_nb.language.yaml.document import read_document
from lobster_nb.phrases import shortened
from lobster_nb.runs.history import History
from lobster_nb.tools.calls import StepPath
from lobster_nb.tools.secrets import Redactor

_COMMAND_WIDTH = 80


class Node(NamedTuple):
    """A step or a stage. A loop holds its body, and a `parallel` step its branches."""

    path: StepPath
    kind: str
    lines: list[str]  # its condition, its work and its question
    status: str  # empty if no run is drawn
    is_gate: bool
    children: Sequence[Node] = ()


class Flow(NamedTuple):
    """The step at `end` reads the result of the one at `start`, in the ways that `label` names."""

    start: StepPath
    end: StepPath
    label: str


class Drawing(NamedTuple):
    nodes: list[Node]
    flows: list[Flow]


def drawing_of(
    program: Program, args: Mapping[str, js.Value], history: History | None, redactor: Redactor
) -> Drawing:
    """With a history, each step has its state."""
    if program.workflow:
        drawer = _Drawer(program, args, history, redactor)
        return Drawing(drawer.nodes(program.workflow.steps), drawer.flows)
    nodes = []
    for name, stage in zip(program.step_ids, program.stages, strict=True):
        text = redactor.text(program.text[stage.start : stage.end])
        is_gate = stage.name in GATE_STAGES
        if not is_gate:
            text = _short_line(text)
        nodes.append(Node((name,), "stage", [text], _status((name,), history), is_gate))
    return Drawing(nodes, [])


class _Drawer:
    """Walks the steps that run, and looks each one up in the text as it was written.

    The two differ at a `tool` step, which runs as a pipeline after some helper steps. A step that
    is not in the written text is such a helper, and is left out.
    """

    def __init__(
        self,
        program: Program,
        args: Mapping[str, js.Value],
        history: History | None,
        redactor: Redactor,
    ) -> None:
        self.flows: list[Flow] = []
        self._history, self._redactor = history, redactor
        self._gate_ids = program.gate_ids
        self._scope = Scope(program.with_defaults(args), {})
        self._written: dict[StepPath, StepOutline] = {}
        self._readable: dict[str, StepPath] = {}  # what `$name` means at the step being drawn
        root = read_document(program.source.text, is_json=program.source.is_json)
        for step in Outline(root).steps:
            if step.parent:
                self._written[step.parent.id, step.id] = step
            else:
                self._written[(step.id,)] = step

    def nodes(self, steps: Sequence[Action], holder: StepPath = ()) -> list[Node]:
        nodes, has_helper_failed = [], False
        for step in steps:
            path = (*holder, step.id)
            status = _status(path, self._history)
            if path not in self._written:
                has_helper_failed |= status == "error"
                continue
            if has_helper_failed and status == "unreached":
                status = "error"
            has_helper_failed = False
            nodes.append(self._node(step, path, status))
        return nodes

    def _node(self, step: Action, path: StepPath, status: str) -> Node:
        written = self._written[path]
        self._note_flows(written, path)
        is_gate = len(path) == 1 and step.id in self._gate_ids
        lines = []
        if _condition(written):
            lines.append(self._redactor.text(f"when: {_condition(written)}"))
        lines += self._work(step, written, is_gate)
        children = []
        if isinstance(step, Step):
            lines += map(self._filled, _question(step))
            before = dict(self._readable)
            children = self.nodes(step.children, path)
            if step.loop:
                self._readable = before  # the results of a loop's body stay inside it
            else:
                self._readable |= {branch.path[-1]: branch.path for branch in children}
        if written.role != "branch":  # a branch cannot read its siblings
            self._readable[step.id] = path
        return Node(path, work_of(step).kind, lines, status, is_gate, children)

    def _work(self, step: Action, written: StepOutline, is_gate: bool) -> Iterator[str]:
        work = work_of(step)
        if written.get("tool") and work.kind == "pipeline" and not written.pipeline:
            yield from map(_short_line, self._tool_call(written))
        elif work.kind == "pipeline" and is_gate:
            yield self._filled(work.text)  # whole, since its `ask` stage holds the question
        elif work.is_command:
            yield _short_line(self._filled(work.text))
        elif work.kind == "workflow":
            yield self._filled(f"workflow: {work.text}")
        elif work.text:
            yield self._filled(work.summary)

    def _tool_call(self, written: StepOutline) -> Iterator[str]:
        for key in ("tool", "action"):
            if written.get(key):
                yield self._filled(f"{key}: {written.get(key)}")
        for name, value in self._redactor.value(written.get("args") or {}).items():
            yield self._filled(f"{name}: {js.render(value)}")

    def _filled(self, text: str) -> str:
        return self._redactor.text(self._scope.with_args(text))

    def _note_flows(self, written: StepOutline, path: StepPath) -> None:
        """One flow from each step that this one reads."""
        pasted = ("run", "command", "pipeline", "env", "workflow_args", "args")
        parts = {
            "stdin": written.get("stdin"),
            "for_each": written.get("for_each"),
            "when": _condition(written),
            "data": [written.get(key) for key in pasted],
        }
        labels: dict[StepPath, list[str]] = {}
        for label, value in parts.items():
            for name in dict.fromkeys(match[1] for match in REFERENCE.finditer(js.render(value))):
                if name in self._readable:
                    labels.setdefault(self._readable[name], []).append(label)
        self.flows += [Flow(start, path, ", ".join(ways)) for start, ways in labels.items()]


def _condition(written: StepOutline) -> str:
    """Lobster ignores a branch's condition, so drawing it would mislead."""
    if written.condition is None or written.role == "branch":
        return ""
    return js.render(written.condition.value)


def _question(step: Step) -> Iterator[str]:
    if step.input:
        yield f"input: {step.input.prompt}"
    elif step.is_gate:
        prompt = step.approval
        if isinstance(prompt, dict):
            prompt = prompt.get("prompt")
        if not isinstance(prompt, str):
            prompt = "required"
        yield f"approval: {prompt}"


def _status(path: StepPath, history: History | None) -> str:
    """A step in a loop has the status of its latest round, unless that hides that it ran."""
    if history is None:
        return ""
    if path not in history.steps:
        return "unreached"
    status = history.steps[path].status
    if status in ("ok", "skipped") and path in history.reached and path in history.skipped:
        return "partly"
    return status


def _short_line(text: str) -> str:
    text = " ⏎ ".join(line.strip() for line in text.strip().splitlines())
    return shortened(text, _COMMAND_WIDTH)
