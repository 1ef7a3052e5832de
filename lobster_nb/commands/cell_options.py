"""The options of `%%lobster`, which `%lobster run` shares, and those that several verbs take."""

from __future__ import annotations

import keyword
import os
import re
from argparse import Namespace
from dataclasses import replace
from pathlib import Path

from lobster_nb import defaults, files
from lobster_nb.commands.parser import Parser
from lobster_nb.errors import RequestError
from lobster_nb.language import js
from lobster_nb.language.source import WORKFLOW_SUFFIXES, Source
from lobster_nb.tools.values import warn_of_rounding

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
        help="answer unchanged steps from this real run, or from a recording's file",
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
