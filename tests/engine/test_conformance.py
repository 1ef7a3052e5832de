"""Our command does what real Lobster was recorded doing. See tests/data/conformance/README.md."""

import json

import pytest
from support.conformance import CASES, FOLDER, in_a_new_process, in_this_process, play

EXPECTED = json.loads((FOLDER / "expected.json").read_text())
# A new process is slow, so only these get one: a spread of all the cases, and of those that resume.
RESUMING = [name for name, case in CASES.items() if "answers" in case]
SAMPLE = sorted({*list(CASES)[::40], *RESUMING[::12]})


def assert_as_recorded(program, name):
    seen = play(program, CASES[name])
    # As text, so that true and 1 differ.
    assert json.dumps(seen, sort_keys=True) == json.dumps(EXPECTED[name], sort_keys=True)


@pytest.mark.parametrize("name", CASES)
def test_a_case_goes_as_it_did_on_lobster(name):
    assert_as_recorded(in_this_process, name)


@pytest.mark.parametrize("name", SAMPLE)
def test_the_installed_command_does_the_same(name):
    assert_as_recorded(in_a_new_process("lobster-nb"), name)


def test_no_recording_has_lost_its_case():
    assert EXPECTED.keys() == CASES.keys()
