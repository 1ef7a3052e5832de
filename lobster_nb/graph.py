"""A workflow as a graph: Lobster's own formats, and the fuller drawing of a notebook."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

from lobster_nb.language import js
from lobster_nb.language.outline import Outline
from lobster_nb.language.program import GATE_STAGES, Program
from lobster_nb.language.references import Scope
from lobster_nb.language.step_tree import StepNode, StepPath, StepTree, names_in, work_of
from lobster_nb.language.workflow import Step
from lobster_nb.language.yaml.document import read_document
from lobster_nb.phrases import shortened
from lobster_nb.tools.history import History
from lobster_nb.tools.secrets import Redactor

# The graph as Lobster's own `graph` prints it, in each of its formats.


# Words of Mermaid's own, which cannot be the id of a node.
_RESERVED = (
    "end",
    "graph",
    "flowchart",
    "subgraph",
    "style",
    "class",
    "classDef",
    "click",
    "call",
    "default",
    "href",
    "linkStyle",
)


class Shape(NamedTuple):
    """A step or a stage. `detail` says what it does."""

    id: str
    kind: str
    detail: str
    is_gate: bool


class Arrow(NamedTuple):
    """From one box's id to another's: the order of the steps, or data that flows between them."""

    start: str
    end: str
    label: str


class Graph(NamedTuple):
    boxes: list[Shape]
    arrows: list[Arrow]


def _cut(text: str, width: int) -> str:
    """Shorten by UTF-16 units, so that a label ends where Lobster's does."""
    return text if len(js.units(text)) <= width else js.well_formed(js.cut(text, width - 1)) + "…"


def graph_of(program: Program, args: Mapping[str, js.Value], clean: Callable[[str], str]) -> Graph:
    """The boxes and arrows of a program. `clean` sees each box's detail before it is cut."""
    ids = program.step_ids
    if program.workflow is None:
        texts = (program.text[stage.start : stage.end] for stage in program.stages)
        gates = (stage.name in GATE_STAGES for stage in program.stages)
        boxes = [
            Shape(name, "stage", _cut(clean(text), 80), gate)
            for name, text, gate in zip(ids, texts, gates, strict=True)
        ]
        return Graph(boxes, [Arrow(a, b, "items") for a, b in pairwise(ids)])
    scope, steps = Scope(program.with_defaults(args), {}), program.workflow.steps
    arrows = []
    for before, step in zip([None, *ids], steps, strict=False):
        if before:
            arrows.append(Arrow(before, step.id, "next"))
        for label, value in _inputs(step):
            arrows += [Arrow(name, step.id, label) for name in names_in(value) if name in ids]
    return Graph([_box(step, scope, clean) for step in steps], list(dict.fromkeys(arrows)))


def _inputs(step: Step) -> Iterator[tuple[str, js.Value]]:
    """The parts of a step that may refer to other steps, each with the label of its arrows."""
    yield "stdin", step.stdin
    yield "for_each", step.loop and step.loop.for_each
    if isinstance(step.runs_when, str):
        yield _cut(f"when: {js.trim(step.runs_when)}", 70), step.runs_when


def _box(step: Step, scope: Scope, clean: Callable[[str], str]) -> Shape:
    """The labels are those of Lobster's own `graph`."""
    work = work_of(step)
    detail = f"{work.kind}: {scope.with_args(work.text)}"
    if work.kind == "parallel":
        detail = f"parallel ({work.text})"
    elif work.kind == "approval":
        detail = "approval gate"
    elif work.kind == "input":
        detail = "input request"
    return Shape(step.id, work.kind, _cut(clean(detail), 80), step.is_gate)


def _mermaid_ids(boxes: Sequence[Shape]) -> dict[str, str]:
    """For each step, an id that Mermaid accepts and that no other step has."""
    ids: dict[str, str] = {}
    taken = set()
    for box in boxes:
        base = re.sub(r"[^A-Za-z0-9_]", "_", js.units(box.id))
        name, number = base, 1
        if base[0].isdigit() or base in _RESERVED:
            name = f"s_{base}"
        while name in taken:
            number += 1
            name = f"{base}_{number}"
        ids[box.id] = name
        taken.add(name)
    return ids


