"""`resume`: answering a gate by its token, its id or its run's name."""

from __future__ import annotations

from argparse import SUPPRESS, Namespace

from lobster_nb.commands import cell_options
from lobster_nb.commands.frontend import Notebook, print_json
from lobster_nb.commands.parser import Parser
from lobster_nb.commands.run import finish_in_terminal
from lobster_nb.engine import gates
from lobster_nb.engine.gates import Answer
from lobster_nb.errors import RequestError
from lobster_nb.language import js
from lobster_nb.runs import launch
from lobster_nb.runs.options import Limits, approval
from lobster_nb.runs.pending import tokens
from lobster_nb.runs.pending.store import GateStore
from lobster_nb.runs.run import Driver

_YES, _NO = ("yes", "y"), ("no", "n")


def add_options(parser: Parser, in_notebook: bool) -> None:
    add = parser.add_argument
    add("--token", help="the gate's resume token")
    add("--id", help="the gate's approval id")
    add("--approve", "--decision", metavar="yes|no", help="approve or reject")
    add("--response-json", metavar="JSON", help="answer an input gate")
    add("--cancel", nargs="?", const="yes", metavar="yes|no", help="cancel the run")
    if in_notebook:
        add("name", metavar="NAME", nargs="?", help="a paused run")
        add("--real", action="store_true", help="confirm that the run goes on with real tools")
    else:
        add("--mode", help=SUPPRESS)  # Lobster accepts it, and prints an envelope anyway
        cell_options.add_limits(parser, are_on=False)


def in_notebook(options: Namespace, notebook: Notebook) -> None:
    answer = _answer_of(options)
    if options.name and not (options.token or options.id):
        run = notebook.require_run(options.name)
        notebook.resume(run, Driver.of(run).token or "", answer, options)
    elif _dismisses_interrupted_run(options):
        print("The interrupted run is forgotten.")
    else:
        notebook.resume(*launch.find_gate(options.token, options.id), answer, options)


def in_terminal(options: Namespace) -> int:
    answer = _answer_of(options)
    if _dismisses_interrupted_run(options):
        print_json(gates.envelope("cancelled"))
        return 0
    run, token = launch.find_gate(options.token, options.id)
    limits = Limits(options.timeout_ms, options.max_stdout_bytes)
    try:
        Driver.of(run).answer(token, answer, limits=limits, exits_at_a_gate=True)
    finally:  # an interrupted run also says where its calls were recorded
        Driver.of(run).print_new_warnings()
    finish_in_terminal(run)
    print_json(Driver.of(run).envelope())
    return 0


def _cancels(options: Namespace) -> bool:
    word = (options.cancel or "no").strip().lower()
    if word not in (*_YES, *_NO, "true", "false", "1", "0"):
        raise RequestError("`--cancel` takes no value, or true or false.")
    return word in (*_YES, "true", "1")


def _answer_of(options: Namespace) -> Answer:
    given = [bool(options.approve), options.response_json is not None, _cancels(options)]
    if given.count(True) != 1:
        raise RequestError(
            "Give exactly one of `--approve yes|no`, `--response-json` and `--cancel`."
        )
    if options.approve:
        if options.approve.lower() not in (*_YES, *_NO):
            raise RequestError("`--approve` takes yes or no.")
        return approval(options.approve.lower() in _YES)
    if options.response_json is None:
        return Answer("cancel")
    response = js.parse_or_undefined(options.response_json)
    if response is js.UNDEFINED:
        raise RequestError(
            "`--response-json` should be JSON. Text needs its own quotes: '\"yes\"'."
        )
    return Answer("respond", response)


def _dismisses_interrupted_run(options: Namespace) -> bool:
    """`--id ID --cancel` also forgets a run that died after its gate was answered."""
    if not (options.id or options.token):
        raise RequestError("Name the gate with `--token` or `--id`.")
    is_id = options.id and tokens.APPROVAL_ID.fullmatch(options.id)
    return bool(is_id and _cancels(options) and GateStore().dismiss(options.id))
