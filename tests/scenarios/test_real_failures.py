"""Scenarios in which a command that would really run is made to fail."""

import pytest
import yaml
from support import cli, steps

TICK = "./tick.sh"


def write(project, workflow, calls, ticks, status="ok"):
    project.program(TICK, 'echo "$N" >>ticks')
    project.write("workflows/w.lobster", workflow)
    expect = {"status": status, "files": {"ticks": "added"}, "contents": {"ticks": ticks}}
    scenario = {"name": "s", "sandbox": {}, "allow": ["tick.sh"], "calls": calls, "expect": expect}
    stored = {"version": 2, "workflow": "w.lobster", "scenarios": [scenario]}
    project.write("workflows/w.scenarios.yaml", yaml.safe_dump(stored))


def check_verified():
    said = cli("test", "workflows", "--on", "lobster").stdout
    assert said.startswith("1 passed, 0 failed on Lobster"), said


@pytest.mark.parametrize("named", [{"command": TICK}, {"shell": f"true && {TICK}"}])
def test_only_the_named_step_fails_with_its_retries(either_level, lobster, named):
    (text,) = named.values()
    retry = {"max": 2, "delay_ms": 1}
    workflow = steps(
        {"run": text, "env": {"N": "1"}},
        {"run": text, "env": {"N": "2"}, "on_error": "continue", "retry": retry},
        {"run": text, "env": {"N": "3"}},
    )
    failure = {"step": "b", **named, "exit_code": 1, "replaces_real": True}
    write(either_level, workflow, [failure, dict(failure)], "1\n3\n")
    check_verified()


def test_a_failure_can_wait_for_a_later_round(either_level, lobster):
    tick = {"id": "tick", "run": f"true; {TICK}"}
    loop = {"for_each": "$a.json", "steps": [tick]}
    failure = {"step": "tick", "shell": tick["run"], "exit_code": 1, "replaces_real": True}
    workflow = steps("echo '[1,2,3]'", loop)
    write(either_level, workflow, [failure | {"after": 2}], "\n\n", status="error")
    check_verified()
