"""The results of an earlier run, taken over by `--from` or served as mocks by `--pin`.

A result holds while making it again could not be expected to give another. So its step must ask
the same, have the same inputs (see `inputs.py`), and get the same from any mock that it met.

`--from` skips the steps, so it compares their text and that of all steps before them. `Reused` sees
to the responses at their gates. A step that ran in a sandbox is never reused, because the new run's
sandbox is fresh. Its list of changed files is no guide: it leaves out folders, `.git`, temporary
files and running processes.

`--pin` compares each call as it is made, as a replay does. So an edit also unpins the later steps
whose stdin it changes, and no others. Pins are held as a recording stores them, with secrets hidden.
A script of the author's that failed is never pinned: see `incidents.py`.
"""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from lobster_nb import files
from lobster_nb.engine.ports import Entry
from lobster_nb.errors import LobsterError, RequestError
from lobster_nb.language import js
from lobster_nb.language.program import Program
from lobster_nb.language.references import Result
from lobster_nb.language.step_tree import StepNode, StepPath
from lobster_nb.runs.children import tree_of
from lobster_nb.runs.execution import Execution, NotStarted, Question, Reused, ReusedStep, Snapshot
from lobster_nb.runs.incidents import Incident, PinPlayer, plan_to_run, without_failed_scripts
from lobster_nb.runs.inputs import Inputs, changed_inputs
from lobster_nb.runs.options import RunOptions, step_named
from lobster_nb.runs.own_scripts import StepScripts
from lobster_nb.runs.pause_files import read_pause
from lobster_nb.runs.recorded_runs import changes_since, stored_inputs
from lobster_nb.runs.run import Driver, Run
from lobster_nb.tools.calls import LLM_TOOL, Call, calls_named_by
from lobster_nb.tools.mocked.mock_responder import MockResponder
from lobster_nb.tools.mocked.mocks import Mock, chosen_mocks
from lobster_nb.tools.recorded import matchers
from lobster_nb.tools.recorded.call_format import StoredCall, read_entries, store_call
from lobster_nb.tools.recorded.player import Player, Rules
from lobster_nb.tools.recorded.recording import digest_of_input, read_recording
from lobster_nb.tools.recorded.replay import secrets_in
from lobster_nb.tools.responder import Recipe, keys_for
from lobster_nb.tools.secrets import Redactor

# Not `approved` or `response`: a gate is answered again.
_REUSED_FIELDS = ("id", "stdout", "json")
# Stages whose result does not follow from their input alone.
_KEEPS_OR_ASKS = re.compile(r"\b(state\.|diff\.last|llm|email\.triage)")


def reuse_results(
    program: Program, options: RunOptions, inputs: Inputs
) -> tuple[RunOptions, Snapshot]:
    """The options and the snapshot of a run with `--from`.

    The results all come from one run: the first of the earlier ones that can give them.
    """
    assert options.reuse
    earlier, first = options.reuse[0], step_named(program, options.reuse[1], "--from")
    refusals = []
    for run in earlier:
        try:
            return _start_from(Driver.of(run).state, program, options, inputs, first)
        except RequestError as refusal:
            refusals.append(refusal)
    raise refusals[0]


def has_new_real_results(run: Run) -> bool:
    """Whether the run got a real result itself. Reusing steps and passing gates gives none."""
    state = Driver.of(run).state
    if isinstance(state, NotStarted):
        return False
    gates = {state.step_of(decision.pause) for decision in state.history.decisions}
    if state.pause:
        gates.add(state.step_of(state.pause))
    for name in state.program.step_ids:
        step = state.history.steps.get((name,))
        if step is None or not _was_real(state, name):
            return False
        if step.reused or step.status in ("skipped", "error"):
            continue
        if name not in gates or not all(call.reused for call in state.history.under((name,))):
            return True
    return False


