"""Turning the calls of a case's paths into its `replies`, as short as they can be.

A reply is keyed as a mock is, by the first words of a command, a tool or a URL. So an edit of a flag
or a prompt needs no edit of the case. Only where calls of one kind got different replies does each
keep its whole request, by which the player tells them apart.
"""

from __future__ import annotations

import shlex
from collections.abc import Callable, Collection, Hashable, Iterable, Sequence
from typing import NamedTuple

from lobster_nb.engine.ports import Reply
from lobster_nb.language import js
from lobster_nb.scenarios.shared_blocks import REPLY_KEYS
from lobster_nb.tools.calls import Call
from lobster_nb.tools.recorded.call_format import request_text
from lobster_nb.tools.recorded.matchers import kind_of
from lobster_nb.tools.recorded.player import starts_with
from lobster_nb.tools.recorded.stored_yaml import Block

_REQUEST_KEYS = ("step", "command", "shell", "tool", "action", "http", "args", "stdin")


class Served(NamedTuple):
    """A call and its true reply."""

    call: Call
    reply: Reply | None  # None if it could not start, or never finished
    details: Hashable  # all else that tells one reply from another
    stored: Callable[[], Block]  # as a recording has it. Most are never needed.


def replies_of(
    paths: Iterable[Sequence[Served]],
    prefixes: Collection[Sequence[str]],
    whole_steps: Collection[str],
) -> list[Block]:
    """`prefixes` are the commands that were mocked. The first path to make a call has its reply."""
    kinds: dict[tuple[str, ...], dict[tuple[str, str], list[Served]]] = {}
    for path in paths:
        made: dict[tuple[tuple[str, ...], str, str], list[Served]] = {}
        for served in path:
            call = served.call
            kind = ("step", call.step) if call.step in whole_steps else _kind(call, prefixes)
            made.setdefault((kind, call.step, request_text(call)), []).append(served)
        for (kind, step, request), turns in made.items():
            known = kinds.setdefault(kind, {}).setdefault((step, request), [])
            known += turns[len(known) :]  # a path may have got further with its retries
    return [reply for kind, requests in kinds.items() for reply in _replies_to(kind, requests)]


def _kind(call: Call, prefixes: Collection[Sequence[str]]) -> tuple[str, ...]:
    fitting = [words for words in prefixes if starts_with(call.argv, words)]
    return ("mock", *max(fitting, key=len)) if fitting else ("call", kind_of(call))


def _replies_to(
    kind: tuple[str, ...], requests: dict[tuple[str, str], list[Served]]
) -> list[Block]:
    by_step: dict[str, list[list[Served]]] = {}
    for (step, _), turns in requests.items():
        by_step.setdefault(step, []).append(turns)
    firsts = [each[0][0] for each in by_step.values()]
    if _is_constant(requests.values()):
        if len(firsts) > 1 and not firsts[0].call.tool:  # one reply for every step
            return [Block({k: v for k, v in _short(kind, firsts[0]).items() if k != "step"})]
        return [_short(kind, each) for each in firsts]
    replies = []
    for own in by_step.values():
        if _is_constant(own):
            replies.append(_entry(own[0][0], [key for key in _REQUEST_KEYS if key != "stdin"]))
            continue
        for turns in own:
            while len(turns) > 1 and _is_constant([turns[-2:]]):  # the last one repeats
                turns.pop()
            replies += [_entry(each, _REQUEST_KEYS) for each in turns]
    return replies


def _is_constant(requests: Iterable[list[Served]]) -> bool:
    return len({(each.reply, each.details) for turns in requests for each in turns}) == 1


def _short(kind: tuple[str, ...], served: Served) -> Block:
    if kind[0] == "step":
        entry = _entry(served, ["step"])
        if "answer" in entry:  # a whole step prints the whole result
            return _entry(served, ["step", "tool", "action"])
        return entry
    entry = _entry(served, ["step", "command", "shell", "tool", "action", "http"])
    if kind[0] == "mock" and "__REDACTED_" not in entry["command"]:
        entry["command"] = shlex.join(kind[1:])
    if "http" in entry:
        entry["http"] = entry["http"].partition("?")[0]
    return entry


def _entry(served: Served, keys: Sequence[str]) -> Block:
    stored = served.stored()
    entry = Block({key: stored[key] for key in stored if key in keys or key in REPLY_KEYS})
    if entry.get("status") == 200:
        del entry["status"]
    if "args" in entry:
        entry["args"] = js.plain(entry["args"])
    return entry
