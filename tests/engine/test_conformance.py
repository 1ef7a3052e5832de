import json

import pytest
from conformance.runner import CASES, HERE, play

EXPECTED = json.loads((HERE / "expected.json").read_text())


@pytest.mark.parametrize("name", CASES)
def test_the_command_does_what_lobster_did(name):
    # As text, so that true and 1 differ.
    seen = play(["lobster-nb"], CASES[name])
    assert json.dumps(seen, sort_keys=True) == json.dumps(EXPECTED[name], sort_keys=True)