def _start_from(
    before: Execution | NotStarted,
    program: Program,
    options: RunOptions,
    inputs: Inputs,
    first: str,
) -> tuple[RunOptions, Snapshot]:
    kept = program.step_ids[: program.step_ids.index(first)]
    if isinstance(before, NotStarted):
        raise _refusal(first, "the last run did not start")
    changes = _changes(before, program, options, inputs, kept)
    if changes:
        raise _refusal(first, f"{changes[0]} changed since the last run")
    reusable, warnings = _reusable_steps(before, options, kept)
    steps = {}
    for name in kept:
        step = before.history.steps.get((name,))
        if step is None or (step.status == "error" and step.error is before.error):
            raise _refusal(first, f"step `{name}` did not finish in the last run")
        if options.real and before.history.ran_in_sandbox((name,)):
            raise _refusal(first, f"`{name}` ran in a sandbox, and this run is real")
        if options.real and not _was_real(before, name):
            raise _refusal(first, f"the result of `{name}` is mocked, and this run is real")
        if name in reusable:
            calls = [replace(each, reused=True) for each in before.history.under((name,))]
            steps[name] = ReusedStep(_results_of(before, name), calls, _questions_of(before, name))
    args = dict(before.reused.args) if before.reused.steps else before.args
    if program.workflow and any(step.calls for step in steps.values()):
        warnings += _arg_warnings(args, program.with_defaults(options.args), "--from")
    snapshot = Snapshot(
        reused=Reused(steps, args),
        state_found=dict(before.history.state_found),
        is_partial=before.history.is_partial,
        warnings=warnings,
    )
    answers = options.answers
    if not options.real:  # with real tools, each gate asks again
        answers = {**_answers_before(before, kept, options), **answers}
    # Forget the earlier run, or each rerun of a cell would keep all those before it alive.
    return replace(options, answers=answers, reuse=None), snapshot


def _reusable_steps(
    before: Execution, options: RunOptions, kept: list[str]
) -> tuple[list[str], list[str]]:
    """The kept steps that a fresh sandbox can do without, and what to say about the others.

    Once one step runs again, those after it do too, since its result may be different.
    """
    if kept and not _has_same_sandbox(before, options):
        return [], ["`--from` ran the earlier steps again, because `mock.sandbox()` changed."]
    for index, name in enumerate(kept):
        if before.history.ran_in_sandbox((name,)):
            return kept[:index], [
                f"`--from` started at `{name}`, because each run gets a fresh sandbox, "
                "and later steps may need what that step left there."
            ]
    return kept, []


def _has_same_sandbox(before: Execution, options: RunOptions) -> bool:
    """Whether both runs start with the same files. It is so if neither has a sandbox."""
    old = before.tools.responder.sandbox if before.tools.responder else None
    new = None if options.real or options.replay else _mocks_now(options).sandbox
    if before.options.real and new:
        # What real steps wrote is in the folder, so a sandbox that adds nothing starts with it.
        return not (new.files or new.setup)
    return old == new


def _arg_warnings(old: Mapping[str, js.Value], new: Mapping[str, js.Value], flag: str) -> list[str]:
    """Every step gets every arg as a variable, so a program may read one that no step names."""
    return [
        f"The arg `{name}` changed. The steps whose results are kept do not name it, but if a "
        f"program of theirs reads it, run the cell without `{flag}`."
        for name in changed_inputs(old, new)
        if name in old
    ]


def _mocks_now(options: RunOptions) -> MockResponder:
    return MockResponder(chosen_mocks(options.mocks)).refreshed()


def _steps_with_changed_mocks(before: Execution, options: RunOptions) -> list[StepPath]:
    """The steps in which another mock would answer now than did then."""

    def mock_for(call: Call, mocks: MockResponder) -> Mock | None:
        keys = keys_for(call, mocks.table)
        return next((mocks.table[key] for key in keys if key in mocks.table), None)

    old, new = before.tools.responder, _mocks_now(options)
    if isinstance(old, Player) and old.rules.repeats:
        old = old.mocks
    if not isinstance(old, MockResponder):
        return []
    calls = [(each.path, each.call) for each in before.history.exchanges if each.origin == "mocked"]
    if not before.options.real:  # a step that called nothing may have got a `mock.step`
        calls += [(path, Call(path[-1])) for path in before.history.steps]
    return [path for path, call in calls if mock_for(call, old) != mock_for(call, new)]


def _refusal(first: str, cause: str) -> LobsterError:
    return RequestError(f"Cannot start from `{first}`: {cause}. Run the cell without `--from`.")


def _definitions(program: Program) -> dict[str, object]:
    """Each step or stage by its id, in a form that ignores layout and comments."""
    if program.workflow:
        return {step.id: step for step in program.workflow.steps}
    words = ([word.value for word in stage.words] for stage in program.stages)
    return dict(zip(program.step_ids, words, strict=True))


