import json

import pytest
import yaml
from support import REPOSITORY, command, run_file, steps

from lobster_nb import lint
from lobster_nb.checks.finding import RULES
from lobster_nb.commands.lint import lint_files

pytestmark = pytest.mark.usefixtures("project")
MISTAKES = yaml.safe_load((REPOSITORY / "tests/data/mistakes.yaml").read_text())
CASES = yaml.safe_load((REPOSITORY / "tests/data/lint_cases.yaml").read_text())
EXAMPLES = [
    pytest.param(rule, case, id=f"{rule}-{number}")
    for rule, cases in CASES.items()
    for number, case in enumerate(cases)
]


def line_with(text, part):
    return text[: text.index(part)].count("\n") + 1


def serious(source):
    return [finding for finding in lint(source) if finding.severity != "hint"]


def judged(source, lobster=None):
    return (
        lint_files([source], repair=False, lobster_version=lobster)[0] if lobster else lint(source)
    )


def said(source, lobster=None):
    """Every finding, written as under `says` in the data files."""
    return "".join(
        f"{each.line}:{each.column} {each.severity} [{each.rule}] {each.message}\n"
        for each in judged(source, lobster)
    )


def repair(path):
    lint_files([path], repair=True)
    once = path.read_bytes()
    assert lint_files([path], repair=True)[1] == [] and path.read_bytes() == once
    return once.decode()


def test_every_rule_has_cases():
    assert CASES.keys() == RULES["text"].keys()


@pytest.mark.parametrize(("rule", "case"), EXAMPLES)
def test_rules(project, rule, case):
    project.write("gated.lobster", steps({"approval": True}))
    project.write("holds-gated.lobster", steps({"workflow": "gated.lobster"}))
    project.write("broken.lobster", "steps: []")
    path = project.write("flow.lobster", case["text"])
    assert said(path, case.get("lobster")) == case["says"]
    assert (rule, line_with(case["text"], "# here")) in [
        (each.rule, each.line) for each in judged(path, case.get("lobster"))
    ]
    repaired = repair(path)
    assert "# here" in repaired
    assert [part for part in case.get("fixed", []) if part not in repaired] == []


@pytest.mark.parametrize("name", MISTAKES)
def test_mistakes_of_public_workflows_are_reported_on_their_line(project, name):
    case = MISTAKES[name]
    assert said(project.write("flow.lobster", case["workflow"])) == case.get("says", "")
    lines = [finding.line for finding in serious(case["workflow"])]
    if "at" in case:
        assert line_with(case["workflow"], case["at"]) in lines
    else:
        assert lines == []


@pytest.mark.parametrize(
    "name", [name for name, case in MISTAKES.items() if case.keys() & {"means", "prompt"}]
)
def test_a_repair_means_the_right_thing_on_real_lobster(project, lobster, name):
    case = MISTAKES[name]
    path = project.write("w.lobster", case["workflow"])
    repair(path)
    result = run_file(lobster, path)
    seen = result["output"] if "means" in case else result["requiresApproval"]["prompt"]
    assert seen == case.get("means", case.get("prompt"))


