"""Replaying scenarios on real Lobster.

A scenario is first replayed on our engine. It goes to Lobster only if that passed and every call
can be intercepted, so that no real tool is reached.
"""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

from lobster_nb.engine.cancel import Cancel
from lobster_nb.engine.ports import Caller
from lobster_nb.errors import BoxError, FatalError, LobsterError, UnmockedError
from lobster_nb.openclaw.installed_lobster import Lobster
from lobster_nb.runs.execution import Execution
from lobster_nb.scenarios.changed_files import by_portable_name
from lobster_nb.scenarios.lobster_commands import STEP_PATH, NoResult
from lobster_nb.scenarios.lobster_confined import play_confined, with_workflow_seeded
from lobster_nb.scenarios.lobster_shimmed import ShimmedLobster
from lobster_nb.scenarios.real_failures import RealFailures
from lobster_nb.scenarios.rehearsal import Rehearsal
from lobster_nb.scenarios.replay import (
    TIME_LIMIT_MS,
    Case,
    Observed,
    Verdict,
    judge,
    play,
    prepared,
    replay_here,
    with_warnings,
)
from lobster_nb.tools.calls import Call

# Real Lobster starts processes for each call, which can take this long on a busy machine.
_MS_FOR_A_CALL = 200
MAX_CALLS = TIME_LIMIT_MS // _MS_FOR_A_CALL


def replay_on_lobster(cases: Sequence[Case], lobster: Lobster) -> Iterator[Verdict]:
    """A verdict for each case, in order. Up to four run at once, since Lobster starts slowly."""
    cancel = Cancel()
    with ThreadPoolExecutor(min(os.cpu_count() or 1, 4)) as pool:
        try:
            yield from pool.map(lambda case: _verdict(case, lobster, cancel), cases)
        finally:
            cancel.stop(FatalError("The test was stopped."))


def _verdict(case: Case, lobster: Lobster, cancel: Cancel) -> Verdict:
    """Rehearse the case on our engine, and repeat it on Lobster if that proved safe."""
    try:
        cancel.check()
        if len(case.scenario.calls) > MAX_CALLS:
            return _too_long(case)
        with prepared(case, Rehearsal) as (rehearsed, replay):
            verdict = judge(case.scenario, replay, play(rehearsed, case.scenario))
        if verdict.result == "passed":
            rehearsal = rehearsed.tools
            assert isinstance(rehearsal, Rehearsal)
            if obstacle := next(_obstacles(case, rehearsed, rehearsal, lobster), None):
                verdict = Verdict("not verified", obstacle)
            else:
                verdict = _repeat(case, rehearsed, rehearsal, lobster, cancel)
        return with_warnings(verdict, rehearsed)
    except NoResult as error:
        return Verdict("not verified", error.message)
    except LobsterError as error:
        return Verdict("failed", str(error))


def _too_long(case: Case) -> Verdict:
    """Such a case is not tried on Lobster, but it still fails if it fails here."""
    verdict = replay_here(case)
    if verdict.result != "passed":
        return verdict
    return verdict._replace(result="not verified", detail=too_many_calls(case))


def too_many_calls(case: Case) -> str:
    calls, seconds = len(case.scenario.calls), TIME_LIMIT_MS // 1000
    return f"its {calls:,} calls would take real Lobster past the limit of {seconds} s"


def _repeat(
    case: Case, rehearsed: Execution, rehearsal: Rehearsal, lobster: Lobster, cancel: Cancel
) -> Verdict:
    """Play the case on Lobster, in a fresh place of its own."""
    cancel = cancel.after(TIME_LIMIT_MS, FatalError("Real Lobster did not finish in time."))
    if rehearsal.is_confined:
        case = with_workflow_seeded(case)
    failures = _failures(case, rehearsed, rehearsal)
    with prepared(case) as (fresh, replay):
        replay.real_commands = None
        try:
            if rehearsal.is_confined:
                observed = play_confined(case, fresh, lobster, failures, cancel)
            else:
                shimmed = ShimmedLobster(case, fresh, lobster, failures, cancel)
                observed = shimmed.play(rehearsed, rehearsal)
        except (UnmockedError, BoxError) as error:
            observed = Observed(error=error)
        finally:
            cancel.stop(InterruptedError())  # a call that was cut short is still waiting
    observed.files = by_portable_name(fresh.history.files, case.root)
    return judge(case.scenario, replay, observed)


def _failures(case: Case, rehearsed: Execution, rehearsal: Rehearsal) -> RealFailures:
    options = rehearsed.options
    caller = Caller(STEP_PATH, options.environment(), {}, options.folder, Cancel())
    return RealFailures(case.scenario.calls, rehearsal.commands, caller)


def _obstacles(
    case: Case, rehearsed: Execution, rehearsal: Rehearsal, lobster: Lobster
) -> Iterator[str]:
    """The reasons why this case cannot be faithfully repeated on Lobster."""
    yield from rehearsal.obstacles
    yield from _failures(case, rehearsed, rehearsal).obstacles(is_confined=rehearsal.is_confined)
    if any(call.failure for call in case.scenario.calls):
        yield "one of its calls could not start when it was recorded"
    if case.scenario.cwd and (rehearsal.files or rehearsal.folders - {rehearsed.options.folder}):
        yield "Lobster's command line cannot set a `cwd` apart from its own folder"
    if rehearsal.is_confined and rehearsal.responder.claims(Call("", lobster.argv)):
        yield f"Lobster itself needs `{os.path.basename(lobster.argv[0])}`, which is mocked"
