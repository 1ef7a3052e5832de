"""Repairs that put a gate's text in its `items`. Only a run shows that its data is text."""

from __future__ import annotations

from dataclasses import replace

from lobster_nb.checks.text.gates import gate_after_the_act
from lobster_nb.checks.text.linted_text import LintedText
from lobster_nb.language import js
from lobster_nb.language.outline import StepOutline
from lobster_nb.language.references import REFERENCE
from lobster_nb.language.source import Source
from lobster_nb.language.yaml import splice
from lobster_nb.language.yaml.splice import Edit

# The fields of a result that come from its approval.
_OF_THE_APPROVAL = ("approved", "approvedBy", "initiatedBy")


def with_items(gate_id: str, source: Source, is_mocked_whole: bool) -> Source | None:
    """The source in which the approver sees this gate's text, or None if that is not certain."""
    linted = LintedText(source)
    step = linted.outline.by_id.get(gate_id)
    if step is None or step.node.anchor or "approval" not in step.node.keys:
        return None
    approval = step.node.fields["approval"]
    preview = js.field(approval.value, "preview")
    fields = {
        each[2].split(".")[0] for each in REFERENCE.finditer(source.text) if each[1] == gate_id
    }
    if isinstance(preview, str):
        edits = splice.replace_fields(approval, ["items"], {"items": [preview]})
        if "items" not in approval.keys:
            edits = [splice.add_fields(approval, "preview", {"items": [preview]})]
    elif isinstance(js.field(approval.value, "items"), list):
        edits = splice.replace_fields(approval, ["items"], {})
    elif step.does_work:
        edits = _split(linted, step, work_keeps_id=is_mocked_whole or "json" in fields)
    elif "stdin" in step.node.keys and "json" not in fields:
        edits = [splice.add_fields(step.node, "stdin", {"pipeline": "head"})]
    else:
        return None
    repaired = replace(source, text=splice.apply(source.text, edits))
    after = LintedText(repaired)
    is_sound = after.is_readable and len(after.load_errors) <= len(linted.load_errors)
    still_asks = is_sound and _gates_in(after) == _gates_in(linted)
    return repaired if edits and still_asks else None


def _gates_in(linted: LintedText) -> int:
    return sum(step.is_gate for step in linted.steps)


def _split(linted: LintedText, step: StepOutline, *, work_keeps_id: bool) -> list[Edit]:
    """Leave the step's work where it is, and move its approval to a new step after it.

    The gate takes the id along, since answers and guards name it. But if the id stands for the
    work, in a mock or in `$id.json`, the gate gets a new one and the references to it follow.
    """
    has_approvers = any(name.startswith("LOBSTER_APPROVAL") for name in step.node.entries("env"))
    if has_approvers or step.get("on_error") not in (None, "stop") or _asks_too_late(linted, step):
        return []  # the new step would not ask the same people, or only after a success
    node, text = step.node, linted.source.text
    new_id = linted.outline.fresh_id(f"{step.id}_approval" if work_keeps_id else f"{step.id}_text")
    work_id, gate_id = (step.id, new_id) if work_keeps_id else (new_id, step.id)
    moved = [key for key in node.keys if key in ("approval", "prompt")]
    gate: dict[str, js.Value] = {"id": gate_id}
    gate |= {key: step.get(key) for key in ("when", "condition") if key in node.keys}
    gate |= {"stdin": f"${work_id}.stdout", "pipeline": "head"}

    if node.style == "flow":
        gate |= {key: step.get(key) for key in moved}
        edits = splice.replace_fields(node, ["id", *moved], {"id": work_id})
        edits.append(splice.add_step_after(node, gate))
    else:
        added = splice.add_step_after(node, gate)
        margin = "\n" + " " * (len(added.text.split("\n")[1].partition("-")[0]) + 2)
        edits = [] if work_keeps_id else [splice.set_value(node.fields["id"], work_id)]
        for key in moved:
            removal, lines = splice.cut_field(node, key)
            added = added._replace(text=added.text + margin + margin.join(lines))
            edits.append(removal)
        edits.append(added)
    if work_keeps_id:
        edits += [
            Edit(*each.span(1), gate_id)
            for each in REFERENCE.finditer(text, node.end)
            if each[1] == step.id and each[2] in _OF_THE_APPROVAL
        ]
    return edits


def _asks_too_late(linted: LintedText, step: StepOutline) -> bool:
    """A split would hide that fault from its rule, and leave it in the workflow."""
    found = (replace(each, rule="gate-after-the-act") for each in gate_after_the_act(linted))
    is_reported = any(not each.placed_in(linted.source).is_waived for each in found)
    return is_reported and not linted.steps_after(step)
