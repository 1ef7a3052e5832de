"""One failed run names every mock that is missing."""

import pytest

from lobster_nb import LobsterError, Mocks, run

FLOW = """
args: {one: {default: Oslo}, two: {default: Rome}}
steps:
  - {id: a, run: "weather ${one}"}
  - {id: b, run: "weather ${two}"}
  - {id: each, for_each: $b.json.days, steps: [{id: log, run: diary add}]}
  - {id: s, pipeline: "openclaw.invoke --tool sessions_list --action list"}
  - {id: save, run: "echo $a.json.wind > out.txt"}
"""


def failure(text, mocks, **options):
    with pytest.raises(LobsterError) as caught:
        run(text, mocks=mocks, **options)
    return str(caught.value)


def lines_in(message):
    return [line.strip() for line in message.splitlines() if line.startswith("    mock.")]


def test_pasting_every_line_makes_the_run_go_through():
    mocks = Mocks()
    lines = lines_in(failure(FLOW, mocks))
    assert lines[0].startswith('mock.command("weather Oslo"')
    exec("\n".join(lines), {"mock": mocks})
    assert run(FLOW, mocks=mocks).status == "ok"


def test_what_is_mocked_or_allowed_is_not_listed():
    mocks = Mocks()
    mocks.step("each", json=[])
    mocks.step("save", stdout="")
    mocks.tool("sessions_list", details={})
    mocks.allow("uname")
    flow = FLOW + "  - {id: name, run: uname}\n"
    assert [line.split('"')[1] for line in lines_in(failure(flow, mocks))] == [
        "weather Oslo",
        "weather",
    ]


def test_the_list_is_bounded():
    steps = "".join(f"  - {{id: s{n}, run: tool{n} go}}\n" for n in range(20))
    message = failure(f"steps:\n{steps}", Mocks())
    assert len(lines_in(message)) == 13
    assert "and 7 more.\n`%lobster mocks NAME`" in message


def test_a_long_call_is_not_cut_inside_a_secret():
    mocks = Mocks()
    mocks.command("login", json={"api_token": "Zq7" + "x9Kp" * 10})
    flow = f"""
steps:
  - {{id: a, run: login}}
  - {{id: b, run: "send -{"n" * 170} $a.json.api_token"}}
"""
    message = failure(flow, mocks)
    assert "is not mocked" in message
    assert "Zq7" not in message
