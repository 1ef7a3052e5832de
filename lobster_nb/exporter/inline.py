"""An inline pipeline as a workflow. Its gates become steps, since `approve` cannot sit inside one."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import groupby

from lobster_nb.engine.gates import PREVIEW_LENGTH
from lobster_nb.language import js
from lobster_nb.language.pipeline import Stage
from lobster_nb.language.program import GATE_STAGES, Program
from lobster_nb.language.short_forms import comments_in
from lobster_nb.language.yaml import splice

# Inline these pass items on. In a step they would print them instead.
_PRINTERS = ("json", "table")


def as_workflow(program: Program, name: str) -> str:
    """The pipeline as workflow text, in which each step reads the items of the one before."""
    lines = [*comments_in(program.source.text), f"name: {splice.spell(name)}", "steps:"]
    source: dict[str, str] = {}
    for step in _steps(program):
        fields = {"id": step["id"]}
        if step.pop("reads", True):
            fields |= source
        lines.append("  " + splice.spell_step(fields | step, 2))
        source = {"stdin": f"${step['id']}.json"}
    return "\n".join(lines) + "\n"


def _steps(program: Program) -> Iterator[dict[str, js.Value]]:
    """A step for each gate, and one for each stretch of stages between gates.

    `reads` is not a field of Lobster's: it tells `as_workflow` whether to add `stdin`.
    """
    stages = [stage for stage in program.stages if stage.name not in _PRINTERS]
    gates = parts = 0
    for is_gate, group in groupby(stages, lambda stage: stage.name in GATE_STAGES):
        if is_gate:
            for stage in group:
                gates += 1
                yield {"id": f"gate{gates}", **_gate(program, stage)}
        else:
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
    """The stages as written. A last `json` keeps the items a list, however many there are."""
    texts = []
    for stage in stages:
        words = [program.text[word.start : word.end] for word in stage.words]
        if words[0] == "ask":
            words = [word for word in words if word != "--emit"]
        texts.append(" ".join(words))
    return " | ".join([*texts, "json"])


def _gate(program: Program, stage: Stage) -> dict[str, js.Value]:
    """The fields of the step that asks what this `ask` or `approve` stage asks."""
    if stage.name == "ask":
        shows = bool(stage.option("subjectFromStdin", "subject-from-stdin"))
        pipeline = _pipeline(program, [stage])
        if shows:
            # At the start of a step `ask` takes few items, and its subject is cut anyway.
            pipeline = f"head --n {PREVIEW_LENGTH} | {pipeline}"
        return {"pipeline": pipeline, "reads": shows}
    prompt = js.to_string(js.coalesce(stage.option("prompt"), "Approve?"))
    if stage.option("previewFromStdin", "preview-from-stdin"):
        return {"approval": {"prompt": prompt}}
    return {"approval": {"prompt": prompt, "preview": ""}}
