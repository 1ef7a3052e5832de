"""A case is its inputs: args, replies, answers, state, sandbox, guards, limits and variables.

Its scenarios hold all of those, so its paths can be found again from them, with no mocks.
"""

from __future__ import annotations

import re
import shlex
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

from lobster_nb.engine.gates import PREVIEW_LENGTH, Pause
from lobster_nb.errors import LobsterError
from lobster_nb.explorer.report import Report
from lobster_nb.language import js, schema
from lobster_nb.language.program import Program, load_program
from lobster_nb.language.schema import sample_of
from lobster_nb.language.source import Source
from lobster_nb.runs.execution import Execution, Snapshot
from lobster_nb.runs.inputs import inputs_of
from lobster_nb.runs.mocked import mocked_tools
from lobster_nb.runs.options import OPENCLAW_LIMITS, Limits, RunOptions
from lobster_nb.scenarios.changed_files import portable_name
from lobster_nb.scenarios.format import FAILED, LOCATIONS, SETTINGS, Scenario
from lobster_nb.scenarios.replay import PlacedScenario, Verdict, options_of, replay_here
from lobster_nb.scenarios.varying import Draft
from lobster_nb.tools.calls import Call
from lobster_nb.tools.history import Decision
from lobster_nb.tools.mocked.mock_responder import MockResponder, Setting
from lobster_nb.tools.mocked.mocks import Mocks
from lobster_nb.tools.mocked.tools import MOCK_GATEWAY, MockedTools
from lobster_nb.tools.recorded.call_format import StoredCall, read_entries
from lobster_nb.tools.recorded.replay import Replay, StoredReplies, store_calls
from lobster_nb.tools.recorded.stored_yaml import Block
from lobster_nb.tools.responder import Guard, Key, Recipe
from lobster_nb.tools.secrets import Redactor

# What any machine has, or what says where this one keeps its programs. All else is the author's.
_ON_ANY_MACHINE = re.compile(
    r"PATH|HOME|USER|LOGNAME|SHELL|PWD|TERM|TZ|TMPDIR|LANG\w*|VIRTUAL_ENV|LOBSTER_NB_\w+"
    r"|(LC|LD|DYLD|XDG|SSL|CONDA|NODE|PYENV|NVM|JAVA)_\w+|PYTHON\w*"
)


