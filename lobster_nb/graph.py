"""A workflow's steps, data flow and gates as a graph."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

from lobster_nb.language import js
from lobster_nb.language.program import GATE_STAGES, Program
from lobster_nb.language.references import REFERENCE, Scope
from lobster_nb.language.work import work_of
from lobster_nb.language.workflow import Action, Step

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
_COLOURS = {
    "ok": ("#d9f2e0", "#1a7f37"),
    "error": ("#ffe0dd", "#cf222e"),
    "waiting": ("#fff1c2", "#9a6700"),
    "idle": ("#eceff2", "#8c959f"),
}
_STATES = {
    "ok": ("ok", "✓ ok"),
    "error": ("error", "✕ failed"),
    "needs_approval": ("waiting", "waiting"),
    "needs_input": ("waiting", "waiting"),
    "cancelled": ("idle", "cancelled"),
    "skipped": ("idle", "skipped"),
}


class Box(NamedTuple):
    id: str
    kind: str
    detail: str
    is_gate: bool


class Arrow(NamedTuple):
    start: str
    end: str
    label: str


class Graph(NamedTuple):
    boxes: list[Box]
    arrows: list[Arrow]


def _cut(text: str, width: int) -> str:
    return text if len(js.units(text)) <= width else js.well_formed(js.cut(text, width - 1)) + "…"


def graph_of(
    program: Program,
    args: Mapping[str, js.Value],
    *,
    all_flow: bool = False,
    clean: Callable[[str], str] = str,
) -> Graph:
    """With `all_flow`, data that is pasted into commands is drawn too, which Lobster leaves out."""
    ids = program.step_ids
    if program.workflow is None:
        texts = (program.text[stage.start : stage.end] for stage in program.stages)
        gates = (stage.name in GATE_STAGES for stage in program.stages)
        boxes = [
            Box(name, "stage", _cut(clean(text), 80), gate)
            for name, text, gate in zip(ids, texts, gates, strict=True)
        ]
        return Graph(boxes, [Arrow(a, b, "items") for a, b in pairwise(ids)])
    scope, steps = Scope(program.with_defaults(args), {}), program.workflow.steps
    holders = {step.id: step.id for step in steps}
    holders |= {
        child.id: step.id for step in steps if all_flow and step.parallel for child in step.children
    }
    arrows = []
    for before, step in zip([None, *ids], steps, strict=False):
        arrows += [Arrow(before, step.id, "next")] if before else []
        for label, value in _inputs(step, all_flow):
            names = (match[1] for match in REFERENCE.finditer(js.render(value)))
            arrows += [Arrow(holders[name], step.id, label) for name in names if name in holders]
    return Graph([_box(step, scope, clean) for step in steps], list(dict.fromkeys(arrows)))


def _inputs(step: Step, all_flow: bool) -> Iterator[tuple[str, js.Value]]:
    yield "stdin", step.stdin
    yield "for_each", step.loop and step.loop.for_each
    if isinstance(step.runs_when, str):
        yield _cut(f"when: {js.trim(step.runs_when)}", 70), step.runs_when
    parts: Sequence[Action] = [step, *step.children] if all_flow else []
    for part in parts:
        yield "data", [part.shell, part.pipeline, part.env, None if part is step else part.stdin]
    yield "data", all_flow and step.workflow_args


def _box(step: Step, scope: Scope, clean: Callable[[str], str]) -> Box:
    """The labels are those of Lobster's own `graph`."""
    work = work_of(step)
    detail = f"{work.kind}: {scope.with_args(work.text)}"
    if work.kind == "parallel":
        detail = f"parallel ({work.text})"
    elif work.kind == "approval":
        detail = "approval gate"
    elif work.kind == "input":
        detail = "input request"
    return Box(step.id, work.kind, _cut(clean(detail), 80), step.is_gate)