def _entities(text: str, also: str = "") -> str:
    """Escape what Mermaid would read as syntax, and the characters in `also`."""
    named = {"&": "&amp;", '"': "&quot;", "<": "&lt;", ">": "&gt;", "|": "&#124;"}
    unsafe = rf'[&"<>|`{re.escape(also)}]|%(?=%)|#(?=\w+;)'
    return re.sub(unsafe, lambda match: named.get(match[0], f"#{ord(match[0])};"), text)


def _as_lobsters_mermaid(graph: Graph) -> str:
    """A Mermaid flowchart, with gates as diamonds."""
    ids, lines = _mermaid_ids(graph.boxes), ["flowchart TD"]
    for box in graph.boxes:
        label = _entities(f"{box.id}\\n{box.detail}")
        shape = f'{{"{label}"}}' if box.is_gate else f'["{label}"]'
        lines.append(f"  {ids[box.id]}{shape}")
    arrows = (
        f"  {ids[a]} -->|{_entities(label, '()[]{}@')}| {ids[b]}" for a, b, label in graph.arrows
    )
    return "\n".join([*lines, "", *arrows])


def as_dot(graph: Graph) -> str:
    """A graph for Graphviz, with gates as diamonds."""

    def quoted(text: str) -> str:
        return '"' + re.sub(r'["\\]', r"\\\g<0>", text) + '"'

    lines = ["digraph workflow {", "  rankdir=TB;"]
    for box in graph.boxes:
        label = quoted(f"{box.id}\\n{box.detail}")
        shape = "diamond" if box.is_gate else "box"
        lines.append(f"  {quoted(box.id)} [shape={shape},label={label}];")
    arrows = (
        f"  {quoted(a)} -> {quoted(b)} [label={quoted(label)}];" for a, b, label in graph.arrows
    )
    return "\n".join([*lines, "", *arrows, "}"])


def as_ascii(graph: Graph) -> str:
    """Two plain lists. Control characters are replaced, so they cannot steer a terminal."""
    boxes = [f"- {box.id} [{box.kind}] ({box.detail})" for box in graph.boxes]
    arrows = [f"- {start} -> {end} ({label})" for start, end, label in graph.arrows] or ["- (none)"]
    text = "\n".join(["Workflow Graph", "", "Nodes:", *boxes, "", "Edges:", *arrows])
    return re.sub(r"[\0-\x08\x0b-\x1f\x7f]", "?", text)


# The formats of Lobster's own `graph`, by name.
FORMATS: dict[str, Callable[[Graph], str]] = {
    "mermaid": _as_lobsters_mermaid,
    "dot": as_dot,
    "ascii": as_ascii,
}


# What a notebook draws of a workflow: the author's own steps, and how far a run has got.
#
# The drawing is shown as Mermaid, and as plain text that says the same.


_COMMAND_WIDTH = 80
# Each style's fill and outline.
_COLOURS = {
    "ok": ("#d9f2e0", "#1a7f37"),
    "error": ("#ffe0dd", "#cf222e"),
    "waiting": ("#fff1c2", "#9a6700"),
    "idle": ("#eceff2", "#8c959f"),
}
# Each status's style and words.
_STATES = {
    "": ("idle", ""),
    "ok": ("ok", "✓ ok"),
    "error": ("error", "✕ failed"),
    "running": ("waiting", "running"),
    "needs_approval": ("waiting", "waiting"),
    "needs_input": ("waiting", "waiting"),
    "cancelled": ("idle", "cancelled"),
    "skipped": ("idle", "skipped"),
    "unreached": ("idle", "not run"),
    "unknown": ("idle", "unknown"),
}
_GROUP_TITLES = {"for_each": "loop", "parallel": "parallel"}
# Mermaid reads a label as Markdown and as HTML, so all but harmless characters are escaped.
_UNSAFE = re.compile(
    r"""[^\w ,./=!?'✓✕…·⏎-]
    | _(?![^\W_]) | (?<![^\W_])_   # emphasis
    | ^- | \.(?=\ ) | (?<=www)\.   # a list or a link
    | (?<=direction)\              # Mermaid finds this keyword even inside quotes
    """,
    re.VERBOSE,
)


