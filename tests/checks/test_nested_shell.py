"""Shell text means the same to lint, to `--fix` and to mocks when another shell is given it."""

import re
import shlex
import textwrap

import pytest
import yaml
from support import REPOSITORY, command, run_file, steps

from lobster_nb import LobsterError, lint, mock, run
from lobster_nb.checks.lint import fix
from lobster_nb.checks.text.linted_text import LintedText
from lobster_nb.language.source import Source

pytestmark = pytest.mark.usefixtures("project")
CASES = yaml.safe_load((REPOSITORY / "tests/data/lint_cases.yaml").read_text())


def escaped(script, signs):
    """As an author would, it leaves alone what Lobster pastes."""
    return re.sub(rf"(?!\$\{{who\}}|\$\w+\.json)[{signs}\\$`]", r"\\\g<0>", script)


FORMS = {
    "argument": lambda script, shell="bash": f"{shell} -c {shlex.quote(script)}",
    "stdin": lambda script, shell="bash": f"{shell} <<'E'\n{script}\nE",
    "cat": lambda script, shell="bash": f"{shell} -c \"$(cat <<'E'\n{script}\nE\n)\"",
}
KIN = FORMS | {
    "double quotes": lambda script: f'env A=1 bash -lc "{escaped(script, chr(34))}"',
    "unquoted": lambda script: f"bash -euo pipefail <<E\n{escaped(script, '')}\nE",
    "piped": lambda script: f"cat <<-'E' | nice -n 1 sh -s\n\t{script}\n\tE",
    "twice": lambda script: FORMS["stdin"](FORMS["argument"](script, "dash")),
}


def wrapped(text, form, shell):
    """The workflow with each `run` wrapped in a block, and the old line of each new line."""
    nodes = [step.shell for step in LintedText(Source.of_text(text)).steps if step.shell]
    rows = list(enumerate(text.split("\n"), 1))
    for node in reversed(nodes):
        first, last = (text.count("\n", 0, at) + 1 for at in (node.start, node.end - 1))
        if node.in_flow:  # it stays on its line
            spelt = yaml.dump(form(node.value, shell), default_style='"', width=9999).strip()
            start = node.start - text.rfind("\n", 0, node.start) - 1
            row = rows[first - 1][1]
            rows[first - 1] = first, row[:start] + spelt + row[start + len(node.written) :]
            continue
        key = text[text.rfind("\n", 0, node.start) + 1 : node.start]
        script = node.value.rstrip("\n")
        block = textwrap.indent(form(script, shell), " " * len(key)).split("\n")
        start = text.count("\n", 0, node.offset_of(0)) + 1
        before = form("@", shell).split("@")[0].count("\n")
        old = [min(max(start + n - before, start), last) for n in range(len(block))]
        rows[first - 1 : last] = [(first, f"{key}|"), *zip(old, block, strict=True)]
    return "\n".join(row for _, row in rows), [line for line, _ in rows]


def can_be_wrapped(rule, text):
    """The faults of YAML go when a value is written anew."""
    linted = LintedText(Source.of_text(text))
    nodes = [step.shell for step in linted.steps if step.shell]
    is_about_yaml = rule in ("syntax", "cut-by-comment") or any(n.tag or n.anchor for n in nodes)
    return nodes and linted.is_readable and not is_about_yaml


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("rule", CASES)
def test_a_wrapped_step_has_the_same_findings_on_the_same_lines(rule, form):
    for text in (case["text"] for case in CASES[rule] if can_be_wrapped(rule, case["text"])):
        expected = {(each.rule, each.line, each.severity) for each in lint(text)}
        is_about_sh = any(each[0] in ("bash-syntax", "macos-or-linux") for each in expected)
        new, old_lines = wrapped(text, FORMS[form], "sh" if is_about_sh else "bash")
        found = {(each.rule, old_lines[each.line - 1], each.severity) for each in lint(new)}
        fed = [s for s in LintedText(Source.of_text(text)).steps if s.shell and s.get("stdin")]
        if form == "stdin" and fed:  # the script takes the place of the data
            assert any(s.is_gate for s in fed) or "stdin-not-read" in {each[0] for each in found}
            about_input = ("stdin-not-read", "stream-by-path", "invoke-in-shell")
            found, expected = ({e for e in s if e[0] not in about_input} for s in (found, expected))
        elif form == "stdin":
            expected = {each for each in expected if each[0] != "stream-by-path" or each in found}
        assert found == expected, new


