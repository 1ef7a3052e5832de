"""What a workflow's text says that it needs, and how `doctor --workflow` checks it."""

import json

import pytest
from support import http_server, steps
from support.in_process import cli

from lobster_nb import files
from lobster_nb.language.program import load_program
from lobster_nb.openclaw.needs import needs_of
from lobster_nb.runs.children import parts_of
from lobster_nb.runs.options import RunOptions

ASK = {"pipeline": "openclaw.invoke --tool llm-task --action json"}


def listed(project, *fields, **top):
    project.write("w.lobster", steps(*fields, **top))
    program = load_program(files.read_workflow(project.root / "w.lobster"), None)
    lines = needs_of(parts_of(program, RunOptions())).checklist()
    return {line.split(":")[0].split(",")[0]: line.split(": ", 1)[1] for line in lines}


@pytest.mark.parametrize(
    ("step", "kind", "expected"),
    [
        ("f() { gh x; }; f; cd /; echo hi", "Programs", "gh"),
        ("env A=1 gh | xargs -n1 sh -c 'jq .'", "Programs", "env, gh, jq, sh, xargs"),
        ("command -v gh", "Programs", None),
        ({"pipeline": "exec gh pr list | exec --shell 'jq .'"}, "Programs", "gh, jq"),
        ({"pipeline": "gog.gmail.search"}, "Programs", "gog"),
        ("./a.sh; python3 -u b.py; python3 -m c; sh -c true", "Scripts", "a.sh, b.py"),
        ("python3 limit.py 60 python3 -u count.py", "Scripts", "count.py, limit.py"),
        (
            "./retry.sh 3 ./a.sh; uv run b.py; chronic node c.js",
            "Scripts",
            "a.sh, b.py, c.js, retry.sh",
        ),
        ("./make.sh ./out.sh; ssh host python3 a.py; echo sh b.sh", "Scripts", "make.sh"),
        ("true", "OpenClaw", "2026.7.1 or later, for Lobster 2026.6.11"),
        ({"run": "./a.sh", "cwd": "sub"}, "Scripts", "sub/a.sh"),
        ("echo true > made.sh; sh made.sh", "Scripts", None),
        ("cd sub && ./a.sh", "Not known", "Only a run of `a` can tell where `./a.sh` is."),
        ("B=1; echo \"$A $B ${C:-x} $HOME $LOBSTER_ARG_N\" '$D'", "Variables", "A"),
        ("env A=1 sh -c 'echo $A $B'", "Variables", "B"),
        ({"run": "echo $A $B", "env": {"A": "1"}}, "Variables", "B"),
        (ASK, "Variables", "OPENCLAW_URL, OPENCLAW_TOKEN"),
        (ASK, "Plugins", "lobster, llm-task"),
        ({"pipeline": "llm.invoke --prompt p --provider http"}, "Gateway tools", None),
    ],
)
def test_needs_come_from_the_text(project, step, kind, expected):
    assert listed(project, step).get(kind) == expected


def test_a_sub_workflow_counts_with_its_args_and_the_variables_around_it(project):
    project.write("part.lobster", steps("${tool} $SET $UNSET", args={"tool": {}}))
    step = {"workflow": "part.lobster", "workflow_args": {"tool": "gh"}}
    found = listed(project, step, env={"SET": "1"})
    assert (found["Programs"], found["Variables"]) == ("gh", "UNSET")


def doctor(project, config, *fields):
    project.write("w.lobster", steps(*fields))
    project.write("c.json", json.dumps(config))
    return cli("doctor", "--workflow", "w.lobster", "--config", "c.json")


def test_doctor_names_each_lack_and_passes_once_it_is_made_good(project, monkeypatch):
    config, step = {"tools": {"alsoAllow": ["lobster"]}}, './go.sh "$SHOP" | cat'
    assert "go.sh, which is not at" in doctor(project, config, step).stdout
    project.write("go.sh", "true")
    done = doctor(project, config, step, "no-such-tool", {"workflow": "gone.lobster"})
    assert done.returncode == 1
    for expected in (
        "chmod +x go.sh",
        "SHOP=… to .env",
        "`no-such-tool`, which is not",
        "gone.lobster",
    ):
        assert expected in done.stdout
    (project.root / "go.sh").chmod(0o755)
    monkeypatch.setenv("SHOP", "1")
    done = doctor(project, config, step)
    assert done.returncode == 0
    assert "llm-task" not in done.stdout and "OPENCLAW_URL" not in done.stdout


def test_the_setting_that_doctor_prints_satisfies_it(project):
    done = doctor(project, {}, ASK)
    assert "needs OPENCLAW_URL" in done.stdout
    setting = json.loads(done.stdout.split("Merge in: ")[1].splitlines()[0])
    setting["env"] = {"vars": {"OPENCLAW_URL": "set", "OPENCLAW_TOKEN": "set"}}
    assert doctor(project, setting, ASK).returncode == 0


