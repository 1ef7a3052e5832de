import ast
import json
import sys
from graphlib import TopologicalSorter

from support import REPOSITORY, command

RUN_AND_LIST = """
import json, sys
from lobster_nb import cli

assert cli.main() == 0
from pydantic import BaseModel

def below(model):
    return [each for child in model.__subclasses__() for each in (child, *below(child))]

built = [each.__name__ for each in below(BaseModel) if each.__pydantic_complete__]
print(json.dumps({"modules": list(sys.modules), "built": built}), file=sys.stderr)
"""
OUR_PARTS_NOT_NEEDED = """
    checks.compilers checks.guards checks.lint checks.paths checks.text
    engine.stages.items engine.stages.llm explorer exporter graph notebook openclaw
    runs.earlier runs.mocked runs.pending.store runs.recorded_runs scenarios testing
    tools.box tools.mocked tools.recorded tools.shim
"""
LIBRARIES_NOT_NEEDED = "IPython asyncio http ipywidgets jinja2 jsonschema pytest ssl"


def test_no_files_import_each_other_in_a_circle():
    """Imports inside functions and under `TYPE_CHECKING` count too."""
    modules = {
        ".".join(path.relative_to(REPOSITORY).with_suffix("").parts).removesuffix(".__init__"): path
        for path in (REPOSITORY / "lobster_nb").rglob("*.py")
    }
    imports = {name: set() for name in modules}
    for name, path in modules.items():
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                imports[name] |= {each.name for each in node.names}
            elif isinstance(node, ast.ImportFrom):
                members = (f"{node.module}.{each.name}" for each in node.names)
                imports[name] |= {each if each in modules else node.module for each in members}
    order = list(TopologicalSorter(imports).static_order())  # its error names the circle
    assert order.index("lobster_nb.runs.execution") < order.index("lobster_nb.runs.run")


def test_a_real_run_loads_only_what_it_needs(tmp_path):
    """The command's start-up time is mostly imports."""
    path = tmp_path / "plain.lobster"
    path.write_text("steps: [{id: a, run: 'echo [1]'}, {id: b, run: cat, stdin: $a.stdout}]")
    words = ["run", "--mode", "tool", "--file", path]
    done = command(sys.executable, "-c", RUN_AND_LIST, *words, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["output"] == [1]
    loaded = json.loads(done.stderr.splitlines()[-1])
    unwanted = {f"lobster_nb.{name}" for name in OUR_PARTS_NOT_NEEDED.split()}
    assert not (unwanted | set(LIBRARIES_NOT_NEEDED.split())) & set(loaded["modules"])
    assert loaded["built"] == ["Workflow"]
