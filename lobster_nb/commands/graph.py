"""`graph`: a workflow's steps, data flow and gates as a drawing."""

from __future__ import annotations

import os
from argparse import Namespace
from pathlib import Path

from lobster_nb import files, graph
from lobster_nb.commands import cell_options
from lobster_nb.commands.frontend import Notebook
from lobster_nb.commands.parser import Parser
from lobster_nb.engine.stages import BUILT_IN
from lobster_nb.errors import LobsterError, RequestError
from lobster_nb.language.program import load_program
from lobster_nb.runs.run import Driver
from lobster_nb.tools.secrets import Redactor


def add_options(parser: Parser, in_notebook: bool) -> None:
    cell_options.add_workflow(parser, "a workflow file", in_notebook)
    parser.add_argument("--format", choices=list(graph.FORMATS), default="mermaid")


def in_notebook(options: Namespace, notebook: Notebook) -> None:
    """Draws more than Lobster does: groups, all data flow, and how a run went."""
    name = options.file or " ".join(options.words)
    if not name:
        raise RequestError("Name a run or a workflow file.")
    args, run = cell_options.args_of(options), notebook.find_run(name)
    history = None
    if run:
        execution = Driver.of(run).execution
        program, redactor = execution.program, execution.redactor()
        args = {**execution.options.args, **args}
        history = execution.history
    else:
        program = load_program(files.read_workflow(notebook.paths_among([name])[0]), BUILT_IN)
        redactor = Redactor()
        redactor.learn_program(program)
    redactor.learn_variables(args)
    drawn = graph.drawing_of(program, args, history, redactor)
    if options.format == "mermaid":
        notebook.show_graph(graph.as_mermaid(drawn), graph.as_text(drawn))
    else:
        print(graph.FORMATS[options.format](graph.flattened(drawn)))


def in_terminal(options: Namespace) -> int:
    name = options.file or next(iter(options.words), "")
    if not name:
        raise RequestError("Name a workflow file.")
    args = cell_options.args_of(options)
    try:
        source = files.read_workflow(Path(os.path.normpath(name)))
    except RequestError as error:
        raise LobsterError(error.message) from None  # Lobster's `graph` exits with 1 here
    program, redactor = load_program(source, BUILT_IN), Redactor(args)
    redactor.learn_program(program)
    print(graph.FORMATS[options.format](graph.graph_of(program, args, clean=redactor.text)))
    return 0
