"""`pending`: the real gates that wait for an answer."""

from __future__ import annotations

import math
import time
from argparse import Namespace

from lobster_nb.commands.frontend import Notebook
from lobster_nb.commands.parser import Parser
from lobster_nb.errors import LobsterError, RequestError
from lobster_nb.language import js
from lobster_nb.phrases import counted, printable, shortened
from lobster_nb.runs import launch
from lobster_nb.runs.pending.snapshot import StoredGate
from lobster_nb.runs.pending.store import GateStore, Pending
from lobster_nb.runs.run import Driver
from lobster_nb.tools.secrets import Redactor

PAGE_SIZE = 10
_MAX_TEXT = 200


def add_options(parser: Parser, in_notebook: bool) -> None:
    parser.add_argument("--page", type=int, metavar="N", help=f"which {PAGE_SIZE} gates to show")


def in_notebook(options: Namespace, notebook: Notebook) -> None:
    gates = _page(js.coalesce(options.page, 1))
    if not (gates and notebook.is_rich):
        print(_listing(gates, "%lobster"))
        return
    for gate in gates:
        if gate.stored and gate.state == "waiting":
            _show_card(gate.id, gate.stored, notebook)
        else:
            print(_describe(gate, "%lobster"))


def in_terminal(options: Namespace) -> int:
    gates = GateStore().pending() if options.page is None else _page(options.page)
    print(_listing(gates, "lobster-nb"))
    return 0


def _page(number: int) -> list[Pending]:
    """One page of the gates. If there are others, it first prints how to see them."""
    store = GateStore()
    count = store.count()
    last = max(1, math.ceil(count / PAGE_SIZE))
    if not 1 <= number <= last:
        raise RequestError(f"There is no page {number}. The gates fill {counted(last, 'page')}.")
    if last > 1:
        print(
            f"There are {count} gates, listed with the oldest first. This is page {number} of "
            f"{last}. Add `--page {number % last + 1}` to see others."
        )
    return store.pending((number - 1) * PAGE_SIZE, number * PAGE_SIZE)


def _show_card(approval_id: str, stored: StoredGate, notebook: Notebook) -> None:
    try:
        run, _ = launch.find_gate(stored.token)
    except LobsterError as error:  # it was answered a moment ago
        print(f"{approval_id}  {error.message}")
        return
    folder = Driver.of(run).state.redactor().text(stored.cwd)
    notebook.show_run(run, f"gate {approval_id}, paused {_age_of(stored.created)} in {folder}")


def _listing(gates: list[Pending], program: str) -> str:
    return "\n".join(_describe(gate, program) for gate in gates) or "No gates are waiting."


def _describe(gate: Pending, program: str) -> str:
    """One line. `program` is how the reader calls us, for advice that can be pasted."""
    stored = gate.stored
    if stored is None:
        return f"{gate.id}  {gate.state}  {gate.problem}"
    redactor = stored.execution().redactor()
    prompt = _short_line(redactor.text(str(stored.pause.request["prompt"])))
    parts = [gate.id, gate.state, stored.name, _age_of(stored.created), prompt]
    parts.append(_place_of(stored, redactor))
    if gate.state == "interrupted":
        clear = f"{program} resume --id {gate.id} --cancel"
        parts.append(f"Check what it had done, then clear it with `{clear}`.")
    return printable("  ".join(parts))


def _place_of(stored: StoredGate, redactor: Redactor) -> str:
    """The folder and the args, which tell one run of a workflow from another."""
    text = f"in {redactor.text(stored.cwd)}"
    if stored.args:
        text += f" with args {js.stringify(redactor.value(stored.args))}"
    return text


def _short_line(text: str) -> str:
    return shortened(" ".join(text.split()), _MAX_TEXT)


def _age_of(created: float) -> str:
    seconds = max(0, time.time() - created)
    for unit, size in (("day", 86_400), ("hour", 3600), ("minute", 60)):
        if seconds >= size:
            return f"{counted(int(seconds // size), unit)} ago"
    return f"{counted(int(seconds), 'second')} ago"
