"""`load`: turning a file into a cell that exports back to it. Only a notebook has this verb."""

from __future__ import annotations

import builtins
import re
import shlex
from argparse import Namespace
from pathlib import Path

import lobster_nb
from lobster_nb import files
from lobster_nb.commands.cell_options import is_variable_name
from lobster_nb.commands.frontend import Notebook
from lobster_nb.commands.parser import Parser
from lobster_nb.errors import RequestError
from lobster_nb.exporter import portable
from lobster_nb.language import export_header
from lobster_nb.runs.run import Driver

# A cell that holds this magic and nothing else, not even a comment.
_ONLY_THE_MAGIC = re.compile(r"""%?lobster\s+load\s(?:'[^'\n]*'|"[^"\n]*"|[^\n#'"])*""")


def add_options(parser: Parser, in_notebook: bool) -> None:
    parser.add_argument("file", metavar="FILE")


def in_notebook(options: Namespace, notebook: Notebook) -> None:
    path = files.locate(options.file)
    text = files.read_workflow(path).text
    checksum = export_header.file_checksum(text)
    line = f"{_free_name(path, notebook)} --file {_as_word(path)} --checksum {checksum}"
    body = portable.trimmed(export_header.split_header(text).body).removesuffix("\n")
    is_alone = _ONLY_THE_MAGIC.fullmatch(notebook.running_cell.strip()) is not None
    notebook.write_cell(f"%%lobster {line}\n{body}", replace=is_alone)


def _as_word(path: Path) -> str:
    """The path from the working folder, as one word that the cell's first line can hold."""
    text = files.shown(path)
    if text.splitlines() != [text]:
        raise RequestError("A cell cannot name a file with a line break in its path. Rename it.")
    if text.startswith(("-", "~")):  # it would be read as an option, or as a home folder
        text = f"./{text}"
    return shlex.quote(text)


def _free_name(path: Path, notebook: Notebook) -> str:
    """A variable that is named after the file, and whose use takes nothing from the notebook."""
    stem = re.sub(r"\W+", "_", path.stem).strip("_")
    if not is_variable_name(stem):
        stem = f"flow_{stem}"
    if not is_variable_name(stem):
        stem = "flow"
    name, number = stem, 1
    while _is_taken(name, path, notebook):
        number += 1
        name = f"{stem}_{number}"
    return name


def _is_taken(name: str, path: Path, notebook: Notebook) -> bool:
    run = notebook.find_run(name)
    if run:
        its_file = Driver.of(run).state.source.path
        return its_file is None or its_file.resolve() != path.resolve()
    # A later cell may well import `mock`, or call `input`.
    return notebook.has_variable(name) or name in lobster_nb.__all__ or hasattr(builtins, name)
