"""A run as its card shows it. Nothing here depends on the time, so saved output can be compared."""

from __future__ import annotations

from typing import NamedTuple

from lobster_nb.language import js
from lobster_nb.notebook.card.excerpts import Excerpt, Excerpts
from lobster_nb.notebook.card.gate import GateView, gate_view
from lobster_nb.notebook.card.rows import RowView, helper_steps, row_views
from lobster_nb.runs.execution import NotStarted
from lobster_nb.runs.run import Driver, Run
from lobster_nb.tools.calls import describe

# A step's status as a sign and a word, so that colour is never the only clue.
STATES = {
    "running": ("◌", "running"),
    "ok": ("✓", "ok"),
    "error": ("✕", "failed"),
    "skipped": ("↷", "skipped"),
    "cancelled": ("⊘", "cancelled"),
    "needs_approval": ("‖", "waiting"),
    "needs_input": ("‖", "waiting"),
    "unreached": ("·", "not run"),
    "unknown": ("?", "unknown"),
}
# The status of the whole run.
HEADLINES = {
    "running": "Running",
    "ok": "Finished",
    "error": "Failed",
    "cancelled": "Cancelled",
    "needs_approval": "Waiting for approval",
    "needs_input": "Waiting for input",
}
_REAL_REPLIES = {"sent": "Sent for real", "kept": "Not sent: kept from an earlier run"}


class Stakes(NamedTuple):
    """What the button that goes on sets going. It is green only if nothing real can change."""

    button_style: str
    tooltip: str


class RunView:
    """What the HTML card and the text card both draw from.

    A run that did not start has no program, so it has a title and an error but no rows or gate.
    """

    def __init__(self, run: Run, *, with_details: bool = True) -> None:
        self.state = Driver.of(run).state
        self.status = self.state.status
        helpers = set() if isinstance(self.state, NotStarted) else helper_steps(self.state.program)
        in_loops = {path[-1] for path in helpers if len(path) > 1}
        self._excerpts = Excerpts(self.state.redactor(), helper_fields=in_loops)
        self.title = self._excerpts.line(self.state.title)
        self._with_details = with_details

    @property
    def headline(self) -> str:
        """Where the whole run stands."""
        if not isinstance(self.state, NotStarted) and self.state.stopped_after:
            return "Stopped early"
        return HEADLINES[self.status]

    @property
    def mode(self) -> str:
        """Where the tools' replies come from."""
        if self.state.options.real:
            return "real"
        if self.state.options.replay:
            return "replayed"
        tools = None if isinstance(self.state, NotStarted) else self.state.tools
        if tools and tools.responder and tools.responder.sandbox:
            return "sandbox"
        return "mocked"

    @property
    def real_steps(self) -> str:
        """The steps that use real tools in a run that is otherwise mocked."""
        return self._excerpts.line(", ".join(self.state.options.real_steps), 200)

    @property
    def real_http(self) -> str:
        """The patterns of the requests that are really sent."""
        return self._excerpts.line(", ".join(map(str, self.state.options.real_http)), 400)

    @property
    def requests(self) -> list[tuple[str, Excerpt]]:
        """Each request whose reply came from a real server, under a label that says when."""
        exchanges, lists = list(self.state.history.exchanges), []
        for origin, label in _REAL_REPLIES.items():
            lines = [
                f"{each.call.step}: {describe(each.call)} → "
                + (f"HTTP {each.status}" if each.status else "no reply")
                for each in exchanges
                if each.origin == origin
            ]
            if lines:
                rest = f"{self.state.options.name or 'NAME'}.calls"
                lists.append((label, self._excerpts.whole_text("\n".join(lines), rest)))
        return lists

    @property
    def sandbox_level(self) -> str | None:
        """It depends on the machine, so it must stay out of the saved card."""
        return None if isinstance(self.state, NotStarted) else self.state.tools.sandbox_level

    @property
    def stakes(self) -> Stakes:
        if self.mode == "real":
            return Stakes("warning", "Real tools will run")
        if self.real_steps:
            return Stakes("warning", f"Real tools are used in: {self.real_steps}")
        if self.real_http:
            return Stakes("warning", f"Real requests are sent to: {self.real_http}")
        if self.sandbox_level == "unconfined":
            return Stakes(
                "warning", "Steps will run with no walls, and can reach real files and the network"
            )
        if self.sandbox_level in ("confined", "copied"):
            return Stakes("success", f"Steps will run in the {self.sandbox_level} sandbox")
        return Stakes("success", "Only mocks will run")

    @property
    def stores_gates(self) -> bool:
        """Whether its gates outlive the kernel."""
        return self.mode == "real" and self.state.options.mocks is None

    @property
    def warnings(self) -> list[str]:
        return [self._excerpts.line(text, 600) for text in self.state.warnings]

    @property
    def error(self) -> str:
        return "" if self.state.error is None else self._excerpts.ends(str(self.state.error)).text

    @property
    def args(self) -> list[tuple[str, str]]:
        """What a real run was given, in full. It tells one run of a workflow from another."""
        if isinstance(self.state, NotStarted) or self.mode != "real":
            return []
        args = self.state.redactor().value(self.state.args)
        shown = []
        for name, value in args.items():
            excerpt = self._excerpts.uncut(js.to_text(value), "the run's args")
            shown.append((self._excerpts.line(name), f"{excerpt.text}\n{excerpt.cut}".rstrip("\n")))
        return shown

    @property
    def output(self) -> Excerpt | None:
        """The result of a finished run. A lone string is shown as text, not as a list."""
        if isinstance(self.state, NotStarted) or self.status != "ok":
            return None
        items = self.state.output
        if not items:
            return None
        rest = f"{self.state.options.name or 'NAME'}.output"
        if len(items) == 1 and isinstance(items[0], str):
            return self._excerpts.whole_text(items[0], rest)
        return self._excerpts.result(items, rest)

    def rows(self) -> list[RowView]:
        if isinstance(self.state, NotStarted):
            return []
        return row_views(self.state, self._excerpts, with_details=self._with_details)

    def gate(self) -> GateView | None:
        if isinstance(self.state, NotStarted):
            return None
        return gate_view(self.state, self._excerpts)
