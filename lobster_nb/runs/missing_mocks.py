"""What a run that met an unmocked call can say about all the mocks that it lacks."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

from lobster_nb.language import js
from lobster_nb.language.program import Program
from lobster_nb.runs.needed_mocks import SCRIPT, MockUse, NeededMock, needed_mocks, uses_in
from lobster_nb.runs.options import RunOptions
from lobster_nb.tools.calls import Call
from lobster_nb.tools.mocked import sample_replies
from lobster_nb.tools.mocked.mock_responder import suggested_words
from lobster_nb.tools.mocked.mocks import is_named
from lobster_nb.tools.responder import Responder, keys_for

# The Python file that sets up every mock that some workflows need.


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


class MissingMocks:
    """The workflow's text is read only when a call has failed, so other runs pay nothing."""

    def __init__(self, program: Program, options: RunOptions) -> None:
        self._program = program
        self._options = options

    @cached_property
    def _needed(self) -> list[NeededMock]:
        return needed_mocks(uses_in(self._program, self._options))

    def _needed_for(self, call: Call) -> NeededMock | None:
        by_key = {each.key: each for each in self._needed if each.key[0] != "step"}
        return next((by_key[key] for key in keys_for(call, ()) if key in by_key), None)

    def reply_for(self, call: Call) -> js.Value:
        """A reply that also suits the other steps which the same mock would answer."""
        needed = self._needed_for(call)
        if needed is None:
            return sample_replies.reply_for(self._program, call)
        uses = needed.uses
        if schema := sample_replies.schema_of(call, ()):  # the text may not have shown it
            uses = [replace(uses[0], schema=schema), *uses]
        return replace(needed, uses=uses).reply

    def besides(self, call: Call, responder: Responder) -> list[str]:
        """The `Mocks` methods that are still to call, once this call has its suggested mock."""
        covered = self._needed_for(call)
        # A prefix that holds this call's data does not cover the same command with other data.
        if covered and len(suggested_words(call)) > len(covered.key[1]):
            covered = None
        methods = []
        for needed in self._needed:
            if needed is covered:
                continue
            if responder.sandbox and needed.key[0] in ("command", "step"):
                continue  # programs really run there
            if not all(_is_answered(use, responder) for use in needed.uses):
                methods.append(on_one_line(needed.as_method(with_guard=False)))
        return methods


def _is_answered(use: MockUse, responder: Responder) -> bool:
    if responder.claims(use.call) or any(responder.replaces(Call(step)) for step in use.path):
        return True
    if use.call.argv and is_named(use.call.argv, responder.allowed):
        return True
    return any(use.may_fit(("command", words)) for words in responder.prefixes)
