"""The gate of a card: what is asked, what is to be approved, and what runs afterwards."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from lobster_nb.engine.gates import PREVIEW_LENGTH, Pause
from lobster_nb.language import js
from lobster_nb.notebook.card.excerpts import (
    MAX_SHOWN,
    Excerpt,
    Excerpts,
    output_of,
    past_the_limit,
)
from lobster_nb.notebook.card.upcoming import NextStep, upcoming
from lobster_nb.phrases import counted
from lobster_nb.runs.doubts.blind import is_blind
from lobster_nb.runs.execution import Execution

_GATE_ROWS = 20
_SOURCE = "the workflow's text"


class GateView(NamedTuple):
    """An open gate, as text that is ready to show. Each piece of `data` has its label."""

    prompt: str
    data: list[tuple[str, Excerpt]]
    next: list[NextStep]
    approver: str


def gate_view(execution: Execution, excerpts: Excerpts) -> GateView | None:
    """The gate at which the run waits, if it does."""
    pause = execution.pause
    if pause is None:
        return None
    run = execution.options.name or "NAME"
    data = list(_own_data(pause, excerpts, run))
    if not _brings_data(pause):
        data = _latest_output(execution, excerpts, run)
    prompt = excerpts.uncut(js.to_string(pause.request["prompt"]), f"{run}.gate.prompt")
    return GateView(
        prompt=f"{prompt.text}\n{prompt.cut}".rstrip("\n"),
        data=data,
        next=list(_next_steps(execution, pause, excerpts)),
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


def _own_data(pause: Pause, excerpts: Excerpts, run: str) -> Iterator[tuple[str, Excerpt]]:
    """What the gate's request holds. The preview is left out only if the items say the same."""
    items, subject = pause.request.get("items"), pause.request.get("subject")
    preview, rest = js.to_text(pause.request.get("preview")), f"{run}.gate.preview"
    # A preview that the author did not write is only the start of what the step printed.
    printed = js.trim(pause.results.get(pause.gate, {}).get("stdout") or "")
    if preview != printed and preview == js.cut(printed, PREVIEW_LENGTH):
        preview, rest = printed, f"{run}.steps[{pause.gate!r}].stdout"
    if preview and not (items and _only_repeats(preview, items)):
        label = "Preview"
        if is_blind(pause.request):
            label = "Preview, which the approver on OpenClaw does not see"
        yield label, excerpts.whole_text(preview, rest)
    if items:
        count = counted(len(js.as_items(items)), "item")
        yield f"To approve: {count}", excerpts.whole_value(items, f"{run}.gate.items", _GATE_ROWS)
    if subject is not None:
        if js.field(subject, "text") and len(subject) == 1:
            subject = subject["text"]  # plain text arrives wrapped in an object
        label = "Subject"
        if pause.stage is not None and len(js.to_text(subject)) >= PREVIEW_LENGTH:
            label = f"Subject, of which `ask` keeps the first {PREVIEW_LENGTH:,} characters"
        yield label, excerpts.whole_value(subject, f"{run}.gate.subject")


def _latest_output(execution: Execution, excerpts: Excerpts, run: str) -> list[tuple[str, Excerpt]]:
    """For a gate with no data: the last output of a top-level step, which is its likely topic."""
    for path, record in reversed(list(execution.history.steps.items())):
        value = output_of(record.result)
        if len(path) == 1 and value is not js.UNDEFINED:
            step = excerpts.line(path[0], 40)
            output = excerpts.whole_value(value, f"{run}.steps[{step!r}]", _GATE_ROWS)
            return [(f"The gate has no items. Latest output, from {step}", output)]
    return []


def _next_steps(execution: Execution, pause: Pause, excerpts: Excerpts) -> Iterator[NextStep]:
    """What an answer sets going, without secrets, until MAX_SHOWN characters are used up."""

    def shown(text: str) -> str:
        excerpt = excerpts.uncut(text, _SOURCE)
        return f"{excerpt.text}\n{excerpt.cut}".rstrip("\n")

    room = MAX_SHOWN
    for step in upcoming(execution, pause):
        if room <= 0:
            yield NextStep("…", 0, past_the_limit(_SOURCE))
            return
        notes = list(map(shown, step.notes))
        yield NextStep(shown(step.name), step.depth, shown(step.text), notes)
        room -= sum(map(len, [step.name, step.text, *notes]))


def _only_repeats(preview: str, items: js.Value) -> bool:
    """Whether the preview is the items' own JSON, or the text of the only item."""
    if isinstance(items, list) and len(items) == 1 and isinstance(items[0], str):
        return js.trim(preview) in (js.trim(items[0]), js.stringify(items), js.stringify(items[0]))
    return js.parse_or_undefined(preview) in (items, *js.as_items(items)[:1])