@pytest.mark.parametrize(
    "script",
    [
        'f=out; cp "$f.json" "${f}.bak" "$HOME/x" "${TMPDIR:-/tmp}"',
        "for later in a b; do cat $later.json; done",
        'while IFS= read -r city; do echo "$city"; done',
        "jq --arg city x '.[] as $row | select($row.id and $row.json == $city)'",
        "jq '.a[0] as $x | [[1]] | {a: {b: $x}} | $ENV.HOME'",
        'awk \'{ a[$1] += $2; if ($1 == "x") print $NF > "/dev/stderr" }\'',
        "cat <<'END'\n[[ $city ]] source x <<< ${other} {{ city }}\nEND",
        "python3 - <<END\nxs=(1, 2); print(f'{{city}}')\nEND",
        "node -e 'const n = 1; console.log(`${n}`)'",
        "sed 's/{{city}}/x/' page.html",
        "gh api x --template '{{range .}}{{.city}}{{end}}' | sort --key=2 | head -n 2",
        "bash -c '[[ -n $1 ]] && source x' _ y",
        'echo "他说“你好”" # [[ $city',
        "echo $(( (1 + 2) * 3 )) ${#HOME} ${HOME%/*} ${HOME:-x} 2>&1 >/dev/null",
        "exec 2>&1; exec tool --json; map() { :; }; map",
        'curl -H "Authorization: Bearer $API_TOKEN" "https://x/?q=1&r=2"',
        "grep '[[:space:]]' x; find . -exec ls {} \\;",
        "jq '{city}' | xargs -I {city} echo {city}",
        "curl -w '%{city}' 'x/{a,b}' x/{other} \"$(later.sh)\" # {city}",
        "for env in a b; do cat $env.yaml $env.MD5sum; done; date +%city% ${HOME:+a,b}",
        "curl https://x/graphql -d '{ user {city} }'",
    ],
)
def test_no_false_alarm(script):
    text = steps(script, {"id": "later", "run": "true"}, args={"city": {"default": "Oslo"}})
    assert serious(text) == []


@pytest.mark.parametrize(
    "scripts",
    [
        ("n=1; echo $n", "n=2; echo $n"),
        ("PATH=$PATH:bin; export PATH; tool", "echo $PATH"),
        ("TOKEN=x", '. ./.env; tool "$TOKEN"'),
        ("n=1", "echo ${n:-2}"),
        ("(cd out)", "cd out && make", "cd out || exit 1", "tool"),
        ("tool", {"run": "echo Done? | jq -R .", "approval": True}),
    ],
)
def test_no_false_alarm_across_steps(scripts):
    assert serious(steps(*scripts)) == []


@pytest.mark.parametrize(
    "text",
    [
        steps("n=1", 'echo "[$n]"'),
        steps({"id": "收集", "run": "echo [1]"}, {"run": "cat", "stdin": "$收集.stdout"}),
        steps("echo '[${城市}]'", args={"城市": {"default": 1}}),
    ],
)
def test_what_is_said_to_be_lost_is_lost_on_real_lobster(project, lobster, text):
    assert serious(text) != []
    assert run_file(lobster, project.write("w.lobster", text))["output"] not in ([1], [[1]])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("steps:\n\t- id: a\n\t  run: x", "tab"),
        ("steps:\n\xa0\xa0- id: a\n\xa0\xa0\xa0\xa0run: x", "non-breaking"),
        ("steps:\n  - id: a\n    run:\xa0x", "non-breaking"),
        ("steps:\n  - id: a\n    run：echo", "full-width colon"),
        ("name：x\nsteps：\n  - id：a", "full-width colon"),
        ("{“steps”: [{“id”: “a”}]}", "curly"),
        ("steps:\n  - id: a\n    approval: “Next: go?”", "urly"),
        ("name: x\nsteps:\n- id: a\nrun: x", "indentation"),
        ("steps:\n- id: a\nrun: x\n- id: b\nrun: y", "indentation"),
        ("```yaml\nsteps:\n  - {id: a, run: x}\n```", "Markdown fence"),
        ("steps: [{id: a, run: x}]\n---\nsteps: []", "second YAML document"),
        (
            "steps:\n  - id: a\n    run: x --json '{\n      \"a\": 1\n      }'",
            "multi-line quoted JSON",
        ),
        ("steps:\n  - id: a\n    run: 'x\n    y'", "PyYAML accepts"),
        ("steps:\n  - id: a\n    stdin: [1,\n    2]\n    run: x", "PyYAML accepts"),
        ("steps:\n  - id: a\n    run: echo a: b", "colon and a space"),
    ],
)
def test_pasted_text_gets_its_cause_and_lobster_refuses_it_too(project, lobster, text, cause):
    [finding] = lint(text)
    assert cause in finding.message and finding.severity == "error"
    (project.root / "w.lobster").write_text(text)
    assert run_file(lobster, "w.lobster")["ok"] is False


