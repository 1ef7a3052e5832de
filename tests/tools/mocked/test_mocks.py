import os
import re
import sys
import threading
import time

import pytest
from support import REPOSITORY, steps

from lobster_nb import LobsterError, Mocks, Reply, mock, run
from lobster_nb.language.shell.programs import wrapped_command_index

pytestmark = pytest.mark.usefixtures("project")


def stdout_of(script, **fields):
    return run(steps({"run": script, **fields})).steps["a"].stdout


@pytest.mark.parametrize(
    "script",
    [
        "inbox list",
        "inbox list | cat",
        'echo "$(inbox list)"',
        "echo `inbox list`",
        "cat <<END\n`inbox list`\nEND",
        "cat <<END\n$(inbox list)\nEND",
        "cat <<-END\n\t$(/opt/inbox list)\n\tEND",
        "/usr/local/bin/inbox list",
        '"$HOME/bin/inbox" list',
        "tool=inbox; $tool list",
        "echo list | xargs inbox",
        "echo list | xargs -n 1 -I{} ./bin/inbox {}",
        "env -i A=1 inbox list",
        pytest.param(
            "timeout 5 nice -n 1 inbox list",
            marks=pytest.mark.skipif(sys.platform != "linux", reason="needs `timeout`"),
        ),
        "command -p inbox list",
        "command -v inbox >/dev/null && exec inbox list",
        "PATH=/usr/bin inbox list",
        "sh -lc 'inbox list'",
        "bash -euo pipefail -c 'inbox list | cat'",
        "eval 'inbox list'",
        "trap 'inbox list' EXIT",
        "f() { inbox list; }; f",
        "(inbox list) & wait",
        "# 列出\ninbox \\\n  list 2>/dev/null",
        "case x in x) inbox list;; esac",
    ],
)
def test_a_mock_answers_wherever_the_shell_calls_it(project, script):
    project.program("inbox", "echo real")
    mock.command("inbox list", stdout="mocked\n")
    assert stdout_of(script) == "mocked\n"


@pytest.mark.parametrize(
    "script",
    [
        "rm victim",
        "rm victim | cat",
        "X=$(rm victim); true",
        "rm victim 2>/dev/null || true",
        "(rm victim >/dev/null 2>&1 &)",
        "/bin/rm victim",
        "'r'm victim",
        "a=r; ${a}m victim",
        "command -p rm victim",
        "PATH=/bin rm victim",
        "export PATH=/usr/bin:/bin; rm victim",
        "env -i rm victim",
        "env -S 'rm victim'",
        "echo victim | xargs rm",
        "sh -lc 'rm victim'",
        "echo 'rm victim' | sh",
        "eval /bin/rm victim",
        "trap '/bin/rm victim' EXIT",
        "cat <<END\n`/bin/rm victim`\nEND",
        ". ./wipe.sh",
        "./cat",
        "exec /bin/rm victim",
        "find . -name victim -exec rm {} +",
        "python3 -c 'import os; os.remove(\"victim\")'",
    ],
)
def test_a_mocked_run_changes_nothing_and_fails_even_if_told_to_go_on(project, script):
    victim = project.write("victim", "whole")
    project.write("wipe.sh", "/bin/rm victim")
    project.program("./cat", "/bin/rm victim")
    with pytest.raises(LobsterError, match=r"mock\.(command|sandbox)\("):
        run(steps({"run": script, "on_error": "continue", "retry": {"max": 2}}))
    assert victim.read_text() == "whole"


@pytest.mark.parametrize(
    "script",
    [
        "echo >victim",
        "echo >>victim",
        'f=victim; echo >"$f"',
        "exec 3>victim",
        "{ echo; } >victim",
        "cat <<END >victim\nx\nEND",
        "[ 2 > victim ]",
        "echo | tee victim",
        "sed -i d victim",
        "sed -ni s/w/x/p victim",
        "echo | sed -n 'w victim'",
        "echo | sed 's/^/x/w victim'",
        "echo | sort -o victim",
        "uniq wipe.sh victim",
        "find . -name victim -delete",
        "awk 'BEGIN { print > \"victim\" }'",
        "awk 'BEGIN { system(\"/bin/rm victim\") }'",
    ],
)
def test_what_the_shell_and_its_filters_write_is_listed_and_thrown_away(either_level, script):
    victim = either_level.write("victim", "whole")
    either_level.write("wipe.sh", "other")
    assert list(run(steps(script)).files) == ["victim"]
    assert victim.read_text() == "whole"


