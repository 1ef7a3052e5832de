"""`--from STEP`: starting with the results of an earlier run.

A result is reused only if running its step again could not be expected to give another. So the
step itself, all steps before it, the args that they name, the `env` and the folder must be as they
were. So must the responses at their gates, which `reused.py` sees to while the run goes on.

A step that ran in a sandbox is never reused, because the new run's sandbox is fresh. Its list of
changed files is no guide: it leaves out folders, `.git`, temporary files and running processes.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace

from lobster_nb import files
from lobster_nb.errors import LobsterError, RequestError
from lobster_nb.language import js
from lobster_nb.language.program import Program
from lobster_nb.language.references import Result, arg_variable
from lobster_nb.runs.execution import Execution
from lobster_nb.runs.not_started import NotStarted
from lobster_nb.runs.options import RunOptions, step_named
from lobster_nb.runs.run import Run, state_of
from lobster_nb.runs.snapshot import Question, Reused, ReusedStep, Snapshot
from lobster_nb.tools.mocked.mock_responder import MockResponder
from lobster_nb.tools.mocked.mocks import mock
from lobster_nb.tools.responder import Recipe

# Not `approved` or `response`: a gate is answered again.
_REUSED_FIELDS = ("id", "stdout", "json")


def reuse_results(
    program: Program, options: RunOptions, earlier: Sequence[Run], first: str
) -> tuple[RunOptions, Snapshot]:
    """The options and the snapshot of a run that starts at the step `first`.

    The results all come from one run: the first of `earlier` that can give them.
    """
    first = step_named(program, first, "--from")
    refusals = []
    for run in earlier:
        try:
            return _start_from(state_of(run), program, options, first)
        except RequestError as refusal:
            refusals.append(refusal)
    raise refusals[0]


def has_new_real_results(run: Run) -> bool:
    """Whether the run got a real result itself. Reusing steps and passing gates gives none."""
    state = state_of(run)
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
    before: Execution | NotStarted, program: Program, options: RunOptions, first: str
) -> tuple[RunOptions, Snapshot]:
    kept = program.step_ids[: program.step_ids.index(first)]
    if isinstance(before, NotStarted):
        raise _refusal(first, "the last run did not start")
    changes = _changes(before, program, options, kept)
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
            steps[name] = _reused_step(before, name)
    args = dict(before.reused.args) if before.reused.steps else before.args
    if program.workflow and any(step.calls for step in steps.values()):
        warnings += _doubts_about_args(args, program.with_defaults(options.args))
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
    old: Recipe | None = None
    new: Recipe | None = None
    if before.tools.responder:
        old = before.tools.responder.sandbox
    if not (options.real or options.replay):
        new = MockResponder(js.coalesce(options.mocks, mock)).refreshed().sandbox
    if before.options.real and new:
        # What real steps wrote is in the folder, so a sandbox that adds nothing starts with it.
        return not (new.files or new.setup)
    return old == new


def _doubts_about_args(old: dict[str, js.Value], new: dict[str, js.Value]) -> list[str]:
    """Every step gets every arg as a variable, so a script may read one that no step names."""
    doubts = []
    for name in _changed_args(old, new):
        if name in old:
            doubts.append(
                f"The arg `{name}` changed. The reused steps do not name it, but if a script of "
                "theirs reads it, run the cell without `--from`."
            )
    return doubts


def _changed_args(old: dict[str, js.Value], new: dict[str, js.Value]) -> list[str]:
    """The args that were changed, added or left out."""
    changed = []
    for name in old | new:
        if name not in old or name not in new or js.stringify(old[name]) != js.stringify(new[name]):
            changed.append(name)
    return changed


def _text_of(before: Execution, kept: list[str]) -> str:
    """All the text through which the kept steps can name an arg."""
    workflow = before.program.workflow
    if workflow is None or not kept:
        return ""
    steps = [step for step in workflow.steps if step.id in kept]
    parts = [workflow.env, workflow.cwd, *steps]
    if any(step.workflow for step in steps):  # a sub-workflow inherits the args' variables
        parts += [source.text for source in before.sub_workflows.values()]
    return repr(parts)


def _names_arg(text: str, name: str) -> bool:
    if f"${{{name}}}" in text or "LOBSTER_ARGS_JSON" in text:
        return True
    variable = arg_variable(name)
    return bool(variable and re.search(rf"{variable}\b", text))


def _refusal(first: str, cause: str) -> LobsterError:
    return RequestError(f"Cannot start from `{first}`: {cause}. Run the cell without `--from`.")


def _definitions(program: Program) -> dict[str, object]:
    """Each step or stage by its id, in a form that ignores layout and comments."""
    if program.workflow:
        return {step.id: step for step in program.workflow.steps}
    words = ([word.value for word in stage.words] for stage in program.stages)
    return dict(zip(program.step_ids, words, strict=True))


def _surroundings(program: Program, options: RunOptions) -> dict[str, object]:
    """What every step depends on, by the name that a message gives it."""
    workflow = program.workflow
    found: dict[str, object] = {}
    found["the workflow's `env`"] = workflow and workflow.env
    found["the `cwd`"] = workflow and workflow.cwd, options.folder
    return found


def _changes(
    before: Execution, program: Program, options: RunOptions, kept: list[str]
) -> list[str]:
    """What has changed that the kept steps depend on."""
    old, new = _surroundings(before.program, before.options), _surroundings(program, options)
    args = _changed_args(before.args, program.with_defaults(options.args))
    text = _text_of(before, kept)
    changed = [f"the arg `{name}`" for name in args if _names_arg(text, name)]
    changed += [name for name in old | new if old.get(name) != new.get(name)]
    old_steps, new_steps = _definitions(before.program), _definitions(program)
    changed += [f"step `{name}`" for name in kept if old_steps.get(name) != new_steps[name]]
    if list(old_steps)[: len(kept)] != kept:
        changed.append("the order of the steps")
    if any(getattr(new_steps[name], "workflow", "") for name in kept):
        for path, source in before.sub_workflows.items():
            if files.read_sub_workflow(path).text != source.text:
                changed.append(source.label)
    return changed


def _was_real(before: Execution, name: str) -> bool:
    calls = before.history.under((name,))
    return before.options.real and all(each.origin == "real" for each in calls)


def _reused_step(before: Execution, name: str) -> ReusedStep:
    calls = [replace(each, reused=True) for each in before.history.under((name,))]
    return ReusedStep(_results_of(before, name), calls, _questions_of(before, name))


def _questions_of(before: Execution, name: str) -> list[Question]:
    """What the step asked. A pipeline may ask more than once."""
    exchanges = before.history.exchanges
    asked = []
    for pause, answer, position in before.history.decisions:
        if answer.kind == "respond":
            asked.append((pause, answer.response, position))
        else:
            asked.append((pause, js.UNDEFINED, position))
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
                results[path[-1]] = _reusable_part(branch.result)
    results[name] = _reusable_part(step.result)
    return results


def _reusable_part(result: Result) -> Result:
    return {key: result[key] for key in _REUSED_FIELDS if key in result}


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
