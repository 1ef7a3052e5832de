"""Mocks of gateway tools: `details=`, and the warning for a reply that lacks the wrapping."""

import json

import pandas as pd
import pytest

from lobster_nb import LobsterError, Mocks, explore, run
from lobster_nb.runs.run import Driver

pytestmark = pytest.mark.usefixtures("project")
INVOKE = "openclaw.invoke --tool sessions_list --action list"
TOOL = "tool: sessions_list, action: list"


def warnings_of(result):
    return [each.text for each in Driver.of(result).execution.findings]


def flow(condition, call=TOOL):
    return f"steps:\n- {{id: s, {call}}}\n- {{id: idle, run: echo idle, when: {condition}}}\n"


def run_with(text, tool="sessions_list", **reply):
    mocks = Mocks()
    mocks.tool(tool, **reply)
    return run(text, mocks=mocks)


def test_details_come_wrapped():
    [reply] = run_with(INVOKE, details=pd.DataFrame({"id": [7]})).output
    text = json.dumps([{"id": 7}], indent=2)
    assert reply == {"content": [{"type": "text", "text": text}], "details": [{"id": 7}]}


@pytest.mark.parametrize("other", [{"json": 1}, {"stdout": "1"}])
def test_details_go_with_no_other_reply(other):
    with pytest.raises(LobsterError, match="not both"):
        Mocks().tool("t", details={}, **other)


def test_the_details_of_llm_task_hold_the_answer():
    text = "steps: [{id: a, tool: llm-task, args: {prompt: p}}]"
    assert run_with(text, "llm-task", details={"json": {"n": 1}}).output == [{"n": 1}]
    with pytest.raises(LobsterError, match=r"mock\.llm"):
        Mocks().tool("llm-task", details={"n": 1})


@pytest.mark.parametrize(
    ("call", "value", "written", "real"),
    [
        (TOOL, {"count": 0}, "$s.json.count", "$s.json.details.count"),
        (TOOL, [{"count": 0}], "$s.json.count", "$s.json.details.0.count"),
        (f"run: {INVOKE}", {"count": 0}, "$s.json.0.count", "$s.json.0.details.count"),
    ],
)
def test_a_bare_reply_works_and_its_warning_names_a_form_that_works(call, value, written, real):
    bare = run_with(flow(f"{written} == 0", call), json=value)
    [warning] = warnings_of(bare)
    assert f"`details={json.dumps(value)}`" in warning
    assert f"write `{real}` for `{written}`" in warning
    fixed = run_with(flow(f"{real} == 0", call), details=value)
    assert bare.output == fixed.output == ["idle\n"]
    assert not warnings_of(fixed)


def test_the_right_path_into_a_bare_reply_blames_the_mock():
    [warning] = warnings_of(run_with(flow("$s.json.details.count == 0"), json={"count": 0}))
    assert warning.endswith(
        'Give the mock `details={"count": 0}` in place of `json=`. [unwrapped-mock]'
    )


@pytest.mark.parametrize("form", ["{}", "steps:\n- id: s\n  pipeline: {}"])
def test_a_stage_that_picks_fields_reads_them(form):
    [warning] = warnings_of(run_with(form.format(f"{INVOKE} | pick count"), json={"count": 0}))
    assert "put `map --unwrap details` before `pick`" in warning


@pytest.mark.parametrize(
    ("text", "value"),
    [
        (flow("$s.json.details.count == 0"), {"details": {"count": 0}}),
        (flow("$s.json != null"), {"count": 0}),
        (INVOKE, {"count": 0}),
    ],
)
def test_a_wrapped_or_unread_reply_gives_no_warning(text, value):
    assert not warnings_of(run_with(text, json=value))


def test_the_explorer_steers_a_field_of_the_details():
    report = explore(run_with(flow("$s.json.details.count > 2"), details={"count": 0}))
    assert "s gives details.count = 3" in [path.name for path in report.paths]
    assert not report.warnings