class DrawnStep(NamedTuple):
    """A step or a stage. A loop holds its body, and a `parallel` step its branches."""

    path: StepPath
    kind: str
    lines: list[str]  # its condition, its work and its question
    status: str  # empty if no run is drawn
    is_gate: bool
    children: Sequence[DrawnStep] = ()
    rounds: str = ""  # in a loop, how often it ran, failed or was skipped


class Flow(NamedTuple):
    """The step at `end` reads the result of the one at `start`, in the ways that `label` names."""

    start: StepPath
    end: StepPath
    label: str


class Drawing(NamedTuple):
    nodes: list[DrawnStep]
    flows: list[Flow]


def drawing_of(
    program: Program, args: Mapping[str, js.Value], history: History | None, redactor: Redactor
) -> Drawing:
    """With a history, each step has its state."""
    if program.workflow:
        drawer = _Drawer(program, history, redactor)
        return Drawing(drawer.nodes(StepTree(program, args).top), drawer.flows)
    nodes = []
    for name, stage in zip(program.step_ids, program.stages, strict=True):
        text = redactor.text(program.text[stage.start : stage.end])
        is_gate = stage.name in GATE_STAGES
        if not is_gate:
            text = _short_line(text)
        status, _ = _progress((name,), history, in_a_loop=False)
        nodes.append(DrawnStep((name,), "stage", [text], status, is_gate))
    return Drawing(nodes, [])


class _Drawer:
    """Draws the steps that run, and looks each one up in the text as it was written.

    The two differ at a `tool` step, which runs as a pipeline after some helper steps. A step that
    is not in the written text is such a helper, and is drawn as part of the step that it serves.
    """

    def __init__(self, program: Program, history: History | None, redactor: Redactor) -> None:
        self.flows: list[Flow] = []
        self._history, self._redactor = history, redactor
        self._gate_ids = program.gate_ids
        root = read_document(program.source.text, is_json=program.source.is_json)
        self._written = {step.path: step for step in Outline(root).steps}

    def nodes(self, parts: Sequence[StepNode]) -> list[DrawnStep]:
        nodes, helpers = [], list[StepNode]()
        for part in parts:
            if part.path in self._written:
                nodes.append(self._node(part, helpers))
                helpers = []
            else:
                helpers.append(part)
        return nodes

    def _node(self, part: StepNode, helpers: Sequence[StepNode]) -> DrawnStep:
        written, in_a_loop = self._written[part.path], part.is_in_a_loop
        status, rounds = _progress(part.path, self._history, in_a_loop=in_a_loop)
        for helper in helpers:
            of_helper = _progress(helper.path, self._history, in_a_loop=in_a_loop)
            if of_helper[0] == "error":
                status, rounds = of_helper
        # Lobster ignores a branch's condition, so drawing it would mislead.
        when = ""
        if written.condition and written.role != "branch":
            when = js.render(written.condition.value)
        self._note_flows(part, helpers, when)
        is_gate = part.parent is None and written.id in self._gate_ids
        lines = [self._redactor.text(f"when: {when}")] if when else []
        lines += self._work(part, is_gate)
        kind = work_of(part.action).kind
        return DrawnStep(part.path, kind, lines, status, is_gate, self.nodes(part.children), rounds)

    def _work(self, part: StepNode, is_gate: bool) -> Iterator[str]:
        def filled(text: str) -> str:
            return self._redactor.text(part.scope.with_args(text))

        written, work = self._written[part.path], work_of(part.action)
        if written.get("tool") and work.kind == "pipeline" and not written.pipeline:
            lines = [f"{key}: {written.get(key)}" for key in ("tool", "action") if written.get(key)]
            for name, value in self._redactor.value(written.get("args") or {}).items():
                lines.append(f"{name}: {js.render(value)}")
            yield from (_short_line(filled(line)) for line in lines)
        elif work.kind == "pipeline" and is_gate:
            yield filled(work.text)  # whole, since its `ask` stage holds the question
        elif work.is_command:
            yield _short_line(filled(work.text))
        elif work.kind == "workflow":
            yield filled(f"workflow: {work.text}")
        elif work.text:
            yield filled(work.summary)
        if isinstance(part.action, Step):
            yield from map(filled, _question(part.action))

    def _note_flows(self, part: StepNode, helpers: Sequence[StepNode], when: str) -> None:
        """One flow from each step that this one reads."""
        written = self._written[part.path]
        reads = {name: source for each in (*helpers, part) for name, source in each.reads.items()}
        pasted = ("run", "command", "pipeline", "env", "workflow_args", "args")
        ways = {
            "stdin": written.get("stdin"),
            "for_each": written.get("for_each"),
            "when": when,
            "data": [written.get(key) for key in pasted],
        }
        labels: dict[StepPath, list[str]] = {}
        for label, value in ways.items():
            for name in dict.fromkeys(names_in(value)):
                if name in reads and reads[name] is not part.parent:  # not a loop's variable
                    labels.setdefault(reads[name].path, []).append(label)
        self.flows += [Flow(start, part.path, ", ".join(each)) for start, each in labels.items()]