SCRIPTS = (REPOSITORY / "tests/data/shell_scripts.txt").read_text().rstrip().split("\n\n")


@pytest.mark.parametrize("script", SCRIPTS)
def test_a_script_does_the_same_mocked_as_real(project, script):
    project.write("f", "a\nb\n")
    tools = [project.program(name, 'echo "[$*]"') for name in ("t", "./s/t")]
    real = run(steps(script), real=True).steps["a"].stdout
    for tool in tools:
        tool.write_text("#!/bin/sh\necho the real tool ran")
    mock.command("t")(lambda call: f"[{' '.join(call.argv[1:])}]\n")
    assert stdout_of(script) == real


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        ("printf 'b\\na\\n' | sort | head -n 1 | tr a-z A-Z", "A\n"),
        ("echo new window | sed -e 's/new/we/' -e '/^#/d'", "we window\n"),
        ("echo 1 2 | awk '$2 > 1 || /a|b/ { print ($1 > 0) }'", "1\n"),
        ("echo oops >&2; echo fine 2>/dev/null", "fine\n"),
        ("echo '{\"a\":1}' | jq .a", "1\n"),
        ('cd workflows && basename "$(pwd)"', "workflows\n"),
        ("echo 'a > b' \"c > d\"", "a > b c > d\n"),
        ("x=3; echo $((x > 2))", "1\n"),
    ],
)
def test_filters_really_run(jq, script, expected):
    assert stdout_of(script) == expected


@pytest.mark.parametrize(
    "source",
    [
        "inbox list --json --limit 5",
        "exec python3 scripts/x.py 3",
        steps("./scripts/sync.sh now | cat"),
        steps("'my tool' \"it's\""),
        steps({"tool": "llm-task", "args": {"prompt": "p"}}),
        "openclaw.invoke --tool message --action send",
        steps("mkdir out"),
    ],
)
def test_the_suggested_line_can_be_pasted(source):
    with pytest.raises(LobsterError) as caught:
        run(source)
    exec(re.search(r"^ +(mock\..*)$", str(caught.value), re.MULTILINE)[1], {"mock": mock})
    assert run(source).status == "ok"


def test_the_longest_prefix_wins_by_whole_words_and_a_repeat_replaces():
    mock.command("git", stdout="any")
    mock.command("git log", stdout="old")
    mock.command("git log", stdout="log")
    assert [stdout_of(f"git {word}") for word in ("log -1", "logs", "tag")] == ["log", "any", "any"]


@pytest.mark.parametrize(
    "script", ["tool 'a b' \"$V\"", "cat | tool 'a b' $V", "true; tool 'a b' $V"]
)
def test_a_function_sees_the_call(script):
    mock.command("tool")(lambda call: [call.argv, call.json, call.env["V"], call.step])
    output = run(steps({"run": script, "stdin": {"n": "é"}, "env": {"V": "v"}})).output
    assert output == [["tool", "a b", "v"], {"n": "é"}, "v", "a"]


def test_a_mock_does_not_eat_input_that_is_meant_for_others():
    mock.command("notify")
    mock.command("check")
    done = run(
        steps({"run": "check && cat | while read -r x; do notify $x; done", "stdin": "1\n2\n"})
    )
    assert [call.argv for call in done.calls] == [["check"], ["notify", "1"], ["notify", "2"]]


def test_a_failing_mock_fails_the_step_and_keeps_earlier_results():
    mock.command("send", exit_code=3, stderr="no route")
    with pytest.raises(LobsterError, match=r"(?s)step `b`.*Exit code 3.*no route") as caught:
        run(steps("echo 1", "true && send"))
    failed = caught.value.run
    assert (failed.status, failed.steps["a"].json, failed.steps["b"].stderr) == (
        "error",
        1,
        "no route",
    )


def test_retries_and_pauses_take_no_time():
    mock.command("flaky")(lambda call: "up" if call.attempt == 3 else Reply(exit_code=1))
    loop = {"for_each": "$a.json", "pause_ms": 1e9, "steps": [{"id": "s", "run": "echo"}]}
    done = run(steps("echo [1,2]", loop, {"run": "flaky", "retry": {"max": 3, "delay_ms": 1e9}}))
    assert (done.output, len(done.calls)) == (["up"], 3)


