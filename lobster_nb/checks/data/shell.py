"""What goes wrong inside a script that ends well: failures that it runs past, and damaged data.

The log says that a call failed and that another came after it. Only the script's text can say
whether that was meant, so each call is traced to the commands that could have made it. A call that
cannot be traced was made inside some other program, which may well have handled it.
"""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Iterator

from lobster_nb.checks.data.step import WrittenStep
from lobster_nb.checks.finding import Finding, finding_at, rule
from lobster_nb.engine.context import Succeeded
from lobster_nb.language.shell.programs import (
    Start,
    inline_script_index,
    read_text,
    reads_the_clock,
)
from lobster_nb.language.shell.scan import LOOPS, PIPES, ShellWord, Statement
from lobster_nb.language.shell.script import Script
from lobster_nb.tools.calls import Call, Exchange

_READS_STATUS = re.compile(r"\$\{?(\?|PIPESTATUS)")
_GOES_ON_BY_CHOICE = re.compile(r"\bset +\+[a-z]*e")


# The escapes that the `echo` of `sh` acts on, on Linux and on macOS.
_ECHO_ESCAPE = re.compile(r"\\[\\abcfnrtv0]")


@rule("swallowed-failure", "error", Succeeded)
def swallowed_failure(success: Succeeded, site: WrittenStep) -> Iterator[Finding]:
    """A call fails, and its script goes on and ends ok."""
    if not any(each.reply and each.reply.exit_code for each in site.calls):
        return
    text = success.command.script or shlex.join(success.command.argv)
    calls = [each for each in site.calls if _is_in_sequence(each)]
    last_made = {_identity(each.call): index for index, each in enumerate(calls)}
    for index, failed in enumerate(calls):
        is_retried = last_made[_identity(failed.call)] > index
        if is_retried or not (failed.reply and failed.reply.exit_code):
            continue
        later = calls[index + 1].call if index + 1 < len(calls) else None
        if advice := _advice(text, failed.call, later):
            follows = f"`{_name(later, site)}` still runs" if later else "the script goes on"
            opening = f"after `{_name(failed.call, site)}` fails, {follows}"
            # The subject says whether another call was made, which is the worse case.
            subject = _name(failed.call, site), later is not None
            yield finding_at(site, f"{opening}, and the step ends ok. {advice}", subject=subject)


@rule("echo-damages-data", "error", Succeeded)
def echo_damages_data(success: Succeeded, site: WrittenStep) -> Iterator[Finding]:
    """`echo` is given data with a backslash escape in it, which `sh` turns into other text."""
    text = success.command.script or ""
    if "echo" not in text:
        return
    inputs = [success.command.stdin, *(each.reply.stdout for each in site.calls if each.reply)]
    for start in read_text(text).starts:
        if "bash" in (start.shell or site.env.get("LOBSTER_SHELL", "")):
            continue
        for word in start.words[1:] if start.statement.name == "echo" else ():
            escape = _ECHO_ESCAPE.search("\n".join(_data_in(word, start.script, inputs, site)))
            if escape and site.is_first("echo", site.path):
                shown = word.text if word.text in site.written else '"$VALUE"'
                yield finding_at(
                    site,
                    f"`echo` turns the `{escape[0]}` in its data into other text, which breaks "
                    f"JSON. Write `printf '%s\\n' {shown}`.",
                )


def _data_in(
    word: ShellWord, script: Script, inputs: list[str], site: WrittenStep
) -> Iterator[str]:
    """What the word holds that its author did not type."""
    if word.text not in site.written and not _ECHO_ESCAPE.search(site.written):
        yield word.unquoted  # Lobster pasted it in
    if re.search(r"\$\([^|()]*\)", word.text):
        yield from inputs
    for name, start, _ in script.variables:
        if not word.start <= start < word.end:
            continue
        if name not in script.assignments:
            yield site.env.get(name, "")
        elif re.search(rf'\b{name}="?\$\((?!jq)[^|()]*\)|\bread -r {name}\b', script.text):
            yield from inputs  # no filter stands between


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


def _advice(text: str, failed: Call, later: Call | None) -> str | None:
    """How to make the script stop at the failure, or None if it goes on by design."""
    if _GOES_ON_BY_CHOICE.search(text):
        return None
    starts = [each for each in read_text(text).starts if each.script.text == text]
    places = [each.statement for each in starts if could_make(each, failed)]
    next_places = [each.statement for each in starts if later and could_make(each, later)]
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
    if (
        later is None
        and not pipe
        and len(around) > 1
        and any(each.keyword in LOOPS for each in around)
    ):
        return None  # one item of many, as in the rounds before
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


def could_make(start: Start, call: Call) -> bool:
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
