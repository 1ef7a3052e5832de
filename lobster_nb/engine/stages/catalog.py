"""`commands.list`."""

from __future__ import annotations

from lobster_nb.engine.stages.registry import SPECS, Items, Spec, StageCall, stage
from lobster_nb.language import js


@stage("commands.list", "List the stages.")
def list_stages(call: StageCall) -> Items:
    return [_describe(SPECS[name]) for name in sorted(SPECS)]


def _describe(spec: Spec) -> dict[str, js.Value]:
    properties: dict[str, js.Value] = {
        name: {"type": flag.kind, "description": flag.help}
        for flag in spec.flags
        for name in (flag.name, *flag.aliases)
    }
    if spec.words:
        properties["_"] = {"type": "array", "items": {"type": "string"}, "description": spec.words}
    required = [flag.name for flag in spec.flags if flag.required]
    return {
        "name": spec.name,
        "description": spec.help,
        "argsSchema": {"type": "object", "properties": properties, "required": required},
        "examples": None,
        "sideEffects": [spec.effect] if spec.effect else [],
    }
