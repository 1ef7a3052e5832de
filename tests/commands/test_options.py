"""Every magic option and command flag of release 0.1.0 still has its effect.

Each is tried rather than looked up, so the parsers are free to change. Only a word or two of each
output is compared, so the wording is free too.
"""

import json
import shlex

import pytest
from support import steps
from support.in_process import cli

import lobster_nb

ECHO = steps('echo "$LOBSTER_ARG_X"', args={"x": {"default": "plain"}}, name="echo")
GATED = steps({"approval": "Go?"}, "echo passed", name="gated")
ASKING = steps(
    {"input": {"prompt": "?", "responseSchema": {}}}, {"run": "cat", "stdin": "$a.response"}
)
FIXABLE = "steps:\n- id: a\n  run: echo\n  timeoutMs: 5\n"
CONFIG = {"agents": {"list": [{"id": "ops"}]}}

# Words that mean the same after `%lobster` and `lobster-nb`, and a part of what they print.
SHARED = [
    ("run echo.lobster", "plain"),
    ('run --file echo.lobster --args-json \'{"x":"given"}\'', "given"),
    ("pending", "No gates"),
    ("lint fixable.lobster", "timeoutMs"),
    ("lint --format text fixable.lobster", "fixable.lobster:4"),
    ("lint --format json fixable.lobster", '"line": 4'),
    ("graph gated.lobster", "approv"),
    ("graph --format mermaid --file gated.lobster", "approv"),
    ("graph --format dot gated.lobster", "digraph"),
    ("graph --format ascii gated.lobster", "approv"),
    ('graph --format dot --args-json \'{"x":"given"}\' pasted.lobster', "given"),
    ("doctor --config config.json", "config.json"),
    ("doctor --config config.json --agent ops", "`ops`"),
]


@pytest.fixture(autouse=True)
def files(project):
    project.write("echo.lobster", ECHO)
    project.write("gated.lobster", GATED)
    project.write("asking.lobster", ASKING)
    project.write("pasted.lobster", steps("echo ${x}"))
    project.write("fixable.lobster", FIXABLE)
    project.write("config.json", json.dumps(CONFIG))
    project.write("inner/here.txt", "inside")
    project.program("greet", "echo hello")


@pytest.fixture(params=["magic", "command"])
def verb(request, capsys):
    """Gives all that a verb prints, from the line magic or from the command."""

    def from_command(line):
        done = cli(*shlex.split(line))
        return done.stdout + done.stderr

    def from_magic(line):
        shown = request.getfixturevalue("shell").run(f"%lobster {line}")
        return shown.text + capsys.readouterr().out

    return {"magic": from_magic, "command": from_command}[request.param]


@pytest.fixture(params=["cell", "line"])
def start(request, shell, project):
    """Runs a workflow as `job`. The cell and `%lobster run` take the same options."""

    def attempt(options, text):
        if request.param == "cell":
            return shell.attempt(f"%%lobster job {options}\n{text}").error
        project.write("job.lobster", text)
        return shell.attempt(f"%lobster run job.lobster --name job {options}").error

    return attempt


def tool_mode(*words):
    return json.loads(cli("run", "--mode", "tool", *words).stdout)


def test_the_verbs_that_both_share(verb):
    for line, expected in SHARED:
        assert expected in verb(line), line


def test_lint_fix(verb, project):
    verb("lint --fix fixable.lobster")
    assert "timeout_ms" in (project.root / "fixable.lobster").read_text()


def test_a_dry_run(verb, project):
    project.write("w.lobster", steps("echo >ran"))
    assert "echo >ran" in verb("run --dry-run w.lobster")
    assert not (project.root / "ran").exists()


def test_test_and_export_check(verb, project):
    lobster_nb.export(lobster_nb.run(GATED))
    assert "0 failed" in verb("test workflows")
    cells = [f"%%lobster job\n{GATED}\n", "%lobster export job"]
    listed = [{"cell_type": "code", "source": cell} for cell in cells]
    project.write("n.ipynb", json.dumps({"nbformat": 4, "cells": listed}))
    assert "1 export" in verb("export --check n.ipynb")


def test_test_on_lobster(verb, lobster):
    lobster_nb.export(lobster_nb.run(steps("echo", name="w")))
    assert "0 failed on Lobster" in verb("test --on lobster workflows")


