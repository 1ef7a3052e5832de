"""The options of the cell and of every verb."""

from __future__ import annotations

import argparse
import json
import keyword
import re
import shlex
from typing import Any, NoReturn

from lobster_nb.errors import RequestError
from lobster_nb.phrases import did_you_mean

CELL = re.compile(r"\s*%%lobster(?!\S)(.*)\n?((?s:.*))")
VERBS = {
    "run": "Run a workflow file or an inline pipeline.",
    "resume": "Answer a gate.",
    "pending": "List the real gates that are waiting.",
    "lint": "Find what Lobster would get wrong.",
    "test": "Explore every path of a run, or replay the scenarios of exported files.",
    "graph": "Draw the steps, data flow and gates.",
    "export": "Write a run's workflow and scenarios, or check notebooks for drift.",
    "doctor": "Check real Lobster, the gateway and an OpenClaw config.",
    "load": "Turn a file into a cell.",
}


class HelpWanted(Exception):
    """Its text is the help."""


class Parser(argparse.ArgumentParser):
    def __init__(self, prog: str, description: str) -> None:
        super().__init__(prog, description=description, allow_abbrev=False)

    def error(self, message: str) -> NoReturn:
        raise RequestError(f"{self.prog}: {message}. See `{self.prog} --help`.")

    def print_help(self, file: Any = None) -> NoReturn:
        raise HelpWanted(self.format_help())

    @property
    def flags(self) -> list[str]:
        return [flag for flag in self._option_string_actions if flag.startswith("--")]

    def read(self, words: list[str]) -> argparse.Namespace:
        options, extra = self.parse_known_intermixed_args(words)
        if extra:
            advice = did_you_mean(extra[0].partition("=")[0], self.flags)
            raise RequestError(
                f"{self.prog} does not take `{extra[0]}`.{advice} See `{self.prog} --help`."
            )
        return options


def split(line: str) -> list[str]:
    """A magic's line as words. JSON after `=` needs no quotes around it."""
    pieces, at = [], 0
    for match in re.finditer(r"""'[^']*'|"(?:[^"\\]|\\.)*"|=(?=[\[{])|(?<!\S)#""", line):
        if match.start() >= at and match[0] == "#":
            line = line[: match.start()]
            break
        if match.start() >= at and match[0] == "=":
            try:
                end = json.JSONDecoder().raw_decode(line, match.end())[1]
            except ValueError:
                continue
            pieces += [line[at : match.end()], shlex.quote(line[match.end() : end])]
            at = end
    try:
        return shlex.split("".join([*pieces, line[at:]]))
    except ValueError:
        raise RequestError("A quote in the options is never closed.") from None


def add_run_options(parser: Parser) -> None:
    add = parser.add_argument
    add("--real", action="store_true", help="use real tools; without this, all are mocked")
    add(
        "--mocks",
        metavar="VAR",
        help="a Mocks other than lobster_nb.mock; with --real, only these are mocked",
    )
    add(
        "--arg",
        metavar="K=V",
        action="append",
        default=[],
        help="one arg: JSON if it parses, else text",
    )
    add("--args", metavar="VAR", help="a dict of args")
    add(
        "--answer",
        metavar="STEP=VALUE",
        action="append",
        default=[],
        help="decide a gate: approve, reject or JSON; inline gates are 1, 2, ...",
    )
    add("--record", metavar="FILE", help="save the tool calls of a real run")
    add("--replay", metavar="FILE", help="serve recorded calls in place of the tools")
    add(
        "--from",
        metavar="STEP",
        dest="first",
        help="reuse the last run's results, and run from this step",
    )
    _add_limits(parser, 20_000, 512_000)


def _add_limits(parser: Parser, timeout_ms: int | None, max_bytes: int | None) -> None:
    add = parser.add_argument
    for flag, default, meaning in (
        ("--timeout-ms", timeout_ms, "the time for one call; waiting at a gate is free"),
        ("--max-stdout-bytes", max_bytes, "the size of the result"),
    ):
        shown = f"{meaning} ({default})" if default else meaning
        add(flag, metavar="N", type=int, default=default, help=shown)
    if not parser.prog.endswith("resume"):
        add("--cwd", metavar="FOLDER", help="where steps run, inside the working folder")


def cell_parser() -> Parser:
    parser = Parser(
        "%%lobster", "Run the cell as a workflow, an inline pipeline or a tool request."
    )
    parser.add_argument("name", metavar="NAME", nargs="?", help="the variable that gets the Run")
    add_run_options(parser)
    return parser


def is_variable_name(name: str) -> bool:
    return name.isidentifier() and not keyword.iskeyword(name)


def _command(in_notebook: bool) -> tuple[str, list[str]]:
    verbs = [name for name in VERBS if in_notebook or name != "load"]
    return "%lobster" if in_notebook else "lobster-nb", verbs


