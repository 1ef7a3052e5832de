"""`odd-output` warns where oddness does the harm, and says what the step said."""

import pytest
from support import steps

from lobster_nb import explore, mock, run

USER = {"plan": "pro", "name": "Ann", "city": "Oslo"}
LOOKS_UP = """\
import json, subprocess, sys
user = json.load(sys.stdin)
print({"free": 0, "pro": 9}[user["plan"]])
"""
QUOTE = "it breaks when the output of `a` holds a quote"


@pytest.fixture(autouse=True)
def user(project):
    mock.command("users show", json=USER)
    yield
    mock.clear()


def report_of(script, **step):
    return explore(run(steps("users show", {"run": script, "stdin": "$a.stdout", **step})))


def odd_warnings(report):
    return [text.split(": ", 1)[1] for text in report.warnings if "odd-output" in text]


def test_a_script_that_looks_a_value_up_is_right(project, confined):
    project.write("rate.py", LOOKS_UP)
    mock.sandbox()
    assert report_of("python3 rate.py").verdict == "passed"


@pytest.mark.parametrize(
    ("line", "said"),
    [
        (
            """json.loads('{"to": "%s"}' % user["name"])""",
            "json.decoder.JSONDecodeError: Expecting",
        ),
        (
            """subprocess.run("echo '%s'" % user["name"], shell=True, check=True)""",
            "subprocess.CalledProcessError: Command",
        ),
    ],
)
def test_a_lookup_hides_no_fault_in_another_field(project, confined, line, said):
    project.write("rate.py", LOOKS_UP + line)
    mock.sandbox()
    [warning] = odd_warnings(report_of("python3 rate.py"))
    assert warning.startswith(f"{QUOTE} in `name`, `city`: Exit code 1. {said}")


@pytest.mark.parametrize(
    "script",
    [
        "test '$a.json.plan' = pro",
        """bash -c 'eval "echo $NAME"'""",
        """bash -c 'echo "{\\"to\\": \\"$NAME\\"}" | jq .to'""",
        'echo "$NAME" | xargs echo',
    ],
)
def test_data_that_becomes_code_or_json_or_arguments_is_found(script, jq):
    [warning] = odd_warnings(report_of(script, env={"NAME": "$a.json.name"}))
    assert warning.startswith(QUOTE)


def test_a_call_that_no_mock_answers_is_not_tried():
    mock.command("rates pro", json=9)
    report = report_of('rates "$PLAN"', env={"PLAN": "$a.json.plan"})
    assert not odd_warnings(report)
    assert report.not_tried == [
        "Odd output of `a` was not tried: it leads to a call that no mock answers."
    ]


def test_a_call_that_a_real_run_did_not_make_is_not_tried():
    flow = steps("uname", {"run": "echo '# Notes'; cat", "stdin": "$a.stdout"})
    report = explore(run(flow, real=True))
    assert report.verdict == "passed"
    assert "Odd output of `a` was not tried" in report.bound
