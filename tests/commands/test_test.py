"""`test` is never green because it left something out."""

import os

import pytest
from support import cli, command, steps

from lobster_nb import export, lint, mock, run

pytestmark = pytest.mark.usefixtures("project")


def export_one(*fields):
    return export(run(steps(*fields or ["true"], name="w")))


def exit_codes(*words):
    """Without `--strict`, and with it."""
    return cli("test", *words).returncode, cli("test", "--strict", *words).returncode


def test_a_yml_file_is_read_and_an_export_keeps_using_it():
    path = export_one()
    os.rename("workflows/w.scenarios.yaml", "workflows/w.scenarios.yml")
    export_one()
    assert sorted(os.listdir("workflows")) == ["w.lobster", "w.scenarios.yml", "w.snapshot.yaml"]
    for target in ("workflows", path, "workflows/w.scenarios.yml"):
        assert cli("test", "--strict", target).stdout == "1 passed, 0 failed\n"
    assert "1 passed" in command("pytest", "workflows", "-p", "no:cacheprovider").stdout


def test_a_workflow_with_a_broken_scenario_file_is_not_said_to_have_none(project):
    export_one()
    project.write("workflows/w.scenarios.yaml", "version: 2\n\tscenarios: []\n")
    printed = cli("test", "workflows").stdout
    assert "workflows/w.scenarios.yaml, line 2" in printed
    assert "w.lobster: nothing in w.scenarios.yaml could be replayed on it" in printed


@pytest.mark.parametrize("name", ["workflows/other.lobster", "workflows/deep/other.yaml"])
def test_a_workflow_with_no_scenarios_is_named(project, name):
    export_one()
    project.write(name, "steps:\n  - id: a\n    run: echo\n")
    project.write("workflows/settings.yaml", "colour: red\n")
    assert cli("test", "workflows").stdout == (
        f"untested {name}: it has no scenarios\n1 passed, 0 failed; 1 workflow untested\n"
    )
    assert exit_codes("workflows") == (0, 1)


def test_sub_workflows_of_a_tested_file_count_as_covered(project):
    project.write("workflows/parts/child.lobster", steps({"workflow": "leaf.lobster"}))
    project.write("workflows/parts/leaf.lobster", steps("true"))
    project.write("workflows/by-arg.lobster", steps("true"))
    text = steps(
        {"workflow": "parts/child.lobster"},
        {"workflow": "${which}.lobster"},
        args={"which": {"default": "by-arg"}},
        name="w",
    )
    export(run(text))
    said = cli("test", "workflows").stdout
    for name in ("parts/child", "parts/leaf", "by-arg"):
        assert f"workflows/{name}.lobster: only as a sub-workflow of workflows/w.lobster" in said
    assert exit_codes("workflows", "workflows/parts") == (0, 0)


@pytest.mark.parametrize("text", ["steps: [", "steps: []", "", "steps:\n  - run: no id\n"])
def test_a_file_that_does_not_load_fails(project, text):
    export_one()
    project.write("workflows/broken.lobster", text)
    done = cli("test", "workflows")
    assert done.returncode == 1
    assert "FAILED workflows/broken.lobster does not load" in done.stdout


def test_a_folder_with_nothing_tested_is_never_green(project):
    assert exit_codes("workflows") == (2, 2)
    project.write("workflows/other.lobster", steps("true"))
    done = cli("test", "workflows")
    assert done.returncode == 2
    assert "untested workflows/other.lobster" in done.stderr


@pytest.mark.parametrize("name", ["w", "new"])
def test_an_untested_export_is_named_even_beside_old_scenarios(name):
    export_one()
    export(run(steps("true", name=name)), untested=True)
    assert f"{name}.lobster: it was exported with `--untested`" in cli("test", "workflows").stdout
    assert exit_codes("workflows") == (0, 1)


@pytest.mark.parametrize("name", ["w", "child"])
def test_a_lint_error_fails_though_every_scenario_passes(project, name):
    project.write("workflows/child.lobster", steps("true"))
    fields = [{"workflow": "child.lobster", "when": False}, {"approval": True}]
    export_one(*fields)
    assert cli("test", "workflows").returncode == 0
    fields[0]["if"] = False
    if name == "child":
        fields = [{"run": "true", "if": False}]
    project.write(f"workflows/{name}.lobster", steps(*fields))
    done = cli("test", "workflows")
    assert done.returncode == 1
    assert done.stdout.count("[unknown-key]") == 1
    assert "\n2 passed" in done.stdout


def test_a_script_that_nobody_allowed_is_tested_in_a_copy(copied):
    copied.program("./job.sh", "true")
    copied.write("workflows/w.lobster", steps("./job.sh"))
    scenario = "{name: one, sandbox: {}, expect: {status: ok}}"
    text = f"version: 2\nworkflow: w.lobster\nscenarios: [{scenario}]"
    copied.write("workflows/w.scenarios.yaml", text)
    assert cli("test", "--strict", "workflows").stdout == "1 passed, 0 failed\n"