@pytest.mark.parametrize(
    "script",
    [
        *(form("[[ -n $HOME ]] && cat <<< x; set -o pipefail") for form in FORMS.values()),
        "zsh -c 'for f (a b) print $f; [[ -n x ]]'",
        "bash -c \"echo '$LOBSTER_ARG_WHO'\"",
        "export who=x; bash -c 'echo $who'",
        "n=1 sh -c 'echo ${n}'",
        "tool | sh -c 'cat /dev/stdin'",
        "sh -c 'echo x > /dev/stdout' | tool",
        "bash script.sh <<'E'\nit's {{ data\nE",
        "bash 3<<'E'\nit's data\nE",
        "ssh host bash -c 'if'",
    ],
)
def test_no_false_alarm(script):
    assert lint(steps(script, args={"who": {"default": "x"}})) == []


@pytest.mark.parametrize("form", KIN)
def test_repairs_survive_the_outer_quotes_on_real_lobster(project, lobster, form):
    script = """printf '%s|' '${who}' 'to ${who}' "{{ who }}" "$who" $a.json.list[0]"""
    odd = 'it\'s "$(echo run)" `x`'
    data = r"""printf %s '{"list": ["a; b"]}'"""
    text = steps(data, KIN[form](script), args={"who": {"default": "x"}})
    repaired = fix(Source.of_text(text))
    assert lint(text) != [] and lint(repaired) == []
    workflow = yaml.safe_load(repaired) | {"args": {"who": {"default": odd}}}
    path = project.write("w.lobster", yaml.safe_dump(workflow, width=9999))
    assert run_file(lobster, path)["output"] == [f"{odd}|to {odd}|{odd}|{odd}|a; b|"]


def test_no_repair_reads_a_variable_that_would_not_arrive():
    text = steps("env -i sh -c 'echo ${who}'", args={"who": {"default": "x"}})
    assert [each.rule for each in lint(text)] == ["pasted-into-shell"]
    assert fix(Source.of_text(text)) == text


@pytest.mark.parametrize("form", KIN)
def test_the_calls_inside_are_mocked(project, either_level, form):
    text = steps(KIN[form]('/opt/inbox list "$HOME"\necho hi | notify send\necho end'))
    printed = command("lobster-nb", "mocks", str(project.write("w.lobster", text))).stdout
    assert re.findall(r'mock\.(\w+)\("(.*?)"', printed) == [
        ("command", "/opt/inbox list"),
        ("command", "notify send"),
    ]
    mock.command("/opt/inbox list", stdout="mail\n")
    with pytest.raises(LobsterError, match="notify send"):
        run(text).raise_for_status()
    mock.command("notify send", stdout="sent\n")
    done = run(text)
    assert done.steps["a"].stdout == "mail\nsent\nend\n"
    assert [call.stdin for call in done.calls] == ["", "hi\n"]


def test_a_filter_swallows_the_rest_of_a_script_on_stdin():
    assert run(steps("bash <<'E'\necho a\ncat >/dev/null\necho b\nE")).steps["a"].stdout == "a\n"


@pytest.mark.parametrize("form", FORMS)
def test_a_failure_that_the_inner_script_runs_past_is_found(project, form):
    project.write("w.lobster", steps(FORMS[form]("inbox list\nnotify send")))
    project.write(
        "mocks.py",
        "from lobster_nb import mock\n"
        "mock.command('inbox list', exit_code=1)\nmock.command('notify send', stdout='')",
    )
    done = command("lobster-nb", "test", "w.lobster", "--update", "--mocks", "mocks.py")
    assert "[swallowed-failure]" in done.stdout + done.stderr
