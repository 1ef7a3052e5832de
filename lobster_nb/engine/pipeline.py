"""Running stages: as an inline pipeline, or inside a workflow's step.

A stage takes a whole list of items and gives a whole list, so nothing is streamed. The two ways
differ at gates. Inline, `approve` and `ask` both pause the run. Inside a step only `ask` may, and
only where the step can later be entered again at the next stage.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from lobster_nb.engine import stages
from lobster_nb.engine.context import Context, Failed, Finished, Invoked, Resolved, Started
from lobster_nb.engine.gates import Answer, Pause
from lobster_nb.engine.stages.registry import Halt, Items, StageCall
from lobster_nb.errors import FatalError, LobsterError, located
from lobster_nb.language import js
from lobster_nb.language.pipeline import Stage, parse_pipeline
from lobster_nb.language.program import GATE_STAGES, Program, stage_id
from lobster_nb.language.references import Result
from lobster_nb.phrases import did_you_mean

# Lobster's limits on the input that an `ask` stage keeps while it is paused.
_MAX_HELD_ITEMS = 1000
_MAX_HELD_BYTES = 2**20


def run_stage(
    stage: Stage, items: Items, context: Context, write: Callable[[str], object] | None
) -> Items | Halt:
    """Run one stage on the items. `write` takes what `json` and `table` print."""
    context.caller.cancel.check()
    spec = stages.BUILT_IN.get(stage.name)
    if spec is None:
        advice = did_you_mean(stage.name, stages.BUILT_IN) or " To run a program, use `exec`."
        raise LobsterError(
            f"There is no stage `{stage.name}`.{advice}", as_data=f"Unknown command: {stage.name}"
        )
    outcome = spec.run(StageCall(stage, items, context, write))
    if stage.name in ("openclaw.invoke", "clawd.invoke"):
        context.testify(Invoked())
    return outcome


def run_inline(
    program: Program,
    context: Context,
    resumed: tuple[Pause, Answer] | None,
    reused: Mapping[str, Result],
    write: Callable[[str], object] | None = None,
    end: int | None = None,
) -> Items | Pause:
    """Run a program that is one pipeline, up to its end or its next gate.

    Each stage is reported as if it were a step. A gate is known by its number among the gates, from
    1. It always asks again, even if `reused` has its result. The stages from `end` on are left out.
    """
    items: Items = []
    first = 0
    if resumed:
        pause, answer = resumed
        items = pause.request["items"] if pause.is_approval else [answer.response]
        first = (pause.stage or 0) + 1
        context.inside(stage_id(first - 1)).emit(Finished({"json": items}))
    for index, stage in enumerate(program.stages[first:end], first):
        name = stage_id(index)
        here = context.inside(name)
        here.emit(Started())
        here.emit(Resolved(program.text[stage.start : stage.end], ""))
        if name in reused and stage.name not in GATE_STAGES:
            items = reused[name]["json"]
            here.emit(Finished({"json": items}, reused=True))
            continue
        try:
            outcome = run_stage(stage, items, here, write)
        except LobsterError as error:
            here.emit(Failed(located(error, program.places[name,], name)))
            raise
        if isinstance(outcome, Halt):
            gates_so_far = sum(each.name in GATE_STAGES for each in program.stages[: index + 1])
            return Pause(str(gates_so_far), outcome.request, stage=index)
        items = outcome
        here.emit(Finished({"json": items}))
    return items


@dataclass
class Asking(Exception):
    """An `ask` stage has paused its step.

    It is no `LobsterError`, so it passes through `retry` and `on_error` to the workflow's runner,
    which turns it into a `Pause`.
    """

    request: dict[str, js.Value]
    stage: int


def run_in_step(
    text: str,
    value: js.Value,
    context: Context,
    *,
    may_ask: bool = False,
    answered: tuple[int, js.Value] | None = None,
) -> Result:
    """Run a step's `pipeline:` on the value of its `stdin`, and make the step's result.

    `json` and `table` print their items and pass none on. What they printed is then the step's
    stdout, and is read back as its JSON if no items are left.
    """
    parsed = parse_pipeline(text)
    first = 0
    items: Items = []
    if answered:
        asking_stage, response = answered
        first, items = asking_stage + 1, [response]
    elif not js.is_nullish(value):
        items = js.as_items(value)
    printed: list[str] = []
    for index, stage in enumerate(parsed[first:], first):
        outcome = run_stage(stage, items, context, printed.append)
        if isinstance(outcome, Halt):
            # Only the step's own `stdin` counts towards the limits on what is held.
            _refuse_halt(stage, items if index == 0 else [], may_ask and not printed)
            raise Asking(outcome.request, index)
        items = outcome
    text = "".join(printed)
    if not items:
        return {"stdout": text, "json": js.parse_or_undefined(text)}
    if not text:
        are_lines = all(isinstance(item, str) for item in items)
        text = "\n".join(items) if are_lines else js.serialize(js.as_one(items))
    return {"stdout": text, "json": js.as_one(items)}


def _refuse_halt(stage: Stage, held: Items, may_ask: bool) -> None:
    """Raise if Lobster would not let this stage pause inside a step."""
    if stage.name == "approve":
        raise FatalError("`approve` cannot pause inside a step. Use a step with `approval:`.")
    if stage.option("emit"):
        raise FatalError("`ask --emit` cannot pause inside a step. Remove `--emit`.")
    if not may_ask:
        raise LobsterError("`ask` cannot pause in a loop or a branch, or after `json` or `table`.")
    if len(held) > _MAX_HELD_ITEMS or len(js.stringify(held).encode()) > _MAX_HELD_BYTES:
        raise LobsterError("`ask` holds at most 1,000 items or 1 MiB. Put `head` before it.")
