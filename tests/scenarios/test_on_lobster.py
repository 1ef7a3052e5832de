"""Playing scenarios on real Lobster, many to one Node process."""

import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from support import cli
from support.processes import eventually, is_alive

from lobster_nb import files
from lobster_nb.scenarios import lobster_process, on_lobster
from lobster_nb.scenarios.format import read_scenarios
from lobster_nb.scenarios.replay import PlacedScenario
from lobster_nb.tools.real.watchdog import members
from lobster_nb.versions import find_lobster

REFERENCE = Path(__file__).parents[2] / ".reference"
OK = {"status": "ok"}
REFUNDS = [
    {"id": "list", "run": "refunds list"},
    {"id": "review", "approval": "Pay?", "stdin": "$list.json"},
    {
        "id": "pay",
        "pipeline": "openclaw.invoke --tool bank --action pay",
        "when": "$review.approved",
    },
]
LISTED = {"command": "refunds list", "json": [1]}
PAID = {"tool": "bank", "action": "pay", "json": {"paid": 1}}
REFUND_SCENARIOS = [
    {"answers": ["approve"], "calls": [LISTED, PAID], "expect": OK | {"output": [{"paid": 1}]}},
    {"answers": ["reject"], "calls": [LISTED], "expect": {"status": "cancelled"}},
]


@pytest.fixture
def started(lobster, monkeypatch):
    """The Lobster processes that are started from now on."""
    lobster_process.close_shared_processes()
    processes, start = [], lobster_process.LobsterProcess.__init__

    def noting(self, *arguments, **options):
        processes.append(self)
        start(self, *arguments, **options)

    monkeypatch.setattr(lobster_process.LobsterProcess, "__init__", noting)
    return processes


def write(project, name, steps, scenarios):
    project.write(f"workflows/{name}.lobster", json.dumps({"steps": steps}))
    named = [{"name": f"{name} {index}", **each} for index, each in enumerate(scenarios)]
    stored = {"version": 4, "workflow": f"{name}.lobster", "scenarios": named}
    project.write(f"workflows/{name}.scenarios.yaml", json.dumps(stored))


def model_says(prompt, value):
    call = {"tool": "llm-task", "action": "invoke", "args": {"input": [], "prompt": prompt}}
    return call | {"json": {"details": {"json": value}}}


def placed_in(project, name):
    source = files.read_workflow(project.root / f"workflows/{name}.lobster")
    stored = read_scenarios(project.root / f"workflows/{name}.scenarios.yaml")
    return [PlacedScenario(source, each, project.root) for each in stored.scenarios]


def verdicts(placed):
    return list(on_lobster.replay_on_lobster(placed, find_lobster()))


def results(placed):
    return [each.result for each in verdicts(placed)]


def assert_all_pass(placed):
    assert {(each.result, each.detail) for each in verdicts(placed)} == {("passed", "")}


def said():
    return cli("test", "--on", "lobster", "workflows").stdout


def assert_passes(count, version="2026.9.16"):
    text = said()
    assert text.endswith(f"{count} passed, 0 failed on Lobster {version}\n"), text


def test_one_process_serves_many_workflows_commands_and_threads(project, started):
    for name in "abc":
        write(project, name, REFUNDS, REFUND_SCENARIOS)
    assert_passes(6)
    with ThreadPoolExecutor(3) as pool:
        found = list(pool.map(results, [placed_in(project, name) for name in "abc"]))
    assert found == [["passed", "passed"]] * 3
    assert len(started) == 1


def test_scenarios_do_not_see_each_others_state_cache_variables_or_files(either_level, started):
    steps = [
        {"id": "before", "pipeline": "state.get seen"},
        {"id": "mark", "pipeline": "exec echo yes | state.set seen"},
        {"id": "ask", "pipeline": "llm.invoke --prompt same | pick output"},
        {"id": "file", "run": 'echo "$WHO" >>log; cat log'},
        {"id": "show", "run": "show", "stdin": "$before.json $ask.json.output.data.n $file.stdout"},
    ]
    scenarios = [
        {
            "env": {"WHO": f"w{n}"},
            "sandbox": {},
            "calls": [
                model_says("same", {"n": n}),
                {"command": "show", "stdin": f" {n} w{n}\n"},
            ],
            "expect": OK | {"files": {"log": "added"}},
        }
        for n in range(6)
    ]
    write(either_level, "w", steps, scenarios)
    assert_all_pass(placed_in(either_level, "w"))
    assert len(started) == 1 and not either_level.state.exists()


def test_a_schemas_id_is_not_held_against_another_workflow(project, lobster):
    for name in "ab":
        schema = json.dumps({"$id": "answer", "required": [name]}, separators=(",", ":"))
        step = {"id": "ask", "pipeline": f"llm.invoke --prompt p --output-schema '{schema}'"}
        calls = [model_says(f"p\n\nReturn JSON matching this JSON Schema: {schema}", {name: 1})]
        write(project, name, [step], [{"calls": calls, "expect": OK}])
        assert_all_pass(placed_in(project, name))


