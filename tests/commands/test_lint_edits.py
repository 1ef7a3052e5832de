"""The edits in lint's JSON do what `--fix` does."""

import json
import re

import pytest
from support import REPOSITORY, cli

EXAMPLES = re.findall(r"(?ms)^```yaml\n(.*?)^```$", (REPOSITORY / "docs/lint-rules.md").read_text())


def findings_in(path):
    return json.loads(cli("lint", "--format", "json", path).stdout)


def apply(path, edits):
    """As a program would that has read only the docs."""
    text = path.read_bytes().decode()
    starts = [len(text) - len(text.removeprefix("\ufeff"))]
    starts += [match.end() for match in re.finditer("\n", text)]
    for edit in reversed(edits):
        start = starts[edit["line"] - 1] + edit["column"] - 1
        end = starts[edit["end_line"] - 1] + edit["end_column"] - 1
        text = text[:start] + edit["text"] + text[end:]
    path.write_bytes(text.encode())


@pytest.mark.parametrize(("bom", "line_end"), [("", "\n"), ("\ufeff", "\r\n")])
def test_the_edits_repair_each_rules_example_as_fix_does(project, bom, line_end):
    repaired = set()
    for example in EXAMPLES:
        text = bom + example.replace("\n", line_end)
        edited, fixed = project.root / "edited.lobster", project.root / "fixed.lobster"
        for path in (edited, fixed):
            path.write_bytes(text.encode())
        cli("lint", "--fix", fixed)
        for _ in range(20):
            repairs = [finding["edits"] for finding in findings_in(edited) if finding["edits"]]
            if not repairs:
                break
            apply(edited, repairs[0])
            repaired.add(example)
        assert edited.read_bytes() == fixed.read_bytes(), example
    assert len(repaired) > 5


def test_columns_count_code_points(project):
    path = project.write("a.lobster", "steps:\n  - {run: echo 中😀, id: a, timeoutMs: 5}\n")
    [finding] = findings_in(path)
    apply(path, finding["edits"])
    assert path.read_text() == 'steps:\n  - {run: echo 中😀, id: a, "timeout_ms": 5}\n'


def test_a_repair_that_fix_holds_back_is_not_offered(project):
    path = project.write("a.lobster", "steps:\n  - {id: a, run: x, timeoutMs: soon}\n")
    assert [finding["edits"] for finding in findings_in(path)] == [[]]


def test_no_edit_shows_a_secret(project):
    step = "{id: a, tool: message, args: {api_token: k8Jq2mZx91LpQw7v}}"
    findings = findings_in(project.write("a.lobster", f"steps:\n  - {step}\n"))
    assert findings and "k8Jq2mZx91LpQw7v" not in json.dumps(findings)
