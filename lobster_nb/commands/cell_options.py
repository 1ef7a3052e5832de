"""The options of `%%lobster`, which `%lobster run` shares, and those that several verbs take."""

from __future__ import annotations

import keyword
import os
import re
import sys
import traceback
from argparse import Namespace
from contextlib import AbstractContextManager, nullcontext, redirect_stdout
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from lobster_nb import defaults, files
from lobster_nb.commands.parser import Parser
from lobster_nb.errors import LobsterError, Place, RequestError
from lobster_nb.language import js
from lobster_nb.language.source import WORKFLOW_SUFFIXES, Source
from lobster_nb.tools.values import warn_of_rounding

if TYPE_CHECKING:
    from lobster_nb.tools.mocked.mocks import Mocks


# A whole cell: the rest of the magic's line, and the body.
CELL = re.compile(r"\s*%%lobster(?!\S)(.*)\n?((?s:.*))")


def cell_parser() -> Parser:
    parser = Parser(
        "%%lobster", "Run the cell as a workflow, an inline pipeline or a tool request."
    )
    parser.add_argument("name", metavar="NAME", nargs="?", help="the variable that gets the Run")
    add_run_options(parser)
    parser.add_argument(
        "--file",
        metavar="PATH",
        type=_workflow_file,
        help="the file that this cell exports back to",
    )
    parser.add_argument(
        "--checksum", metavar="SUM", help="that file's checksum, which `%%lobster load` writes"
    )
    return parser


def _workflow_file(text: str) -> str:
    if not text.lower().endswith(WORKFLOW_SUFFIXES):
        raise RequestError(f"`--file` must end in {', '.join(WORKFLOW_SUFFIXES)}.")
    return text


def tied_to_file(source: Source, typed: Namespace, root: Path) -> Source:
    """A cell's text as the text of its `--file`, if it names one."""
    if not typed.file:
        return source
    path = Path(os.path.normpath(root / files.as_path(typed.file)))
    return replace(source, path=path, is_loaded_cell=True, loaded_checksum=typed.checksum)


def add_run_options(parser: Parser) -> None:
    add = parser.add_argument
    add("--real", action="store_true", help="use real tools; without this, all are mocked")
    add_real_step(parser)
    add_real_http(parser)
    add(
        "--keep-state",
        action="store_true",
        help="go on from the mocked state that this cell's last run left",
    )
    add(
        "--mocks",
        metavar="VAR",
        help="use this Mocks in place of lobster_nb.mock; with --real, all else is real",
    )
    add(
        "--arg",
        metavar="K=V",
        action="append",
        default=[],
        help="one arg: JSON if it parses, else text",
    )
    add("--args", metavar="VAR", help="a dict of args")
    add_answer(parser)
    add("--record", metavar="FILE", help="save the tool calls of a real run")
    add("--replay", metavar="FILE", help="serve recorded calls in place of the tools")
    add(
        "--pin",
        metavar="NAME",
        help="answer unchanged steps from this real run, a recording, or a pause of Lobster's",
    )
    add(
        "--from",
        metavar="STEP",
        dest="first",
        help="reuse the last run's results, and run from this step",
    )
    add("--to", metavar="STEP", dest="last", help="stop after this step")
    add_limits(parser, are_on=True)
    add_cwd(parser)


def add_real_step(parser: Parser) -> None:
    parser.add_argument(
        "--real-step",
        metavar="STEP",
        action="append",
        default=[],
        help="use real tools in this step only",
    )


def add_real_http(parser: Parser) -> None:
    parser.add_argument(
        "--real-http",
        metavar='"METHOD URL"',
        action="append",
        default=[],
        help="in a sandbox, really send the requests that match, and keep their replies as mocks",
    )


def add_pin(parser: Parser) -> None:
    parser.add_argument(
        "--pin", metavar="FILE", help="take results from a recording, or a pause of Lobster's"
    )


def add_case(parser: Parser) -> None:
    """What an export and `test --update` keep with their scenarios."""
    add = parser.add_argument
    add("--case", metavar="NAME", help="the case that this run's data is for")
    add(
        "--expect-error", action="store_true", help="keep a run that is meant to fail, as that case"
    )
    add("--lobster", metavar="VERSION", help="the Lobster that will run it, if an older one")


def add_answer(parser: Parser) -> None:
    parser.add_argument(
        "--answer",
        metavar="STEP=VALUE",
        action="append",
        default=[],
        help="decide a gate: approve, reject or JSON; inline gates are 1, 2, ...",
    )