@pytest.fixture
def gateway(project, monkeypatch):
    with http_server(lambda _: (401, {"error": {"message": "Unauthorized"}})) as server:
        monkeypatch.setenv("OPENCLAW_URL", server.url)
        monkeypatch.setenv("OPENCLAW_TOKEN", "made-up-token")
        yield server


def test_doctor_asks_the_gateway_only_for_a_workflow_that_calls_it(project, gateway):
    config = {"tools": {"alsoAllow": ["lobster"]}}
    assert doctor(project, config, "true").returncode == 0
    assert gateway.seen == []
    call = "openclaw.invoke --tool sessions_list --action json --session-key agent:ops:main"
    done = doctor(project, config, {"pipeline": call})
    assert done.returncode == 1 and "answers HTTP 401" in done.stdout
    assert gateway.seen[0].body["sessionKey"] == "agent:ops:main"


def test_doctor_takes_the_full_profile_and_knows_where_a_variable_works(project):
    config, step = (
        {"tools": {"profile": "full"}, "env": {"DATABASE_URL": "x"}},
        'echo "$DATABASE_URL"',
    )
    assert "OpenClaw drops" in doctor(project, config, step).stdout
    project.write(".env", "\ufeffDATABASE_URL=x\r\n")
    assert doctor(project, config, step).returncode == 0


@pytest.mark.parametrize(("version", "is_enough"), [("2026.6.11", False), ("2026.9.16", True)])
def test_doctor_judges_by_the_lobster_in_the_installed_plugin(project, version, is_enough):
    package = "extensions/lobster/node_modules/@clawdbot/lobster/package.json"
    project.write(package, json.dumps({"version": version}))
    step = {"pipeline": "llm.invoke --prompt p --provider openclaw"}
    lines = doctor(project, {"tools": {"profile": "full"}}, step).stdout.splitlines()
    [line] = [each for each in lines if f"The installed plugin has {version}" in each]
    assert line.startswith("ok") == is_enough


FULL = {"tools": {"profile": "full"}}


def problems(project, *fields):
    done = doctor(project, FULL, *fields)
    found = [line for line in done.stdout.splitlines() if line.startswith("problem")]
    assert done.returncode == bool(found), done.stderr
    return found


def script(project, name, text):
    project.write(name, text).chmod(0o755)


def test_doctor_advises_a_workflow_step_and_not_chmod(project):
    project.write("child.lobster", steps("true"))
    [problem] = problems(project, "./child.lobster")
    assert "`workflow: child.lobster`" in problem and "chmod" not in problem
    assert problems(project, {"workflow": "child.lobster"}) == []


def test_doctor_fails_a_gate_that_needs_a_name(project):
    [problem] = problems(project, {"approval": {"prompt": "Go?", "required_approver": "lead"}})
    assert "cannot say who approves" in problem


@pytest.mark.parametrize(
    ("text", "lack"),
    [
        ("no-such-tool x | cat", "`my bin/go.sh` runs `no-such-tool`"),
        ("#!/usr/bin/env no-such-shell\n", "`no-such-shell`"),
        ("#!/bin/bash\r\ntrue\r\n", "CRLF"),
        ("command -v no-such-tool >/dev/null || exit 1\nno-such-tool", "`no-such-tool`"),
        ("if ! which no-such-tool; then\n exit 2\nfi\nno-such-tool", "`no-such-tool`"),
        ('sh "$(dirname "$0")/next.sh"', "`my bin/next.sh` runs `no-such-tool`"),
        ('cd "$(dirname "$0")"\n./gone.sh', "runs my bin/gone.sh"),
        ('D="$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)"\n. "$D/gone.sh"', "runs gone.sh"),
        ("./next.sh", "runs next.sh, which is not at"),
        ('. "${0%/*}/lib.sh"\ngreet; f() { cat; }; f; "$0"; "$(dirname "$0")/go.sh"', None),
        ("if command -v no-such-tool; then no-such-tool; fi", None),
        ('f() { greet; }; . "${0%/*}/lib.sh"; f', None),
        ("no-such-tool || cat", None),
        ("[ -f local.sh ] && . ./local.sh", None),
        ("PATH=$PWD/tools:$PATH\nno-such-tool", None),
        ('. "$LIB"\nno-such-tool', None),
        ("echo true > made.sh; sh made.sh", None),
        ("#!/usr/bin/env cat\nno-such-tool", None),
    ],
)
def test_doctor_follows_shell_scripts(project, text, lack):
    script(project, "my bin/go.sh", text)
    script(project, "my bin/next.sh", "no-such-tool")
    project.write("my bin/lib.sh", "greet() { echo hi; }")
    found = problems(project, "'./my bin/go.sh'")
    assert [lack in each for each in found] == ([True] if lack else []), found


def test_doctor_sees_a_missing_script_behind_a_wrapper(project):
    project.write("limit.sh", 'shift; exec "$@"')
    [problem] = problems(project, "sh limit.sh 60 sh count.sh")
    assert "count.sh, which is not at" in problem
    project.write("count.sh", "wc -l")
    assert problems(project, "sh limit.sh 60 sh count.sh") == []
