"""What stands in for the tools of a run: mocks, or recorded calls."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import NamedTuple, Protocol

from lobster_nb.engine.cancel import Cancel
from lobster_nb.engine.ports import Reply
from lobster_nb.tools.calls import Call, Exchange, Origin
from lobster_nb.tools.mocked.matching import Guard, Key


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