def overview(*, in_notebook: bool) -> str:
    prefix, known = _command(in_notebook)
    lines = (f"  {name:8} {VERBS[name]}" for name in known)
    return "\n".join([f"usage: {prefix} VERB [--help] ...", "", *lines, ""])


def verb_parser(verb: str, *, in_notebook: bool) -> Parser:
    prefix, known = _command(in_notebook)
    if verb in ("", "-h", "--help", "help"):
        raise HelpWanted(overview(in_notebook=in_notebook))
    if verb not in known:
        raise RequestError(
            f"There is no verb `{verb}`.{did_you_mean(verb, known)} The verbs are {', '.join(known)}."
        )
    parser = Parser(f"{prefix} {verb}", VERBS[verb])
    if declare := _OPTIONS.get(verb):
        declare(parser, in_notebook)
    return parser


def _add_workflow(parser: Parser, what: str) -> None:
    parser.add_argument("words", metavar="TARGET", nargs="*", help=what)
    parser.add_argument("--file", help="a workflow file")
    parser.add_argument("--args-json", metavar="JSON", help="the args, as a JSON object")


def _run(parser: Parser, in_notebook: bool) -> None:
    _add_workflow(parser, "a workflow file or a pipeline" + ", or the name of a run" * in_notebook)
    parser.add_argument("--dry-run", action="store_true", help="print the plan, and run nothing")
    if in_notebook:
        parser.add_argument("--name", help="the variable that gets the Run")
        add_run_options(parser)
    else:
        parser.add_argument("--mode", default="human", help="`tool` prints one JSON envelope")
        parser.add_argument("--record", metavar="FILE", help="save the tool calls")
        parser.add_argument(
            "--replay", metavar="FILE", help="serve recorded calls in place of the tools"
        )
        _add_limits(parser, None, None)


def _resume(parser: Parser, in_notebook: bool) -> None:
    add = parser.add_argument
    add("--token", help="the gate's resume token")
    add("--id", help="the gate's approval id")
    add("--approve", "--decision", metavar="yes|no", help="approve or reject")
    add("--response-json", metavar="JSON", help="answer an input gate")
    add("--cancel", nargs="?", const="yes", metavar="yes|no", help="cancel the run")
    if in_notebook:
        add("name", metavar="NAME", nargs="?", help="a paused run")
        add("--real", action="store_true", help="needed to go on with real tools")
    else:
        add("--mode", help=argparse.SUPPRESS)  # Lobster accepts it, and prints an envelope anyway
        _add_limits(parser, None, None)


def _lint(parser: Parser, in_notebook: bool) -> None:
    parser.add_argument(
        "targets",
        metavar="PATH",
        nargs="+",
        help="files or folders" + ", or names of runs" * in_notebook,
    )
    parser.add_argument("--fix", action="store_true", help="repair what is certain")
    parser.add_argument("--format", choices=["text", "json"], default="text")


def _add_bound(parser: Parser) -> None:
    parser.add_argument(
        "--max-paths",
        metavar="N",
        type=int,
        default=500,
        help="the most paths to explore (%(default)s)",
    )


def _test(parser: Parser, in_notebook: bool) -> None:
    parser.add_argument(
        "targets",
        metavar="PATH",
        nargs="+",
        help="exported files or folders" + ", or names of runs" * in_notebook,
    )
    parser.add_argument("--on", choices=["lobster"], help="replay on real Lobster")
    if in_notebook:
        _add_bound(parser)


def _graph(parser: Parser, in_notebook: bool) -> None:
    _add_workflow(parser, "a workflow file" + ", or the name of a run" * in_notebook)
    parser.add_argument("--format", choices=["mermaid", "dot", "ascii"], default="mermaid")


def _export(parser: Parser, in_notebook: bool) -> None:
    add = parser.add_argument
    add(
        "targets",
        metavar="TARGET",
        nargs="+",
        help="NAME [PATH], or with --check, notebooks" if in_notebook else "notebooks or folders",
    )
    add(
        "--check",
        action="store_true",
        required=not in_notebook,
        help="fail if a cell and its exported file have drifted apart",
    )
    if in_notebook:
        add(
            "--overwrite",
            action="store_true",
            help="replace a file that someone else wrote or edited",
        )
        add(
            "--untested",
            action="store_true",
            help="export without the checks, and say so in the file",
        )
        _add_bound(parser)


def _doctor(parser: Parser, in_notebook: bool) -> None:
    parser.add_argument("file", metavar="FILE", nargs="?", help="the same as --config")
    parser.add_argument(
        "--config", metavar="FILE", help="an openclaw.json (~/.openclaw/openclaw.json)"
    )
    parser.add_argument("--agent", metavar="ID", help="check for this agent")


def _load(parser: Parser, in_notebook: bool) -> None:
    parser.add_argument("file", metavar="FILE")


_OPTIONS = {"run": _run, "resume": _resume, "lint": _lint, "test": _test, "graph": _graph}
_OPTIONS |= {"export": _export, "doctor": _doctor, "load": _load}