def _mermaid_ids(boxes: Sequence[Box]) -> dict[str, str]:
    ids: dict[str, str] = {}
    taken = set()
    for box in boxes:
        base = re.sub(r"[^A-Za-z0-9_]", "_", js.units(box.id))
        name, number = f"s_{base}" if base[0].isdigit() or base in _RESERVED else base, 1
        while name in taken:
            number += 1
            name = f"{base}_{number}"
        ids[box.id] = name
        taken.add(name)
    return ids


def _entities(text: str, also: str = "") -> str:
    named = {"&": "&amp;", '"': "&quot;", "<": "&lt;", ">": "&gt;", "|": "&#124;"}
    unsafe = rf'[&"<>|`{re.escape(also)}]|%(?=%)|#(?=\w+;)'
    return re.sub(unsafe, lambda match: named.get(match[0], f"#{ord(match[0])};"), text)


def as_mermaid(graph: Graph) -> str:
    ids, lines = _mermaid_ids(graph.boxes), ["flowchart TD"]
    for box in graph.boxes:
        label = _entities(f"{box.id}\\n{box.detail}")
        lines.append(
            f'  {ids[box.id]}{{"{label}"}}' if box.is_gate else f'  {ids[box.id]}["{label}"]'
        )
    arrows = (
        f"  {ids[a]} -->|{_entities(label, '()[]{}@')}| {ids[b]}" for a, b, label in graph.arrows
    )
    return "\n".join([*lines, "", *arrows])


def as_dot(graph: Graph) -> str:
    def quoted(text: str) -> str:
        return '"' + re.sub(r'["\\]', r"\\\g<0>", text) + '"'

    lines = ["digraph workflow {", "  rankdir=TB;"]
    for box in graph.boxes:
        label = quoted(f"{box.id}\\n{box.detail}")
        lines.append(
            f"  {quoted(box.id)} [shape={'diamond' if box.is_gate else 'box'},label={label}];"
        )
    arrows = (
        f"  {quoted(a)} -> {quoted(b)} [label={quoted(label)}];" for a, b, label in graph.arrows
    )
    return "\n".join([*lines, "", *arrows, "}"])


def as_ascii(graph: Graph) -> str:
    boxes = [f"- {box.id} [{box.kind}] ({box.detail})" for box in graph.boxes]
    arrows = [f"- {start} -> {end} ({label})" for start, end, label in graph.arrows] or ["- (none)"]
    text = "\n".join(["Workflow Graph", "", "Nodes:", *boxes, "", "Edges:", *arrows])
    return re.sub(r"[\0-\x08\x0b-\x1f\x7f]", "?", text)


FORMATS: dict[str, Callable[[Graph], str]] = {
    "mermaid": as_mermaid,
    "dot": as_dot,
    "ascii": as_ascii,
}


def as_coloured_mermaid(graph: Graph, statuses: Mapping[str, str]) -> str:
    """For notebooks: each step with its state in words and in colour, and data as dotted lines."""

    def text(words: str, width: int) -> str:
        words = _cut(" ".join(words.split()), width)
        return re.sub(
            r"[^\w ,./=!?'✓✕…-]|_(?!\w)|(?<!\w)_", lambda match: f"#{ord(match[0])};", words
        )

    ids = {box.id: f"step{number}" for number, box in enumerate(graph.boxes)}
    lines = ["flowchart TD"]
    for box in graph.boxes:
        style, state = _STATES.get(statuses.get(box.id, ""), ("idle", "not run"))
        state = f" · {state}" if statuses else ""
        label = f'"{text(box.id, 40)}{state}<br>{text(box.detail.removeprefix("run: "), 44)}"'
        shape = f"{{{{{label}}}}}" if box.is_gate or box.kind == "input" else f"({label})"
        lines.append(f"  {ids[box.id]}{shape}:::{style}")
    for start, end, label in graph.arrows:
        link = "-->" if label in ("next", "items") else f'-. "{text(label, 36)}" .->'
        lines += [f"  {ids[start]} {link} {ids[end]}"] if start != end else []
    lines += [
        f"  classDef {name} fill:{fill},stroke:{line},color:#1f2328"
        for name, (fill, line) in _COLOURS.items()
    ]
    return "\n".join(lines)
