"""A case that was made of a crash fails again when the bug comes back."""

import json
import re
import shutil

import pytest
from support import command, steps
from support.in_process import cli
from support.server import http_server

FLOW = "workflows/page.lobster"
PYTHON = "import json, sys\nprint(json.load(sys.stdin)[0]['owner'])\n"
SCRIPTS = {
    "python3 owner.py": ("owner.py", PYTHON, "['owner']", ".get('owner', 'ops')"),
    "timeout 20 sh owner.sh": ("owner.sh", "set -e\ngrep owner\n", "owner", "owner || echo ops"),
}
USUAL = "from lobster_nb import mock\nmock.command('notify send', stdout='sent')\n"


def flow(owner):
    return steps(
        {"id": "fetch", "run": "tickets next"},
        {"id": "review", "approval": "Page?", "stdin": "$fetch.json"},
        {"id": "owner", "run": owner, "stdin": "$fetch.stdout", "when": "$review.approved"},
        {"id": "page", "run": "notify send", "stdin": "$owner.stdout", "when": "$review.approved"},
    )


def checked(*words, code=0):
    done = cli("test", FLOW, *words)
    assert done.returncode == code, done.stdout + done.stderr
    return done.stdout


def keep(pin, *words, code=0):
    return checked("--update", "--pin", pin, "--case", "crash", "--expect-error", *words, code=code)


def record():
    done = cli("run", "--mode", "tool", "--file", FLOW, "--record", "crash.yaml")
    if gate := json.loads(done.stdout).get("requiresApproval"):
        cli("resume", "--token", gate["resumeToken"], "--approve", "yes")
    return "crash.yaml"


def pause_of(project, lobster):
    command(lobster, "run", "--mode", "tool", "--file", FLOW)
    [pause] = project.state.glob("workflow_resume_*.json")
    return project.write("crash.json", pause.read_text())


@pytest.fixture(autouse=True)
def tools(project):
    project.program("tickets", """echo tickets >> "$HOME/calls.log"; echo '[{"id": 7}]'""")
    project.program("notify", 'echo notify >> "$HOME/calls.log"; echo sent')
    project.write("owner.py", PYTHON)


@pytest.mark.parametrize(
    ("source", "script"),
    [
        ("recording", "python3 owner.py"),
        ("pause", "timeout 20 sh owner.sh"),
        ("pinned cell", "timeout 20 sh owner.sh"),
        ("real cell", "python3 owner.py"),
    ],
)
def test_from_a_crash_to_a_fix_and_back(
    confined, shell, lobster, tmp_path, monkeypatch, source, script
):
    name, broken, bug, fix = SCRIPTS[script]
    confined.write(name, broken)
    if source.endswith("cell"):
        shell.run(f"%%lobster page --real\n{flow(script)}")
        assert shell.attempt("page.approve()").error
        if source == "pinned cell":
            cell = f"%%lobster page --pin page --answer review=approve\n{flow(script)}"
            assert "step `owner`" in str(shell.attempt(cell).error)
        shell.run(f"%lobster export page {FLOW} --case crash --expect-error")
    else:
        confined.write(FLOW, flow(script))
        pin = record() if source == "recording" else pause_of(confined, lobster)
        said = keep(pin)
        assert "another way" not in said and ("fails here with" in said) == (source == "pause")
    scenarios = confined.root / "workflows/page.scenarios.yaml"
    assert "exit_code" not in scenarios.read_text()
    checked()

    confined.write(name, broken.replace(bug, fix))
    checked(code=1)
    assert 'mock.command("notify send"' in checked("--update", code=1)
    # The mocks of the other cases may well stand in for the script.
    stand_in = f"mock.command({script.removeprefix('timeout 20 ')!r}, stdout='somebody')"
    usual = confined.write("mocks.py", USUAL + stand_in)
    assert "The case `crash` now passes" in checked("--update", "--mocks", usual)
    assert "expect_error" not in scenarios.read_text() and "somebody" not in scenarios.read_text()
    assert confined.take_log() == ["tickets"]

    for words in (["init"], ["add", "."], ["commit", "-m", "Fix"], ["clone", ".", tmp_path / "c"]):
        command("git", "-c", "user.name=a", "-c", "user.email=a@a.invalid", *words)
    shutil.rmtree(confined.bin)
    monkeypatch.chdir(tmp_path / "c")
    checked()
    (tmp_path / "c" / name).write_text(broken)
    assert "approve review [crash]" in checked(code=1)
    checked("--update", code=1)


OWNER = {"id": "owner", "run": "python3 owner.py", "stdin": "$a.stdout"}


@pytest.mark.parametrize(
    "step",
    [
        {"for_each": "$a.json", "steps": [OWNER]},
        {"parallel": {"branches": [OWNER, {"id": "other", "run": "echo hi"}]}},
        {"pipeline": "exec --stdin json python3 owner.py", "stdin": "$a.json"},
        {"run": "cd workflows && env A=1 python3 -B ../owner.py", "stdin": "$a.stdout"},
        {"workflow": "child.lobster"},
    ],
    ids=["loop", "branch", "stage", "wrapper", "sub-workflow"],
)
def test_the_script_runs_wherever_its_step_is(confined, step):
    if "workflow" in step:
        confined.write("workflows/child.lobster", steps({**OWNER, "stdin": "[{}]"}))
    confined.write(FLOW, steps("tickets next", step))
    keep(record())
    confined.write("owner.py", "print('ops')")
    assert "expects an error at" in checked(code=1)
    assert "now passes" in checked("--update")
    confined.write("owner.py", PYTHON)
    checked(code=1)


