"""Stages that remember values between runs.

Each key is one JSON file. These stages only name the file and make its text. The tools decide where
it is kept, which is how a mocked run leaves the real state alone.
"""

from __future__ import annotations

import re

from lobster_nb.engine.context import Context
from lobster_nb.engine.ports import Entry
from lobster_nb.engine.stages.registry import Flag, Items, StageCall, stage
from lobster_nb.errors import LobsterError
from lobster_nb.language import js


def state_entry(key: js.Value) -> Entry:
    """The file that Lobster keeps this key in. Keys that differ only in case share one."""
    name = re.sub(r"[^a-z0-9.-]+", "_", js.to_text(key).lower()).strip("_")
    if not name:
        raise LobsterError("A state key needs at least one ASCII letter or digit.")
    return Entry("state", f"{name}.json")


def stored_text(value: js.Value) -> str:
    """The value as Lobster writes it, so that either program can read the other's state."""
    return js.stringify(value, 2) + "\n"


def replace_state(key: js.Value, value: js.Value, context: Context) -> tuple[js.Value, bool]:
    """Store the value. Return the one before, and whether it differs.

    Reading and writing are one swap, so two runs at once cannot both report the same change. A
    missing or damaged file counts as null, and the order of keys makes no difference.
    """
    text = context.tools.swap(state_entry(key), stored_text(value), context.caller)
    before = js.coalesce(js.parse_or_undefined(text or ""), None)
    return before, js.stringify_sorted(before) != js.stringify_sorted(value)


@stage(
    "state.get", "Read a stored value; null if there is none.", word="The key", effect="reads_state"
)
def get(call: StageCall) -> Items:
    entry = state_entry("".join(call.words[:1]))
    text = call.context.tools.load(entry, call.context.caller)
    if text is None:
        return [None]
    value = js.parse_or_undefined(text)
    if value is js.UNDEFINED:
        raise call.error(f"found no JSON in {entry.name}. Delete that file from the state folder")
    return [value]


@stage("state.set", "Store the items as one value.", word="The key", effect="writes_state")
def put(call: StageCall) -> Items:
    value = js.as_one(call.items)
    call.context.tools.save(
        state_entry("".join(call.words[:1])), stored_text(value), call.context.caller
    )
    return [value]


@stage(
    "diff.last",
    "Compare the items with the last run's, and store them.",
    Flag("key", "The key to store them under"),
    word="The key",
    effect="writes_state",
)
def diff_last(call: StageCall) -> Items:
    key, after = js.coalesce(call.flag("key"), "".join(call.words[:1])), js.as_one(call.items)
    before, changed = replace_state(key, after, call.context)
    return [{"kind": "diff.last", "key": key, "changed": changed, "before": before, "after": after}]
