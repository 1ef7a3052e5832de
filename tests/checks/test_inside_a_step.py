"""Mistakes inside a step's text that Lobster runs past, each beside right steps that stay quiet."""

import json
import re

import pytest
from support import command, steps
from support.in_process import cli

from lobster_nb import lint, mock, run

pytestmark = pytest.mark.usefixtures("project", "jq")
PULLS = [
    {"title": "A", "author": "ann", "head": {"sha": "1"}, "closer": None, "tags": []},
    {"title": "B", "author": "bo", "head": {"sha": "2"}, "closer": None, "tags": [], "note": "x"},
]


def found(*fields, **options):
    execution = run(steps(*fields), **options)._driver.execution
    return [(each.rule, each.severity) for each in execution.findings], execution.warnings


def on_lobster(lobster, path):
    done = json.loads(command(lobster, "run", "--mode", "tool", "--file", path).stdout)
    assert done["ok"], done
    return done["output"]


@pytest.mark.parametrize(
    ("text", "severity", "advice"),
    [
        ("template --text 'Fix by {{author.login}}'", "error", "`author` is text"),
        ("template '{{titel | upper}}'", "error", "Did you mean `title`"),
        ("map id={{sha}}", "error", "under `head`"),
        ("template '{{milestone}}'", "warning", "`{{milestone | default none}}`"),
        ("exec --stdin json jq .[].titel", "error", "`.[].titel` finds nothing"),
        ("jq -r '.[0].head.shaa'", "error", "Did you mean `sha`"),
        ("pulls list | jq -c 'map({titel, n: 1})'", "error", "`title`"),
        ("""cat | jq -r '.[] | "by \\(.auhtor)"'""", "error", "`author`"),
        ("""x=$(cat); printf %s "$x" | jq 'sort_by(.titel) | length'""", "error", "`title`"),
        ("bash -c 'jq .[].milestone'", "warning", '`(.[].milestone // "")`'),
        ("template '{{note}} {{closer.login}} {{tags.0}} {{title.length}} {{.}}'", None, ""),
        ("template '{{milestone | default none}}'", None, ""),
        ("map a={{title}} b={{a}} head={{head.sha}}", None, ""),
        ("where title=Z | template '{{titel}}'", None, ""),
        ("jq '.[] | .note, .closer.login, .x // 1, .y?, (.z | values), .w == 1'", None, ""),
        ("jq '.[] | select(.draft) | .reason'", None, ""),
        ("jq 'map({t: .title}) | .[].t'", None, ""),
        ("jq '.[] | if .x then .y else 1 end'", None, ""),
        ("jq '.[0] | .x = 1 | .x'", None, ""),
        ("jq -e '.[0].error' || echo fine", None, ""),
        ("""echo '{"x": 1}' | jq .x; jq -n .x""", None, ""),
        ("""echo '{"x": 1}' | bash -c 'jq .x'""", None, ""),
        ("""sh -c 'echo {\\"x\\":1}' | sh -c 'jq .x'""", None, ""),
        ('jq .x <<E\n{"x": 1}\nE', None, ""),
    ],
)
def test_a_path_that_finds_nothing(text, severity, advice):
    mock.command("pulls list", json=PULLS)
    key = "pipeline" if re.match("template|map|where|exec", text) else "run"
    kinds, texts = found("pulls list", {key: text, "stdin": "$a.json"})
    assert kinds == ([("empty-field", severity)] if severity else [])
    assert advice in "".join(texts)


@pytest.mark.parametrize(("field", "count"), [("note", 0), ("titel", 1)])
def test_a_field_that_any_round_of_a_loop_has_is_optional(field, count):
    mock.command("pulls list", json=PULLS)
    body = [{"id": "each", "run": f"jq .{field}", "stdin": "$item.json"}]
    assert len(found("pulls list", {"for_each": "$a.json", "steps": body})[0]) == count


@pytest.mark.parametrize(
    ("text", "severity"),
    [
        ('store get "daily/$DAY.csv"', "error"),
        ("store get daily/${DAY}.csv", "error"),
        ('store get --day "$DAY"', "error"),
        ('file="daily/$DAY.csv"; store get "$file"', "error"),
        ("""bash -c 'echo "https://a.test/$DAY/all"'""", "error"),
        ('cat "daily/$DAY.csv"', "error"),
        ('[ "$DAY" = 2026-01-01 ] || echo other', "error"),
        ("""printf '{"day": "%s"}' "$DAY\"""", "error"),
        ('store say "On $DAY we ship"', "warning"),
        ('store say "We ship on $DAY"', None),
        ("store get $DAY", None),
        ('store get "daily/$(echo "$DAY").csv" "${DAY%?}"', None),
        ("""echo "$DAY" | store put '$DAY.csv'; [ -n "$DAY" ]""", None),
        ('DAY=$(printf %s "$DAY"); store get "daily/$DAY.csv"', None),
    ],
)
def test_a_newline_that_reaches_an_argument(text, severity):
    mock.command("store")
    step = {"run": text, "env": {"DAY": "$a.stdout"}, "on_error": "continue"}
    kinds, _ = found("echo 2026-01-01", step)
    assert kinds == ([("trailing-newline", severity)] if severity else [])


