"""`--from STEP` reuses earlier results only while they would come out the same."""

import pytest
from support import steps

from lobster_nb import mock

FIELDS = ('echo "$REGION"', {"run": "cat", "stdin": "$a.stdout"})


@pytest.mark.parametrize("env", [{"REGION": "south"}, {"REGION": "north", "MORE": "x"}, {}])
def test_from_is_refused_once_the_workflows_env_has_changed(shell, env):
    first = steps(*FIELDS, env={"REGION": "north"})
    shell.run(f"%%lobster job\n{first}")
    shell.run(f"%%lobster job --from b\n{first}")
    assert shell.variables["job"].output == ["north\n"]
    refused = shell.attempt(f"%%lobster job --from b\n{steps(*FIELDS, env=env)}")
    assert "`env` changed" in str(refused.error)


def test_from_is_refused_when_the_earlier_steps_changed_places(shell):
    one, two = {"id": "one", "run": "echo 1"}, {"id": "two", "run": "echo 2"}
    shell.run(f"%%lobster job\n{steps(one, two, 'echo 3')}")
    refused = shell.attempt(f"%%lobster job --from c\n{steps(two, one, 'echo 3')}")
    assert "the order of the steps changed" in str(refused.error)


# A folder is no changed file, and the last step still needs it.
IN_A_SANDBOX = steps("fetch", "mkdir out", "echo done > out/log; cat out/log")


def test_from_runs_the_steps_of_a_sandbox_again(either_level, shell):
    mock.sandbox()
    mock.allow("mkdir")
    mock.command("fetch", stdout="data")
    shell.run(f"%%lobster job\n{IN_A_SANDBOX}")
    card = shell.run(f"%%lobster job --from c\n{IN_A_SANDBOX}")
    assert shell.variables["job"].output == ["done\n"]
    assert "`--from` started at `b`" in card.text
    assert "fetch  [reused]" in card.text


def test_from_reuses_nothing_once_the_sandbox_has_changed(shell):
    body = steps("fetch", "fetch")
    mock.command("fetch", stdout="data")
    mock.sandbox(files={"in.txt": "one"})
    shell.run(f"%%lobster job\n{body}")
    assert "[reused]" in shell.run(f"%%lobster job --from b\n{body}").text
    mock.sandbox(files={"in.txt": "two"})
    text = shell.run(f"%%lobster job --from b\n{body}").text
    assert "`mock.sandbox()` changed" in text and "[reused]" not in text


def test_a_sandbox_reuses_real_results_and_sees_their_files(either_level, shell):
    body = steps("echo paid > real.txt", "cat real.txt")
    shell.run(f"%%lobster job --real\n{body}")
    mock.sandbox()
    assert "[reused]" in shell.run(f"%%lobster job --from b\n{body}").text
    assert shell.variables["job"].output == ["paid\n"]


def test_a_real_run_refuses_the_results_of_a_sandbox(either_level, shell):
    body = steps("echo 1", "echo 2")
    mock.sandbox()
    shell.run(f"%%lobster job\n{body}")
    refused = shell.attempt(f"%%lobster job --real --from b\n{body}")
    assert "`a` ran in a sandbox, and this run is real" in str(refused.error)
