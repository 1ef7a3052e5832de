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
    project.program("./deplyo.sh", "true")
    export(run(steps(text, name="w")))
    (project.root / "deplyo.sh").unlink()
    done = cli("test", "workflows")
    assert done.returncode == 1 and WARNING in done.stdout


@pytest.mark.parametrize(
    ("text", "severity"),
    [
        ("python3 scripts/limit.py 60 python3 scripts/count.py", "error"),
        ("python3 scripts/limit.py 60 scripts/count.py", "error"),
        ("timeout 5 python3 -u -W ignore scripts/count.py", "error"),
        ("uv run scripts/count.py", "error"),
        ("true; python3 scripts/count.py | cat", "error"),
        ("bash -e elsewhere/count.sh", "warning"),
        ("python3 scripts/limit.py 60 python3 scripts/limit.py --out scripts/new.py", None),
        ("python3 -m lint scripts/count.py", None),
        ("uv run --directory other scripts/count.py", None),
        ("ssh host python3 scripts/count.py", None),
        ("cd scripts && python3 limit.py", None),
    ],
)
@pytest.mark.parametrize("is_whole_step", [False, True])
def test_a_script_behind_an_interpreter_or_a_wrapper(project, text, severity, is_whole_step):
    project.write("scripts/limit.py", "")
    for name in ("python3", "uv", "bash", "ssh"):
        mock.command(name)
    if is_whole_step:
        mock.step("a")
    findings = run(steps(text))._driver.execution.findings
    assert [each.severity for each in findings] == ([severity] if severity else [])
    assert all("count." in each.message for each in findings)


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