def test_a_warning_of_several_replays_is_shown_once_and_fails_only_a_strict_test():
    mock.command("list", json={"label": "x"})
    export_one("list", "echo $a.json.label", {"approval": True})
    warnings = [line for line in cli("test", "workflows").stdout.splitlines() if "pasted" in line]
    assert len(warnings) == 1
    assert warnings[0].startswith("warning: workflows/w.lobster")
    assert exit_codes("workflows") == (0, 1)


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (steps("echo abc123456"), "value of API_TOKEN"),
        (steps({"run": "true", "if": False}), "unknown-key"),
        (steps({"workflow": "at-root.lobster"}), "beside the export"),
    ],
)
def test_a_run_fails_on_what_an_export_refuses(shell, project, monkeypatch, text, reason):
    monkeypatch.setenv("API_TOKEN", "abc123456")
    project.write("at-root.lobster", steps("true"))
    shell.variables["job"] = run(text)
    tested = shell.attempt("%lobster test job")
    assert tested.error and "Nothing was exported" not in tested.text
    assert reason in tested.text
    assert reason in str(shell.attempt("%lobster export job").error)
    assert os.listdir("workflows") == []


def test_a_failed_run_fails_though_its_mock_has_been_repaired(shell):
    mock.command("job", exit_code=1)
    shell.attempt(f"%%lobster job\n{steps('job')}")
    mock.command("job", stdout="fine")
    tested = shell.attempt("%lobster test job")
    assert tested.error
    assert "The run failed" in tested.text


def test_a_run_fails_if_its_exported_text_would_play_differently(shell, project):
    project.write("w.lobster", steps("echo one"))
    text = steps({"workflow": "${which}"}, args={"which": {"default": "w.lobster"}})
    shell.run(f"%%lobster job\n{text}")
    assert "The file differs" in shell.attempt("%lobster test job").text


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        (["true", {"run": "true", "when": False}], "every step reached: b"),
        (["echo 1", "echo $a.json"], "allows no warning"),
    ],
)
def test_a_strict_test_of_a_run_fails_on_a_warning(shell, fields, reason):
    shell.run(f"%%lobster job\n{steps(*fields)}")
    shell.run("%lobster test job")
    assert reason in shell.attempt("%lobster test --strict job").text


def test_a_clean_run_passes_a_strict_test(shell):
    shell.run(f"%%lobster job\n{steps('true', {'approval': True})}")
    assert "problem" not in shell.run("%lobster test --strict job").text


def test_a_lint_warning_is_shown_by_every_test_and_fails_a_strict_one(shell, project):
    text = steps("true", args={"unused": {"default": 1}}, name="w", colour="red")
    (rule,) = {each.rule for each in lint(text) if each.severity == "warning"}
    project.write("workflows/w.lobster", text)
    for words in (["workflows", "--update"], ["workflows"]):
        assert f"[{rule}]" in cli("test", *words).stdout
        assert exit_codes(*words) == (0, 1)
    shell.run(f"%%lobster job\n{text}")
    assert f"[{rule}]" in shell.run("%lobster test job").text
    assert f"[{rule}]" in shell.attempt("%lobster test --strict job").text


@pytest.mark.parametrize("place", ["", "elsewhere/other.lobster"])
def test_a_run_is_compared_with_its_stored_scenarios(shell, place):
    shell.run(f"%%lobster job\n{steps('echo one')}")
    before = shell.run("%lobster test job")
    shell.run(f"%lobster export job {place}")
    after = shell.run("%lobster test job")
    assert "scenarios.yaml pass." in after.live_html
    assert (before.text, before.html) == (after.text, after.html)

    shell.run(f"%%lobster job\n{steps('echo two')}")
    changed = shell.attempt("%lobster test job")
    assert changed.error and "no longer passes on: straight through." in changed.text
    assert "If the change is meant, export again." in changed.text
    shell.run(f"%lobster export job {place}")
    shell.run("%lobster test job")


def test_a_test_of_a_run_says_that_its_new_data_would_change_the_export(shell):
    mock.command("list", json=[1])
    shell.run(cell := f"%%lobster job\n{steps('list')}")
    shell.run("%lobster export job")
    assert "An export would change" not in shell.run("%lobster test job").live_html
    mock.command("list", json=[2])
    shell.run(cell)
    assert "An export would change" in shell.run("%lobster test job").live_html


def test_a_run_with_no_export_is_played_on_lobster_if_that_is_asked(shell, lobster):
    shell.run("%%lobster job\nexec seq 2")
    assert "verified on Lobster" in shell.run("%lobster test job --on lobster").live_html
    shell.run("%%lobster job\ncommands.list | head --n 1 | pick description")
    assert "differs on" in str(shell.attempt("%lobster test job --on lobster").error)


def test_the_command_takes_limits(project):
    project.write("workflows/w.lobster", steps("seq 200000"))
    assert "--max-stdout-bytes" in cli("test", "workflows", "--update").stdout
    assert cli("test", "workflows", "--update", "--max-stdout-bytes", 10**7).returncode == 0
    project.write("slow/w.lobster", steps("sleep 30"))
    project.write("mocks.py", "from lobster_nb import mock\nmock.allow('sleep')")
    words = "test", "slow", "--mocks", "mocks.py", "--timeout-ms"
    assert "timed out after 50 ms" in cli(*words, 50).stdout
    assert cli(*words, 0).returncode == 2


def test_pytest_fails_on_a_lint_error_as_the_command_does(project):
    export_one()
    project.write("workflows/w.lobster", steps({"run": "true", "if": False}))
    done = command("pytest", "workflows", "-p", "no:cacheprovider")
    assert "1 failed" in done.stdout and "[unknown-key]" in done.stdout