@pytest.mark.parametrize("script", ["tool", "tool | cat || true"])
def test_a_mock_that_raises_is_named_and_not_swallowed(script):
    mock.command("tool")(lambda call: 1 / 0)
    with pytest.raises(LobsterError, match=r'mock.command\("tool"\) raised ZeroDivisionError'):
        run(steps({"run": script, "on_error": "continue"}))


class BrokenFrame:
    def to_dicts(self):
        raise KeyError("size")


@pytest.mark.parametrize(
    ("result", "cause"),
    [({1}, "holds a set"), (Reply(stdout=[1]), "needs str in `stdout=`"), (BrokenFrame(), "size")],
)
def test_a_mock_that_returns_no_reply_is_named_and_not_swallowed(result, cause):
    mock.command("tool")(lambda call: result)
    with pytest.raises(LobsterError, match=rf'mock.command\("tool"\).*{cause}'):
        run(steps({"run": "tool || true", "on_error": "continue"}))


@pytest.mark.parametrize(
    ("misuse", "advice"),
    [
        (lambda: mock.llm({"label": "spam"}), "reply as `json=`"),
        (lambda: mock.step(1), "name as text"),
        (lambda: mock.allow("llm-task"), r"cannot be allowed.*mock\.llm\(json"),
        (lambda: mock.allow("web_search"), r'mock\.tool\("web_search"'),
        (lambda: mock.allow(["git"]), "Name each program"),
        (lambda: mock.allow("git 'log"), "first words"),
    ],
)
def test_a_misused_method_says_how_to_use_it(misuse, advice):
    with pytest.raises(LobsterError, match=advice):
        misuse()


@pytest.mark.parametrize("script", ["tool", "tool | cat"])
def test_a_mock_that_hangs_meets_the_time_limit(script):
    released = threading.Event()
    mock.command("tool")(lambda call: released.wait())
    with pytest.raises(LobsterError, match="--timeout-ms"):
        run(steps(script), timeout_ms=200)
    released.set()


@pytest.mark.parametrize(
    "step", [{"run": "rm x > y"}, {"pipeline": "exec rm x"}, {"workflow": "no.lobster"}]
)
def test_a_whole_step_can_be_mocked(step):
    mock.step("a", json={"n": 1})
    assert run(steps(step, "echo $a.json.n")).output == [1]


def test_a_model_can_be_mocked_with_no_brackets():
    mock.llm(lambda call: call.args["prompt"].upper())
    assert run(steps({"tool": "llm-task", "args": {"prompt": "hi"}})).output == ["HI"]


@pytest.mark.parametrize(
    ("line", "started"),
    [
        ("xargs -0rn 1 -P2 tool x", "tool"),
        ("xargs -is tool x", "tool"),
        ("env -iu A B=1 -- tool", "tool"),
        ("timeout -s KILL 5 tool", "tool"),
        ("time -o report tool", None),
        ("xargs --max-procs 2 tool", "tool"),
        ("xargs --unheard-of 2 tool", None),
    ],
)
def test_a_wrapper_is_seen_through_only_if_all_its_options_are_known(line, started):
    index = wrapped_command_index(line.split())
    assert (index and line.split()[index]) == started


def test_an_allowed_program_runs_and_still_meets_the_mocks(project):
    project.program("./scripts/x.sh", "inbox list; touch made")
    mock.command("inbox list", stdout="mocked")
    mock.allow("scripts/x.sh", ">")
    done = run(steps("./scripts/x.sh >out; cat out"))
    assert (done.output, done.files) == (["mocked"], {"made": "added", "out": "added"})
    assert not (project.root / "made").exists()


def test_with_real_tools_only_the_given_mocks_apply(project):
    for name in ("one", "two"):
        project.program(name, f"echo real {name}")
    mock.command("one", stdout="default\n")
    chosen = Mocks()
    chosen.command("two", stdout="mocked\n")
    done = run(steps("one", "two", "one; two | cat"), real=True, mocks=chosen)
    assert [done.steps[name].stdout for name in "abc"] == [
        "real one\n",
        "mocked\n",
        "real one\nmocked\n",
    ]


