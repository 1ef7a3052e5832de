"""The gate of a card: what is asked, what is to be approved, and what runs afterwards."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from lobster_nb.engine.gates import PREVIEW_LENGTH, Pause
from lobster_nb.language import js
from lobster_nb.language.workflow import Step
from lobster_nb.notebook.card.excerpts import Excerpt, Excerpts
from lobster_nb.notebook.card.plans import Plans
from lobster_nb.phrases import counted
from lobster_nb.runs.execution import Execution

_GATE_ROWS = 20
_MAX_NEXT = 8


class GateView(NamedTuple):
    """An open gate, as text that is ready to show. Each piece of `data` has its label."""

    prompt: str
    data: list[tuple[str, Excerpt]]
    next: list[tuple[str, str]]
    approver: str


def gate_view(execution: Execution, excerpts: Excerpts) -> GateView | None:
    """The gate at which the run waits, if it does."""
    pause = execution.pause
    if pause is None:
        return None
    data = list(_own_data(pause, excerpts))
    if not _brings_data(pause):
        data = _latest_output(execution, excerpts)
    return GateView(
        prompt=excerpts.text(js.to_string(pause.request["prompt"])).text,
        data=data,
        next=_next_steps(execution, pause, excerpts),
        approver=excerpts.line(_who_may_approve(pause), 200),
    )


def _who_may_approve(pause: Pause) -> str:
    """A sentence, or nothing if anybody may."""
    request = pause.request
    if "requiredApprover" in request:
        return f"Only {request['requiredApprover']} may approve."
    if request.get("requireDifferentApprover"):
        return f"Someone other than {request.get('initiatedBy', 'the initiator')} must approve."
    return ""


def _brings_data(pause: Pause) -> bool:
    request = pause.request
    return (
        bool(request.get("items") or request.get("preview")) or request.get("subject") is not None
    )


def _own_data(pause: Pause, excerpts: Excerpts) -> Iterator[tuple[str, Excerpt]]:
    """What the gate's request holds. The preview is left out only if the items say the same."""
    items, preview, subject = map(pause.request.get, ("items", "preview", "subject"))
    if preview and not (items and _only_repeats(js.to_text(preview), items)):
        yield "Preview", excerpts.text(js.to_text(preview))
    if items:
        count = counted(len(js.as_items(items)), "item")
        yield f"To approve: {count}", excerpts.value(items, _GATE_ROWS)
    if subject is not None:
        if js.field(subject, "text") and len(subject) == 1:
            subject = subject["text"]  # plain text arrives wrapped in an object
        yield "Subject", excerpts.value(subject)


def _latest_output(execution: Execution, excerpts: Excerpts) -> list[tuple[str, Excerpt]]:
    """For a gate with no data: the last output of a top-level step, which is its likely topic."""
    for path, record in reversed(list(execution.history.steps.items())):
        if len(path) > 1:
            continue
        output = excerpts.output(record.result, _GATE_ROWS)
        if output:
            step = excerpts.line(path[0], 40)
            return [(f"The gate has no items. Latest output, from {step}", output)]
    return []


def _next_steps(execution: Execution, pause: Pause, excerpts: Excerpts) -> list[tuple[str, str]]:
    """What an answer sets going, as pairs of a step's name and its plan.

    The list ends at the next gate that is sure to pause. A gate with a condition may be skipped,
    and then this answer alone lets the steps behind it run, so those are listed too.
    """
    program, plans = execution.program, Plans(execution)
    later = program.step_ids[execution.position_of(pause) + 1 :]
    found = []
    for path in program.places:
        if path[0] not in later:
            continue
        step, plan = plans.steps.get(path), plans.of(path)
        # Waiting for this very approval goes without saying. Any other condition is shown.
        if step and step.runs_when not in (None, f"${pause.gate}.approved"):
            plan += f"  (when {step.runs_when})"
        found.append((excerpts.line(path[-1], 40), excerpts.line(plan, 300)))
        if isinstance(step, Step) and (step.is_gate or step.input) and step.runs_when is None:
            break
    if len(found) > _MAX_NEXT:
        return [*found[:_MAX_NEXT], ("…", f"and {len(found) - _MAX_NEXT} more")]
    return found


def _only_repeats(preview: str, items: js.Value) -> bool:
    """Whether the preview is the items' own JSON, whole or cut off at its limit."""
    # JSON that was cut off does not parse, so a preview near the limit is taken for a repeat.
    is_cut = len(preview) >= PREVIEW_LENGTH - 10
    return is_cut or js.parse_or_undefined(preview) in (items, *js.as_items(items)[:1])
