"""Choosing where the programs of a run with mocks start."""

from __future__ import annotations

from pathlib import Path

from lobster_nb.language.program import Program
from lobster_nb.tools.mocked.workplace import Workplace
from lobster_nb.tools.responder import Responder
from lobster_nb.tools.sandbox.read_only import ReadOnly


def workplace_for(
    responder: Responder, program: Program, root: Path, *, is_a_test: bool
) -> Workplace:
    """A fresh place for one execution.

    Testing changes nothing. So what `mock.allow` lets act for real in the cell's own run gets a
    throwaway place in exploration, replay and verification.
    """
    if responder.sandbox is None and not (is_a_test and responder.allowed):
        return ReadOnly(responder)
    from lobster_nb.tools.box.levels import ability_for

    ability = ability_for(root)
    if ability.level == "confined":
        from lobster_nb.tools.sandbox.confined import Confined

        return Confined(root, program, responder, ability)
    from lobster_nb.tools.sandbox.copied import Copied

    return Copied(root, program, responder)
