"""Scenarios as people write them: names from a shared block, and commands by their start."""

import pytest
from support import steps

from lobster_nb import LobsterError
from lobster_nb.language.source import Source
from lobster_nb.scenarios.format import read_scenarios
from lobster_nb.scenarios.replay import PlacedScenario, replay_here

SHARED = """version: 2
workflow: w.lobster
shared:
  - name: usual
    calls:
      a: {command: list --all, json: [1]}
scenarios:
  - name: mine
    uses: usual
"""


def verdict(project, text, *fields):
    project.write("w.lobster", steps("list --all", *fields))
    project.write("w.scenarios.yaml", text)
    [scenario] = read_scenarios(project.root / "w.scenarios.yaml").scenarios
    path = project.root / "w.lobster"
    source = Source.of_file(path.read_text(), path, "w.lobster")
    return replay_here(PlacedScenario(source, scenario, project.root))


@pytest.mark.parametrize(
    ("call", "expect"),
    [
        ("a", "{status: ok, output: [1]}"),
        ("a fails", "{status: error}"),
        ("{like: a, stdout: '[2]'}", "{status: ok, output: [2]}"),
    ],
)
def test_a_call_by_name(project, call, expect):
    text = f"{SHARED}    calls: [{call}]\n    expect: {expect}\n"
    assert verdict(project, text).result == "passed"


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("[a]", "[b]", r"(?s)(?=.*no call `b`)(?=.*\b10\b)"),
        ("uses: usual", "uses: usul", r"(?s)(?=.*no block `usul`)(?=.*\b9\b)"),
        ("json:", "jsno:", r"(?s)(?=.*`jsno` is not a key)(?=.*\b6\b)"),
    ],
)
def test_a_slip_is_reported_where_it_is_written(project, old, new, said):
    text = f"{SHARED}    calls: [a]\n    expect: {{status: ok}}\n"
    with pytest.raises(LobsterError, match=said):
        verdict(project, text.replace(old, new))


@pytest.mark.parametrize("calls", ["{command: pay, stdin: x}", "{command: pay now}"])
@pytest.mark.parametrize(
    ("version", "extra", "result"),
    [
        (2, "", "passed"),
        (1, "", "failed"),
        (2, "generated: x0,", "failed"),
        (2, "exact: true,", "failed"),
    ],
)
def test_only_a_hand_written_scenario_may_leave_words_and_input_out(
    project, calls, version, extra, result
):
    listed = f"[{{command: list --all, stdout: x}}, {calls}]"
    scenario = f"{{name: mine, {extra} calls: {listed}, expect: {{status: ok}}}}"
    text = f"version: {version}\nworkflow: w.lobster\nscenarios: [{scenario}]"
    assert verdict(project, text, {"run": "pay now", "stdin": "$a.stdout"}).result == result


@pytest.mark.parametrize("due", ["command: pay no", "command: pay no, stdin: other"])
def test_a_miss_names_the_call_that_was_due(project, due):
    text = f"{SHARED}    calls: [a, {{{due}}}]\n    expect: {{status: ok}}\n"
    assert "due next is `pay no`" in verdict(project, text, "pay now").detail
