"""Which mocks and guards fit a call."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping

from lobster_nb.tools import http_format
from lobster_nb.tools.calls import LLM_TOOL, Call

Key = tuple[str, tuple[str, ...]]  # the method that registered a mock, and what it matches
# True needs the nearest gate, and text names the gate. False says that the call needs none.
Guard = bool | str
_MAX_WORDS = 32


def tidy_word(word: str) -> str:
    """A word as mocks match it: `./run.sh` and `run.sh` are the same."""
    return word.removeprefix("./")


def keys_for(call: Call, known: Iterable[Key]) -> list[Key]:
    """The keys of every mock that would fit the call, the most specific first.

    A URL can be cut anywhere, so for a request the known keys are searched.
    """
    if call.url:
        return _http_keys(call.method, call.url, known)
    keys: list[Key] = [("step", (call.step,))]
    if call.tool == LLM_TOOL:
        keys.append(("llm", (call.step,)))
    if call.tool:
        keys += [("tool", (call.tool, str(call.action))), ("tool", (call.tool,))]
    if call.tool == LLM_TOOL:
        keys.append(("llm", ()))
    words = list(map(tidy_word, call.argv[:_MAX_WORDS]))
    for length in range(len(words), 0, -1):
        for name in (words[0], os.path.basename(words[0])):
            keys.append(("command", (name, *words[1:length])))
    return keys


def guards_on(call: Call, guards: Mapping[Key, Guard]) -> dict[Key, Guard]:
    """Every guard that fits, whichever mock gives the reply. The most specific comes first."""
    if not guards:
        return {}
    keys = keys_for(call, guards)
    # `mock.guard` takes the first words of a command, or a gateway tool and its action.
    keys += [("guard", words) for method, words in keys if method in ("command", "tool")]
    return {key: guards[key] for key in keys if key in guards}


def program_guards(guards: Mapping[Key, Guard]) -> dict[Key, Guard]:
    return {key: guard for key, guard in guards.items() if guard and key[0] in ("guard", "command")}


def guarded_programs(guards: Mapping[Key, Guard]) -> set[str]:
    """The first word of each guard. Some may name a gateway tool, and no program."""
    return {words[0] for _, words in program_guards(guards)}


def _http_keys(method: str | None, url: str, known: Iterable[Key]) -> list[Key]:
    keys: list[Key] = []
    for kind, words in list(known):
        if kind == "http" and words[0] == method and http_format.url_starts_with(url, words[1]):
            keys.append((kind, words))
    return sorted(keys, key=lambda key: len(key[1][1]), reverse=True)