def _changes(
    before: Execution, program: Program, options: RunOptions, inputs: Inputs, kept: list[str]
) -> list[str]:
    """What has changed that the kept steps depend on."""
    changed = ["the `cwd`"] if before.options.root != options.root else []
    old_steps, new_steps = _definitions(before.program), _definitions(program)
    changed += [f"step `{name}`" for name in kept if old_steps.get(name) != new_steps[name]]
    if list(old_steps)[: len(kept)] != kept:
        changed.append("the order of the steps")
    for step, now in inputs.items():
        if step in kept or step.rpartition("/")[0] in kept:
            changed += changed_inputs(before.inputs.get(step, {}), now)
    if not options.real:  # which refuses every mocked result
        paths = _steps_with_changed_mocks(before, options)
        changed += [f"the mock of `{path[-1]}`" for path in paths if path[0] in kept]
    if any(getattr(new_steps[name], "workflow", "") for name in kept):
        for path, source in before.sub_workflows.items():
            if files.read_sub_workflow(path).text != source.text:
                changed.append(source.label)
    return changed


def _was_real(before: Execution, name: str) -> bool:
    calls = before.history.under((name,))
    return before.options.real and all(each.origin == "real" for each in calls)


def _questions_of(before: Execution, name: str) -> list[Question]:
    """What the step asked. A pipeline may ask more than once."""
    exchanges = before.history.exchanges
    asked = [
        (pause, answer.response if answer.kind == "respond" else js.UNDEFINED, position)
        for pause, answer, position in before.history.decisions
    ]
    if before.pause:
        asked.append((before.pause, js.UNDEFINED, len(exchanges)))
    questions = []
    for pause, response, position in asked:
        if before.step_of(pause) == name and not pause.is_approval:
            own_calls = [each for each in exchanges[:position] if each.path[:1] == (name,)]
            questions.append(Question(replace(pause, results={}), response, len(own_calls)))
    return questions


def _results_of(before: Execution, name: str) -> dict[str, Result]:
    """The step's result, and those of its branches. Nothing, if it must run again."""
    step = before.history.steps[name,]
    if step.status == "error" and step.error:
        return {name: {"id": name, "error": True, "errorMessage": step.error.as_data}}
    if not step.result:
        return {}
    results = {}
    if getattr(_definitions(before.program)[name], "parallel", None):
        for path, branch in before.history.steps.items():
            if path[:-1] == (name,) and branch.result:
                results[path[-1]] = branch.result
    return {
        id: {key: result[key] for key in _REUSED_FIELDS if key in result}
        for id, result in (results | {name: step.result}).items()
    }


def _answers_before(before: Execution, kept: list[str], options: RunOptions) -> dict[str, js.Value]:
    """How the earlier run passed the gates among the kept steps, as `answers=` spells it.

    They end at a response that is changed now, since the later gates may ask about other things.
    """
    answers: dict[str, js.Value] = {}
    for pause, answer, _ in before.history.decisions:
        if before.position_of(pause) >= len(kept):
            break
        if answer.kind == "approve":
            answers[pause.gate] = "approve"
        elif answer.kind == "respond":
            given = {**answers, **options.answers}.get(pause.gate, answer.response)
            if not Question(pause, answer.response, 0).was_answered_with(given):
                answers.pop(pause.gate, None)  # one value cannot answer a step's two questions
                break
            answers[pause.gate] = answer.response
    return answers


class Pins(NamedTuple):
    """What a real run leaves for a mocked one."""

    calls: Sequence[StoredCall] = ()
    state: Sequence[tuple[Entry, str]] = ()  # as the real run first found it
    steps: frozenset[str] = frozenset()  # all that made a call, even if it is no longer pinned
    warnings: Sequence[str] = ()
    is_by_step: bool = False  # only each step's result is known, and not its calls
    incident: Incident | None = None

    def with_sandbox(self, mocks: MockResponder) -> MockResponder:
        """The mocks, with a sandbox if one of the author's scripts must run."""
        if self.incident and self.incident.scripts and not mocks.sandbox:
            return replace(mocks, sandbox=Recipe({}, ""))
        return mocks

    def stand_ins(self) -> dict[str, str]:
        """For the secret variables that are not set here, so that commands keep their shape."""
        secrets = secrets_in(self.calls)
        return {name: text for name, text in secrets.items() if name not in os.environ}