def test_the_options_of_a_run_in_a_notebook(start, shell):
    shell.run("given = {'x': 'from a dict'}; own = Mocks(); own.command('greet', stdout='mine')")
    for options, text, output in [
        ("--arg x=given", ECHO, "given\n"),
        ("--args given", ECHO, "from a dict\n"),
        ("--answer a=approve", GATED, "passed\n"),
        ("--mocks own", steps("greet"), "mine"),
        ("--from b --mocks own", steps("greet", {"run": "cat", "stdin": "$a.stdout"}), "mine"),
        ("--real --record calls.yaml", steps("greet"), "hello\n"),
        ("--replay calls.yaml", steps("greet"), "hello\n"),
        ("--real --cwd inner", steps("cat here.txt"), "inside"),
    ]:
        assert start(options, text) is None, options
        assert shell.variables["job"].output == [output], options
    assert "timed out" in str(start("--real --timeout-ms 200", steps("sleep 60")))
    assert "1,024" in str(start("--max-stdout-bytes 1024", steps("seq 2000")))


def test_the_default_limit_on_output_in_a_notebook(start):
    assert "512,000" in str(start("", steps("seq 100000")))


def test_the_flags_of_a_run_at_the_command_line():
    assert tool_mode("--record", "calls.yaml", "exec greet")["output"] == ["hello"]
    assert tool_mode("--replay", "calls.yaml", "exec greet")["output"] == ["hello"]
    assert not tool_mode("--replay", "calls.yaml", "exec greet again")["ok"]
    assert tool_mode("--cwd", "inner", "exec cat here.txt")["output"] == ["inside"]
    assert "timed out" in tool_mode("--timeout-ms", 200, "exec sleep 60")["error"]["message"]
    assert "1,024" in tool_mode("--max-stdout-bytes", 1024, "exec seq 2000")["error"]["message"]
    assert json.loads(cli("--mode", "human", "exec greet").stdout) == ["hello"]


@pytest.mark.parametrize(
    ("file", "flags", "status"),
    [
        ("gated", "--token {resumeToken} --approve yes", "ok"),
        ("gated", "--id {approvalId} --decision no", "cancelled"),
        ("gated", "--token {resumeToken} --cancel", "cancelled"),
        ("gated", "--token {resumeToken} --cancel yes", "cancelled"),
        ("asking", "--token {resumeToken} --response-json 7", "ok"),
    ],
)
def test_resume(shell, file, flags, status):
    def flags_for_a_new_gate():
        shell.run(f"%lobster run {file}.lobster --real --name job")
        paused = shell.variables["job"].envelope
        return flags.format_map(paused["requiresApproval"] or paused["requiresInput"])

    assert json.loads(cli("resume", *flags_for_a_new_gate().split()).stdout)["status"] == status
    shell.run(f"%lobster resume --real {flags_for_a_new_gate()}")
    assert shell.variables["job"].status == status


@pytest.mark.parametrize(
    ("flag", "value", "step", "complaint"),
    [
        ("--timeout-ms", 200, "sleep 60", "timed out"),
        ("--max-stdout-bytes", 1024, "seq 2000", "1,024"),
    ],
)
def test_limits_on_a_resume(project, flag, value, step, complaint):
    paused = tool_mode(project.write("w.lobster", steps({"approval": True}, step)))
    token = paused["requiresApproval"]["resumeToken"]
    done = cli("resume", "--mode", "tool", "--token", token, "--approve", "yes", flag, value)
    assert complaint in json.loads(done.stdout)["error"]["message"]


def test_the_verbs_that_take_a_run_by_name(shell, project):
    shell.run(f"%%lobster job\n{GATED}")
    for line in ("run job", "lint job", "graph job", "test job", "resume job --approve yes"):
        shell.run(f"%lobster {line}")
    assert shell.variables["job"].output == ["passed\n"]
    for name in ("test", "export"):
        shown = shell.attempt(f"%lobster {name} job --max-paths 1")
        assert "1 path" in f"{shown.text} {shown.error}"
    assert shell.attempt("%lobster export job echo.lobster").error
    shell.run("%lobster export job echo.lobster --overwrite --untested")
    assert "UNTESTED" in (project.root / "echo.lobster").read_text()


def test_load(shell):
    cells = []
    shell.ipython.set_next_input = lambda text, replace=False: cells.append(text)
    shell.run("%lobster load echo.lobster")
    [(line, body)] = [cell.split("\n", 1) for cell in cells]
    assert line.split()[:2] == ["%%lobster", "echo"] and body == ECHO


@pytest.mark.parametrize("word", ["version", "--version", "-v"])
def test_the_version(word):
    assert cli(word).stdout == f"{lobster_nb.__version__}\n"


@pytest.mark.parametrize("line", ["", "help", "-h", "--help"])
def test_the_help_names_each_verb(verb, line):
    text = verb(line)
    assert all(
        name in text
        for name in ("run", "resume", "pending", "lint", "test", "graph", "export", "doctor")
    )


def test_the_help_of_a_verb_and_of_the_cell(shell, capsys):
    assert "--fix" in cli("lint", "--help").stdout
    shown = shell.run("%%lobster --help\nexec true")
    assert "--real" in shown.text + capsys.readouterr().out
