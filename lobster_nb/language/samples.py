"""Making up a value that fits a JSON Schema."""

from __future__ import annotations

from lobster_nb.language import js


def choices_of(wanted: js.Value) -> list[js.Value]:
    """The values that a boolean or an `enum` allows."""
    if js.field(wanted, "type") == "boolean":
        return [True, False]
    return list(js.field(wanted, "enum") or [])


def sample_of(wanted: js.Value) -> js.Value:
    """A small value that is likely to fit the schema. Patterns and formats are ignored."""
    if not isinstance(wanted, dict):
        return "text"
    stated = [wanted[key] for key in ("const", "default") if key in wanted]
    if listed := [*stated, *choices_of(wanted), *wanted.get("examples", [])]:
        return listed[0]
    if options := wanted.get("oneOf") or wanted.get("anyOf"):
        return sample_of(options[0])
    properties = wanted.get("properties", {})
    match js.as_items(wanted.get("type", "object"))[0]:
        case "object":
            return {name: sample_of(properties.get(name)) for name in wanted.get("required", [])}
        case "array":
            return [sample_of(wanted.get("items"))] * min(wanted.get("minItems", 0), 100)
        case "integer" | "number":
            lowest = wanted.get("minimum", wanted.get("exclusiveMinimum", 0) + 1)
            return min(lowest, wanted.get("maximum", lowest))
        case "string":
            shortest = min(wanted.get("minLength", 0), 1000)
            return "text".ljust(shortest, "x")[: wanted.get("maxLength")]
    return None