@pytest.mark.parametrize(
    ("step", "command"),
    [
        ({"pipeline": "exec ./tool"}, "./tool"),
        ({"pipeline": "exec tool", "env": {"PATH": "."}}, "tool"),
        ({"pipeline": "exec /bin/sh -lc ./tool"}, "./tool"),
        ({"run": "./tool", "env": {"LOBSTER_SHELL": "/bin/sh"}}, "./tool"),
    ],
)
def test_a_program_is_intercepted_however_it_is_found(project, lobster, step, command):
    project.program("./tool", "echo real")
    calls = [{"command": command, "stdout": "mocked"}]
    write(project, "w", [{"id": "a", **step}], [{"calls": calls, "expect": OK}])
    assert_passes(1)


def test_a_steps_own_gateway_is_intercepted(project, lobster):
    pipeline = "openclaw.invoke --tool bank --action pay --url http://bank.invalid"
    write(project, "w", [{"id": "a", "pipeline": pipeline}], [{"calls": [PAID], "expect": OK}])
    assert_passes(1)


def test_a_scenarios_cwd_goes_with_other_folders_and_files(either_level, started):
    for name in ("one/name", "two/name"):
        either_level.write(name, name)
    either_level.write("note.txt", "got {{.}}")
    steps = [
        {"id": "a", "run": "cat name"},
        {"id": "b", "run": "cat name", "cwd": "two"},
        {"id": "c", "pipeline": "template --file note.txt", "stdin": "$a.stdout $b.stdout"},
    ]
    expect = OK | {"output": ["got one/name two/name"]}
    write(either_level, "w", steps, [{"cwd": "one", "expect": expect}])
    assert_passes(1)
    assert len(started) == 1


def test_a_steps_own_state_folder_is_not_verified(project, lobster):
    step = {"id": "a", "pipeline": "state.get k", "env": {"LOBSTER_STATE_DIR": "elsewhere"}}
    write(project, "w", [step], [{"expect": OK}])
    assert "step `a` sets LOBSTER_STATE_DIR" in said()


def use_lobster(version, monkeypatch):
    folder = REFERENCE / f"lobster-{version}/node_modules/.bin"
    if not folder.exists():
        pytest.skip(f"needs Lobster {version}")
    monkeypatch.setenv("PATH", f"{folder}{os.pathsep}{os.environ['PATH']}")


@pytest.mark.parametrize("version", ["2026.6.11", "2026.9.13"])
def test_older_lobsters_play_too(project, started, monkeypatch, version):
    use_lobster(version, monkeypatch)
    write(project, "w", REFUNDS, REFUND_SCENARIOS)
    assert_passes(2, version)
    assert len(started) == 1


def test_a_real_difference_is_reported(project, lobster, monkeypatch):
    step = {"id": "a", "pipeline": "exec --json refunds list"}
    write(project, "w", [step], [{"calls": [LISTED], "expect": OK}])
    assert_passes(1)
    use_lobster("2026.6.11", monkeypatch)  # which takes `refunds` for the value of `--json`
    assert "0 passed, 1 failed on Lobster 2026.6.11" in said()


def test_lobster_is_found_behind_a_wrapper(project, lobster):
    project.program("lobster", f'exec "{lobster}" "$@"')
    write(project, "w", REFUNDS, REFUND_SCENARIOS)
    assert_passes(2)


def test_a_scenario_that_runs_out_of_time_leaves_the_others_alone(project, started, monkeypatch):
    write(project, "quick", REFUNDS, REFUND_SCENARIOS)
    step = {"id": "a", "run": "flaky", "retry": {"max": 2, "delay_ms": 14_000}}
    calls = [{"command": "flaky", "exit_code": 1}, {"command": "flaky"}]
    write(project, "slow", [step], [{"calls": calls, "expect": OK}])
    quick = placed_in(project, "quick")
    assert results(quick) == ["passed"] * 2
    monkeypatch.setattr(on_lobster, "TIME_LIMIT_MS", 2000)
    slow, *others = verdicts([*placed_in(project, "slow"), *quick])
    assert "did not finish in time" in slow.detail
    assert [each.result for each in others] + results(quick) == ["passed"] * 4
    assert len(started) == 1 and os.listdir(started[0].folder) == ["stderr"]


def test_a_process_that_is_stuck_is_replaced(project, started, monkeypatch):
    write(project, "w", REFUNDS, REFUND_SCENARIOS)
    assert_passes(2)
    monkeypatch.setattr(lobster_process, "_LONGEST_SILENCE_SECONDS", 0.5)
    monkeypatch.setattr(started[0], "send", lambda message: None)
    assert_passes(2)
    assert not started[0].folder.exists()


@pytest.mark.linux("it looks in /proc")
def test_the_process_ends_when_python_is_killed(project, lobster):
    write(project, "w", REFUNDS, REFUND_SCENARIOS)
    # Python waits for input as it leaves, before it has tidied up.
    script = "import atexit, lobster_nb.cli as cli, lobster_nb.scenarios.on_lobster\n"
    script += "atexit.register(input); cli.main()"
    with subprocess.Popen(
        [sys.executable, "-u", "-c", script, "test", "--on", "lobster", "workflows"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        start_new_session=True,
    ) as python:
        assert b"2 passed" in python.stdout.readline()
        family = members(python.pid)
        assert any(b"lobster_player" in Path(f"/proc/{pid}/cmdline").read_bytes() for pid in family)
        python.kill()
    eventually(lambda: not any(map(is_alive, family)))