def test_a_gate_keeps_the_mocks_that_its_run_began_with(project):
    project.program("send", "echo real")
    chosen = Mocks()
    chosen.command("send", stdout="mocked")
    paused = run(steps({"approval": True}, "send"), real=True, mocks=chosen)
    chosen.clear()
    assert paused.approve().output == ["mocked"]


def test_state_and_cache_stay_in_the_mocks(project):
    mock.llm(json=1)
    pipeline = "llm.invoke --prompt p | pick output | diff.last --key k | pick changed"
    assert [run(pipeline).output[0]["changed"] for _ in range(2)] == [True, False]
    mock.llm(json=2)
    assert run(pipeline).output == [{"changed": True}]
    assert not project.state.exists() and os.listdir(project.root) == ["workflows"]


def test_branches_run_at_once_and_are_listed_in_file_order():
    both = threading.Barrier(2)

    @mock.command("tool")
    def meet(call):
        both.wait(10)
        time.sleep(0.05 if call.argv[1] == "x" else 0)

    branches = [{"id": name, "run": f"tool {name}"} for name in "xy"]
    assert [call.step for call in run(steps({"parallel": {"branches": branches}})).calls] == [
        "x",
        "y",
    ]


def test_data_frames_go_in_and_come_out():
    import pandas as pd
    import polars as pl

    frame = pd.DataFrame({"n": [1.5, None], "at": pd.to_datetime(["2026-01-02", None])})
    mock.command("rows", json=frame)
    assert run("rows --json").output == [
        {"n": 1.5, "at": "2026-01-02T00:00:00"},
        {"n": None, "at": None},
    ]
    done = run(steps('echo "$LOBSTER_ARGS_JSON"', "seq 2"), args={"t": pl.DataFrame({"n": [1]})})
    assert done.steps["a"].json == {"t": [{"n": 1}]}
    assert done.steps["b"].to_pandas()["value"].tolist() == ["1", "2"]
    assert run("rows --json | pick n").to_polars().to_dicts() == [{"n": 1.5}, {"n": None}]


@pytest.mark.parametrize(
    ("register", "complaint"),
    [
        (lambda: mock.command(""), "first words"),
        (lambda: mock.command("x", json=1, stdout=""), "not both"),
        (lambda: mock.command("x", jsno=1), "takes no `jsno=`"),
        (lambda: mock.command("x", stdout=[1]), "needs str"),
        (lambda: mock.command("x", json={1, 2}), "holds a set"),
    ],
)
def test_a_bad_mock_is_refused_at_once(register, complaint):
    with pytest.raises(LobsterError, match=complaint):
        register()


def test_a_sleep_takes_no_time_and_moves_the_clock():
    done = run(steps("a=$(date +%s); sleep 1h 30m; echo $((($(date +%s) - a) / 600))", "sleep 9d"))
    assert done.steps["a"].stdout == "9\n"


@pytest.mark.skipif(sys.platform != "linux", reason="needs `timeout`")
def test_a_sleep_still_meets_a_timeout_and_loses_a_race():
    with pytest.raises(LobsterError, match="took over 100 ms"):
        run(steps({"run": "sleep 60", "timeout_ms": 100}))
    assert stdout_of("timeout 0.1 sleep 60; echo $?") == "124\n"
    branches = [{"id": "slow", "run": "sleep 60; echo 1"}, {"id": "quick", "run": "echo 2"}]
    assert run(steps({"parallel": {"wait": "any", "branches": branches}})).output == [{"quick": 2}]


def test_mocks_among_real_tools_read_the_real_state_and_never_write_it(project):
    run("exec --json echo [1] | state.set seen", real=True)
    before = {path: path.read_bytes() for path in project.state.rglob("*")}
    chosen = Mocks()
    chosen.command("ids", json=[2])
    pipelines = [
        "state.get seen",
        "exec --json ids | state.set seen",
        "exec ids | diff.last --key k",
    ]
    source = steps(*({"pipeline": each} for each in [*pipelines, "state.get seen"]))
    done = run(source, real=True, mocks=chosen)
    assert [done.steps[name].json for name in "ad"] == [1, 2]
    assert {path: path.read_bytes() for path in project.state.rglob("*")} == before