def add_limits(parser: Parser, *, are_on: bool) -> None:
    """OpenClaw's limits. Lobster's own command has none, so there they are off unless given."""
    for flag, default, meaning in (
        (
            "--timeout-ms",
            defaults.TIMEOUT_MS,
            "the time for one request; waiting at a gate does not count",
        ),
        ("--max-stdout-bytes", defaults.MAX_STDOUT_BYTES, "the size of the result"),
    ):
        option = parser.add_argument(flag, metavar="N", type=int, help=meaning)
        if are_on:
            option.default, option.help = default, f"{meaning} ({default})"


def add_cwd(parser: Parser) -> None:
    parser.add_argument(
        "--cwd", metavar="FOLDER", help="where steps run, inside the working folder"
    )


def add_max_paths(parser: Parser) -> None:
    parser.add_argument(
        "--max-paths",
        metavar="N",
        type=int,
        default=defaults.MAX_PATHS,
        help="the most paths to explore (%(default)s)",
    )


def named_values(words: list[str], option: str) -> dict[str, js.Value]:
    """Each `NAME=VALUE`, where the value is JSON if it parses and otherwise text."""
    pairs = {}
    for word in words:
        key, equals, text = word.partition("=")
        if not (key and equals):
            raise RequestError(f"`{option}` takes a name, `=` and a value, not `{word}`.")
        pairs[key] = js.parse_or_undefined(text)
        if pairs[key] is js.UNDEFINED:
            pairs[key] = text
        else:
            warn_of_rounding(text, f"`{option} {key}`")
    return pairs


def is_variable_name(name: str) -> bool:
    return name.isidentifier() and not keyword.iskeyword(name)


# Naming a workflow and its args in the way of Lobster's own command.


def add_workflow(parser: Parser, what: str, in_notebook: bool) -> None:
    if in_notebook:
        what += ", or the name of a run"
    parser.add_argument("words", metavar="TARGET", nargs="*", help=what)
    parser.add_argument("--file", help="a workflow file")
    parser.add_argument("--args-json", metavar="JSON", help="the args, as a JSON object")


def add_paths(parser: Parser, what: str, in_notebook: bool) -> None:
    if in_notebook:
        what += ", or names of runs"
    parser.add_argument("targets", metavar="PATH", nargs="+", help=what)


def args_of(options: Namespace) -> dict[str, js.Value]:
    args = js.parse_or_undefined(options.args_json or "{}")
    if not isinstance(args, dict | None):
        raise RequestError("""`--args-json` should be a JSON object, such as '{"limit": 5}'.""")
    return args or {}


# `--mocks FILE.py`: a Python file that sets up `lobster_nb.mock` for the command.


def load_mocks(given: str) -> Mocks:
    """Run the file, and return the mocks that it has set up. The global `mock` stays as it was."""
    import runpy

    from lobster_nb.tools.mocked.mocks import Mocks, mock

    path = files.as_path(given)
    files.require_file(path)
    files.read_text(path)  # Python would only complain of null bytes in UTF-16
    # The file says `mock`, so for as long as it runs that object gets the insides of a new one.
    loaded, earlier = Mocks(), vars(mock)
    mock.__dict__ = vars(loaded)
    try:
        with prints_kept_aside(True):
            runpy.run_path(str(path), run_name="__main__")
    except (Exception, SystemExit) as error:
        raise _explained(error, str(path), files.shown(path)) from None
    finally:
        mock.__dict__ = earlier
    return loaded


def prints_kept_aside(is_wanted: bool) -> AbstractContextManager[object]:
    """Send what the user's Python prints to stderr, where a program reads our stdout."""
    return redirect_stdout(sys.stderr) if is_wanted else nullcontext()


def _explained(error: BaseException, filename: str, label: str) -> RequestError:
    """The error in one line, placed at the last line of the file that was running."""
    frames = traceback.extract_tb(error.__traceback__)
    lines = [frame.lineno for frame in frames if frame.filename == filename]
    message = f"{type(error).__name__}: {error}"
    if isinstance(error, LobsterError):
        message = str(error)
    elif isinstance(error, SyntaxError) and error.filename == filename:
        lines, message = [error.lineno], f"SyntaxError: {error.msg}"
    elif isinstance(error, NameError) and error.name == "mock":
        message += ". Start the file with `from lobster_nb import mock`."
    if lines and lines[-1]:
        return RequestError(message, place=Place(label, lines[-1]))
    return RequestError(f"{label}: {message}")
