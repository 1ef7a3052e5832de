"""What an execution starts from, when it does not start from nothing."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from lobster_nb.engine.gates import Pause
from lobster_nb.engine.ports import Entry
from lobster_nb.language import js
from lobster_nb.language.references import Result
from lobster_nb.language.source import Source
from lobster_nb.runs.children import ChildKey
from lobster_nb.runs.inputs import Inputs
from lobster_nb.tools.calls import Exchange


class Question(NamedTuple):
    """An input gate of the earlier run."""

    pause: Pause
    response: js.Value  # UNDEFINED if it got none
    calls_before: int  # how many calls its own step had made by then

    def was_answered_with(self, response: js.Value) -> bool:
        """The order of keys does not count, and true is not 1."""
        if self.response is js.UNDEFINED:
            return False
        return js.stringify_sorted(self.response) == js.stringify_sorted(response)


@dataclass(frozen=True)
class ReusedStep:
    """One top step or inline stage of the earlier run."""

    results: Mapping[str, Result]  # its own and its branches', or none if it must be finished anew
    calls: Sequence[Exchange]
    questions: Sequence[Question]


@dataclass(frozen=True)
class Reused:
    """The steps that need not run again, in order.

    Each was built from the responses before it, and whether those stay the same is known only as
    the gates are answered again. So a run gives up the rest at the first response that differs.
    """

    steps: Mapping[str, ReusedStep] = field(default_factory=dict)
    args: Mapping[str, js.Value] = field(default_factory=dict)  # those that the steps ran with

    @property
    def results(self) -> dict[str, Result]:
        return {id: each for step in self.steps.values() for id, each in step.results.items()}

    @property
    def pauses(self) -> list[Pause]:
        return [each.pause for step in self.steps.values() for each in step.questions]

    def question_at(self, name: str, pause: Pause) -> Question | None:
        """The earlier form of this pause of the step `name`."""
        questions = self.steps[name].questions if name in self.steps else ()
        return next((each for each in questions if each.pause.stage == pause.stage), None)

    def before(self, name: str) -> Reused:
        """Without this step and those after it."""
        names = list(self.steps)
        return replace(self, steps={each: self.steps[each] for each in names[: names.index(name)]})


@dataclass(frozen=True)
class Snapshot:
    """All that an execution is handed besides its program, options and tools."""

    # From a stored gate: where the run waits, and the sub-workflows that were approved with it.
    pause: Pause | None = None
    pinned: Mapping[ChildKey, Source] = field(default_factory=dict)
    # From `--from`: the results that need not be made again, and the calls that made them.
    reused: Reused = field(default_factory=Reused)
    state_found: Mapping[Entry, str | None] = field(default_factory=dict)
    is_partial: bool = False  # some earlier calls are unknown
    warnings: Sequence[str] = ()  # about what is reused, or is not
    secrets: Mapping[str, str] = field(default_factory=dict)  # names by value, from `known_in`
    inputs: Inputs = field(default_factory=dict)  # what its steps depend on, for later runs
