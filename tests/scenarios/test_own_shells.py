"""Verifying a workflow that chooses Bash as its shell, with no sandbox."""

import pytest
from support import cli, steps

from lobster_nb import export, mock, run

BASH_ONLY = "words=(a b); [[ -n $BASH_VERSION ]] && shop $((${#words[@]}))"


@pytest.mark.parametrize("shell", ["/bin/bash", "bash"])
def test_a_step_in_bash_is_verified_and_reaches_no_real_tool(project, lobster, shell):
    project.program("./pay.sh", f"touch '{project.root}/paid'")
    mock.command("shop 2", stdout="ok")
    mock.command("./pay.sh")
    in_bash = {"run": f"{BASH_ONLY}; '{project.root}/pay.sh'", "env": {"LOBSTER_SHELL": shell}}
    export(run(steps(in_bash, "shop 2", name="w")))
    said = cli("test", "workflows", "--on", "lobster").stdout
    assert "passed, 0 failed on Lobster" in said, said
    assert not (project.root / "paid").exists()


def test_a_shell_that_comes_from_an_argument_is_verified(project, lobster):
    mock.command("shop")
    step = {"run": "shop", "env": {"LOBSTER_SHELL": "${shell}"}}
    export(run(steps(step, name="w", args={"shell": {"default": "/bin/bash"}})))
    said = cli("test", "workflows", "--on", "lobster").stdout
    assert said.startswith("2 passed, 0 failed on Lobster"), said
