"""Template placeholders and `jq` paths that find nothing, and so print nothing or `null`.

A field that any item has, in any round of a loop, is optional and no mistake. One that none has
is a mistake for certain only if the data shows what was meant. Otherwise it may be an optional
field that this data lacks, and gets a warning.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from difflib import get_close_matches
from typing import NamedTuple

from lobster_nb.checks.data.fields import deeper, listed
from lobster_nb.checks.data.shell import could_make
from lobster_nb.checks.data.step import WrittenStep
from lobster_nb.checks.finding import Finding, finding_at, rule
from lobster_nb.engine.context import Rendering, Succeeded
from lobster_nb.engine.ports import Command
from lobster_nb.language import jq, js
from lobster_nb.language.shell.programs import Start, read_text, system_name
from lobster_nb.language.shell.scan import PIPES, Statement
from lobster_nb.language.shell.script import read_script
from lobster_nb.language.step_tree import StepPath
from lobster_nb.language.templates import placeholders, split_filters
from lobster_nb.phrases import printable

_ITEMS_SEARCHED = 20  # for what was meant
_LIKENESS_OF_A_TYPO = 0.8  # `titel` is this like `title`, and `closed_at` is less like `created_at`
# A script with one of these may never reach its `jq`, or may deal with an empty result.
_DECIDES = re.compile(r"\|\||\bexit\b|= *[\"']?null\b|\bnull\)")


class Lookup(NamedTuple):
    """A field that a step looks for. It is noted once it has been found."""

    step: StepPath
    path: str


@rule("empty-field", "error", Rendering, Succeeded)
def empty_field(fact: Rendering | Succeeded, site: WrittenStep) -> Iterator[Finding]:
    """A `template` or `map` placeholder, or a `jq` path, finds nothing in any item."""
    if isinstance(fact, Rendering):
        yield from _in_template(fact, site)
    elif "jq" in fact.command.text:
        yield from _in_jq(fact.command, site)


def _in_template(rendering: Rendering, site: WrittenStep) -> Iterator[Finding]:
    for _, _, expression in placeholders(rendering.text):
        path, filters = split_filters(expression) if rendering.has_filters else (expression, [])
        names = [name for name in path.split(".") if name]
        if path == "this" or not names or names[0] in rendering.assigned:
            continue
        if any(name == "default" for name, *_ in filters):
            continue
        opening = f"`{{{{{path}}}}}` finds nothing, so it is left empty."
        fallback = f"`{{{{{path} | default none}}}}`"
        if not rendering.has_filters:
            fallback = f"{fallback} in a `template` stage"
        holders = rendering.items
        for depth, name in enumerate(names):
            read = jq.FieldRead(".".join(names[: depth + 1]), name, holders)
            yield from _judged(read, opening, fallback, site)
            if depth + 1 < len(names):
                inner = (js.member(each, name) for each in holders)
                holders = [each for each in inner if each is not js.UNDEFINED]


def _in_jq(command: Command, site: WrittenStep) -> Iterator[Finding]:
    if _DECIDES.search(command.text):
        return
    starts = read_text(command.text).starts
    for start in starts:
        if system_name(start.written[0]) != "jq" or not _surely_runs(start.statement):
            continue
        if start.words is not start.statement.words:  # a wrapper such as `xargs` changes its input
            continue
        texts = _input_of(start, starts, command, site)
        words = [word.literal for word in start.words[1:]]
        for read in jq.fields_read(words, [each for text in texts for each in _values_in(text)]):
            opening = f"`{read.path}` finds nothing, so `jq` gives `null`."
            yield from _judged(read, opening, f'`({read.path} // "")`', site)


def _surely_runs(statement: Statement) -> bool:
    return not any(
        each.defines or each.block.kind in ("test", "branch") for each in statement.outwards()
    )


def _input_of(start: Start, starts: list[Start], command: Command, site: WrittenStep) -> list[str]:
    """What the command read on its stdin, each time that it ran. It is empty if that is unknown."""
    statement, script = start.statement, start.script
    if re.search(r"<(?!=)", re.sub(r"'[^']*'", "", script.text[statement.start : statement.end])):
        return []
    if statement.before not in PIPES:
        is_fed = any(each.before in PIPES or each.keyword for each in statement.outwards())
        is_shared = any(inline.written[0] == "read" for inline in starts)
        # An inner shell has the step's input only if nothing stands round it.
        outer = read_script(command.text)
        is_inner = script.text != command.text and (len(outer.commands) > 1 or outer.inputs)
        return [] if is_fed or is_shared or is_inner else [command.stdin]
    source = next((each for each in starts if each.statement.next is statement), None)
    if source is None:
        return []
    if source.written == ["cat"]:
        return _input_of(source, starts, command, site)
    if echoed := re.fullmatch(
        r"(?:echo|printf %s(?:\\n)?) \$\{?(\w+)\}?", " ".join(source.written)
    ):
        name = echoed[1]
        if name not in script.assignments:
            return [site.env.get(name, "")]
        is_stdin = len(script.assignments[name]) == 1 and f"{name}=$(cat)" in script.text
        return [command.stdin] if is_stdin else []
    made = [each for each in site.calls if each.call.argv and could_make(source, each.call)]
    is_only_request = len(site.calls) == 1 and site.calls[0].call.url
    if source.written[0] == "curl" and is_only_request:
        made = site.calls
    return [each.reply.stdout for each in made if each.reply and not each.reply.exit_code]


def _values_in(text: str) -> list[js.Value]:
    """One JSON value, or one on each line."""
    if (whole := js.parse_or_undefined(text)) is not js.UNDEFINED:
        return [whole]
    values = [js.parse_or_undefined(line) for line in text.split("\n") if line.strip()]
    return [] if any(each is js.UNDEFINED for each in values) else values


def _judged(read: jq.FieldRead, opening: str, fallback: str, site: WrittenStep) -> list[Finding]:
    lookup, name = Lookup(site.path, read.path), read.name
    if lookup in site.noted:
        return []
    if any(js.member(each, name) is not js.UNDEFINED for each in read.holders):
        site.noted.add(lookup)
        return []
    # A null, something empty or a list that is too short is how data says "none".
    holders = [
        each for each in read.holders if not js.is_nullish(each) and each not in ("", [], {})
    ]
    if not holders or (js.is_index(name) and isinstance(holders[0], list)):
        return []
    if name == "details" and any(each.call.tool for each in site.log.exchanges):
        return []  # the tool's mock is at fault: see `unwrapped-mock`
    if not site.is_first("empty", lookup):
        return []
    objects = [each for each in holders[:_ITEMS_SEARCHED] if isinstance(each, dict)]
    if advice := _correction(read, holders[0], objects):
        return [finding_at(site, f"{opening} {advice}", subject=lookup)]
    fields = listed(dict.fromkeys(key for each in objects for key in each))
    advice = f"The data has {fields}. Use one of those, or if it is optional write {fallback}."
    return [finding_at(site, f"{opening} {advice}", subject=lookup, severity="warning")]


def _correction(
    read: jq.FieldRead, first: js.Value, objects: list[dict[str, js.Value]]
) -> str | None:
    """What is wrong, if the data shows it."""
    holder = read.path.removesuffix(read.name).rstrip(".")
    if not objects:
        if isinstance(first, list):
            return f"It looks for `{read.name}` in a list. Pick an item of the list first."
        kind = "text" if isinstance(first, str) else "a single value"
        if holder:
            return f"`{holder}` is {kind}, with no fields. End the path there."
        return f"Each item is {kind}, with no fields. If it is JSON, read it with `exec --json`."
    known = {_squeezed(key): key for each in objects for key in each}
    for near in get_close_matches(_squeezed(read.name), known, 1, _LIKENESS_OF_A_TYPO):
        return f"Did you mean `{printable(known[near])}` for `{read.name}`?"
    if way := deeper(objects[0], read.name):
        return f"`{read.name}` is further in, under `{printable(way[0])}`."
    return None


def _squeezed(name: str) -> str:
    return re.sub(r"[-_]", "", name).lower()
