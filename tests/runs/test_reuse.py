"""`--from STEP` reuses earlier results only while they would come out the same."""

import pytest
from support import steps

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
