"""The Python file that sets up every mock that some workflows need."""

from __future__ import annotations

from collections.abc import Sequence

from lobster_nb.runs.mockable_calls import SCRIPT
from lobster_nb.runs.needed_mocks import MockUse, NeededMock, needed_mocks

_HEADING = "# Mocks for Lobster workflows. The replies are placeholders: fill in realistic ones."
_SANDBOX_HINT = (
    "# Local scripts are mocked here, so their own code is not tested. To run them with their",
    "# writes thrown away, delete their mocks and call `mock.sandbox()` instead.",
)


def skeleton_of(uses: Sequence[MockUse]) -> str:
    needed = needed_mocks(uses)
    lines = [_HEADING]
    if any(map(_is_local_script, needed)):
        lines += _SANDBOX_HINT
    lines.append("from lobster_nb import mock")
    for each in needed:
        lines += ["", *dict.fromkeys(map(_comment_on, each.uses))]
        lines.append(f"mock.{each.as_method(with_guard=True)}")
    if not needed:
        lines += ["", "# No call needs a mock."]
    return "\n".join(map(on_one_line, lines))


def on_one_line(text: str) -> str:
    """With Python's escapes for all that is not printable, which could end a comment or a line."""
    shown = []
    for character in text:
        if character.isprintable():
            shown.append(character)
        else:
            shown.append(character.encode("unicode_escape").decode())
    return "".join(shown)


def _comment_on(use: MockUse) -> str:
    comment = f"# {use.file}, step {use.path[-1]}"
    if use.reason:
        comment += f": mocked whole, because {use.reason}"
    return comment


def _is_local_script(needed: NeededMock) -> bool:
    method, words = needed.key
    return method == "command" and ("/" in words[0] or any(map(SCRIPT.fullmatch, words)))