def test_an_earlier_step_does_not_answer_for_the_same_script(confined):
    first = {"run": "python3 owner.py", "stdin": '[{"owner": "ops"}]'}
    confined.write(FLOW, steps(first, {**first, "stdin": "[{}]"}))
    keep(record())
    confined.write("owner.py", "print('changed')")
    assert "now passes" in checked("--update")
    assert "ops" in (confined.root / "workflows/page.scenarios.yaml").read_text()


@pytest.mark.parametrize(
    ("step", "runs"),
    [
        ("upload owner.py", False),
        ("python3 -m json.tool owner.py.missing", False),
        ("python3 -c 'raise SystemExit(1)'", True),
        ("bin/job", True),
    ],
)
def test_only_the_authors_code_is_run(confined, step, runs):
    confined.program("upload", "exit 1")
    confined.program("bin/job", "exit 1")
    confined.write(FLOW, steps(step))
    keep(record())
    stored = (confined.root / "workflows/page.scenarios.yaml").read_text()
    assert ("sandbox" in stored, "exit_code" in stored) == (runs, not runs)


def test_what_the_script_calls_needs_a_mock(confined):
    crm = confined.program("crm", "echo '[{}]'")
    confined.write("job.sh", "set -e\nfound=$(crm find)\necho $found | python3 owner.py")
    confined.write(FLOW, steps("sh job.sh"))
    pin = record()
    crm.unlink()
    said = keep(pin, code=1)
    assert (
        'mock.command("crm"' in said
        and said.count("\n    Step `") == 1
        and "another way" not in said
    )
    mocks = "from lobster_nb import mock\nmock.command('crm find', json=[{}])"
    assert "another way" not in keep(pin, "--mocks", confined.write("mocks.py", mocks))
    confined.write("owner.py", "print('ops')")
    assert "now passes" in checked("--update")


def test_a_failure_that_is_not_the_real_one_is_named(confined):
    confined.program("fetch", "echo '[{}]' > \"$HOME/tickets.json\"")
    confined.write("job.sh", 'python3 owner.py < "$HOME/tickets.json"')
    confined.write(FLOW, steps("fetch", "sh job.sh"))
    pin = record()
    assert "another way: KeyError: 'owner'" in cli("run", FLOW, "--pin", pin).stderr
    assert "another way: KeyError: 'owner'" in keep(pin)


def test_a_scripts_request_is_answered_by_a_mock(confined):
    fetch = "import json, urllib.request as r\nprint(json.load(r.urlopen({!r}, b'1'))['owner'])"
    with http_server(lambda *_: (200, {})) as server:
        confined.write("owner.py", fetch.format(server.url))
        confined.write(FLOW, steps("python3 owner.py"))
        pin = record()
    line = re.search(r"mock\.http\(.*", keep(pin, code=1))[0]
    mocks = confined.write("mocks.py", f"from lobster_nb import mock\nmock.sandbox()\n{line}")
    assert "another way" not in keep(pin, "--mocks", mocks)
    script = confined.root / "owner.py"
    broken = script.read_text()
    script.write_text(broken.replace("['owner']", ".get('owner')"))
    assert "now passes" in checked("--update")
    script.write_text(broken)
    checked(code=1)


def test_a_failed_run_is_finished_without_its_earlier_steps(shell, project):
    shell.run(f"%%lobster page --real\n{flow('python3 owner.py')}")
    assert shell.attempt("page.approve()").error
    project.write("owner.py", "print('ops')")
    real = "--real-step owner --real-step page"
    shell.run(f"%%lobster page --pin page {real}\n{flow('python3 owner.py')}")
    assert shell.variables["page"].approve().output == ["sent\n"]
    assert project.take_log() == ["tickets", "notify"]


def test_only_a_pause_of_this_workflow_is_pinned(project, shell, lobster):
    text = flow("grep owner")
    path = project.write(FLOW, text)
    pause = pause_of(project, lobster)

    def refusal(name, text):
        return cli("run", project.write(name, text), "--pin", pause, "--mode", "tool").stdout

    other = text.replace("tickets next", "bills due").replace("notify send", "bills pay")
    for name in ("workflows/bills.lobster", "elsewhere/page.lobster"):
        assert "is from another workflow" in refusal(name, other)
    assert "another workflow" in str(shell.attempt(f"%%lobster x --pin crash.json\n{other}").error)
    shell.run(f"%%lobster x --pin crash.json\n{flow('grep id')}")

    path.unlink()
    assert "needs_approval" in refusal("moved/page.lobster", text)
    assert "no step `review`" in refusal("moved/page.lobster", steps({"id": "fetch", "run": "x"}))
    assert "take `filePath` out" in refusal("renamed.lobster", text)
    pause.write_text(json.dumps({**json.loads(pause.read_text()), "filePath": None}))
    assert "needs_approval" in refusal("renamed.lobster", text)


def test_a_pause_that_was_answered(project, lobster):
    project.write(FLOW, flow("grep owner"))
    paused = json.loads(command(lobster, "run", "--mode", "tool", "--file", FLOW).stdout)
    [pause] = project.state.glob("workflow_resume_*.json")
    token = paused["requiresApproval"]["resumeToken"]
    command(lobster, "resume", "--token", token, "--approve", "yes")
    for path in (pause, pause.with_name("workflow_resume_gone.json")):
        assert "already answered" in cli("run", FLOW, "--pin", path).stderr


def test_a_real_result_whose_script_was_removed(project, shell):
    script = project.program("bin/job", "echo done")
    shell.run(f"%%lobster job --real\n{steps('bin/job')}")
    script.unlink()
    said = str(shell.attempt("%lobster export job").error)
    assert "bin/job has been removed" in said and "cell again" not in said
    project.program("bin/job", "echo done")
    shell.run("%lobster export job")
