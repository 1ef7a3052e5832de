"""What stands in for the tools of a run, and which mocks and guards fit a call."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import NamedTuple, Protocol

from lobster_nb.engine.ports import Cancel, Reply, Tools
from lobster_nb.tools import replies
from lobster_nb.tools.calls import LLM_TOOL, Call, CallLog, Exchange, Origin

Key = tuple[str, tuple[str, ...]]  # the method that registered a mock, and what it matches
# True needs the nearest gate, and text names the gate. False says that the call needs none.
Guard = bool | str
_MAX_WORDS = 32


def tidy_word(word: str) -> str:
    """A word as mocks match it: `./run.sh` and `run.sh` are the same."""
    return word.removeprefix("./")


def keys_for(call: Call, known: Iterable[Key]) -> list[Key]:
    """The keys of every mock that would fit the call, the most specific first.

    For a request, the known keys are searched.
    """
    if call.url:
        fitting = [
            (kind, words)
            for kind, words in list(known)
            if kind == "http" and words[0] == call.method
            if replies.url_starts_with(call.url, words[1])
        ]
        return sorted(fitting, key=lambda key: len(key[1][1]), reverse=True)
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


class Recipe(NamedTuple):
    """What `mock.sandbox()` was given: how each fresh sandbox is seeded."""

    files: Mapping[str, str]
    setup: str


class Responder(Protocol):
    @property
    def origin(self) -> Origin: ...

    @property
    def programs(self) -> Collection[str]:
        """The programs that it may claim."""

    @property
    def prefixes(self) -> Collection[tuple[str, ...]]:
        """The first words of the commands that it claims, so that they never really run."""

    @property
    def sandbox(self) -> Recipe | None:
        """Set if what it does not claim runs in a sandbox."""

    @property
    def guards(self) -> Mapping[Key, Guard]:
        """Which calls need an approval. A real program that one names is logged as it starts."""

    @property
    def allowed(self) -> Collection[str]:
        """The programs that need no mock."""

    def replaces(self, call: Call) -> bool:
        """Whether it answers this whole step or script, so that nothing inside it runs."""

    def claims(self, call: Call) -> bool:
        """Whether it answers this program or tool. The call's input may not be known yet."""

    def answer(self, exchange: Exchange, cancel: Cancel) -> Reply: ...

    def advise(self, call: Call, *, is_local: bool = False) -> str:
        """Why this call has no answer, and how to give it one. A sandbox could run a local one."""


class RunTools(Tools, Protocol):
    """What a run needs of its tools, beyond what the engine asks of them."""

    @property
    def responder(self) -> Responder | None:
        """The mocks or the recording that answer calls. None if every tool is real."""

    @property
    def sandbox_level(self) -> str | None:
        """The level of the run's box, if real programs may run in it or it has no walls."""

    def close(self) -> None:
        """Remove the run's sandbox now. Otherwise it goes when the tools are dropped."""

    def end_processes(self) -> None:
        """End whatever the steps left running in the background."""

    def release_processes(self) -> None:
        """Let what the steps left running outlive this Python, as it would outlive Lobster."""


# Makes the tools of one execution, which write their calls to the given log.
OpenTools = Callable[[CallLog], RunTools]
