"""The docs and notebooks say what the product does."""

import inspect
import os
import re
import shutil
import sys

import nbformat
import pytest
from refresh import generated_pages
from support import REPOSITORY, command

import lobster_nb

# Its examples are mistakes, and `make docs` has already linted them.
LINT_RULES = "lint-rules.md"
PAGES = [
    REPOSITORY / "README.md",
    REPOSITORY / "SKILL.md",
    *sorted((REPOSITORY / "docs").glob("*.md")),
]
NOTEBOOKS = sorted((REPOSITORY / "notebooks").glob("*.ipynb"))


def blocks(page):
    return re.findall(r"(?ms)^```(\w+)\n(.*?)^```$", page.read_text())


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if blocks(page) and page.name != LINT_RULES],
    ids=lambda page: page.name,
)
def test_every_example_runs(page, shell, project, capsys, request, monkeypatch):
    output = ""
    for kind, text in blocks(page):
        if kind == "text":
            assert text.strip() in output
        elif kind == "sh":
            if "--on lobster" in text:
                folder = os.path.dirname(request.getfixturevalue("lobster"))
                monkeypatch.setenv("PATH", folder, prepend=os.pathsep)
            done = command("sh", "-ec", text)
            assert done.returncode == 0, done.stdout + done.stderr
            output = done.stdout
        elif (kind == "yaml" and text.startswith("# ")) or re.match(r"# \S+\.py\n", text):
            project.write(*text[2:].split("\n", 1))
        elif kind != "console":  # `make`, and the cron job that the real gateway's test adds
            output = shell.run(text).text + capsys.readouterr().out


def test_the_generated_pages_show_real_output():
    for path, text in generated_pages():
        assert path.read_text() == text, "run `make docs`"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, heading in re.findall(r"\]\((?!http)([^)#]+)#?([^)]*)\)", page.read_text()):
        path = page.parent / target
        assert path.exists()
        assert not heading or f"## {heading.replace('-', ' ')}\n" in re.sub(
            "[',]", "", path.read_text().lower()
        )


def test_every_public_name_exists_and_is_documented():
    manual = "".join(page.read_text() for page in PAGES)
    assert [
        name
        for name in lobster_nb.__all__
        if not getattr(lobster_nb, name) or f"`{name}" not in manual
    ] == []


def test_every_public_argument_is_in_the_api_page():
    page = (REPOSITORY / "docs/api.md").read_text()
    for name in filter(str.islower, set(lobster_nb.__all__) - {"mock"}):
        listed = re.search(rf"\| `{name}\((.*?)\)`", page)[1].replace("*, ", "").split(", ")
        assert listed == list(inspect.signature(getattr(lobster_nb, name)).parameters)


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.name)
def test_nbval_checks_every_cell(path):
    cells = [cell for cell in nbformat.read(path, 4).cells if cell.cell_type == "code"]
    assert all(cell.execution_count and not cell.metadata.get("tags") for cell in cells)
    assert not re.search(
        "NBVAL_|PYTEST_VALIDATE|lnb1|jupyter.widget-(view|state)", path.read_text()
    )


def test_nbval_fails_when_a_result_changes(project):
    (project.root / "notebooks").mkdir()
    path = project.root / "notebooks/first.ipynb"
    shutil.copy(NOTEBOOKS[0], path)
    path.write_text(path.read_text().replace('\\"gigabytes\\": 41', '\\"gigabytes\\": 40'))
    done = command(sys.executable, "-m", "pytest", "--nbval", "--nbval-current-env", path)
    assert done.returncode == 1 and "2 failed" in done.stdout and "mismatch 'text/" in done.stdout


def test_the_sandbox_notebook_gives_the_same_output_and_export_at_both_levels(either_level):
    path = either_level.root / "notebooks/sandbox.ipynb"
    path.parent.mkdir()
    shutil.copy(REPOSITORY / "notebooks/07-sandbox.ipynb", path)
    done = command(sys.executable, "-m", "pytest", "--nbval", "--nbval-current-env", path)
    assert done.returncode == 0, done.stdout
    exported = "workflows/returns.scenarios.yaml"
    assert (either_level.root / exported).read_text() == (REPOSITORY / exported).read_text()
