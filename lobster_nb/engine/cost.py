"""`cost_limit`: what the LLM calls of a workflow have cost so far."""

from __future__ import annotations

import math
import threading
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property

from lobster_nb.errors import FatalError
from lobster_nb.language import js
from lobster_nb.language.workflow import CostLimit

# US dollars for a million tokens in and out: the models whose prices Lobster knows.
_PRICES = {
    "claude-haiku-3-5": (0.8, 4.0),
    "claude-opus-4-20250514": (15.0, 75.0),
    "claude-sonnet-4-5-20250514": (3.0, 15.0),
    "gemini-1.5-flash": (0.075, 0.3),
    "gemini-1.5-pro": (1.25, 5.0),
    "gpt-3.5-turbo": (0.5, 1.5),
    "gpt-4-turbo": (10.0, 30.0),
    "gpt-4o": (2.5, 10.0),
    "gpt-4o-mini": (0.15, 0.6),
}
_PRICES_VARIABLE = "LOBSTER_LLM_PRICING_JSON"


class Meter:
    """Adds up the price of the tokens that one workflow has used.

    Usage arrives in two ways. An LLM stage reports each answer as it gets it, so that an answer is
    paid for even if a later stage drops it. And each step's output is searched for items with
    `usage`, since a script may call a model by itself. An answer that is also its step's output
    arrives both ways, so `counted` remembers it and it is charged once.
    """

    def __init__(
        self, env: Mapping[str, str], warn: Callable[[str], None], parent: Meter | None = None
    ) -> None:
        self.spent = 0.0
        self.counted: list[js.Value] = []  # usage that LLM stages have accounted for
        self._env = env
        self._warn = warn
        self._parent = parent
        self._unpriced: set[str] = set()  # the models that were warned about
        self._lock = threading.Lock()  # parallel branches share the meter

    def count_answer(self, item: js.Value, *, is_live: bool) -> None:
        """Account for an LLM stage's answer here and in each holding workflow.

        An answer from the cache is not live. It is free, but is remembered all the same, so that
        `count_output` does not charge for it.
        """
        usage = js.field(item, "usage")
        if not isinstance(usage, dict):
            return
        self.counted.append(usage)
        if is_live:
            self._charge(item)
        if self._parent:
            self._parent.count_answer(item, is_live=is_live)

    def count_output(self, value: js.Value, *, from_shell: bool) -> None:
        """Any item with `usage` is a charge, unless it is an LLM stage's answer passed along."""
        for item in js.as_items(value):
            if type(item) is not dict:
                continue
            usage = item.get("usage")
            if isinstance(usage, dict) and (from_shell or usage not in self.counted):
                self._charge(item)

    def enforce(self, limit: CostLimit) -> None:
        """Stop the run or warn, as the limit says, if the cost is over it."""
        allowed, spent = js.to_number(limit.max_usd), round(self.spent, 6)
        if spent > allowed:
            message = f"The run has cost ${spent:.4f}, over its `cost_limit` of ${allowed:.2f}."
            if limit.action == "stop":
                raise FatalError(message)
            self._warn(message)

    def _charge(self, item: dict[str, js.Value]) -> None:
        model, usage = js.to_text(item.get("model")), item["usage"]
        if model not in self._prices and model not in self._unpriced:
            self._unpriced.add(model)
            self._warn(
                f"The model `{model}` has no price and counts as free. Set {_PRICES_VARIABLE}."
            )
        rate_in, rate_out = self._prices.get(model, (0, 0))
        tokens_in = _tokens(usage, ("inputTokens", "input_tokens", "prompt_tokens"))
        tokens_out = _tokens(usage, ("outputTokens", "output_tokens", "completion_tokens"))
        with self._lock:
            self.spent += (tokens_in * rate_in + tokens_out * rate_out) / 1e6

    @cached_property
    def _prices(self) -> dict[str, tuple[float, float]]:
        """The known prices and the user's. One bad entry voids the whole of the user's table."""
        table = js.parse_or_undefined(self._env.get(_PRICES_VARIABLE) or "{}")
        if isinstance(table, dict):
            custom = {
                model: (js.field(price, "input"), js.field(price, "output"))
                for model, price in table.items()
            }
            rates = [rate for pair in custom.values() for rate in pair]
            if all(js.is_number(rate) and 0 <= rate < math.inf for rate in rates):
                return _PRICES | custom
        self._warn(f"{_PRICES_VARIABLE} is ignored. It should map models to `input` and `output`.")
        return _PRICES


def _tokens(usage: Mapping[str, js.Value], names: Iterable[str]) -> int:
    """The count under the first of these names that is set. Providers name it differently."""
    count = js.to_number(js.coalesce(*map(usage.get, names)))
    return int(count) if 0 <= count < math.inf else 0
