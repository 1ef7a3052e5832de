import pytest
from support import steps

from lobster_nb import lint

pytestmark = pytest.mark.usefixtures("project", "jq", "lobster")  # Lobster comes with Node


def faults(script):
    text = steps("echo 1", script, args={"n": {"default": 1}})
    return [each.severity for each in lint(text) if each.rule == "code-syntax"]


@pytest.mark.parametrize(
    "script",
    [
        'python3 -c "print($N + ${n}, $a.json)"',
        "python3 -c 'print(1 ${n} 2, ${n})'",
        "python3 - <<END\nx = $(tool)\nprint('\\$', x)\nEND",
        "python3 -m json.tool <<'END'\nnot code\nEND",
        "python3 tool.py -c 'not code'",
        "python2.1 -c 'print 1'",
        "bash -c \"python3 -c 'print($N)'\"",
        "node -e 'import fs from \"fs\"; await fs.promises.stat(`${x}`)'",
        "node -e 'with (Math) console.log(PI)'",
        "jq -n --arg a 1 --slurpfile b none '[input, $a, $b, $ENV.X, $ARGS, $__loc__]'",
        "jq '$late' --argjson late 1",
        "jq -L lib 'include \"mine\"; mine'",
        "jq -rf filter.jq 'my data.json'",
        'jq ".$KEY | select(. > ${n})"',
        "jq '$x' \"$@\"",
        "jq() { :; }; jq '('",
        "xargs -I% python3 -c 'print(%)'",
    ],
)
def test_right_code_is_quiet(script):
    assert faults(script) == []


@pytest.mark.parametrize(
    ("script", "severity"),
    [
        ("python3 -uc 'import sys; for x in y: pass'", "error"),
        ('python3 -c \'print(f"{d[\\"a\\"]}")\'', "error"),
        ("timeout 5 python3 -c \"$(cat <<'END'\nif x\n  y\nEND\n)\"", "error"),
        ("python3 -c \"print('$N'\"", "warning"),
        ("node <<'END'\nimport fs from 'fs'\nfs.(\nEND", "error"),
        ("x=$(tool | jq -r --arg a \"$A\" '.[] | selct(.a)')", "error"),
        ("jq 'select(.a > ${n}) | {a'", "warning"),
        ({"pipeline": "exec jq '.a |'"}, "error"),
    ],
)
def test_wrong_code_is_found(script, severity):
    assert faults(script) == [severity]


@pytest.mark.parametrize(
    "script", ['python3 -c \'type A = int; print(f"{d["a"]}")\'', "jq 'if . then abs end'"]
)
def test_code_for_a_newer_version_is_at_most_a_hint(script):
    assert faults(script) in ([], ["hint"])


def test_nothing_is_run(project, monkeypatch):
    ran = project.root / "ran"
    write = f'require("fs").writeFileSync("{ran}", "")'
    monkeypatch.setenv("NODE_OPTIONS", f"--require {project.write('hook.js', write)}")
    for end in ("", "; ("):
        python, node = f'python3 -c \'open("{ran}", "w"){end}\'', f"node -e '{write}{end}'"
        assert len(faults(f"{python}; {node}")) == 2 * bool(end)
    # If this ran, it would print what looks like a complaint.
    assert faults("jq -n '\"jq: error: ran at <top-level>, line 1\" | halt_error'") == []
    assert not ran.exists()
