"""The graph as Lobster's own `graph` prints it, in each of its formats."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

from lobster_nb.language import js
from lobster_nb.language.program import GATE_STAGES, Program
from lobster_nb.language.references import Scope
from lobster_nb.language.step_tree import names_in
from lobster_nb.language.work import work_of
from lobster_nb.language.workflow import Step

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


def as_mermaid(graph: Graph) -> str:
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
    "mermaid": as_mermaid,
    "dot": as_dot,
    "ascii": as_ascii,
}
