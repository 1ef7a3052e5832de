"""A notebook's drawing as Mermaid, and as plain text that says the same."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from lobster_nb.graph.drawing import Drawing, Node
from lobster_nb.graph.formats import Arrow, Box, Graph
from lobster_nb.language import js
from lobster_nb.tools.calls import StepPath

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
    "partly": ("ok", "ran for some items"),
    "error": ("error", "✕ failed"),
    "running": ("waiting", "running"),
    "needs_approval": ("waiting", "waiting"),
    "needs_input": ("waiting", "waiting"),
    "cancelled": ("idle", "cancelled"),
    "skipped": ("idle", "skipped"),
    "unreached": ("idle", "not run"),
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
    for name, (fill, outline) in _COLOURS.items():
        lines.append(f"  classDef {name} fill:{fill},stroke:{outline},color:#1f2328")
    return "\n".join(lines)


def as_text(drawing: Drawing) -> str:
    """The steps in order, with the members of a group indented under it."""
    lines = []
    for node in _every(drawing.nodes):
        indent = "    " * (len(node.path) - 1)
        lines.append(f"{indent}- {_one_line(_heading(node))}")
        details = list(node.lines)
        for flow in drawing.flows:
            if flow.end == node.path:
                details.append(f"reads {_name(flow.start)} ({flow.label})")
        lines += [f"{indent}  {_one_line(detail)}" for detail in details]
    return "\n".join(lines)


def flattened(drawing: Drawing) -> Graph:
    """For the formats that have no groups. A member is named after its group, as in `loop/send`."""
    boxes = []
    for node in _every(drawing.nodes):
        boxes.append(
            Box(_name(node.path), node.kind, _one_line("; ".join(node.lines)), node.is_gate)
        )
    arrows = [Arrow(_name(start), _name(end), "next") for start, end in _order(drawing.nodes)]
    arrows += [Arrow(_name(start), _name(end), label) for start, end, label in drawing.flows]
    return Graph(boxes, arrows)


def _every(nodes: Sequence[Node]) -> Iterator[Node]:
    for node in nodes:
        yield node
        yield from node.children


def _order(nodes: Sequence[Node]) -> Iterator[tuple[StepPath, StepPath]]:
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


def _heading(node: Node) -> str:
    _, words = _STATES[node.status]
    if words:
        return f"{node.path[-1]} · {words}"
    return node.path[-1]


def _shape(node: Node) -> str:
    """A rounded box, or a hexagon for a gate."""
    style, _ = _STATES[node.status]
    label = "<br>".join(_escaped(line) for line in [_heading(node), *node.lines])
    if node.is_gate:
        return '{{"' + label + '"}}:::' + style
    return f'("{label}"):::{style}'


def _one_line(text: str) -> str:
    """Control characters are replaced, so they cannot steer a terminal."""
    text = " ".join(line.strip() for line in js.well_formed(text).strip().splitlines())
    return re.sub(r"[\0-\x08\x0b-\x1f\x7f-\x9f]", "?", text)


def _escaped(text: str) -> str:
    return _UNSAFE.sub(lambda match: f"#{ord(match[0])};", _one_line(text))
