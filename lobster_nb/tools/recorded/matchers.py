"""The matchers by which a player chooses a stored call, and the lists that are made of them."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Sequence
from dataclasses import replace

from lobster_nb.language.shell.programs import is_filter
from lobster_nb.tools.calls import Call, label_of, script_of
from lobster_nb.tools.recorded.call_format import StoredCall, heading
from lobster_nb.tools.recorded.player import Matcher, starts_with
from lobster_nb.tools.recorded.questions import asks_a_model
from lobster_nb.tools.recorded.wildcards import fits
from lobster_nb.tools.replies import url_starts_with


def same_call(stored: StoredCall, call: Call) -> bool:
    """With the same input. A mask cannot tell `curl` from `/usr/bin/curl`, so those two are one."""
    if stored.command and call.argv and stored.call.argv[0] != call.argv[0]:
        program = stored.call.argv[0]
        is_same = os.path.basename(program) == os.path.basename(call.argv[0])
        if is_same and (os.path.isabs(program) or "/" not in call.argv[0]):
            call = replace(call, argv=[program, *call.argv[1:]])
    return stored.matches(call)


def same_as_far_as_written(stored: StoredCall, call: Call) -> bool:
    """For a person's own scenario: further words may follow, and no `stdin` means any."""
    if stored.command and not stored.replaces_real:
        call = replace(call, argv=call.argv[: len(stored.call.argv)])
    if "stdin" not in stored.model_fields_set and not stored.replaces_real:
        call = replace(call, stdin="")
    return same_call(stored, call)


def same_heading(stored: StoredCall, call: Call) -> bool:
    """The same words, tool or URL, whatever the input."""
    return fits(stored.heading, heading(call))


def same_start(stored: StoredCall, call: Call) -> bool:
    return bool(stored.command) and starts_with(call.argv, stored.call.argv)


def in_its_step(matcher: Matcher) -> Matcher:
    return lambda stored, call: stored.step == call.step and matcher(stored, call)


def same_tool_or_none(stored: StoredCall, call: Call) -> bool:
    """For Lobster's own pause, which holds only each step's result."""
    return stored.tool == call.tool


def lasting(
    text: str,
    *,
    runs_programs: bool,
    mocked: Collection[Sequence[str]],
    mocked_steps: Collection[str] = (),
    own_steps: Collection[str] = (),
) -> list[Matcher]:
    """The matchers of a case, whose replies outlive edits of the workflow with this text.

    A reply is looked for in the call's own step first, and then among those whose step is not named
    or is gone, as after a renaming. `own_steps` are answered whatever they have become.
    """
    ids = set(re.findall(r"""\bid["']?\s*:\s*["']?([^\s"',}]+)""", text))

    def is_own_logic(call: Call) -> bool:
        """An edit of a script or a filter is an edit of the workflow's logic, which must be run."""
        if call.step in own_steps or any(starts_with(call.argv, words) for words in mocked):
            return False
        return bool(script_of(call)) or is_filter(call.argv)

    def whole_step(stored: StoredCall, call: Call) -> bool:
        return stored.step in mocked_steps or stored.is_whole_step

    def as_a_mock_would(stored: StoredCall, call: Call) -> bool:
        if stored.http or stored.tool:
            return _is_same_service(stored, call)
        if not call.argv or is_own_logic(call):
            return bool(call.argv) and same_heading(stored, call)
        return same_start(stored, call)

    def same_kind(stored: StoredCall, call: Call) -> bool:
        if stored.http:
            return bool(call.url) and _shape(stored.call) == _shape(call)
        if not (call.argv and stored.call.argv) or is_own_logic(call):
            return False
        # In the sandbox, only a mock keeps a command from running.
        is_mocked = call.step in own_steps or any(starts_with(call.argv, each) for each in mocked)
        return (is_mocked or not runs_programs) and _is_same_command(stored.call, call, text)

    def in_no_step(matcher: Matcher) -> Matcher:
        return lambda stored, call: stored.step not in ids and matcher(stored, call)

    def by_any_step(stored: StoredCall, call: Call) -> bool:
        return not stored.tool and as_a_mock_would(stored, call)

    closest_first = (same_call, as_a_mock_would, same_kind)
    return [
        in_its_step(same_call),
        in_its_step(whole_step),
        in_its_step(_is_real_answer_to_a_program),
        in_its_step(as_a_mock_would),
        *map(in_no_step, closest_first[:2]),
        in_its_step(same_kind),
        by_any_step,
        in_no_step(same_kind),
    ]


def _is_real_answer_to_a_program(stored: StoredCall, call: Call) -> bool:
    """The prompt of `openclaw.invoke` is one of its words, and the answer outlives an edit of it."""
    if not (stored.real and stored.call.argv and call.argv and asks_a_model(call)):
        return False
    return bool(script_of(stored.call)) == bool(script_of(call))


def _is_same_service(stored: StoredCall, call: Call) -> bool:
    if stored.http:
        is_same = bool(call.url) and stored.call.method == call.method
        return is_same and _is_below(str(call.url), str(stored.call.url))
    return stored.tool == call.tool and stored.action in (None, call.action)


def _is_below(url: str, stored: str) -> bool:
    """A stored URL with no query stands for any, but not for a longer path."""
    return url_starts_with(url, stored if "?" in stored else f"{stored}?")


def _is_same_command(stored: Call, call: Call, text: str) -> bool:
    """Its second word may be data, or a flag may have come before its subcommand."""
    (program, _, verb), (name, _, other) = (
        label_of(call).partition(" "),
        label_of(stored).partition(" "),
    )
    is_another_verb = verb and other and label_of(call) in text and other not in call.argv
    return os.path.basename(name) == os.path.basename(program) and not is_another_verb


def _shape(call: Call) -> str:
    """A request's method and path, without the segments that are most likely data."""
    address = str(call.url).partition("?")[0].split("/", 2)[2]
    return f"{call.method} " + re.sub(r"/[^/]*(\d|__|stand-in-)[^/]*", "/*", address)


def kind_of(call: Call) -> str:
    """Equal for the calls that one reply could serve."""
    if call.url:
        return _shape(call)
    is_logic = call.argv and (script_of(call) or is_filter(call.argv))
    return heading(call) if is_logic else label_of(call)
