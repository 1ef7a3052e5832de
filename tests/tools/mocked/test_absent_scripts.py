"""The warning for a mocked script that is not there."""

import pytest
from support import cli, steps

from lobster_nb import export, mock, run

WARNING = (
    "`./deplyo.sh` is mocked, but there is no such file, so OpenClaw will not find it. "
    "Did you mean `./deploy.sh`?"
)


def warnings_of(*texts):
    done = run(steps(*texts))
    assert done.status == "ok"
    return list(done._driver.execution.history.warnings)


@pytest.mark.parametrize("text", ["./deplyo.sh now", "true | ./deplyo.sh"])
def test_a_run_and_its_replay_name_the_nearest_file(project, text):
    project.program("./deploy.sh", "true")
    mock.command("./deplyo.sh")
    assert warnings_of(text) == [WARNING]
    export(run(steps(text, name="w")))
    assert WARNING in cli("test", "workflows").stdout


def test_a_script_that_exists_or_that_a_mocked_step_fetches_is_fine(project):
    project.program("./deploy.sh", "true")
    for name in ("./deploy.sh", "./got.sh", "curl"):
        mock.command(name)
    assert warnings_of("./deploy.sh", "curl -o got.sh a.test", "./got.sh") == []


def test_what_a_sandbox_makes_is_fine(either_level):
    either_level.program("./deploy.sh", "true")
    mock.sandbox(files={"seeded.sh": ""}, setup="echo >set-up.sh")
    names = ["./seeded.sh", "./set-up.sh", "./made.sh", "./deplyo.sh"]
    for name in names:
        mock.command(name)
    texts = ["./set-up.sh", "./seeded.sh; true", "echo >made.sh", "./made.sh", "./deplyo.sh; true"]
    assert warnings_of(*texts) == [WARNING]
