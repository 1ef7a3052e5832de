"""`export`: writing a run's workflow and scenarios, or checking notebooks for drift."""

from __future__ import annotations

from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path

from lobster_nb import files
from lobster_nb.commands import cell_options
from lobster_nb.commands.frontend import Notebook, Outcome
from lobster_nb.commands.parser import Parser
from lobster_nb.errors import RequestError
from lobster_nb.phrases import counted


def add_options(parser: Parser, in_notebook: bool) -> None:
    add = parser.add_argument
    what = "NAME [PATH], or with --check, notebooks" if in_notebook else "notebooks or folders"
    add("targets", metavar="TARGET", nargs="+", help=what)
    add(
        "--check",
        action="store_true",
        required=not in_notebook,  # the command has no run to export
        help="fail if a cell and its exported file have drifted apart",
    )
    if in_notebook:
        add(
            "--overwrite",
            action="store_true",
            help="replace a workflow file that someone else wrote or edited, or that a paused run needs",
        )
        add(
            "--untested",
            action="store_true",
            help="export without the checks, and say so in the file",
        )
        cell_options.add_case(parser)
        cell_options.add_max_paths(parser)


def in_notebook(options: Namespace, notebook: Notebook) -> None:
    from lobster_nb.exporter.export import write_export
    from lobster_nb.testing.options import check_options

    if options.check:
        _check_notebooks(list(map(files.locate, options.targets))).to_notebook()
        return
    name, *given = options.targets
    if len(given) > 1:
        raise RequestError(
            "Export takes a run's name and at most one path. Quote a path with spaces."
        )
    run = notebook.require_run(name)
    wanted = check_options(
        updates=True,
        case=options.case,
        version=options.lobster,
        expects_error=options.expect_error,
        max_paths=options.max_paths,
    )
    with notebook.showing_progress():
        done = write_export(
            run,
            next(iter(given), None),
            wanted,
            name=name,
            overwrite=options.overwrite,
            untested=options.untested,
        )
    notebook.show_export(done)


def in_terminal(options: Namespace) -> int:
    return _check_notebooks(list(map(Path, options.targets))).to_terminal()


def _check_notebooks(paths: Sequence[Path]) -> Outcome:
    from lobster_nb.commands.notebook_exports import exports_in
    from lobster_nb.exporter.portable import drift_of

    notebooks: list[Path] = []
    for path in paths:
        if path.is_dir():
            notebooks += files.walk(path, (".ipynb",))
        else:
            notebooks.append(path)
    if not notebooks:
        raise RequestError("There are no notebooks to check.")
    drifts: list[str | None] = []
    unfollowed: list[str] = []
    for notebook in notebooks:
        found = exports_in(notebook)
        drifts += drift_of(notebook, found.cells)
        unfollowed += found.unfollowed
    lines = list(filter(None, drifts))
    total = f"{counted(len(drifts), 'export')} checked, {len(lines) or 'none'} drifted"
    if unfollowed:
        lines += [*unfollowed, "Export each run on a line of its own, with its path written out."]
        total += f", {len(unfollowed)} not followed"
    return Outcome("\n".join([*lines, f"{total}."]), not lines)
