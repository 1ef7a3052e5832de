"""Replaying a scenario on our own engine, and judging any replay."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field, replace
from itertools import groupby
from pathlib import Path
from typing import Literal, NamedTuple

from lobster_nb.engine.gates import check_answer
from lobster_nb.engine.ports import Caller, Command
from lobster_nb.errors import BoxError, LobsterError, UnmockedError
from lobster_nb.language import js
from lobster_nb.language.program import load_program
from lobster_nb.language.source import Source
from lobster_nb.runs.execution import Execution
from lobster_nb.runs.mocked import mocked_tools
from lobster_nb.runs.options import Limits
from lobster_nb.scenarios.changed_files import Changed, by_portable_name, differs, file_differences
from lobster_nb.scenarios.format import SETTINGS, CaseCheck, OwnCheck, Scenario
from lobster_nb.scenarios.starting import machine_of, options_of, recipe_of
from lobster_nb.tools.calls import describe
from lobster_nb.tools.machine import Machine
from lobster_nb.tools.mocked.tools import MockedTools
from lobster_nb.tools.recorded.call_format import read_entries
from lobster_nb.tools.recorded.player import words_of_each
from lobster_nb.tools.recorded.replay import Replay, secrets_in
from lobster_nb.tools.recorded.wildcards import fits, tidy_json
from lobster_nb.tools.secrets import Redactor

# For one scenario, on either engine.
TIME_LIMIT_MS = 120_000


class PlacedScenario(NamedTuple):
    """A scenario with the workflow that it tests, and the working folder to run it in."""

    source: Source
    scenario: Scenario
    root: Path
    limits: Limits = Limits()  # given for this test, in place of the scenario's own
    is_from_before_machines: bool = False  # its file is of version 4 or older


class Verdict(NamedTuple):
    """How a replay went. "not verified" means that it could not be tried, and says why."""

    result: Literal["passed", "failed", "not verified"]
    detail: str = ""
    execution: Execution | None = None  # the replay on our engine, if the workflow loaded


@dataclass
class Observed:
    """What a replay did."""

    status: str = "error"
    output: js.Value = None
    gates: list[dict[str, js.Value]] = field(default_factory=list)  # each one's request
    error: LobsterError | None = None
    files: Changed = field(default_factory=dict)
    is_ours: bool = False  # Lobster does not say which step failed, and words its errors otherwise


def as_in_older_releases(root: Path) -> Machine:
    """A file of version 4 does not say what it needs of a machine, so it gets one like this computer."""
    own = {name: value for name, value in os.environ.items() if not SETTINGS.match(name)}
    return Machine.here(root, own)


@contextmanager
def prepared(
    placed: PlacedScenario,
    tools: type[MockedTools] = MockedTools,
) -> Iterator[tuple[Execution, Replay]]:
    """An execution of the workflow whose calls are served from its scenario.

    What it writes goes to a throwaway place, which is removed after the block.
    """
    scenario = placed.scenario
    replay = Replay(
        scenario.calls,
        scenario.allow,
        recipe_of(scenario),
        mocked=words_of_each(scenario.mocked),
        mocked_steps=scenario.mocked_steps,
        exact=scenario.exact,
    )
    base = as_in_older_releases(placed.root) if placed.is_from_before_machines else None
    machine = machine_of(scenario, base).with_env({**secrets_in(scenario.calls), **scenario.env})
    added = [name for name, kind in (scenario.expect.files or {}).items() if kind == "added"]
    machine = replace(machine, absent=tuple(added))
    options = options_of(scenario, placed.root, machine, placed.limits, Limits(TIME_LIMIT_MS))
    program = load_program(placed.source, None)
    open_tools = mocked_tools(program, options, replay, read_entries(scenario.state), kind=tools)
    execution = Execution(program, options, open_tools)
    replay.real_commands = execution.history.real_commands
    with closing(execution.tools):
        yield execution, replay


def play(execution: Execution, scenario: Scenario) -> Observed:
    """Start the execution, and give it the scenario's answers for as long as it pauses."""
    observed = Observed(is_ours=True)
    execution.start()
    for reply in scenario.answers:
        if execution.pause is None:
            break
        observed.gates.append(execution.pause.request)
        check_answer(execution.pause, reply.as_answer)
        execution.answer(reply.as_answer)
    observed.status, observed.error = execution.status, execution.error
    observed.output = js.plain(execution.output)
    observed.files = by_portable_name(execution.history.files, execution.options.root)
    return observed


def replay_here(placed: PlacedScenario) -> Verdict:
    """Replay a scenario on our own engine."""
    scenario = placed.scenario
    try:
        with prepared(placed) as (execution, replay):
            verdict = judge(scenario, replay, play(execution, scenario))
            if verdict.result == "passed":
                faults = "\n".join(failed_commands(execution, scenario.expect.checks))
                verdict = Verdict("failed", faults) if faults else verdict
            return with_execution(verdict, execution)
    except LobsterError as error:
        return Verdict("failed", str(error))