@pytest.mark.parametrize(
    "layout", ["  {}  # lobster-nb: ignore {}", "  # lobster-nb: ignore {1}\n  {0}"]
)
def test_a_comment_silences_one_rule_on_one_line(project, layout):
    line = layout.format("A: 1", "dropped-env")
    path = project.write(
        "w.lobster",
        f"env:\n{line}\n  B: 2  # lobster-nb: ignore bare-arg\nsteps: [{{id: a, run: x}}]",
    )
    assert ["`B`" in finding.message for finding in lint(path)] == [True]
    assert "A: 1" in repair(path) and lint(path) == []


def test_json_that_starts_with_a_bom_is_an_error(project):
    path = project.root / "w.json"
    path.write_text(steps("true"), encoding="utf-8-sig")
    assert said(path) == (
        "1:1 error [syntax] Lobster cannot read JSON that starts with a BOM. Save it without one.\n"
    )


def test_advice_for_a_json_file_is_json(project):
    path = project.write("w.json", '{"args": {"n": 1}, "steps": [{"id": "a", "run": "x"}]}')
    assert said(path) == (
        "1:16 error [arg-without-default-key] Lobster ignores this value, so `n` arrives empty. "
        'Write `{"default": 1}`.\n'
    )


@pytest.mark.parametrize(
    "later",
    [
        [{"run": "act", "when": "$gate.approved"}],
        [{"run": "act", "when": "$scan.json"}],
        [{"approval": True}, {"run": "act"}],
    ],
    ids=["checks the gate", "is skipped with the gate", "has a gate of its own"],
)
def test_a_gate_may_be_skipped_if_the_later_step_is_safe(later):
    gate = {"id": "gate", "approval": True, "when": "$scan.json"}
    assert serious(steps({"id": "scan", "run": "scan"}, gate, *later)) == []


def test_a_repair_keeps_the_bom_line_ends_and_json(project):
    text = "\ufeff# 注释\r\nenv:\r\n  A: 1\r\nsteps: [{id: a, run: x}]\r\n"
    (path := project.root / "w.lobster").write_bytes(text.encode())
    assert repair(path) == text.replace("1", '"1"')
    call = {"tool": "t", "action": "a", "args": {"p": "${x}"}}
    text = steps("echo $x", {"approval": True, "prompt": "Go"}, call, args={"x": 1})
    path = project.write("w.json", json.dumps(json.loads(text), indent="\t"))
    assert (
        json.loads(repair(path))["steps"][1]["approval"] == {"prompt": "Go"} and serious(path) == []
    )


def test_the_command_reads_folders_and_prints_text_or_json(project):
    project.write("workflows/a.lobster", "steps:\n  - {id: 中文, run: x, if: false}")
    project.write("workflows/settings.yaml", "colour: red")
    done = command("lobster-nb", "lint", "--format", "json", "workflows")
    [finding] = json.loads(done.stdout)
    assert "Did you mean `when`?" in finding.pop("message") and done.returncode == 1
    del finding["edits"]  # tests/commands/test_lint_edits.py applies them
    assert finding == {
        "path": "workflows/a.lobster",
        "line": 2,
        "column": 22,
        "rule": "unknown-key",
        "severity": "error",
    }
    assert "\n" + " " * 27 + "^\n1 error." in command("lobster-nb", "lint", "workflows").stdout
    assert command("lobster-nb", "lint", "--fix", "workflows").returncode == 0


def test_inline_pipelines_are_linted():
    assert said("exec seq 3\n| approve\n| head 2") == (
        "3:8 error [ignored-word] `head` ignores `2`. Write `--n 2`.\n"
    )
