import ast
from graphlib import TopologicalSorter

from support import REPOSITORY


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
