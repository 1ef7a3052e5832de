"""A case is its inputs: args, replies, answers, state, sandbox, guards, limits and variables.

Its scenarios hold all of those, so its paths can be found again from them, with no mocks.
"""

from __future__ import annotations

import re
import shlex
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

from lobster_nb.errors import LobsterError
from lobster_nb.language import js
from lobster_nb.language.program import Program, load_program
from lobster_nb.language.source import Source
from lobster_nb.runs.execution import Execution
from lobster_nb.runs.inputs import inputs_of
from lobster_nb.runs.options import Limits, RunOptions
from lobster_nb.runs.snapshot import Snapshot
from lobster_nb.scenarios.format import FAILED, SETTINGS, Scenario
from lobster_nb.scenarios.replay import Case, Verdict, options_of, replay_here
from lobster_nb.scenarios.varying import Draft
from lobster_nb.tools.box.box import Box
from lobster_nb.tools.clock import Clock
from lobster_nb.tools.mocked.mock_responder import MockResponder, Setting
from lobster_nb.tools.mocked.mocks import Mocks
from lobster_nb.tools.mocked.tools import MockedTools
from lobster_nb.tools.recorded.call_format import StoredCall, read_entries
from lobster_nb.tools.recorded.replay import Replay
from lobster_nb.tools.recorded.stored_replies import StoredReplies
from lobster_nb.tools.recorded.stored_yaml import Block
from lobster_nb.tools.responder import Guard, Key, Recipe

# What any machine has, or what says where this one keeps its programs. All else is the author's.
_ON_ANY_MACHINE = re.compile(
    r"PATH|HOME|USER|LOGNAME|SHELL|PWD|TERM|TZ|TMPDIR|LANG\w*|VIRTUAL_ENV|LOBSTER_NB_\w+"
    r"|(LC|LD|DYLD|XDG|SSL|CONDA|NODE|PYENV|NVM|JAVA)_\w+|PYTHON\w*"
)


def execution_of_case(
    cases: Sequence[Case], limits: Limits, given: MockResponder | None, *, mocks_win: bool = False
) -> Execution:
    """An execution, not yet started, with the inputs that these scenarios of one case share.

    `given` mocks answer the calls that are new, or with `mocks_win` all that they can.
    """
    scenarios = [case.scenario for case in cases]
    first, program = scenarios[0], load_program(cases[0].source, None)
    runs = [[call for call in each.calls if not _was_made_to_fail(call)] for each in scenarios]
    given = given or MockResponder(Mocks(), setting=Setting(has_real_flag=False))
    own = _guards_of(first, program)
    guards = {**own, **given.guards} if mocks_win else {**given.guards, **own}
    guards |= {key: given.guards[key] for key in own if given.guards.get(key) is False}
    if mocks_win:  # a mock that is given anew, with no guard, has none
        guards = {
            key: each
            for key, each in guards.items()
            if key in given.guards or key not in given.table
        }
    mocks = replace(
        given,
        source=Mocks(),
        sandbox=Recipe(first.sandbox.files, first.sandbox.setup) if first.sandbox else None,
        allowed_at_start=frozenset(first.allow),
        guards=guards,
    )
    steps = {step for each in scenarios for step in each.mocked_steps}
    replies = StoredReplies(
        runs, mocks, program.text, mocked=first.mocked, mocked_steps=steps, win=mocks_win
    )
    secrets = Replay([call for calls in runs for call in calls]).secrets
    options = replace(options_of(cases[0], secrets, limits), answers=_responses(scenarios, program))
    state = read_entries(
        {name: text for each in scenarios[::-1] for name, text in each.state.items()}
    )
    clock = Clock(next((each.start for each in scenarios if each.clock), None))
    box = Box(options.root, program, replies)
    return Execution(
        program,
        options,
        partial(MockedTools, box=box, responder=replies, state=state, clock=clock),
        Snapshot(inputs=inputs_of(program, options)),
    )


def _was_made_to_fail(call: StoredCall) -> bool:
    return call.replaces_real or FAILED["stderr"] in (call.stderr, call.stdout)


