"""From a stored case or scenario to a run that is ready to start."""

from __future__ import annotations

import shlex
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

from lobster_nb.language.program import Program
from lobster_nb.runs.execution import Execution
from lobster_nb.runs.mocked import mocked_tools
from lobster_nb.runs.options import OPENCLAW_LIMITS, Limits, RunOptions, folder_inside
from lobster_nb.scenarios.format import Case, Start
from lobster_nb.tools.machine import Machine, fixed_zone
from lobster_nb.tools.mocked.mock_responder import MockResponder, Setting
from lobster_nb.tools.mocked.mocks import Mocks
from lobster_nb.tools.recorded import matchers
from lobster_nb.tools.recorded.call_format import read_entries
from lobster_nb.tools.recorded.player import Player, Rules, words_of_each
from lobster_nb.tools.responder import Guard, Key, Recipe

_KINDS_OF_GUARD = ("command", "tool", "llm", "step", "http", "guard")


def machine_of(start: Start, base: Machine | None = None) -> Machine:
    """The stored keys over the plain defaults, or over another machine."""
    machine = (base or Machine()).with_env(start.env)
    if start.clock:
        clock = datetime.fromisoformat(start.clock)
        clock = clock if clock.tzinfo else clock.replace(tzinfo=UTC)
        machine = replace(machine, clock=clock, zone=start.env.get("TZ") or fixed_zone(clock))
    return replace(
        machine,
        zone=start.zone or machine.zone,
        user=start.user or machine.user,
        host=start.host or machine.host,
        folder=start.folder or machine.folder,
        included=tuple(start.include),
    )


def recipe_of(start: Start) -> Recipe | None:
    return Recipe(start.sandbox.files, start.sandbox.setup) if start.sandbox else None


def options_of(
    start: Start, root: Path, machine: Machine, given: Limits, usual: Limits
) -> RunOptions:
    """Limits that are `given` for this test win over the stored ones, and those over the `usual`."""
    limits = usual._replace(**start.limits.model_dump(exclude_unset=True))
    return RunOptions(
        args=start.args,
        root=root,
        cwd=folder_inside(root, start.cwd),
        limits=given.over(limits),
        machine=machine,
        accepts_short_forms=False,  # the file must work as OpenClaw reads it
    )


def gate_in_file(name: str, program: Program) -> str:
    """The gates of an inline pipeline are numbers, which its export turns into steps."""
    return name if name in program.gate_ids or not name.isdigit() else f"gate{name}"


def guards_of(start: Start, program: Program) -> dict[Key, Guard]:
    """A guard is stored under its kind of mock and its words. With no kind, it is a `mock.guard`."""
    guards: dict[Key, Guard] = {}
    for text, guard in (start.guards or {}).items():
        kind, *words = shlex.split(text)
        if kind not in _KINDS_OF_GUARD:
            is_request = len(words) == 1 and "://" in words[0]
            kind, words = "http" if is_request else "guard", [kind, *words]
        if kind != "http" or len(words) == 2:
            gate = gate_in_file(guard, program) if isinstance(guard, str) else guard
            guards[kind, tuple(words)] = gate
    return guards


def player_of(
    case: Case, program: Program, given: MockResponder | None = None, *, mocks_win: bool = False
) -> Player:
    """The case's replies. The `given` mocks answer new calls, or with `mocks_win` all that they can."""
    given = given or MockResponder(Mocks(), setting=Setting(has_real_flag=False))
    guards = guards_of(case, program)
    if mocks_win:  # a mock that is given anew, with no guard, has none
        guards = {key: guards[key] for key in guards if key not in given.table} | {**given.guards}
    mocks = MockResponder(
        Mocks(), given.table, frozenset(case.allow), recipe_of(case), guards, setting=given.setting
    )
    mocks = replace(mocks, requests=given.requests)
    if mocks_win:
        mocks = replace(mocks, env=given.env, included=given.included)
    mocked = words_of_each(case.mocked)
    lasting = matchers.lasting(
        program.text,
        runs_programs=bool(case.sandbox or case.allow),
        mocked=mocked,
        mocked_steps=case.mocked_steps,
    )
    rules = Rules(lasting, "mocked", mocks_win=mocks_win)
    return Player(case.replies, rules, mocks, mocked=mocked, mocked_steps=case.mocked_steps)


def execution_of(
    case: Case,
    program: Program,
    root: Path,
    limits: Limits,
    *,
    usual: Limits = OPENCLAW_LIMITS,
    player: Player | None = None,
    machine: Machine | None = None,
) -> Execution:
    """An execution of the case that has not started, and from which a search makes its reruns."""
    options = options_of(case, root, machine_of(case, machine), limits, usual)
    answers = {gate_in_file(gate, program): response for gate, response in case.answers.items()}
    options = replace(options, answers=answers)
    responder, state = player or player_of(case, program), read_entries(case.state)
    return Execution(program, options, mocked_tools(program, options, responder, state))
