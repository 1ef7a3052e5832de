"""`graph`: a workflow's steps, data flow and gates as a drawing."""

from __future__ import annotations

import os
from argparse import Namespace
from pathlib import Path

from lobster_nb import files
from lobster_nb.commands import targets
from lobster_nb.commands.front import Notebook
from lobster_nb.commands.parser import Parser
from lobster_nb.engine.stages import BUILT_IN
from lobster_nb.errors import LobsterError, RequestError
from lobster_nb.graph import formats
from lobster_nb.language.program import load_program
from lobster_nb.runs.run import execution_of
from lobster_nb.tools.secrets import Redactor


def add_options(parser: Parser, in_notebook: bool) -> None:
    targets.add_workflow(parser, "a workflow file", in_notebook)
    parser.add_argument("--format", choices=list(formats.FORMATS), default="mermaid")


def in_notebook(options: Namespace, notebook: Notebook) -> None:
    """Draws more than Lobster does: data that is pasted into commands, and how a run went."""
    name = options.file or " ".join(options.words)
    if not name:
        raise RequestError("Name a run or a workflow file.")
    args, run = targets.args_of(options), notebook.find_run(name)
    statuses = {}
    if run:
        execution = execution_of(run)
        program, redactor = execution.program, execution.redactor()
        args = {**execution.options.args, **args}
        steps = execution.history.steps
        statuses = {path[0]: step.status for path, step in steps.items() if len(path) == 1}
    else:
        program = load_program(files.read_workflow(notebook.paths_among([name])[0]), BUILT_IN)
        redactor = Redactor()
        redactor.learn_program(program)
    redactor.learn_variables(args)
    drawn = formats.graph_of(program, args, all_flow=True, clean=redactor.text)
    if options.format == "mermaid":
        notebook.show_graph(formats.as_coloured_mermaid(drawn, statuses), formats.as_ascii(drawn))
    else:
        print(formats.FORMATS[options.format](drawn))


def in_terminal(options: Namespace) -> int:
    name = options.file or next(iter(options.words), "")
    if not name:
        raise RequestError("Name a workflow file.")
    args = targets.args_of(options)
    try:
        source = files.read_workflow(Path(os.path.normpath(name)))
    except RequestError as error:
        raise LobsterError(error.message) from None  # Lobster's `graph` exits with 1 here
    program, redactor = load_program(source, BUILT_IN), Redactor(args)
    redactor.learn_program(program)
    print(formats.FORMATS[options.format](formats.graph_of(program, args, clean=redactor.text)))
    return 0
