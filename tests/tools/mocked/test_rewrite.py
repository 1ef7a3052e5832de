import pytest
from support import steps

from lobster_nb import mock, run
from lobster_nb.language.shell.script import read_script

pytestmark = pytest.mark.usefixtures("project")


@pytest.mark.parametrize("trap", ["trap", "trap --"])
def test_a_program_in_a_trap_is_mocked(trap):
    # PATH cannot catch a full path, so only the rewrite can bring this call to the mock.
    mock.command("inbox list", stdout="mocked")
    script = f"{trap} '/no/such/folder/inbox list' EXIT; true"
    assert run(steps({"run": script})).steps["a"].stdout == "mocked"


def test_text_that_only_looked_like_arithmetic_is_noted_once():
    scan = read_script("((echo $(sort <in >out)) | cat)", is_bash=True)
    assert [command.words[0].text for command in scan.commands] == ["sort", "echo", "cat"]
    assert [word.text for word in scan.inputs] == ["in"]
    assert [word.text for _, word in scan.outputs] == ["out"]
