"""`--from STEP`: starting with the results of an earlier run."""

from __future__ import annotations

from dataclasses import replace

from lobster_nb.errors import LobsterError, RequestError
from lobster_nb.language import js
from lobster_nb.language.program import Program
from lobster_nb.language.references import Result
from lobster_nb.phrases import did_you_mean
from lobster_nb.runs.children import read_child
from lobster_nb.runs.driver import Driver
from lobster_nb.runs.execution import Execution

_REUSED_FIELDS = ("id", "stdout", "json")


def reuse_results(driver: Driver, earlier: Driver, first: str) -> None:
    now, before = driver.execution, earlier.execution
    ids = now.program.step_ids
    first = f"stage{first}" if now.program.stages and first.isdigit() else first
    if first not in ids:
        raise RequestError(f"`--from` names no top-level step `{first}`.{did_you_mean(first, ids)}")
    kept = ids[: ids.index(first)]
    if change := _what_changed(before, now, kept):
        raise _refusal(first, f"{change} changed since the last run")
    reused: dict[str, Result] = {}
    for name in kept:
        row = before.rows.get((name,))
        if row is None or (row.status == "error" and row.error is before.error):
            raise _refusal(first, f"step `{name}` did not finish in the last run")
        if now.setup.real and not _was_real(before, name):
            raise _refusal(first, f"the result of `{name}` is mocked, and this run is real")
        reused |= _results_of(before, name, now.setup.real)
    now.reused = reused
    now.journal.found.update(before.journal.found)
    now.journal.is_partial = before.journal.is_partial
    now.earlier_calls = [
        replace(each, reused=True) for each in before.journal.exchanges if each.path[0] in reused
    ]
    if not now.setup.real:
        driver.answers = {**_answers_before(before, kept), **driver.answers}


def _refusal(first: str, cause: str) -> LobsterError:
    return RequestError(f"Cannot start from `{first}`: {cause}. Run the cell without `--from`.")


def _definitions(program: Program) -> dict[str, object]:
    if program.workflow:
        return {step.id: step for step in program.workflow.steps}
    words = ([word.value for word in stage.words] for stage in program.stages)
    return dict(zip(program.step_ids, words, strict=True))


def _surroundings(execution: Execution) -> dict[str, object]:
    workflow = execution.program.workflow
    return {
        **{f"the arg `{name}`": js.stringify(value) for name, value in execution.args.items()},
        "the workflow's `env`": workflow and workflow.env,
        "the `cwd`": (workflow and workflow.cwd, execution.setup.cwd),
    }


def _what_changed(before: Execution, now: Execution, kept: list[str]) -> str | None:
    old, new = _surroundings(before), _surroundings(now)
    old_steps, new_steps = _definitions(before.program), _definitions(now.program)
    changed = [name for name in old | new if old.get(name) != new.get(name)]
    changed += [f"step `{name}`" for name in kept if old_steps.get(name) != new_steps[name]]
    if list(old_steps)[: len(kept)] != kept:
        changed.append("the order of the steps")
    if any(getattr(new_steps[name], "workflow", "") for name in kept):
        seen = before.children.seen.items()
        changed += [source.label for path, source in seen if read_child(path).text != source.text]
    return next(iter(changed), None)


def _was_real(before: Execution, name: str) -> bool:
    calls = before.journal.under((name,))
    return before.setup.real and all(each.origin == "real" for each in calls)


def _results_of(before: Execution, name: str, is_real: bool) -> dict[str, Result]:
    row = before.rows[name,]
    was_asked = any(
        each.pause.gate == name and not each.pause.is_approval for each in before.decisions
    )
    if row.status == "error" and row.error:
        return {name: {"id": name, "error": True, "errorMessage": row.error.as_data}}
    if not row.result or (is_real and was_asked):
        return {}
    rows = {
        path[-1]: each for path, each in before.rows.items() if path[:1] == (name,) == path[:-1]
    }
    step = _definitions(before.program)[name]
    branches = rows if getattr(step, "parallel", None) else {}
    return {
        step_id: {key: each.result[key] for key in _REUSED_FIELDS if key in each.result}
        for step_id, each in {**branches, name: row}.items()
        if each.result
    }


def _answers_before(before: Execution, kept: list[str]) -> dict[str, js.Value]:
    return {
        pause.gate: answer.response if answer.kind == "respond" else answer.kind
        for pause, answer, _ in before.decisions
        if answer.goes_on and before.position_of(pause) < len(kept)
    }
