"""An inline pipeline as a workflow: its gates become steps, since `approve` cannot sit inside one."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import groupby

from lobster_nb.engine.gates import PREVIEW_LENGTH
from lobster_nb.language import js
from lobster_nb.language.pipeline import Stage
from lobster_nb.language.program import GATE_STAGES, Program
from lobster_nb.language.short_forms.stages import comments_in
from lobster_nb.language.yaml import splice

# Inline these pass items on. In a step they would print them instead.
_PRINTERS = ("json", "table")


def as_workflow(program: Program, name: str) -> str:
    lines = [*comments_in(program.source.text), f"name: {splice.spell(name)}", "steps:"]
    source: dict[str, str] = {}
    for step in _steps(program):
        needs_items = step.pop("reads", True)
        lines.append(
            "  "
            + splice.spell_step({"id": step["id"], **(source if needs_items else {}), **step}, 2)
        )
        source = {"stdin": f"${step['id']}.json"}
    return "\n".join(lines) + "\n"


def _steps(program: Program) -> Iterator[dict[str, js.Value]]:
    stages = [stage for stage in program.stages if stage.name not in _PRINTERS]
    gates = parts = 0
    for is_gate, group in groupby(stages, lambda stage: stage.name in GATE_STAGES):
        for stage in group if is_gate else ():
            gates += 1
            yield {"id": f"gate{gates}", **_gate(program, stage)}
        if not is_gate:
            parts += 1
            members = list(group)
            ignores_items = members[0].name == "exec" and not members[0].option("stdin")
            yield {
                "id": f"part{parts}",
                "pipeline": _pipeline(program, members),
                "reads": not ignores_items,
            }
    if not stages:
        yield {"id": "part1", "pipeline": "json"}


def _pipeline(program: Program, stages: Sequence[Stage]) -> str:
    # A last `json` keeps the items a list, whether there are none, one or many.
    words = ([program.text[word.start : word.end] for word in stage.words] for stage in stages)
    return " | ".join(
        [
            *(" ".join(w for w in each if w != "--emit" or each[0] != "ask") for each in words),
            "json",
        ]
    )


def _gate(program: Program, stage: Stage) -> dict[str, js.Value]:
    if stage.name == "ask":
        shows = bool(stage.option("subjectFromStdin", "subject-from-stdin"))
        # At the start of a step `ask` takes few items, and its subject is cut anyway.
        return {
            "pipeline": f"head --n {PREVIEW_LENGTH} | " * shows + _pipeline(program, [stage]),
            "reads": shows,
        }
    prompt = js.to_string(js.coalesce(stage.option("prompt"), "Approve?"))
    previews = stage.option("previewFromStdin", "preview-from-stdin")
    return {"approval": {"prompt": prompt} | ({} if previews else {"preview": ""})}
