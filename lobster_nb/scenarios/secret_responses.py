"""A response without its secrets, that its gate still accepts."""

from __future__ import annotations

import re
from collections.abc import Iterator

from lobster_nb.language import js, schema
from lobster_nb.language.samples import sample_of


def fitting(hidden: js.Value, real: js.Value, wanted: js.Value) -> js.Value:
    """The hidden response, with a made-up value wherever the schema would refuse a placeholder.

    Both engines check a response against its schema, which may ask for a number or a pattern. The
    scenario's calls hold the placeholder, and that matches the made-up value too.
    """
    if hidden == real or not schema.violations(wanted, hidden):
        return hidden
    if isinstance(hidden, dict) and isinstance(real, dict) and len(hidden) == len(real):
        fields = js.field(wanted, "properties")
        mended = {}
        for (key, item), real_item in zip(hidden.items(), real.values(), strict=True):
            mended[key] = fitting(item, real_item, js.field(fields, key) or {})
        return mended
    if isinstance(hidden, list):
        each = js.field(wanted, "items") or {}
        return [fitting(*pair, each) for pair in zip(hidden, real, strict=True)]
    for candidate in _made_up(real, wanted):
        if candidate != real and not schema.violations(wanted, candidate):
            return candidate
    return hidden


def _made_up(real: js.Value, wanted: js.Value) -> Iterator[js.Value]:
    """Values that have the real one's form, and none of its letters or digits."""
    if js.is_number(real):
        yield int("1" * len(str(int(abs(real)))))
        yield sample_of(wanted)
    elif isinstance(real, str):
        # A pattern may spell out how the value starts, as in `^sk-`.
        start = re.match(r"\^?([\w-]*)", js.to_text(js.field(wanted, "pattern")))
        kept = ""
        if start and real.startswith(start[1]):
            kept = start[1]
        rest = re.sub(r"\d", "1", re.sub("[A-Z]", "A", re.sub("[a-z]", "a", real[len(kept) :])))
        yield kept + rest
