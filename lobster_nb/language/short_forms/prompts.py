"""`prompt:` beside `approval:`."""

from __future__ import annotations

from collections.abc import Iterator

from lobster_nb.language.outline import StepOutline
from lobster_nb.language.short_forms.form import ShortForm
from lobster_nb.language.yaml import splice


def prompts_beside_approval(step: StepOutline) -> Iterator[ShortForm]:
    """Move a gate's `prompt` into its `approval`, unless that has one of its own."""
    prompt = step.node.string("prompt")
    settings = step.get("approval")
    if not isinstance(settings, dict):
        settings = {}
    if prompt is None or not step.is_gate or "prompt" in settings:
        return
    approval = {"approval": {"prompt": prompt.value, **settings}}
    yield ShortForm(
        "prompt-beside-approval",
        step.node.keys["prompt"].start,
        "Lobster drops a `prompt` beside `approval`, so the approver never sees it. "
        "Write `approval: {prompt: …}`.",
        splice.replace_fields(step.node, ["approval", "prompt"], approval),
    )