def _question(step: Step) -> Iterator[str]:
    if step.input:
        yield f"input: {step.input.prompt}"
    elif step.is_gate:
        prompt = step.approval.get("prompt") if isinstance(step.approval, dict) else step.approval
        yield f"approval: {prompt if isinstance(prompt, str) else 'required'}"


def _progress(path: StepPath, history: History | None, *, in_a_loop: bool) -> tuple[str, str]:
    """The step's status and its rounds, as its card gives them."""
    if history is None:
        return "", ""
    account = history.account_of(path, in_a_loop=in_a_loop)
    return (account.record.status, account.rounds) if account else ("unreached", "")


def _short_line(text: str) -> str:
    text = " ⏎ ".join(line.strip() for line in text.strip().splitlines())
    return shortened(text, _COMMAND_WIDTH)


def as_mermaid(drawing: Drawing) -> str:
    """Each step with its state in words and in colour, and data as dotted lines."""
    ids = {node.path: f"step{number}" for number, node in enumerate(_every(drawing.nodes))}
    lines = ["flowchart TD"]
    for node in drawing.nodes:
        if not node.children:
            lines.append(f"  {ids[node.path]}{_shape(node)}")
            continue
        # The step itself is a box in its group, since a group's title has room for only one line.
        group = f"{ids[node.path]}_group"
        lines.append(f'  subgraph {group}["{_GROUP_TITLES[node.kind]}"]')
        lines += [f"    {ids[member.path]}{_shape(member)}" for member in _every([node])]
        lines += ["  end", f"  style {group} fill:#8888881a,stroke:#8c959f"]
    lines += [f"  {ids[start]} --> {ids[end]}" for start, end in _order(drawing.nodes)]
    lines += [f'  {ids[start]} -. "{label}" .-> {ids[end]}' for start, end, label in drawing.flows]
    if legend := _legend(drawing):
        lines += ['  subgraph legend["Legend"]', "    direction TB"]
        lines += [f"    key{number}{entry}" for number, entry in enumerate(legend)]
        lines += ["  end", "  style legend fill:none,stroke:#8c959f,stroke-dasharray:2"]
        # An unseen link keeps it below the steps.
        lines.append(f"  {list(ids.values())[-1]} ~~~ legend")
        lines.append("  classDef words fill:none,stroke:none")
        lines.append("  classDef outline fill:none,stroke:#8c959f")
    for name, (fill, outline) in _COLOURS.items():
        lines.append(f"  classDef {name} fill:{fill},stroke:{outline},color:#1f2328")
    return "\n".join(lines)


