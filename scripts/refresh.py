"""Rewrites what is generated: `notebooks` reruns the manual, and `docs` updates the references."""

import os
import re
import sys
import tempfile
from contextlib import chdir
from pathlib import Path

import nbformat
import yaml
from nbclient import NotebookClient
from support import REPOSITORY, WIDGET

from lobster_nb import explore, lint  # noqa: F401  (importing it registers the rules on runs)
from lobster_nb.checks.finding import RULES
from lobster_nb.commands.lint import lint_files
from lobster_nb.engine.stages import BUILT_IN
from lobster_nb.versions import STABLE

GENERATED = re.compile(r"(?s)(?<=<!-- `make docs` writes the rest of this page. -->\n).*")


def rerun(path):
    notebook = nbformat.read(path, 4)
    resources = {"metadata": {"path": path.parent}}
    NotebookClient(
        notebook, resources=resources, record_timing=False, store_widget_state=False
    ).execute()
    notebook.metadata = {
        "kernelspec": notebook.metadata.kernelspec,
        "language_info": {"name": "python"},
    }
    for cell in notebook.cells:
        if cell.cell_type == "code":
            # Widgets die with the kernel, and timings differ from run to run.
            cell.outputs = [
                each for each in cell.outputs if set(each.get("data", ["stream"])) - {WIDGET}
            ]
            for output in cell.outputs:
                output.get("metadata", {}).clear()
    nbformat.write(notebook, path)


def lint_rules():
    cases = yaml.safe_load((REPOSITORY / "tests/data/lint_cases.yaml").read_text())
    for name, (case, *_) in cases.items():
        text = case["text"].replace("  # here", "")
        with tempfile.TemporaryDirectory() as folder, chdir(folder):
            Path("flow.lobster").write_text(text)
            version = case.get("lobster", STABLE)
            found, _ = lint_files([Path("flow.lobster")], repair=False, lobster_version=version)
            finding = next(each for each in found if each.rule == name)
        fixes = ""
        if "fixed" in case:
            fixes = " `--fix` repairs it where the intent is certain."
        yield f"## {name}\n\n{RULES['text'][name].check.__doc__}{fixes}\n"
        yield f"```yaml\n{text}```\n\n> Line {finding.line}, {finding.severity}: {finding.message}\n"
    of_runs = {name: each for kind in RULES if kind != "text" for name, each in RULES[kind].items()}
    yield "## Rules that need a run\n\nA test finds these in a run's data, or along its paths.\n"
    rows = (
        f"| `{name}` | {of_runs[name].severity} | {of_runs[name].check.__doc__} |"
        for name in sorted(of_runs)
    )
    yield "\n".join(["| Rule | Severity | Finds |", "|---|---|---|", *rows, ""])


def stages():
    for name, spec in sorted(BUILT_IN.items(), key=lambda pair: pair[0].lower()):
        yield f"## {name}\n\n{spec.help}\n"
        rows = [f"| words | {spec.words} |"] if spec.words else []
        for flag in spec.flags:
            spellings = ", ".join(f"`--{each}`" for each in (flag.name, *flag.aliases))
            rows.append(f"| {spellings} | {flag.help}{' (required)' * flag.required} |")
        yield from ["\n".join(["| Takes | Meaning |", "|---|---|", *rows, ""])] if rows else []


def generated_pages():
    for name, sections in {"lint-rules.md": lint_rules, "stages.md": stages}.items():
        path, rest = REPOSITORY / "docs" / name, "\n".join(["", *sections()])
        yield path, GENERATED.sub(lambda _, rest=rest: rest, path.read_text(), count=1)


if __name__ == "__main__":
    if sys.argv[1] == "docs":
        for page, text in generated_pages():
            page.write_text(text)
    else:
        with tempfile.TemporaryDirectory() as state:
            os.environ["LOBSTER_STATE_DIR"] = state
            named = [Path(name).absolute() for name in sys.argv[2:]]
            for each in named or sorted((REPOSITORY / "notebooks").glob("*.ipynb")):
                rerun(each)
