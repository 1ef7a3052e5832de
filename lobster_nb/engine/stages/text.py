"""Stages that turn items into text.

`template` gives its text as items. `json` and `table` print theirs through `StageCall.write`. Where
nothing can be printed, as in a tool call whose only output is the envelope, those two pass the
items on unchanged.
"""

from __future__ import annotations

from lobster_nb.engine.stages.registry import Flag, Items, StageCall, stage
from lobster_nb.language import js
from lobster_nb.language.templates import compile_template

_SAMPLED_ROWS = 20


@stage(
    "template",
    "Turn each item into text, with `{{path | filter}}`.",
    Flag("text", "The template"),
    Flag("file", "A file that holds the template"),
    words="The template",
)
def template(call: StageCall) -> Items:
    text, file = call.text("text"), call.text("file")
    if file and not text:
        text = call.context.tools.read_file(call.context.root / file)
    text = text or " ".join(call.words)
    if not text:
        raise call.error("needs `--text` or `--file`")
    return list(map(compile_template(text, with_filters=True), call.items))


@stage(
    "json",
    "Print the items as one JSON list. In an inline pipeline that OpenClaw runs, pass them on.",
)
def json(call: StageCall) -> Items:
    if call.write is None:
        return call.items
    call.write(js.stringify(call.items, 2) + "\n")
    return []


@stage(
    "table", "Print the items as a table. In an inline pipeline that OpenClaw runs, pass them on."
)
def table(call: StageCall) -> Items:
    if call.write is None:
        return call.items
    call.write("".join(f"{line}\n" for line in _table_lines(call.items)))
    return []


def _table_lines(items: Items) -> list[str]:
    """The items as aligned rows, or one to a line if they are not objects.

    The columns come from the first rows only. Widths are counted in UTF-16 units, as JavaScript
    counts them, so that the text is the same as Lobster's.
    """
    sample = items[:_SAMPLED_ROWS]
    if not items:
        return ["(no results)"]
    if not all(isinstance(item, dict) for item in sample):
        return list(map(js.render, items))
    columns = list(dict.fromkeys(key for item in sample for key in item))
    cells = [columns, *([js.render(js.member(item, key)) for key in columns] for item in items)]
    rows = [[js.units(cell.replace("\n", " ")) for cell in row] for row in cells]
    widths = [max(3, *map(len, column)) for column in zip(*rows, strict=True)]
    rows.insert(1, ["-" * width for width in widths])
    return [js.join_units("  ".join(map(str.ljust, row, widths))) for row in rows]