def pins_from(program: Program, options: RunOptions, inputs: Inputs) -> Pins:
    """The calls of a real run or of a recording, less those whose inputs have changed."""
    warnings, outdated = [], set()
    if isinstance(options.pin, Path):
        recording = read_recording(options.pin)
        calls, state, old = recording.calls, read_entries(recording.state), recording.inputs
        old_args = recording.run.args if recording.run else {}
        if calls and not old:
            warnings.append(
                f"{files.shown(options.pin)} does not list its steps' inputs, so a changed script, "
                "`cwd` or new variable is not noticed. Record it again."
            )
    else:
        before = Driver.of(options.pin).state
        if isinstance(before, NotStarted) or not before.options.real:
            raise RequestError("`--pin` needs real results. Run that cell with `--real` first.")
        redactor, calls = before.redactor(), []
        for exchange in before.history.exchanges:
            if exchange.origin == "real" and not exchange.nested:
                calls.append(StoredCall(**store_call(exchange, redactor)))
        state = {entry: redactor.text(text) for entry, text in before.history.initial_state.items()}
        old, old_args = stored_inputs(before), _digests(before.args, before.options)
        outdated = {path[-1] for path in _steps_with_changed_mocks(before, options)}
        if before.options.root != options.root:
            calls = []
    outdated |= {path.rpartition("/")[2] for path in changes_since(old, inputs)}
    kept, incident = without_failed_scripts(calls, program, options)
    kept = [call for call in kept if call.step not in outdated]
    incident.twins -= outdated
    warnings += incident.warnings
    if kept:
        args = _digests(program.with_defaults(options.args), options)
        warnings += _arg_warnings(old_args, args, "--pin")
    steps = frozenset(call.step for call in calls)
    return Pins(kept, list(state.items()), steps, warnings, incident=incident)


def from_lobsters_pause(
    path: Path, program: Program, options: RunOptions
) -> tuple[RunOptions, Pins]:
    """The args, answers and results in a `workflow_resume_*.json` of Lobster's, which is only read.

    A step that only reshapes data runs again, so that a repair of it is tested.
    """
    results, args = read_pause(path, program, options)
    tree = tree_of(program, options)
    calls, answers, unknown = [], {}, list[StepNode]()
    for node in tree.top:
        result, inside = results.get(node.name), list(node.with_descendants())
        if not isinstance(result, dict):
            unknown += inside
            continue
        if result.get("skipped"):
            continue
        # Real tools are never approved in advance, so then each approval is asked for again.
        is_approved = result.get("approved") and not options.real_steps
        if node.name in program.gate_ids and (is_approved or "response" in result):
            answers[node.name] = result.get("response", "approve")
        has_failed = result.get("error") and not options.real_steps
        if has_failed and any(StepScripts(each, options).own for each in inside):
            unknown += inside
            continue
        named = calls_named_by(node.action)
        is_reshaping = all(call.argv[:1] in (["jq"], ["echo"], ["printf"]) for call in named)
        if is_reshaping and not node.children and not _KEEPS_OR_ASKS.search(node.action.pipeline):
            continue
        fields: dict[str, js.Value] = {"stdout": js.to_text(result.get("stdout"))}
        if result.get("error"):
            fields = {"stderr": js.to_text(result.get("errorMessage")), "exit_code": 1}
        elif node.action.pipeline.strip().endswith("--unwrap json") and [
            call.tool for call in named
        ] == [LLM_TOOL]:
            fields = {"tool": LLM_TOOL, "action": named[0].action, "answer": result.get("json")}
        calls.append(StoredCall(step=node.name, **fields))
    options = replace(
        options, args={**args, **options.args}, answers={**answers, **options.answers}
    )
    incident = Incident()
    if not options.real_steps:  # in a run that is being finished, no step may only seem to be done
        plan_to_run(incident, unknown, {call.step for call in calls}, program, options)
    return options, Pins(calls, is_by_step=True, incident=incident)


def _digests(args: Mapping[str, js.Value], options: RunOptions) -> dict[str, str]:
    """The args in the form in which a recording keeps them."""
    redactor = Redactor(options.environment(), args)
    return {name: digest_of_input(name, value, redactor) for name, value in args.items()}


def pinned(pins: Pins, mocks: MockResponder) -> Player:
    """What answers from the pins first, and then from the mocks."""
    incident = pins.incident or Incident()

    def why_not(call: Call) -> str:
        if call.step in incident.scripts:
            return f"The real run did not keep the calls that step `{call.step}` made."
        if call.step in pins.steps:
            return f"Step `{call.step}` or its input changed since the real run."
        return f"The real run has no result for step `{call.step}`."

    matcher = matchers.same_tool_or_none if pins.is_by_step else matchers.same_call
    rules = Rules([matchers.in_its_step(matcher)], "pinned", whole_steps_only=True, why_not=why_not)
    # The author's own sandbox runs whatever has no mock.
    tools = () if mocks.source._sandbox else incident.tools
    player = PinPlayer(
        pins.calls, rules, pins.with_sandbox(mocks), mocked=tools, mocked_steps=incident.twins
    )
    player.incident = incident
    return player
