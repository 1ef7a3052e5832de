"""How long a workflow may wait between two gates, going by its text.

OpenClaw limits each request as a whole. Timeouts, retry delays, loop pauses and model calls take no
time when mocked, so a passing run says nothing of them. They are added up here at their worst.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from lobster_nb import defaults
from lobster_nb.engine.stages.gateway import INVOKE_STAGES
from lobster_nb.language import js
from lobster_nb.language.pipeline import Stage
from lobster_nb.language.step_tree import StepNode
from lobster_nb.language.workflow import Loop, Retry, Step
from lobster_nb.phrases import counted

_LLM_TASK_MS = 30_000  # the tool's own limit, unless its `timeoutMs` sets another
_LONGEST_TIMER_MS = 2**31 - 1
_CAUSES_SHOWN = 3

ItemCounts = Mapping[tuple[str, ...], int]  # of each loop, by its path


class Wait(NamedTuple):
    """A time, and the settings that it comes from."""

    ms: float = 0
    causes: tuple[str, ...] = ()

    def timeout_ms(self, limit: float) -> float:
        """`limit` if that is enough. Otherwise this wait, plus the usual limit for the real work."""
        if self.ms < limit:
            return limit
        needed = min(self.ms + defaults.TIMEOUT_MS, _LONGEST_TIMER_MS)
        return min(math.ceil(needed / 1000) * 1000, _LONGEST_TIMER_MS)

    def warning(self, request: str, limit: float) -> str | None:
        if self.ms < limit:
            return None
        causes = list(dict.fromkeys(self.causes))
        if len(causes) > _CAUSES_SHOWN:
            causes[_CAUSES_SHOWN:] = [f"{len(causes) - _CAUSES_SHOWN} more"]
        return (
            f"The {request} request can take {self.ms / 1000:,.10g} s ({'; '.join(causes)}), and "
            f'OpenClaw ends it after {limit / 1000:,.10g} s. It needs `"timeoutMs": '
            f"{self.timeout_ms(limit)}`."
        )


def asks_a_model(stage: Stage) -> bool:
    if stage.name == "email.triage":
        return bool(stage.option("llm"))
    return stage.name in ("llm.invoke", "llm_task.invoke")


def longest_waits(steps: Sequence[StepNode], counts: ItemCounts) -> dict[str, Wait]:
    """The worst for the `run` request, and for any `resume` request if there is an approval gate."""
    waits = {"run": _until_a_gate(steps, counts)}
    resumed = [_until_a_gate(steps[part.index + 1 :], counts) for part in steps if part.is_gate]
    if resumed:
        waits["resume"] = max(resumed)
    return waits


def _until_a_gate(steps: Sequence[StepNode], counts: ItemCounts) -> Wait:
    """A gate's own command runs before its question. A gate with a condition may be skipped."""
    waits = []
    for part in steps:
        waits.append(_wait_of(part, counts))
        step = part.action
        if isinstance(step, Step) and (step.is_gate or step.input) and step.runs_when is None:
            break
    return _total(waits)


def _total(waits: Sequence[Wait]) -> Wait:
    causes = [cause for wait in waits for cause in wait.causes]
    return Wait(sum(wait.ms for wait in waits), tuple(causes))


def _wait_of(part: StepNode, counts: ItemCounts) -> Wait:
    step, attempt = part.action, _one_attempt(part, counts)
    if not isinstance(step, Step) or step.retry.max == 1:
        return attempt
    if part.stages and part.stages[0].name in (*INVOKE_STAGES, "openclaw.agent"):
        return attempt  # such a call is never retried
    cause = f"{counted(step.retry.max, 'attempt')} at `{part.name}`"
    return Wait(attempt.ms * step.retry.max + _delays_ms(step.retry), (*attempt.causes, cause))


def _delays_ms(retry: Retry) -> float:
    """All the delays between attempts. After 100 of them they have stopped growing."""
    delays = []
    for earlier in range(min(retry.max - 1, 100)):
        delay = retry.delay_ms
        if retry.backoff == "exponential":
            delay = min(delay * 2**earlier, retry.max_delay_ms)
        if retry.jitter:
            delay = min(delay * 1.1, retry.max_delay_ms)
        delays.append(delay)
    return sum(delays) + delays[-1] * (retry.max - 1 - len(delays))


def _one_attempt(part: StepNode, counts: ItemCounts) -> Wait:
    step = part.action
    inner = [_wait_of(child, counts) for child in part.children]
    inner += [_stage_wait(stage, part.name) for stage in part.stages]
    if not isinstance(step, Step):
        return _total(inner)
    timeouts = [step.timeout_ms]
    if step.parallel:
        timeouts.append(step.parallel.timeout_ms)
    if any(timeouts):
        return Wait(min(filter(None, timeouts)), (f"the `timeout_ms` of `{part.name}`",))
    if step.parallel:
        return max(inner)
    if step.loop:
        # With no run to go by, take the fewest items that make the loop pause.
        count = counts.get(part.path, step.loop.batch_size + 1)
        return _loop_wait(step.loop, part.name, _total(inner), count)
    return _total(inner)


def _loop_wait(loop: Loop, name: str, body: Wait, count: int) -> Wait:
    pauses_ms = max(count - 1, 0) // loop.batch_size * loop.pause_ms
    if not (pauses_ms or body.ms * count):
        return Wait()
    cause = f"{counted(count, 'item')} in `{name}`"
    if pauses_ms:
        cause = f"the `pause_ms` of `{name}`, with {counted(count, 'item')}"
    return Wait(body.ms * count + pauses_ms, (*body.causes, cause))


def _stage_wait(stage: Stage, name: str) -> Wait:
    if stage.name == "openclaw.agent":
        seconds = js.to_text(stage.option("timeout"))
        if seconds.isdecimal():
            return Wait(float(seconds) * 1000, (f"the agent's `--timeout` in `{name}`",))
    if asks_a_model(stage):
        return Wait(_LLM_TASK_MS, (f"the model call in `{name}`",))
    if stage.name in INVOKE_STAGES and stage.option("tool") == "llm-task":
        args = js.parse_or_undefined(js.to_text(stage.option("args-json")))
        own = js.field(args, "timeoutMs")
        if not isinstance(own, int | float) or own <= 0:
            own = _LLM_TASK_MS
        return Wait(own, (f"the `llm-task` call in `{name}`",))
    return Wait()
