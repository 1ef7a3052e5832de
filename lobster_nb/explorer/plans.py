"""What to do differently in one rerun."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from lobster_nb.engine.gates import Answer
from lobster_nb.explorer.step_map import Field
from lobster_nb.language import js
from lobster_nb.tools.calls import Call, StepPath

# When something happens in a run: the top-level step, the calls so far, and then a rank.
Moment = tuple[int, int, float]


class CallKey(NamedTuple):
    """Finds the same call in another run, by its place. Its text may differ, as a uuid does.

    Every retry of a call has the same key.
    """

    path: StepPath
    program: str
    number: int  # among this step's calls of that program, over all the rounds of a loop


def program_of(call: Call) -> str:
    """The part of a call that does not depend on data."""
    if call.url:
        return f"{call.method} {call.url.split('/')[2]}"
    if call.tool:
        return f"{call.tool} {call.action}"
    return "".join(call.argv[:1]).rpartition("/")[2]


@dataclass(frozen=True)
class Deviation:
    """One call that goes differently: it fails, or else its reply is changed."""

    key: CallKey
    words: str  # for the path's name, after the step's: "fails", or "gives amount = 100"
    change: Callable[[js.Value], js.Value] | None = field(default=None, compare=False)
    changes_text: bool = False  # the change takes the output as text, even if it is JSON
    steers: Field | None = None  # the field of a condition that the change is meant to move
    is_real_command: bool = False  # it fails a whole command that would really run in a sandbox

    @property
    def is_failure(self) -> bool:
        return self.change is None


@dataclass(frozen=True)
class Plan:
    """A gate that it does not name gets its first answer, and a call its usual reply."""

    answers: Mapping[str, Answer] = field(default_factory=dict)
    deviations: tuple[Deviation, ...] = ()
    latest: Moment = (-1, 0, 0)  # of its last choice. Plans that build on it choose later.
    # It has data that we made up, or combines choices that were each tried before. What breaks on
    # such a path is a warning, since the author's mocks were not written for it. A guard is not.
    is_derived: bool = False
    is_probe: bool = False  # it only tries whether an odd output breaks a later step
    is_a_repeat: bool = False  # it is listed only if it goes a new way
    repeats_a_round: bool = False  # an earlier round fails on another path, so it needs no scenario
    # For a steered field: whether a value is as wanted, and where else the field may come from.
    arrives: Callable[[js.Value], bool] | None = None
    alternatives: tuple[Deviation, ...] = ()

    @property
    def has_failure(self) -> bool:
        return any(each.is_failure for each in self.deviations)
