"""The verbs that `lobster-nb` and `%lobster` share, one module each.

A verb's module has `add_options`, and `in_terminal` and `in_notebook` for its action. It is
imported only when the verb is used, which keeps `%load_ext` and the command quick.
"""

from __future__ import annotations

import importlib
from argparse import Namespace
from typing import TYPE_CHECKING, Protocol, cast

from lobster_nb.commands.parser import HelpWanted, Parser
from lobster_nb.errors import RequestError
from lobster_nb.phrases import did_you_mean

if TYPE_CHECKING:
    from lobster_nb.commands.frontend import Notebook

VERBS = {
    "run": "Run a workflow file or an inline pipeline.",
    "resume": "Answer a gate.",
    "pending": "List the real gates that are waiting.",
    "lint": "Find what Lobster would get wrong.",
    "mocks": "Write the mocks that workflows need, ready to fill in.",
    "test": "Explore every path of a run or of files, and write or replay their scenarios.",
    "graph": "Draw the steps, data flow and gates.",
    "export": "Write a run's workflow and scenarios, or check notebooks for drift.",
    "doctor": "Check real Lobster, the gateway and an OpenClaw config.",
    "schema": "Print the JSON Schema of a workflow file, for editors.",
    "load": "Turn a file into a cell.",
}
_NOTEBOOK_ONLY = ("load",)


class Verb(Protocol):
    """The shape of a verb's module."""

    def add_options(self, parser: Parser, in_notebook: bool) -> None: ...

    def in_terminal(self, options: Namespace) -> int:
        """Act, and return the exit code."""

    def in_notebook(self, options: Namespace, notebook: Notebook) -> None: ...


def verb_named(name: str) -> Verb:
    """The module of a verb that `verb_parser` has accepted."""
    return cast(Verb, importlib.import_module(f"{__name__}.{name}"))


def verb_parser(name: str, *, in_notebook: bool) -> Parser:
    """The verb's parser. For no verb at all, this raises the overview as help."""
    prefix, known = _command(in_notebook)
    if name in ("", "-h", "--help", "help"):
        raise HelpWanted(overview(in_notebook=in_notebook))
    if name not in known:
        raise RequestError(
            f"There is no verb `{name}`.{did_you_mean(name, known)} The verbs are {', '.join(known)}."
        )
    parser = Parser(f"{prefix} {name}", VERBS[name])
    verb_named(name).add_options(parser, in_notebook)
    return parser


def overview(*, in_notebook: bool) -> str:
    prefix, known = _command(in_notebook)
    lines = (f"  {name:8} {VERBS[name]}" for name in known)
    return "\n".join([f"usage: {prefix} VERB [--help] ...", "", *lines, ""])


def _command(in_notebook: bool) -> tuple[str, list[str]]:
    """What the user types before a verb, and the verbs that may follow."""
    if in_notebook:
        return "%lobster", list(VERBS)
    return "lobster-nb", [name for name in VERBS if name not in _NOTEBOOK_ONLY]
