"""What other programs read from this repository: the skill, the hook and the CI recipe."""

import re
import shlex

from support import REPOSITORY, command

from lobster_nb.language.yaml.document import read_document

GOOD = "steps:\n  - {id: a, run: echo one}\n"


def test_the_skill_has_the_front_matter_that_openclaw_asks_for():
    _, front, _ = (REPOSITORY / "SKILL.md").read_text().split("---\n", 2)
    skill = read_document(front).value
    assert re.fullmatch("[a-z0-9-]+", skill["name"])
    assert len(skill["description"]) < 160 and "\n" not in skill["description"]
    assert skill["metadata"]["openclaw"]["requires"]["bins"] == ["lobster-nb"]


def test_the_hook_lints_the_workflows_among_a_commits_files(project):
    [hook] = read_document((REPOSITORY / ".pre-commit-hooks.yaml").read_text()).value
    staged = ["a.lobster", "my flows/B.LOBSTER", "a.scenarios.yaml", "a.lobster.bak", "ci.yml"]
    chosen = [name for name in staged if re.search(hook["files"], name)]
    assert chosen == staged[:2]
    for name in chosen:
        project.write(name, GOOD)
    assert command(*shlex.split(hook["entry"]), *chosen).returncode == 0
    project.write(chosen[1], GOOD.replace("run:", "if: false, run:"))
    done = command(*shlex.split(hook["entry"]), *chosen)
    assert done.returncode == 1 and "my flows/B.LOBSTER:2:" in done.stdout
    assert f"- id: {hook['id']}" in (REPOSITORY / "docs/ci.md").read_text()


def test_the_ci_recipe_passes_until_a_workflow_changes(shell, project):
    page = (REPOSITORY / "README.md").read_text()
    [recipe] = re.findall(r"(?ms)^```yaml\n(# \.github/.*?)^```$", page)
    steps = read_document(recipe).value["jobs"]["test"]["steps"]
    script = "\n".join(
        step["run"] for step in steps if step.get("run", "").startswith("lobster-nb")
    )
    shell.run(f"%%lobster a\n{GOOD}")
    shell.run("%lobster export a")
    done = command("sh", "-ec", script)
    assert done.returncode == 0, done.stdout
    project.write("workflows/a.lobster", GOOD.replace("one", "two"))
    assert command("sh", "-ec", script).returncode == 1
