"""`load`: turning a file into a cell. Only a notebook has this verb."""

from __future__ import annotations

import re
from argparse import Namespace

from lobster_nb import files
from lobster_nb.commands.cell_options import is_variable_name
from lobster_nb.commands.front import Notebook
from lobster_nb.commands.parser import Parser
from lobster_nb.exporter.header import split_header


def add_options(parser: Parser, in_notebook: bool) -> None:
    parser.add_argument("file", metavar="FILE")


def in_notebook(options: Namespace, notebook: Notebook) -> None:
    path = files.locate(options.file)
    body = split_header(files.read_workflow(path).text).body
    name = re.sub(r"\W+", "_", path.stem).strip("_")
    if not is_variable_name(name):
        name = f"flow_{name}"
    notebook.write_cell(f"%%lobster {name}\n{body.rstrip()}", replace=True)
