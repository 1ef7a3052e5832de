"""Failures that a script runs past.

The log says that a call failed and that another came after it. Only the script's text can say
whether that was meant, so each call is traced to the commands that could have made it. A call that
cannot be traced was made inside some other program, which may well have handled it.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence

from lobster_nb.checks.data.fields import WrittenStep
from lobster_nb.language.shell.programs import (
    Start,
    inline_script_index,
    read_text,
    reads_the_clock,
)
from lobster_nb.language.shell.scan import LOOPS, PIPES, Statement
from lobster_nb.language.shell.script import Script
from lobster_nb.tools.calls import Call, DataWarning, Exchange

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
    starts = [each for each in read_text(text).starts if each.script.text == text]
    places = [each.statement for each in starts if _could_make(each, failed)]
    next_places = [each.statement for each in starts if _could_make(each, later)]
    if not places:
        for start in starts:  # it may have been made in the text of an `sh -c`
            index = inline_script_index(start.written)
            advice = index and _advice(start.written[index], failed, later)
            if advice and not _is_handled(start.script, start.statement):
                return advice
        return None
    around = list(places[0].outwards())
    pipe = next((each.joined_by(*PIPES) for each in around if each.after in PIPES), [])
    feeds_later = any(each in pipe for place in next_places for each in place.outwards())
    is_handled = any(_is_handled(starts[0].script, place) for place in places)
    if not feeds_later and (is_handled or _starts_next_round(places, next_places)):
        return None
    if pipe:
        return (
            "A pipe fails only if its last command does, even with `set -e`. "
            """Write `out=$(first) && printf '%s\\n' "$out" | second`, or use two steps."""
        )
    if any(each.words for each in around[1:]):
        return (
            "`$(…)` in an argument hides its failure, even with `set -e`. "
            'Write `out=$(first) && second "$out"`.'
        )
    if any(each.after == "&&" for each in around):
        return "Join the later commands with `&&` too: `set -e` ignores a failure before `&&`."
    return "Start the script with `set -e`, or join the commands with `&&`."


def _could_make(start: Start, call: Call) -> bool:
    """Whether the command's words fit the call, up to the first that the shell works out."""
    words = [word.literal for word in start.words]
    if call.tool:
        return (words[0] or "").endswith(".invoke") and call.tool in words
    if not call.argv or os.path.basename(words[0] or "") != os.path.basename(call.argv[0]):
        return False
    for word, given in zip(words[1:], call.argv[1:], strict=False):
        if word != given:
            return word is None
    is_wrapped = start.words is not start.statement.words  # `xargs` adds words
    return is_wrapped or None in words or len(words) == len(call.argv)


def _is_handled(script: Script, command: Statement, followed: tuple[str, ...] = ()) -> bool:
    """Whether the script tests how this command ended. `followed` are the functions seen so far."""
    if _status_is_read(script, command):
        return True
    for each in command.outwards():
        has_fallback = each.joined_by("&&", *PIPES)[-1].after == "||"
        if each.is_negated or has_fallback or each.block.kind == "test":
            return True
        if name := each.defines:
            uses = [use for use in script.commands if use.name == name and name not in followed]
            return any(_is_handled(script, use, (*followed, name)) for use in uses)
    return False


def _status_is_read(script: Script, command: Statement) -> bool:
    """Whether `$?` is read in the rest of the command's own list, or in the next one."""
    joiners = ("&&", "||", *PIPES)
    for statement in command.outwards():
        own = statement.joined_by(*joiners)
        following = own[-1].next.joined_by(*joiners) if own[-1].next else []
        if any(
            _READS_STATUS.search(script.text, each.start, each.end) for each in own[1:] + following
        ):
            return True
        if following:
            break
    return False


def _starts_next_round(places: list[Statement], next_places: list[Statement]) -> bool:
    """Whether the later call comes from going round a loop, or from `xargs` repeating a command."""
    for place in places:
        loops = {each for each in place.outwards() if each.keyword in LOOPS}
        for other in next_places:
            goes_back = other.start < place.start and not loops.isdisjoint(other.outwards())
            if other is place or goes_back:
                return True
    return False
