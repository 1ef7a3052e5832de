import pytest
from support import steps

from lobster_nb import mock, run

pytestmark = pytest.mark.usefixtures("project")


@pytest.mark.parametrize("trap", ["trap", "trap --"])
def test_a_program_in_a_trap_is_mocked(trap):
    # PATH cannot catch a full path, so only the rewrite can bring this call to the mock.
    mock.command("inbox list", stdout="mocked")
    script = f"{trap} '/no/such/folder/inbox list' EXIT; true"
    assert run(steps({"run": script})).steps["a"].stdout == "mocked"
