"""Naming a workflow and its args in the way of Lobster's own command."""

from __future__ import annotations

from argparse import Namespace

from lobster_nb.commands.parser import Parser
from lobster_nb.errors import RequestError
from lobster_nb.language import js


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
