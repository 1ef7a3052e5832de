"""What an execution starts from, when it does not start from nothing."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from lobster_nb.engine.gates import Pause
from lobster_nb.engine.ports import Entry
from lobster_nb.language.source import Source
from lobster_nb.runs.children import ChildKey
from lobster_nb.runs.reused import Reused


@dataclass(frozen=True)
class Snapshot:
    """What an execution takes over from an earlier one. A fresh run has an empty snapshot."""

    # From a stored gate: where the run waits, and the sub-workflows that were approved with it.
    pause: Pause | None = None
    pinned: Mapping[ChildKey, Source] = field(default_factory=dict)
    # From `--from`: the results that need not be made again, and the calls that made them.
    reused: Reused = field(default_factory=Reused)
    state_found: Mapping[Entry, str | None] = field(default_factory=dict)
    is_partial: bool = False  # some earlier calls are unknown
    warnings: Sequence[str] = ()  # about what is reused, or is not
    secrets: Mapping[str, str] = field(default_factory=dict)  # names by value, from `known_in`
