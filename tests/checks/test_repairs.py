"""Every kind of repair that `lint --fix` makes is run on real Lobster."""

import pytest
import yaml
from support import REPOSITORY, http_server, run_file

from lobster_nb import lint
from lobster_nb.checks.lint import lint_source
from lobster_nb.commands.lint import lint_files
from lobster_nb.language.source import Source

pytestmark = pytest.mark.usefixtures("project")
REPAIRS = yaml.safe_load((REPOSITORY / "tests/data/repairs.yaml").read_text())


def cases(*, are_repaired):
    return [
        pytest.param(rule, case, id=f"{rule}-{number}")
        for rule, listed in REPAIRS.items()
        for number, case in enumerate(listed)
        if (len(case) > 1) == are_repaired
    ]


def written(project, rule, case):
    text = case["text"]
    path = project.write("w.lobster", f"steps:\n{text}" if text.startswith("-") else text)
    assert rule in [each.rule for each in lint(path)]
    return path


def test_every_rule_that_repairs_has_a_case():
    examples = yaml.safe_load((REPOSITORY / "tests/data/lint_cases.yaml").read_text())
    sources = [Source.of_text(case["text"]) for listed in examples.values() for case in listed]
    found = [each for source in sources for each in lint_source(source, edits_with="\n")]
    assert {each.rule for each in found if each.edits} <= REPAIRS.keys()


@pytest.mark.parametrize(("rule", "case"), cases(are_repaired=True))
def test_the_repaired_text_does_what_was_meant(project, lobster, monkeypatch, rule, case):
    project.program("orders", """echo '[{"id": 1, "total": 5}, {"id": 2, "total": 40}]'""")
    project.program("shop", """echo '{"town": "Oslo", "open": [9]}'""")
    path = written(project, rule, case)
    comments = [line.partition("# ")[2] for line in case["text"].splitlines()]
    left, _ = lint_files([path], repair=True)
    text = path.read_text()
    assert not [each for each in left if each.severity == "error" or each.rule == rule], text
    assert all(comment in text for comment in comments)
    with http_server(lambda body: (200, {"ok": True, "result": body})) as gateway:
        monkeypatch.setenv("OPENCLAW_URL", gateway.url)
        result = run_file(lobster, path)
    if "error" in case:
        assert case["error"] in result["error"]["message"]
    elif "asks" in case:
        assert [result["requiresApproval"][key] for key in ("prompt", "items")] == case["asks"]
    else:
        assert result.get("output") == case["output"], (text, result)


@pytest.mark.parametrize(("rule", "case"), cases(are_repaired=False))
def test_a_text_with_two_meanings_is_left(project, rule, case):
    assert lint_files([written(project, rule, case)], repair=True)[1] == []
