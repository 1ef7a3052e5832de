"""Replaying a scenario on our own engine, and judging any replay."""

from __future__ import annotations

import os
import shlex
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Literal, NamedTuple

from lobster_nb import files
from lobster_nb.engine.gates import check_answer
from lobster_nb.errors import BoxError, LobsterError, UnmockedError
from lobster_nb.language import js
from lobster_nb.language.program import load_program
from lobster_nb.language.source import Source
from lobster_nb.runs.execution import Execution
from lobster_nb.runs.options import Limits, RunOptions, folder_inside
from lobster_nb.scenarios.changed_files import Changed, by_portable_name, differs, file_differences
from lobster_nb.scenarios.format import SETTINGS, Scenario, read_scenarios
from lobster_nb.tools.box.box import Box
from lobster_nb.tools.calls import describe
from lobster_nb.tools.clock import Clock
from lobster_nb.tools.mocked.tools import MockedTools
from lobster_nb.tools.recorded.call_format import read_entries
from lobster_nb.tools.recorded.replay import Replay
from lobster_nb.tools.recorded.wildcards import fits
from lobster_nb.tools.responder import Recipe
from lobster_nb.tools.secrets import Redactor

# For one scenario, on either engine.
TIME_LIMIT_MS = 120_000


class Case(NamedTuple):
    """A scenario with the workflow that it tests, and the working folder to run it in."""

    source: Source
    scenario: Scenario
    root: Path


class Verdict(NamedTuple):
    """How a replay went. "not verified" means that it could not be tried, and says why."""

    result: Literal["passed", "failed", "not verified"]
    detail: str = ""
    warnings: tuple[str, ...] = ()  # of the replay on our engine
    execution: Execution | None = None  # that replay, if the workflow loaded


@dataclass
class Observed:
    """What a replay did."""

    status: str = "error"
    output: js.Value = None
    gates: list[dict[str, js.Value]] = field(default_factory=list)  # each one's request
    error: LobsterError | None = None
    files: Changed = field(default_factory=dict)


def cases_in(path: Path) -> list[Case]:
    stored = read_scenarios(path)
    source = files.read_workflow(path.parent / stored.workflow)
    root = files.working_folder(path.absolute().parent)
    return [Case(source, scenario, root) for scenario in stored.scenarios]


def _time_zone(scenario: Scenario) -> dict[str, str]:
    """In another zone the stored moment is another hour or day, so a replay takes the stored one."""
    start = scenario.start
    if start is None or start.utcoffset() in (None, start.astimezone().utcoffset()):
        return {}
    offset = f"{start:%z}"
    if offset == "+0000":
        return {"TZ": "UTC0"}
    sign = "-" if offset[0] == "+" else "+"  # POSIX counts westward
    return {"TZ": f"<{offset}>{sign}{offset[1:3]}:{offset[3:5]}"}


@contextmanager
def prepared(
    case: Case,
    tools: type[MockedTools] = MockedTools,
    *,
    replaying: type[Replay] = Replay,
    clock: type[Clock] = Clock,
) -> Iterator[tuple[Execution, Replay]]:
    """An execution of the case's workflow whose calls are served from its scenario.

    What it writes goes to a throwaway place, which is removed after the block.
    """
    scenario = case.scenario
    recipe = Recipe(scenario.sandbox.files, scenario.sandbox.setup) if scenario.sandbox else None
    mocked = [tuple(shlex.split(prefix)) for prefix in scenario.mocked]
    replay = replaying(
        scenario.calls,
        scenario.allow,
        recipe,
        mocked=mocked,
        mocked_steps=scenario.mocked_steps,
        exact=scenario.exact,
    )
    unset = dict.fromkeys(filter(SETTINGS.match, os.environ))  # None removes a variable
    options = RunOptions(
        args=scenario.args,
        root=case.root,
        cwd=folder_inside(case.root, scenario.cwd),
        limits=Limits(TIME_LIMIT_MS),
        env={**unset, **_time_zone(scenario), **replay.secrets, **scenario.env},
        accepts_short_forms=False,  # the file must work as OpenClaw reads it
    )
    state = read_entries(scenario.state)
    program = load_program(case.source, None)
    added = [name for name, kind in (scenario.expect.files or {}).items() if kind == "added"]
    box = Box(case.root, program, replay, absent=added)
    open_tools = partial(tools, box=box, responder=replay, state=state, clock=clock(scenario.start))
    execution = Execution(program, options, open_tools)
    replay.real_commands = execution.history.real_commands
    with closing(execution.tools):
        yield execution, replay


def play(execution: Execution, scenario: Scenario) -> Observed:
    """Start the execution, and give it the scenario's answers for as long as it pauses."""
    observed = Observed()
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


def replay_here(case: Case) -> Verdict:
    """Replay a case on our own engine."""
    try:
        with prepared(case) as (execution, replay):
            verdict = judge(case.scenario, replay, play(execution, case.scenario))
            return with_warnings(verdict, execution)
    except LobsterError as error:
        return Verdict("failed", str(error))


def with_warnings(verdict: Verdict, execution: Execution) -> Verdict:
    detail = execution.redactor().text(verdict.detail)
    return verdict._replace(detail=detail, execution=execution, warnings=tuple(execution.warnings))


def judge(scenario: Scenario, replay: Replay, observed: Observed) -> Verdict:
    """Compare a replay, from either engine, with what its scenario expects."""
    if isinstance(observed.error, UnmockedError | BoxError):
        # Every other difference follows from the unexpected call.
        changes = [str(observed.error)]
    else:
        changes = list(_changes(scenario, replay, observed))
    detail = Redactor().text("\n".join(changes))
    return Verdict("failed", detail) if detail else Verdict("passed")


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
