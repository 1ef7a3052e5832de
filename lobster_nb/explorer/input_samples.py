"""Values that fit a JSON Schema: responses to try at an input gate, and a model's other answers."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from lobster_nb.explorer.locations import Location, value_at
from lobster_nb.language import js, schema
from lobster_nb.language.samples import choices_of, sample_of


def responses_for(request: dict[str, js.Value], given: Iterable[js.Value]) -> list[js.Value]:
    """The author's own responses, then one for each choice that the schema spells out."""
    wanted = request["responseSchema"]
    sample, defaults = sample_of(wanted), request.get("defaults")
    filled = sample
    if isinstance(sample, dict) and isinstance(defaults, dict):
        filled = sample | defaults
    starts = [each for each in (*given, filled, sample) if not schema.violations(wanted, each)]
    # A made-up response serves only if the author gave no valid one.
    own = [each for each in starts if each is not filled and each is not sample] or starts[:1]
    varied = [each for start in own[:1] for each in _variations(wanted, start)]
    valid = (each for each in (*own, *varied) if not schema.violations(wanted, each))
    return list({js.stringify_sorted(each): each for each in valid}.values())


def schema_choices(wanted: js.Value, value: js.Value) -> Iterator[tuple[Location, js.Value]]:
    """Each `enum`, `const` or `oneOf` choice, at any depth, with its place in a value that fits."""
    if not isinstance(wanted, dict):
        return
    for choice in js.as_items(wanted.get("enum", [])):
        yield (), choice
    for option in js.as_items(wanted.get("oneOf") or wanted.get("anyOf") or []):
        yield (), sample_of(option)
        if not schema.violations(option, value):
            yield from schema_choices(option, value)
    parts = []
    if isinstance(value, dict):
        parts = list(wanted.get("properties", {}).items())
    elif isinstance(value, list) and value:
        parts = [("0", wanted.get("items"))]
    for name, part in parts:
        for location, choice in schema_choices(part, value_at(value, (name,))):
            yield (name, *location), choice


def _variations(wanted: js.Value, start: js.Value) -> Iterator[js.Value]:
    """Change one choice at a time, since trying their combinations would not scale."""
    yield from choices_of(wanted)
    if not isinstance(start, dict):
        return
    for name, part in wanted.get("properties", {}).items():
        yield from (start | {name: choice} for choice in choices_of(part))
