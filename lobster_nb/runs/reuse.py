"""`--from STEP`: starting with the results of an earlier run.

A result is reused only if running its step again could not be expected to give another. So the
step itself, all steps before it, the args, the `env` and the folder must be as they were.

A step that ran in a sandbox is never reused, because the new run's sandbox is fresh. Its list of
changed files is no guide: it leaves out folders, `.git`, temporary files and running processes.
"""

from __future__ import annotations

from dataclasses import replace

from lobster_nb.errors import LobsterError, RequestError
from lobster_nb.language import js
from lobster_nb.language.program import Program
from lobster_nb.language.references import Result
from lobster_nb.phrases import did_you_mean
from lobster_nb.runs.children import read_child
from lobster_nb.runs.execution import Execution, NotStarted, Snapshot
from lobster_nb.runs.options import Options
from lobster_nb.runs.run import Run, state_of
from lobster_nb.tools.mocked.mock_responder import MockResponder
from lobster_nb.tools.mocked.mocks import mock
from lobster_nb.tools.responder import Recipe

# Not `approved` or `response`: a gate is answered again.
_REUSED_FIELDS = ("id", "stdout", "json")


def reuse_results(
    program: Program, options: Options, earlier: Run, first: str
) -> tuple[Options, Snapshot]:
    """The options and the snapshot of a run that starts at the step `first`."""
    ids = program.step_ids
    if program.stages and first.isdigit():
        first = f"stage{first}"
    if first not in ids:
        raise RequestError(f"`--from` names no top-level step `{first}`.{did_you_mean(first, ids)}")
    before, kept = state_of(earlier), ids[: ids.index(first)]
    if isinstance(before, NotStarted):
        raise _refusal(first, "the last run did not start")
    changes = _changes(before, program, options, kept)
    if changes:
        raise _refusal(first, f"{changes[0]} changed since the last run")
    reusable, warning = _reusable_steps(before, options, kept)
    reused: dict[str, Result] = {}
    for name in kept:
        step = before.history.steps.get((name,))
        if step is None or (step.status == "error" and step.error is before.error):
            raise _refusal(first, f"step `{name}` did not finish in the last run")
        if options.real and before.history.ran_in_sandbox((name,)):
            raise _refusal(first, f"`{name}` ran in a sandbox, and this run is real")
        if options.real and not _was_real(before, name):
            raise _refusal(first, f"the result of `{name}` is mocked, and this run is real")
        if name in reusable:
            reused |= _results_of(before, name, options.real)
    answers = options.answers
    if not options.real:  # with real tools, each gate asks again
        answers = {**_answers_before(before, kept), **answers}
    # Forget the earlier run, or each rerun of a cell would keep all those before it alive.
    return replace(options, answers=answers, reuse=None), _snapshot_of(before, reused, warning)


def _reusable_steps(before: Execution, options: Options, kept: list[str]) -> tuple[list[str], str]:
    """The kept steps that a fresh sandbox can do without, and what to say about the others.

    Once one step runs again, those after it do too, since its result may be different.
    """
    if kept and not _has_same_sandbox(before, options):
        return [], "`--from` ran the earlier steps again, because `mock.sandbox()` changed."
    for index, name in enumerate(kept):
        if before.history.ran_in_sandbox((name,)):
            return kept[:index], (
                f"`--from` started at `{name}`, because each run gets a fresh sandbox, "
                "and later steps may need what that step left there."
            )
    return kept, ""


def _has_same_sandbox(before: Execution, options: Options) -> bool:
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


def _snapshot_of(before: Execution, reused: dict[str, Result], warning: str) -> Snapshot:
    history = before.history
    calls = [replace(each, reused=True) for each in history.exchanges if each.path[0] in reused]
    return Snapshot(
        reused=reused,
        reused_calls=calls,
        state_found=dict(history.state_found),
        is_partial=history.is_partial,
        warning=warning,
    )


def _refusal(first: str, cause: str) -> LobsterError:
    return RequestError(f"Cannot start from `{first}`: {cause}. Run the cell without `--from`.")


def _definitions(program: Program) -> dict[str, object]:
    """Each step or stage by its id, in a form that ignores layout and comments."""
    if program.workflow:
        return {step.id: step for step in program.workflow.steps}
    words = ([word.value for word in stage.words] for stage in program.stages)
    return dict(zip(program.step_ids, words, strict=True))


def _surroundings(program: Program, options: Options) -> dict[str, object]:
    """What every step depends on, by the name that a message gives it."""
    workflow = program.workflow
    found: dict[str, object] = {}
    for name, value in program.with_defaults(options.args).items():
        found[f"the arg `{name}`"] = js.stringify(value)
    found["the workflow's `env`"] = workflow and workflow.env
    found["the `cwd`"] = workflow and workflow.cwd, options.folder
    return found


def _changes(before: Execution, program: Program, options: Options, kept: list[str]) -> list[str]:
    """What has changed that the kept steps depend on."""
    old, new = _surroundings(before.program, before.options), _surroundings(program, options)
    changed = [name for name in old | new if old.get(name) != new.get(name)]
    old_steps, new_steps = _definitions(before.program), _definitions(program)
    changed += [f"step `{name}`" for name in kept if old_steps.get(name) != new_steps[name]]
    if list(old_steps)[: len(kept)] != kept:
        changed.append("the order of the steps")
    if any(getattr(new_steps[name], "workflow", "") for name in kept):
        for path, source in before.sub_workflows.items():
            if read_child(path).text != source.text:
                changed.append(source.label)
    return changed


def _was_real(before: Execution, name: str) -> bool:
    calls = before.history.under((name,))
    return before.options.real and all(each.origin == "real" for each in calls)


def _results_of(before: Execution, name: str, is_real: bool) -> dict[str, Result]:
    """The step's result, and those of its branches. Nothing, if it must run again."""
    step = before.history.steps[name,]
    if step.status == "error" and step.error:
        return {name: {"id": name, "error": True, "errorMessage": step.error.as_data}}
    pauses = (decision.pause for decision in before.history.decisions)
    was_asked = any(pause.gate == name and not pause.is_approval for pause in pauses)
    if not step.result or (is_real and was_asked):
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


def _answers_before(before: Execution, kept: list[str]) -> dict[str, js.Value]:
    """How the earlier run passed the gates among the kept steps, as `answers=` spells it."""
    answers = {}
    for pause, answer, _ in before.history.decisions:
        if before.position_of(pause) >= len(kept):
            continue
        if answer.kind == "respond":
            answers[pause.gate] = answer.response
        elif answer.kind == "approve":
            answers[pause.gate] = "approve"
    return answers
