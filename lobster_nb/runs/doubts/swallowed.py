"""Failures that a script runs past.

The log says that a call failed and that another came after it. Only the script's text can say
whether that was meant, so each call is traced to the commands that could have made it. A call that
cannot be traced was made inside some other program, which may well have handled it.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from lobster_nb.language.shell.programs import (
    inline_script_index,
    reads_the_clock,
    wrapped_command_index,
)
from lobster_nb.language.shell.script import Script, ShellCommand, ancestors, read_script
from lobster_nb.runs.doubts.references import WrittenStep
from lobster_nb.tools.calls import Call, DataWarning, Exchange

if TYPE_CHECKING:
    from tree_sitter import Node

_LOOPS = ("for_statement", "c_style_for_statement", "while_statement")
_READS_STATUS = re.compile(r"\$\{?(\?|PIPESTATUS)")
_GOES_ON_BY_CHOICE = re.compile(r"\bset +\+[a-z]*e")


def has_failed(exchange: Exchange) -> bool:
    return exchange.reply is not None and exchange.reply.exit_code != 0


def find_swallowed(
    text: str, exchanges: Sequence[Exchange], site: WrittenStep
) -> Iterator[DataWarning]:
    """A warning for each unhandled failure among the calls of one script that ended well."""
    calls = [each for each in exchanges if _is_in_sequence(each)]
    last_made = {_identity(each.call): index for index, each in enumerate(calls)}
    for index, failed in enumerate(calls[:-1]):
        is_retried = last_made[_identity(failed.call)] > index
        if is_retried or not has_failed(failed):
            continue
        later = calls[index + 1].call
        advice = _advice(text, failed.call, later)
        if advice:
            names = f"`{_name(failed.call, site)}` fails, `{_name(later, site)}` still runs"
            words = f"{site.label}: after {names}, and the step ends ok. {advice}"
            yield DataWarning("swallowed", site.path, words)


def _is_in_sequence(exchange: Exchange) -> bool:
    """A real exchange is the whole script, and not a call inside it."""
    if exchange.concurrent or exchange.origin == "real":
        return False
    argv = exchange.call.argv
    return not (argv and reads_the_clock(argv))


def _identity(call: Call) -> tuple[str | None, ...]:
    return (call.tool, call.action, call.url, *call.argv)


def _name(call: Call, site: WrittenStep) -> str:
    """The call's first words, as far as the author wrote them, so that no data is among them."""
    if call.tool:
        return f"{call.tool} {call.action}"
    if not call.argv:
        return f"{call.method} request"
    name = call.argv[0]
    for word in call.argv[1:3]:
        longer = f"{name} {word}"
        is_written = re.search(rf"{re.escape(longer)}(?![\w$-])", site.written)
        if not (is_written and re.fullmatch(r"\w[\w.-]*", word)):
            break
        name = longer
    return name


def _advice(text: str, failed: Call, later: Call) -> str | None:
    """How to make the script stop at the failure, or None if it goes on by design."""
    if _GOES_ON_BY_CHOICE.search(text):
        return None
    script = read_script(text)
    places, next_places = _places(script, failed), _places(script, later)
    if not places:
        return _advice_for_inner_shell(script, failed, later)
    pipe = _pipe_after(places[0])
    feeds_later = pipe is not None and any(pipe in ancestors(node) for node in next_places)
    if not feeds_later and any(_is_handled(script, node) for node in places):
        return None
    if not feeds_later and _starts_next_round(places, next_places):
        return None
    if pipe:
        return (
            "A pipe fails only if its last command does, even with `set -e`. "
            """Write `out=$(first) && printf '%s\\n' "$out" | second`, or use two steps."""
        )
    if _is_an_argument(places[0]):
        return (
            "`$(…)` in an argument hides its failure, even with `set -e`. "
            'Write `out=$(first) && second "$out"`.'
        )
    if any(_is_left_of("&&", node) for node in (places[0], *ancestors(places[0]))):
        return "Join the later commands with `&&` too: `set -e` ignores a failure before `&&`."
    return "Start the script with `set -e`, or join the commands with `&&`."


def _advice_for_inner_shell(script: Script, failed: Call, later: Call) -> str | None:
    """The same for the text of an `sh -c` in the script."""
    for command in script.commands:
        words = [word.literal or "" for word in command.words]
        index = inline_script_index(words)
        if index is not None and not _is_handled(script, command.node):
            advice = _advice(words[index], failed, later)
            if advice:
                return advice
    return None


def _places(script: Script, call: Call) -> list[Node]:
    return [command.node for command in script.commands if _could_make(command, call)]


def _could_make(command: ShellCommand, call: Call) -> bool:
    """Whether the command's words fit the call, up to the first that the shell works out."""
    words = [word.literal for word in command.words]
    if call.tool:
        return (command.name or "").endswith(".invoke") and call.tool in words
    if not call.argv:
        return False
    start = wrapped_command_index([word or "" for word in words]) or 0
    words = words[start:]
    if not words or os.path.basename(words[0] or "") != os.path.basename(call.argv[0]):
        return False
    for word, given in zip(words[1:], call.argv[1:], strict=False):
        if word is None:
            return True
        if word != given:
            return False
    return start > 0 or None in words or len(words) == len(call.argv)


def _is_handled(script: Script, command: Node, functions: tuple[str, ...] = ()) -> bool:
    """Whether the script tests how this command ended. `functions` have been followed already."""
    if _status_is_read(script, command):
        return True
    for node in (command, *ancestors(command)):
        if node.type == "negated_command" or _is_left_of("||", node) or _is_a_test(node):
            return True
        name = node.child_by_field_name("name")
        if node.type == "function_definition" and name:
            function = script.word(name).text
            if function in functions:
                return False
            uses = [each.node for each in script.commands if each.name == function]
            return any(_is_handled(script, use, (*functions, function)) for use in uses)
    return False


def _is_left_of(sign: str, node: Node) -> bool:
    return node.next_sibling is not None and node.next_sibling.type == sign


def _is_a_test(node: Node) -> bool:
    """Whether it stands between `if`, `elif`, `while` or `until` and the body."""
    parent = node.parent
    if parent is None or parent.type not in ("if_statement", "elif_clause", "while_statement"):
        return False
    for child in parent.children:
        if child.type in ("then", "do_group"):
            return node.end_byte <= child.start_byte
    return False


def _status_is_read(script: Script, command: Node) -> bool:
    """Whether the next statement reads `$?`."""
    for node in (command, *ancestors(command)):
        following = node.next_named_sibling
        while following and following.type == "comment":
            following = following.next_named_sibling
        if following is None or following.type.endswith("_redirect"):
            continue
        if _READS_STATUS.search(script.word(following).text):
            return True
        if node.parent and node.parent.type in ("program", "do_group", "compound_statement"):
            break
    return False


def _starts_next_round(places: list[Node], next_places: list[Node]) -> bool:
    """Whether the later call comes from going round a loop, or from `xargs` repeating a command."""
    for node in places:
        loops = [each for each in ancestors(node) if each.type in _LOOPS]
        for other in next_places:
            goes_back = other.start_byte < node.start_byte
            if other == node or (goes_back and any(each in loops for each in ancestors(other))):
                return True
    return False


def _pipe_after(command: Node) -> Node | None:
    """The pipeline in which something reads this command's output."""
    for node in (command, *ancestors(command)):
        if _is_left_of("|", node):
            return node.parent
    return None


def _is_an_argument(command: Node) -> bool:
    return any(node.type in ("command", "declaration_command") for node in ancestors(command))
