"""`commands.list`, which describes the stages from their own declarations."""

from __future__ import annotations

from lobster_nb.engine.stages.registry import SPECS, Items, Spec, StageCall, stage
from lobster_nb.language import js


@stage("commands.list", "List the stages.")
def list_stages(call: StageCall) -> Items:
    return [_describe(SPECS[name]) for name in sorted(SPECS)]


def _describe(spec: Spec) -> dict[str, js.Value]:
    """A stage in the form that Lobster lists. The property `_` stands for its plain words."""
    properties: dict[str, js.Value] = {}
    for flag in spec.flags:
        for name in (flag.name, *flag.aliases):
            properties[name] = {"type": flag.kind, "description": flag.help}
    if spec.words:
        properties["_"] = {"type": "array", "items": {"type": "string"}, "description": spec.words}
    required = [flag.name for flag in spec.flags if flag.required]
    effects = []
    if spec.effect:
        effects.append(spec.effect)
    return {
        "name": spec.name,
        "description": spec.help,
        "argsSchema": {"type": "object", "properties": properties, "required": required},
        "examples": None,
        "sideEffects": effects,
    }
