"""What a run needs of its tools, beyond what the engine asks of them."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Protocol

from lobster_nb.engine.ports import Tools
from lobster_nb.tools.calls import CallLog

if TYPE_CHECKING:
    from lobster_nb.tools.responder import Responder


class RunTools(Tools, Protocol):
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