def execution_of_case(
    cases: Sequence[PlacedScenario],
    limits: Limits,
    given: MockResponder | None,
    *,
    mocks_win: bool = False,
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
    return Execution(
        program,
        options,
        mocked_tools(program, options, replies, state),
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

    def finished(self, drafts: Sequence[tuple[Block, Execution]]) -> list[PlacedScenario]:
        cases = [self._lasting(draft, explored) for draft, explored in drafts]
        for index, (draft, _) in enumerate(drafts if self.needed else ()):
            draft["env"] = {**self.needed, **draft.get("env", {})}
            cases[index] = cases[index]._replace(scenario=Scenario.model_validate(js.plain(draft)))
        return cases

    def _lasting(self, draft: Block, explored: Execution) -> PlacedScenario:
        hidden = list(self._authors)
        scenario = Scenario.model_validate(js.plain(draft))
        lasting = Draft(
            draft,
            PlacedScenario(self._source, scenario, explored.options.root, hidden=hidden),
            explored,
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


# Writing scenarios from the paths that the explorer found.


# Settings that a scenario holds even if the workflow's text does not name them.
_KEPT_SETTINGS = re.compile(
    r"LOBSTER_(PI_)?LLM_(?!.*TOKEN)|LLM_TASK_|LOBSTER_APPROVAL_(REQ|INIT)|(GOG|LOBSTER_OPENCLAW)_BIN$"
)


def drafts_of(
    report: Report, taken: Collection[str] = (), case: str = "", lobster: str = ""
) -> Iterator[tuple[Block, Execution]]:
    """One scenario a path, with the run that it comes from. It says nothing of files yet.

    A call that fails in every round of a loop is kept for the first. `taken` has the names of
    the scenarios that a person wrote or edited, which stay beside these. The name of a case is
    part of each scenario's, so that it shows in every test id and message.
    """
    names: set[str] = set()
    for path in report.paths:
        if not path._is_stored:
            continue
        # Names must be unique, and redacting or shortening an answer can make two of them equal.
        name = base = path._execution.redactor().text(path.name)
        if case:
            name = base = f"{base} [{case}]"
        if name in taken:
            name = base = f"{base} (generated)"
        number = len(names)
        while name in names or name in taken:
            number += 1
            name = f"{base} ({number})"
        names.add(name)
        draft = Block(name=name, case=case) if case else Block(name=name)
        yield Block(draft, **_scenario_of(path._execution, report, lobster)), path._execution


def _scenario_of(execution: Execution, report: Report, lobster: str) -> Block:
    """A finished run as a scenario, with secrets redacted and empty fields left out."""
    options, redactor = execution.options, execution.redactor()
    stored = store_calls(execution.history, redactor)
    if execution.program.stages:  # its steps get other names in the export
        for call in stored["calls"]:
            if call.get("replaces_real"):
                del call["step"]
                # A run of stages ends at its failure, so that comes after all of its real commands.
                call["after"] = len(execution.history.real_commands)
    expect = Block(status=execution.status)
    if execution.status == "ok":
        expect["output"] = redactor.value(js.plain(execution.output))
    elif execution.error and execution.error.step and execution.program.workflow:
        expect["step"] = execution.error.step
    limits = zip(options.limits._asdict().items(), OPENCLAW_LIMITS, strict=True)
    cwd = str(options.folder.relative_to(options.root)) if options.folder != options.root else ""
    optional = {
        "args": redactor.variables(options.args),
        "cwd": cwd,
        "env": redactor.variables(_inherited(execution)),
        "limits": {name: limit for (name, limit), usual in limits if limit != usual},
        "lobster": lobster,
        "expect_error": report._failing_step,
    }
    scenario = Block({key: value for key, value in optional.items() if value})
    if isinstance(execution.tools, MockedTools) and execution.tools.box.has_started_a_process:
        scenario["clock"] = execution.tools.clock.start.astimezone().isoformat()
    steps = execution.program.workflow.steps if execution.program.workflow else []
    # Where a gate can be passed, having no guard is worth saying: an older file does not know.
    if report._guards or any(
        each.is_gate and (each.runs_when or each.on_error != "stop") for each in steps
    ):
        guards = sorted(report._guards.items())
        scenario["guards"] = Block(
            {redactor.text(shlex.join([kind, *words])): guard for (kind, words), guard in guards}
        )
    scenario.update(_what_really_runs(execution))
    decisions = execution.history.decisions
    if decisions:
        scenario["answers"] = [_store_decision(each, redactor) for each in decisions]
    return Block(scenario, **stored, expect=expect)


def _what_really_runs(execution: Execution) -> dict[str, js.Value]:
    """The sandbox and the allowed programs, and with either the mocks that overrule them."""
    responder, redactor = execution.tools.responder, execution.redactor()
    if responder is None:
        return {}
    prefixes = responder.prefixes if responder.sandbox or responder.allowed else ()
    steps = {path[-1] for path in (*execution.program.places, *execution.history.steps) if path}
    if execution.program.stages or responder.origin == "replayed":  # stages get other names
        steps = set()
    lists = {
        "allow": sorted(responder.allowed),
        "mocked": sorted(redactor.text(shlex.join(words)) for words in prefixes),
        "mocked_steps": sorted(step for step in steps if responder.replaces(Call(step))),
    }
    stored: dict[str, js.Value] = {key: value for key, value in lists.items() if value}
    recipe = responder.sandbox
    if recipe is not None:
        sandbox = stored["sandbox"] = {}
        if recipe.files:
            sandbox["files"] = Block()
        for name, text in recipe.files.items():
            sandbox["files"][portable_name(name, execution.options.root)] = redactor.text(text)
        if recipe.setup:
            sandbox["setup"] = redactor.text(recipe.setup)
    return stored


def _inherited(execution: Execution) -> dict[str, str]:
    """The variables of this machine that the workflow reads, which a replay elsewhere needs."""
    texts = [execution.program.text, *(source.text for source in execution.sub_workflows.values())]
    # Any `$NAME` in the text counts, except those that every shell has its own value for.
    named = set(re.findall(r"\$\{?([A-Za-z_]\w*)", "\n".join(texts))) - {"PATH", "PWD", "_"}
    inherited = {}
    for name, value in sorted(execution.options.environment().items()):
        if _KEPT_SETTINGS.match(name) or (name in named and not LOCATIONS.fullmatch(name)):
            inherited[name] = value
            if SETTINGS.match(name) and name.endswith("_URL"):
                inherited[name] = MOCK_GATEWAY  # a replay must never reach the real one
    return inherited


def _store_decision(decision: Decision, redactor: Redactor) -> dict[str, js.Value]:
    """A gate's entry in `answers`: what it asked and showed, and what was answered."""
    pause, answer, _ = decision
    stored = {"gate": pause.gate, "prompt": pause.request["prompt"], **_shown(pause)}
    stored = dict(redactor.value(stored))
    if answer.kind == "respond":
        hidden = redactor.value(answer.response, pause.gate)
        stored["response"] = _fitting(hidden, answer.response, pause.request["responseSchema"])
    else:
        stored["answer"] = answer.kind
    if answer.by:
        stored["by"] = answer.by
    return stored


def _shown(pause: Pause) -> dict[str, js.Value]:
    """What the gate showed, if a replay of the exported file would show the same."""
    items, preview = pause.request.get("items"), pause.request.get("preview")
    if items and isinstance(items, list):
        return {"shows": {"items": items}}
    # An inline gate's preview changes in export, and one that was cut may end in half a secret.
    is_stable = pause.stage is None and len(js.units(js.to_text(preview))) < PREVIEW_LENGTH
    return {"shows": {"preview": preview}} if preview and is_stable else {}


def _fitting(hidden: js.Value, real: js.Value, wanted: js.Value) -> js.Value:
    """The hidden response, with a made-up value wherever the schema would refuse a placeholder.

    Both engines check a response against its schema, which may ask for a number or a pattern. The
    scenario's calls hold the placeholder, and that matches the made-up value too.
    """
    if hidden == real or not schema.violations(wanted, hidden):
        return hidden
    if isinstance(hidden, dict) and isinstance(real, dict) and len(hidden) == len(real):
        fields = js.field(wanted, "properties")
        mended = {}
        for (key, item), real_item in zip(hidden.items(), real.values(), strict=True):
            mended[key] = _fitting(item, real_item, js.field(fields, key) or {})
        return mended
    if isinstance(hidden, list):
        each = js.field(wanted, "items") or {}
        return [_fitting(*pair, each) for pair in zip(hidden, real, strict=True)]
    for candidate in _made_up(real, wanted):
        if candidate != real and not schema.violations(wanted, candidate):
            return candidate
    return hidden


def _made_up(real: js.Value, wanted: js.Value) -> Iterator[js.Value]:
    """Values that have the real one's form, and none of its letters or digits."""
    if js.is_number(real):
        yield int("1" * len(str(int(abs(real)))))
        yield sample_of(wanted)
    elif isinstance(real, str):
        # A pattern may spell out how the value starts, as in `^sk-`.
        start = re.match(r"\^?([\w-]*)", js.to_text(js.field(wanted, "pattern")))
        kept = start[1] if start and real.startswith(start[1]) else ""
        rest = re.sub(r"\d", "1", re.sub("[A-Z]", "A", re.sub("[a-z]", "a", real[len(kept) :])))
        yield kept + rest
