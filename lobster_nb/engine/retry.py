"""`retry` and `timeout_ms`: the attempts at one step."""

from __future__ import annotations

import random
from collections.abc import Callable
from itertools import count

from lobster_nb.engine.context import Context, Effects
from lobster_nb.engine.events import Started
from lobster_nb.errors import FatalError, LobsterError
from lobster_nb.language.references import Result
from lobster_nb.language.workflow import CostLimit, Retry, Step


def attempt(
    step: Step, work: Callable[[Context], Result], context: Context, cost_limit: CostLimit
) -> Result:
    """Call `work` until it succeeds or may not be tried again, and wait between the attempts.

    A failure is final if it is fatal, if the attempts are used up, or if the attempt already did
    something that cannot be undone, such as calling a gateway tool or sending mail. Each attempt
    has the whole of `timeout_ms` to itself, so a timeout is retried like any other failure.
    """
    for number in count(1):
        context.caller.cancel.check()
        context.emit(Started(number, step.retry.max))
        effects = Effects(context.effects)
        try:
            return work(_for_attempt(step, number, context)._replace(effects=effects))
        except LobsterError as error:
            if isinstance(error, FatalError) or effects.happened or number == step.retry.max:
                raise
            context.caller.cancel.check()
            # A failed attempt may have paid for a model's answer. Do not pay for more.
            if cost_limit.action == "stop":
                context.meter.enforce(cost_limit)
        context.tools.sleep(_delay_ms(step.retry, number) / 1000, context.caller.cancel)
    raise AssertionError("count() never ends")


def _for_attempt(step: Step, number: int, context: Context) -> Context:
    """The context of one attempt, whose clock starts now."""
    cancel = context.caller.cancel
    if step.timeout_ms:
        error = LobsterError(
            f"The step took over {step.timeout_ms} ms. Raise its `timeout_ms`.",
            as_data=f"Step '{step.id}' timed out after {step.timeout_ms}ms",
        )
        cancel = cancel.after(step.timeout_ms, error)
    return context.at(cancel=cancel, attempt=number)


def _delay_ms(retry: Retry, failures: int) -> float:
    """The wait after this many failures. `max_delay_ms` does not cap a plain fixed delay."""
    delay = retry.delay_ms
    if retry.backoff == "exponential":
        # The exponent is bounded so that very many attempts cannot overflow a float.
        delay = min(delay * 2 ** min(failures - 1, 100), retry.max_delay_ms)
    if retry.jitter:
        delay = min(delay * random.uniform(0.9, 1.1), retry.max_delay_ms)
    return delay
