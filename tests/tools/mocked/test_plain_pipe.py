"""A pipe that is run without shims must do just what the shell does with them."""

import random

import pytest
from support import steps

from lobster_nb import LobsterError, Reply, mock, run
from lobster_nb.language.shell.script import plain_pipe
from lobster_nb.tools.shim import ShimServer

PROGRAMS = [
    *("list", "list --tag \"$TAG\" 'a | b'", "shout", "broken", "killed"),
    *("cat", "cat /dev/stdin", "sort -r", "head -n 1", "grep 中", "grep absent", "wc -c"),
    *("sort -o /dev/stdout", "seq 30000", "echo 'a\\tb' \"$TAG\"", "printf '%s;' a b"),
]


@pytest.fixture
def shim_servers(monkeypatch):
    opened, enter = [], ShimServer.__enter__
    monkeypatch.setattr(ShimServer, "__enter__", lambda self: opened.append(self) or enter(self))
    return opened


@pytest.fixture
def tools(project):
    mock.command("list", stdout="b\n中文\na\n")
    mock.command("shout")(lambda call: Reply(call.stdin.upper() + call.env["PWD"].split("/")[-1]))
    mock.command("broken", stdout="half", stderr="it broke", exit_code=3)
    mock.command("killed", exit_code=-13)


def outcome(script):
    step = {"run": script, "env": {"TAG": "x $y"}, "stdin": "in\nput\n", "on_error": "continue"}
    done = run(steps(step), max_stdout_bytes=None)
    result = done.steps["a"]
    calls = sorted((call.argv, call.stdin) for call in done.calls)
    return result.stdout, result.status, "it broke" in result.stderr, calls


@pytest.mark.parametrize("seed", range(80))
def test_a_plain_pipe_gives_what_a_shell_with_shims_gives(tools, shim_servers, seed):
    chance = random.Random(seed)
    script = " | ".join(chance.choices(PROGRAMS, k=chance.choice([2, 2, 3, 4])))
    direct = outcome(script)
    assert not shim_servers
    assert direct == outcome(f"{script};")
    assert shim_servers


@pytest.mark.parametrize("seed", range(80))
def test_a_list_of_pipes_gives_what_a_shell_with_shims_gives(tools, shim_servers, seed):
    chance, script = random.Random(seed), ""
    for joint in ["", *chance.choices([" && ", " || ", "; ", "\n"], k=chance.choice([1, 2]))]:
        first = chance.choice(["list", "shout", "broken", "broken 2>/dev/null", "false", "echo a"])
        script += joint + " | ".join([first, *chance.choices(PROGRAMS, k=chance.choice([0, 1]))])
    direct = outcome(script)
    assert not shim_servers
    assert direct == outcome(f"{script};")
    assert shim_servers


@pytest.mark.parametrize("ending", ["", ";"], ids=["plain", "with shims"])
@pytest.mark.parametrize(
    ("script", "code"), [("list | broken", 3), ("list | killed", 141), ("broken | grep x", 1)]
)
def test_the_last_program_gives_the_exit_code(tools, script, code, ending):
    with pytest.raises(LobsterError, match=rf"Exit code {code}\b") as caught:
        run(steps({"run": script + ending}))
    assert ("it broke" in str(caught.value)) == ("broken" in script)


def test_filters_run_together_so_an_endless_one_ends(tools):
    assert outcome("yes | head -n 2 | shout")[0].startswith("Y\nY\n")


@pytest.mark.parametrize("script", ["list | rm kept", "list | xargs rm kept"])
def test_a_program_that_is_not_harmless_is_still_refused(project, tools, script):
    kept = project.write("kept", "kept")
    with pytest.raises(LobsterError, match="is not mocked"):
        run(steps({"run": script}))
    assert kept.read_text() == "kept"


def test_a_filter_is_the_systems_own_whatever_the_steps_path(project, tools):
    project.program("own/sort", "echo not the filter")
    step = {"run": "list | sort", "env": {"PATH": str(project.root / "own"), "LC_ALL": "C"}}
    assert run(steps(step)).steps["a"].stdout == "a\nb\n中文\n"


def test_a_mock_of_a_builtin_answers_in_a_pipe(tools):
    mock.command("echo", stdout="mocked")
    assert outcome("echo real | cat")[0] == "mocked"


@pytest.mark.parametrize(
    ("text", "commands"),
    [
        ("a|b", [["a"], ["b"]]),
        ("a 'x|y' |\n  b \\\n | c", [["a", "x|y"], ["b"], ["c"]]),
        *((text, None) for text in ("a || b", "a |& b", "a |", "| a", "a\n| b", "a | X=1 b")),
        *((text, None) for text in ("a | b >c", "a | while b", "a | b $c", "! a | b", "a | # b")),
    ],
)
def test_only_plain_commands_make_a_plain_pipe(text, commands):
    assert plain_pipe(text, {}) == commands