def _gate_id(name: str, program: Program) -> str:
    """The gates of an inline pipeline are numbers, which its export turns into steps."""
    return name if name in program.gate_ids or not name.isdigit() else f"gate{name}"


def _guards_of(scenario: Scenario, program: Program) -> dict[Key, Guard]:
    guards: dict[Key, Guard] = {}
    for text, guard in (scenario.guards or {}).items():
        kind, *words = shlex.split(text)
        if kind != "http" or len(words) == 2:
            guards[kind, tuple(words)] = (
                _gate_id(guard, program) if isinstance(guard, str) else guard
            )
    return guards


def _responses(scenarios: Sequence[Scenario], program: Program) -> dict[str, js.Value]:
    """The first response at each gate is the author's own."""
    answers = (
        answer for each in scenarios for answer in each.answers if answer.answer == "respond"
    )
    return {_gate_id(each.gate, program): each.response for each in reversed(list(answers))}


class Drafting:
    """Turns the drafts of one case into scenarios that pass on a clean machine.

    What was explored is the cell. A replay of a draft shows that the file does the same. It is also
    a second run of the path, so the draft gets wildcards for what does not stay the same. It runs
    without the author's variables, and those that turn out to be needed are stored.
    """

    def __init__(self, source: Source, options: RunOptions) -> None:
        self._source = source
        variables = options.environment()
        self._authors = {
            name: variables[name]
            for name in sorted(variables)
            if not (_ON_ANY_MACHINE.fullmatch(name) or SETTINGS.match(name))
        }
        self.needed: dict[str, js.Value] = {}  # as they are stored: a secret has a stand-in

    def finished(self, drafts: Sequence[tuple[Block, Execution]]) -> list[Case]:
        cases = [self._lasting(draft, explored) for draft, explored in drafts]
        for index, (draft, _) in enumerate(drafts if self.needed else ()):
            draft["env"] = {**self.needed, **draft.get("env", {})}
            cases[index] = cases[index]._replace(scenario=Scenario.model_validate(js.plain(draft)))
        return cases

    def _lasting(self, draft: Block, explored: Execution) -> Case:
        hidden = list(self._authors)
        scenario = Scenario.model_validate(js.plain(draft))
        lasting = Draft(
            draft, Case(self._source, scenario, explored.options.root, hidden=hidden), explored
        )
        own = draft.get("env", {})

        def replayed_with(names: Sequence[str], *, widens: bool = False) -> Verdict:
            stand_ins = explored.redactor().variables({name: self._authors[name] for name in names})
            if env := {**self.needed, **stand_ins, **own}:
                draft["env"] = env
            else:
                draft.pop("env", None)
            return _replayed(lasting, widens=widens)

        verdict = replayed_with([])
        if verdict.result == "failed" and (scenario.sandbox or scenario.allow):
            # Values that vary are found first, with nothing missing that could look like one.
            verdict = replayed_with(list(self._authors), widens=True)
            if verdict.result != "failed":
                names = _needed(
                    [], list(self._authors), lambda some: replayed_with(some).result != "failed"
                )
                self.needed |= explored.redactor().variables(
                    {name: self._authors[name] for name in names}
                )
                verdict = replayed_with([])
        elif verdict.result == "failed" or scenario.clock:
            verdict = replayed_with([], widens=True)
        if verdict.detail:
            raise LobsterError(f'The file differs on "{scenario.name}": {verdict.detail}')
        return lasting.case


def _replayed(draft: Draft, *, widens: bool) -> Verdict:
    verdict = replay_here(draft.case)
    # Two quick runs may read the same second, which a later one will not.
    if widens and (verdict.result == "failed" or draft.case.scenario.clock):
        with suppress(LobsterError):  # then the first verdict says what is wrong
            verdict = draft.widen()
    return verdict


def _needed(kept: list[str], names: list[str], passes: Callable[[list[str]], bool]) -> list[str]:
    """The fewest of `names` with which, beside those `kept`, the replay passes. It does with all."""
    if passes(kept):
        return []
    if len(names) <= 1:
        return names
    first, second = names[: len(names) // 2], names[len(names) // 2 :]
    from_first = _needed(kept + second, first, passes)
    return from_first + _needed(kept + from_first, second, passes)
