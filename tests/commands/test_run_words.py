"""A flag that is misspelt or misplaced, or a workflow's bare name, never lets anything run."""

import shlex

import pytest
from support import command, steps
from support.in_process import cli


@pytest.fixture(autouse=True)
def ran(project):
    project.program("sweep", shlex.join(["touch", str(project.root / "ran")]))
    project.write("workflows/sweep.lobster", steps("sweep now"))
    return project.root / "ran"


TARGETS = ["'sweep now'", "sweep now", "exec sweep now", "workflows/sweep.lobster"]


@pytest.mark.parametrize("target", [*TARGETS, "'exec sweep now | json' --record r.yaml"])
def test_a_dry_run_in_any_position_prints_the_plan(target, ran, project):
    words = shlex.split(target)
    for index in {0, 1, len(words)}:
        for verb in (["run"], [])[: 1 if index else 2]:
            done = cli(*verb, *words[:index], "--dry-run", *words[index:])
            assert done.returncode == 0 and "sweep now" in done.stderr
    assert not ran.exists() and not (project.root / "r.yaml").exists()
    assert cli("run", *words).returncode == 0 and ran.exists()


@pytest.mark.parametrize("target", TARGETS)
def test_any_other_flag_is_refused(target, ran, shell):
    flags = ["--dryrun", "--dry_run", "--dryRun", "--DRY-RUN", "-dry-run", "—dry-run", "--dry"]
    flags += ["--dry-run=true", "'--dry-run '", "-n", "--plan", "--mock m.py", "–mocks m.py"]
    flags += ["--record --dry-run", "--mode --dry-run", "'--mocks m.py'"]
    for flag in flags:
        for line in (f"run {target} {flag}", f"run {flag} {target}"):
            assert cli(*shlex.split(line)).returncode == 2, line
            assert shell.attempt(f"%lobster {line} --real").error, line
            assert not ran.exists(), line
    for line in (f"run -- {target} --dry-run", f"run {target} -- --dry-run"):
        cli(*shlex.split(line))
        shell.attempt(f"%lobster {line}")
        assert not ran.exists(), line
    assert "Did you mean `--dry-run`?" in cli("run", *shlex.split(target), "--dryrun").stderr


def test_mocks_count_after_an_unquoted_pipeline(ran, project):
    project.write("m.py", "from lobster_nb import mock\nmock.command('sweep', stdout='mocked')")
    assert "mocked" in cli("run", "exec", "sweep", "now", "--mocks", "m.py").stdout
    assert not ran.exists()


@pytest.mark.parametrize("words", [["exec touch ran", "--dry-run"], ["exec touch ran --dry-run"]])
def test_where_lobster_drops_the_flag_and_runs_we_do_not(words, ran, lobster):
    assert "--dry-run" in (said := cli("run", *words).stderr) or "DRY RUN" in said
    assert not ran.exists()
    assert command(lobster, "run", *words).returncode == 0 and ran.exists()


def test_a_stage_and_a_program_keep_their_own_flags():
    assert "3" not in cli("run", "exec", "seq", "3", "|", "head", "--n", "2").stdout
    assert "x --dry-run" in cli("run", "echo x --dry-run").stdout


@pytest.mark.parametrize("words", [["sweep"], ["sweep.lobster"], ["--file", "sweep"]])
def test_a_bare_name_points_to_the_file(words, ran):
    done = cli("run", *words)
    assert done.returncode == 2 and "Did you mean `workflows/sweep.lobster`?" in done.stderr
    assert not ran.exists()
