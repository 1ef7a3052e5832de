"""Any input gives a result or a LobsterError."""

import pytest
from fuzz import fuzz
from fuzz_targets import TARGETS


@pytest.mark.parametrize("name", TARGETS)
def test_a_parser_gives_a_result_or_a_clear_error(project, name):
    outcomes = fuzz(name, seed=1, keep_going=lambda tried: tried < 300)
    assert outcomes["result"] and outcomes["error"]
