"""Asking a gate's question at a terminal."""

from __future__ import annotations

import sys

from lobster_nb.engine.gates import PREVIEW_LENGTH, Answer, Pause
from lobster_nb.errors import LobsterError
from lobster_nb.language import js, schema
from lobster_nb.phrases import printable
from lobster_nb.runs.answers import approval


def ask_at_terminal(pause: Pause) -> Answer:
    """As in Lobster, anything but a yes at an approval fails the run."""
    if pause.is_approval:
        if _typed(pause, " [y/N] ").lower() not in ("y", "yes"):
            raise LobsterError("Not approved.")
        return approval(True)
    return Answer("respond", _response_in(_typed(pause, "\n> "), pause.request["responseSchema"]))


def _typed(pause: Pause, cue: str) -> str:
    request = pause.request
    shown = request.get("preview") or js.render(request.get("items") or request.get("subject"))
    parts = js.cut(js.to_text(shown), PREVIEW_LENGTH), js.to_string(request["prompt"])
    lines = "\n".join(filter(None, parts)).split("\n")
    print("\n".join(map(printable, lines)), end=cue, flush=True)
    return sys.stdin.readline().strip()


def _response_in(text: str, wanted: js.Value) -> js.Value:
    """The first reading of the line that fits the schema: JSON, text, or the default `ask` form."""
    readings = [text, {"decision": text}]
    value = js.parse_or_undefined(text)
    if value is not js.UNDEFINED:
        readings.insert(0, value)
    for reading in readings:
        if not schema.violations(wanted, reading):
            return reading
    return readings[0]  # the gate will say what is wrong with it
