"""Running stages: as an inline pipeline, or inside a workflow's step."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from lobster_nb.engine import stages
from lobster_nb.engine.context import Context
from lobster_nb.engine.events import Failed, Finished, Resolved, Started
from lobster_nb.engine.gates import Answer, Pause
from lobster_nb.engine.stages.registry import Halt, Items, StageCall
from lobster_nb.errors import FatalError, LobsterError
from lobster_nb.language import js
from lobster_nb.language.pipeline import Stage, parse_pipeline
from lobster_nb.language.program import GATE_STAGES, Program, stage_id
from lobster_nb.language.references import Result
from lobster_nb.phrases import did_you_mean

_MAX_HELD_ITEMS = 1000
_MAX_HELD_BYTES = 2**20


def run_stage(
    stage: Stage, items: Items, context: Context, write: Callable[[str], object] | None
) -> Items | Halt:
    context.caller.cancel.check()
    spec = stages.BUILT_IN.get(stage.name)
    if spec is None:
        advice = did_you_mean(stage.name, stages.BUILT_IN) or " To run a program, use `exec`."
        raise LobsterError(
            f"There is no stage `{stage.name}`.{advice}", as_data=f"Unknown command: {stage.name}"
        )
    return spec.run(StageCall(stage, items, context, write))


def run_inline(
    program: Program,
    context: Context,
    resumed: tuple[Pause, Answer] | None,
    reused: Mapping[str, Result],
    write: Callable[[str], object] | None = None,
) -> Items | Pause:
    items: Items = []
    first = 0
    if resumed:
        pause, answer = resumed
        items = pause.request["items"] if pause.is_approval else [answer.response]
        first = (pause.stage or 0) + 1
        context.inside(stage_id(first - 1)).emit(Finished({"json": items}))
    for index, stage in enumerate(program.stages[first:], first):
        name = stage_id(index)
        here = context.inside(name)
        here.emit(Started())
        here.emit(Resolved(program.text[stage.start : stage.end], ""))
        is_reused = name in reused and stage.name not in GATE_STAGES
        try:
            outcome = reused[name]["json"] if is_reused else run_stage(stage, items, here, write)
        except LobsterError as error:
            here.emit(Failed(error.located(program.places[name,], name)))
            raise
        if isinstance(outcome, Halt):
            number = sum(each.name in GATE_STAGES for each in program.stages[: index + 1])
            return Pause(str(number), outcome.request, stage=index)
        items = outcome
        here.emit(Finished({"json": items}, is_reused))
    return items


@dataclass
class Asking(Exception):
    """An `ask` stage has paused its step."""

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
    parsed = parse_pipeline(text)
    items = [] if js.is_nullish(value) else js.as_items(value)
    first, items = (answered[0] + 1, [answered[1]]) if answered else (0, items)
    printed: list[str] = []
    for index, stage in enumerate(parsed[first:], first):
        outcome = run_stage(stage, items, context, printed.append)
        if isinstance(outcome, Halt):
            _refuse_halt(stage, items if index == 0 else [], may_ask and not printed)
            raise Asking(outcome.request, index)
        items = outcome
    text = "".join(printed)
    output = js.as_one(items) if items else js.parse_or_undefined(text)
    return {"stdout": text or _as_text(items), "json": output}


def _refuse_halt(stage: Stage, held: Items, may_ask: bool) -> None:
    if stage.name == "approve":
        raise FatalError("`approve` cannot pause inside a step. Use a step with `approval:`.")
    if stage.option("emit"):
        raise FatalError("`ask --emit` cannot pause inside a step. Remove `--emit`.")
    if not may_ask:
        raise LobsterError("`ask` cannot pause in a loop or a branch, or after `json` or `table`.")
    if len(held) > _MAX_HELD_ITEMS or len(js.stringify(held).encode()) > _MAX_HELD_BYTES:
        raise LobsterError("`ask` holds at most 1,000 items or 1 MiB. Put `head` before it.")


def _as_text(items: Items) -> str:
    if all(isinstance(item, str) for item in items):
        return "\n".join(items)
    return js.serialize(js.as_one(items))
