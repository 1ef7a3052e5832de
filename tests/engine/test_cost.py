import pytest
from support.fake_tools import Engine, steps

from lobster_nb.engine.cost import Meter
from lobster_nb.engine.gates import Answer
from lobster_nb.errors import FatalError

# It costs $2.50 for the input and $1 for the output.
ANSWER = {"model": "gpt-4o", "usage": {"inputTokens": 1_000_000, "outputTokens": 100_000}}
SPEND = """run: 'echo {"model": "gpt-4o", "usage": {"prompt_tokens": 1000000}}'"""


def test_an_answer_is_charged_once_here_and_in_the_holding_workflow():
    parent = Meter({}, pytest.fail)
    meter = Meter({}, pytest.fail, parent)
    meter.count_answer(ANSWER, is_live=True)
    meter.count_output([ANSWER], from_shell=False)
    assert (meter.spent, parent.spent) == (3.5, 3.5)


def test_a_cached_answer_is_free_but_the_same_usage_from_a_script_is_not():
    meter = Meter({}, pytest.fail)
    meter.count_answer(ANSWER, is_live=False)
    meter.count_output(ANSWER, from_shell=False)
    assert meter.spent == 0
    meter.count_output(ANSWER, from_shell=True)
    assert meter.spent == 3.5


def test_a_model_with_no_price_is_free_and_warned_of_once():
    warnings = []
    meter = Meter({}, warnings.append)
    meter.count_output([ANSWER | {"model": "new"}] * 2, from_shell=True)
    assert meter.spent == 0
    assert warnings == [
        "The model `new` has no price and counts as free. Set LOBSTER_LLM_PRICING_JSON."
    ]


@pytest.mark.parametrize(("rate", "spent", "warned"), [("10", 2, 0), ("-1", 3.5, 1), ("x", 3.5, 1)])
def test_the_users_prices_count_only_if_they_are_sound(rate, spent, warned):
    warnings = []
    prices = f'{{"gpt-4o": {{"input": 1, "output": {rate}}}}}'
    meter = Meter({"LOBSTER_LLM_PRICING_JSON": prices}, warnings.append)
    meter.count_answer(ANSWER, is_live=True)
    assert (meter.spent, len(warnings)) == (spent, warned)


def test_a_run_stops_once_it_is_over_its_limit_and_not_when_it_is_at_it():
    lines = [f"id: {name}, {SPEND}" for name in "abc"]
    engine = Engine(steps(*lines, head="cost_limit: {max_usd: 2.5, action: stop}"))
    with pytest.raises(FatalError, match=r"step `b`: The run has cost \$5.0000"):
        engine.run()
    assert len(engine.tools.commands) == 2


def test_a_limit_only_warns_by_default():
    engine = Engine(steps(f"id: a, {SPEND}", "id: b, run: echo 1", head="cost_limit: {max_usd: 1}"))
    assert engine.run() == [1]
    assert set(engine.warnings) == {"The run has cost $2.5000, over its `cost_limit` of $1.00."}


def test_what_was_spent_before_a_gate_still_counts_after_it():
    lines = [f"id: a, {SPEND}, approval: true", f"id: b, {SPEND}"]
    engine = Engine(steps(*lines, head="cost_limit: {max_usd: 4, action: stop}"))
    pause = engine.run()
    with pytest.raises(FatalError, match=r"has cost \$5.0000"):
        engine.resume(pause, Answer("approve"))