def _legend(drawing: Drawing) -> list[str]:
    """A sample of each colour and shape that the drawing has, and what its arrows mean."""
    nodes = list(_every(drawing.nodes))
    states = {_STATES[node.status] for node in nodes if node.status}
    entries = []
    for style in _COLOURS:
        if meanings := sorted(words for each, words in states if each == style):
            entries.append(f'("{", ".join(meanings)}"):::{style}')
    if any(node.is_gate for node in nodes):
        entries.append('{{"gate: asks a person"}}:::outline')
    arrows = ["solid arrow: comes next"] if len(nodes) > 1 else []
    if drawing.flows:
        arrows.append("dotted arrow: data")
    if arrows:
        entries.append(f'["{"<br>".join(arrows)}"]:::words')
    return entries


def as_text(drawing: Drawing) -> str:
    """The steps in order, with the members of a group indented under it."""
    lines = []
    for node in _every(drawing.nodes):
        indent = "    " * (len(node.path) - 1)
        lines.append(f"{indent}- {_one_line(_heading(node))}")
        details = _details(node)
        for flow in drawing.flows:
            if flow.end == node.path:
                details.append(f"reads {_name(flow.start)} ({flow.label})")
        lines += [f"{indent}  {_one_line(detail)}" for detail in details]
    return "\n".join(lines)


def flattened(drawing: Drawing) -> Graph:
    """For the formats that have no groups. A member is named after its group, as in `loop/send`."""
    boxes = [
        Shape(_name(node.path), node.kind, _one_line("; ".join(node.lines)), node.is_gate)
        for node in _every(drawing.nodes)
    ]
    arrows = [Arrow(_name(start), _name(end), "next") for start, end in _order(drawing.nodes)]
    arrows += [Arrow(_name(start), _name(end), label) for start, end, label in drawing.flows]
    return Graph(boxes, arrows)


def _every(nodes: Sequence[DrawnStep]) -> Iterator[DrawnStep]:
    for node in nodes:
        yield node
        yield from node.children


def _order(nodes: Sequence[DrawnStep]) -> Iterator[tuple[StepPath, StepPath]]:
    """Each step with one that comes straight after it. Branches fan out, and meet at the next step."""
    ends: list[StepPath] = []
    for node in nodes:
        yield from ((end, node.path) for end in ends)
        ends = [node.path]
        if node.kind == "parallel":
            ends = [branch.path for branch in node.children]
            yield from ((node.path, branch) for branch in ends)
            continue
        for child in node.children:
            yield ends[0], child.path
            ends = [child.path]


def _name(path: StepPath) -> str:
    return "/".join(path)


def _heading(node: DrawnStep) -> str:
    _, words = _STATES[node.status]
    return f"{node.path[-1]} · {words}" if words else node.path[-1]


def _details(node: DrawnStep) -> list[str]:
    return [node.rounds, *node.lines] if node.rounds else list(node.lines)


def _shape(node: DrawnStep) -> str:
    """A rounded box, or a hexagon for a gate."""
    style, _ = _STATES[node.status]
    lines = map(_one_line, [_heading(node), *_details(node)])
    label = "<br>".join(_UNSAFE.sub(lambda match: f"#{ord(match[0])};", line) for line in lines)
    return '{{"' + label + '"}}:::' + style if node.is_gate else f'("{label}"):::{style}'


def _one_line(text: str) -> str:
    """Control characters are replaced, so they cannot steer a terminal."""
    text = " ".join(line.strip() for line in js.well_formed(text).strip().splitlines())
    return re.sub(r"[\0-\x08\x0b-\x1f\x7f-\x9f]", "?", text)