@pytest.mark.parametrize(
    ("value", "text"), [("$a.stdout", 'echo "daily/$F.csv"'), ("daily/$a.stdout/x", 'echo "$F"')]
)
def test_the_advice_on_a_newline_works_on_lobster(value, text, project, lobster):
    step = {"run": text, "env": {"F": value}}
    [warning] = found("echo monday", step, real=True)[1]
    start = re.search("start the command with `(.*?)`", warning)[1]
    step["run"] = f"{start} {text}"
    assert found("echo monday", step)[0] == []
    [output] = on_lobster(lobster, project.write("w.lobster", steps("echo monday", step)))
    assert re.fullmatch(r"daily/monday(\.csv|/x)\n", output)


def test_a_newline_through_the_args_of_a_sub_workflow(project):
    project.write("workflows/child.lobster", steps('echo "$LOBSTER_ARG_DAY.csv"'))
    child = {"workflow": "child.lobster", "workflow_args": {"day": "$a.stdout"}}
    assert found("echo monday", child)[0] == [("trailing-newline", "error")]


@pytest.mark.parametrize(
    ("step", "count"),
    [
        ('python3 ship.py "{{ DEPOT }}"', 1),
        ("gh api {{DEPOT}}/x ${{ env.DEPOT }}", 2),
        ("ship {DEPOT}", 1),
        ({"run": "cat", "stdin": "to {{ DEPOT }}"}, 1),
        ({"run": "ls", "cwd": "{{ DEPOT }}"}, 1),
        ('sed "s/{{ DEPOT }}/$DEPOT/" letter.txt', 0),
        ({"run": "python3 fill.py", "stdin": "to {{ DEPOT }}"}, 0),
        ({"pipeline": "template '{{ DEPOT }}'"}, 0),
        ("docker ps --format '{{.DEPOT}}' # {{ DEPOT }}", 0),
        ('ship "$DEPOT" "${DEPOT}" "{{ OTHER }}"', 0),
    ],
)
def test_a_variable_in_braces(step, count):
    findings = lint(steps(step, env={"DEPOT": "north"}))
    assert sum(each.rule == "foreign-template" for each in findings) == count


def test_the_repairs_work_on_lobster(project, lobster):
    project.write("workflows/parts/child.lobster", steps("echo from the child"))
    path = project.write(
        "workflows/w.lobster",
        """env: {DEPOT: north side}
steps:
  - id: child
    run: ./workflows/parts/child.lobster
  - id: words
    run: printf '%s|' {{ DEPOT }} "a{{DEPOT}}b" 'c {{ env.DEPOT }}' "$(cat)"
    stdin_from: child.stdout
""",
    )
    assert {each.rule for each in lint(path) if each.severity == "error"} == {
        *("workflow-as-program", "foreign-template", "unknown-key")
    }
    cli("lint", "--fix", path)
    assert lint(path) == []
    assert on_lobster(lobster, path) == ["north side|anorth sideb|c north side|from the child|"]


@pytest.mark.parametrize(
    ("step", "count"),
    [
        ("./child.lobster --day 1", 1),
        ("date && timeout 5 bash child.lobster", 1),
        ({"pipeline": "exec ./child.lobster"}, 1),
        ("./gated.lobster", 1),
        ("./own.lobster", 0),
        ("cat child.lobster; lobster run child.lobster", 0),
    ],
)
def test_a_workflow_as_a_program_is_repaired_only_where_that_is_certain(step, count, project):
    project.write("child.lobster", steps("true"))
    project.write("gated.lobster", steps({"approval": "Go?"}))
    project.write("own.lobster", "#!/usr/bin/env lobster\nsteps: [{id: a, run: 'true'}]")
    path = project.write("w.lobster", steps(step))
    assert sum(each.rule == "workflow-as-program" for each in lint(path)) == count
    cli("lint", "--fix", path)
    assert '"workflow"' not in path.read_text()
