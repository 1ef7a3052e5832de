"""`export --check` finds each export of a notebook, or says that it cannot."""

import json

import pytest
from support import cli

pytestmark = pytest.mark.usefixtures("project")
TEXT = "steps:\n  - {id: a, run: echo one}\n"
SET_UP = [f"%%lobster d\n{TEXT}", "from pathlib import Path\nfrom lobster_nb import export, run"]


def check(project, *cells):
    listed = [{"cell_type": "code", "source": cell} for cell in [*SET_UP, *cells]]
    return cli("export", "--check", project.write("n.ipynb", json.dumps({"cells": listed})))


@pytest.mark.parametrize(
    "cell",
    [
        'export(run=d, path="x.lobster")',
        'import lobster_nb\nlobster_nb.export(d, Path("x.lobster"))',
        'import lobster_nb as nb, pathlib\nnb.export(d, pathlib.Path(".") / "x.lobster")',
        'from lobster_nb import export as e\ne(d, "x.lobster")',
        'print(export(\n    d,  # the run\n    "x.lobster",\n    overwrite=True,\n))',
        f'new = run({TEXT!r})\nexport(new, "x.lobster")',
        f'text = {TEXT!r}\nexport(run(source=text), "x.lobster")',
        f"new = run({TEXT!r})\n%lobster export new x.lobster",
        'export(run(Path("source.lobster")), "x.lobster")',
        "%lobster run source.lobster --name new\n%lobster export new x.lobster",
        'same = d\nsave = export\nwhere = "x.lobster"\nsave(same, where)',
        '!echo it\'s (\n%cd .\nlisted = !ls \\\n  -a\nexport?\nexport(d, "x.lobster")',
        'n = (7\n  % 2)\nif n:\n    !true\n    export(d, "x.lobster")',
        '%%time\nexport(d, "x.lobster")',
        '%time export(d, "x.lobster")',
        "if True:\n    %lobster export d x.lobster",
        'def f(d):\n    export = 1\nexport(d, "x.lobster")',
    ],
)
def test_an_export_is_followed_to_the_file_that_it_really_writes(shell, project, cell):
    project.write("source.lobster", TEXT)
    for each in [*SET_UP, cell]:
        shell.run(each)
    assert check(project, cell).stdout == "1 export checked, none drifted.\n"
    path = project.root / "x.lobster"
    path.write_text(path.read_text().replace("echo one", "echo two"))
    done = check(project, cell)
    assert done.returncode == 1
    assert "x.lobster has drifted" in done.stdout


@pytest.mark.parametrize(
    ("cell", "path"),
    [
        ("same = d.approve()\nexport(same, None)", "workflows/d.lobster"),
        ("same = d\n%lobster export same", "workflows/d.lobster"),
        ("new = run('exec seq 1')\n%lobster export new", "workflows/new.lobster"),
    ],
)
def test_the_default_path_comes_from_the_run(project, cell, path):
    assert f"{path} is missing" in check(project, cell).stdout


@pytest.mark.parametrize(
    "cell",
    [
        'chart.export(d, "x.lobster")',
        'from charts import export\nexport(d, "x.lobster")',
        "def export(what): ...\nexport(d)",
        "# export(d)\n# %lobster export d",
        'text = """\nexport(d)\n%lobster export d\n"""',
        "%%bash\nexport(d)",
        "!echo 'export(d)'",
        "help(export)",
        "%lobster export --check .",
        "this is not Python",
    ],
)
def test_what_only_looks_like_an_export_is_none(project, cell):
    done = check(project, cell)
    assert (done.returncode, done.stdout) == (0, "0 exports checked, none drifted.\n")


@pytest.mark.parametrize(
    ("cell", "reason"),
    [
        ('export(d, f"{name}.lobster")', "its path is computed"),
        ("export(d, **options)", "its path is computed"),
        (
            'if x:\n    p = "a.lobster"\nelse:\n    p = "b.lobster"\nexport(d, p)',
            "path is computed",
        ),
        ('p = "a"\np += ".lobster"\nexport(d, p)', "its path is computed"),
        ("export(runs[0])", "its run is not"),
        ("export(*both)", "its run is not"),
        ("d = run(make_text())\nexport(d)", "its run is not"),
        ("%lobster export unknown", "its run is not"),
        ("for each in runs:\n    export(d)", "in a loop"),
        ("while more():\n    %lobster export d", "in a loop"),
        ("[export(each) for each in runs]", "in a loop"),
        ("def save():\n    export(d)", "in a function"),
        ("list(map(export, runs))", "handed to `map`"),
        ("export(d", "not valid Python"),
    ],
)
def test_an_export_that_cannot_be_followed_is_named_and_fails(project, cell, reason):
    done = check(project, cell)
    assert done.returncode == 1
    assert done.stdout.startswith("n.ipynb, cell 3: cannot follow an export")
    assert reason in done.stdout
    assert done.stdout.endswith("0 exports checked, none drifted, 1 not followed.\n")