def with_execution(verdict: Verdict, execution: Execution) -> Verdict:
    """A failure comes with the run's hints, which may name its cause."""
    hints = [f"Hint: {text}" for text in execution.hints if verdict.result == "failed"]
    detail = execution.redactor().text("\n".join([verdict.detail, *hints]).strip())
    return verdict._replace(detail=detail, execution=execution)


def failed_commands(execution: Execution, checks: Sequence[OwnCheck | CaseCheck]) -> Iterator[str]:
    """Run the author's own commands on the files as the run left them. They are no part of it."""
    options, own = execution.options, execution.tools
    assert isinstance(own, MockedTools)
    for check in checks:
        cancel = Limits(TIME_LIMIT_MS).start_clock()
        caller = Caller(("check",), options.environment(), {}, options.folder, cancel)
        try:
            reply = own.unlogged().run_programs(Command(script=check.run), caller)
        except LobsterError as error:
            yield f"The check `{check.run}` could not be run. It may need a sandbox. {error}"
            continue
        wanted, printed = js.render(check.stdout).rstrip("\n"), reply.stdout.rstrip("\n")
        if reply.exit_code:
            yield f"The check `{check.run}` ended with exit code {reply.exit_code}.\n{reply.stderr}".strip()
        elif check.stdout is not None and not fits(tidy_json(wanted), tidy_json(printed)):
            yield differs(f"The check `{check.run}` printed something else", wanted, printed)


def judge(scenario: Scenario, replay: Replay, observed: Observed) -> Verdict:
    """Compare a replay, from either engine, with what its scenario expects."""
    if isinstance(observed.error, UnmockedError | BoxError):
        # Every other difference follows from the unexpected call.
        changes = [str(observed.error)]
    else:
        changes = list(_changes(scenario, replay, observed))
    detail = "\n".join(changes)
    return Verdict("failed", Redactor().text(detail)) if detail else Verdict("passed")


def _changes(scenario: Scenario, replay: Replay, observed: Observed) -> Iterator[str]:
    """How the calls, the gates, the result and the files differ from the scenario, each as a diff."""
    calls = scenario.calls
    # A call that was cut short when it was recorded may or may not start in a replay.
    needed = [index for index, call in enumerate(calls) if not call.unfinished]
    order = [index for index in replay.order if not calls[index].unfinished]
    made: list[int] = []
    for is_concurrent, stretch in groupby(order, lambda index: calls[index].concurrent):
        indexes = list(stretch)
        made += sorted(indexes) if is_concurrent else indexes  # those may come in any order
    if made != needed:
        lists = ("\n".join(describe(calls[i].call) for i in each) for each in (needed, made))
        yield differs("The calls differ", *lists)
    gate_texts = list(_gate_texts(scenario, observed))
    if not all(fits(*pair) for pair in gate_texts):
        lists = ("\n".join(side) for side in zip(*gate_texts, strict=True))
        yield differs("The gates differ", *lists)
    expected = scenario.expect
    before, after = f"status: {expected.status}", f"status: {observed.status}"
    # Outputs are worth comparing only once the statuses agree.
    if expected.output is not None and observed.status == expected.status:
        before, after = _comparable(expected.output), _comparable(observed.output)
    if not fits(before, after):
        yield differs("The result differs", before, after)
        if observed.error:
            yield str(observed.error)
    elif observed.error and observed.is_ours:
        error = observed.error
        if expected.step not in ("", error.step):
            yield f"Step `{expected.step}` should fail, but the run fails elsewhere: {error}"
        elif expected.error not in f"{error.message}\n{error.as_data}":
            yield f'The error should say "{expected.error}", but is: {error}'
    yield from file_differences(expected, observed.files)


def _comparable(value: js.Value) -> str:
    """JSON with sorted keys and one value a line, so that a diff shows only real changes."""
    return js.stringify(js.parse(js.stringify_sorted(value)), 2)


def _gate_texts(scenario: Scenario, observed: Observed) -> Iterator[tuple[str, str]]:
    """What the scenario expects of each gate, beside what the gate did."""
    for answer, gate in zip(scenario.answers, observed.gates, strict=False):
        yield js.to_text(js.coalesce(answer.prompt, gate["prompt"])), js.to_text(gate["prompt"])
        if answer.shows.items is not None:
            yield _comparable(answer.shows.items), _comparable(gate.get("items", []))
        if answer.shows.preview is not None:
            yield js.to_text(answer.shows.preview), js.to_text(gate.get("preview"))
    for answer in scenario.answers[len(observed.gates) :]:
        yield f"(gate {answer.gate})", "(no gate)"
