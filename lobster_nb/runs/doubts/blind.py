"""Gates whose approver sees nothing on OpenClaw.

OpenClaw's `lobster` tool passes on a gate's prompt and `items`, and drops its `preview`. Lobster
fills `items` only from JSON, so plain text reaches nobody. A `pipeline:` takes the text on its
`stdin` as one item, and `head` hands that on unchanged: the step's JSON is then the text, and its
`stdout` stays what it was. An inline `approve` makes its preview from its items, so it is safe.
"""

from __future__ import annotations

from collections.abc import Mapping

from lobster_nb.engine.events import GateAsked
from lobster_nb.language import js
from lobster_nb.language.outline import Outline
from lobster_nb.language.yaml.document import read_document
from lobster_nb.runs.doubts.written_step import WrittenStep
from lobster_nb.tools.calls import DataWarning

_TEXT_AS_ITEM = "`pipeline: head`"
# The keys that belong to a step's gate. All others belong to its work.
_GATE_KEYS = ("id", "approval", "when", "condition")


def is_blind(request: Mapping[str, js.Value]) -> bool:
    """Whether all that there is to approve is in the preview. An empty list hides nothing."""
    preview = js.trim(js.to_text(request.get("preview")))
    return not request.get("items") and bool(preview) and js.parse_or_undefined(preview) != []


def blind_warning(asked: GateAsked, site: WrittenStep) -> DataWarning:
    text = (
        f"{site.label}: on OpenClaw the approver sees only the question, because its `lobster` "
        f"tool drops the `preview` and this gate has no `items`. {_way_out(asked, site)}"
    )
    return DataWarning("blind", site.path, text)


def _way_out(asked: GateAsked, site: WrittenStep) -> str:
    """The edit to this very step that puts its text in `items`."""
    offers = (js.field(asked.output, "requiresApproval"), asked.output)
    if any(js.truthy(js.field(offer, "prompt")) for offer in offers):
        return 'Beside the `prompt` in the step\'s JSON, give the text as `"items": ["…"]`.'
    outline = Outline(read_document(site.program.text, is_json=site.program.source.is_json))
    step = outline.by_id[site.ids[0]]
    settings = step.get("approval")
    preview = js.field(settings, "preview")
    if isinstance(preview, str):
        return f"Under `approval`, write `items: {js.stringify([preview])}`."
    if isinstance(js.field(settings, "items"), list):
        return "Remove the empty `items` under `approval`."
    outcome = f"The text is then its one item, and `${step.id}.stdout` stays the same."
    if not step.does_work:
        return f"Add {_TEXT_AS_ITEM} to this step. {outcome}"
    source = outline.fresh_id(f"{step.id}_text")
    work = ", ".join(f"`{key}`" for key in step.node.fields if key not in _GATE_KEYS)
    move = f"Move its {work} to a new step `{source}` before it"
    if step.condition:
        move += ", with the same condition"
    return f"{move}, and give `{step.id}` `stdin: ${source}.stdout` and {_TEXT_AS_ITEM}. {outcome}"
